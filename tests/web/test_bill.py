"""The bill on every surface. Red holds a quarter of a node that is estimated at $0.20."""

import csv
import html
import json
import os
import re
import signal

import duckdb
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from costboard.advice.findings.run_rate import RunRate
from costboard.budgets.entry import set_budget
from costboard.jobs.models import Job
from costboard.ledger.payers import REAL
from costboard.mail import scheduler
from costboard.mail.models import Delivery
from costboard.reports.models import SavedReport
from costboard.statements.policy import change_policy
from pricing.bill import setup
from pricing.items import Item
from tests.support import assets
from tests.support.advising import findings
from tests.support.api import check_answer, holder
from tests.support.bills import (
    MEMBER,
    PROD,
    billed,
    by_kind,
    control_plane,
    disk,
    dollars,
    encoded,
    hourly,
    import_bill,
    instance,
    row,
    split_row,
    under_plan,
    watch,
)
from tests.support.examples import cases
from tests.support.mailing import daily
from tests.support.objects import DAY, HOUR, T0, pod, set_price
from tests.support.programs import eventually
from tests.support.s3 import s3_server
from tests.support.stating import by_party, close, stated
from tests.support.teams import add_rule, member_of, read, words

pytestmark = pytest.mark.django_db


def twelve_hours(usd="0.12"):
    transfer = hourly("i-1", "0.05", 12, usage_type="DataTransfer-Out-Bytes", tags=PROD)
    rest = [row("db", "7", service="AmazonRDS"), row("", "1", type="Tax"), *disk("vol-lost", "0.01", 12, tags=PROD)]
    return [*hourly("i-1", usd, 12, tags=PROD), *transfer, *control_plane(12), *rest]


@pytest.fixture
def a_day(time_machine):
    """Of which the bill has half. Red costs $0.72 on the billed basis, and $1.20 on the effective one."""
    time_machine.move_to(T0 + DAY + HOUR, tick=False)
    set_price("m5.xlarge", "0.20")
    watch(DAY, instance(), pod(node="node-1", labels={"team": "red"}))
    import_bill(twelve_hours())


def test_pages_open_on_the_bill_and_the_api_keeps_its_default(a_day, admin_client):
    page = admin_client.get("/?window=yesterday&step=hour")
    assert "50% of the cost is from the AWS bill" in words(page)
    assert "Spent $6.72" in words(page)
    assert "Data transfer to the internet" in words(page)
    [mark] = page.context["view"].chart.figure["layout"]["annotations"]
    assert (mark["text"], mark["x"]) == ("Bill ends", 11.5)
    assert "Spent $7.20" in read(admin_client, "/", basis="effective")
    assert admin_client.get("/api/v1/costs/?window=yesterday").json()["total"] == "7.2"
    for path in ("/changes/", "/clusters/prod/", "/workloads/", "/explorer/", "/teams/"):
        assert "the AWS bill" in read(admin_client, path, basis="billed")
    assert "Fargate" in read(admin_client, "/compare/", basis="billed")


def test_each_step_and_each_line_of_a_csv_says_how_much_of_it_is_billed(a_day, admin_client):
    address = "/api/v1/costs/?window=yesterday&step=hour&basis=billed&team=red"
    check_answer(answer := admin_client.get(address).json(), "CostReport")
    lines = csv.DictReader(admin_client.get(f"{address}&format=csv").getvalue().decode().splitlines())
    for steps in (answer["steps"], lines):
        assert [float(step["billed_fraction"]) for step in steps] == [1] * 12 + [0] * 12


def test_a_saved_report_keeps_the_basis_that_it_was_seen_on(a_day, admin_client):
    admin_client.post("/explorer/save/?window=7d", {"name": "Mine"})
    report = SavedReport.objects.get()
    assert report.parameters["basis"] == ["billed"]
    SavedReport.objects.update(parameters={"by": ["team"]})
    assert "basis=effective" in admin_client.get(f"/explorer/saved/{report.id}/")["Location"]


