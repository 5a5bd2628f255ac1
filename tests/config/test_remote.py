"""The configuration through the API, and the commands against a server."""

import json

import pytest

from clusters.models import Cluster
from costboard.alerts.models import Webhook
from costboard.teams.models import Team
from tests.support.api import holder, refusal
from tests.support.configuring import EVERYTHING, HOOK
from tests.support.programs import Costboard

ROUTE = "/api/v1/config/"


def put(text, query=""):
    return holder(admin=True).put(ROUTE + query, text, "application/yaml")


def test_only_an_admin_token_reads_or_writes_it(db):
    for client in (holder(), holder(team="red"), holder(upload_to="prod")):
        assert client.get(ROUTE).status_code == client.put(ROUTE, "teams: []", "application/yaml").status_code == 403
    assert put("teams: [{name: a}]", "?dry_run=true").json()["changes"]
    assert not Team.objects.exists()
    put("teams: [{name: a}]")
    exported = holder(admin=True).get(ROUTE).json()
    assert "- name: a" in exported["file"]
    assert holder(admin=True).put(ROUTE, exported, "application/json").json()["changes"] == []


def test_a_caller_reaches_only_the_servers_variables_for_webhooks(db, monkeypatch, tmp_path):
    (tmp_path / "url").write_text(HOOK)
    for name, value in {"PRIVATE": HOOK, "MOUNTED_FILE": tmp_path / "url", "COSTBOARD_WEBHOOK_OPS": HOOK}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("PRIVATE", "MOUNTED"):
        assert f"line 1: The variable {name} is not set" in put(f"webhooks: [{{url_from: {name}}}]").text
    assert "s3cr3t" not in put("webhooks: [{url_from: COSTBOARD_WEBHOOK_OPS}]").text
    assert Webhook.objects.get().url == HOOK


def test_only_a_command_on_the_server_names_a_kubeconfig(apply, config, tmp_path, monkeypatch):
    path = tmp_path / "kube"
    path.write_text(json.dumps({
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:9"}}],
        "users": [{"name": "a", "user": {"token": "s3cr3t"}}],
    }))  # fmt: skip
    text = f"clusters: [{{name: a, access: kubeconfig, context: a, kubeconfig: {path}}}]"
    assert refusal(put(text)) == (400, "file")
    assert "no context named 'b'" in config("apply", text.replace("context: a", "context: b")).error
    apply(text)
    assert put(text).json()["changes"] == []
    monkeypatch.setenv("KUBECONFIG", str(path))
    put("clusters: [{name: b, access: kubeconfig, context: a}]")
    assert Cluster.objects.get(name="b").kubeconfig == str(path)


@pytest.mark.parametrize(
    ("server", "message"),
    [("http://costs.invalid", "unencrypted"), ("costs.invalid", "not an address"), ("", "not an")],
)
def test_the_token_goes_only_to_a_secure_address(server, message, config, monkeypatch):
    monkeypatch.setenv("COSTBOARD_TOKEN", "cb_x")
    monkeypatch.delattr("requests.request")
    assert message in config("apply", "teams: [{name: a}]", "--server", server).error
    assert not Team.objects.exists()


@pytest.mark.slow
def test_the_commands_work_on_a_server_and_keep_nothing_here(costboard, tmp_path):
    token = costboard("token", "create", "ci", "--admin").out.strip()
    ci = Costboard(tmp_path / "nowhere", COSTBOARD_TOKEN=token, RED_HOOK=HOOK)
    (tmp_path / "c.yaml").write_text(EVERYTHING.replace("in-cluster", "files"))
    with costboard.serving() as server:
        there = ("--server", server.url)
        assert ci("config", "diff", "c.yaml", *there, check=False).code == 3
        assert "+ webhooks: url_from RED_HOOK, team red" in ci("config", "apply", "c.yaml", *there).out
        exported = ci("config", "export", *there).out
        wrong = ci("config", "apply", "-", *there, stdin=b"budgets:\n- {team: rde, monthly: 1}", check=False)
    assert "standard input, line 2: There is no team named 'rde'." in wrong.err
    assert costboard("config", "diff", "-", stdin=exported.encode()).code == 0
    assert not ci.data_dir.exists()
