"""Three sections of a summary: its small trend, its lines on the budget and the forecast, and its best savings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from costboard.advice.comparison.report import across, read, team_saving
from costboard.advice.findings import listing as findings
from costboard.advice.findings.done import Realised
from costboard.advice.findings.listing import Listing
from costboard.base.clock import DAY, floor, now_s, to_datetime
from costboard.base.money import NANO, dollars_text
from costboard.base.warnings import Audience, sentences
from costboard.base.words import count, listing
from costboard.budgets.status import BudgetState, BudgetStatus, budget_status_of, budget_statuses
from costboard.ledger.calc.spans import STEPS, month_start
from costboard.mail.models import Subscription
from costboard.mail.recipients import link
from costboard.reports.costs import report
from costboard.reports.coverage import coverage
from costboard.reports.dimensions import WORKLOAD_FIELDS
from costboard.reports.forecast.month import forecast
from costboard.reports.query import Query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.trend import totals, trend
from costboard.reports.window import Window

_LEAST_DAYS, _MOST_BARS, _HEIGHT_PX = 14, 45, 64
_BLOCKS = "▁▂▃▄▅▆▇█"
WHOLE = 0.995  # of the time, covered by snapshots


class TrendBar(NamedTuple):
    start_s: int
    amount: int | None  # None where no snapshot covers it
    fraction: float  # of the highest
    current: bool  # in the summary's own period
    partial: bool

    @property
    def height_px(self) -> int:
        return max(1, round(self.fraction * _HEIGHT_PX))

    @property
    def block(self) -> str:
        return "·" if self.amount is None else _BLOCKS[round(self.fraction * (len(_BLOCKS) - 1))]


class Bars(NamedTuple):
    step: str
    bars: list[TrendBar]
    highest: int

    @property
    def has_gaps(self) -> bool:
        return any(bar.partial and bar.amount is not None for bar in self.bars)


def bars(query: Query) -> Bars:
    """The period, and before a short one enough days to show the week's rhythm."""
    period = query.window
    window = Window(floor(min(period.start_s, period.end_s - _LEAST_DAYS * DAY), DAY), period.end_s)
    step = next((step for step in ("day", "week") if window.seconds <= _MOST_BARS * STEPS[step]), "month")
    steps = list(window.steps(step))[-_MOST_BARS:]
    series = trend(replace(query, window=window), step, apart=()).amounts.values()
    amounts = [sum(int(one[index]) for one in series) for index in range(-len(steps), 0)]
    covered, highest, found = coverage(query.clusters(), window, query.basis), max(amounts), []
    for (start_s, end_s), amount in zip(steps, amounts, strict=True):
        seen = covered.part_covered((start_s, end_s), window.clip(start_s, end_s))
        current, partial = end_s > period.start_s, seen < WHOLE
        found.append(TrendBar(start_s, amount if seen else None, amount / (highest or 1), current, partial))
    return Bars(step, found, highest)


_ALARMING = (BudgetState.OVER, BudgetState.HEADING_OVER)


class OutlookLine(NamedTuple):
    text: str
    note: str = ""
    used: float | None = None  # of the budget
    alarming: bool = False
    budgeted: bool = True


def _ended(one: BudgetStatus) -> Iterator[OutlookLine]:
    """What is missing of a month can only have added to it."""
    if (spent := one.forecast.spent) is None:
        return
    month, result = one.forecast.month, report(replace(one.query, by=("cluster",)))
    seen = sum(result.coverage.fractions(month.start_s, month.end_s))
    notes = [f"Snapshots cover {seen:.0%} of it."] * (seen < WHOLE)
    notes += ["What is unpriced is left out."] * any(row.spent.unpriced_seconds for row in result.rows)
    notes += ["One-off runs may be missing."] if result.incomplete else []
    notes += ["Its costs are still being worked out."] * bool(unbuilt_hours(result.coverage, month))
    total, budget = dollars_text(spent) + " or more" * bool(notes), dollars_text(one.budget.monthly_nano)
    text = f"{one.month_name} ended at {total}, against a budget of {budget}."
    if one.budget.workloads_only:
        notes.append("The budget leaves out idle, shared namespaces and overhead.")
    yield OutlookLine(text, " ".join(notes), one.spent_fraction, one.state == BudgetState.OVER)


def _all_budgets(budgets: list[BudgetStatus]) -> OutlookLine:
    names = listing(one.budget.name for one in budgets if one.state in _ALARMING)
    on_track = [one for one in budgets if one.state == BudgetState.ON_TRACK]
    rough = listing(one.budget.name for one in on_track if one.forecast.uncertainties)
    text = f"Budgets on track: {len(on_track)} of {len(budgets)}." + f" Over, or heading over: {names}." * bool(names)
    return OutlookLine(text, f"On track by a rough forecast only: {rough}." * bool(rough))


