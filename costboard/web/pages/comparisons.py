"""Fargate or EC2. These pages show what is stored, and never wait for a solver."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Sum
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.http import urlencode

from clusters.models import Cluster, Workload
from costboard.advice import plan_options
from costboard.advice.comparison.parameters import TERMS, USUAL, ComparisonQuestion, parse_question
from costboard.advice.comparison.report import ComparisonReport, WorkloadAnswer, across, read, visible_clusters
from costboard.advice.comparison.serializers import WORKLOAD_COLUMNS, layout_rows, remainder_rows, workload_rows
from costboard.advice.comparison.stored import StoredComparison
from costboard.advice.comparison.verdict import EITHER, UNTRUSTED, Verdict
from costboard.advice.purchase_options import LABELS
from costboard.advice.tables import Comparison
from costboard.base.clock import DAY, HOUR, ceil, floor, to_datetime
from costboard.base.errors import UserError
from costboard.base.money import dollars_text
from costboard.jobs.models import Job, JobKind
from costboard.reports.readiness import NotBuiltError
from costboard.reports.window import end_after
from costboard.teams.access import Role
from costboard.web import charts
from costboard.web.cost_controls import window_presets
from costboard.web.downloads import csv_response
from costboard.web.guards import route, viewer
from costboard.web.tags import percent

_PAGE_OPTIONS = ("through", "name", "page", "q", "format")
_LINES = (("today", charts.OVERHEAD_COLOUR), ("fargate", charts.PALETTE[1]), ("ec2", charts.PALETTE[0]))


def _question(request: HttpRequest, names: Sequence[str] | None = None) -> ComparisonQuestion:
    """From the whole address, or from just these names in it."""
    asked = {name: values for name, values in request.GET.lists() if names is None or name in names}
    if last_day := request.GET.get("through"):
        asked["end"] = [end_after(last_day, "through")]
    return parse_question(asked, _PAGE_OPTIONS)


def _waiting(states: Sequence[StoredComparison]) -> dict[str, Any] | None:
    """What the banner needs. An answer that is only growing old is replaced without one."""
    late = [state for state in states if state.outdated or not (state.replay or state.error)]
    if not late:
        return None
    return {
        "address": reverse("compare.progress", query={"id": [state.id for state in late]}),
        "stage": f"{sum(state.turn for state in late)}",
        "why": " ".join(dict.fromkeys(state.outdated for state in late if state.replay)),
    }


@route("compare/progress/", "compare.progress", Role.MEMBER)
def progress(request: HttpRequest) -> JsonResponse:
    ids = [plan_options.whole_number(text, "id") for text in request.GET.getlist("id")]
    turns = Comparison.objects.filter(id__in=ids).aggregate(turns=Sum("turn"))["turns"]
    percent = Job.objects.filter(kind=JobKind.COMPARISON).order_by("-percent").values_list("percent", flat=True).first()
    return JsonResponse({"stage": f"{turns}", "percent": percent})


class _View:
    purchases = LABELS

    def __init__(self, request: HttpRequest, clusters: Sequence[Cluster] | None = None) -> None:
        self.request, self.error, self.viewer = request, None, viewer(request)
        if clusters is None:
            clusters = list(visible_clusters(self.viewer).filter(removed=False))
        try:
            self.question = _question(request)
        except UserError as error:
            if error.field not in plan_options.PARAMETERS:
                raise
            self.question, self.error, clusters = USUAL, error, []
        self.results = [(cluster, *read(cluster, self.question, self.viewer)) for cluster in clusters]
        self.answers = [answer for _, _, answer in self.results if answer]
        self.window = self.question.window(max(clusters, key=lambda c: c.latest_s or 0)) if clusters else None
        self.last_s = self.window and self.window.end_s - 1
        self.query = urlencode(self.question.parameters)
        self.adjusted = self.question.choices != USUAL.choices
        self.search = request.GET.get("q", "").strip()

    @property
    def presets(self) -> list[tuple[str, str, bool]]:
        now = self.question.about_now
        past = window_presets(self.question.parameters)
        return [("", "Now", now), *((value, text, chosen and not now) for value, text, chosen in past)]

    def render(self, template: str, workloads: Sequence[WorkloadAnswer] = (), **context: Any) -> HttpResponse:
        found = [one for one in workloads if self.search.casefold() in " ".join(one.named).casefold()]
        waiting = _waiting([answer.state if answer else state for _, state, answer in self.results])
        if self.request.GET.get("format") == "csv" and (waiting or self.answers):
            if waiting:
                raise NotBuiltError("the comparison")
            return csv_response("fargate-or-ec2", WORKLOAD_COLUMNS, workload_rows(found))
        page = Paginator(found, 50).get_page(self.request.GET.get("page"))
        context |= {"view": self, "waiting": waiting, "page": page}
        return render(self.request, f"comparisons/{template}.html", context, status=400 if self.error else 200)


def _trend(answer: ComparisonReport) -> tuple[str, charts.Chart] | None:
    """Only whole steps are drawn, since a partial one would read as a saving on every line."""
    replay = answer.replay
    if replay.typical and not replay.varying:
        return None
    step, step_s, spelling = ("hour", HOUR, "%-d %b %H:%M") if answer.seconds <= 3 * DAY else ("day", DAY, "%-d %b")
    if replay.typical:
        step, step_s, spelling = "hour of a typical week", HOUR, "%a %H:%M"
    starts_s = range(ceil(replay.start_s, step_s), floor(replay.end_s, step_s), step_s)
    if answer.seconds > 360 * DAY:
        spelling += " %Y"
    labels, lines, legend = [to_datetime(start_s).strftime(spelling) for start_s in starts_s], [], []
    by_name = {scenario.name: scenario for scenario in answer.scenarios.all}
    for name, colour in _LINES:
        scenario, sums = by_name[name], Counter[int]()
        for hour_s, nano in scenario.side.hourly.items():
            sums[floor(hour_s, step_s)] += nano
        if scenario.side.known:
            title, amounts = scenario.title, [sums[start_s] for start_s in starts_s]
            style = {"color": colour, "width": 2.5, "dash": "dot" if name == "today" else "solid"}
            texts, hover = list(map(dollars_text, amounts)), "%{customdata}"
            lines.append(charts.dollar_line(labels, amounts, texts, name=title, hovertemplate=hover, line=style))
            legend.append((title, colour))
    figure = {"data": lines, "layout": {"hovermode": "x unified", "xaxis": {"type": "category"}}}
    note = "Times are UTC." if replay.typical else f"Times are UTC. Only whole {step}s are drawn."
    return (step, charts.Chart(figure, legend, note)) if lines and len(starts_s) > 1 else None


@route("compare/", "compare", Role.MEMBER)
def everything(request: HttpRequest) -> HttpResponse:
    view = _View(request)
    as_csv = request.GET.get("format") == "csv"
    workloads = [one for answer in view.answers for one in answer.workloads] if as_csv else []
    return view.render("all", workloads, teams=across(view.answers))


@route("compare/clusters/<str:name>/", "compare.cluster")
def cluster(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Cluster, name=name)
    view = _View(request, [found] if found.latest_s else [])
    if not view.answers:
        return view.render("cluster", cluster=found)
    answer = view.answers[0]
    layouts = answer.replay.layouts and layout_rows(answer.replay.layouts)
    tables = {"trend": _trend(answer), "layouts": layouts, "remainders": remainder_rows(answer)}
    return view.render("cluster", answer.workloads, cluster=found, answer=answer, **tables)


@route("compare/team/", "compare.team", Role.MEMBER)
def team(request: HttpRequest) -> HttpResponse:
    """Named in the query string, since a label from a file can hold any character."""
    if not viewer(request).sees(name := request.GET.get("name") or None):
        raise Http404
    view = _View(request)
    found = next((one for one in across(view.answers) if one.name == name), None)
    clusters = {one.cluster for one in found.workloads} if found else set()
    answers = [answer for answer in view.answers if answer.cluster.name in clusters]
    return view.render("team", found.workloads if found else (), name=name, team=found, answers=answers)


def _in_brief(verdict: Verdict) -> list[str]:
    """The verdict and what a move does to the bill, without monthly costs that would vie with the run rate."""
    moves = [f"{text.partition(': ')[0].removesuffix('.')}." for text in verdict.move_sentences]
    fargate, ec2 = verdict.fargate, verdict.ec2 and verdict.ec2.total
    if fargate is None or ec2 is None or verdict.choice == UNTRUSTED:
        return [verdict.sentence, *moves]
    if verdict.choice == EITHER:
        return ["It costs about the same on Fargate as on well-packed EC2 nodes.", *moves]
    cheaper, dearer = ("Fargate", "well-packed EC2 nodes")[:: 1 if fargate < ec2 else -1]
    less = percent(1 - min(fargate, ec2) / max(fargate, ec2))
    return [f"It costs {less} less on {cheaper} than on {dearer}.", *moves]


def verdict_card(request: HttpRequest, workload: Workload) -> dict[str, Any]:
    """The `card` of comparisons/card.html, for the terms in the address and the viewer's own pods."""
    question, who = _question(request, TERMS), viewer(request)
    state, answer = read(workload.cluster, question, who)
    one = answer.workload(workload.id) if answer else None
    return {
        "workload": workload,
        "whole_cluster": who.sees_all,
        "purchases": LABELS,
        "state": state,
        "answer": answer,
        "one": one,
        "in_brief": _in_brief(one.verdict) if one else [],
        "waiting": _waiting([state]),
        "query": urlencode(question.parameters),
    }
