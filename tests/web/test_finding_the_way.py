"""The overview, the menu, the search, and the links from one cost page to the next."""

import csv
import io
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from clusters.models import Cluster
from costboard.advice.comparison import stored
from costboard.budgets.entry import set_budget
from costboard.reports.models import SavedReport
from tests.support.changing import hours, replica, set_prices, times, two_teams
from tests.support.objects import DAY, HOUR, NO_PODS, T0, dump, fargate_node, node, pod, set_price, snapshot
from tests.support.spending import person, team_pod, watch
from tests.web.test_pages import DAY_ONE, an_hour_of, text, workload_page

pytestmark = pytest.mark.django_db


def links(response, label):
    """The addresses in one `nav`, by their text."""
    (nav,) = re.findall(rf'<nav[^>]*aria-label="{label}".*?</nav>', response.text, re.DOTALL)
    return {name: to.replace("&amp;", "&") for to, name in re.findall(r'href="(.*?)".*?>(.*?)</a>', nav)}


def deployment(name, **labels):
    metadata = {"name": name, "namespace": "shop", "uid": name, "labels": labels}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}


def test_the_overview_tells_the_month_the_change_and_what_needs_attention(admin_client, client, time_machine):
    watch([-7 * DAY, 2 * DAY], team_pod("red"), team_pod("blue"), pod("stray", created=-99 * DAY))
    time_machine.move_to(T0 + 2 * DAY)
    set_budget("40", team="blue")
    admin_client.force_login(person("root", is_superuser=True))
    assert "$2,952 $196.80 so far" in text(admin_client.get("/overview/forecast/"))  # $4.10 an hour
    assert "Cost did not change" in text(admin_client.get("/overview/changes/?window=yesterday"))
    notices = text(admin_client.get("/overview/attention/"))
    assert "Team blue is over its budget $48.00 spent, of $40.00" in notices
    assert "33% of the workloads&#x27; cost has no team $730.00 a month" in notices
    client.force_login(person("ann", "red"))
    assert "$720 $48.00 so far" in text(client.get("/overview/forecast/"))
    assert "Nothing does" in text(client.get("/overview/attention/"))


def test_after_a_first_upload_the_overview_leads_with_each_deployments_month(admin_client):
    set_price("m5.xlarge", "0.52")
    upload = SimpleUploadedFile("all.json", dump(node(), pod("cart")))
    response = admin_client.post("/upload/", {"name": "prod", "dumps": upload}, follow=True)
    assert response.request["PATH_INFO"] == "/"
    assert "Monthly cost $452.60" in text(response)
    assert "cart Pod · shop · prod 21% $94.90" in text(response)
    for page in (response, *map(admin_client.get, ("/workloads/", "/clusters/", "/clusters/prod/", "/teams/"))):
        assert not re.search("Spent|window observed", text(page))


def test_the_menu_has_seven_entries_and_keeps_the_dates(admin_client):
    an_hour_of(node(), pod())
    page = admin_client.get(f"/node/?cluster=prod&node=node-1&{DAY_ONE}")
    menu, tabs = links(page, "Main"), links(page, "Section")
    assert (len(menu), menu["Overview"], menu["Savings"]) == (7, f"/?{DAY_ONE}", "/findings/")
    assert tabs["Why it changed"] == f"/changes/?{DAY_ONE}"
    assert 'aria-current="page">Clusters' in page.text


def test_commitments_take_the_chosen_dates(admin_client):
    asked = "start=2026-08-30&through=2026-09-01"
    page = admin_client.get(f"/commitments/?{asked}")
    assert page.context["utilization"].window[:2] == (T0 - 2 * DAY, T0 + DAY)
    assert links(page, "Main")["Costs"] == f"/teams/?{asked}"


def test_the_search_finds_teams_workloads_and_nodes_but_nothing_of_another_team(admin_client, client):
    two_teams()
    assert admin_client.get("/search/?q=BLU&window=7d").url == "/team/?window=7d&name=blue"
    assert admin_client.get("/search/?q=node-1").url == "/node/?cluster=prod&node=node-1"
    assert admin_client.get("/search/?q=vau").url.endswith("namespace=treasury&kind=StatefulSet&name=vault")
    client.force_login(person("ann", "red"))
    assert "web StatefulSet · shop · prod" in text(client.get("/search/?q=e"))
    for typed in ("blu", "vau", "treas", "node-1"):
        assert "No team, workload" in text(client.get("/search/", {"q": typed}))


