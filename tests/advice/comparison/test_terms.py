"""Commitments, discounts, spot and new plans. An m5.xlarge is $0.192 on-demand and $0.12 under a plan, and its disk
$0.002. A pod of 1 vCPU and 4 GiB is $0.062705 on Fargate, and four fifths of that under a plan."""

import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from clusters.models import Cluster
from costboard.advice.comparison import stored
from costboard.advice.comparison.commitments import CommitmentPricer
from costboard.advice.comparison.history import Drawing, Span
from costboard.advice.comparison.report import read, team_saving
from costboard.advice.comparison.result import Exposed
from costboard.advice.comparison.totals import cheapest_commitment
from costboard.ledger.calc.amortization import HourlyPurchases
from costboard.ledger.payers import REAL
from pricing.commitments.commitment import Discount
from pricing.commitments.engine import ItemUsage
from pricing.commitments.store import save_discount
from pricing.items import Item
from tests.support.comparing import (
    GB,
    NODE,
    SPOT,
    VCPU,
    commit,
    compare,
    history,
    job,
    near,
    on_fargate,
    question,
    replicas,
    workload,
)
from tests.support.objects import HOUR, NO_PODS, T0, costs, node, set_price

POD, DISK, PLANNED, FIFTH = VCPU + 5 * GB, Decimal("0.002"), Decimal("0.12"), Decimal("0.2")
PLAN = "compute-sp-1y-no-upfront"
RESERVED = {"region": "us-east-1", "instance_type": "m5.xlarge", "count": 2, "for_clusters": True}


def plan_rates(fargate=True):
    set_price("m5.xlarge", PLANNED, purchase=PLAN)
    for name, usd in (("fargate-vcpu", VCPU), ("fargate-gb", GB)) if fargate else ():
        set_price(name, usd * (1 - FIFTH), purchase=PLAN)


def spread(nodes, pods, **options):
    """One pod to a node, where two would fit."""
    labels = {"team": "shop"}
    history(*(node(f"node-{i}") for i in range(nodes)), *replicas("web", pods, "node-{}", labels=labels), **options)


def hourly(scenario, **expected):
    """Whether the way's cost and the parts of its change are these for an hour. Parts not named are nothing."""
    found = {name: Decimal(scenario["change"][name]) / 24 for name in scenario["change"] if name != "total"}
    found["cost"] = Decimal(scenario["cost"]) / 24
    assert {name: round(usd, 7) for name, usd in found.items() if round(usd, 7)} == expected
    return True


@pytest.mark.parametrize("basis", ["effective", "list"])
def test_today_is_the_report_on_the_same_basis(basis):
    plan_rates()
    history(node("node-0"), node("node-1"), *replicas("web", 2, "node-{}"), *on_fargate("api", 1))
    save_discount(Discount("ec2", 100_000))
    commit("0.5", for_clusters=True)
    rows = costs(basis=basis)["rows"]
    reported = sum(Decimal(row["total"]) for row in rows if row["type"] != "overhead")
    result = compare(basis=basis)
    assert Decimal(result["today"]["cost"]) == reported + 2 * DISK * 24
    assert near(result["monthly_control_plane"], 73)
    assert near(result["repacked"]["change"]["total"], 0)
    covered = 2 * PLANNED * Decimal("0.9") + POD * (1 - FIFTH)
    assert near(reported / 24, covered if basis == "effective" else 2 * Decimal("0.192") + POD)


def test_a_plan_that_stays_used_up_lets_packing_save_the_on_demand_rate():
    plan_rates()
    spread(4, 4)
    commit("0.12")  # one node's worth
    result = compare()
    assert result["basis"] == "effective"
    assert hourly(result["ec2"], cost=PLANNED + DISK + NODE, packing=-2 * NODE)
    # The plan goes on to cover $0.15 of Fargate.
    assert hourly(
        result["fargate"],
        cost=PLANNED + 4 * POD - Decimal("0.15"),
        packing=-2 * NODE,
        platform=4 * POD - 2 * NODE,
        commitments=Decimal("0.072") - Decimal("0.03"),
    )
    assert any("was used up" in note for note in result["notes"])


def test_nodes_that_a_plan_pays_for_are_no_saving_when_they_go():
    plan_rates()
    spread(4, 4)
    commit("0.48", for_clusters=True)
    result = compare()
    assert hourly(result["ec2"], cost=4 * PLANNED + 2 * DISK, packing=-2 * NODE, commitments=2 * Decimal("0.192"))
    assert near(result["ec2"]["monthly_stranded"], 2 * PLANNED * 730)
    assert "little to gain" in result["verdict"]
    assert "no saving" in result["verdict"]
    assert compare(basis="list")["ec2"]["monthly_stranded"] == "0"


