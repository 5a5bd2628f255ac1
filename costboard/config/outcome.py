"""What an apply changes, and which costs that moves between teams."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any, NamedTuple, Self, TypedDict

from costboard.base.json_types import Money, TeamName, doc, example, one_of
from costboard.base.money import decimal_text
from costboard.config.kind import Entry, Kind, Standing, Stored
from costboard.ledger.calc.columns import RowType
from costboard.reports.query import Query, parse_query
from costboard.reports.rule_preview import moves
from costboard.reports.trend import totals
from costboard.statements.month import SharingPolicy
from costboard.statements.policy import stored_policy
from costboard.teams.access import OPERATOR
from costboard.teams.models import ownership
from costboard.teams.ownership import Ownership

DAYS = 30
_Team = Annotated[TeamName | None, doc("Null for Unassigned.")]


class ConfigItemJson(TypedDict):
    section: Annotated[str, example("budgets")]
    name: Annotated[str, example("team checkout")]


class ConfigChangeJson(ConfigItemJson):
    action: Annotated[str, one_of(["add", "change", "remove", "reorder"])]
    before: Annotated[dict[str, Any] | None, example({"team": "checkout", "monthly": "900"})]
    after: Annotated[dict[str, Any] | None, example({"team": "checkout", "monthly": "1200"})]


class ConfigMoveJson(TypedDict):
    from_team: _Team
    to_team: _Team
    from_shared: bool
    to_shared: bool
    total: Annotated[Money | None, doc(f"The workloads' own costs in the last {DAYS} days. Null if none has a price.")]
    all_time: Money | None
    monthly_run_rate: Money | None
    unpriced: Annotated[bool, doc("Some of it has no price, and is left out.")]
    workloads: Annotated[list[str], doc("The most expensive first.", ["production/shop/Deployment/web"])]


class ConfigTeamJson(TypedDict):
    team: _Team
    before: Annotated[Money, doc(f"What has a price in the last {DAYS} days, under the sharing policy.")]
    after: Money


class _Moved(TypedDict):
    moves: list[ConfigMoveJson]
    teams: Annotated[list[ConfigTeamJson], doc("Those whose costs change with the rules or the sharing policy.")]


class ConfigOutcomeJson(_Moved):
    applied: Annotated[bool, doc("False for a dry run.")]
    changes: list[ConfigChangeJson]
    unlisted: Annotated[list[ConfigItemJson], doc("What is stored and not in the file, which `prune` would remove.")]
    warnings: list[Annotated[str, example("The Compute Savings Plan has no rates, so it covers nothing yet.")]]


def named(kind: Kind[Any], one: Stored[Any]) -> ConfigItemJson:
    return {"section": kind.section, "name": kind.title(one.entry)}


def _shown(one: Stored[Any]) -> Entry:
    return {**one.entry, **one.hints}


def changes(
    kind: Kind[Any], before: Sequence[Stored[Any]], after: Sequence[Stored[Any]], listed: Collection[str]
) -> Iterator[ConfigChangeJson]:
    """`listed` are the ids of those in the file."""
    olds, news = {one.id: one for one in before}, {one.id: one for one in after}
    for old in before:
        new = news.get(old.id)
        is_emptied = new and new.standing == Standing.IMPLIED and new.entry == old.entry and old.id not in listed
        if old.standing != Standing.IMPLIED and (is_emptied or not new):
            yield {**named(kind, old), "action": "remove", "before": _shown(old), "after": None}
        elif new and _shown(new) != _shown(old):
            yield {**named(kind, new), "action": "change", "before": _shown(old), "after": _shown(new)}
    for new in after:
        if new.id not in olds and (new.standing != Standing.IMPLIED or new.id in listed):
            yield {**named(kind, new), "action": "add", "before": None, "after": _shown(new)}
    if kind.ordered and [i for i in olds if i in news] != [i for i in news if i in olds]:
        yield {"section": kind.section, "name": "", "action": "reorder", "before": None, "after": None}


class Sharing(NamedTuple):
    """All that decides which team bears a cost."""

    rules: Ownership
    policy: SharingPolicy

    @classmethod
    def in_force(cls) -> Self:
        return cls(ownership(), stored_policy())

    @property
    def query(self) -> Query:
        options = {name: [value] for name, value in asdict(self.policy).items()}
        return replace(parse_query({"window": [f"{DAYS}d"], "by": ["team"], **options}, OPERATOR), rules=self.rules)


def _by_team(query: Query) -> Counter[str | None]:
    return Counter({group.values[0]: nano for group, nano in totals(query).items() if group.type == RowType.ALLOCATED})


def _moves(query: Query, rules: Ownership) -> Iterator[ConfigMoveJson]:
    for before, after, amounts, workloads in moves(query, rules):
        is_known = amounts.ever or amounts.monthly_run_rate or not amounts.unpriced_seconds
        yield {
            "from_team": before.team,
            "to_team": after.team,
            "from_shared": before.shared,
            "to_shared": after.shared,
            "total": decimal_text(amounts.spent) if is_known else None,
            "all_time": decimal_text(amounts.ever) if is_known else None,
            "monthly_run_rate": decimal_text(amounts.monthly_run_rate) if is_known else None,
            "unpriced": bool(amounts.unpriced_seconds),
            "workloads": ["/".join(name) for name, _ in workloads],
        }


def moved(before: Sharing, after: Sharing) -> _Moved:
    if before == after:
        return {"moves": [], "teams": []}
    query = before.query
    old, new = _by_team(query), _by_team(replace(after.query, window=query.window))
    teams = sorted((team for team in {*old, *new} if old[team] != new[team]), key=lambda team: team or "")
    return {
        "moves": list(_moves(query, after.rules)) if before.rules != after.rules else [],
        "teams": [
            {"team": team, "before": decimal_text(old[team]), "after": decimal_text(new[team])} for team in teams
        ],
    }
