from decimal import Decimal

import pytest

from costboard.advice.comparison.result import Moves, PodCosts, Shift
from costboard.advice.comparison.verdict import Verdict
from costboard.advice.models import ComparedWorkload
from tests.support.comparing import GB, NODE, VCPU, compare, history, job, near, on_fargate, replicas, workload
from tests.support.objects import DAY, HOUR, metrics, node, pod, snapshot

NODES = [node(f"node-{i}") for i in range(4)]


def test_moving_one_small_workload_off_shared_nodes_saves_nothing():
    history(*NODES, *replicas("web", 4, "node-{}"), pod("small", cpu="250m", memory="256Mi"))
    move = workload(compare(), "small")["if_moved_alone"]["to_fargate"]
    assert (move["saved"], Decimal(move["monthly_change"])) == ("0", (VCPU / 4 + GB / 2) * 730)
    assert "no node could go" in move["message"]


def test_a_workload_that_is_half_of_four_nodes_frees_two():
    history(*NODES, *replicas("web", 4, "node-{}"), *replicas("api", 4, "node-{}"))
    assert Decimal(workload(compare(), "web")["if_moved_alone"]["to_fargate"]["saved"]) == 2 * NODE * 730


def test_no_node_goes_that_a_one_per_node_workload_needs():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "api"}}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    history(*NODES, *replicas("web", 4, "node-{}"), *replicas("api", 4, "node-{}", spec=apart, labels={"app": "api"}))
    assert workload(compare(), "web")["if_moved_alone"]["to_fargate"]["saved"] == "0"


def test_a_node_that_another_job_needs_later_stays():
    history(node(), later=[job("first", HOUR, 600), job("second", 5 * HOUR, 600)])
    assert workload(compare(min_nodes=0), "first")["if_moved_alone"]["to_fargate"]["saved"] == "0"


def test_a_team_can_free_a_node_that_none_of_its_workloads_could():
    own = [pod(name, "node-0", labels={"team": "shop"}) for name in ("web", "api")]
    history(*NODES[:3], *own, pod("a", "node-1"), pod("b", "node-1"), pod("c", "node-2"), pod("d", "node-2"))
    result = compare()
    team = next(one for one in result["teams"] if one["team"] == "shop")
    assert Decimal(team["if_moved_alone"]["to_fargate"]["saved"]) == NODE * 730
    assert workload(result, "web")["if_moved_alone"]["to_fargate"]["saved"] == "0"


@pytest.mark.parametrize(("pods", "new_nodes"), [(2, 0), (3, 1), (6, 2)])
def test_pods_from_fargate_take_spare_room_before_new_nodes(pods, new_nodes):
    history(node(), pod("web", memory="1Gi"), *on_fargate("api", pods, memory="1Gi"))
    move = workload(compare(), "api")["if_moved_alone"]["to_ec2"]
    assert Decimal(move["added"]) == new_nodes * NODE * 730
    assert Decimal(move["saved"]) == pods * (VCPU + 2 * GB) * 730


def test_ec2_carries_idle_and_daemonsets_and_breaks_even_where_they_meet():
    history(node(), pod("web"), *replicas("agent", 1, kind="DaemonSet", cpu="500m", memory="2Gi"))
    (web,) = compare(min_nodes=1)["workloads"]
    month = NODE * 730  # the pod is a quarter of the node, and the agent an eighth
    assert near(web["ec2"]["own"], month / 4)
    assert near(web["ec2"]["daemonsets"], month / 8)
    assert Decimal(web["ec2"]["monthly_cost"]) == Decimal(web["now"]["monthly_cost"]) == month
    assert web["break_even_utilisation"] == round(float(NODE / 4 / (VCPU + 5 * GB)), 4)


def test_one_vcpu_with_8_gib_is_billed_as_2_with_9_and_says_why():
    history(node(), pod(memory="8Gi"))
    fargate = workload(compare(), "web")["fargate"]
    assert (fargate["vcpu"], fargate["memory_gb"]) == (2, 9)
    assert Decimal(fargate["rounding"]) == (VCPU + GB) * 730
    assert any("memory forces the pod up to 2 vCPU" in step for step in fargate["steps"])


def test_a_pod_on_fargate_keeps_the_size_that_it_was_given():
    history(*on_fargate("api", 1, annotations={"CapacityProvisioned": "2vCPU 6GB"}))
    result = compare(sidecar_cpu="2")
    assert Decimal(result["fargate"]["cost"]) == Decimal(result["today"]["cost"]) == (2 * VCPU + 6 * GB) * 24


def test_a_sidecar_is_added_to_pods_that_move():
    history(node(), pod())
    assert workload(compare(sidecar_cpu="50m"), "web")["fargate"]["vcpu"] == 2


def test_a_pod_that_uses_more_than_it_requests_is_sized_by_its_usage():
    history(node(), pod(cpu="250m", memory="256Mi"), metrics("web", "900m", "2500Mi"))
    fargate = workload(compare(), "web")["fargate"]
    assert (fargate["vcpu"], fargate["memory_gb"]) == (1, 3)
    assert Decimal(fargate["monthly_cost"]) == (VCPU + 3 * GB) * 730


