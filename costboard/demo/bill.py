"""The demo's bill: a daily export of what its clusters ran, with a negotiated discount and what only a bill knows."""

import csv
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import takewhile
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction

from clusters.history import runs
from clusters.kube.load_balancers import name_in
from clusters.kube.volumes import EBS
from clusters.models import Cluster, Workload
from clusters.records import FARGATE
from costboard.base.clock import DAY, HOUR, NEVER_S, floor, month_start, rfc3339
from costboard.base.digest import content_id
from costboard.base.money import NANO
from costboard.demo.shop import wobble
from costboard.ledger import control_plane
from costboard.ledger.calc.charges import balancer_charge, fargate_charge, node_charge, volume_charge, without_names
from costboard.ledger.calc.meter import Meter
from costboard.ledger.payers import DEMO
from pricing.bill import reading, setup, store
from pricing.bill.files import BillFile
from pricing.commitments.agreements import Agreements, is_coverable
from pricing.commitments.engine import ItemUsage
from pricing.items import CONTROL_PLANE, FARGATE_ITEMS, SPOT, Item
from pricing.models import BillDelivery

_PAYER = "111122223333"
_NET = 0.95  # what is left after the negotiated discount, which spot does not get
_FINAL_AFTER_S = 3 * DAY
_FARGATE_USAGE = ("Fargate-vCPU-Hours:perCPU", "Fargate-GB-Hours", "Fargate-EphemeralStorage-GB-Hours")
# As parts of what the cluster's nodes cost on-demand.
_OTHER_SERVICES = (("AmazonRDS", "orders", 0.16), ("AmazonS3", "assets", 0.05), ("AmazonCloudWatch", "logs", 0.04))
_TRANSFER = {"DataTransfer-Regional-Bytes": 0.035, "DataTransfer-Out-Bytes": 0.012}


class _Usage(NamedTuple):
    resource: str
    usage_type: str
    amount: float
    usd: float  # at public prices
    item: Item | None = None
    service: str = "AmazonEC2"
    tags: dict[str, str] = {}


def _hours(run: Any, day_s: int) -> float:
    return float(max(0, min(run.end_s or day_s + DAY, day_s + DAY) - max(run.start_s, day_s)) / HOUR)


def _of_nodes(cluster: Cluster, day_s: int, meter: Meter, month_hours: int) -> Iterator[_Usage]:
    for run in runs.nodes_during(cluster.id, day_s, day_s + DAY):
        facts, hours = run.facts, _hours(run, day_s)
        if hours and facts.manager != FARGATE and (charge := meter.charge(node_charge, facts, without_names(facts), 0)):
            item, usd = charge.items[""], charge.price.nano * hours / NANO
            tags = {"aws_eks_cluster_name": cluster.name, "user_eks_nodegroup_name": facts.node_group}
            usage_type = f"{'Spot' if item.purchase == SPOT else 'Box'}Usage:{item.name}"
            yield _Usage(facts.instance_id, usage_type, hours, usd, item, tags=tags)
            for name, part in _TRANSFER.items():
                yield _Usage(facts.instance_id, name, 1, usd * part * wobble(0.2, name, day_s), tags=tags)
            gib_months, disk = charge.root_disk_gib * hours / month_hours, charge.extras["storage"] * hours / NANO
            yield _Usage(f"vol-{facts.instance_id[2:]}", "EBS:VolumeUsage.gp3", gib_months, disk, tags=tags)