def test_a_teams_month_is_one_figure_on_the_billed_basis(a_day, admin_client, time_machine):
    page = admin_client.get("/team/?name=red")
    assert "Month to date $0.72 At billed prices. Its statement has $1.20" in words(page)
    assert "Month to date $1.20 Since" in words(admin_client.get(f"/team/{page.context['view'].stated_address}"))
    assert 'value="billed"' in admin_client.get("/statements/policy/").text
    change_policy({"basis": "billed"})
    set_budget("1000", team="red")
    [budget] = admin_client.get("/api/v1/budgets/").json()["budgets"]
    metrics = dict(re.findall(r'costboard_month_(\w+)_dollars{.*team="red".*} (\S+)', holder().get("/metrics").text))
    daily(hour=2, team="red")
    time_machine.shift(HOUR)
    scheduler.run()
    assert (by_party("2026-09")["red"], budget["spent"], metrics["cost"]) == ("0.72",) * 3
    assert (by_party("2026-09", "billed_fraction")["red"], budget["billed_fraction"]) == (0.5, 0.5)
    assert metrics["billed"] == "0.36"
    assert "Month to date $0.72 Since" in words(admin_client.get("/team/?name=red"))
    assert "Total: $0.72\n50% of the cost is from the AWS bill" in Delivery.objects.get().text
    assert "Data transfer to the internet" in words(admin_client.get("/statement/?month=2026-09&type=overhead"))


def test_a_closed_statement_stays_and_a_restated_bill_is_an_adjustment(a_day, time_machine, admin_client, admin_user):
    change_policy({"basis": "billed"})
    time_machine.move_to(T0 + 35 * DAY)
    admin_client.force_login(admin_user)
    assert "only 50% of the cost is on the bill" in words(admin_client.get("/statements/close/?month=2026-09"))
    close("2026-09")
    before = stated("2026-09")
    import_bill(twelve_hours("0.16"))
    assert (stated("2026-09"), by_party("2026-10", "adjusted")["red"]) == (before, "0.24")
    assert "Changed since the month was closed It is an adjustment on the next open statement −$0.96" in words(
        admin_client.get("/bill/")
    )


def test_the_page_leads_from_the_invoice_to_the_statements(a_day, admin_client):
    page = admin_client.get("/bill/")
    assert [(step.title, step.amount / 10**9) for step in page.context["reconciliation"].steps] == [
        *(("Charged so far", 11.36), ("Tax", -1), ("Other services and resources", -7), ("All EKS clusters", 3.36)),
        *(("Estimated, for want of a bill", 3.36), ("Your clusters", 6.72)),
        *(("Statements do not go by the bill", 0.48), ("On the statements", 7.2)),
    ]
    assert "The estimate was 36% too high" in words(page)
    assert "vol-lost prod To the end $0.12" in words(page)
    assert "vol-lost,volume,prod" in admin_client.get("/bill/?format=csv&unseen=true").text
    check_answer(answer := admin_client.get("/api/v1/bills/2026-09/").json(), "BillMonth")
    assert (answer["invoiced"], answer["final"]) == ("11.36", False)
    assert admin_client.get("/api/v1/bills/2026-08/").status_code == 404


def test_members_see_nothing_of_the_bill_but_their_teams_costs(a_day, client):
    client.force_login(member_of("red"))
    for path in ("/bill/", "/bill/set-up/", "/api/v1/bills/", "/api/v1/bills/2026-09/"):
        assert (client.get(path).status_code, holder(team="red").get(path).status_code in (302, 403)) == (403, True)
    seen = read(client, "/")
    assert "$0.72" in seen
    assert not re.search("Unobserved|Data transfer|Bill Statements", seen)


