"""Building hours, storing them, and rolling them up into days."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from clusters.models import Cluster
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, day_text, now_s
from costboard.base.warnings import WarningCode
from costboard.ledger import costs
from costboard.ledger.billing import DayBill
from costboard.ledger.calc.amortization import NO_SETTLEMENT, HourlyPurchases, Reporting, Settling, agreed_id, repriced
from costboard.ledger.calc.columns import WarningTally
from costboard.ledger.calc.formats import read_bought, write_bought
from costboard.ledger.calc.hour import Activity, PricedHour, price_hour
from costboard.ledger.calc.meter import EarlierCharges, Meter, terms
from costboard.ledger.calc.rows import NodeSheets, Rows
from costboard.ledger.calc.sheets import Sheet
from costboard.ledger.models import Basis, Period, Split
from pricing.commitments.agreements import Agreements

_PERIOD_KEY = ("cluster_id", "span_s", "start_s")
_PERIOD_VALUES = ("stale", "from_s", "to_s", "bought", "agreed_id", "portion_id", "warnings")
_MOST_KEPT_ROWS = 5000
_BATCH_SIZE = 4000  # pods, nodes and the like, over all its hours. A batch is closed once it has more

PURCHASE_FIELDS = ("start_s", "from_s", "to_s", "bought")

read_warnings = msgspec.json.Decoder(list[WarningTally]).decode


class Built(NamedTuple):
    start_s: int
    warnings: Sequence[WarningTally] = ()
    rows: Sequence[tuple[Basis, Rows]] = ()  # each with the bases that it holds for
    purchases: HourlyPurchases = HourlyPurchases(0, 0, [])
    agreed_id: int = 0
    portion_id: int = 0
    place: int = 0  # among the hours that its `rows` have


class PricedPeriod(NamedTuple):
    built: Built  # as yet without rows
    by_bases: Mapping[Basis, PricedHour]


def _batches(periods: Iterable[PricedPeriod]) -> Iterator[tuple[list[Built], list[Mapping[Basis, PricedHour]]]]:
    """Periods on the same bases, and their different hours. A steady cluster's hour is priced as the one before."""
    built: list[Built] = []
    hours: list[Mapping[Basis, PricedHour]] = []
    size = 0
    for period, by_bases in periods:
        if [by_bases] != hours[-1:]:
            if hours and (size > _BATCH_SIZE or list(by_bases) != list(hours[-1])):
                yield built, hours
                built, hours, size = [], [], 0
            hours.append(by_bases)
            size += next(iter(by_bases.values())).size
        built.append(period._replace(place=len(hours) - 1))
    if built:
        yield built, hours


def with_rows(periods: Iterable[PricedPeriod]) -> Iterator[Built]:
    """For at most a day's. Where only the nodes are steady, those are still split once."""
    last_nodes, on_nodes = None, NodeSheets(())
    for built, hours in _batches(periods):
        each = {bases: [hour[bases] for hour in hours] for bases in hours[0]}
        if (nodes := [[priced.nodes for priced in some] for some in each.values()]) != last_nodes:
            last_nodes, on_nodes = nodes, NodeSheets(each.values())
        rows = list(zip(each, on_nodes.rows(each.values()), strict=True))
        yield from (period._replace(rows=rows) for period in built)


def build(
    cluster: Cluster,
    activity: Activity,
    settling: Settling,
    others: Mapping[int, HourlyPurchases],
    expected: Mapping[int, Reporting],
    bill: DayBill,
    charges: EarlierCharges,
) -> PricedPeriod:
    """`others` is what the clusters bought in the same period, as last built."""
    agreements, as_run_rate, latest_s = settling.agreements, settling.as_run_rate, cluster.history.latest_s
    start_s = 0 if as_run_rate else activity.hour_s
    meter = Meter(agreements.book, latest_s if as_run_rate else activity.hour_s, earlier=charges)
    priced = price_hour(activity, meter)
    span = (latest_s, latest_s + 1) if as_run_rate else (activity.start_s, activity.end_s)
    purchases = HourlyPurchases(*span, meter.bought())
    settled = settling(start_s, {**others, cluster.id: purchases}, expected)
    settlement = settled.by_cluster.get(cluster.id, NO_SETTLEMENT) if settled else NO_SETTLEMENT
    is_list = not (settlement.ratios or settlement.unused or settlement.estimated)
    effective = priced if is_list else repriced(priced, settlement)
    billed = bill.repriced(activity, priced, effective)
    bases = Basis.EFFECTIVE if billed else Basis.EFFECTIVE | Basis.BILLED
    hours = {Basis.LIST | bases: priced} if is_list else {Basis.LIST: priced, bases: effective}
    hours |= {Basis.BILLED: billed} if billed else {}
    warnings = meter.warnings() + settlement.warnings
    agreed = agreed_id(agreements, cluster.id, purchases)
    return PricedPeriod(Built(start_s, warnings, (), purchases, agreed, settlement.id), hours)


def purchases_of(period: Period) -> HourlyPurchases:
    return HourlyPurchases(period.from_s, period.to_s, read_bought(period.bought))


