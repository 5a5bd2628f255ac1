import pytest

from costboard.ledger.build import bring_all_up
from costboard.ledger.models import Period
from costboard.opencost import allocations
from costboard.statements.policy import change_policy
from tests.support.api import holder
from tests.support.bills import PROD, import_bill, row, split_row
from tests.support.comparing import commit
from tests.support.objects import HOUR, T0
from tests.support.teams import add_rule
from tests.support.two_teams import CONTROL_PLANE, DB, DEBUG, EVERYTHING, HOURS, IDLE, RELEASED, WEB, WORKLOADS

GIB = 2**30


def data(client, path="/allocation", **asked):
    answer = client.get(path, {"window": "7d", **asked})
    assert answer.status_code == 200, answer.text
    return answer.json()["data"]


def hourly(client, **asked):
    [found] = data(client, **asked)
    return {name: round(one["totalCost"] / HOURS, 6) for name, one in found.items()}


def test_an_allocation_has_its_parts_its_sizes_and_null_for_what_is_unknown(shop):
    [found] = data(shop, aggregate="controller", window="yesterday")
    expected = {
        **{"start": "2026-09-01T12:00:00Z", "end": "2026-09-02T00:00:00Z", "minutes": 720},
        **{"cpuCost": 2.16, "ramCost": 0.96, "loadBalancerCost": 0.36, "totalCost": 3.48, "gpuCount": 0},
        **{"cpuCores": 2, "cpuCoreHours": 24, "cpuCoreRequestAverage": 2, "cpuCoreUsageAverage": 0.5},
        **{"ramBytes": 8 * GIB, "ramByteUsageAverage": 4 * GIB, "ramEfficiency": 0.5, "networkTransferBytes": None},
        "totalEfficiency": round((2.16 * 0.25 + 0.96 * 0.5) / 3.12, 5),
        "window": {"start": "2026-09-01T00:00:00Z", "end": "2026-09-02T00:00:00Z"},
        "properties": {"cluster": "prod", "controller": "web", "controllerKind": "deployment"},
    }
    assert {key: found["deployment:web"][key] for key in expected} == expected
    db = found["statefulset:zebra-db"]
    assert [db[key] for key in ("pvCost", "pvBytes", "cpuCoreUsageAverage", "totalEfficiency")] == [0.24, *[None] * 3]


def test_by_default_each_container_has_a_row_with_its_pods_properties(shop):
    [found] = data(shop)
    assert found["prod/node-1/shop/web-1/app"]["properties"] == {
        **{"cluster": "prod", "node": "node-1", "namespace": "shop", "pod": "web-1", "container": "app"},
        **{"controller": "web", "controllerKind": "deployment"},
        "labels": {"team": "otter", "app": "web", "app_kubernetes_io_name": "store"},
    }
    assert sum(hourly(shop, includeIdle="true").values()) == pytest.approx(EVERYTHING)


def test_idle_is_given_when_either_parameter_asks(shop):
    each = {}, {"idle": "true"}, {"includeIdle": "true"}, {"idle": "true", "includeIdle": "false"}
    assert [hourly(shop, aggregate="team", **asked).get("__idle__") for asked in each] == [None, IDLE, IDLE, None]


def test_shared_idle_is_in_the_workloads_costs(shop):
    found = hourly(shop, aggregate="namespace", shareIdle="true")
    assert found["zebra-ns"] == pytest.approx(0.36 / 3 + 0.16 * 2 / 11 + 0.02, abs=1e-6)
    assert (sum(found.values()), "__idle__" in found) == (pytest.approx(EVERYTHING, abs=1e-5), False)


def test_the_summary_has_the_same_figures_by_step(shop):
    found = data(shop, "/model/allocation/compute/summary", window="2d", aggregate="namespace", accumulate="day")
    assert (found["step"], found["window"]["end"]) == (86_400 * 10**9, "2026-09-03T00:00:00Z")
    assert [one["allocations"]["zebra-ns"]["totalCost"] for one in found["sets"]] == pytest.approx([12 * DB, 6 * DB])


def test_windows_and_steps_are_opencosts(shop):
    for window, step, hours in (
        ("3h", "1h", [1, 1, 0]),
        ("1w", "", [18]),
        ("2h offset 1h", "", [3]),
        (f"{T0},{T0 + 20 * HOUR}", "8h", [0, 4, 4]),
        ("2026-09-01T15:00:00+02:00,2026-09-01T16:00:00Z", "", [3]),
        ("2026-08-29T00:00:00Z,2026-09-07T00:00:00Z", "week", [0, 18, 0]),
        ("2026-06-30T00:00:00Z,2026-10-02T00:00:00Z", "quarter", [0, 18, 0]),
    ):
        sets = data(shop, window=window, step=step, aggregate="namespace")
        assert [one["zebra-ns"]["totalCost"] / DB if one else 0 for one in sets] == pytest.approx(hours), window
    assert "widened" in shop.get("/allocation", {"window": "30m"}).json()["warning"]


