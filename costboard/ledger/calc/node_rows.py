"""Splitting nodes' costs into rows of pods and of idle, all at once, since a cluster can have 150,000 pods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE, NodeFacts
from costboard.ledger.calc.columns import RESERVED, USABLE, RowType
from costboard.ledger.calc.hour import NodeHour, PodAllocation
from costboard.ledger.calc.hour_split import Table
from costboard.ledger.calc.sheets import LOCATIONS, Numbers, Sheet, union
from costboard.ledger.calc.split import RESOURCES, NodeSplits, pools
from pricing.fargate import MIB

# A row's id is that in a sheet by location, plus this times the place of its hour. That leaves room for 63 hours.
HOUR_STEP = 2**57


class RowNumbering:
    """Numbers lines and locations as they come."""

    def __init__(self) -> None:
        self.lines: dict[tuple[object, ...], int] = defaultdict(count().__next__)
        self.locations: dict[tuple[str, ...], int] = defaultdict(count().__next__)


def location_of(node: NodeFacts) -> tuple[str, ...]:
    """A `LocationKey`. Plain tuples stand for those and for lines here, since they are much quicker to make."""
    return node.region, node.zone, node.zone_id, "" if node.manager == FARGATE else node.instance_type


def _rows_of(nodes: Sequence[NodeHour], where: Numbers, numbering: RowNumbering) -> tuple[Numbers, list[Numbers]]:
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


class NodeRows(NamedTuple):
    amounts: Sheet
    table: Table  # as in `HourSplit.nodes`, but for the pools
    pools: Mapping[str, Sheet]  # by resource, with each node's hour for an id
    beyond: Table


class HeldNodes:
    """What the pods hold of the nodes, which is the same at any price. `hour` has the place of each node's."""

    def __init__(self, nodes: Sequence[NodeHour], hour: Numbers, numbering: RowNumbering) -> None:
        self._nodes, self._measures = nodes, {}
        locations = np.array([numbering.locations[location_of(node.node.facts)] for node in nodes])
        self._ids, self._places = _, (of_pods, _, of_usable) = _rows_of(nodes, hour * HOUR_STEP + locations, numbering)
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

    def priced(self, nodes: Sequence[NodeHour]) -> "NodeRows":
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
        return NodeRows(Sheet(self._ids, dict(columns)), table, pools_by_resource, self.beyond)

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
