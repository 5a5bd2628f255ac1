from collections.abc import Iterable
from typing import NamedTuple

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clusters.asset_records import VolumeFacts
from clusters.history import capacity_types, missing_kinds
from clusters.models import BalancerRun, Cluster, VolumeRun
from costboard.base.clock import rfc3339
from costboard.base.money import decimal_or_none, decimal_text
from costboard.base.parameters import choice
from costboard.ledger import control_plane, removal
from costboard.ledger.inventory import Asset, inventory
from costboard.maintenance import purge
from costboard.reports.clusters import cluster_row, with_snapshots
from costboard.reports.nodes import NodeGroup, NodeNow, node_groups, nodes_now, with_pods
from costboard.reports.query import BASES, page_basis
from costboard.reports.readiness import require_built
from costboard.teams.access import Role
from costboard.web.cost_view import CostView
from costboard.web.downloads import csv_response
from costboard.web.forms import succeeded
from costboard.web.guards import action, route


@route("clusters/", "clusters")
def clusters(request: HttpRequest) -> HttpResponse:
    return CostView(request, ["cluster"]).render("clusters/all.html", clusters=Cluster.objects.only("name"))


def _group_row(group: NodeGroup) -> dict[str, object]:
    amounts = ("allocated", "usable_idle", "reserved", "total", "monthly_run_rate")
    known = group.total or group.monthly_run_rate or not group.unpriced
    row = {"node_group": group.name, "capacity_type": group.capacity_type, "nodes": group.types.total()}
    return (
        row
        | {name: decimal_text(getattr(group, name)) if known else None for name in amounts}
        | {"partly_unpriced": group.unpriced, "estimated": decimal_text(group.estimated) if known else None}
    )


def _node_row(node: NodeNow) -> dict[str, object]:
    row = {name: getattr(node.facts, name) for name in ("name", "node_group", "instance_type", "capacity_type", "zone")}
    return row | {"pods": node.pods, "usd_per_hour": node.price and decimal_text(node.price.nano)}


def _asset_row(asset: Asset) -> dict[str, object]:
    facts = asset.facts
    if isinstance(facts, VolumeFacts):
        row = {name: getattr(facts, name) for name in ("name", "volume_id", "claim", "phase", "storage_class")}
    else:
        row = {"hostname": facts.name, "made_for": " ".join(f"{p.kind}/{p.namespace}/{p.name}" for p in asset.holders)}
    return row | {
        "description": asset.what,
        "used_by": " ".join(f"{user.kind}/{user.namespace}/{user.name}" for user in asset.workloads),
        "unused_since": asset.unused_since_s and rfc3339(asset.unused_since_s),
        "monthly_run_rate": decimal_or_none(asset.monthly),
    }


class _Card(NamedTuple):
    name: str
    noun: str
    runs: type[VolumeRun | BalancerRun]


_CARDS = {
    card.name: card
    for card in (_Card("volumes", "volume", VolumeRun), _Card("balancers", "load balancer", BalancerRun))
}


class _Listing(NamedTuple):
    card: _Card
    page: "Page[Asset]"
    priced: int
    monthly: int
    unused: int
    unused_monthly: int
    unpriced: int


def _listing(request: HttpRequest, card: _Card, assets: list[Asset]) -> _Listing:
    costs = [asset.monthly for asset in assets if asset.monthly is not None]
    unused = [asset.monthly for asset in assets if asset.monthly is not None and asset.unused_since_s is not None]
    page, counted = Paginator(assets, 25).get_page(request.GET.get(card.name)), sum(asset.counted for asset in assets)
    return _Listing(card, page, len(costs), sum(costs), len(unused), sum(unused), counted - len(costs))


def _by_kind(found: Cluster, basis: str) -> dict[str, list[Asset]]:
    assets = inventory(found, basis)
    return {"volumes": [a for a in assets if a.is_volume], "balancers": [a for a in assets if not a.is_volume]}


def _download(name: str, rows: Iterable[dict[str, object]]) -> HttpResponse:
    table = list(rows)
    return csv_response(name, list(table[0]) if table else [], table)


@route("clusters/<str:name>/", "clusters.one")
def cluster(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Cluster, name=name)
    if found.latest_s is None:
        return redirect("status")
    view = CostView(
        request,
        ("namespace", "team", "workload", "node-group", "capacity-type", "instance-type", "zone", "node"),
        cluster=[name],
    )
    if (wanted := request.GET.get("format", "")) in _CARDS:
        return _download(wanted, map(_asset_row, _by_kind(found, view.query.basis)[wanted]))
    nodes = nodes_now(found)
    groups = node_groups(view.query, nodes)
    if wanted == "node-groups":
        require_built(view.report.coverage, view.query.window)
        return _download(wanted, map(_group_row, groups))
    if wanted == "nodes":
        return _download(wanted, map(_node_row, with_pods(found, nodes)))
    page = Paginator(nodes, 25).get_page(request.GET.get("nodes"))
    page.object_list = with_pods(found, list(page.object_list))
    some = (card for card in _CARDS.values() if card.runs.objects.filter(cluster=found, end_s=None).exists())
    cards, left_out = [] if found.removed else list(some), missing_kinds.warning(found)
    return view.render(
        "clusters/one.html",
        cluster=found,
        account=cluster_row(with_snapshots(name=name).get())["account"],
        groups=groups,
        nodes=page,
        left_out=left_out,
        cards=cards,
        unlabelled=capacity_types.groups_without_label(found),
        capacity_types=capacity_types.CHOICES,
        tier=found.control_plane.get("tier"),
        tiers=control_plane.TIER_CHOICES,
    )


@route("clusters/<str:name>/assets/", "clusters.assets")
def assets(request: HttpRequest, name: str) -> HttpResponse:
    """Fetched by the cluster's page, with that page's parameters: finding who uses each takes a walk over all pods."""
    found = get_object_or_404(Cluster, name=name)
    kinds = _by_kind(found, choice("basis", request.GET.get("basis") or page_basis(), BASES))
    listings = [_listing(request, _CARDS[kind], some) for kind, some in kinds.items() if some]
    return render(request, "clusters/assets.html", {"cluster": found, "listings": listings})


@route("clusters/<str:name>/remove/", "clusters.remove", Role.ADMINISTRATOR)
def remove(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Cluster.objects.real(), name=name)
    if request.method != "POST":
        return render(request, "clusters/remove.html", {"cluster": found})
    if request.POST.get("history") == "delete":
        purge.purge(found)
        return succeeded(request, f"{name} and its history are deleted.", "clusters")
    removal.stop_watching(found)
    return succeeded(request, f"{name} is no longer watched. Its history is kept.", "clusters")


@action("clusters/<str:name>/capacity-type/", "clusters.capacity_type")
def set_capacity_type(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Cluster.objects.real(), name=name)
    group, capacity_type = request.POST.get("group", ""), request.POST.get("capacity_type", "")
    return succeeded(request, capacity_types.state_capacity_type(found, group, capacity_type), "clusters.one", name)


@action("clusters/<str:name>/control-plane-tier/", "clusters.tier")
def set_tier(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Cluster.objects.real(), name=name)
    tier, since = request.POST.get("tier", ""), request.POST.get("since", "")
    return succeeded(request, control_plane.state_tier(found, tier, since), "clusters.one", name)
