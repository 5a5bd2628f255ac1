from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from clusters.models import Workload
from costboard.base.clock import HOUR, floor, parse_time
from costboard.ledger.calc.columns import COMPONENTS
from costboard.ledger.explain import explain
from costboard.reports import one_off_runs
from costboard.reports.grouping import visible_label_sets
from costboard.reports.query import BILLED, INCLUDED, SERVICES
from costboard.teams.access import Role
from costboard.web.cost_view import CostView
from costboard.web.downloads import csv_response
from costboard.web.guards import route
from costboard.web.pages.comparisons import verdict_card

_EMPTY_BALANCER = "This is what its load balancer costs while no pod is behind it. Otherwise those workloads pay."
_STANDS_IN = {
    "PersistentVolumeClaim": "This is what its volume costs while no pod mounts it. Otherwise that workload pays.",
    **dict.fromkeys(("Service", "Ingress", "Gateway", "TargetGroupBinding"), _EMPTY_BALANCER),
}


@route("workloads/", "workloads", Role.MEMBER)
def workloads(request: HttpRequest) -> HttpResponse:
    return CostView(request, ["workload"]).render("workloads/all.html")


@route("workload/", "workloads.one", Role.MEMBER)
def workload(request: HttpRequest) -> HttpResponse:
    """Named in the query string, since a name from a file can hold any character."""
    named = {field: request.GET.get(field, "") for field in ("cluster", "namespace", "kind", "name")}
    if named["cluster"] == SERVICES:  # which has no page of its own
        asked = dict(request.GET.lists()) | {"by": ["team"], "basis": [BILLED], "services": [INCLUDED]}
        return redirect(reverse("explorer", query=asked))
    view = CostView(
        request,
        ("capacity-type", "node-group", "container", "pod", "zone"),
        **{field: [value] for field, value in named.items()},
    )
    found = get_object_or_404(Workload, cluster__name=named.pop("cluster"), **named)
    visible = visible_label_sets(view.query, found.id)
    if visible is not None and not visible:
        raise Http404
    hour = request.GET.get("hour")
    spent = [row.spent.components for row in view.report.rows]
    return view.render(
        "workloads/one.html",
        workload=found,
        stands_in="" if found.runs.exists() else _STANDS_IN.get(found.kind, ""),
        has_one_offs=bool(found.runs.order_by("-end_s").values_list("run_id", flat=True).first()),
        card=verdict_card(request, found),
        explanation=explain(found, floor(parse_time(hour, "hour"), HOUR) if hour else None, visible),
        components=[(name, total) for name, *parts in zip(COMPONENTS, *spent, strict=True) if (total := sum(parts))],
        pod_seconds=sum(row.spent.seconds for row in view.report.rows),
    )


@route("runs/", "workloads.runs", Role.MEMBER)
def runs(request: HttpRequest) -> HttpResponse:
    view = CostView(request, ["cluster"])
    found = one_off_runs.find(view.query, view.search)
    if request.GET.get("format") == "csv":
        return csv_response("runs", one_off_runs.COLUMNS, found.csv_rows())
    return view.render("workloads/runs.html", found=found)
