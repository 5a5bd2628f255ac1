"""The causes of a change in cost, and what something used and cost in each of the two periods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from operator import add
from typing import NamedTuple, Self

from costboard.base.money import apportion, divide


class Cause(StrEnum):
    label: str
    meaning: str
    _rose: str
    _fell: str

    def __new__(cls, value: str, label: str = "", meaning: str = "", rose: str = "", fell: str = "") -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.label, cause.meaning, cause._rose, cause._fell = value, label, meaning, rose, fell or rose
        return cause

    COVERAGE = (
        "coverage",
        "Time covered",
        "Time that one period has and the other lacks. Neither a saving nor a rise.",
        "the later period covers more time",
        "the later period covers less time",
    )
    UNPRICED = (
        "unpriced",
        "Missing prices",
        "Usage that has a price in only one period, or changed places with usage that has none. "
        "Neither a saving nor a rise.",
        "more of the later period has a price",
        "less of the later period has a price",
    )
    ADDED = "added", "Workloads added", "They ran only in the later period.", "workloads were added"
    REMOVED = "removed", "Workloads removed", "They ran only in the earlier period.", "workloads were removed"
    REASSIGNED = (
        "reassigned",
        "Reassigned",
        "Workloads that changed team, or moved into or out of the filter.",
        "workloads were reassigned to here",
        "workloads were reassigned elsewhere",
    )
    HOURS = (
        "hours",
        "Hours run",
        "More or fewer pods, or pods that ran for longer or shorter.",
        "pods ran for more hours",
        "pods ran for fewer hours",
    )
    MIX = (
        "mix",
        "Spot and Fargate mix",
        "Pods that moved between on-demand, spot and Fargate.",
        "pods moved to more expensive capacity",
        "pods moved to cheaper capacity",
    )
    SIZE = (
        "size",
        "Pod size",
        "What a pod holds: its requests, its usage above them, or its Fargate size.",
        "pods grew",
        "pods shrank",
    )
    RATES = (
        "rates",
        "Rates and commitments",
        "The price of the same resources: list and spot prices, instance types, commitments and discounts.",
        "rates after any commitments rose",
        "rates after any commitments fell",
    )
    STORAGE = (
        "storage",
        "Volumes",
        "EBS volumes that came, went, grew or changed in type or price. Root disks go with their nodes.",
        "volumes cost more",
        "volumes cost less",
    )
    NETWORK = (
        "network",
        "Load balancers",
        "Load balancers that came, went or changed in price, and shares of those that several workloads use.",
        "load balancers cost more",
        "load balancers cost less",
    )
    SHARED = (
        "shared",
        "Idle and overhead",
        "Idle, overhead, and shared namespaces where they are spread.",
        "cost more",  # these follow the names of those that changed
        "cost less",
    )
    SERVICES = (
        "services",
        "Other AWS services",
        "RDS, S3 and the rest of the bill, where they are included.",
        "other AWS services cost more",
        "other AWS services cost less",
    )
    BILL = (
        "bill",
        "From estimates to the bill",
        "The bill begins within these periods, and has costs and discounts that estimates lack. "
        "Neither a saving nor a rise.",
        "the bill begins within these periods",
    )

    def clause(self, amount: int) -> str:
        """To follow "because"."""
        return self._rose if amount > 0 else self._fell

    @property
    def is_real(self) -> bool:
        """False where only what is known of the cost has changed."""
        return self not in (Cause.COVERAGE, Cause.UNPRICED, Cause.BILL)


_GPU_IN_VCPUS = 10  # a node's cost is split so that a GPU costs as much as ten of its vCPUs


class PricedUsage(NamedTuple):
    """Priced usage. The resources are CPU, memory, GPU, and whatever is billed apart from them."""

    seconds: int
    quantities: Sequence[int]  # millicore-seconds, MiB-seconds, milli-GPU-seconds, nano-dollars
    costs: Sequence[int]


def combined(uses: Iterable[PricedUsage]) -> PricedUsage:
    seconds, quantities, costs = 0, [0] * 4, [0] * 4
    for use in uses:
        seconds += use.seconds
        quantities, costs = [*map(add, quantities, use.quantities)], [*map(add, costs, use.costs)]
    return PricedUsage(seconds, quantities, costs)


def use_of(costs: list[int], extras: int, seconds: int, priced_s: int, held: list[int], on_node: bool) -> PricedUsage:
    """From a ledger line's cost of CPU, memory and GPU, its other costs, and its millicore- and MiB-seconds."""
    if priced_s < seconds:
        held = [divide(quantity * priced_s, seconds) for quantity in held]
    cpu, _, gpu = costs
    # The ledger keeps no GPU-seconds, but they follow from what the GPUs cost beside the CPU.
    gpus = gpu and (divide(gpu * held[0], _GPU_IN_VCPUS * cpu) if cpu else 1000 * priced_s)
    if extras and on_node and any(costs):  # a node's fees and root disk are split as the node is
        costs, extras = apportion(sum(costs) + extras, costs), 0
    return PricedUsage(priced_s, (*held, gpus, extras), (*costs, extras))


class Kept(NamedTuple):
    """Volumes, load balancers or other services. Their cost does not follow the hours that pods run."""

    cost: int = 0
    unpriced_s: int = 0


@dataclass(slots=True)
class PeriodUsage:
    """Of one workload, or of one kind of shared cost in a cluster."""

    own: int = 0
    shared: int = 0
    seconds: int = 0
    priced_s: int = 0
    by_capacity: dict[str, PricedUsage] = field(default_factory=dict)
    assets: dict[str, Kept] = field(default_factory=dict)  # by component
    estimated: int = 0  # the part of `total`

    @property
    def total(self) -> int:
        return self.own + self.shared + sum(kept.cost for kept in self.assets.values())

    @property
    def partly_unpriced(self) -> bool:
        return self.priced_s < self.seconds or any(kept.unpriced_s for kept in self.assets.values())

    @property
    def known_total(self) -> int | None:
        """None when nothing in it has a price."""
        return None if self.partly_unpriced and not (self.priced_s or self.total) else self.total

    def keep(self, component: str, cost: int, unpriced_s: int) -> None:
        known = self.assets.get(component, Kept())
        self.assets[component] = Kept(known.cost + cost, known.unpriced_s + unpriced_s)

    def add(self, capacity_type: str, use: PricedUsage) -> None:
        self.own += sum(use.costs)
        if use.seconds:
            known = self.by_capacity.get(capacity_type)
            self.by_capacity[capacity_type] = combined((known, use)) if known else use


class Covered(NamedTuple):
    """The seconds of a cluster that each period has."""

    before_s: int
    now_s: int

    def levelled(self, before: int, now: int) -> tuple[int, int]:
        """Two amounts over equal time. The longer period is scaled down, so that nothing is extrapolated."""
        if self.before_s > self.now_s:
            return divide(before * self.now_s, self.before_s), now if self.now_s else 0
        if self.now_s > self.before_s:
            return before if self.before_s else 0, divide(now * self.before_s, self.now_s)
        return before, now
