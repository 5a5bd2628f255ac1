from typing import Annotated, NotRequired, TypedDict

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.listing import list_route, list_type, listed_as
from costboard.api.people.users import RoleChoice
from costboard.base.json_types import TeamName, WarningsJson, example, one_of, warnings_json
from costboard.base.serializing import serialize
from costboard.reports.team_changes import unknown_team_warnings
from costboard.sso import accounts
from costboard.sso.models import AccessMapping, Match
from costboard.teams.access import Role


class _Matching(TypedDict):
    match: Annotated[str, one_of(Match.values)]
    value: Annotated[str, example("checkout-engineers")]


class MappingJson(_Matching):
    id: int
    role: RoleChoice
    team: TeamName | None


class AddedMappingJson(MappingJson, WarningsJson):
    pass


class NewMappingJson(_Matching):
    role: NotRequired[RoleChoice]
    team: NotRequired[str]


@list_route("sso/mappings/", "List sign-on mappings", list_type("mappings", MappingJson), Role.ADMINISTRATOR)
def list_mappings(request: Request) -> HttpResponseBase:
    return listed_as(request, "mappings", AccessMapping.objects.all(), MappingJson)


@routes.post(
    "sso/mappings/",
    "Add a sign-on mapping",
    example={"match": "group", "value": "checkout-engineers", "team": "checkout"},
    statuses=[201],
)
def add_mapping(request: Request, body: NewMappingJson) -> AddedMappingJson:
    """It applies at once. A team alone makes members."""
    warnings = warnings_json(unknown_team_warnings(team := body.get("team", "").strip()))
    added = accounts.add_mapping(body["match"], body["value"], body.get("role", ""), team)
    return serialize(AddedMappingJson, added, **warnings)


@routes.delete("sso/mappings/<int:mapping_id>/", "Remove a sign-on mapping")
def remove_mapping(request: Request, mapping_id: int) -> None:
    """And the access that it gave, unless that makes the caller an administrator."""
    accounts.remove_mapping(get_object_or_404(AccessMapping, id=mapping_id).id, request.user.pk)
