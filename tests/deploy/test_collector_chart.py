"""The collector's Helm chart, installed into a real control plane, with the test standing in for the kubelet."""

import os
import signal
import subprocess

import pytest
import requests
import yaml

from clusters.sources.rights import RBAC_YAML
from tests.deploy.test_chart import NAMESPACE, Kubelet, secret
from tests.support.controlplane import control_plane, eks_node  # noqa: F401
from tests.support.needs import ROOT, program
from tests.support.programs import eventually

CHART = ROOT / "deploy" / "costboard-collector"
LEAST = ("image.repository=costboard", "url=https://costs.example.com", "cluster=prod")


def helm(folder, action, *values, kubeconfig=os.devnull):
    chart = [] if action == "uninstall" else [CHART]
    command = [program("helm"), action, CHART.name, *chart, "--namespace=costs", *(f"--set={one}" for one in values)]
    env = {"HOME": str(folder), "KUBECONFIG": str(kubeconfig)}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)


def test_the_chart_grants_the_rights_that_a_snapshot_needs():
    remedy = "Run `costboard cluster rights > deploy/costboard-collector/rights.yaml`."
    assert (CHART / "rights.yaml").read_text() == RBAC_YAML, remedy


@pytest.mark.parametrize("left_out", LEAST)
def test_a_missing_value_is_named(left_out, tmp_path):
    done = helm(tmp_path, "template", *(value for value in LEAST if value != left_out))
    assert f"Set {left_out.partition('=')[0]} " in done.stderr


def test_plain_http_must_be_asked_for_and_an_authority_and_a_proxy_reach_the_pod(tmp_path):
    assert "unencrypted" in helm(tmp_path, "template", *LEAST, "url=http://costs.example.com").stderr
    done = helm(tmp_path, "template", *LEAST, "caConfigMap=ours", "env.NO_PROXY=10.100.0.1", "rbac.create=false")
    _, deployment = yaml.safe_load_all(done.stdout)
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    env = {variable["name"]: variable["value"] for variable in container["env"]}
    assert env["REQUESTS_CA_BUNDLE"] == f"{container['volumeMounts'][1]['mountPath']}/ca.crt"
    assert env["NO_PROXY"] == "10.100.0.1"


def test_the_installed_collector_feeds_a_server_without_django_and_reads_once_more_as_it_stops(
    control_plane,  # noqa: F811
    costboard,
    tmp_path,
    request,
):
    def nodes():
        return [one["nodes"] for one in requests.get(f"{server.url}/api/v1/clusters/", **reader).json()["clusters"]]

    plane, administrator = control_plane, control_plane.kubeconfig(control_plane.admin_token)
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "costs", "labels": labels}})
    plane.apply(secret(CHART.name, {"token": costboard("token", "create", "collector", "--upload-to=prod").out}))
    plane.add_node(eks_node("node-1"))
    reader = {"headers": {"Authorization": f"Bearer {costboard('token', 'create', 'read').out.strip()}"}, "timeout": 60}
    with costboard.serving() as server, Kubelet(tmp_path, plane) as kubelet:
        done = helm(tmp_path, "install", *LEAST, f"url={server.url}", "allowHttp=true", kubeconfig=administrator)
        request.addfinalizer(lambda: helm(tmp_path, "uninstall", kubeconfig=administrator))
        assert not done.stderr, done.stderr  # where a Pod Security warning would be
        assert "logs deploy/costboard-collector" in done.stdout
        account = kubelet.pod("collector")["spec"]["serviceAccountName"]
        token = plane.call("POST", f"{NAMESPACE}/serviceaccounts/{account}/token", {"spec": {}})["status"]["token"]
        asked = {"headers": {"Authorization": f"Bearer {token}"}, "verify": plane.certificate, "timeout": 60}
        for method, path in (("GET", "secrets"), ("GET", "configmaps"), ("POST", "pods"), ("DELETE", "pods")):
            assert requests.request(method, f"{plane.url}{NAMESPACE}/{path}", **asked).status_code == 403

        container = kubelet.container("collector")  # whose service account cannot be mounted here
        container.command[container.command.index("--in-cluster")] = "--kubeconfig=/account"
        kubelet.names["/account"] = plane.kubeconfig(token)
        kubelet.start(container._replace(env=container.env | {"PYTHONPROFILEIMPORTTIME": "1"}))
        eventually(lambda: kubelet.running["collector"].check() and nodes() == [1])
        plane.add_node(eks_node("node-2"))
        assert (kubelet.running["collector"].end(signal.SIGTERM), nodes()) == (0, [2])
    loaded = {line.rpartition("|")[2].strip() for line in kubelet.log("collector").splitlines()}
    assert loaded & {"msgspec", "django", "numpy", "boto3"} == {"msgspec"}
