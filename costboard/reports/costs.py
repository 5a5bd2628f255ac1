"""Answering a query from the ledger: what each group spent, and its run rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, repeat
from operator import attrgetter

import numpy as np
from django.db.models import Q
from msgspec import Struct

from costboard.base.clock import HOURS_PER_MONTH
from costboard.base.money import apportion
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger import costs
from costboard.ledger.calc.columns import (
    COMPONENTS,
    ESTIMATED,
    FROM_BILL,
    MEASURES,
    MOVED,
    RowType,
    WarningTally,
)
from costboard.ledger.calc.sheets import Numbers, Sheet, union
from costboard.ledger.calc.spans import RUN_RATE
from costboard.ledger.payers import has_bill
from costboard.reports.bill import services
from costboard.reports.bill.month import frozen_warnings
from costboard.reports.coverage import Coverage, coverage
from costboard.reports.details import Details
from costboard.reports.dimensions import DETAILS
from costboard.reports.dropped import merged_runs, missing_runs
from costboard.reports.grouping import Group, Grouping, unknown_labels, unmatched_values
from costboard.reports.query import BILLED, BY_CLUSTER, BY_NODE, Query
from costboard.reports.sharing import (
    OVERHEAD_POOL,
    SHARED_POOL,
    SharedCost,
    Spread,
    idle_components,
    parts_of_pools,
    unpriced_shares,
)
from costboard.reports.trend import Groundwork
from costboard.reports.warnings import (
    NO_BILL,
    OF_ESTIMATES,
    OF_MISSING_PRICES,
    ledger_tallies,
    starter_dates,
    unknown_clusters,
    window_warnings,
)
from costboard.reports.wording import billed_fraction, billed_text


class Amounts(Struct, gc=False):
    """Nano-dollars and seconds, with idle shared or not as the query asked."""

    components: Sequence[int] = (0,) * len(COMPONENTS)
    total: int = 0  # of the components, `shared_costs` and `shared_overhead`
    idle_share: int = 0  # what sharing idle adds, or would add, to pods
    reserved: int = 0  # the part of idle that the system keeps
    rounding: int = 0  # from here, the ledger's `MEASURES`
    seconds: int = 0
    unpriced_seconds: int = 0
    millicore_seconds: int = 0
    mib_seconds: int = 0
    estimated: int = 0  # the part of `total` that rests on an estimated price, or was not observed
    billed: int = 0  # the part of `total` that is from the bill
    shared_costs: int = 0  # a team's share of shared namespaces, and of overhead: beside the components
    shared_overhead: int = 0
    shared_unpriced_seconds: int = 0  # the part of `unpriced_seconds` that came with those two

    @property
    def billed_fraction(self) -> float:
        return billed_fraction(self.billed, self.total)

    @property
    def known(self) -> bool:
        """False when nothing in it has a price, so that its zero must not be shown as a cost."""
        return not self.unpriced_seconds or self.unpriced_seconds < self.seconds or bool(self.total)

    @property
    def compute_known(self) -> bool:
        """False when none of its pods has a price, even if their volumes and load balancers do."""
        return not 0 < self.seconds <= self.unpriced_seconds or any(self.components[:3])


class ReportRow(Struct, gc=False):
    group: Group
    field_names: Sequence[str]  # of the group's values
    spent: Amounts
    hourly: Amounts  # at the latest snapshot
    incomplete: bool = False  # one-off runs may be missing from it

    @property
    def fields(self) -> dict[str, str | None]:
        return dict(zip(self.field_names, self.group.values, strict=True))

    @property
    def type(self) -> str:
        return self.group.type

    @property
    def monthly_run_rate(self) -> int | None:
        return self.hourly.total * HOURS_PER_MONTH if self.hourly.known else None

    @property
    def is_only_a_share(self) -> bool:
        """It has no cost of its own: the grouping is finer than the teams that shared costs go to."""
        both = (self.spent, self.hourly)
        own = (
            a.seconds or a.unpriced_seconds > a.shared_unpriced_seconds or sum(a.components) != a.idle_share
            for a in both
        )
        return self.type == RowType.ALLOCATED and not any(own)


@dataclass
class Report:
    query: Query
    rows: list[ReportRow]  # most expensive first
    coverage: Coverage
    warnings: list[CostWarning]
    reading: "LedgerReading"
    tallies: list[WarningTally]
    incomplete: bool = False  # as for its rows

    @property
    def groundwork(self) -> Groundwork | None:
        return self.reading.groundwork.get(self.query.by)

    def that_apply(self, warnings: list[CostWarning]) -> list[CostWarning]:
        """The ledger warns of its estimates, some of which the bill has replaced."""
        if not self.billed_fraction:
            return warnings
        unpriced = any(row.spent.unpriced_seconds or row.hourly.unpriced_seconds for row in self.rows)
        moot = (() if unpriced else OF_MISSING_PRICES) + (OF_ESTIMATES if self.billed_fraction == 1 else ())
        return [warning for warning in warnings if warning.code not in moot]

    @cached_property
    def starter_dates(self) -> str:
        used = any(warning.code == WarningCode.STARTER_PRICE for warning in self.warnings)
        return starter_dates(self.tallies) if used else ""

    @cached_property
    def total(self) -> int:
        return sum(row.spent.total for row in self.rows)

    @cached_property
    def estimated(self) -> int:
        return sum(row.spent.estimated for row in self.rows)

    @cached_property
    def billed(self) -> int:
        return sum(row.spent.billed for row in self.rows)

    @property
    def billed_fraction(self) -> float | None:
        return billed_fraction(self.billed, self.total) if self.query.basis == BILLED else None

    @property
    def billed_text(self) -> str:
        return billed_text(self.billed_fraction) if self.total and self.billed_fraction is not None else ""

    @cached_property
    def monthly_run_rate(self) -> int:
        return sum(row.monthly_run_rate or 0 for row in self.rows)


def _add_idle(amounts: Amounts, share: SharedCost, made_of: Sequence[int]) -> None:
    """It is part of the components, as idle that is shared by node is."""
    weights = made_of if any(made_of) else [1] * len(COMPONENTS)  # the ledger may have moved on between two readings
    amounts.components = [sum(both) for both in zip(amounts.components, apportion(share.amount, weights), strict=True)]
    if share.group.type == RowType.ALLOCATED:
        amounts.idle_share += share.amount


def _add_service(amounts: Amounts, nano: int, from_bill: bool) -> None:
    parts = zip(COMPONENTS, amounts.components, strict=True)
    amounts.components = [amount + nano if name == "fees" else amount for name, amount in parts]
    amounts.total += nano
    if from_bill:
        amounts.billed += nano
    else:
        amounts.estimated += nano


def _columns(grouping: Grouping, sheet: Sheet) -> list[Numbers]:
    """The components, and then the other fields of `Amounts` in their order."""
    query, shared = grouping.query, grouping.query.idle == BY_NODE
    components = [sheet.column(*names[: 1 + shared]) for names in zip(COMPONENTS, MOVED, strict=True)]
    reserved = grouping.is_reserved[grouping.lines.positions(sheet.line_ids)]
    return [
        *components,
        own := sheet.column(*COMPONENTS, *MOVED if shared else ()),
        np.maximum(sheet.column(*MOVED if query.idle != BY_CLUSTER else ()), 0),
        np.where(reserved, own, 0),
        *map(sheet.column, MEASURES),
        sheet.column(*ESTIMATED[: 1 + shared]),
        sheet.column(*FROM_BILL[: 1 + shared]),
    ]


def _sums(grouping: Grouping, placed: Iterable[tuple[Sheet, Numbers]]) -> Numbers:
    """For each of `_columns`, by place, before anything is spread."""
    sums = np.zeros((len(_columns(grouping, Sheet(np.zeros(0, np.int64), {}))), 0), np.int64)
    for sheet, places in placed:
        if (more := places.max(initial=-1) + 1 - sums.shape[1]) > 0:
            sums = np.pad(sums, ((0, 0), (0, more)))
        for of_groups, column in zip(sums, _columns(grouping, sheet), strict=True):
            if column.any():
                np.add.at(of_groups, places, column)
    return sums


def _rows(fields: Sequence[str], groups: Sequence[Group], sums: Sequence[Numbers]) -> list[ReportRow]:
    """`sums` are what was spent, and the run rate. A group that has nothing in either gets no row."""
    whole = [np.pad(one, ((0, 0), (0, len(groups) - one.shape[1]))) for one in sums]
    has_any = np.count_nonzero(whole[0] | whole[1], axis=0) > 0
    groups = list(compress(groups, has_any.tolist()))

    def amounts(table: Numbers) -> Iterator[Amounts]:
        columns = [column[has_any].tolist() if column.any() else repeat(0, len(groups)) for column in table]
        return map(Amounts, zip(*columns[: len(COMPONENTS)], strict=True), *columns[len(COMPONENTS) :])

    return list(map(ReportRow, groups, repeat(fields), *map(amounts, whole)))


def _in_order(rows: list[ReportRow]) -> list[ReportRow]:
    """Most expensive first, and then by name."""

    def name(row: ReportRow) -> str:
        row_type, values, apart = row.group
        return "\0".join([row_type, apart, *[str(value or "") for value in values]])

    rows = sorted(rows, key=name)
    totals = [np.fromiter(map(attrgetter(field), rows), np.int64) for field in ("hourly.total", "spent.total")]
    return list(map(rows.__getitem__, np.lexsort(np.negative(totals)).tolist()))


def _spread(amounts_of: Callable[[Group], Amounts], grouping: Grouping, whole: Sheet, spread: Spread) -> None:
    query = grouping.query
    estimated_parts = parts_of_pools(grouping, whole, ESTIMATED)
    billed_parts = parts_of_pools(grouping, whole, FROM_BILL)
    idle_parts = idle_components(grouping, whole) if query.idle == BY_CLUSTER else {}
    for share in spread.shares():
        amounts = amounts_of(share.group)
        amounts.total += share.amount
        amounts.estimated += round(share.amount * estimated_parts.get((share.cluster_id, share.pool), 0))
        amounts.billed += round(share.amount * billed_parts.get((share.cluster_id, share.pool), 0))
        if share.pool == SHARED_POOL:
            amounts.shared_costs += share.amount
        elif share.pool == OVERHEAD_POOL:
            amounts.shared_overhead += share.amount
        else:
            _add_idle(amounts, share, idle_parts.get(share.cluster_id, ()))
    for share in unpriced_shares(grouping, whole):
        amounts = amounts_of(share.group)
        amounts.unpriced_seconds += share.amount
        amounts.shared_unpriced_seconds += share.amount


class LedgerReading:
    """The sheets of a query's window and of its run rate, read once for any number of groupings.

    The run rate is of the clusters that have history in the window, or since `seen_since_s`.
    """

    def __init__(self, query: Query, seen_since_s: int | None = None) -> None:
        self.query, window = query, query.window
        in_window = query.clusters().filter(first_s__lt=window.end_s, latest_s__gte=seen_since_s or window.start_s)
        self._now = query.sheets(Q(span_s=RUN_RATE, start_s=0, cluster__in=in_window))
        self._spent = costs.summed(query.sheets(window.rows("month")), query.basis)
        self._hourly = costs.summed(self._now, query.basis)
        self.line_ids = union([self._spent.line_ids, self._hourly.line_ids])
        self.groundwork: dict[tuple[str, ...], Groundwork] = {}  # by grouping

    def rows(self, by: tuple[str, ...]) -> list[ReportRow]:
        query = replace(self.query, by=by)
        grouping, fields = Grouping(query, self.line_ids, details=True), query.fields
        if details := Details(grouping) if query.details else None:
            each = [details.placed(stored) for stored in (query.sheets(query.window.rows("month")), self._now)]
            sums = [_sums(grouping, ((one.sheet, one.places) for one in placed)) for placed in each]
            groups = details.groups()
        else:
            shown = [whole.only(grouping.places(whole.line_ids) >= 0) for whole in (self._spent, self._hourly)]
            sums = [_sums(grouping, [(sheet, grouping.places(sheet.line_ids))]) for sheet in shown]
            groups = grouping.groups
        found = _rows(fields, groups, sums)
        by_group = {row.group: row for row in found} if query.spreads or query.has_services else {}

        def row_of(group: Group) -> ReportRow:
            if group not in by_group:
                by_group[group] = ReportRow(group, fields, Amounts(), Amounts())
                found.append(by_group[group])
            return by_group[group]

        spread = None
        if query.spreads:
            each_day = query.sheets(query.window.rows()), self._now
            spread, of_run_rate = (Spread(grouping, costs.each_total(stored, query.basis)) for stored in each_day)
            _spread(lambda group: row_of(group).spent, grouping, self._spent, spread)
            _spread(lambda group: row_of(group).hourly, grouping, self._hourly, of_run_rate)
        self.groundwork[by] = Groundwork(grouping, details, spread)
        if query.has_services:
            for group, [nano] in services.spent(query, list(query.window.span)).items():
                _add_service(row_of(group).spent, int(nano), from_bill=True)
            for group, nano in services.run_rate(query).hourly.items():
                _add_service(row_of(group).hourly, nano, from_bill=False)
        idle = RowType.IDLE
        return _in_order([row for row in found if row.group.type != idle or not _is_empty(row)])


def rows(query: Query) -> list[ReportRow]:
    return LedgerReading(query).rows(query.by)


def _is_empty(row: ReportRow) -> bool:
    return not any(amounts.total or amounts.unpriced_seconds for amounts in (row.spent, row.hourly))


def _why_nothing(query: Query) -> CostWarning:
    """For a member who has no costs."""
    if merged := sorted(team for team in query.viewer.teams if query.rules.canonical(team) != team):
        message = f"The costs of {listing(merged)} now belong to another team."
        return CostWarning(WarningCode.UNKNOWN_TEAM, message, "Ask an administrator to move you there.")
    message = f"No workload has ever belonged to {listing(sorted(query.viewer.teams))}."
    return CostWarning(WarningCode.UNKNOWN_TEAM, message, "Is the name spelled so?")


def _unmatched_details(reading: LedgerReading) -> Iterator[CostWarning]:
    """As `unmatched_values`, for the filters whose values only the window's costs can tell."""
    for field in ("account", *DETAILS):
        if len(values := reading.query.filters.get(field, ())) > 1:
            had = {row.fields[field] for row in reading.rows((field,))}
            if unknown := [repr(value) for value in values if value and value not in had]:
                message = f"Nothing in this window has the {field} {listing(unknown)}, so that adds nothing."
                yield CostWarning(WarningCode.UNMATCHED_FILTER, message, "If it should, check the spelling.")


