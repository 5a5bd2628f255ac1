"""The billed basis: an hour with the bill's amounts in place of its estimates, and with what only the bill knows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from msgspec.structs import replace

from clusters.kube.load_balancers import name_in
from clusters.records import FARGATE
from costboard.base.clock import DAY, HOUR
from costboard.base.money import divide
from costboard.ledger.calc.assets import AssetHour
from costboard.ledger.calc.bill_matching import Slot
from costboard.ledger.calc.billed_terms import BilledTerms
from costboard.ledger.calc.charges import NodeCharge, machine
from costboard.ledger.calc.columns import (
    OTHER_CHARGES,
    UNMATCHED_BALANCERS,
    UNMATCHED_DISKS,
    UNUSED_COMMITMENT,
    VOLUME,
    LineKey,
    RowType,
)
from costboard.ledger.calc.hour import Extra, FargateHour, Fee, NodeHour, PricedHour, with_accelerators
from pricing.bill.records import ChargeKind
from pricing.bill.resources import CONTROL_PLANE_KEY, balancer_key
from pricing.commitments.commitment import MILLION
from pricing.items import CONTROL_PLANE, EXTENDED_SUPPORT, SPOT, InstanceShape, Item, Price, Source

LEARNED_FOR_S = 45 * DAY  # after the bill's end. A bill that has stopped says little of later months
_FARGATE_PARTS = ("cpu", "memory", "storage")


def key_of_balancer(hostname: str, region: str) -> str:
    return balancer_key(region, name_in(hostname))


@dataclass
class Rate:
    """What the bill charged for one kind of thing, beside its effective cost. If that is unknown, it goes by time."""

    billed: int = 0
    effective: int = 0
    seconds: int = 0

    def add(self, billed: int, effective: int, seconds: int) -> None:
        self.billed += billed
        self.effective += effective
        self.seconds += seconds

    def applied(self, effective: int | None, seconds: int) -> int | None:
        if effective is not None and self.effective:
            return divide(effective * self.billed, self.effective)
        return divide(seconds * self.billed, self.seconds) if effective is None and self.seconds else effective


@dataclass
class Learned:
    """What the latest billed days say of the hours after them. It is stored as JSON."""

    from_s: int = 0
    rates: dict[str, Rate] = field(default_factory=dict)
    overhead: list[tuple[str, str, str, int]] = field(default_factory=list)  # part, node group, component, hourly cost
    terms: BilledTerms = field(default_factory=BilledTerms)  # for an hour

    def holds_at(self, at_s: int) -> bool:
        return self.from_s <= at_s < self.from_s + LEARNED_FOR_S


@dataclass
class Tally:
    """What a day's repricing replaced."""

    rates: dict[str, Rate] = field(default_factory=lambda: defaultdict(Rate))
    effective: dict[Slot, int] = field(default_factory=lambda: defaultdict(int))
    listed: dict[Slot, int] = field(default_factory=lambda: defaultdict(int))
    unpriced: set[Slot] = field(default_factory=set)
    instances: dict[str, Item] = field(default_factory=dict)  # by id


def _asset_key(asset: AssetHour) -> str:
    facts = asset.run.facts
    return str(facts.volume_id) if asset.part == VOLUME else key_of_balancer(facts.name, facts.region)


def rate_of_asset(asset: AssetHour) -> str:
    """A load balancer's capacity units are its own, while a volume costs what others of its type do."""
    return f"{asset.run.facts.region}/{asset.run.facts.type}" if asset.part == VOLUME else _asset_key(asset)


@cache
def _rates_of_node(*kind: str) -> dict[str, str]:
    """By the part of its cost."""
    return {"": "/".join((*kind, "")), "fees": "/".join((*kind, "fees")), "storage": "root-disk"}


def _fee_slot(name: str) -> Slot:
    return CONTROL_PLANE_KEY, name if name in (CONTROL_PLANE, EXTENDED_SUPPORT) else ChargeKind.EKS_FEE.value


