"""The run of months: closing each in turn, and adjusting for what has changed since.

For every closed month and team, statement plus adjustments equal the ledger. A new policy, cost centre or name
causes no adjustment, and nor does a merge. An adjustment goes to the team's present cost centre. Demo clusters are left
out, except as a preview while there is no other; only in the demo's own data folder can they be closed.
"""

import re
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from itertools import groupby
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db import IntegrityError, transaction

from clusters.models import Cluster
from costboard.base.clock import DAY, day_text, now_s, parse_time
from costboard.base.errors import OvertakenError, UserError
from costboard.base.money import dollars_text
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger.calc.spans import month_start
from costboard.ledger.models import Period
from costboard.ledger.payers import REAL, Payer
from costboard.reports.query import SERVICES
from costboard.reports.readiness import Backlog, NotBuiltError, backlog
from costboard.reports.window import Window
from costboard.statements import rounding
from costboard.statements.drafting import draft, month_query, spent_by_party
from costboard.statements.inputs import MonthInputs, causes, inputs_of, parts
from costboard.statements.models import Closing, ReviewedDraft
from costboard.statements.month import (
    Amount,
    Month,
    Party,
    PartyCharge,
    SharingPolicy,
    added,
    month_name,
    month_text,
    read_month,
)
from costboard.statements.policy import stored_policy
from costboard.teams.access import Viewer
from costboard.teams.models import ownership
from costboard.teams.ownership import Aliases, Ownership
from costboard.teams.people import cost_centres
from pricing import store

_MONTH = re.compile(r"(2[01][0-9]{2})[-/.](0?[1-9]|1[0-2])")
_MOST_UNPRICED, _MOST_ESTIMATED = 0.1, 0.25  # of a month that closes without an explicit yes
_FROZEN = (
    "Adjustments leave out a change to prices, commitments or clusters on {days}, whose runs retention had already "
    "deleted. What is charged for those days keeps its earlier figures."
)


class UnconfirmedError(UserError):
    """The month can be closed, but only on an explicit yes."""


class _Terms(NamedTuple):
    """What a month was closed under."""

    policy: SharingPolicy
    aliases: Aliases


def reason_to_confirm(month: Month) -> str | None:
    """Why closing it needs an explicit yes."""
    found = []
    if month.unpriced_fraction > _MOST_UNPRICED:
        found.append(f"{month.unpriced_fraction:.0%} of what ran lacks a price")
    if (estimated := month.estimated or 0) > _MOST_ESTIMATED * month.total.exact:
        found.append(f"{estimated / month.total.exact:.0%} of the cost is estimated")
    elif month.total.exact and (billed := month.billed_fraction) is not None and billed < 1 - _MOST_ESTIMATED:
        found.append(f"only {billed:.0%} of the cost is on the bill yet")
    if any(one.code == WarningCode.NO_BILL for one in month.cluster_warnings.get(SERVICES, ())):
        found.append("other services are left out for days that the bill lacks")
    return f"In {month_name(month.start_s)}, {listing(found)}." if found else None


def parse_month(text: str) -> int:
    if not (match := _MONTH.fullmatch(text.strip())):
        raise UserError(f"{text!r:.60} is not a month. Write one like 2026-05.", "month")
    return parse_time(f"{match[1]}-{match[2]:0>2}-01")


def _months(first_s: int, last_s: int) -> list[int]:
    months = [first_s]
    while months[-1] < last_s:
        months.append(month_start(months[-1], 1))
    return months


