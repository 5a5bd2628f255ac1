"""This month so far, and by its end. Each cluster is forecast alone, since each has a history of its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from costboard.base.clock import DAY, HOUR, day_text, floor, minute_text
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import count, listing
from costboard.ledger.calc.spans import month_start
from costboard.ledger.payers import Payer
from costboard.reports.bill import services
from costboard.reports.costs import LedgerReading, ReportRow
from costboard.reports.coverage import Coverage, Watched, coverage
from costboard.reports.dropped import missing_runs
from costboard.reports.forecast.projection import HISTORY_DAYS, Method, Projection, project
from costboard.reports.query import BILLED, SERVICES, Query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.trend import Trend, trend
from costboard.reports.warnings import commitment_warnings
from costboard.reports.window import Window
from costboard.reports.wording import billed_fraction
from pricing.commitments.commitment import Commitment, Discount

SILENT_AFTER_S = 7 * DAY  # a cluster without a snapshot for this long is not carried forward
_LEARNING_S = 7 * DAY  # until the recent days show a new level of prices
_MOST_ESTIMATED_S = 2 * HOUR  # of a day that counts as observed
_NEW_TERMS = CostWarning(
    WarningCode.CHANGING_TERMS,
    "A commitment or discount begins or ends between a week ago and the month's end, which is not allowed for.",
)
_LATE_START = CostWarning(
    WarningCode.SHORT_HISTORY, "The start of the month is missing: nothing is counted before the first snapshot of {}."
)
_GAPS = CostWarning(
    WarningCode.ESTIMATED_HISTORY, "More than a day of this month is estimated across gaps between snapshots of {}."
)
_LAGGING = CostWarning(WarningCode.OLD_HISTORY, "The time since the latest snapshot of {} is forecast, not measured.")
_SILENT = CostWarning(WarningCode.OLD_HISTORY, "Nothing is counted or forecast after the latest snapshot of {}.")
_NO_DAY = CostWarning(
    WarningCode.SHORT_HISTORY, "There is no whole day to go on in {}, so daily peaks and nightly jobs are missed."
)
_NO_WEEK = CostWarning(
    WarningCode.SHORT_HISTORY,
    "There is no whole, regular week to go on in {}, so weekdays and growth are not allowed for.",
)
_METHODS = {
    Method.RUN_RATE: "the latest snapshot held to the end of the month",
    Method.AVERAGE: "the average of {days}",
    Method.WEEKDAYS: "{days}, by weekday",
    Method.GROWTH: "{days}, by weekday and with their growth",
}


class Forecast(NamedTuple):
    month: Window
    spent: int | None  # None if nothing is known of the month
    expected: int | None  # for the whole month; None if there is nothing to go on
    low: int | None  # None also where history is too short for a range
    high: int | None
    basis: str  # what it rests on, as a phrase
    uncertainties: list[CostWarning]  # with any of these, it is too rough to act on unread
    price_warnings: tuple[CostWarning, ...] = ()  # these bear on what was spent as much as on what is to come
    estimated: int | None = None  # the part of `spent`
    billed_fraction: float | None = None  # of `spent`, on the billed basis
    incomplete: bool = False  # one-off runs may be missing from `spent`

    @property
    def warnings(self) -> list[CostWarning]:
        return [*self.uncertainties, *self.price_warnings]


def _observed(one: Watched, start_s: int) -> bool:
    end_s = start_s + DAY
    if one.billed and start_s < one.billed[0]:  # such a day lacks what only the bill knows
        return False
    return one.covered_s(start_s, end_s) == DAY and one.estimated_s(start_s, end_s) <= _MOST_ESTIMATED_S


def _terms_change(payer: Payer, start_s: int, end_s: int) -> bool:
    """Whether a commitment or a discount begins or ends between the two times."""
    agreed: list[Commitment | Discount] = [*payer.commitments(), *payer.discounts()]
    return any(start_s < (at_s or 0) < end_s for one in agreed for at_s in (one.start_s, one.end_s))


def _uncertainties(one: Watched, ahead: Projection, month: Window, at_s: int) -> Iterator[tuple[CostWarning, str]]:
    """A warning with a place for clusters, and how to name this one there."""
    name = one.cluster.name
    if one.first_s - one.billed_history_s(*month.span) > month.start_s + HOUR:
        yield _LATE_START, f"{name} ({day_text(one.first_s)})"
    if one.estimated_s(month.start_s, at_s) > DAY:
        yield _GAPS, name
    if one.cluster.removed:
        return
    if at_s - one.latest_s > DAY:
        yield _LAGGING, f"{name} ({day_text(one.latest_s)})"
    if ahead.method == Method.RUN_RATE:
        yield _NO_DAY, name
    elif ahead.method == Method.AVERAGE:
        yield _NO_WEEK, name


class _Evidence(NamedTuple):
    """Rows and groups have their cluster first."""

    month: Window
    covered: Coverage
    unbuilt: bool
    so_far: list[ReportRow]
    past: Trend
    new_terms: set[Payer]  # those whose commitments or discounts change
    price_warnings: dict[str, list[CostWarning]]  # by cluster
    is_billed: bool
    services_until_s: int  # the end of the bill, from which other services are forecast

    def of_team(self, name: str) -> "_Evidence":
        amounts = {group: daily for group, daily in self.past.amounts.items() if group.values[1] == name}
        so_far = [row for row in self.so_far if row.group.values[1] == name]
        return self._replace(so_far=so_far, past=self.past._replace(amounts=amounts))


def _history(at_s: int) -> Window:
    return Window(floor(at_s, DAY) - HISTORY_DAYS * DAY, floor(at_s, DAY))


def _evidence(query: Query, at_s: int, *by: str) -> _Evidence:
    month, history = Window(month_start(at_s), month_start(at_s, 1)), _history(at_s)
    both = Window(history.start_s, month.end_s)
    covered = coverage(query.clusters(), both, query.basis)
    so_far = LedgerReading(replace(query, window=month), seen_since_s=history.start_s).rows(("cluster", *by))
    past = trend(replace(query, window=history, by=("cluster", *by)), "day")
    payers = {Payer.of(one.cluster) for one in covered.watched if query.basis != "list"}
    new_terms = {payer for payer in payers if _terms_change(payer, at_s - _LEARNING_S, month.end_s)}
    price_warnings = commitment_warnings([one.cluster for one in covered.watched], month, query.basis)
    until_s = services.run_rate(query).until_s if query.has_services else 0
    return _Evidence(
        month,
        covered,
        bool(unbuilt_hours(covered, both)),
        so_far,
        past,
        new_terms,
        price_warnings,
        query.basis == BILLED,
        until_s,
    )


def forecast(query: Query, at_s: int) -> Forecast:
    """For the month that holds `at_s`, under the query's filters and sharing. Its window and grouping are ignored."""
    found = _forecast(_evidence(query, at_s), at_s)
    if missing := missing_runs(replace(query, window=found.month)):
        return found._replace(expected=None, low=None, high=None, basis="", uncertainties=missing, incomplete=True)
    missing = missing_runs(replace(query, window=_history(at_s)))
    return found._replace(uncertainties=[*missing, *found.uncertainties])


