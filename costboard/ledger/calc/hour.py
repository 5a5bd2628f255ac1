"""One cluster-hour of the ledger, worked out from runs and prices alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from clusters.history.run_times import Run
from clusters.kube.accelerators import holding
from clusters.kube.nodes import HYBRID
from clusters.records import FARGATE, NodeFacts, PodFacts, Usage
from costboard.base.clock import HOUR, HOURS_PER_MONTH
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.assets import AssetHour, AssetRuns, UnknownVolume, price_assets
from costboard.ledger.calc.charges import FargateCharge, NodeCharge, fargate_charge, node_charge, without_names
from costboard.ledger.calc.columns import LineKey
from costboard.ledger.calc.meter import Meter, prorate
from costboard.ledger.calc.split import RESOURCES, Machine, ResourceAmounts, Shares
from pricing.fargate import MINIMUM_BILLED_S
from pricing.items import CONTROL_PLANE, Item

_FARGATE_SIZING = attrgetter(
    "region", "cpu_millicores", "memory_bytes", "ephemeral_bytes", "provisioned_millicores", "provisioned_mib"
)
_NO_EXCESS = Usage(0, 0)
_requested = lru_cache(maxsize=2**14)(ResourceAmounts)  # the same in every hour, and for every replica
_NOTHING = ResourceAmounts(0, 0)
_FIRST_HYBRID_TIER_VCPU_HOURS = 576_000  # in a month


class Surcharge(NamedTuple):
    """What a control plane pays beyond the standard fee."""

    name: str
    seconds: int
    estimated: str = ""  # why it is not certain


class Activity(NamedTuple):
    """What ran in an hour. Runs may reach beyond it, and open ones count up to `end_s`."""

    hour_s: int
    start_s: int  # the part of the hour that the cluster's history covers
    end_s: int
    region: str
    nodes: Sequence[Run[NodeFacts]]
    pods: Sequence[Run[PodFacts]]
    excess: Mapping[Any, Usage]  # by the pod run's id
    surcharges: Sequence[Surcharge] = ()
    assets: AssetRuns | None = None  # None where only some nodes are looked at
    gap_s: int = 0  # the part of the hour that was not observed

    def span(self, run: Run[Any]) -> tuple[int, int]:
        start_s, end_s = self.start_s, self.end_s  # `max` and `min` take three times as long, for every pod
        return (
            run.start_s if run.start_s > start_s else start_s,
            run.end_s if run.end_s is not None and run.end_s < end_s else end_s,
        )


class PodAllocation(Struct, frozen=True, gc=False):
    pod: Run[PodFacts]
    seconds: int
    holds: ResourceAmounts  # with GPUs in `PARTS_PER_GPU`
    is_beyond_requests: bool = False  # it holds more CPU or memory than it requests, or some of a GPU


class NodeHour(Struct, frozen=True, dict=True):
    node: Run[NodeFacts]
    seconds: int
    allocations: list[PodAllocation]
    charge: NodeCharge | None
    costs: dict[str, int]  # by component; first the instance's under "", which goes to each resource's own
    estimated: frozenset[str] = frozenset()  # those of `costs` that are estimates
    from_bill: frozenset[str] = frozenset()  # and those that are the bill's

    @property
    def machine(self) -> Machine:
        return self.charge.machine if self.charge else Machine(_NOTHING, _NOTHING, _NOTHING)

    @cached_property
    def shares(self) -> list[tuple[str, Shares]]:
        """For each cost and resource, with the component that it goes to."""
        held = [
            ResourceAmounts(*(amount * allocation.seconds for amount in allocation.holds))
            for allocation in self.allocations
        ]
        return [
            (component or resource, shares)
            for component, cost in self.costs.items()
            for resource, shares in zip(RESOURCES, self.machine.split(cost, self.seconds, held), strict=True)
        ]


class FargateHour(Struct, frozen=True, gc=False):
    pod: Run[PodFacts]
    seconds: int
    billed_s: int
    charge: FargateCharge | None
    amounts: list[int]  # CPU, memory and storage
    rounding: int
    estimated: bool = False
    from_bill: int = 0  # the part of its cost

    @property
    def cost(self) -> int:
        return sum(self.amounts)


class Fee(NamedTuple):
    name: str
    seconds: int
    amount: int | None
    estimated: bool = False
    from_bill: bool = False


class Extra(NamedTuple):
    """A cost that only the billed basis has. Unless it is the bill's own, it is an estimate."""

    line: LineKey
    component: str
    amount: int
    from_bill: bool = True
    moved: int = 0  # what sharing idle adds to it


