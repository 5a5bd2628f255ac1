"""What a comparison is made of. Money is nano-dollars over the time replayed, and None where it is unknown."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from costboard.advice.planning.draining import Pods
from costboard.base.digest import content_id
from costboard.base.warnings import CostWarning
from pricing.fargate import Size

METHOD = 13  # raise it when the arithmetic or these records change, and what is stored is worked out again

# The scenarios. `REPACKED` keeps each pod on its platform, and so parts packing from platform.
BASELINE, REPACKED, FARGATE, EC2, SPLIT = "today", "repacked", "fargate", "ec2", "split"

NOISE = 10_000  # a thousandth of a cent is what rounding leaves, and no change
WORTH_A_SPLIT = 1  # percent saved

PartKey = tuple[int, int]  # a workload and a label set: the least that a team can own
T = TypeVar("T")


class CostWithOverhead(NamedTuple):
    """A cost with its part of the nodes' overhead. On Fargate, all of it is `own`."""

    own: int = 0
    daemonsets: int = 0
    idle: int = 0

    @property
    def total(self) -> int:
        return sum(self)


class Shift(NamedTuple):
    """What moving some pods, and nothing else, does to the bill."""

    added: int = 0  # these two at list prices
    saved: int = 0
    commitments: int = 0  # what those and discounts add to the change
    stranded: int = 0  # the part of that which is commitment left unused, or if negative taken up

    @property
    def change(self) -> int:
        return self.added - self.saved + self.commitments


class Moves(NamedTuple):
    to_fargate: Shift | None = Shift()
    to_ec2: Shift | None = Shift()


class PodCosts(NamedTuple):
    """The figures of some pods that can be summed."""

    seconds: int = 0
    fargate_seconds: int = 0  # those that ran there
    spot_seconds: int = 0
    blind_seconds: int = 0  # with a request missing, and no usage measured
    now: CostWithOverhead | None = CostWithOverhead()
    now_on_fargate: int = 0  # a part of `now`
    finished: int | None = 0  # the part of that which paid for finished pods
    ec2: CostWithOverhead | None = CostWithOverhead()  # of those that can run on Fargate too
    ec2_only: CostWithOverhead | None = CostWithOverhead()
    fargate: int | None = 0
    rounding: int | None = 0  # a part of `fargate`
    planned_spot_seconds: int = 0
    listed_ec2: int = 0  # `ec2` and `fargate` before commitments and discounts
    listed_fargate: int = 0
    stranded: int = 0  # their part of the commitment that "All on Fargate" leaves unused


class Sizing(NamedTuple):
    size: Size | None
    steps: tuple[str, ...]
    reasons: tuple[str, ...]  # why it cannot run on Fargate


class WorkloadPart(NamedTuple):
    key: PartKey
    amounts: PodCosts
    sizing: Sizing  # on its last day
    last_s: int
    varied: bool = False  # its pods had more than one Fargate size

    @property
    def workload_id(self) -> int:
        workload_id, _ = self.key
        return workload_id


class Listed(NamedTuple):
    """A scenario at list prices, with nodes bought as today's are, so that no change of terms is in it."""

    fargate: int = 0
    nodes: int = 0
    spot_discount: int = 0  # what its nodes would cost more on demand
    commitments: int = 0  # what the commitments and discounts that are held add to it


class Exposed(NamedTuple):
    """An hour's usage that is left on-demand, and what it would draw from a new plan."""

    on_demand: int
    planned: int
    fargate: bool


class HeldCommitment(NamedTuple):
    """A commitment, as the clusters use it today."""

    title: str
    covers_fargate: bool
    share_known: bool
    unused: int


class LayoutCost(NamedTuple):
    hourly: int
    types: list[tuple[str, int]]
    fees: int = 0  # Auto Mode's, a part of `hourly`


class Layouts(NamedTuple):
    """Ways to put the latest snapshot's pods on nodes."""

    mix: LayoutCost
    single: LayoutCost
    lower_bound: int
    graviton: LayoutCost | None  # only if cheaper


class NodeChange(NamedTuple):
    """Nodes that a change needs, or with a negative number, those that then go."""

    node_group: str  # empty if it needs a new one
    instance_type: str
    number: int


class GroupNode(NamedTuple):
    instance_type: str
    room: tuple[int, int, int, int]  # beside its DaemonSets


