"""Before deploying: the paste-in estimate, and the calculator."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from costboard.advice import plan_options
from costboard.advice.estimates import service, tables
from costboard.advice.estimates.result import EstimateQuestion
from costboard.advice.estimates.service import PARAMETERS, WEB, EstimateAnswer
from costboard.advice.purchase_options import CURRENT, LABELS
from costboard.base.errors import UserError
from costboard.teams.access import Role
from costboard.web.guards import route, viewer
from pricing import starter

_EXAMPLE = {"cpu": "500m", "memory": "1Gi", "replicas": "3"}
_FORM_BYTES = 2**18  # beyond the manifests, and still inside Django's own limit


def _shown(answer: EstimateAnswer) -> dict[str, Any]:
    found, change, _ = answer
    return {
        "estimate": found,
        "movable": any(line.fit.eligible and line.pod_s for line in found.lines),
        "rows": [(line, tables.row(line, found.nodes)) for line in found.lines],
        "node_rows": found.nodes and tables.node_rows(found.nodes.plan.mix),
        "scenarios": tables.scenarios(found),
        "assets": tables.assets(found),
        "change": change,
        "changes": change and tables.changes(change),
    }


def _page(
    request: HttpRequest, name: str, given: dict[str, str], work: Callable[[EstimateQuestion], EstimateAnswer] | None
) -> HttpResponse:
    """What was typed stays in the form, whatever is wrong with it."""
    clusters = service.clusters_for(viewer(request)).exclude(region="")
    in_use = [region for region, _ in Counter(clusters.order_by("id").values_list("region", flat=True)).most_common()]
    values = {"region": (*in_use, "us-east-1")[0]} | given
    if values.get("cluster"):
        values["region"] = ""
    context: dict[str, Any] = {
        "values": values,
        "regions": sorted({*in_use, *starter.regions()}),
        "clusters": clusters.filter(removed=False).order_by("name").values_list("name", flat=True),
        "fields": (*_EXAMPLE, "region", "namespace", "duration", *plan_options.VALUES),
        "options_given": any(values.get(name) for name in plan_options.PARAMETERS),
        "limits": WEB,
        "purchases": {name: label for name, label in LABELS.items() if name != CURRENT},
    }
    status = 200
    try:
        if work:
            asked = {name: values[name] for name in PARAMETERS if name in values}
            question = service.parse_question(asked, viewer(request))
            values |= {"purchase": question.purchase, "region": question.region}
            with service.turn():
                context |= _shown(work(question))
    except UserError as error:
        context["error"], status = error, 429 if isinstance(error, service.BusyError) else 200
    return render(request, f"estimates/{name}.html", context, status=status)


@csrf_protect
def _estimate(request: HttpRequest) -> HttpResponse:
    given = {name: str(value) for name, value in request.POST.items()}

    def work(question: EstimateQuestion) -> EstimateAnswer:
        before = given.get("baseline", "")
        baseline = [("Baseline", before.encode())] if before.strip() else None
        return service.answer(question, [("Manifests", given.get("manifests", "").encode())], baseline, WEB)

    return _page(request, "estimate", given, work if request.method == "POST" else None)


@route("estimate/", "estimate", Role.MEMBER)
@csrf_exempt
def estimate(request: HttpRequest) -> HttpResponse:
    """The size is checked first, because the CSRF check reads the form and would refuse without a reason."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > WEB.size_bytes + _FORM_BYTES:
        raise UserError(service.TOO_LARGE)
    return _estimate(request)


@route("calculator/", "calculator", Role.MEMBER)
def calculator(request: HttpRequest) -> HttpResponse:
    asked = {name: str(value) for name, value in request.GET.items() if name not in ("duration", "namespace")}
    given = _EXAMPLE | asked
    typed = (given["cpu"], given["memory"], given["replicas"])
    return _page(request, "calculator", given, lambda question: EstimateAnswer(service.calculate(question, *typed)))
