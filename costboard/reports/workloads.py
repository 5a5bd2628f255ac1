"""Workloads apart from their costs: whose they have been, and those that have no pods."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from clusters.history.formats import decode_owner
from clusters.models import Cluster, KnownOwner, PodRun, Workload
from clusters.records import Owner
from costboard.reports import lines
from costboard.reports.query import Query
from costboard.teams.ownership import Labelled, LabelledWorkload

_SCALED = ("Deployment", "StatefulSet")
_LASTING = (*_SCALED, "DaemonSet", "CronJob")


class WorkloadName(NamedTuple):
    cluster: str
    namespace: str
    kind: str
    name: str


class WorkloadState(StrEnum):
    RUNNING = "running"
    BETWEEN_RUNS = "between runs"
    STOPPED = "no pods"
    DELETED = "deleted"


def own_ids(query: Query) -> set[int]:
    """Of the workloads that have ever belonged to one of the viewer's teams."""
    had = lines.ever(("team", query.rules), ("workload_id", None))
    return {workload_id for team, workload_id in had if query.viewer.sees(team)}


def _owners(cluster: Cluster, kind: str) -> Iterator[Owner]:
    rows = KnownOwner.objects.filter(cluster=cluster, data__startswith=f'["{kind}"').values_list("data", flat=True)
    return (owner for owner in map(decode_owner, rows) if not owner.gone)


def _is_labelled_as_own(query: Query, named: WorkloadName, owner: Owner) -> bool:
    """Its pods' labels are not known and would outrank its namespace's, so only its own label counts."""
    labels = Labelled({}, dict(owner.labels), {})
    return bool(labels.value("team")) and query.viewer.sees(query.rules.team(LabelledWorkload(*named, labels)))


def without_pods(query: Query) -> list[WorkloadName]:
    """The Deployments and StatefulSets that exist and run nothing, as far as the viewer may see them."""
    found, own = [], None if query.viewer.sees_all else own_ids(query)
    for cluster in query.clusters().filter(removed=False):
        known = Workload.objects.filter(cluster=cluster, kind__in=_SCALED).values_list(
            "namespace", "kind", "name", "id"
        )
        ids = {tuple(named): workload_id for *named, workload_id in known}
        running = set(PodRun.objects.filter(cluster=cluster, end_s=None).values_list("workload", flat=True).distinct())
        for owner in (owner for kind in _SCALED for owner in _owners(cluster, kind) if not owner.controller):
            named = WorkloadName(cluster.name, owner.namespace, owner.kind, owner.name)
            workload_id = ids.get(named[1:])
            if workload_id in running:
                continue
            if own is None or (workload_id in own if workload_id else _is_labelled_as_own(query, named, owner)):
                found.append(named)
    return sorted(found)


def state_of(workload: Workload, has_one_offs: bool) -> WorkloadState:
    """It counts as deleted only if snapshots list others of its kind, since files may hold pods alone."""
    if workload.runs.filter(end_s=None).exists():
        return WorkloadState.RUNNING
    listed = _owners(workload.cluster, workload.kind) if workload.kind in _LASTING else ()
    names = {(owner.namespace, owner.name) for owner in listed}
    if names and (workload.namespace, workload.name) not in names:
        return WorkloadState.DELETED
    return WorkloadState.BETWEEN_RUNS if has_one_offs or workload.kind == "CronJob" else WorkloadState.STOPPED
