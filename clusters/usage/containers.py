"""Storing and reading what each container was measured to use. What has no sample is left out, never guessed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from django.db.models import Q

from clusters.kube.pod_specs import storable, to_resources
from clusters.kube.quantity import thousandths
from clusters.models import Cluster, Traits
from clusters.models.usage import OpenUsageHour, UsageSeries, WorkloadUsage
from clusters.records import ContainerRequests, Measured, PodTraits, Usage
from clusters.usage import pods
from clusters.usage.histograms import BIN, ID, RECORD, ContainerSeries, Groups, Numbers, UsageHistogram
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, ceil, floor
from costboard.base.digest import content_id, id_parts

_SERIES_ID = (
    *("workload_id", "label_set_id", "container", "cpu_millicores", "memory_bytes"),
    *("pod_cpu_millicores", "pod_memory_bytes", "counts_pod"),
)
_decode_traits = msgspec.json.Decoder(PodTraits).decode
_open_hours = bulk.prepared(
    lambda cluster_id: OpenUsageHour.objects.filter(cluster=cluster_id).values_list("start_s", *UsageHistogram._fields)
)


class Alike(NamedTuple):
    """The fields of a pod's run that its replicas share."""

    workload_id: int
    label_set_id: int
    traits_id: int
    cpu_millicores: int
    memory_bytes: int


_ByRun = dict[int, Mapping[str, Usage]]  # each pod's usage by container
Replicas = dict[tuple[int, ...], _ByRun]  # by `Alike`


def _request(container: ContainerRequests) -> Usage:
    held = container.in_force
    return _read_request(held.get("cpu"), held.get("memory"))


@lru_cache(maxsize=4096, typed=True)
def _read_request(cpu: str | None, memory: str | None) -> Usage:
    requested = storable(to_resources({"cpu": thousandths(cpu), "memory": thousandths(memory)}))
    return Usage(requested.cpu_millicores, requested.memory_bytes)


def _containers(traits_ids: list[int]) -> Iterator[tuple[int, dict[str, tuple[str, Usage]]]]:
    """By traits, the role and request of each container."""
    for traits_id, data in bulk.among(Traits.objects.values_list(), "id", traits_ids):
        yield traits_id, {one.name: (one.role, _request(one)) for one in _decode_traits(data).containers}


def _by_names(runs: _ByRun) -> dict[tuple[str, ...], _ByRun]:
    """By the containers that were measured, which are nearly always the same."""
    if len(each := set(map(tuple, runs.values()))) == 1:
        return {each.pop(): runs}
    found: dict[tuple[str, ...], _ByRun] = defaultdict(dict)
    for run_id, pod in runs.items():
        found[tuple(pod)][run_id] = pod
    return found


def _by_series(replicas: Replicas) -> dict[ContainerSeries, tuple[list[int], list[Usage]]]:
    """The runs, and what each used. A container that the pod's spec lacks, such as a debugger, is left out."""
    containers_of = dict(_containers(list({Alike(*key).traits_id for key in replicas})))
    found: dict[ContainerSeries, tuple[list[int], list[Usage]]] = {}
    for (workload_id, label_set_id, traits_id, cpu, memory), runs in replicas.items():
        containers = containers_of[traits_id]
        for names, alike in _by_names(runs).items():
            unmeasured = [asked for name, (role, asked) in containers.items() if role != "init" and name not in names]
            pod_cpu = max(0, cpu - sum(asked.cpu_millicores for asked in unmeasured))
            pod_memory = max(0, memory - sum(asked.memory_bytes for asked in unmeasured))
            for place, name in enumerate(name for name in containers if name in names):
                series = ContainerSeries(
                    workload_id, label_set_id, name, *containers[name][1], pod_cpu, pod_memory, not place
                )
                run_ids, used = found.setdefault(series, ([], []))
                run_ids += alike
                used += map(itemgetter(name), alike.values())
    return found


@lru_cache(maxsize=2**15)  # each sample has nearly the series of the last
def _series_id(series: ContainerSeries) -> int:
    return content_id(*id_parts(series, _SERIES_ID))


