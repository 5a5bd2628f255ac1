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
        self._rolled_up = {"detail": min(details), "merged": merged} if len(details) == 1 else None
        # The bill alone begins the first day, and only its hours tell which part that is.
        is_mixed = basis == "billed" and not cluster.hours_from_s
        self._mixed_day_s = floor(cluster.history.first_s, DAY) if is_mixed else None

    def _has_locations(self, start_s: int, span_s: int) -> bool:
        return span_s <= DAY and span_s != OPEN_DAY and (start_s, span_s) != (self._mixed_day_s, DAY)

    def _each(self, span_s: int, starts_s: Sequence[int], columns: Collection[str]) -> Iterator[Span]:
        own = {"cluster": self._cluster, "span_s": span_s}
        stored = costs.on_basis(Cost.objects.filter(**own), self._basis)
        rolled_up = costs.on_basis(DetailSheet.objects.filter(**own, **self._rolled_up or {}), self._basis)
        kept_from_s = self._kept_from_s if self._rolled_up and span_s >= DAY else None

        def read(rows: QuerySet[Any], chosen_s: Collection[int], *fields: str) -> dict[int, list[bytes]]:
            found = rows.filter(start_s__in=chosen_s).values_list("start_s", *fields) if chosen_s else ()
            return {start_s: values for start_s, *values in found}

        for first in range(0, len(starts_s), _AT_ONCE):
            ends_s = {start_s: _end_s(start_s, span_s) for start_s in starts_s[first : first + _AT_ONCE]}
            gone_s = [s for s, end_s in ends_s.items() if kept_from_s and end_s <= kept_from_s]
            named = read(rolled_up, [s for s in ends_s if kept_from_s is not None and s >= kept_from_s], "data")
            others_s = [s for s in ends_s.keys() - named.keys() - set(gone_s) if self._has_locations(s, span_s)]
            whole, located = read(stored, gone_s, "totals", "details"), read(stored, others_s, "locations")
            whole |= read(stored, [s for s, [data] in located.items() if not data], "totals", "details")
            for start_s, end_s in ends_s.items():
                if start_s in named:
                    yield Span(start_s, end_s, *Sheet.decode_named(named[start_s][0], columns))
                elif start_s in whole:  # its runs are deleted, or the first release stored it without locations
                    line_ids, amounts, _ = Sheet.decode(*whole[start_s])
                    yield Span(start_s, end_s, Sheet(line_ids * LOCATIONS, amounts), () if start_s in gone_s else None)
                elif start_s in located:
                    yield Span(start_s, end_s, Sheet.decode_locations(located[start_s][0], columns))
                elif span_s > DAY and start_s not in gone_s:
                    yield from self._each(DAY, range(start_s, end_s, DAY), columns)
                elif not self._has_locations(start_s, span_s) and stored.filter(start_s=start_s).exists():
                    yield from self._each(HOUR, range(start_s, end_s, HOUR), columns)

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