class StatementMonths:
    """As they stand when it is made, so make one for each request."""

    def __init__(self) -> None:
        closings = Closing.objects.order_by("month_s").values_list("month_s", "options", "aliases")
        self.closed = {
            month_s: _Terms(SharingPolicy(**options), tuple(map(tuple, aliases)))
            for month_s, options, aliases in closings
        }
        self.policy, self.rules = stored_policy(), ownership()
        known = list(Cluster.objects.exclude(latest_s=None).defer("cursors"))
        # In the demo's own data folder nothing is real, so there its clusters stand in for real ones.
        real = known if settings.DEMO else [cluster for cluster in known if Payer.of(cluster) == REAL]
        self.is_preview = bool(known and not real and not self.closed)
        self.leaves_out_demo = len(real) < len(known) and not self.is_preview
        self.clusters = known if self.is_preview else real
        self._first_s = month_start(min([now_s(), *(cluster.history.first_s for cluster in self.clusters)]))
        self.next_s = month_start(max(self.closed), 1) if self.closed else self._first_s
        self.months = _months(min(self.closed, default=self._first_s), max(month_start(now_s()), self.next_s))

    def status(self, month_s: int) -> str:
        return "closed" if month_s in self.closed else "open" if month_s < month_start(now_s()) else "running"

    def named(self, text: str | None) -> int:
        """By default, the latest month that has ended, unless the snapshots stopped before it."""
        if text:
            return parse_month(text)
        latest_s = max([self.next_s, *(cluster.history.latest_s for cluster in self.clusters)])
        return max(self.months[0], min(month_start(latest_s), month_start(now_s(), -1)))

    def check_listed(self, month_s: int) -> None:
        if month_s not in self.months:
            first, last = month_name(self.months[0]), month_name(self.months[-1])
            raise UserError(
                f"There are no statements for {month_name(month_s)}: they run from {first} to {last}.", "month"
            )

    def _backlog(self, start_s: int, end_s: int) -> Backlog | None:
        return backlog(self.clusters, Window(start_s, end_s))

    def is_built(self, month_s: int) -> bool:
        return not self._backlog(month_s, month_start(month_s, 1))

    def _adjusts(self, month_s: int) -> bool:
        return bool(self.closed) and month_s == self.next_s

    def _as_of_s(self, month_s: int) -> int | None:
        """Raises unless the month is built, or is running and lacks only its latest hours. Returns where they begin."""
        if self._adjusts(month_s) and self._backlog(0, month_s):
            raise NotBuiltError(f"the adjustments on {month_name(month_s)}'s statements")
        if not (waiting := self._backlog(month_s, month_start(month_s, 1))):
            return None
        if waiting.is_rebuild or waiting.from_s == month_s or self.status(month_s) != "running":
            raise NotBuiltError(month_name(month_s))
        return waiting.from_s

    def adjustments(self) -> list[PartyCharge]:
        """For the next open month. Each closed month is priced again under its own policy.

        History that arrived for the time before the first closing is owed too, under that closing's policy.
        """
        if not self.closed:
            return []
        charged: dict[int, dict[Party, Amount]] = defaultdict(lambda: defaultdict(Amount))
        for text in Closing.objects.filter(month_s__lt=self.next_s).values_list("charges", flat=True):
            for month_s, party_then, amount in msgspec.json.decode(text, type=list[PartyCharge]):
                party = party_then.renamed(self.rules)
                charged[month_s][party] = added((charged[month_s][party], amount))
        months_s = _months(min(self._first_s, *self.closed, *charged, self.next_s), max(self.closed))
        spent = self._spent(months_s, self.rules)
        return [one for month_s in months_s for one in rounding.adjustments(month_s, spent[month_s], charged[month_s])]

    def _spent(self, months_s: list[int], rules: Ownership) -> dict[int, Counter[Party]]:
        """In closed months that follow one another, each shared among the teams as it had them."""
        found: dict[int, Counter[Party]] = {}
        for terms, in_a_row in groupby(months_s, key=lambda month_s: self.closed[max(month_s, self.months[0])]):
            as_then = replace(rules, earlier_aliases=terms.aliases)
            found |= spent_by_party(list(in_a_row), terms.policy, self.clusters, as_then)
        return found

    def _inputs(self, month_s: int) -> MonthInputs:
        terms = self.closed.get(max(month_s, self.months[0]))
        return inputs_of(month_query(month_s, terms.policy if terms else self.policy, self.clusters))

    def _by_rules(self, months_s: list[int], then: MonthInputs) -> dict[int, Counter[Party]] | None:
        """What each party has more under the present rules than under those of then, at the present costs."""
        if then.team_rules is None:
            return None
        if then.team_rules == self.rules.rules:
            return defaultdict(Counter)
        found = self._spent(months_s, self.rules)
        for month_s, spent in self._spent(months_s, Ownership(then.team_rules)).items():
            found[month_s].subtract(spent)
        return found

    def _with_causes(self, month: Month) -> Month:
        """What has changed since the latest closing, which settled all that had changed before."""
        if not (adjusted_s := sorted(month.causes)):
            return month
        text = Closing.objects.values_list("inputs", flat=True).get(month_s=max(self.closed))
        if not (then := msgspec.json.decode(text, type=dict[int, MonthInputs])):  # an earlier release noted nothing
            return month
        clauses = {month_s: list(causes(then.get(month_s), self._inputs(month_s))) for month_s in adjusted_s}
        moved = self._by_rules(_months(adjusted_s[0], adjusted_s[-1]), then[max(then)])
        why = {month_s: f"After closing, {listing(own, 6)}." for month_s, own in clauses.items() if own}
        each = [
            (one, parts(one.amount, None if moved is None else moved[one.month_s][one.party], clauses[one.month_s]))
            for one in month.adjustments
        ]
        return replace(month, adjustment_causes=why, adjustment_parts=each)

    def _cost_centres(self, adjustments: list[PartyCharge]) -> dict[str, str]:
        """A team that has been deleted, or split off again, is adjusted on the cost centre that was charged."""
        centres = cost_centres()
        without = {charge.month_s for charge in adjustments if charge.party.team and charge.party.team not in centres}
        if without:
            text = Closing.objects.get(month_s=max(*without, self.months[0])).month
            for statement in read_month(text).statements:
                if any(charge.party == statement.party for charge in adjustments):
                    centres.setdefault(statement.party.team or "", statement.cost_centre)
        return centres

    def _frozen_days(self, before_s: int) -> list[str]:
        """Those that missed a change, because retention had deleted their runs."""
        days = Period.objects.filter(cluster__in=self.clusters, span_s=DAY, start_s__lt=before_s)
        frozen = days.filter(warnings__contains=f'"{WarningCode.FROZEN}"').values_list("start_s", flat=True)
        return [day_text(day_s) for day_s in sorted(set(frozen))]

    def _frozen_warnings(self, adjustments: list[PartyCharge]) -> list[CostWarning]:
        """Told when it is news, and whenever such a month is adjusted."""
        told = set(Closing.objects.values_list("frozen_days", flat=True).get(month_s=max(self.closed)))
        adjusted = tuple({month_text(charge.month_s) for charge in adjustments})
        if not (days := [day for day in self._frozen_days(self.next_s) if day not in told or day.startswith(adjusted)]):
            return []
        return [CostWarning(WarningCode.FROZEN, _FROZEN.format(days=listing(days, 3)))]

    def _draft(self, month_s: int) -> Month:
        version, as_of_s = store.version(), self._as_of_s(month_s)
        adjustments = self.adjustments() if self._adjusts(month_s) else []
        month = draft(month_s, self.policy, self.clusters, adjustments, self._cost_centres(adjustments), as_of_s)
        month = self._with_causes(month)
        self._as_of_s(month_s)  # a rebuild may have begun while the month was read, or even ended
        if store.version() != version:
            raise NotBuiltError(month_name(month_s))
        frozen = self._frozen_warnings(adjustments) if self._adjusts(month_s) else []
        return replace(month, adjustment_warnings=frozen, warnings=frozen + month.warnings)

    def month(self, month_s: int, viewer: Viewer) -> Month:
        """A closed month always answers. Another raises `NotBuiltError` rather than be half-built."""
        self.check_listed(month_s)
        if month_s in self.closed:
            month = read_month(Closing.objects.get(month_s=month_s).month)
        else:
            month = self._draft(month_s)
        if viewer.sees_all:
            return month
        own = [
            statement
            for statement in month.statements
            if viewer.sees(statement.party.team) or viewer.sees(statement.party.renamed(self.rules).team)
        ]
        clusters = sorted({line.cluster for statement in own for line in statement.lines})
        told = dict.fromkeys(warning for name in clusters for warning in month.cluster_warnings.get(name, ()))
        warnings = [*month.adjustment_warnings, *told]
        theirs = Month(month_s, month.policy, own, warnings, closed_s=month.closed_s, as_of_s=month.as_of_s)
        own_parts = [(one, month.caused(one)) for one in theirs.adjustments]
        return replace(theirs, adjustment_causes=month.adjustment_causes, adjustment_parts=own_parts)

    def obstacle(self, month_s: int) -> str | None:
        """Why the month cannot be closed now."""
        name = month_name(month_s)
        if month_s in self.closed:
            return f"{name} is closed already."
        if self.is_preview:
            return "Demo data cannot be closed. Statements switch to your own clusters once they have a snapshot."
        if self.status(month_s) == "running":
            return f"{name} has not ended yet. Months are UTC."
        if month_s != self.next_s:
            return f"Months are closed in order, and {month_name(self.next_s)} is next."
        if self._backlog(0, month_start(month_s, 1)):
            return f"Costboard is still working on {name} or earlier. Close it when that is done."
        return None

    def note_review(self, draft: Month, by: str = "") -> None:
        if not self.obstacle(draft.start_s):
            ReviewedDraft.objects.update_or_create(by=by, defaults={"month_s": draft.start_s, "digest": draft.digest})

    def close(self, month_s: int, by: str | None = None, digest: str | None = None, confirmed: bool = False) -> Month:
        """Only if it is still the reviewed draft: the one with this `digest`, or else the last that `by` read."""
        self.check_listed(month_s)
        if obstacle := self.obstacle(month_s):
            raise UserError(obstacle, "month")
        month = replace(self._draft(month_s), closed_s=now_s(), closed_by=by)
        reviewed = ReviewedDraft.objects.filter(by=by or "", month_s=month_s).values_list("digest", flat=True)
        if (reviewed.first() if digest is None else digest) not in (None, month.digest):
            raise OvertakenError(
                f"{month_name(month_s)} was not closed, because it changed after it was reviewed. "
                f"{dollars_text(month.due.printed)} is due now. Review it again.",
                "digest",
            )
        if (reason := reason_to_confirm(month)) and not confirmed:
            raise UnconfirmedError(reason, "confirm")
        charges, whole = (msgspec.json.encode(part).decode() for part in (month.charges(), month))
        inputs = {one_s: self._inputs(one_s) for one_s in _months(min(self._first_s, self.months[0]), month_s)}
        try:
            with transaction.atomic():
                Closing.objects.create(
                    month_s=month_s,
                    options=asdict(month.policy),
                    charges=charges,
                    month=whole,
                    aliases=self.rules.aliases,
                    inputs=msgspec.json.encode(inputs).decode(),
                    frozen_days=self._frozen_days(month_start(month_s, 1)),
                )
        except IntegrityError:
            raise OvertakenError(f"{month_name(month_s)} has just been closed by someone else.", "month") from None
        return month
