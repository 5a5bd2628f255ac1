"""Grouping and filtering by what is finer than the ledger's lines: location, node, pod and container."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from django.db.models.functions import Length

from clusters.models import Cluster, PodRun
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, day_text, floor
from costboard.base.errors import UserError
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger import detail_sheets
from costboard.ledger.calc.columns import COLUMNS, LocationKey
from costboard.ledger.calc.pieces import NONE, place_in
from costboard.ledger.calc.sheets import Numbers, Sheet, union
from costboard.ledger.division import Divided, Division
from costboard.ledger.models import Cost, Location
from costboard.reports.coverage import coverage
from costboard.reports.dimensions import DETAILS, LOCATION, NOT_KEPT, OF_RUNS
from costboard.reports.grouping import Group, Grouping, Mask
from costboard.reports.lines import Described
from costboard.reports.query import BILLED, Query

MOST_PODS = 300_000  # in a report that has a row for each


class Placed(NamedTuple):
    """Pieces of lines, of which several may have one line's id."""

    sheet: Sheet
    places: Numbers  # among the groups
    starts_s: Numbers


def _pod_runs(query: Query, cluster: Cluster) -> QuerySet[PodRun]:
    """Those of the window and of the run rate that pass the filters on nodes and pods."""
    found = PodRun.objects.filter(cluster=cluster).touching(query.window.start_s, cluster.history.latest_s + 1)
    for field, column in (("node", "node_name"), ("pod", "name")):
        if (allowed := query.filters.get(field)) and not {"", NOT_KEPT} & set(allowed):
            found = found.filter(**{f"{column}__in": allowed})
    return found


def _narrowed(query: Query, cluster: Cluster, lines: list[Described]) -> list[Described]:
    """A question about a node or a pod needs only the lines of the workloads that it touches."""
    if not any(field in query.filters and not {"", NOT_KEPT} & set(query.filters[field]) for field in ("node", "pod")):
        return lines
    workload_ids = {None, *_pod_runs(query, cluster).values_list("workload_id", flat=True)}
    return [line for line in lines if line.workload_id in workload_ids]


def lines_behind(grouping: Grouping, groups: Collection[Group]) -> Mask:
    """Those that may have costs in the groups, which are by pod."""
    query, place = grouping.query, grouping.query.fields.index("pod")
    named = {name for group in groups if (name := group.values[place]) not in (None, NOT_KEPT)}
    pods = PodRun.objects.filter(cluster__in=query.clusters()).touching(*query.window.span)
    workload_ids = set(bulk.among(pods.values_list("workload_id", flat=True), "name", named))

    def of_line(group: Group) -> Group:
        pairs = zip(query.fields, group.values, strict=True)
        return group._replace(values=tuple(None if field in DETAILS else value for field, value in pairs))

    of_no_pod = {of_line(group) for group in groups if group.values[place] not in named}
    wholly = np.array([*(group in of_no_pod for group in grouping.groups), False])[grouping.index]
    return np.asarray(wholly | grouping.coded("workload_id").where(workload_ids.__contains__))


def _check_size(query: Query, cluster: Cluster, lines: list[Described]) -> None:
    workload_ids = {line.workload_id for line in lines}
    pods = _pod_runs(query, cluster).filter(start_s__lt=query.window.end_s)
    if pods.count() > MOST_PODS and (
        len(workload_ids) > 1000 or pods.filter(workload__in=workload_ids).count() > MOST_PODS
    ):
        raise UserError(f"{cluster.name} had over {MOST_PODS:,} pods in that time. Shorten it, or add a filter.", "by")


class _Pairs:
    """Numbers pairs of numbers as they come. `keys` has each pair in turn, with the first in its upper half."""

    def __init__(self) -> None:
        self.keys = self._order = self._ascending = np.zeros(0, np.int64)
        self._latest = np.zeros(1, np.int64)  # by the second of a pair, which mostly has the same first as last time

    def _looked_up(self, keys: Numbers) -> Numbers:
        places = place_in(self._ascending, keys)
        if places.min() == NONE:
            self.keys = np.append(self.keys, union([keys[places == NONE]]))
            self._order = self.keys.argsort(kind="stable")
            self._ascending = self.keys[self._order]
            places = self._ascending.searchsorted(keys)
        return self._order[places]

    def numbers(self, firsts: Numbers, seconds: Numbers) -> Numbers:
        keys, found = firsts << 32 | seconds, self._latest.take(seconds, mode="clip")
        if len(others := np.flatnonzero(self.keys[found] != keys) if len(self.keys) else np.arange(len(keys))):
            found[others] = self._looked_up(keys[others])
            if seconds.max() >= len(self._latest):
                self._latest = np.resize(self._latest, 2 * seconds.max())
            self._latest[seconds] = found
        return found


