"""Statements as JSON and as rows of CSV. Amounts are exact, but for those named `_rounded`."""

from collections.abc import Iterator
from typing import Annotated, Any, TypedDict, cast

from costboard.base.clock import rfc3339_or_none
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
from costboard.base.money import CENT, decimal_or_none, decimal_text
from costboard.base.serializing import From, WrittenBy, serialize
from costboard.base.warnings import Audience
from costboard.reports.output import BilledFractionJson, CostOptionsJson, billed_columns, billed_json, options_json
from costboard.statements.closing import StatementMonths
from costboard.statements.month import (
    COLUMNS,
    Amount,
    Month,
    PartyKind,
    Statement,
    StatementLine,
    billed_fraction_of,
    month_text,
)


def _cents_text(amount: Amount) -> str:
    dollars, cents = divmod(abs(amount.printed) // CENT, 100)
    return f"{'-' if amount.printed < 0 else ''}{dollars}.{cents:02d}"


_WHOSE = ("month", "status", "type", "team", "cost_centre", "entry", "belongs_to")
_AMOUNTS = (*COLUMNS, "total", "adjustment", "due_rounded", "unpriced", "estimated", "as_of")
CSV_COLUMNS = {"team": (*_WHOSE, *_AMOUNTS), "workload": (*_WHOSE, "cluster", "namespace", "kind", "name", *_AMOUNTS)}
_MonthName = Annotated[str, example("2026-05")]
_AS_PRINTED = doc("As printed: whole cents, rounded so that the parts add up.", "12.50")
_Rounded = Annotated[Money, _AS_PRINTED, WrittenBy(_cents_text)]
_Estimated = Annotated[
    Money | None, doc("The part that rests on an estimated price or lies in a gap. Null if not recorded.")
]
_Columns = TypedDict("_Columns", dict.fromkeys(COLUMNS, Money | None))  # type: ignore[misc]


class _StatedAmounts(_Columns, BilledFractionJson):
    total: Money
    unpriced: Annotated[bool, doc("Something in it has no price, and is left out.")]
    estimated: _Estimated


class _Due(TypedDict):
    adjusted: Annotated[Money, doc("For earlier months.", "0"), From("adjusted.exact")]
    due: Annotated[Money, From("due.exact")]
    due_rounded: Annotated[_Rounded, From("due")]


class _Whose(TypedDict):
    type: Annotated[str, one_of(PartyKind), From("party.kind")]
    team: Annotated[TeamName | None, From("party.team")]
    cost_centre: Annotated[str | None, example("CC-4100")]


class StatementLineJson(_StatedAmounts):
    cluster: ClusterName
    namespace: NamespaceName | None
    kind: ObjectKind | None
    name: ObjectName | None
    total_rounded: _Rounded


class CausedJson(TypedDict):
    cause: Annotated[str, example("Team rules changed")]
    amount: Annotated[Money, From("amount.exact")]
    amount_rounded: Annotated[_Rounded, From("amount")]


class AdjustmentJson(TypedDict):
    month: Annotated[_MonthName, From("month_s"), WrittenBy(month_text)]
    amount: Annotated[Money, From("amount.exact")]
    amount_rounded: Annotated[_Rounded, From("amount")]
    causes: Annotated[list[CausedJson], doc("They add up to `amount`. Empty if the last closing did not note them.")]


class _Lines(TypedDict, total=False):
    lines: Annotated[list[StatementLineJson], doc("With `by=workload`.")]


class StatementJson(_Whose, _StatedAmounts, _Due, _Lines):
    adjustments: list[AdjustmentJson]


class MonthStatusJson(TypedDict):
    month: _MonthName
    status: Annotated[str, one_of(("closed", "open", "running")), doc("`running` has not ended yet.")]


class AdjustmentCauseJson(TypedDict):
    month: _MonthName
    cause: Annotated[str, example("After closing, prices changed.")]


class MonthTotalsJson(MonthStatusJson, _Due, BilledFractionJson, WarningsJson):
    closed_at: Annotated[Time | None, From("closed_s")]
    closed_by: Annotated[str | None, example("admin")]
    as_of: Annotated[Time | None, doc("Where the running month is cut short, while its latest hours are being built.")]
    digest: Annotated[str, doc("It changes whenever the statements in the answer do.", "5f3a9c0e12b47d68")]
    currency: Currency
    policy: Annotated[CostOptionsJson, WrittenBy(options_json)]
    total: Annotated[Money, From("total.exact")]
    estimated: _Estimated
    adjustment_causes: Annotated[list[AdjustmentCauseJson], doc("For each earlier month that is adjusted.")]


class MonthJson(MonthTotalsJson):
    statements: list[StatementJson]


class BillJson(TypedDict):
    cluster: ClusterName
    stated: Annotated[Money, doc("On the month's statements, without adjustments.", "1180.2")]
    current: Annotated[Money, doc("In the ledger now.", "1180.2")]
    billed: Annotated[Money | None, doc("What AWS billed.", "1250")]
    difference: Annotated[Money | None, doc("Billed less stated.", "69.8")]
    unpriced: bool
    estimated: _Estimated
    rebuilding: Annotated[bool, doc("The ledger is working on this closed month, so `current` may change.")]


def _amounts(whole: StatementLine | Statement) -> _StatedAmounts:
    total, known = whole.total.exact, whole.total.exact or not whole.unpriced
    parts = (decimal_text(amount.exact) if known else None for amount in whole.columns)
    estimated = decimal_or_none(whole.estimated if known else None)
    found = cast(_Columns, dict(zip(COLUMNS, parts, strict=True)))
    billed = billed_json(billed_fraction_of([whole] if isinstance(whole, StatementLine) else whole.lines))
    return {**found, "total": decimal_text(total), "unpriced": whole.unpriced, "estimated": estimated, **billed}


def _line(line: StatementLine) -> StatementLineJson:
    return {
        "cluster": line.cluster,
        "namespace": line.namespace,
        "kind": line.apart or line.kind,
        "name": line.name,
        **_amounts(line),
        "total_rounded": _cents_text(line.total),
    }


def statement_json(month: Month, statement: Statement, by: str) -> StatementJson:
    lines = {"lines": [_line(line) for line in statement.lines]} if by == "workload" else {}
    adjustments = [
        serialize(AdjustmentJson, one, causes=[serialize(CausedJson, part) for part in month.caused(one)])
        for one in statement.adjustments
    ]
    return serialize(StatementJson, statement, adjustments=adjustments, **_amounts(statement), **lines)


def heading_json(months: StatementMonths, month: Month, audience: Audience = Audience.TERMINAL) -> MonthTotalsJson:
    """All of a month but its statements."""
    status = "closed" if month.closed_s else months.status(month.start_s)
    warnings = warnings_json(month.warnings, audience)
    billed = billed_json(month.billed_fraction)
    causes = [{"month": month_text(month_s), "cause": cause} for month_s, cause in month.causes.items()]
    given = {"month": month_text(month.start_s), "status": status, "adjustment_causes": causes}
    return serialize(MonthTotalsJson, month, **given, **billed, **warnings)


def month_json(months: StatementMonths, month: Month, by: str) -> MonthJson:
    statements = [statement_json(month, one, by) for one in month.statements]
    return {**heading_json(months, month), "statements": statements}


def csv_columns(month: Month, by: str) -> tuple[str, ...]:
    return *CSV_COLUMNS[by], *billed_columns(month.policy.basis)


def csv_rows(months: StatementMonths, month: Month, by: str) -> Iterator[dict[str, Any]]:
    """An adjustment has a row and a column of its own, so that `total` sums to the month's report."""
    name = month_text(month.start_s)
    for statement in month.statements:
        whose = {"month": name, "status": months.status(month.start_s), **serialize(_Whose, statement)}
        whose["as_of"] = rfc3339_or_none(month.as_of_s)
        cost = whose | {"entry": "cost", "belongs_to": name, "adjustment": "0"}
        if by == "workload":
            yield from ({**cost, **_line(line), "due_rounded": _cents_text(line.total)} for line in statement.lines)
        elif statement.lines:
            yield {**cost, **_amounts(statement), "due_rounded": _cents_text(statement.total)}
        for month_s, _, amount in statement.adjustments:
            amounts = {"total": "0", "adjustment": decimal_text(amount.exact), "due_rounded": _cents_text(amount)}
            yield whose | {"entry": "adjustment", "belongs_to": month_text(month_s)} | amounts


def months_json(months: StatementMonths) -> list[MonthStatusJson]:
    return [{"month": month_text(month_s), "status": months.status(month_s)} for month_s in months.months]
