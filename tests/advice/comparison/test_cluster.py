from decimal import Decimal

import pytest

from clusters.models import Cluster
from costboard.advice.comparison import planned_nodes
from costboard.advice.comparison.compute import compute
from costboard.advice.comparison.result import total
from costboard.advice.tables import ReplayedDay
from costboard.base.errors import UserError
from tests.support.comparing import (
    AS_IT_RAN,
    GB,
    NODE,
    SPOT,
    VCPU,
    compare,
    history,
    job,
    near,
    on_fargate,
    question,
    replicas,
)
from tests.support.objects import DAY, HOUR, MINUTE, NO_PODS, costs, fargate_node, node, pod, set_price, snapshot

CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def test_200_steady_small_replicas_belong_on_ec2():
    history(*on_fargate("web", 200, cpu="100m", memory="200Mi"))
    result = compare()
    fargate = 200 * (VCPU / 4 + GB / 2) * 24
    assert Decimal(result["today"]["cost"]) == Decimal(result["fargate"]["cost"]) == fargate
    assert Decimal(result["ec2"]["cost"]) == 7 * NODE * 24  # 33 pods to a node
    assert Decimal(result["ec2"]["change"]["platform"]) == 7 * NODE * 24 - fargate
    assert result["ec2"]["change"]["packing"] == "0"
    assert (result["advised"], result["workloads"][0]["choice"]) == ("ec2", "ec2")


def test_a_nightly_ten_minute_job_on_an_idle_node_belongs_on_fargate():
    history(node(), NO_PODS, later=[job("report", 2 * HOUR, 600)])
    result = compare()
    assert Decimal(result["today"]["cost"]) == NODE * 24
    assert near(result["fargate"]["cost"], (VCPU + 5 * GB) / 6)
    assert result["advised"] == "fargate"
    (report,) = result["workloads"]
    assert (report["choice"], report["best_split"]) == ("fargate", "fargate")
    assert near(report["if_moved_alone"]["to_fargate"]["saved"], NODE * 730)


def test_packing_is_kept_apart_from_platform():
    history(*(node(f"node-{i}") for i in range(4)), *replicas("web", 4, "node-{}"))
    result = compare()  # two pods of 4 GiB to a node
    assert Decimal(result["repacked"]["cost"]) == 2 * NODE * 24
    change = {name: Decimal(amount) for name, amount in result["fargate"]["change"].items()}
    assert change["packing"] == -2 * NODE * 24
    assert change["platform"] == (4 * (VCPU + 5 * GB) - 2 * NODE) * 24
    assert change["total"] == change["packing"] + change["platform"]


def test_root_disks_do_not_make_the_same_nodes_look_dearer():
    history(node("node-0"), node("node-1"), *replicas("web", 2, "node-{}"))
    result = compare()
    assert result["ec2"]["change"]["total"] == "0"
    assert near(result["monthly_root_disks"], Decimal("0.073") * 20 * 2)


def test_pods_on_spot_are_planned_on_spot():
    set_price("m5.xlarge", "0.048", purchase="spot")
    history(node("node-0"), node("node-1", labels=SPOT), *replicas("web", 2, "node-{}"))
    result = compare()
    assert Decimal(result["ec2"]["cost"]) == (NODE + Decimal("0.05")) * 24
    assert result["ec2"]["change"]["packing"] == "0"
    assert near(result["monthly_spot_discount"], Decimal("0.144") * 730)


def test_planned_nodes_pay_auto_modes_fee_where_todays_do():
    labels = {"eks.amazonaws.com/compute-type": "auto", "eks.amazonaws.com/nodegroup": None}
    history(node("node-0", labels=labels), node("node-1", labels=labels), *replicas("web", 2, "node-{}"))
    assert Decimal(compare()["ec2"]["cost"]) == 2 * (NODE + Decimal("0.192") * Decimal("0.12")) * 24


def test_nodes_are_kept_for_a_peak_and_ten_minutes_after():
    burst = [job("burst", 2 * HOUR + i, 300 - i, cpu="3") for i in range(3)]
    history(node(), NO_PODS, later=burst)
    assert near(compare(min_nodes=0)["ec2"]["cost"], 3 * NODE * 15 / 60)


def test_jobs_that_take_turns_share_one_node():
    history(node(), NO_PODS, later=[job(f"step{i}", 2 * HOUR + i * MINUTE, MINUTE, cpu="3") for i in range(10)])
    assert near(compare(min_nodes=0)["ec2"]["cost"], NODE * 20 / 60)


