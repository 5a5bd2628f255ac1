from functools import partial
from typing import Annotated, NotRequired, TypedDict

from django.conf import settings
from django.http import HttpResponseBase
from rest_framework.request import Request

from clusters.history import capacity_types, duplicate_clusters
from clusters.models import Cluster, Snapshot, check_name
from clusters.sources import kubectl_files, registration
from costboard.api import routes
from costboard.api.auth import uploaders_too, viewer
from costboard.api.bodies import BINARY, form_of, read_files
from costboard.api.errors import RefusedError
from costboard.api.listing import list_route, list_type, listed
from costboard.api.routes import is_set
from costboard.base.clock import DAY, parse_time
from costboard.base.errors import OvertakenError, UserError
from costboard.base.json_types import ClusterName, NamespaceName, Time, csv_columns, doc, example, one_of
from costboard.base.serializing import serialize
from costboard.ledger import control_plane, removal
from costboard.ledger.build import bring_up
from costboard.maintenance.purge import purge
from costboard.reports.clusters import ClusterJson, cluster_row, with_snapshots

MAX_UPLOAD_BYTES = 2**30  # about 60,000 pods; lower than a file's, since any holder of a token can send this much


class SnapshotJson(TypedDict):
    cluster: ClusterName
    at: Time
    nodes: int | None
    pods: int | None
    duration_ms: int
    replayed: Annotated[bool, doc("Whether the events since the one before were read too.")]
    notes: Annotated[list[str], example(["The files hold no nodes, so those seen earlier count as still running."])]
    error: Annotated[str | None, example("The cluster did not answer in 60 seconds.")]


class NewClusterJson(TypedDict):
    name: str
    context: Annotated[str, doc("In the server's own kubeconfig.")]


class ConnectedClusterJson(ClusterJson):
    notes: Annotated[list[str], doc("What could be read better with more rights.")]


class CapacityTypeJson(TypedDict):
    group: Annotated[str, doc("A node group, or the instance type of nodes that are in none.")]
    capacity_type: Annotated[str, one_of(capacity_types.CHOICES)]


class ControlPlaneTierJson(TypedDict):
    tier: Annotated[str, one_of(control_plane.TIER_CHOICES)]
    since: NotRequired[Annotated[str, doc("A date or a time. By default, for all of history.")]]


def _named(name: str) -> Cluster:
    if found := Cluster.objects.filter(name=name).defer("cursors").first():
        return found
    raise RefusedError(404, f"There is no cluster named {name[:100]!r}.", "name")


def _real(name: str) -> Cluster:
    if (cluster := _named(name)).demo:
        raise RefusedError(409, f"{name} is part of the demo, which can only be removed as a whole.", "name")
    return cluster


def _told(text: str, cluster: Cluster) -> str:
    """Where the server keeps its credentials is not for the API to tell."""
    return text.replace(cluster.kubeconfig, "(kubeconfig)") if cluster.kubeconfig else text


def _cluster_rows(**only: str) -> list[ClusterJson]:
    rows = ((cluster, cluster_row(cluster)) for cluster in with_snapshots(**only))
    return [row | {"error": row["error"] and _told(row["error"], cluster)} for cluster, row in rows]


def _snapshot_row(snapshot: Snapshot, cluster: Cluster) -> SnapshotJson:
    counts = {"nodes": None, "pods": None} if snapshot.error else {}
    notes, error = [_told(note, cluster) for note in snapshot.notes], _told(snapshot.error, cluster) or None
    return serialize(SnapshotJson, snapshot, cluster=cluster.name, notes=notes, error=error, **counts)


@list_route("clusters/", "List clusters", list_type("clusters", ClusterJson))
def list_clusters(request: Request) -> HttpResponseBase:
    return listed(request, "clusters", _cluster_rows(), dict, csv_columns(ClusterJson))


@routes.get("clusters/<str:name>/", "Show a cluster")
def show_cluster(request: Request, name: str) -> ClusterJson:
    return _cluster_rows(name=_named(name).name)[0]


@routes.delete(
    "clusters/<str:name>/",
    "Remove a cluster",
    parameters={"purge": Annotated[bool, doc("Delete its history too.")]},
    errors=[409],
)
def remove_cluster(request: Request, name: str) -> None:
    """Stops its snapshots and its run rate. Uploads are then refused, unless they have `resume`."""
    (purge if is_set(request, "purge") else removal.stop_watching)(_real(name))


