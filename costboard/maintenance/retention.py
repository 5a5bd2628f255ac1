"""Deleting the detail of old days. Each day's costs, and what was bought in each hour, are kept for good.

So are the runs behind a cost that is still unpriced, until it has a price.
"""

from typing import Any, NamedTuple

from axes.models import AccessFailureLog, AccessLog
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import F, Min, Q, QuerySet

from clusters.history.recurrence import REMEMBERED_S
from clusters.models import Cluster, RecentValues, UsageHour
from clusters.models.assets import BalancerRun, VolumeRun
from clusters.models.runs import NodeRun, PodRun
from clusters.models.usage import PodUsageHour, WorkloadUsage
from costboard.advice.tables import ReplayedDay
from costboard.audit.models import Entry
from costboard.base.clock import DAY, HOUR, floor, now_s, to_datetime
from costboard.base.errors import UserError
from costboard.ledger import late_prices, removal
from costboard.ledger.build import assumptions_of
from costboard.ledger.detail_sheets import LOCATION
from costboard.ledger.models import Cost, DetailSheet, LedgerCursor, Period, Split

LEAST_DAYS = 35  # a comparison replays the last 30 days hour by hour


class RetentionPolicy(NamedTuple):
    """Days before a cluster's latest snapshot. 0 is for good."""

    hourly_days: int
    run_days: int


class Pruned(NamedTuple):
    cluster: str
    what: str
    before_s: int
    rows: int


def policy(hourly_days: int | None = None, run_days: int | None = None) -> RetentionPolicy:
    """What is not given comes from the settings."""
    hourly = settings.KEEP_HOURLY_DAYS if hourly_days is None else hourly_days
    runs = settings.KEEP_RUN_DAYS if run_days is None else run_days
    if any(days and days < LEAST_DAYS for days in (hourly, runs)):
        raise UserError(f"Hourly costs and runs must be kept for {LEAST_DAYS} days or more, or for good (0).")
    if runs and not 0 < hourly <= runs:
        raise UserError(f"Runs ({runs:,} days) must be kept at least as long as hourly costs, which they explain.")
    return RetentionPolicy(hourly, runs)


def _cuts(cluster: Cluster, mark: LedgerCursor, kept: RetentionPolicy) -> tuple[int, int]:
    """The midnights before which hours go, and runs. Never past what the ledger has yet to build."""
    first_s, latest_s = cluster.history
    unbuilt_s = Period.objects.filter(cluster=cluster, span_s=HOUR, stale=True).aggregate(s=Min("start_s"))["s"]
    built_s = min(mark.latest_s or 0, unbuilt_s or latest_s) if mark.assumptions == assumptions_of(cluster) else 0
    wanted = (floor(min(latest_s - days * DAY, built_s), DAY) if days else 0 for days in kept)
    hours_s, runs_s = (cut_s if cut_s > first_s else 0 for cut_s in wanted)
    return max(hours_s, cluster.hours_from_s), max(runs_s, cluster.runs_from_s)


def _doomed(cluster: Cluster, hours_s: int, runs_s: int) -> list[tuple[str, int, str, QuerySet[Any]]]:
    """What each set of rows is called, where it ends, and its field that tells the time."""
    hourly, own = Q(cluster=cluster, span_s=HOUR), Q(cluster=cluster)
    priceable_from_s = LedgerCursor.objects.filter(own).values_list("priceable_from_s", flat=True).first()
    needed = late_prices.needed(cluster, priceable_from_s or 0, runs_s)
    usage_hours = UsageHour.objects.filter(own).exclude(needed.usage_hours)
    return [
        ("hourly costs", hours_s, "start_s", Cost.objects.filter(hourly)),
        ("hourly usage of containers", hours_s, "start_s", WorkloadUsage.objects.filter(hourly)),
        ("hours of usage by pod", hours_s, "start_s", PodUsageHour.objects.filter(own)),
        ("snapshot records", hours_s, "at_s", cluster.snapshots.filter(error="")),
        ("failed snapshots", floor(now_s(), DAY) - LEAST_DAYS * DAY, "at_s", cluster.snapshots.exclude(error="")),
        ("pod runs", runs_s, "end_s", PodRun.objects.filter(own).exclude(needed.pods)),
        ("node runs", runs_s, "end_s", NodeRun.objects.filter(own).exclude(needed.nodes)),
        ("volume runs", runs_s, "end_s", VolumeRun.objects.filter(own).exclude(needed.volumes)),
        ("load balancer runs", runs_s, "end_s", BalancerRun.objects.filter(own).exclude(needed.balancers)),
        ("hours of costs by node", runs_s, "start_s", Split.objects.filter(hourly)),
        ("hours of usage beyond requests", runs_s, "start_s", usage_hours),
    ]


def _delete(rows: QuerySet[Any], time_field: str) -> None:
    """A day at a time, so that no writer waits for long."""
    while (oldest_s := rows.aggregate(s=Min(time_field))["s"]) is not None:
        rows.filter(**{f"{time_field}__lt": oldest_s + DAY}).delete()


def _cut_off(cluster_id: int, kept: RetentionPolicy, dry_run: bool) -> tuple[Cluster, int, int]:
    """The cuts are stored before any row goes, and a builder that planned with the old ones loses its turn."""
    with transaction.atomic():
        mark = LedgerCursor.objects.select_for_update().get(cluster=cluster_id)
        cluster = Cluster.objects.defer("cursors").get(id=cluster_id)
        hours_s, runs_s = _cuts(cluster, mark, kept)
        if not dry_run and (hours_s, runs_s) != (cluster.hours_from_s, cluster.runs_from_s):
            LedgerCursor.objects.filter(pk=mark.pk).update(turn=F("turn") + 1)
            Cluster.objects.filter(id=cluster_id).update(hours_from_s=hours_s, runs_from_s=runs_s)
    return cluster, hours_s, runs_s


def _tidy(cluster: Cluster, hours_s: int, runs_s: int) -> None:
    """What no answer can need again."""
    removal.delete_unused_lines(cluster.id)
    DetailSheet.objects.filter(cluster=cluster, start_s__lt=runs_s).exclude(detail=LOCATION).delete()
    ReplayedDay.objects.filter(cluster=cluster, start_s__lt=hours_s).delete()
    RecentValues.objects.filter(cluster=cluster, seen_s__lt=cluster.history.latest_s - REMEMBERED_S).delete()


def prune(kept: RetentionPolicy, dry_run: bool = False) -> list[Pruned]:
    """Lists what was deleted, or what would be."""
    found = []
    for cluster_id in list(LedgerCursor.objects.order_by("cluster__name").values_list("cluster_id", flat=True)):
        cluster, hours_s, runs_s = _cut_off(cluster_id, kept, dry_run)
        for what, before_s, time_field, rows in _doomed(cluster, hours_s, runs_s):
            old = rows.filter(**{f"{time_field}__lt": before_s})
            if count := old.count():
                found.append(Pruned(cluster.name, what, before_s, count))
                if not dry_run:
                    _delete(old, time_field)
        if not dry_run:
            _tidy(cluster, hours_s, runs_s)
    if not dry_run:
        removal.delete_unused_shared_rows()
        Session.objects.filter(expire_date__lt=to_datetime(now_s())).delete()
        if settings.KEEP_AUDIT_DAYS:
            Entry.objects.filter(at_s__lt=now_s() - settings.KEEP_AUDIT_DAYS * DAY).delete()
        for log in (AccessLog, AccessFailureLog) if kept.run_days else ():
            log.objects.filter(attempt_time__lt=to_datetime(max(0, now_s() - kept.run_days * DAY))).delete()
    return found
