"""Keeping one name to one cluster, and counting a cluster once where it already has two."""

from collections.abc import Iterable

from django.db.models import Q

from clusters.models import Cluster, NodeRun
from clusters.observation import Observation
from costboard.base import bulk
from costboard.base.clock import DAY, floor
from costboard.base.errors import UserError


class DuplicateClusterError(UserError):
    """The cluster is known under another name."""

    def __init__(self, other: Cluster) -> None:
        other_way = "" if other.removed else f", or remove {other.name} first"
        super().__init__(
            f"This is the same cluster as {other.name}, and would be counted twice. Use that name{other_way}.", "name"
        )


def system_uid(seen: Observation) -> str:
    """Empty if it is not known."""
    found = (uid for uid, owner in seen.owners.items() if (owner.kind, owner.name) == ("Namespace", "kube-system"))
    # The reader makes up an id with slashes where files have no UID, and that is the same for every cluster.
    return next((uid for uid in found if "/" not in uid), "")


def is_another(cluster: Cluster, seen: Observation) -> bool:
    """Whether files are of some other cluster. Without UIDs to compare, its instances tell."""
    if (uid := system_uid(seen)) and cluster.uid:
        return uid != cluster.uid
    known = set(NodeRun.objects.filter(cluster=cluster, end_s=None).values_list("instance_id", flat=True)) - {""}
    began_s = {node.facts.instance_id: node.began_s for node in seen.nodes.values() if node.facts.instance_id}
    listed_s = cluster.covered.get("Node", cluster.latest_s)
    # All nodes may have been replaced, but not by one that was already there when they were last listed.
    return bool(known) and known.isdisjoint(began_s) and any(s and s < listed_s for s in began_s.values())


def other_names(cluster: Cluster, uid: str, seen: Observation | None = None) -> list[Cluster]:
    """The other names of the cluster that has this UID or, where either lacks one, these nodes."""
    nodes = {(i, node.facts.instance_id): node.facts.name for i, node in seen.nodes.items()} if seen else {}
    others = Cluster.objects.real().exclude(name=cluster.name)
    unknown = others.filter(system_uid="") if uid else others
    running = NodeRun.objects.filter(cluster__in=unknown, end_s=None).exclude(instance_id="")
    rows = bulk.among(running.values_list("cluster", "uid", "instance_id"), "name", nodes.values())
    same = Q(id__in={cluster_id for cluster_id, *node in rows if tuple(node) in nodes})
    return list(others.filter(same | Q(cursors__cluster_uid=uid) | Q(system_uid=uid) if uid else same))


def refuse_overlap(cluster: Cluster, others: Iterable[Cluster], at_s: int) -> None:
    """A name can go on from where a removed one stopped, but cannot begin or be resumed before that."""
    from_s = cluster.latest_s or at_s
    for other in others:
        if not other.removed or ((cluster.removed or not cluster.latest_s) and (other.latest_s or 0) > from_s):
            raise DuplicateClusterError(other)


def mark_duplicated(uid: str) -> None:
    """Of a cluster's names, the one in use has the costs of any time that they share. No run is deleted."""
    named = Cluster.objects.real().filter(system_uid=uid).exclude(latest_s=None).defer("cursors") if uid else ()
    counted: list[tuple[int, int]] = []
    for cluster in sorted(named, key=lambda one: (one.removed, bool(one.duplicated), one.id)):
        first_s, latest_s = cluster.history
        shared = ([max(first_s, start_s), min(latest_s, end_s)] for start_s, end_s in sorted(counted))
        if (duplicated := [[start_s, end_s] for start_s, end_s in shared if start_s < end_s]) != cluster.duplicated:
            Cluster.objects.filter(id=cluster.id).update(duplicated=duplicated)
        counted.append(cluster.history)


def has_divided_day(cluster: Cluster, start_s: int, end_s: int) -> bool:
    """Whether a window has a frozen day during which another name takes over from this one, or hands back."""
    days_s = {floor(edge_s, DAY) for span in cluster.duplicated for edge_s in span if edge_s % DAY}
    before_s = min(end_s, cluster.runs_from_s)
    return any(start_s - DAY < day_s < before_s and cluster.counted_s_on(day_s) for day_s in days_s)
