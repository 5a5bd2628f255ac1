"""What an hour of one node, Fargate pod, volume or load balancer costs."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from clusters.asset_records import BalancerFacts, VolumeFacts
from clusters.kube.accelerators import PARTS_PER_GPU
from clusters.kube.nodes import DISPUTED, HYBRID, UNLABELLED
from clusters.kube.volumes import whole_gib
from clusters.records import NodeFacts, PodFacts
from costboard.base.clock import HOURS_PER_MONTH
from costboard.base.money import divide
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.meter import Meter
from costboard.ledger.calc.split import Machine, ResourceAmounts
from pricing import ebs, fargate
from pricing.fargate import MIB
from pricing.items import (
    AUTO_MODE,
    CAPACITY_BLOCK,
    FARGATE_MEMORY,
    FARGATE_STORAGE,
    FARGATE_VCPU,
    GP3_STORAGE,
    HYBRID_VCPU,
    ON_DEMAND,
    SPOT,
    InstanceShape,
    Item,
    Price,
    Source,
)

USUAL_ROOT_DISK_GIB = 20
_LARGEST_ROOT_DISK_GIB = 2048
_DISKS_IN_A_STORE = (2, 3, 4, 6, 8, 12, 16, 24)
_SMALLEST_OF_SEVERAL_DISKS = 150 * 10**9
without_names = attrgetter(*(name for name in NodeFacts._fields if name not in ("name", "instance_id")))


class BilledUnits(NamedTuple):
    """So many units of one item."""

    price: Price
    units: int
    hourly: int


class NodeCharge(NamedTuple):
    machine: Machine
    price: Price
    extras: dict[str, int]  # hourly amounts that follow the node's split, by component
    items: dict[str, Item]  # what was bought, for each of `hourly`
    root_disk_gib: int = 0
    estimated: frozenset[str] = frozenset()  # those of `hourly` that are estimates
    partly_unpriced: bool = False  # its root disk or its Auto Mode fee is left out

    @property
    def hourly(self) -> dict[str, int]:
        """By component. An instance's price is under "", and goes to each resource's own."""
        return {"fees" if self.price.item.name == HYBRID_VCPU else "": self.price.nano, **self.extras}


class FargateCharge(NamedTuple):
    size: fargate.Size
    annotated: bool
    storage_gib: int
    rates: fargate.FargateRates
    price: Price  # of a vCPU, for its source and date

    @property
    def hourly(self) -> tuple[int, int, int]:
        """For CPU, memory and storage."""
        return self.rates.hourly(self.size.cpu_millicores, self.size.memory_mib * MIB, self.storage_gib)


def machine(node: NodeFacts, shape: InstanceShape | None) -> Machine:
    own = ResourceAmounts(node.cpu_millicores, node.memory_bytes, node.gpus)
    nominal = ResourceAmounts(shape.vcpus * 1000, shape.memory_mib * MIB, shape.gpus) if shape else own
    reserved = ResourceAmounts(
        max(0, nominal.cpu_millicores - node.allocatable_cpu_millicores) if node.allocatable_cpu_millicores else 0,
        max(0, nominal.memory_bytes - node.allocatable_memory_bytes) if node.allocatable_memory_bytes else 0,
    )
    return Machine(nominal, nominal._replace(gpus=nominal.gpus * PARTS_PER_GPU), reserved)


def _describe(instance: Item) -> str:
    unusual = [word for word in (instance.os, instance.purchase) if word not in ("linux", ON_DEMAND)]
    qualified = f" ({', '.join(unusual)})" if unusual else ""
    return f"{instance.name or 'no instance type'}{qualified} in {instance.location}"


def _billed(
    meter: Meter, at: Item, units: dict[str, int], hours: int, what: str, seconds: int
) -> list[BilledUnits] | None:
    """The items are bought in the same place as `at`. `hours` is the time that their prices are for."""
    found = []
    for name, number in units.items():
        per_price = ebs.units_per_price(name)
        meter.buy(item := at.beside(name), seconds, divide(1000 * number, per_price))
        if price := meter.price(item):
            found.append(BilledUnits(price._replace(item=item), number, divide(price.nano * number, per_price * hours)))
    if len(found) == len(units):
        return found
    meter.warn(WarningCode.UNPRICED_ASSET, f"{what} in {at.location}", seconds)
    return None


def volume_charge(meter: Meter, volume: VolumeFacts, seconds: int) -> list[BilledUnits] | None:
    if volume.assumed:
        meter.warn(WarningCode.ASSUMED_VOLUME, volume.assumed, seconds)
    units = ebs.billed(volume.type, volume.gib, volume.iops, volume.mibps)
    at = Item(volume.region, "", zone=volume.zone, zone_id=volume.zone_id)
    return _billed(meter, at, units, HOURS_PER_MONTH, f"{volume.type} volumes", seconds)


def balancer_charge(meter: Meter, balancer: BalancerFacts, seconds: int) -> list[BilledUnits] | None:
    return _billed(meter, Item(balancer.region, ""), {balancer.type: 1}, 1, f"{balancer.type.upper()}s", seconds)


def on_instance_store(node: NodeFacts, shape: InstanceShape | None) -> bool:
    """Whether the kubelet was given the instance store: all of it, a mirror of it, or one of its disks."""
    store_bytes, gib = shape.local_disk_gb * 10**9 if shape else 0, whole_gib(node.ephemeral_bytes)

    def fills(disk_bytes: int) -> bool:  # a file system is a little smaller than its disk
        return 95 * disk_bytes <= 100 * node.ephemeral_bytes <= 101 * disk_bytes

    if not store_bytes or 100 * node.ephemeral_bytes > 101 * store_bytes:
        return False
    if fills(store_bytes) or gib > _LARGEST_ROOT_DISK_GIB:
        return True
    # People give an EBS volume a round size, of which its boot partitions take a little.
    is_round = (gib % 10 == 0 or gib.bit_count() == 1) and gib * 1024 * MIB - node.ephemeral_bytes < 200 * MIB
    parts = (store_bytes // disks for disks in _DISKS_IN_A_STORE)
    return not is_round and any(fills(part) for part in parts if part >= _SMALLEST_OF_SEVERAL_DISKS)


def root_disk_gib(node: NodeFacts, shape: InstanceShape | None) -> int:
    """Zero where the node does not tell."""
    return USUAL_ROOT_DISK_GIB if on_instance_store(node, shape) else whole_gib(node.ephemeral_bytes)


def _hybrid_charge(meter: Meter, node: NodeFacts, seconds: int) -> NodeCharge | None:
    """EKS charges by the vCPU. The machine itself is not AWS's."""
    meter.buy(fee := Item(node.region, HYBRID_VCPU), seconds, node.cpu_millicores)
    if not (node.cpu_millicores and (per_vcpu := meter.price(fee))):
        meter.warn(WarningCode.UNPRICED_NODE, f"{_describe(fee)}\t{node.name}", seconds)
        return None
    meter.warn(WarningCode.HYBRID_NODES, "", seconds)
    price = per_vcpu._replace(nano=divide(per_vcpu.nano * node.cpu_millicores, 1000))
    return NodeCharge(machine(node._replace(gpus=0), None), price, {}, {"fees": fee})


