"""Keeping weeks and months by location, and days, weeks and months by node and by container.

Reports give the same answers without these, but then divide every day of their window from its runs. The ledger
replaces a `Cost` row whenever it changes, and with it what was stored here.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np
from django.db.models import Q

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import costs
from costboard.ledger.calc import sheets
from costboard.ledger.calc.columns import LineKey
from costboard.ledger.calc.pieces import NONE
from costboard.ledger.calc.sheets import LOCATIONS, Sheet
from costboard.ledger.calc.spans import MONTH, WEEK
from costboard.ledger.detail_sheets import LOCATION, STORED_IN, UNLOCATED
from costboard.ledger.division import NOT_KEPT, Division
from costboard.ledger.models import Basis, Cost, Line, Period


def _encoded(cluster: Cluster, cost_id: int, bases: Basis, detail: str) -> bytes | None:
    stored = Cost.objects.filter(id=cost_id)
    lines = bulk.among(Line.objects.values_list("id", *LineKey._fields), "id", costs.lines_in(stored).tolist())
    ids, basis = {LineKey(*key): line_id for line_id, *key in lines}, str(next(iter(bases)).name).lower()
    names: dict[str | None, int] = defaultdict(count().__next__)

    def parts() -> Iterator[Sheet]:
        for (keys, columns), _, named in Division(cluster, basis, ids, [detail]).of(stored):
            if detail == LOCATION:
                numbers = np.where(keys[detail] == NOT_KEPT, UNLOCATED, keys[detail])
            else:
                numbers = np.array([*map(names.__getitem__, named[detail]), NOT_KEPT, NONE])[keys[detail]] - NOT_KEPT
            yield Sheet.summing(keys["line"] * LOCATIONS + numbers, columns)

    whole = sheets.add(parts())
    if len(names) - NOT_KEPT > LOCATIONS:
        return None
    return whole.encode_by_location() if detail == LOCATION else whole.encode_named(list(names))


def _missing(cluster: Cluster, detail: str) -> Q:
    if detail == LOCATION:
        return Q(span_s__in=(WEEK, MONTH), locations=b"")
    return Q(span_s__in=(DAY, WEEK, MONTH), start_s__gte=cluster.runs_from_s, **{STORED_IN[detail]: None})


def fill() -> None:
    """A cluster whose past days are being built is passed over, since each of those asks for this again."""
    for cluster in Cluster.objects.exclude(latest_s=None).defer("cursors"):
        unbuilt = Period.objects.filter(cluster=cluster, span_s=HOUR, stale=True)
        if unbuilt.filter(start_s__lt=floor(cluster.history.latest_s, DAY)).exists():
            continue
        for detail, field in STORED_IN.items():
            missing = Cost.objects.filter(_missing(cluster, detail), cluster=cluster).order_by("span_s", "-start_s")
            for cost_id, bits in list(missing.values_list("id", "basis")):
                if encoded := _encoded(cluster, cost_id, Basis(bits), detail):
                    Cost.objects.filter(id=cost_id).update(**{field: encoded})


def forget(cluster: Cluster, before_s: int) -> None:
    """The nodes and containers of runs that are deleted."""
    old = Cost.objects.filter(cluster=cluster, span_s__in=(DAY, WEEK, MONTH), start_s__lt=before_s)
    old.exclude(nodes=None, containers=None).update(nodes=None, containers=None)
