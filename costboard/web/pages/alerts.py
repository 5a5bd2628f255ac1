"""The alerts that were raised, and the webhooks that they go to."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from costboard.alerts import webhooks
from costboard.alerts.models import Alert, Webhook
from costboard.base.clock import DAY, now_s
from costboard.jobs.models import Job, JobKind
from costboard.reports.rule_preview import team_names
from costboard.teams.access import Role
from costboard.teams.models import ownership
from costboard.web.forms import errors_as_messages, errors_shown_on, posted, succeeded
from costboard.web.guards import action, route, viewer


class WebhookForm(forms.Form):
    name = forms.CharField(required=False, help_text="To tell it from the others, such as its channel.")
    # A password field is never filled in again, so the address does not come back in a page.
    url = forms.CharField(
        label="Address",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Of an incoming webhook in Slack, or one that takes the same messages. It is not shown again.",
    )
    team = forms.ChoiceField(label="Alerts about", required=False)


@route("alerts/", "alerts", Role.MEMBER)
def alerts(request: HttpRequest) -> HttpResponse:
    seeing = viewer(request)
    found = Alert.objects.seen_by(seeing)
    context = {
        "page": Paginator(found, 30).get_page(request.GET.get("page")),
        "this_week": found.filter(at_s__gt=now_s() - 7 * DAY).count(),
        "job": Job.objects.filter(kind=JobKind.ALERTS).first(),
        "failing": seeing.administers and Webhook.objects.exclude(error="").exists(),
    }
    return render(request, "alerts/all.html", context)


@route("alerts/webhooks/", "alerts.webhooks", Role.ADMINISTRATOR)
def all_webhooks(request: HttpRequest) -> HttpResponse:
    form = WebhookForm(posted(request))
    teams = ((name, f"Team {name}") for name in team_names(viewer(request), ownership()))
    form.fields["team"].choices = [("", "Everything"), *teams]  # type: ignore[attr-defined]
    if form.is_valid():
        with errors_shown_on(form):
            webhooks.add(form.cleaned_data["url"], form.cleaned_data["team"] or None, form.cleaned_data["name"])
            return succeeded(request, "The webhook is added. Send it a test to be sure.", "alerts.webhooks")
    return render(request, "alerts/webhooks.html", {"form": form, "webhooks": Webhook.objects.order_by("id")})


@action("alerts/webhooks/<int:webhook_id>/", "alerts.webhook")
def one_webhook(request: HttpRequest, webhook_id: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, id=webhook_id)
    if "remove" in request.POST:
        webhook.delete()
        return succeeded(request, "The webhook is removed.", "alerts.webhooks")
    if "name" in request.POST:
        with errors_as_messages(request):
            webhooks.rename(webhook, request.POST["name"])
        return redirect("alerts.webhooks")
    webhooks.queue_test(webhook)
    return succeeded(request, "A test is on its way. Reload this page to see how it went.", "alerts.webhooks")
