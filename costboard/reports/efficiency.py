"""Usage against requests, by workload and by container. Both always come from the same pods at the same samples."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from clusters.models import Cluster, Workload
from clusters.records import Measured, Usage
from clusters.usage.containers import Summed, UsageRecords, readings
from costboard.base.clock import HOUR, ceil, floor
from costboard.reports.costs import ReportRow, rows
from costboard.reports.dimensions import WORKLOAD_FIELDS
from costboard.reports.grouping import Grouping, visible_label_sets
from costboard.reports.query import SEPARATE, Query

RESOURCES = ("cpu", "memory")
_GIB_PER_VCPU = 9  # AWS's weights for splitting a node's price
_BY_CONTAINER = attrgetter("container")


class ResourceEfficiency(NamedTuple):
    """Millicores or bytes, of pods that request the resource."""

    requested: float
    used: float
    unused: float
    efficiency: float  # a workload's or a container's can be above 1; a sum's cannot


class WorkloadUse(NamedTuple):
    row: ReportRow
    hours: int = 0  # that have a sample
    cpu: ResourceEfficiency | None = None  # None where it was not measured, or not requested
    memory: ResourceEfficiency | None = None

    @property
    def unused_vcpus(self) -> float:
        """CPU and memory on one scale, for ranking."""
        cpu, memory = (use.unused if use else 0 for use in (self.cpu, self.memory))
        return cpu / 1000 + memory / 2**30 / _GIB_PER_VCPU


class Efficiency(NamedTuple):
    """Amounts are averages over the part of the window that history covers."""

    workloads: list[WorkloadUse]  # most unused first, and unmeasured ones last
    window_hours: int  # that history touches
    cpu: ResourceEfficiency | None
    memory: ResourceEfficiency | None

    @property
    def measured(self) -> list[WorkloadUse]:
        return [one for one in self.workloads if one.hours]


class ContainerUse(NamedTuple):
    name: str
    measured: Measured
    latest_request: Usage  # the largest at the last sample
    efficiency: tuple[float | None, ...]  # for `RESOURCES`
    steps: dict[int, Measured]  # by the start of each that has a sample


def _labelled(query: Query) -> set[tuple[int, int]]:
    """Samples belong to the team that the pod's labels named at the time, as costs do."""
    shown = Grouping(query).shown_lines()
    return {(line.workload_id, line.label_set_id) for line in shown if line.workload_id and line.label_set_id}


def _use(parts: Sequence[Summed], resource: int, scale: float = 1, of_pods: bool = True) -> ResourceEfficiency | None:
    requested = used = 0.0
    for series, samples, _, sums in parts:
        if asked := (series.pod_request if of_pods else series.request)[resource]:
            if series.counts_pod or not of_pods:
                requested += asked * samples
            used += sums[resource]
    if not requested:
        return None
    return ResourceEfficiency(requested * scale, used * scale, max(0, requested - used) * scale, used / requested)


def _total(uses: Iterable[ResourceEfficiency | None]) -> ResourceEfficiency | None:
    """One workload's use beyond its request does not make up for what another leaves unused."""
    known = [use for use in uses if use]
    requested, used, unused = (sum(use[place] for use in known) for place in range(3))
    return ResourceEfficiency(requested, used, unused, 1 - unused / requested) if requested else None


def _covered(clusters: Iterable[Cluster], query: Query) -> tuple[int, int]:
    spans = [query.window.clip(*cluster.history) for cluster in clusters]
    return min((start_s for start_s, _ in spans), default=0), max((end_s for _, end_s in spans), default=0)


def _clusters(query: Query) -> list[Cluster]:
    return list(query.clusters().filter(first_s__lt=query.window.end_s, latest_s__gte=query.window.start_s))


def _hours(start_s: int, end_s: int, query: Query) -> int:
    """A snapshot on the hour touches the hour that it begins."""
    return end_s and (min(ceil(end_s + 1, HOUR), query.window.end_s) - floor(start_s, HOUR)) // HOUR


def efficiency(query: Query) -> Efficiency:
    """A workload's mean pod, as sampled, counts for as long as its pods ran.

    Counting samples would let a cluster that is read every five minutes outweigh one that is read daily.
    """
    query = replace(query, by=("workload", "workload_id"), shared=SEPARATE, overhead=SEPARATE)
    ran: dict[object, dict[int, ReportRow]] = defaultdict(dict)
    for row in rows(query):
        *values, identity = row.group.values
        row.group, row.field_names = row.group._replace(values=tuple(values)), WORKLOAD_FIELDS
        if identity:
            ran[row.fields["cluster"]][int(identity)] = row
    clusters, labelled, found = [one for one in _clusters(query) if one.name in ran], _labelled(query), []
    start_s, end_s = _covered(clusters, query)
    for cluster in clusters:
        own, parts = ran[cluster.name], defaultdict(list)
        hours: dict[int, int] = {}
        for reading in readings(cluster, *query.window.span, own, labelled):
            hours |= reading.hours(attrgetter("workload_id"))
            for part in reading.summed():
                parts[part.series.workload_id].append(part)
        only_a_moment = max(cluster.history.first_s, query.window.start_s) == cluster.latest_s
        for workload_id, row in own.items():
            if samples := sum(part.samples for part in parts[workload_id] if part.series.counts_pod):
                pods = samples if only_a_moment else row.spent.seconds / (end_s - start_s)
                uses = (_use(parts[workload_id], resource, pods / samples) for resource in (0, 1))
                found.append(WorkloadUse(row, hours[workload_id], *uses))
            elif row.hourly.seconds if only_a_moment else row.spent.seconds:
                found.append(WorkloadUse(row))
    found.sort(key=lambda one: (not one.hours, -one.unused_vcpus, one.row.group.values))
    totals = _total(one.cpu for one in found), _total(one.memory for one in found)
    return Efficiency(found, _hours(start_s, end_s, query), *totals)


def _by_step(reading: UsageRecords | None, steps: Iterable[tuple[int, int]]) -> dict[int, dict[str, Measured]]:
    parts = ((start_s, reading.between(start_s, end_s)) for start_s, end_s in steps if reading)
    return {start_s: part.measured(_BY_CONTAINER) for start_s, part in parts if part}


def named_workload(query: Query) -> Workload | None:
    """The one that the query's filters name, if the viewer may see it."""
    named = {field: query.filters[field][0] for field in WORKLOAD_FIELDS}
    found = Workload.objects.filter(cluster__name=named.pop("cluster"), **named).first()
    return found if found and visible_label_sets(query, found.id) != [] else None


def containers(query: Query, workload: Workload, step: str | None = None) -> list[ContainerUse]:
    """Those that were measured, the largest first. `query` must be filtered to the workload."""
    asked = workload.cluster, query.window.start_s, query.window.end_s, [workload.id], _labelled(query)
    if not (reading := next(readings(*asked), None)):
        return []
    fine = next(readings(*asked, by_hour=True), None) if step == "hour" else reading
    steps, summed, found = _by_step(fine, query.window.steps(step) if step else ()), reading.summed(), []
    for name, measured in reading.measured(_BY_CONTAINER).items():
        parts = [part for part in summed if part.series.container == name]
        _, latest = max((part.last_s, part.series.request) for part in parts)
        ratios = tuple(use.efficiency if (use := _use(parts, i, of_pods=False)) else None for i in (0, 1))
        own_steps = {start_s: each[name] for start_s, each in steps.items() if name in each}
        found.append(ContainerUse(name, measured, latest, ratios, own_steps))
    return sorted(found, key=lambda one: (-one.measured.mean.memory_bytes, one.name))