def _price_warnings(node: NodeFacts, instance: Item, price: Price) -> Iterator[tuple[WarningCode, str]]:
    """Why what the instance is charged is only an estimate."""
    if price.source == Source.ESTIMATED:
        yield WarningCode.SPOT_ESTIMATE, _describe(instance._replace(purchase=ON_DEMAND))
    if node.capacity_status in (UNLABELLED, DISPUTED):
        yield WarningCode(node.capacity_status), node.node_group or node.instance_type
    if node.surcharge:
        yield WarningCode.UNKNOWN_SURCHARGE, node.surcharge


def node_charge(meter: Meter, node: NodeFacts, seconds: int) -> NodeCharge | None:
    if node.manager == HYBRID:
        return _hybrid_charge(meter, node, seconds)
    purchase = node.capacity_type if node.capacity_type in (SPOT, CAPACITY_BLOCK) else ON_DEMAND
    meter.buy(instance := Item(node.region, node.instance_type, node.os, purchase, node.zone, node.zone_id), seconds)
    price, sized = meter.price(instance), machine(node, shape := meter.book.shapes.get(node.instance_type))
    if price is None or not any(sized.nominal):
        meter.warn(WarningCode.UNPRICED_NODE, f"{_describe(instance)}\t{node.name}", seconds)
        return None
    items, extras = {"": instance}, {}
    estimates = [("", code, subject) for code, subject in _price_warnings(node, instance, price)]
    if node.manager == "auto-mode":
        items["fees"] = instance.beside(node.instance_type, node.os, AUTO_MODE)
        meter.buy(items["fees"], seconds)
        if fee := meter.price(items["fees"]):
            extras["fees"] = fee.nano
            if fee.source == Source.ESTIMATED:
                estimates.append(("fees", WarningCode.AUTO_MODE_ESTIMATE, node.instance_type))
        else:
            meter.warn(WarningCode.UNPRICED_FEE, f"Auto Mode on {node.instance_type}", seconds)
    if gib := root_disk_gib(node, shape):
        items["storage"] = instance.beside(GP3_STORAGE)
        if disk := _billed(meter, instance, ebs.billed("gp3", gib), HOURS_PER_MONTH, "root disks", seconds):
            extras["storage"] = disk[0].hourly
            if on_instance_store(node, shape):
                estimates.append(("storage", WarningCode.ASSUMED_ROOT_DISK, node.instance_type))
    else:
        meter.warn(WarningCode.NO_ROOT_DISK, node.node_group or node.instance_type, seconds)
    for _, code, subject in estimates:
        meter.warn(code, subject, seconds)
    priced = {component: item for component, item in items.items() if not component or component in extras}
    estimated = frozenset(component for component, _, _ in estimates)
    return NodeCharge(sized, price, extras, priced, gib, estimated, partly_unpriced=len(priced) < len(items))


def fargate_size(pod: PodFacts) -> fargate.Size | None:
    if pod.provisioned_millicores:
        return fargate.Size(pod.provisioned_millicores, pod.provisioned_mib)
    return fargate.size_for(pod.cpu_millicores, pod.memory_bytes)


def fargate_charge(meter: Meter, pod: PodFacts, cluster_region: str, seconds: int) -> FargateCharge | None:
    region, size = pod.region or cluster_region, fargate_size(pod)
    if size is None:
        meter.warn(WarningCode.UNPRICED_FARGATE, "requests beyond the largest Fargate size", seconds)
        return None
    storage_gib = fargate.billed_storage_gib(pod.ephemeral_bytes)
    wanted = {FARGATE_VCPU: size.cpu_millicores, FARGATE_MEMORY: size.memory_mib * 1000 // 1024}
    if storage_gib:
        wanted[FARGATE_STORAGE] = storage_gib * 1000
    prices = []
    for name, thousandths in wanted.items():
        meter.buy(Item(region, name), seconds, thousandths)
        prices.append(meter.price(Item(region, name)))
    known = [price for price in prices if price]
    if len(known) < len(prices):
        meter.warn(WarningCode.UNPRICED_FARGATE, f"no Fargate rates for {region or 'an unknown region'}", seconds)
        return None
    rates = fargate.FargateRates(*(price.nano for price in known))
    return FargateCharge(size, bool(pod.provisioned_millicores), storage_gib, rates, known[0])
