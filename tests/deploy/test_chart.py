"""The Helm chart, installed into a real control plane, with the test standing in for the kubelet."""

import base64
import os
import secrets
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
import yaml

from clusters.sources.rights import RBAC_YAML
from tests.deploy.stage import Container, Stage
from tests.support.controlplane import (
    control_plane,  # noqa: F401
    eks_node,  # noqa: F401
)
from tests.support.needs import ROOT, program
from tests.support.programs import eventually
from tests.support.servers import free_port

CHART = ROOT / "deploy" / "costboard"
ROLE = "arn:aws:iam::111122223333:role/costboard"
LEAST = ("image.repository=costboard", "url=https://costs.example.com", "trustedProxies={127.0.0.1}")
NAMESPACE = "/api/v1/namespaces/costs"


def helm(folder, action, *values, kubeconfig=os.devnull):
    chart = [] if action == "uninstall" else [CHART]
    command = [program("helm"), action, "costboard", *chart, "--namespace=costs", *(f"--set={one}" for one in values)]
    env = {"HOME": str(folder), "KUBECONFIG": str(kubeconfig)}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)


def rendered(folder, *values):
    done = helm(folder, "template", *LEAST, *values)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_chart_grants_the_rights_that_a_snapshot_needs():
    remedy = "Run `costboard cluster rights > deploy/costboard/rights.yaml`."
    assert (CHART / "rights.yaml").read_text() == RBAC_YAML, remedy


@pytest.mark.parametrize("left_out", LEAST)
def test_a_missing_value_is_named(left_out, tmp_path):
    done = helm(tmp_path, "template", *(value for value in LEAST if value != left_out))
    assert done.returncode
    assert f"Set {left_out.partition('=')[0]} " in done.stderr


def test_each_pod_can_run_on_fargate_and_fills_its_size(run, tmp_path):
    (tmp_path / "chart.yaml").write_text(rendered(tmp_path, "opencost.enabled=true"))
    workloads = run("estimate", tmp_path / "chart.yaml", "--region", "us-east-1", "--format", "json")["workloads"]
    assert len(workloads) == 6
    for workload in workloads:
        fargate = workload["fargate"]
        assert fargate["eligible"], fargate
        assert float(fargate["vcpu"]) * 1000 == workload["cpu_millicores"]
        assert float(fargate["memory_gb"]) * 2**30 == workload["memory_bytes"] + 256 * 2**20


def test_an_outside_redis_and_further_settings_reach_every_process(tmp_path):
    values = ("redis.bundled=false", "rbac.create=false", "env.COSTBOARD_HSTS_SECONDS=63072000", "env.A=b c")
    objects = list(filter(None, yaml.safe_load_all(rendered(tmp_path, *values))))
    assert {item["kind"] for item in objects} == {"Deployment", "Job", "Service", "ServiceAccount"}
    pods = [item["spec"]["template"]["spec"] for item in objects if item["kind"] in ("Deployment", "Job")]
    assert len(pods) == 4
    for pod in pods:
        env = {variable["name"]: variable["value"] for variable in pod["containers"][0]["env"]}
        assert (env["COSTBOARD_HSTS_SECONDS"], env["A"]) == ("63072000", "b c")
        assert [name for name in env if "REDIS" in name or "MAIL" in name] == ["REDIS_URL_FILE"]


def test_the_configuration_reaches_its_job_as_it_was_typed(tmp_path):
    text = "\ufeffclusters:\r\n  - {name: no, access: files, account: 012345678901} # {{ é }}\r\n"
    (tmp_path / "values.yaml").write_text(yaml.safe_dump({"config": text, "apply": {"prune": True}}))
    command = [program("helm"), "template", CHART, "-f", tmp_path / "values.yaml", *(f"--set={one}" for one in LEAST)]
    objects = yaml.safe_load_all(subprocess.check_output([*command, "-s", "templates/config.yaml"]))
    by_kind = {one["kind"]: one for one in objects}
    assert by_kind["ConfigMap"]["data"] == {"costboard.yaml": text}
    assert by_kind["Job"]["spec"]["template"]["spec"]["containers"][0]["command"][-1] == "--prune"


def ingress_annotations(folder, *values):
    objects = yaml.safe_load_all(rendered(folder, "ingress.enabled=true", *values))
    return next(item["metadata"]["annotations"] for item in objects if item and item["kind"] == "Ingress")


def test_the_ingress_is_public_only_when_asked_and_takes_a_certificate(tmp_path):
    scheme, certificate = "alb.ingress.kubernetes.io/scheme", "alb.ingress.kubernetes.io/certificate-arn"
    assert not {scheme, certificate} & ingress_annotations(tmp_path).keys()
    arn = "arn:aws:acm:us-east-1:111122223333:certificate/1"
    asked = ingress_annotations(tmp_path, "ingress.scheme=internet-facing", f"ingress.certificateArn={arn}")
    assert (asked[scheme], asked[certificate]) == ("internet-facing", arn)
    assert (
        "Set ingress.scheme " in helm(tmp_path, "template", *LEAST, "ingress.enabled=true", "ingress.scheme=x").stderr
    )