class PricedHour(NamedTuple):
    nodes: list[NodeHour]
    fargate: list[FargateHour]
    strays: list[PodAllocation]  # pods whose node is not known
    fees: list[Fee]
    assets: Sequence[AssetHour] = ()
    unknown_volumes: Sequence[UnknownVolume] = ()
    unobserved: Fraction = Fraction()  # the part of its time that lies in a gap between snapshots
    region: str = ""
    fargate_nodes: Mapping[str, NodeFacts] = {}  # by name. They cost nothing, but tell their pods' zones
    extras: Sequence[Extra] = ()

    @property
    def size(self) -> int:
        """About how many rows it has before they are summed."""
        on_nodes = sum(1 + len(node.allocations) for node in self.nodes)
        return on_nodes + len(self.fargate) + len(self.strays) + len(self.assets) + len(self.extras)


def with_accelerators(node: NodeFacts, gpus: int, allocation: PodAllocation) -> tuple[PodAllocation, bool]:
    """The allocation with its part of the node's GPUs, and whether that is known."""
    pod = allocation.pod.facts
    held = holding(pod.accelerators, pod.gpus, node.accelerators, node.gpus, gpus)
    holds, is_beyond = allocation.holds._replace(gpus=held.parts), allocation.is_beyond_requests or held.parts > 0
    return PodAllocation(allocation.pod, allocation.seconds, holds, is_beyond), held.known


def _price_node(activity: Activity, meter: Meter, node: Run[NodeFacts], allocations: list[PodAllocation]) -> NodeHour:
    start_s, end_s = activity.span(node)
    seconds, facts = end_s - start_s, node.facts
    if facts.manager == HYBRID and not facts.region:
        facts = facts._replace(region=activity.region)
    if not (charge := meter.charge(node_charge, facts, without_names(facts), seconds)):
        return NodeHour(node, seconds, allocations, None, {})
    costs = charge.hourly
    if seconds != HOUR:
        costs = {part: prorate(hourly, start_s, end_s) for part, hourly in costs.items()}
    estimated = charge.estimated
    if gpus := charge.machine.nominal.gpus:
        holdings = [with_accelerators(facts, gpus, allocation) for allocation in allocations]
        allocations = [allocation for allocation, _ in holdings]
        if not all(known for _, known in holdings):
            meter.warn(WarningCode.ASSUMED_GPU_SHARE, facts.node_group or facts.instance_type, seconds)
            estimated |= {""}
    return NodeHour(node, seconds, allocations, charge, costs, estimated)


def _with_hybrid_tiers(nodes: list[NodeHour], meter: Meter) -> list[NodeHour]:
    """Beyond its first tier the fee falls with an account's whole use in the month, which is not known."""
    hybrid_s = [n.node.facts.cpu_millicores * n.seconds for n in nodes if n.charge and n.node.facts.manager == HYBRID]
    if sum(hybrid_s) * HOURS_PER_MONTH <= _FIRST_HYBRID_TIER_VCPU_HOURS * 1000 * HOUR:
        return nodes
    meter.warn(WarningCode.HYBRID_TIERS, "", 0)
    return [replace(n, estimated=frozenset(n.costs)) if n.node.facts.manager == HYBRID else n for n in nodes]


def _top_up_s(activity: Activity, pod: Run[PodFacts]) -> int:
    """What a short life lacks of Fargate's minimum, charged in the hour of its last second."""
    if not pod.last or pod.born_s is None or pod.end_s is None or pod.end_s > activity.end_s:
        return 0
    in_this_hour = activity.hour_s <= max(pod.start_s, pod.end_s - 1) < activity.hour_s + HOUR
    return max(0, MINIMUM_BILLED_S - (pod.end_s - pod.born_s)) if in_this_hour else 0


def _fargate_charge(meter: Meter, placed: tuple[PodFacts, str], seconds: int) -> FargateCharge | None:
    return fargate_charge(meter, *placed, seconds)