def test_other_services_reach_teams_by_tag_or_account_when_the_policy_says_so(a_day, admin_client, client):
    services = [
        row("db", "6", hours=12, service="AmazonRDS", tags={"team": "red"}),
        row("bucket", "1.2", hours=12, service="AmazonS3", account=MEMBER),
        row("queue", "0.5", hours=12, service="AWSQueueService"),
    ]
    import_bill([*hourly("i-1", "0.12", 12), *services, row("", "1", type="Tax")])
    add_rule("fallback", team="blue", label="account", value=MEMBER)
    assert dollars(billed(by="team"), "team")["red"] == 0.72
    change_policy({"basis": "billed", "services": "included"})
    set_budget("1000", team="red")
    totals = by_party("2026-09")
    assert (totals["red"], totals["blue"], totals["unassigned"]) == ("6.72", "1.2", "0.5")
    [budget] = admin_client.get("/api/v1/budgets/").json()["budgets"]
    assert (budget["spent"], float(budget["forecast"])) == ("6.72", pytest.approx(720 * 0.53))
    assert dollars(billed(0, 6 * HOUR, services="included", team="red")) == {"AmazonRDS": 3, "web": 0.18}
    steps = admin_client.get("/bill/").context["reconciliation"].steps
    assert [(step.title, step.amount) for step in steps[-2:]] == [
        *(("Other services and resources", 7_700_000_000), ("On the statements", 12_980_000_000))
    ]
    client.force_login(member_of("red"))
    seen = read(client, "/workloads/", services="included") + words(client.get("/statement/?month=2026-09"))
    assert (seen.count("AmazonRDS") >= 2, "AmazonS3" in seen) == (True, False)


def test_a_change_and_a_rules_preview_have_the_other_services(time_machine, admin_client):
    time_machine.move_to(T0 + 2 * DAY + HOUR)
    watch(2 * DAY, instance())
    database = [row("db", usd, hour, 24, service="AmazonRDS", account=MEMBER) for usd, hour in (("5", 0), ("8", 24))]
    import_bill([*hourly("i-1", "0.1", 48), *database])
    asked = "start=2026-09-02&end=2026-09-03&basis=billed&services=included"
    why = admin_client.get(f"/api/v1/changes/?{asked}").json()
    assert (why["earlier_total"], why["total"], why["causes"]["services"]) == ("9.8", "12.8", "3")
    assert why["summary"] == "Cost rose by $3.00, because other AWS services cost more (+$3.00)."
    link = re.search(r'href="([^"]+)">AmazonRDS', admin_client.get(f"/changes/?{asked}").text)[1]
    assert "$8.00" in words(admin_client.get(html.unescape(link), follow=True))

    rule = {"effect": "fallback", "team": "blue", "label": "account", "value": MEMBER}
    change_policy({"basis": "billed", "services": "included"})
    for address, total in ((f"?{asked}", "8"), ("?window=7d", "13")):
        answer = admin_client.post(f"/api/v1/teams/rules/preview/{address}", {"add": rule}, "application/json").json()
        assert [(move["total"], move["workloads"][0]["name"]) for move in answer["moves"]] == [(total, "AmazonRDS")]


def test_what_is_still_billed_and_was_never_seen_is_a_finding(db):
    watch(2 * DAY, instance(), assets.storage_class(), assets.volume(), assets.claim())
    tagged = {"vol-lost": 48, "vol-deleted": 20, "vol-pv-data": 48}
    tags = {"ebs.csi.aws.com/cluster-name": "prod"}
    volumes = [line for name, hours in tagged.items() for line in disk(name, "0.01", hours, tags=tags)]
    import_bill([*hourly("i-1", "0.1", 48, tags=PROD), *volumes])
    [finding] = findings("leaked-resource")
    assert (finding["title"], finding["monthly_saving"]) == ("Delete the leaked volume vol-lost", "7.3")


