"""Middleware: trusted proxies, the open demo, the size of a body, and errors as pages and in the log."""

import logging
from contextlib import suppress
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin
from django.utils.encoding import escape_uri_path
from rest_framework.views import APIView

from costboard.base.clock import DAY, parse_time
from costboard.base.errors import UserError
from costboard.base.hosts import is_loopback
from costboard.reports.readiness import NotBuiltError


def _address(text: str) -> IPv4Address | IPv6Address:
    """Load balancers can add the port, and a socket for both families shows IPv4 inside IPv6."""
    has_port = text.startswith("[") or text.count(":") == 1
    address = ip_address(urlsplit(f"//{text}").hostname or "" if has_port else text)
    return getattr(address, "ipv4_mapped", None) or address


class TrustedProxies(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        with suppress(ValueError, IndexError):  # without a usable address, the peer's own stands
            peer = _address(request.META.get("REMOTE_ADDR", ""))
            if not any(peer in network for network in settings.TRUSTED_PROXIES):
                return
            if request.headers.get("X-Forwarded-Proto", "").partition(",")[0].strip().lower() == "https":
                request.META["wsgi.url_scheme"] = "https"
            # Counted from the right. Skipping trusted addresses would let a client inside the VPC write its own.
            client = request.headers.get("X-Forwarded-For", "").split(",")[-settings.PROXY_HOPS]
            request.META["REMOTE_ADDR"] = str(_address(client.strip()))


logger = logging.getLogger(__name__)


class DemoVisitor(MiddlewareMixin):
    """The visitor is no administrator: anyone on the machine can visit, and must not connect its clusters."""

    def process_request(self, request: HttpRequest) -> None:
        if settings.OPEN_DEMO and is_loopback(request.META.get("REMOTE_ADDR", "")):
            request.user = User(username="visitor", is_staff=True)


class FailedRequests(MiddlewareMixin):
    """One line for each. The query is left out, since people put tokens there by mistake."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if (status := response.status_code) < HTTPStatus.BAD_REQUEST:
            return response
        level, cause = logging.WARNING if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.INFO, ""
        if status == HTTPStatus.BAD_REQUEST:
            try:
                request.get_host()
            except DisallowedHost:
                host = request.headers.get("Host")
                level = logging.WARNING
                cause = f": the host {host!r} is not in COSTBOARD_URL or COSTBOARD_ALLOWED_HOSTS"
        path, client = escape_uri_path(request.path), request.META.get("REMOTE_ADDR")
        logger.log(level, "%d %s %s from %s%s", status, request.method, path, client, cause)
        return response


def _may_send_much(request: HttpRequest) -> bool:
    """The API's views check the token before they read. The page of its documentation is not one of them."""
    match = is_valid_path(request.path_info)
    return request.user.is_authenticated or bool(match and issubclass(getattr(match.func, "cls", object), APIView))


class BodyLimit(MiddlewareMixin):
    """Refuses a body unread. gunicorn has no limit, and the CSRF check would copy even a stranger's form to disk."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        try:
            size_bytes = int(request.META.get("CONTENT_LENGTH", ""))
        except ValueError:  # Django then reads nothing
            return None
        if size_bytes > settings.MAX_UPLOAD_BYTES:
            limit_mib = settings.MAX_UPLOAD_BYTES // 2**20
            text = f"The upload is larger than the limit of {limit_mib:,} MiB (COSTBOARD_MAX_UPLOAD_MIB)."
        elif size_bytes > settings.DATA_UPLOAD_MAX_MEMORY_SIZE and not _may_send_much(request):
            text = "Sign in before you upload."
        else:
            return None
        if request.path_info.startswith("/api/"):
            return JsonResponse({"error": {"message": text, "field": "file"}}, status=413)
        return render(request, "problem.html", {"title": "That is too large", "text": text}, status=413)


_DATE_PAIRS = [(f"{of}start", f"{of}{last}") for of in ("", "earlier_") for last in ("through", "end")]


class UserErrorPages(MiddlewareMixin):
    """A `UserError` that no form caught, such as a bad window in the address, becomes a page that tells it."""

    def process_view(self, request: HttpRequest, view: object, *_: object) -> HttpResponse | None:
        """On a page, two dates in the wrong order mean the time between them."""
        if request.method != "GET" or not view.__module__.startswith("costboard.web.pages."):
            return None
        for first, last in _DATE_PAIRS:
            with suppress(UserError, KeyError):
                last_s = parse_time(request.GET[last]) + (DAY - 1 if last.endswith("through") else 0)
                if parse_time(request.GET[first]) > last_s:
                    asked = request.GET.copy()
                    asked[first], asked[last] = str(asked[last]), str(asked[first])
                    return HttpResponseRedirect(f"{escape_uri_path(request.path)}?{asked.urlencode()}")
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, NotBuiltError):
            context = {"title": "Still being worked out", "text": str(error)}
            page = render_to_string("problem.html", context, request)
            return HttpResponse(page, status=error.status, headers=error.headers)
        if not isinstance(error, UserError):
            return None
        return render(request, "problem.html", {"title": "That cannot be shown", "text": str(error)}, status=400)
