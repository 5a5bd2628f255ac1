"""What an hour keeps so that its lines can later be divided among nodes and pods, without pricing it again.

Each pod's own cost would be too much to keep. Each node's is not, and with the runs it gives the pods'.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import zstandard
from msgspec import msgpack
from numpy.typing import NDArray

from costboard.ledger.calc.sheets import compressed

Floats = NDArray[np.float64]
Table = Mapping[str, NDArray[Any]]  # columns of equal length, by name. One that is all zeros may be left out
_STORED = np.dtype("<f8")
_decode = msgpack.Decoder(tuple[dict[str, bytes], dict[str, bytes], dict[str, bytes]]).decode


class HourSplit(NamedTuple):
    """Every table has an `id`. Columns that end in `/cpu`, `/memory` or `/gpu` are of that resource."""

    # By node run: its `location`, `seconds` and `unpriced_seconds`. For each resource, the resource-seconds that pods
    # `held`, that were `reserved`, and the `whole`; and its pool, under the name of the ledger's column.
    nodes: Table
    # By pod run: the resource-seconds that it `held` beyond its requests, on the `node` with that place in `nodes`.
    beyond: Table
    # By pod run, or 0, for what workloads have on no node: the ledger's columns, with the `line` and the `location`.
    elsewhere: Table

    def with_ids(self, line_ids: NDArray[np.int64], location_ids: NDArray[np.int64]) -> "HourSplit":
        """Until then, lines and locations go by their places in these."""
        ids = {"line": line_ids, "location": location_ids}
        return HourSplit._make(
            {name: ids[name][column.astype(int)] if name in ids else column for name, column in table.items()}
            for table in self
        )

    def encode(self, hours: int) -> Iterator[bytes]:
        """Each hour of tables that have an ascending `hour`, as `joined` gives them.

        Compressed by Zstandard: a MessagePack array of three maps, from a column's name to little-endian doubles.
        """

        def by_hour(table: Table) -> Iterator[dict[str, memoryview]]:
            columns = {name: np.ascontiguousarray(one, _STORED).data for name, one in table.items() if name != "hour"}
            for first, end in pairwise(np.searchsorted(table.get("hour", ()), range(hours + 1)).tolist()):
                yield {name: column[first:end] for name, column in columns.items()} if end > first else {}

        return (compressed(msgpack.encode(tables)) for tables in zip(*map(by_hour, self), strict=True))


def joined(stored: Iterable[bytes | memoryview]) -> HourSplit:
    """Several hours' tables end to end. Each gains `hour`, the place of a row's hour among those given."""
    hours = [_decode(zstandard.decompress(one)) for one in stored]
    tables = []
    for each in zip(*hours, strict=True):
        sizes = [len(table.get("id", b"")) for table in each]
        found: dict[str, Floats] = defaultdict(partial(np.zeros, sum(sizes) // _STORED.itemsize))
        for name in set().union(*each):
            parts = (table.get(name) or bytes(size) for table, size in zip(each, sizes, strict=True))
            found[name] = np.frombuffer(b"".join(parts), _STORED)
        found["hour"] = np.arange(len(each), dtype=float).repeat(np.array(sizes) // _STORED.itemsize)
        tables.append(found)
    return HourSplit._make(tables)
