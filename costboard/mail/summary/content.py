"""The figures of a summary, from the same query as the pages and the API."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from django.template.defaultfilters import slugify

from costboard.base.clock import DAY, day_text, now_s, rfc3339, to_datetime
from costboard.base.money import CENT, dollars_text
from costboard.base.spreadsheet import csv_text
from costboard.base.warnings import Audience, CostWarning, WarningCode, major, minor, sentences
from costboard.base.words import listing
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.spans import MONTH, around
from costboard.mail.models import Subscription
from costboard.mail.recipients import Letter, Recipient, link, write_letter
from costboard.mail.summary.sections import (
    WHOLE,
    UnknownSavings,
    bars,
    best_savings,
    findings_of,
    outlook,
    saved_so_far,
)
from costboard.reports import saved
from costboard.reports.costs import Report, ReportRow, report
from costboard.reports.dimensions import LABEL, WORKLOAD_FIELDS
from costboard.reports.output import columns, report_json
from costboard.reports.previous_period import CostChange, PeriodComparison, compare
from costboard.reports.query import BASES, BY_NODE, SEPARATE, Query, page_basis, with_basis
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.variance import wording
from costboard.reports.variance.analysis import Why, why
from costboard.reports.variance.causes import Cause
from costboard.reports.variance.periods import period_text
from costboard.reports.window import Window
from costboard.statements.policy import PRICES, counted_text, policy_parameters
from costboard.statements.rounding import rounded_together
from costboard.teams.access import Viewer

_TOP, _MOVERS = 5, 3
_MOST_CSV_BYTES = 5 * 2**20
_OF_ONE_WORKLOAD = {Cause.ADDED: "New", Cause.REMOVED: "No longer runs", Cause.REASSIGNED: "Reassigned"}
_UNFINISHED = CostWarning(
    WarningCode.STILL_BUILDING,
    "Snapshots or costs had not caught up with this period when this was written, so totals may change.",
)


class SummaryRow(NamedTuple):
    name: str
    detail: str
    amount: str
    url: str = ""


def period_name(window: Window) -> str:
    first, last = to_datetime(window.start_s), to_datetime(window.end_s - 1)
    if window.start_s % DAY or window.end_s % DAY:
        return period_text(window)
    if around(window.start_s, MONTH) == window.span:
        return f"{first:%B %Y}"
    if window.seconds == DAY:
        return f"{last:%a} {last.day} {last:%b %Y}"
    year = f" {first.year}" if first.year != last.year else ""
    return f"{first.day} {first:%b}{year} to {last.day} {last:%b %Y}"


def change_text(change: CostChange) -> str:
    if abs(change.amount) * 2000 <= change.before:
        return "unchanged"
    size = dollars_text(abs(change.amount)) if change.fraction is None else f"{abs(change.fraction):,.1%}"
    return f"{'up' if change.amount > 0 else 'down'} {size}"


def _compared(result: Report) -> tuple[PeriodComparison | None, Why | None]:
    """Not where snapshots stopped early, which would read as a saving."""
    query, found = result.query, compare(result)
    if not (found and any(found.total())):
        return None, None
    if found.window.span != query.window.span and query.window.end_s <= now_s():
        return None, None
    if query.detail_filters:
        return None, None  # a change is explained, and so confirmed, only for whole workloads
    reasons = why(replace(query, window=found.window), found.previous)
    return (found, reasons) if reasons.comparable else (None, None)


def _spent(some: Sequence[ReportRow], printed: int | None = None) -> str:
    """`printed` is their sum in whole cents, where it was rounded together with others."""
    if not any(row.spent.known for row in some):
        return "unpriced"
    partly = any(row.spent.unpriced_seconds for row in some)
    exact = sum(row.spent.total for row in some)
    amount = "<$0.01" if exact and printed == 0 else dollars_text(exact if printed is None else printed)
    return f"at least {amount}" if partly else amount


def _view(about: Subscription) -> dict[str, list[str]]:
    """A saved report's own window gives way to the period, and its search changes no total."""
    of_team = {"team": [about.team], **policy_parameters()} if about.team else {}
    own = about.report.parameters if about.report else {"by": ["workload"], **of_team}
    view = {name: values for name, values in own.items() if values and name not in ("window", "start", "end", "q")}
    return with_basis(view, BASES[0] if about.report or about.team else page_basis())


