"""A cluster, and its snapshots."""

import re
from typing import NamedTuple, Self

from django.db import models

from costboard.base.aws import account_in
from costboard.base.clock import DAY
from costboard.base.errors import UserError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a cluster. Use up to 100 letters, digits, dots, hyphens and underscores.",
            "name",
        )
    return name


class SnapshotTimes(NamedTuple):
    first_s: int
    latest_s: int


class Access(models.TextChoices):
    FILES = "files", "Uploaded files"
    KUBECONFIG = "kubeconfig", "Kubeconfig"
    EKS = "eks", "EKS by name"
    IN_CLUSTER = "in-cluster", "In-cluster"
    COLLECTOR = "collector", "Collector"


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def live(self) -> Self:
        return self.filter(removed=False).exclude(access=Access.FILES)

    def read_by_server(self) -> Self:
        return self.live().exclude(access=Access.COLLECTOR)

    def real(self) -> Self:
        return self.filter(demo=False)

    def refuse_reserved(self, name: str) -> None:
        if self.filter(name=name, demo=True).exists():
            raise UserError(f"{name} is a demo cluster. Choose another name.", "name")

    def named(self, name: str) -> "Cluster":
        try:
            return self.get(name=name)
        except Cluster.DoesNotExist:
            raise UserError(f"There is no cluster named {name!r}. See `costboard cluster list`.", "cluster") from None


class Cluster(models.Model):
    """Says where credentials are to be found, and never holds them."""

    name = models.CharField(max_length=100, unique=True)
    access = models.CharField(max_length=20, choices=Access, default=Access.FILES)
    kubeconfig = models.TextField(default="")  # a path on the server
    context = models.TextField(default="")
    eks_name = models.TextField(default="")
    role_arn = models.TextField(default="")
    region = models.TextField(default="")
    account = models.TextField(default="")  # its AWS account, if a user has stated it
    system_uid = models.TextField(default="")  # of its kube-system namespace, which tells one cluster from another
    duplicated = models.JSONField(default=list)  # the starts and ends of times that another of its names counts
    demo = models.BooleanField(default=False)
    removed = models.BooleanField(default=False)  # no longer watched; its history stays
    control_plane = models.JSONField(default=dict)  # a `control_plane.State`, as of the latest snapshot
    capacity_types = models.JSONField(default=dict)  # by node group: see `clusters.history.capacity_types`
    first_s = models.BigIntegerField(null=True)
    latest_s = models.BigIntegerField(null=True)
    hours_from_s = models.BigIntegerField(default=0)  # retention has left only whole days before this midnight,
    runs_from_s = models.BigIntegerField(default=0)  # and no runs before this one, so those days are frozen
    covered = models.JSONField(default=dict)  # see `clusters.history.partial_snapshots`
    sampled_s = models.BigIntegerField(null=True)  # when usage was last measured
    asset_kinds = models.JSONField(default=list)  # those of `objects.ASSET_KINDS` that are read
    cursors = models.JSONField(default=dict)
    revision = models.BigIntegerField(default=0)  # grows with each snapshot

    objects = ClusterQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    @property
    def is_live(self) -> bool:
        return not self.removed and self.access != Access.FILES

    @property
    def is_collected(self) -> bool:
        """It is live, but a collector reads it and the server does not."""
        return self.access == Access.COLLECTOR

    @property
    def is_uploaded(self) -> bool:
        """Its snapshots come when a user sends them, and not at a steady pace."""
        return self.access == Access.FILES and not self.demo

    @property
    def eks_reports_tier(self) -> bool:
        return self.access == Access.EKS or bool(self.cursors.get("tier_reported"))

    @property
    def identity(self) -> dict[str, str]:
        """The part of `cursors` that says which cluster this is, and outlives a snapshot from files."""
        return {key: value for key, value in self.cursors.items() if key in ("cluster_uid", "account")}

    @property
    def named_account(self) -> str:
        """The one that its context or its role is named after."""
        return account_in(self.context, self.role_arn)

    @property
    def uid(self) -> str:
        """Of its kube-system namespace, as its connection or else its snapshots told it."""
        return str(self.cursors.get("cluster_uid") or self.system_uid)

    def counted(self, from_s: int, to_s: int) -> tuple[int, int]:
        """What is left of a stretch of time without `duplicated`. A piece out of its middle is taken off its end."""
        reached_s, cut_s = from_s, 0
        for start_s, end_s in self.duplicated:
            start_s, reached_s = max(start_s, reached_s), max(reached_s, min(end_s, to_s))
            if start_s == from_s:
                from_s = reached_s
            else:
                cut_s += max(0, reached_s - start_s)
        return from_s, to_s - cut_s

    def counted_s_on(self, day_s: int) -> int:
        """How much of a day this name has, and no other counts."""
        first_s, latest_s = self.history
        from_s, to_s = self.counted(max(day_s, first_s), min(day_s + DAY, latest_s))
        return max(0, to_s - from_s)

    @property
    def history(self) -> SnapshotTimes:
        if self.first_s is None or self.latest_s is None:
            fix = "Check that its collector runs." if self.is_collected else f"Run `costboard snapshot {self.name}`."
            raise UserError(f"{self.name} has no snapshot yet. {fix}", "cluster")
        return SnapshotTimes(self.first_s, self.latest_s)

    def extend_stretch(self, kind: str, start_s: int, end_s: int, value: str = "") -> None:
        if not self.stretches.filter(kind=kind, value=value, end_s=start_s).update(end_s=end_s):
            self.stretches.create(kind=kind, value=value, start_s=start_s, end_s=end_s)


class Snapshot(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="snapshots", db_index=False)
    at_s = models.BigIntegerField()
    since_s = models.BigIntegerField(null=True)  # the earliest time that it may have changed
    revision = models.BigIntegerField(default=0)  # the cluster's, once it was stored
    duration_ms = models.IntegerField(default=0)
    replayed = models.BooleanField(default=False)
    nodes = models.IntegerField(default=0)
    pods = models.IntegerField(default=0)
    notes = models.JSONField(default=list)
    error = models.TextField(default="")

    class Meta:
        indexes = [models.Index(fields=["cluster", "at_s"])]


class Stretch(models.Model):
    """A time during which something held for a whole cluster."""

    class Kind(models.TextChoices):
        GAP = "gap"  # nothing was observed, so what ran is estimated
        EXTENDED_SUPPORT = "extended-support"  # as EKS says
        NO_EXTENDED_SUPPORT = "no-extended-support"  # as EKS says, or because the cluster is not EKS's
        VERSION = "version"  # the API server's minor version
        KUBELET_VERSION = "kubelet-version"  # the newest kubelet's
        TIER = "tier"  # of the control plane, as EKS or a user says

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="stretches", db_index=False)
    kind = models.CharField(max_length=20, choices=Kind)
    value = models.TextField(default="")
    start_s = models.BigIntegerField()
    end_s = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "end_s"])]
