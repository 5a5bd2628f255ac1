from dataclasses import asdict
from functools import partial
from typing import Annotated, TypedDict, cast

from django.http import HttpResponseBase
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import caller, viewer
from costboard.api.costs import OPTIONS
from costboard.api.errors import RefusedError
from costboard.api.listing import PageJson, list_route, list_type, listed, listed_as, wants_csv
from costboard.api.routes import is_set
from costboard.base.errors import UserError
from costboard.base.json_types import TeamName, csv_columns, doc, example, one_of
from costboard.base.parameters import choice
from costboard.base.serializing import serialize
from costboard.reports.output import CostOptionsJson, options_json
from costboard.statements import serializers
from costboard.statements.bills import UNSEEN, bills, enter_bill
from costboard.statements.closing import StatementMonths, UnconfirmedError, parse_month
from costboard.statements.month import Month, SharingPolicy
from costboard.statements.policy import change_policy, stored_policy
from costboard.statements.serializers import BillJson, MonthStatusJson
from costboard.teams.access import Role

_CONFIRM = doc("Close a month that is largely estimated or unpriced.")
SharingPolicyPatchJson = TypedDict("SharingPolicyPatchJson", OPTIONS, total=False)  # type: ignore[misc]


class StatementListJson(serializers.MonthJson, PageJson):
    pass


class BillListJson(PageJson):
    note: Annotated[str, example(UNSEEN)]
    bills: list[BillJson]


class BilledAmountJson(TypedDict):
    amount: str | float


def _listed_month(months: StatementMonths, text: str) -> int:
    month_s = parse_month(text)
    try:
        months.check_listed(month_s)
    except UserError as error:
        raise RefusedError(404, str(error), "month") from None
    return month_s


def _read(request: Request, text: str) -> tuple[StatementMonths, Month]:
    months = StatementMonths()
    return months, months.month(_listed_month(months, text), viewer(request))


@list_route("statements/", "List the months of statements", list_type("months", MonthStatusJson), Role.MEMBER)
def list_months_of_statements(request: Request) -> HttpResponseBase:
    rows = serializers.months_json(StatementMonths())
    return listed(request, "months", rows, dict, csv_columns(MonthStatusJson))


@list_route(
    "statements/<str:month>/",
    "Read a month's statements",
    StatementListJson,
    Role.MEMBER,
    parameters={
        "team": Annotated[TeamName, doc("Only this team's. Empty for Unassigned.")],
        "by": Annotated[str, one_of(serializers.CSV_COLUMNS), doc("`workload` adds each statement's lines.")],
    },
    errors=[503],
)
def read_month_statements(request: Request, month: str) -> HttpResponseBase:
    """One for each team, and for Unassigned, idle and overhead. Their totals add up to the month's report.

    In CSV, each adjustment is a row of its own.
    """
    by = choice("by", request.query_params.get("by"), list(serializers.CSV_COLUMNS))
    months, found = _read(request, month)
    if viewer(request).closes_months:
        months.note_review(found, caller(request))
    if (team := request.query_params.get("team")) is not None:
        found = found.of_team(team, months.rules)
        if not found.statements:
            raise RefusedError(404, "That team has no statement for that month.", "team")
    if wants_csv(request):
        rows = list(serializers.csv_rows(months, found, by))
        return listed(request, "rows", rows, dict, serializers.csv_columns(found, by))
    heading = serializers.heading_json(months, found, viewer(request).audience)
    return listed(
        request, "statements", found.statements, partial(serializers.statement_json, found, by=by), (), heading
    )


@routes.post(
    "statements/<str:month>/close/",
    "Close a month",
    Role.FINANCE,
    parameters={
        "digest": routes.text(
            "Of the reviewed draft, by default the last that you read. If it has changed, nothing is closed."
        ),
        "confirm": Annotated[str, one_of(("false", "true")), _CONFIRM],
    },
    statuses=[201],
    errors=[409],
)
def close_month(request: Request, month: str) -> serializers.MonthTotalsJson:
    """Freezes its statements for good. Months close in order, once they have ended and their ledger is built."""
    months = StatementMonths()
    month_s = _listed_month(months, month)
    digest, confirmed = request.query_params.get("digest"), is_set(request, "confirm")
    try:
        closed = months.close(month_s, caller(request), digest, confirmed)
    except UnconfirmedError as error:
        raise RefusedError(409, f"{error} To close it all the same, set `confirm=true`.", error.field) from None
    except UserError as error:
        raise RefusedError(409, str(error), error.field or "month") from None
    return serializers.heading_json(months, closed)


@routes.get("statement-policy/", "Read the sharing policy of statements", Role.MEMBER)
def read_sharing_policy_of_statements(request: Request) -> CostOptionsJson:
    return options_json(stored_policy())


@routes.patch("statement-policy/", "Change the sharing policy of statements", example=asdict(SharingPolicy()))
def change_sharing_policy_of_statements(request: Request, body: SharingPolicyPatchJson) -> CostOptionsJson:
    """It applies to every month that is not closed."""
    return options_json(change_policy(cast(dict[str, str], body)))


@list_route("statements/<str:month>/bills/", "Compare a month with AWS's bill", BillListJson, errors=[503])
def compare_month_with_aws_bill(request: Request, month: str) -> HttpResponseBase:
    return listed_as(request, "bills", bills(*_read(request, month)), BillJson, {"note": UNSEEN})


@routes.put(
    "statements/<str:month>/bills/<str:cluster>/",
    "Enter what AWS billed for a cluster",
    Role.FINANCE,
    example={"amount": "1250.00"},
    errors=[503],
)
def enter_what_aws_billed_for_cluster(request: Request, month: str, cluster: str, body: BilledAmountJson) -> BillJson:
    months, found = _read(request, month)
    enter_bill(months, found, cluster, str(body["amount"]))
    return next(serialize(BillJson, one) for one in bills(months, found) if one.cluster == cluster)


@routes.delete(
    "statements/<str:month>/bills/<str:cluster>/", "Forget what AWS billed for a cluster", Role.FINANCE, errors=[503]
)
def forget_what_aws_billed_for_cluster(request: Request, month: str, cluster: str) -> None:
    enter_bill(*_read(request, month), cluster, None)
