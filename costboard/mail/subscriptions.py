"""Making and changing subscriptions. The page, the API and the command all come through here."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet

from costboard.base.clock import now_s
from costboard.base.errors import UserError
from costboard.base.parameters import choice
from costboard.mail.models import Subscription
from costboard.mail.recipients import recipient_of
from costboard.mail.schedule import EVERY
from costboard.reports import saved
from costboard.reports.models import SavedReport
from costboard.reports.rule_preview import team_names
from costboard.teams.access import Viewer, viewer_of
from costboard.teams.models import ownership

SETTINGS = ("every", "hour", "time_zone", "csv", "alerts", "active")
MOST_EACH = 100
_LONGEST_ADDRESS = 254


@cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def parse_time_zone(text: str) -> str:
    typed = text.strip().replace(" ", "_").lower()
    if not (zone := next((name for name in time_zones() if name.lower() == typed), None)):
        raise UserError(f"{text[:80]!r} is not a time zone. Use one like Europe/Paris.", "time_zone")
    return zone


def parse_address(text: str) -> str:
    address = text.strip()
    try:
        if len(address) > _LONGEST_ADDRESS or '"' in address or not address.isprintable():
            raise ValidationError("")
        validate_email(address)
    except ValidationError:
        raise UserError(f"{text[:80]!r} is not an email address. Give one, like finance@example.com.", "to") from None
    return address


def parse_team(name: str, viewer: Viewer) -> str:
    """Another's team is refused in the same words as one that does not exist."""
    rules = ownership()
    known = team_names(viewer, rules)
    if not (team := next((one for one in (name, rules.canonical(name.strip())) if one in known), "")):
        raise UserError(f"There is no team named {name[:80]!r}.", "team")
    return team


def _parse_report(report_id: int, actor: User) -> SavedReport:
    if not (report := saved.find(saved.ReportReader.of(actor), report_id)):
        raise UserError("There is no such saved report.", "report")
    return report


def draft(actor: User, team: str | None = None, report_id: int | None = None) -> Subscription:
    """The actor's own, not stored: enough for a preview or a test."""
    if team is not None and report_id is not None:
        raise UserError("Name a team or a saved report, not both.", "report")
    return Subscription(
        user=actor,
        team="" if team is None else parse_team(team, viewer_of(actor)),
        report=None if report_id is None else _parse_report(report_id, actor),
    )


def _addressee(actor: User, to: str) -> tuple[User | None, str]:
    """A user's address stands for the user, so that their mail ends with their access.

    A user's own address is no way to the outside, because only administrators can set it.
    """
    if to in ("", actor.username) or to.lower() == actor.email.lower():
        return actor, ""
    if not viewer_of(actor).administers:
        raise UserError("Only administrators can subscribe someone else, or an outside address.", "to")
    if user := User.objects.filter(username=to).first() or User.objects.filter(email__iexact=to).order_by("id").first():
        return user, ""
    return None, parse_address(to)


def change(subscription: Subscription, settings: Mapping[str, Any]) -> Subscription:
    """Set those of `SETTINGS` that are given."""
    before = subscription.schedule, subscription.active
    for name in settings.keys() & SETTINGS:
        setattr(subscription, name, settings[name])
    subscription.every = choice("every", subscription.every, list(EVERY))
    if not 0 <= subscription.hour <= 23:
        raise UserError("The hour must be from 0 to 23.", "hour")
    subscription.time_zone, fields = parse_time_zone(subscription.time_zone), [*SETTINGS]
    if not subscription.id or before != (subscription.schedule, subscription.active):
        subscription.due_s = subscription.schedule.next_s(now_s()) if subscription.active else None
        subscription.held_since_s, subscription.problem = None, ""
        fields += ["due_s", "held_since_s", "problem"]
    subscription.save(update_fields=fields if subscription.id else None)
    return subscription


@transaction.atomic
def subscribe(actor: User, asked: Mapping[str, Any]) -> Subscription:
    """`to`, `team`, `report` and `SETTINGS`. One with the same recipient, subject and `every` is replaced."""
    new = draft(actor, asked.get("team"), asked.get("report"))
    new.user, new.outside_address = _addressee(actor, (asked.get("to") or "").strip())
    if new.user and not new.user.pk:
        raise UserError("Only a user who has signed in can subscribe themselves.", "to")
    recipient_of(new)
    theirs = Subscription.objects.filter(user=new.user, outside_address__iexact=new.outside_address)
    every = choice("every", asked.get("every", new.every), list(EVERY))
    same = theirs.filter(team=new.team, report=new.report, every=every).first()
    if not same and theirs.count() >= MOST_EACH:
        raise UserError(f"An address can have at most {MOST_EACH} subscriptions. Delete one first.", "to")
    return change(same or new, {"active": True, **asked})


def managed_by(user: User) -> QuerySet[Subscription]:
    everyone = Subscription.objects.select_related("user", "report")
    return everyone if viewer_of(user).administers else everyone.filter(user=user) if user.pk else everyone.none()


def unsubscribe(subscription_id: int) -> None:
    Subscription.objects.filter(id=subscription_id).update(active=False, due_s=None, held_since_s=None, problem="")