def _of_the_rest(cluster: Cluster, day_s: int, meter: Meter, arn: str) -> Iterator[_Usage]:
    day = cluster.id, day_s, day_s + DAY
    namespaces = dict(Workload.objects.filter(cluster=cluster).values_list("id", "namespace"))
    for pod in runs.fargate_pods_during(*day):
        if (hours := _hours(pod, day_s)) and (charge := fargate_charge(meter, pod.facts, cluster.region, 0)):
            resource = arn.format(
                "eks", f"pod/{cluster.name}/{namespaces[pod.facts.workload_id]}/{pod.facts.name}/{pod.uid}"
            )
            for usage_type, name, hourly in zip(_FARGATE_USAGE, FARGATE_ITEMS, charge.hourly, strict=True):
                yield _Usage(
                    resource, usage_type, hours, hourly * hours / NANO, Item(cluster.region, name), "AmazonEKS"
                )
    for volume in (run for run in runs.volumes_during(*day) if run.facts.driver == EBS):
        usd = sum(one.hourly for one in volume_charge(meter, volume.facts, 0) or ()) * _hours(volume, day_s) / NANO
        yield _Usage(volume.facts.volume_id, f"EBS:VolumeUsage.{volume.facts.type}", 1, usd)
    for balancer in runs.balancers_during(*day):
        hours, name = _hours(balancer, day_s), name_in(balancer.facts.name)
        usd = sum(one.hourly for one in balancer_charge(meter, balancer.facts, 0) or ()) * hours / NANO
        resource = arn.format("elasticloadbalancing", f"loadbalancer/app/{name}/{content_id(name):016x}")
        yield _Usage(resource, "LoadBalancerUsage", hours, usd, service="AWSELB")
        yield _Usage(resource, "LCUUsage", 1, usd * 1.4 * wobble(0.2, name, day_s), service="AWSELB")
    surcharges = control_plane.surcharges(list(cluster.stretches.all()), day_s, day_s + DAY)
    for name, seconds in ((CONTROL_PLANE, DAY), *((one.name, one.seconds) for one in surcharges)):
        if price := meter.price(Item(cluster.region, name)):
            usage_type = "AmazonEKS-Hours:" + ("perCluster" if name == CONTROL_PLANE else "extendedSupport")
            resource, hours = arn.format("eks", f"cluster/{cluster.name}"), seconds / HOUR
            yield _Usage(resource, usage_type, hours, price.nano * hours / NANO, service="AmazonEKS")


def _of_cluster(cluster: Cluster, account: str, day_s: int, meter: Meter) -> Iterator[_Usage]:
    arn, month_hours = (
        f"arn:aws:{{}}:{cluster.region}:{account}:{{}}",
        (month_start(day_s, 1) - month_start(day_s)) // HOUR,
    )
    nodes, tags = list(_of_nodes(cluster, day_s, meter, month_hours)), {"user_eks_cluster_name": cluster.name}
    size = sum(one.usd for one in nodes if one.item) * wobble(0.05, cluster.name, day_s)
    yield from nodes
    yield from _of_the_rest(cluster, day_s, meter, arn)
    gateway = arn.format("ec2", f"natgateway/nat-0{content_id(cluster.name):016x}")
    yield _Usage(gateway, "NatGateway-Hours", 24, 1.08 + 0.02 * size, tags=tags)
    leaked = f"vol-0{content_id(cluster.name, 'leaked'):016x}"
    claim = {"user_kubernetes_io_created_for_pvc_name": "scratch"}
    yield _Usage(leaked, "EBS:VolumeUsage.gp3", 400 * 24 / month_hours, 32 * 24 / month_hours, tags=tags | claim)
    for service, name, part in _OTHER_SERVICES:
        yield _Usage(f"{cluster.name}-{name}", "Usage", 1, part * size, service=service)


def _line(line_type: str, usd: float, net: float = _NET, **more: object) -> dict[str, object]:
    costs = {"line_item_unblended_cost": usd, "line_item_net_unblended_cost": usd * net}
    return {"line_item_line_item_type": line_type, "line_item_usage_account_id": _PAYER, **costs, **more}