def _price_fargate(activity: Activity, meter: Meter, pod: Run[PodFacts]) -> FargateHour | None:
    start_s, end_s = activity.span(pod)
    seconds = max(0, end_s - start_s)
    if not (billed_s := seconds + _top_up_s(activity, pod)):
        return None
    if pod.finished_s is not None and pod.finished_s < end_s:
        meter.warn(WarningCode.FINISHED_ON_FARGATE, "", end_s - max(start_s, pod.finished_s))
    alike = _FARGATE_SIZING(pod.facts), activity.region
    if not (charge := meter.charge(_fargate_charge, (pod.facts, activity.region), alike, billed_s)):
        return FargateHour(pod, seconds, billed_s, None, [], 0)
    amounts = [prorate(hourly, start_s, start_s + billed_s) for hourly in charge.hourly]
    asked = charge.rates.hourly(pod.facts.cpu_millicores, pod.facts.memory_bytes)
    rounding = sum(max(0, amounts[i] - prorate(asked[i], start_s, start_s + billed_s)) for i in (0, 1))
    return FargateHour(pod, seconds, billed_s, charge, amounts, rounding)


def _fees(activity: Activity, meter: Meter) -> list[Fee]:
    fees = []
    for name, seconds, estimated in (Surcharge(CONTROL_PLANE, activity.end_s - activity.start_s), *activity.surcharges):
        if seconds > 0:
            meter.buy(item := Item(activity.region, name), seconds)
            price = meter.price(item)
            amount = prorate(price.nano, activity.start_s, activity.start_s + seconds) if price else None
            fees.append(Fee(name, seconds, amount, bool(estimated)))
            if estimated:
                meter.warn(WarningCode.SUPPORT_ESTIMATE, estimated, seconds)
            if price is None:
                meter.warn(WarningCode.UNPRICED_FEE, f"{name} in {activity.region or 'an unknown region'}", seconds)
    return fees


@lru_cache(maxsize=1024)
def _edge_location(region: str, zone: str, zone_id: str) -> str:
    place = Item(region, "", zone=zone, zone_id=zone_id)
    return place.location if place.at_edge else ""


def _edge_nodes(nodes: Iterable[NodeHour]) -> dict[str, str]:
    each = (hour.node.facts for hour in nodes)
    return {node.name: at for node in each if (at := _edge_location(node.region, node.zone, node.zone_id))}


def price_hour(activity: Activity, meter: Meter) -> PricedHour:
    """Every node and pod with its own arithmetic."""
    homes: dict[str, list[tuple[Run[NodeFacts], int, int, list[PodAllocation]]]] = defaultdict(list)
    for node in activity.nodes:
        start_s, end_s = activity.span(node)
        if end_s > start_s and node.facts.manager != FARGATE:
            homes[node.facts.name].append((node, start_s, end_s, []))
    fargate, strays = [], []
    covered = first_s, _ = activity.start_s, activity.end_s
    excess_of = activity.excess.get
    for pod in activity.pods:
        facts = pod.facts
        if facts.on_fargate:
            if priced := _price_fargate(activity, meter, pod):
                fargate.append(priced)
            continue
        start_s, end_s = covered if pod.end_s is None and pod.start_s <= first_s else activity.span(pod)
        if (excess := excess_of(pod.id, _NO_EXCESS)) is _NO_EXCESS:
            holds = _requested(facts.cpu_millicores, facts.memory_bytes)
        else:
            cpu, memory = excess
            holds = ResourceAmounts(facts.cpu_millicores + cpu, facts.memory_bytes + memory)
        homeless_s = end_s - start_s
        for _, from_s, to_s, allocations in homes.get(facts.node_name, ()):
            within = from_s <= start_s and end_s <= to_s
            if (seconds := homeless_s if within else min(homeless_s, min(end_s, to_s) - max(start_s, from_s))) > 0:
                allocations.append(PodAllocation(pod, seconds, holds, excess is not _NO_EXCESS))
                homeless_s -= seconds
        if homeless_s > 0:
            strays.append(PodAllocation(pod, homeless_s, holds))
            meter.warn(WarningCode.POD_WITHOUT_NODE, facts.node_name, homeless_s)
    nodes = [_price_node(activity, meter, node, held) for named in homes.values() for node, _, _, held in named]
    edge = _edge_nodes(nodes)
    assets, unknown = (
        price_assets(activity.assets, activity.pods, covered, meter, edge) if activity.assets else ((), ())
    )
    unobserved = Fraction(activity.gap_s, max(1, activity.end_s - activity.start_s))
    fargate_nodes = {node.facts.name: node.facts for node in activity.nodes if node.facts.manager == FARGATE}
    nodes, fees = _with_hybrid_tiers(nodes, meter), _fees(activity, meter)
    return PricedHour(nodes, fargate, strays, fees, assets, unknown, unobserved, activity.region, fargate_nodes)
