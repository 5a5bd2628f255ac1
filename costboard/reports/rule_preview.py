"""What a change of rules would move, and which teams there are under the present ones."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from costboard.base.clock import HOURS_PER_MONTH
from costboard.ledger import costs
from costboard.ledger.calc.columns import COMPONENTS
from costboard.ledger.calc.sheets import Numbers, union
from costboard.ledger.calc.spans import MONTH, OPEN_DAY, RUN_RATE
from costboard.reports import lines
from costboard.reports.bill import services
from costboard.reports.query import Query
from costboard.reports.workloads import WorkloadName
from costboard.teams.access import Viewer
from costboard.teams.models import Team
from costboard.teams.ownership import Ownership


class CostOwner(NamedTuple):
    team: str | None
    shared: bool


class Moved(NamedTuple):
    spent: int  # in the window
    ever: int
    monthly_run_rate: int
    unpriced_seconds: int  # in all of history and at the latest snapshot


class TeamMove(NamedTuple):
    before: CostOwner
    after: CostOwner
    amounts: Moved
    workloads: list[tuple[WorkloadName, Moved]]  # most expensive first


def team_names(viewer: Viewer, rules: Ownership) -> list[str]:
    """Those that labels, rules or an administrator have named, whether or not they have costs."""
    if not viewer.sees_all:
        return sorted(viewer.teams, key=str.casefold)
    given = {*Team.objects.values_list("name", flat=True), *(rule.team for rule in rules.rules if rule.team)}
    labelled = (team for _, team in lines.teams_ever(rules) if team)
    return sorted({*map(rules.canonical, given), *labelled}, key=lambda name: (name.casefold(), name))


def _sum(parts: list[Moved]) -> Moved:
    return Moved(*map(sum, zip(*parts, strict=True)))


def _owners(known: lines.Lines, line_ids: Numbers, rules: Ownership) -> list[CostOwner]:
    teams, shared, positions = known.coded("team", rules), known.coded("shared", rules), known.positions(line_ids)
    pairs = zip(teams.codes[positions].tolist(), shared.where(bool)[positions].tolist(), strict=True)
    return [CostOwner(teams.values[code], is_shared) for code, is_shared in pairs]


def moves(query: Query, proposed: Ownership) -> list[TeamMove]:
    """From the query's rules to the proposed ones, largest first. The workloads' own costs, with nothing spread."""
    spans = (query.window.rows("month"), Q(span_s__in=(MONTH, OPEN_DAY)), Q(span_s=RUN_RATE, cluster__removed=False))
    spent, ever, now = (costs.summed(query.sheets(when), query.basis) for when in spans)
    ran = union([ever.line_ids, now.line_ids])
    in_window, in_all, hourly = (sheet.at(ran, *COMPONENTS) for sheet in (spent, ever, now))
    unpriced_s = ever.at(ran, "unpriced_seconds") + now.at(ran, "unpriced_seconds")
    table = np.column_stack([in_window, in_all, hourly * HOURS_PER_MONTH, unpriced_s])
    found: dict[tuple[CostOwner, CostOwner], dict[WorkloadName, list[Moved]]] = defaultdict(lambda: defaultdict(list))
    for start in range(0, len(ran), lines.BATCH):
        known = lines.covering(line_ids := ran[start : start + lines.BATCH])
        owners = (_owners(known, line_ids, rules) for rules in (query.rules, proposed))
        for line, amounts, before, after in zip(known.each(line_ids), table[start:], *owners, strict=False):
            if before != after and (subject := known.subject(line)):
                found[before, after][WorkloadName(*subject[:4])].append(Moved(*amounts.tolist()))
    for named, spent_on, in_all_on, hourly_on in services.by_workload(query, proposed):
        before, after = (CostOwner(rules.team(named), shared=False) for rules in (query.rules, proposed))
        found[before, after][WorkloadName(*named[:4])].append(
            Moved(spent_on, in_all_on, hourly_on * HOURS_PER_MONTH, 0)
        )
    result = []
    for (before, after), by_name in found.items():
        summed = ((named, _sum(parts)) for named, parts in sorted(by_name.items()))
        workloads = sorted(summed, key=lambda pair: pair[1], reverse=True)
        result.append(TeamMove(before, after, _sum([amounts for _, amounts in workloads]), workloads))
    return sorted(result, key=lambda move: move.amounts, reverse=True)