def is_outdated(hour: Period, purchases: HourlyPurchases, agreements: Agreements) -> bool:
    """Whether a price, a commitment or a discount differs from those that the hour was built on."""
    book = agreements.book
    changed = (terms(book, b.item, book.price_or_estimate(b.item, hour.start_s)) != b.terms for b in purchases.bought)
    return any(changed) or hour.agreed_id != agreed_id(agreements, hour.cluster_id, purchases)


def sum_warnings(stored: Iterable[str]) -> list[WarningTally]:
    seconds: Counter[tuple[WarningCode, str]] = Counter()
    for text, times in Counter(stored).items():
        for tally in read_warnings(text):
            seconds[tally.code, tally.subject] += tally.seconds * times
    return [WarningTally(*key, total) for key, total in sorted(seconds.items())]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _period_row(cluster: Cluster, span_s: int, period: Built, stale: bool) -> tuple[object, ...]:
    purchased = period.purchases.from_s, period.purchases.to_s, write_bought(period.purchases.bought)
    digests = period.agreed_id, period.portion_id
    return cluster.id, span_s, period.start_s, stale, *purchased, *digests, _json(period.warnings)


def mark_stale(cluster: Cluster, span_s: int, starts_s: Iterable[int]) -> None:
    """What was built before stays, for reports and other clusters to go by meanwhile."""
    rows = (_period_row(cluster, span_s, Built(start_s), stale=True) for start_s in starts_s)
    bulk.insert(Period, _PERIOD_KEY + _PERIOD_VALUES, rows, replace=("stale",), key=_PERIOD_KEY)


def backlog() -> QuerySet[Period]:
    """Hours that wait to be built, but for the newest, which any snapshot leaves stale for a moment."""
    return Period.objects.filter(stale=True, span_s=HOUR, start_s__lt=now_s() - 2 * HOUR)


def save_periods(cluster: Cluster, span_s: int, periods: Iterable[Built]) -> None:
    stored = (_period_row(cluster, span_s, period, stale=False) for period in periods)
    bulk.insert(Period, _PERIOD_KEY + _PERIOD_VALUES, stored, replace=_PERIOD_VALUES)


def as_stored(cluster: Cluster, periods: Sequence[Built]) -> Iterator[list[tuple[Basis, Sheet, bytes]]]:
    """Each period's sheets and splits in turn. Lines and locations that are new are stored."""
    every = {id(rows): rows for period in periods for _, rows in period.rows}.values()
    line_ids = costs.line_ids(cluster, dict.fromkeys(key for rows in every for key in rows.used_lines()))
    location_ids = costs.location_ids(key for rows in every for key in rows.locations)
    for _, together in groupby(periods, key=lambda one: id(one.rows)):
        batch = list(together)
        stored = [(bases, rows.stored(line_ids, location_ids)) for bases, rows in batch[0].rows]
        yield from ([(bases, *hours[period.place]) for bases, hours in stored] for period in batch)


def save(cluster: Cluster, span_s: int, periods: Sequence[Built]) -> dict[int, Mapping[Basis, Sheet]]:
    """Returns the sheets by their start, unless they are too large to keep."""
    splits: list[tuple[object, ...]] = []
    kept: dict[int, Mapping[Basis, Sheet]] = {}

    def sheets() -> Iterator[tuple[int, dict[Basis, Sheet]]]:
        for period, stored in zip(periods, as_stored(cluster, periods), strict=True):
            which, by_bases = (cluster.id, span_s, period.start_s), {bases: sheet for bases, sheet, _ in stored}
            splits.extend((*which, int(bases), period.purchases.from_s, split) for bases, _, split in stored)
            if all(len((one.by_location or one).line_ids) < _MOST_KEPT_ROWS for one in by_bases.values()):
                kept[period.start_s] = by_bases
            yield period.start_s, by_bases

    costs.save(cluster, span_s, sheets())
    bulk.delete(Split, _PERIOD_KEY, ((cluster.id, span_s, period.start_s) for period in periods))
    bulk.insert(Split, (*_PERIOD_KEY, "basis", "from_s", "data"), splits)
    save_periods(cluster, span_s, periods)
    return kept


def _hours(cluster: Cluster, day_s: int) -> QuerySet[Period]:
    return Period.objects.filter(cluster=cluster, span_s=HOUR, start_s__in=range(day_s, day_s + DAY, HOUR))


def roll_up_warnings(cluster: Cluster, day_s: int) -> None:
    save_periods(cluster, DAY, [Built(day_s, sum_warnings(_hours(cluster, day_s).values_list("warnings", flat=True)))])


def roll_up(cluster: Cluster, day_s: int, hours: Mapping[int, Mapping[Basis, Sheet]] = {}) -> None:
    roll_up_warnings(cluster, day_s)
    costs.roll_up_hours(cluster, day_s, hours)


def leave_frozen(cluster: Cluster, day_s: int) -> None:
    """The day's stale hours have no runs to be built from. Its costs stay, as estimates that a change has missed."""
    missed = _json([WarningTally(WarningCode.FROZEN, day_text(day_s), 0)])
    if stale := list(_hours(cluster, day_s).filter(stale=True).values_list("warnings", "id")):
        costs.mark_estimated(cluster, day_s)
    bulk.update(Period, ("stale", "warnings"), ((False, _json(sum_warnings([old, missed])), i) for old, i in stale))
    roll_up_warnings(cluster, day_s)