@pytest.mark.slow
def test_filters(shop):
    for asked, expected in (
        ({"filter": 'namespace:"shop","zebra-ns"'}, WORKLOADS),
        ({"filter": 'namespace!:"shop"'}, DB),
        ({"filter": 'namespace:"shop"+label[app]!:"web"'}, DEBUG),
        ({"filter": 'namespace:"shop" controllerKind:"Deployment"'}, WEB),
        ({"filter": 'namespace:"shop"+namespace:"zebra-ns"'}, 0),
        ({"filter": '(pod<~:"web" | controllerName~>:"-db") + cluster~:"ro"'}, 0.26 + DB),
        ({"filter": 'namespace:"zebra-ns" | label[app_kubernetes_io_name]:"store"'}, WEB + DB),
        ({"filter": 'label[app]:"__unallocated__"'}, DB + DEBUG),
        ({"filter": 'node:"node-1"'}, 0.52),
        ({"filter": 'cluster!:"other"'}, WORKLOADS + IDLE + CONTROL_PLANE + RELEASED),
        ({"filterNamespaces": "zeb*,nowhere"}, DB),
        ({"filterControllers": "deployment:web,zebra-db", "filterClusters": "prod"}, WEB + DB),
        ({"filterLabels": "app:web"}, WEB),
    ):
        assert sum(hourly(shop, aggregate="cluster", includeIdle="true", **asked).values()) == pytest.approx(
            expected
        ), asked


def test_what_cannot_be_answered_is_refused_by_name(shop, monkeypatch):
    monkeypatch.setattr(allocations, "MOST_ROWS", 2)
    for asked, named in (
        *(({"aggregate": name}, name) for name in ("service", "annotation:a", "providerID", "colour", "label:")),
        *(({"window": text}, "window") for text in ("", "soon", "0d", "999999w", "2,1", "a,b", "1d offset")),
        *(({"step": text}, "step") for text in ("30m", "0h", "x")),
        *(({"filter": text}, "filter") for text in ("namespace:shop", '(pod:"a"', 'pod:"a")', 'pod:"a"+', "(" * 999)),
        ({"filter": 'pod:"a"+pod:"b"|pod:"c"'}, "brackets"),
        ({"filter": 'services:"web"'}, "services"),
        ({"filterLabels": "app"}, "filterLabels"),
        ({"shareNamespaces": "kube-system"}, "shareNamespaces"),
        ({"includeIdle": "maybe"}, "includeIdle"),
        ({"aggregate": "a\0"}, "NUL"),
        ({"window": "40d", "step": "1h"}, "750 steps"),
        ({"aggregate": "pod"}, "over 2 allocations"),
    ):
        answer = shop.get("/allocation", {"window": "7d", **asked})
        assert (answer.status_code, answer.json()["code"], named in answer.json()["message"]) == (400, 400, True), asked
    assets = shop.get("/model/assets")
    assert (assets.status_code, "/model/assets" in assets.json()["message"]) == (404, True)


def test_a_window_that_is_still_being_built_is_not_given_as_a_low_figure(shop):
    Period.objects.filter(span_s=HOUR, start_s=T0 + 13 * HOUR).update(stale=True)
    answer = shop.get("/allocation", {"window": "7d"})
    assert (answer.status_code, answer["Retry-After"]) == (503, "10")


def test_the_basis_is_that_of_statements_unless_another_is_asked_for(shop):
    commit("5", flat_discount_ppm=500_000)
    assert hourly(shop, aggregate="pod")["web-1"] == 0.065
    assert hourly(shop, aggregate="pod", basis="list")["web-1"] == 0.13
    change_policy({"basis": "list"})
    assert hourly(shop, aggregate="pod")["web-1"] == 0.13


@pytest.mark.slow
def test_the_bills_history_and_data_transfer_are_counted_on_the_billed_basis(shop):
    transfer = {"usage_type": "USE1-DataTransfer-Regional-Bytes", "tags": PROD}
    history = [row("i-0", "1", -48, tags=PROD), split_row("i-0", "0.4", -48), row("i-0", "0.2", -48, **transfer)]
    import_bill(history)
    bring_all_up()
    [found] = data(shop, aggregate="namespace", basis="billed", includeIdle="true")
    assert sum(one["totalCost"] for one in found.values()) == pytest.approx(HOURS * EVERYTHING + 1.2)
    assert found["shop"]["totalCost"] == pytest.approx(HOURS * (WEB + DEBUG) + 0.4)
    assert found["shop"]["start"] == "2026-08-30T00:00:00Z"


@pytest.mark.parametrize("aggregate", ["", "team", "node", "controller", "label:team", "container"])
def test_a_teams_token_gets_nothing_of_another_team(shop, aggregate):
    member, asked = holder(team="otter"), {"window": "7d", "aggregate": aggregate, "includeIdle": "true"}
    assert sum(hourly(member, **asked).values()) == pytest.approx(WEB)
    assert "zebra" not in member.get("/allocation", asked).text
    known, unknown = (member.get("/allocation", asked | {"filterNamespaces": f"shop,zebr{end}-ns"}) for end in "ay")
    assert known.text.replace("zebra", "zebry") == unknown.text


def test_nothing_is_given_without_a_token_that_reads(shop, client):
    askers = client, holder(expires_s=T0), holder(upload_to="prod")
    assert [one.get("/allocation?window=7d").json()["code"] for one in askers] == [401, 401, 403]
    assert shop.post("/allocation?window=7d").status_code == 405


def test_a_filter_on_a_team_follows_a_merge(shop):
    add_rule("alias", value="otter", team="beaver")
    for asked in ({"filter": 'team:"otter"'}, {"filterTeams": "otter"}, {"filter": 'team:"otter" | namespace:"x"'}):
        assert hourly(shop, aggregate="team", **asked) == pytest.approx({"beaver": WEB}), asked
    assert hourly(shop, aggregate="team", filter='team!:"otter","__unallocated__"').keys() == {"zebra%2Fdata"}