def test_a_bar_leads_to_its_time_and_a_chart_to_why_it_changed(admin_client):
    an_hour_of(node(), pod())
    page = admin_client.get("/workloads/?start=2026-08-31&through=2026-09-01&step=day&namespace=shop")
    assert page.context["view"].chart.figure["links"][1] == "?start=2026-09-01&end=2026-09-02&namespace=shop"
    assert 'href="/changes/?start=2026-08-31&amp;through=2026-09-01&amp;step=day&amp;namespace=shop"' in page.text
    assert "Why did it change?" not in admin_client.get(f"/explorer/?{DAY_ONE}&node=node-1").text


def test_a_bar_keeps_the_colours_though_the_order_changes(admin_client):
    set_price("m5.xlarge", "0.52")
    for hour in range(3):  # more namespaces than could each have their first choice, in an order that turns round
        sizes = {n: 100 + (-n if hour else 9 * n) for n in range(10)}
        pods = [
            pod(f"p{n}-{bool(hour)}", namespace=f"ns{n}", cpu=f"{cpu}m", memory="1Mi", created=min(hour, 1) * HOUR)
            for n, cpu in sizes.items()
        ]
        snapshot(hour * HOUR, node(), *pods)
    whole = admin_client.get("/explorer/", times(start=0, end=2)).context["view"].chart
    address = whole.figure["links"][1]
    zoomed = admin_client.get(f"/explorer/{address}").context["view"].chart
    assert (whole.legend[0][0], zoomed.legend[0][0]) == ("ns9", "ns0")
    assert dict(zoomed.legend) == dict(whole.legend)
    admin_client.post(f"/explorer/save/{address}", {"name": "Spike"})
    assert set(SavedReport.objects.get().parameters) == {"by", "start", "end"}


@pytest.mark.parametrize(
    ("address", "row"),
    [
        ("/clusters/?", "prod $0.13 $0.39 $0.10 $0.62 $452.60"),
        ("/explorer/?by=node&", "node-1 prod $0.13 $0.39 – $0.52 $379.60"),
        ("/explorer/?by=instance-type&", "m5.xlarge $0.13 $0.39 – $0.52 $379.60"),
    ],
)
def test_what_has_idle_is_one_row_with_its_whole_cost(admin_client, address, row):
    set_price("m5.xlarge", "0.52")
    an_hour_of(node(), pod())
    page = admin_client.get(address + DAY_ONE)
    assert row in text(page)
    assert "Idle" not in dict(page.context["view"].chart.legend)
    rows = csv.DictReader(io.StringIO(admin_client.get(f"{address}{DAY_ONE}&format=csv").text))
    assert {one["type"]: one["total"] for one in rows} == {"idle": "0.39", "allocated": "0.13", "overhead": "0.1"}


def test_the_spend_of_a_cluster_that_was_not_watched_is_unknown(admin_client, time_machine):
    set_price("m5.xlarge", "0.52")
    for cluster, day in (("old", -3), ("prod", 0)):
        for hour in (0, 1):
            snapshot(day * DAY + hour * HOUR, node(), pod(created=-9 * DAY), cluster=cluster)
    snapshot(HOUR, node(), pod(), cluster="new")
    time_machine.move_to(T0 + HOUR)
    page = text(admin_client.get(f"/clusters/?{DAY_ONE}"))
    assert "new – – – unknown $452.60" in page
    assert "Latest snapshot just now. That of old was 3 days ago." in page
    assert "Spent unknown No snapshots cover this window" in text(admin_client.get(f"/clusters/old/?{DAY_ONE}"))
    assert "$452.60 a month, without 2 newer clusters" in text(admin_client.get("/?start=2026-08-29&end=2026-08-30"))
    for path in ("/", "/clusters/"):
        assert "$0.00" not in text(admin_client.get(f"{path}?window=2026-07"))


def test_among_workloads_the_idle_of_all_clusters_is_one_row(admin_client):
    set_prices()
    for cluster in ("prod", "test"):
        hours([replica()], [replica()], cluster=cluster)
    page = text(admin_client.get("/workloads/", times(start=1, end=2)))
    assert "Idle Node capacity that no pod holds 63% $0.78 no change" in page


@pytest.mark.slow
def test_a_workload_has_one_monthly_figure_and_none_once_it_is_gone(admin_client):
    set_price("m5.xlarge", "0.52")
    an_hour_of(node(), pod(), pod("db"))
    stored.refresh(Cluster.objects.get())
    html = admin_client.get("/workload/?cluster=prod&namespace=shop&kind=Pod&name=web").text
    unfolded = re.sub(r'<details class="pod compared">.*?</details>', "", html, flags=re.DOTALL)
    assert re.findall(r'(\$[\d.,]+)</strong> <span class="unit">/ month', unfolded) == ["$94.90"]
    assert not re.search(r"at \$[\d.,]+ a month|against \$|of Fargate", unfolded)
    on_fargate, on_ec2 = (
        float(re.search(rf"On {side}</dt>.*?\$([\d.]+)", html, re.DOTALL)[1]) for side in ("Fargate", "well-packed EC2")
    )
    assert f"It costs {1 - on_fargate / on_ec2:.0%} less on Fargate than on well-packed EC2 nodes." in unfolded
    assert "Now, on" in html
    snapshot(2 * HOUR, node(), pod("db"))
    assert "Now, on" not in workload_page(admin_client)


