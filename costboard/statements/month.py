"""A month's statements as plain records. Closed months are stored in this shape, so a new field needs a default."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from costboard.base.clock import month_text as month_text
from costboard.base.clock import to_datetime
from costboard.base.digest import content_id
from costboard.base.money import dollars_text
from costboard.base.warnings import GET_PRICES, CostWarning, WarningCode
from costboard.reports.wording import APART, billed_fraction, billed_text
from costboard.teams.ownership import Ownership

_COMMAND = re.compile(r"(?<=\.) (?=[^.]*`(?:costboard |--region))")  # before a sentence that has one
COLUMNS = {"workloads": "Workloads", "idle": "Idle", "shared_costs": "Shared namespaces", "overhead": "Overhead"}


def month_name(month_s: int) -> str:
    return f"{to_datetime(month_s):%B %Y}"


@dataclass(frozen=True)
class SharingPolicy:
    """Options of the report's query."""

    basis: str = "effective"
    idle: str = "separate"
    shared: str = "separate"
    overhead: str = "separate"
    services: str = "excluded"

    @property
    def stated(self) -> dict[str, str]:
        """Other services are spoken of only where they are included."""
        return {name: value for name, value in asdict(self).items() if value != SharingPolicy.services}


class Amount(NamedTuple):
    """Both in nano-dollars. `printed` is whole cents, rounded together with its neighbours so that they add up."""

    exact: int = 0
    printed: int = 0


def added(amounts: Iterable[Amount]) -> Amount:
    return Amount(*map(sum, zip(*amounts, strict=True)))


class PartyKind(StrEnum):
    TEAM = "team"
    UNASSIGNED = "unassigned"
    IDLE = "idle"
    OVERHEAD = "overhead"


class Party(NamedTuple):
    """Whom a statement is for: a team, or one of the three things that no team bears."""

    kind: PartyKind
    team: str | None = None

    @property
    def title(self) -> str:
        return self.team or self.kind.capitalize()

    def renamed(self, rules: Ownership) -> "Party":
        return self._replace(team=self.team and rules.canonical(self.team))


@dataclass
class StatementLine:
    """A workload or, without a name, what the party bears of a whole cluster."""

    cluster: str
    namespace: str | None
    kind: str | None
    name: str | None
    columns: list[Amount]
    unpriced: bool = False  # wholly or in part
    apart: str = ""  # as in its report's `Group`
    estimated: int | None = None  # the part of its total; None in months that the first release closed
    billed: int | msgspec.UnsetType = msgspec.UNSET  # the part that is from the bill, on the billed basis

    @property
    def apart_title(self) -> str:
        title, _ = APART[self.apart]
        return title

    @property
    def total(self) -> Amount:
        return added(self.columns)


def estimated_of(lines: Iterable[StatementLine]) -> int | None:
    parts = [line.estimated for line in lines]
    return None if None in parts else sum(filter(None, parts))


def billed_fraction_of(lines: Iterable[StatementLine]) -> float | None:
    """None unless they are on the billed basis."""
    parts = [(line.billed, line.total.exact) for line in lines if line.billed is not msgspec.UNSET]
    return billed_fraction(*map(sum, zip(*parts, strict=True))) if parts else None


class PartyCharge(NamedTuple):
    """An amount for a party, and the month in which it was spent."""

    month_s: int
    party: Party
    amount: Amount


class Caused(NamedTuple):
    """A part of an adjustment."""

    cause: str
    amount: Amount


class _Sums:
    """Of one statement, or of all of a month's."""

    lines: list[StatementLine]
    adjustments: list[PartyCharge]

    @property
    def columns(self) -> list[Amount]:
        return list(map(added, zip([Amount()] * len(COLUMNS), *(line.columns for line in self.lines), strict=True)))

    @property
    def total(self) -> Amount:
        return added(self.columns)

    @property
    def adjusted(self) -> Amount:
        return added(charge.amount for charge in self.adjustments)

    @property
    def due(self) -> Amount:
        return added((self.total, self.adjusted))

    @property
    def unpriced(self) -> bool:
        return any(line.unpriced for line in self.lines)

    @property
    def estimated(self) -> int | None:
        return estimated_of(self.lines)

    @property
    def printed_estimate(self) -> int | None:
        """The total is rounded to add up with others, and its estimated part must not come out above it."""
        estimated, total = self.estimated, self.total
        return estimated and (total.printed if estimated == total.exact else min(estimated, total.printed))

    @property
    def billed_fraction(self) -> float | None:
        return billed_fraction_of(self.lines)

    @property
    def billed_text(self) -> str:
        return "" if self.billed_fraction is None else billed_text(self.billed_fraction)