def open_hour(cluster: Cluster) -> tuple[int, UsageHistogram]:
    """The start and the tally of the hour that has the latest sample."""
    [(start_s, ids, records, bins)] = _open_hours(cluster.id) or [(0, b"", b"", b"")]
    return start_s, UsageHistogram(np.frombuffer(ids, ID), np.frombuffer(records, RECORD), np.frombuffer(bins, BIN))


def close_hour(cluster: Cluster, hour_s: int, hour: UsageHistogram) -> None:
    """Store the hour by workload, and add it to its day."""
    day_s = floor(hour_s, DAY)
    stored = WorkloadUsage.objects.filter(cluster=cluster, span_s=DAY, start_s=day_s)
    day = UsageHistogram.decode(list(stored.values_list("workload_id", "records", "bins")))
    day = day.where(np.isin(day.workload_ids, hour.workload_ids)).plus(hour).merged()
    rows = chain(
        ((cluster.id, HOUR, hour_s, *row) for row in hour.encode()),
        ((cluster.id, DAY, day_s, *row) for row in day.encode()),
    )
    columns = ("cluster_id", "span_s", "start_s", "workload_id", "records", "bins")
    bulk.insert(WorkloadUsage, columns, rows, replace=columns[-2:])


def add(cluster: Cluster, at_s: int, replicas: Replicas) -> None:
    """Count a sample, by container and by pod. Samples must come in order of time."""
    if not (used := _by_series(replicas)):
        return
    ids = np.array(list(map(_series_id, used)))
    hour_s, hour = open_hour(cluster)
    known = np.isin(ids, hour.records["series"]).tolist()
    new = ((i, cluster.id, *series) for i, series, stored in zip(ids.tolist(), used, known, strict=True) if not stored)
    bulk.insert(UsageSeries, ("id", "cluster_id", *ContainerSeries._fields), new, replace=())

    run_ids, samples = zip(*used.values(), strict=True)
    counts = list(map(len, samples))
    amounts = np.fromiter(chain.from_iterable(chain.from_iterable(samples)), np.int64).reshape(-1, 2)
    pod_sizes = [(1, *series.pod_request) if series.counts_pod else (0, 0, 0) for series in used]
    by_pod = [*np.array(pod_sizes).T.repeat(counts, axis=1), *amounts.T]
    pods.add(cluster, at_s, np.fromiter(chain.from_iterable(run_ids), np.int64), by_pod)
    tally = UsageHistogram.of(
        at_s, np.repeat([series.workload_id for series in used], counts), ids.repeat(counts), amounts
    )
    if hour_s == floor(at_s, HOUR):
        tally = hour.plus(tally)
    elif hour_s:
        close_hour(cluster, hour_s, hour)
    columns = ("cluster_id", "start_s", *UsageHistogram._fields)
    row = (cluster.id, floor(at_s, HOUR), *(part.tobytes() for part in tally.merged()))
    bulk.insert(OpenUsageHour, columns, [row], replace=columns[1:])


Key = TypeVar("Key", bound=Hashable)
_BATCH = 500  # workloads, which bounds the memory that a read takes


class Summed(NamedTuple):
    series: ContainerSeries
    samples: int
    last_s: int
    used: list[float]  # millicores and bytes, over all its samples


