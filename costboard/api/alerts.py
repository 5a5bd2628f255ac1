from typing import Annotated, NotRequired, TypedDict

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.alerts import webhooks
from costboard.alerts.models import Alert, Topic, Webhook
from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.listing import list_route, list_type, listed_as
from costboard.base.clock import parse_time
from costboard.base.json_types import TeamName, Time, WarningsJson, doc, example, one_of, warnings_json
from costboard.base.parameters import choice
from costboard.base.serializing import From, serialize
from costboard.reports.team_changes import unknown_team_warnings
from costboard.teams.access import Role
from costboard.teams.models import ownership

_TopicChoice = Annotated[str, one_of(Topic.values)]
_FILTERS = {
    "topic": _TopicChoice,
    "team": TeamName,
    "start": routes.text("Only those from this date or RFC 3339 time on.", "2026-05-01"),
}


class AlertJson(TypedDict):
    id: int
    topic: _TopicChoice
    at: Annotated[Time, doc("When it was raised, or for an anomaly that was found in history, when it ended.")]
    team: TeamName | None
    report: Annotated[int | None, doc("The id of a saved report."), From("report_id")]
    title: Annotated[str, example("Team checkout has passed 90% of its May budget of $2,500.00")]
    details: Annotated[list[str], example(["$2,261.10 is spent, 90% of May's budget of $2,500.00."]), From("lines")]
    path: Annotated[str, doc("Of the page that shows more.", "/budgets/1/")]
    demo: Annotated[bool, doc("It is about the demo, and was sent to nobody.")]


class WebhookJson(TypedDict):
    id: int
    address: Annotated[str, doc("The URL is a secret, and never returned.", "https://….example.com/…"), From("shown")]
    team: Annotated[TeamName | None, doc("The only team that it hears of.")]
    tried: Time | None
    error: Annotated[str | None, doc("Of that try.", "It answered 404. The message was dropped.")]
    name: Annotated[str | None, example("#checkout-costs")]


class NewWebhookJson(TypedDict):
    url: str
    team: NotRequired[str]
    name: NotRequired[str]


class WebhookNameJson(TypedDict):
    name: str


class AddedWebhookJson(WebhookJson, WarningsJson):
    pass


@list_route("alerts/", "List alerts", list_type("alerts", AlertJson), Role.MEMBER, parameters=_FILTERS)
def list_alerts(request: Request) -> HttpResponseBase:
    """Newest first. A team's token or member gets that team's."""
    found, asked = Alert.objects.seen_by(viewer(request)), request.query_params
    if topic := asked.get("topic"):
        found = found.filter(topic=choice("topic", topic, Topic.values))
    if team := asked.get("team"):
        found = found.filter(team__in=(team, ownership().canonical(team)))
    if start := asked.get("start"):
        found = found.filter(at_s__gte=parse_time(start, "start"))
    return listed_as(request, "alerts", list(found), AlertJson)


@list_route("webhooks/", "List webhooks", list_type("webhooks", WebhookJson), Role.ADMINISTRATOR)
def list_webhooks(request: Request) -> HttpResponseBase:
    """Where alerts are posted, and how the latest try went."""
    return listed_as(request, "webhooks", Webhook.objects.order_by("id"), WebhookJson)


@routes.post(
    "webhooks/",
    "Add a webhook",
    example={"url": "https://hooks.example.com/services/T0/B0/secret", "team": "checkout"},
    statuses=[201],
)
def add_webhook(request: Request, body: NewWebhookJson) -> AddedWebhookJson:
    """One that takes Slack's messages. With a team, it gets that team's alerts alone."""
    added = webhooks.add(body["url"], body.get("team"), body.get("name", ""))
    return serialize(AddedWebhookJson, added, **warnings_json(unknown_team_warnings(added.team)))


@routes.patch("webhooks/<int:webhook_id>/", "Rename a webhook", example={"name": "#checkout-costs"})
def rename_webhook(request: Request, webhook_id: int, body: WebhookNameJson) -> WebhookJson:
    return serialize(WebhookJson, webhooks.rename(get_object_or_404(Webhook, id=webhook_id), body["name"]))


@routes.delete("webhooks/<int:webhook_id>/", "Remove a webhook")
def remove_webhook(request: Request, webhook_id: int) -> None:
    """Messages that it has yet to take are dropped."""
    get_object_or_404(Webhook, id=webhook_id).delete()


@routes.post("webhooks/<int:webhook_id>/test/", "Test a webhook")
def test_webhook(request: Request, webhook_id: int) -> None:
    """Queue a test message. The list of webhooks then says how it went."""
    webhooks.queue_test(get_object_or_404(Webhook, id=webhook_id))
