"""Commitments: how they fare, how much more to commit, and forms that `pricing.commitments.entry` reads."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from costboard.advice.plan_options import whole_number
from costboard.advice.purchasing import commitment_sizing, held_commitments
from costboard.advice.purchasing.commitment_sizing import CommitmentAdvice
from costboard.advice.purchasing.serializers import commitment_json, percent_text, utilization_json
from costboard.advice.purchasing.utilization import PARAMETERS, Utilization, utilization_of
from costboard.base.clock import DAY, day_text, floor, now_s, rfc3339
from costboard.base.errors import UserError
from costboard.base.money import NANO, dollars_text
from costboard.base.warnings import Audience
from costboard.jobs.models import Job, JobKind
from costboard.ledger.payers import DEMO, default_payer
from costboard.reports.readiness import require_built, unbuilt_hours
from costboard.reports.window import end_after
from costboard.teams.access import Role
from costboard.web.charts import IDLE_COLOUR, OTHER_COLOUR, PALETTE, Chart, ChartSeries, dollar_line, stacked_bars
from costboard.web.cost_controls import window_presets
from costboard.web.downloads import csv_response
from costboard.web.forms import errors_shown_on, posted, succeeded
from costboard.web.guards import route
from pricing.commitments import entry, store
from pricing.commitments.aws import accounts
from pricing.commitments.commitment import Commitment
from pricing.items import PAYMENTS

KINDS = {"compute": "Compute plan", "ec2-instance": "EC2 Instance plan", "reserved": "Reserved Instances"}
TERMS = {"1y": "1 year", "3y": "3 years"}
PAYMENT_NAMES = {payment: payment.replace("-", " ").capitalize() for payment in PAYMENTS}
SERVICES = {"ec2": "EC2", "fargate": "Fargate", "eks": "EKS fees", "ebs": "EBS", "elb": "Load balancers"}


def _text(label: str, help_text: str = "", example: str = "") -> forms.Field:
    widget = forms.TextInput({"placeholder": example, "autocapitalize": "off", "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def _day(label: str, help_text: str) -> forms.Field:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.TextInput({"type": "date"}))


def _choice(label: str, choices: Mapping[str, str]) -> forms.Field:
    return forms.CharField(label=label, required=False, widget=forms.Select(choices=list(choices.items())))


def _commitment_fields(names: Iterable[str], reserved: bool) -> dict[str, forms.Field]:
    spread = "With any upfront fee spread over the term."
    fields = {
        "region": _text("Region", example="us-east-1"),
        "family": _text("Instance family", example="m6i"),
        "instance_type": _text("Instance type", example="m6i.large"),
        "count": _text("Count"),
        "zone": _text("Zone", "Leave it empty if they are regional."),
        "zone_id": _text("Zone id", "Needed if clusters in other accounts draw on them.", "use1-az4"),
        "account": _text("AWS account", "Its owner, whose clusters it serves first. Optional.", "111122223333"),
        "os": _choice("Operating system", {name: name.capitalize() for name in entry.SYSTEMS}),
        "class": _choice("Class", {name: name.capitalize() for name in entry.CLASSES}),
        "term": _choice("Term", TERMS),
        "payment": _choice("Payment", PAYMENT_NAMES),
        "hourly": _text("USD per hour, for one instance", f"{spread} Empty: from the discount, or imported rates.")
        if reserved
        else _text("USD per hour", "The hourly commitment, as AWS shows it.", "12.50"),
        "start": _day("Start", "In UTC."),
        "end": _day("End", "Empty: when the term is over."),
        "discount": _text("Flat discount, %", "Off on-demand. Leave it empty to use synced or imported rates."),
        "share": _text(
            "Share for the clusters, %", "The part that other usage leaves to them. Give this, or tick the box."
        ),
        "for_clusters": forms.BooleanField(
            label="Bought for the clusters",
            help_text="What they leave unused then counts as their cost.",
            required=False,
        ),
        "separate": forms.BooleanField(
            label="A separate purchase", help_text="Count it although it resembles another.", required=False
        ),
    }
    return {name: fields[name] for name in names}


def _form(request: HttpRequest, fields: dict[str, forms.Field], **initial: object) -> forms.Form:
    form = forms.Form(posted(request), initial=initial)
    form.fields.update(fields)
    return form


def _typed(form: forms.Form) -> dict[str, str]:
    return {name: str(value) for name, value in form.cleaned_data.items()}


def _saved(request: HttpRequest, commitment: Commitment) -> HttpResponse:
    """The page that follows warns of missing rates."""
    return succeeded(request, f"Saved: {commitment.title}. Costs are being worked out again.", "commitments")


@route("commitments/add/", "commitments.add", Role.ADMINISTRATOR)
def add(request: HttpRequest) -> HttpResponse:
    kind = entry.one_of(request.GET.get("type", "compute"), "type", list(KINDS))
    names = [name for name in entry.FIELDS[kind] if name != "separate" or request.POST]  # offered after a refusal
    form = _form(request, _commitment_fields(names, kind == "reserved"))
    if form.is_valid():
        with errors_shown_on(form):
            return _saved(request, held_commitments.add({"type": kind, **_typed(form)}))
    return render(request, "commitments/add.html", {"form": form, "kind": kind, "kinds": KINDS})


@route("commitments/<int:commitment_id>/", "commitments.change", Role.ADMINISTRATOR)
def change(request: HttpRequest, commitment_id: int) -> HttpResponse:
    try:
        commitment, _ = held_commitments.find(commitment_id)
    except held_commitments.NotHeldError:
        raise Http404 from None
    if "remove" in request.POST:
        return succeeded(request, held_commitments.remove(commitment_id), "commitments")
    entered = entry.as_entered(commitment)
    hidden = {"discount": commitment.is_reservation, "separate": commitment.aws_id, "account": commitment.aws_id}
    names = entry.CHANGEABLE if commitment.aws_id else entry.FIELDS[entered["type"]]
    fields = _commitment_fields((name for name in names if not hidden.get(name)), commitment.is_reservation)
    for name in fields.keys() & {"start", "end"}:
        if "T" in entered[name]:  # a date field would drop its time
            fields[name].widget = forms.TextInput()
    ticked = {"for_clusters": commitment.for_clusters, "separate": commitment.separate}
    form = _form(request, fields, **entered | ticked)
    if form.is_valid():
        with errors_shown_on(form):
            typed = {name: text for name, text in _typed(form).items() if name in form.changed_data}
            return _saved(request, held_commitments.change(commitment_id, typed))
    return render(request, "commitments/change.html", {"form": form, "commitment": commitment})


def discount_rows() -> list[tuple[object, str, str]]:
    return [(one, SERVICES[one.service], percent_text(one.ppm)) for one in store.discounts()]


@route("commitments/discounts/", "commitments.discounts", Role.ADMINISTRATOR)
def discounts(request: HttpRequest) -> HttpResponse:
    if "remove" in request.POST:
        held_commitments.remove_discount(whole_number(request.POST.get("remove", ""), "id"))
        return succeeded(request, "Removed the discount. Costs are being worked out again.", "commitments.discounts")
    fields = {
        "service": _choice("Service", SERVICES),
        "percent": _text("Discount, %"),
        "start": _day("Start", "Empty: for all history."),
        "end": _day("End", "The first day without it. Empty: none."),
    }
    if (form := _form(request, fields)).is_valid():
        with errors_shown_on(form):
            held_commitments.add_discount(_typed(form))
            return succeeded(request, "Saved the discount. Costs are being worked out again.", "commitments.discounts")
    return render(request, "commitments/discounts.html", {"form": form, "discounts": discount_rows()})


def _sync_soon(request: HttpRequest) -> HttpResponse:
    if settings.OFFLINE:
        messages.warning(request, "AWS is not contacted while COSTBOARD_OFFLINE is set.")
    else:
        Job.objects.request(JobKind.COMMITMENTS)
        messages.info(request, "What is due is being synced. Reload this page to see the outcome.")
    return redirect("commitments.accounts")


@route("commitments/accounts/", "commitments.accounts", Role.ADMINISTRATOR)
def aws_accounts(request: HttpRequest) -> HttpResponse:
    if "remove" in request.POST:
        gone = accounts.remove(request.POST.get("remove", ""))
        return succeeded(request, f"Removed {gone.title}. Its commitments stay.", "commitments.accounts")
    if "sync" in request.POST:
        return _sync_soon(request)
    role = _text("Role to assume", "Empty: the server's own credentials.", "arn:aws:iam::111122223333:role/costboard")
    if (form := _form(request, {"role_arn": role})).is_valid():
        with errors_shown_on(form):
            accounts.add(form.cleaned_data["role_arn"])
            return _sync_soon(request)
    context = {"form": form, "accounts": accounts.listed(), "policy": accounts.IAM_POLICY_JSON}
    return render(request, "commitments/accounts.html", context | {"offline": settings.OFFLINE})


@route("commitments/sharing/", "commitments.sharing", Role.ADMINISTRATOR)
def discount_sharing(request: HttpRequest) -> HttpResponse:
    fields = {
        "account": _text("AWS account", example="111122223333"),
        "sharing": _choice("Sharing", {"off": "Off", "on": "On"}),
        "since": _day("Since", "It counts from the start of that month. Empty: for all of history."),
    }
    if (form := _form(request, fields)).is_valid():
        with errors_shown_on(form):
            held_commitments.state_sharing(_typed(form))
            return succeeded(request, "Saved. Costs are being worked out again.", "commitments.sharing")
    return render(request, "commitments/sharing.html", {"form": form, "preferences": store.sharing_preferences()})


_BLUE, _ORANGE, _GREEN = PALETTE[:3]
# Each chart's bars: a name, a colour and a field of `CommitmentTotals`.
_BARS = {
    "coverage": (("Covered", _BLUE, "covered"), ("Left on-demand", IDLE_COLOUR, "uncovered")),
    "use": (
        ("Used by the clusters", _BLUE, "used"),
        ("Unused", _ORANGE, "unused"),
        ("Not used by the clusters", OTHER_COLOUR, "not_used_by_clusters"),
    ),
    "savings": (("List minus effective", _GREEN, "saved"),),
}


def over_time(utilization: Utilization, name: str) -> Chart | None:
    stack = [
        ChartSeries(text, colour, {at_s: getattr(tally, amount) for at_s, tally in utilization.by_step.items()})
        for text, colour, amount in _BARS[name]
    ]
    shown = [series for series in stack if any(series.nano.values())]
    return stacked_bars(shown, utilization.window, utilization.step, utilization.watched) if shown else None


def expiry(utilization: Utilization) -> Chart | None:
    """From today until a little after the last one ends."""
    today_s = floor(now_s(), DAY)
    if not (ahead := [one for one in utilization.commitments if one.end_s > now_s()]):
        return None
    last_s = max(one.end_s for one in ahead)
    days_s = range(today_s, last_s + max(7 * DAY, (last_s - today_s) // 8), DAY)
    times_s = [max(now_s(), day_s) for day_s in days_s]
    hourly = [sum(one.hourly_nano for one in ahead if one.start_s <= at_s < one.end_s) for at_s in times_s]
    days = list(map(day_text, days_s))
    texts = [f"{dollars_text(amount)} an hour on {day}" for amount, day in zip(hourly, days, strict=True)]
    line = dollar_line(days, hourly, texts, fill="tozeroy", line={"shape": "hv", "color": _BLUE})
    return Chart({"data": [line], "layout": {"hovermode": "x"}}, [("Committed per hour", _BLUE)])


def curve(advice: CommitmentAdvice) -> Chart | None:
    if not advice.curve:
        return None
    x, savings = [point.hourly / NANO for point in advice.curve], [point.monthly_saving for point in advice.curve]
    texts = [
        f"{dollars_text(hourly)} an hour {'loses' if saving < 0 else 'saves'} {dollars_text(abs(saving))} a month"
        for hourly, saving in advice.curve
    ]
    best = [point.hourly for point in advice.curve].index(advice.hourly or 0)
    data = [
        dollar_line(x, savings, texts, line={"color": _BLUE, "width": 2.5}),
        dollar_line([x[best]], [savings[best]], [texts[best]], mode="markers", marker={"color": _GREEN, "size": 12}),
    ]
    layout = {
        "xaxis": {"tickprefix": "$", "title": {"text": "New commitment per hour"}},
        "yaxis": {"zeroline": True, "zerolinecolor": IDLE_COLOUR, "tickprefix": "", "tickformat": "$,~r"},
    }
    return Chart({"data": data, "layout": layout}, [("Saving per month", _BLUE), ("Costs least", _GREEN)])


# Each chart's name in the address, its heading and what it shows.
_CHARTS = {
    "coverage": ("Coverage", "Usage that a commitment could cover, at on-demand prices. Spot is never covered."),
    "use": ("Use", "The commitment that was available to the clusters, and what became of it."),
    "savings": ("Savings", "What commitments and discounts took off list prices."),
    "expiry": ("Expiry", "What is owed every hour, from today until the last commitment ends."),
}
_SOON_S = 60 * DAY


def _has_both() -> bool:
    return DEMO.clusters().exists() and default_payer() != DEMO


def _rows(found: Utilization) -> list[dict[str, Any]]:
    """The running ones first, by their end."""
    rows = []
    for one in sorted(found.commitments, key=lambda one: (one.end_s <= now_s(), abs(one.end_s - now_s()))):
        left_s = one.end_s - now_s()
        more = {"one": one, "tally": found.by_commitment[one.id], "days_left": -(-left_s // DAY)}
        rows.append(commitment_json(one) | more | {"soon": 0 < left_s <= _SOON_S})
    return rows


@route("commitments/", "commitments")
def overview(request: HttpRequest) -> HttpResponse:
    asked = {name: request.GET.get(name, "") for name in PARAMETERS}
    if last_day := request.GET.get("through"):
        asked["end"] = end_after(last_day, "through")
    found = utilization_of(asked)
    if request.GET.get("format") == "csv":
        require_built(found.watched, found.window)
        result = utilization_json(found)["commitments"]
        return csv_response("commitments", list(result[0]) if result else ["id"], result)
    shown = entry.one_of(request.GET.get("chart") or "coverage", "chart", list(_CHARTS))
    rows = _rows(found)
    running = [row for row in rows if row["state"] == "active"]
    context = {
        "utilization": found,
        "waiting": bool(unbuilt_hours(found.watched, found.window)),
        "total": found.total,
        "lost": -found.total.saved,
        "view": {"presets": window_presets(request.GET), "last_s": found.window.end_s - 1},
        "rows": rows,
        "replaced": held_commitments.replaced(found.payer),
        "next": running[0] if running else None,
        "hourly": sum(row["one"].hourly_nano for row in running),
        "discounts": discount_rows() if found.payer.has_aws_account else [],
        "charts": _CHARTS,
        "shown": shown,
        "about": _CHARTS[shown],
        "chart": expiry(found) if shown == "expiry" else over_time(found, shown),
        "demo": found.payer.demo,
        "has_both": _has_both(),
    }
    return render(request, "commitments/overview.html", context)


@route("commitments/advice/", "commitments.advice")
def how_much(request: HttpRequest) -> HttpResponse:
    asked = {name: request.GET.get(name, "") for name in commitment_sizing.PARAMETERS}
    context = {
        "values": asked,
        "terms": TERMS,
        "payments": PAYMENT_NAMES,
        "has_both": _has_both(),
        "today": day_text(now_s()),
        "default_days": commitment_sizing.DEFAULT_DAYS,
    }
    try:
        question = commitment_sizing.parse_question(asked)
    except UserError as error:
        return render(request, "commitments/advice.html", context | {"error": error}, status=400)
    found = commitment_sizing.advise(question)
    context |= {
        "advice": found,
        "offer": question.offer,
        "demo": question.payer.demo,
        "chart": curve(found),
        "only_clusters": commitment_sizing.ONLY_CLUSTERS.sentence(Audience.MEMBER),
        "part": found.monthly_cost and (found.monthly_saving or 0) / found.monthly_cost,
        "ending": sorted((rfc3339(one.end_s), one.title) for one in found.held if one.end_s < question.offer.end_s),
    }
    return render(request, "commitments/advice.html", context)
