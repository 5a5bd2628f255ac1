"""Giving a page its address, holding it to the role that it needs, and noting who uses it."""

from collections.abc import Callable
from typing import cast

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.http import require_POST

from costboard.audit import actors
from costboard.teams.access import Role, View, Viewer, may_use, name_of, needs, viewer_of

Page = Callable[..., HttpResponse]
URL_PATTERNS: list[URLPattern] = []


def route(address: str, name: str, role: Role = Role.VIEWER, **arguments: str) -> Callable[[View], View]:
    """`name` begins with that of its section in the navigation. A page for members must limit what it shows."""

    def add(view: View) -> View:
        URL_PATTERNS.append(path(address, cast(Page, needs(role)(view)), arguments, name))
        return view

    return add


def action(address: str, name: str, role: Role = Role.ADMINISTRATOR) -> Callable[[Page], Page]:
    """Where a form that changes something is posted. It has no page of its own."""
    return lambda view: route(address, name, role)(require_POST(view))


def viewer(request: HttpRequest) -> Viewer:
    """Worked out once for a request that only reads."""
    if request.method != "GET":
        return viewer_of(request.user)
    known: dict[object, Viewer] = vars(request).setdefault("viewers", {})  # by user, since one may sign in meanwhile
    return known.get(request.user.pk) or known.setdefault(request.user.pk, viewer_of(request.user))


def visible_team(request: HttpRequest) -> str:
    """The team that the address names, if the viewer may see it."""
    if not ((name := request.GET.get("name")) and viewer(request).sees(name)):
        raise Http404
    return name


class PageRoles(MiddlewareMixin):
    """Public pages, and the API with its own permission class, are marked as needing no sign-in."""

    def process_view(self, request: HttpRequest, view: object, *_: object) -> None:
        if getattr(view, "login_required", True) and not may_use(viewer(request), view):
            raise PermissionDenied


def audited(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Tells the audit log whose request it is. The API sets `auth` once it has found a token."""

    def middleware(request: HttpRequest) -> HttpResponse:
        via = actors.Via.API if request.path_info.startswith("/api/") else actors.Via.PAGE
        with actors.through(via, lambda: name_of(getattr(request, "auth", None) or request.user)):
            return respond(request)

    return middleware