def test_a_node_lingers_past_midnight():
    history(node(), NO_PODS, later=[job("late", DAY - 300, 300)], seconds=2 * DAY)
    assert near(compare(min_nodes=0)["ec2"]["cost"], NODE * 15 / 60)


def test_fargate_bills_a_minute_for_a_short_pod():
    history(node(), NO_PODS, later=[job("blip", HOUR, 5), job("blip", 2 * HOUR - 2, 5)])
    assert near(compare()["fargate"]["cost"], 2 * (VCPU + 5 * GB) / 60)


def test_finished_pods_on_fargate_are_neither_packing_nor_platform():
    history(NO_PODS, later=[fargate_node(created=HOUR), job("export", HOUR, HOUR, "fargate-ip-1")], region="us-east-1")
    result, hourly = compare(**AS_IT_RAN), VCPU + 5 * GB
    assert (Decimal(result["today"]["cost"]), Decimal(result["fargate"]["cost"])) == (23 * hourly, hourly)
    change = result["fargate"]["change"]
    assert (Decimal(change["finished_pods"]), change["packing"], change["platform"]) == (-22 * hourly, "0", "0")


def test_what_cannot_run_on_fargate_stays_on_nodes_and_is_named():
    history(node(), pod("db", spec=CLAIM), pod("web"))
    result = compare(min_nodes=1)
    assert Decimal(result["fargate"]["cost"]) == (NODE + VCPU + 5 * GB) * 24
    assert [one["name"] for one in result["stays_on_nodes"]] == ["db"]


def test_the_best_split_beats_both_pure_choices():
    runs = [job("crunch", hour * HOUR, 120, cpu="2") for hour in range(1, 21)]
    history(node(), *replicas("web", 33, cpu="100m", memory="200Mi"), later=runs)
    result = compare(min_nodes=1)
    assert near(result["split"]["cost"], NODE * 24 + (2 * VCPU + 5 * GB) * 40 / 60)
    assert near(result["ec2"]["cost"], NODE * (24 + 5))  # a quarter of an hour for each run
    assert result["advised"] == "split"
    assert {one["name"]: one["best_split"] for one in result["workloads"]} == {"web": "ec2", "crunch": "fargate"}


def _mixed_cluster():
    set_price("m5.xlarge", "0.07", purchase="spot")
    nodes = [node("node-0"), node("node-1"), node("node-2", labels=SPOT), node("empty", labels={"team": "x"})]
    history(
        *nodes,
        *replicas("agent", 3, "node-{}", "DaemonSet", cpu="100m", memory="100Mi"),
        *replicas("web", 3, "node-{}", cpu="700m", memory="1111Mi", labels={"team": "shop"}),
        *on_fargate("api", 2, cpu="300m", memory="700Mi", labels={"team": "shop"}),
        pod("db", spec=CLAIM, labels={"team": "data"}),
        pod("bare", cpu=None, memory=None),
        later=[job("report", 7 * HOUR + 7, 431), job("report", DAY + 77, 1234)],
        seconds=DAY + 5000,
    )


@pytest.mark.parametrize("window", [AS_IT_RAN, {}])
def test_parts_add_up(window):
    _mixed_cluster()
    replay = compute(Cluster.objects.get(), question(instance_types="", **window))
    sides, amounts = replay.sides, total(part.amounts for part in replay.parts)
    assert amounts.now.total + sides["today"].unshared == sides["today"].total
    assert amounts.ec2.total + amounts.ec2_only.total + sides["ec2"].unshared == sides["ec2"].total
    assert amounts.fargate == sides["fargate"].fargate
    assert all(abs(sum(side.hourly.values()) - side.total) <= (0 if window else 100) for side in sides.values())
    assert all(min(*part.amounts.now, *part.amounts.ec2, *part.amounts.ec2_only) >= 0 for part in replay.parts)
    assert sides["split"].total <= min(sides["ec2"].total, sides["fargate"].total)
    billed = sides["today"].total - replay.root_disks + replay.control_plane
    assert not window or Decimal(costs(end=2 * DAY, basis="list")["total"]) == Decimal(billed) / 10**9
    result = compare(**window)
    for side, field in (("today", "now"), ("ec2", "ec2")):
        for rows in (result["teams"], result["workloads"]):
            assert near(result[side]["monthly_cost"], sum(Decimal(row[field]["monthly_cost"]) for row in rows))


def test_stored_days_give_the_same_answer_as_fresh_ones():
    _mixed_cluster()
    compare(instance_types="", start="2026-09-02", end="2026-09-03")
    from_stored = compute(Cluster.objects.get(), question(instance_types=""))
    ReplayedDay.objects.all().delete()
    assert compute(Cluster.objects.get(), question(instance_types="")) == from_stored


