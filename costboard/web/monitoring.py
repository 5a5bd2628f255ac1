"""The routes that machines ask: liveness, readiness, metrics and OpenCost's API."""

import logging
from collections.abc import Callable
from functools import cache, partial
from http import HTTPStatus
from typing import NamedTuple

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from costboard.base import database
from costboard.base.errors import UserError
from costboard.opencost import views as opencost
from costboard.opencost.routes import is_opencost
from costboard.teams.access import Role, Viewer, viewer_of
from costboard.teams.models import Token
from costboard.web.metrics import CONTENT_TYPE, exposition

Refuse = Callable[..., HttpResponse]  # from a message, a status and headers
logger = logging.getLogger(__name__)


def _plain(text: str, status: int = HTTPStatus.OK, **headers: str) -> HttpResponse:
    return HttpResponse(f"{text}\n", "text/plain; charset=utf-8", status, headers=headers)


def _alive(request: HttpRequest) -> HttpResponse:
    """Asks nothing of the database, whose outage no restart would cure."""
    return _plain("ok")


@cache
def _require_tables() -> None:
    """Remembered once it passes, since it reads every migration."""
    if database.is_behind():
        raise UserError(database.BEHIND)


def _ready(request: HttpRequest) -> HttpResponse:
    """Pages need no Redis, so it is not asked."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    _require_tables()
    return _plain("ok")


def _metrics(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    return HttpResponse(exposition(viewer), CONTENT_TYPE)


def _with_token(
    view: Callable[[HttpRequest, Viewer], HttpResponse], refuse: Refuse, request: HttpRequest
) -> HttpResponse:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (token := Token.objects.with_secret(secret.strip())):
        text = "Send a token from `costboard token create` in the header `Authorization: Bearer TOKEN`."
        return refuse(text, HTTPStatus.UNAUTHORIZED, **{"WWW-Authenticate": "Bearer"})
    if (viewer := viewer_of(token)).role == Role.NOBODY:
        return refuse("This token may only upload.", HTTPStatus.FORBIDDEN)
    return view(request, viewer)


class _Route(NamedTuple):
    view: Callable[[HttpRequest], HttpResponse]
    refuse: Refuse = _plain
    error_status: int = HTTPStatus.SERVICE_UNAVAILABLE  # of a `UserError` that has none of its own


_ROUTES = {
    "/healthz": _Route(_alive),
    "/readyz": _Route(_ready),
    "/metrics": _Route(partial(_with_token, _metrics, _plain)),
}
_OPENCOST = _Route(partial(_with_token, opencost.answer, opencost.refusal), opencost.refusal, HTTPStatus.BAD_REQUEST)


class Monitoring(MiddlewareMixin):
    """Comes before the checks of host and TLS: these clients ask a pod's or a Service's own address."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        path = request.path_info.removesuffix("/")
        if not (route := _OPENCOST if is_opencost(path) else _ROUTES.get(path)):
            return None
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        try:
            response = route.view(request)
        except UserError as error:
            status, headers = getattr(error, "status", route.error_status), getattr(error, "headers", {})
            response = route.refuse(str(error), status, **headers)
        except DatabaseError as error:
            if not (outage := database.behind(error)):
                raise
            logger.warning("%s", outage)
            response = route.refuse(outage.summary, HTTPStatus.SERVICE_UNAVAILABLE)
        add_never_cache_headers(response)
        return response
