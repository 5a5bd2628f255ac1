import gzip
import io
import re
import subprocess

import pytest
import requests
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from clusters.models import Cluster, Snapshot
from costboard.api import clusters
from tests.support.api import holder, refusal, table
from tests.support.needs import ROOT, program
from tests.support.objects import HOUR, T0, dump, node, pod, snapshot

pytestmark = pytest.mark.django_db
CLUSTERS, UPLOAD = "/api/v1/clusters/", "/api/v1/clusters/prod/snapshots/"
DUMP, JSON, GZIP = dump(node(), pod()), "application/json", {"Content-Encoding": "gzip"}


def form(**files):
    return encode_multipart(BOUNDARY, {"file": [SimpleUploadedFile(n.replace("_", "."), d) for n, d in files.items()]})


def send(client, body, media_type=JSON, headers=None, query=""):
    return client.generic("POST", UPLOAD + query, body, media_type, headers=headers)


def test_clusters_are_listed_with_their_latest_snapshot_and_never_a_kubeconfig(django_assert_max_num_queries):
    for name in ("prod", "a", "b", "c"):
        snapshot(0, node(), pod(), cluster=name)
    Cluster.objects.filter(name="prod").update(access="kubeconfig", kubeconfig="/etc/secret/config", context="hidden")
    Snapshot.objects.create(cluster=Cluster.objects.get(name="prod"), at_s=T0 + 60, error="/etc/secret/config is gone.")
    client = holder()
    with django_assert_max_num_queries(3):
        listed = client.get(CLUSTERS)
    one, snapshots = client.get(f"{CLUSTERS}prod/"), client.get(UPLOAD)
    assert listed.json()["clusters"][-1] == one.json()
    shown = {name: one.json()[name] for name in ("status", "latest_snapshot", "nodes", "pods")}
    assert shown == {"status": "failing", "latest_snapshot": "2026-09-01T00:00:00Z", "nodes": 1, "pods": 1}
    assert [row["pods"] for row in snapshots.json()["snapshots"]] == [None, 1]
    assert not re.search("secret|hidden", listed.text + one.text + snapshots.text)
    assert refusal(client.get(f"{CLUSTERS}other/")) == (404, "name")
    assert {holder(team="web").get(address).status_code for address in (CLUSTERS, UPLOAD)} == {403}


def test_snapshots_are_paged_from_the_newest(admin_client):
    for hours in range(4):
        snapshot(hours * HOUR, node(), pod())
    rows = table(admin_client.get(UPLOAD, {"end": "2026-09-01T03:00Z", "limit": 2, "format": "csv"}))
    assert [row["at"] for row in rows] == ["2026-09-01T02:00:00Z", "2026-09-01T01:00:00Z"]


def test_only_an_administrator_removes_a_cluster_and_only_purge_deletes_history(admin_client):
    snapshot(0, node(), pod())
    address = f"{CLUSTERS}prod/"
    assert refusal(holder().delete(address)) == (403, None)
    assert refusal(admin_client.delete(f"{address}?purge=perhaps")) == (400, "purge")
    assert (admin_client.delete(address).status_code, admin_client.get(address).json()["status"]) == (204, "removed")
    assert (admin_client.delete(f"{address}?purge=true").status_code, Cluster.objects.count()) == (204, 0)


@pytest.mark.parametrize(
    ("body", "media_type", "headers"),
    [
        (DUMP, JSON, None),
        (DUMP, "application/x-www-form-urlencoded", None),  # curl's default
        (gzip.compress(dump(node())) + gzip.compress(dump(pod())), JSON, GZIP),
        (form(nodes_json=dump(node()), pods_json_gz=gzip.compress(dump(pod()))), MULTIPART_CONTENT, None),
        (gzip.compress(form(all_json=DUMP)), MULTIPART_CONTENT, GZIP),
    ],
    ids=["raw", "unlabelled", "gzip", "form", "gzipped form"],
)
def test_uploads_become_costs(body, media_type, headers):
    uploader = holder(upload_to="prod")
    for at in ("2026-09-01T00:00Z", "2026-09-01T01:00Z"):
        response = send(uploader, body, media_type, headers, f"?at={at}")
        assert (response.status_code, response.json()["nodes"], response.json()["pods"]) == (201, 1, 1)
    assert holder().get("/api/v1/costs/").json()["total"] == "0.292"


class Untouchable(io.RawIOBase):
    def read(self, *_):
        pytest.fail("the body was read")


