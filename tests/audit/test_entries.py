"""What an entry says, when there is none, and where the log is read."""

import getpass
import json
from unittest import mock

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import OperationalError, transaction

from clusters.models import Cluster
from costboard.alerts.models import Webhook
from costboard.audit.models import Entry
from costboard.base.clock import now_s
from costboard.budgets.models import Budget
from costboard.mail.models import Subscription
from costboard.maintenance import retention
from costboard.sso import accounts
from costboard.teams.models import Team, Token
from pricing.csv_import.prices import import_csv
from tests.support.api import holder, table
from tests.support.objects import DAY, HOUR, T0, node, pod, snapshot
from tests.support.teams import words

pytestmark = pytest.mark.django_db


def taken():
    """The entries since the last call."""
    found = list(Entry.objects.order_by("id").values_list("who", "via", "kind", "name", "before", "after"))
    Entry.objects.all().delete()
    return found


def test_a_page_leaves_who_changed_what_from_what_and_when(admin_client, time_machine, run):
    time_machine.move_to(T0, tick=False)
    admin_client.post("/people/team/", {"name": "red", "cost_centre": "CC-1"})
    admin_client.post("/people/team/?name=red", {"cost_centre": "=CC-2"})
    newest = {"at": "2026-09-01T00:00:00Z", "who": "admin", "via": "page", "action": "changed", "kind": "team"}
    newest |= {"name": "red", "before": {"cost_centre": "CC-1"}, "after": {"cost_centre": "=CC-2"}, "id": mock.ANY}
    page = admin_client.get("/api/v1/audit/?kind=team&limit=1").json()
    assert (page["entries"], page["count"]) == ([newest], 2)
    assert admin_client.get(page["next"]).json()["entries"][0]["after"] == {"name": "red", "cost_centre": "CC-1"}
    assert run("audit", "--who", "admin", "--limit", "1", "--format", "json") == {"entries": [newest]}
    assert json.loads(table(admin_client.get("/api/v1/audit/?format=csv"))[0]["before"]) == newest["before"]
    assert "cost centre: CC-1 -> =CC-2" in run("audit", "--name", "RE")
    assert "Changed team red cost centre CC-1 → =CC-2 admin page" in words(admin_client.get("/audit/"))
    assert admin_client.get("/api/v1/audit/?via=page&end=2026-09-01").json() == {"entries": []}


def test_only_administrators_read_it(client):
    client.force_login(User.objects.create_user("viewer", is_staff=True))
    assert [client.get("/audit/").status_code, holder().get("/api/v1/audit/").status_code] == [403, 403]


def test_bulk_updates_and_cascades_are_seen(run):
    Team.objects.create(name="red").members.add(lead := User.objects.create_user("lead"))
    Budget.objects.create(team="red", monthly_nano=2_500_000_000)
    Subscription.objects.create(user=lead, team="red")
    Token.objects.issue("ci", team="red")
    taken()
    run("team", "rename", "red", "blue")
    moved = {kind for _, _, kind, _, before, after in taken() if (before, after) == ({"team": "red"}, {"team": "blue"})}
    assert moved >= {"subscription", "token"}
    lead.delete()
    gone = {(kind, name) for _, _, kind, name, _, after in taken() if after is None}
    assert gone == {("user", "lead"), ("team member", "lead in blue"), ("subscription", "lead")}
    Budget.objects.update(monthly_nano=3_000_000_000)
    assert taken() == [("Costboard", "worker", "budget", "blue", {"monthly": "2.5"}, {"monthly": "3"})]


@pytest.mark.django_db(transaction=True)
def test_a_change_and_its_entry_are_stored_together_or_not_at_all():
    with transaction.atomic():
        Team.objects.create(name="red")
        transaction.set_rollback(True)
    with mock.patch.object(Entry.objects, "bulk_create", side_effect=OperationalError), pytest.raises(OperationalError):
        Team.objects.create(name="blue")
    assert (Team.objects.count(), taken()) == (0, [])


