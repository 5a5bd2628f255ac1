"""Bringing a cluster's ledger up to its snapshots and the prices. Safe to run twice, or twice at once."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import Any

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import F, Min, Q

from clusters.models import Cluster
from costboard.base.clock import DAY, HOUR, floor, now_s
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError
from costboard.base.warnings import WarningCode
from costboard.jobs.models import Job, JobKind
from costboard.ledger import activity, bill_labels, bill_names, costs, late_prices, periods, shared_commitments
from costboard.ledger.activity import RunsInSpan
from costboard.ledger.billing import ClusterBill
from costboard.ledger.calc.amortization import Settling
from costboard.ledger.calc.billed_hour import LEARNED_FOR_S
from costboard.ledger.calc.meter import EarlierCharges
from costboard.ledger.models import RUN_RATE, Basis, LedgerCursor, Period
from costboard.ledger.payers import Payer
from pricing import starter, store, support_calendar
from pricing.commitments.agreements import Agreements

Progress = Callable[[int, int], None]  # hours built, hours to build


_METHOD = 4  # raise it when a change of the code changes what an hour costs, so that hours are built again


@cache
def _shipped_digest() -> int:
    return content_id(_METHOD, starter.FILE.read_text(), sorted(support_calendar.END_OF_STANDARD_SUPPORT.items()))


def assumptions_of(cluster: Cluster) -> int:
    """A digest of what every hour of a cluster depends on, besides its runs and the prices."""
    return content_id(
        cluster.region, cluster.capacity_types, cluster.duplicated, settings.COUNT_USAGE, _shipped_digest()
    )


def behind(patient: Collection[int] = ()) -> list[Cluster]:
    """The clusters whose ledger has work waiting. For `patient` ones, stale rows of the last hour do not count."""
    if not (clusters := list(Cluster.objects.exclude(latest_s=None).defer("cursors"))):
        return []
    version = store.version()
    cursors = {cursor.cluster_id: cursor for cursor in LedgerCursor.objects.all()}
    recent = Q(span_s=RUN_RATE) | Q(start_s__gt=now_s() - 2 * HOUR)
    stale = Period.objects.filter(stale=True).exclude(recent & Q(cluster__in=patient))
    unfinished = set(stale.values_list("cluster_id", flat=True).distinct())
    return [
        cluster
        for cluster in clusters
        if cluster.id in unfinished or not _is_current(cursors.get(cluster.id), cluster, version)
    ]


def _is_current(cursor: LedgerCursor | None, cluster: Cluster, price_version: int) -> bool:
    taken_in = cursor and (cursor.cluster_revision, cursor.price_version, cursor.assumptions)
    return taken_in == (cluster.revision, price_version, assumptions_of(cluster))


@contextmanager
def _my_turn(cursor: LedgerCursor) -> Iterator[None]:
    """A transaction that commits only if no other builder has written since `cursor` was read."""
    with transaction.atomic():
        if not LedgerCursor.objects.filter(pk=cursor.pk, turn=cursor.turn).update(turn=F("turn") + 1):
            raise OvertakenError("Another process is building this ledger.")
        cursor.turn += 1
        yield


def _repriced_hours(cluster: Cluster, cursor: LedgerCursor, agreements: Agreements) -> Iterator[int]:
    built: Any = Period.objects.filter(cluster=cluster, span_s=HOUR, stale=False)
    fields = (*periods.PURCHASE_FIELDS, "cluster_id", "agreed_id", "warnings")
    for period in built.values_list(*fields, named=True).iterator():  # instances would take twice as long
        purchases = periods.purchases_of(period)
        if f'"{WarningCode.FROZEN}"' not in period.warnings:  # which already says that it is out of date
            if periods.is_outdated(period, purchases, agreements):
                yield period.start_s
        elif period.start_s >= cursor.priceable_from_s and late_prices.newly_priced(purchases, agreements.book):
            yield period.start_s


def _hours_of(cluster: Cluster, day_s: int) -> range:
    return range(day_s, min(day_s + DAY, cluster.history.latest_s + 1), HOUR)


def _take_in(bill: ClusterBill, price_version: int, agreements: Agreements) -> None:
    """Mark the run rate, and the hours that have changed, as stale."""
    cluster, cursor = bill.cluster, bill.cursor
    first_s, latest_s = cluster.history
    assumptions = assumptions_of(cluster)
    stale: set[int] = set()
    if cursor.assumptions != assumptions or cursor.cluster_revision != cluster.revision:
        since_s = cluster.runs_from_s
        if cursor.latest_s and cursor.assumptions == assumptions:
            new = cluster.snapshots.filter(at_s__gte=cursor.latest_s, revision__gt=cursor.cluster_revision)
            # Fargate's minimum is charged in a pod's last second, which can be the one before.
            since_s = min(new.aggregate(s=Min("since_s"))["s"] or latest_s, cursor.latest_s) - 1
        stale.update(range(floor(max(since_s, first_s), HOUR), latest_s + 1, HOUR))
    if cursor.price_version != price_version or (cluster.runs_from_s and cursor.assumptions != assumptions):
        stale.update(_repriced_hours(cluster, cursor, agreements))
    names_before, namesakes = bill.names, bill.namesakes()
    cursor.bill_names = bill_names.identify(cluster, bill.deliveries)
    stale.update(hour_s for day_s in bill.changed_days() for hour_s in _hours_of(cluster, day_s))
    account_before, cursor.account = cursor.account, bill_names.account_of(cluster, bill.names)
    with _my_turn(cursor):
        if cursor.account != account_before and any(one.account for one in Payer.of(cluster).commitments()):
            store.next_version()  # so that every ledger, this one too, looks again at who draws on what
        if bill.names != names_before:  # so that they look again at which hours are whose
            LedgerCursor.objects.filter(cluster__in=namesakes + bill.namesakes()).update(price_version=-1)
        if cluster.runs_from_s and cursor.assumptions != assumptions:
            costs.set_duplicates_aside(cluster)
        periods.mark_stale(cluster, HOUR, stale)
        periods.mark_stale(cluster, RUN_RATE, [0])
        cursor.cluster_revision, cursor.latest_s = cluster.revision, cluster.latest_s
        cursor.price_version, cursor.assumptions = price_version, assumptions
        cursor.save()


def _build_periods(
    bill: ClusterBill,
    span_s: int,
    starts_s: list[int],
    agreements: Agreements,
    all_runs: RunsInSpan | None = None,
) -> None:
    """The run rate, or hours of one day."""
    cluster, cursor, day_s = bill.cluster, bill.cursor, floor(starts_s[0], DAY)
    # A day is matched to the bill as a whole, since a daily export says no more.
    if span_s == HOUR and bill.reaches(min(starts_s)) and len(starts_s) < len(hours_s := _hours_of(cluster, day_s)):
        starts_s, all_runs = list(hours_s), None
    of_day = bill.day(day_s, agreements.book, whole=len(starts_s) == len(_hours_of(cluster, day_s)) and span_s == HOUR)
    others = (
        shared_commitments.read_purchases(shared_commitments.shared_periods(cluster, span_s, starts_s))
        if agreements.commitments
        else {}
    )
    expected = shared_commitments.expected(cluster) if agreements.commitments else {}
    charges: EarlierCharges = {}
    settling = Settling(agreements, as_run_rate=span_s == RUN_RATE)

    def each_hour() -> Iterator[periods.PricedPeriod]:
        first_hour_s = floor(cluster.history.first_s, HOUR)
        for hour_s in (hour_s for hour_s in starts_s if hour_s < first_hour_s):
            yield periods.PricedPeriod(periods.Built(hour_s), {Basis.BILLED: of_day.before_snapshots(hour_s)})
        watched_s = [hour_s for hour_s in starts_s if hour_s >= first_hour_s]
        batches = [watched_s] if all_runs or not watched_s else activity.readable_together(cluster, watched_s)
        for batch in batches if watched_s else ():
            for hour in activity.in_hours(cluster, batch, all_runs=all_runs):
                yield periods.build(cluster, hour, settling, others.get(hour.hour_s, {}), expected, of_day, charges)

    if span_s == HOUR:
        built = list(periods.with_rows(each_hour()))
    elif cluster.removed:
        built = [periods.Built(0)]
    else:
        held = activity.held_for_an_hour(cluster, all_runs=all_runs)
        rate = periods.build(cluster, held, settling, others.get(0, {}), expected, of_day, charges)
        built = list(periods.with_rows([rate]))
    with _my_turn(cursor):
        if shared_commitments.take_turns(agreements) not in (None, cursor.price_version):
            raise OvertakenError("Prices or commitments changed meanwhile.")
        saved = periods.save(cluster, span_s, built)
        if span_s == HOUR:
            periods.roll_up(cluster, day_s, saved)
            if rivals := of_day.save():
                rivalling = Period.objects.filter(cluster__in=rivals, cluster__runs_from_s__lte=day_s, span_s=HOUR)
                rivalling.filter(start_s__range=(day_s, day_s + DAY - 1)).update(stale=True)
        shared_commitments.reconcile(cluster, starts_s, settling)
        if span_s == RUN_RATE and agreements.commitments:
            last_run_rate = others.get(0, {}).get(cluster.id)
            was_reporting = bool(last_run_rate and last_run_rate.bought)
            if was_reporting == cluster.removed:
                shared_commitments.reconcile_later_hours(cluster, agreements)


def _build_day(
    bill: ClusterBill, day_s: int, stale_s: list[int], agreements: Agreements, all_runs: RunsInSpan | None
) -> None:
    cluster, cursor, first_s = bill.cluster, bill.cursor, bill.cluster.history.first_s
    if day_s >= cluster.hours_from_s or day_s + DAY <= first_s:
        _build_periods(bill, HOUR, stale_s, agreements, all_runs)
    elif day_s >= cluster.runs_from_s:  # a day is summed from its hours, and retention has deleted the others
        every_s = range(max(day_s, floor(first_s, HOUR)), day_s + DAY, HOUR)
        _build_periods(bill, HOUR, sorted({*every_s, *stale_s}), agreements)
    else:
        priceable_s = stale_s if day_s >= cursor.priceable_from_s and cluster.counted_s_on(day_s) else []
        additions = late_prices.additions(cluster, priceable_s, agreements)
        with _my_turn(cursor):
            if additions:
                if shared_commitments.take_turns(agreements) not in (None, cursor.price_version):
                    raise OvertakenError("Prices or commitments changed meanwhile.")
                late_prices.save(cluster, day_s, additions)
            periods.leave_frozen(cluster, day_s)
            if additions:
                shared_commitments.reconcile(cluster, [one.built.start_s for one in additions], Settling(agreements))


def _learn(bill: ClusterBill) -> bool:
    """Whether the bill's latest days now say something else of the hours after them, which are then marked as stale."""
    cluster, cursor, before = bill.cluster, bill.cursor, bill.learned
    if not (bill.deliveries or before.from_s) or (learned := bill.learn()) == before:
        return False
    hours = Period.objects.filter(cluster=cluster, span_s=HOUR, start_s__gte=cluster.runs_from_s)
    with _my_turn(cursor):
        for from_s in filter(None, (before.from_s, learned.from_s)):
            hours.filter(start_s__gte=from_s, start_s__lt=from_s + LEARNED_FOR_S).update(stale=True)
        periods.mark_stale(cluster, RUN_RATE, [0])
        cursor.learned = msgspec.json.encode(learned).decode()
        cursor.save(update_fields=["learned"])
    return True