@pytest.mark.parametrize("name", ["costs.csv", "costs.parquet"])
def test_a_month_is_exported_as_focus_that_adds_up(a_day, run, tmp_path, name):
    run("export", "2026-09", "--to", tmp_path / name)
    columns = "x_CostType, x_Team, EffectiveCost::DOUBLE, round(ListCost::DOUBLE, 6), x_BilledFraction"
    rows = duckdb.sql(f"SELECT {columns} FROM '{tmp_path / name}' ORDER BY 1").fetchall()
    assert rows == [
        *(("allocated", "red", 0.72, 1.2, 0.5), ("control-plane", None, 2.4, 2.4, 0.5), ("idle", None, 2.16, 3.6, 0.5)),
        *(("transfer-to-internet", None, 1.2, 1.2, 0.5), ("unobserved", None, 0.24, 0.24, 0.5)),
    ]
    with pytest.raises(CommandError, match="No cost is known for 2026-07"):
        run("export", "2026-07", "--to", tmp_path / name)


def test_history_from_the_bill_is_on_pages_and_in_steps(time_machine, admin_client):
    time_machine.move_to(T0 + 3 * DAY)
    watch(2 * DAY + HOUR, instance(), from_s=2 * DAY)
    import_bill([*hourly("i-9", "1", 48, tags=PROD), split_row("i-9", "0.25")])
    assert "$0.25" in read(admin_client, "/workload/", cluster="prod", namespace="shop", kind="Deployment", name="web")
    answer = admin_client.get("/api/v1/costs/?start=2026-08-31&end=2026-09-03&step=day&basis=billed&by=cluster").json()
    assert [step["partial"] for step in answer["steps"]] == [True, False, False]
    assert answer["rows"][0]["amounts"] == [None, "23", "24"]
    why = admin_client.get("/api/v1/changes/?start=2026-09-02&end=2026-09-03&basis=billed").json()
    assert (why["earlier_total"], why["total"], why["billed_fraction"]) == ("24", "24", 1)


def test_without_a_bill_the_basis_says_so_and_the_page_says_what_to_do(admin_client):
    watch(HOUR, instance())
    assert (billed()["billed_fraction"], billed()["warning_details"][0]["code"]) == (0, "no-bill")
    assert "Set it up" in words(admin_client.get("/bill/"))
    assert 'value="billed"' not in admin_client.get("/statements/policy/").text + admin_client.get("/").text


def test_files_are_imported_on_the_page_and_one_without_resource_ids_says_how_to_add_them(admin_client):
    def upload(*contents):
        files = [SimpleUploadedFile(f"bill-{n:05}.csv", one) for n, one in enumerate(contents, 1)]
        return words(admin_client.post("/bill/set-up/", {"action": "upload", "file": files}, follow=True))

    assert "bill-00001.csv is not an AWS bill" in upload(b"a,b\n1,2\n")
    page = upload(encoded([row(None, "2")]), encoded([row(None, "3", 1)]))
    assert by_kind() == {"other": 5}
    assert "no resource ids, so no cluster is found in it. Choose “Include resource IDs”" in page


def test_the_definition_is_one_that_aws_takes_and_has_what_is_read(run, admin_client):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    export = json.loads(run("bill", "definition", "s3://bills/cur/main", "--region", "eu-west-1"))
    shape = get_session().get_service_model("bcm-data-exports").operation_model("CreateExport").input_shape
    validate_parameters({"Export": export}, shape)
    assert export["DestinationConfigurations"]["S3Destination"]["S3Prefix"] == "cur"
    header = encoded([*twelve_hours(), split_row("i-1", "1")]).decode().splitlines()[0]
    assert set(header.split(",")) <= set(setup.COLUMNS)
    filled = admin_client.post("/bill/set-up/", {"action": "fill", "uri": "s3://bills/cur/main"})
    assert filled.context["iam_policy"] == run("bill", "rights", "s3://bills/cur/main").strip()
    assert "arn:aws:s3:::bills/cur/main/*" in filled.text


