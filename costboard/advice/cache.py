"""When a stored result about a cluster, such as a comparison or its findings, has gone stale.

A result is stored with a digest of its inputs and the cluster's revision. It is outdated at once by what a user did,
and is merely behind when a watched cluster has a newer snapshot, since that happens every few minutes.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import F

from clusters.models import Cluster
from costboard.advice.tables import Comparison, Review
from costboard.base.clock import now_s
from costboard.base.digest import content_id
from costboard.ledger import periods
from costboard.ledger.models import LedgerCursor
from costboard.ledger.payers import PAYERS, Payer
from pricing import store

NEW_TEAMS = "Teams have changed since this was worked out."  # a result is marked so by a revision of 0


class Staleness(NamedTuple):
    outdated: str  # why, in a sentence
    behind: bool
    age_s: int


def _upload_revision(cluster: Cluster) -> int:
    return cluster.revision if cluster.is_uploaded else 0


def input_digests(clusters: Iterable[Cluster], method: int) -> dict[int, int]:
    """By cluster: all that its results rest on, other than its snapshots. `method` is the version of the code."""
    version, assumptions = store.version(), dict(LedgerCursor.objects.values_list("cluster_id", "assumptions"))
    # Clusters share commitments, so one that comes, goes or has history uploaded changes the others' past.
    sharing = {payer: payer.clusters_with_history().order_by("id") for payer in PAYERS if payer.commitments()}

    def digest(cluster: Cluster) -> int:
        others = [(one.id, _upload_revision(one)) for one in sharing.get(Payer.of(cluster), ()) if one != cluster]
        return content_id(method, version, assumptions.get(cluster.id), others)

    return {cluster.id: digest(cluster) for cluster in clusters}


def staleness(row: Comparison | Review | None, cluster: Cluster, inputs: int) -> Staleness | None:
    """None if the result was never worked out."""
    if row is None or row.computed_s is None:
        return None
    outdated, behind = "", row.cluster_revision != cluster.revision
    if row.grounding != inputs:
        outdated = "Prices, commitments or settings have changed since this was worked out."
    elif not row.cluster_revision:
        outdated = NEW_TEAMS
    elif behind and _upload_revision(cluster):
        outdated = "There is a newer snapshot."
    return Staleness(outdated, behind, max(0, now_s() - row.computed_s))


def clusters_with_built_ledger() -> list[Cluster]:
    """The worker refreshes only these. Their newest hours can go stale at any time, and are built on the way."""
    built = Cluster.objects.filter(
        ledger_cursor__cluster_revision=F("revision"), ledger_cursor__price_version=store.version()
    )
    return list(built.exclude(latest_s=None).exclude(id__in=periods.backlog().values("cluster_id")).defer("cursors"))
