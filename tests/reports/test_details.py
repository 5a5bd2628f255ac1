"""Costs by account, location, node, pod and container. A node costs $0.52 an hour: $0.09 a vCPU and $0.01 a GiB."""

from collections import Counter
from decimal import Decimal as D

import pytest
from django.db import transaction

from clusters.history import runs
from clusters.models import Cluster, PodRun
from costboard.base.errors import UserError
from costboard.base.money import to_nano
from costboard.jobs.models import Job, JobKind
from costboard.ledger import activity, detail_roll_ups
from costboard.ledger.build import bring_all_up
from costboard.ledger.calc.hour import price_hour
from costboard.ledger.calc.meter import Meter
from costboard.ledger.models import Cost, DetailSheet, Split
from costboard.ledger.payers import Payer
from costboard.ledger.pod_costs import pod_costs
from costboard.maintenance import retention
from costboard.reports import details
from costboard.reports.dimensions import DETAILS, NOT_KEPT
from costboard.reports.grouping import Group
from costboard.reports.query import parse_query
from costboard.reports.trend import rest, trend
from costboard.teams.access import OPERATOR, viewer_of
from pricing.commitments.commitment import Commitment
from pricing.commitments.store import save_commitment
from tests.support import bills
from tests.support.api import table
from tests.support.examples import seeds
from tests.support.histories import play
from tests.support.objects import (
    DAY,
    HOUR,
    T0,
    costs,
    fargate_node,
    metrics,
    node,
    pod,
    set_price,
    set_rates,
    snapshot,
    totals,
)
from tests.support.teams import DAY_ONE, an_hour_of_teams, member_of, words

pytestmark = pytest.mark.django_db
WEB = {"owner": ("StatefulSet", "web")}
ZONE_B = {"topology.kubernetes.io/zone": "us-east-1b"}


@pytest.fixture(autouse=True)
def prices(db):
    set_rates({"m5.xlarge": "0.52", "control-plane": "0.10", "fargate-vcpu": "0.04", "fargate-gb": "0.004"})


def for_an_hour(*objects):
    snapshot(0, *objects)
    snapshot(HOUR, *objects)


def by(dimension, amount="total", row_type=None, **more):
    report = costs(by=dimension, **more)
    report["rows"] = [row for row in report["rows"] if row_type in (None, row["type"])]
    return {name: round(float(total), 8) for name, total in totals(report, dimension, amount).items()}


def container(name, cpu=None, memory=None, **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}, **more}


