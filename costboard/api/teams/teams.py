"""The costs of teams, and renaming, merging and deleting one."""

from typing import Annotated, NotRequired, TypedDict

from django.http import Http404, HttpResponseBase
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.costs import FILTERING, OPTIONS, WINDOW
from costboard.api.errors import RefusedError
from costboard.api.listing import LISTING, PageJson, list_route, listed, wants_csv
from costboard.api.routes import asked
from costboard.base.clock import now_s
from costboard.base.json_types import Currency, Money, TeamName, Time, WarningsJson, doc, example, warnings_json
from costboard.base.money import decimal_or_none
from costboard.base.serializing import From, serialize
from costboard.reports import team_changes
from costboard.reports.costs import ReportRow, report
from costboard.reports.forecast.month import forecast
from costboard.reports.output import CostRowJson, ReportTotalsJson, columns, row_json, totals_json
from costboard.reports.previous_period import compare
from costboard.reports.query import parse_query
from costboard.reports.readiness import require_built
from costboard.reports.rule_preview import team_names
from costboard.statements.policy import policy_parameters
from costboard.teams import attachments
from costboard.teams.access import Role
from costboard.teams.models import ownership
from costboard.teams.people import cost_centres


class TeamCostRowJson(CostRowJson):
    cost_centre: Annotated[str | None, example("CC-100")]
    change: Annotated[Money | None, doc("On the previous period, like with like. Null if it was not covered.")]


class TeamReportJson(ReportTotalsJson, PageJson):
    teams: Annotated[list[TeamName], doc("Every team that you may see, with or without costs.")]
    rows: list[TeamCostRowJson]


class TeamForecastJson(WarningsJson):
    team: TeamName
    start: Annotated[Time, From("month.start_s")]
    end: Annotated[Time, From("month.end_s")]
    currency: Currency
    spent: Money | None
    expected: Money | None
    low: Money | None
    high: Money | None
    method: Annotated[str | None, example("35 observed days, by weekday and with their growth"), From("basis")]


class TeamDeletionJson(TypedDict):
    team: str
    dry_run: NotRequired[Annotated[bool, doc("Only say what would happen.")]]


class TeamRenameJson(TeamDeletionJson):
    to: str


class TeamMergeJson(TeamDeletionJson):
    into: str


class TeamChangeJson(TypedDict):
    team: TeamName
    into: Annotated[str | None, example("payments")]
    effects: Annotated[list[str], example(["payments gets 1 budget."])]
    saved: bool


@list_route(
    "teams/", "Costs of the teams", TeamReportJson, Role.MEMBER, parameters=WINDOW | OPTIONS | FILTERING, errors=[503]
)
def costs_of_teams(request: Request) -> HttpResponseBase:
    """The rows of `costs/?by=team`, with cost centres. An allocated row without a team is Unassigned.

    Prices and sharing that are not given are those of the statements' policy.
    """
    query = parse_query(policy_parameters() | asked(request, *LISTING) | {"by": ["team"]}, viewer(request))
    found = report(query)
    if wants_csv(request):
        require_built(found.coverage, query.window)
    comparison, centres = compare(found), cost_centres()

    def team_json(row: ReportRow) -> TeamCostRowJson:
        change = comparison.by_group.get(row.group) if comparison and row.spent.known else None
        return {
            **row_json(row, query),
            "cost_centre": centres.get(row.fields["team"] or "") or None,
            "change": decimal_or_none(change.amount if change else None),
        }

    beside = {**totals_json(found), "teams": team_names(query.viewer, query.rules)}
    return listed(request, "rows", found.rows, team_json, (*columns(found), "cost_centre", "change"), beside)


@routes.get(
    "teams/forecast/", "Forecast of a team", Role.MEMBER, parameters={"name": TeamName, **OPTIONS}, required=["name"]
)
def forecast_of_team(request: Request) -> TeamForecastJson:
    """What a team has spent this month, and what it is expected to have spent by the end, with a range.

    Prices and sharing that are not given are those of the statements' policy.
    """
    name = request.query_params["name"]
    query = parse_query(policy_parameters() | asked(request, "name") | {"team": [name]}, viewer(request))
    if (name := query.rules.canonical(name)) not in team_names(query.viewer, query.rules):
        raise Http404
    ahead = forecast(query, now_s())
    return serialize(TeamForecastJson, ahead, team=name, **warnings_json(ahead.warnings, query.viewer.audience))


def _changed(change: team_changes.TeamChange, body: TeamDeletionJson) -> TeamChangeJson:
    if saved := not body.get("dry_run"):
        change.save()
    return serialize(TeamChangeJson, change, saved=saved)


@routes.post(
    "teams/rename/", "Rename a team", example={"team": "checkout", "to": "orders", "dry_run": False}, errors=[409]
)
def rename_team(request: Request, body: TeamRenameJson) -> TeamChangeJson:
    """Its history, members, tokens, cost centre, budget, mail, webhooks, reports and statements go along."""
    return _changed(team_changes.renaming(body["team"], body["to"]), body)


@routes.post(
    "teams/merge/",
    "Merge a team into another",
    example={"team": "checkout", "into": "payments", "dry_run": False},
    errors=[409],
)
def merge_team_into_another(request: Request, body: TeamMergeJson) -> TeamChangeJson:
    """All that it has goes along. Two budgets are added together, and of two cost centres that of `into` stays."""
    return _changed(team_changes.merging(body["team"], body["into"]), body)


@routes.post("teams/delete/", "Delete a team", example={"team": "paymnets", "dry_run": False}, errors=[409])
def delete_team(request: Request, body: TeamDeletionJson) -> TeamChangeJson:
    """With its rules, budget, mail and webhooks. Its tokens are revoked. One that labels name is refused."""
    return _changed(team_changes.deleting(body["team"]), body)


class StrandedTeamNameJson(TypedDict):
    team: str


@routes.post("teams/carry-over/", "Carry over what a merged team has", example={"team": "Checkout"})
def carry_over(request: Request, body: StrandedTeamNameJson) -> None:
    """For a team whose costs an alias gave to another, while its members and tokens were left behind."""
    rules = ownership()
    if body["team"] not in (one.team for one in attachments.stranded(rules)):
        raise RefusedError(404, "Nothing is left behind under that name.", "team")
    attachments.carry_over([body["team"]], rules, with_audience=True)
