"""Files that would damage a cluster's history, on the command line, the page and the API."""

import json
import re
import sqlite3
from contextlib import closing, nullcontext

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from clusters.kube import documents
from clusters.models import BalancerRun, Cluster, LabelSet, NodeRun, PodRun, VolumeRun
from costboard.alerts.models import Alert
from costboard.base.clock import rfc3339
from costboard.base.errors import UserError
from costboard.ledger.inventory import inventory
from costboard.statements.models import Bill
from tests.support.api import holder, refusal
from tests.support.assets import (
    NLB,
    binding,
    claim,
    gateway,
    gateway_class,
    ingress,
    mounting,
    service,
    storage_class,
    volume,
)
from tests.support.objects import HOUR, T0, dump, metrics, namespace, node, owner, pod, snapshot

pytestmark = pytest.mark.django_db
UPLOAD = "/api/v1/clusters/prod/snapshots/"
SYSTEM, DNS, API = (
    namespace("kube-system"),
    pod("dns", namespace="kube-system"),
    service("kubernetes", namespace="default"),
)
WHOLE = (SYSTEM, node(), DNS, pod(), pod("db", namespace="data"), API, storage_class())


def running(model=PodRun):
    return sorted(model.objects.filter(end_s=None).values_list("name", flat=True))


def instance(name, **more):
    return node(name, **more) | {"spec": {"providerID": f"aws:///us-east-1a/i-{name.encode().hex():0>17}"}}


@pytest.fixture(params=["command", "page", "API"])
def upload(request, run, admin_client, tmp_path):
    """Gives nothing if the files are taken, and else the flag that the refusal offers."""

    def upload(after_s, *objects, flag=None):
        at, data, flags = rfc3339(T0 + after_s), dump(*objects), {flag: "true"} if flag else {}
        if request.param == "API":
            answer = admin_client.post(UPLOAD, data, "application/json", query_params={"at": at, **flags})
            return None if answer.status_code == 201 else refusal(answer)[1]
        if request.param == "page":
            form = {"name": "prod", "at": at, "dumps": SimpleUploadedFile("a.json", data), **flags}
            answer = admin_client.post("/upload/", form)
            return None if answer.status_code == 302 else "".join(re.findall(r'"checkbox" name="(\w+)"', answer.text))
        (tmp_path / "a.json").write_bytes(data)
        try:
            run("snapshot", "prod", "--file", tmp_path / "a.json", "--at", at, *(f"--{name}" for name in flags))
        except CommandError as error:
            return re.search(r"\(--(\w+)\)", str(error))[1]

    return upload


def test_another_clusters_files_are_refused_unless_the_cluster_was_rebuilt(upload):
    other = namespace("kube-system", uid="other"), node("node-2"), pod("new", "node-2")
    assert upload(0, *WHOLE, volume()) is None
    assert (upload(HOUR, *other), running()) == ("rebuilt", ["db", "dns", "web"])
    assert upload(HOUR, *other, flag="rebuilt") is upload(2 * HOUR, *other) is None
    assert (running(), running(VolumeRun), Cluster.objects.get().history) == (["new"], [], (T0, T0 + 2 * HOUR))
    assert upload(3 * HOUR, *WHOLE) == "rebuilt"


def test_one_namespaces_pods_end_no_others_unless_forced(upload):
    upload(0, *WHOLE)
    assert (upload(HOUR, pod()), running()) == ("force", ["db", "dns", "web"])
    assert (upload(HOUR, pod(), flag="force"), running()) == (None, ["web"])


def test_usage_alone_makes_no_cluster_and_does_not_move_one_on(upload):
    usage = metrics("web", "1", "1Gi")
    assert (upload(HOUR, usage), Cluster.objects.count()) == ("force", 0)
    assert [upload(0, *WHOLE), upload(60, usage), upload(HOUR, usage)] == [None, None, "force"]


def test_a_removed_cluster_stays_removed_unless_it_is_resumed(upload, run):
    upload(0, *WHOLE)
    run("cluster", "remove", "prod")
    assert (upload(HOUR, *WHOLE), Cluster.objects.get().removed) == ("resume", True)
    assert refusal(holder(upload_to="prod").post(f"{UPLOAD}?resume=true", dump(*WHOLE), "application/json"))[0] == 403
    assert (upload(HOUR, *WHOLE, flag="resume"), Cluster.objects.get().removed) == (None, False)


def test_without_kube_system_another_cluster_is_known_by_its_instances():
    snapshot(0, instance("a"))
    snapshot(HOUR, instance("b", created=600))  # which replaced it
    with pytest.raises(UserError, match="different cluster"):
        snapshot(2 * HOUR, instance("c", created=600))
    with pytest.raises(UserError, match="same cluster as prod"):
        snapshot(2 * HOUR, instance("b"), SYSTEM, cluster="again")


@pytest.mark.parametrize(
    "part",
    [
        (SYSTEM, namespace(), namespace("data"), node(), pod(), storage_class()),  # the whole command, without -A
        (pod(), pod("db", namespace="data")),
        (node(), DNS),
        (API,),
        (node("node-2"), DNS, pod(), pod("db", namespace="data")),
    ],
)
def test_other_parts_of_a_cluster_are_refused_too(part):
    snapshot(0, *WHOLE, node("node-2"), service(hostname=NLB))
    with pytest.raises(UserError, match="would end"):
        snapshot(HOUR, *part)


