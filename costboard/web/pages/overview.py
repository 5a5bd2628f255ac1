"""The overview. Only the spend is in the page itself; each of its other answers is fetched after it."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from clusters.models import Cluster
from costboard.advice.comparison.report import ComparisonReport, across, read, visible_clusters
from costboard.advice.comparison.result import EC2, FARGATE, REPACKED, SPLIT
from costboard.advice.findings import listing
from costboard.base.clock import now_s
from costboard.base.money import is_close
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import ReportRow
from costboard.reports.forecast.month import forecast
from costboard.reports.variance import wording
from costboard.reports.variance.analysis import why
from costboard.teams.access import Role
from costboard.web.attention import needing_attention
from costboard.web.context import has_costs
from costboard.web.cost_controls import asked_query
from costboard.web.cost_view import CostView
from costboard.web.guards import route, viewer
from costboard.web.pages.changes import named
from costboard.web.pages.teams.costs import count_as_stated

_GROUPINGS = ("namespace", "team", "workload", "cluster", "node-group", "capacity-type")
_MOST = 4  # entries on a card
_CHOICES = {EC2: "EC2", FARGATE: "Fargate", SPLIT: "Mix of both", REPACKED: "Better nodes"}
_AS_IT_IS = "As it is"


class _Overview(CostView):
    rows_per_page = 10


class _FirstDay(CostView):
    default_sort = "-rate"
    rows_per_page = 15

    @cached_property
    def rows(self) -> list[ReportRow]:
        """Workloads come before idle and overhead."""
        return sorted(super().rows, key=lambda row: row.type != RowType.ALLOCATED)


@route("", "overview", Role.MEMBER)
def overview(request: HttpRequest) -> HttpResponse:
    if not has_costs():
        return render(request, "start/welcome.html", {"waiting": Cluster.objects.live().exists()})
    if not viewer(request).sees_all:
        count_as_stated(request)
    view: CostView = _Overview(request, _GROUPINGS)
    if view.is_new:
        view = _FirstDay(request, ["workload"])
    return view.render("overview/page.html")


@route("overview/forecast/", "overview.forecast", Role.MEMBER)
def month_end(request: HttpRequest) -> HttpResponse:
    return render(request, "overview/forecast.html", {"ahead": forecast(asked_query(request), now_s())})


@route("overview/changes/", "overview.changes", Role.MEMBER)
def changes(request: HttpRequest) -> HttpResponse:
    answer = why(asked_query(request))
    movers = [named(request, answer, mover, mover.main_cause, mover.change) for mover in answer.biggest(_MOST)]
    context = {"answer": answer, "sentence": wording.sentence(answer), "movers": movers}
    return render(request, "overview/changes.html", context)


@route("overview/savings/", "overview.savings", Role.MEMBER)
def savings(request: HttpRequest) -> HttpResponse:
    found = listing.read(listing.FindingFilters(viewer(request)))
    largest = [row for row in found.open if row.finding.saving and not row.finding.frees]
    largest.sort(key=lambda row: -(row.finding.saving or 0))
    return render(request, "overview/savings.html", {"found": found, "largest": largest[:_MOST]})


class ClusterChoice(NamedTuple):
    answer: ComparisonReport
    text: str
    saving: int | None  # a month; None if it is not known


def _choice(answer: ComparisonReport) -> ClusterChoice:
    advised, today = answer.scenarios.advised, answer.scenarios.baseline.monthly
    if answer.replay.all_fixed:
        return ClusterChoice(answer, _AS_IT_IS, 0)
    if None in (answer.scenarios.fargate.monthly, answer.scenarios.ec2.monthly) or not (today and advised.monthly):
        return ClusterChoice(answer, "No answer", None)
    bill = advised.monthly + advised.monthly_elsewhere
    if bill > today or is_close(bill, today):
        return ClusterChoice(answer, _AS_IT_IS, 0)
    return ClusterChoice(answer, _CHOICES[advised.name], today - bill)


@route("overview/platforms/", "overview.platforms", Role.MEMBER)
def platforms(request: HttpRequest) -> HttpResponse:
    """Savings are not added up over clusters, which may draw on the same commitments."""
    seeing = viewer(request)
    results = [read(cluster, viewer=seeing) for cluster in visible_clusters(seeing).filter(removed=False)]
    answers = [answer for _, answer in results if answer]
    pending = any(state.outdated or not (answer or state.error) for state, answer in results)
    context: dict[str, object] = {"pending": pending, "choices": [], "teams": []}
    if seeing.sees_all:
        choices = sorted(map(_choice, answers), key=lambda one: (one.saving is None, -(one.saving or 0)))
        context |= {"choices": choices[:_MOST], "more": len(choices[_MOST:])}
    else:
        teams = across(answers)
        chosen = Counter(one.verdict.choice for team in teams for one in team.workloads)
        context |= {"teams": teams[:_MOST], "on_fargate": chosen[FARGATE], "on_ec2": chosen[EC2]}
    return render(request, "overview/platforms.html", context)


@route("overview/attention/", "overview.attention", Role.MEMBER)
def attention(request: HttpRequest) -> HttpResponse:
    found = list(needing_attention(asked_query(request), request.GET))
    return render(request, "overview/attention.html", {"notices": found[: _MOST + 1], "more": found[_MOST + 1 :]})
