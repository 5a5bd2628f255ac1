"""Why did it change?"""

from itertools import accumulate
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from costboard.reports.readiness import NotBuiltError
from costboard.reports.variance import wording
from costboard.reports.variance.analysis import Mover, Why, why
from costboard.reports.variance.causes import Cause
from costboard.reports.variance.output import COLUMNS, csv_rows
from costboard.reports.variance.periods import EARLIER, parse_earlier, period_text
from costboard.reports.window import end_after
from costboard.teams.access import Role
from costboard.web import group_names
from costboard.web.cost_view import CostView
from costboard.web.downloads import csv_response
from costboard.web.guards import route

_LAST_DAY = "earlier_through"


class CauseMover(NamedTuple):
    """A mover under one cause."""

    mover: Mover
    title: str
    place: str
    link: str
    cause: Cause
    label: str
    evidence: str
    amount: int


class CauseBar(NamedTuple):
    cause: Cause
    label: str
    amount: int
    left: float  # fractions of the chart's width
    width: float
    behind: list[CauseMover]
    others: int
    others_amount: int


class Waterfall(NamedTuple):
    start: float
    end: float
    bars: list[CauseBar]


def named(request: HttpRequest, answer: Why, mover: Mover, cause: Cause, amount: int) -> CauseMover:
    subject, viewer, link = mover.subject, answer.query.viewer, ""
    if mover.is_workload:
        fields = {field: [value or ""] for field, value in subject._asdict().items() if field != "type"}
        link = group_names.address("workloads.one", request.GET, fields)
    told = wording.label(cause, [mover]), wording.evidence(mover, cause, viewer)
    return CauseMover(mover, wording.title(subject), wording.place(subject), link, cause, *told, amount)


def _waterfall(request: HttpRequest, answer: Why) -> Waterfall:
    """Its scale runs from the lowest level to the highest, since beside the totals most causes are too thin to see."""
    levels = [0, *accumulate(answer.causes.values())]
    low, span = min(levels), max(max(levels) - min(levels), 1)
    bars = []
    for (cause, amount), level in zip(answer.causes.items(), levels, strict=False):
        movers, count = answer.behind(cause)
        if movers or answer.matters(amount):
            behind = [named(request, answer, mover, cause, mover.causes.get(cause, 0)) for mover in movers]
            place = (min(level, level + amount) - low) / span, abs(amount) / span
            rest = count - len(behind), amount - sum(each.amount for each in behind)
            label = wording.label(cause, answer.movers)
            bars.append(CauseBar(cause, label, amount if answer.matters(amount) else 0, *place, behind, *rest))
    return Waterfall(-low / span, (levels[-1] - low) / span, bars)


class _Controls(CostView):
    """Only for the controls that every cost page has."""

    page_options = (*CostView.page_options, *EARLIER, _LAST_DAY)


@route("changes/", "changes", Role.MEMBER)
def changes(request: HttpRequest) -> HttpResponse:
    view, asked = _Controls(request, ["cluster"]), dict(request.GET.lists())
    if last_day := request.GET.get(_LAST_DAY):
        asked["earlier_end"] = [end_after(last_day, _LAST_DAY)]
    earlier = parse_earlier(asked, view.query.window)
    answer = why(view.query, earlier)
    if request.GET.get("format") == "csv":
        if not answer.is_built:
            raise NotBuiltError("these periods")
        return csv_response("changes", COLUMNS, csv_rows(answer))
    context = {
        "view": view,
        "answer": answer,
        "sentence": wording.sentence(answer),
        "earlier": period_text(answer.earlier),
        "later": period_text(answer.later),
        "earlier_last_s": answer.earlier.end_s - 1,
        "earlier_is_chosen": earlier is not None,
        "difference": answer.now - answer.before,
        "waterfall": _waterfall(request, answer),
        "movers": [named(request, answer, mover, mover.main_cause, mover.change) for mover in answer.biggest(15)],
    }
    return render(request, "changes/changes.html", context)
