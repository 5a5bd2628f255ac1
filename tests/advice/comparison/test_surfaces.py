"""The command, the API and the pages."""

import csv
import io
import re

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError

from clusters.models import Cluster
from costboard.advice.comparison import stored
from costboard.teams.models import Team, Token
from tests.support.api import check_answer
from tests.support.comparing import GB, VCPU, commit, history, near, on_fargate
from tests.support.objects import DAY, HOUR, node, pod, set_price

TEAM = "<b>a&b</b>"


@pytest.fixture
def prod():
    history(node(), pod(memory="8Gi", labels={"team": TEAM}), pod("db", spec={"hostPID": True}), seconds=4 * DAY + HOUR)
    return Cluster.objects.get()


@pytest.fixture
def api(client):
    headers = {"Authorization": f"Bearer {Token.objects.issue('test')}"}
    return lambda query="": client.get(f"/api/v1/comparisons/?{query}", headers=headers)


def work():
    for cluster in Cluster.objects.filter(id__in=stored.waiting()):
        stored.refresh(cluster)


def test_the_command_prints_the_ways_and_the_workloads(prod, run):
    out = run("compare", "prod", "--instance-types", "m5.xlarge")
    assert out.startswith("prod: There is nothing to gain: at $141.62 a month today")  # 730 hours at $0.194
    assert re.search(r"All on EC2 +\$283\.24 +\+\$141\.62", out)
    past = run("compare", "prod", "--instance-types", "m5.xlarge", "--window", "2026-09")
    assert re.search(r"As it ran +\$18\.82 +\$141\.62", past)  # 97 hours
    assert "stay on nodes: shop/db" in out


def test_the_command_explains_one_workload_or_team(prod, run):
    assert "2 vCPU / 9 GB" in run("compare", "prod", "--workload", "shop/web")
    rows = list(csv.DictReader(io.StringIO(run("compare", "prod", "--team", TEAM, "--format", "csv"))))
    assert [(row["name"], row["monthly_on_fargate"]) for row in rows] == [("web", "88.30445")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["other"], "no cluster named"),
        (["prod", "--workload", "wob"], "No workload named 'wob'"),
        (["prod", "--team", "x"], "Teams that have"),
        (["prod", "--headroom", "95"], "from 0 to 90"),
        (["prod", "--window", "soon"], "is not a window"),
    ],
)
def test_the_command_refuses_bad_input(prod, run, arguments, message):
    with pytest.raises(CommandError, match=message):
        run("compare", *arguments)


def test_the_api_queues_then_answers_as_the_command_does(prod, api, run):
    reply = api("cluster=prod&headroom=5")
    assert (reply.status_code, reply.json()["comparisons"][0]["status"]) == (202, "computing")
    work()
    (answer,) = api("cluster=prod&headroom=5").json()["comparisons"]
    direct = run("compare", "prod", "--headroom", "5", "--format", "json")
    assert answer | {"computed_at": None} == direct | {"computed_at": None}
    assert [one["name"] for one in api("workload=db").json()["comparisons"][0]["workloads"]] == ["db"]


@pytest.mark.parametrize(
    "query", ["colour=red", "purchase=5y", "basis=x", "cluster=%00", "min_nodes=x", "zones=1&zones=2"]
)
def test_the_api_refuses_bad_parameters(prod, api, query):
    reply = api(query)
    assert (reply.status_code, reply.json()["error"]["field"]) == (400, query.partition("=")[0])


def test_nothing_is_shown_without_signing_in(prod, client):
    assert client.get("/api/v1/comparisons/").status_code == 401
    for path in ("", "clusters/prod/", "team/", "progress/"):
        assert client.get(f"/compare/{path}").status_code == 302


def test_a_page_says_that_it_is_computing_and_learns_when_it_is_done(prod, admin_client):
    page = admin_client.get("/compare/clusters/prod/?instance_types=m5.xlarge&window=2026-09")
    waiting = page.context["waiting"]
    assert "Replaying the history" in page.text
    assert admin_client.get(waiting["address"]).json()["stage"] == waiting["stage"]
    work()
    assert admin_client.get(waiting["address"]).json()["stage"] != waiting["stage"]
    page = admin_client.get("/compare/clusters/prod/?instance_types=m5.xlarge&window=2026-09")
    assert "$283.24" in page.text
    lines = {line["name"]: line["y"] for line in page.context["trend"][1].figure["data"]}
    assert (lines["As it ran"], lines["All on EC2"]) == ([4.656] * 4, [9.312] * 4)  # and not the fifth day's one hour


def test_a_page_marks_an_answer_that_a_price_has_overtaken(prod, admin_client):
    work()
    assert "out of date" not in admin_client.get("/compare/").text
    set_price("m5.xlarge", "0.3")
    assert "out of date" in admin_client.get("/compare/").text


def test_a_team_is_summed_over_clusters_and_its_name_stays_text(prod, admin_client):
    history(*on_fargate("api", 1, memory="8Gi", labels={"team": TEAM}), cluster="test")
    work()
    page = admin_client.get("/compare/team/", {"name": TEAM})
    assert "$176.61" in page.text  # twice $88.30
    assert TEAM not in page.text + admin_client.get("/compare/").text


def test_a_bad_option_is_shown_beside_its_field(prod, admin_client):
    page = admin_client.get("/compare/clusters/prod/?headroom=lots")
    assert page.status_code == 400
    assert re.search(r'name="headroom" value="lots"[^>]*aria-invalid', page.text)