class Kubelet(Stage):
    """Runs the pods that the controllers made, as the API server gives them."""

    def __init__(self, folder, plane):
        self.plane, self.port, redis = plane, free_port(), free_port()
        names = {"costboard-redis": "127.0.0.1", "6379": redis, "8000": self.port, "-::": ""}
        names |= {"costboard-web.costs.svc:80": f"127.0.0.1:{self.port}", "9003": free_port()}
        super().__init__(folder, names)

    def pod(self, component):
        path = f"{NAMESPACE}/pods?labelSelector=app.kubernetes.io/component={component}"
        return eventually(lambda: self.plane.call("GET", f"{path}&fieldSelector=status.phase=Pending")["items"])[0]

    def _secret(self, name):
        data = self.plane.call("GET", f"{NAMESPACE}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def container(self, component):
        spec = self.pod(component)["spec"]
        [given], volumes = spec["containers"], {volume["name"]: volume for volume in spec.get("volumes", ())}
        for mount in given.get("volumeMounts", ()):
            if source := volumes[mount["name"]].get("secret"):
                self.names[mount["mountPath"]] = folder = self.folder / f"volume-{mount['name']}"
                if not folder.exists():
                    folder.mkdir()
                    for key, value in self._secret(source["secretName"]).items():
                        (folder / key).write_text(value)
            if source := volumes[mount["name"]].get("configMap"):
                self.names[mount["mountPath"]] = self.folder
                for key, value in self.plane.call("GET", f"{NAMESPACE}/configmaps/{source['name']}")["data"].items():
                    (self.folder / key).write_text(value)
        env = {variable["name"]: variable.get("value", "") for variable in given["env"]}
        for source in given.get("envFrom", ()):
            env |= self._secret(source["secretRef"]["name"])
        for variable in given["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                env[variable["name"]] = self._secret(source["name"])[source["key"]]
        return Container(component, given["command"], env)

    def probes_pass(self, component):
        [given] = self.pod(component)["spec"]["containers"]
        probes = [probe for name, probe in given.items() if name.endswith("Probe")]
        assert probes
        return all(self._passes(component, probe, given) for probe in probes)

    def _passes(self, component, probe, given):
        container = self.container(component)
        if "exec" in probe:
            return self.passes(container, probe["exec"]["command"])
        action = probe.get("httpGet") or probe["tcpSocket"]
        [port] = [self.names[str(port["containerPort"])] for port in given["ports"] if port["name"] == action["port"]]
        try:
            if "tcpSocket" in probe:
                return socket.create_connection(("127.0.0.1", port)).close() is None
            asked = {"headers": {"Host": "10.0.3.7:8000"}, "allow_redirects": False, "timeout": 60}
            return requests.get(f"http://127.0.0.1:{port}{action['path']}", **asked).status_code == 200
        except OSError:
            return False

    @contextmanager
    def job(self, component):
        """Runs a Job's pod, which counts as done after the `with`."""
        path = f"{NAMESPACE}/pods/{self.pod(component)['metadata']['name']}/status"
        try:
            self.run(self.container(component))
            yield
        finally:
            self.plane.patch(path, {"status": {"phase": "Succeeded"}})

    def release(self, action, *values):
        """Helm waits for the migration. Returns the web Deployment's replicas while that ran, and Helm's notes."""
        with ThreadPoolExecutor() as threads:
            kubeconfig = self.plane.kubeconfig(self.plane.admin_token)
            waiting = threads.submit(helm, self.folder, action, *LEAST, *values, kubeconfig=kubeconfig)
            with self.job("migrate"):
                web = self.plane.request("GET", "/apis/apps/v1/namespaces/costs/deployments/costboard-web").json()
            if any(value.startswith("config.") for value in values):
                with self.job("apply"):
                    pass
        assert not waiting.result().stderr, waiting.result().stderr  # where a Pod Security warning would be
        return web.get("spec", {}).get("replicas"), waiting.result().stdout


def secret(name, data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "costs"}, "stringData": data}


@pytest.fixture
def kubelet(control_plane, postgres, tmp_path):  # noqa: F811
    program("helm"), program("redis-server")
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    control_plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "costs", "labels": labels}})
    keys = {"secret-key": secrets.token_hex(32), "redis-password": "a/b@c #d", "email-url": "smtp://127.0.0.1:9"}
    keys["database-url"] = postgres.database(migrated=False)
    control_plane.apply(secret("costboard", {key: f"{value}\n" for key, value in keys.items()}))
    control_plane.apply(secret("kube", {"config": ""}))
    with Kubelet(tmp_path, control_plane) as kubelet:
        yield kubelet
    helm(tmp_path, "uninstall", kubeconfig=control_plane.kubeconfig(control_plane.admin_token))


