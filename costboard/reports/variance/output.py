"""The answer as JSON, which is also the source of its CSV."""

from collections.abc import Mapping
from typing import Annotated, TypedDict, cast

from costboard.base.clock import rfc3339
from costboard.base.json_types import (
    ClusterName,
    Currency,
    Money,
    NamespaceName,
    ObjectKind,
    ObjectName,
    Time,
    WarningsJson,
    csv_columns,
    doc,
    example,
    one_of,
    warnings_json,
)
from costboard.base.money import decimal_or_none, decimal_text
from costboard.ledger.calc.columns import UNUSED_COMMITMENT, RowType
from costboard.reports.output import BilledFractionJson, CostOptionsJson, billed_json, options_json
from costboard.reports.variance.analysis import Mover, Why
from costboard.reports.variance.causes import Cause
from costboard.reports.variance.periods import SHARES
from costboard.reports.variance.wording import evidence, sentence

_CAUSES = {cause.value: Annotated[Money, doc(cause.meaning)] for cause in Cause}
CausesJson = TypedDict("CausesJson", _CAUSES)  # type: ignore[misc]
_Difference = Annotated[Money, doc("`total` less `earlier_total`, and exactly the sum of the causes.")]
_LikeForLike = Annotated[Money, doc("The difference without `coverage`, `unpriced` and `bill`.")]


class _MoverTotals(TypedDict):
    type: Annotated[str, one_of([*RowType, UNUSED_COMMITMENT, *SHARES])]
    cluster: ClusterName
    namespace: NamespaceName | None
    kind: ObjectKind | None
    name: ObjectName | None
    earlier_total: Money | None
    total: Money | None
    difference: _Difference
    like_for_like: _LikeForLike
    main_cause: Annotated[str, one_of(Cause)] | None


class MoverJson(_MoverTotals, CausesJson):
    moved: Annotated[str | None, doc("How it was reassigned, if it was.", "storefront → payments")]
    earlier_estimated: Annotated[Money, doc("The part of `earlier_total` that is an estimate.")]
    estimated: Annotated[Money, doc("The same, of `total`.")]


class VarianceSummaryJson(CostOptionsJson, BilledFractionJson, WarningsJson):
    start: Time
    end: Time
    earlier_start: Time
    earlier_end: Time
    currency: Currency
    earlier_total: Money
    total: Money
    difference: _Difference
    like_for_like: _LikeForLike
    summary: Annotated[str, example("Cost rose by $12.50, because pods ran for more hours (+$12.50).")]
    causes: CausesJson


COLUMNS = csv_columns(MoverJson)


def _causes(amounts: Mapping[Cause, int]) -> CausesJson:
    return cast(CausesJson, {cause.value: decimal_text(amounts.get(cause, 0)) for cause in Cause})


def mover_json(mover: Mover, answer: Why) -> MoverJson:
    return {
        **cast(_MoverTotals, mover.subject._asdict()),
        "earlier_total": decimal_or_none(mover.before.known_total),
        "total": decimal_or_none(mover.now.known_total),
        "difference": decimal_text(mover.now.total - mover.before.total),
        "like_for_like": decimal_text(mover.change),
        "main_cause": mover.main_cause.value if mover.causes or mover.move else None,
        **_causes(mover.causes),
        "moved": evidence(mover, Cause.REASSIGNED, answer.query.viewer) or None,
        "earlier_estimated": decimal_text(mover.before.estimated),
        "estimated": decimal_text(mover.now.estimated),
    }


def mover_rows(answer: Why) -> list[MoverJson]:
    return [mover_json(mover, answer) for mover in answer.movers]


def csv_rows(answer: Why) -> list[MoverJson]:
    """A CSV has no totals beside it, so it also holds what did not change."""
    return [mover_json(mover, answer) for mover in answer.movers + answer.unchanged]


def summary_json(answer: Why) -> VarianceSummaryJson:
    """All but the movers."""
    return {
        "start": rfc3339(answer.later.start_s),
        "end": rfc3339(answer.later.end_s),
        "earlier_start": rfc3339(answer.earlier.start_s),
        "earlier_end": rfc3339(answer.earlier.end_s),
        "currency": "USD",
        **options_json(answer.query),
        "earlier_total": decimal_text(answer.before),
        "total": decimal_text(answer.now),
        "difference": decimal_text(answer.now - answer.before),
        "like_for_like": decimal_text(answer.change),
        **billed_json(answer.billed_fraction),
        "summary": sentence(answer),
        "causes": _causes(answer.causes),
        **warnings_json(answer.warnings, answer.query.viewer.audience),
    }
