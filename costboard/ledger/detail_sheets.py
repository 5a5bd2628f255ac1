"""Finding the fewest stored sheets from which some of a cluster's costs can be told apart by a detail."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from django.db.models import QuerySet

from clusters.models import Cluster
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import costs
from costboard.ledger.calc import sheets
from costboard.ledger.calc.sheets import LOCATIONS, Names, Sheet
from costboard.ledger.calc.spans import OPEN_DAY, around
from costboard.ledger.models import Cost

LOCATION, NODE, POD, CONTAINER = "location", "node", "pod", "container"
STORED_IN = {LOCATION: "locations", NODE: "nodes", CONTAINER: "containers"}  # the fields of `Cost`
UNLOCATED = 0  # which is no location's id


class Span(NamedTuple):
    """The stored costs of a month, a week, a day, some hours of one day, or the run rate."""

    start_s: int
    end_s: int
    sheet: Sheet  # by location, unless it has names
    names: Names | None = None  # of the nodes or containers that it is already divided among

    def is_before(self, first_snapshot_s: int) -> bool:
        """Then only the bill tells of it, and not by zone, node or pod."""
        return 0 < self.end_s <= first_snapshot_s


def _end_s(start_s: int, span_s: int) -> int:
    return around(start_s, span_s)[1] if span_s > DAY else start_s + span_s


class DetailSheets:
    """Runs are divided a day at a time, so a week or a month is read as its days unless it has what is asked for."""

    def __init__(self, cluster: Cluster, basis: str, details: Collection[str]) -> None:
        self._cluster, self._basis = cluster, basis
        self._of_runs = set(details) != {LOCATION}
        self._divided_in = STORED_IN.get(*details) if self._of_runs and len(details) == 1 else None
        # The bill alone begins the first day, and only its hours tell which part that is.
        self._mixed_day_s = (
            floor(cluster.history.first_s, DAY) if basis == "billed" and not cluster.hours_from_s else None
        )

    def _is_read_whole(self, start_s: int, span_s: int) -> bool:
        if span_s > DAY:
            return not self._of_runs or _end_s(start_s, span_s) <= self._cluster.runs_from_s
        return span_s != OPEN_DAY and (start_s, span_s) != (self._mixed_day_s, DAY)

    def _each(self, span_s: int, starts_s: Sequence[int], columns: Collection[str]) -> Iterator[Span]:
        stored = costs.on_basis(Cost.objects.filter(cluster=self._cluster, span_s=span_s), self._basis)

        def read(field: str | None, chosen_s: list[int]) -> dict[int, bytes]:
            return dict(costs.read(stored.filter(start_s__in=chosen_s), "start_s", field)) if field and chosen_s else {}

        for first in range(0, len(starts_s), sheets.AT_ONCE):
            some_s = starts_s[first : first + sheets.AT_ONCE]
            divided = read(self._divided_in, [s for s in some_s if span_s >= DAY and s >= self._cluster.runs_from_s])
            located = read("locations", [s for s in some_s if not divided.get(s) and self._is_read_whole(s, span_s)])
            for start_s in some_s:
                end_s = _end_s(start_s, span_s)
                if divided.get(start_s):
                    yield Span(start_s, end_s, *Sheet.decode_named(divided[start_s], columns))
                elif located.get(start_s):
                    yield Span(start_s, end_s, Sheet.decode_locations(located[start_s], columns))
                elif span_s > DAY or not self._is_read_whole(start_s, span_s):
                    part_s = DAY if span_s > DAY else HOUR
                    yield from self._each(part_s, range(start_s, end_s, part_s), columns)
                elif start_s in located:  # the first release stored no locations
                    line_ids, amounts, _ = costs.summed(stored.filter(start_s=start_s), self._basis)
                    yield Span(start_s, end_s, Sheet(line_ids * LOCATIONS + UNLOCATED, amounts))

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