def test_the_installed_chart_migrates_first_reads_its_cluster_and_serves_behind_a_load_balancer(kubelet):
    plane, components = kubelet.plane, ("redis", "web", "worker", "beat")
    values = (
        "ingress.enabled=true",
        f"serviceAccount.roleArn={ROLE}",
        "kubeconfigSecret=kube",
        "mail.from=a@b.example",
        "opencost.enabled=true",
        "opencost.namespace=costs",
    )
    replicas, notes = kubelet.release("install", *values)
    assert replicas is None
    assert "kubectl --namespace costs exec deploy/costboard-web -- costboard setup" in notes
    assert "The load balancer is internal" in notes
    assert "certificate for costs.example.com in AWS Certificate Manager" in notes
    account = plane.call("GET", f"{NAMESPACE}/serviceaccounts/costboard")
    assert account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"] == ROLE
    [ingress] = plane.call("GET", "/apis/networking.k8s.io/v1/namespaces/costs/ingresses")["items"]
    assert ingress["spec"]["rules"][0]["host"] == "costs.example.com"
    accounts = [kubelet.pod(component)["spec"]["serviceAccountName"] for component in components]
    assert accounts == ["default", "costboard", "costboard", "default"]

    token = plane.call("POST", f"{NAMESPACE}/serviceaccounts/costboard/token", {"spec": {}})["status"]["token"]
    asked = {"headers": {"Authorization": f"Bearer {token}"}, "verify": plane.certificate, "timeout": 60}
    for method, path in (("GET", "secrets"), ("GET", "secrets/costboard"), ("POST", "pods"), ("DELETE", "pods")):
        assert requests.request(method, f"{plane.url}{NAMESPACE}/{path}", **asked).status_code == 403
    plane.apply(secret("kube", {"config": plane.kubeconfig(token).read_text()}))
    shutil.rmtree(kubelet.folder / "volume-kube")

    for component in components:
        assert not kubelet.probes_pass(component)
        kubelet.start(kubelet.container(component))
    for component in components:
        kubelet.wait_for(kubelet.container(component), lambda component=component: kubelet.probes_pass(component))
    web = kubelet.container("web")
    checked = kubelet.costboard(web, "check", "--deploy", "--fail-level=DEBUG")
    assert checked.stdout == "System check identified no issues (0 silenced).\n"
    kubelet.costboard(web, "cluster", "add", "home", "--context", "test")

    def ask(method, path, scheme="https", headers=(), **more):
        headers = {"Host": "costs.example.com", "X-Forwarded-Proto": scheme, **dict(headers)}
        url = f"http://127.0.0.1:{kubelet.port}{path}"
        return requests.request(method, url, headers=headers, allow_redirects=False, timeout=60, **more)

    bearer = {"Authorization": f"Bearer {kubelet.costboard(web, 'token', 'create', 'check').stdout.strip()}"}
    eventually(lambda: 'snapshot_age_seconds{cluster="home"}' in ask("GET", "/metrics", "http", bearer).text)
    plane.apply(secret("costboard-token", {"token": bearer["Authorization"].removeprefix("Bearer ")}))
    kubelet.start(proxy := kubelet.container("opencost"))
    kubelet.wait_for(proxy, lambda: kubelet.probes_pass("opencost"))
    allocation = f"http://127.0.0.1:{kubelet.names['9003']}/allocation/compute?window=yesterday"
    eventually(lambda: requests.get(allocation, timeout=60).json()["code"] == 200)
    assert plane.call("GET", f"{NAMESPACE}/services/opencost")["spec"]["ports"][0]["port"] == 9003
    assert {volume["name"] for volume in kubelet.pod("opencost")["spec"]["volumes"]} == {"scratch", "token"}
    assert ask("GET", "/teams/?a=b", "http").headers["Location"] == "https://costs.example.com/teams/?a=b"
    path = kubelet.costboard(web, "setup").stdout.strip().removeprefix("https://costs.example.com")
    form = ask("GET", path)
    assert form.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    csrf = form.cookies["csrftoken"]
    fields = {"username": "admin", "password1": "correct horse", "password2": "correct horse"}
    headers = {"Origin": "https://costs.example.com", "Cookie": f"csrftoken={csrf}", "X-CSRFToken": csrf}
    made = ask("POST", path, headers=headers, data=fields)
    assert made.status_code == 302
    assert {cookie.name: cookie.secure for cookie in made.cookies} == {"csrftoken": True, "sessionid": True}

    plane.apply(secret("hooks", {"OPS": "http://127.0.0.1:9/ops"}))
    config = ("config.webhooks[0].url_from=OPS", "apply.secret=hooks")
    assert kubelet.release("upgrade", *values, *config, "web.replicas=2")[0] == 1
    assert "url_from: OPS" in kubelet.costboard(web, "config", "export").stdout
    assert plane.call("GET", "/apis/apps/v1/namespaces/costs/deployments/costboard-web")["spec"]["replicas"] == 2