@pytest.mark.parametrize("who", ["stranger", "reader", "team", "other cluster", "expired", "forged session"])
def test_anyone_else_is_refused_before_the_body_is_read(admin_user, who):
    limits = {"reader": {}, "team": {"team": "web"}, "other cluster": {"upload_to": "prod2"}}
    limits["expired"] = {"upload_to": "prod", "expires_s": 1}
    client = holder(**limits[who]) if who in limits else Client(enforce_csrf_checks=True)
    if who == "forged session":
        client.force_login(admin_user)
        client.cookies["csrftoken"] = "a" * 32
    response = client.generic("POST", UPLOAD, b"x", MULTIPART_CONTENT, **{"wsgi.input": Untouchable()})
    assert (refusal(response)[0], Cluster.objects.count()) == (401 if who in ("stranger", "expired") else 403, 0)


def test_an_upload_token_can_do_nothing_else():
    snapshot(0, node(), pod())
    client = holder(upload_to="prod")
    answers = [client.get(f"/api/v1/{path}") for path in ("costs/", "clusters/prod/snapshots/", "prices/", "schema/")]
    answers += [client.delete(f"{CLUSTERS}prod/"), client.post("/api/v1/prices/")]
    assert {answer.status_code for answer in answers} == {403}


@pytest.mark.parametrize(
    ("body", "media_type", "headers", "query", "expected"),
    [
        (b"", JSON, None, "", (400, "file")),
        (DUMP[:-30], JSON, None, "", (400, "file")),
        (DUMP, JSON, GZIP, "", (400, "file")),
        (gzip.compress(DUMP)[:-9], JSON, GZIP, "", (400, "file")),
        (form(a_json=dump(node()), b_json=dump(pod()))[:-60], MULTIPART_CONTENT, None, "", (400, "file")),
        (encode_multipart(BOUNDARY, {"at": "2026-09-01"}), MULTIPART_CONTENT, None, "", (400, "at")),
        (DUMP, "multipart/form-data", None, "", (400, "file")),
        (DUMP, JSON, {"Content-Encoding": "br"}, "", (415, "Content-Encoding")),
        (DUMP, JSON, None, "?at=soon", (400, "at")),
        (DUMP, JSON, None, "?namespace=other", (400, "namespace")),
        (b" " * (2**20 + 1), JSON, None, "", (413, "file")),
        (gzip.compress(b" " * 2**22), JSON, GZIP, "", (413, "file")),
        (
            form(**dict.fromkeys(("a_gz", "b_gz"), gzip.compress(b" " * 600_000))),
            MULTIPART_CONTENT,
            None,
            "",
            (413, "file"),
        ),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_upload_stores_nothing(monkeypatch, body, media_type, headers, query, expected):
    monkeypatch.setattr(clusters, "MAX_UPLOAD_BYTES", 2**20)
    assert refusal(send(holder(upload_to="prod"), body, media_type, headers, query)) == expected
    assert not Cluster.objects.exists()


def test_the_manuals_commands_upload_to_a_real_server(costboard, tmp_path):
    script = re.search(r"```sh\n(curl .*?)```", (ROOT / "docs/reference/clusters.md").read_text(), re.DOTALL)[1]
    program("curl")
    (tmp_path / "prod.json").write_bytes(DUMP)
    uploader, reader = (
        costboard("token", "create", *more).out.strip() for more in (["up", "--upload-to=prod"], ["read"])
    )
    with costboard.serving() as server:
        env = costboard.env | {"COSTBOARD": server.url, "TOKEN": uploader}
        subprocess.run(["bash", "-c", script], env=env, cwd=tmp_path, check=True)
        costs = requests.get(f"{server.url}/api/v1/costs/", headers={"Authorization": f"Bearer {reader}"}, timeout=60)
    assert costs.json()["monthly_run_rate"] == "213.16"  # 730 hours at $0.292


def test_the_command_lists_clusters_as_the_api_does(run):
    snapshot(0, node(), pod())
    Snapshot.objects.create(cluster=Cluster.objects.get(), at_s=T0 + 60, error="No answer.")
    (row,) = run("cluster", "list", "--format", "json")["clusters"]
    assert [row] == holder().get(CLUSTERS).json()["clusters"]
    assert (row["status"], row["pods"], row["latest_snapshot"]) == ("failing", 1, "2026-09-01T00:00:00Z")