def outlook(about: Subscription, query: Query) -> Iterator[OutlookLine]:
    """How the period's month ended, if it has, and where this month is heading."""
    at_s, last_s = now_s(), query.window.end_s - 1
    if last_s < month_start(at_s) and (ended := budget_status_of(query.viewer, last_s, about.team, about.report_id)):
        yield from _ended(ended)
    budgeted = budget_status_of(query.viewer, at_s, about.team, about.report_id)
    ahead = budgeted.forecast if budgeted else forecast(query, at_s)
    notes = [f"The forecast rests on {ahead.basis}."] if ahead.basis else []
    if ahead.low is not None and ahead.high is not None and ahead.low < ahead.high:
        notes.append(f"Its likely range is {dollars_text(ahead.low)} to {dollars_text(ahead.high)}.")
    warnings = [*(budgeted.name_warnings if budgeted else ()), *ahead.uncertainties]
    note = " ".join([*notes, *sentences(warnings, Audience.MEMBER)])
    if budgeted:
        yield OutlookLine(budgeted.sentence, note, budgeted.spent_fraction, budgeted.state in _ALARMING)
    elif ahead.expected is not None:
        so_far = "" if ahead.spent is None else f", with {dollars_text(ahead.spent)} spent so far"
        text = f"{to_datetime(at_s):%B} is forecast to end at {dollars_text(ahead.expected)}{so_far}."
        yield OutlookLine(text, note, budgeted=False)
    if not (about.team or about.report_id) and (budgets := budget_statuses(query.viewer, at_s)):
        yield _all_budgets(budgets)


MOST = 3
_LEAST_MONTHLY = NANO


class Saving(NamedTuple):
    monthly: int
    name: str
    detail: str
    url: str

    @property
    def amount(self) -> str:
        return dollars_text(self.monthly)


class UnknownSavings(str):
    """A sentence on what could not be looked at, so that finding nothing does not pass for there being nothing."""


def findings_of(query: Query) -> Listing:
    """Filters that findings lack, such as labels, keep the findings of the workloads that the query has."""
    own = {name: values for name, values in query.filters.items() if name in findings.FILTERS}
    found = findings.read(findings.FindingFilters(query.viewer, own), patient=True)
    if own.keys() != query.filters.keys():
        in_view = {group.values for group in totals(replace(query, by=("workload",)))}
        found.visible = [row for row in found.visible if row.subject in in_view]
    return found


def _savings(found: Listing) -> Iterator[Saving]:
    """One for each thing, since the ways to trim or move it overlap."""
    told = set()
    for row in found.rows:
        finding, named = row.finding, dict(zip(WORKLOAD_FIELDS, row.subject, strict=True))
        if (amount := finding.saving or finding.frees) >= _LEAST_MONTHLY and row.subject not in told:
            told.add(row.subject)
            place = f"In {finding.namespace} on {row.cluster}." if finding.namespace else f"On {row.cluster}."
            detail = f"{place} {finding.message} {finding.condition}".replace("`", "").rstrip()
            yield Saving(amount, finding.title, detail, link("findings", named))
            if len(told) == MOST:
                return


def _on_team(query: Query, name: str) -> Iterator[str]:
    """From the stored comparisons, so that mail never waits for a solver."""
    clusters = query.clusters().filter(removed=False)
    if answers := [answer for cluster in clusters if (answer := read(cluster, viewer=query.viewer)[1])]:
        yield from (f"Fargate or EC2: {team.verdict.sentence}" for team in across(answers) if team.name == name)
        whole = team_saving(name or None)
        yield UnknownSavings(whole.sentence) if whole.monthly is None else whole.sentence


class SavedSoFar(NamedTuple):
    sentence: str
    teams: list[Saving]  # if there are several


def saved_so_far(found: Listing) -> SavedSoFar | None:
    def entry(team: str | None, own: Realised) -> Saving:
        name = "Whole clusters" if team is None else team or "Unassigned"
        detail = f"{dollars_text(own.predicted)} was predicted for {count(own.findings - own.unmeasured, 'finding')}."
        return Saving(own.realised, name, detail, link("findings", {"state": findings.DONE, "team": team or ""}))

    teams = [entry(team, own) for team, own in found.realised_by_team if own.realised or own.predicted]
    return SavedSoFar(found.realised.sentence, teams if len(teams) > 1 else []) if found.realised.findings else None


def best_savings(query: Query, found: Listing) -> tuple[list[Saving], list[str]]:
    """The first sentence is the one that leads the page of findings, with the same filters."""
    notes = [f"{found.sentence}{' Savings that overlap count once.' * bool(found.total.overlap)}"] if found.open else []
    if set(query.filters) == {"team"} and len(names := query.filters["team"]) == 1 and query.viewer.sees(names[0]):
        notes += _on_team(query, names[0])
    return list(_savings(found)), [*notes, *map(UnknownSavings, sentences(found.warnings, Audience.MEMBER))]
