"""Keeping the clusters' effective costs in step with each other, since they draw on the same commitments."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from django.db.models import F, QuerySet

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger.calc.amortization import NO_SETTLEMENT, HourlyPurchases, Reporting, SettledHour, Settling
from costboard.ledger.calc.formats import read_bought
from costboard.ledger.models import RUN_RATE, CommittedHour, Period
from costboard.ledger.payers import Payer
from pricing.commitments.agreements import Agreements
from pricing.models import PriceVersion


class Drawn(NamedTuple):
    """How a commitment fared in an hour, in nano-dollars."""

    available: int
    used: int
    covered: int  # what the usage that it covered costs on-demand


read_drawn = msgspec.json.Decoder(dict[int, Drawn]).decode


def read_purchases(periods: QuerySet[Period]) -> dict[int, dict[int, HourlyPurchases]]:
    """What the clusters bought, by the start of the period and then by cluster."""
    found: dict[int, dict[int, HourlyPurchases]] = defaultdict(dict)
    for start_s, cluster_id, from_s, to_s, bought in periods.values_list(
        "start_s", "cluster_id", "from_s", "to_s", "bought"
    ):
        found[start_s][cluster_id] = HourlyPurchases(from_s, to_s, read_bought(bought))
    return found


def shared_periods(cluster: Cluster, span_s: int, starts_s: Sequence[int]) -> QuerySet[Period]:
    """The periods of all the clusters that share commitments with this one, itself included."""
    return Payer.of(cluster).periods().filter(span_s=span_s, start_s__in=starts_s)


def expected(cluster: Cluster) -> dict[int, Reporting]:
    """The clusters that share commitments with this one, by id."""
    clusters = Payer.of(cluster).clusters().exclude(first_s=None)
    rows: Any = clusters.values_list("id", "name", "first_s", "latest_s", "removed", "duplicated")
    return {cluster_id: Reporting(*fields) for cluster_id, *fields in rows}


def _summary(settled: SettledHour, in_hour: dict[int, HourlyPurchases]) -> tuple[bool, int, str]:
    outcomes = settled.settlement.outcomes
    drawn = {o.commitment.id: Drawn(round(o.available), round(o.used), round(o.covered)) for o in outcomes}
    return settled.complete, sum(b.coverable_nano for b in in_hour.values()), msgspec.json.encode(drawn).decode()


def reconcile(cluster: Cluster, starts_s: Sequence[int], settling: Settling) -> None:
    """Mark as stale each cluster's period that was built on a share of the commitments that no longer holds.

    Call it in the transaction that stored the cluster's periods.
    """
    if (span_s := RUN_RATE if settling.as_run_rate else HOUR) == HOUR:
        Payer.of(cluster).committed_hours().filter(start_s__in=starts_s).delete()
    if not settling.agreements.commitments:
        return
    periods = shared_periods(cluster, span_s, starts_s)
    built_on = {
        (start_s, i): rest for start_s, i, *rest in periods.values_list("start_s", "cluster_id", "id", "portion_id")
    }
    outdated, summaries, reporting = [], [], expected(cluster)
    for start_s, in_hour in read_purchases(periods).items():
        settled = settling(start_s, in_hour, reporting)
        for cluster_id in in_hour:
            period_id, portion_id = built_on[start_s, cluster_id]
            if portion_id != (settled.by_cluster.get(cluster_id, NO_SETTLEMENT) if settled else NO_SETTLEMENT).id:
                outdated.append((True, period_id))
        if settled and settled.settlement.outcomes and span_s == HOUR:
            summaries.append((cluster.demo, start_s, *_summary(settled, in_hour)))
    bulk.update(Period, ("stale",), outdated)
    bulk.insert(CommittedHour, ("demo", "start_s", "complete", "coverable", "drawn"), summaries)


def reconcile_later_hours(cluster: Cluster, agreements: Agreements) -> None:
    """A cluster has been added, removed or brought back, so the hours after its latest wait for it, or no longer do."""
    later = Payer.of(cluster).periods().filter(span_s=HOUR, start_s__gt=cluster.history.latest_s - HOUR)
    starts_s = sorted(later.values_list("start_s", flat=True).distinct())
    for _, day in groupby(starts_s, key=lambda start_s: floor(start_s, DAY)):
        reconcile(cluster, list(day), Settling(agreements))


def take_turns(agreements: Agreements) -> int | None:
    """With commitments, builders write one at a time, and never beside a change of prices. Returns their version."""
    if not agreements.commitments:
        return None
    PriceVersion.objects.update(number=F("number"))
    return PriceVersion.objects.values_list("number", flat=True).first()