def test_no_secret_is_in_it(admin_client, admin_user, run):
    secret = run("token", "create", "ci").strip()
    Webhook.objects.create(url="https://hooks.example.com/hush-1")
    Webhook.objects.update(url="https://hooks.example.com/hush-2")
    Cluster.objects.create(name="prod", kubeconfig="/hush/config")
    accounts.add_mapping("group", "books", "finance", "")
    accounts.sign_in("1", "clerk", "hush-refresh", groups=["books"])
    admin_client.post(
        f"/people/{admin_user.id}/password/", dict.fromkeys(("new_password1", "new_password2"), "hush hush")
    )
    found = taken()
    for hidden in ("hush", secret, Token.objects.get().digest, "md5$"):
        assert hidden not in str(found)
    assert found[-1] == ("admin", "page", "user", "admin", {"password": "(hidden)"}, {"password": "(hidden)"})


def test_single_sign_on_leaves_the_access_that_it_takes():
    accounts.add_mapping("group", "platform", "administrator", "")
    accounts.add_mapping("group", "books", "viewer", "")
    accounts.sign_in("1", "clerk", "", groups=["platform"])
    taken()
    accounts.sign_in("1", "clerk", "", groups=["books"])
    by = "the identity provider", "sso"
    assert taken() == [
        (*by, "sign-on identity", "clerk", {"groups": ["platform"]}, {"groups": ["books"]}),
        (*by, "user", "clerk", {"administrator": True}, {"administrator": False}),
    ]


def test_bookkeeping_and_saving_the_same_are_no_changes(client, admin_user):
    snapshot(0, node(), pod("web"))
    reader = holder()
    accounts.add_mapping("group", "books", "finance", "")
    accounts.sign_in("1", "clerk", "", groups=["books"])
    taken()
    snapshot(HOUR, node(), pod("web"))
    reader.get("/api/v1/budgets/")
    client.force_login(admin_user)
    accounts.sign_in("1", "clerk", "new", groups=["books"])
    assert taken() == []


def test_the_first_change_of_the_sharing_policy_has_the_default_before_it(run):
    run("statements", "policy", "--basis", "list")
    *_, before, after = taken()[-1]
    assert (before["options"]["basis"] != "list", after["options"]["basis"]) == (True, "list")


def test_an_imported_price_has_the_one_that_it_replaces():
    for usd in (b"0.30", b"0.25"):
        import_csv("prices.csv", b"region,instance_type,usd_per_hour\nus-east-1,m5.xlarge," + usd)
    key = "m5.xlarge linux on-demand"
    assert taken()[-1][2:] == ("imported prices", "us-east-1", {"count": 1, key: "0.3"}, {"count": 1, key: "0.25"})


def test_applying_a_file_is_recorded_and_its_diff_is_not(run, tmp_path):
    (path := tmp_path / "costboard.yaml").write_text("teams:\n  - name: red\n    cost_centre: CC-1\n")
    with pytest.raises(CommandError, match="differ"):
        run("config", "diff", path)
    for _ in range(2):
        run("config", "apply", path)
    assert taken() == [(getpass.getuser(), "config", "team", "red", None, {"name": "red", "cost_centre": "CC-1"})]


@pytest.mark.slow
def test_pruning_is_recorded_only_when_someone_asks_for_it(run):
    for days in (0, 44):
        snapshot(days * DAY, node())
    taken()
    retention.prune(retention.policy())
    run("prune", "--hourly-days", "35")
    ((*_, before, after),) = taken()
    assert (before, after) == ({"hours_from": "2026-09-03T00:00:00Z"}, {"hours_from": "2026-09-10T00:00:00Z"})


@pytest.mark.parametrize(("days", "left"), [(0, ["old", "new"]), (400, ["new"])])
def test_entries_are_kept_for_good_or_as_long_as_is_set(settings, days, left):
    settings.KEEP_AUDIT_DAYS = days
    for name, age in (("old", 401), ("new", 399)):
        Entry.objects.create(name=name, at_s=now_s() - age * DAY)
    retention.prune(retention.policy())
    assert [name for _, _, _, name, _, _ in taken()] == left


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_backup_holds_it_and_a_restore_adds_to_it(run, tmp_path):
    run("token", "create", "before")
    run("backup", tmp_path / "backup")
    run("token", "create", "after")
    run("restore", tmp_path / "backup", "--replace")
    kept, restored = (after for *_, after in taken())
    assert (kept["name"], restored) == ("before", {"from": "backup"})
