"""One row for each cluster, node or zone, in place of one for its workloads, one for its idle and more for overhead."""

from collections.abc import Sequence

from msgspec.structs import astuple

from costboard.base.grouping import grouped
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import Amounts, ReportRow
from costboard.reports.dimensions import OF_NODES
from costboard.reports.grouping import Group
from costboard.reports.query import Query


def applies(query: Query) -> bool:
    """Whether idle has a value in every dimension of the query."""
    return not query.owned_only and set(query.fields) <= {"cluster", *OF_NODES}


def whole(group: Group) -> Group:
    """The row that a group is part of. What belongs to no node or zone keeps a row of its own."""
    return Group(RowType.ALLOCATED, group.values) if group.values and all(group.values) else group


def _added(amounts: Sequence[Amounts]) -> Amounts:
    components, *others = zip(*map(astuple, amounts), strict=True)
    return Amounts([sum(each) for each in zip(*components, strict=True)], *map(sum, others))


def members(rows: Sequence[ReportRow]) -> dict[Group, list[ReportRow]]:
    return grouped(rows, lambda row: whole(row.group))


def folded(by_whole: dict[Group, list[ReportRow]]) -> list[ReportRow]:
    """Most expensive first."""
    found = [
        ReportRow(group, own[0].fields, _added([row.spent for row in own]), _added([row.hourly for row in own]))
        for group, own in by_whole.items()
    ]
    return sorted(found, key=lambda row: (-row.spent.total, -row.hourly.total))
