"""AWS's worked examples of how Savings Plans and Reserved Instances apply."""

from fractions import Fraction

import pytest

from costboard.base.money import NANO, to_nano
from pricing import shapes
from pricing.book import PriceBook
from pricing.commitments.agreements import Agreements
from pricing.commitments.commitment import Commitment, size_factor
from pricing.commitments.engine import ItemUsage
from pricing.items import Item, Price, Source

R5, WINDOWS = Item("us-east-1", "r5.4xlarge"), Item("us-east-1", "m5.24xlarge", "windows")
VCPU, GB = Item("us-west-1", "fargate-vcpu"), Item("us-west-1", "fargate-gb")
# Quantity, then the on-demand, Compute and EC2 Instance rates.
EXAMPLE = {
    R5: (4, "1.00", "0.70", "0.60"),
    VCPU: (400, "0.04", "0.03", None),
    GB: (1600, "0.004", "0.003", None),
    WINDOWS: (1, "10.00", "8.20", "7.80"),
    Item("us-east-2", "lambda-gb-seconds"): (1_500_000, "0.000015", "0.00001275", None),
    Item("us-east-2", "lambda-requests"): (1, "0.20", "0.20", None),
}
USES = {item: ItemUsage(Fraction(row[0]), to_nano(row[1])) for item, row in EXAMPLE.items()}
RATES = [
    Price(item._replace(purchase=f"{kind}-1y-no-upfront"), to_nano(usd), 0, Source.IMPORTED)
    for item, row in EXAMPLE.items()
    for kind, usd in zip(("compute-sp", "ec2-instance-sp"), row[2:], strict=True)
    if usd
]


def plan(usd, kind="compute-sp", **more):
    return Commitment(kind, "1y", "no-upfront", 0, 3600, to_nano(usd), **more)


def reservation(instance_type, count=1, usd="1", **more):
    return plan(usd, "standard-ri", region="us-east-1", instance_type=instance_type, count=count, **more)


def settle(commitments, uses=USES):
    return Agreements(PriceBook.of(RATES, shapes.shipped()), commitments).settle(uses, 0, 3600)


@pytest.mark.parametrize(
    ("commitments", "used", "on_demand_left"),
    [
        ([], [], "59.10"),
        ([plan("50")], ["47.125"], "0"),
        ([plan("2")], ["2"], Fraction("59.10") - Fraction(20, 7)),  # 2.857 of the r5, which leaves $56.24
        ([plan("19.60")], ["19.60"], "32.70"),
        ([plan("18.20"), reservation("r5.4xlarge", 2)], ["18.20", "1"], "32.70"),
        ([plan("16.80"), plan("3", "ec2-instance-sp", region="us-east-1", family="r5")], ["16.80", "2.40"], "32.70"),
    ],
)
def test_aws_savings_plans_scenarios(commitments, used, on_demand_left):
    settlement = settle(commitments)
    assert [outcome.used / NANO for outcome in settlement.outcomes] == list(map(Fraction, used))
    effective = sum(use.hours * use.on_demand * settlement.ratios().get(item, 1) for item, use in USES.items())
    assert effective / NANO == Fraction(on_demand_left) + sum(map(Fraction, used))


def test_of_equal_discounts_the_lower_rate_is_covered_first():
    assert settle([plan("7.60")]).ratios() == {R5: Fraction("0.7"), GB: Fraction("0.75")}


def covered(held, **running):
    """The part of each type's hours that a nearly free reservation covers."""
    uses = {
        Item("us-east-1", name.replace("_", "."), zone="us-east-1a"): ItemUsage(Fraction(n), NANO)
        for name, n in running.items()
    }
    ratios = settle([held._replace(hourly_nano=1)], uses).ratios()
    return [round(float(1 - ratios.get(item, 1)), 6) for item in uses]


def test_aws_reserved_instance_examples():
    assert covered(reservation("t2.medium"), t2_small=2) == [1]
    assert covered(reservation("t2.medium"), t2_large=1) == [0.5]
    assert covered(reservation("m3.2xlarge"), m3_xlarge=2, m3_large=2) == [0.5, 1]


def test_only_a_regional_linux_reservation_of_most_families_is_flexible():
    assert covered(reservation("m5.xlarge", zone="us-east-1a"), m5_large=1, m5_xlarge=2) == [0, 0.5]
    assert covered(reservation("m5.xlarge", zone="us-east-1b"), m5_xlarge=1) == [0]
    assert covered(reservation("m5.xlarge", os="windows"), m5_xlarge=1) == [0]
    assert covered(reservation("g5.2xlarge"), g5_xlarge=1) == [0]
    assert covered(reservation("m5.xlarge"), m5a_large=1) == [0]


def test_metal_counts_as_its_familys_equivalent_size():
    expected = {
        "z1d.metal": 96,
        "i3.metal": 128,
        "c6g.metal": 128,
        "c5n.metal": 144,
        "m5.metal": 192,
        "m7i.metal-24xl": 192,
    }
    assert {name: size_factor(name, shapes.shipped()) for name in expected} == expected


@pytest.mark.parametrize(
    ("terms", "ratio"),
    [
        ([(1800, 3600)], "0.85"),
        ([(1800, 3600), (1800, 3600)], "0.85"),  # the first half stays on-demand, however much is bought after it
        ([(0, 900), (0, 1800)], "0.85"),
        ([(0, 1800), (1800, 3600)], "0.7"),
    ],
)
def test_plans_cover_only_the_part_of_an_hour_that_lies_in_their_terms(terms, ratio):
    plans = [plan("50")._replace(start_s=start_s, end_s=end_s) for start_s, end_s in terms]
    assert settle(plans, {R5: USES[R5]}).ratios() == {R5: Fraction(ratio)}


def test_a_commitment_that_is_asked_about_in_passing_gets_its_own_rate():
    agreed = Agreements(PriceBook.of([], {}), [])
    rates = [agreed.claim(plan("1", flat_discount_ppm=n * 100_000), R5, 100).rate for n in (1, 2, 3, 4)]
    assert rates == [90, 80, 70, 60]
