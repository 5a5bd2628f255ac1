"""Reading and writing the ledger's sheets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeVar

from django.db import connection
from django.db.models import QuerySet

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor
from costboard.base.digest import content_id
from costboard.ledger.calc import sheets
from costboard.ledger.calc.columns import LineKey, LocationKey
from costboard.ledger.calc.formats import line_parts
from costboard.ledger.calc.sheets import Numbers, Sheet, SheetTotals
from costboard.ledger.calc.spans import MONTH, OPEN_DAY, SET_ASIDE, WEEK, around
from costboard.ledger.models import Basis, Cost, DetailSheet, LedgerCursor, Line, Location, Period, Split

Part = TypeVar("Part")
Stored = TypeVar("Stored", Cost, DetailSheet, Split)


def on_basis(costs: QuerySet[Stored], basis: str) -> QuerySet[Stored]:
    wanted = Basis[basis.upper()].value
    return costs.filter(basis__in=[bits for bits in range(2 ** len(Basis)) if bits & wanted])


def _read(costs: QuerySet[Cost], *columns: str) -> Iterator[tuple[Any, ...]]:
    """One at a time, each sheet can take the memory of the last. A server would need a round trip for each."""
    return costs.values_list(*columns).iterator(1 if connection.vendor == "sqlite" else sheets.AT_ONCE)


def summed(costs: QuerySet[Cost], basis: str) -> Sheet:
    return sheets.add(Sheet.decode(*row) for row in _read(on_basis(costs, basis), "totals", "details"))


def each_total(costs: QuerySet[Cost], basis: str) -> Iterator[tuple[int, int, SheetTotals]]:
    """Each sheet's cluster, start and totals, read as they are asked for."""
    for cluster_id, start_s, totals in _read(on_basis(costs, basis), "cluster_id", "start_s", "totals"):
        yield cluster_id, start_s, SheetTotals.decode(totals)


def lines_in(costs: QuerySet[Cost]) -> Numbers:
    """The ids of the lines that the sheets have, on any basis."""
    return sheets.union(SheetTotals.decode(totals).line_ids for (totals,) in _read(costs, "totals"))


def location_ids(keys: Iterable[LocationKey]) -> dict[LocationKey, int]:
    """Stores those that are new."""
    wanted = set(keys)
    stored = Location.objects.filter(region__in={key.region for key in wanted}).values_list("id", *LocationKey._fields)
    known = {LocationKey(*fields): location_id for location_id, *fields in stored}
    bulk.insert(Location, LocationKey._fields, sorted(new := wanted - known.keys()), replace=())
    return location_ids(wanted) if new else known


def line_ids(cluster: Cluster, keys: Iterable[LineKey]) -> dict[LineKey, int]:
    """Stores the lines that are new."""
    digests = {key: content_id(cluster.id, *line_parts(key)) for key in keys}
    stored = Line.objects.values_list("digest", "id")
    known = dict(bulk.among(stored, "digest", digests.values()))
    if new := {digest: key for key, digest in digests.items() if digest not in known}:
        bulk.insert(Line, ("digest", "cluster_id", *LineKey._fields), ((d, cluster.id, *key) for d, key in new.items()))
        known |= (added := dict(bulk.among(stored, "digest", new)))
        for mark in (marks := LedgerCursor.objects.filter(cluster=cluster)):
            marks.update(lines_stamp=content_id(mark.lines_stamp, sorted(added.items())))
    return {key: known[digest] for key, digest in digests.items()}


def save(cluster: Cluster, span_s: int, by_start: Iterable[tuple[int, Mapping[Basis, Sheet]]]) -> None:
    key, replaced, rows = ("span_s", "start_s", "cluster_id"), [], []
    for start_s, by_bases in by_start:
        replaced.append((span_s, start_s, cluster.id))
        for bases, sheet in by_bases.items():
            if len(sheet.line_ids):
                locations = sheet.by_location.encode_by_location() if sheet.by_location else b""
                rows.append((span_s, start_s, cluster.id, int(bases), *sheet.encode(), locations))
    bulk.delete(Cost, key, replaced)
    bulk.delete(DetailSheet, key, replaced if span_s >= DAY else ())
    bulk.insert(Cost, (*key, "basis", "totals", "details", "locations"), rows)


def with_bases(costs: QuerySet[Cost]) -> list[tuple[Basis, Sheet]]:
    rows = costs.values_list("basis", "totals", "details", "locations")
    return [(Basis(bases), Sheet.decode(*stored)) for bases, *stored in rows]


def _by_bases(parts: Sequence[tuple[Basis, Part]]) -> dict[Basis, list[Part]]:
    """Bases that are summed from the same parts share one sum."""
    bases_of: dict[tuple[int, ...], Basis] = defaultdict(lambda: Basis(0))
    for basis in Basis:
        bases_of[tuple(place for place, (bases, _) in enumerate(parts) if basis in bases)] |= basis
    each = [part for _, part in parts]
    return {bases: [each[place] for place in places] for places, bases in bases_of.items()}


