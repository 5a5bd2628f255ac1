"""Mappings, and keeping each user's access to what they and the identity provider say."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

from axes.utils import reset
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet

from costboard.audit import actors
from costboard.base.clock import DAY, HOUR, now_s, to_datetime
from costboard.base.errors import UserError
from costboard.base.parameters import choice
from costboard.base.words import listing
from costboard.sso.models import AccessMapping, Identity, Match, current_issuer
from costboard.teams import people
from costboard.teams.access import Role
from costboard.teams.models import Token, ownership

SESSION_S = 12 * HOUR
CONFIRMED_FOR_S = 30 * DAY
ROLES = [role.name.lower() for role in Role if role]


def access_of(identity: Identity, mappings: Iterable[AccessMapping]) -> tuple[Role, set[str]]:
    """The highest role of the mappings that match, and all of their teams."""
    has = {Match.GROUP: identity.groups, Match.EMAIL: [identity.email], Match.DOMAIN: [identity.domain]}
    own = [one for one in mappings if one.value in has[Match(one.match)]]
    return max((Role[one.role.upper()] for one in own), default=Role.NOBODY), {one.team for one in own} - {""}


def apply(identity: Identity, mappings: Sequence[AccessMapping]) -> None:
    """Even the last administrator loses their role, since `costboard sso recover` is a way back in."""
    role, teams = access_of(identity, mappings)
    is_vouched_for = identity.confirmed_s > now_s() - CONFIRMED_FOR_S
    active = bool(role and is_vouched_for and not identity.blocked)
    people.set_access(identity.user, role, teams, active, identity.email or None)


def _take_turn() -> None:
    """Nobody gets access without a mapping, so locking those makes sign-ins and changes of access take turns."""
    list(AccessMapping.objects.select_for_update().order_by("id"))


@transaction.atomic
def apply_to_all(**chosen: object) -> None:
    _take_turn()
    mappings = list(AccessMapping.objects.all())
    for identity in Identity.objects.select_for_update().filter(**chosen).order_by("id"):
        apply(identity, mappings)


def parse_mapping(match: str, value: str, role: str, team: str) -> dict[str, str]:
    """A team alone makes members."""
    match, value, team = choice("match", match, Match.values), people.one_line(value, "value"), team.strip()
    if not (role or team):
        raise UserError("Give a role or a team.", "role")
    if (role := choice("role", role, ROLES)) == "member" and not team:
        raise UserError("A member needs a team.", "team")
    if match != Match.GROUP:
        value = value.lower().removeprefix("@")
        if not re.fullmatch(r"[^@\s]+@[^@\s*]+" if match == Match.EMAIL else r"[^@\s*/]+", value):
            raise UserError(f"{value!r} is not {'an address' if match == Match.EMAIL else 'a domain'}.", "value")
    return {"match": match, "value": value, "role": role, "team": team and people.parse_team_name(team, "team")}


@transaction.atomic
def add_mapping(match: str, value: str, role: str, team: str) -> AccessMapping:
    fields = parse_mapping(match, value, role, team)
    fields["team"] = fields["team"] and ownership().canonical(fields["team"])
    _take_turn()
    mapping = AccessMapping.objects.filter(**fields).first() or AccessMapping.objects.create(**fields)
    apply_to_all()
    return mapping


def refuse_lockout(user_id: int | None) -> None:
    """After a change of the mappings by this user, and within its transaction."""
    if User.objects.filter(id=user_id or 0, is_superuser=False).exists():
        raise UserError(
            "You would no longer be an administrator. Add another mapping first, or let someone else make this change."
        )


@transaction.atomic
def remove_mapping(mapping_id: int, asked_by: int | None = None) -> None:
    """`asked_by` is the id of a user, who may not lock themselves out."""
    _take_turn()
    if not AccessMapping.objects.filter(id=mapping_id).delete()[0]:
        raise UserError(f"There is no mapping {mapping_id}.", "id")
    apply_to_all()
    refuse_lockout(asked_by)


@transaction.atomic
def set_blocked(user: User, blocked: bool, email: str) -> None:
    _take_turn()
    if blocked:
        people.keep_an_administrator(user)
    User.objects.filter(id=user.id).update(email=email)
    Identity.objects.filter(user=user).update(blocked=blocked)
    apply_to_all(user=user)


def may_have_password(user: User) -> bool:
    """Giving one to a user of single sign-on, once that is off, makes theirs an ordinary account."""
    return user.username != people.RECOVERY and not (settings.OIDC_ISSUER and hasattr(user, "identity"))


@transaction.atomic
def save_password(user: User) -> None:
    """The one that an administrator has set on it."""
    user.save(update_fields=["password"])
    Identity.objects.filter(user=user).delete()
    reset(username=user.username)  # they may have locked themselves out with the forgotten one


def _earlier_account(email: str) -> User | None:
    """The one user with that verified address. An administrator with a password stays apart, as a way back in."""
    taken = Q(identity__issuer=current_issuer()) | Q(identity=None, is_superuser=True)
    found = list(User.objects.filter(email__iexact=email).exclude(taken)) if email else []
    return found[0] if len(found) == 1 else None


def _new_account(name: str) -> User:
    stem = re.sub(r"[^\w.@+-]", "-", name)[:140]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return User(username=next(one for one in names if not User.objects.filter(username__iexact=one).exists()))


def _adopt(identity: Identity, name: str) -> None:
    """From now on the provider alone says what the account may do, so its password goes."""
    user = _earlier_account(identity.email) or _new_account(name)
    before = Identity.objects.filter(user=user.pk).first() if user.pk else None
    identity.id, identity.blocked = (before.id, before.blocked) if before else (None, not user.is_active)
    user.set_unusable_password()
    user.save()
    identity.user = user


def sign_in(subject: str, name: str, refresh_token: str, **told: object) -> User:
    """`told` are the other fields of an `Identity`. Google sends a refresh token only the first time."""
    key = {"issuer": current_issuer(), "subject": subject}
    with actors.by_single_sign_on(), transaction.atomic():
        _take_turn()
        mappings = list(AccessMapping.objects.all())
        stored = Identity.objects.select_for_update().filter(**key).first() or Identity(**key)
        kept = {"id": stored.id, "user_id": stored.user_id, "blocked": stored.blocked}
        token = refresh_token or stored.refresh_token
        identity = Identity(**key, **kept, **told, refresh_token=token, confirmed_s=now_s())
        role, _ = access_of(identity, mappings)
        if role and not identity.id:
            _adopt(identity, name)
        if identity.user_id:
            identity.save()
            apply(identity, mappings)
    if not role:
        groups = f"the groups {listing(identity.groups, 20)}" if identity.groups else "no groups"
        address = f"the verified address {identity.email}" if identity.email else "no verified address"
        raise UserError(
            f"You have no access to Costboard. Tell an administrator that you came with {groups} and {address}."
        )
    if identity.blocked:
        raise UserError("An administrator has switched off your account.")
    return identity.user


@transaction.atomic
def recovery_user() -> User:
    user, _ = User.objects.get_or_create(username=people.RECOVERY)
    user.set_unusable_password()  # a new one each time, which ends its earlier links and sessions
    user.date_joined = to_datetime(now_s())
    user.save()
    people.set_access(user, Role.ADMINISTRATOR, ())
    return user


def recovering() -> QuerySet[User]:
    return User.objects.filter(username=people.RECOVERY, is_active=True)


@transaction.atomic
def end_recovery() -> None:
    """Once its link and its session are over, the account has no rights, and neither have its tokens."""
    for user in recovering().filter(date_joined__lt=to_datetime(now_s() - settings.PASSWORD_RESET_TIMEOUT - SESSION_S)):
        people.set_access(user, Role.MEMBER, (), active=False)
        Token.objects.valid().filter(user=user).update(revoked_s=now_s())
