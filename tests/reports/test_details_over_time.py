"""Single rows by node, pod and container, where things change or are unusual. Prices are those of `test_details`."""

import re
from decimal import Decimal

import pytest

from clusters.history.duplicate_clusters import mark_duplicated
from clusters.models import Cluster
from clusters.sources.registration import state_account
from costboard.ledger import detail_roll_ups
from costboard.ledger.build import bring_all_up
from costboard.ledger.removal import stop_watching
from costboard.maintenance import retention
from costboard.reports.costs import report
from costboard.reports.dimensions import NOT_KEPT
from costboard.reports.query import parse_query
from costboard.teams.access import OPERATOR
from tests.reports.test_details import WEB, ZONE_B, by, container, for_an_hour, prices, two_zones  # noqa: F401
from tests.support import bills
from tests.support.objects import DAY, HOUR, costs, metrics, node, pod, set_rates, snapshot, totals, upload

pytestmark = pytest.mark.django_db
PROXY = container("istio-proxy", "100m")


def of_pods(dimension, amount="total", **more):
    return by(dimension, amount, "allocated", **more)


def gpu_node():
    """$1.42 an hour, of which the GPU is $0.90."""
    set_rates({"g5.xlarge": "1.42"})
    return node(instance_type="g5.xlarge", capacity={"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"})


def asking(resources):
    return {"name": "app", "resources": {"limits": resources}}


@pytest.mark.parametrize(
    ("containers", "annotations", "expected"),
    [
        ([PROXY, asking({"nvidia.com/gpu": "1"})], None, {"app": 0.9}),
        ([PROXY, asking({"nvidia.com/gpucores": "50"})], None, {"app": 0.45}),
        ([container("app", "1")], {"gpu-fraction": "0.5"}, {"app": 0.45}),
        ([PROXY, container("app", "1")], {"gpu-fraction": "0.5"}, {"allocated": 0.45}),  # which one is not known
    ],
)
def test_a_gpu_is_never_charged_to_a_container_that_did_not_ask_for_it(containers, annotations, expected):
    for_an_hour(gpu_node(), pod(spec={"containers": containers}, annotations=annotations))
    assert {name: cost for name, cost in of_pods("container", "gpu").items() if cost} == expected


def test_an_init_container_has_no_part_in_what_is_used_beyond_requests():
    spec = {"initContainers": [container("migrate", "2")], "containers": [container("app", "1")]}
    for at_s in (0, HOUR - 60, HOUR):
        snapshot(at_s, node(), pod(spec=spec), metrics("web", "3", "0"))
    assert of_pods("container") == {"app": 0.18, "migrate": 0.09}


def test_a_resized_pod_is_divided_as_it_was_at_each_time():
    def sized(app, proxy):
        return node(), pod(spec={"containers": [container("app", app), container("istio-proxy", proxy)]})

    for at_s, sizes in (
        (0, ("1", "1")),
        (HOUR, ("1", "1")),
        (HOUR + 1, ("1500m", "500m")),
        (2 * HOUR, ("1500m", "500m")),
    ):
        snapshot(at_s, *sized(*sizes))
    assert of_pods("container") == pytest.approx({"app": 0.225, "istio-proxy": 0.135}, abs=1e-4)


@pytest.mark.parametrize(("reason", "wanted"), [("Infeasible", "64"), ("Deferred", "100m")])
def test_a_resize_that_has_not_happened_moves_no_cost_between_containers(reason, wanted):
    resized = pod(spec={"containers": [container("app", wanted), container("istio-proxy", "500m")]})
    resized["status"] |= {
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "1"}}}],
    }
    for_an_hour(node(), resized)
    assert of_pods("container") == {"app": 0.09, "istio-proxy": 0.045}