@routes.post("clusters/", "Connect a cluster", example={"name": "staging", "context": "staging"}, statuses=[201])
def connect_cluster(request: Request, body: NewClusterJson) -> ConnectedClusterJson:
    """Its rights are checked first. A known name keeps its history."""
    cluster, notes = registration.add_server_context(**body)
    return {**_cluster_rows(name=cluster.name)[0], "notes": [_told(note, cluster) for note in notes]}


@routes.put(
    "clusters/<str:name>/capacity-type/",
    "State a capacity type",
    example={"group": "general", "capacity_type": "spot"},
    errors=[409],
)
def state_capacity_type(request: Request, name: str, body: CapacityTypeJson) -> None:
    """For nodes whose labels do not tell it. It applies to the past too, and `unknown` takes it back."""
    capacity_types.state_capacity_type(_real(name), **body)


@routes.put(
    "clusters/<str:name>/control-plane-tier/", "State a control plane's tier", example={"tier": "xl"}, errors=[409]
)
def state_control_plane_tier(request: Request, name: str, body: ControlPlaneTierJson) -> None:
    """For a cluster whose tier EKS does not report."""
    control_plane.state_tier(_real(name), **body)


@list_route(
    "clusters/<str:name>/snapshots/",
    "List a cluster's snapshots",
    list_type("snapshots", SnapshotJson),
    parameters={
        "start": routes.text("Only those from this date or time on.", "2026-05-01"),
        "end": routes.text("Only those before this one.", "2026-05-02"),
    },
)
def list_cluster_snapshots(request: Request, name: str) -> HttpResponseBase:
    """The newest first, failed ones included."""
    cluster = _named(name)
    snapshots = cluster.snapshots.order_by("-at_s", "-id")
    for field, lookup in {"start": "at_s__gte", "end": "at_s__lt"}.items():
        if text := request.query_params.get(field):
            snapshots = snapshots.filter(**{lookup: parse_time(text, field)})
    row = partial(_snapshot_row, cluster=cluster)
    return listed(request, "snapshots", snapshots, row, csv_columns(SnapshotJson))


@routes.post(
    "clusters/<str:name>/snapshots/",
    "Upload a snapshot",
    parameters={
        "at": routes.text("When it was saved. The default is now.", "2026-05-01T09:30:00Z"),
        "namespace": Annotated[list[NamespaceName], doc("It covers only these namespaces.")],
        "region": routes.text("For Fargate pods whose nodes are not in it.", "us-east-1"),
        "rebuilt": Annotated[bool, doc("It is of a new cluster, which continues this one's history.")],
        "resume": Annotated[bool, doc("Count a removed cluster again. An upload token may not.")],
        "force": Annotated[bool, doc("Take it although it looks like a part of the cluster.")],
    },
    files={"application/octet-stream": BINARY, **form_of({"type": "array", "items": BINARY})},
    statuses=[201],
    errors=[409],
)
@uploaders_too
def upload_snapshot(request: Request, name: str) -> SnapshotJson:
    """The output of `kubectl get ... -o json` or `-o yaml`, as the body or as the files of a form.

    It needs an administrator, or this cluster's upload token. A new name adds a cluster. The body may have
    `Content-Encoding: gzip`, and a form's file a name that ends in `.gz`. The limit is 1 GiB unpacked, or the
    server's own if that is less.
    """
    given = request.query_params
    check_name(name)
    at_s = parse_time(given["at"], "at") if given.get("at") else None
    namespaces = ",".join(given.getlist("namespace")).replace(",", " ").split()
    consent = {flag: is_set(request, flag) for flag in kubectl_files.Consent._fields}
    if consent["resume"] and not viewer(request).sees_all:
        raise RefusedError(403, "Only an administrator can resume a removed cluster.", "resume")
    try:
        files = read_files(request, min(MAX_UPLOAD_BYTES, settings.MAX_UPLOAD_BYTES))
        snapshot = kubectl_files.snapshot_files(name, files, at_s, namespaces, given.get("region", ""), **consent)
    except UserError as error:
        if isinstance(error, duplicate_clusters.DuplicateClusterError) and not viewer(request).sees_all:
            raise UserError("This cluster has another name already, and would be counted twice.", "name") from None
        if not isinstance(error, OvertakenError):
            error.field = "namespace" if error.field == "namespaces" else error.field or "file"
        raise
    bring_up(snapshot.cluster, since_s=snapshot.at_s - DAY)  # the worker does the rest of a long gap
    return _snapshot_row(snapshot, snapshot.cluster)
