"""Budgets, each drawn against its month."""

from typing import Any

from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from costboard.alerts.episodes import reaches_anyone
from costboard.alerts.models import Alert
from costboard.base.clock import DAY, ceil, now_s, to_datetime
from costboard.base.money import decimal_text, dollars_text
from costboard.budgets.entry import THRESHOLDS, set_budget
from costboard.budgets.models import Budget
from costboard.budgets.status import BudgetState, BudgetStatus, budget_status, budget_statuses, spent_by
from costboard.reports.models import SavedReport
from costboard.reports.output import options_json
from costboard.reports.rule_preview import team_names
from costboard.teams.access import OPERATOR, Role
from costboard.teams.models import ownership
from costboard.web.charts import OTHER_COLOUR, PALETTE, Chart, dollar_line
from costboard.web.forms import errors_shown_on, posted, succeeded
from costboard.web.guards import action, route, viewer

_BLUE, _RED = PALETTE[0], PALETTE[3]
Points = list[tuple[int, int]]


def _line(month_s: int, points: Points, texts: list[str], **style: Any) -> dict[str, Any]:
    """Along days of the month, not dates, so that no browser can move a UTC day into its own time zone."""
    days = [1 + (at_s - month_s) / DAY for at_s, _ in points]
    return dollar_line(days, (nano for _, nano in points), texts, **style)


def month_chart(one: BudgetStatus) -> Chart | None:
    """What has been spent so far, adding up, and on from there to the forecast."""
    if not (spent := spent_by(one)):
        return None
    ahead, monthly, (start_s, end_s) = one.forecast, one.budget.monthly_nano, one.forecast.month.span
    texts = [f"{dollars_text(nano)} by {to_datetime(at_s):%-d %b %H:%M} UTC" for at_s, nano in spent]
    budget = f"Budget, {dollars_text(monthly)}"
    data = [
        _line(start_s, [(start_s, monthly), (end_s, monthly)], [budget] * 2, line={"color": _RED, "width": 2}),
        _line(start_s, spent, texts, line={"color": _BLUE, "width": 2.5}, fill="tozeroy", fillcolor="#3b6fe01f"),
    ]
    legend = [("Spent, adding up", _BLUE), (budget, _RED)]
    if ahead.expected is not None:
        if ahead.low is not None and ahead.high is not None:
            fan = [spent[-1], (end_s, ahead.low), (end_s, ahead.high)]
            data.append(_line(start_s, fan, [], fill="toself", fillcolor=f"{OTHER_COLOUR}55", line={"width": 0}))
        told = [texts[-1], f"Forecast: {dollars_text(ahead.expected)} by the month's end"]
        data.append(_line(start_s, [spent[-1], (end_s, ahead.expected)], told, line={"color": _BLUE, "dash": "dot"}))
        legend.insert(1, ("Forecast", OTHER_COLOUR))
    days = [1, 8, 15, 22, 28]
    ticks = {"tickvals": days, "ticktext": [f"{day} {to_datetime(start_s):%b}" for day in days]}
    layout = {"xaxis": {**ticks, "range": [1, 1 + (end_s - start_s) / DAY]}}
    return Chart({"data": data, "layout": layout}, legend)


def budget_card(one: BudgetStatus | None) -> dict[str, object]:
    """What budgets/card.html needs."""
    return {"budgeted": one, "budget_chart": one and month_chart(one)}


class BudgetForm(forms.Form):
    subject = forms.ChoiceField(
        label="For", help_text="A team, or a saved report that others can see, whatever its window."
    )
    monthly = forms.CharField(label="Dollars a month", widget=forms.TextInput({"inputmode": "decimal"}))
    thresholds = forms.CharField(
        label="Alert at",
        required=False,
        help_text="Percentages of the budget. There is also an alert when the forecast passes it.",
    )
    workloads_only = forms.BooleanField(
        label="Count only the team's own workloads",
        required=False,
        help_text="Otherwise it counts what the team's statement does, with any idle, overhead and shared namespaces.",
    )


def _subject_of(budget: Budget) -> str:
    return f"report:{budget.report_id}" if budget.report_id else f"team:{budget.team}"


