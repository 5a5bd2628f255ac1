"""What each pod run was measured to use, summed by the hour. It tells a workload's replicas apart."""

from collections.abc import Sequence

import numpy as np
import zstandard

from clusters.models import Cluster
from clusters.models.usage import PodUsageHour
from clusters.usage.histograms import Numbers
from costboard.base import bulk
from costboard.base.clock import HOUR, floor

Floats = np.typing.NDArray[np.float64]
_STORED = np.dtype("<i8")
# Sums over an hour's samples. A stored table has a row of ascending run ids, and then one for each of these.
MEASURES = "samples", "cpu_requested", "memory_requested", "cpu_used", "memory_used"
_stored = bulk.prepared(
    lambda cluster_id, hour_s: PodUsageHour.objects.filter(cluster=cluster_id, start_s=hour_s).values_list("data")
)


def _encode(table: Numbers) -> bytes:
    """Little-endian 64-bit integers, compressed by Zstandard."""
    return zstandard.compress(table.astype(_STORED, copy=False).data, 1)


def _decode(data: bytes | memoryview) -> Numbers:
    return np.frombuffer(zstandard.decompress(data), _STORED).reshape(1 + len(MEASURES), -1)


def add(cluster: Cluster, at_s: int, run_ids: Numbers, measures: Sequence[Numbers]) -> None:
    """Add to the runs' `MEASURES`. A run may come several times."""
    hour_s = floor(at_s, HOUR)
    [earlier] = [_decode(data) for (data,) in _stored(cluster.id, hour_s)] or [np.zeros((1 + len(MEASURES), 0), int)]
    ids, places = np.unique(np.append(earlier[0], run_ids), return_inverse=True)
    table = np.zeros((len(earlier), len(ids)), np.int64)
    table[0] = ids
    of_earlier, of_new = np.split(places, [earlier.shape[1]])
    for sums, so_far, more in zip(table[1:], earlier[1:], measures, strict=True):
        sums[of_earlier] = so_far
        np.add.at(sums, of_new, more)
    row = cluster.id, hour_s, _encode(table)
    bulk.insert(PodUsageHour, ("cluster_id", "start_s", "data"), [row], replace=("data",))


def summed(cluster: Cluster, start_s: int, end_s: int, run_ids: Numbers) -> Floats:
    """The `MEASURES` of each run, in the hours that the window touches."""
    sums = np.zeros((len(MEASURES), len(run_ids)))
    hours = PodUsageHour.objects.filter(cluster=cluster, start_s__gt=start_s - HOUR, start_s__lt=end_s)
    for table in map(_decode, hours.values_list("data", flat=True).iterator(8)):
        found = table.take(table[0].searchsorted(run_ids), axis=1, mode="clip")
        sums += found[1:] * (found[0] == run_ids)
    return sums.T
