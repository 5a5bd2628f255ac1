"""Reading what ran from the database, an hour at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q

from clusters.asset_records import BalancerFacts, VolumeFacts
from clusters.history import runs
from clusters.history.run_times import Run
from clusters.kube.selectors import Party, Selected, Selector, select
from clusters.models import Cluster, LabelSet, NodeRun, PodRun, Stretch, Workload
from clusters.records import NodeFacts, PodFacts
from clusters.usage import samples
from costboard.base import bulk
from costboard.base.clock import HOUR, floor
from costboard.ledger import control_plane
from costboard.ledger.calc.assets import AssetRuns, selectors_of
from costboard.ledger.calc.hour import Activity

_MOST_RUNS = 200_000  # of pods. A day with more is read in about as many parts as it has multiples of this


def selected(selectors: Collection[Selector], parties: Collection[Party]) -> dict[Selector, Selected]:
    if not (namespaces := {namespace for namespace, _ in selectors}):
        return {}
    namespace_of = dict(bulk.among(Workload.objects.values_list("id", "namespace"), "id", {i for i, _ in parties}))
    near = [(workload, label_set) for workload, label_set in parties if namespace_of[workload] in namespaces]
    labels = dict(bulk.among(LabelSet.objects.values_list("id", "pod"), "id", {i for _, i in near}))
    found = {(workload, label_set): (namespace_of[workload], labels[label_set]) for workload, label_set in near}
    return select(selectors, found)


def _asset_runs(cluster: Cluster, start_s: int, end_s: int) -> tuple[list[Run[VolumeFacts]], list[Run[BalancerFacts]]]:
    return runs.volumes_during(cluster.id, start_s, end_s), runs.balancers_during(cluster.id, start_s, end_s)


def _selectors(balancers: Iterable[Run[BalancerFacts]]) -> set[Selector]:
    return {selector for run in balancers for selector in selectors_of(run.facts)}


def _assets(
    volumes: list[Run[VolumeFacts]], balancers: list[Run[BalancerFacts]], pods: list[Run[PodFacts]]
) -> AssetRuns:
    parties = {(pod.facts.workload_id, pod.facts.label_set_id) for pod in pods} if balancers else ()
    return AssetRuns(volumes, balancers, selected(_selectors(balancers), parties))


def assets_in(
    cluster: Cluster, start_s: int, end_s: int, namespace: str | None = None
) -> tuple[AssetRuns, list[Run[PodFacts]]]:
    """The volumes and load balancers of a time, or those that a namespace has a part in, and the pods near them."""
    volumes, balancers = _asset_runs(cluster, start_s, end_s)
    near = PodRun.objects.filter(cluster=cluster).touching(start_s, end_s)
    mounting = ~Q(claims="")
    if namespace is not None:
        volumes = [run for run in volumes if any(claim.startswith(f"{namespace}/") for claim in run.facts.claims)]
        sharing = {claim.partition("/")[0] for run in volumes for claim in run.facts.claims}
        balancers = [run for run in balancers if any(front.namespace == namespace for front in run.facts.fronts)]
        mounting &= Q(workload__namespace__in={namespace, *sharing})
    serving = Q(workload__namespace__in={name for name, _ in _selectors(balancers)})
    pods = runs.read_pods(near.filter(mounting | serving))
    return _assets(volumes, balancers, pods), pods


class RunsInSpan(NamedTuple):
    """The runs that touch a stretch of time."""

    nodes: list[Run[NodeFacts]]
    pods: list[Run[PodFacts]]
    assets: AssetRuns | None

    def touching(self, start_s: int, end_s: int) -> "RunsInSpan":
        def some(found: Sequence[Run[Any]]) -> list[Run[Any]]:
            return [run for run in found if run.start_s < end_s and (run.end_s is None or run.end_s >= start_s)]

        assets = self.assets and AssetRuns(some(self.assets.volumes), some(self.assets.balancers), self.assets.selected)
        return RunsInSpan(some(self.nodes), some(self.pods), assets)


def read(cluster: Cluster, start_s: int, end_s: int, node_names: Collection[str] | None = None) -> RunsInSpan:
    if node_names is None:
        nodes, pods = runs.nodes_during(cluster.id, start_s, end_s), runs.pods_during(cluster.id, start_s, end_s)
        return RunsInSpan(nodes, pods, _assets(*_asset_runs(cluster, start_s, end_s), pods))
    nodes = runs.read_nodes(NodeRun.objects.filter(cluster=cluster, name__in=node_names).touching(start_s, end_s))
    pods = runs.read_pods(PodRun.objects.filter(cluster=cluster, node_name__in=node_names).touching(start_s, end_s))
    return RunsInSpan(nodes, sorted(pods, key=attrgetter("facts.node_name")), None)


def readable_together(cluster: Cluster, hours_s: Sequence[int]) -> list[Sequence[int]]:
    """The hours of one day, in batches whose runs fit in memory."""
    start_s, end_s = min(hours_s), max(hours_s) + HOUR
    if end_s - start_s <= 2 * HOUR:  # as in a catch-up
        return [hours_s]
    runs_in_all = PodRun.objects.filter(cluster=cluster).touching(start_s, end_s).count()
    size = max(1, (end_s - start_s) // HOUR * _MOST_RUNS // max(1, runs_in_all))
    return [list(batch) for _, batch in groupby(hours_s, key=lambda hour_s: (hour_s - start_s) // (size * HOUR))]


def in_hours(
    cluster: Cluster,
    hours_s: Sequence[int],
    node_names: Collection[str] | None = None,
    all_runs: RunsInSpan | None = None,
) -> Iterator[Activity]:
    """`hours_s` should lie close together, since the runs of their whole range are read at once, unless given."""
    first_s, latest_s = cluster.history
    start_s = min(hours_s)
    all_runs = all_runs or read(cluster, start_s, max(hours_s) + HOUR, node_names)
    stretches = list(cluster.stretches.filter(end_s__gt=start_s, start_s__lt=max(hours_s) + HOUR))
    gaps = [stretch for stretch in stretches if stretch.kind == Stretch.Kind.GAP]
    excesses = samples.mean_excess(cluster, hours_s) if settings.COUNT_USAGE else repeat({})
    for hour_s, excess in zip(hours_s, excesses, strict=False):
        watched = max(hour_s, first_s), min(hour_s + HOUR, latest_s)
        from_s, to_s = counted = cluster.counted(*watched)
        gap_s = sum(max(0, min(gap.end_s, to_s) - max(gap.start_s, from_s)) for gap in gaps)
        surcharges = control_plane.surcharges(stretches, from_s, to_s)
        nodes, pods, assets = (
            all_runs.touching(hour_s, hour_s + HOUR) if counted == watched else all_runs.touching(*counted)
        )
        yield Activity(hour_s, from_s, to_s, cluster.region, nodes, pods, excess, surcharges, assets, gap_s)


def held(open_runs: Iterable[Run[Any]], hour_s: int) -> list[Run[Any]]:
    """Each as if it ran for the whole hour. Most did from its start, and need no copy."""
    return [
        run
        if run.start_s <= hour_s and run.end_s is None and run.finished_s is None
        else run._replace(start_s=hour_s, end_s=None, last=False, finished_s=run.finished_s and hour_s)
        for run in open_runs
    ]


def held_assets(assets: AssetRuns, hour_s: int) -> AssetRuns:
    return AssetRuns(held(assets.volumes, hour_s), held(assets.balancers, hour_s), assets.selected)


def held_for_an_hour(
    cluster: Cluster, node_names: Collection[str] | None = None, all_runs: RunsInSpan | None = None
) -> Activity:
    """What the latest snapshot saw, as if it stayed so for an hour: the basis of the run rate."""
    _, at_s = cluster.history
    hour_s, after = floor(at_s, HOUR), (at_s + 1, at_s + 1)
    all_runs = all_runs.touching(*after) if all_runs else read(cluster, *after, node_names)
    nodes, pods = held(all_runs.nodes, hour_s), held(all_runs.pods, hour_s)
    assets = all_runs.assets and held_assets(all_runs.assets, hour_s)
    sample = samples.latest(cluster) if settings.COUNT_USAGE else {}
    excess = {
        pod.id: samples.beyond(used, pod.facts.cpu_millicores, pod.facts.memory_bytes)
        for pod in pods
        if (used := sample.get(pod.uid))
    }
    surcharges = control_plane.surcharges_now(cluster, HOUR)
    return Activity(hour_s, hour_s, hour_s + HOUR, cluster.region, nodes, pods, excess, surcharges, assets)