def two_zones():
    later = pod("web-1", node="node-2", cpu="2", memory="8Gi", created=HOUR // 2, **WEB)
    first = node(), node("node-2", labels=ZONE_B), pod("web-0", **WEB)
    snapshot(0, *first)
    snapshot(HOUR, *first, later)


def test_a_workload_is_divided_among_its_pods_nodes_and_zones():
    two_zones()
    assert by("pod") == {"web-0": 0.13, "web-1": 0.13, "idle": 0.78, "overhead": 0.1}
    assert by("pod", "monthly_run_rate", "allocated") == {"web-0": 94.9, "web-1": 189.8}
    assert by("node") == {"node-1": 0.52, "node-2": 0.52, "overhead": 0.1}
    assert by("node", "monthly_run_rate", "idle") == {"node-1": 284.7, "node-2": 189.8}
    assert by("zone") == {"us-east-1a": 0.52, "us-east-1b": 0.52, "overhead": 0.1}
    assert by("instance-type") == {"m5.xlarge": 1.04, "overhead": 0.1}
    assert by("region") == {"us-east-1": 1.14}


def test_a_filter_on_a_node_keeps_its_idle_and_one_on_a_pod_does_not():
    two_zones()
    for filters in ({"node": "node-2"}, {"zone": "us-east-1b"}):
        assert totals(costs(**filters)) == {"web": D("0.13"), "idle": D("0.39")}
    assert totals(costs(pod="web-1")) == {"web": D("0.13")}


def test_idle_that_is_shared_stays_with_the_pods_of_its_own_node():
    for_an_hour(node(), node("node-2"), pod("web-0", **WEB), pod("web-1", "node-2", **WEB), pod("other", "node-2"))
    assert by("pod", idle="shared") == {"web-0": 0.52, "web-1": 0.26, "other": 0.26, "overhead": 0.1}


def test_two_nodes_of_one_type_each_have_what_the_bill_says_of_them():
    pods = pod("web-0", **WEB), pod("web-1", "node-2", **WEB)
    bills.watch(HOUR, bills.instance(), bills.instance("i-2"), *pods)
    bills.import_bill([bills.row("i-1", "0.20"), bills.row("i-2", "0.40")])
    assert by("node", basis="billed") == {"node-1": 0.2, "node-2": 0.4, "overhead": 0.1}
    assert by("pod", row_type="allocated", basis="billed") == {"web-0": 0.05, "web-1": 0.1}
    assert {row["billed_fraction"] for row in costs(by="pod,container", basis="billed")["rows"] if row["pod"]} == {1}
    assert by("account", basis="billed") == {bills.PAYER: 0.7}


def test_a_pods_cost_goes_to_its_containers_by_what_each_holds():
    sidecar = container("istio-proxy", "500m", "1Gi", restartPolicy="Always")
    spec = {
        "initContainers": [sidecar, container("migrate", "1500m", "1Gi")],
        "containers": [container("app", "1", "4Gi")],
    }
    for_an_hour(node(), pod(spec=spec))
    # While it migrates the pod needs 2 vCPUs, which is half of one more than afterwards.
    assert by("container", row_type="allocated") == {"app": 0.13, "istio-proxy": 0.055, "migrate": 0.045}
    assert totals(costs(container="istio-proxy")) == {"web": D("0.055")}


def test_usage_beyond_requests_goes_to_the_container_that_used_it():
    used = metrics("web", "500m", "1Gi")
    used["containers"].append({"name": "istio-proxy", "usage": {"cpu": "1500m", "memory": "0"}})
    objects = node(), pod(spec={"containers": [container("app", "1", "4Gi"), container("istio-proxy")]}), used
    for at_s in (0, HOUR - 60, HOUR):
        snapshot(at_s, *objects)
    assert by("container", row_type="allocated") == {"app": 0.13, "istio-proxy": 0.09}
    assert by("container", "monthly_run_rate", "allocated") == {"app": 94.9, "istio-proxy": 65.7}


def test_fargate_pods_have_their_own_costs_and_no_node():
    small = pod("web-0", "fargate-ip-1", "250m", "256Mi", **WEB)
    large = pod("web-1", "fargate-ip-2", "1", "1Gi", **WEB)
    for_an_hour(fargate_node(), fargate_node("fargate-ip-2"), small, large)
    assert by("pod", row_type="allocated") == {"web-0": 0.012, "web-1": 0.048}
    assert by("node") == {"allocated": 0.06, "overhead": 0.1}


def test_a_pod_without_a_price_is_unknown_beside_its_replica_that_has_one():
    for_an_hour(node(), node("node-2", "zz9.large"), pod("web-0", **WEB), pod("web-1", "node-2", **WEB))
    rows = {row["pod"]: (row["cpu"], row["unpriced_hours"]) for row in costs(by="pod")["rows"] if row["pod"]}
    assert rows == {"web-0": ("0.09", 0), "web-1": (None, 1)}


def test_a_member_sees_only_their_own_pods_and_their_part_of_a_node():
    an_hour_of_teams()
    red = viewer_of(member_of("red"))
    own = costs(viewer=red)
    for dimension in (*DETAILS, "account"):
        report = costs(viewer=red, by=f"{dimension},team")
        assert (report["total"], {row["team"] for row in report["rows"]}) == (own["total"], {"red"})
    others = set(by("pod", team="blue"))
    assert others
    assert costs(viewer=red, pod=others.pop())["rows"] == []


def test_what_is_no_longer_kept_has_a_row_that_says_so():
    for day in (0, 40):
        snapshot(day * DAY, node(), pod())
    retention.prune(retention.policy(35, 35))
    Cost.objects.filter(start_s__lt=T0 + DAY, span_s=DAY).update(locations=b"")  # as the first release stored it
    assert not Split.objects.filter(span_s=HOUR, start_s__lt=T0 + 5 * DAY).exists()
    week = {"end": 7 * DAY, "row_type": "allocated"}
    assert by("pod", **week) == {NOT_KEPT: 15.6, "web": 6.24}
    assert by("zone", **week) == {NOT_KEPT: 3.12, "us-east-1a": 18.72}
    assert by("region", **week) == {"us-east-1": 21.84}
    narrowed = costs(end=7 * DAY, pod="web")
    assert "Costs by pod are known only from 2026-09-06 in prod. Earlier ones are left out." in narrowed["warnings"]
    assert narrowed["rows"][0]["incomplete"]


def forty_days():
    """A pod that holds a quarter of a node, at $3.12 a day, and a second one on another node from the tenth day."""
    first = node(), pod("web-0", **WEB)
    snapshot(0, *first)
    second = node("node-2", labels=ZONE_B, created=10 * DAY), pod("web-1", node="node-2", created=10 * DAY, **WEB)
    snapshot(40 * DAY + HOUR, *first, *second)
    assert Job.objects.due().filter(kind=JobKind.DETAILS).exists()
    detail_roll_ups.fill()


def test_days_that_are_rolled_up_need_no_runs_and_follow_new_prices_and_retention():
    forty_days()
    days = {"end": 38 * DAY, "row_type": "allocated"}
    with transaction.atomic():
        Split.objects.filter(span_s=HOUR).delete()
        Cost.objects.filter(span_s=DAY, start_s__lt=T0 + 30 * DAY).update(locations=b"")
        DetailSheet.objects.filter(span_s=DAY, start_s__lt=T0 + 30 * DAY).delete()
        assert by("node", **days) == {"node-1": 118.56, "node-2": 87.36}
        assert by("container", **days) == {"app": 205.92}
        assert by("zone", **days) == {"us-east-1a": 118.56, "us-east-1b": 87.36}
        assert by("node", **days, name="web") == {"node-1": 118.56, "node-2": 87.36}
        transaction.set_rollback(True)
    set_price("m5.xlarge", "1.04", as_of_s=T0 + 37 * DAY)
    assert by("node", **days) == {"node-1": 121.68, "node-2": 90.48}
    detail_roll_ups.fill()
    retention.prune(retention.policy(35, 35))
    assert by("node", **days) == {NOT_KEPT: 15.6, "node-1": 106.08, "node-2": 90.48}
    assert not DetailSheet.objects.filter(start_s__lt=T0 + 5 * DAY, detail="node").exists()


def test_a_chart_by_pod_divides_only_the_workloads_that_it_names():
    for_an_hour(node(), pod("web-0", **WEB), pod("web-1", **WEB), pod("debug", cpu="2", memory="8Gi"))
    query = parse_query({name: [value] for name, value in (DAY_ONE | {"by": "pod"}).items()}, OPERATOR)
    named = Group("allocated", ("prod", "shop", "web-0"))
    found = {group: int(amounts.sum()) for group, amounts in trend(query, "hour", [named]).amounts.items()}
    assert (found[named], found[rest("allocated")]) == (to_nano("0.13"), to_nano("0.39"))


def test_what_cannot_heed_a_filter_on_a_detail_refuses_it(admin_client):
    two_zones()
    answer = admin_client.get("/api/v1/changes/", DAY_ONE | {"zone": "us-east-1b"})
    assert (answer.status_code, "Only costs can be filtered by zone" in answer.text) == (400, True)


def test_too_many_pods_are_refused(monkeypatch):
    two_zones()
    monkeypatch.setattr(details, "MOST_PODS", 1)
    with pytest.raises(UserError, match="Shorten it, or add a filter"):
        costs(by="pod")
    assert by("pod", node="node-2", row_type="allocated") == {"web-1": 0.13}


def test_steps_add_up_and_their_lines_have_the_components(admin_client):
    two_zones()
    snapshot(2 * HOUR, node(), pod("web-0", **WEB))
    asked = DAY_ONE | {"by": "pod", "step": "hour", "name": "web"}
    rows = admin_client.get("/api/v1/costs/", asked).json()["rows"]
    assert {row["pod"]: row["amounts"][0] for row in rows} == {"web-0": "0.13", "web-1": "0.13"}
    first = table(admin_client.get("/api/v1/costs/", asked | {"format": "csv", "pod": "web-1"}))[0]
    assert [first[name] for name in ("total", "cpu", "memory", "fees", "spread")] == ["0.13", "0.09", "0.04", "0", "0"]
    asked = DAY_ONE | {"by": "team", "step": "hour", "overhead": "cost", "format": "csv", "team": ""}
    first = table(admin_client.get("/api/v1/costs/", asked))[0]
    assert [first[name] for name in ("total", "cpu", "fees", "spread")] == ["0.36", "0.18", "0", "0.1"]


def test_a_node_has_a_page_after_it_is_gone(admin_client):
    two_zones()
    snapshot(HOUR + 1, node(), pod("web-0", **WEB))
    page = words(admin_client.get("/node/", {"cluster": "prod", "node": "node-2"}))
    for text in ("Former node", "$0.52 an hour", "Spent $0.52", "Idle $0.39", "web-1"):
        assert text in page
    assert "web-0" not in page


def test_a_workloads_page_lists_its_containers_and_pods(admin_client):
    two_zones()
    named = DAY_ONE | {"cluster": "prod", "namespace": "shop", "kind": "StatefulSet", "name": "web"}
    assert "/workload/pods/?" in admin_client.get("/workload/", named).text
    listed = words(admin_client.get("/workload/pods/", named))
    for text in ("app $0.26 $284.70", "web-1 $0.13 $189.80", "web-0 $0.13 $94.90"):
        assert text in listed


def _one_by_one(cluster):
    """By pod and by node, at list prices with idle shared, from the arithmetic that takes a node at a time."""
    pods, nodes, book = Counter(), Counter(), Payer.of(cluster).price_book()
    first_s, latest_s = cluster.history
    for hour in activity.in_hours(cluster, range(first_s - first_s % HOUR, latest_s, HOUR)):
        priced = price_hour(hour, Meter(book, hour.hour_s))
        for one in priced.fargate:
            pods[one.pod.facts.name] += one.cost
        for one in priced.nodes:
            nodes[one.node.facts.name] += sum(one.costs.values())
            for place, allocation in enumerate(one.allocations):
                pods[allocation.pod.facts.name] += sum(s.pods[place] + s.idle_by_pod[place] for _, s in one.shares)
    return pods, nodes


def _close(report, field, expected):
    found = Counter()
    for row in report["rows"]:
        found[row[field]] += to_nano(row["total"]) if row[field] else 0
    return all(abs(found[name] - expected[name]) <= 200 for name in {*found, *expected})


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(300, 304))
def test_random_histories_add_up_and_agree_with_pricing_each_pod(seed):
    save_commitment(Commitment("compute-sp", "1y", "no-upfront", 0, T0 + 9 * DAY, 10**8, flat_discount_ppm=250_000))
    play(seed, awkward_prices=True)
    bring_all_up()
    if seed % 2:
        detail_roll_ups.fill()
    for window in ({"end": 30 * DAY}, {"start": 21 * HOUR, "end": 50 * HOUR}):
        for options in (
            {"basis": "list", "idle": "shared"},
            {"basis": "effective"},
            {"idle": "cluster", "overhead": "cost"},
        ):
            whole = costs(**window, **options)
            for dimension in (*DETAILS, "account", "zone,pod,container"):
                rows = costs(**window, **options, by=dimension)["rows"]
                assert sum(D(row["total"]) for row in rows) == D(whole["total"])
                assert sum(D(row["monthly_run_rate"] or 0) for row in rows) == D(whole["monthly_run_rate"])
    for cluster in Cluster.objects.all():
        asked = {"end": 4 * DAY, "cluster": cluster.name}
        pods, nodes = _one_by_one(cluster)
        assert _close(costs(**asked, by="pod", basis="list", idle="shared"), "pod", pods)
        assert _close(costs(**asked, by="node", basis="list"), "node", nodes)
        every, effective = runs.read_pods(PodRun.objects.filter(cluster=cluster)), Counter()
        each = pod_costs(cluster, every, "effective")
        unknown = {run.facts.name for run in every if each[run.id] is None}
        for run in every:
            effective[run.facts.name] += 0 if run.facts.name in unknown else each[run.id]
        report = costs(**asked, by="pod")
        assert _close({"rows": [row for row in report["rows"] if row["pod"] not in unknown]}, "pod", effective)
