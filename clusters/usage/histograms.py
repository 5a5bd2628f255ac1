"""Samples of usage, summed so that any two tallies can be merged and still give a percentile.

Sums and peaks are kept as they are. For the percentile, each sample is counted in a bin of a logarithmic scale.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clusters.records import Usage
from costboard.base.clock import DAY, HOUR

Numbers = NDArray[np.int64]
Stored = bytes | memoryview

ID = np.dtype("<i8")
# Pairs are millicores and bytes. Sums are floats because a year of a large workload's bytes overflows 64 bits.
RECORD = np.dtype(
    [
        ("series", ID),
        ("first_s", "<i8"),
        ("last_s", "<i8"),
        ("sums", "<f8", 2),
        ("peaks", "<i8", 2),
        ("samples", "<u4"),
        ("hours", "<u4"),  # a bit for each hour of the day that has a sample
        ("bins", "<u2"),  # how many of the tally's bins are this record's
    ]
)
BIN = np.dtype([("place", "<u2"), ("count", "<u4")])
_PLACES = 1024  # for CPU, and then as many for memory
_MOST = 2**50


def _tops() -> Iterator[int]:
    """Each is at most 5% above the least value in its bin. Stored bins depend on these."""
    top = 0
    while top < _MOST:
        yield top
        top = (top + 1) * 21 // 20
    yield top


_TOPS = np.fromiter(_tops(), np.int64)


class ContainerSeries(NamedTuple):
    """A change in any of these starts another series, so a sample stays with the labels and requests of its time."""

    workload_id: int
    label_set_id: int
    container: str
    cpu_millicores: int  # requested; 0 if not
    memory_bytes: int
    pod_cpu_millicores: int  # the pod's effective request, less that of any container without metrics
    pod_memory_bytes: int
    counts_pod: bool  # true of one container in each pod

    @property
    def request(self) -> Usage:
        return Usage(self.cpu_millicores, self.memory_bytes)

    @property
    def pod_request(self) -> Usage:
        return Usage(self.pod_cpu_millicores, self.pod_memory_bytes)


class UsageHistogram(NamedTuple):
    """A record holds the samples of one series in an hour, or in several hours of one day."""

    workload_ids: Numbers  # of each record
    records: NDArray[Any]
    bins: NDArray[Any]  # those of the first record, then those of the next

    @classmethod
    def of(cls, at_s: int, workload_ids: Numbers, series_ids: Numbers, used: Numbers) -> "UsageHistogram":
        """From one sample for each element. `used` has a column of millicores and one of bytes."""
        records, bins = np.zeros(len(used), RECORD), np.ones(used.size, BIN)
        records["series"], records["samples"], records["bins"] = series_ids, 1, 2
        records["first_s"] = records["last_s"] = at_s
        records["sums"] = records["peaks"] = used = used.clip(max=_MOST)
        records["hours"] = 1 << at_s % DAY // HOUR
        bins["place"] = (_TOPS.searchsorted(used.T).T + np.array([0, _PLACES])).ravel()  # like values search faster
        return cls(workload_ids, records, bins)

    @classmethod
    def decode(cls, rows: Sequence[tuple[int, Stored, Stored]]) -> "UsageHistogram":
        """From rows as `encode` gives them."""
        ids, records, bins = zip(*rows, strict=True) if rows else ((), (), ())
        workload_ids = np.array(ids, np.int64).repeat([len(stored) // RECORD.itemsize for stored in records])
        return cls(workload_ids, np.frombuffer(b"".join(records), RECORD), np.frombuffer(b"".join(bins), BIN))

    def encode(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Each workload's id, records and bins. The tally must be `merged`."""
        ids, firsts = np.unique(self.workload_ids, return_index=True)
        edges = np.append(firsts, len(self.records))
        bin_edges = np.append(0, self.records["bins"].cumsum(dtype=np.int64))[edges] * BIN.itemsize
        records, bins = self.records.tobytes(), self.bins.tobytes()
        cuts = zip(
            ids.tolist(), pairwise((edges * RECORD.itemsize).tolist()), pairwise(bin_edges.tolist()), strict=True
        )
        return ((workload_id, records[a:b], bins[c:d]) for workload_id, (a, b), (c, d) in cuts)

    def plus(self, other: "UsageHistogram") -> "UsageHistogram":
        pairs = zip(self, other, strict=True)  # joined as bytes, since numpy would copy records field by field
        return UsageHistogram._make(np.append(a.view(np.uint8), b.view(np.uint8)).view(a.dtype) for a, b in pairs)

    def where(self, kept: NDArray[np.bool]) -> "UsageHistogram":
        if kept.all():
            return self
        return UsageHistogram(self.workload_ids[kept], self.records[kept], self.bins[kept.repeat(self.records["bins"])])

    def merged(self) -> "UsageHistogram":
        """With one record for each series, in order of workload. All must be of one day."""
        if not len(self.records):
            return self
        ids = self.records["series"]
        starts = _starts(ids)  # a sample's records of one series lie together, and only the first need be sorted
        _, firsts, series = np.unique(ids[starts], return_index=True, return_inverse=True)
        firsts, series = starts[firsts], series.repeat(np.diff(starts, append=len(ids)))
        order = self.workload_ids[firsts].argsort(kind="stable")
        groups = Groups(self, order.argsort()[series])
        records = self.records[firsts[order]]
        for name, how in _MERGING.items():
            records[name] = groups.reduce(how, self.records[name])
        keys, counts = groups.histogram()
        bins = np.empty(len(keys), BIN)
        bins["place"], bins["count"] = keys % (2 * _PLACES), counts
        records["bins"] = np.bincount(keys // (2 * _PLACES))
        return UsageHistogram(self.workload_ids[firsts[order]], records, bins)


_MERGING: dict[str, np.ufunc] = {
    "first_s": np.minimum,
    "last_s": np.maximum,
    "sums": np.add,
    "peaks": np.maximum,
    "samples": np.add,
    "hours": np.bitwise_or,
}


class Groups:
    """The records of a tally that is not empty, each with the number of its group. No number is skipped."""

    def __init__(self, tally: UsageHistogram, numbers: Numbers) -> None:
        self.tally, self.numbers = tally, numbers
        self._order = numbers.argsort(kind="stable")
        self._starts = _starts(numbers[self._order])

    def reduce(self, how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each record, one for each group."""
        return np.asarray(how.reduceat(values.take(self._order, axis=0), self._starts))

    def histogram(self) -> tuple[Numbers, Numbers]:
        """Ascending keys, made of group and place, and their counts."""
        bins = self.tally.bins
        keys = (self.numbers * 2 * _PLACES).repeat(self.tally.records["bins"]) + bins["place"]
        # Sorting plain numbers is several times as fast as sorting one array by another.
        packed = np.sort(keys.view(np.uint64) << 32 | bins["count"])
        keys = (packed >> 32).view(np.int64)
        starts = _starts(keys)
        return keys[starts], np.add.reduceat((packed & 0xFFFFFFFF).view(np.int64), starts)

    def percentile(self, percent: int) -> Numbers:
        """Millicores and bytes that at least this share of each group's samples stay within."""
        keys, counts = self.histogram()
        running, starts = counts.cumsum(), _starts(keys // _PLACES)
        ranks = -(-np.add.reduceat(counts, starts) * percent // 100)
        found = running.searchsorted(running[starts] - counts[starts] + ranks)
        tops = _TOPS[keys[found] % _PLACES].reshape(-1, 2)
        return np.asarray(np.minimum(tops, self.reduce(np.maximum, self.tally.records["peaks"])))

    def hours(self) -> Numbers:
        """How many hours of each group have a sample."""
        records = self.tally.records
        days = records["first_s"] // DAY
        days -= days.min()
        masks = np.zeros((len(self._starts), days.max() + 1), np.uint32)
        np.bitwise_or.at(masks, (self.numbers, days), records["hours"])
        return np.asarray(np.bitwise_count(masks).sum(axis=1, dtype=np.int64))


def _starts(ascending: Numbers) -> Numbers:
    return np.append(0, np.flatnonzero(ascending[1:] != ascending[:-1]) + 1)
