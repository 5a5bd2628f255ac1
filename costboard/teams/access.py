"""Who may see and do what. Pages, the API, exports and mail all ask here."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, TypeVar

from django.contrib.auth.models import User

from costboard.base.warnings import Audience
from costboard.teams.models import Token

FINANCE_GROUP = "finance"
View = TypeVar("View", bound=Callable[..., object])


class Role(IntEnum):
    """Each may do all that the lower ones may."""

    NOBODY = 0
    MEMBER = 1  # sees the costs of their own teams
    VIEWER = 2  # sees everything
    FINANCE = 3  # closes months
    ADMINISTRATOR = 4


class Viewer(NamedTuple):
    role: Role
    teams: frozenset[str] = frozenset()

    @property
    def sees_all(self) -> bool:
        return self.role >= Role.VIEWER

    @property
    def closes_months(self) -> bool:
        return self.role >= Role.FINANCE

    @property
    def administers(self) -> bool:
        return self.role == Role.ADMINISTRATOR

    @property
    def audience(self) -> Audience:
        """Of the warnings in JSON. Whoever sees everything gets the same answer as from a command."""
        return Audience.TERMINAL if self.sees_all else Audience.MEMBER

    def sees(self, team: str | None) -> bool:
        """`None` stands for what no team owns: Unassigned, idle and overhead."""
        return self.sees_all or team in self.teams


OPERATOR = Viewer(Role.ADMINISTRATOR)  # whoever runs a command on the server


def role_of(user: User) -> Role:
    """It is kept in Django's `is_superuser`, `is_staff` and groups, and counts only while the user is active."""
    if user.is_superuser or not user.is_staff:
        return Role.ADMINISTRATOR if user.is_superuser else Role.MEMBER
    return Role.FINANCE if user.pk and user.groups.filter(name=FINANCE_GROUP).exists() else Role.VIEWER


def viewer_of(holder: object) -> Viewer:
    """For a user or a token."""
    if isinstance(holder, Token) and holder.admin:
        return Viewer(Role.ADMINISTRATOR)
    if isinstance(holder, Token) and not holder.upload_to:
        return Viewer(Role.MEMBER, frozenset([holder.team])) if holder.team else Viewer(Role.VIEWER)
    if not (isinstance(holder, User) and holder.is_active):
        return Viewer(Role.NOBODY)
    if (role := role_of(holder)) > Role.MEMBER:
        return Viewer(role)
    return Viewer(Role.MEMBER, frozenset(holder.teams.values_list("name", flat=True)))


def name_of(holder: object) -> str:
    """To keep with what a user or a token does. No username has a space, so none can pass for another."""
    if isinstance(holder, Token):
        return f"token {holder.id} ({holder.name[:100]})"
    return holder.username if isinstance(holder, User) else "not signed in"


def needs(role: Role) -> Callable[[View], View]:
    """Set the least role for a page, or for a method of an API view. One for members must limit what it shows."""

    def mark(view: View) -> View:
        view.least_role = role  # type: ignore[attr-defined]
        return view

    return mark


def may_use(viewer: Viewer, view: object, unmarked: Role = Role.VIEWER) -> bool:
    """A view that says nothing is closed to members, so that forgetting leaks nothing."""
    return viewer.role >= getattr(view, "least_role", unmarked)
