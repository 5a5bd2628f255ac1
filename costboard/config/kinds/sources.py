"""Clusters and bills. Nothing is contacted: the first snapshot or sync shows whether they can be read."""

import os
from collections.abc import Callable, Iterator
from copy import copy

from django.db.models import F

from clusters.models import Access, Cluster, check_name
from clusters.sources import kubeconfig
from clusters.sources.registration import CONNECTION, add_cluster, locked
from costboard.base.aws import parse_account, parse_region, parse_role
from costboard.base.errors import UserError
from costboard.config.kind import Entry, Kind, Run, Stored, text, without_blanks
from costboard.ledger import bill_names
from costboard.ledger.payers import REAL
from costboard.ledger.removal import stop_watching
from pricing.bill import s3
from pricing.models import BillExport

_EKS = ("region", "eks_name", "role_arn")
_TAKES = {"eks": _EKS, "collector": _EKS, "kubeconfig": ("context", "kubeconfig"), "in-cluster": (), "files": ()}
_NEEDS = {"eks": "region", "kubeconfig": "context"}
_PARSERS: dict[str, Callable[[str], str]] = {
    "name": check_name,
    "region": parse_region,
    "role_arn": parse_role,
    "account": parse_account,
}
_ROLE = text("An IAM role to assume first.")


def _absolute(paths: str = "") -> str:
    return os.pathsep.join(map(str, kubeconfig.files(paths or kubeconfig.server_paths())))


def _as_declared(cluster: Cluster) -> Entry:
    connection = {
        "region": cluster.eks_name and cluster.region,  # any other cluster's is what its nodes say
        "eks_name": "" if cluster.eks_name == cluster.name else cluster.eks_name,
        "role_arn": cluster.role_arn,
        "context": cluster.context,
        "kubeconfig": "" if cluster.kubeconfig == _absolute() else cluster.kubeconfig,
    }
    taken = {name: connection[name] for name in _TAKES[cluster.access]}
    return without_blanks(name=cluster.name, access=str(cluster.access), **taken, account=cluster.account)


def _declared(entry: Entry) -> Cluster:
    cluster = Cluster(**entry)
    cluster.eks_name = cluster.eks_name or (cluster.region and cluster.name)
    cluster.kubeconfig = _absolute(cluster.kubeconfig) if cluster.access == Access.KUBECONFIG else ""
    return cluster


def _keep_past_costs(cluster: Cluster, wanted: Cluster) -> None:
    """Its region sets its prices, its account its commitments, and with its name in EKS its rows of the bill."""
    if wanted.region and cluster.region not in ("", wanted.region):
        raise UserError(f"{cluster.name} has run in {cluster.region}. Give another cluster another name.", "region")
    changed = copy(cluster)
    for name in (*CONNECTION, "account"):
        setattr(changed, name, getattr(wanted, name))
    deliveries = REAL.deliveries()
    names = bill_names.identify(cluster, deliveries)
    counts = deliveries or any(one.account for one in REAL.commitments())
    if counts and (account := bill_names.account_of(cluster, names)) != bill_names.account_of(changed, names):
        raise UserError(
            f"The account of {cluster.name} has been {account or 'unknown'}, and a change could alter its past costs. "
            f"State the right one here, and with `costboard cluster add {cluster.name} --account ID` if it is another.",
            "account",
        )
    if bill_names.identify(changed, deliveries) != names:
        raise UserError(
            f"The bill finds {cluster.name} by its name in EKS, and a change would alter its past costs. If that name "
            f"was wrong, correct it with `costboard cluster add {cluster.name}` first.",
            "eks_name",
        )


class Clusters(Kind[Cluster]):
    section = "clusters"
    description = "The clusters to watch."
    fields = {
        "name": text("Its name in Costboard."),
        "access": text("How it is read. `files` is for uploaded snapshots.", _TAKES),
        "region": text("Where to find it in EKS."),
        "eks_name": text("Its name in EKS, if that is another."),
        "role_arn": _ROLE,
        "context": text("Of the kubeconfig."),
        "kubeconfig": text("A path on the server, in place of the server's own kubeconfig."),
        "account": text("Its AWS account, if the cluster does not show it."),
    }
    required = ("name", "access")
    key = ("name",)

    def stored(self) -> Iterator[Stored[Cluster]]:
        for cluster in Cluster.objects.real().filter(removed=False):
            yield Stored(str(cluster.id), _as_declared(cluster), cluster)

    def parse(self, given: Entry) -> Entry:
        access = given["access"]
        for name in sorted(given.keys() - {"name", "access", "account", *_TAKES[access]}):
            raise UserError(f"A cluster with the access {access} takes no {name}.", name)
        if (needed := "region" if given.keys() & _EKS else _NEEDS.get(access)) and needed not in given:
            raise UserError(f"Give the cluster's {needed}.")
        return _as_declared(_declared({name: _PARSERS.get(name, str.strip)(value) for name, value in given.items()}))

    def save(self, entry: Entry, old: Stored[Cluster] | None, run: Run) -> None:
        wanted = _declared(entry)
        known = Cluster.objects.filter(name=wanted.name, kubeconfig=wanted.kubeconfig)
        if "kubeconfig" in entry and not (run.on_server or known.exists()):
            raise UserError(
                "A kubeconfig can run programs, so only a command on the server can name one.", "kubeconfig"
            )
        if wanted.kubeconfig:
            kubeconfig.Kubeconfig(wanted.kubeconfig).context(wanted.context)
        if (cluster := locked(wanted)).latest_s:
            _keep_past_costs(cluster, wanted)
        fields = {name: getattr(wanted, name) for name in CONNECTION}
        if wanted.access == Access.COLLECTOR:  # whose place in its stream of batches must stay
            eks = {"eks_region": wanted.region, "eks_name": wanted.eks_name, "role_arn": wanted.role_arn}
            add_cluster(wanted.name, collector=True, in_cluster=False, **eks)
        elif any(getattr(cluster, name) != value for name, value in fields.items()):
            fields["cursors"] = cluster.identity
        fields |= {"region": wanted.region or cluster.region, "account": wanted.account, "removed": False}
        Cluster.objects.filter(id=cluster.id).update(**fields, revision=F("revision") + 1)

    def remove(self, old: Stored[Cluster]) -> None:
        stop_watching(old.row)


class Bills(Kind[BillExport]):
    section = "bills"
    description = "Exports of the AWS bill, in S3."
    fields = {"uri": text("Like s3://BUCKET/PREFIX/NAME."), "role_arn": _ROLE}
    required = key = ("uri",)

    def stored(self) -> Iterator[Stored[BillExport]]:
        for export in BillExport.objects.order_by("uri"):
            yield Stored(str(export.id), without_blanks(uri=export.uri, role_arn=export.role_arn), export)

    def parse(self, given: Entry) -> Entry:
        return without_blanks(uri=s3.S3Location.parse(given["uri"]).uri, role_arn=parse_role(given.get("role_arn", "")))

    def save(self, entry: Entry, old: Stored[BillExport] | None, run: Run) -> None:
        BillExport.objects.update_or_create({"role_arn": entry.get("role_arn", ""), "error": ""}, uri=entry["uri"])

    def remove(self, old: Stored[BillExport]) -> None:
        s3.remove_export(old.row.uri)
