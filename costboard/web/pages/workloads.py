from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from clusters.kube.pod_specs import init_container_text
from clusters.models import Workload
from clusters.records import PodTraits
from costboard.advice.comparison.inputs import traits_of
from costboard.base.clock import HOUR, floor, parse_time
from costboard.ledger.calc.columns import COMPONENTS
from costboard.ledger.calc.hour import FargateHour
from costboard.ledger.explain import Explanation, explain
from costboard.reports import one_off_runs
from costboard.reports.grouping import visible_label_sets
from costboard.reports.query import BILLED, INCLUDED, SERVICES
from costboard.reports.workloads import WorkloadName, WorkloadState, state_of, without_pods
from costboard.teams.access import Role
from costboard.web.cost_controls import asked_query
from costboard.web.cost_view import CostView
from costboard.web.downloads import csv_response
from costboard.web.guards import route
from costboard.web.pages.comparisons import verdict_card

_MOST_STOPPED = 50
_EMPTY_BALANCER = "This is what its load balancer costs while no pod is behind it. Otherwise those workloads pay."
_STANDS_IN = {
    "PersistentVolumeClaim": "This is what its volume costs while no pod mounts it. Otherwise that workload pays.",
    **dict.fromkeys(("Service", "Ingress", "Gateway", "TargetGroupBinding"), _EMPTY_BALANCER),
}


@route("workloads/", "workloads", Role.MEMBER)
def workloads(request: HttpRequest) -> HttpResponse:
    return CostView(request, ["workload"]).render("workloads/all.html")


@route("workloads/without-pods/", "workloads.without-pods", Role.MEMBER)
def stopped(request: HttpRequest) -> HttpResponse:
    """Fetched by the list of workloads. What has no pods has no labels to filter by, either."""
    query, wanted = asked_query(request), request.GET.get("q", "").strip().casefold()
    found = [
        one
        for one in without_pods(query)
        if all(one._asdict().get(field) in values for field, values in query.filters.items())
        and wanted in " ".join(one).casefold()
    ]
    return render(request, "workloads/without_pods.html", {"shown": found[:_MOST_STOPPED], "number": len(found)})


def _fargate_pods(explanation: Explanation) -> list[tuple[FargateHour, str]]:
    """Each with a sentence about the init container that sets its size, if one does."""
    traits = traits_of({one.pod.facts.traits_id for one in explanation.on_fargate}, PodTraits)
    return [(one, init_container_text(traits[one.pod.facts.traits_id])) for one in explanation.on_fargate]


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
    name = WorkloadName(**named)
    if not (found := Workload.objects.filter(cluster__name=named.pop("cluster"), **named).first()):
        if name not in without_pods(view.query):
            raise Http404
        return render(request, "workloads/never_ran.html", {"workload": name})
    visible = visible_label_sets(view.query, found.id)
    if visible is not None and not visible:
        raise Http404
    hour = request.GET.get("hour")
    explanation = explain(found, floor(parse_time(hour, "hour"), HOUR) if hour else None, visible)
    spent = [row.spent.components for row in view.report.rows]
    has_one_offs = bool(found.runs.order_by("-end_s").values_list("run_id", flat=True).first())
    stands_in = "" if found.runs.exists() else _STANDS_IN.get(found.kind, "")
    state = None if stands_in else state_of(found, has_one_offs)
    is_compared = state in (WorkloadState.RUNNING, WorkloadState.BETWEEN_RUNS) and not found.cluster.removed
    return view.render(
        "workloads/one.html",
        workload=found,
        stands_in=stands_in,
        has_one_offs=has_one_offs,
        stopped=state if state in (WorkloadState.STOPPED, WorkloadState.DELETED) else "",
        card=verdict_card(request, found) if is_compared else None,
        explanation=explanation,
        fargate_pods=_fargate_pods(explanation),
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
