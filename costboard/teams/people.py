"""Managing users, the members and cost centres of teams, and tokens."""

import re
from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import Group, User
from django.db import IntegrityError, transaction

from clusters.models import check_name
from costboard.base.clock import DAY, now_s, parse_time, rfc3339
from costboard.base.errors import OvertakenError, UserError, located
from costboard.teams.access import FINANCE_GROUP, Role
from costboard.teams.models import Team, Token, ownership

TOKEN_COLUMNS = ("id", "name", "scope", "team", "upload_to", "status", "created", "expires", "owner", "last_used")
RECOVERY = "(recovery)"  # the passing account of `costboard sso recover`, and no valid name for anyone else
_LONGEST = 200
_DAYS = re.compile(r"([0-9]{1,4}) ?(d|days?)?")


def one_line(text: str, field: str, required: bool = True) -> str:
    text, what = text.strip(), field.replace("_", " ")
    if required and not text:
        raise UserError(f"The {what} cannot be empty.", field)
    if len(text) > _LONGEST or not text.isprintable():
        raise UserError(f"Write the {what} as one line of at most {_LONGEST} characters.", field)
    return text


def keep_an_administrator(without: User) -> None:
    # Locking them all makes two administrators who remove each other take turns.
    administrators = User.objects.select_for_update().filter(is_superuser=True, is_active=True).order_by("id")
    if list(administrators.exclude(username=RECOVERY)) == [without]:
        raise UserError(f"{without.username} is the last administrator. Make someone else an administrator first.")


@transaction.atomic
def save_user(user: User, role: Role, teams: Iterable[str], active: bool = True, email: str | None = None) -> None:
    if not (active and role == Role.ADMINISTRATOR):
        keep_an_administrator(user)
    set_access(user, role, teams, active, email)


def set_access(user: User, role: Role, teams: Iterable[str], active: bool = True, email: str | None = None) -> None:
    user.is_superuser, user.is_staff, user.is_active = role == Role.ADMINISTRATOR, role >= Role.VIEWER, active
    user.email = user.email if email is None else email
    user.save(update_fields=("email", "is_superuser", "is_staff", "is_active") if user.pk else None)
    user.teams.set(Team.objects.get_or_create(name=name)[0] for name in teams)
    user.groups.set([Group.objects.get_or_create(name=FINANCE_GROUP)[0]] if role == Role.FINANCE else [])


@transaction.atomic
def delete_user(user: User, keep_tokens: bool = False) -> None:
    """They have seen the secrets of the tokens that they own."""
    keep_an_administrator(user)
    if not keep_tokens:
        Token.objects.valid().filter(owner=user.username).update(revoked_s=now_s())
    user.delete()


def parse_team_name(text: str, field: str = "name") -> str:
    """For a team that is new."""
    name = one_line(text, field)
    if name.casefold() == "unassigned":
        raise UserError("Unassigned stands for what no team owns. Choose another name.", field)
    return name


@transaction.atomic
def save_team(name: str, cost_centre: str, members: Iterable[User]) -> None:
    fields = {"cost_centre": one_line(cost_centre, "cost_centre", required=False)}
    team, is_new = Team.objects.update_or_create(name=one_line(name, "name"), defaults=fields)
    if is_new and (into := ownership().canonical(team.name)) != team.name:
        raise UserError(f"{team.name} is another name for {into}. Change that team instead.", "name")
    team.members.set([*members, *team.members.exclude(identity=None)])  # mappings decide on the others


def cost_centres() -> dict[str, str]:
    return dict(Team.objects.values_list("name", "cost_centre"))


def _expiry_s(text: str) -> int:
    if days := _DAYS.fullmatch(text.strip().lower()):
        expires_s = now_s() + int(days[1]) * DAY
    else:
        try:
            expires_s = parse_time(text)
        except UserError as error:
            raise UserError(f"{error} A number of days, such as 90, will do too.", "expires") from None
    if expires_s <= now_s():
        raise UserError("The token would have expired already. Give a later time.", "expires")
    return expires_s


def create_token(
    name: str,
    team: str | None = None,
    upload_to: str | None = None,
    expires: str | None = None,
    owner: str = "",
    form_id: int | None = None,
    admin: bool = False,
) -> str:
    """Returns the secret. An empty limit is refused: an unset shell variable must not make a token for everything."""
    if team is not None and upload_to is not None:
        raise UserError("A token either reads a team's costs or uploads snapshots. Make one for each.", "team")
    if admin and (team, upload_to) != (None, None):
        raise UserError("A token that administers cannot be limited to a team or a cluster.", "admin")
    with located(field="upload_to"):
        cluster = "" if upload_to is None else check_name(upload_to.strip())
    expires_s = None if expires is None else _expiry_s(expires)
    name, owner = one_line(name, "name"), one_line(owner, "owner", required=False)
    reads = "" if team is None else ownership().canonical(one_line(team, "team"))
    user = None if cluster else User.objects.filter(username=owner).first()
    fields = {"expires_s": expires_s, "owner": owner, "form_id": form_id, "admin": admin, "user": user}
    try:
        with transaction.atomic():
            secret = Token.objects.issue(name, reads, cluster, **fields)
            if not Token.objects.has_secret(secret):
                raise UserError(f"A token cannot do more than its owner, and {owner} may not do that.", "owner")
            return secret
    except IntegrityError:
        made = Token.objects.get(form_id=form_id)
        raise OvertakenError(
            f"That form already made token {made.id}, {made.name}, so no second one was made. "
            "If you did not copy its secret, revoke it and create another."
        ) from None


def find_token(id_or_name: str) -> Token:
    """Among those that are neither revoked nor expired."""
    tokens = list(Token.objects.valid().order_by("id"))
    found = [t for t in tokens if str(t.id) == id_or_name] or [t for t in tokens if t.name == id_or_name]
    if not found:  # what was given is not repeated, in case it is a secret
        raise UserError("No working token has that id or name. See `costboard token list`.")
    if len(found) > 1:
        raise UserError(f"Several tokens have that name. Give an id: {', '.join(str(t.id) for t in found)}.")
    return found[0]


def revoke_token(token: Token) -> None:
    Token.objects.filter(id=token.id, revoked_s=None).update(revoked_s=now_s())


def token_status(token: Token) -> str:
    if token.revoked_s:
        return "revoked"
    if token.expires_s and token.expires_s <= now_s():
        return "expired"
    return "paused" if token.user_id and not Token.objects.working().filter(id=token.id).exists() else "active"


def token_json(token: Token) -> dict[str, Any]:
    scope = "admin" if token.admin else "upload" if token.upload_to else "team" if token.team else "everything"
    limits = (scope, token.team or None, token.upload_to or None)
    times = (rfc3339(token.created_s), token.expires_s and rfc3339(token.expires_s))
    use = (token.owner or None, token.used_s and rfc3339(token.used_s))
    return dict(zip(TOKEN_COLUMNS, (token.id, token.name, *limits, token_status(token), *times, *use), strict=True))
