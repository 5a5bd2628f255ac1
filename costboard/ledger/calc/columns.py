"""The ledger's rows, as plain records."""

from enum import StrEnum
from typing import NamedTuple

from costboard.base.warnings import WarningCode
from pricing.items import Item

COMPONENTS = ("cpu", "memory", "gpu", "storage", "network", "fees")  # network is load balancers' hourly fees
# What sharing idle adds to each component: positive on the pods' lines, negative on idle lines.
MOVED = tuple(f"moved_{component}" for component in COMPONENTS)
# `rounding` is part of cpu and memory. Seconds are a pod's on its lines, and a node's on usable idle.
# The lines of volumes and load balancers have none, and count only their `unpriced_seconds`.
MEASURES = ("rounding", "seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds")
# The part of the components that is an estimate, and what sharing idle adds to that.
ESTIMATED = ("estimated", "moved_estimated")
FROM_BILL = ("billed", "moved_billed")  # the same, for the part that AWS has billed
COLUMNS = COMPONENTS + MOVED + MEASURES + ESTIMATED + FROM_BILL
COLUMN = {name: index for index, name in enumerate(COLUMNS)}


class RowType(StrEnum):
    ALLOCATED = "allocated"
    IDLE = "idle"
    OVERHEAD = "overhead"


RESERVED = "reserved"
USABLE = "usable"
UNUSED_COMMITMENT = "unused-commitment"
UNOBSERVED = "unobserved"  # on the bill and tagged for the cluster, but not seen in it
UNMATCHED_DISKS = "unmatched-disks"  # the estimates of billed nodes' disks, which the bill was not seen to have
UNMATCHED_BALANCERS = "unmatched-balancers"  # and those of the load balancers that TargetGroupBindings stand for
UNMATCHED = (UNMATCHED_DISKS, UNMATCHED_BALANCERS)
OTHER_CHARGES = "other-charges"  # such as a node's CPU credits, in an hour that its instance is not billed for yet
VOLUME = "volume"
BALANCER = "load-balancer"
ASSET_PARTS = {VOLUME: "storage", BALANCER: "network"}  # with their components


class LineKey(NamedTuple):
    """Everything about a cost but its cluster, its time and its amounts."""

    type: str
    part: str = ""  # `RESERVED` or `USABLE` for idle, the fee's name for overhead, or one of `ASSET_PARTS`
    workload_id: int | None = None
    label_set_id: int | None = None
    node_group: str = ""
    capacity_type: str = ""


OF_WORKLOAD = ("workload_id", "label_set_id")  # the fields of a `LineKey` that say whose cost it is


class LocationKey(NamedTuple):
    """Where a cost arose. What is not known, or does not apply, is empty."""

    region: str = ""
    zone: str = ""
    zone_id: str = ""
    instance_type: str = ""


class WarningTally(NamedTuple):
    """What a period stores of a warning. `reports.ledger_warnings` has the sentences."""

    code: WarningCode
    subject: str
    seconds: int


class PriceTerms(NamedTuple):
    """All that an hour took from the price book about an item. If these change, the hour is rebuilt."""

    nano: int | None
    source: int | None
    starter_s: int | None  # only a starter price's date is ever shown
    size: tuple[int, int, int] | None  # vCPUs, MiB and GPUs of an instance type


class PurchasedUsage(NamedTuple):
    """How much of an item a cluster used in an hour, and on what terms."""

    item: Item
    milli_seconds: int  # thousandths of the item's unit, times seconds
    terms: PriceTerms