def test_pages_without_data_say_what_to_do(admin_client):
    Cluster.objects.create(name="new")
    for path in ("", "clusters/new/", "team/"):
        assert "until a cluster has a snapshot" in admin_client.get(f"/compare/{path}").text


def test_unknown_sides_are_shown_as_unknown(admin_client):
    history(node(region="cn-north-1"), pod())
    work()
    for path in ("", "clusters/prod/", "team/"):
        text = admin_client.get(f"/compare/{path}").text
        assert "unknown" in text
        assert "$0.00" not in text


def test_the_card_gives_the_verdict_and_the_size_or_the_reasons(prod, admin_client):
    def card(name):
        return admin_client.get(f"/workload/?idle=shared&cluster=prod&namespace=shop&kind=Pod&name={name}").text

    assert "Replaying the history" in card("web")
    work()
    assert "memory forces the pod up to 2 vCPU" in card("web")
    assert "no node could go" in card("web")
    assert "hostPID" in card("db")


@pytest.fixture
def shared(client):
    """Two teams in one cluster, one workload that both own pods of, and a cluster that only the other team is in."""
    mine, theirs = {"team": "mine"}, {"team": "secret-team"}
    history(
        node("secret-node"),
        pod("web", "secret-node", memory="8Gi", labels=mine),
        pod("both-0", "secret-node", owner=("StatefulSet", "both"), labels=mine),
        pod("both-1", "secret-node", owner=("StatefulSet", "both"), labels=theirs),
        pod("secret-bare", "secret-node", cpu=None, labels=theirs, spec={"hostPID": True}),
        pod("secret-agent-0", "secret-node", cpu="10m", memory="9Mi", owner=("DaemonSet", "secret-agent")),
    )
    history(node(), pod("secret-app", labels=theirs), cluster="secret-cluster")
    commit("0.1")
    work()
    member = User.objects.create_user("member")
    Team.objects.get_or_create(name="mine")[0].members.add(member)
    client.force_login(member)
    return client


def test_a_member_gets_their_own_verdicts_from_the_api_and_no_totals(shared):
    reply = shared.get("/api/v1/comparisons/")
    (found,) = reply.json()["comparisons"]
    assert "secret" not in reply.text
    assert not {"today", "ec2", "fargate", "verdict", "monthly_control_plane", "latest_plan"} & found.keys()
    assert ([team["team"] for team in found["teams"]], len(found["workloads"])) == (["mine"], 2)
    assert not any("$" in text for text in found["notes"])
    hidden, missing = (shared.get(f"/api/v1/comparisons/?cluster={name}") for name in ("secret-cluster", "none"))
    assert (hidden.status_code, hidden.text.replace("secret-cluster", "none")) == (404, missing.text)


def test_a_member_sees_only_their_own_pods_of_a_workload(shared):
    shared.get("/api/v1/comparisons/?basis=list")
    work()
    (found,) = shared.get("/api/v1/comparisons/?basis=list&workload=both").json()["comparisons"]
    assert near(found["workloads"][0]["fargate"]["monthly_cost"], (VCPU + 5 * GB) * 730)


def test_a_members_pages_name_nothing_of_other_teams(shared):
    card = "/workload/?cluster=prod&namespace=shop&kind=Pod&name=web"
    for address in ("/compare/", "/compare/?format=csv", "/compare/team/?name=mine", card):
        page = shared.get(address)
        assert (page.status_code, "secret-" in page.text.replace("secret-node", "", 9 * (address == card))) == (
            200,
            False,
        )
        assert "/compare/clusters/" not in page.text
    assert "On well-packed EC2" in shared.get(card).text
    others = ("team/?name=secret-team", "team/?name=none", "team/", "clusters/prod/")
    assert [shared.get(f"/compare/{path}").status_code for path in others] == [404, 404, 404, 403]


def test_the_cluster_page_has_the_choices_and_names_the_terms(prod, admin_client):
    set_price("m5.xlarge", "0.05", purchase="spot")
    address = "/compare/clusters/prod/?basis=list&purchase=spot&instance_types=m5.xlarge"
    admin_client.get(address)
    work()
    text = admin_client.get(address).text
    assert '<option value="spot" selected>' in text
    assert "List prices in USD, with planned nodes on spot" in text
    assert "$75.92" in text  # two nodes at $0.052 with their disks


def test_the_answer_fits_its_description(shared, admin_client):
    check_answer(admin_client.get("/api/v1/comparisons/").json(), "ComparisonList")


def test_a_csv_waits_until_the_comparison_is_up_to_date(prod, admin_client):
    def statuses():
        return {admin_client.get(f"/compare/{page}?format=csv").status_code for page in ("", "clusters/prod/")}

    assert statuses() == {503}
    work()
    assert statuses() == {200}
    set_price("m5.xlarge", "0.5")
    assert statuses() == {503}


def test_assumed_root_disks_are_told_beside_todays_cost(prod, admin_client, run):
    addresses = [f"/compare/{path}?instance_types=m5.xlarge" for path in ("", "clusters/prod/")]
    admin_client.get(addresses[0])
    work()
    for address in addresses:  # 20 GiB at $0.073
        assert admin_client.get(address).text.count("Includes $1.46 for assumed root disks") == 1
    assert "“Today” includes $1.46 a month for assumed root" in run("compare", "prod", "--instance-types", "m5.xlarge")
