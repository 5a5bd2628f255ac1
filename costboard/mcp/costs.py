"""The tools about what was spent: costs, why they changed, and the bill."""

from collections.abc import Mapping
from typing import Annotated, Any, Required, TypedDict

from costboard.api.costs import parse_step, split_by_step
from costboard.base.errors import UserError
from costboard.base.json_types import doc, one_of
from costboard.base.money import decimal_text
from costboard.ledger.build import bring_all_up
from costboard.ledger.calc.columns import COMPONENTS
from costboard.ledger.calc.spans import STEPS
from costboard.ledger.payers import billed_payer
from costboard.mcp.tool import (
    MOST_ROWS,
    Caller,
    Json,
    Limited,
    limit_of,
    listed,
    only,
    parameters,
    unless_nothing,
    without_details,
)
from costboard.reports.bill import month as bill
from costboard.reports.bill.serializers import month_json
from costboard.reports.costs import Report, ReportRow, report
from costboard.reports.dimensions import DIMENSIONS, FILTERS, LABEL
from costboard.reports.output import CostOptionsJson, row_json, totals_json
from costboard.reports.query import Query, parse_query
from costboard.reports.variance.analysis import why
from costboard.reports.variance.causes import Cause
from costboard.reports.variance.output import mover_rows, summary_json
from costboard.reports.variance.periods import parse_question
from costboard.statements.closing import parse_month
from costboard.statements.policy import counted_text, policy_parameters

_Options = TypedDict("_Options", CostOptionsJson.__annotations__, total=False)  # type: ignore[misc]
_FILTERS = (
    f"Only these values, by field: {', '.join(FILTERS)} or label:KEY. `name` is a workload's. They match exactly, "
    "and an empty value stands for none."
)


class _Spending(Limited, _Options, total=False):
    window: Annotated[
        str, doc("Like 24h, 7d, 4w, 2026-05, today, yesterday, month or last-month. The default is 30 days.")
    ]
    start: Annotated[str, doc("A UTC date or an RFC 3339 time, in place of `window`.")]
    end: Annotated[str, doc("The same, and exclusive.")]
    filters: Annotated[dict[str, list[str]], doc(_FILTERS, {"team": ["checkout"]})]
    as_on_statements: Annotated[
        bool, doc("Take basis and sharing from the company's policy. Set it for what a team is charged.")
    ]


class CostArguments(_Spending, total=False):
    by: Annotated[list[str], doc(f"Any of {', '.join(DIMENSIONS)} and label:KEY. The default is workload.")]
    step: Annotated[str, one_of(STEPS), doc(f"Add the total of each step, for at most {MOST_ROWS} steps.")]


class ChangeArguments(_Spending, total=False):
    earlier: Annotated[str, doc("The window to compare with. The default is the same part of the period before.")]
    earlier_start: Annotated[str, doc("In place of `earlier`.")]
    earlier_end: Annotated[str, doc("The same, and exclusive.")]


class BillArguments(Limited, total=False):
    month: Required[Annotated[str, doc("A calendar month.", "2026-05")]]


def _query_parameters(asked: Mapping[str, Any]) -> dict[str, list[str]]:
    filters = asked.get("filters", {})
    for field, values in filters.items():
        if field not in FILTERS and not field.startswith(LABEL):
            raise UserError(f"{field[:100]!r} is not a filter. Use {', '.join(FILTERS)} or label:KEY.", "filters")
        if not values:
            raise UserError(f"The filter {field[:100]} has no value.", "filters")
    policy = policy_parameters() if asked.get("as_on_statements") else {}
    return {**policy, **parameters(asked, "filters", "step", "as_on_statements"), **filters}


def _cost_row(row: ReportRow, query: Query) -> Json:
    found = row_json(row, query)
    parts = (*COMPONENTS, "shared_costs", "shared_overhead", "estimated", "unpriced_hours", "incomplete")
    return {
        **unless_nothing(found, "type", "overhead"),
        **only(found, *query.fields),
        "total": found["total"] if row.spent.known else None,
        "monthly_run_rate": found["monthly_run_rate"],
        **unless_nothing(found, *parts),
    }