@dataclass
class Statement(_Sums):
    party: Party
    cost_centre: str
    lines: list[StatementLine]  # most expensive first
    adjustments: list[PartyCharge]

    def shortened(self, most: int | None) -> tuple[list[StatementLine], "Statement"]:
        """The most expensive lines, and a statement of the rest."""
        shown = self.lines[:most]
        return shown, replace(self, lines=self.lines[len(shown) :])


@dataclass
class Month(_Sums):
    start_s: int
    policy: SharingPolicy
    statements: list[Statement]  # teams, most expensive first, and then the rest
    warnings: list[CostWarning]
    cluster_warnings: dict[str, list[CostWarning]] = field(default_factory=dict)  # for members: naming no other team
    closed_s: int | None = None
    closed_by: str | None = None
    as_of_s: int | None = None  # where a running month is cut short, because later hours are still being built
    unpriced_fraction: float = 0  # of the pods' time or of the nodes', whichever is more
    adjustment_warnings: list[CostWarning] = field(default_factory=list)  # those of `warnings` that members get too
    adjustment_causes: dict[int, str] = field(default_factory=dict)  # by the month that is adjusted, where known
    adjustment_parts: list[tuple[PartyCharge, list[Caused]]] = field(default_factory=list)

    def caused(self, adjustment: PartyCharge) -> list[Caused]:
        """Parts that add up to it, or none where they are not known."""
        return self._parts.get(adjustment, [])

    @cached_property
    def _parts(self) -> dict[PartyCharge, list[Caused]]:
        return dict(self.adjustment_parts)

    def explained(self, adjustment: PartyCharge) -> str:
        told = (f"{cause}: {dollars_text(amount.printed)}." for cause, amount in self.caused(adjustment))
        return " ".join(told) or self.causes[adjustment.month_s]

    @property
    def causes(self) -> dict[int, str]:
        """For each earlier month that is adjusted, what caused that."""
        months_s = sorted({charge.month_s for charge in self.adjustments})
        return {month_s: self.adjustment_causes.get(month_s, "It changed after closing.") for month_s in months_s}

    @property
    def digest(self) -> str:
        """Tells whether what is being closed is what was reviewed."""
        policy = msgspec.Raw(msgspec.json.encode(self.policy.stated))  # in its own order, as it always was
        return f"{content_id(self.start_s, policy, self.statements):016x}"

    @property
    def lines(self) -> list[StatementLine]:  # type: ignore[override]
        return [line for statement in self.statements for line in statement.lines]

    @property
    def adjustments(self) -> list[PartyCharge]:  # type: ignore[override]
        return [charge for statement in self.statements for charge in statement.adjustments]

    def only(self, party: Party) -> "Month":
        return replace(self, statements=[statement for statement in self.statements if statement.party == party])

    def of_team(self, team: str, rules: Ownership) -> "Month":
        """With those that it got under former names. As in a report's filters, an empty name is Unassigned."""
        if not team:
            return self.only(Party(PartyKind.UNASSIGNED))
        own = [one for one in self.statements if team in (one.party.team, one.party.renamed(rules).team)]
        return replace(self, statements=own) if own else self.only(Party(PartyKind.TEAM, rules.canonical(team)))

    def charges(self) -> list[PartyCharge]:
        own = [PartyCharge(self.start_s, statement.party, statement.total) for statement in self.statements]
        return own + self.adjustments


def _coded(stored: dict[str, Any]) -> dict[str, Any]:
    """The first release stored a warning as one text, which may end with a command that gets prices."""
    message, *command = _COMMAND.split(stored["text"], maxsplit=1)
    code = WarningCode.UNCODED_MAJOR if stored["grave"] else WarningCode.UNCODED_MINOR
    return {"code": code, "message": message, "fix": GET_PRICES._replace(at_terminal=command[0]) if command else ""}


def read_month(text: str) -> Month:
    if '"grave":' not in text:
        return msgspec.json.decode(text, type=Month)
    month = msgspec.json.decode(text)
    for warnings in (month["warnings"], month.get("adjustment_warnings", []), *month["cluster_warnings"].values()):
        warnings[:] = map(_coded, warnings)
    return msgspec.convert(month, Month)
