"""Mail: subscribing and the ways to stop, previews of summaries, and what was sent."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from costboard.advice.plan_options import whole_number
from costboard.base.parameters import choice
from costboard.mail import outbox, recipients, subscriptions
from costboard.mail.models import Subscription
from costboard.mail.preview import PERIODS, latest_summary, send_test
from costboard.mail.recipients import Recipient
from costboard.mail.schedule import EVERY, NEVER
from costboard.mail.summary.content import letter
from costboard.reports import saved
from costboard.reports.rule_preview import team_names
from costboard.teams.access import Role, viewer_of
from costboard.teams.models import ownership
from costboard.web.downloads import download
from costboard.web.forms import errors_as_messages, errors_shown_on, posted, succeeded
from costboard.web.guards import route


class SettingsForm(forms.Form):
    every = forms.ChoiceField(label="Summary", choices=EVERY.items(), initial="week")
    hour = forms.TypedChoiceField(label="At", choices=[(h, f"{h:02}:00") for h in range(24)], coerce=int, initial=8)
    time_zone = forms.ChoiceField(choices=lambda: [(name, name) for name in subscriptions.time_zones()], initial="UTC")
    alerts = forms.BooleanField(label="Send its alerts too", required=False, initial=True)
    csv = forms.BooleanField(label="Attach every row as CSV", required=False)


class SubscribeForm(SettingsForm):
    about = forms.ChoiceField()
    to = forms.CharField(required=False, help_text="A username or a mailing list. Empty for yourself.")
    field_order = ["about", "to"]

    def __init__(self, user: User, data: Any, initial: dict[str, str]) -> None:
        super().__init__(data, initial=initial)
        viewer = viewer_of(user)
        groups = {
            "Teams": [(f"team:{name}", name) for name in team_names(viewer, ownership())],
            "Saved reports": [(f"report:{one.id}", one.name) for one in saved.visible(saved.ReportReader.of(user))],
        }
        everything: list[Any] = [("all:", "All costs")] if viewer.sees_all else []
        self.subjects = everything + [(title, choices) for title, choices in groups.items() if choices]
        cast(forms.ChoiceField, self.fields["about"]).choices = self.subjects
        if not viewer.administers:
            self.fields["to"].widget = forms.HiddenInput()

    @property
    def subject(self) -> dict[str, Any]:
        kind, _, name = self.cleaned_data["about"].partition(":")
        return {"team": name} if kind == "team" else {"report": int(name)} if kind == "report" else {}


def _told(subscription: Subscription) -> str:
    due = subscription.due_s and subscription.schedule.local_text(subscription.due_s)
    return f"Saved. The next summary is due on {due} ({subscription.time_zone})." if due else "Saved."


@route("mail/", "mail", Role.MEMBER)
def everything(request: HttpRequest) -> HttpResponse:
    """`?team=` or `?report=` chooses the form's subject, for links from other pages."""
    user = cast(User, request.user)
    chosen = next((f"{kind}:{request.GET[kind]}" for kind in ("team", "report") if kind in request.GET), "")
    form = SubscribeForm(user, posted(request), {"about": chosen})
    if form.is_valid():
        if "preview" in request.POST:
            return redirect(reverse("mail.preview", query=form.subject | {"every": form.cleaned_data["every"]}))
        with errors_shown_on(form):
            return succeeded(request, _told(subscriptions.subscribe(user, form.cleaned_data | form.subject)), "mail")
    context = {
        "form": form,
        "subscriptions": [(s, s.due_s and s.schedule.local_text(s.due_s)) for s in subscriptions.managed_by(user)],
        "page": Paginator(outbox.shown_to(user).defer("text", "html", "csv"), 20).get_page(request.GET.get("page")),
        "has_server": bool(settings.EMAIL_URL),
        "links_problem": recipients.links_problem(),
    }
    return render(request, "mail/pages/all.html", context, status=400 if form.errors else 200)


@route("mail/subscriptions/<int:subscription_id>/", "mail.subscription", Role.MEMBER)
def one(request: HttpRequest, subscription_id: int) -> HttpResponse:
    found = get_object_or_404(subscriptions.managed_by(cast(User, request.user)), id=subscription_id)
    if "delete" in request.POST:
        found.delete()
        return succeeded(request, "The subscription is deleted.", "mail")
    form = SettingsForm(posted(request), initial=vars(found))
    if form.is_valid():
        return succeeded(request, _told(subscriptions.change(found, form.cleaned_data | {"active": True})), "mail")
    return render(request, "mail/pages/one.html", {"form": form, "one": found}, status=400 if form.errors else 200)


@route("unsubscribe/<token>/", "mail.unsubscribe")
@csrf_exempt  # RFC 8058: the mailbox provider posts with no cookie, and the signature is the authority
@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """GET only asks, because mail scanners open every link."""
    if (subscription_id := recipients.subscription_id_in(token)) is None:
        raise Http404
    if request.method == "POST":
        subscriptions.unsubscribe(subscription_id)
    active = Subscription.objects.filter(id=subscription_id, active=True).first()
    return render(request, "mail/pages/unsubscribe.html", {"one": active})


def _framed(html: str) -> str:
    """The dashboard refuses to be shown in a frame, so the mail's links must open beside it."""
    return html.replace("<head>", '<head><base target="_blank">', 1)


@route("mail/preview/", "mail.preview", Role.MEMBER)
def preview(request: HttpRequest) -> HttpResponse:
    """For the latest whole period. POST sends it to the user's own address, and to no other."""
    user, asked = cast(User, request.user), request.GET
    report_id = whole_number(asked["report"], "report") if "report" in asked else None
    about = subscriptions.draft(user, asked.get("team"), report_id)
    every = choice("every", asked.get("every", "week").replace(NEVER, "week"), list(PERIODS))
    summary = latest_summary(about, every)
    if request.method == "POST":
        with errors_as_messages(request):
            messages.success(request, send_test(about, summary))
        return redirect(request.get_full_path())
    mail = letter(summary, Recipient(user.email, summary.query.viewer, user), "This is a preview.")
    context = {"mail": mail, "html": _framed(mail.html), "every": every, "periods": PERIODS.items()}
    return render(request, "mail/pages/preview.html", context)


@route("mail/outbox/<int:delivery_id>/", "mail.delivery", Role.MEMBER)
def delivered(request: HttpRequest, delivery_id: int) -> HttpResponse:
    found = get_object_or_404(outbox.shown_to(cast(User, request.user)), id=delivery_id)
    if found.csv_name and request.GET.get("format") == "csv":
        return download(found.csv_name, "text/csv", found.csv)
    return render(request, "mail/pages/delivery.html", {"mail": found, "html": _framed(found.html)})
