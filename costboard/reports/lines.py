"""The ledger's lines, with their value in each dimension as arrays for grouping.

A process keeps those that its latest questions needed, so its memory follows them and not all that ever ran.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

import msgspec
import numpy as np
from django.db.models import F, Sum, TextField
from django.db.models.functions import Cast

from clusters.kube.selectors import Party
from clusters.models import Cluster
from costboard.base import bulk
from costboard.ledger.calc.sheets import Numbers, Sheet
from costboard.ledger.models import Line
from costboard.reports.dimensions import LABEL
from costboard.teams.ownership import Labelled, LabelledWorkload, Ownership

Column = tuple[str, Ownership | None]  # the arguments of `Lines.coded`
BATCH = 20_000  # lines at a time, for the few questions that are about all of history
_MOST_SPARE = 50_000  # lines in memory that the question at hand does not need
_MOST_COLUMNS = 32
_CHECKSUM_MODULUS = 2**31
_FIELDS = ("id", "digest", "cluster_id", "type", "part", "node_group", "capacity_type", "workload_id", "label_set_id")
_NAMES = ("workload__namespace", "workload__kind", "workload__name")


class Described(NamedTuple):
    id: int = 0
    digest: int = 0
    cluster_id: int = 0
    type: str = ""
    part: str = ""
    node_group: str = ""
    capacity_type: str = ""
    workload_id: int | None = None
    label_set_id: int | None = None
    namespace: str | None = None
    kind: str | None = None
    name: str | None = None
    labels: Labelled | None = None


class Coded(NamedTuple):
    """Each line's value is `values[codes[position]]`."""

    codes: Numbers
    values: list[Any]

    def where(self, test: Callable[[Any], object]) -> "np.typing.NDArray[np.bool]":
        return np.array([bool(test(value)) for value in self.values]).take(self.codes)

    def renamed(self, rename: Callable[[Any], Hashable] | None = None) -> "Coded":
        """Values that become equal get one code."""
        numbered: dict[Hashable, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(numbered.__getitem__, map(rename, self.values) if rename else self.values), np.int64)
        return Coded(codes.take(self.codes), list(numbered))


class Lines:
    """Arrays go by a line's position in `described`. The first stands for any line that is not here, and is blank."""

    def __init__(self, cluster_names: dict[int, str], earlier: "Lines | None" = None, more: Iterable[Described] = ()):
        self.cluster_names = cluster_names
        self.described: list[Described] = [*(earlier.described if earlier else [Described()]), *more]
        self.size, self.ids = len(self.described), np.array([line.id for line in self.described])
        self._positions = np.zeros(self.ids.max() + 2, np.intp)  # whose untouched pages take no memory
        self._positions[self.ids] = np.arange(self.size)
        self._columns: dict[Column, Coded] = dict(earlier._columns) if earlier else {}

    def positions(self, line_ids: Numbers) -> Numbers:
        return self._positions.take(line_ids, mode="clip")

    def each(self, line_ids: Numbers) -> list[Described]:
        return [self.described[position] for position in self.positions(line_ids).tolist()]

    @cached_property
    def position_of(self) -> dict[tuple[int | None, int | None], int]:
        """Of one of the lines of each workload and label set."""
        return {(line.workload_id, line.label_set_id): position for position, line in enumerate(self.described)}

    def subject(self, line: Described) -> LabelledWorkload | None:
        if not (line.labels and line.name):
            return None
        return LabelledWorkload(
            self.cluster_names[line.cluster_id], line.namespace or "", line.kind or "", line.name, line.labels
        )

    def column(self, sheet: Sheet, *names: str) -> Numbers:
        """The sum of a sheet's columns, by position."""
        return sheet.at(self.ids, *names)

    def _value(self, line: Described, field: str, rules: Ownership | None) -> Hashable:
        if field == "cluster":
            return self.cluster_names.get(line.cluster_id)
        if field.startswith(LABEL):
            return line.labels and line.labels.value(field.removeprefix(LABEL))
        if rules is None:
            return getattr(line, field.replace("-", "_")) or None
        return (subject := self.subject(line)) and (rules.team if field == "team" else rules.is_shared)(subject)

    def coded(self, field: str, rules: Ownership | None = None) -> Coded:
        """`field` is a dimension's or one of `Described`, or with rules "team" or "shared". No value is code 0."""
        found = self._columns.get((field, rules)) or Coded(np.zeros(0, np.int64), [None])
        if len(found.codes) < self.size:
            numbered = {value: code for code, value in enumerate(found.values)}
            values = (self._value(line, field, rules) for line in self.described[len(found.codes) :])
            codes = np.r_[found.codes, [numbered.setdefault(value, len(numbered)) for value in values]]
            found = Coded(codes, list(numbered))
            self._columns = dict([*self._columns.items(), ((field, rules), found)][-_MOST_COLUMNS:])
        return found


