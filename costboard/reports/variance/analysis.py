"""Why a report's total differs from that of an earlier period."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from heapq import nlargest

from costboard.base.clock import duration_text
from costboard.base.money import NANO
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import report
from costboard.reports.coverage import Coverage, coverage
from costboard.reports.dropped import missing_runs
from costboard.reports.query import BILLED, EFFECTIVE, SERVICES, Query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.variance.attribution import OwnerChange, move_of, set_against, split, unvalued_gain_s
from costboard.reports.variance.causes import Cause, Covered, PeriodUsage
from costboard.reports.variance.periods import CostSubject, periods, read
from costboard.reports.warnings import unknown_clusters, window_warnings
from costboard.reports.window import Window

_HALF_A_CENT = NANO // 200


def _like_for_like(causes: Mapping[Cause, int]) -> int:
    return sum(amount for cause, amount in causes.items() if cause.is_real)


@dataclass(slots=True)
class Mover:
    """Its causes add up to `now.total - before.total`."""

    subject: CostSubject
    before: PeriodUsage
    now: PeriodUsage
    covered: Covered
    move: OwnerChange | None  # may name a team that the viewer must not see: show it through `wording.evidence`
    causes: dict[Cause, int]
    measured: tuple[PeriodUsage, PeriodUsage]  # what its real causes come from: `before` and `now`, or their estimates

    @property
    def is_workload(self) -> bool:
        return self.subject.type == RowType.ALLOCATED

    @property
    def change(self) -> int:
        """Like for like: without missing time, missing prices and the bill's beginning."""
        return _like_for_like(self.causes)

    @property
    def main_cause(self) -> Cause:
        """The one that does most in the direction of `change`."""
        real, sign = [cause for cause in self.causes if cause.is_real], 1 if self.change >= 0 else -1
        if len(real) > 1 and not (self.before.seconds and self.now.seconds):  # the rest came or went with it
            real = [cause for cause in real if cause not in (Cause.SHARED, Cause.STORAGE, Cause.NETWORK)] or real
        return max(real or self.causes, key=lambda cause: sign * self.causes[cause], default=Cause.REASSIGNED)


