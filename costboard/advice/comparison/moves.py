"""What the bill changes by when some pods move and all else stays: worked out on the nodes that really ran."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE
from costboard.advice.comparison.actual_nodes import ActualNodes
from costboard.advice.comparison.commitments import Use
from costboard.advice.comparison.demand import Demand
from costboard.advice.comparison.planned_nodes import PlannedNodes, use_of
from costboard.advice.planning.draining import MANY_NODES, Pods, fit
from costboard.advice.planning.node_plan import Options
from costboard.advice.planning.offers import Floats, Ints, Mask

_MOST_TRIED = 20
_SLACK = 1 + 1e-9  # so that an exact fit survives floating point


class NewNodes(NamedTuple):
    cost: int
    use: Use
    types: dict[str, int]  # at the busiest moment


class MoveCosts:
    """Groups and nodes are known by their places in `demand` and `actual`."""

    def __init__(self, demand: Demand, actual: ActualNodes, fleets: Sequence[PlannedNodes], options: Options) -> None:
        """Pods that come from Fargate get new nodes from one of `fleets`."""
        self.demand, self.actual, self._fleets, self._options = demand, actual, fleets, options
        self._hour_s = np.diff(demand.hour_edges_s)
        self._node_of = np.array([actual.index.get(run.facts.node_name, -1) for run in demand.runs], np.int64)
        self._groups_on: dict[int, set[int]] = defaultdict(set)
        self._hosts: dict[int, set[int]] = defaultdict(set)
        on_nodes = demand.run_seconds.any(axis=1) & (self._node_of >= 0) & ~demand.daemonset[demand.group_of]
        for g, n in zip(demand.group_of[on_nodes].tolist(), self._node_of[on_nodes].tolist(), strict=True):
            self._groups_on[n].add(g)
            self._hosts[g].add(n)
        pool_of, self._pool_of_group = np.array(actual.pool_of), np.array([g.pool for g in demand.groups])
        self._nodes = [np.flatnonzero(pool_of == pool) for pool in range(len(actual.pools))]
        self._members = [np.flatnonzero(self._pool_of_group == pool) for pool in range(len(actual.pools))]
        # By pool, then hour and resource, in resource-seconds.
        self._capacity = [actual.seconds[nodes].T.astype(float) @ actual.room[nodes] for nodes in self._nodes]
        self._load = [self._held(members) for members in self._members]
        self._up_s = [actual.seconds[nodes].sum(axis=0) for nodes in self._nodes]  # by pool, then hour
        self._all_up_s = actual.seconds.sum(axis=0)
        self._on_nodes = demand.seconds.any(axis=1) & ~demand.daemonset & ~demand.on_fargate

    def _held(self, groups: Ints) -> Floats:
        held: Floats = self.demand.seconds[groups].T.astype(float) @ self.demand.sizes[groups]
        return held

    def busiest(self, members: Mask) -> Ints:
        """The pods of each group at the moments that need the most in all, the most CPU and the most memory."""
        demand, counts = self.demand, self.demand.peaks(members).counts
        return np.asarray(counts[(counts @ np.c_[demand.weights, demand.sizes[:, :2]]).argmax(axis=0)].max(axis=0))

    def pods(self, counts: Ints) -> list[Pods]:
        groups, sizes, apart = self.demand.groups, self.demand.sizes.tolist(), self.demand.apart.tolist()
        return [
            Pods(groups[g].workload_id, tuple(sizes[g]), int(counts[g]), apart[g])
            for g in np.flatnonzero(counts).tolist()
        ]

    @cached_property
    def _agents(self) -> Ints:
        """The runs of DaemonSets that are on a node at the end."""
        demand = self.demand
        return np.flatnonzero(
            demand.daemonset[demand.group_of] & (self._node_of >= 0) & (demand.run_seconds[:, -1] > 0)
        )

    def daemonsets_on(self, nodes: Sequence[int]) -> list[int]:
        """One group of each, since they differ only in their labels or during a rollout."""
        groups = self.demand.group_of[self._agents[np.isin(self._node_of[self._agents], nodes)]].tolist()
        return list({self.demand.groups[g].workload_id: g for g in groups}.values())

    def volume_zones(self, nodes: Sequence[int]) -> set[str]:
        """Those of these nodes in which pods mount volumes, which cannot follow them to another zone."""
        return {self.actual.facts[n].zone for n in self._with_volumes.intersection(nodes)}

    @cached_property
    def _with_volumes(self) -> set[int]:
        return {n for run, n in zip(self.demand.runs, self._node_of.tolist(), strict=True) if run.facts.claims}

    def rooms(self, nodes: Sequence[int]) -> Ints:
        """Beside their DaemonSets."""
        return np.asarray(self.actual.room[nodes] - self.demand.sizes[self.daemonsets_on(nodes)].sum(axis=0))

    def freed(self, leaving: Sequence[int]) -> list[int] | None:
        """The nodes that can go when these groups leave them. None if that or their cost is unknown."""
        gone: list[int] = []
        pools = {self.demand.groups[g].pool for g in leaving}
        # A cluster that runs on fewer nodes at times has shown that it may.
        fewest = int((self._all_up_s // self._hour_s).min())
        kept = min(self._options.min_nodes, fewest) if np.delete(self._on_nodes, leaving).any() else 0
        for pool in sorted(pool for pool in pools if pool is not None):
            self._drain(pool, {g for g in leaving if self.demand.groups[g].pool == pool}, gone, kept)
        if None in pools or not self.actual.unpriced.isdisjoint(gone):
            return None
        return gone

    def _drain(self, pool: int, leaving: set[int], gone: list[int], kept: int) -> None:
        """A node goes if it held nothing else and `kept` are left, or if for all its time the rest fit on the
        others, no more tightly than the pool was packed. Nodes that could have gone anyway are no merit of the move."""
        demand, actual = self.demand, self.actual
        capacity, load = self._capacity[pool], self._load[pool]
        fullness = (load / np.maximum(capacity, 1)).max(axis=1, keepdims=True)
        spare = capacity - (load - self._held(np.array(sorted(leaving)))) / np.maximum(fullness, 1e-12)
        hosts = sorted({n for g in leaving for n in self._hosts[g]}, key=lambda n: (-actual.costs[n], n))
        for n in hosts:
            if self._groups_on[n] <= leaving and (self._without([*gone, n]) >= kept * self._hour_s).all():
                gone.append(n)
                spare -= np.outer(actual.seconds[n], actual.room[n])
        members = self._members[pool]
        apart_s = demand.seconds[np.setdiff1d(members[demand.apart[members]], list(leaving))].max(axis=0, initial=0)
        # Pods that follow a pattern have no node of their own, so any node of their pool may be the one to go.
        others = np.setdiff1d(self._nodes[pool], hosts).tolist()[::-1] if demand.span.typical and spare.any() else []

        def have_room(nodes: list[int]) -> Mask:
            needed = self._hour_s[:, None] * actual.room[nodes, None]
            is_up, lacks = actual.seconds[nodes] > 0, (needed > np.maximum(spare, 0) * _SLACK).any(axis=2)
            return np.asarray(is_up.any(axis=1) & ~(is_up & lacks).any(axis=1))

        tried = [*(n for n in hosts if not self._groups_on[n] <= leaving), *others[:_MOST_TRIED]]
        for n in compress(tried, have_room(tried)):
            if not have_room([n]):  # now that others have gone
                continue
            up = actual.seconds[n] > 0
            in_pool_s = self._up_s[pool] - actual.seconds[[m for m in (*gone, n) if actual.pool_of[m] == pool]].sum(0)
            enough = self._without([*gone, n]) >= self._options.min_nodes * self._hour_s
            if (enough & (in_pool_s >= apart_s))[up].all() and self._rest_fit(pool, leaving, [*gone, n]):
                gone.append(n)
                spare -= np.outer(actual.seconds[n], actual.room[n])

    def _rest_fit(self, pool: int, leaving: set[int], gone: list[int]) -> bool:
        """Pod by pod, where the pool always has the same nodes."""
        nodes = self._nodes[pool]
        if len(nodes) > MANY_NODES or (self.actual.seconds[nodes] < self._hour_s).any():
            return True
        members = self._pool_of_group == pool
        members[list(leaving)] = False
        return fit(self.pods(self.busiest(members)), self.rooms(np.setdiff1d(nodes, gone).tolist()))

    def _without(self, gone: list[int]) -> Ints:
        """The seconds of all other nodes, by hour."""
        left: Ints = self._all_up_s - self.actual.seconds[gone].sum(axis=0)
        return left

    @cached_property
    def _free(self) -> Ints:
        """By node, hour and resource: the room within the headroom on ordinary nodes that were up all hour."""
        demand, actual = self.demand, self.actual
        room = actual.room.copy()
        room[:, :2] = room[:, :2] * (100 - self._options.headroom_percent) // 100
        free = np.repeat(room[:, None], len(self._hour_s), axis=1)
        runs = np.flatnonzero(self._node_of >= 0)
        running = demand.run_seconds[runs] > 0
        for resource, sizes in enumerate(demand.sizes[demand.group_of[runs]].T):
            np.subtract.at(free[:, :, resource], self._node_of[runs], running * sizes[:, None])
        ordinary = np.array([actual.pools[pool].ordinary for pool in actual.pool_of], bool)
        free[actual.seconds < self._hour_s] = 0
        free = free[ordinary]
        if demand.span.typical and not running.all():  # pods with a pattern crowd some nodes, but need the others' room
            free = free.clip(0) * free.sum(axis=0).clip(0) // np.maximum(free.clip(0).sum(axis=0), 1)
        return np.asarray(free.clip(0))

    def added(self, coming: Sequence[int], all_the_time: bool) -> Iterator[NewNodes]:
        """What these groups need beyond the spare room, coming from Fargate, from each fleet that can hold them.

        A node group of fixed size keeps the nodes of their busiest moment `all_the_time`.
        """
        demand = self.demand
        members = np.isin(np.arange(len(demand.groups)), coming)
        peaks = demand.peaks(members)
        homeless = peaks.counts[:, coming][peaks.of_slot]
        free = self._free.copy()
        for column in np.argsort(-demand.weights[coming]):
            homeless[:, column] = self._settle(coming[column], homeless[:, column], free)
        distinct, of_slot = np.unique(homeless, axis=0, return_inverse=True)
        counts = np.zeros((len(distinct), len(members)), np.int64)
        counts[:, coming] = distinct
        least = 0 if self.actual.seconds.any() else self._options.min_nodes
        family = repr([(demand.groups[g].planned.requests, demand.groups[g].planned.traits) for g in coming])
        for fleet in self._fleets:
            plans = fleet.plans(family, counts, least)
            if fleet.unplaced.keys().isdisjoint(coming):
                slots = [plans[n] for n in of_slot.ravel().tolist()]
                if all_the_time:
                    slots = [max(slots, key=lambda slot: slot.hourly_nano)] * len(slots)
                hourly = np.array([slot.hourly_nano for slot in slots])
                cost, types = int(demand.by_hour(hourly).sum()), dict(slots[hourly.argmax()].types)
                yield NewNodes(cost, use_of(demand, slots), types)

    def _settle(self, g: int, by_slot: Ints, free: Ints) -> Ints:
        """Put a group's pods in the free room, and return those that are left in each slot."""
        demand, size = self.demand, self.demand.sizes[g]
        traits = demand.groups[g].planned.traits
        if traits.node_affinity or set(traits.node_selector.values()) - {FARGATE, "linux", "amd64"}:
            return by_slot  # it may not suit today's nodes
        most = np.zeros(len(self._hour_s), np.int64)
        np.maximum.at(most, demand.hour_of_slot, by_slot)
        fitting = (free[:, :, size > 0] // size[size > 0]).min(axis=2)
        fitting = np.minimum(fitting, 1) if demand.apart[g] else fitting
        placed = np.diff(np.minimum(np.cumsum(fitting, axis=0), most), axis=0, prepend=0)
        free -= placed[:, :, None] * size
        left: Ints = np.maximum(by_slot - placed.sum(axis=0)[demand.hour_of_slot], 0)
        return left