def query_for(about: Subscription, viewer: Viewer, window: Window) -> Query:
    return replace(saved.query_of(_view(about), viewer), window=window)


class Summary:
    """Of what a subscription is about, as the viewer may see it. Recipients with equal access can share one."""

    def __init__(self, about: Subscription, viewer: Viewer, window: Window, finished: bool = True) -> None:
        view, self._of_team = _view(about), bool(about.team)
        self._when = {"start": [rfc3339(window.start_s)], "end": [rfc3339(window.end_s)]}
        self.query = query = query_for(about, viewer, window)
        self.report = result = report(query)
        self.title, self.period, self.url = about.title, period_name(window), link("explorer", view | self._when)
        self.rows = [row for row in result.rows if row.spent.total or row.spent.unpriced_seconds]
        seen = sum(result.coverage.fractions(window.start_s, window.end_s))
        self.total = _spent(self.rows) if self.rows else "no cost recorded" if seen else "no data"
        self.unbuilt = bool(unbuilt_hours(result.coverage, window))
        self.incomplete = bool(self.rows and (seen < WHOLE or not finished or self.unbuilt))
        self._is_first = all(one.first_s >= window.start_s for one in result.coverage.watched)
        self.open = bool(seen) and window.end_s > now_s()

        comparison, self._why = _compared(result) if finished else (None, None)
        self.change = comparison and comparison.total()
        if comparison and self.change and self._why:
            self.change_text, self.why = change_text(self.change), wording.sentence(self._why)
            self.previous = period_name(comparison.previous)
            self.compared_part = period_name(comparison.window) if comparison.window.span != window.span else ""
            asked = {name: values for name, values in view.items() if name not in ("by", "step", "sort")}
            self.why_url = link("changes", asked | self._when)
        warnings = result.warnings if finished else [_UNFINISHED, *result.warnings]
        self.warnings = sentences(major(warnings), Audience.MEMBER)
        self.notes = sentences(minor(warnings), Audience.MEMBER)
        self.trend, self.outlook = bars(query), list(outlook(about, query))
        findings = findings_of(query)
        self.savings, self.savings_notes = best_savings(query, findings)
        self.saved = saved_so_far(findings)

    @property
    def subject(self) -> str:
        figure = self.total + (" so far" if self.open else "") + (f", {self.change_text}" if self.change else "")
        return f"{self.title[:100]}: {figure} ({self.period}{', incomplete' if self.incomplete else ''})"

    @property
    def not_compared(self) -> str:
        if not self.rows:
            return ""
        if filters := self.query.detail_filters:
            return f"Not compared with the period before, since the report filters by {listing(filters)}."
        if self._is_first:
            return "Not compared with the period before, which has no snapshots."
        return "Not compared with the period before, since the data for the two is not equally complete."

    @property
    def no_savings(self) -> str:
        unknown = any(isinstance(note, UnknownSavings) for note in self.savings_notes)
        return "Not known yet." if unknown else "None was found."

    @property
    def method(self) -> str:
        if self._of_team:
            return f"Days are UTC, as on the AWS bill. Costs are USD, {counted_text(self.query)}, as on statements."
        prices = PRICES[self.query.basis]
        idle = "includes a share" if self.query.idle == BY_NODE else "does not include a share"
        return f"Days are UTC, as on the AWS bill. Costs are USD, {prices}. A workload's cost {idle} of idle capacity."

    @property
    def outlook_heading(self) -> str:
        return "Budget and forecast" if any(line.budgeted for line in self.outlook) else "Forecast"

    @property
    def top_heading(self) -> str:
        by = [name.removeprefix(LABEL).replace("-", " ") for name in self.query.by]
        return "Most expensive workloads" if by == ["workload"] else f"Most expensive by {' and '.join(by)}"

    def _workload_url(self, named: Sequence[str | None]) -> str:
        fields = {field: [value or ""] for field, value in zip(WORKLOAD_FIELDS, named, strict=True)}
        return link("workloads.one", fields | self._when | {"basis": [self.query.basis], "idle": [self.query.idle]})

    @property
    def _spread(self) -> str:
        modes = {"idle": self.query.idle, "shared namespaces": self.query.shared, "overhead": self.query.overhead}
        return listing(what for what, mode in modes.items() if mode not in (SEPARATE, BY_NODE))

    def _entry(self, row: ReportRow) -> SummaryRow:
        """Without its amount."""
        if name := row.fields.get("name"):
            place = [value for field, value in row.fields.items() if value and field != "name"]
            url = self._workload_url([row.fields[field] for field in WORKLOAD_FIELDS])
            return SummaryRow(name, " · ".join(reversed(place)), "", url)
        if row.is_only_a_share:
            return SummaryRow(f"Share of {self._spread}", " · ".join(filter(None, row.fields.values())), "")
        first, *rest = (value or f"No {field.removeprefix(LABEL)}" for field, value in row.fields.items())
        return SummaryRow(first, " · ".join(rest), "")

    @property
    def top_costs(self) -> Iterator[SummaryRow]:
        """With the rest, and rounded together, so that the lines add up to the total."""
        allocated = [row for row in self.rows if row.type == RowType.ALLOCATED]
        shares = [row for row in allocated if self._of_team and row.is_only_a_share]
        allocated = [row for row in allocated if not (self._of_team and row.is_only_a_share)]
        lines = [(self._entry(row), [row]) for row in allocated[:_TOP]]
        if rest := allocated[_TOP:]:
            lines.append((SummaryRow(f"{len(rest):,} more", "", ""), rest))
        if shares:
            lines.append((SummaryRow(f"Share of {self._spread}", "", ""), shares))
        for kind, meaning in ((RowType.IDLE, "Node capacity that no pod holds"), (RowType.OVERHEAD, "")):
            if own := [row for row in self.rows if row.type == kind]:
                lines.append((SummaryRow(kind.capitalize(), meaning, ""), own))
        exact = [sum(row.spent.total for row in some) for _, some in lines]
        printed = rounded_together(exact) if sum(exact) >= CENT else exact
        for (entry, some), nano in zip(lines, printed, strict=True):
            yield entry._replace(amount=_spent(some, nano))

    @property
    def movers(self) -> Iterator[SummaryRow]:
        for mover in self._why.biggest(_MOVERS) if self._why else ():
            cause, subject = mover.main_cause, mover.subject
            evidence = wording.evidence(mover, cause, self.query.viewer)
            clause = wording.clause(cause, mover.causes.get(cause, 0), [mover])
            reason = _OF_ONE_WORKLOAD.get(cause) or clause.capitalize()
            detail = f"{reason}{f' ({evidence})' if evidence else ''}. {wording.place(subject)}"
            url = self._workload_url(subject[1:]) if mover.is_workload else ""
            yield SummaryRow(wording.title(subject), detail, wording.signed(mover.change), url)


def letter(summary: Summary, recipient: Recipient, reason: str, csv: bool = False) -> Letter:
    """`reason` tells the recipient why they got it."""
    result = summary.report
    table = csv_text(columns(result), report_json(result)["rows"]) if csv and not summary.unbuilt else ""
    too_large = len(table.encode()) > _MOST_CSV_BYTES
    context = {"summary": summary, "reason": reason, "no_csv": ""}
    if too_large or (csv and summary.unbuilt):
        why_not = "was too large to attach" if too_large else "is left out, since its costs were still being worked out"
        context["no_csv"] = f"The CSV {why_not}: download it from the dashboard."
    written = write_letter("mail/summary", summary.subject, recipient, context)
    name = f"{slugify(summary.title)[:40] or 'costs'}-{day_text(result.query.window.start_s)}.csv"
    return written._replace(csv_name=name, csv=table) if table and not too_large else written