class Details:
    """Places costs in the groups of their lines, with the details filled in. Those groups grow as they are met."""

    def __init__(self, grouping: Grouping, of_lines: Mask | bool = True) -> None:
        self.grouping, self.query = grouping, (query := grouping.query)
        self._values: dict[str, dict[str | None, int]] = {f: defaultdict(count().__next__) for f in query.details}
        self._codes: dict[str, tuple[object, Numbers]] = {}
        self._pairs = {field: _Pairs() for field in query.details if field in query.fields}
        by_cluster = defaultdict(list)
        for position in np.flatnonzero((grouping.index >= 0) & of_lines).tolist():
            line = grouping.lines.described[position]
            by_cluster[line.cluster_id].append(line)
        details = {field if field in OF_RUNS else detail_sheets.LOCATION for field in query.details}
        self._divisions, merges = [], of_lines is True and grouping.merges_workloads
        for cluster in Cluster.objects.filter(id__in=by_cluster).defer("cursors"):
            lines = _narrowed(query, cluster, by_cluster[cluster.id])
            if "pod" in query.fields:
                _check_size(query, cluster, lines)
            is_merged = merges and len(lines) == len(by_cluster[cluster.id])
            self._divisions.append(Division(cluster, query.basis, lines, details, is_merged))

    def _numbered(self, field: str, found: Divided, cluster: Cluster) -> Numbers:
        """A piece's key is a place in a list of values, or one of the two places from its end.

        Its number is that of its value among all that the field has had, or `NONE` if a filter leaves it out.
        """
        keys = found.pieces.keys[field if field in OF_RUNS else detail_sheets.LOCATION]
        listed, codes = self._codes.get(field, (None, keys[:0]))
        source = found.names[field] if field in OF_RUNS else cluster
        if listed is not source or keys.max() >= len(codes) - 2:  # the run rate has the window's names
            values = [*found.names[field], NOT_KEPT, None] if field in OF_RUNS else _located(field, cluster)
            codes = np.fromiter(map(self._values[field].__getitem__, values), np.int64)
            if (allowed := self.query.filters.get(field)) is not None:
                codes[[(value or "") not in allowed for value in values]] = NONE
            self._codes[field] = source, codes
        return codes[keys]

    def _place(self, found: Divided, cluster: Cluster) -> Placed:
        pieces = found.pieces
        numbered = {field: self._numbered(field, found, cluster) for field in self.query.details}
        if self.query.detail_filters:
            chosen = np.flatnonzero(np.min(list(numbered.values()), axis=0) != NONE)
            pieces, numbered = pieces.only(chosen), {field: numbers[chosen] for field, numbers in numbered.items()}
        places = self.grouping.places(pieces.keys["line"])
        for field, pairs in self._pairs.items():
            places = pairs.numbers(places, numbered[field])
        return Placed(Sheet(pieces.keys["line"], pieces.columns), places, found.starts_s[pieces.keys["span"]])

    def placed(self, stored: QuerySet[Cost], unit_s: int = DAY, columns: Collection[str] = COLUMNS) -> Iterator[Placed]:
        """Hours are added up to `unit_s`, which is a day or an hour."""
        for division in self._divisions:
            for found in division.of(stored, unit_s, columns):
                yield self._place(found, division.cluster)

    def groups(self, first: int = 0) -> list[Group]:
        """By place, from the `first` on, of all that has been placed."""
        if not self._pairs:
            return self.grouping.groups[first:]
        places: Numbers | slice = slice(first, None)
        filled = {}
        for field, pairs in reversed(self._pairs.items()):
            places, codes = np.divmod(pairs.keys[places], 2**32)
            filled[field] = map(list(self._values[field]).__getitem__, codes.tolist())
        of_lines = list(map(self.grouping.groups.__getitem__, np.asarray(places).tolist()))
        types, values, apart = (list(map(itemgetter(n), of_lines)) for n in range(3))
        columns = (filled.get(field) or map(itemgetter(n), values) for n, field in enumerate(self.query.fields))
        return list(map(Group._make, zip(types, zip(*columns, strict=True), apart, strict=True)))


def _located(field: str, cluster: Cluster) -> list[str | None]:
    """By a location's id, and then for what is not kept and for none."""
    known = {i: LocationKey(*fields) for i, *fields in Location.objects.values_list("id", *LocationKey._fields)}

    def value(location_id: int) -> str | None:
        where = known.get(location_id, LocationKey("", NOT_KEPT, "", NOT_KEPT))
        values = where.region or cluster.region, where.zone or where.zone_id, where.instance_type
        return values[LOCATION.index(field)] or None

    return list(map(value, range(max(known, default=0) + 3)))


def _begun_by_the_bill(query: Query) -> dict[str, int]:
    """The first snapshot of each cluster that has earlier costs in the window."""
    start_s, end_s = query.window.span
    watched = coverage(query.clusters(), query.window, BILLED).watched if query.basis == BILLED else []
    return {
        one.cluster.name: one.first_s
        for one in watched
        if one.billed_history_s(start_s, min(end_s, floor(one.first_s, HOUR)))
    }


def not_kept(query: Query, fields: list[str]) -> list[CostWarning]:
    """For those of the fields that some of the window's costs cannot be told apart by."""
    found, (start_s, end_s) = [], query.window.span

    def since(by_cluster: dict[str, int]) -> str:
        return "from " + listing([f"{day_text(from_s)} in {name}" for name, from_s in by_cluster.items()])

    if asked := [field for field in fields if field in OF_RUNS]:
        pruned = query.clusters().filter(runs_from_s__gt=start_s, first_s__lt=end_s)
        if from_s := _begun_by_the_bill(query) | dict(pruned.values_list("name", "runs_from_s")):
            found.append((asked, since(from_s)))
    if asked := [field for field in fields if field in LOCATION[1:]]:
        days = Cost.objects.filter(cluster__in=query.clusters(), span_s=DAY, start_s__range=(start_s, end_s - 1))
        if last_s := max(
            days.alias(size=Length("locations")).filter(size=0).values_list("start_s", flat=True), default=0
        ):
            found.append((asked, f"after {day_text(last_s)}"))
        elif from_s := _begun_by_the_bill(query):
            found.append((asked, since(from_s)))
    return [
        CostWarning(
            WarningCode.RUNS_NOT_KEPT,
            f"Costs by {listing(asked).replace('-', ' ')} are known only {when}. Earlier ones "
            + ("are left out." if set(asked) & query.filters.keys() else f"are in the rows marked {NOT_KEPT}."),
        )
        for asked, when in found
    ]
