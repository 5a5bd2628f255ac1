"""Summing priced hours into ledger rows.

All nodes are split at once, since a cluster can have 150,000 pods. A small cluster's hours are taken together too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from clusters.history.run_times import Run
from clusters.records import FARGATE, NodeFacts, PodFacts
from costboard.ledger.calc import sheets
from costboard.ledger.calc.columns import (
    ASSET_PARTS,
    COLUMN,
    COLUMNS,
    COMPONENTS,
    ESTIMATED,
    MOVED,
    RESERVED,
    USABLE,
    VOLUME,
    LineKey,
    LocationKey,
    RowType,
)
from costboard.ledger.calc.hour import NodeHour, PodAllocation, PricedHour
from costboard.ledger.calc.hour_split import HourSplit, Table
from costboard.ledger.calc.sheets import LOCATIONS, Numbers, Sheet, union
from costboard.ledger.calc.split import RESOURCES, NodeSplits, pools
from pricing.fargate import MIB

# The values of `COLUMNS` for what is not on a node, by `LineKey`, `LocationKey` and pod run, or 0.
_Others = Mapping[tuple[tuple[Any, ...], tuple[str, ...], int], list[int]]
# A row's id is that in a sheet by location, plus this times the place of its hour. That leaves room for 63 hours.
_HOUR_STEP = 2**57
_ROUNDING, _SECONDS, _UNPRICED, _CPU, _MEMORY = (
    COLUMN[name] for name in ("rounding", "seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds")
)
_ESTIMATED, _BILLED = COLUMN["estimated"], COLUMN["billed"]


def _each_hour(sheet: Sheet, hours: int, unit: int) -> Iterator[Sheet]:
    edges, ids = sheet.line_ids.searchsorted(np.arange(hours + 1) * unit), sheet.line_ids % unit
    for first, end in pairwise(edges.tolist()):
        yield Sheet(ids[first:end], {name: numbers[first:end] for name, numbers in sheet.columns.items()})


class Rows(NamedTuple):
    """Some hours' amounts, before their lines and locations have ids. Until then they go by their places in lists."""

    hours: int
    lines: list[LineKey]
    locations: list[LocationKey]
    amounts: Sheet  # by hour, line and location
    split: HourSplit  # whose tables have the `hour`, ascending

    def negated(self) -> "Rows":
        columns = {name: -numbers for name, numbers in self.amounts.columns.items()}
        return self._replace(amounts=self.amounts._replace(columns=columns))

    def stored(
        self, line_ids: Mapping[LineKey, int], location_ids: Mapping[LocationKey, int]
    ) -> list[tuple[Sheet, bytes]]:
        """Each hour's sheet, and its encoded `HourSplit`."""
        lines = np.array([line_ids.get(key, 0) for key in self.lines], np.int64)
        locations = np.array([location_ids[key] for key in self.locations], np.int64)
        hour, cell = np.divmod(self.amounts.line_ids, _HOUR_STEP)
        ids = hour * _HOUR_STEP + lines[cell // LOCATIONS] * LOCATIONS + locations[cell % LOCATIONS]
        located = Sheet.summing(ids, self.amounts.columns)
        by_line = _each_hour(Sheet.of_locations(located), self.hours, _HOUR_STEP // LOCATIONS)
        by_location = _each_hour(located, self.hours, _HOUR_STEP)
        splits = self.split.with_ids(lines, locations).encode(self.hours)
        each = zip(by_line, by_location, splits, strict=True)
        return [(Sheet(own.line_ids, own.columns, where), split) for own, where, split in each]

    def used_lines(self) -> list[LineKey]:
        return [self.lines[place] for place in union([self.amounts.line_ids % _HOUR_STEP // LOCATIONS]).tolist()]


class _Numbering:
    """Numbers lines and locations as they come."""

    def __init__(self) -> None:
        self.lines: dict[tuple[object, ...], int] = defaultdict(count().__next__)
        self.locations: dict[tuple[str, ...], int] = defaultdict(count().__next__)


def _location(node: NodeFacts) -> tuple[str, ...]:
    """A `LocationKey`. Plain tuples stand for those and for lines here, since they are much quicker to make."""
    return node.region, node.zone, node.zone_id, "" if node.manager == FARGATE else node.instance_type


def _rows_of(nodes: Sequence[NodeHour], where: Numbers, numbering: _Numbering) -> tuple[Numbers, list[Numbers]]:
    """The ids of the rows, and the places among them of the allocations and of the nodes' reserved and usable idle.

    `where` is the part of an id that tells the hour and the location.
    """
    lines, allocated, of_pods, of_idle = numbering.lines, RowType.ALLOCATED, [], []
    for node in nodes:
        group, bought_as = node.node.facts.node_group, node.node.facts.capacity_type
        pods = (allocation.pod.facts for allocation in node.allocations)
        of_pods += [lines[allocated, "", pod.workload_id, pod.label_set_id, group, bought_as] for pod in pods]
        of_idle.append([lines[RowType.IDLE, part, None, None, group, bought_as] for part in (RESERVED, USABLE)])
    pod_ids = np.array(of_pods, np.int64) * LOCATIONS + where.repeat([len(node.allocations) for node in nodes])
    each = [pod_ids, *(np.array(of_idle).T * LOCATIONS + where)]
    ids = union(each)
    return ids, [ids.searchsorted(some) for some in each]


def _pools(nodes: Sequence[NodeHour]) -> dict[tuple[str, int], Numbers]:
    """By the key of a node's cost and by resource, each node's pool."""
    found, pools_of = {}, cache(pools)  # most nodes are like many others
    for part in dict.fromkeys(chain.from_iterable([node.costs for node in nodes])):
        each = [pools_of(node.costs.get(part, 0), node.machine.nominal) for node in nodes]
        for resource, pool in enumerate(np.fromiter(chain.from_iterable(each), np.int64).reshape(-1, 3).T):
            if pool.any():
                found[part, resource] = pool
    return found


def _beyond(allocations: Sequence[PodAllocation], counts: Numbers, hour: Numbers, held: Numbers) -> Table:
    """See `HourSplit`. No GPU counts as requested, since what a request comes to depends on the node."""
    places = [place for place, allocation in enumerate(allocations) if allocation.is_beyond_requests]
    if not places:
        return {}
    some = (allocations[place] for place in places)
    each = [(one.pod.id or 0, one.seconds, one.pod.facts.cpu_millicores, one.pod.facts.memory_bytes) for one in some]
    ids, seconds, cpu, memory = np.fromiter(chain.from_iterable(each), np.int64).reshape(-1, 4).T
    more = held[:, places] - np.array([cpu, memory, 0 * cpu]) * seconds
    table = {f"held/{resource}": one for resource, one in zip(RESOURCES, more, strict=True) if one.any()}
    node = np.arange(len(counts)).repeat(counts)[places]
    table |= {"id": ids, "hour": hour[node], "node": node - hour.searchsorted(hour[node])}
    order = np.lexsort((ids, table["hour"]))  # in which they are quicker to find among the runs
    return {name: numbers[order] for name, numbers in table.items()}


class _OnNodes(NamedTuple):
    amounts: Sheet
    table: Table  # as in `HourSplit.nodes`, but for the pools
    pools: Mapping[str, Sheet]  # by resource, with each node's hour for an id
    beyond: Table


class _Nodes:
    """What the pods hold of the nodes, which is the same at any price. `hour` has the place of each node's."""

    def __init__(self, nodes: Sequence[NodeHour], hour: Numbers, numbering: _Numbering) -> None:
        self._nodes, self._measures = nodes, {}
        locations = np.array([numbering.locations[_location(node.node.facts)] for node in nodes])
        self._ids, self._places = _, (of_pods, _, of_usable) = _rows_of(nodes, hour * _HOUR_STEP + locations, numbering)
        allocations = [allocation for node in nodes for allocation in node.allocations]
        counts, node_s = np.array([(len(node.allocations), node.seconds) for node in nodes]).T
        unpriced = np.array([node.charge is None or node.charge.partly_unpriced for node in nodes])
        pod_s = np.array([allocation.seconds for allocation in allocations], np.int64)
        holds = np.fromiter(chain.from_iterable([allocation.holds for allocation in allocations]), np.int64)
        millicore_s, byte_s, _ = held = holds.reshape(-1, 3).T * pod_s
        for column, of_each_pod, of_each_node in (
            ("seconds", pod_s, node_s),
            ("unpriced_seconds", np.where(unpriced.repeat(counts), pod_s, 0), np.where(unpriced, node_s, 0)),
            ("millicore_seconds", millicore_s, 0),
            ("mib_seconds", byte_s // MIB, 0),
        ):
            self._measures[column] = sums = np.zeros(len(self._ids), np.int64)
            np.add.at(sums, of_pods, of_each_pod)
            np.add.at(sums, of_usable, of_each_node)
        sizes = chain.from_iterable([(*node.machine.capacity, *node.machine.reserved) for node in nodes])
        capacity, reserved = np.fromiter(sizes, np.int64).reshape(-1, 2, 3).transpose(1, 2, 0) * node_s
        self._fleet = cache(lambda resource: NodeSplits(counts, held[resource], capacity[resource], reserved[resource]))
        self._table = {"id": np.array([node.node.id or 0 for node in nodes]), "location": locations, "seconds": node_s}
        self._table |= {"hour": hour, "unpriced_seconds": np.where(unpriced, node_s, 0)}
        self.beyond = _beyond(allocations, counts, hour, held)

    def are(self, nodes: Sequence[NodeHour]) -> bool:
        return all(
            a.charge is b.charge and a.allocations is b.allocations for a, b in zip(self._nodes, nodes, strict=True)
        )

    def priced(self, nodes: Sequence[NodeHour]) -> "_OnNodes":
        """With the costs that they have in `nodes`."""
        pooled: dict[int, dict[str, Numbers]] = defaultdict(dict)
        columns: dict[str, Numbers] = defaultdict(lambda: np.zeros(len(self._ids), np.int64), self._measures)

        @cache
        def marked(part: str) -> dict[str, list[bool]]:
            estimated = [part in node.estimated for node in nodes]
            return {"estimated": estimated, "billed": [part in node.from_bill for node in nodes]}

        for (part, resource), pool in _pools(nodes).items():
            fleet = self._fleet(resource)
            whole = self._split(fleet, pool)
            by_column = {part or RESOURCES[resource]: pool}
            for column, chosen in marked(part).items():
                if any(chosen):
                    by_column[column] = pool if all(chosen) else np.where(chosen, pool, 0)
            for column, some in by_column.items():
                own, moved = whole if some is pool else self._split(fleet, some)
                columns[column] += own
                columns[f"moved_{column}"] += moved
                pooled[resource][column] = pooled[resource].get(column, 0) + some
        table = dict(self._table)
        for resource in pooled:
            table |= {f"{name}/{RESOURCES[resource]}": one for name, one in self._fleet(resource).sizes.items()}
        pools_by_resource = {RESOURCES[resource]: Sheet(table["hour"], found) for resource, found in pooled.items()}
        return _OnNodes(Sheet(self._ids, dict(columns)), table, pools_by_resource, self.beyond)

    def _split(self, fleet: NodeSplits, pool: Numbers) -> Numbers:
        """What each row gets of the nodes' pools, and what sharing idle moves to it."""
        shares = fleet.share(pool)
        of_pods, of_reserved, of_usable = self._places
        own, moved = both = np.zeros((2, len(self._ids)), np.int64)
        np.add.at(own, of_pods, shares.pods)
        np.add.at(moved, of_pods, shares.idle_by_pod)
        for rows, idle in ((of_reserved, shares.reserved), (of_usable, shares.usable)):
            np.add.at(own, rows, idle)
            np.subtract.at(moved, rows, np.where(fleet.in_use, idle, 0))
        return both


def _add_assets(rows: _Others, priced: PricedHour) -> None:
    for asset in priced.assets:
        facts = asset.run.facts
        location = facts.region, facts.availability_zone if asset.part == VOLUME else "", "", ""
        for time_share, amount in asset.shares:
            row_type = RowType.ALLOCATED if time_share.party else RowType.OVERHEAD
            row = rows[(row_type, asset.part, *(time_share.party or (None, None)), "", ""), location, 0]
            row[COLUMN[ASSET_PARTS[asset.part]]] += amount
            row[_ESTIMATED] += amount if (asset.estimated or facts.assumed) and not asset.from_bill else 0
            row[_BILLED] += amount if asset.from_bill else 0
            row[_UNPRICED] += time_share.seconds if asset.billed is None else 0
    for unknown in priced.unknown_volumes:
        line = LineKey(RowType.ALLOCATED, VOLUME, *unknown.party)
        rows[line, LocationKey(priced.region), 0][_UNPRICED] += unknown.seconds


def _elsewhere(priced: PricedHour) -> _Others:
    rows: _Others = defaultdict(lambda: [0] * len(COLUMNS))

    def pod_row(pod: Run[PodFacts], seconds: int, holds: Sequence[int], bought_as: str, is_priced: bool) -> list[int]:
        facts = pod.facts
        node = priced.fargate_nodes.get(facts.node_name)
        location = _location(node) if node and node.region else LocationKey(facts.region or priced.region)
        row = rows[(RowType.ALLOCATED, "", facts.workload_id, facts.label_set_id, "", bought_as), location, pod.id or 0]
        row[_SECONDS] += seconds
        row[_UNPRICED] += 0 if is_priced else seconds
        row[_CPU] += holds[0] * seconds
        row[_MEMORY] += holds[1] * seconds // MIB
        return row

    for pod in priced.fargate:
        millicores, mib = pod.charge.size if pod.charge else (0, 0)
        row = pod_row(pod.pod, pod.billed_s, (millicores, mib * MIB), FARGATE, bool(pod.amounts))
        row[_ROUNDING] += pod.rounding
        row[_ESTIMATED] += pod.cost if pod.estimated else 0
        row[_BILLED] += pod.from_bill
        for component, amount in zip(("cpu", "memory", "storage"), pod.amounts, strict=False):
            row[COLUMN[component]] += amount
    for stray in priced.strays:
        pod_row(stray.pod, stray.seconds, stray.holds, "", is_priced=False)
    for fee in priced.fees:
        row = rows[LineKey(RowType.OVERHEAD, fee.name), LocationKey(priced.region), 0]
        row[COLUMN["fees"]] += fee.amount or 0
        row[_ESTIMATED] += (fee.amount or 0) if fee.estimated else 0
        row[_BILLED] += (fee.amount or 0) if fee.from_bill else 0
        row[_SECONDS] += fee.seconds
        row[_UNPRICED] += fee.seconds if fee.amount is None else 0
    for extra in priced.extras:
        row = rows[extra.line, LocationKey(priced.region), 0]
        for column in (extra.component, "billed" if extra.from_bill else "estimated"):
            row[COLUMN[column]] += extra.amount
            row[COLUMN[f"moved_{column}"]] += extra.moved
    _add_assets(rows, priced)
    return rows


def _with_gaps(sheet: Sheet, hours: Sequence[PricedHour], hour: Numbers) -> Sheet:
    """What was not observed is an estimate, whatever its price. `hour` has the place of each row's."""
    if not any(priced.unobserved for priced in hours):
        return sheet
    part, of = np.array([priced.unobserved.as_integer_ratio() for priced in hours])[hour].T

    def estimate(whole: Numbers, estimated: Numbers) -> Numbers:
        return np.asarray(estimated + (2 * (whole - estimated) * part + of) // (2 * of))

    own = estimate(sheet.column(*COMPONENTS), sheet.column("estimated"))
    with_idle = estimate(sheet.column(*COMPONENTS, *MOVED), sheet.column(*ESTIMATED))
    return sheet._replace(columns={**sheet.columns, "estimated": own, "moved_estimated": with_idle - own})


class NodeSheets:
    """What the nodes of some hours come to on several bases. Hours that differ only in the rest can share it."""

    def __init__(self, bases: Iterable[Sequence[PricedHour]]) -> None:
        self._numbering, held = _Numbering(), None
        self._on_nodes: list[_OnNodes | None] = []
        for hours in bases:
            nodes = [node for priced in hours for node in priced.nodes]
            if nodes and not (held and held.are(nodes)):
                hour = np.arange(len(hours)).repeat([len(priced.nodes) for priced in hours])
                held = _Nodes(nodes, hour, self._numbering)
            self._on_nodes.append(held.priced(nodes) if held else None)

    def _rows(self, hours: Sequence[PricedHour], on_nodes: _OnNodes | None) -> Rows:
        lines, locations, each = self._numbering.lines, self._numbering.locations, list(map(_elsewhere, hours))
        keys = [
            (place, lines[line], locations[at], pod, bool(line[2] and not line[1]))  # a workload's, and no asset
            for place, rows in enumerate(each)
            for line, at, pod in rows
        ]
        hour, of_line, of_location, pods, of_workloads = np.fromiter(keys, (np.int64, 5)).T
        values = chain.from_iterable([row for rows in each for row in rows.values()])
        table = np.fromiter(values, np.int64).reshape(-1, len(COLUMNS)).T
        others = Sheet(pods, {COLUMNS[used]: table[used] for used in np.flatnonzero(table.any(axis=1))})
        parts = [Sheet.summing(hour * _HOUR_STEP + of_line * LOCATIONS + of_location, others.columns)]
        columns = {"id": pods, "hour": hour, "line": of_line, "location": of_location}
        columns |= _with_gaps(others, hours, hour).columns
        split = HourSplit({}, {}, {name: numbers[of_workloads > 0] for name, numbers in columns.items()})
        if on_nodes:
            parts.append(on_nodes.amounts)
            nodes = dict(on_nodes.table)
            for resource, found in on_nodes.pools.items():
                observed = _with_gaps(found, hours, found.line_ids)
                nodes |= {f"{name}/{resource}": pool for name, pool in observed.columns.items()}
            split = split._replace(nodes=nodes, beyond=on_nodes.beyond)
        amounts = sheets.add(parts).without_zeros()
        amounts = _with_gaps(amounts, hours, amounts.line_ids // _HOUR_STEP)
        return Rows(
            len(hours), list(map(LineKey._make, lines)), list(map(LocationKey._make, locations)), amounts, split
        )

    def rows(self, bases: Iterable[Sequence[PricedHour]]) -> Iterator[Rows]:
        return map(self._rows, bases, self._on_nodes)


def rows_of(priced: PricedHour) -> Rows:
    return next(NodeSheets([[priced]]).rows([[priced]]))
