"""Reading a cluster's stored costs by location and, from its runs, by node, pod and container."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from itertools import count, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from django.db import connection
from django.db.models import QuerySet

from clusters.models import Cluster, NodeRun, PodRun
from clusters.records import FARGATE
from clusters.usage import container_shares
from costboard.base import memory
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import costs
from costboard.ledger.calc import hour_split, sheets
from costboard.ledger.calc.columns import RESERVED, USABLE, LineKey, RowType
from costboard.ledger.calc.pieces import (
    MOST_SPANS,
    NONE,
    Hours,
    LineIds,
    NodeRuns,
    Pieces,
    PodRuns,
    among_containers,
    divided,
)
from costboard.ledger.calc.sheets import LOCATIONS, Numbers, Sheet
from costboard.ledger.calc.spans import OPEN_DAY, RUN_RATE
from costboard.ledger.models import Cost, Split

NOT_KEPT = -2  # in place of a location, a node, a pod or a container
_ROWS_AT_ONCE = 50_000
_OPEN_S = 2**40
_OF_NODES = ("id", "name", "start_s", "end_s", "node_group", "capacity_type")
_OF_PODS = (
    *("id", "name", "node_name", "start_s", "end_s"),
    *("cpu_millicores", "memory_bytes", "traits", "workload", "label_set"),
)


class Span(NamedTuple):
    """The stored costs of some hours of one day, or of the run rate."""

    start_s: int
    end_s: int
    by_location: Sheet

    def is_before(self, first_snapshot_s: int) -> bool:
        """Then only the bill tells of it, and not by zone, node or pod."""
        return 0 < self.end_s <= first_snapshot_s


def _spans(stored: QuerySet[Cost], cluster: Cluster, basis: str, unit_s: int) -> Iterator[Span]:
    """Two days are read as their hours: the open one, which has no locations, and one that the bill alone begins."""
    first_s, listed = cluster.history.first_s, []
    mixed_day_s = floor(first_s, DAY) if basis == "billed" and not cluster.hours_from_s else None
    for start_s, span_s in costs.on_basis(stored.filter(cluster=cluster), basis).values_list("start_s", "span_s"):
        if span_s == OPEN_DAY or (start_s, span_s) == (mixed_day_s, DAY):
            listed += [(hour_s, HOUR) for hour_s in range(start_s, start_s + DAY, HOUR)]
        else:
            listed.append((start_s, span_s))

    def each() -> Iterator[Span]:
        for span_s, alike in groupby(sorted(listed), itemgetter(1)):
            for start_s, sheet in costs.by_location(cluster, basis, span_s, [start_s for start_s, _ in alike]):
                yield Span(start_s, start_s + span_s, sheet)

    for _, together in groupby(each(), lambda span: (floor(span.start_s, unit_s), span.is_before(first_s))):
        yield reduce(lambda a, b: Span(a.start_s, b.end_s, sheets.add([a.by_location, b.by_location])), together)


def _batches(spans: Iterator[Span]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    for span in spans:
        rows = sum(len(one.by_location.line_ids) for one in batch)
        if batch and (
            rows > _ROWS_AT_ONCE or len(batch) == MOST_SPANS or span.end_s - batch[0].start_s > MOST_SPANS * DAY
        ):
            yield batch
            batch = []
        batch.append(span)
    if batch:
        yield batch


def _cells(batch: Sequence[Span], is_wanted: Callable[[Numbers], Any]) -> Pieces:
    wanted = ((span.by_location, is_wanted(span.by_location.line_ids // LOCATIONS)) for span in batch)
    each = [sheet if chosen.all() else sheet.only(chosen) for sheet, chosen in wanted]
    line, location = np.divmod(np.concatenate([sheet.line_ids for sheet in each]), LOCATIONS)
    span = np.arange(len(each)).repeat([len(sheet.line_ids) for sheet in each])
    names = set().union(*(sheet.columns for sheet in each))
    columns = {name: np.concatenate([sheet.column(name) for sheet in each]) for name in names}
    return Pieces({"span": span, "line": line, "location": location}, columns)


def _columns(rows: QuerySet[Any], *names: str) -> list[Sequence[Any]]:
    """Past Django, whose conversions would take as long again."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.values_list(*names).query.sql_with_params())
        found = sorted(cursor.fetchall())
    memory.expect(len(found))
    return list(zip(*found, strict=True)) or [()] * len(names)


def _numbers(values: Any) -> Numbers:
    return np.fromiter(values, np.int64)


def _ends(ends_s: Sequence[int | None]) -> Numbers:
    return _numbers([_OPEN_S if end_s is None else end_s for end_s in ends_s])