def test_a_deployment_without_pods_is_listed_and_a_deleted_one_says_so(admin_client, client):
    old = pod("old-7d9f-x", owner=("ReplicaSet", "old-7d9f"), labels={"pod-template-hash": "7d9f"})
    paused = [deployment("paused", team="red"), deployment("secret", team="blue")]
    snapshot(0, node(), old, team_pod("red"), deployment("old"), *paused)
    snapshot(HOUR, node(), NO_PODS, *paused)
    assert "2 workloads without pods" in text(admin_client.get("/workloads/without-pods/"))
    assert "old Deployment deleted" in text(admin_client.get("/search/?q=old", follow=True))
    client.force_login(person("ann", "red"))
    assert "1 workload without pods" in text(client.get("/workloads/without-pods/"))
    assert "it has cost nothing" in text(client.get("/search/?q=paused", follow=True))
    assert client.get("/workload/?cluster=prod&namespace=shop&kind=Deployment&name=secret").status_code == 404


@pytest.mark.parametrize(("memory", "is_named"), [("8Gi", True), ("4Gi", False)])
def test_an_init_container_that_sets_a_fargate_size_is_named(admin_client, memory, is_named):
    spec = {"initContainers": [{"name": "migrate", "resources": {"requests": {"memory": memory}}}]}
    an_hour_of(fargate_node(), pod(node="fargate-ip-1", memory="4Gi", spec=spec))
    assert ("The init container migrate sets that: it asks for more memory" in workload_page(admin_client)) == is_named


def test_the_figures_of_a_page_add_up(admin_client):
    set_price("m5.xlarge", "0.52")
    an_hour_of(node(), *(pod(f"web-{n}", owner=("StatefulSet", "web"), cpu="250m", memory="1Gi") for n in range(12)))
    page = text(admin_client.get(f"/workloads/?{DAY_ONE}"))
    assert "Overhead is the other $0.10" in page
    assert "Control plane prod" in page
    pods = admin_client.get(f"/workload/pods/?cluster=prod&namespace=shop&kind=StatefulSet&name=web&{DAY_ONE}")
    assert "2 more $0.07 $47.45" in text(pods)  # an eighth of the node


def test_a_fall_in_idle_is_called_idle(admin_client):
    set_prices()
    hours([replica(), node("node-2")], [replica()])
    page = text(admin_client.get("/changes/", times(start=1, end=2)))
    assert "Cost fell by $0.52, because idle cost less" in page
    assert "Idle -$0.52" in page.replace("−", "-")


def test_assigning_a_namespace_says_so(admin_client):
    an_hour_of(node(), pod())
    form = {"cluster": "prod", "namespace": "shop", "kind": "Pod", "name": "web", "team": "red", "scope": "namespace"}
    page = text(admin_client.post("/teams/assign/", form, follow=True))
    assert ("Assign the namespace shop to red" in page, "fallback" in page) == (True, False)


def test_replacing_a_saved_report_leaves_it_shared(admin_client):
    admin_client.post("/explorer/save/?by=team", {"name": "Mine", "shared": "on"})
    admin_client.post("/explorer/save/?by=cluster", {"name": "Mine", "replace": "on"})
    assert list(SavedReport.objects.values_list("shared", "parameters")) == [(True, {"by": ["cluster"]})]


@pytest.mark.parametrize("asked", ["by=label:teir", "label:Tier=front"])
def test_a_mistyped_label_key_gets_a_hint_from_what_the_reader_may_see(client, asked):
    two_teams()
    client.force_login(person("ann", "red"))
    assert "Did you mean tier?" in text(client.get(f"/explorer/?{asked}"))
    assert "clearance" not in text(client.get("/explorer/?by=label:clearence"))


@pytest.mark.parametrize(
    ("path", "first", "last"),
    [("/", "start", "through"), ("/compare/", "start", "end"), ("/changes/", "earlier_start", "earlier_through")],
)
def test_dates_in_the_wrong_order_are_put_right(admin_client, path, first, last):
    response = admin_client.get(path, {first: "2026-09-09", last: "2026-09-01"})
    assert response.url == f"{path}?{first}=2026-09-01&{last}=2026-09-09"
