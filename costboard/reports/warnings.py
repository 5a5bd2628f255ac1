"""The warnings that say why a report's figures should not be taken at face value."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from django.db.models import Q

from clusters.history import control_plane, duplicate_clusters, missing_kinds
from clusters.models import Cluster
from costboard.base.clock import MINUTE, duration_text, minute_text, now_s
from costboard.base.warnings import AdminFix, CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger.calc.columns import WarningTally
from costboard.ledger.models import RUN_RATE, Period
from costboard.ledger.payers import Payer
from costboard.ledger.periods import sum_warnings
from costboard.reports.coverage import Coverage
from costboard.reports.ledger_warnings import WITHHELD, ledger_warnings
from costboard.reports.query import SERVICES, Query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.window import Window

LATE_AFTER_S = 10 * MINUTE


_EFFECTIVE_ONLY = (WarningCode.NO_PLAN_RATE, WarningCode.ASSUMED_SHARE, WarningCode.LATE_CLUSTER)
_UNPRICED_COMPUTE = (WarningCode.UNPRICED_NODE, WarningCode.POD_WITHOUT_NODE, WarningCode.UNPRICED_FARGATE)
OF_MISSING_PRICES = (
    *(WarningCode.UNPRICED_NODE, WarningCode.UNPRICED_FARGATE, WarningCode.UNPRICED_FEE, WarningCode.UNPRICED_ASSET),
)
OF_ESTIMATES = (
    *(WarningCode.STARTER_PRICE, WarningCode.SPOT_ESTIMATE, WarningCode.SUPPORT_ESTIMATE, WarningCode.ASSUMED_VOLUME),
    *(WarningCode.AUTO_MODE_ESTIMATE, WarningCode.UNKNOWN_SURCHARGE, WarningCode.ASSUMED_ROOT_DISK, *_EFFECTIVE_ONLY),
)
NO_BILL = CostWarning(
    WarningCode.NO_BILL,
    "No bill with resource ids has been read, so these are the effective costs.",
    AdminFix("set up the bill", "Set it up on the Bill page.", "Run `costboard bill add` or `costboard bill import`."),
)
_STATE_TIER = AdminFix(
    "state its tier",
    "Set the tier on the cluster's page.",
    at_terminal="Run `costboard cluster control-plane-tier NAME standard`, or name its tier.",
)


def _coverage_warnings(covered: Coverage, window: Window) -> Iterator[CostWarning]:
    span = window.start_s, window.end_s
    begun, stopped, gaps, from_bill = [], [], [], []
    for one in covered.watched:
        if one.billed_history_s(*span):
            from_bill.append(f"{one.cluster.name} ({minute_text(one.first_s)})")
        if one.billed_history_s(*span) < min(one.first_s, window.end_s) - window.start_s:
            begun.append(f"{one.cluster.name} ({minute_text(one.first_s)})")
        if not one.cluster.removed and one.latest_s < min(window.end_s, now_s() - LATE_AFTER_S):
            stopped.append(f"{one.cluster.name} ({minute_text(one.latest_s)})")
        if estimated_s := one.estimated_s(*span):
            gaps.append(f"{duration_text(estimated_s)} of {one.cluster.name}")
    if covered.watched and window.start_s > max(now_s(), *(one.latest_s for one in covered.watched)):
        yield CostWarning(WarningCode.WINDOW_NOT_BEGUN, "This window has not begun, so nothing has been spent in it.")
    elif begun or stopped:
        sides = (
            (f"before the first {'bill or ' if from_bill else ''}snapshot", begun),
            ("after the latest snapshot", stopped),
        )
        missing = ", or ".join(f"{side} of {listing(names)}" for side, names in sides if names)
        percent = int(100 * sum(covered.fractions(*span)))
        message = f"Snapshots cover {percent}% of this window so far. Nothing is counted {missing}."
        yield CostWarning(WarningCode.PARTIAL_COVERAGE, message)
    if from_bill:
        yield CostWarning(
            WarningCode.BILLED_HISTORY,
            f"Before the first snapshot of {listing(from_bill)}, costs are what the bill has under the cluster's tags. "
            "They reach workloads only where it has split cost allocation rows.",
        )
    if gaps:
        yield CostWarning(
            WarningCode.SNAPSHOT_GAPS,
            f"Gaps between snapshots were not observed, so their costs are estimated: {listing(gaps)}. "
            "Pods that came and went within a gap are missing.",
        )


def ledger_tallies(covered: Coverage, window: Window, run_rate: bool) -> list[WarningTally]:
    clusters = _touched(covered, window)
    when = window.rows() | Q(span_s=RUN_RATE, start_s=0) if run_rate else window.rows()
    stored = list(Period.objects.filter(when, cluster__in=clusters).values_list("span_s", "warnings"))
    running = sum_warnings(text for span_s, text in stored if span_s == RUN_RATE)
    spent = sum_warnings(text for span_s, text in stored if span_s != RUN_RATE)
    return spent + [tally._replace(seconds=0) for tally in running]


def commitment_warnings(clusters: list[Cluster], window: Window, basis: str) -> dict[str, list[CostWarning]]:
    """By cluster, why its effective costs may be off. They name nothing, so they can go to any team."""
    stored = Period.objects.filter(window.rows(), cluster__in=clusters if basis != "list" else ())
    codes: dict[str, set[WarningCode]] = defaultdict(set)
    for name, text in stored.values_list("cluster__name", "warnings").distinct():
        codes[name] |= {tally.code for tally in sum_warnings([text]) if tally.code in _EFFECTIVE_ONLY}
    return {name: list(_unnamed(found)) for name, found in codes.items()}


def _unnamed(codes: set[WarningCode]) -> Iterator[CostWarning]:
    for warning in ledger_warnings(WarningTally(code, WITHHELD, 0) for code in codes):
        yield replace(warning, message=warning.message.replace(f" ({WITHHELD})", ""))


def unknown_clusters(query: Query, covered: Coverage) -> list[CostWarning]:
    unknown = set(query.filters.get("cluster", ())) - {one.cluster.name for one in covered.watched} - {SERVICES}
    if unknown:  # some may only be in another account or region
        unknown -= set(query.named_clusters().values_list("name", flat=True))
    message = f"No costs are known for a cluster named {listing(sorted(unknown))}."
    return [CostWarning(WarningCode.UNMATCHED_FILTER, message)] if unknown else []


def _touched(covered: Coverage, window: Window) -> list[Cluster]:
    return [one.cluster for one in covered.watched if one.first_s < window.end_s and one.latest_s >= window.start_s]


def starter_dates(tallies: list[WarningTally]) -> str:
    """Of the starter prices that they tell of: one day, or the first and the last."""
    days = sorted({tally.subject for tally in tallies if tally.code == WarningCode.STARTER_PRICE})
    return " to ".join(dict.fromkeys(days[:1] + days[-1:]))


def _beyond_a_team(clusters: list[Cluster], basis: str) -> tuple[WarningCode, ...]:
    """What others lack a price for cannot change a team's own costs, since idle is shared within each node.

    But their compute, once priced, may take a part of the commitment that the team now has.
    """
    sharing = basis != "list" and any(payer.commitments() for payer in set(map(Payer.of, clusters)))
    return (WarningCode.UNKNOWN_VOLUME, *(() if sharing else _UNPRICED_COMPUTE))


def window_warnings(
    covered: Coverage,
    window: Window,
    basis: str = "effective",
    in_detail: bool = True,
    all_priced: bool = False,
    run_rate: bool = True,
    tallies: list[WarningTally] | None = None,
) -> list[CostWarning]:
    """`all_priced` says that the rows shown lack no price, and hold no share of shared namespaces or overhead.

    Without `run_rate`, what holds only at the latest snapshot is not told. `tallies` spares reading them again.
    """
    touched = _touched(covered, window)
    tallies = ledger_tallies(covered, window, run_rate) if tallies is None else tallies
    tallies = [t for t in tallies if basis != "list" or t.code not in _EFFECTIVE_ONLY]
    if not in_detail:  # names of nodes and groups, and their hours, may be another team's
        beyond = _beyond_a_team(touched, basis) if all_priced else ()
        tallies = [t for t in tallies if t.code not in beyond]
        tallies = [t if t.code == WarningCode.STARTER_PRICE else WarningTally(t.code, WITHHELD, 0) for t in tallies]
    found = [*ledger_warnings(tallies), *_coverage_warnings(covered, window)]
    # Files may lack a kind because there is none of it, so they get a warning only for a claim without its volume.
    found += filter(None, (missing_kinds.warning(cluster) for cluster in touched if cluster.is_live))
    if any(duplicate_clusters.has_divided_day(cluster, window.start_s, window.end_s) for cluster in touched):
        text = "A frozen day of a cluster with two names is divided between them by time, which is an estimate."
        found.append(CostWarning(WarningCode.DUPLICATE_CLUSTER, text))
    if in_detail and basis != "billed" and (names := [c.name for c in touched if control_plane.tier_is_unknown(c)]):
        text = f"Whether {listing(names)} pays for a Provisioned Control Plane is unknown, so none is counted."
        found.append(CostWarning(WarningCode.UNKNOWN_TIER, text, _STATE_TIER))
    if window.warning:
        found.append(CostWarning(WarningCode.WINDOW_WIDENED, window.warning))
    if unbuilt_hours(covered, window):
        text = "Costboard is still working on some of this window, so totals will change."
        found.insert(0, CostWarning(WarningCode.STILL_BUILDING, text))
    if any(cluster.demo for cluster in touched):
        found.append(CostWarning(WarningCode.DEMO_DATA, "These figures include demo data, which is made up."))
    return found