def agents(*nodes, names=("aws-node", "kube-proxy")):
    return [
        pod(f"{name}-{on}", on, namespace="kube-system", owner=("DaemonSet", name)) for name in names for on in nodes
    ]


@pytest.mark.parametrize(
    ("later", "refused"),
    [
        ([DNS, pod(node="a")], True),  # chosen by a label
        ([pod(node="a"), *agents("a")], True),  # chosen by their node
        ([node("a")], True),
        ([pod(node="a"), *agents(*"abc", names=["aws-node"])], False),  # a DaemonSet was deleted
        ([node("a"), pod(node="a"), *agents("a")], False),  # the cluster shrank
        ([node("a"), node("b")], False),
        ([pod(node="d"), *agents(*"de")], False),  # the nodes were replaced, and come in the next file
        ([node("d")], False),  # the nodes were replaced, and the pods come in the next file
    ],
)
def test_files_with_a_selection_of_the_pods_or_nodes_are_refused(later, refused):
    snapshot(0, *map(node, "abc"), pod(node="a"), *agents(*"abc"))
    with pytest.raises(UserError, match="would end") if refused else nullcontext():
        snapshot(HOUR, *later)


def test_a_namespace_that_was_emptied_or_deleted_is_no_reason_to_refuse():
    snapshot(0, node(), pod(), pod("db", namespace="data"), pod("job", namespace="ci"))
    snapshot(60, node(), pod(), pod("job", namespace="ci"))
    snapshot(120, SYSTEM, namespace(), node(), pod())
    snapshot(180, node(), pod("db", namespace="data"), owner("Deployment", "web"))
    assert running() == ["db"]


def test_the_page_counts_what_was_in_the_files(admin_client):
    snapshot(0, node(), pod(), pod("db", namespace="data"))
    form = {"name": "prod", "namespaces": "shop", "at": "2026-09-01T01:00Z"}
    answer = admin_client.post("/upload/", form | {"dumps": SimpleUploadedFile("a.json", dump(pod()))}, follow=True)
    assert "Read 0 nodes and 1 pod." in answer.text


@pytest.mark.parametrize(
    ("last", "later", "left"),
    [
        ([ingress()], WHOLE, 0),
        ([ingress()], WHOLE[:-1], 1),
        ([binding()], WHOLE, 0),
        ([gateway(), gateway_class()], (*WHOLE, gateway_class()), 0),
        ([gateway(), gateway_class()], WHOLE, 1),  # saved without the newer kinds
        ([volume()], (*WHOLE, claim()), 1),
        ([volume()], (*WHOLE, pod("user", spec=mounting("data"))), 1),
    ],
)
def test_the_last_of_a_kind_ends_only_where_the_listing_is_evidently_whole(last, later, left):
    snapshot(0, *WHOLE, *last)
    assert len(running(BalancerRun) + running(VolumeRun)) == 1
    notes = snapshot(HOUR, *later).notes
    assert (len(running(BalancerRun) + running(VolumeRun)), str(notes).count("still charged")) == (left, left)


def test_a_purge_keeps_what_other_clusters_use_and_ends_what_is_kept_under_its_name(run):
    shared = node(), pod(labels={"team": "web"}), service(hostname=NLB, labels={"only": "in JSON"})
    for name in ("prod", "staging"):
        snapshot(0, *shared, pod("own", labels={"of": name}), cluster=name)
        Bill.objects.create(month_s=T0, cluster=name, nano=1)
    raised = {"episode": 1, "until_s": 0, "at_s": 0}
    Alert.objects.create(topic="silence", subject=1, title="Cluster prod has stopped reporting", **raised)
    Alert.objects.create(
        topic="anomaly", subject=2, lines=["Pod shop/own in prod: $9.", "Idle in prod-2: $5."], **raised
    )
    uploader = holder(upload_to="prod")
    run("cluster", "remove", "prod", "--purge")
    assert sorted(str(labels.pod | labels.workload) for labels in LabelSet.objects.all()) == [
        *("{'of': 'staging'}", "{'only': 'in JSON'}", "{'team': 'web'}")
    ]
    assert (len(inventory(Cluster.objects.get())), running(NodeRun)) == (1, ["node-1"])
    assert (Bill.objects.get().cluster, Alert.objects.get().lines) == ("staging", ["Idle in prod-2: $5."])
    assert uploader.post(UPLOAD, dump(*WHOLE), "application/json").status_code == 401


def test_no_byte_of_what_ran_in_a_purged_cluster_stays_in_the_data_folder(costboard):
    marked = {"labels": {"customer": "zq-marker"}}
    objects = node(**marked), namespace(**marked), pod("zq-marker", spec={"nodeSelector": marked["labels"]}, **marked)
    costboard(
        "snapshot",
        "prod",
        "--file",
        "-",
        stdin=dump(*objects, metrics("zq-marker", "1", "1Gi"), volume(), claim(**marked)),
    )
    with closing(sqlite3.connect(costboard.data_dir / "costboard.sqlite3")) as as_a_server_would:
        as_a_server_would.execute("SELECT * FROM clusters_cluster").fetchall()
        costboard("cluster", "remove", "prod", "--purge")
        assert [path.name for path in costboard.data_dir.iterdir() if b"zq-marker" in path.read_bytes()] == []


def test_one_page_of_a_longer_list_is_refused():
    page = {"kind": "PodList", "metadata": {"continue": "eyJ2IjoibWV0YSJ9"}, "items": [pod()]}
    with pytest.raises(UserError, match="one page of a longer list"):
        list(documents.read("pods.json", json.dumps(page).encode()))
