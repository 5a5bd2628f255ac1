from typing import Annotated, Required, TypedDict, cast

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.errors import RefusedError
from costboard.api.listing import list_route, list_type, listed
from costboard.base.json_types import ClusterName, TeamName, Time, WarningsJson, doc, example, one_of, warnings_json
from costboard.reports.team_changes import unknown_team_warnings
from costboard.teams import people
from costboard.teams.access import Role
from costboard.teams.models import Token


class TokenJson(TypedDict):
    id: int
    name: Annotated[str, example("finance")]
    scope: Annotated[str, one_of(("everything", "team", "upload", "admin"))]
    team: TeamName | None
    upload_to: ClusterName | None
    status: Annotated[str, one_of(("active", "paused", "expired", "revoked"))]
    created: Time
    expires: Time | None
    owner: Annotated[str | None, example("admin")]
    last_used: Time | None


class AddedTokenJson(TokenJson, WarningsJson):
    secret: Annotated[str, doc("It cannot be read again.")]


class NewTokenJson(TypedDict, total=False):
    name: Required[str]
    team: Annotated[str, doc("It reads only this team's costs.")]
    upload_to: Annotated[str, doc("It only uploads this cluster's snapshots.")]
    admin: Annotated[bool, doc("It does what an administrator can. A token cannot ask for this.")]
    expires: Annotated[str, doc("A time, or a number of days. By default, never.")]


@list_route("tokens/", "List tokens", list_type("tokens", TokenJson), Role.ADMINISTRATOR)
def list_tokens(request: Request) -> HttpResponseBase:
    return listed(request, "tokens", Token.objects.order_by("id"), people.token_json, people.TOKEN_COLUMNS)


@routes.post("tokens/", "Create a token", example={"name": "finance", "expires": "90"}, statuses=[201])
def create_token(request: Request, body: NewTokenJson) -> AddedTokenJson:
    """Without a limit it reads everything. Its owner is the caller, or the owner of the calling token."""
    owner = request.user.get_username()
    if isinstance(request.auth, Token):
        if body.get("admin"):  # or it could outlive its own expiry and revocation
            raise RefusedError(403, "A token cannot make one that administers. Use the page or the command.", "admin")
        owner = request.auth.owner
    warnings = warnings_json(unknown_team_warnings(body.get("team", "").strip()))
    secret = people.create_token(**body, owner=owner)
    return cast(AddedTokenJson, {**people.token_json(Token.objects.of(secret).get()), "secret": secret, **warnings})


@routes.delete("tokens/<int:token_id>/", "Revoke a token")
def revoke_token(request: Request, token_id: int) -> None:
    """It stays in the list."""
    people.revoke_token(get_object_or_404(Token, id=token_id))
