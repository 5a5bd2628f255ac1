"""What a cluster was seen to use in a day, under the names that the bill has for it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from django.db.models import QuerySet

from clusters.history import runs
from clusters.models import BalancerRun, Cluster, PodRun, VolumeRun
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR
from costboard.ledger.calc.bill_matching import SeenResource, Watch
from costboard.ledger.calc.billed_hour import key_of_balancer
from costboard.ledger.calc.charges import root_disk_gib
from pricing.bill.resources import pod_key
from pricing.items import CAPACITY_BLOCK, InstanceShape, Item


def watch_of(cluster: Cluster, day_s: int) -> Watch:
    first_s, latest_s = cluster.history
    hours_s = range(day_s, day_s + DAY, HOUR)
    return Watch(day_s, first_s, latest_s, [cluster.counted(max(s, first_s), min(s + HOUR, latest_s)) for s in hours_s])


def _seen(model: Any, *fields: str, **only: object) -> Callable[[int, int, int], list[Any]]:
    """Reads the fields and the times of a cluster's runs that touch a day."""
    return bulk.prepared(
        lambda cluster_id, start_s, end_s: (
            model.objects.filter(cluster=cluster_id, **only)
            .touching(start_s, end_s)
            .values_list(*fields, "start_s", "end_s", "born_s")
        )
    )


_volumes = _seen(VolumeRun, "volume_id", volume_id__startswith="vol-")
_balancers = _seen(BalancerRun, "name", "region")
_fargate_pods = _seen(PodRun, "id", "workload__namespace", "name", on_fargate=True)


def runs_of_day(model: Any, clusters: Iterable[Cluster], day_s: int) -> QuerySet[Any]:
    return model.objects.filter(cluster__in=clusters).touching(day_s, day_s + DAY)  # type: ignore[no-any-return]


def resources_seen(cluster: Cluster, day_s: int, shapes: Mapping[str, InstanceShape]) -> Iterator[SeenResource]:
    """Of its nodes, volumes and load balancers."""
    day = cluster.id, day_s, day_s + DAY
    for node in (run for run in runs.nodes_during(*day) if run.facts.instance_id):
        facts = node.facts
        gib = root_disk_gib(facts, shapes.get(facts.instance_type))
        prepaid = facts.capacity_type == CAPACITY_BLOCK or Item(facts.region, "", zone_id=facts.zone_id).on_outpost
        yield SeenResource(facts.instance_id, node.start_s, node.end_s, node.born_s, facts.node_group, gib, prepaid)
    yield from (SeenResource(*row) for row in _volumes(*day))
    yield from (
        SeenResource(key_of_balancer(hostname, region), *times) for hostname, region, *times in _balancers(*day)
    )


def fargate_pods_seen(cluster: Cluster, day_s: int) -> dict[int, SeenResource]:
    """By the id of each run."""
    rows = _fargate_pods(cluster.id, day_s, day_s + DAY)
    return {run_id: SeenResource(pod_key(namespace, name), *times) for run_id, namespace, name, *times in rows}
