"""A report's rows, in total or split by time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, NamedTuple, NotRequired, get_type_hints

import numpy as np
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.listing import LISTING, PageJson, csv_response, linked, list_route, listed, page_of, wants_csv
from costboard.api.routes import Parameters, asked
from costboard.base.clock import rfc3339
from costboard.base.errors import UserError
from costboard.base.json_types import (
    ClusterName,
    Money,
    NamespaceName,
    ObjectKind,
    ObjectName,
    TeamName,
    Time,
    WorkloadNameJson,
    csv_columns,
    doc,
    example,
    one_of,
)
from costboard.base.money import decimal_text
from costboard.base.parameters import choice
from costboard.ledger.calc.columns import ESTIMATED, FROM_BILL
from costboard.ledger.calc.spans import STEPS
from costboard.reports import output
from costboard.reports.costs import Report, ReportRow, report
from costboard.reports.dimensions import DETAILS, DIMENSIONS
from costboard.reports.grouping import Group
from costboard.reports.output import CostRowJson, CoverageJson, ReportTotalsJson, columns, row_json, totals_json
from costboard.reports.query import BILLED, Query, parse_query
from costboard.reports.readiness import require_built
from costboard.reports.trend import OWN_COMPONENTS, Trend, trend
from costboard.reports.window import Window
from costboard.reports.wording import billed_fraction
from costboard.teams.access import Role

MOST_STEPS = 2500
MOST_IN_JSON, MOST_IN_CSV = 500_000, 5_000_000  # rows times steps


class CostStepJson(CoverageJson, output.BilledFractionJson):
    start: Time
    end: Time
    partial: Annotated[bool, doc("The window, or a cluster's history, covers only part of the step.")]
    total: Annotated[Money, doc("Of the rows on all pages.")]


def parse_step(text: str, window: Window, most: int = MOST_STEPS) -> str:
    step = choice("step", text, list(STEPS))
    window.check_step(step)
    if any(islice(window.steps(step), most, None)):
        raise UserError(f"That is more than {most:,} steps. Use a longer step or a shorter window.", "step")
    return step


def _step_columns(report: Report) -> tuple[str, ...]:
    of_step = ("partial", *csv_columns(CoverageJson))
    return (
        "start",
        "end",
        "type",
        *report.query.fields,
        "total",
        *of_step,
        "overhead",
        "estimated",
        *output.last_columns(report),
        *OWN_COMPONENTS,
        "spread",
    )


class SteppedReport(NamedTuple):
    rows: Sequence[ReportRow]
    steps: list[CostStepJson]
    seen: list[bool]  # whether any history lies in each step
    trend: Trend

    def amounts(self, row: ReportRow) -> list[str | None]:
        """A step outside all history has no cost of zero, and nor has a row without a price."""
        spent, known = self.trend.amounts.get(row.group), row.spent.known
        nanos = [0] * len(self.steps) if spent is None else spent.tolist()
        return [decimal_text(n) if n or (seen and known) else None for n, seen in zip(nanos, self.seen, strict=True)]

    def lines(self, query: Query, parts: Mapping[str, Trend]) -> Iterator[dict[str, Any]]:
        """`parts` are what is estimated, what is billed, and the components."""
        none = np.zeros(len(self.steps), np.int64)
        for row in self.rows:
            group = row_json(row, query)
            each = (one.amounts.get(row.group, none).tolist() for one in (self.trend, *parts.values()))
            for step, amount, total, *nanos in zip(self.steps, self.amounts(row), *each, strict=True):
                of = dict(zip(parts, nanos, strict=True))
                of_bill, of["spread"] = of.pop("billed"), total - sum(of[name] for name in OWN_COMPONENTS)
                fraction = output.billed_json(billed_fraction(of_bill, total) if query.basis == BILLED else None)
                known = {
                    name: nano or name not in OWN_COMPONENTS or row.spent.compute_known for name, nano in of.items()
                }
                texts = {name: decimal_text(nano) if amount and known[name] else None for name, nano in of.items()}
                yield {**group, **step, "total": amount, **texts, **fraction}


def split_by_step(report: Report, rows: Sequence[ReportRow], step: str, most: int) -> SteppedReport:
    """The steps' totals are of the whole report, whichever of its rows are given."""
    window, covered = report.query.window, report.coverage
    spans = list(window.steps(step))
    if len(rows) * len(spans) > most:
        raise UserError(
            f"{len(rows):,} rows of {len(spans):,} steps are more than the limit of {most:,} amounts. "
            f"Use a longer step, or pages of limit={most // len(spans)}.",
            "limit",
        )
    over_time = trend(report.query, step, {row.group for row in rows}, groundwork=report.groundwork)
    totals = sum(over_time.amounts.values(), start=np.zeros(len(spans), np.int64)).tolist()
    steps: list[CostStepJson] = []
    seen = []
    billed = trend(report.query, step, (), FROM_BILL, report.groundwork).amounts.values() if report.billed else ()
    of_bill = sum(billed, start=np.zeros(len(spans), np.int64)).tolist()
    for whole, total, part in zip(spans, totals, of_bill, strict=True):
        shown = start_s, end_s = window.clip(*whole)
        observed, estimated = covered.fractions(*shown)
        steps.append(
            {
                "start": rfc3339(start_s),
                "end": rfc3339(end_s),
                "partial": covered.part_covered(whole, shown) < 1,
                "observed_fraction": round(observed, 4),
                "estimated_fraction": round(estimated, 4),
                "total": decimal_text(total),
                **output.billed_json(billed_fraction(part, total) if report.query.basis == BILLED else None),
            }
        )
        seen.append(any(one.known_s(*shown) for one in covered.watched))
    return SteppedReport(rows, steps, seen, over_time)


