"""A node's page, and the pods and containers on a workload's."""

from dataclasses import replace

from django.db.models import F
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from clusters.models import Cluster
from costboard.reports.costs import rows
from costboard.reports.dimensions import NOT_KEPT, WORKLOAD_FIELDS
from costboard.reports.nodes import NodeLife, node_life
from costboard.reports.query import BY_CLUSTER, SEPARATE, Query
from costboard.reports.window import Window, as_kept
from costboard.teams.access import Role
from costboard.web import group_names
from costboard.web.cost_controls import asked_query
from costboard.web.cost_view import CostView
from costboard.web.guards import route

_MOST_SHOWN = 10


class NodeView(CostView):
    """Unless the address has a window, it is of the node's whole life."""

    def __init__(self, request: HttpRequest, cluster: Cluster, life: NodeLife) -> None:
        self._life = life
        super().__init__(request, ("pod", "workload", "team"), cluster=[cluster.name], node=[life.facts.name])

    def narrowed(self, query: Query) -> Query:
        return query if self.has_dates else replace(query, window=as_kept(Window(*self._life.hours)))

    @property
    def presets(self) -> list[tuple[str, str, bool]]:
        return [(value, text, chosen and self.has_dates) for value, text, chosen in super().presets]


@route("node/", "clusters.node")
def node(request: HttpRequest) -> HttpResponse:
    cluster = get_object_or_404(Cluster.objects.exclude(latest_s=None), name=request.GET.get("cluster", ""))
    if not (life := node_life(cluster, request.GET.get("node", ""))):
        raise Http404
    return NodeView(request, cluster, life).render("clusters/node.html", cluster=cluster, life=life)


def _listed(request: HttpRequest, query: Query, by: str, other: str) -> dict[str, object]:
    """Each container leads to its pods, and each pod to its containers."""

    def link(value: str | None) -> str:
        filters = {**query.filters, by: [value or ""], "by": [other]}
        return group_names.address("explorer", request.GET, filters) if value not in (None, NOT_KEPT) else ""

    found = rows(replace(query, by=(by,)))
    shown = [(group_names.name_of(row), link(row.fields[by]), row) for row in found[:_MOST_SHOWN]]
    rest = found[_MOST_SHOWN:]
    spent, rate = sum(row.spent.total for row in rest), sum(row.monthly_run_rate or 0 for row in rest)
    return {"by": by, "rows": shown, "more": len(rest), "rest": spent, "rest_rate": rate}


@route("workload/pods/", "workloads.pods", Role.MEMBER)
def pods(request: HttpRequest) -> HttpResponse:
    """A part of a workload's page that is fetched after it, since it reads runs."""
    query = asked_query(request, **{field: [request.GET.get(field, "")] for field in WORKLOAD_FIELDS})
    query = replace(
        query, shared=SEPARATE, overhead=SEPARATE, idle=SEPARATE if query.idle == BY_CLUSTER else query.idle
    )
    lists = [_listed(request, query, "container", "pod"), _listed(request, query, "pod", "container")]
    has_spend = query.clusters().exclude(first_s=F("latest_s")).exists()
    return render(request, "workloads/pods.html", {"lists": lists, "has_spend": has_spend})