@pytest.mark.slow
def test_an_export_is_checked_and_added_on_the_page(admin_client, monkeypatch, settings):
    with s3_server(monkeypatch, settings) as bucket:
        bucket.deliver([[row("i-1", "1")]])
        bucket.before = lambda path: "00001" in path and "AccessDenied"
        assert "Allow s3:GetObject" in words(admin_client.post("/bill/set-up/", {"action": "add", "uri": bucket.uri}))
        bucket.before = None
        page = words(admin_client.post("/bill/set-up/", {"action": "add", "uri": bucket.uri}, follow=True))
        assert ("The export can be read" in page, "Reading the bill" in page) == (True, True)
        assert Job.objects.due().get().kind == "bill"
        call_command("bill", "sync")
        assert by_kind() == {"instance": 1}
        watch(HOUR, instance())
        call_command("export", "2026-09", "--to", f"s3://{bucket.bucket}/focus/2026-09.csv")
        assert b"Idle in prod" in bucket.client.get_object(Bucket=bucket.bucket, Key="focus/2026-09.csv")["Body"].read()


@pytest.mark.parametrize("versioned", cases(False, True))
def test_a_worker_that_is_killed_midway_leaves_the_month_for_the_next(costboard, monkeypatch, settings, versioned):

    def amortized():
        return costboard.json("bill", "show", "2026-09")["amortized"]

    with s3_server(monkeypatch, settings) as bucket:
        costboard.env |= bucket.env
        bucket.deliver([[row("i-1", "1")]], versioned=versioned)
        costboard("bill", "add", bucket.uri)
        costboard("bill", "sync")
        bucket.deliver([[row("i-1", "10")], [row("i-2", "20")]], versioned=versioned)
        killed = []
        with costboard.serving() as server:
            bucket.before = lambda path: "00002" in path and killed.append(os.kill(server.pid, signal.SIGKILL))
            eventually(lambda: killed)
        bucket.before = None
        assert amortized() == "1"
        with costboard.serving():
            eventually(lambda: amortized() == "30", every_s=1)
        if not versioned:
            costboard("backup", "saved.backup")
            costboard("bill", "remove", bucket.uri, "--purge")
            costboard("restore", "saved.backup", "--replace")
            assert amortized() == "30"


def test_advice_takes_the_discounts_and_commitments_that_the_bill_shows(db):
    set_price("m5.xlarge", "0.20")
    set_price("gp3-gb-month", "0.08")
    watch(DAY, instance(), assets.storage_class(), assets.volume(phase="Released"))
    covered = [line for hour in range(24) for line in under_plan("i-1", "0.2", "0.15", hour, public="0.2")]
    import_bill([*covered, *disk("vol-pv-data", "0.01", 24, net="0.009")])
    [finding] = findings("unused-volume")
    assert float(finding["monthly_saving"]) == pytest.approx(0.009 * 730)
    [plan] = REAL.learned_agreements().commitments
    assert (plan.hourly_nano, plan.flat_discount_ppm, REAL.agreements().commitments) == (150_000_000, 250_000, [])
    assert REAL.learned_agreements().discounts_at(T0 + DAY) == {"ebs": 100_000}
    node_hour = ((Item("us-east-1", "m5.xlarge", zone="us-east-1a"), 200_000_000),)
    assert RunRate(REAL, T0 + DAY).saving(node_hour) == 0  # the plan is owed either way


def test_a_comparison_says_when_its_prices_are_the_bills(db, run):
    set_price("m5.xlarge", "0.20")
    set_price("gp3-gb-month", "0.08")
    watch(DAY, instance(), pod(labels={"team": "red"}), assets.storage_class(), assets.volume())
    asked = "compare", "prod", "--instance-types", "m5.xlarge"
    assert "Effective prices in USD" in run(*asked)
    import_bill(disk("vol-pv-data", "0.01", 24, net="0.009"))
    for part in ((), ("--team", "red"), ("--workload", "web")):
        assert "Prices in USD with the rates and discounts of your AWS bill." in run(*asked, *part)
    notes = " ".join(run(*asked, "--format", "json")["notes"])
    assert ("compare with the billed basis" in notes, "effective prices" in notes) == (True, False)
    assert "List prices in USD" in run(*asked, "--basis", "list")
