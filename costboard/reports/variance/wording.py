"""The answer in plain words, for pages, the API, the command and mail."""

from collections import Counter
from collections.abc import Callable, Iterable

from clusters.kube.quantity import cpu_text, memory_text
from costboard.base.clock import HOUR
from costboard.base.money import divide, dollars_text
from costboard.base.words import listing
from costboard.ledger.calc.columns import UNUSED_COMMITMENT, RowType
from costboard.reports.sharing import IDLE_POOL, OVERHEAD_POOL, SHARED_POOL
from costboard.reports.variance.analysis import Mover, Why
from costboard.reports.variance.attribution import SIGNIFICANT_S, OwnerChange
from costboard.reports.variance.causes import Cause, Kept, PeriodUsage, combined
from costboard.reports.variance.periods import SHARES, CostSubject
from costboard.teams.access import Viewer
from pricing.fargate import MIB

_TITLES = {
    RowType.IDLE: "Idle",
    RowType.OVERHEAD: "Overhead",
    UNUSED_COMMITMENT: "Unused commitment",
    SHARES[SHARED_POOL]: "Share of shared namespaces",
    SHARES[OVERHEAD_POOL]: "Share of overhead",
    SHARES[IDLE_POOL]: "Share of idle",
}
_POOLS = {  # what a subject's part of `Cause.SHARED` is, where it is not idle
    RowType.OVERHEAD: "overhead",
    SHARES[OVERHEAD_POOL]: "overhead",
    UNUSED_COMMITMENT: "unused commitment",
    SHARES[SHARED_POOL]: "shared namespaces",
}


def _pools(movers: Iterable[Mover], sign: int = 0) -> str:
    """Those that did most under `Cause.SHARED`. With a sign, only the ones that went that way."""
    amounts: Counter[str] = Counter()
    for mover in movers:
        amounts[_POOLS.get(mover.subject.type, "idle")] += mover.causes.get(Cause.SHARED, 0)
    sizes = {pool: sign * amount if sign else abs(amount) for pool, amount in amounts.items()}
    return listing(sorted(pool for pool, size in sizes.items() if 100 * size >= max(sizes.values())))


def label(cause: Cause, movers: Iterable[Mover]) -> str:
    """A cause's name, for these movers."""
    return (cause == Cause.SHARED and _pools(movers).capitalize()) or cause.label


def clause(cause: Cause, amount: int, movers: Iterable[Mover]) -> str:
    """To follow "because"."""
    if cause != Cause.SHARED:
        return cause.clause(amount)
    return f"{_pools(movers, 1 if amount > 0 else -1)} {cause.clause(amount)}"


def signed(nano: int) -> str:
    return f"{'+' if nano > 0 else ''}{dollars_text(nano)}"


def title(subject: CostSubject) -> str:
    return subject.name or _TITLES[subject.type]


def place(subject: CostSubject) -> str:
    return " · ".join(filter(None, (subject.kind, subject.namespace, subject.cluster)))


def _reasons(answer: Why) -> str:
    real = [(cause, amount) for cause, amount in answer.causes.items() if cause.is_real and answer.matters(amount)]
    real.sort(key=lambda pair: -abs(pair[1]))
    clauses = {cause: f"{clause(cause, amount, answer.movers)} ({signed(amount)})" for cause, amount in real}
    if not answer.matters(answer.change):
        return "cost did not change" + (f", though {listing([*clauses.values()][:2])}" if clauses else "")
    largest = [(cause, amount) for cause, amount in real if 4 * abs(amount) >= abs(answer.change)]
    along = [cause for cause, amount in real if amount * answer.change > 0]
    named = [cause for cause in along[:2] if cause == along[0] or cause in dict(largest)]
    against = [clauses[cause] for cause, amount in largest if amount * answer.change < 0]
    text = f"cost {'rose' if answer.change > 0 else 'fell'} by {dollars_text(abs(answer.change))}"
    if named:
        because = "mainly because" if len(along) > len(named) else "because"
        text += f", {because} {listing(clauses[cause] for cause in named)}"
    return text + (f", although {against[0]}" if against else "")


