"""A cluster's costs for one span of time, as columns of numbers.

A year of 10,000 workloads is four million rows to a database, and a few dozen array additions like this.
"""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np
import zstandard
from msgspec import json
from numpy.typing import NDArray

from costboard.base.errors import UserError
from costboard.ledger.calc.columns import COLUMNS, COMPONENTS, MOVED

Numbers = NDArray[np.int64]
Stored = bytes | memoryview
Names = Sequence[str | None]
_STORED = np.dtype("<i8")
LOCATIONS = 2**20  # a sheet by location names a row by its line's id times this, plus its location's id
AT_ONCE = 8  # sheets in memory: holding a year of them costs more in page faults than adding them up does
_FEW_ROWS, _SMALL_AT_ONCE = 250, 64  # smaller sheets are quicker to add end to end than one by one

# A stored sheet names its columns by these ids. An id is never changed or used again, and is below `_FORMAT_BIT`.
COLUMN_IDS = {
    "cpu": 0,
    "memory": 1,
    "gpu": 2,
    "storage": 3,
    "network": 4,
    "fees": 5,
    "moved_cpu": 6,
    "moved_memory": 7,
    "moved_gpu": 8,
    "moved_storage": 9,
    "moved_network": 10,
    "moved_fees": 11,
    "rounding": 12,
    "seconds": 13,
    "unpriced_seconds": 14,
    "millicore_seconds": 15,
    "mib_seconds": 16,
    "estimated": 17,
    "moved_estimated": 18,
    "billed": 19,
    "moved_billed": 20,
}
FORMAT = 0  # of the layout that `Sheet.encode` describes. A new column needs no new format
_FORMAT_BIT = 56
_BY_ID = sorted(COLUMN_IDS, key=COLUMN_IDS.__getitem__)


class SheetTotals(NamedTuple):
    """The little of a sheet that a trend needs."""

    line_ids: Numbers
    separate: Numbers
    shared: Numbers  # with idle shared

    @classmethod
    def decode(cls, totals: Stored) -> "SheetTotals":
        return cls(*np.frombuffer(totals, _STORED).reshape(3, -1))