class UsageRecords(NamedTuple):
    """The records of some workloads, and their series."""

    tally: UsageHistogram
    series: list[ContainerSeries]
    places: Numbers  # of each record's series

    def _grouped(self, key: Callable[[ContainerSeries], Key]) -> tuple[list[Key], Groups]:
        numbered: dict[Key, int] = {}
        numbers = np.array([numbered.setdefault(key(series), len(numbered)) for series in self.series])
        return list(numbered), Groups(self.tally, numbers[self.places])

    def hours(self, key: Callable[[ContainerSeries], Key]) -> dict[Key, int]:
        keys, groups = self._grouped(key)
        return dict(zip(keys, groups.hours().tolist(), strict=True))

    def summed(self) -> list[Summed]:
        groups, records = Groups(self.tally, self.places), self.tally.records
        samples = groups.reduce(np.add, records["samples"].astype(np.int64))
        columns = samples, groups.reduce(np.maximum, records["last_s"]), groups.reduce(np.add, records["sums"])
        return list(map(Summed, self.series, *(column.tolist() for column in columns)))

    def measured(self, key: Callable[[ContainerSeries], Key]) -> dict[Key, Measured]:
        (keys, groups), records = self._grouped(key), self.tally.records
        samples = groups.reduce(np.add, records["samples"].astype(np.int64))
        asked = np.array([(one.cpu_millicores, one.memory_bytes) for one in self.series], float)[self.places]
        mean, request = (
            (groups.reduce(np.add, sums) / samples[:, None]).round().astype(np.int64)
            for sums in (records["sums"], asked * records["samples"][:, None])
        )
        times = groups.reduce(np.minimum, records["first_s"]), groups.reduce(np.maximum, records["last_s"])
        amounts = mean, groups.percentile(95), groups.reduce(np.maximum, records["peaks"]), request
        columns = [column.tolist() for column in (groups.hours(), *times, samples)]
        columns += [map(Usage._make, column.tolist()) for column in amounts]
        return dict(zip(keys, map(Measured, *columns), strict=True))

    def between(self, start_s: int, end_s: int) -> "UsageRecords | None":
        """The times must not cut through a record."""
        first_s = self.tally.records["first_s"]
        kept = (start_s <= first_s) & (first_s < end_s)
        if not kept.any():
            return None
        present, places = np.unique(self.places[kept], return_inverse=True)
        return UsageRecords(self.tally.where(kept), [self.series[place] for place in present.tolist()], places)


def _rows(start_s: int, end_s: int, open_s: int, by_hour: bool) -> Q:
    """Whole days where they fit. Times are listed, so that each row is found through the key."""
    first_s, last_s = ceil(start_s, DAY), ceil(open_s + 1, DAY) if end_s > open_s else floor(end_s, DAY)
    days = range(0) if by_hour else range(first_s, last_s, DAY)
    hours = (*range(start_s, first_s, HOUR), *range(last_s, end_s, HOUR)) if days else range(start_s, end_s, HOUR)
    return Q(span_s=DAY, start_s__in=days) | Q(span_s=HOUR, start_s__in=hours)


def readings(
    cluster: Cluster,
    start_s: int,
    end_s: int,
    workload_ids: Iterable[int] | None = None,
    labelled: Collection[tuple[int, int]] | None = None,
    by_hour: bool = False,
) -> Iterator[UsageRecords]:
    """The hours that the window touches. Each workload is in one reading.

    `labelled` keeps only these pairs of workload and label set. With `by_hour`, no record is longer than an hour.
    """
    open_s, latest = open_hour(cluster)
    first_day_s = floor(cluster.first_s or 0, DAY)  # whole, since retention keeps a day and not its hours
    start_s, end_s = floor(max(start_s, first_day_s), HOUR), min(ceil(end_s, HOUR), open_s + HOUR)
    if start_s >= end_s:
        return
    if workload_ids is None:
        workload_ids = UsageSeries.objects.filter(cluster=cluster).values_list("workload_id", flat=True).distinct()
    wanted = sorted(set(workload_ids))
    stored = WorkloadUsage.objects.filter(_rows(start_s, end_s, open_s, by_hour), cluster=cluster)
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        tally = UsageHistogram.decode(
            list(stored.filter(workload_id__in=batch).values_list("workload_id", "records", "bins"))
        )
        closed_meanwhile = (tally.records["last_s"] >= open_s).any()
        if open_s < end_s and not closed_meanwhile:
            tally = tally.plus(latest.where(np.isin(latest.workload_ids, batch)))
        rows = UsageSeries.objects.filter(workload__in=batch).values_list("id", *ContainerSeries._fields)
        known = {row[0]: ContainerSeries._make(row[1:]) for row in rows if labelled is None or row[1:3] in labelled}
        tally = tally.where(np.isin(tally.records["series"], np.array(list(known), np.int64)))
        if len(tally.records):
            ids, places = np.unique(tally.records["series"], return_inverse=True)
            yield UsageRecords(tally, [known[series_id] for series_id in ids.tolist()], places)