@pytest.mark.parametrize(
    ("kind", "fields"), [("standard-ri", RESERVED), ("ec2-instance-sp", {"region": "us-east-1", "family": "m5"})]
)
def test_moving_to_fargate_strands_what_covers_only_instances(kind, fields):
    set_price("m5.xlarge", PLANNED, purchase="ec2-instance-sp-1y-no-upfront")
    spread(2, 2)
    commit("0.24", kind, **fields)
    result = compare()
    assert near(result["fargate"]["cost"], (2 * POD + 2 * PLANNED) * 24)
    assert (result["advised"], compare(basis="list")["advised"]) == ("ec2", "fargate")
    web = workload(result, "web")
    moved = web["if_moved_alone"]["to_fargate"]
    assert near(moved["monthly_change"], (2 * POD - 2 * DISK) * 730)
    assert "$175.20 of commitments unused" in moved["message"]
    assert web["choice"] == "ec2"


@pytest.mark.parametrize("zone", ["", "us-east-1a"])
def test_plans_keep_to_the_types_that_are_reserved(zone):
    set_price("m6a.xlarge", "0.17")
    spread(2, 2)
    commit("0.24", "standard-ri", zone=zone, **RESERVED)
    on_effective, on_list = (compare(instance_types="m5.xlarge,m6a.xlarge", basis=b) for b in ("effective", "list"))
    assert hourly(on_effective["ec2"], cost=2 * (PLANNED + DISK))
    assert on_list["ec2"]["nodes_at_peak"] == [{"instance_type": "m6a.xlarge", "count": 2}]


@pytest.mark.parametrize(("known", "added"), [(True, DISK), (False, DISK + PLANNED)])
def test_more_use_is_free_only_where_commitment_is_known_to_be_unused(known, added):
    plan_rates()
    spread(1, 1)
    commit("1", for_clusters=known)
    result = compare()  # which keeps two nodes
    assert near(result["ec2"]["change"]["total"], added * 24)
    assert any("adds nothing to the bill" in note for note in result["notes"]) == known


def test_commitment_that_one_cluster_frees_goes_to_the_others():
    plan_rates()
    spread(4, 4)
    spread(4, 4, cluster="other")
    commit("0.48")  # four of the eight nodes, and then four of six
    result = compare()
    assert near(result["today"]["cost"], (2 * PLANNED + 2 * Decimal("0.192") + 4 * DISK) * 24)
    assert near(result["ec2"]["cost"], ((4 * PLANNED + 2 * Decimal("0.192")) / 3 + 2 * DISK) * 24)
    whole = Decimal(result["ec2"]["monthly_change"]["total"]) + Decimal(result["ec2"]["monthly_other_clusters"])
    assert near(whole, -2 * NODE * 730)
    assert "Other clusters would pay" in result["verdict"]


def test_another_clusters_history_overtakes_a_stored_answer():
    plan_rates()
    spread(2, 2)
    commit("0.24")
    assert near(compare()["ec2"]["cost"], 2 * (PLANNED + DISK) * 24)
    spread(2, 2, cluster="other")
    assert read(Cluster.objects.get(name="prod"), question())[0].outdated
    assert near(compare()["ec2"]["cost"], (PLANNED + DISK + NODE) * 24)


def test_spot_is_never_covered_and_leaving_it_is_a_change_of_terms():
    plan_rates()
    set_price("m5.xlarge", "0.048", purchase="spot")
    history(node("node-0", labels=SPOT), node("node-1", labels=SPOT), *replicas("web", 2, "node-{}"))
    lost = 2 * Decimal("0.144")
    assert hourly(compare()["fargate"], cost=2 * POD, platform=2 * POD - 2 * NODE, terms=lost)
    assert hourly(compare(purchase="on-demand")["ec2"], cost=2 * NODE, terms=lost)
    commit("1")
    assert hourly(compare()["ec2"], cost=Decimal("0.1"))


def test_spot_takes_the_mean_of_the_zones_and_leaves_fargate_alone():
    for zone, usd in (("us-east-1a", "0.04"), ("us-east-1b", "0.08")):
        set_price("m5.xlarge", usd, purchase="spot", zone=zone)
    spread(4, 4)
    result = compare(purchase="spot")
    assert hourly(result["ec2"], cost=2 * Decimal("0.062"), packing=-2 * NODE, terms=-2 * Decimal("0.132"))
    assert hourly(result["fargate"], cost=4 * POD, packing=-2 * NODE, platform=4 * POD - 2 * NODE)
    assert result["workloads"][0]["if_moved_alone"] == compare()["workloads"][0]["if_moved_alone"]


def test_a_new_plan_prices_both_sides():
    plan_rates()
    spread(4, 4)
    result = compare(purchase="1y")
    assert hourly(result["ec2"], cost=2 * (PLANNED + DISK), packing=-2 * NODE, terms=-2 * Decimal("0.072"))
    assert near(result["fargate"]["cost"], 4 * POD * (1 - FIFTH) * 24)
    assert near(result["ec2"]["new_plan_hourly"], "0.24")
    for side in ("fargate", "ec2"):
        assert near(result["workloads"][0][side]["monthly_cost"], result[side]["monthly_cost"])
    commit("0.12")
    assert near(compare(purchase="1y")["ec2"]["new_plan_hourly"], "0.12")


