"""A month's statements as the ledger has them now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

import msgspec

from clusters.models import Cluster
from costboard.base.clock import now_s
from costboard.base.warnings import CostWarning, WarningCode
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.spans import month_start
from costboard.ledger.payers import Payer, billed_payer
from costboard.reports import costs
from costboard.reports.bill import services
from costboard.reports.coverage import Coverage
from costboard.reports.grouping import Group
from costboard.reports.query import BILLED, INCLUDED, SEPARATE, SERVICES, Query
from costboard.reports.trend import trend
from costboard.reports.warnings import window_warnings
from costboard.reports.window import Window
from costboard.statements.month import (
    Amount,
    Month,
    Party,
    PartyCharge,
    PartyKind,
    SharingPolicy,
    Statement,
    StatementLine,
)
from costboard.statements.rounding import round_lines
from costboard.teams.access import OPERATOR
from costboard.teams.ownership import Ownership


def month_query(month_s: int, policy: SharingPolicy, clusters: Iterable[Cluster], *by: str) -> Query:
    """Always over all teams, so that a member is shown the same cents as everyone else."""
    payers = {cluster.name: Payer.of(cluster) for cluster in clusters}
    window, filters = Window(month_s, month_start(month_s, 1)), {"cluster": list(payers)}
    if policy.services == INCLUDED and set(payers.values()) <= {billed_payer()}:
        filters["cluster"].append(SERVICES)
    return Query(window, OPERATOR, by, filters=filters, **asdict(policy))


def _party(group: Group) -> Party:
    """Of a group whose first dimension is the team."""
    if group.type != RowType.ALLOCATED:
        return Party(PartyKind(group.type))
    return Party(PartyKind.TEAM, team) if (team := group.values[0]) else Party(PartyKind.UNASSIGNED)


def spent_by_party(
    months_s: Sequence[int], policy: SharingPolicy, clusters: Iterable[Cluster], rules: Ownership
) -> dict[int, Counter[Party]]:
    """By month, for months that follow one another. Costs go by `rules`, to the teams under their present names."""
    query = month_query(months_s[0], policy, clusters, "team")
    window = Window(months_s[0], month_start(months_s[-1], 1))
    by_month = trend(replace(query, window=window, rules=rules), "month")
    spent: dict[int, Counter[Party]] = {month_s: Counter() for month_s in months_s}
    for group in by_month.amounts:
        for month_s, nano in by_month.by_start(group).items():
            spent[month_s][_party(group).renamed(query.rules)] += nano
    return spent


def _line(row: costs.ReportRow, policy: SharingPolicy) -> StatementLine:
    spent, fields = row.spent, row.fields
    idle = spent.idle_share if policy.idle != SEPARATE else 0
    columns = {
        RowType.ALLOCATED: (sum(spent.components) - idle, idle, spent.shared_costs, spent.shared_overhead),
        RowType.IDLE: (0, spent.total, 0, 0),
        RowType.OVERHEAD: (0, 0, 0, spent.total),
    }[RowType(row.type)]
    names = fields["cluster"] or "", fields["namespace"], fields["kind"], fields["name"]
    billed = spent.billed if policy.basis == BILLED else msgspec.UNSET
    return StatementLine(
        *names, list(map(Amount, columns)), bool(spent.unpriced_seconds), row.group.apart, spent.estimated, billed
    )


def _unpriced_fraction(rows: Sequence[costs.ReportRow]) -> float:
    fractions = [0.0]
    for row_type in (RowType.ALLOCATED, RowType.IDLE):
        spent = [row.spent for row in rows if row.type == row_type]
        if unpriced_s := sum(one.unpriced_seconds for one in spent):
            fractions.append(unpriced_s / max(unpriced_s, sum(one.seconds for one in spent)))
    return max(fractions)


def _awaited_bill(month_s: int, policy: SharingPolicy) -> Iterator[CostWarning]:
    """Of a month that could be closed."""
    deliveries = billed_payer().deliveries() if policy.basis == BILLED and month_s < month_start(now_s()) else ()
    if any(one.month_s == month_s and not one.final for one in deliveries):
        text = "This month's bill is not final. What AWS restates after the month is closed becomes an adjustment."
        yield CostWarning(WarningCode.BILL_NOT_FINAL, text)


def draft(
    month_s: int,
    policy: SharingPolicy,
    clusters: Sequence[Cluster],
    adjustments: Iterable[PartyCharge],
    centres: Mapping[str, str],
    as_of_s: int | None = None,
) -> Month:
    query = month_query(month_s, policy, clusters, "team", "workload")
    report = costs.report(replace(query, window=Window(month_s, as_of_s)) if as_of_s else query, run_rate=False)
    lines: dict[Party, list[StatementLine]] = defaultdict(list)
    for row in report.rows:
        if row.spent.total or row.spent.unpriced_seconds:
            lines[_party(row.group)].append(_line(row, policy))
    round_lines(list(lines.values()))
    adjusted: dict[Party, list[PartyCharge]] = defaultdict(list)
    for charge in adjustments:
        adjusted[charge.party].append(charge)
    statements = [
        Statement(
            party, centres.get(party.team or "", ""), sorted(lines[party], key=lambda x: not x.name), adjusted[party]
        )
        for party in {*lines, *adjusted}
    ]
    statements.sort(key=lambda one: (list(PartyKind).index(one.party.kind), -one.total.exact, one.party))
    by_cluster = {
        one.cluster.name: report.that_apply(
            window_warnings(Coverage([one]), report.query.window, policy.basis, in_detail=False, run_rate=False)
        )
        for one in report.coverage.watched
    }
    if of_services := list(services.warnings(report.query)):
        by_cluster[SERVICES] = of_services
    warnings = [*report.warnings, *_awaited_bill(month_s, policy)]
    unshared = replace(report.query, by=(), idle=SEPARATE, shared=SEPARATE, overhead=SEPARATE)
    unpriced = _unpriced_fraction(costs.rows(unshared))
    return Month(month_s, policy, statements, warnings, by_cluster, as_of_s=as_of_s, unpriced_fraction=unpriced)
