"""The requests of `kubectl cost` and of Backstage's plugin, with each answer totalled as that client does it."""

from collections import Counter
from datetime import datetime

import pytest

from tests.support.objects import DAY, HOUR, metrics, node, pod, snapshot
from tests.support.two_teams import CONTROL_PLANE, DB, DEBUG, EVERYTHING, HOURS, IDLE, RELEASED, WEB, WORKLOADS

pytestmark = pytest.mark.slow
COMPUTE = "/allocation/compute"


def kubectl_cost(client, aggregate, window="1d", namespace="", idle="true", historical=True, path=COMPUTE):
    """Its table: by a row's cells, the cost and the CPU's efficiency. Go reads null as 0."""
    asked = {"window": window, "aggregate": aggregate, "accumulate": "true", "includeIdle": idle, "idle": idle}
    answer = client.get(path, asked | {"filterNamespaces": namespace}, headers={"Host": "10.0.3.7:9003"})
    assert answer.status_code == 200, answer.text
    table = {}
    for row in answer.json()["data"][0].values():
        assert row["name"] == "__idle__" or len(row["name"].split("/")) == len(aggregate.split(","))
        assert all(key.count(":") == 1 for key in row["pvs"] or ())
        adjusted = ("cpu", "gpu", "ram", "network", "loadBalancer")
        parts = [f"{part}Cost{end}" for part in adjusted for end in ("", "Adjustment")]
        cost = sum(row[part] or 0 for part in (*parts, "pvCostAdjustment", "sharedCost", "externalCost"))
        cost += sum(volume["cost"] for volume in (row["pvs"] or {}).values())
        minutes = (datetime.fromisoformat(row["end"]) - datetime.fromisoformat(row["start"])).total_seconds() / 60
        requested = row["cpuCoreRequestAverage"]
        efficiency = row["cpuCoreUsageAverage"] / requested if requested else 0
        table[row["name"]] = cost if historical else cost * 43200 / minutes, efficiency
    return table


def costs_of(table):
    return {name: cost for name, (cost, _) in table.items()}


def test_kubectl_cost_projects_a_month_from_the_time_that_was_watched(shop):
    hourly = {"prod/shop": WEB + DEBUG, "prod/zebra-ns": DB, "__idle__": IDLE}
    hourly |= {"prod/__overhead__": CONTROL_PLANE, "prod/__unmounted__": RELEASED}
    for window in ("1d", "7d", "month"):
        table = kubectl_cost(shop, "cluster,namespace", window, historical=False)
        assert costs_of(table) == pytest.approx({name: 720 * usd for name, usd in hourly.items()})
        assert table["prod/shop"][1] == 0.25
    assert shop.get("/model/getConfigs").json()["data"]["currencyCode"] == "USD"


@pytest.mark.parametrize(
    ("aggregate", "name", "hourly"),
    [
        ("cluster,namespace,deployment", "prod/shop/web", WEB),
        ("cluster,namespace,controller", "prod/zebra-ns/statefulset:zebra-db", DB),
        ("cluster,namespace,pod", "prod/shop/web-1", 0.13),
        ("cluster,label:app", "prod/web", WEB),
        ("label:app_kubernetes_io_name", "store", WEB),
        ("label:app.kubernetes.io/name", "store", WEB),
        ("team", "zebra%2Fdata", DB),
    ],
)
def test_each_command_of_kubectl_cost_adds_up_to_the_whole(shop, aggregate, name, hourly):
    table = costs_of(kubectl_cost(shop, aggregate, "7d", path="/model/allocation"))
    assert (table[name], sum(table.values())) == pytest.approx((HOURS * hourly, HOURS * EVERYTHING))


def test_kubectl_cost_filters_by_namespace_and_survives_an_empty_window(shop):
    table = kubectl_cost(shop, "cluster,namespace,deployment", namespace="shop")
    assert costs_of(table) == pytest.approx({"prod/shop/web": 6 * WEB, "prod/shop/__unallocated__": 6 * DEBUG})
    assert kubectl_cost(shop, "cluster,namespace", "lastmonth") == {}
    assert "__idle__" not in kubectl_cost(shop, "cluster,namespace", idle="false")


def test_kubectl_cost_has_the_efficiency_of_each_replica(shop):
    pods = [pod(name, owner=("StatefulSet", "api"), cpu="2") for name in ("api-0", "api-1")]
    used = metrics("api-0", "500m", "1Gi"), metrics("api-1", "1500m", "1Gi")
    for after_s in (DAY + 5 * HOUR, DAY + 6 * HOUR):
        snapshot(after_s, node(), *pods, *used, cluster="new")
    table = kubectl_cost(shop, "cluster,namespace,pod", "7d")
    assert [table[f"new/shop/api-{replica}"][1] for replica in (0, 1)] == [0.25, 0.75]


def test_a_new_cluster_is_projected_from_its_own_hours_and_an_unpriced_row_says_so(shop):
    objects = node(), node("odd", "z9.large"), pod(), pod("model", "odd", namespace="lab")
    for after_s in (DAY + 5 * HOUR, DAY + 6 * HOUR):
        snapshot(after_s, *objects, cluster="new")
    table = costs_of(kubectl_cost(shop, "cluster,namespace", "7d", historical=False))
    assert (table["new/shop"], table["prod/zebra-ns"]) == pytest.approx((720 * 0.13, 720 * DB))
    assert (table["new/__idle__"], table["__idle__"]) == pytest.approx((720 * 0.39, 720 * IDLE))
    assert "new/lab (unpriced)" in table
    answer = shop.get("/allocation", {"window": "7d", "aggregate": "namespace"}).json()
    assert [answer["data"][0]["lab"][key] for key in ("totalCost", "cpuCost", "unpricedHours")] == [None, None, 1]
    assert "z9.large" in answer["warning"]


def backstage(client, window, aggregate, accumulate):
    """The number of bars, and the table."""
    asked = {"window": window, "aggregate": aggregate, "step": "1d", "accumulate": accumulate}
    sets, table = client.get(COMPUTE, asked).json()["data"], Counter()
    for row in (row for one in sets for row in one.values()):
        table[row["name"]] += row["totalCost"]
    return len(sets), table


def test_each_of_backstages_windows_has_its_days(shop):
    expected = {"today": (1, 6), "yesterday": (1, 12), "week": (4, 18), "month": (2, 18), "lastweek": (7, 0)}
    for window, (days, hours) in (expected | {"lastmonth": (31, 0), "6d": (6, 18), "89d": (89, 18)}).items():
        bars, table = backstage(shop, window, "namespace", "false")
        assert (bars, table.total()) == pytest.approx((days, hours * (WORKLOADS + RELEASED))), window


def test_each_of_backstages_breakdowns_adds_up(shop):
    expected = {"cluster": ("prod", WORKLOADS + RELEASED), "node": ("node-1", 0.38), "container": ("app", 0.38)}
    expected |= {"controllerKind": ("deployment", WEB), "controller": ("deployment:web", WEB), "pod": ("debug", DEBUG)}
    for aggregate, (name, hourly) in expected.items():
        for accumulate, days in (("true", 1), ("false", 6)):
            bars, table = backstage(shop, "6d", aggregate, accumulate)
            assert (bars, table[name], table.total()) == pytest.approx(
                (days, HOURS * hourly, HOURS * (WORKLOADS + RELEASED))
            )
