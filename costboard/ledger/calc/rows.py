"""Summing a priced hour into ledger rows. All nodes are split at once, since a cluster can have 150,000 pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE, NodeFacts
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
from costboard.ledger.calc.split import RESOURCES, NodeSplits, ResourceAmounts, pools
from pricing.fargate import MIB

# The values of `COLUMNS` for what is not on a node, by line, location and pod run, or 0.
_Others = Mapping[tuple[LineKey, LocationKey, int], list[int]]
_ROUNDING, _SECONDS, _UNPRICED, _CPU, _MEMORY = (
    COLUMN[name] for name in ("rounding", "seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds")
)
_ESTIMATED, _BILLED = COLUMN["estimated"], COLUMN["billed"]


class Rows(NamedTuple):
    """An hour's amounts, before its lines and locations have ids. Until then they go by their places in the lists."""

    lines: list[LineKey]
    locations: list[LocationKey]
    amounts: Sheet  # by line and location
    split: HourSplit

    def negated(self) -> "Rows":
        columns = {name: -numbers for name, numbers in self.amounts.columns.items()}
        return self._replace(amounts=self.amounts._replace(columns=columns))

    def stored(self, line_ids: Mapping[LineKey, int], location_ids: Mapping[LocationKey, int]) -> tuple[Sheet, bytes]:
        """Its sheet, and its encoded `HourSplit`."""
        lines = np.array([line_ids.get(key, 0) for key in self.lines], np.int64)
        locations = np.array([location_ids[key] for key in self.locations], np.int64)
        of_line, of_location = np.divmod(self.amounts.line_ids, LOCATIONS)
        by_location = Sheet.summing(lines[of_line] * LOCATIONS + locations[of_location], self.amounts.columns)
        return Sheet.of_locations(by_location), self.split.with_ids(lines, locations).encode()

    def used_lines(self) -> list[LineKey]:
        return [self.lines[place] for place in union([self.amounts.line_ids // LOCATIONS]).tolist()]


class _Numbering:
    """Numbers lines and locations as they come."""

    def __init__(self) -> None:
        self.lines: dict[tuple[object, ...], int] = defaultdict(count().__next__)
        self.locations: dict[LocationKey, int] = defaultdict(count().__next__)


def _location(node: NodeFacts) -> LocationKey:
    return LocationKey(node.region, node.zone, node.zone_id, "" if node.manager == FARGATE else node.instance_type)


def _rows_of(nodes: Sequence[NodeHour], locations: Numbers, numbering: _Numbering) -> tuple[Numbers, list[Numbers]]:
    """The ids of the rows, and the places among them of the allocations and of the nodes' reserved and usable idle."""
    lines, allocated, of_pods, of_idle = numbering.lines, RowType.ALLOCATED, [], []
    for node in nodes:
        group, bought_as = node.node.facts.node_group, node.node.facts.capacity_type
        pods = (allocation.pod.facts for allocation in node.allocations)
        of_pods += [lines[allocated, "", pod.workload_id, pod.label_set_id, group, bought_as] for pod in pods]
        of_idle.append([lines[RowType.IDLE, part, None, None, group, bought_as] for part in (RESERVED, USABLE)])
    pod_ids = np.array(of_pods, np.int64) * LOCATIONS + locations.repeat([len(node.allocations) for node in nodes])
    each = [pod_ids, *(np.array(of_idle).T * LOCATIONS + locations)]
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


def _beyond(allocations: Sequence[PodAllocation], counts: Numbers, held: Numbers) -> Table:
    """See `HourSplit`. No GPU counts as requested, since what a request comes to depends on the node."""
    places = [place for place, allocation in enumerate(allocations) if allocation.is_beyond_requests]
    if not places:
        return {}
    some = (allocations[place] for place in places)
    each = [(one.pod.id or 0, one.seconds, one.pod.facts.cpu_millicores, one.pod.facts.memory_bytes) for one in some]
    ids, seconds, cpu, memory = np.fromiter(chain.from_iterable(each), np.int64).reshape(-1, 4).T
    more = held[:, places] - np.array([cpu, memory, 0 * cpu]) * seconds
    table = {f"held/{resource}": one for resource, one in zip(RESOURCES, more, strict=True) if one.any()}
    table |= {"id": ids, "node": np.arange(len(counts)).repeat(counts)[places]}
    order = ids.argsort()  # in which they are quicker to find among the runs
    return {name: numbers[order] for name, numbers in table.items()}


class _OnNodes(NamedTuple):
    amounts: Sheet
    table: Table  # as in `HourSplit.nodes`, but for the pools
    pools: Mapping[str, Sheet]  # by resource
    beyond: Table


class _Nodes:
    """What the pods hold of an hour's nodes, which is the same at any price."""

    def __init__(self, nodes: Sequence[NodeHour], numbering: _Numbering) -> None:
        self._nodes, self._measures = nodes, {}
        locations = np.array([numbering.locations[_location(node.node.facts)] for node in nodes])
        self._ids, self._places = _, (of_pods, _, of_usable) = _rows_of(nodes, locations, numbering)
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
        self._table["unpriced_seconds"] = np.where(unpriced, node_s, 0)
        self.beyond = _beyond(allocations, counts, held)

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
        pools_by_resource = {RESOURCES[resource]: Sheet(table["id"], found) for resource, found in pooled.items()}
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
        location = LocationKey(facts.region, facts.availability_zone if asset.part == VOLUME else "")
        for time_share, amount in asset.shares:
            row_type = RowType.ALLOCATED if time_share.party else RowType.OVERHEAD
            row = rows[LineKey(row_type, asset.part, *time_share.party or ()), location, 0]
            row[COLUMN[ASSET_PARTS[asset.part]]] += amount
            row[_ESTIMATED] += amount if (asset.estimated or facts.assumed) and not asset.from_bill else 0
            row[_BILLED] += amount if asset.from_bill else 0
            row[_UNPRICED] += time_share.seconds if asset.billed is None else 0
    for unknown in priced.unknown_volumes:
        line = LineKey(RowType.ALLOCATED, VOLUME, *unknown.party)
        rows[line, LocationKey(priced.region), 0][_UNPRICED] += unknown.seconds


def _elsewhere(priced: PricedHour) -> _Others:
    rows: _Others = defaultdict(lambda: [0] * len(COLUMNS))

    def pod_row(allocation: PodAllocation, capacity_type: str, is_priced: bool) -> list[int]:
        facts = allocation.pod.facts
        node = priced.fargate_nodes.get(facts.node_name)
        location = _location(node) if node and node.region else LocationKey(facts.region or priced.region)
        line = LineKey(RowType.ALLOCATED, "", facts.workload_id, facts.label_set_id, "", capacity_type)
        row = rows[line, location, allocation.pod.id or 0]
        row[_SECONDS] += allocation.seconds
        row[_UNPRICED] += 0 if is_priced else allocation.seconds
        row[_CPU] += allocation.holds.cpu_millicores * allocation.seconds
        row[_MEMORY] += allocation.holds.memory_bytes * allocation.seconds // MIB
        return row

    for pod in priced.fargate:
        millicores, mib = pod.charge.size if pod.charge else (0, 0)
        billed = PodAllocation(pod.pod, pod.billed_s, ResourceAmounts(millicores, mib * MIB))
        row = pod_row(billed, FARGATE, bool(pod.amounts))
        row[_ROUNDING] += pod.rounding
        row[_ESTIMATED] += pod.cost if pod.estimated else 0
        row[_BILLED] += pod.from_bill
        for component, amount in zip(("cpu", "memory", "storage"), pod.amounts, strict=False):
            row[COLUMN[component]] += amount
    for stray in priced.strays:
        pod_row(stray, "", is_priced=False)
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


def _with_gap(sheet: Sheet, unobserved: Fraction) -> Sheet:
    """What was not observed is an estimate, whatever its price."""

    def estimate(whole: Numbers, estimated: Numbers) -> Numbers:
        part, of = unobserved.as_integer_ratio()
        return np.asarray(estimated + (2 * (whole - estimated) * part + of) // (2 * of))

    own = estimate(sheet.column(*COMPONENTS), sheet.column("estimated"))
    with_idle = estimate(sheet.column(*COMPONENTS, *MOVED), sheet.column(*ESTIMATED))
    return sheet._replace(columns={**sheet.columns, "estimated": own, "moved_estimated": with_idle - own})


class NodeSheets:
    """What the nodes of one hour come to at several prices. Hours that differ only in the rest can share it."""

    def __init__(self, hours: Iterable[PricedHour]) -> None:
        self._numbering, nodes = _Numbering(), None
        self._on_nodes: list[_OnNodes | None] = []
        for priced in hours:
            if priced.nodes and not (nodes and nodes.are(priced.nodes)):
                nodes = _Nodes(priced.nodes, self._numbering)
            self._on_nodes.append(nodes.priced(priced.nodes) if nodes else None)

    def _rows(self, priced: PricedHour, on_nodes: _OnNodes | None) -> Rows:
        def as_observed(sheet: Sheet) -> Sheet:
            return _with_gap(sheet, priced.unobserved) if priced.unobserved else sheet

        lines, locations, rows = self._numbering.lines, self._numbering.locations, _elsewhere(priced)
        keys = [(lines[line], locations[at], pod, bool(line.workload_id and not line.part)) for line, at, pod in rows]
        of_line, of_location, pods, of_workloads = np.array(keys, np.int64).reshape(-1, 4).T
        table = np.array(list(rows.values()), np.int64).reshape(-1, len(COLUMNS)).T
        others = Sheet(pods, {COLUMNS[used]: table[used] for used in np.flatnonzero(table.any(axis=1))})
        parts = [Sheet.summing(of_line * LOCATIONS + of_location, others.columns)]
        split = HourSplit({}, {}, {})
        if (kept := of_workloads > 0).any():
            columns = {"id": pods, "line": of_line, "location": of_location, **as_observed(others).columns}
            split = split._replace(elsewhere={name: numbers[kept] for name, numbers in columns.items()})
        if on_nodes:
            parts.append(on_nodes.amounts)
            nodes = dict(on_nodes.table)
            for resource, pools_of in on_nodes.pools.items():
                nodes |= {f"{name}/{resource}": pool for name, pool in as_observed(pools_of).columns.items()}
            split = split._replace(nodes=nodes, beyond=on_nodes.beyond)
        amounts = as_observed(sheets.add(parts).without_zeros())
        return Rows(list(map(LineKey._make, lines)), list(locations), amounts, split)

    def rows(self, hours: Iterable[PricedHour]) -> Iterator[Rows]:
        return map(self._rows, hours, self._on_nodes)


def rows_of(priced: PricedHour) -> Rows:
    return next(NodeSheets([priced]).rows([priced]))