class Runs:
    """The nodes of a stretch of time, and the pods of some workloads or of all."""

    def __init__(self, cluster: Cluster, start_s: int, end_s: int, workload_ids: Collection[int] | None) -> None:
        self.start_s, self.end_s = start_s, end_s
        self._groups: dict[tuple[str, str], int] = defaultdict(count().__next__)
        self._parties: dict[tuple[int, int], int] = defaultdict(count().__next__)
        nodes = NodeRun.objects.filter(cluster=cluster).touching(start_s, end_s).exclude(manager=FARGATE)
        ids, self.node_names, starts_s, ends_s, *group = _columns(nodes, *_OF_NODES)
        numbered = {name: number for number, name in enumerate(self.node_names)}
        groups = _numbers(map(self._groups.__getitem__, zip(*group, strict=True)))
        self.nodes = NodeRuns(
            _numbers(ids), _numbers(map(numbered.get, self.node_names)), _numbers(starts_s), _ends(ends_s), groups
        )

        own = PodRun.objects.filter(
            **{"cluster": cluster} if workload_ids is None else {"workload__in": [0, *workload_ids]}
        )
        ids, self.pod_names, on, starts_s, ends_s, cpu, memory, traits, *party = _columns(
            own.touching(start_s, end_s), *_OF_PODS
        )
        self.traits_ids, self.workload_ids = _numbers(traits), _numbers(party[0])
        on_node = _numbers([numbered.get(name, NONE) for name in on])
        parties = _numbers(map(self._parties.__getitem__, zip(*party, strict=True)))
        self.pods = PodRuns(
            _numbers(ids), on_node, _numbers(starts_s), _ends(ends_s), _numbers(cpu), _numbers(memory), parties
        )

    def line_ids(self, lines: Mapping[LineKey, int]) -> LineIds:
        reserved, usable = (
            _numbers(lines.get(LineKey(RowType.IDLE, part, None, None, *group), NONE) for group in self._groups)
            for part in (RESERVED, USABLE)
        )
        found = LineIds((_numbers(()), _numbers(())), reserved, usable)
        known = [
            (self._parties[party], self._groups[group], line_id)
            for line, line_id in lines.items()
            if (party := (line.workload_id or 0, line.label_set_id or 0)) in self._parties
            if not line.part and (group := (line.node_group, line.capacity_type)) in self._groups
        ]
        parties, groups, ids = np.array(sorted(known), np.int64).reshape(-1, 3).T
        return found._replace(allocated=(found.key(parties, groups), ids))


class Divided(NamedTuple):
    pieces: Pieces
    starts_s: Numbers  # of the spans
    names: Mapping[str, Sequence[str | None]]  # of what each of the keys `node`, `pod` and `container` numbers


