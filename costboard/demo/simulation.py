"""Playing a made-up cluster's days: demand, a small scheduler and node autoscaler, releases and spot interruptions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from itertools import count
from math import ceil
from operator import add, le, sub
from typing import Any, NamedTuple

from clusters.kube.quantity import thousandths
from clusters.records import FARGATE, Usage
from costboard.advice.planning import allocatable as eks
from costboard.base.clock import DAY, HOUR, MINUTE, to_datetime
from costboard.demo.shop import STORY_DAYS, ShopContainer, ShopNodePool, ShopWorkload, Site, chance, shop, wobble
from pricing import shapes
from pricing.fargate import MIB


class Room(NamedTuple):
    cpu_millicores: int
    memory_bytes: int
    gpus: int
    pods: int


@cache
def capacity(instance_type: str) -> Room:
    """A node sees about 7.5% less memory than its type has."""
    shape = shapes.shipped()[instance_type]
    return Room(shape.vcpus * 1000, shape.memory_mib * 925 // 1000 * MIB, shape.gpus, eks.max_pods(shape))


@cache
def allocatable(instance_type: str) -> Room:
    shape = shapes.shipped()[instance_type]
    return Room(*eks.allocatable(shape)[:3], eks.max_pods(shape))


@cache
def needs(workload: ShopWorkload) -> Room:
    cpu = sum(thousandths(one.cpu or 0) for one in workload.containers)
    memory = sum(thousandths(one.memory or 0) for one in workload.containers)
    return Room(cpu, ceil(memory / 1000), workload.gpus, 1)


# Percent of the peak, by local hour and by weekday from Monday.
_HOURLY = {
    "shoppers": (30, 15, 5, 0, 0, 0, 10, 25, 40, 55, 65, 70, 75, 75, 75, 75, 75, 80, 90, 100, 100, 90, 70, 50),
    "office": (0, 0, 0, 0, 0, 0, 0, 15, 50, 85, 100, 100, 85, 85, 100, 100, 85, 60, 30, 15, 0, 0, 0, 0),
}
_DAILY = {"shoppers": (100, 97, 95, 95, 85, 60, 70), "office": (95, 100, 100, 100, 80, 0, 0)}


def growth(day: int) -> float:
    """1 on the day the demo is loaded. It levels off, so that a demo left running stays small."""
    return min(1.2, 0.55 + 0.45 * day / STORY_DAYS)


def busyness(site: Site, start_s: int, day: int) -> dict[str, list[float]]:
    """For each rhythm, the load in each hour of a day of the story, where 1 is a usual peak."""
    local = [to_datetime(start_s + day * DAY + (hour + site.utc_offset_hours) * HOUR) for hour in range(24)]
    levels = {}
    for rhythm, hourly in _HOURLY.items():
        scale = growth(day) * wobble(0.2, rhythm, day) / 100**2
        levels[rhythm] = [scale * hourly[moment.hour] * _DAILY[rhythm][moment.weekday()] for moment in local]
    return levels


def replicas(workload: ShopWorkload, day: int, levels: list[float]) -> list[int]:
    """For each hour of the day."""
    if not workload.exists_on(day):
        return [0] * 24
    extra = max(0, workload.peak - workload.replicas)
    wanted = [workload.replicas + round(extra * level) for level in levels]
    if spike := workload.spike:
        for hour in range(24):
            if 0 <= (since := (day - spike.day) * 24 + hour - spike.hour) < spike.hours:
                wanted[hour] = min(spike.replicas, wanted[hour] * 2 ** (since + 1))
    return wanted


@cache
def _typical_use(one: ShopContainer) -> tuple[float, float]:
    cpu, memory = (thousandths(quantity or 0) for quantity in one.uses or (one.cpu, one.memory))
    if one.uses:
        return cpu, memory / 1000
    return cpu * (0.2 + 0.35 * chance(one.name, "cpu")), memory / 1000 * (0.4 + 0.3 * chance(one.name))


def use(workload: ShopWorkload, pod_name: str, at_s: int) -> dict[str, Usage]:
    """By container."""
    swing, used = wobble(1, pod_name, at_s) - 1, {}
    for one in workload.containers:
        cpu, memory = _typical_use(one)
        used[one.name] = Usage(round(cpu * (1 + 0.25 * swing)), round(memory * (1 + 0.06 * swing)))
    return used


# A node is drained only while the rest of its pool would stay below this share of its CPU.
_FULLEST = 0.7


@dataclass(eq=False, slots=True)
class SimulatedNode:
    serial: int
    pool: ShopNodePool | None  # None: Fargate
    instance_type: str
    zone: str
    start_s: int
    free: tuple[int, ...] = ()  # in the order of `Room`
    pods: list["SimulatedPod"] = field(default_factory=list)
    end_s: int | None = None

    @property
    def tenants(self) -> list["SimulatedPod"]:
        return [pod for pod in self.pods if pod.workload.kind != "DaemonSet"]

    @property
    def movable(self) -> bool:
        return all(pod.workload.kind in ("Deployment", "DaemonSet") for pod in self.pods)


@dataclass(eq=False, slots=True)
class SimulatedPod:
    serial: int
    workload: ShopWorkload
    revision: int  # tells a workload's ReplicaSets or Jobs apart
    ordinal: int
    node: SimulatedNode
    start_s: int
    finished_s: int | None = None
    end_s: int | None = None


def _fits(wanted: Room, free: Iterable[int]) -> bool:
    return all(map(le, wanted, free))


class SimulatedCluster:
    """`now_s` is set by the caller. What has ended is kept until the caller clears it."""

    def __init__(self, site: Site, now_s: int) -> None:
        self.site, self.now_s = site, now_s
        self.nodes: dict[ShopNodePool | None, list[SimulatedNode]] = defaultdict(list)
        self.pods: dict[ShopWorkload, list[SimulatedPod]] = defaultdict(list)
        self.ended_nodes: list[SimulatedNode] = []
        self.ended_pods: list[SimulatedPod] = []
        self._serials = count(1)
        self._pools = {"": site.pools[0], FARGATE: None, **{pool.name: pool for pool in site.pools}}
        for pool in site.pools:
            for _ in range(pool.min_nodes):
                self._launch(pool)

    def _launch(self, pool: ShopNodePool | None) -> SimulatedNode:
        serial, peers = next(self._serials), self.nodes[pool]
        instance_type = pool.types[int(chance(self.site.name, serial) * len(pool.types))] if pool else ""
        zone = min(self.site.zones, key=[peer.zone for peer in peers].count)
        peers.append(node := SimulatedNode(serial, pool, instance_type, zone, self.now_s))
        if pool:
            node.free = allocatable(instance_type)
            for daemon in shop().daemons:
                if daemon.pool in ("", pool.name):
                    self._bind(daemon, 0, node)
        return node

    def _bind(self, workload: ShopWorkload, revision: int, node: SimulatedNode) -> SimulatedPod:
        if node.pool and not _fits(needs(workload), node.free):
            raise ValueError(f"{workload.name} does not fit an empty {node.instance_type}")
        pod = SimulatedPod(next(self._serials), workload, revision, len(self.pods[workload]), node, self.now_s)
        node.free = tuple(map(sub, node.free, needs(workload)))
        node.pods.append(pod)
        self.pods[workload].append(pod)
        return pod

    def start(self, workload: ShopWorkload, revision: int) -> SimulatedPod:
        """On the oldest node with room, so that the newest ones empty again."""
        pool, wanted = self._pools[workload.pool], needs(workload)
        shunned = [pod.node for pod in self.pods[workload]] if workload.kind == "StatefulSet" else []
        roomy = (node for node in self.nodes[pool] if _fits(wanted, node.free) and node not in shunned)
        return self._bind(workload, revision, (pool and next(roomy, None)) or self._launch(pool))

    def stop(self, pod: SimulatedPod) -> None:
        pod.end_s, node = self.now_s, pod.node
        node.free = tuple(map(add, node.free, needs(pod.workload)))
        node.pods.remove(pod)
        self.pods[pod.workload].remove(pod)
        self.ended_pods.append(pod)
        if node.pool is None:
            self.retire(node)

    def retire(self, node: SimulatedNode) -> None:
        """End a node, and start its pods again elsewhere."""
        node.end_s, evicted = self.now_s, node.tenants
        self.nodes[node.pool].remove(node)
        self.ended_nodes.append(node)
        for pod in list(node.pods):
            self.stop(pod)
        for pod in evicted:
            self.start(pod.workload, pod.revision)

    def _can_spare(self, node: SimulatedNode) -> bool:
        others = [other for other in self.nodes[node.pool] if other is not node]
        rooms, wanted = [other.free for other in others], [needs(pod.workload) for pod in node.tenants]
        whole = sum(allocatable(other.instance_type).cpu_millicores for other in others)
        if wanted and sum(free[0] for free in rooms) - sum(one[0] for one in wanted) < (1 - _FULLEST) * whole:
            return False
        for one in wanted:
            if (index := next((i for i, free in enumerate(rooms) if _fits(one, free)), None)) is None:
                return False
            rooms[index] = tuple(map(sub, rooms[index], one))
        return True

    def consolidate(self) -> None:
        for pool in self.site.pools:
            for node in self.nodes[pool][pool.min_nodes :][::-1]:
                if node.movable and self._can_spare(node):
                    self.retire(node)


_INTERRUPTIONS_A_DAY = 0.3  # in each spot pool
# Pods scale in the first part of an hour, and nodes that they left are given up after it.
_SCALING_S = 20 * MINUTE
_CONSOLIDATION_S = 30 * MINUTE


class Story:
    """What runs at a time depends on `start_s`, a midnight, and not on the steps taken to get there."""

    def __init__(self, site: Site, start_s: int) -> None:
        self.site, self.start_s = site, start_s
        self.fleet = SimulatedCluster(site, start_s)
        self._events: list[tuple[int, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()
        self._revisions: Counter[ShopWorkload] = Counter()
        self._planned: Counter[ShopWorkload] = Counter()
        self._at(start_s, self._plan, 0)

    def advance(self, to_s: int) -> None:
        """Afterwards the fleet holds what runs at `to_s`, and what ended on the way there."""
        self.fleet.ended_nodes.clear()
        self.fleet.ended_pods.clear()
        while self._events[0][0] <= to_s:
            self.fleet.now_s, _, action, arguments = heappop(self._events)
            action(*arguments)
        self.fleet.now_s = to_s

    def _at(self, at_s: int, action: Callable[..., None], *arguments: Any) -> None:
        heappush(self._events, (at_s, next(self._order), action, arguments))

    def _plan(self, day: int) -> None:
        day_s = self.fleet.now_s
        levels = busyness(self.site, self.start_s, day)
        working_day = to_datetime(day_s).weekday() < 5
        for workload in self.site.workloads:
            luck = chance(self.site.name, workload.name, day)
            if workload.kind == "CronJob":
                if workload.exists_on(day):
                    self._at(day_s + workload.hour * HOUR, self._run_job, workload, day)
                continue
            for hour, wanted in enumerate(replicas(workload, day, levels[workload.rhythm])):
                if wanted != self._planned[workload]:
                    self._planned[workload] = wanted
                    late_s = int(luck * _SCALING_S) if day or hour else 0
                    self._at(day_s + hour * HOUR + late_s, self._scale, workload, wanted)
            if workload.kind == "Deployment" and working_day and 0 < (turn := luck * workload.rollout_days * 5 / 7) < 1:
                self._at(day_s + int((9 + 8 * turn - self.site.utc_offset_hours) * HOUR), self._roll_out, workload)
        for pool in self.site.pools:
            if pool.spot and (turn := chance(self.site.name, pool.name, day) / _INTERRUPTIONS_A_DAY) < 1:
                self._at(day_s + int(turn * DAY), self._interrupt, pool)
        for hour_s in range(day_s, day_s + DAY, HOUR):
            self._at(hour_s + _CONSOLIDATION_S, self.fleet.consolidate)
        self._at(day_s + DAY, self._plan, day + 1)

    def _scale(self, workload: ShopWorkload, wanted: int) -> None:
        pods = self.fleet.pods[workload]
        while len(pods) < wanted:
            self.fleet.start(workload, self._revisions[workload])
        while len(pods) > wanted:
            self.fleet.stop(max(pods, key=lambda pod: (pod.node.serial, pod.serial)))

    def _roll_out(self, workload: ShopWorkload) -> None:
        self._revisions[workload] += 1
        for pod in list(self.fleet.pods[workload]):
            self.fleet.stop(pod)
            self.fleet.start(workload, self._revisions[workload])

    def _interrupt(self, pool: ShopNodePool) -> None:
        if node := next((node for node in self.fleet.nodes[pool] if node.movable), None):
            self.fleet.retire(node)

    def _run_job(self, workload: ShopWorkload, day: int) -> None:
        now_s = self.fleet.now_s
        for index in range(workload.replicas):
            # Kubernetes names a CronJob's Job for the minute it was due.
            pod = self.fleet.start(workload, now_s // MINUTE)
            takes_s = workload.minutes * MINUTE * growth(day) * wobble(0.2, workload.name, day, index)
            self._at(now_s + int(takes_s), self._finish, pod)

    def _finish(self, pod: SimulatedPod) -> None:
        pod.finished_s = self.fleet.now_s
        self._at(pod.finished_s + pod.workload.kept_hours * HOUR, self.fleet.stop, pod)
