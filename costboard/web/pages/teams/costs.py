"""All teams, one team, and what no team owns."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from clusters.records import FARGATE
from costboard.advice.comparison.report import team_saving
from costboard.base.clock import DAY, HOURS_PER_MONTH, now_s
from costboard.budgets.status import budget_status_of
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import Amounts, ReportRow, rows
from costboard.reports.forecast.month import Forecast, forecast
from costboard.reports.previous_period import CostChange
from costboard.reports.query import BILLED, Query, with_basis
from costboard.reports.rule_preview import team_names
from costboard.statements.policy import CHOICES, counted_text, policy_of, policy_parameters, stored_policy
from costboard.teams.access import Role
from costboard.teams.models import Team, ownership
from costboard.web import charts, group_names
from costboard.web.cost_view import PARTS, CostView
from costboard.web.guards import route, viewer, visible_team
from costboard.web.pages.budgets import budget_card

MOVERS = 5
_PLATFORMS = {
    FARGATE: ("Fargate", charts.PALETTE[1]),
    "spot": ("EC2 spot", charts.PALETTE[2]),
    "on-demand": ("EC2 on-demand", charts.PALETTE[0]),
}
_OTHER = charts.PALETTE[4]
_SPREAD = ("Costs spread over teams", charts.OVERHEAD_COLOUR)


class TeamMover(NamedTuple):
    row: ReportRow
    name: group_names.Name
    change: CostChange


class Platform(NamedTuple):
    text: str
    colour: str
    nano: int
    share: float
    link: str


def count_as_stated(request: HttpRequest) -> None:
    """What the address does not give is as on statements, here and in links. With a bill, prices are billed."""
    asked = request.GET.copy()
    for name, values in (policy_parameters() | with_basis({}, BILLED)).items():
        asked.setlistdefault(name, values)
    request.GET = asked  # type: ignore[assignment]


class _Stated(CostView):
    def __init__(self, request: HttpRequest, by: Sequence[str], **fixed: list[str]) -> None:
        count_as_stated(request)
        super().__init__(request, by, **fixed)

    @property
    def counted(self) -> str:
        return counted_text(self.query)

    @cached_property
    def stated_address(self) -> str:
        """Of this view under the statements' policy, unless it is so already."""
        if policy_of(self.query) == (policy := stored_policy()):
            return ""
        asked = {name: values for name, values in self.request.GET.lists() if name not in CHOICES}
        return f"?{urlencode(with_basis(asked, policy.basis), doseq=True)}"


class _Teams(_Stated):
    def narrowed(self, query: Query) -> Query:
        return replace(query, by=("team",))

    @cached_property
    def parts(self) -> dict[str, tuple[str, str]]:
        return {} if self.has_only_run_rate else PARTS

    @cached_property
    def owned(self) -> list[ReportRow]:
        return [row for row in self.report.rows if row.fields["team"]]

    @cached_property
    def unowned(self) -> ReportRow | None:
        unowned = (row for row in self.report.rows if row.type == RowType.ALLOCATED and not row.fields["team"])
        return next(unowned, None)

    @property
    def riser(self) -> TeamMover | None:
        rises = (TeamMover(row, group_names.name_of(row), by) for row in self.owned if (by := self._change(row)))
        return max((one for one in rises if one.change.amount > 0), key=lambda one: one.change.amount, default=None)

    @property
    def quiet(self) -> list[str]:
        """The teams that have no row."""
        shown = {row.fields["team"] for row in self.owned}
        names = [] if self.query.filters else team_names(self.query.viewer, self.query.rules)
        return [name for name in names if name not in shown]


