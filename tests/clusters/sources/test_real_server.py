"""Against a real kube-apiserver, controller manager and scheduler."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from kubernetes import client
from kubernetes.config import incluster_config

from clusters.models import NodeRun, PodRun
from clusters.sources import api_server
from clusters.sources.live import snapshot_live
from clusters.sources.registration import add_cluster
from clusters.sources.rights import RBAC_YAML, RightsError
from costboard.base.clock import parse_time
from costboard.base.errors import UserError
from tests.support.controlplane import eks_node, started, write_kubeconfig
from tests.support.programs import eventually

pytestmark = pytest.mark.django_db
RULES = next(yaml.safe_load_all(RBAC_YAML))["rules"]


@pytest.fixture
def cluster(control_plane):
    control_plane.add_node(eks_node("node-1"))
    return add_cluster("prod", kubeconfig=str(control_plane.kubeconfig(control_plane.reader_token())))[0]


def test_a_pod_that_lives_five_seconds_between_two_snapshots_is_counted(control_plane, cluster):
    snapshot_live(cluster)
    control_plane.add_pod("brief", cpu="250m")
    scheduled = control_plane.run_pods(1)[0]["status"]["conditions"][0]["lastTransitionTime"]
    time.sleep(5)
    deleted = control_plane.delete_pod("brief")["metadata"]["deletionTimestamp"]
    taken = snapshot_live(cluster)
    run = PodRun.objects.get()
    assert (taken.replayed, taken.pods) == (True, 0)
    assert (run.start_s, run.end_s, run.cpu_millicores) == (parse_time(scheduled), parse_time(deleted), 250)
    assert run.end_s - run.start_s >= 5


def test_snapshots_amid_churn_lose_no_pod_and_leave_none_running(control_plane, cluster):
    def churn():
        for batch in range(3):
            names = [f"pod-{batch}-{number}" for number in range(30)]
            for name in names:
                control_plane.add_pod(name, node="node-1")
            time.sleep(1)  # a life of no whole second costs nothing, and is not stored
            for name in names:
                control_plane.delete_pod(name)

    snapshot_live(cluster)
    with ThreadPoolExecutor() as threads:
        churning = threads.submit(churn)
        while not churning.done():
            assert snapshot_live(cluster).replayed
            time.sleep(0.3)
        churning.result()
    assert snapshot_live(cluster).pods == 0
    assert PodRun.objects.count() == 90


def test_owners_and_nodes_are_replayed_too(control_plane, cluster):
    snapshot_live(cluster)
    control_plane.add_node(eks_node("node-2", labels={"eks.amazonaws.com/capacityType": "SPOT"}))
    control_plane.apply_yaml("""
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, labels: {team: shop}}
        spec:
          selector: {matchLabels: {app: web}}
          template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
    """)
    control_plane.run_pods(1)
    assert snapshot_live(cluster).replayed
    run = PodRun.objects.get()
    assert (run.workload.kind, run.workload.name, run.label_set.workload) == ("Deployment", "web", {"team": "shop"})
    assert NodeRun.objects.get(name="node-2").capacity_type == "spot"


@pytest.mark.slow
def test_a_restarted_server_has_forgotten_its_events_and_is_listed_in_pages(monkeypatch):
    monkeypatch.setattr(api_server, "PAGE_SIZE", 2)
    with started(controllers=False) as plane:
        cluster, _ = add_cluster("prod", kubeconfig=str(plane.kubeconfig(plane.reader_token())))
        snapshot_live(cluster)
        for number in range(5):
            plane.add_node(eks_node(f"node-{number}"))
        plane.restart_api_server()
        taken = snapshot_live(cluster)
    assert (taken.nodes, taken.replayed) == (5, False)


def test_a_bookmark_completes_the_replay_of_a_kind_without_events(control_plane, cluster):
    def cached():
        return int(control_plane.call("GET", "/api/v1/pods?resourceVersion=0")["metadata"]["resourceVersion"])

    snapshot_live(cluster)
    control_plane.add_node(eks_node("node-2"))
    eventually(lambda: cached() > cluster.cursors["versions"]["Pod"])
    reached = cached()
    assert snapshot_live(cluster).replayed
    assert cluster.cursors["versions"]["Pod"] >= reached


def test_the_rule_that_a_refusal_names_is_the_one_that_is_missing(control_plane):
    rules = [rule for rule in RULES if rule["apiGroups"] != ["batch"]]
    with pytest.raises(RightsError) as failure:
        add_cluster("prod", kubeconfig=str(control_plane.account(rules)))
    named = yaml.safe_load(str(failure.value).partition("ClusterRole: ")[2].rstrip("."))
    _, notes = add_cluster("prod", kubeconfig=str(control_plane.account([*rules, named])))
    assert len(notes) == 1
    assert "Install metrics-server" in notes[0]


def test_the_right_to_list_is_enough(control_plane):
    rules = [{**rule, "verbs": ["list"]} for rule in RULES[:-1]]
    cluster, notes = add_cluster("prod", kubeconfig=str(control_plane.account(rules)))
    assert "may not watch nodes, pods" in notes[0]
    assert "may not read metrics" in notes[1]
    snapshot_live(cluster)
    control_plane.add_node(eks_node("node-1"))
    taken = snapshot_live(cluster)
    assert (taken.nodes, taken.replayed) == (1, False)


def test_in_a_pod_the_service_account_is_used_and_no_default_is_set(control_plane, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text(control_plane.reader_token())
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    control_plane.add_node(eks_node("node-1"))
    assert snapshot_live(add_cluster("prod", in_cluster=True)[0]).nodes == 1
    assert client.Configuration.get_default_copy().host != control_plane.url


def test_a_client_certificate_signs_in_and_an_unknown_server_is_not_trusted(control_plane, tmp_path):
    files = {"client-certificate-data": control_plane.certificate, "client-key-data": control_plane.key}
    user = {key: base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
    server = {"server": control_plane.url}
    path = write_kubeconfig(tmp_path / "kubeconfig", server, user)
    with pytest.raises(UserError, match="failed the TLS check"):
        add_cluster("prod", kubeconfig=str(path))
    write_kubeconfig(path, {**server, "certificate-authority": str(control_plane.certificate)}, user)
    with pytest.raises(RightsError):  # known, as against 401, but without a role
        add_cluster("prod", kubeconfig=str(path))
    write_kubeconfig(path, {**server, "certificate-authority": str(control_plane.key)}, user)
    with pytest.raises(UserError, match="certificates"):
        add_cluster("prod", kubeconfig=str(path))
