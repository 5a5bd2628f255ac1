"""How far the ledger has caught up with snapshots, prices and commitments, and refusing what would be half-built."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, QuerySet, Subquery

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import HOUR, MINUTE, floor, now_s
from costboard.base.errors import UserError
from costboard.ledger.build import assumptions_of
from costboard.ledger.models import LedgerCursor, Period
from costboard.ledger.payers import has_bill
from costboard.reports.coverage import Coverage
from costboard.reports.window import Window
from pricing.models import PriceVersion

_IN_PROGRESS_S = HOUR + 10 * MINUTE
_REOPENED_BY_A_SNAPSHOT = 2  # hours: the one in which the snapshot before it fell, and the one before that


class NotBuiltError(UserError):
    """The caller should wait and ask again."""

    status = HTTPStatus.SERVICE_UNAVAILABLE  # a 202 would pass for the file that was asked for
    headers = {"Retry-After": "10"}

    def __init__(self, what: str) -> None:
        super().__init__(f"Costboard is still working on {what}. Ask again when that is done.")
        self.what = what


class Backlog(NamedTuple):
    """What the ledger has yet to do within a window."""

    from_s: int  # the first hour that waits
    is_rebuild: bool  # figures that were already given will change; otherwise only new snapshots wait


class _Cursor(NamedTuple):
    """Of a `LedgerCursor`."""

    cluster_id: int
    latest_s: int
    cluster_revision: int
    assumptions: int
    price_version: int
    latest_version: int | None  # of the prices

    def lags(self, cluster: Cluster) -> bool:
        """Something changed that any hour may depend on, and no worker has yet found out which do."""
        return self.assumptions != assumptions_of(cluster) or self.price_version != (self.latest_version or 0)


@bulk.prepared
def _begun() -> QuerySet[LedgerCursor, Any]:
    cursors = LedgerCursor.objects.annotate(latest_version=Subquery(PriceVersion.objects.values("number")[:1]))
    return cursors.exclude(latest_s=None).values_list(*_Cursor._fields)


_any_stale = bulk.prepared(lambda: Period.objects.filter(stale=True).values_list("id")[:1])


def _marks(clusters: Iterable[Cluster]) -> dict[int, _Cursor]:
    """Of those that the ledger has begun on."""
    ids = {cluster.id for cluster in clusters}
    return {mark.cluster_id: mark for mark in map(_Cursor._make, _begun()) if mark.cluster_id in ids}


def backlog(clusters: Iterable[Cluster], window: Window) -> Backlog | None:
    """The ledger's cursors are read first: a worker moves one on in the transaction that marks its hours as stale."""
    billed = has_bill()  # which has costs from before the first snapshot
    clusters = [cluster for cluster in clusters if billed or cluster.history.first_s < window.end_s]
    marks, found = _marks(clusters), []
    for cluster in clusters:
        first_s, latest_s = cluster.history
        if latest_s < window.start_s:
            continue
        if not (mark := marks.get(cluster.id)):
            found.append(Backlog(first_s, is_rebuild=False))
        elif mark.lags(cluster):
            found.append(Backlog(first_s, is_rebuild=True))
        elif mark.cluster_revision < cluster.revision and mark.latest_s <= window.end_s:
            found.append(Backlog(mark.latest_s, is_rebuild=False))
    stale = Period.objects.filter(
        cluster__in=clusters, span_s=HOUR, stale=True, start_s__gte=window.start_s, start_s__lt=window.end_s
    )
    by_cluster = stale.values("cluster").annotate(first_s=Min("start_s"), reopened=Count("id", filter=Q(to_s__gt=0)))
    found += [Backlog(one["first_s"], one["reopened"] > _REOPENED_BY_A_SNAPSHOT) for one in by_cluster]
    if not found:
        return None
    from_s = floor(min(one.from_s for one in found), HOUR)
    return Backlog(max(from_s, window.start_s), any(one.is_rebuild for one in found))


def unbuilt_hours(covered: Coverage, window: Window) -> int:
    """Cluster-hours that wait for the ledger. The hour in progress does so after every snapshot, which is no news."""
    clusters = {one.cluster.id: one.cluster for one in covered.watched}
    taken_in = {i: mark.latest_s for i, mark in _marks(clusters.values()).items() if not mark.lags(clusters[i])}
    before_s = min(window.end_s, now_s() - _IN_PROGRESS_S)
    waiting = {"cluster__in": taken_in, "stale": True, "start_s__gte": window.start_s, "start_s__lt": before_s}
    stale = Period.objects.filter(**waiting).count() if _any_stale() else 0
    unseen = (
        one.covered_s(max(window.start_s, taken_in.get(one.cluster.id, 0)), window.end_s) for one in covered.watched
    )
    return stale + sum(seconds // HOUR for seconds in unseen)


def require_built(covered: Coverage, window: Window) -> None:
    """For a CSV, which has no place for a warning."""
    if unbuilt_hours(covered, window):
        raise NotBuiltError("this window")