def sentence(answer: Why) -> str:
    """It leads with the like-for-like change, so that missing time or prices never read as a saving."""
    if not (answer.before or answer.now):
        if answer.unpriced:
            return "No cost is known in either period, because prices are missing."
        return "No cost is recorded in either period."
    if not answer.comparable:
        return "The periods cannot be compared, because no cluster is covered in both."
    apart = [
        f"{cause.clause(amount)} ({signed(amount)})"
        for cause, amount in answer.causes.items()
        if not cause.is_real and answer.matters(amount)
    ]
    reasons, unknown = _reasons(answer), ""
    if abs(answer.unvalued_gain_s) >= SIGNIFICANT_S:
        more = "more" if answer.unvalued_gain_s > 0 else "fewer"
        unknown = f" Workloads without a price ran for {more} hours, so the whole change is not known."
    if apart:
        also = "also " if answer.matters(answer.change) else ""
        return f"Like for like, {reasons}. The totals {also}differ because {listing(apart)}.{unknown}"
    return f"Like for like, {reasons}.{unknown}" if unknown else f"{reasons[0].upper()}{reasons[1:]}."


def _size(usage: PeriodUsage) -> str:
    seconds, (cpu, memory, gpus, _), _ = combined(usage.by_capacity.values())
    text = f"{cpu_text(divide(cpu, seconds))}, {memory_text(divide(memory, seconds) * MIB)}"
    return text + (f", {gpus / seconds / 1000:.2g} GPU" if gpus else "")


def _mix(usage: PeriodUsage) -> str:
    uses = sorted(usage.by_capacity.items())
    return ", ".join(f"{use.seconds / usage.priced_s:.0%} {capacity_type}" for capacity_type, use in uses)


def _moved(move: OwnerChange, viewer: Viewer) -> str:
    if move.source.team == move.target.team:
        return "into the filter" if move.target.in_view else "out of the filter"
    teams = ((team or "Unassigned") if viewer.sees(team) else "elsewhere" for _, team in (move.source, move.target))
    return " → ".join(teams)


_DESCRIBED: dict[Cause, Callable[[PeriodUsage], str]] = {Cause.SIZE: _size, Cause.MIX: _mix}


def evidence(mover: Mover, cause: Cause, viewer: Viewer) -> str:
    """What was measured, before and now, where that says more than the cause's name."""
    if cause == Cause.REASSIGNED and mover.move:
        return _moved(mover.move, viewer)
    was, has = mover.measured
    if cause in (Cause.STORAGE, Cause.NETWORK, Cause.SERVICES):
        costs = (usage.assets.get(cause, Kept()).cost for usage in (was, has))
        unclaimed = "" if mover.is_workload else " for volumes that no claim holds"
        return " → ".join(map(dollars_text, mover.covered.levelled(*costs))) + unclaimed
    if cause == Cause.UNPRICED and mover.is_workload and bool(was.seconds) != bool(has.seconds):
        return "came as unpriced workloads went" if has.seconds else "went as unpriced workloads came"
    if cause == Cause.HOURS:
        hours = (seconds / HOUR for seconds in mover.covered.levelled(was.seconds, has.seconds))
        return " → ".join(f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in hours) + " pod-hours"
    if cause == Cause.RATES and not mover.move:
        later, rise = mover.covered.levelled(0, has.own)[1], mover.causes.get(cause, 0)
        return f"{rise / (later - rise):+.1%} for the same resources".replace("-", "−") if later > rise else ""
    if cause in _DESCRIBED and was.priced_s and has.priced_s:
        before, now = map(_DESCRIBED[cause], (was, has))
        return f"{before} → {now}" if before != now else ""
    return "its share of idle" if cause == Cause.SHARED and mover.is_workload else ""