def report(query: Query, run_rate: bool = True) -> Report:
    """`run_rate` says whether that will be shown, and so needs warnings too."""
    covered = coverage(query.clusters(), query.window, query.basis)
    reading = LedgerReading(query)
    found = reading.rows(query.by)
    all_priced = not (query.spreads or any(row.spent.unpriced_seconds or row.hourly.unpriced_seconds for row in found))
    tallies = ledger_tallies(covered, query.window, run_rate)
    warnings = window_warnings(covered, query.window, query.basis, query.viewer.sees_all, all_priced, tallies=tallies)
    if missing := missing_runs(query, reading.line_ids):
        for row in found:
            row.incomplete = True
    if first := [*unknown_clusters(query, covered), *missing, *merged_runs(query, [row.group for row in found])]:
        warnings[:0] = first
    elif not covered.watched and not query.viewer.sees_all and query.viewer.teams and not found:
        warnings.insert(0, _why_nothing(query))
    elif not covered.watched and query.viewer.sees_all:
        known = "only other services are counted" if found else "no cost is known"
        warnings.append(CostWarning(WarningCode.NO_SNAPSHOTS, f"No cluster has a snapshot yet, so {known}."))
    elif labels := list(unknown_labels(query, reading.line_ids, [row.group for row in found])):
        warnings[:0] = [*labels, *unmatched_values(query)] if found else labels
    elif query.filters and not found and any(covered.fractions(query.window.start_s, query.window.end_s)):
        message = f"Nothing in this window has that {listing(sorted(query.filters))}."
        warnings.insert(0, CostWarning(WarningCode.UNMATCHED_FILTER, message, "If it should, check the spelling."))
    else:
        warnings[:0] = [*unmatched_values(query), *_unmatched_details(reading)]
    if query.basis == BILLED:
        warnings += [
            *frozen_warnings((one.cluster for one in covered.watched), query.window),
            *services.warnings(query),
        ]
    answer = Report(query, found, covered, warnings, reading, tallies, bool(missing))
    answer.warnings = answer.that_apply(warnings)
    if answer.billed_fraction == 0 and answer.total and not has_bill():
        answer.warnings.insert(0, NO_BILL)
    return answer
