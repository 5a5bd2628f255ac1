"""Comparing a window with the one before it, like with like."""

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from django.db.models import Q

from costboard.base.clock import DAY, HOUR, ceil, floor
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.spans import WEEK, month_start
from costboard.ledger.models import Period
from costboard.reports.costs import Report, rows
from costboard.reports.coverage import Watched, coverage
from costboard.reports.details import not_kept
from costboard.reports.dropped import missing_runs
from costboard.reports.grouping import Group
from costboard.reports.query import Query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.trend import totals
from costboard.reports.window import Window, as_kept

_UNEVEN = 0.005  # of a window: more missing time than this on one side would pass for a change


class CostChange(NamedTuple):
    now: int
    before: int

    @property
    def amount(self) -> int:
        return self.now - self.before

    @property
    def fraction(self) -> float | None:
        return self.amount / self.before if self.before else None


class PeriodComparison(NamedTuple):
    window: Window
    previous: Window
    by_group: dict[Group, CostChange]

    def total(self, row_type: str | None = None) -> CostChange:
        chosen = [change for group, change in self.by_group.items() if row_type in (None, group.type)]
        return CostChange(sum(change.now for change in chosen), sum(change.before for change in chosen))


def like_windows(window: Window, latest_s: int) -> tuple[Window, Window] | None:
    """The whole hours of the window that have passed (days, after a week), and the same part of the period before."""
    passed = Window(window.start_s, min(window.end_s, floor(latest_s, HOUR)))
    if passed.seconds <= 0:
        return None
    if passed.seconds > WEEK and passed.end_s < window.end_s:  # part of a day is of no account, and slower to read
        passed = Window(passed.start_s, floor(passed.end_s, DAY))
    start_s = window.start_s
    if start_s == month_start(start_s) and window.end_s == month_start(start_s, 1) == passed.end_s:
        return passed, Window(month_start(start_s, -1), start_s)
    if (
        start_s == month_start(start_s)
        and window.end_s <= month_start(start_s, 1)
        and window.end_s >= ceil(latest_s, DAY)
    ):
        before_s = min(month_start(start_s, -1), start_s - passed.seconds)  # a month to date
    else:
        before_s = start_s - window.seconds
    return passed, Window(before_s, before_s + passed.seconds)


def unevenly_priced(query: Query, windows: tuple[Window, Window]) -> bool:
    codes = ("unpriced", WarningCode.POD_WITHOUT_NODE.value, WarningCode.UNKNOWN_VOLUME.value)
    unpriced = Q(*(("warnings__contains", code) for code in codes), _connector=Q.OR)
    if not Period.objects.filter(unpriced, windows[0].rows() | windows[1].rows()).exists():
        return False  # as is usual, and quick to tell
    sides = [[row.spent for row in rows(replace(query, window=window, by=("cluster",)))] for window in windows]
    now_s, before_s = (sum(spent.unpriced_seconds for spent in side) for side in sides)
    return abs(now_s - before_s) > _UNEVEN * max(sum(spent.seconds for spent in side) for side in sides)


def compare(report: Report) -> PeriodComparison | None:
    """None unless both periods were equally covered and priced, since what is missing must never read as a saving."""
    query, watched = report.query, report.coverage.watched
    if not watched or not (windows := like_windows(query.window, max(one.latest_s for one in watched))):
        return None
    later, earlier = windows
    if any(at_s % DAY for at_s in earlier.span) and as_kept(earlier).span != earlier.span:
        return None
    both = Window(earlier.start_s, later.end_s)
    covered = coverage((one.cluster for one in watched), both, query.basis)
    for one, seconds in product(covered.watched, (Watched.covered_s, Watched.known_s)):
        now, before = (seconds(one, window.start_s, window.end_s) / window.seconds for window in windows)
        if abs(now - before) > _UNEVEN:
            return None
    if any(one.bill_begins_in(earlier.start_s, later.end_s) for one in covered.watched):
        return None  # what only the bill knows would pass for a rise
    if unbuilt_hours(covered, both) or unevenly_priced(query, windows) or missing_runs(replace(query, window=both)):
        return None
    if not_kept(replace(query, window=both), query.details):
        return None
    in_report = Counter({row.group: row.spent.total for row in report.rows})
    now_costs = (
        +in_report if later.span == query.window.span else totals(replace(query, window=later), report.groundwork)
    )
    costs_before = totals(replace(query, window=earlier))
    groups = now_costs.keys() | costs_before.keys()
    return PeriodComparison(*windows, {g: CostChange(now_costs[g], costs_before[g]) for g in groups})
