"""A report as the promised JSON, which is also the source of its CSV."""

from typing import Annotated, Any, TypedDict, cast

from costboard.base.clock import HOUR, rfc3339
from costboard.base.json_types import (
    ClusterName,
    Currency,
    Money,
    NamespaceName,
    ObjectKind,
    ObjectName,
    TeamName,
    Time,
    WarningsJson,
    doc,
    example,
    one_of,
    warnings_json,
)
from costboard.base.money import decimal_or_none, decimal_text
from costboard.base.serializing import serialize
from costboard.ledger.calc.columns import COMPONENTS, RowType
from costboard.reports.costs import Report, ReportRow
from costboard.reports.query import BASES, BILLED, IDLE_MODES, INCLUDED, SERVICE_MODES, SPREADS, Query
from costboard.reports.wording import APART
from pricing.items import CONTROL_PLANE

BasisChoice = Annotated[str, one_of(BASES), doc("With commitments and discounts, at list prices, or as AWS billed.")]
NodeGroupName = Annotated[str, example("general")]
CapacityTypeName = Annotated[str, example("spot")]


class BilledFractionJson(TypedDict, total=False):
    billed_fraction: Annotated[float, doc("On the billed basis: the part of the cost that is from the bill.", 0.94)]


def billed_json(fraction: float | None) -> BilledFractionJson:
    return {} if fraction is None else {"billed_fraction": fraction}


def billed_columns(basis: str) -> tuple[str, ...]:
    return ("billed_fraction",) if basis == BILLED else ()


class _ServicesJson(TypedDict, total=False):
    services: Annotated[
        str, one_of(SERVICE_MODES), doc("On the billed basis: the bill's other services, such as RDS, go to teams too.")
    ]


class CostOptionsJson(_ServicesJson):
    basis: BasisChoice
    idle: Annotated[
        str,
        one_of(IDLE_MODES),
        doc("Idle as rows of its own, given to the pods on each node, or spread over each cluster's teams."),
    ]
    shared: Annotated[str, one_of(SPREADS), doc("Shared namespaces as rows of their own, or spread over the teams.")]
    overhead: Annotated[
        str, one_of(SPREADS), doc("The same, for control planes, released volumes and unused commitment.")
    ]


_Group = TypedDict(
    "_Group",
    {
        "cluster": ClusterName | None,
        "namespace": NamespaceName | None,
        "kind": ObjectKind | None,
        "name": ObjectName | None,
        "team": TeamName | None,
        "node-group": NodeGroupName | None,
        "capacity-type": CapacityTypeName | None,
        "account": Annotated[str, example("111122223333")] | None,
        "region": Annotated[str, example("us-east-1")] | None,
        "zone": Annotated[str, example("us-east-1a")] | None,
        "instance-type": Annotated[str, example("m6i.xlarge")] | None,
        "node": Annotated[str, example("ip-10-0-1-23.ec2.internal")] | None,
        "pod": Annotated[str, example("checkout-5d8f7c9b6-x7k2p")] | None,
        "container": Annotated[str, example("istio-proxy")] | None,
    },
    total=False,
)
_PARTS = (*COMPONENTS, "shared_idle", "system_reserved", "fargate_rounding", "shared_costs", "shared_overhead")
_Parts = TypedDict("_Parts", dict.fromkeys(_PARTS, Money | None))  # type: ignore[misc]


class _IncompleteJson(TypedDict, total=False):
    incomplete: Annotated[bool, doc("Only if true: one-off runs that did not keep what it filters by may be missing.")]


class CostRowJson(_Group, _Parts, _IncompleteJson, BilledFractionJson):
    """Of the fields that name a group, it has those in `by`. Each label in `by` adds one named `label:KEY`."""

    type: Annotated[str, one_of(RowType)]
    overhead: Annotated[str | None, doc(f"In a row of that type: this, {', '.join(APART)}.", CONTROL_PLANE)]
    total: Annotated[Money, doc("The sum of what has a price.")]
    monthly_run_rate: Money | None
    unpriced_hours: float
    estimated: Annotated[Money | None, doc("The part of the total that rests on an estimated price, or lies in a gap.")]


class CoverageJson(TypedDict):
    observed_fraction: Annotated[float, doc("The part of the time that snapshots covered.", 0.98)]
    estimated_fraction: Annotated[float, doc("The part that lies in gaps between snapshots.", 0.02)]


class ReportTotalsJson(CostOptionsJson, CoverageJson, BilledFractionJson, WarningsJson):
    start: Time
    end: Annotated[Time, doc("Exclusive.")]
    currency: Currency
    total: Annotated[Money, doc("Of the rows on all pages.")]
    estimated: Annotated[Money, doc("The same part as in a row.", "0")]
    monthly_run_rate: Annotated[Money, doc("730 hours of what the latest snapshot saw. It is not spend.", "9125")]


class ReportJson(ReportTotalsJson):
    rows: list[CostRowJson]


def _overhead(row: ReportRow) -> str | None:
    return None if row.type != RowType.OVERHEAD else row.group.apart or CONTROL_PLANE


def row_json(row: ReportRow, query: Query) -> CostRowJson:
    spent = row.spent
    parts = (
        *(nano or (0 if spent.compute_known else None) for nano in spent.components),
        spent.idle_share if query.shares_idle else 0,
        spent.reserved,
        spent.rounding,
        spent.shared_costs,
        spent.shared_overhead,
    )
    amounts = {name: decimal_or_none(nano) if spent.known else None for name, nano in zip(_PARTS, parts, strict=True)}
    return {
        "type": row.type,
        "overhead": _overhead(row),
        **cast(_Group, row.fields),
        "total": decimal_text(spent.total),
        "monthly_run_rate": decimal_or_none(row.monthly_run_rate),
        **cast(_Parts, amounts),
        "unpriced_hours": round(spent.unpriced_seconds / HOUR, 4),
        "estimated": decimal_or_none(spent.estimated if spent.known else None),
        **billed_json(spent.billed_fraction if query.basis == BILLED else None),
        **(_IncompleteJson(incomplete=True) if row.incomplete else _IncompleteJson()),
    }


def last_columns(report: Report) -> tuple[str, ...]:
    """Those that only some reports have."""
    return *billed_columns(report.query.basis), *(["incomplete"] if report.incomplete else [])


def columns(report: Report) -> tuple[str, ...]:
    figures = ("total", "monthly_run_rate", *_PARTS, "unpriced_hours", "overhead", "estimated")
    return ("type", *report.query.fields, *figures, *last_columns(report))


def options_json(options: Any) -> CostOptionsJson:
    """Of a query or a sharing policy."""
    return serialize(CostOptionsJson, options, **({"services": INCLUDED} if options.services == INCLUDED else {}))


def totals_json(report: Report) -> ReportTotalsJson:
    query = report.query
    observed, estimated = report.coverage.fractions(query.window.start_s, query.window.end_s)
    return {
        "start": rfc3339(query.window.start_s),
        "end": rfc3339(query.window.end_s),
        "currency": "USD",
        **options_json(query),
        "total": decimal_text(report.total),
        "estimated": decimal_text(report.estimated),
        **billed_json(report.billed_fraction),
        "monthly_run_rate": decimal_text(report.monthly_run_rate),
        "observed_fraction": round(observed, 4),
        "estimated_fraction": round(estimated, 4),
        **warnings_json(report.warnings, query.viewer.audience),
    }


def report_json(report: Report) -> ReportJson:
    return {**totals_json(report), "rows": [row_json(row, report.query) for row in report.rows]}