def add_by_basis(parts: Sequence[tuple[Basis, Sheet]]) -> dict[Basis, Sheet]:
    return {bases: sheets.add(each).without_zeros() for bases, each in _by_bases(parts).items()}


def _sum_again(cluster: Cluster, span_s: int, within: tuple[int, int], parts_s: int) -> None:
    start_s, end_s = within
    parts = Cost.objects.filter(cluster=cluster, span_s=parts_s, start_s__gte=start_s, start_s__lt=end_s)
    columns, sums = ("totals", "details", "locations") if span_s == DAY else ("totals", "details"), {}
    for bases, ids in _by_bases([(Basis(bits), i) for bits, i in parts.values_list("basis", "id")]).items():
        sums[bases] = sheets.add(Sheet.decode(*row) for row in _read(Cost.objects.filter(id__in=ids), *columns))
    save(cluster, span_s, [(start_s, sums)])


def roll_up_days(cluster: Cluster, at_s: int, spans_s: Iterable[int] = (WEEK, MONTH)) -> None:
    """Sum again the week and the month that hold a moment."""
    for span_s in spans_s:
        _sum_again(cluster, span_s, around(at_s, span_s), DAY)


def _added(parts: Iterable[tuple[Basis, Sheet]]) -> dict[Basis, Sheet]:
    costed = [(bases, sheet) for bases, sheet in parts if len(sheet.line_ids)]
    return {bases: sheets.add(each) for bases, each in _by_bases(costed).items()}


def _add_day(cluster: Cluster, day_s: int, day: Mapping[Basis, Sheet]) -> None:
    """To its week and its month, which lack it."""
    parts = [(bases, sheet._replace(by_location=None)) for bases, sheet in day.items()]
    for span_s in (WEEK, MONTH):
        start_s, _ = around(day_s, span_s)
        so_far = with_bases(Cost.objects.filter(cluster=cluster, span_s=span_s, start_s=start_s))
        save(cluster, span_s, [(start_s, _added(so_far + parts))])


def roll_up_hours(cluster: Cluster, day_s: int, hours: Mapping[int, Mapping[Basis, Sheet]] = {}) -> None:
    """Sum a day again. The open day stays apart, so that what a snapshot writes does not grow with the month.

    `hours` are the sheets of those that have just been stored.
    """
    is_open = day_s == floor(cluster.history.latest_s, DAY)
    was_closed, _ = Cost.objects.filter(cluster=cluster, span_s=DAY if is_open else OPEN_DAY, start_s=day_s).delete()
    if was_closed and is_open:
        DetailSheet.objects.filter(cluster=cluster, span_s=DAY, start_s=day_s).delete()
    if len(hours) == DAY // HOUR and not is_open:
        is_new = not Cost.objects.filter(cluster=cluster, span_s=DAY, start_s=day_s).exists()
        day = _added([part for by_bases in hours.values() for part in by_bases.items()])
        save(cluster, DAY, [(day_s, day)])
        if is_new:
            return _add_day(cluster, day_s, day)
    else:
        _sum_again(cluster, OPEN_DAY if is_open else DAY, (day_s, day_s + DAY), HOUR)
    if was_closed or not is_open:
        roll_up_days(cluster, day_s)


def mark_estimated(cluster: Cluster, day_s: int) -> None:
    stored = with_bases(Cost.objects.filter(cluster=cluster, span_s=DAY, start_s=day_s))
    save(cluster, DAY, [(day_s, {bases: sheet.as_estimate() for bases, sheet in stored})])
    roll_up_days(cluster, day_s)


def _counted_part(cluster: Cluster, day_s: int) -> Fraction:
    """Of the time that a day's costs were built for, the part that no other name of the cluster counts."""
    hours = Period.objects.filter(cluster=cluster, span_s=HOUR, start_s__gte=day_s, start_s__lt=day_s + DAY)
    built_s = sum(to_s - from_s for from_s, to_s in hours.values_list("from_s", "to_s"))
    counted_s = cluster.counted_s_on(day_s)
    return Fraction(counted_s, max(built_s, counted_s, 1))


def set_duplicates_aside(cluster: Cluster) -> None:
    """Frozen days cannot be built again. What another name counts is set aside, pro rata, and can return."""
    frozen = Cost.objects.filter(cluster=cluster, span_s__in=(DAY, SET_ASIDE), start_s__lt=cluster.runs_from_s)
    frozen = frozen.filter(start_s__gt=cluster.history.first_s - DAY)  # earlier days are the bill's, and are rebuilt
    affected = frozen if cluster.duplicated else frozen.filter(span_s=SET_ASIDE)
    for day_s in set(affected.values_list("start_s", flat=True)):
        whole, part = add_by_basis(with_bases(frozen.filter(start_s=day_s))), _counted_part(cluster, day_s)
        kept, aside = (whole, {}) if part else ({}, whole)
        if 0 < part < 1:
            kept = {bases: sheet.as_estimate(part) for bases, sheet in whole.items()}
            aside = {bases: sheet.less(kept[bases]) for bases, sheet in whole.items()}
        save(cluster, DAY, [(day_s, kept)])
        save(cluster, SET_ASIDE, [(day_s, aside)])
        roll_up_days(cluster, day_s)
