"""What AWS still bills under a cluster's tags, though its snapshots do not show it."""

from collections.abc import Iterator

from django.db.models import Q

from clusters.asset_records import TARGET_GROUP
from clusters.models import BalancerRun, Cluster, NodeRun, VolumeRun
from costboard.advice.findings import remediation
from costboard.advice.findings.finding import Finding, FindingRule, Remediation
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, day_text, floor, month_start
from costboard.base.money import CENT, dollars_text
from costboard.ledger.billed_days import ChargeClaim, charge_id, read_claims
from costboard.ledger.calc.billed_hour import LEARNED_FOR_S
from costboard.ledger.models import BilledDay
from costboard.ledger.payers import Payer
from costboard.reports.readiness import backlog
from costboard.reports.window import Window
from pricing.bill import store
from pricing.bill.records import AMORTIZED, ChargeKind, Resource
from pricing.bill.resources import ASSIGNED, is_made_for_a_claim, node_group_of
from pricing.models import BillDelivery

# What it is called, the Kubernetes kind that would have shown it, and how the AWS CLI looks at it and deletes it.
_KINDS = {
    ChargeKind.VOLUME: (
        "volume",
        "PersistentVolume",
        "ec2 describe-volumes --volume-ids",
        "ec2 delete-volume --volume-id",
    ),
    ChargeKind.INSTANCE: (
        "instance",
        "Node",
        "ec2 describe-instances --instance-ids",
        "ec2 terminate-instances --instance-ids",
    ),
    ChargeKind.BALANCER: (
        *("load balancer", "Service"),
        *("elbv2 describe-load-balancers --load-balancer-arns", "elbv2 delete-load-balancer --load-balancer-arn"),
    ),
}
_STANDING = (ChargeKind.BALANCER, ChargeKind.PUBLIC_IPV4)  # what a load balancer costs without traffic
_CLASSIC = ("elb describe-load-balancers --load-balancer-names", "elb delete-load-balancer --load-balancer-name")


def _steps(one: Resource, billed_as: ChargeKind) -> Iterator[Remediation]:
    _, _, *commands = _KINDS[billed_as]
    name, (_, _, of_balancer) = one.resource_id, one.resource_id.partition(":loadbalancer/")
    if of_balancer and "/" not in of_balancer:
        name, commands = of_balancer, list(_CLASSIC)
    notes = f"In account {one.account}, check that nothing else uses it.", "Then delete it. That cannot be undone."
    for note, words in zip(notes, commands, strict=True):
        yield remediation.command(note, "aws", *words.split(), name, *remediation.flag("region", one.region))


def _finding(one: Resource, billed_as: ChargeKind, day_s: int, cost: int) -> Finding:
    what, kind, _, _ = _KINDS[billed_as]
    name = one.key.rpartition("/")[2]
    return Finding(
        rule=FindingRule.LEAKED,
        kind=what.title().replace(" ", ""),
        name=name,
        title=f"Delete the leaked {what} {name}",
        message=f"AWS bills this {what} under the cluster's tags, but no {kind} of the cluster stands for it.",
        saving=cost * HOURS_PER_MONTH * HOUR // DAY,
        evidence=(f"It cost {dollars_text(cost)} on {day_text(day_s)}, which is the bill's latest whole day.",),
        changes=tuple(_steps(one, billed_as)),
    )


def _unused_on(day: BilledDay, delivery: BillDelivery) -> Iterator[tuple[Resource, ChargeKind]]:
    """What was billed before the day and on it, and was in the cluster's cost without being seen."""
    claims = {claim.charge_id: claim for claim in map(ChargeClaim._make, read_claims(day.claims).tolist())}
    stored = store.stored_resources([delivery]).exclude(cluster="").exclude(cluster__startswith=ASSIGNED)
    lives = set(stored.filter(key__startswith="i-").values_list("cluster", "start_s", "end_s"))
    for one in store.resources(stored.filter(start_s__lt=day.start_s, end_s__gt=day.start_s)):
        own = {c.kind: claim for c in one.charges if (claim := claims.get(charge_id(delivery.payer, one, c)))}
        kind = next((kind for kind in _KINDS if kind in own), None)
        if kind and not any(claim.is_used for claim in own.values()):
            like_a_node = node_group_of(one.tags) or (one.cluster, one.start_s, one.end_s) in lives
            if kind != ChargeKind.VOLUME or is_made_for_a_claim(one.tags) or not like_a_node:
                yield one, kind


def _may_serve(cluster: Cluster, balancer: Resource, day_s: int) -> bool:
    """It carried traffic, or a TargetGroupBinding, which names no load balancer, may stand for it."""
    traffic = (series for charge, series in balancer.on_day(day_s) if charge.kind not in _STANDING)
    bindings = BalancerRun.objects.filter(cluster=cluster, type=TARGET_GROUP, end_s=None)
    return sum(int(series[AMORTIZED].sum()) for series in traffic) >= CENT or bindings.exists()


def leaked(cluster: Cluster) -> Iterator[Finding]:
    """Of those that were billed on a whole day that was watched, and of kinds that the snapshots would have shown."""
    deliveries, (first_s, latest_s) = Payer.of(cluster).deliveries(), cluster.history
    day_s = floor(max((one.until_s for one in deliveries), default=0), DAY) - DAY
    if not first_s <= day_s <= latest_s - DAY < day_s + LEARNED_FOR_S:
        return
    day = BilledDay.objects.filter(cluster=cluster, start_s=day_s, until_s__gt=0).first()
    if not day or backlog([cluster], Window(day_s, day_s + DAY)):
        return
    for delivery in (one for one in deliveries if one.month_s == month_start(day_s)):
        shown = (*cluster.asset_kinds, "Node")
        kinds = {one.key: kind for one, kind in _unused_on(day, delivery) if _KINDS[kind][1] in shown}
        for model, field in ((NodeRun, "instance_id"), (VolumeRun, "volume_id")):  # as some cluster may have since
            since = model.objects.filter(Q(end_s=None) | Q(end_s__gt=day_s)).values_list(field, flat=True)
            for key in set(bulk.among(since, field, kinds)):
                del kinds[key]
        for resource in store.resources(store.stored_resources([delivery]), kinds, series=True):
            if kinds[resource.key] == ChargeKind.BALANCER and _may_serve(cluster, resource, day_s):
                continue
            if (cost := sum(int(series[AMORTIZED].sum()) for _, series in resource.on_day(day_s))) > 0:
                yield _finding(resource, kinds[resource.key], day_s, cost)
