"""Adding a live cluster."""

import os

import msgspec
from django.db import transaction
from django.db.models import F

from clusters.history import duplicate_clusters
from clusters.models import Access, Cluster, check_name
from clusters.sources import rights
from clusters.sources.connection import connect
from clusters.sources.kubeconfig import Kubeconfig, files, server_paths
from clusters.sources.reading import Cursors
from costboard.base.aws import parse_region, parse_role
from costboard.base.clock import now_s
from costboard.base.errors import UserError

CONNECTION = ("access", "kubeconfig", "context", "eks_name", "role_arn")


def _by_kubeconfig(name: str, paths: str, context: str) -> Cluster:
    if paths == "-":
        raise UserError("A kubeconfig must be a file: it is read at every snapshot, and never stored.", "kubeconfig")
    # Both are pinned, so that neither `kubectl config use-context` nor another KUBECONFIG can swap the cluster.
    paths = os.pathsep.join(map(str, files(paths)))
    return Cluster(
        name=name, access=Access.KUBECONFIG, kubeconfig=paths, context=Kubeconfig(paths).context(context).name
    )


def _by_eks_name(name: str, region: str, eks_name: str, role_arn: str) -> Cluster:
    role_arn, region = parse_role(role_arn), parse_region(region, "eks_region")
    return Cluster(name=name, access=Access.EKS, region=region, eks_name=eks_name or name, role_arn=role_arn)


def _take_over(cluster: Cluster, uid: str) -> list[str]:
    """A cluster that was uploaded for a first look goes on under the name that it is connected by."""
    found, notes = duplicate_clusters.other_names(cluster, uid), []
    for other in found:
        if other.access == Access.FILES and not other.removed and cluster.latest_s is None:
            other.removed = True
            Cluster.objects.filter(id=other.id).update(removed=True, revision=F("revision") + 1)
            notes.append(f"This cluster was uploaded as {other.name}, which keeps that history and is now removed.")
    duplicate_clusters.refuse_overlap(cluster, found, now_s())
    return notes


def locked(wanted: Cluster) -> Cluster:
    """The stored one of that name. A new one is stored as it is wanted, so that the audit log has it in one entry."""
    Cluster.objects.refuse_reserved(wanted.name)
    fields = {name: getattr(wanted, name) for name in (*CONNECTION, "region", "account")}
    return Cluster.objects.select_for_update().get_or_create(fields, name=wanted.name)[0]


def _connect(cluster: Cluster, wanted: Cluster, cursors: Cursors) -> None:
    for field in CONNECTION:
        setattr(cluster, field, getattr(wanted, field))
    cluster.region = wanted.region or cluster.region
    cluster.cursors = msgspec.to_builtins(cursors)
    cluster.removed = False
    cluster.revision += 1
    cluster.save()


@transaction.atomic
def _store(wanted: Cluster, uid: str) -> tuple[Cluster, list[str]]:
    cluster = locked(wanted)
    cursors = msgspec.convert(cluster.cursors, Cursors)
    cursors.tier_asked_s, cursors.tier_reported, cursors.batch, cursors.added_again = 0, False, "", False
    if not cluster.removed and cluster.uid not in ("", uid):
        raise UserError(
            f"{cluster.name} is already {'connected to' if cluster.is_live else 'the name of'} a different cluster. "
            f"Choose another name or, if it was rebuilt, remove {cluster.name} first.",
            "name",
        )
    notes = _take_over(cluster, uid)
    if cluster.uid not in ("", uid):  # it was rebuilt, perhaps on another version
        cluster.control_plane = {}
    _connect(cluster, wanted, cursors if cursors.cluster_uid == uid else Cursors(uid))
    return cluster, notes


@transaction.atomic
def _store_collected(wanted: Cluster) -> Cluster:
    """Which cluster it is shows only in the collector's first batch, so that is where it is checked."""
    cluster = locked(wanted)
    cursors = msgspec.convert(cluster.cursors, Cursors)
    cursors.tier_asked_s, cursors.tier_reported, cursors.eks_asked_s = 0, False, 0
    cursors.added_again |= cluster.removed
    _connect(cluster, wanted, cursors)
    return cluster


def add_cluster(
    name: str,
    *,
    kubeconfig: str = "",
    context: str = "",
    eks_region: str = "",
    eks_name: str = "",
    role_arn: str = "",
    in_cluster: bool = False,
    collector: bool = False,
) -> tuple[Cluster, list[str]]:
    """Check the rights, then store how to connect. A known name keeps its history. Also returns notes to show.

    `kubeconfig` is a path on the server. It must never come from the web, since a kubeconfig can run programs.
    With `collector` nothing is tried, and `eks_region` only says where to ask EKS about the control plane.
    """
    Cluster.objects.refuse_reserved(check_name(name))
    if (eks_name or role_arn) and not eks_region:
        raise UserError("--eks-name and --role-arn need --eks-region.", "eks_region")
    if [bool(kubeconfig or context), bool(eks_region or collector), in_cluster].count(True) != 1:
        raise UserError(
            "Give one way to connect: --kubeconfig (or --context), --eks-region, --in-cluster or --collector."
        )
    if collector:
        wanted = _by_eks_name(name, eks_region, eks_name.strip(), role_arn) if eks_region else Cluster(name=name)
        wanted.access = Access.COLLECTOR
        return _store_collected(wanted), []
    if in_cluster:
        wanted = Cluster(name=name, access=Access.IN_CLUSTER)
    elif eks_region:
        wanted = _by_eks_name(name, eks_region, eks_name.strip(), role_arn)
    else:
        wanted = _by_kubeconfig(name, kubeconfig or server_paths(), context)
    with connect(wanted) as (api, _):
        uid = rights.identify(api)
        notes = rights.check(api)
    cluster, more = _store(wanted, uid)
    return cluster, notes + more


def state_account(name: str, account: str) -> Cluster:
    """It outranks what the cluster shows. A cluster that is not known yet will take uploaded snapshots."""
    Cluster.objects.refuse_reserved(check_name(name))
    cluster, _ = Cluster.objects.get_or_create(name=name)
    Cluster.objects.filter(id=cluster.id).update(account=account, revision=F("revision") + 1)
    return cluster


def server_contexts() -> list[str]:
    """The contexts in the server's own kubeconfig. Connects to nothing, runs nothing and never fails."""
    names: dict[str, object] = {}
    for path in files(server_paths()):
        try:
            names.update(Kubeconfig(str(path)).contexts)
        except UserError:
            continue
    return list(names)


def add_server_context(name: str, context: str) -> tuple[Cluster, list[str]]:
    """`add_cluster` for the web, which may choose among `server_contexts` and nothing else."""
    if context not in server_contexts():
        raise UserError(f"The server's kubeconfig has no context named {context!r}.", "context")
    return add_cluster(name, context=context)