def _day(clusters: Sequence[Cluster], day_s: int, agreements: Agreements) -> Iterator[dict[str, object]]:
    """The plan covers the same part of all that it could."""
    meter = Meter(agreements.book, day_s + DAY // 2)
    used = [
        (cluster, account, one)
        for cluster in clusters
        for account in [f"{content_id(cluster.name) % 10**12:012}"]
        for one in _of_cluster(cluster, account, day_s, meter)
        if one.usd
    ]
    coverable: Counter[Item] = Counter()
    for _, _, one in used:
        if one.item and is_coverable(one.item):
            coverable[one.item] += round(one.usd * NANO)
    prices = {item: price.nano for item in coverable if (price := meter.price(item))}
    hourly = {item: ItemUsage(Fraction(coverable[item], 24 * nano), nano) for item, nano in prices.items()}
    plans = agreements.settle(hourly, day_s, day_s + HOUR).outcomes
    committed, spent, covered = (
        24 * float(sum(part)) / NANO for part in zip(*(one[1:4] for one in plans), (0, 0, 0), strict=True)
    )
    part = covered * NANO / max(1, coverable.total())
    for cluster, account, one in used:
        named: dict[str, Any] = {"line_item_resource_id": one.resource, "line_item_usage_type": one.usage_type}
        named |= {"line_item_usage_account_id": account, "line_item_product_code": one.service}
        named |= {"product_region_code": cluster.region, "resource_tags": json.dumps(one.tags)}
        own = part if one.item in coverable else 0
        if own:
            cost = one.usd * own * spent / covered
            amounts = {"line_item_usage_amount": one.amount * own, "pricing_public_on_demand_cost": one.usd * own}
            amounts |= {
                "savings_plan_savings_plan_effective_cost": cost,
                "savings_plan_net_savings_plan_effective_cost": cost * _NET,
            }
            yield _line("SavingsPlanCoveredUsage", 0, **named, **amounts)
        net = 1 if one.item and one.item.purchase == SPOT else _NET
        yield _line("Usage", one.usd * (1 - own), net, **named, line_item_usage_amount=one.amount * (1 - own))
    fee = {"savings_plan_total_commitment_to_date": committed, "savings_plan_used_commitment": spent}
    yield _line("SavingsPlanRecurringFee", committed, line_item_product_code="ComputeSavingsPlans", **fee)
    whole = sum(one.usd for _, _, one in used)
    yield _line("Fee", 0.05 * whole, 1, line_item_product_code="AWSSupportBusiness")
    yield _line("Tax", 0.03 * whole, 1, line_item_product_code="AmazonEC2")


def _is_final(day_s: int, at_s: int) -> bool:
    return at_s > month_start(day_s, 1) + _FINAL_AFTER_S


def _deliver(clusters: Sequence[Cluster], days_s: Sequence[int], at_s: int) -> None:
    agreements = DEMO.agreements()
    with reading.scratch_folder() as folder:
        with (path := Path(folder, "demo.csv")).open("w", newline="") as file:
            writer = csv.DictWriter(file, setup.COLUMNS)
            writer.writeheader()
            for day_s in days_s:
                common = {
                    "line_item_usage_start_date": rfc3339(day_s),
                    "line_item_usage_end_date": rfc3339(day_s + DAY),
                }
                common |= {"bill_payer_account_id": _PAYER, "bill_invoice_id": "demo" if _is_final(day_s, at_s) else ""}
                writer.writerows(line | common for line in _day(clusters, day_s, agreements))
        deliveries = reading.read([BillFile(path.name, path)], 1)
    with transaction.atomic():
        if Cluster.objects.filter(id=clusters[0].id).update(demo=True):  # holds off the demo's removal, or finds it
            store.save(deliveries, demo=True)


def until_s(at_s: int) -> int:
    """The start of yesterday, up to which it is delivered."""
    return floor(at_s, DAY) - DAY


def _first_day_s(delivery: BillDelivery) -> int:
    return delivery.month_s + DAY * len(list(takewhile(not_, delivery.day_digests)))


def extend(clusters: Sequence[Cluster], at_s: int, since_s: int) -> None:
    """Deliver last month and this. Their days before `since_s` are left for later, unless they are there already."""
    first_s = max((max(cluster.history.first_s, cluster.runs_from_s) for cluster in clusters), default=at_s)
    delivered = {one.month_s: (_first_day_s(one), one.until_s, one.final) for one in DEMO.deliveries()}
    due_s: list[int] = []
    for month_s in (month_start(at_s, -1), month_start(at_s)):
        from_s, *rest = delivered.get(month_s, (NEVER_S,))
        end_s = min(month_start(month_s, 1), until_s(at_s))
        days_s = range(max(month_s, first_s, min(since_s, from_s)), end_s, DAY)
        if days_s.start < from_s or rest != [end_s, _is_final(month_s, at_s)]:
            due_s += days_s
    if due_s:
        _deliver(clusters, due_s, at_s)
