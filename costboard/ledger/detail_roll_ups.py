"""Storing each past day, week and month by location, by node and by container.

Reports give the same answers without these, but then read every day of their window, and divide it from its runs.
Each is stored twice: line by line, and merged for the questions that tell no workloads apart. `costs.save` deletes them
when their costs change, and retention with the runs that they name.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from operator import attrgetter

import numpy as np
from django.db import transaction

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import costs
from costboard.ledger.calc import sheets
from costboard.ledger.calc.columns import OF_WORKLOAD, LineKey
from costboard.ledger.calc.pieces import NONE
from costboard.ledger.calc.sheets import LOCATIONS, Sheet
from costboard.ledger.calc.spans import MONTH, WEEK
from costboard.ledger.detail_sheets import CONTAINER, LOCATION, NODE
from costboard.ledger.division import NOT_KEPT, Division
from costboard.ledger.models import Basis, Cost, DetailSheet, Line, Period
from costboard.ledger.run_arrays import StoredLine

_alike = attrgetter(*(field for field in LineKey._fields if field not in OF_WORKLOAD))


def _merged(sheet: Sheet, lines: Sequence[StoredLine]) -> Sheet:
    """Of the lines that differ only in workload and labels, the first stands for all. They are in order of id."""
    firsts: dict[object, int] = {}
    ids = [line.id for line in lines]
    standing = np.array(list(map(firsts.setdefault, map(_alike, lines), ids)))
    line_ids, numbers = np.divmod(sheet.line_ids, LOCATIONS)
    return Sheet.summing(standing[np.searchsorted(ids, line_ids)] * LOCATIONS + numbers, sheet.columns)


def _roll_up(cluster: Cluster, cost: Cost, details: list[str]) -> None:
    stored = Cost.objects.filter(id=cost.id)
    rows = Line.objects.values_list("id", *LineKey._fields, named=True)
    lines = sorted(bulk.among(rows, "id", costs.lines_in(stored).tolist()))
    basis = str(next(iter(Basis(cost.basis))).name).lower()

    def parts(detail: str, names: dict[str | None, int]) -> Iterator[Sheet]:
        for (keys, columns), _, named in Division(cluster, basis, lines, [detail]).of(stored):
            numbers = keys[detail]
            if detail != LOCATION:
                numbers = np.array([*map(names.__getitem__, named[detail]), NOT_KEPT, NONE])[numbers]
            yield Sheet.summing(keys["line"] * LOCATIONS + numbers - NOT_KEPT, columns)

    found = []
    for detail in details if lines else ():
        names: dict[str | None, int] = defaultdict(count().__next__)
        sheet = sheets.add(parts(detail, names))
        if len(names) - NOT_KEPT <= LOCATIONS:
            found.append((detail, True, _merged(sheet, lines).encode_named(list(names))))
            if (detail, cost.span_s) != (LOCATION, DAY):  # which the `Cost` has
                found.append((detail, False, sheet.encode_named(list(names))))
    fields = ("cluster_id", "span_s", "start_s", "basis", "detail", "merged", "data")
    if not cluster.hours_from_s and Cluster.objects.filter(id=cluster.id, hours_from_s__gt=0).exists():
        cluster.refresh_from_db(fields=["hours_from_s", "runs_from_s"])
        return _roll_up(cluster, cost, details)  # the first day was read from hours that retention may have deleted
    with transaction.atomic():
        if stored.select_for_update().values_list("id"):  # or it has been built again meanwhile
            key = cluster.id, cost.span_s, cost.start_s, cost.basis
            bulk.insert(DetailSheet, fields, ((*key, *one) for one in found), replace=())


def fill() -> None:
    """A cluster whose past days are being built is passed over, and asks for this again when they are."""
    for cluster in Cluster.objects.exclude(latest_s=None).defer("cursors"):
        unbuilt = Period.objects.filter(cluster=cluster, span_s=HOUR, stale=True)
        if unbuilt.filter(start_s__lt=floor(cluster.history.latest_s, DAY)).exists():
            continue
        done = set(DetailSheet.objects.filter(cluster=cluster).values_list("span_s", "start_s", "basis", "detail"))
        past = Cost.objects.filter(cluster=cluster, span_s__in=(DAY, WEEK, MONTH)).only("span_s", "start_s", "basis")
        for cost in past.order_by("span_s", "-start_s"):
            wanted = [LOCATION, NODE, CONTAINER] if cost.start_s >= cluster.runs_from_s else [LOCATION]
            if missing := [one for one in wanted if (cost.span_s, cost.start_s, cost.basis, one) not in done]:
                _roll_up(cluster, cost, missing)
