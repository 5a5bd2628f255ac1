from fractions import Fraction
from random import Random

import pytest

from costboard.advice.purchasing.cheapest_commitment import UsageReplay
from pricing.book import PriceBook
from pricing.commitments.agreements import Agreements
from pricing.commitments.commitment import Commitment, Discount
from pricing.commitments.engine import AccountItem, ItemUsage
from pricing.items import Item, Price, Source
from tests.support.examples import seeds

HOUR, CENT, USD = 3600, 10**7, 10**9
ITEMS = [Item("us-east-1", name) for name in ("m5.large", "m5.xlarge", "c5.large", "fargate-vcpu")]
OFFER = Commitment("compute-sp", "3y", "no-upfront", 0, HOUR, 0)


def random_case(seed):
    """Each kind of plan ranks the items differently, so that they take usage from each other."""
    luck = Random(seed)
    rates = {item: luck.randint(4, 20) * CENT for item in ITEMS}
    possible = [
        Commitment("compute-sp", "1y", "no-upfront", 0, HOUR, luck.randint(1, 40) * CENT, share_ppm=750_000),
        Commitment("compute-sp", "1y", "all-upfront", 0, HOUR, luck.randint(1, 20) * CENT, flat_discount_ppm=300_000),
        Commitment("ec2-instance-sp", "1y", "no-upfront", 0, HOUR, luck.randint(1, 20) * CENT, "us-east-1", "m5"),
        Commitment("standard-ri", "1y", "no-upfront", 0, HOUR, 5 * CENT, "us-east-1", instance_type="m5.large"),
        Commitment("compute-sp", "1y", "no-upfront", -HOUR, 0, 99 * CENT),  # expired
    ]
    prices = [
        Price(item._replace(purchase=plan.purchase), rates[item] * luck.randint(35, 90) // 100, 0, Source.IMPORTED)
        for plan in (OFFER, possible[0], possible[2])
        for item in ITEMS
        if item == ITEMS[0] or luck.random() < 0.9
    ]
    discounts = [
        Discount(service, luck.randint(1, 30) * 10**4) for service in ("ec2", "fargate") if luck.random() < 0.3
    ]
    used = {item: [luck.randint(0, 16) / 4 for _ in range(6)] for item in ITEMS}
    held = [one for one in possible if luck.random() < 0.5]
    return Agreements(PriceBook.of(prices, {}), held, discounts), used, rates


def settled_cost(agreed, used, rates, hourly, usage=1):
    """By the ledger's own exact arithmetic, with every commitment paid in full."""
    plans = [one._replace(for_clusters=True) for one in (*agreed.commitments, OFFER._replace(hourly_nano=hourly))]
    agreed, total = Agreements(agreed.book, plans, agreed.discounts), 0
    for amounts in zip(*used.values(), strict=True):
        uses = {
            item: ItemUsage(Fraction(amount) * usage, rates[item]) for item, amount in zip(used, amounts, strict=True)
        }
        settled = agreed.settle(uses, 0, HOUR)
        total += sum(use.hours * use.on_demand * settled.ratios().get(item, 1) for item, use in uses.items())
        total += sum(o.available - o.used for o in settled.outcomes) * agreed.net(ITEMS[0], 0)
    return total


@pytest.mark.parametrize("seed", seeds(12))
def test_the_advised_commitment_equals_a_brute_force_search(seed):
    agreed, used, rates = random_case(seed)
    dearest_hour = max(sum(rates[item] * used[item][hour] for item in ITEMS) for hour in range(6))
    costs = {hourly: settled_cost(agreed, used, rates, hourly) for hourly in range(0, int(dearest_hour), CENT)}
    replay = UsageReplay(agreed, OFFER, {AccountItem("", item): hours for item, hours in used.items()}, rates)
    best = replay.best()
    assert best == min(costs, key=costs.get)
    assert all(abs(replay.cost(hourly) - cost) <= 6 for hourly, cost in costs.items())
    halved = [settled_cost(agreed, used, rates, hourly, Fraction(1, 2)) for hourly in (0, best)]
    assert abs(replay.saving(best, 50) - (halved[0] - halved[1])) <= 12


def one_type(instances, percent_off):
    offer = OFFER._replace(flat_discount_ppm=percent_off * 10**4)
    return UsageReplay(
        Agreements(PriceBook.of([], {}), []), offer, {AccountItem("", ITEMS[0]): instances}, {ITEMS[0]: USD}
    )


def test_steady_usage_is_covered_whole_and_breaks_even_when_it_falls_by_the_discount():
    replay = one_type([10] * 4, 30)
    assert (replay.best(), replay.saving(7 * USD), replay.break_even(7 * USD)) == (7 * USD, 12 * USD, 30)


@pytest.mark.parametrize(("busy_hours", "usd"), [(4, 0), (5, 0), (6, 5)])
def test_usage_is_worth_a_plan_at_half_price_only_if_it_runs_over_half_the_time(busy_hours, usd):
    assert one_type([10] * busy_hours + [0] * (10 - busy_hours), 50).best() == usd * USD


def test_a_large_estate_is_advised_in_coarser_steps():
    assert one_type([4004] * 3, 30).best() == 2803 * USD  # $2,802.80 would cover it exactly
