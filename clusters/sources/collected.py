"""The server's side of a collector: telling it where to go on from, and storing its batches as snapshots."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from django.conf import settings
from django.db import DataError
from django.db.models import F

from clusters.history import duplicate_clusters
from clusters.history.recording import record
from clusters.models import Access, Cluster, check_name
from clusters.observation import POLICIES_EVERY_S, Observation
from clusters.sources import batches, eks_details
from clusters.sources.batches import MAX_NOTE, PROTOCOL, Batch, PositionJson
from clusters.sources.eks import Eks, describe_by_issuer
from clusters.sources.reading import Cursors
from costboard.base.aws import account_in
from costboard.base.clock import now_s, rfc3339
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError, UserError

CLOCK_SLACK_S = 30  # by which a collector's idea of the server's time, or two servers' clocks, may be off


def _note_failure(name: str, error: str) -> None:
    """Where that of a live snapshot is kept, so that the Status page and `costboard doctor` tell it."""
    for cluster in Cluster.objects.filter(name=name, access=Access.COLLECTOR):
        cluster.snapshots.create(at_s=max(now_s(), cluster.latest_s or 0), error=error[:MAX_NOTE])


@contextmanager
def _noting_failure(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _note_failure(name, str(error))
        raise


def _admit(name: str, protocol: int) -> Cluster:
    """A new name, or one that was uploaded, becomes the collector's. Anything else is an administrator's to change."""
    if protocol != PROTOCOL:
        older = "the collector" if protocol < PROTOCOL else "the server"
        raise UserError(
            f"The collector speaks protocol {protocol}, and the server {PROTOCOL}. Upgrade {older}.", "protocol"
        )
    Cluster.objects.refuse_reserved(check_name(name))
    cluster, _ = Cluster.objects.get_or_create(name=name, defaults={"access": Access.COLLECTOR})
    if not cluster.is_collected:
        uploaded = Cluster.objects.filter(id=cluster.id, access=Access.FILES, removed=False)
        if not uploaded.update(access=Access.COLLECTOR, revision=F("revision") + 1):
            state = "was removed" if cluster.removed else "is read by the server itself"
            fix = f"To hand it to a collector, run `costboard cluster add {name} --collector` on the server."
            raise UserError(f"{name} {state}. {fix}", "name")
        cluster.refresh_from_db()
    return cluster


def _position(cluster: Cluster) -> PositionJson:
    cursors = msgspec.convert(cluster.cursors, Cursors)
    return {
        "position": cursors.batch or f"snapshot-{content_id(cluster.latest_s, cursors.versions):x}",
        # A kind with malformed objects is to be listed again, since their names are not for a token to read.
        "versions": {kind: 0 if kind in cursors.unread else version for kind, version in cursors.versions.items()},
        "latest_s": cluster.latest_s,
        "sampled_s": cluster.sampled_s,
        "now_s": time.time(),
        "every_s": settings.SNAPSHOT_EVERY_S,
    }


def check_in(name: str, protocol: int, error: str = "") -> PositionJson:
    """`error` is why the collector could not read the cluster, or could not deliver what it read."""
    with _noting_failure(name):
        cluster = _admit(name, protocol)
    if error:
        _note_failure(name, error)
    return _position(cluster)


def _check_identity(cluster: Cluster, cursors: Cursors, batch: Batch, seen: Observation) -> None:
    if not cursors.versions and not {"Node", "Pod"} <= seen.listed:
        raise UserError("The first batch must list the whole cluster.")
    if cluster.uid not in ("", batch.cluster_uid):
        if not cursors.added_again:
            raise UserError(
                f"The collector reads a different cluster than {cluster.name}: its kube-system namespace has another "
                f"UID. Give it another name or, if the cluster was rebuilt, run `costboard cluster remove "
                f"{cluster.name}` and `costboard cluster add {cluster.name} --collector`."
            )
        cluster.control_plane = {}  # it may be on another version
    if duplicate_clusters.system_uid(seen) not in ("", batch.cluster_uid):
        raise UserError("The batch is of two clusters: its kube-system namespace has another UID than it says.")
    if not cursors.batch:
        cluster.removed = cursors.added_again
        others = duplicate_clusters.other_names(cluster, batch.cluster_uid, seen)
        duplicate_clusters.refuse_overlap(cluster, others, seen.at_s)


def _ask_by_name(cluster: Cluster, issuer: str, cursors: Cursors, seen: Observation) -> None:
    eks = Eks(cluster.eks_name, cluster.region, cluster.role_arn)
    try:
        eks.context()
        if issuer and eks.described.get("identity", {}).get("oidc", {}).get("issuer", issuer) != issuer:
            raise UserError(f"The EKS cluster {cluster.eks_name} is not the one that the collector reads.")
    except UserError as error:
        cursors.support_note = f"EKS could not be asked, so the control plane's tier stays as it was. {error}"
        cursors.support_checked_s, cursors.extended_support, cursors.tier_reported = 0, None, False
    else:
        eks_details.add_control_plane(eks, cursors, seen)
        eks_details.add_fargate_profiles(eks, seen)
        cursors.tier_reported = True


def _ask_eks(cluster: Cluster, batch: Batch, cursors: Cursors, seen: Observation) -> None:
    """A collector has no rights in AWS, so the server asks. The collector waits meanwhile, so it asks seldom."""
    cursors.account = cursors.account or account_in(batch.arn)
    if now_s() - cursors.eks_asked_s >= POLICIES_EVERY_S:
        cursors.eks_asked_s = now_s()
        if cluster.eks_name:
            _ask_by_name(cluster, batch.issuer, cursors, seen)
        elif eks_details.tier_due(cursors, seen.at_s):
            eks_details.add_tier(describe_by_issuer(batch.issuer, cursors.eks_name or cluster.name), cursors, seen)
    if cluster.eks_name:
        seen.region, seen.extended_support = cluster.region, cursors.extended_support
        if cursors.support_note not in ("", *seen.notes):
            seen.notes.append(cursors.support_note)


def _dated(cluster: Cluster, at_s: int) -> int:
    if not 0 < at_s <= now_s() + CLOCK_SLACK_S:
        raise UserError(f"The batch is not dated by the server's clock, which says {rfc3339(now_s())}.", "at")
    latest_s = cluster.latest_s or 0
    return latest_s if latest_s - CLOCK_SLACK_S <= at_s < latest_s else at_s


def _record(cluster: Cluster, batch: Batch, at_s: int) -> None:
    cursors = msgspec.convert(cluster.cursors, Cursors)
    seen = batches.to_observation(batch, _dated(cluster, at_s))
    _check_identity(cluster, cursors, batch, seen)
    if cursors.cluster_uid not in ("", batch.cluster_uid):
        cursors = Cursors()
    _ask_eks(cluster, batch, cursors, seen)
    cursors.cluster_uid, cursors.versions, cursors.unread = batch.cluster_uid, batch.versions, batch.unread
    cursors.batch, cursors.added_again = batch.id, False
    seen.cursors = msgspec.to_builtins(cursors)
    try:
        record(cluster, seen, batch.duration_ms)
    except (OverflowError, DataError):
        raise UserError("The batch is malformed: it holds a value that cannot be stored.") from None


def store(name: str, protocol: int, follows: str, at_s: int, body: bytes) -> PositionJson:
    """Store the batch if it follows on from the position, which is then its id. If not, change nothing."""
    with _noting_failure(name):
        cluster = _admit(name, protocol)
        while cluster.is_collected and follows == _position(cluster)["position"]:
            try:
                _record(cluster, batches.decode(body), at_s)
                break
            except OvertakenError:  # by another collector, or just by a change of settings
                cluster = Cluster.objects.named(name)
    return _position(cluster)
