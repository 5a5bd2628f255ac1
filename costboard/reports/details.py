"""Grouping and filtering by what is finer than the ledger's lines: location, node, pod and container."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from django.db.models import QuerySet

from clusters.models import Cluster, PodRun
from costboard.base.clock import DAY, HOUR, day_text, floor
from costboard.base.errors import UserError
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger.calc.columns import LineKey, LocationKey
from costboard.ledger.calc.sheets import Numbers, Sheet
from costboard.ledger.division import Divided, Division
from costboard.ledger.models import Cost, Location
from costboard.reports.coverage import coverage
from costboard.reports.dimensions import LOCATION, NOT_KEPT, OF_RUNS
from costboard.reports.grouping import Group, Grouping, combinations
from costboard.reports.lines import Coded, Described
from costboard.reports.query import BILLED, Query

MOST_PODS = 300_000  # in a report that has a row for each
_KEY_OF = attrgetter(*LineKey._fields)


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


def _check_size(query: Query, cluster: Cluster, lines: list[Described]) -> None:
    workload_ids = {line.workload_id for line in lines}
    pods = _pod_runs(query, cluster).filter(start_s__lt=query.window.end_s)
    if pods.count() > MOST_PODS and (
        len(workload_ids) > 1000 or pods.filter(workload__in=workload_ids).count() > MOST_PODS
    ):
        raise UserError(f"{cluster.name} had over {MOST_PODS:,} pods in that time. Shorten it, or add a filter.", "by")


class Details:
    """`groups` grows as costs are placed. They are the groups of the lines, with the details filled in."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping, self._query = grouping, (query := grouping.query)
        self.groups: dict[Group, int] = defaultdict(count().__next__)
        by_cluster = defaultdict(list)
        for position in np.flatnonzero(grouping.index >= 0).tolist():
            line = grouping.lines.described[position]
            by_cluster[line.cluster_id].append(line)
        self._numbered: dict[str, tuple[object, Coded]] = {}
        self._divisions = []
        for cluster in Cluster.objects.filter(id__in=by_cluster).defer("cursors"):
            lines = _narrowed(query, cluster, by_cluster[cluster.id])
            if "pod" in query.fields:
                _check_size(query, cluster, lines)
            ids = {LineKey._make(_KEY_OF(line)): line.id for line in lines}
            to_runs = any(field in OF_RUNS for field in query.details)
            self._divisions.append(Division(cluster, query.basis, ids, to_runs, "container" in query.details))

    def _coded(self, field: str, found: Divided, cluster: Cluster) -> Coded:
        """A piece's key is a place in a list of names, or one of the two places from its end."""
        if field in OF_RUNS:
            names, numbered = self._numbered.get(field, (None, None))
            if numbered is None or names is not found.names[field]:  # the run rate has the window's
                values = [*found.names[field], NOT_KEPT, None]
                numbered = Coded(np.arange(len(values)), values).renamed()
                self._numbered[field] = found.names[field], numbered
            return Coded(numbered.codes[found.pieces.keys[field]], numbered.values)
        ids, places = np.unique(found.pieces.keys["location"], return_inverse=True)
        rows = Location.objects.filter(id__in=ids.tolist()).values_list("id", *LocationKey._fields)
        known = {location_id: LocationKey(*fields) for location_id, *fields in rows}

        def value(location_id: int) -> str | None:
            where = known.get(location_id, LocationKey("", NOT_KEPT, "", NOT_KEPT))
            values = where.region or cluster.region, where.zone or where.zone_id, where.instance_type
            return values[LOCATION.index(field)] or None

        return Coded(places, ids.tolist()).renamed(value)

    def _place(self, found: Divided, cluster: Cluster) -> Placed:
        query, keys = self._query, found.pieces.keys
        coded = {field: self._coded(field, found, cluster) for field in query.details}
        passes = np.ones(len(keys["line"]), bool)
        for field in query.detail_filters:
            passes &= coded[field].where(lambda value, allowed=query.filters[field]: (value or "") in allowed)  # type: ignore[misc]
        chosen, of_lines = np.flatnonzero(passes), Coded(self._grouping.places(keys["line"]), self._grouping.groups)
        firsts, places = combinations([of_lines, *(coded[f] for f in query.fields if f in coded)], chosen)

        def of_firsts(column: Coded) -> list[Any]:
            return [column.values[code] for code in column.codes[chosen[firsts]].tolist()]

        types, values, apart = zip(*of_firsts(of_lines), strict=True) if len(chosen) else ((), (), ())
        each = zip(query.fields, zip(*values, strict=True), strict=False)
        filled = [of_firsts(coded[field]) if field in coded else column for field, column in each]
        groups = map(Group, types, zip(*filled, strict=True) if filled else repeat(()), apart)
        numbers = np.fromiter(map(self.groups.__getitem__, groups), np.int64)
        sheet = Sheet(keys["line"], found.pieces.columns).only(passes)
        return Placed(sheet, numbers[places], found.starts_s[keys["span"][chosen]])

    def placed(self, stored: QuerySet[Cost], unit_s: int = DAY) -> Iterator[Placed]:
        """`stored` has no span longer than `unit_s`."""
        for division in self._divisions:
            for found in division.of(stored, unit_s):
                yield self._place(found, division.cluster)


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
        if last_s := days.filter(locations=b"").order_by("-start_s").values_list("start_s", flat=True).first():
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