def _other_rows(rows: list[ReportRow]) -> Json:
    unknown = sum(not (row.spent.known and row.hourly.known) for row in rows)
    return {
        "count": len(rows),
        "total": decimal_text(sum(row.spent.total for row in rows)),
        "monthly_run_rate": decimal_text(sum(row.monthly_run_rate or 0 for row in rows)),
        **({"left_out_of_a_sum": unknown} if unknown else {}),
    }


def _steps(found: Report, step: str) -> list[Json]:
    split = split_by_step(found, [], step, 0)
    return [
        {"start": one["start"], "total": one["total"] if seen else None, **unless_nothing(one, "partial")}
        for one, seen in zip(split.steps, split.seen, strict=True)
    ]


def get_costs(caller: Caller, asked: CostArguments) -> Json:
    """What Kubernetes workloads, teams, clusters, nodes or containers cost in a window, the most expensive first.

    Start here, and use it to learn the names of teams, clusters and workloads. `total` is what was spent, and
    `monthly_run_rate` is 730 hours of what runs now, which is neither spend nor a forecast. Rows of type `idle` (node
    capacity that no pod holds) and `overhead` (such as control planes) belong to no team. `estimated` is the part of a
    total that is an estimate, and `unpriced_hours` are left out of it for lack of a price.
    """
    query, limit = parse_query(_query_parameters(asked), caller.viewer), limit_of(asked)
    step = parse_step(asked["step"], query.window, MOST_ROWS) if asked.get("step") else None
    if caller.patient:
        bring_all_up()
    found = report(query)
    is_known = found.rows or any(one.known_s(*query.window.span) for one in found.coverage.watched)
    return {
        **without_details(totals_json(found)),
        **dict.fromkeys(() if is_known else ("total", "estimated", "monthly_run_rate")),
        "a_teams_cost_is": counted_text(query),
        "rows": [_cost_row(row, query) for row in found.rows[:limit]],
        **({"other_rows": _other_rows(found.rows[limit:])} if found.rows[limit:] else {}),
        **({"steps": _steps(found, step)} if step else {}),
    }


def explain_cost_change(caller: Caller, asked: ChangeArguments) -> Json:
    """Why cost rose or fell between two periods: causes that add up to the difference, and the workloads behind it.

    Use it for a spike, or a month that differs from the last. Only the complete part of the window is compared, unless
    an earlier period is given. `like_for_like` leaves out the causes `coverage`, `unpriced` and `bill`, which are
    missing data and no real change.
    """
    question, limit = parse_question(_query_parameters(asked), caller.viewer), limit_of(asked)
    if caller.patient:
        bring_all_up()
    answer = why(*question)
    summary, amounts = summary_json(answer), ("earlier_total", "total", "difference")
    movers = [
        unless_nothing(row, "type", "cluster", "namespace", "kind", "name", "main_cause", "moved")
        | only(row, *amounts, "like_for_like")
        for row in mover_rows(answer)
    ]
    causes = unless_nothing(summary["causes"], *summary["causes"])
    return {
        **without_details(summary),
        "causes": {name: {"amount": amount, "meaning": Cause(name).meaning} for name, amount in causes.items()},
        **listed("movers", movers, limit, *amounts),
    }


def get_bill(caller: Caller, asked: BillArguments) -> Json:
    """A month of the AWS bill, if one was imported: every dollar by cluster, account and service.

    `invoiced` is what AWS charged, `amortized` spreads upfront fees over their terms, and `estimated` is Costboard's
    figure for the same resources. `differences` says why those two differ, and `unseen` lists resources that are tagged
    for a cluster and were never seen in it. For billed costs by team or workload, use get_costs with basis `billed`.
    """
    month_s, limit = parse_month(asked["month"]), limit_of(asked)
    if caller.patient:
        bring_all_up()
    month = bill.bill_month(payer := billed_payer(), month_s)
    found: Json = dict(month_json(month, list(bill.warnings(payer, month)), caller.viewer.audience))
    rows = sorted(found["rows"], key=lambda row: -abs(float(row["amortized"])))
    return {
        **without_details(found),
        "amortized_by_type": {
            one.value: decimal_text(nano) for one in bill.BillRowType if (nano := month.of_type(one))
        },
        **listed("rows", rows, limit, "invoiced", "amortized"),
        **listed("unseen", found["unseen"], limit, "amortized"),
    }
