"""Export, diff and apply."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import yaml
from django.contrib.auth.models import User
from django.db import connection, transaction

from clusters.models import Cluster
from clusters.sources.live import snapshot_live
from costboard.alerts import webhooks
from costboard.alerts.models import Webhook
from costboard.audit.models import Entry
from costboard.base.errors import UserError
from costboard.budgets.entry import set_budget
from costboard.budgets.models import Budget
from costboard.config import applying
from costboard.config.document import Document
from costboard.ledger.build import bring_all_up
from costboard.mail import subscriptions
from costboard.mail.models import Subscription
from costboard.reports import saved
from costboard.reports.models import SavedReport
from costboard.sso import accounts
from costboard.statements.policy import stored_policy
from costboard.teams.models import StoredRule, Team, ownership
from pricing.commitments import store
from pricing.commitments.aws import matching
from pricing.commitments.aws.replies import AccountCommitments
from pricing.models import BillExport
from tests.support import bills
from tests.support.api import holder
from tests.support.apiserver import api_server  # noqa: F401
from tests.support.configuring import EVERYTHING, HOOK, database
from tests.support.objects import DAY, T0, costs, node, totals
from tests.support.stating import close
from tests.support.teams import add_rule, an_hour_of_teams, member_of

pytestmark = pytest.mark.slow
PLAN = "commitments:\n  - {type: compute, term: 1y, payment: no-upfront, discount: 25, share: 100, %s}\n"
DISCOUNT = "discounts:\n  - {service: ec2, %s}\n"


@pytest.fixture(autouse=True)
def hook(monkeypatch):
    monkeypatch.setenv("RED_HOOK", HOOK)


def test_each_section_is_stored_as_it_was_meant(apply):
    apply(EVERYTHING)
    assert list(Cluster.objects.values_list("name", "access", "region", "eks_name", "account")) == [
        ("eu", "eks", "eu-west-1", "shop", ""),
        ("home", "in-cluster", "", "", ""),
        ("prod", "files", "", "", "012345678901"),
    ]
    assert BillExport.objects.get().uri == "s3://bills/cur/costboard"
    plan, reserved = store.commitments()
    assert (plan.hourly_nano, plan.flat_discount_ppm, plan.for_clusters) == (100_000_000, 250_000, True)
    assert (reserved.hourly_nano, reserved.share_ppm, reserved.start_s % DAY) == (183_000_000, 5000, 8.5 * 3600)
    assert dict(Team.objects.values_list("name", "cost_centre")) == {"red": "0012", "no": ""}
    assert (ownership().canonical("Rouge"), stored_policy().idle) == ("red", "cluster")
    assert SavedReport.objects.get().parameters["namespace"] == ["shop", "2026"]
    budgets = Budget.objects.order_by("id").values_list("monthly_nano", "thresholds")
    assert list(budgets) == [(1_200_100_000_000, [80, 100]), (5000 * 10**9, [])]
    monthly = Subscription.objects.first()
    assert (monthly.schedule, monthly.csv) == (("month", 8, "Europe/Paris"), True)
    assert list(Webhook.objects.values_list("url", "team")) == [(HOOK, "red")]


def test_a_second_apply_and_a_diff_write_nothing(apply, config, time_machine):
    empty = database()
    assert config("diff", EVERYTHING).code == 3
    assert database() == empty
    apply(EVERYTHING)
    before = database()
    time_machine.shift(200 * DAY)  # by which the reservation has begun, and all mail is overdue
    assert (apply(EVERYTHING), apply(EVERYTHING, "--prune"), config("diff", EVERYTHING).code) == ([], [], 0)
    assert database() == before


def made_by_hand():
    an_hour_of_teams()
    add_rule("fallback", namespace="scratch", team="green")
    set_budget("1.2340", team="blue")
    webhooks.add(HOOK, "red")
    accounts.add_mapping("group", "sre", "", "sre")
    for name in ("ann", "bob"):
        user = User.objects.create(username=name, email=f"{name}@example.com", is_superuser=True, is_staff=True)
        report = saved.save(saved.ReportReader.of(user), "Ours", {"team": ["red", ""]}, shared=True)
        saved.save(saved.ReportReader.of(user), "Private", {})
        subscriptions.subscribe(user, {})
    subscriptions.subscribe(user, {"to": "Board@example.com", "report": report.id})


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_export_applied_to_an_empty_installation_exports_the_same(by_hand, apply, config, run, monkeypatch):
    with transaction.atomic():
        made_by_hand() if by_hand else apply(EVERYTHING)
        exported = run("config", "export")
        assert (config("diff", exported).code, apply(exported, "--prune")) == (0, [])
        transaction.set_rollback(True)
    assert not [word for word in ("s3cr3t", "Private", "ann@") if word in exported]
    (webhook,) = yaml.safe_load(exported)["webhooks"]
    monkeypatch.setenv(webhook["url_from"], HOOK)
    assert apply(exported)
    assert (run("config", "export"), apply(exported)) == (exported, [])


def test_a_diff_shows_what_changes_and_which_costs_move(config):
    an_hour_of_teams()
    set_budget("900", team="red")
    text = "rules: [{effect: fallback, namespace: scratch, team: red}]\nbudgets: [{team: red, monthly: 1200}]"
    lines = [" ".join(line.split()) for line in config("diff", text).out.splitlines()]
    assert lines[:4] == [
        *("+ rules: effect fallback, namespace scratch", "team: red"),
        *("~ budgets: team red", "monthly: 900 → 1200"),
    ]
    assert {"Unassigned red prod/scratch/Pod/trial $0.12 $0.12 $87.60", "red $0.09 $0.21"} <= set(lines)
    assert not StoredRule.objects.exists()


def test_a_diff_shows_what_the_sharing_policy_moves(config):
    an_hour_of_teams()  # $0.24 of overhead on $0.30 of workloads
    teams = config("diff", "sharing_policy: {overhead: cost}", "--format", "json").json["teams"]
    assert {"team": "red", "before": "0.09", "after": "0.162"} in teams


def test_only_prune_removes_and_a_section_that_was_never_there_is_left_alone(apply, config):
    webhooks.add(HOOK)
    set_budget("5", team="blue")
    apply("teams: [{name: red}]\nbudgets: [{team: red, monthly: 1}]\nbills: [{uri: 's3://bills/a'}]")
    smaller = "teams: [{name: red}]\nbudgets: []"
    assert apply(smaller) == []
    differs = config("diff", smaller, "--format", "json")
    assert (differs.code, [one["name"] for one in differs.json["unlisted"]]) == (
        3,
        ["s3://bills/a", "team blue", "team red"],
    )
    assert [action for action, *_ in apply(smaller, "--prune")] == ["remove"] * 3
    assert (Budget.objects.count(), BillExport.objects.count(), Webhook.objects.count()) == (0, 0, 1)


def test_pruning_keeps_past_costs_members_and_what_is_a_users_own(apply):
    made_by_hand()
    member_of("red")
    apply("teams: [{name: red, cost_centre: CC}]")
    before = totals(costs())
    nothing = "{clusters: [], teams: [], reports: [], subscriptions: [], mappings: [], budgets: [], webhooks: []}"
    apply(nothing, "--prune")
    bring_all_up()
    assert (Cluster.objects.get().removed, totals(costs())) == (True, before)
    assert list(Team.objects.values_list("name", "cost_centre", "members__username")) == [("red", "", "lead")]
    assert list(SavedReport.objects.values_list("shared", flat=True)) == [False] * 4
    assert Subscription.objects.filter(user__isnull=False).count() == 2
    assert apply(nothing, "--prune") == []


@pytest.mark.parametrize(
    ("first", "then", "flags"),
    [
        (PLAN % "start: 2026-01-01, hourly: 1", "commitments: []", ["--prune"]),
        (PLAN % "start: 2026-01-01, hourly: 1", "teams: []", ["--prune"]),
        (PLAN % "start: 2026-01-01, hourly: 1", PLAN % "start: 2026-01-01, hourly: 2", []),
        (PLAN % "start: 2026-01-01, hourly: 1", PLAN % "start: 2026-01-02, hourly: 1", []),
        (PLAN % "start: 2026-01-01, hourly: 1", PLAN % "start: 2026-01-01, hourly: 1, end: 2026-09-01", []),
        (DISCOUNT % "percent: 5", "discounts: []", ["--prune"]),
        (DISCOUNT % "percent: 5", DISCOUNT % "percent: 6", []),
        (DISCOUNT % "percent: 5, end: 2026-08-01", DISCOUNT % "percent: 5", []),
    ],
)
def test_what_has_begun_is_neither_pruned_nor_changed(first, then, flags, apply, config):
    apply(first)
    before = store.commitments(), store.discounts()
    assert "has begun" in config("apply", then, *flags).error
    assert (store.commitments(), store.discounts()) == before


def test_the_future_of_an_agreement_can_change(apply):
    apply(PLAN % "start: 2027-01-01, hourly: 1, account: 111122223333" + DISCOUNT % "percent: 5")
    apply(PLAN % "start: 2027-01-01, hourly: 2" + DISCOUNT % "percent: 5, end: 2026-10-01")
    assert [(one.hourly_nano, one.account) for one in store.commitments()] == [(2 * 10**9, "")]
    assert [one.end_s for one in store.discounts()] == [T0 + 30 * DAY]
    apply("commitments: []\n" + DISCOUNT % "percent: 5, end: 2026-10-01", "--prune")
    assert store.commitments() == []


def test_a_commitment_that_a_sync_has_taken_over_is_not_added_again(apply, config):
    apply(text := PLAN % "start: 2026-01-01, hourly: 1")
    from_aws = store.commitments()[0]._replace(id=0, aws_id="1f0c", account="111122223333")
    matching.save(AccountCommitments([from_aws], [], []))
    diff = config("diff", text, "--prune")
    assert (diff.code, "line 2: This commitment is now synced from AWS" in diff.err) == (0, True)
    assert (apply(text), [one.aws_id for one in store.commitments()]) == ([], ["1f0c"])
    assert apply(PLAN % "start: 2026-01-01, hourly: 1, separate: true")


def test_a_new_agreement_says_how_far_back_it_counts(config):
    an_hour_of_teams()
    assert "counts from 2026-01-01 on" in config("diff", PLAN % "start: 2026-01-01, hourly: 1").err


def test_a_cluster_keeps_the_region_and_the_account_that_priced_its_past(apply, config):
    an_hour_of_teams()
    apply("clusters: [{name: prod, access: files, account: 111122223333}]")
    apply(PLAN % "start: 2026-01-01, hourly: 1, account: 111122223333")
    assert "past costs" in config("apply", "clusters: [{name: prod, access: files, account: 444455556666}]").error
    assert "has run in us-east-1" in config("apply", "clusters: [{name: prod, access: eks, region: eu-west-1}]").error


def test_a_cluster_keeps_the_name_by_which_the_bill_knows_it(apply, config):
    an_hour_of_teams()
    text = "clusters: [{name: prod, access: collector, account: 111122223333%s}]"
    apply(text % ", region: us-east-1, eks_name: shop")
    bills.import_bill(bills.control_plane(1, "0.07", name="shop"))
    assert "past costs" in config("apply", text % "").error
    assert apply(text.replace("collector", "eks") % ", region: us-east-1, eks_name: shop")


def test_a_cluster_that_is_renamed_in_the_file_is_not_read_twice(apply, api_server):  # noqa: F811
    api_server.put(node())
    text = f"clusters: [{{name: %s, access: kubeconfig, kubeconfig: {api_server.kubeconfig}, context: test}}]"
    apply(text % "old")
    snapshot_live(Cluster.objects.get())
    apply(text % "new")
    with pytest.raises(UserError, match="same cluster as old"):
        snapshot_live(Cluster.objects.get(name="new"))
    apply(text % "new", "--prune")
    assert snapshot_live(Cluster.objects.get(name="new")).nodes == 1


def test_the_audit_log_has_a_clusters_new_region(apply):
    apply("clusters: [{name: a, access: eks, region: eu-west-1}]")
    apply("clusters: [{name: a, access: eks, region: eu-west-2}]")
    added, changed = Entry.objects.order_by("id")
    assert (added.after["access"], changed.changes) == ("eks", [("region", "eu-west-1", "eu-west-2")])


def test_a_collected_cluster_keeps_its_place_when_its_entry_changes(apply):
    apply("clusters: [{name: far, access: collector}]")
    Cluster.objects.update(cursors={"batch": "b7"})
    apply("clusters: [{name: far, access: collector, region: eu-west-1}]")
    assert list(Cluster.objects.values_list("access", "eks_name", "cursors__batch")) == [("collector", "far", "b7")]


def test_rules_take_the_files_order_and_keep_their_ids(apply):
    by_hand = add_rule("share", namespace="z")
    a, b = "{effect: assign, namespace: a, team: x}", "{effect: assign, label: owner}"
    apply(f"teams: [{{name: x}}]\nrules: [{a}, {b}]")
    first, second, last = StoredRule.objects.values_list("id", flat=True)
    assert apply(f"teams: [{{name: x}}]\nrules: [{b}, {a}]") == [("reorder", "rules", "")]
    assert (last, list(StoredRule.objects.values_list("id", flat=True))) == (by_hand, [second, first, last])


def test_an_alias_gives_no_member_the_costs_of_another_team(config):
    an_hour_of_teams()
    member = member_of("blue")
    assert "blue has 1 member (lead)" in config("apply", "rules: [{effect: alias, value: blue, team: red}]").err
    assert [team.name for team in member.teams.all()] == ["blue"]


def test_members_do_not_follow_a_new_name_that_also_gets_other_costs(apply):
    an_hour_of_teams()
    apply("teams: [{name: pay}]\nrules: [{effect: alias, value: red, team: pay}]")
    member = member_of("pay")
    both = "{effect: alias, value: red, team: all}, {effect: alias, value: blue, team: all}"
    apply(f"teams: [{{name: all}}]\nrules: [{both}]")
    assert [team.name for team in member.teams.all()] == ["pay"]


def test_a_name_on_a_closed_statement_must_keep_an_alias(apply, config, time_machine):
    an_hour_of_teams()
    time_machine.shift(40 * DAY)
    apply("teams: [{name: pay}]\nrules: [{effect: alias, value: red, team: pay}]")
    close("2026-09")
    renamed = "teams: [{name: till}]\nrules: [{effect: alias, value: red, team: till}%s]"
    assert "Add an alias with the value pay and the team till" in config("apply", renamed % "").error
    apply(renamed % ", {effect: alias, value: pay, team: till}")
    assert ownership().canonical("pay") == "till"


def test_a_lower_role_takes_effect_without_prune(apply):
    apply("mappings: [{group: ops, role: administrator}]")
    user = accounts.sign_in("1", "ann", "", groups=["ops"])
    assert apply("mappings: [{group: ops, role: viewer}]") == [("change", "mappings", "group ops")]
    user.refresh_from_db()
    assert (user.is_superuser, user.is_staff) == (False, True)


@pytest.mark.parametrize("mappings", ["[]", "[{group: ops, role: viewer}]"])
def test_an_administrator_cannot_lock_themselves_out(mappings, apply):
    apply("mappings: [{group: ops, role: administrator}]")
    client = holder(admin=True, user=accounts.sign_in("1", "ann", "", groups=["ops"]))
    answer = client.put("/api/v1/config/?prune=true", f"mappings: {mappings}", "application/yaml")
    assert (answer.status_code, "no longer be an administrator" in answer.text) == (400, True)
    assert User.objects.get(username="ann").is_superuser


@pytest.mark.parametrize(
    "text", ["subscriptions: [{to: a@example.com, report: ' '}]", DISCOUNT % "percent: 5, start: ' '"]
)
def test_a_blank_value_does_not_come_to_mean_everything(text, config):
    assert "has no value" in config("apply", text).error


def test_the_billed_basis_can_be_chosen_before_there_is_a_bill(apply):
    an_hour_of_teams()
    assert apply("sharing_policy: {basis: billed, services: included}") == [("change", "sharing_policy", "")]


@pytest.mark.database  # on PostgreSQL too
@pytest.mark.django_db(transaction=True)
def test_of_two_applies_at_once_one_finds_nothing_left_to_do():
    together = Barrier(2)

    def changes(_):
        document = Document("c.yaml", EVERYTHING.encode())
        together.wait()
        try:
            return applying.apply(document, lambda name: HOOK, prune=True, dry_run=False, on_server=True)["changes"]
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(map(bool, pool.map(changes, range(2)))) == [False, True]
    assert (len(store.commitments()), StoredRule.objects.count(), Subscription.objects.count()) == (2, 3, 2)


def test_whoever_has_unsubscribed_stays_so_and_a_users_address_is_the_user(apply):
    user = User.objects.create(username="ann", email="Ann@example.com", is_staff=True)
    apply("subscriptions: [{to: ann@example.com}]")
    subscriptions.unsubscribe(Subscription.objects.get(user=user).id)
    apply("subscriptions: [{to: ann@example.com, hour: 9}]")
    assert list(Subscription.objects.values_list("active", "hour", "due_s")) == [(False, 9, None)]


def test_a_webhook_is_adopted_rotated_and_kept_without_its_url_being_shown(apply, config, monkeypatch):
    made, text = webhooks.add(HOOK), "webhooks: [{url_from: RED_HOOK}]"
    assert apply(text) == [("change", "webhooks", "url_from RED_HOOK")]
    monkeypatch.setenv("RED_HOOK", HOOK + "2")
    rotated = config("apply", text).out
    assert ("url: " in rotated, "s3cr3t" in rotated) == (True, False)
    monkeypatch.delenv("RED_HOOK")
    assert apply(text) == []
    named = "webhooks: [{url_from: RED_HOOK, name: Red}]"
    assert (len(apply(named)), apply(named)) == (1, [])
    assert list(Webhook.objects.values_list("id", "url", "name")) == [(made.id, HOOK + "2", "Red")]


def test_a_report_without_an_owner_is_no_tokens_own(apply, admin_client):
    apply("reports: [{name: All, parameters: {}}]")
    assert holder(team="red").get("/api/v1/saved-reports/").json()["saved_reports"] == []
    (report,) = holder().get("/api/v1/saved-reports/").json()["saved_reports"]
    assert report["owner"] is None
    hidden = admin_client.patch(f"/api/v1/saved-reports/{report['id']}/", {"shared": False}, "application/json")
    assert hidden.status_code == 400


def test_pages_mark_what_the_file_manages(apply, admin_client):
    an_hour_of_teams()
    apply(EVERYTHING)
    set_budget("5", team="blue")
    marks = {
        "/clusters/prod/": 1,
        "/bill/set-up/": 1,
        "/commitments/": 2,
        "/commitments/discounts/": 1,
        "/team/?name=red": 1,
        "/team/?name=blue": 0,
        "/teams/rules/": 3,
        "/people/single-sign-on/": 2,
        "/statements/policy/": 1,
        "/explorer/saved/": 1,
        "/budgets/": 2,
        "/clusters/": 1,
        "/people/": 2,
        "/mail/": 2,
        "/alerts/webhooks/": 1,
    }
    assert {page: admin_client.get(page).text.count("managed by file") for page in marks} == marks
    apply("teams: []")
    assert "managed by file" not in admin_client.get("/teams/rules/").text