def test_plans_that_stand_in_for_lighter_moments_stay_close_to_solving_each(monkeypatch):
    waves = [job(f"wave{i % 5}", i * 600, DAY - i * 1200 - 1, cpu=f"{500 + i % 5 * 300}m") for i in range(1, 60)]
    history(node(), NO_PODS, later=waves)
    quick = Decimal(compare()["ec2"]["cost"])
    ReplayedDay.objects.all().delete()
    monkeypatch.setattr(planned_nodes, "LIGHTEST", 2)
    assert 0.97 < quick / Decimal(compare()["ec2"]["cost"]) < 1.04


def test_a_single_snapshot_compares_run_rates():
    snapshot(0, node(), pod())
    result = compare()
    assert (result["run_rate"], result["today"]["cost"]) == (True, None)
    monthly = [Decimal(result[side]["monthly_cost"]) / 730 for side in ("today", "fargate", "ec2")]
    assert monthly == [NODE, VCPU + 5 * GB, 2 * NODE]


def test_an_unpriced_node_makes_today_unknown():
    history(node(instance_type="z9.xlarge"), pod())
    result = compare()
    assert (result["today"]["cost"], result["ec2"]["change"], result["workloads"][0]["now"]["own"]) == (None,) * 3
    assert result["workloads"][0]["if_moved_alone"]["to_fargate"]["monthly_change"] is None
    assert Decimal(result["ec2"]["cost"]) == 2 * NODE * 24
    assert "today's cost is unknown" in result["verdict"]


def test_missing_fargate_rates_make_that_side_unknown():
    set_price("m5.xlarge", "0.3", region="cn-north-1")
    history(node(region="cn-north-1"), pod())
    result = compare()
    assert (result["fargate"]["cost"], result["split"]["cost"], result["ec2"]["cost"]) == (None, None, "14.4")
    assert result["workloads"][0]["choice"] == "unknown"
    assert "Fargate's rates in cn-north-1" in result["warnings"][0]


def test_a_region_without_prices_has_no_figures():
    history(node(region="cn-north-1"), pod())
    result = compare(instance_types="")
    assert [result[side]["cost"] for side in ("today", "fargate", "ec2", "split")] == [None] * 4


def test_a_pod_that_fits_no_node_makes_ec2_unknown():
    history(*on_fargate("huge", 1, cpu="8"), *on_fargate("web", 1))
    result = compare()
    assert result["ec2"]["cost"] is None
    assert {one["name"]: one["choice"] == "unknown" for one in result["workloads"]} == {"huge": True, "web": False}


def test_a_cluster_without_pods_keeps_only_the_least_nodes():
    history(node(), NO_PODS)
    result = compare()
    assert (Decimal(result["ec2"]["cost"]), result["fargate"]["cost"]) == (2 * NODE * 24, "0")
    assert result["ec2"]["monthly_unshared"] == result["ec2"]["monthly_cost"]


def test_a_window_outside_the_history_is_refused():
    history(node(), pod())
    with pytest.raises(UserError, match="Its history runs from 2026-09-01 00:00 UTC"):
        compare(window="2026-07")


def test_no_move_is_advised_where_each_workload_is_on_its_best_platform():
    history(node(), *replicas("web", 33, cpu="100m", memory="200Mi"), node("spare"), *on_fargate("api", 1))
    result = compare(min_nodes=1)
    assert (result["advised"], result["repacked"]["change"]["platform"]) == ("repacked", "0")
    assert Decimal(result["split"]["cost"]) == (NODE + VCPU + 5 * GB) * 24


def test_what_a_plan_does_not_model_is_named():
    history(node(), pod("db", spec=CLAIM))
    notes = compare(instance_types="m6g.xlarge,m5.xlarge")["notes"]
    for words in ("zones of volumes", "planned on arm64"):
        assert any(words in note and "shop/db" in note for note in notes)


def test_the_latest_snapshot_gets_a_single_type_and_a_graviton_plan():
    for name, usd in (("m5.xlarge", "0.02"), ("m8g.xlarge", "0.01")):
        set_price(name, usd)
    history(node(), *replicas("web", 4))
    found = compare(instance_types="")["latest_plan"]
    assert found["single_type"] == {"monthly_cost": "32.12", "nodes": [{"instance_type": "m5.xlarge", "count": 2}]}
    assert (found["lower_bound"], found["graviton"]["monthly_saving"]) == ("32.12", "14.6")
