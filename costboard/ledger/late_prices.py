"""Pricing what a frozen day left unpriced, once its price is known.

Retention keeps the runs behind such costs. They are priced twice, as they were and with the new prices, and the day
gains the difference. Whatever had a price keeps it, and keeps its part of the commitments.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from django.db.models import Q

from clusters.history.runs import read_balancers
from clusters.kube.nodes import HYBRID
from clusters.models import BalancerRun, Cluster, NodeRun
from costboard.base.clock import DAY, HOUR, floor
from costboard.ledger import activity, costs, periods, shared_commitments
from costboard.ledger.calc.amortization import (
    NO_SETTLEMENT,
    ClusterSettlement,
    HourlyPurchases,
    SettledHour,
    agreed_id,
    pooled,
    repriced,
    settle,
)
from costboard.ledger.calc.assets import selectors_of
from costboard.ledger.calc.columns import PurchasedUsage, WarningTally
from costboard.ledger.calc.hour import Activity, PricedHour, price_hour
from costboard.ledger.calc.meter import Meter
from costboard.ledger.calc.rows import rows_of
from costboard.ledger.models import Basis, BilledDay, Cost, Period
from pricing.book import PriceBook
from pricing.commitments.agreements import Agreements, is_coverable
from pricing.items import (
    BALANCERS,
    CAPACITY_BLOCK,
    EBS_ITEMS,
    FARGATE_ITEMS,
    GP3_STORAGE,
    HYBRID_VCPU,
    SPOT,
    Item,
    Price,
    Source,
)


class Needed(NamedTuple):
    """Conditions on the rows that retention must keep. None matches a row unless something is unpriced."""

    nodes: Q
    pods: Q
    volumes: Q
    balancers: Q
    usage_hours: Q


class Addition(NamedTuple):
    built: periods.Built  # the hour as it now stands, but with only the rows that it gains
    outdated: bool  # something else has changed too, which the hour cannot follow


def _unpriced(purchases: HourlyPurchases) -> list[Item]:
    return [one.item for one in purchases.bought if one.milli_seconds and one.terms.nano is None]


def newly_priced(purchases: HourlyPurchases, book: PriceBook) -> bool:
    return any(book.price_or_estimate(item, purchases.from_s) for item in _unpriced(purchases))


def _nodes_that_buy(item: Item) -> Q | None:
    if item.name == GP3_STORAGE:  # their root disks
        return Q(region=item.region, ephemeral_bytes__gt=0, **({"zone": item.zone} if item.zone else {}))
    if item.name == HYBRID_VCPU:
        return Q(manager=HYBRID)
    if "." not in item.name:  # no instance type, so no price can ever name it
        return None
    bought_as = Q(capacity_type=item.purchase) if item.purchase in (SPOT, CAPACITY_BLOCK) else Q()
    return Q(region=item.region, instance_type=item.name, os=item.os) & bought_as


def needed(cluster: Cluster, from_s: int, before_s: int) -> Needed:
    """What is needed to price the hours between two times that still lack a price."""
    spans: dict[Item, tuple[int, int]] = {}
    hours = Period.objects.filter(cluster=cluster, span_s=HOUR, start_s__gte=from_s, start_s__lt=before_s)
    for hour in hours.filter(bought__contains="[null,").only(*periods.PURCHASE_FIELDS).order_by("start_s").iterator():
        for item in _unpriced(periods.purchases_of(hour)):
            item = item if item.at_edge else item._replace(zone="", zone_id="")
            spans[item] = spans.get(item, (hour.start_s,))[0], hour.start_s + HOUR
    nodes = pods = volumes = balancers = usage_hours = Q(pk__in=[])
    for item, (start_s, end_s) in spans.items():
        then = Q(start_s__lt=end_s) & (Q(end_s=None) | Q(end_s__gte=start_s))
        if buying := _nodes_that_buy(item):
            nodes |= then & buying
            pods |= then & Q(node_name__in=NodeRun.objects.filter(then, buying, cluster=cluster).values("name"))
            usage_hours |= Q(start_s__gte=start_s, start_s__lt=end_s)
        if item.name in FARGATE_ITEMS:
            pods |= then & Q(on_fargate=True)
        elif item.name in EBS_ITEMS:
            volumes |= then
            pods |= then & ~Q(claims="")
        elif item.name in BALANCERS:
            balancers |= (of_type := then & Q(type=item.name))
            fronted = read_balancers(BalancerRun.objects.filter(of_type, cluster=cluster))
            namespaces = {namespace for run in fronted for namespace, _ in selectors_of(run.facts)}
            pods |= then & Q(workload__namespace__in=namespaces)
    return Needed(nodes, pods, volumes, balancers, usage_hours)


def _as_charged(one: PurchasedUsage) -> Price | None:
    if one.terms.nano is None or one.terms.source is None:
        return None
    return Price(one.item, one.terms.nano, one.terms.starter_s or 0, Source(one.terms.source))


def _what_differs(before: PricedHour, after: PricedHour) -> tuple[PricedHour, PricedHour]:
    """The rest had a price all along, and retention may have deleted some of its pods."""
    old_parts: dict[str, Any] = {}
    new_parts: dict[str, Any] = {}
    for kind in ("nodes", "fargate", "fees", "assets"):
        pairs = [(old, new) for old, new in zip(getattr(before, kind), getattr(after, kind), strict=True) if old != new]
        old_parts[kind], new_parts[kind] = [old for old, _ in pairs], [new for _, new in pairs]
    return before._replace(**old_parts), after._replace(**new_parts)


def _bought(stored: Sequence[PurchasedUsage], before: Meter, after: Meter) -> list[PurchasedUsage]:
    kept, counted = {one.item: one for one in stored}, {one.item: one.milli_seconds for one in before.bought()}
    for one in after.bought():
        old = kept.get(one.item, one._replace(milli_seconds=0))
        amount = old.milli_seconds + one.milli_seconds - counted.get(one.item, 0)
        kept[one.item] = PurchasedUsage(one.item, amount, one.terms if old.terms.nano is None else old.terms)
    return [kept[item] for item in sorted(kept)]


def _revised_warnings(stored: Iterable[WarningTally], before: Meter, after: Meter) -> list[WarningTally]:
    old, new = ({(c.code, c.subject): c.seconds for c in meter.warnings()} for meter in (before, after))
    seconds = Counter({(c.code, c.subject): c.seconds for c in stored})
    seconds.update(new)
    seconds.subtract(old)
    return [
        WarningTally(*key, total) for key, total in sorted(seconds.items()) if total > 0 or key in new or key not in old
    ]


def _compute_cost(purchased: Mapping[int, HourlyPurchases], settled: SettledHour | None) -> tuple[Fraction, Fraction]:
    """Of all that a commitment could cover: at list prices, and effective."""
    ratios = settled.settlement.ratios() if settled else {}
    listed = {item: use.hours * use.on_demand for item, use in pooled(purchased).items()}
    return sum(listed.values(), Fraction()), sum((n * ratios.get(item, 1) for item, n in listed.items()), Fraction())


def _addition(cluster: Cluster, hour: Period, in_hour: Activity, agreements: Agreements) -> Addition:
    old = periods.purchases_of(hour)
    charged = {one.item: _as_charged(one) for one in old.bought}
    before = Meter(agreements.book, hour.start_s, charged)
    after = Meter(agreements.book, hour.start_s, {item: price for item, price in charged.items() if price})
    was, now = _what_differs(price_hour(in_hour, before), price_hour(in_hour, after))
    new = old._replace(bought=_bought(old.bought, before, after))

    others = shared_commitments.read_purchases(shared_commitments.shared_periods(cluster, HOUR, [hour.start_s]))[
        hour.start_s
    ]
    expected, sides = shared_commitments.expected(cluster), []
    for purchases in (old, new):
        settled = settle(agreements, purchased := {**others, cluster.id: purchases}, expected)
        by_cluster = settled.by_cluster if settled else {}
        unused = sum(settlement.unused for settlement in by_cluster.values())
        sides.append((*_compute_cost(purchased, settled), unused, by_cluster.get(cluster.id, NO_SETTLEMENT)))
    (listed_before, paid_before, unused_before, old_settlement), (listed, paid, unused, settlement) = sides
    # The newly priced compute pays what it adds to the hour's bill.
    ratios = {item: agreements.net(item, hour.start_s) for item, _, _ in new.priced}
    if listed > listed_before:
        marginal = (paid - paid_before) / (listed - listed_before)
        ratios |= {item: marginal for item in ratios if is_coverable(item) and not charged.get(item)}
    gained = ClusterSettlement(ratios, unused - unused_before, [], settlement.estimated)
    # Where the bill has been matched, it has priced these already.
    is_billed = BilledDay.objects.filter(cluster=cluster, start_s=floor(hour.start_s, DAY), until_s__gt=0).exists()
    bases = Basis.EFFECTIVE if is_billed else Basis.EFFECTIVE | Basis.BILLED
    rows = [
        (Basis.LIST, rows_of(now)),
        (Basis.LIST, rows_of(was).negated()),
        (bases, rows_of(repriced(now, gained))),
        (bases, rows_of(repriced(was, gained._replace(unused=0))).negated()),
    ]
    warnings = _revised_warnings(periods.read_warnings(hour.warnings), before, after)
    warnings += [tally for tally in settlement.warnings if tally not in warnings]
    built = periods.Built(hour.start_s, warnings, rows, new, agreed_id(agreements, cluster.id, new), settlement.id)
    priced_all_along = old._replace(bought=[one for one in old.bought if charged[one.item]])
    outdated = periods.is_outdated(hour, priced_all_along, agreements) or hour.portion_id != old_settlement.id
    return Addition(built, outdated)


def additions(cluster: Cluster, hours_s: Sequence[int], agreements: Agreements) -> list[Addition]:
    """For those of a frozen day's hours that have gained a price."""
    stored = Period.objects.filter(cluster=cluster, span_s=HOUR, start_s__in=hours_s).order_by("start_s")
    if not (hours := [hour for hour in stored if newly_priced(periods.purchases_of(hour), agreements.book)]):
        return []
    in_hour = activity.in_hours(cluster, [hour.start_s for hour in hours])
    return [_addition(cluster, hour, one, agreements) for hour, one in zip(hours, in_hour, strict=True)]


def save(cluster: Cluster, day_s: int, found: Sequence[Addition]) -> None:
    built = [one.built for one in found]
    parts = costs.with_bases(Cost.objects.filter(cluster=cluster, span_s=DAY, start_s=day_s))
    parts += [(bases, sheet) for stored in periods.as_stored(cluster, built) for bases, sheet, _ in stored]
    costs.save(cluster, DAY, [(day_s, costs.add_by_basis(parts))])
    costs.roll_up_days(cluster, day_s)
    periods.save_periods(cluster, HOUR, built)
    periods.mark_stale(cluster, HOUR, [one.built.start_s for one in found if one.outdated])
