import csv
import io

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.html import strip_tags

from clusters.models import Cluster
from costboard.web.account import first_administrator_path
from tests.support.objects import HOUR, NO_PODS, dump, fargate_node, node, pod, set_price, snapshot

pytestmark = pytest.mark.django_db
DAY_ONE = "start=2026-09-01&end=2026-09-02"


def text(response):
    assert response.status_code == 200
    return " ".join(strip_tags(response.text.replace("<", " <")).split())


def workload_page(client, name="web", more=""):
    return text(client.get(f"/workload/?cluster=prod&namespace=shop&kind=Pod&name={name}&{DAY_ONE}{more}"))


def an_hour_of(*objects):
    snapshot(0, *objects)
    snapshot(HOUR, *objects)


def test_the_first_administrators_link_works_once(client):
    path, password = first_administrator_path(), "correct horse battery"
    form = {"username": "admin", "password1": password, "password2": password}
    assert client.post("/setup/guess/", form).status_code == 404
    assert client.post(path, form).status_code == 302
    assert client.post(path, form | {"username": "second"}).status_code == 404
    assert list(User.objects.values_list("username", "is_superuser")) == [("admin", True)]


def test_the_open_demo_lets_in_only_loopback_and_only_to_look(client, settings):
    settings.OPEN_DEMO = True
    assert client.get("/").status_code == 200
    assert client.get("/", REMOTE_ADDR="203.0.113.9").status_code == 302
    for path in ("/connect/", "/upload/", "/demo/remove/", "/status/"):
        assert client.post(path, {"name": "x"}).status_code == 403


def test_a_workload_page_shows_its_share_of_the_node(admin_client):
    set_price("m5.xlarge", "0.52")
    an_hour_of(node(), pod(memory="0.1Gi"))
    page = workload_page(admin_client)
    assert "CPU $0.36 1 vCPU ÷ 4 vCPU $0.09" in page
    assert "Memory $0.16 102.4 MiB ÷ 16 GiB $0.001" in page
    assert "the run rate of $66.43 a month" in page


def test_a_workload_page_shows_its_fargate_size(admin_client):
    an_hour_of(fargate_node(), pod(node="fargate-ip-1", memory="8Gi"))
    page = workload_page(admin_client)
    assert "The smallest that fits is 2 vCPU / 9 GB" in page
    assert "Memory 9 GB $0.004445 $0.040005" in page
    assert "starter list, 2025-10-28" in page


def test_a_workload_that_has_ended_is_explained_by_its_last_hour_or_any_other(admin_client):
    snapshot(0, node(), pod(deleting=HOUR + 900))
    snapshot(3 * HOUR, node(), NO_PODS)
    assert "It ran for 15 minutes of this hour" in workload_page(admin_client)
    assert "For the hour $0.048" in workload_page(admin_client, more="&hour=2026-09-01T00:00")
    assert "No pod ran in that hour" in workload_page(admin_client, more="&hour=2026-01-01T00:00")
    assert "No pod ran in that hour" in workload_page(admin_client, more="&hour=2026-09-01T05:00")


def test_what_is_unpriced_is_never_shown_as_free(admin_client):
    an_hour_of(node(instance_type="z9.mystery"), pod())
    assert "Spent unpriced" in workload_page(admin_client)
    for path in ("/", "/workloads/", "/clusters/", "/clusters/prod/"):
        assert "Unpriced nodes are left out" in text(admin_client.get(f"{path}?{DAY_ONE}"))


def test_a_cluster_page_shows_node_groups_with_their_idle(admin_client):
    set_price("m5.xlarge", "0.52")
    an_hour_of(node(allocatable={"cpu": "4", "memory": "14Gi"}), pod())
    assert "1 × m5.xlarge 75% $0.13 $0.37 $0.02 $0.52 $379.60" in text(admin_client.get(f"/clusters/prod/?{DAY_ONE}"))
    (group,) = csv.DictReader(io.StringIO(admin_client.get(f"/clusters/prod/?{DAY_ONE}&format=node-groups").text))
    assert (group["node_group"], group["total"]) == ("general", "0.52")


def test_a_table_is_searched_sorted_and_downloaded(admin_client):
    an_hour_of(node(), pod("api-a"), pod("api-b", cpu="2", memory="8Gi"), pod("db"))
    response = admin_client.get(f"/workloads/?{DAY_ONE}&q=API&sort=name&format=csv")
    assert [(r["name"], r["total"]) for r in csv.DictReader(io.StringIO(response.text))] == [
        ("api-a", "0.048"),
        ("api-b", "0.096"),
    ]


def test_names_stay_text_in_pages_and_charts(admin_client):
    name = "<img src=x>`</script>"
    an_hour_of(
        node(name, labels={"eks.amazonaws.com/nodegroup": name}), node("b", name), pod(name, name, namespace=name)
    )
    for path in ("/?by=workload&", "/workloads/?", "/clusters/prod/?by=node-group&"):
        html = admin_client.get(path + DAY_ONE).text
        assert "&lt;img src=x&gt;" in html
        assert "<img src=x" not in html
        assert "\\u003Cimg" not in html


def test_a_bad_address_gets_a_page_that_says_why(admin_client):
    an_hour_of(node())
    response = admin_client.get("/?window=fortnight")
    assert (response.status_code, "is not a window" in response.text) == (400, True)


def test_an_unknown_host_name_is_refused_with_the_setting_that_allows_it(client):
    response = client.get("/", headers={"host": "costs.example"})
    assert (response.status_code, "COSTBOARD_ALLOWED_HOSTS" in response.text) == (400, True)


def test_a_refused_upload_says_why_and_stores_nothing(admin_client):
    upload = SimpleUploadedFile("nodes.json", dump(node())[:-30])
    assert "nodes.json: line" in text(admin_client.post("/upload/", {"name": "prod", "dumps": upload}))
    assert not Cluster.objects.exists()


def test_prices_are_imported_on_the_status_page(admin_client):
    upload = SimpleUploadedFile("prices.csv", b"region,instance_type,usd_per_hour\nus-east-1,m5.large,0.09\n")
    assert "Imported 1 price for us-east-1" in text(admin_client.post("/status/", {"file": upload}, follow=True))


@pytest.mark.parametrize(("history", "left"), [("keep", [True]), ("delete", [])])
def test_removing_a_cluster_keeps_its_history_unless_asked(admin_client, history, left):
    an_hour_of(node(), pod())
    assert text(admin_client.post("/clusters/prod/remove/", {"history": history}, follow=True))
    assert [cluster.removed for cluster in Cluster.objects.all()] == left