def team_forecasts(query: Query, at_s: int) -> dict[str, Forecast]:
    """What `forecast` gives for each team in the query's filter, from one reading of the ledger.

    A name that was merged away has no costs.
    """
    evidence = _evidence(query, at_s, "team")
    return {name: _forecast(evidence.of_team(name), at_s) for name in query.filters["team"]}


def _forecast(evidence: _Evidence, at_s: int) -> Forecast:
    told = (one for row in evidence.so_far for one in evidence.price_warnings.get(row.fields["cluster"] or "", ()))
    found = _projected(evidence, at_s)
    estimated = None if found.spent is None else sum(row.spent.estimated for row in evidence.so_far)
    if evidence.is_billed and found.spent is not None:
        found = found._replace(
            billed_fraction=billed_fraction(sum(r.spent.billed for r in evidence.so_far), found.spent)
        )
    return found._replace(price_warnings=tuple(dict.fromkeys(told)), estimated=estimated)


def _projected(evidence: _Evidence, at_s: int) -> Forecast:
    month, covered, unbuilt, so_far, past, new_terms, *_ = evidence
    lagging: list[bool] = []  # for each cluster with costs: whether it has yet to be seen this month
    parts: list[Projection] = []
    about: dict[CostWarning, list[str]] = {}  # the clusters that each is about
    for one in covered.watched:
        own = [row for row in so_far if row.group.values[0] == one.cluster.name]
        series = [amounts for group, amounts in past.amounts.items() if group.values[0] == one.cluster.name]
        if not (own or series) or (one.cluster.removed and one.latest_s <= month.start_s):
            continue
        lagging.append(one.latest_s < month.start_s)
        if at_s - one.latest_s > SILENT_AFTER_S and not one.cluster.removed:
            about.setdefault(_SILENT, []).append(f"{one.cluster.name} ({minute_text(one.latest_s)})")
            continue
        daily = sum(series).tolist() if series else [0] * HISTORY_DAYS  # type: ignore[union-attr]
        days = {start_s: nano for start_s, nano in zip(past.starts_s, daily, strict=True) if _observed(one, start_s)}
        start_s = month.end_s if one.cluster.removed else max(one.latest_s, month.start_s)
        parts.append(project(days, sum(row.hourly.total for row in own), start_s, month.end_s))
        for warning, name in _uncertainties(one, parts[-1], month, at_s):
            about.setdefault(warning, []).append(name)
        if Payer.of(one.cluster) in new_terms and not one.cluster.removed:
            about[_NEW_TERMS] = []

    if hourly := sum(row.hourly.total for row in so_far if row.group.values[0] == SERVICES):
        parts.append(project({}, hourly, max(evidence.services_until_s, month.start_s), month.end_s))
        lagging.append(evidence.services_until_s <= month.start_s)
    told = [replace(warning, message=warning.message.format(listing(names))) for warning, names in about.items()]
    spent = sum(row.spent.total for row in so_far)
    unpriced = any(row.spent.unpriced_seconds or row.hourly.unpriced_seconds for row in so_far)
    if unpriced:
        told.append(CostWarning(WarningCode.NO_PRICE, "What is unpriced is left out."))
    if unbuilt:
        building = CostWarning(WarningCode.STILL_BUILDING, "Costboard is still working on the last weeks.")
        return Forecast(month, spent or None, None, None, None, "", [building, *told])
    seen = not all(lagging or [one.latest_s < month.start_s for one in covered.watched])
    rest = sum(part.expected for part in parts)
    if not parts or (unpriced and not spent + rest):
        known = seen and (spent or not unpriced)
        told = told or [CostWarning(WarningCode.SHORT_HISTORY, f"Nothing ran in the last {HISTORY_DAYS} days.")]
        return Forecast(month, spent if known else None, None, None, None, "", told)
    main = max(parts, key=lambda part: part.expected)
    basis = _METHODS[main.method].format(days=count(main.days, "observed day"))
    if main.days < 2:
        return Forecast(month, spent if seen else None, spent + rest, None, None, basis, told)
    low, high = sum(part.low for part in parts), sum(part.high for part in parts)
    return Forecast(month, spent if seen else None, spent + rest, spent + low, spent + high, basis, told)