@pytest.mark.parametrize(("hours", "cost"), [(2, 2 * POD), (22, 24 * POD * (1 - FIFTH))])
def test_a_new_plan_is_owed_every_hour_so_a_short_job_gets_none(hours, cost):
    plan_rates()
    history(node(), NO_PODS, later=[job("report", HOUR, hours * HOUR)])
    assert near(compare(purchase="1y")["fargate"]["cost"], cost)


def test_beside_a_new_plan_other_clusters_keep_their_part_of_the_old_one():
    plan_rates()
    spread(4, 4)
    spread(4, 4, cluster="other")
    commit("0.24")  # a node's worth for each
    result = compare(purchase="1y")
    assert (result["fargate"]["monthly_other_clusters"], result["ec2"]["monthly_other_clusters"]) == ("0", "0")
    assert near(result["ec2"]["new_plan_hourly"], PLANNED)
    assert near(result["fargate"]["new_plan_hourly"], 4 * POD * (1 - FIFTH) - PLANNED)


def test_a_missing_rate_makes_its_side_unknown_or_is_named():
    plan_rates(fargate=False)
    spread(2, 2)
    result = compare(purchase="1y")
    assert (result["fargate"]["cost"], result["workloads"][0]["choice"]) == (None, "unknown")
    assert "Savings Plan rate is known for Fargate" in result["warnings"][0]
    for purchase in ("3y", "spot"):
        result = compare(purchase=purchase)
        assert (result["ec2"]["cost"], result["workloads"][0]["ec2"]["monthly_cost"]) == (None, None)
    commit("0.1")
    result = compare()
    assert near(result["fargate"]["cost"], 2 * POD * 24)
    assert "No Savings Plan rate is known for Fargate" in result["warnings"][0]


def test_a_type_without_a_spot_price_is_named_and_left_on_demand():
    set_price("c5.large", "0.03", purchase="spot")
    spread(2, 2)
    result = compare(purchase="spot")
    assert hourly(result["ec2"], cost=2 * NODE)
    assert "No spot price is known for m5.xlarge" in result["warnings"][0]


def test_a_run_rate_takes_the_commitments_of_its_moment():
    plan_rates()
    spread(2, 2, seconds=60)
    commit("0.12")
    result = compare()
    assert near(result["today"]["monthly_cost"], (PLANNED + DISK + NODE) * 730)
    assert near(result["ec2"]["monthly_change"]["total"], 0)


def test_a_teams_saving_leaves_out_what_stays_owed():
    plan_rates()
    spread(4, 4)
    assert (team_saving("shop").monthly, team_saving("shop").pending) == (None, True)
    prod = Cluster.objects.get()
    stored.refresh(prod)
    assert team_saving("shop").monthly >= (4 * NODE - 4 * POD) * 730 * 10**9 - 1000
    commit("0.48", for_clusters=True, flat_discount_ppm=375_000)
    stored.refresh(prod)
    assert (team_saving("shop").monthly, team_saving("other").monthly) == (0, None)


def test_the_meter_agrees_with_the_ledgers_settlement():
    plan_rates()
    set_price("m5.large", "0.096")
    (
        commit("0.2"),
        commit("0.07", flat_discount_ppm=300_000, share_ppm=500_000),
        commit("0.2", "standard-ri", **RESERVED),
    )
    commit("0.3", start=1800), commit("0.3", start=1800, end=3000)
    save_discount(Discount("fargate", 50_000))
    set_price("m5.large", "0.07", purchase=PLAN)
    agreed, chance = REAL.agreements(), random.Random(1)
    meter = CommitmentPricer(agreed, Span(T0, T0 + HOUR), T0, Drawing({T0: [HourlyPurchases(T0, T0 + HOUR, [])]}))
    items = [Item("us-east-1", name) for name in ("m5.xlarge", "m5.large", "fargate-vcpu", "fargate-gb")]
    for _ in range(50):
        uses = {
            item: ItemUsage(Fraction(chance.randrange(1, 40), 10), agreed.book.price(item, T0).nano) for item in items
        }
        exact = agreed.settle(uses, T0, T0 + HOUR)
        found = meter.settle({item: np.array([float(use.hours * use.on_demand)]) for item, use in uses.items()})
        assert [found.ratios["", item][0] for item in items] == pytest.approx([exact.ratios().get(i, 1) for i in items])
        assert found.unused[:, 0] == pytest.approx([o.available - o.used for o in exact.outcomes], abs=1)


def test_the_new_plans_size_equals_a_brute_force_search():
    chance = random.Random(2)
    for _ in range(30):
        sizes = [[chance.randrange(1, 9) for _ in range(chance.randrange(3))] for _ in range(8)]
        hours = {h: [Exposed(n * (20 - 7 * t), n * 10, False) for t, n in enumerate(s)] for h, s in enumerate(sizes)}

        def cost(amount, hours=hours):
            paid = amount * len(hours)
            for tiers in hours.values():
                left = amount
                for tier in tiers:
                    paid += tier.on_demand * Fraction(max(0, tier.planned - left), tier.planned)
                    left = max(0, left - tier.planned)
            return paid

        assert cost(cheapest_commitment(hours, dict.fromkeys(hours, HOUR))) == min(map(cost, range(170)))