class Repricing:
    """Of one hour. `amounts` are the bill's, and `learned` is given for an hour that the bill has not reached."""

    def __init__(
        self,
        amounts: Mapping[Slot, int],
        pod_keys: Mapping[Any, str],
        shapes: Mapping[str, InstanceShape],
        learned: Learned | None,
        tally: Tally,
        stand_ins: Mapping[ChargeKind, int] = {},
    ) -> None:
        self._stand_ins = Counter(stand_ins)
        self._left, self._pod_keys, self._shapes = dict(amounts), pod_keys, shapes
        self._covered, self._learned, self._tally = amounts, learned, tally
        self._left_s: dict[Slot, int] = {}
        self._seconds: dict[str, int] = defaultdict(int)
        self._apart: Counter[str] = Counter()  # by node group, the estimates of disks that found no match
        self._balancers_apart = 0

    def _estimate(self, rate: str, seconds: int, effective: int | None) -> int | None:
        known = self._learned and self._learned.rates.get(rate)
        return known.applied(effective, seconds) if known else effective

    def _billed(self, slot: Slot, rate: str, seconds: int, listed: int | None, effective: int | None) -> int:
        """The bill's amount, of which a resource's runs each take their part."""
        key, part = slot
        billed, left_s, tally = self._left.pop(slot, 0), self._left_s.get(slot) or self._seconds[key], self._tally
        if seconds < left_s:
            whole, billed = billed, billed * seconds // left_s
            self._left[slot], self._left_s[slot] = whole - billed, left_s - seconds
        if effective is None:
            tally.unpriced.add(slot)
        if billed or part:  # a resource without a cost was gone by then, which says nothing of its rate
            tally.rates[rate].add(billed, effective or 0, seconds)
        tally.effective[slot] += effective or 0
        tally.listed[slot] += listed or 0
        return billed

    def _cost(self, slot: Slot, rate: str, seconds: int, listed: int | None, effective: int | None) -> int | None:
        if slot in self._covered:
            return self._billed(slot, rate, seconds, listed, effective)
        return self._estimate(rate, seconds, effective)

    def _discounted(self, effective: int, listed: int) -> int:
        """For a type of instance that the bill has not had lately. The effective cost may have the discount already."""
        discounts = self._learned.terms.discounts() if self._learned else ()
        return min([effective, *(divide(listed * (MILLION - d.ppm), MILLION) for d in discounts if d.service == "ec2")])

    def _take_stand_in(self, kind: ChargeKind) -> bool:
        """Whether the real one may be in the cluster's cost already, as unobserved."""
        self._stand_ins[kind] -= 1
        return self._stand_ins[kind] >= 0

    def _with_machine(self, node: NodeHour) -> NodeHour | None:
        """A node that has no price has not been sized either."""
        facts = node.node.facts
        sized = machine(facts, self._shapes.get(facts.instance_type))
        if not any(sized.nominal):
            return None
        charge = NodeCharge(sized, Price(Item(facts.region, facts.instance_type), 0, 0, Source.ESTIMATED), {}, {})
        allocations = node.allocations
        if gpus := sized.nominal.gpus:
            allocations = [with_accelerators(facts, gpus, allocation)[0] for allocation in allocations]
        return replace(node, charge=charge, allocations=allocations)

    def _node(self, listed: NodeHour, node: NodeHour) -> NodeHour:
        facts, key = node.node.facts, node.node.facts.instance_id
        if not key or not (sized := node if node.charge else self._with_machine(node)):
            return node
        if key not in self._tally.instances:
            place = Item(facts.region, "", zone=facts.zone, zone_id=facts.zone_id)
            self._tally.instances[key] = place.beside(facts.instance_type, facts.os, facts.capacity_type)
        rates = _rates_of_node(facts.region, facts.instance_type, facts.os, facts.capacity_type)
        costs, covered = {}, []
        for part, rate in rates.items():
            if (slot := (key, part)) in self._covered:
                costs[part] = self._billed(slot, rate, node.seconds, listed.costs.get(part), node.costs.get(part))
                covered.append(part)
            elif part in node.costs or not part:
                if (cost := self._estimate(rate, node.seconds, node.costs.get(part))) is None:
                    return node
                is_new = self._learned and rate not in self._learned.rates
                if is_new and not part and facts.capacity_type != SPOT:
                    cost = self._discounted(cost, listed.costs[part])
                costs[part] = cost
        from_bill = frozenset(covered)
        if (CONTROL_PLANE_KEY, "fees") in self._covered and "fees" not in from_bill:
            costs.pop("fees", None)  # Auto Mode is billed to the cluster as a whole
        disks_unknown = self._learned and UNMATCHED_DISKS in self._learned.rates
        if "storage" in costs and "storage" not in from_bill and ("" in from_bill or disks_unknown):
            if "" in from_bill and self._take_stand_in(ChargeKind.VOLUME):
                self._tally.rates["root-disk"].add(0, costs.pop("storage"), node.seconds)
            else:
                self._apart[facts.node_group] += costs.pop("storage")
        estimated = (node.estimated if node.charge else frozenset(costs)) - from_bill
        return NodeHour(node.node, node.seconds, sized.allocations, sized.charge, costs, estimated, from_bill)

    def _fargate(self, listed: FargateHour, pod: FargateHour) -> FargateHour:
        key = self._pod_keys.get(pod.pod.id, "")
        if not pod.charge and (key, "cpu") not in self._covered:
            return pod
        unknown = (None, None, 0)
        estimates = zip(_FARGATE_PARTS, listed.amounts or unknown, pod.amounts or unknown, strict=True)
        amounts = [self._cost((key, part), f"{FARGATE}/{part}", pod.billed_s, *both) or 0 for part, *both in estimates]
        billed = [amount for part, amount in zip(_FARGATE_PARTS, amounts, strict=True) if (key, part) in self._covered]
        rounding = pod.rounding * sum(amounts[:2]) // max(1, sum(pod.amounts[:2]))
        return replace(
            pod, amounts=amounts, rounding=rounding, estimated=pod.estimated and not billed, from_bill=sum(billed)
        )

    def _presumed(self, balancer: AssetHour) -> AssetHour:
        """It has no name to be matched by, so its estimate is treated as that of a disk without a match."""
        if self._learned:
            self._balancers_apart += self._estimate(UNMATCHED_BALANCERS, balancer.seconds, balancer.cost) or 0
        else:
            apart = 0 if self._take_stand_in(ChargeKind.BALANCER) else balancer.cost
            self._tally.rates[UNMATCHED_BALANCERS].add(apart, balancer.cost, balancer.seconds)
            self._balancers_apart += apart
        return replace(balancer, amounts=[0])

    def _asset(self, listed: AssetHour, asset: AssetHour) -> AssetHour:
        if asset.part != VOLUME and asset.run.facts.assumed and asset.billed and (self._covered or self._learned):
            return self._presumed(asset)
        slot, rate = (_asset_key(asset), ""), rate_of_asset(asset)
        if asset.billed is None and slot not in self._covered:
            return asset
        estimates = (None, None) if asset.billed is None else (listed.cost, asset.cost)
        cost = self._cost(slot, rate, asset.seconds, *estimates) or 0
        return replace(asset, billed=asset.billed or [], amounts=[cost], from_bill=slot in self._covered)

    def _fees(self, listed: list[Fee], fees: list[Fee]) -> Iterator[Fee]:
        at_list = {fee.name: fee.amount for fee in listed}
        is_billed = _fee_slot(CONTROL_PLANE) in self._covered
        for fee in fees:
            if fee.name == UNUSED_COMMITMENT:  # the bill has it in a row of its own
                yield from () if self._covered or self._learned else [fee]
            elif (slot := _fee_slot(fee.name)) in self._covered or not (is_billed and fee.estimated):
                amount = self._cost(slot, fee.name, fee.seconds, at_list[fee.name], fee.amount)
                from_bill = slot in self._covered
                yield Fee(fee.name, fee.seconds, amount, fee.estimated and not from_bill, from_bill)
            else:  # a surcharge that was only presumed, and that the bill does not have
                self._tally.rates[fee.name].add(0, fee.amount or 0, fee.seconds)

    def _extras(self, seconds: int) -> Iterator[Extra]:
        for node_group, amount in self._apart.items():
            self._tally.rates[UNMATCHED_DISKS].effective += 0 if self._learned else amount
            yield Extra(LineKey(RowType.OVERHEAD, UNMATCHED_DISKS, node_group=node_group), "storage", amount, False)
        if self._balancers_apart:
            yield Extra(LineKey(RowType.OVERHEAD, UNMATCHED_BALANCERS), "network", self._balancers_apart, False)
        for (key, part), amount in self._left.items():  # billed, but with no estimate to stand in for
            name = part if key == CONTROL_PLANE_KEY and part != "fees" else ChargeKind.EKS_FEE.value
            name, component = (OTHER_CHARGES, part) if part == "storage" else (name, "fees")
            yield from [Extra(LineKey(RowType.OVERHEAD, name), component, amount)] if amount else ()
        for part, node_group, component, hourly in self._learned.overhead if self._learned else ():
            line = LineKey(RowType.OVERHEAD, part, node_group=node_group)
            yield Extra(line, component, divide(hourly * seconds, HOUR), from_bill=False)

    def repriced(self, listed: PricedHour, effective: PricedHour, seconds: int) -> PricedHour:
        """`seconds` is the part of the hour that was watched."""
        for node in effective.nodes:
            self._seconds[node.node.facts.instance_id] += node.seconds
        for pod in effective.fargate:
            self._seconds[self._pod_keys.get(pod.pod.id, "")] += pod.billed_s
        for asset in effective.assets:
            self._seconds[_asset_key(asset)] += asset.seconds
        billed = effective._replace(
            nodes=list(map(self._node, listed.nodes, effective.nodes)),
            fargate=list(map(self._fargate, listed.fargate, effective.fargate)),
            assets=list(map(self._asset, listed.assets, effective.assets)),
            fees=list(self._fees(listed.fees, effective.fees)),
        )
        return billed._replace(extras=list(self._extras(seconds)))
