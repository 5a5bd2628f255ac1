"""Volumes and load balancers on the cluster's and the workloads' pages, and in the API's arithmetic."""

import csv
import html
import io
import re

import pytest

from pricing.commitments.commitment import Discount
from pricing.commitments.store import save_discount
from tests.support.api import holder
from tests.support.assets import ALB, NLB, ingress, mounting, service, storage_class, volume
from tests.support.objects import HOUR, node, pod, snapshot
from tests.web.test_pages import DAY_ONE, text

WEB = {"cluster": "prod", "namespace": "shop", "kind": "Pod", "name": "web"}


@pytest.fixture(autouse=True)
def _cluster(db):
    web = pod(labels={"app": "web", "team": "red"}, spec=mounting("data", "lost"))
    vault = pod("vault", namespace="treasury", labels={"app": "vault", "team": "blue"})
    volumes = [volume(), volume("spare", "50Gi"), volume("old", "25Gi", phase="Released")]
    fronts = [service(), ingress(), service("vault", namespace="treasury"), service("door", NLB)]
    fronts.append(ingress("vault", ["vault"], namespace="treasury"))
    for at_s in (0, HOUR):
        snapshot(at_s, node(), web, vault, storage_class(throughput="150"), *volumes, *fronts)


def page(client, **named):
    return text(client.get("/workload/", WEB | named | {"start": "2026-09-01", "end": "2026-09-02"}))


def test_the_cluster_page_lists_them_and_says_what_it_cannot_see(admin_client):
    shown = text(admin_client.get(f"/clusters/prod/?{DAY_ONE}&by=capacity-type"))
    shown += text(admin_client.get("/clusters/prod/assets/"))
    assert "3 volumes at $17.00 a month, of which $8.00 is for 2 that nothing uses" in shown
    assert "shop/data vol-pv-data 100 GiB gp3, 150 MiB/s class gp3 web $9.00" in shown
    assert "released since 1 Sep or earlier; counted as overhead $3.00" in shown.replace("Sep 2026", "Sep")
    assert "shared by 2 Ingresses web , vault $16.43" in shown
    assert "Data transfer, NAT gateways and load balancers' capacity units" in shown
    assert ("Volumes and load balancers" in shown, "Node unknown" in shown) == (True, False)
    rows = csv.DictReader(io.StringIO(admin_client.get("/clusters/prod/?format=balancers").text.lstrip("\ufeff")))
    assert {row["hostname"]: row["unused_since"] for row in rows} == {ALB: "", NLB: "2026-09-01T00:00:00Z"}


def test_the_cluster_page_does_not_wait_for_them_and_passes_its_parameters_on(admin_client, monkeypatch):
    snapshot(2 * HOUR, storage_class(), *(volume(f"disk-{size}", f"{size}Gi") for size in range(1, 27)))
    save_discount(Discount("ebs", 500_000, 0, None))
    with monkeypatch.context() as patch:
        patch.delattr("costboard.web.pages.clusters.inventory")
        answer = admin_client.get("/clusters/prod/?volumes=2&balancers=1&basis=list")
    assert answer.status_code == 200
    (address,) = re.findall(r'data-fragment="(/clusters/[^"]+)"', answer.text)
    fetched = admin_client.get(html.unescape(address))
    assert re.findall(r"shop/disk-\d+", fetched.text) == ["shop/disk-1"]
    assert "26 volumes at $28.08 a month" in text(fetched)  # 351 GiB at the list price
    slots = [re.findall(r'data-slot="(volumes|balancers)"', one.text) for one in (answer, fetched)]
    assert slots == [["volumes", "balancers"]] * 2


def test_a_workloads_page_works_out_its_volumes_and_its_part_of_a_load_balancer(admin_client):
    shown = page(admin_client)
    assert "100 GiB $0.08 $0.010959" in shown
    assert "25 MiB/s $0.04 $0.00137" in shown
    assert "Application Load Balancer, shared by 2 $0.01125" in shown
    assert "shop/lost The volume of this claim was not in the snapshot" in shown
    assert "the run rate of $5.00 a month" in page(admin_client, kind="PersistentVolumeClaim", name="spare")
    assert "with no pod behind it $0.0225" in page(admin_client, kind="Service", name="door", hour="2026-09-01")


def test_a_team_sees_its_part_of_a_shared_alb_but_not_whom_it_is_shared_with():
    answer = holder(team="red").get("/api/v1/workload/", WEB)
    arithmetic = answer.json()["arithmetic"]
    assert [(one["type"], one["shared_by"], one["cost"]) for one in arithmetic["volumes_and_load_balancers"]] == [
        ("volume", 1, "0.012328767"),  # $9 over 730 hours
        ("load-balancer", 2, "0.01125"),
    ]
    assert (arithmetic["claims_without_volume"], "vault" in answer.text) == (["lost"], False)
