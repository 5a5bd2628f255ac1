"""Every route and command that changes something leaves an entry."""

import getpass
import io
from urllib.parse import urlencode

import pytest
import time_machine
from django.core.management import get_commands
from django.db import transaction

from costboard.api.docs import openapi
from costboard.audit.models import Entry
from costboard.teams.models import Token
from tests.support.api import holder
from tests.support.bills import encoded, row
from tests.support.objects import dump, node, pod
from tests.support.requests_that_work import NOW_S, REFUSED_HERE, stock, working

pytestmark = pytest.mark.slow
# They work something out, or only ask the worker to do what it would.
CHANGING_NOTHING = {
    *("estimates/", "instances/", "instances/karpenter/", "teams/rules/preview/", "webhooks/{webhook_id}/test/"),
    *("bill-exports/sync/", "clusters/{name}/snapshots/"),
}
# Where the example would leave all as it is.
OTHER_BODIES = {
    "statement-policy/": {"idle": "separate", "basis": "list"},
    "webhooks/": {"url": "https://hooks.example.com/other"},
    "saved-reports/": {"name": "Other", "parameters": {"window": "7d"}},
}
FIRST = {("delete", "findings/{finding}/dismissal/"): "put", ("delete", "demo/"): "put"}
READING_COMMANDS = {
    *("audit", "backup", "compare", "doctor", "estimate", "export", "instances", "report", "runs", "serve", "setup"),
    *("summary", "why"),
    "mcp",  # which only reads
    *("collect", "config", "prune", "restore"),  # the first has no database, and test_entries.py has the others
}
COMMANDS = """
statements billed 2026-09 production 7
statements close 2026-09 --yes
bill import bill.csv
bill rule add production --account 111122223333
bill rule remove {bill_rule_id}
bill describe --stop
bill remove s3://your-bucket/cur/costboard
bill remove 2026-09
cluster add later --account 111122223333
cluster capacity-type production bare spot
cluster control-plane-tier production xl
commitments add --type compute --term 1y --payment no-upfront --start 2026-05-01 --hourly 9 --share 50
commitments set {commitment_id} --share 10
commitments remove {commitment_id}
commitments sharing 111122223333 off
commitments accounts add
commitments accounts remove {account_id}
discounts add --service ebs --percent 3
discounts remove {discount_id}
findings --dismiss {finding} --reason needed
findings --restore {finding}
prices import prices.csv
prices forget
snapshot other --file dump.json
sso map --group books --role finance
sso unmap {mapping_id}
sso recover
statements policy --basis list
team rename checkout orders
team merge orders payments
team delete paymnets
token create ci
token revoke ci
cluster remove production
cluster remove production --purge
""".strip().splitlines()


@pytest.fixture
def in_path(admin_client, monkeypatch):
    monkeypatch.setattr("costboard.alerts.webhooks.checked_addresses", lambda url: [])  # a look-up of its name
    with time_machine.travel(NOW_S):
        yield stock(admin_client, openapi())


def send(client, method, path, in_path, body=None):
    case = working(path, openapi()["paths"][path][method], in_path)
    address, body = f"{path.format(**in_path)}?{urlencode(case['query'], doseq=True)}", body or case.get("body", "")
    if path == "/api/v1/bills/":
        return client.post(address, {"file": io.BytesIO(body["file"][0])})
    return getattr(client, method)(address, body, case.get("media_type", ""))


def walk_routes(in_path):
    client, silent = holder(admin=True, user_id=Token.objects.get().user_id), set()
    who = f"token {Token.objects.latest('id').id} (test)"
    for path, methods in openapi()["paths"].items():
        short = path.removeprefix("/api/v1/")
        for method in (one for one in methods if one != "get" and (one, path) not in REFUSED_HERE):
            with transaction.atomic():
                body = OTHER_BODIES.get(short)
                if first := FIRST.get((method, short)):
                    send(client, first, path, in_path)
                if short == "teams/rules/order/":
                    added = send(client, "post", "/api/v1/teams/rules/", in_path).json()
                    body = {"order": [added["id"], in_path["rule_id"]]}
                Entry.objects.all().delete()
                answer = send(client, method, path, in_path, body)
                assert answer.status_code < 300, (method, path, answer.text)
                assert set(Entry.objects.values_list("who", "via")) <= {
                    (who, "config" if short == "config/" else "api")
                }
                silent |= set() if Entry.objects.exists() else {short}
                transaction.set_rollback(True)
    assert silent == CHANGING_NOTHING


def walk_commands(in_path, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bill.csv").write_bytes(encoded([row("i-1", "3")]))
    (tmp_path / "prices.csv").write_text("region,instance_type,usd_per_hour\nus-east-1,m5.xlarge,0.3\n")
    (tmp_path / "dump.json").write_bytes(dump(node("other"), pod("other", "other")))
    monkeypatch.setattr("costboard.demo.loading.extend", lambda progress: None)  # its history takes a minute
    monkeypatch.setattr("costboard.ledger.build.bring_up", lambda *_, **__: None)  # costs are no concern here
    for command in (commands := [*COMMANDS, "demo load", "demo remove"]):
        Entry.objects.all().delete()
        run(*command.format(**in_path).split())
        assert set(Entry.objects.values_list("who", "via")) == {(getpass.getuser(), "command")}, command
    own = {name for name, app in get_commands().items() if app == "costboard.cli"}
    assert own - READING_COMMANDS == {command.split()[0] for command in commands}


def test_every_route_and_command_that_writes(in_path, run, tmp_path, monkeypatch):
    """In one test, since the data takes seconds to make."""
    walk_routes(in_path)
    walk_commands(in_path, run, tmp_path, monkeypatch)