def _subjects() -> list[tuple[str, list[tuple[str, str]]]]:
    """Those without a budget."""
    taken = set(map(_subject_of, Budget.objects.all()))
    reports = SavedReport.objects.filter(shared=True).order_by("name")
    groups = {
        "Teams": [(f"team:{name}", name) for name in team_names(OPERATOR, ownership())],
        "Saved reports": [(f"report:{report.id}", report.name) for report in reports],
    }
    return [(title, free) for title, group in groups.items() if (free := [c for c in group if c[0] not in taken])]


@route("budgets/", "budgets", Role.MEMBER)
def budgets(request: HttpRequest) -> HttpResponse:
    found = budget_statuses(viewer(request), now_s())
    context = {
        "page": Paginator(found, 50).get_page(request.GET.get("page")),
        "counts": {state.name.lower(): sum(one.state == state for one in found) for state in BudgetState},
        "rough": sum(bool(one.forecast.uncertainties) for one in found),
        "warnings": dict.fromkeys(told for one in found for told in one.warnings_of_spent),
    }
    return render(request, "budgets/all.html", context)


@route("budgets/<int:budget_id>/", "budgets.one", Role.MEMBER)
def one_budget(request: HttpRequest, budget_id: int) -> HttpResponse:
    seeing = viewer(request)
    one = budget_status(get_object_or_404(Budget.objects.seen_by(seeing), id=budget_id), seeing, now_s())
    alerts = Alert.objects.seen_by(seeing).filter(team=one.budget.team, report=one.budget.report_id)
    view = one.budget.report.parameters if one.budget.report else {"team": one.budget.team, "by": "workload"}
    month = {name: values for name, values in view.items() if name not in ("start", "end")} | {"window": "month"}
    month |= options_json(one.query)
    context = {
        "alerts": alerts[:10],
        "tells_nobody": not (one.budget.demo or reaches_anyone(one.budget.team, one.budget.report_id)),
        "can_mail": bool(settings.EMAIL_URL),
        "costs_path": reverse("explorer", query=month),
        "gap": abs(one.budget.monthly_nano - (one.forecast.spent or 0)),
        "days_left": ceil(one.forecast.month.end_s - now_s(), DAY) // DAY,
    }
    return render(request, "budgets/one.html", budget_card(one) | context)


@route("budgets/add/", "budgets.add", Role.ADMINISTRATOR)
@route("budgets/<int:budget_id>/change/", "budgets.change", Role.ADMINISTRATOR)
def edit(request: HttpRequest, budget_id: int | None = None) -> HttpResponse:
    budget = None if budget_id is None else get_object_or_404(Budget.objects.seen_by(viewer(request)), id=budget_id)
    initial = {
        "subject": _subject_of(budget) if budget else f"team:{request.GET.get('team', '')}",
        "monthly": decimal_text(budget.monthly_nano) if budget else "",
        "thresholds": ", ".join(map(str, budget.thresholds if budget else THRESHOLDS)),
        "workloads_only": bool(budget and budget.workloads_only),
    }
    form = BudgetForm(posted(request), initial=initial)
    choices = [(initial["subject"], budget.title)] if budget else _subjects()
    form.fields["subject"].choices, form.fields["subject"].disabled = choices, bool(budget)  # type: ignore[attr-defined]
    if form.is_valid():
        given = form.cleaned_data
        kind, _, name = given["subject"].partition(":")
        team, report_id = (name, None) if kind == "team" else (None, int(name))
        with errors_shown_on(form):
            saved, _ = set_budget(given["monthly"], given["thresholds"], team, report_id, given["workloads_only"])
            return redirect(saved.path)
    return render(request, "budgets/edit.html", {"form": form, "budget": budget, "possible": bool(choices)})


@action("budgets/<int:budget_id>/remove/", "budgets.remove")
def remove(request: HttpRequest, budget_id: int) -> HttpResponse:
    get_object_or_404(Budget.objects.seen_by(viewer(request)), id=budget_id).delete()
    return succeeded(request, "The budget is removed.", "budgets")