class Division:
    """Of one cluster's `lines`, which come with their ids. It keeps the runs that it read last."""

    def __init__(
        self, cluster: Cluster, basis: str, lines: Mapping[LineKey, int], to_runs: bool, to_containers: bool
    ) -> None:
        self.cluster, self._basis, self._lines = cluster, basis, lines
        self._to_runs, self._to_containers = to_runs, to_containers
        self._line_ids = np.array(sorted(lines.values()))
        self._runs: Runs | None = None

    def _read(self, start_s: int, end_s: int) -> Runs:
        if not (self._runs and self._runs.start_s <= start_s and end_s <= self._runs.end_s):
            workload_ids = {line.workload_id for line in self._lines if line.workload_id}
            self._runs = Runs(self.cluster, start_s, end_s + HOUR, workload_ids if len(workload_ids) < 1000 else None)
        return self._runs

    def _among_runs(self, cells: Pieces, batch: Sequence[Span]) -> Divided:
        starts_s, ends_s = np.array([(span.start_s, span.end_s) for span in batch]).T
        stored = costs.on_basis(Split.objects.filter(cluster=self.cluster), self._basis).order_by("start_s")
        if is_run_rate := not ends_s[0]:
            stored = stored.filter(span_s=RUN_RATE)
        else:
            stored = stored.filter(
                span_s=HOUR, start_s__range=(max(starts_s[0], self.cluster.runs_from_s), ends_s[-1] - 1)
            )
        if not (
            splits := [
                (from_s or start_s, data) for start_s, from_s, data in stored.values_list("start_s", "from_s", "data")
            ]
        ):
            unknown = dict.fromkeys(("node", "pod", "container"), np.full_like(cells.keys["span"], NOT_KEPT))
            return Divided(cells._replace(keys={**cells.keys, **unknown}), starts_s, defaultdict(tuple))
        from_s = _numbers(at_s for at_s, _ in splits)
        spans_s, ends_s = (from_s, from_s + HOUR) if is_run_rate else (starts_s, ends_s)
        runs = self._read(int(from_s[0]), int(from_s[0] + 1 if is_run_rate else ends_s[-1]))
        nodes, pods, lines = runs.nodes, runs.pods, runs.line_ids(self._lines)
        if is_run_rate:
            nodes = nodes._replace(end_s=_held(nodes, from_s[0]))
            pods = pods._replace(end_s=_held(pods, from_s[0]))
        hours = Hours(hour_split.joined(data for _, data in splits), from_s, spans_s, ends_s, nodes)
        weights = [hours.requested(pods, lines), hours.beyond(pods, lines), hours.elsewhere(pods)]
        pieces = divided(cells, [*weights, hours.idle(lines.reserved, False), hours.idle(lines.usable, True)])
        names: dict[str, Sequence[str | None]] = {"node": runs.node_names, "pod": runs.pod_names}
        if self._to_containers:
            pieces, names["container"] = self._among_containers(pieces, runs, spans_s - spans_s % DAY)
        is_kept = (from_s.searchsorted(spans_s) < from_s.searchsorted(ends_s))[pieces.keys["span"]]
        keys = {name: np.where(is_kept, pieces.keys[name], NOT_KEPT) for name in names}
        return Divided(pieces._replace(keys={**pieces.keys, **keys}), starts_s, names)

    def _among_containers(self, pieces: Pieces, runs: Runs, days_s: Numbers) -> tuple[Pieces, list[str | None]]:
        """Pods are alike that have the same containers and, for what they used beyond requests, workload and day."""
        has_gpus = pieces.columns.get("gpu", np.zeros_like(pieces.keys["pod"])) != 0
        pod, beyond = pieces.keys["pod"], pieces.keys["beyond"]
        traits_ids, workload_ids = (np.append(ids, 0)[pod] for ids in (runs.traits_ids, runs.workload_ids))
        numbered: dict[tuple[int, ...], int] = defaultdict(count().__next__)
        used_on_s = np.where(beyond, days_s[pieces.keys["span"]], 0)
        of_pieces = traits_ids, used_on_s, np.where(beyond, workload_ids, 0), has_gpus
        kinds = _numbers(map(numbered.__getitem__, zip(*(one.tolist() for one in of_pieces), strict=True)))
        traits = container_shares.by_traits({traits_id for traits_id, *_ in numbered})
        used = [(day_s, workload_id) for i, day_s, workload_id, _ in numbered if day_s and len(traits[i].running) > 1]
        use = container_shares.daily_use(self.cluster, {day_s for day_s, _ in used}, {i for _, i in used})
        each = [
            traits[traits_id].of(use.get((day_s, workload_id), {}) if day_s else None, bool(gpus))
            for traits_id, day_s, workload_id, gpus in numbered
        ]
        counts, shares = _numbers(map(len, each)), np.array([part for one in each for part in one.values()], float)
        pieces, rows = among_containers(pieces, (counts.cumsum() - counts)[kinds], counts[kinds], shares)
        return pieces._replace(keys={**pieces.keys, "container": rows}), [name for one in each for name in one]

    def of(self, stored: QuerySet[Cost], unit_s: int = DAY) -> Iterator[Divided]:
        """`stored` has no span longer than `unit_s`, which is a day or an hour. Shorter ones are added up to it."""
        for batch in _batches(_spans(stored, self.cluster, self._basis, unit_s)):
            cells = _cells(batch, lambda line_ids: np.isin(line_ids, self._line_ids))
            if not len(cells.keys["span"]):
                continue
            found = Divided(cells, _numbers(span.start_s for span in batch), {})
            found = self._among_runs(cells, batch) if self._to_runs else found
            keys = dict(found.pieces.keys)
            keys["location"] = np.where(keys["location"] == costs.UNLOCATED, NOT_KEPT, keys["location"])
            if any(unwatched := [span.is_before(self.cluster.history.first_s) for span in batch]):
                of_bill = np.array(unwatched)[keys["span"]]
                keys |= {name: np.where(of_bill, NOT_KEPT, keys[name]) for name in ("location", *found.names)}
            yield found._replace(pieces=found.pieces._replace(keys=keys))


def _held(runs: NodeRuns | PodRuns, at_s: int) -> Numbers:
    """The ends of runs, if those that are open at a moment stay so and no other begins."""
    return np.where((runs.start_s <= at_s) & (runs.end_s > at_s), _OPEN_S, 0)
