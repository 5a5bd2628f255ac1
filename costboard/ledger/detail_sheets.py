"""Finding the fewest stored sheets from which some of a cluster's costs can be told apart by a detail."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from django.db.models import QuerySet

from clusters.models import Cluster
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import costs
from costboard.ledger.calc import sheets
from costboard.ledger.calc.sheets import LOCATIONS, Names, Sheet
from costboard.ledger.calc.spans import OPEN_DAY, around
from costboard.ledger.models import Cost, DetailSheet

LOCATION, NODE, POD, CONTAINER = "location", "node", "pod", "container"
UNLOCATED = 0  # which is no location's id
_AT_ONCE = 32  # compressed sheets in memory
_ByStart = dict[int, list[bytes]]


class Span(NamedTuple):
    """The stored costs of a month, a week, a day, some hours of one day, or the run rate."""

    start_s: int
    end_s: int
    sheet: Sheet  # by location, unless it has names
    names: Names | None = None  # if it is a `DetailSheet`, or like one

    def is_before(self, first_snapshot_s: int) -> bool:
        """Then only the bill tells of it, and not by zone, node or pod."""
        return 0 < self.end_s <= first_snapshot_s


def _end_s(start_s: int, span_s: int) -> int:
    return around(start_s, span_s)[1] if span_s > DAY else start_s + span_s


class DetailSheets:
    """Runs are divided a day at a time, so a week or a month is read as its days unless it has a `DetailSheet`."""

    def __init__(self, cluster: Cluster, basis: str, details: Collection[str], merged: bool) -> None:
        self._cluster, self._basis = cluster, basis
        self._kept_from_s = 0 if LOCATION in details else cluster.runs_from_s
        self._rolled_up = {"detail": min(details), "merged": merged} if len(details) == 1 else {}
        # The bill alone begins the first day, and only its hours tell which part that is.
        is_mixed = basis == "billed" and not cluster.hours_from_s
        self._mixed_day_s = floor(cluster.history.first_s, DAY) if is_mixed else None

    def _has_locations(self, start_s: int, span_s: int) -> bool:
        return span_s <= DAY and span_s != OPEN_DAY and (start_s, span_s) != (self._mixed_day_s, DAY)

    def _read(self, model: Any, span_s: int, starts_s: Collection[int], *fields: str, **only: object) -> _ByStart:
        if not starts_s:
            return {}
        rows = model.objects.filter(cluster=self._cluster, span_s=span_s, start_s__in=starts_s, **only)
        found = costs.on_basis(rows, self._basis).values_list("start_s", *fields)
        return {start_s: values for start_s, *values in found}

    def _some(self, span_s: int, starts_s: Sequence[int], columns: Collection[str]) -> Iterator[Span]:
        """Each from its `DetailSheet`, else from its `Cost` by location, else from its days or its hours."""
        rolled_up, kept_from_s = self._rolled_up if span_s >= DAY else {}, self._kept_from_s
        ends_s = {start_s: _end_s(start_s, span_s) for start_s in starts_s}
        gone_s = {s for s in starts_s if rolled_up and ends_s[s] <= kept_from_s}  # retention has deleted their runs
        kept_s = [s for s in starts_s if rolled_up and s >= kept_from_s]
        named = self._read(DetailSheet, span_s, kept_s, "data", **rolled_up)
        others_s = [s for s in ends_s.keys() - named.keys() - gone_s if self._has_locations(s, span_s)]
        located = self._read(Cost, span_s, others_s, "locations")
        unlocated_s = {s for s, [data] in located.items() if not data}  # as the first release stored them
        whole = self._read(Cost, span_s, gone_s | unlocated_s, "totals", "details")
        for start_s, end_s in ends_s.items():
            if start_s in named:
                yield Span(start_s, end_s, *Sheet.decode_named(named[start_s][0], columns))
            elif start_s in whole:
                line_ids, amounts, _ = Sheet.decode(*whole[start_s])
                yield Span(start_s, end_s, Sheet(line_ids * LOCATIONS, amounts), () if start_s in gone_s else None)
            elif start_s in located:
                yield Span(start_s, end_s, Sheet.decode_locations(located[start_s][0], columns))
            elif span_s > DAY and start_s not in gone_s:
                yield from self._each(DAY, range(start_s, end_s, DAY), columns)
            elif not self._has_locations(start_s, span_s) and self._read(Cost, span_s, [start_s]):
                yield from self._each(HOUR, range(start_s, end_s, HOUR), columns)

    def _each(self, span_s: int, starts_s: Sequence[int], columns: Collection[str]) -> Iterator[Span]:
        for first in range(0, len(starts_s), _AT_ONCE):
            yield from self._some(span_s, starts_s[first : first + _AT_ONCE], columns)

    def listed(self, stored: QuerySet[Cost]) -> list[tuple[int, int]]:
        """The start and the span of each of the cluster's, in order."""
        own = costs.on_basis(stored.filter(cluster=self._cluster), self._basis)
        return sorted(own.values_list("start_s", "span_s"))

    def of(self, listed: Sequence[tuple[int, int]], unit_s: int, columns: Collection[str]) -> Iterator[Span]:
        """Hours are added up to `unit_s`, which is a day or an hour. A sheet may have more than the `columns`."""
        alike = ((span_s, [start_s for start_s, _ in rows]) for span_s, rows in groupby(listed, itemgetter(1)))
        each = (span for span_s, starts_s in alike for span in self._each(span_s, starts_s, columns))
        first_s = self._cluster.history.first_s
        for _, together in groupby(each, lambda span: (floor(span.start_s, unit_s), span.is_before(first_s))):
            yield reduce(lambda a, b: Span(a.start_s, b.end_s, sheets.add([a.sheet, b.sheet])), together)
