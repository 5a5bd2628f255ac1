"""Every page and API route, walked as a stranger and as a member of another team."""

import random
import re

import pytest
import time_machine
from django.contrib.auth.models import User
from django.test import Client

from clusters.models import Cluster
from costboard.advice.comparison import stored
from costboard.alerts.models import Alert, Webhook
from costboard.api import urls as api
from costboard.budgets.models import Budget
from costboard.mail.models import Delivery, Subscription
from costboard.reports.models import SavedReport
from costboard.teams.models import StoredRule, Team, Token
from costboard.web import urls as web
from tests.support.examples import examples
from tests.support.objects import DAY, HOUR, T0, node, pod, set_price, snapshot

pytestmark = [pytest.mark.django_db, pytest.mark.slow]
PUBLIC = {"setup", "sign-in", "sign-in.provider", "sign-in.callback", "sign-in.recovery", "mail.unsubscribe"}
# All that is the other team's has "zebra" in its name. Its pods cost $777.77 in each of two clusters.
SECRET = re.compile(r"zebra|777\.7|1,?555\.|1,?556\.|567,?77\d\b", re.IGNORECASE)
THEIRS = "cluster=shared&namespace=zebra-ns&kind=Pod&name=zebra-api"
PROBES = (
    *("format=csv", "month=2026-09", "window=2026-09", "q=ze", "step=day", "team=otter"),
    *("by=node,pod,container", "by=account,region,zone,instance-type", "cluster=shared&node=zebra-node", "field=pod"),
    *("by=team", "by=cluster,node-group", "by=label:tier", "by=namespace&idle=shared&shared=even&overhead=cost"),
    *("cluster=shared", "cluster=shared&namespace=otter-ns&kind=Pod&name=otter-api", "month=2026-09&team=otter"),
    *(f"field={field}" for field in ("team", "name", "namespace", "cluster", "node-group", "label:tier", "label")),
    *("name=zebra", "team=zebra", "q=zebra", "cluster=zebra-cluster", "month=2026-09&team=zebra", THEIRS),
    *(
        "namespace=zebra-ns",
        "label:tier=zebra-tier",
        "field=team&q=zebra",
        "workload=zebra-api",
        "team=zebra&format=csv",
    ),
)


@pytest.fixture(autouse=True)
def two_teams(db):
    with time_machine.travel(T0 + DAY + HOUR, tick=False):
        set_price("m5.xlarge", "0.52")
        set_price("m5.large", "777.77")
        labels = {"team": "zebra", "tier": "zebra-tier", "zebra-key": "1"}
        theirs = [
            node("zebra-node", "m5.large", labels={"eks.amazonaws.com/nodegroup": "zebra-nodes"}),
            node("zebra-odd", "z9.zebra"),
            pod("zebra-api", "zebra-node", "2", "8Gi", "zebra-ns", labels=labels),
            pod("zebra-agent", "zebra-node", None, None, "zebra-ns", labels=labels, owner=("DaemonSet", "zebra-agent")),
        ]
        ours = [node(), pod("otter-api", namespace="otter-ns", labels={"team": "otter", "tier": "front"})]
        for after_s in (DAY, DAY + HOUR):
            snapshot(after_s, *theirs, *ours, cluster="shared")
            snapshot(after_s, *theirs, cluster="zebra-cluster")
        lead = User.objects.create_user("zebra-lead", "lead@zebra.example", is_staff=True)
        Team.objects.create(name="zebra", cost_centre="zebra-centre").members.add(lead)
        StoredRule.objects.create(id=1, position=0, effect="alias", team="zebra", value="zebras")
        SavedReport.objects.create(id=1, owner=lead, name="zebra report", shared=True, parameters={"team": ["zebra"]})
        Budget.objects.create(id=1, team="zebra", monthly_nano=777_770_000_000)
        Alert.objects.create(
            id=1, topic="budget", subject=1, episode=1, until_s=0, at_s=T0, team="zebra", title="zebra"
        )
        Webhook.objects.create(id=1, url="http://127.0.0.1/zebra", team="zebra")
        Subscription.objects.create(id=1, user=lead, team="zebra")
        mail = dict.fromkeys(("key", "address", "subject", "text", "html", "csv"), "zebra")
        Delivery.objects.create(id=1, user=lead, teams=["zebra"], created_s=T0, state="kept", **mail)
        Token.objects.issue("zebra-token", team="zebra")
        for cluster in Cluster.objects.all():
            stored.refresh(cluster)
        yield


def addresses():
    for prefix, routes in (("/", web.urlpatterns), ("/api/v1/", api.urlpatterns)):
        for route in routes:
            path = re.sub(r"<str:(name|cluster)>", "zebra-cluster", str(route.pattern))
            yield route.name, prefix + re.sub(r"<[^>]+>", "1", path.replace("<str:month>", "2026-09"))


def answer(client, address):
    response = client.get(address)
    body = b"".join(response.streaming_content) if response.streaming else response.content
    return response.status_code, re.sub(r"[A-Za-z0-9]{64}", "CSRF", body.decode())


def test_a_stranger_gets_nothing(client):
    for name, address in addresses():
        for response in (client.get(address), client.post(address)):
            turned_away = response.status_code == 401 or response.get("Location", "").startswith("/sign-in/")
            assert turned_away == (name not in PUBLIC), address
            assert not SECRET.search(response.text), address


def test_the_walk_would_see_the_secrets_of_someone_who_may(admin_client):
    found = [address for _, address in addresses() if SECRET.search(answer(admin_client, address)[1])]
    assert {"/", "/teams/", "/explorer/", "/budgets/1/", "/api/v1/costs/", "/api/v1/comparisons/"} <= set(found)


@pytest.mark.parametrize("by_token", [False, True], ids=["session", "token"])
def test_a_member_of_another_team_finds_no_row_total_name_or_suggestion(by_token):
    member = User.objects.create_user("member", "member@otter.example")
    Team.objects.create(name="otter").members.add(member)
    client = Client(headers={"Authorization": f"Bearer {Token.objects.issue('t', team='otter')}"} if by_token else {})
    if not by_token:
        client.force_login(member)
    seen_own = set()
    for _, path in addresses():
        for probe in ("", "name=otter", *random.Random(path).sample(PROBES, examples(len(PROBES)))):
            address = f"{path}?{probe}"
            status, text = answer(client, address)
            if "zebra" in address:  # it may be echoed, but must be answered just as a name that nobody has
                unknown = answer(client, address.replace("zebra", "zebry"))
                assert (status, text.replace("zebra", "zebry")) == unknown, address
                text = text.replace("zebra", "")
            assert not SECRET.search(text), (address, SECRET.findall(text))
            if status == 200 and re.search("otter-(api|ns)", text):
                seen_own.add(path)
            if status in (401, 403, 405) or (by_token and not path.startswith("/api/")):
                break
    assert seen_own >= {"/api/v1/costs/", *(() if by_token else ("/workloads/", "/team/", "/explorer/"))}


def test_a_member_changes_nothing_of_another_teams(client):
    client.force_login(User.objects.create_user("member"))
    models = (Cluster, Team, StoredRule, SavedReport, Budget, Webhook, Subscription, Token)
    before = [list(model.objects.values()) for model in models]
    for name, address in addresses():
        if name != "sign-out":
            client.post(address, {"name": "zebra", "team": "zebra", "action": "delete", "history": "delete"})
            for method in (client.put, client.patch, client.delete):
                method(address, {"name": "mine"}, content_type="application/json")
    SavedReport.objects.filter(owner__username="member").delete()  # which is theirs to make
    assert [list(model.objects.values()) for model in models] == before