def _describe(line_ids: Numbers, cluster_ids: Iterable[int]) -> Iterator[Described]:
    texts = [Cast(f"label_set__{part}", TextField()) for part in Labelled._fields]
    decode = lru_cache(maxsize=None)(msgspec.json.decode)  # many lines share their namespace's labels
    rows, clusters = Line.objects.values_list(*_FIELDS, *_NAMES, *texts), set(cluster_ids)
    for *row, pod, workload, namespace in bulk.among(rows, "id", line_ids.tolist()):
        line = Described._make((*row, pod and Labelled(*map(decode, (pod, workload, namespace)))))
        if line.cluster_id in clusters:
            yield line


class _Distinct(NamedTuple):
    """Of the lines up to an id."""

    stamp: object = None
    last_id: int = 0
    checksum: int = 0
    values: frozenset[tuple[Any, ...]] = frozenset()


_lock = RLock()  # so that requests which come together read the lines once
_kept: tuple[object, Lines] = (None, Lines({}))
_distinct: dict[tuple[Column, ...], _Distinct] = {}


# Changes whenever a cluster or a line comes or goes.
stamp = bulk.prepared(lambda: Cluster.objects.values_list("id", "name", "ledger_cursor__lines_stamp"))


def _still_stored(lines: Lines) -> bool:
    """A line never changes, but a restored backup can give its id to another."""
    digests = dict(bulk.among(Line.objects.values_list("id", "digest"), "id", lines.ids[1:].tolist()))
    return all(digests.get(line.id) == line.digest for line in lines.described[1:])


def covering(line_ids: Numbers) -> Lines:
    """These lines, and perhaps others. Call it after reading the sheets that refer to them."""
    global _kept
    with _lock:
        now, (then, lines) = stamp(), _kept
        names = {cluster_id: name for cluster_id, name, _ in now}
        if now != then and not (names == lines.cluster_names and _still_stored(lines)):
            lines = Lines(names)
        if (missing := lines.positions(line_ids) == 0).any():
            if lines.size - np.count_nonzero(~missing) > _MOST_SPARE:
                lines, missing = Lines(names), np.ones_like(missing)
            if more := list(_describe(line_ids[missing], names)):
                lines = Lines(names, lines, more)
        _kept = now, lines
        return lines


def all_if_held() -> Numbers | None:
    """The id of every line, if all are in memory. That spares finding out which a window has."""
    then, lines = _kept
    return lines.ids[1:] if then == (now := stamp()) and lines.size - 1 == _count(tuple(now)) else None


@lru_cache(maxsize=1)
def _count(_stamp: object) -> int:
    return Line.objects.count()


def ids_of_workloads(workload_ids: Iterable[int]) -> Numbers:
    return np.fromiter(bulk.among(Line.objects.values_list("id", flat=True), "workload", workload_ids), np.int64)


def teams_of(parties: Iterable[Party], rules: Ownership) -> dict[Party, str | None]:
    lines, wanted = covering(np.zeros(0, np.int64)), set(parties)
    if wanted - lines.position_of.keys():
        known = [lines.position_of[party] for party in wanted if party in lines.position_of]
        others = ids_of_workloads({workload_id for workload_id, _ in wanted - lines.position_of.keys()})
        lines = covering(np.union1d(lines.ids[known], others))
    teams = lines.coded("team", rules)
    return {party: teams.values[teams.codes[lines.position_of.get(party, 0)]] for party in wanted}


def _batches(after_id: int) -> Iterator[tuple[Lines, Numbers]]:
    """The lines after an id, with their positions."""
    later = Line.objects.order_by("id").values_list("id", flat=True)
    while ids := list(later.filter(id__gt=after_id)[:BATCH]):
        lines, after_id = covering(np.array(ids)), ids[-1]
        yield lines, lines.positions(np.array(ids))


def ever(*columns: Column) -> frozenset[tuple[Any, ...]]:
    """The combinations of values that any line has. Only the lines that are new since the last call are read."""
    with _lock:
        now, found = stamp(), _distinct.pop(columns, _Distinct())
        if found.stamp != now:
            earlier = Line.objects.filter(id__lte=found.last_id)
            if earlier.aggregate(s=Sum(F("digest") % _CHECKSUM_MODULUS, default=0))["s"] != found.checksum:
                found = _Distinct()
            _, last_id, checksum, values = found
            for lines, positions in _batches(last_id):
                each = [lines.coded(*column) for column in columns]
                in_turn = [[coded.values[code] for code in coded.codes[positions].tolist()] for coded in each]
                values |= set(zip(*in_turn, strict=True))
                checksum += sum(lines.described[position].digest % _CHECKSUM_MODULUS for position in positions.tolist())
                last_id = max(last_id, int(lines.ids[positions].max()))
            found = _Distinct(now, last_id, checksum, values)
        _distinct[columns] = found
        if len(_distinct) > _MOST_COLUMNS:
            del _distinct[next(iter(_distinct))]
        return found.values


def teams_ever(rules: Ownership) -> frozenset[tuple[int, str | None]]:
    """Each cluster's id, with each team that has had a cost in it."""
    return ever(("cluster_id", None), ("team", rules))
