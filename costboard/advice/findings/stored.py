"""Each cluster's findings are stored, so that a page only reads. They know labels, and never teams."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from django.db import IntegrityError, transaction

from clusters.models import Cluster
from costboard.advice import cache
from costboard.advice.comparison.parameters import USUAL
from costboard.advice.findings.finding import METHOD, Found
from costboard.advice.tables import Comparison, Review
from costboard.base import bulk
from costboard.base.clock import MINUTE, now_s
from costboard.base.digest import content_id
from costboard.ledger.build import bring_up

EVERY_S = 10 * MINUTE  # for a cluster that is watched
MOST_PODS_AT_ONCE = 1000  # a larger cluster is left to the worker, and the reader gets what is stored
_decode = msgspec.json.Decoder(Found).decode
_COLUMNS = [str(field.column) for field in Review._meta.concrete_fields]


class ReviewState(NamedTuple):
    cluster: Cluster
    review: Review | None  # without its data
    inputs: int  # their digest now

    @property
    def outdated(self) -> bool:
        """Something has changed that a user would expect to see at once."""
        stale = cache.staleness(self.review, self.cluster, self.inputs)
        return not stale or bool(stale.outdated)

    def is_due(self, after_s: int) -> bool:
        stale = cache.staleness(self.review, self.cluster, self.inputs)
        return not stale or bool(stale.outdated) or (stale.behind and stale.age_s >= after_s)


def states(clusters: Sequence[Cluster]) -> list[ReviewState]:
    """Findings also rest on the cluster's usual comparison."""
    reviews = {review.cluster_id: review for review in Review.objects.filter(method=METHOD).defer("data", "watched")}
    turns = dict(Comparison.objects.filter(question=USUAL.id).values_list("cluster_id", "turn"))
    inputs = cache.input_digests(clusters, METHOD)
    return [ReviewState(c, reviews.get(c.id), content_id(inputs[c.id], turns.get(c.id, 0))) for c in clusters]


def waiting() -> list[int]:
    """The clusters whose findings are due, and whose ledger is built."""
    clusters = [cluster for cluster in cache.clusters_with_built_ledger() if not cluster.removed]
    return [state.cluster.id for state in states(clusters) if state.is_due(EVERY_S)] if clusters else []


def work_out(cluster: Cluster) -> None:
    """What it rests on is noted first, so that a change meanwhile leaves it due."""
    from costboard.advice.findings.proof import FindingsCheck
    from costboard.advice.findings.rules import find

    bring_up(cluster, since_s=cluster.history.latest_s + 1)
    [state] = states([cluster])
    if not (current := Cluster.objects.filter(id=cluster.id).defer("cursors").first()):
        return
    found, signs = find(current)
    data = zlib.compress(msgspec.json.encode(found), 1)
    row = current.id, state.inputs, current.revision, current.latest_s, now_s(), METHOD, content_id(data), data
    with suppress(IntegrityError), transaction.atomic():  # the cluster has just been purged
        reviews = Review.objects.filter(cluster=current).select_for_update()
        revision, watched = reviews.values_list("cluster_revision", "watched").first() or (0, b"")
        if revision <= current.revision:
            watched = FindingsCheck(current, bytes(watched)).update(
                {f.id_in(current.name): f for f in found.findings}, signs
            )
            bulk.insert(Review, _COLUMNS, [(*row, watched)], replace=_COLUMNS[1:])


def refresh(cluster_id: int | str) -> None:
    for state in states(list(Cluster.objects.filter(id=cluster_id, removed=False).exclude(latest_s=None))):
        if state.is_due(after_s=0):
            work_out(state.cluster)


def _is_small(cluster: Cluster) -> bool:
    pods = cluster.snapshots.filter(error="").order_by("-at_s").values_list("pods", flat=True).first()
    return (pods or 0) <= MOST_PODS_AT_ONCE


def ask(clusters: Sequence[Cluster], patient: bool) -> list[ReviewState]:
    """What is out of date is worked out now if that is quick or the caller can wait, and else by the worker."""
    found = states(clusters)
    if not (now := [one.cluster for one in found if one.outdated and (patient or _is_small(one.cluster))]):
        return found
    for cluster in now:
        work_out(cluster)
    return states(clusters)


def read(cluster_id: int) -> Found:
    data = Review.objects.filter(cluster=cluster_id, method=METHOD).values_list("data", flat=True).first()
    return _decode(zlib.decompress(data)) if data else Found()