class _Team(_Stated):
    page_options = (*CostView.page_options, "name")

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.query, now_s())

    @cached_property
    def stated_month(self) -> int | None:
        """The month so far as its statement counts it, where the page counts it otherwise."""
        if not self.stated_address or set(self.query.filters) != {"team"}:
            return None
        query = replace(self.query, window=self.forecast.month, by=("team",), **asdict(stored_policy()))
        return sum(row.spent.total for row in rows(query)) or None

    @property
    def counted_from_s(self) -> int | None:
        """Where history begins within the month, the forecast is for less than a month."""
        first_s = min((one.first_s for one in self.report.coverage.watched), default=0)
        return first_s if first_s >= self.forecast.month.start_s + DAY else None

    @cached_property
    def movers(self) -> list[TeamMover]:
        """With those that are gone, and so have no row in the report."""
        changes = self.comparison.by_group if self.comparison else {}
        found = []
        for group, change in nlargest(MOVERS, changes.items(), key=lambda pair: (abs(pair[1].amount), str(pair[0]))):
            row = ReportRow(group, self.query.fields, Amounts(), Amounts())
            found.append(TeamMover(row, group_names.name_of(row), change))
        return [one for one in found if one.change.amount]

    @property
    def driver(self) -> TeamMover | None:
        """The largest mover in the direction of the whole."""
        whole = self.figures["change"]
        return next((one for one in self.movers if one.change.amount * whole.amount > 0), None)

    @cached_property
    def platforms(self) -> list[Platform]:
        """By spend, or by run rate until there is any."""
        parts, asked, filters = [], self.request.GET, self.query.filters
        for row in self.report.reading.rows(("capacity-type",)):
            amounts, times = (row.spent, 1) if self.report.total else (row.hourly, HOURS_PER_MONTH)
            kind, spread = row.fields["capacity-type"] or "", amounts.shared_costs + amounts.shared_overhead
            text, colour = _PLATFORMS.get(kind, (f"EC2 {kind}" if kind else group_names.name_of(row).text, _OTHER))
            link = group_names.address("workloads", asked, {**filters, "capacity-type": [kind]})
            parts.append((text, colour, times * (amounts.total - spread), link))
            parts.append((*_SPREAD, times * spread, group_names.address("teams", asked, filters)))
        total = sum(nano for _, _, nano, _ in parts)
        found = [Platform(text, colour, nano, nano / total, link) for text, colour, nano, link in parts if nano > 0]
        return sorted(found, key=lambda one: -one.nano)


class _Unassigned(_Stated):
    def narrowed(self, query: Query) -> Query:
        return replace(query, by=("workload",))


@route("teams/", "teams", Role.MEMBER)
def teams(request: HttpRequest) -> HttpResponse:
    return _Teams(request, ["team"]).render("teams/all.html")


@route("team/", "teams.one", Role.MEMBER)
def team(request: HttpRequest) -> HttpResponse:
    name, seeing, rules = request.GET.get("name", ""), viewer(request), ownership()
    merged = rules.canonical(name) if name else name
    if not seeing.sees(name or None):
        raise Http404
    if not name:
        return redirect("teams.unassigned")
    if merged != name and seeing.sees(merged):
        return redirect(group_names.team_address(merged, request.GET))
    view = _Team(request, ("workload", "namespace", "cluster", "node-group"), team=[name])
    if not view.report.rows and name not in team_names(seeing, rules):
        raise Http404
    centre = Team.objects.filter(name=name).values_list("cost_centre", flat=True).first()
    budget = budget_card(budget_status_of(seeing, now_s(), team=name))
    return view.render("teams/one.html", name=name, cost_centre=centre, merged=merged != name, **budget)


@route("team/saving/", "teams.saving", Role.MEMBER)
def saving(request: HttpRequest) -> HttpResponse:
    return HttpResponse(render_to_string("teams/saving.html", {"saving": team_saving(visible_team(request))}))


@route("teams/unassigned/", "teams.unassigned")
def unassigned(request: HttpRequest) -> HttpResponse:
    view = _Unassigned(request, ["workload"], team=[""])
    return view.render("teams/unassigned.html", names=team_names(view.query.viewer, view.query.rules))
