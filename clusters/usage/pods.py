"""What each pod run was measured to use, summed by the hour. It tells a workload's replicas apart."""

from collections.abc import Iterable

import numpy as np
import zstandard

from clusters.models import Cluster
from clusters.models.usage import PodUsageHour
from clusters.usage.histograms import Numbers
from costboard.base import bulk
from costboard.base.clock import HOUR, floor

_STORED = np.dtype("<i8")
_ROWS = 4  # run ids, ascending; their samples; and the sums of those in millicores and in bytes
_stored = bulk.prepared(
    lambda cluster_id, hour_s: PodUsageHour.objects.filter(cluster=cluster_id, start_s=hour_s).values_list("data")
)


def _encode(table: Numbers) -> bytes:
    """Compressed by Zstandard: little-endian 64-bit integers, with their bytes in order of significance."""
    return zstandard.compress(table.astype(_STORED, order="C").view(np.uint8).reshape(-1, 8).T.tobytes(), 1)


def _decode(data: bytes | memoryview) -> Numbers:
    return np.frombuffer(zstandard.decompress(data), np.uint8).reshape(8, -1).T.copy().view(_STORED).reshape(_ROWS, -1)


def add(cluster: Cluster, at_s: int, used: Iterable[tuple[int, int, int]]) -> None:
    """Count a sample: each run's id, millicores and bytes."""
    ids, cpu, memory = np.fromiter(used, (np.int64, 3)).T
    if len(ids):
        hour_s = floor(at_s, HOUR)
        earlier = [_decode(data) for (data,) in _stored(cluster.id, hour_s)]
        table = np.hstack([*earlier, [ids, np.ones_like(ids), cpu, memory]])
        table = table[:, table[0].argsort(kind="stable")]
        firsts = np.flatnonzero(np.diff(table[0], prepend=-1))
        sums = np.vstack([table[0, firsts], np.add.reduceat(table[1:], firsts, axis=1)])
        row = cluster.id, hour_s, _encode(sums)
        bulk.insert(PodUsageHour, ("cluster_id", "start_s", "data"), [row], replace=("data",))


def summed(cluster: Cluster, start_s: int, end_s: int, run_ids: Numbers) -> list[list[float]]:
    """For each of the runs, in the hours that the window touches: its samples, and their millicores and bytes."""
    sums = np.zeros((_ROWS - 1, len(run_ids)))
    hours = PodUsageHour.objects.filter(cluster=cluster, start_s__gt=start_s - HOUR, start_s__lt=end_s)
    for table in map(_decode, hours.values_list("data", flat=True).iterator(8)):
        found = table.take(table[0].searchsorted(run_ids), axis=1, mode="clip")
        sums += found[1:] * (found[0] == run_ids)
    return list(sums.T.tolist())
