"""Users, and the members and cost centres of teams."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Annotated, Any, NotRequired, Required, TypedDict

from django import forms
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.listing import list_route, list_type, listed
from costboard.base.clock import rfc3339, to_seconds
from costboard.base.errors import UserError
from costboard.base.grouping import grouped
from costboard.base.json_types import TeamName, Time, csv_columns, doc, example, one_of
from costboard.base.parameters import choice
from costboard.base.serializing import serialize
from costboard.reports.team_changes import every_team, existing_team
from costboard.sso import accounts
from costboard.teams import people
from costboard.teams.access import Role, role_of

RoleChoice = Annotated[str, one_of(accounts.ROLES)]
_PASSWORD = "correct horse battery"


class UserJson(TypedDict):
    id: int
    username: Annotated[str, example("admin")]
    email: Annotated[str | None, example("admin@example.com")]
    role: RoleChoice
    teams: list[TeamName]
    active: bool
    single_sign_on: Annotated[bool, doc("The mappings decide on their role and teams.")]
    signed_in: Annotated[Time | None, doc("Most recently.")]


class _Access(TypedDict, total=False):
    email: str
    role: RoleChoice
    teams: list[str]


class NewUserJson(_Access, total=False):
    username: Required[str]
    password: Required[str]


class UserPatchJson(_Access, total=False):
    active: bool
    password: str


class TeamDetailsJson(TypedDict):
    name: TeamName
    cost_centre: Annotated[str | None, example("CC-100")]
    members: Annotated[list[str], example(["admin"])]


class NewTeamDetailsJson(TypedDict):
    name: str
    cost_centre: NotRequired[str]
    members: NotRequired[Annotated[list[str], doc("Usernames. Those of single sign-on stay as the mappings say.")]]


class _EmailForm(forms.Form):
    email = forms.EmailField(required=False)


def _valid(form: Any) -> Any:
    """The pages' own forms judge names, passwords and addresses."""
    for field, messages in form.errors.items():
        raise UserError(" ".join(messages), "password" if "password" in field else field)
    return form


def _json(user: User) -> UserJson:
    return serialize(
        UserJson,
        user,
        role=role_of(user).name.lower(),
        teams=sorted(team.name for team in user.teams.all()),
        active=user.is_active,
        single_sign_on=hasattr(user, "identity"),
        signed_in=user.last_login and rfc3339(to_seconds(user.last_login)),
    )


def _save(user: User, asked: Any) -> None:
    """What is not given stays."""
    email = _valid(_EmailForm({"email": asked.get("email", user.email)})).cleaned_data["email"]
    if identity := getattr(user, "identity", None):
        for field in sorted(asked.keys() & {"role", "teams", *(["email"] if identity.email else [])}):
            raise UserError(f"Single sign-on decides on the {field} of {user.username}.", field)
        accounts.set_blocked(user, not asked.get("active", not identity.blocked), email)
    else:
        role = Role[choice("role", asked["role"], accounts.ROLES).upper()] if "role" in asked else role_of(user)
        own = [team.name for team in user.teams.all()] if user.pk else []
        teams = [existing_team(name, "teams") for name in asked["teams"]] if "teams" in asked else own
        people.save_user(user, role, teams, asked.get("active", user.is_active), email)


@list_route("users/", "List users", list_type("users", UserJson), Role.ADMINISTRATOR)
def list_users(request: Request) -> HttpResponseBase:
    users = User.objects.order_by("username").select_related("identity").prefetch_related("teams")
    return listed(request, "users", users, _json, csv_columns(UserJson))


@routes.post("users/", "Add a user", example={"username": "lead", "password": _PASSWORD}, statuses=[201])
def add_user(request: Request, body: NewUserJson) -> UserJson:
    """Without a role, they are a member."""
    given = {"username": body["username"], "password1": body["password"], "password2": body["password"]}
    _save(user := _valid(UserCreationForm(given)).save(commit=False), body)
    return _json(user)


@routes.get("users/<int:user_id>/", "Read a user", Role.ADMINISTRATOR)
def read_user(request: Request, user_id: int) -> UserJson:
    return _json(get_object_or_404(User, id=user_id))


@routes.patch("users/<int:user_id>/", "Change a user", example={"role": "viewer"})
@transaction.atomic
def change_user(request: Request, user_id: int, body: UserPatchJson) -> UserJson:
    """Fields that are left out stay as they are. The last administrator cannot be demoted."""
    user = get_object_or_404(User, id=user_id)
    if "password" in body:
        if not accounts.may_have_password(user):
            raise UserError(f"{user.username} cannot have a password.", "password")
        twice = dict.fromkeys(("new_password1", "new_password2"), body["password"])
        accounts.save_password(_valid(SetPasswordForm(user, twice)).save(commit=False))
        user.refresh_from_db()
    _save(user, body)
    if "password" in body and user == request.user and not request.auth:
        update_session_auth_hash(request._request, user)
    return _json(User.objects.get(id=user_id))


@routes.delete(
    "users/<int:user_id>/",
    "Delete a user",
    parameters={"keep_tokens": Annotated[bool, doc("Do not revoke the tokens that they own.")]},
)
def delete_user(request: Request, user_id: int) -> None:
    """Their saved reports and subscriptions go too."""
    people.delete_user(get_object_or_404(User, id=user_id), routes.is_set(request, "keep_tokens"))


def _details(names: Iterable[str]) -> list[TeamDetailsJson]:
    members = grouped(User.objects.order_by("username").values_list("teams__name", "username"), itemgetter(0))
    centres = people.cost_centres()
    return [
        {"name": name, "cost_centre": centres.get(name) or None, "members": [who for _, who in members.get(name, ())]}
        for name in names
    ]


@list_route("teams/details/", "List members and cost centres", list_type("teams", TeamDetailsJson), Role.ADMINISTRATOR)
def list_members_and_cost_centres(request: Request) -> HttpResponseBase:
    return listed(request, "teams", _details(every_team()), dict, csv_columns(TeamDetailsJson))


@routes.post("teams/details/", "Set members and cost centre", example={"name": "checkout", "cost_centre": "CC-100"})
def set_members_and_cost_centre(request: Request, body: NewTeamDetailsJson) -> TeamDetailsJson:
    """A new name adds a team. Fields that are left out stay as they are."""
    (now,) = _details([body["name"].strip()])
    usernames = body.get("members", now["members"])
    users = User.objects.in_bulk(usernames, field_name="username")
    for unknown in set(usernames) - users.keys():
        raise UserError(f"There is no user named {unknown!r:.160}.", "members")
    members = (user for user in users.values() if not hasattr(user, "identity"))
    people.save_team(now["name"], body.get("cost_centre", now["cost_centre"] or ""), members)
    return _details([now["name"]])[0]