def test_pods_that_request_nothing_are_planned_by_their_usage(settings):
    settings.COUNT_USAGE = False
    used = [metrics(f"web-{i}", "2", "1Gi") for i in range(3)]
    snapshot(0, node(), *replicas("web", 3, cpu=None, memory=None), *used)
    result = compare()
    assert Decimal(result["ec2"]["monthly_cost"]) == 3 * NODE * 730
    assert result["workloads"][0]["choice"] == "fargate"


def test_pods_of_unknown_size_are_not_free_and_not_trusted():
    history(node(), pod("web"), pod("bare", cpu=None, memory=None))
    result = compare()
    bare = workload(result, "bare")
    assert (bare["choice"], bare["break_even_utilisation"]) == ("untrusted", None)
    assert "cannot be trusted" in bare["verdict"]
    assert min(Decimal(bare[side]["monthly_cost"]) for side in ("now", "ec2")) > 0
    assert any("shop/bare" in warning for warning in result["warnings"])


def test_every_reason_against_fargate_is_given():
    history(
        node(), pod(spec={"hostNetwork": True, "volumes": [{"name": "d", "awsElasticBlockStore": {"volumeID": "v"}}]})
    )
    web = workload(compare(), "web")
    assert (web["fargate"]["monthly_cost"], web["if_moved_alone"]) == (None, {})
    assert ["hostNetwork" in web["fargate"]["reasons"][0], "EBS" in web["fargate"]["reasons"][1]] == [True, True]


def test_a_workload_can_be_asked_for_its_cost_on_either_platform(run):
    history(node(), pod())
    web = ComparedWorkload.objects.get(name="web")
    assert web.cost_on_fargate() == (VCPU + 5 * GB) * 730 * 10**9
    assert (
        web.cost_on_node_groups() == Decimal(run("compare", "prod", "--format", "json")["ec2"]["monthly_cost"]) * 10**9
    )


def test_a_node_with_only_daemonsets_is_idle_and_not_their_cost():
    history(*NODES[:2], pod("web"), *replicas("agent", 2, "node-{}", "DaemonSet", cpu="500m", memory="2Gi"))
    assert near(workload(compare(), "web")["now"]["daemonsets"], 2 * Decimal("0.192") / 8 * 730)


def test_a_pod_of_unknown_size_that_must_stay_on_nodes_is_warned_of_too():
    history(node(), pod(cpu=None, memory=None, spec={"hostPID": True}))
    web = workload(compare(), "web")
    assert (web["choice"], web["trusted"], "cannot be trusted" in web["verdict"]) == ("ec2", False, True)


def test_a_pod_is_sized_for_its_peak_memory_on_every_day_of_the_window():
    steady = node(), pod(cpu="250m", memory="256Mi")
    for at_s, used in ((0, "100Mi"), (600, "12Gi"), (1200, "100Mi"), (DAY, "100Mi"), (3 * DAY, "100Mi")):
        snapshot(at_s, *steady, metrics("web", "10m", used))
    found = workload(compare(), "web")["fargate"]
    assert (found["vcpu"], found["memory_gb"]) == (2, 13)
    assert near(found["monthly_cost"], (2 * VCPU + 13 * GB) * 730)
    assert "12 GiB" in found["steps"][-1]
    assert workload(compare(start="2026-09-02", end="2026-09-04"), "web")["fargate"]["memory_gb"] == 0.5


def test_a_workload_is_not_sent_to_fargate_for_nodes_that_would_stay():
    web = replicas("web", 2, "node-0", cpu="500m", memory="1Gi")
    history(node("node-0"), node("node-1"), *web, pod("db", spec={"hostPID": True}))
    found = workload(compare(), "web")
    assert Decimal(found["fargate"]["monthly_cost"]) > Decimal(found["ec2"]["monthly_cost"])
    assert (found["choice"], found["best_split"], found["ec2"]["idle"]) == ("ec2", "ec2", "0")
    assert near(found["if_moved_alone"]["to_fargate"]["monthly_change"], (VCPU + 4 * GB) * 730)
    assert near(workload(compare(min_nodes=1), "web")["if_moved_alone"]["to_fargate"]["saved"], NODE * 730)


@pytest.mark.parametrize(
    ("to", "added", "saved", "said", "without"),
    [
        ("ec2", 0, 100, "fall by $95.00 a month: its pods fit in the spare room on today's nodes", "fall by $100.00"),
        ("fargate", 100, 0, "rise by $95.00 a month: no node could go, so nothing is saved on EC2", "rise by $100.00"),
        ("ec2", 40, 140, "$40.00 of new nodes in place of $140.00 of Fargate, both at list prices", "fall by $100.00"),
        ("fargate", 140, 40, "could go, and Fargate would cost $140.00, both at list prices", "rise by $100.00"),
    ],
)
def test_only_amounts_at_list_prices_are_called_so(to, added, saved, said, without):
    shift = Shift(added * 10**9, saved * 10**9, commitments=(saved - added) * 10**9 // 20)  # a discount of 5%
    verdict = Verdict(PodCosts(seconds=2, fargate_seconds=1), Moves(**{f"to_{to}": shift}), eligible=True)
    [sentence] = verdict.move_sentences
    assert sentence.endswith(f"{said}. Without your commitments and discounts, the bill would {without} a month.")
