"""Signing in to the API with a token, and holding every method to the role that it needs."""

from copy import copy

from django.contrib.auth.models import AnonymousUser
from django.http import QueryDict
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from costboard.teams.access import Role, View, Viewer, may_use, name_of, viewer_of
from costboard.teams.models import Token


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[object, Token]:
        """A token that administers acts for its user, where something needs an owner."""
        if token := Token.objects.with_secret(key):
            return (token.admin and token.user) or AnonymousUser(), token
        raise AuthenticationFailed(
            "This token is unknown, expired or revoked, or its owner has lost access. See `costboard token list`."
        )


class CookieAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        """By the header alone: looking for a form's field would read the body, before anyone is allowed to send one."""
        bodiless = copy(request._request)
        bodiless.POST = QueryDict()
        try:
            super().enforce_csrf(bodiless)  # type: ignore[arg-type]
        except PermissionDenied as error:
            raise PermissionDenied(f"{error.detail} Send the cookie `csrftoken` in the header `X-CSRFToken`.") from None


def viewer(request: Request) -> Viewer:
    return viewer_of(request.auth or request.user)


def caller(request: Request) -> str:
    return name_of(request.auth or request.user)


def refuse_reading_token(request: Request) -> None:
    """For what any user may change. A team's token has a member's role, but only for reading."""
    if request.auth and not viewer(request).administers:
        raise PermissionDenied("This token only reads. `costboard token create NAME --admin` makes one that writes.")


def uploaders_too(view: View) -> View:
    """Lets an upload token use a route for its own cluster, which the path names."""
    view.for_uploaders = True  # type: ignore[attr-defined]
    return view


class Roles(BasePermission):
    """Unless a method says otherwise, reading takes a viewer of everything, and writing an administrator."""

    message = "This user or token may not do that."

    def has_permission(self, request: Request, view: object) -> bool:
        method = getattr(view, str(request.method).lower(), None)
        if isinstance(request.auth, Token) and request.auth.upload_to:
            return hasattr(method, "for_uploaders") and request.auth.upload_to == getattr(view, "kwargs", {})["name"]
        unmarked = Role.VIEWER if request.method in SAFE_METHODS or method is None else Role.ADMINISTRATOR
        return may_use(viewer(request), method, unmarked)