def _relabel(bill: ClusterBill) -> bool:
    """Whether new lines give other labels to days before the first snapshot, which are then marked as stale."""
    cluster, cursor = bill.cluster, bill.cursor
    if not bill.deliveries:
        return False
    cursor.refresh_from_db(fields=["lines_stamp"])
    if (stamp := content_id(cursor.lines_stamp, cluster.first_s)) == cursor.labelled_stamp:
        return False
    stale = [hour_s for day_s in bill_labels.mislabelled_days(cluster) for hour_s in _hours_of(cluster, day_s)]
    with _my_turn(cursor):
        periods.mark_stale(cluster, HOUR, stale)
        cursor.labelled_stamp = stamp
        cursor.save(update_fields=["labelled_stamp"])
    return bool(stale)


def _build(cluster_id: int, progress: Progress | None, since_s: int, before_s: int | None) -> None:
    # The order matters: whatever is read after the cursor is at least as new as what it records.
    known = Cluster.objects.filter(id=cluster_id).exclude(latest_s=None)
    cursor = LedgerCursor.objects.get_or_create(cluster_id=cluster_id)[0] if known.exists() else None
    if not (cursor and (cluster := known.first())):
        return  # it has no snapshot yet, or has just been deleted
    price_version = store.version()
    agreed, bill = Payer.of(cluster).agreements(), ClusterBill(cluster, cursor)
    if not _is_current(cursor, cluster, price_version):
        _take_in(bill, price_version, agreed)
    waiting = Period.objects.filter(cluster=cluster, stale=True)
    if before_s is not None:
        waiting = waiting.filter(span_s=HOUR, start_s__lt=before_s)
    stale = sorted(waiting.filter(span_s=HOUR, start_s__gte=since_s).values_list("start_s", flat=True), reverse=True)
    # One reading serves the run rate and the latest day, which is all that a catch-up builds.
    latest_s = cluster.history.latest_s
    today = [hour_s for hour_s in stale if hour_s >= floor(latest_s, DAY)]
    latest_hour_s, all_runs = floor(latest_s, HOUR), None
    if today and len(activity.readable_together(cluster, [latest_hour_s, *today])) == 1:
        all_runs = activity.read(cluster, today[-1], latest_hour_s + HOUR)
    if waiting.filter(span_s=RUN_RATE).exists():
        _build_periods(bill, RUN_RATE, [0], agreed, all_runs)
    done = 0
    for day_s, day in groupby(stale, key=lambda hour_s: floor(hour_s, DAY)):
        hours_s = list(day)
        _build_day(bill, day_s, hours_s, agreed, all_runs)
        done, all_runs = done + len(hours_s), None
        if progress:
            progress(done, len(stale))
    if len(today) < len(stale) and not waiting.filter(span_s=HOUR, start_s__lt=floor(latest_s, DAY)).exists():
        Job.objects.request(JobKind.DETAILS)
    if _learn(bill) or _relabel(bill):
        _build(cluster_id, None, since_s, before_s)


def bring_up(cluster: Cluster, progress: Progress | None = None, since_s: int = 0, before_s: int | None = None) -> None:
    """Build every stale hour from `since_s` on, a day at a time and the newest first.

    With `before_s`, later hours and the run rate are left stale.
    """
    while True:
        try:
            return _build(cluster.id, progress, since_s, before_s)
        except OvertakenError:
            continue  # the other builder got something done, so this cannot go on for ever


def bring_all_up() -> None:
    """A second round is for clusters whose share of a commitment the first one changed."""
    for _ in range(2):
        for cluster in behind():
            bring_up(cluster)
        if not Period.objects.filter(stale=True).exists():
            break
