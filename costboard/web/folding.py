"""Fewer rows of idle and overhead than a report has.

A cluster, node or zone is one row with its own idle and overhead in it. Among workloads or pods, all the clusters' idle
is one row, as is each kind of their overhead.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

from msgspec.structs import astuple

from costboard.base.grouping import grouped
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import Amounts, ReportRow
from costboard.reports.dimensions import OF_NODES
from costboard.reports.grouping import Group
from costboard.reports.query import Query


def includes_idle(query: Query) -> bool:
    """Whether idle has a value in every dimension of the query."""
    return not query.owned_only and set(query.fields) <= {"cluster", *OF_NODES}


def _with_its_idle(group: Group) -> Group:
    """What belongs to no node or zone keeps a row of its own."""
    return Group(RowType.ALLOCATED, group.values) if all(group.values) else group


def whole(query: Query, group: Group) -> Group:
    """The row that a group is part of."""
    if includes_idle(query):
        return _with_its_idle(group)
    if group.type != RowType.ALLOCATED and query.by in (("workload",), ("pod",)) and "cluster" not in query.filters:
        return group._replace(values=(None,) * len(group.values))
    return group


def _added(one: Amounts, other: Amounts) -> Amounts:
    return Amounts(list(map(add, one.components, other.components)), *map(add, astuple(one)[1:], astuple(other)[1:]))


def members(query: Query, rows: Sequence[ReportRow]) -> dict[Group, list[ReportRow]]:
    """The report's rows behind each of the table's, where those differ."""
    if includes_idle(query):
        return dict(grouped(rows, lambda row: _with_its_idle(row.group)))
    found = grouped((row for row in rows if row.group.type != RowType.ALLOCATED), lambda row: whole(query, row.group))
    return {group: own for group, own in found.items() if len(own) > 1}


def folded(rows: list[ReportRow], by_whole: dict[Group, list[ReportRow]]) -> list[ReportRow]:
    """Most expensive first."""
    if not by_whole:
        return rows
    taken = {row.group for own in by_whole.values() for row in own}
    found = [row for row in rows if row.group not in taken]
    for group, own in by_whole.items():
        spent, hourly = reduce(_added, [row.spent for row in own]), reduce(_added, [row.hourly for row in own])
        found.append(ReportRow(group, own[0].field_names, spent, hourly))
    return sorted(found, key=lambda row: (-row.spent.total, -row.hourly.total))