def _csv_lines(report: Report, rows: Sequence[ReportRow], step: str) -> Iterator[dict[str, Any]]:
    def part(groups: set[Group], names: Sequence[str]) -> Trend:
        return trend(report.query, step, groups, names, report.groundwork) if groups else Trend([], {})

    parts = {
        "estimated": part({row.group for row in rows if row.spent.estimated}, ESTIMATED),
        "billed": part({row.group for row in rows if row.spent.billed}, FROM_BILL),
    }
    for place, (name, columns_of) in enumerate(OWN_COMPONENTS.items()):
        parts[name] = part({row.group for row in rows if row.spent.components[place]}, columns_of)
    return split_by_step(report, rows, step, MOST_IN_CSV).lines(report.query, parts)


WINDOW: Parameters = {
    "window": routes.text("Like 24h, 7d, 4w, 2026-05, today, yesterday, month or last-month. Days are UTC.", "7d"),
    "start": routes.text("A date or an RFC 3339 time, in place of `window`.", "2026-05-01"),
    "end": routes.text("The same, and exclusive.", "2026-06-01"),
}
OPTIONS: Parameters = get_type_hints(output.CostOptionsJson, include_extras=True)
_ONLY = doc("Only these. An empty value stands for none.")
FILTERING: Parameters = {
    "cluster": Annotated[list[ClusterName], _ONLY],
    "namespace": Annotated[list[NamespaceName], _ONLY],
    "kind": Annotated[list[ObjectKind], _ONLY],
    "name": Annotated[list[ObjectName], _ONLY],
    "team": Annotated[list[TeamName], _ONLY],
    "node-group": Annotated[list[output.NodeGroupName], _ONLY],
    "capacity-type": Annotated[list[output.CapacityTypeName], _ONLY],
    **dict.fromkeys(("account", *DETAILS), Annotated[list[str], _ONLY]),
    "label:KEY": Annotated[list[str], doc("Only these values of a label: put its key in place of KEY.")],
}
_BY = doc(f"Any of {', '.join(DIMENSIONS)} and label:KEY, with commas. The default is workload.")
QUERY: Parameters = {**WINDOW, "by": Annotated[list[Annotated[str, example("team")]], _BY], **OPTIONS, **FILTERING}
StepChoice = Annotated[str, one_of(STEPS)]
_STEP = {"step": Annotated[StepChoice, doc(f"Also split the costs by time, into at most {MOST_STEPS:,} steps.")]}


class ClusterWorkloadJson(WorkloadNameJson):
    cluster: ClusterName


ONE_WORKLOAD: Parameters = {"cluster": ClusterName, **get_type_hints(WorkloadNameJson, include_extras=True)}


class SteppedCostRowJson(CostRowJson, total=False):
    """Of the fields that name a group, it has those in `by`. Each label in `by` adds one named `label:KEY`."""

    amounts: Annotated[list[Money | None], doc("With `step`: one for each of `steps`, null where it is not known.")]


class CostReportJson(ReportTotalsJson, PageJson):
    step: NotRequired[StepChoice]
    steps: NotRequired[list[CostStepJson]]
    rows: list[SteppedCostRowJson]


def listed_report(request: Request, name: str, found: Report) -> HttpResponseBase:
    if wants_csv(request):
        require_built(found.coverage, found.query.window)
    query = found.query
    return listed(request, name, found.rows, lambda row: row_json(row, query), columns(found), totals_json(found))


def _over_time(request: Request, found: Report, step: str) -> HttpResponseBase:
    part, page = page_of(request, len(found.rows))
    rows, query = found.rows[part], found.query
    if wants_csv(request):
        require_built(found.coverage, found.query.window)
        lines = _csv_lines(found, rows, step)
        return linked(csv_response("costs", _step_columns(found), lines), page)
    split = split_by_step(found, rows, step, MOST_IN_JSON)
    written: list[SteppedCostRowJson] = [{**row_json(row, query), "amounts": split.amounts(row)} for row in rows]
    answer: CostReportJson = {**totals_json(found), "step": step, "steps": split.steps, **page, "rows": written}
    return linked(Response(answer), page)


@list_route(
    "costs/", "Costs, in total or over time", CostReportJson, Role.MEMBER, parameters=QUERY | _STEP, errors=[503]
)
def costs(request: Request) -> HttpResponseBase:
    """What each group spent in a window, the most expensive first. A team's token or member gets that team's rows.

    With `step`, CSV has a line for each row and step, with its components. `spread` is the rest of its total: its part
    of what is spread over whole teams.
    """
    query = parse_query(asked(request, *_STEP, *LISTING), viewer(request))
    if step := request.query_params.get("step"):
        step = parse_step(step, query.window)
        return _over_time(request, report(query), step)
    return listed_report(request, "rows", report(query))
