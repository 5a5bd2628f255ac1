from typing import Annotated, TypedDict, get_type_hints

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import refuse_reading_token, viewer
from costboard.api.listing import list_route, list_type, listed_as
from costboard.base.errors import UserError
from costboard.base.json_types import TeamName, Time, doc, example, one_of
from costboard.base.serializing import From, serialize
from costboard.mail import preview, subscriptions
from costboard.mail.models import Subscription
from costboard.mail.schedule import EVERY
from costboard.teams.access import Role


class _MailSettings(TypedDict):
    every: Annotated[
        str, one_of(EVERY), doc("The period of a summary; `week` by default. `never` leaves only the alerts.")
    ]
    hour: Annotated[int, doc("In the time zone; 8 by default. Periods are UTC in any zone.", 8, minimum=0, maximum=23)]
    time_zone: Annotated[str, doc("An IANA name; UTC by default.", "Europe/Paris")]
    csv: Annotated[bool, doc("Attach every row.")]
    alerts: Annotated[bool, doc("Also send the alerts about the same subject.")]
    active: Annotated[bool, doc("False after an unsubscribe.")]


_SETTINGS = get_type_hints(_MailSettings, include_extras=True)
SubscriptionPatchJson = TypedDict("SubscriptionPatchJson", _SETTINGS, total=False)  # type: ignore[misc]
_EXAMPLE = {"every": "week", "hour": 8, "time_zone": "Europe/Paris"}


class NewSubscriptionJson(SubscriptionPatchJson, total=False):
    to: Annotated[str, doc("A username or an address, for administrators. By default, yourself.")]
    team: str | None
    report: Annotated[int | None, doc("The id of a saved report. With neither this nor a team, everything.")]


class _Subscriber(TypedDict):
    id: int
    user: Annotated[str | None, doc("Null for an outside address.", "admin"), From("user.username")]
    address: Annotated[str, example("finance@example.com")]
    team: TeamName | None
    report: Annotated[int | None, From("report_id")]


class SubscriptionJson(_Subscriber, _MailSettings):
    next_at: Annotated[Time | None, doc("When the next summary is due."), From("due_s")]
    problem: Annotated[str | None, example("Waiting for the period's snapshots and ledger.")]


class TestSummaryJson(TypedDict, total=False):
    team: str
    report: int
    every: Annotated[str, one_of(preview.PERIODS)]


def _user(request: Request) -> User:
    """A token that no user owns stands for an administrator without an address."""
    refuse_reading_token(request)
    return request.user if isinstance(request.user, User) else User(is_superuser=True)


def _readable(request: Request) -> QuerySet[Subscription]:
    everyone = Subscription.objects.select_related("user")
    if viewer(request).sees_all:
        return everyone
    return everyone.none() if request.auth else subscriptions.managed_by(_user(request))


@list_route("subscriptions/", "List subscriptions", list_type("subscriptions", SubscriptionJson), Role.MEMBER)
def list_subscriptions(request: Request) -> HttpResponseBase:
    """All of them for whoever sees everything, and a team member's own."""
    return listed_as(request, "subscriptions", _readable(request), SubscriptionJson)


@routes.post(
    "subscriptions/",
    "Subscribe",
    Role.MEMBER,
    example={"to": "finance@example.com", "team": "payments", **_EXAMPLE},
    statuses=[201],
)
def subscribe(request: Request, body: NewSubscriptionJson) -> SubscriptionJson:
    """It replaces one with the same recipient, subject and `every`."""
    return serialize(SubscriptionJson, subscriptions.subscribe(_user(request), body))


@routes.get("subscriptions/<int:subscription_id>/", "Read a subscription", Role.MEMBER)
def read_subscription(request: Request, subscription_id: int) -> SubscriptionJson:
    """Any for whoever sees everything, and a team member's own."""
    return serialize(SubscriptionJson, get_object_or_404(_readable(request), id=subscription_id))


@routes.patch("subscriptions/<int:subscription_id>/", "Change a subscription", Role.MEMBER, example=_EXAMPLE)
def change_subscription(request: Request, subscription_id: int, body: SubscriptionPatchJson) -> SubscriptionJson:
    """Your own, or as an administrator anyone's. Its recipient and subject stay."""
    found = get_object_or_404(subscriptions.managed_by(_user(request)), id=subscription_id)
    return serialize(SubscriptionJson, subscriptions.change(found, body))


@routes.delete("subscriptions/<int:subscription_id>/", "Delete a subscription", Role.MEMBER)
def delete_subscription(request: Request, subscription_id: int) -> None:
    """Your own, or as an administrator anyone's. Mail that still waits is withdrawn."""
    get_object_or_404(subscriptions.managed_by(_user(request)), id=subscription_id).delete()


@routes.post("subscriptions/test/", "Mail yourself a test", Role.MEMBER, example={"every": "week"})
def mail_yourself_a_test(request: Request, body: TestSummaryJson) -> None:
    """The summary of the latest whole period, to the user's own address or to that of the token's owner."""
    if not (user := _user(request)).pk:
        raise UserError("There is no address to send it to, since no user owns this token.")
    about = subscriptions.draft(user, body.get("team"), body.get("report"))
    preview.send_test(about, preview.latest_summary(about, body.get("every", "week")))
