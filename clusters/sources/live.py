"""One live snapshot."""

import time

import msgspec

from clusters.history import duplicate_clusters
from clusters.history.recording import record
from clusters.models import Access, Cluster, Snapshot
from clusters.observation import Observation
from clusters.sources import eks_details, reading, rights
from clusters.sources.api_server import Api
from clusters.sources.connection import connect
from clusters.sources.eks import describe, describe_by_issuer
from clusters.sources.kubeconfig import Kubeconfig
from clusters.sources.reading import Cursors
from clusters.usage import samples
from costboard.base.aws import account_in
from costboard.base.clock import now_s
from costboard.base.errors import OvertakenError, UserError

TRIES = 3


def _ask_tier(cluster: Cluster, api: Api, cursors: Cursors, seen: Observation) -> None:
    if cluster.access == Access.IN_CLUSTER:
        found = describe_by_issuer(reading.oidc_issuer(api), cursors.eks_name or cluster.name)
    else:
        context = Kubeconfig(cluster.kubeconfig).context(cluster.context)
        found, cursors.account = describe(context), account_in(context.cluster_name) or cursors.account
    eks_details.add_tier(found, cursors, seen)


def observe(cluster: Cluster) -> Observation:
    """Read the cluster, and store nothing."""
    cursors = msgspec.convert(cluster.cursors, Cursors)
    with connect(cluster) as (api, eks):
        uid = rights.identify(api)
        if cluster.uid not in ("", uid):
            raise UserError(
                f"The connection now leads to a different cluster than the one added as {cluster.name}: its "
                "kube-system namespace has another UID. Point it back or, if the cluster was rebuilt, "
                f"remove {cluster.name} and add it again."
            )
        if not cursors.versions:  # the configuration file adds a cluster without contacting it
            duplicate_clusters.refuse_overlap(cluster, duplicate_clusters.other_names(cluster, uid), now_s())
        cursors.cluster_uid = uid
        seen = Observation(now_s(), region=cluster.region if eks else "")
        reading.read_changes(api, cursors, seen, samples.sample_due(cluster, seen.at_s))
        if eks:
            eks_details.add_control_plane(eks, cursors, seen)
            if cursors.policies_s == seen.at_s:
                eks_details.add_fargate_profiles(eks, seen)
        else:
            seen.server_version = reading.server_version(api)
            if eks_details.tier_due(cursors, seen.at_s):
                _ask_tier(cluster, api, cursors, seen)
    seen.cursors = msgspec.to_builtins(cursors)
    return seen


def _attempt(cluster: Cluster) -> Snapshot:
    try:
        cluster.refresh_from_db()
    except Cluster.DoesNotExist:
        raise UserError(f"{cluster.name} has been deleted.", "cluster") from None
    if cluster.removed or cluster.access == Access.FILES:
        raise UserError(
            f"{cluster.name} is not connected. Give kubectl output with --file, or run `costboard cluster add`.",
            "cluster",
        )
    if cluster.is_collected:
        raise UserError(
            f"The snapshots of {cluster.name} come from its collector, so none can be taken here.", "cluster"
        )
    began = time.monotonic()

    def elapsed_ms() -> int:
        return round((time.monotonic() - began) * 1000)

    try:
        seen = observe(cluster)
        return record(cluster, seen, elapsed_ms())
    except OvertakenError:
        raise
    except UserError as error:
        for remaining in Cluster.objects.filter(id=cluster.id):
            remaining.snapshots.create(at_s=now_s(), duration_ms=elapsed_ms(), error=str(error))
        raise


def snapshot_live(cluster: Cluster) -> Snapshot:
    """Take and store one snapshot. A failure is stored as a snapshot with an `error`, changes no run, and is raised."""
    for _ in range(TRIES - 1):
        try:
            return _attempt(cluster)
        except OvertakenError:  # the command and the worker met: go on from where the other stopped
            continue
    return _attempt(cluster)