class Sheet(NamedTuple):
    line_ids: Numbers  # ascending
    columns: Mapping[str, Numbers]  # of `COLUMNS`; one that is all zeros may be left out
    by_location: "Sheet | None" = None  # the same amounts, with each line divided by where it ran

    @classmethod
    def summing(cls, ids: Numbers, columns: Mapping[str, Numbers]) -> "Sheet":
        """From rows in any order, of which several may have one id."""
        if not (len(ids) and columns):
            return cls(ids[:0], {})
        ids = ids[order := ids.argsort(kind="stable")]
        firsts = np.flatnonzero(_is_new(ids))
        table = np.array(list(columns.values())).take(order, axis=1)
        if len(firsts) < len(ids):
            ids, table = ids[firsts], np.add.reduceat(table, firsts, axis=1)
        if not (used := table.any(axis=0)).all():
            ids, table = ids[used], table.compress(used, axis=1)
        return cls(ids, dict(zip(columns, table, strict=True)))

    @classmethod
    def of_locations(cls, by_location: "Sheet") -> "Sheet":
        return cls.summing(by_location.line_ids // LOCATIONS, by_location.columns)._replace(by_location=by_location)

    def column(self, *names: str) -> Numbers:
        """The sum of the named columns. It may be the sheet's own array."""
        first, *others = [self.columns[n] for n in names if n in self.columns] or [
            np.zeros(len(self.line_ids), np.int64)
        ]
        return sum(others, first)

    def at(self, line_ids: Numbers, *names: str) -> Numbers:
        """The same for the given lines, of which it need not have all."""
        places = self.line_ids.searchsorted(line_ids)
        has = np.append(self.line_ids, -1)[places] == line_ids
        return np.where(has, np.append(self.column(*names), 0)[places], 0)

    def only(self, chosen: NDArray[np.bool]) -> "Sheet":
        return Sheet(self.line_ids[chosen], {name: numbers[chosen] for name, numbers in self.columns.items()})

    def as_estimate(self, part: Fraction = Fraction(1)) -> "Sheet":
        """That part of every line, all of it marked as estimated unless it is billed."""
        if self.by_location:
            return Sheet.of_locations(self.by_location.as_estimate(part))

        def scaled(numbers: Numbers) -> Numbers:  # rounding the running sum keeps equal totals equal
            running = numbers.astype(object).cumsum() * part.numerator // part.denominator
            return np.array(np.diff(running, prepend=0), np.int64)

        columns = {name: scaled(self.column(name)) for name in COLUMNS}
        for own, moved in zip(COMPONENTS, MOVED, strict=True):
            columns[moved] = scaled(self.column(own, moved)) - columns[own]
        sheet = Sheet(self.line_ids, columns)
        columns |= {
            "estimated": sheet.column(*COMPONENTS) - columns["billed"],
            "moved_estimated": sheet.column(*MOVED) - columns["moved_billed"],
        }
        return sheet

    def less(self, part: "Sheet") -> "Sheet":
        """`part` has no other lines."""
        if self.by_location and part.by_location:
            return Sheet.of_locations(self.by_location.less(part.by_location))
        return Sheet(self.line_ids, {name: self.column(name) - part.at(self.line_ids, name) for name in COLUMNS})

    def without_zeros(self) -> "Sheet":
        bits = np.zeros(len(self.line_ids), np.int64)
        for numbers in self.columns.values():
            bits |= numbers
        kept = self if bits.all() else self.only(bits != 0)
        return kept._replace(by_location=self.by_location and self.by_location.without_zeros())

    def _details(self) -> bytes:
        kept = [name for name in _BY_ID if name in self.columns and np.count_nonzero(self.columns[name])]
        header = (FORMAT << _FORMAT_BIT) + sum(1 << COLUMN_IDS[name] for name in kept)
        return _stored([header], *(self.columns[name] for name in kept))

    def encode(self) -> tuple[bytes, bytes]:
        """Two runs of little-endian 64-bit integers: the `SheetTotals`, and the details.

        The first of the details has the format in its top byte, and below it a bit for the id of each column that
        follows, in order of id.
        """
        separate = self.column(*COMPONENTS)
        return _stored(self.line_ids, separate, separate + self.column(*MOVED)), self._details()

    def _rows(self) -> bytes:
        return _stored([len(self.line_ids)], self.line_ids) + self._details()

    def encode_by_location(self) -> bytes:
        """Compressed by Zstandard: the number of rows, their ids, and details as `encode` has them."""
        return compressed(self._rows())

    def encode_named(self, names: Names) -> bytes:
        """The same, after a JSON array of names, which follows the number of its bytes.

        A row has 0 for what is not kept, 1 for no name, or else 2 more than its name's place or its location's id.
        """
        return compressed(b"".join((_stored([len(listed := json.encode(names))]), listed, self._rows())))

    @classmethod
    def decode(cls, totals: Stored, details: Stored, locations: Stored = b"") -> "Sheet":
        by_location = cls.decode_locations(locations) if locations else None
        line_ids, numbers = SheetTotals.decode(totals).line_ids, np.frombuffer(details, _STORED)
        kept = _column_names(int(numbers[0]))
        return cls(line_ids, dict(zip(kept, numbers[1:].reshape(len(kept), len(line_ids)), strict=True)), by_location)

    @classmethod
    def _decode_rows(cls, stream: BinaryIO, wanted: Collection[str]) -> "Sheet":
        """What follows the last column that is wanted is not decompressed."""
        [rows] = _read(stream, 1)
        ids_and_header = _read(stream, rows + 1)
        kept = _column_names(int(ids_and_header[-1]))
        kept = kept[: max((place + 1 for place, name in enumerate(kept) if name in wanted), default=0)]
        table = _read(stream, len(kept) * rows).reshape(len(kept), rows)
        return cls(ids_and_header[:-1], dict(zip(kept, table, strict=True)))

    @classmethod
    def decode_locations(cls, locations: Stored, wanted: Collection[str] = COLUMNS) -> "Sheet":
        return cls._decode_rows(zstandard.ZstdDecompressor().stream_reader(locations), wanted)

    @classmethod
    def decode_named(cls, named: Stored, wanted: Collection[str] = COLUMNS) -> tuple["Sheet", Names]:
        stream = zstandard.ZstdDecompressor().stream_reader(named)
        names = json.decode(stream.read(int(_read(stream, 1)[0])))
        return cls._decode_rows(stream, wanted), names


def _read(stream: BinaryIO, count: int) -> Numbers:
    return np.frombuffer(stream.read(count * _STORED.itemsize), _STORED)


class _Compressing(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(1).compress  # making one takes longer than a small sheet does


_compressing = _Compressing()


def compressed(data: bytes) -> bytes:
    return _compressing.compress(data)


def _stored(*runs: Sequence[int] | Numbers) -> bytes:
    return np.concatenate(runs, dtype=_STORED).tobytes()


@cache
def _column_names(header: int) -> list[str]:
    stored_format, bits = divmod(header, 1 << _FORMAT_BIT)
    kept = [name for name in _BY_ID if bits >> COLUMN_IDS[name] & 1]
    if stored_format != FORMAT or len(kept) != bits.bit_count():
        raise UserError("These costs were stored by a later release of Costboard. Upgrade to read them.")
    return kept


def _is_new(ascending: Numbers) -> NDArray[np.bool]:
    new = np.ones(len(ascending), bool)
    new[1:] = ascending[1:] != ascending[:-1]
    return new


def union(each: Iterable[Numbers]) -> Numbers:
    """Of ascending ids, which are often the same. Merging them is many times as fast as `np.unique`."""
    different = [np.frombuffer(ids, np.int64) for ids in {ids.tobytes() for ids in each}]
    ids = np.sort(np.concatenate([np.zeros(0, np.int64), *different]), kind="stable")
    return ids[_is_new(ids)]


def _sum(parts: Sequence[Sheet]) -> Sheet:
    line_ids = union(part.line_ids for part in parts)
    places = line_ids.searchsorted(np.concatenate([line_ids[:0], *(part.line_ids for part in parts)]))
    sums: dict[str, Numbers] = {}
    for name in dict.fromkeys(chain.from_iterable(part.columns for part in parts)):
        each = [part.columns[name] if name in part.columns else part.column() for part in parts]
        np.add.at(sums.setdefault(name, np.zeros(len(line_ids), np.int64)), places, np.concatenate(each))
    located = [part.by_location for part in parts if part.by_location]
    return Sheet(line_ids, sums, _sum(located) if 0 < len(located) == len(parts) else None)


def _sum_alike(one: Sheet, other: Sheet) -> Sheet:
    columns = {**one.columns, **{name: one.columns.get(name, 0) + numbers for name, numbers in other.columns.items()}}
    by_location = add([one.by_location, other.by_location]) if one.by_location and other.by_location else None
    return Sheet(one.line_ids, columns, by_location)


def add(sheets: Iterable[Sheet]) -> Sheet:
    """The sum is known by location only if every part is."""
    by_lines: dict[object, Sheet] = {}  # a steady cluster's sheets have the same lines, which are quick to add
    for place, sheet in enumerate(sheets):
        is_small = len(sheet.line_ids) < _FEW_ROWS
        same = by_lines.get(key := place if is_small else sheet.line_ids.tobytes())
        by_lines[key] = _sum_alike(same, sheet) if same else sheet
        if len(by_lines) > (_SMALL_AT_ONCE if is_small else AT_ONCE):
            by_lines = {"so far": _sum(list(by_lines.values()))}
    parts = list(by_lines.values())
    return parts[0] if len(parts) == 1 else _sum(parts)
