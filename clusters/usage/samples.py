"""Measured usage: the latest sample, and each pod-hour's mean excess over its request."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import msgspec

from clusters.models import Cluster, PodRun, UsageHour, UsageSample, Workload
from clusters.observation import SAMPLE_EVERY_S, Observation
from clusters.records import Usage
from clusters.usage import containers
from clusters.usage.excess import Excess, Over
from costboard.base import bulk
from costboard.base.clock import HOUR, MINUTE, floor

FRESH_FOR_S = 15 * MINUTE
_NO_EXCESS = Usage(0, 0)
_REQUESTS = ("id", "uid", "cpu_millicores", "memory_bytes")

_decode_hour = msgspec.json.Decoder(dict[int, Excess]).decode
_decode_sample = msgspec.json.Decoder(dict[str, Usage]).decode

_stored_hour = bulk.prepared(lambda i, at_s: UsageHour.objects.filter(cluster=i, start_s=at_s).values_list("data"))
_open_runs = bulk.prepared(
    lambda cluster_id: PodRun.objects.filter(cluster=cluster_id, end_s=None).values_list(
        "workload_id", "id", "uid", "name", "label_set_id", "traits_id", "cpu_millicores", "memory_bytes"
    )
)


def sample_due(cluster: Cluster, at_s: int) -> bool:
    return cluster.sampled_s is None or at_s - cluster.sampled_s >= SAMPLE_EVERY_S


def latest(cluster: Cluster) -> dict[str, Usage]:
    """Usage by pod UID as of the latest snapshot. Empty where it is not known."""
    if cluster.sampled_s is None or (cluster.latest_s or 0) - cluster.sampled_s > FRESH_FOR_S:
        return {}
    return _decode_sample(UsageSample.objects.get(cluster=cluster).data)


def beyond(used: Usage, cpu_millicores: int, memory_bytes: int) -> Usage:
    cpu, memory = used.cpu_millicores - cpu_millicores, used.memory_bytes - memory_bytes
    return Usage(cpu if cpu > 0 else 0, memory if memory > 0 else 0) if cpu > 0 or memory > 0 else _NO_EXCESS


def _excess_by_hour(cluster: Cluster, hours_s: Sequence[int]) -> Iterator[dict[int, Excess]]:
    """Each hour's in turn, by pod run. A whole day's would not fit in memory for the largest clusters."""
    stored = dict(UsageHour.objects.filter(cluster=cluster, start_s__in=hours_s).values_list("start_s", "data"))
    return (_only_excess(_decode_hour(stored.pop(hour_s, "{}"))) for hour_s in hours_s)


def mean_excess(cluster: Cluster, hours_s: Sequence[int]) -> Iterator[dict[int, Usage]]:
    return ({i: sums.mean() for i, sums in hour.items()} for hour in _excess_by_hour(cluster, hours_s))


def excess_by_run(cluster: Cluster, hours_s: Sequence[int]) -> dict[int, Over]:
    found: dict[int, Over] = defaultdict(Over)
    for hour in _excess_by_hour(cluster, hours_s):
        for run_id, sums in hour.items():
            found[run_id] = found[run_id].plus(sums)
    return dict(found)


def _hour(cluster: Cluster, hour_s: int) -> dict[int, Excess]:
    return next((_decode_hour(data) for (data,) in _stored_hour(cluster.id, hour_s)), {})


def _store(cluster: Cluster, hours_s: Iterable[int], sums: Mapping[int, Excess]) -> None:
    data = msgspec.json.encode(sums).decode()
    rows = ((cluster.id, hour_s, data) for hour_s in hours_s)
    bulk.insert(UsageHour, ("cluster_id", "start_s", "data"), rows, replace=("data",))


def _only_excess(sums: Mapping[int, Excess]) -> dict[int, Excess]:
    return {run_id: excess for run_id, excess in sums.items() if excess.cpu_millicores or excess.memory_bytes}


def carry_forward(cluster: Cluster, at_s: int) -> None:
    """Let the latest sample stand for the runs that have none of their own, in the hours that have ended since."""
    ended = range(floor(cluster.latest_s or at_s, HOUR), floor(at_s, HOUR), HOUR)
    if not (ended and (sample := latest(cluster))):
        return
    sampled, runs = _hour(cluster, ended[0]), PodRun.objects.filter(cluster=cluster).touching(ended[0], at_s)
    rows: Iterable[tuple[int, str, int, int]] = runs.values_list(*_REQUESTS)
    if len(ended) == 1:  # as a rule, and then few runs lack a sample
        lacking = set(runs.values_list("id", flat=True)) - sampled.keys()
        rows = bulk.among(PodRun.objects.values_list(*_REQUESTS), "id", lacking)
    sums: dict[int, Excess] = defaultdict(Excess)
    for run_id, uid, cpu_millicores, memory_bytes in rows:
        if uid in sample:
            sums[run_id].add(sample[uid], cpu_millicores, memory_bytes)
    _store(cluster, ended[:1], _only_excess(sums | sampled))
    _store(cluster, ended[1:], _only_excess(sums))


def add_sample(cluster: Cluster, seen: Observation) -> None:
    """Count the observation's usage towards its hour. Its runs must be stored already.

    Before the next sample is due, only pods that the latest one lacks are taken, such as another namespace's.
    """
    hour_s = floor(seen.at_s, HOUR)
    sums, sample = (
        defaultdict(Excess, _hour(cluster, hour_s)),
        {} if sample_due(cluster, seen.at_s) else latest(cluster),
    )
    replicas: containers.Replicas = defaultdict(dict)
    rows = _open_runs(cluster.id)
    workloads = Workload.objects.values_list("id", "namespace")  # a join would look one up for every pod
    namespace_of = dict(bulk.among(workloads, "id", set(map(itemgetter(0), rows))))
    for workload_id, run_id, uid, name, label_set_id, traits_id, cpu, memory in rows:
        if uid not in sample and (used := seen.usage.get(pod := (namespace_of[workload_id], name))):
            sample[uid] = used
            sums[run_id].add(used, cpu, memory)
            replicas[workload_id, label_set_id, traits_id, cpu, memory][run_id] = seen.container_usage.get(pod, {})
    containers.add(cluster, seen.at_s, replicas)
    _store(cluster, [hour_s], sums)
    bulk.insert(UsageSample, ("cluster_id", "data"), [(cluster.id, msgspec.json.encode(sample).decode())], ("data",))
