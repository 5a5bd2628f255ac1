"""Answering OpenCost's routes, for someone whose token is already checked."""

from http import HTTPStatus

import msgspec
from django.http import HttpRequest, HttpResponse, JsonResponse

from costboard.opencost import routes
from costboard.opencost.allocations import allocations
from costboard.opencost.question import parse_question
from costboard.opencost.serializers import allocations_json, success_json, summary_json
from costboard.teams.access import Viewer


def refusal(message: str, status: int = HTTPStatus.BAD_REQUEST, **headers: str) -> HttpResponse:
    return JsonResponse(routes.error_json(status, message), status=status, headers=headers)


def answer(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    path = request.path_info.removesuffix("/")
    if path not in routes.SERVED:
        return refusal(routes.not_served(path), HTTPStatus.NOT_FOUND)
    if path in routes.CONFIGURATION:
        return JsonResponse(success_json({"currencyCode": "USD"}))
    found = allocations(parse_question(dict(request.GET.lists()), viewer))
    body = summary_json(found) if path in routes.SUMMARY else allocations_json(found)
    return HttpResponse(msgspec.json.encode(body), "application/json")
