"""Each tool, called by the SDK's own client over both transports."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx2
import pytest
from django.db import connection
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from clusters.models import Cluster
from costboard.advice.comparison import stored
from costboard.base.errors import UserError
from costboard.mcp.advice import compare_fargate_and_ec2, list_findings
from costboard.mcp.costs import get_costs
from costboard.mcp.tool import Caller
from costboard.teams.access import OPERATOR, Role, Viewer
from costboard.teams.models import Token
from tests.support import manifests
from tests.support.api import holder
from tests.support.bills import import_bill, row
from tests.support.needs import ROOT
from tests.support.objects import node, pod, set_rates, snapshot
from tests.support.teams import add_rule
from tests.support.two_teams import DB, EVERYTHING, HOURS, WEB, two_teams_for_a_day

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]
MONTH = {"window": "2026-09"}
MANIFESTS = manifests.rendered(manifests.workload(replicas=2, cpu="1", memory="1Gi"))
CALLS = {
    "get_costs": {**MONTH, "by": ["team"], "limit": 2, "step": "week"},
    "explain_cost_change": {
        "start": "2026-09-02T00:00Z",
        "end": "2026-09-02T06:00Z",
        "earlier_start": "2026-09-01T12:00Z",
    },
    "list_findings": {},
    "compare_fargate_and_ec2": {},
    "estimate_manifests": {"manifests": MANIFESTS, "baseline": "", "cluster": "prod"},
    "get_bill": {"month": "2026-09", "limit": 1},
}


@pytest.fixture(autouse=True)
def company():
    set_rates({"fargate-vcpu": "0.04", "fargate-gb": "0.005"})
    two_teams_for_a_day()
    import_bill(
        [row("db-1", "7", service="AmazonRDS", usage_type="x"), row("b", "2", service="AmazonS3", usage_type="y")]
    )


async def _session(target, calls, mode):
    async with Client(target, mode=mode, read_timeout_seconds=120) as client:
        tools = (await client.list_tools()).tools
        assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
        return [tool.name for tool in tools], [await client.call_tool(*call) for call in calls]


def _run(coroutine):
    """In a thread of its own, since a browser test may have left an event loop in this one."""
    with ThreadPoolExecutor() as threads:
        return threads.submit(asyncio.run, coroutine).result()


def over_http(url, token, calls, mode="auto"):
    async def ask():
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
        ) as web:
            return await _session(streamable_http_client(f"{url}/mcp", http_client=web), calls, mode)

    return _run(ask())


def over_stdio(token, calls):
    if connection.vendor != "sqlite":
        pytest.skip("the program is given the test database as a file")
    env = {**os.environ, "DATABASE_URL": f"sqlite:///{connection.settings_dict['NAME']}", "COSTBOARD_TOKEN": token}
    env.pop("DJANGO_SETTINGS_MODULE", None)
    program = StdioServerParameters(command=sys.executable, args=[str(ROOT / "manage.py"), "mcp"], env=env)
    return _run(_session(program, calls, "auto"))


@pytest.fixture(params=["stdio", "http", "http with a handshake"])
def ask(request):
    if request.param == "stdio":  # which works out what is due by itself
        return lambda calls, **limits: over_stdio(Token.objects.issue("t", **limits) if limits else "", calls)
    stored.refresh(Cluster.objects.get())
    url, mode = request.getfixturevalue("live_server").url, "auto" if request.param == "http" else "legacy"
    return lambda calls, **limits: over_http(url, Token.objects.issue("t", **limits), calls, mode)


def answers(results):
    assert [result.content[0].text for result in results if result.is_error] == []
    assert all(json.loads(result.content[0].text) == result.structured_content for result in results)
    assert all("warnings" in result.content[0].text and len(result.content[0].text) < 8000 for result in results)
    return [result.structured_content for result in results]


def test_each_tool_gives_its_figure(ask):
    names, results = ask(CALLS.items())
    assert names == list(CALLS)
    costs, change, findings, compared, estimate, bill = answers(results)

    assert float(costs["total"]) == pytest.approx(HOURS * EVERYTHING)
    assert [(one["team"], one["total"]) for one in costs["rows"]] == [("otter", "5.22"), (None, "2.52")]
    assert sum(Decimal(one["total"]) for one in (*costs["rows"], costs["other_rows"])) == Decimal(costs["total"])
    assert [one["total"] for one in costs["steps"]] == [costs["total"], None, None, None, None]
    assert any("Gaps between snapshots" in warning for warning in costs["warnings"])
    assert (float(change["total"]), change["difference"]) == (pytest.approx(6 * EVERYTHING), "0")
    assert {one["rule"]: one["monthly_saving"] for one in findings["findings"]}["unused-volume"] == "7.3"
    [cluster] = compared["comparisons"]
    on_fargate = {one["name"]: one["monthly_on_fargate"] for one in cluster["workloads"]}
    assert (float(on_fargate["web"]), on_fargate["zebra-db"]) == (pytest.approx(2 * 730 * (0.04 + 5 * 0.005)), None)
    assert "verdict" in cluster
    assert float(estimate["change"]["fargate"]["added"]) == pytest.approx(2 * 730 * (0.04 + 2 * 0.005))
    assert (bill["invoiced"], bill["rows"][0]["service"], bill["other_rows"]["invoiced"]) == ("9", "AmazonRDS", "2")


def test_a_teams_token_gets_nothing_of_another_team(ask):
    finer = [("get_costs", {**MONTH, "by": ["node", "pod", "container", "label:team"], "idle": "shared"})]
    finer += [("get_costs", {**MONTH, "filters": {"namespace": ["shop"]}, "as_on_statements": True})]
    calls = [*((name, asked) for name, asked in CALLS.items() if name != "get_bill"), *finer]
    names, (*results, bill) = ask([*calls, ("get_bill", CALLS["get_bill"])], team="otter")
    assert ("get_bill" in names, bill.is_error, "AmazonRDS" in bill.content[0].text) == (False, True, False)
    costs, _, findings, compared, *_ = found = answers(results)
    assert not any(word in json.dumps(found) for word in ("zebra", "debug", "pv-old", str(round(HOURS * DB, 2))))
    assert float(costs["total"]) == pytest.approx(HOURS * WEB)
    assert {one["team"] for one in findings["findings"]} <= {"otter"}
    assert not {"verdict", "scenarios"} & compared["comparisons"][0].keys()


def test_findings_beyond_the_limit_get_no_sum_since_they_overlap():
    found = list_findings(Caller(OPERATOR, patient=True), {"limit": 0})
    assert (found["findings"], set(found["other_findings"])) == ([], {"count"})


def test_a_wrong_argument_is_named_and_a_finding_comes_in_full(live_server):
    wrong = [
        ("get_costs", {"colour": "red"}, "colour"),
        ("get_costs", {"by": "team"}, "by must be a list"),
        ("get_costs", {"limit": 101}, "limit"),
        ("get_costs", {"filters": {"window": ["7d"]}}, "not a filter"),
        ("get_costs", {"window": "30d", "step": "hour"}, "100 steps"),
        ("list_findings", {"id": "nothing"}, "no finding"),
        ("list_findings", {"cluster": ["prd"]}, "prd"),
        ("estimate_manifests", {"manifests": "{", "region": "us-east-1"}, "manifests"),
        ("get_bill", {}, "month is missing"),
        ("delete_everything", {}, "not a tool"),
    ]
    token = Token.objects.issue("t")
    calls = [*((name, asked) for name, asked, _ in wrong), ("list_findings", {"rule": ["unused-volume"], "team": None})]
    _, (*results, findings) = over_http(live_server.url, token, calls)
    for result, (*_, words) in zip(results, wrong, strict=True):
        assert (result.is_error, words in result.content[0].text) == (True, True), result.content[0].text
    [brief] = findings.structured_content["findings"]
    [full] = answers(over_http(live_server.url, token, [("list_findings", {"id": brief["id"]})])[1])
    assert "pv-old" in full["changes"][0]["text"]


def test_http_takes_only_a_post_with_a_token_that_reads(client, admin_client):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    askers = client, admin_client, holder(expires_s=1), holder(upload_to="prod"), holder(team="otter")
    sent = {"content_type": "application/json", "headers": {"Accept": "application/json, text/event-stream"}}
    assert [one.post("/mcp", body, **sent).status_code for one in askers] == [401, 401, 401, 403, 200]
    assert [one.get("/mcp").status_code for one in (client, holder(team="otter"))] == [401, 405]
    assert [holder().post("/mcp", text, **sent).status_code for text in ("{", " " * 3 * 2**20)] == [400, 413]


def test_a_filter_on_a_team_follows_a_merge():
    snapshot(0, node(), pod(memory="400m", labels={"team": "otter"}), cluster="odd")
    add_rule("alias", value="otter", team="beaver")
    caller, asked = Caller(OPERATOR, patient=True), {"team": ["otter"]}
    assert {one["team"] for one in list_findings(caller, asked)["findings"]} == {"beaver"}
    asked["cluster"] = ["prod"]
    [found] = compare_fargate_and_ec2(caller, asked)["comparisons"]
    assert ([one["team"] for one in found["teams"]], found["workloads"][0]["name"]) == (["beaver"], "web")


@pytest.mark.parametrize("tool", [list_findings, compare_fargate_and_ec2])
def test_a_misspelt_team_and_anothers_are_refused_alike(tool):
    for team in ("oter", "zebra/data"):
        with pytest.raises(UserError, match=f"^You see no team named '{team}'.$"):
            tool(Caller(Viewer(Role.MEMBER, frozenset(["otter"]))), {"team": [team]})


def test_a_window_that_was_never_watched_has_no_total():
    found = get_costs(Caller(OPERATOR), {"window": "2026-01"})
    assert (found["total"], found["monthly_run_rate"]) == (None, None)