@dataclass
class Why:
    query: Query
    earlier: Window
    later: Window
    before: int
    now: int
    causes: dict[Cause, int]  # all of them, in order; they add up to `now - before`
    movers: list[Mover]  # everything that has a cause or changed hands, the largest `change` first
    unchanged: list[Mover]  # the rest, with which the movers add up to `before` and `now`
    comparable: bool  # some cluster is covered in both periods
    warnings: list[CostWarning]
    unpriced: bool  # some of either period has no price
    unvalued_gain_s: int  # the rise in pod-seconds that no cause can put a price on
    billed_fraction: float | None = None  # of the later period, on the billed basis

    @property
    def change(self) -> int:
        """Like for like: without missing time, missing prices and the bill's beginning."""
        return _like_for_like(self.causes)

    @property
    def bill_begins(self) -> bool:
        return any(Cause.BILL in mover.causes for mover in self.movers)

    @property
    def is_built(self) -> bool:
        windows = (self.earlier, self.later)
        return not any(unbuilt_hours(coverage(self.query.clusters(), window), window) for window in windows)

    def matters(self, amount: int) -> bool:
        """The ledger rounds every pod-hour, which leaves specks under causes that did not change."""
        return abs(amount) > min(_HALF_A_CENT, max(self.before, self.now) // 10**6)

    def biggest(self, most: int = 10, workloads_only: bool = False) -> list[Mover]:
        movers = [mover for mover in self.movers if mover.is_workload or not workloads_only]
        return [mover for mover in movers[:most] if self.matters(mover.change)]

    def behind(self, cause: Cause, most: int = 10) -> tuple[list[Mover], int]:
        """Those that do most under a cause, and how many there are in all."""
        moves = cause == Cause.REASSIGNED
        found = [m for m in self.movers if (moves and m.move) or (cause in m.causes and self.matters(m.causes[cause]))]
        return nlargest(most, found, key=lambda mover: (abs(mover.causes.get(cause, 0)), mover.now.total)), len(found)


def _unevenness(earlier: Window, later: Window, covered: Mapping[str, Covered]) -> Iterator[str]:
    if later.start_s <= earlier.start_s:
        yield "The period given as the earlier one does not begin before the other."
    elif later.start_s < earlier.end_s:
        yield "The two periods overlap."
    lengths = Covered(earlier.seconds, later.seconds)
    if earlier.seconds != later.seconds:
        yield "The periods differ in length: {}, then {}.".format(*map(duration_text, lengths))
    if uneven := [
        "{} ({}, then {})".format(name, *(duration_text(seconds) if seconds else "none" for seconds in pair))
        for name, pair in sorted(covered.items())
        if pair.before_s != pair.now_s and pair != lengths
    ]:
        yield f"The periods do not cover the same time of {listing(uneven)}."


def _warnings(query: Query, watched: Coverage, earlier: Window, later: Window) -> list[CostWarning]:
    before, now = (window_warnings(watched, window, query.basis, query.viewer.sees_all) for window in (earlier, later))
    only_before = [replace(one, message=f"Earlier period: {one.message}") for one in before if one not in now]
    missing = missing_runs(replace(query, window=later)) or missing_runs(replace(query, window=earlier))
    return [*unknown_clusters(query, watched), *missing, *now, *only_before]


def why(query: Query, earlier: Window | None = None) -> Why:
    """Split the change in the query's total into causes. The query's grouping makes no difference."""
    clusters = list(query.clusters())
    earlier, later = periods(query.window, earlier, max((cluster.latest_s or 0 for cluster in clusters), default=0))
    watched = coverage(
        clusters, Window(min(earlier.start_s, later.start_s), max(earlier.end_s, later.end_s)), query.basis
    )
    found = read(query, earlier, later)
    # Where the bill begins, only the estimates of the two periods are alike.
    begun = {one.cluster.name for one in watched.watched if one.bill_begins_in(earlier.start_s, later.end_s)}
    estimates = read(replace(query, basis=EFFECTIVE), earlier, later).usage if begun else {}
    estimates = {subject: pair for subject, pair in estimates.items() if subject.cluster in begun}
    nothing = PeriodUsage(), PeriodUsage()
    movers: list[Mover] = []
    unchanged: list[Mover] = []
    gain_s = 0
    for subject, stated in (dict.fromkeys(estimates, nothing) | found.usage).items():
        before, now = measured = estimates.get(subject, nothing) if subject.cluster in begun else stated
        covered, owners = found.covered[subject.cluster], found.owners.get(subject)
        move = move_of(owners, covered) if owners else None
        parts = split(before, now, covered, move.moved_in_s if move else 0)
        if rest := stated[1].total - stated[0].total - sum(parts.values()):
            parts[Cause.BILL] = rest
        if subject.type == RowType.ALLOCATED:
            gain_s += unvalued_gain_s(before, now, covered)
        (movers if parts or move else unchanged).append(Mover(subject, *stated, covered, move, parts, measured))
    if gain_s:
        set_against(gain_s, [(m.causes, m.covered.levelled(*(one.priced_s for one in m.measured))) for m in movers])
    movers.sort(key=lambda mover: (-abs(mover.change), mover.subject))
    in_view = {name: found.covered[name] for name in {subject.cluster for subject in found.usage}}
    if SERVICES in in_view:
        in_view["the bill's other services"] = in_view.pop(SERVICES)
    uneven = _unevenness(earlier, later, in_view)
    warnings, billed = _warnings(query, watched, earlier, later), None
    if query.basis == BILLED:
        both = report(replace(query, window=Window(min(earlier.start_s, later.start_s), later.end_s), by=("cluster",)))
        warnings, billed = both.that_apply(warnings), report(replace(both.query, window=later)).billed_fraction
    return Why(
        query,
        earlier,
        later,
        before=sum(before.total for before, _ in found.usage.values()),
        now=sum(now.total for _, now in found.usage.values()),
        causes={cause: sum(mover.causes.get(cause, 0) for mover in movers) for cause in Cause},
        movers=movers,
        unchanged=sorted(unchanged, key=lambda one: (-one.now.total, one.subject)),
        comparable=any(map(all, in_view.values())),
        warnings=[CostWarning(WarningCode.UNEVEN_PERIODS, text) for text in uneven] + warnings,
        unpriced=any(usage.partly_unpriced for pair in found.usage.values() for usage in pair),
        unvalued_gain_s=gain_s,
        billed_fraction=billed,
    )