class Reshaping(NamedTuple):
    types: dict[str, int]  # at the busiest
    least: int  # nodes
    disk_gib: int
    shift: Shift = Shift()


class TypicalNodeGroup(NamedTuple):
    place: tuple[str, str]  # its name and capacity type
    autoscaled: bool  # its size follows a pattern
    nodes: list[GroupNode]  # now
    busiest: list[Pods]
    cost: int  # at list prices
    reshaping: Reshaping | None


class Side(Struct):
    """What one scenario costs. The sums leave out what is unknown."""

    fargate: int = 0
    nodes: int = 0
    known: bool = True
    unshared: int = 0  # the part of `nodes` that no workload can be given
    hourly: dict[int, int] = {}
    types: dict[str, int] = {}  # the nodes at the last day's busiest
    listed: Listed | None = None
    stranded: int = 0  # commitment left unused beyond today's, which is still owed; if negative, taken up
    elsewhere: int = 0  # what other clusters pay more, as their part of the commitments changes
    exposed: dict[int, list[Exposed]] = {}  # by hour, until a new plan is sized
    new_commitment: int = 0  # an hour
    new_unused: int = 0

    @property
    def total(self) -> int | None:
        return self.fargate + self.nodes + self.stranded if self.known else None

    @property
    def bill(self) -> int | None:
        """What scenarios are ranked by: a discount that is taken from another cluster saves nothing."""
        return plus(self.total, self.elsewhere)


class Replay(Struct):
    """A day, or the sum of a window's days."""

    start_s: int
    end_s: int
    sides: dict[str, Side]
    parts: list[WorkloadPart]
    daemonsets: list[int]  # workloads, whose cost is in the others' shares
    moves: dict[int, Moves]  # by `bundle_id`
    root_disks: int  # the part of today's nodes that is an estimate
    control_plane: int  # in no side
    spot_discount: int  # what today's spot nodes would have cost more on demand
    unknowns: list[CostWarning | str]  # why costs are unknown; a plain sentence has no fix
    notes: list[str]
    run_rate: bool = False  # the latest snapshot, held for an hour
    typical: bool = False  # a typical week of the cluster as it is now
    varying: list[int] = []  # of a typical week: the workloads that follow a pattern
    node_changes: dict[int, list[NodeChange]] = {}  # of a typical week: by `bundle_id`, what moving alone does
    node_groups: list[TypicalNodeGroup] = []  # of the usual question
    held: dict[int, HeldCommitment] = {}  # by commitment
    discounted: bool = False  # some commitment or discount was in force
    unrated: list[str] = []  # what plans leave at on-demand prices, for want of a rate
    assets: int = 0  # volumes and load balancers, which are in no side
    layouts: Layouts | None = None  # of a window
    best: str = ""  # of a window: the side that the best split is
    on_fargate: list[int] = []  # of a window: the workloads that the best split has there
    fixed_groups: list[str] = []  # nodes that no plan can stand in for, which are in no side
    fixed_workloads: list[int] = []  # those with pods there
    tried: list[int] = []  # of a window: the workloads on Fargate in the split that was replayed, best or not
    overtaken: list[int] = []  # those that it keeps from an earlier comparison on what is now their costlier side
    learned: bool = False  # rates and discounts were taken from the AWS bill

    @property
    def is_now(self) -> bool:
        return self.run_rate or self.typical

    @property
    def all_fixed(self) -> bool:
        """Whether every workload is left out."""
        return bool(self.fixed_groups) and not self.parts


def bundle_id(keys: Iterable[PartKey]) -> int:
    """Names parts that move together. A team is stored only as this, so a change of its members is seen."""
    return content_id(sorted(keys))


def plus(first: T, second: T) -> T:
    """The sum of two amounts, or of two records of amounts. Unknown plus anything is unknown."""
    a: Any = first
    b: Any = second
    found: Any = None if a is None or b is None else a + b if isinstance(a, int) else a._make(map(plus, a, b))
    return found  # type: ignore[no-any-return]


def total(amounts: Iterable[PodCosts]) -> PodCosts:
    return reduce(plus, amounts, PodCosts())


def scaled(amounts: T, scale: Callable[[int], int]) -> T:
    a: Any = amounts
    found: Any = None if a is None else scale(a) if isinstance(a, int) else a._make(scaled(x, scale) for x in a)
    return found  # type: ignore[no-any-return]
