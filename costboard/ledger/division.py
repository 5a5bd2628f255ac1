"""Reading a cluster's stored costs by location and, from its runs, by node, pod and container."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from numpy.typing import NDArray

from clusters.models import Cluster
from clusters.usage import container_shares
from costboard.base.clock import DAY, HOUR
from costboard.ledger import costs
from costboard.ledger.calc import hour_split
from costboard.ledger.calc.columns import COLUMNS
from costboard.ledger.calc.pieces import (
    MOST_SPANS,
    Hours,
    Pieces,
    among_containers,
    divided,
)
from costboard.ledger.calc.sheets import LOCATIONS, Names, Numbers
from costboard.ledger.calc.spans import OPEN_DAY, RUN_RATE
from costboard.ledger.detail_sheets import CONTAINER, LOCATION, UNLOCATED, DetailSheets, Span
from costboard.ledger.models import Cost, Split
from costboard.ledger.run_arrays import RunArrays, StoredLine, numbers

NOT_KEPT = -2  # in place of a location, a node, a pod or a container
_ROWS_AT_ONCE = 50_000


def _batches(spans: Iterator[Span]) -> Iterator[list[Span]]:
    """Of spans that follow each other without a gap. One that has names comes alone."""
    batch: list[Span] = []
    for span in spans:
        if span.names is not None:
            yield [span]
            continue
        if batch and (
            span.start_s != batch[-1].end_s
            or sum(len(one.sheet.line_ids) for one in batch) > _ROWS_AT_ONCE
            or len(batch) == MOST_SPANS
            or span.end_s - batch[0].start_s > MOST_SPANS * DAY
        ):
            yield batch
            batch = []
        batch.append(span)
    if batch:
        yield batch


def _cells(batch: Sequence[Span], is_wanted: NDArray[np.bool], wanted_columns: Collection[str]) -> Pieces:
    """`is_wanted` goes by a line's id, and ends in false."""
    each = [span.sheet for span in batch]
    ids = np.concatenate([sheet.line_ids for sheet in each])
    span = np.arange(len(each)).repeat([len(sheet.line_ids) for sheet in each])
    names = set().union(*(sheet.columns for sheet in each)).intersection(wanted_columns)
    columns = {name: np.concatenate([sheet.column(name) for sheet in each]) for name in names}
    cells = Pieces({"span": span, "line": (line := ids // LOCATIONS), LOCATION: ids - line * LOCATIONS}, columns)
    chosen = is_wanted.take(line, mode="clip")
    return cells if chosen.all() else cells.only(np.flatnonzero(chosen))


class Divided(NamedTuple):
    pieces: Pieces
    starts_s: Numbers  # of the spans
    names: Mapping[str, Names]  # of what each of the keys `node`, `pod` and `container` numbers


class Division:
    """Of one cluster's `lines`. It keeps the open day, and the runs it read last."""

    def __init__(
        self, cluster: Cluster, basis: str, lines: Sequence[StoredLine], details: Collection[str], merged: bool = False
    ) -> None:
        """With `merged`, a line's piece may hold the costs of others that differ only in workload and labels."""
        self.cluster, self._basis, self._lines, self._details = cluster, basis, lines, set(details)
        line_ids = numbers(line.id for line in lines)
        self._is_wanted = np.zeros(line_ids.max(initial=0) + 2, bool)
        self._is_wanted[line_ids] = True
        self._sheets = DetailSheets(cluster, basis, details, merged)
        self._runs: RunArrays | None = None
        self._open_day: dict[tuple[int, int], list[Divided]] = {}

    def _read(self, start_s: int, end_s: int) -> RunArrays:
        if not (self._runs and self._runs.start_s <= start_s and end_s <= self._runs.end_s):
            self._runs = RunArrays(self.cluster, start_s, end_s + HOUR, self._lines, self._details)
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
        from_s = numbers(at_s for at_s, _ in splits)
        spans_s, ends_s = (from_s, from_s + HOUR) if is_run_rate else (starts_s, ends_s)
        runs = self._read(int(from_s[0]), int(from_s[0] + 1 if is_run_rate else ends_s[-1]))
        (nodes, pods), lines = runs.held_at(from_s[0]) if is_run_rate else (runs.nodes, runs.pods), runs.lines
        hours = Hours(hour_split.joined(data for _, data in splits), from_s, spans_s, ends_s, nodes)
        weights = [requested := hours.requested(pods, lines), hours.beyond(pods, requested), hours.elsewhere(pods)]
        pieces = divided(cells, [*weights, hours.idle(lines.reserved, False), hours.idle(lines.usable, True)])
        names: dict[str, Names] = {"node": runs.node_names, "pod": runs.pod_names}
        if CONTAINER in self._details:
            pieces, names["container"] = self._among_containers(pieces, runs, spans_s - spans_s % DAY)
        is_kept = (from_s.searchsorted(spans_s) < from_s.searchsorted(ends_s))[pieces.keys["span"]]
        keys = {name: np.where(is_kept, pieces.keys[name], NOT_KEPT) for name in names}
        return Divided(pieces._replace(keys={**pieces.keys, **keys}), starts_s, names)

    def _among_containers(self, pieces: Pieces, runs: RunArrays, days_s: Numbers) -> tuple[Pieces, list[str | None]]:
        """Pods are alike that have the same containers and, for what they used beyond requests, workload and day."""
        has_gpus = pieces.columns.get("gpu", np.zeros_like(pieces.keys["pod"])) != 0
        pod, beyond = pieces.keys["pod"], pieces.keys["beyond"]
        traits_ids, workload_ids = (np.append(ids, 0)[pod] for ids in (runs.traits_ids, runs.workload_ids))
        numbered: dict[tuple[int, ...], int] = defaultdict(count().__next__)
        used_on_s = np.where(beyond, days_s[pieces.keys["span"]], 0)
        of_pieces = traits_ids, used_on_s, np.where(beyond, workload_ids, 0), has_gpus
        kinds = numbers(map(numbered.__getitem__, zip(*(one.tolist() for one in of_pieces), strict=True)))
        traits = container_shares.by_traits({traits_id for traits_id, *_ in numbered})
        used = [(day_s, workload_id) for i, day_s, workload_id, _ in numbered if day_s and len(traits[i].running) > 1]
        use = container_shares.daily_use(self.cluster, {day_s for day_s, _ in used}, {i for _, i in used})
        each = [
            traits[i].of(use.get((day_s, workload_id), {}), bool(gpus)) if day_s else traits[i].asked(bool(gpus))
            for i, day_s, workload_id, gpus in numbered
        ]
        counts, shares = numbers(map(len, each)), np.array([part for one in each for part in one.values()], float)
        pieces, rows = among_containers(pieces, (counts.cumsum() - counts)[kinds], counts[kinds], shares)
        return pieces._replace(keys={**pieces.keys, "container": rows}), [name for one in each for name in one]

    def _divided(self, cells: Pieces, batch: Sequence[Span]) -> Divided:
        starts_s, location = numbers(span.start_s for span in batch), cells.keys[LOCATION]
        if (names := batch[0].names) is not None:
            [detail] = self._details
            return Divided(cells._replace(keys={**cells.keys, detail: location + NOT_KEPT}), starts_s, {detail: names})
        found = Divided(cells, starts_s, {}) if self._details == {LOCATION} else self._among_runs(cells, batch)
        keys = dict(found.pieces.keys)
        keys[LOCATION] = np.where(keys[LOCATION] == UNLOCATED, NOT_KEPT, keys[LOCATION])
        if any(unwatched := [span.is_before(self.cluster.history.first_s) for span in batch]):
            of_bill = np.array(unwatched)[keys["span"]]
            keys |= {name: np.where(of_bill, NOT_KEPT, keys[name]) for name in (LOCATION, *found.names)}
        return found._replace(pieces=found.pieces._replace(keys=keys))

    def _each(self, listed: Sequence[tuple[int, int]], unit_s: int, columns: Collection[str]) -> Iterator[Divided]:
        for batch in _batches(self._sheets.of(listed, unit_s, columns)):
            if len((cells := _cells(batch, self._is_wanted, columns)).keys["span"]):
                yield self._divided(cells, batch)

    def of(self, stored: QuerySet[Cost], unit_s: int = DAY, columns: Collection[str] = COLUMNS) -> Iterator[Divided]:
        """Hours are added up to `unit_s`, which is a day or an hour. The pieces may have more than the `columns`."""
        listed = self._sheets.listed(stored)
        if unit_s == DAY and listed and listed[-1][1] == OPEN_DAY:
            yield from self._each(listed[:-1], unit_s, columns)
            if listed[-1] not in self._open_day:
                self._open_day = {listed[-1]: list(self._each(listed[-1:], unit_s, COLUMNS))}
            yield from self._open_day[listed[-1]]
        else:
            yield from self._each(listed, unit_s, columns)