def test_a_filter_on_an_account_or_a_region_heeds_only_the_clusters_that_can_match():
    for at_s in (0, HOUR):
        snapshot(at_s, node(), node("node-2"), node("far", region="us-west-2"), pod())
    snapshot(HOUR // 2, node("odd", "z9.large", region="eu-west-1"), cluster="late")
    state_account("prod", bills.MEMBER)
    bring_all_up()

    def warns_of_late(**filters):
        return "late (" in " ".join(costs(end=HOUR, **filters)["warnings"])

    narrowed = {"account": bills.MEMBER}, {"region": "us-east-1"}, {"region": "us-west-2"}
    assert not any(warns_of_late(**filters) for filters in narrowed)
    assert all(warns_of_late(**filters) for filters in ({}, {"account": ""}, {"region": "eu-west-1"}))
    assert "no cluster has a snapshot" not in " ".join(costs(region="nowhere")["warnings"]).lower()
    both = parse_query({"cluster": ["prod", "late"], "account": [bills.MEMBER]}, OPERATOR)
    assert not any(re.search(r"\blate\b", one.message) for one in report(both).warnings)


def test_a_node_that_is_relabelled_and_whose_name_is_used_again():
    set_rates({"m5.2xlarge": "2.08"})
    regrouped = node(labels={"eks.amazonaws.com/nodegroup": "other"})
    larger = node(instance_type="m5.2xlarge", uid="new", created=2 * HOUR, capacity={"cpu": "8", "memory": "32Gi"})
    first, second = pod("web-0", **WEB), pod("web-1", created=2 * HOUR, **WEB)
    for at_s, *objects in (
        (0, node(), first),
        (HOUR // 2, node(), first),
        (HOUR // 2 + 1, regrouped, first),
        (2 * HOUR, regrouped, first),
        (2 * HOUR + 1, larger, second),
        (3 * HOUR, larger, second),
    ):
        snapshot(at_s, *objects)
    assert of_pods("pod") == pytest.approx({"web-0": 0.26, "web-1": 0.26}, abs=2e-4)
    assert by("node") == pytest.approx({"node-1": 3.12, "overhead": 0.3}, abs=1e-3)


def test_a_gap_is_estimated_only_for_the_pods_that_ran_in_it():
    first = node(), pod("web-0", **WEB)
    bills.watch(HOUR, *first, pod("web-1", **WEB))
    bills.watch(HOUR + 2, *first, from_s=HOUR + 1)
    snapshot(10 * HOUR, *first)
    assert of_pods("pod", "estimated") == pytest.approx({"web-0": 9 * 0.13, "web-1": 0}, abs=1e-3)


@pytest.mark.slow
def test_a_long_window_with_part_days():
    two = node(), node("node-2", labels=ZONE_B), pod("web-0", **WEB)
    snapshot(0, *two)
    snapshot(33 * DAY, *two, pod("web-1", "node-2", created=31 * DAY + HOUR, **WEB))
    assert of_pods("pod", start=21 * HOUR, end=32 * DAY + 3 * HOUR) == {"web-0": 97.5, "web-1": 3.38}


def test_a_snapshot_that_the_ledger_has_not_reached_changes_no_row():
    two_zones()
    upload(2 * HOUR, node(), pod("web-2", created=HOUR + 60, **WEB))
    assert of_pods("pod") == {"web-0": 0.13, "web-1": 0.13}
    assert of_pods("pod", "monthly_run_rate") == {"web-0": 94.9, "web-1": 189.8}


def test_a_removed_cluster_keeps_its_pods_and_follows_a_new_account():
    two_zones()
    stop_watching(Cluster.objects.get())
    state_account("prod", bills.MEMBER)
    bring_all_up()
    assert of_pods("pod", account=bills.MEMBER) == {"web-0": 0.13, "web-1": 0.13}


def test_a_node_that_the_bill_credits_stays_negative_beside_one_that_it_charges():
    pods = pod("web-0", **WEB), pod("web-1", "node-2", **WEB)
    bills.watch(HOUR, bills.instance(), bills.instance("i-2"), *pods)
    bills.import_bill([bills.row("i-1", "-0.20"), bills.row("i-2", "0.40")])
    assert by("node", basis="billed") == {"node-1": -0.2, "node-2": 0.4, "overhead": 0.1}
    assert of_pods("pod", basis="billed") == {"web-0": -0.05, "web-1": 0.1}
    assert of_pods("container", basis="billed", pod="web-0") == {"app": -0.05}
    assert by("node", basis="billed", idle="shared") == {"node-1": -0.2, "node-2": 0.4, "overhead": 0.1}
    assert of_pods("pod", basis="billed", idle="shared") == {"web-0": -0.2, "web-1": 0.4}


def test_the_bills_time_before_the_first_snapshot_says_that_it_has_no_nodes():
    bills.watch(DAY + 3 * HOUR, bills.instance(), pod(), from_s=DAY + 2 * HOUR)
    snapshot(2 * DAY, bills.instance(), pod())
    bills.import_bill(bills.hourly("i-1", "0.40", 27, tags=bills.PROD))
    asked = {"basis": "billed", "end": DAY + 3 * HOUR}
    assert by("node", **asked) == {NOT_KEPT: 10.4, "node-1": 0.4, "overhead": 0.1}
    assert by("zone", basis="billed", end=2 * DAY)[NOT_KEPT] == 10.4
    narrowed = costs(**asked, zone="us-east-1a")
    assert "Costs by zone are known only from 2026-09-02 in prod. Earlier ones are left out." in narrowed["warnings"]
    assert narrowed["rows"][0]["incomplete"]
    assert not any("known only" in text for text in costs(end=2 * DAY, zone="us-east-1a")["warnings"])


def test_a_slip_among_several_values_is_pointed_out():
    two_zones()
    query = parse_query({"window": ["2026-09"], "zone": ["us-east-1a", "us-east1b"]}, OPERATOR)
    assert report(query).warnings[0].message == "Nothing in this window has the zone 'us-east1b', so that adds nothing."


def test_one_off_runs_share_a_workload_and_each_has_its_pod():
    once = {"spec": {"restartPolicy": "Never"}}
    for_an_hour(node(), pod("train-x7k2p", **once), pod("train-b9c4d", cpu="2", memory="8Gi", **once))
    assert totals(costs(namespace="shop")) == {"train-*": Decimal("0.39")}
    assert of_pods("pod") == {"train-x7k2p": 0.13, "train-b9c4d": 0.26}


def test_a_cluster_that_was_stored_under_two_names_has_each_pod_once():
    both = node(), pod("web-0", **WEB)
    for at_s in (0, HOUR + HOUR // 2):
        snapshot(at_s, *both)
    snapshot(HOUR, *both, cluster="again")
    snapshot(2 * HOUR, *both, pod("web-1", created=HOUR + HOUR // 4, **WEB), cluster="again")
    Cluster.objects.update(system_uid="one")
    mark_duplicated("one")
    bring_all_up()
    assert of_pods("pod", cluster="again") == {"web-0": 0.065, "web-1": 0.065}
    assert of_pods("pod") == {"web-0": 0.26, "web-1": 0.065}


def test_a_first_day_that_is_still_open_counts_once_in_its_month():
    bills.watch(DAY + 3 * HOUR, bills.instance(), pod(), from_s=DAY + 2 * HOUR)
    bills.import_bill(bills.hourly("i-1", "0.40", 27, tags=bills.PROD))
    for _ in ("from the days", "from the roll-ups"):
        assert by("node", basis="billed", end=30 * DAY) == {NOT_KEPT: 10.4, "node-1": 0.4, "overhead": 0.1}
        detail_roll_ups.fill()


def test_a_first_day_is_not_lost_when_retention_deletes_its_hours_during_the_roll_ups(monkeypatch):
    bills.watch(40 * DAY, bills.instance(), pod())
    bills.import_bill(bills.hourly("i-1", "0.40", 24, tags=bills.PROD))
    roll_up = detail_roll_ups._roll_up

    def after_retention(*arguments):
        monkeypatch.undo()
        retention.prune(retention.policy(35, 0))
        roll_up(*arguments)

    monkeypatch.setattr(detail_roll_ups, "_roll_up", after_retention)
    detail_roll_ups.fill()
    assert by("node", basis="billed") == {"node-1": 9.6, "overhead": 2.4}
