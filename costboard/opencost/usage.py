"""What an allocation requested and used. Samples are summed by workload, labels and container, and also by pod."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clusters.models import Cluster, PodRun
from clusters.usage import pods
from clusters.usage.containers import Summed, readings
from costboard.base import bulk
from costboard.ledger.calc.columns import OF_WORKLOAD, RowType
from costboard.reports.costs import LedgerReading, ReportRow
from costboard.reports.dimensions import NOT_KEPT
from costboard.reports.query import Query

OF_REPLICAS = OF_WORKLOAD  # since samples belong to the team that the labels named at the time
_Replicas = tuple[object, object]
_Place = tuple[str | None, str | None]  # a node and a pod, as far as the report has them
_ByPlace = Mapping[_Place, pods.Floats]  # `pods.MEASURES`
_NOTHING = np.zeros(len(pods.MEASURES))


class Use(NamedTuple):
    """Of the pods that were measured: millicore-seconds or byte-seconds."""

    cpu_requested: float
    cpu_used: float
    memory_requested: float
    memory_used: float


def _replicas(row: ReportRow) -> _Replicas:
    return row.fields["workload_id"], row.fields["label_set_id"]


def _place(row: ReportRow) -> _Place:
    return row.fields.get("node"), row.fields.get("pod")


def _has_pods(row: ReportRow) -> bool:
    return row.type == RowType.ALLOCATED and bool(row.spent.seconds and row.fields["workload_id"])


def _pod_samples(parts: Sequence[Summed]) -> int:
    return sum(part.samples for part in parts if part.series.counts_pod)


def _mean_pod(parts: Sequence[Summed], by_container: bool) -> dict[str | None, list[float]]:
    """In the order of `Use`: for each of its containers, or else under None for all of it."""
    found: dict[str | None, list[float]] = defaultdict(lambda: [0.0] * len(Use._fields))
    pod_samples = _pod_samples(parts)
    for series, samples, _, used in parts if pod_samples else ():
        sums = found[series.container if by_container else None]
        request = series.request if by_container else series.pod_request if series.counts_pod else (0, 0)
        for resource in (0, 1):
            sums[2 * resource] += request[resource] * samples / pod_samples
            sums[2 * resource + 1] += used[resource] / pod_samples
    return found


def _by_place(
    query: Query, cluster: Cluster, samples: Mapping[_Replicas, int], placed: Container[tuple[_Replicas, _Place]]
) -> dict[_Replicas, _ByPlace]:
    """For those replicas of which all the `samples` are still kept by pod. `placed` has the places in the report."""
    stored = PodRun.objects.filter(cluster=cluster).touching(*query.window.span)
    fields = stored.values_list("id", *OF_REPLICAS, "node_name", "name")
    runs = [run for run in bulk.among(fields, "workload", {i for i, _ in samples}) if run[1:3] in samples]
    each = pods.summed(cluster, *query.window.span, np.array([run[0] for run in runs], np.int64))
    sums: dict[_Replicas, dict[_Place, Any]] = defaultdict(lambda: defaultdict(int))
    for (_, workload_id, label_set_id, node, name), measures in zip(runs, each, strict=True):
        replicas, pod = (workload_id, label_set_id), name if "pod" in query.fields else None
        has_node = (replicas, (node, pod)) in placed  # a report gives none to a pod on Fargate, or on an unknown node
        sums[replicas][node if has_node else None, pod] += measures
    return {replicas: at for replicas, at in sums.items() if sum(one[0] for one in at.values()) >= samples[replicas]}


class Samples:
    """Of the query's window. `rows` are its report's, with `OF_REPLICAS`, and `wanted` are those that are shown."""

    def __init__(
        self, query: Query, clusters: Sequence[Cluster], rows: Sequence[ReportRow], wanted: Sequence[ReportRow]
    ) -> None:
        asked: dict[object, set[_Replicas]] = defaultdict(set)  # by cluster
        parts: dict[_Replicas, list[Summed]] = defaultdict(list)
        self._query, self._clusters, self._asked, self._parts = query, clusters, asked, parts
        for row in filter(_has_pods, wanted):
            asked[row.fields["cluster"]].add(_replicas(row))
        for cluster in (one for one in clusters if one.name in asked):
            own = asked[cluster.name]
            for reading in readings(cluster, *query.window.span, (workload_id for workload_id, _ in own), own):  # type: ignore[misc, arg-type]
                for part in reading.summed():
                    parts[part.series.workload_id, part.series.label_set_id].append(part)
        self._means: dict[_Replicas, dict[str | None, list[float]]] = {
            replicas: _mean_pod(summed, "container" in query.fields) for replicas, summed in parts.items()
        }
        self._seconds_at, self._seconds = Counter[tuple[_Replicas, _Place]](), Counter[_Replicas]()
        for row in filter(_has_pods, rows):
            if row.fields.get("container") != NOT_KEPT:
                self._seconds_at[_replicas(row), _place(row)] += row.spent.seconds
        if self._means and query.detail_filters:  # which hide the other replicas
            filters = {field: values for field, values in query.filters.items() if field not in query.details}
            rows = LedgerReading(replace(query, filters=filters)).rows(OF_REPLICAS)
        for row in filter(_has_pods, rows):
            self._seconds[_replicas(row)] += row.spent.seconds

    @cached_property
    def _sums_at(self) -> dict[_Replicas, _ByPlace]:
        found: dict[_Replicas, _ByPlace] = {}
        for cluster in (one for one in self._clusters if one.name in self._asked):
            samples = {one: _pod_samples(self._parts[one]) for one in self._asked[cluster.name] if one in self._parts}
            found |= _by_place(self._query, cluster, samples, self._seconds_at)
        return found

    def use(self, rows: Sequence[ReportRow]) -> Use | None:
        """Unknown without samples, and where they are only kept summed with those of a replica that the rows lack."""
        places: dict[tuple[_Replicas, str | None], set[_Place]] = defaultdict(set)
        for row in filter(_has_pods, rows):
            places[_replicas(row), row.fields.get("container")].add(_place(row))
        each = []
        for (replicas, container), held in places.items():
            if not (mean := self._means.get(replicas, {}).get(container)):
                continue
            if (seconds := sum(self._seconds_at[replicas, place] for place in held)) != self._seconds[replicas]:
                if container is not None or not (at := self._sums_at.get(replicas)):
                    return None
                samples, cpu, memory, cpu_used, memory_used = sum((at[one] for one in held if one in at), _NOTHING)
                if not samples:
                    continue
                mean = [float(amount / samples) for amount in (cpu, cpu_used, memory, memory_used)]
            each.append([amount * seconds for amount in mean])
        return Use(*map(sum, zip(*each, strict=True))) if each else None
