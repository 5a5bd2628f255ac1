import base64
import io
import json
import sqlite3
from contextlib import closing

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from clusters.models import Access, Cluster
from clusters.sources.registration import add_cluster
from costboard.alerts.models import Webhook
from costboard.base import database
from costboard.jobs.models import Job
from costboard.teams.models import Token
from pricing.bill import ec2
from pricing.commitments.aws import accounts
from pricing.models import BillExport, DescribingRole
from tests.support.apiserver import TOKEN, api_server, refusal  # noqa: F401
from tests.support.controlplane import control_plane, write_kubeconfig  # noqa: F401
from tests.support.organization import HOME, LAB, SHOP, organization, role
from tests.support.servers import free_port
from tests.support.smtp import SmtpServer, smtp  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


@pytest.fixture
def doctor(db, monkeypatch):
    """Returns the exit status and the output, and fails if the database is written to."""
    monkeypatch.setattr(database, "is_behind", lambda: False)  # it is migrated, and checking reads every migration

    def doctor(*flags):
        out, code = io.StringIO(), 0
        with CaptureQueriesContext(connection) as queries:
            try:
                call_command("doctor", *flags, stdout=out, stderr=out)
            except SystemExit as stop:
                code = stop.code
        assert {query["sql"].split()[0] for query in queries if "integrity_check" not in query["sql"]} == {"SELECT"}
        return code, json.loads(out.getvalue()) if "json" in flags else out.getvalue()

    return doctor


@pytest.fixture
def aws(monkeypatch, settings):
    with organization(monkeypatch, settings) as made:
        yield made


def told(report, status):
    found = {}
    for check in report["checks"]:
        if check["status"] == status:
            found[check["subject"]] = f"{found.get(check['subject'], '')} {check['message']} {check['fix']}".strip()
    return found


def follow_everything():
    accounts.add(role(HOME))
    DescribingRole.objects.create(role_arn=role(SHOP))
    BillExport.objects.create(uri="s3://bills/cur/main", role_arn=role(SHOP))


def test_a_real_cluster_and_mail_server_pass_until_rights_are_lost(doctor, control_plane, smtp):  # noqa: F811
    path = control_plane.kubeconfig(control_plane.reader_token())
    add_cluster("prod", kubeconfig=str(path))
    code, text = doctor()
    assert (code, text.partition(".")[0]) == (0, "Nothing needs mending")
    assert "Cluster prod: It can be read." in text
    assert f"Mail: The mail server 127.0.0.1:{smtp.port} takes mail from" in text
    assert "Install metrics-server" in text
    assert smtp.mails == []
    path.write_text(control_plane.account([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]).read_text())
    smtp.stop()
    code, text = doctor()
    assert (code, text.partition(".")[0]) == (1, "2 problems to mend")
    assert "Cluster prod: Costboard may not list" in text
    assert "costboard cluster rights | kubectl apply -f -" in text


def test_every_aws_right_in_use_is_tried_but_none_that_is_charged_for(doctor, aws):
    follow_everything()
    code, report = doctor("--format", "json")
    assert (code, report["ok"]) == (0, True)
    assert "has no delivery" in told(report, "warning")["Bill s3://bills/cur/main"]
    assert aws.actions == {
        *("sts:AssumeRole", "sts:GetCallerIdentity", "s3:ListObjectsV2", *ec2.IAM_ACTIONS),
        *("pricing:GetProducts", "ec2:DescribeSpotPriceHistory", "ec2:DescribeInstanceTypes"),
        *(action for action in accounts.IAM_ACTIONS if not action.startswith("ce:")),
    }


def test_each_refusal_by_aws_is_named_and_stops_no_other_check(doctor, aws):
    follow_everything()
    accounts.add(role(LAB))
    refused = {"ec2:DescribeReservedInstances": HOME, "pricing:GetProducts": HOME, "sts:AssumeRole": LAB}
    refused |= {"ec2:DescribeVolumes": SHOP, "s3:ListObjectsV2": SHOP}
    aws.denied = {(account, "*", action) for action, account in refused.items()}
    code, report = doctor("--format", "json")
    problems = told(report, "problem")
    assert (code, report["ok"], len(problems)) == (1, False, 4)
    assert "Allow s3:ListBucket" in problems["Bill s3://bills/cur/main"]
    assert "Allow ec2:DescribeVolumes" in problems[f"EC2 through {role(SHOP)}"]
    assert "Allow ec2:DescribeReservedInstances" in problems[f"Commitments through {role(HOME)}"]
    assert "Allow sts:AssumeRole" in problems[f"Commitments through {role(LAB)}"]
    assert "Allow pricing:GetProducts" in told(report, "warning")["AWS prices"]


def test_offline_aws_is_not_asked_and_nothing_of_it_passes(doctor, aws, settings):
    follow_everything()
    Cluster.objects.create(name="prod", access=Access.EKS, region="eu-west-1", eks_name="prod")
    settings.OFFLINE, settings.KEY_MAY_DIFFER = True, False
    code, report = doctor("--format", "json")
    assert (code, aws.actions, set(told(report, "ok"))) == (0, set(), {"Database", "Settings"})
    assert "COSTBOARD_OFFLINE" in told(report, "skipped")["Cluster prod"]


def test_what_went_wrong_in_the_background_and_in_the_settings_is_told(doctor, api_server, settings):  # noqa: F811
    add_cluster("late", kubeconfig=str(api_server.kubeconfig))
    Cluster.objects.update(first_s=0, latest_s=60)
    Cluster.objects.create(name="swapped", access=Access.KUBECONFIG, kubeconfig=api_server.kubeconfig, system_uid="x")
    Job.objects.create(kind="alerts", error="It broke.")
    settings.KEEP_HOURLY_DAYS, settings.PUBLIC_URL = 7, "https://costs.example.com"
    with SmtpServer(auth_required=True) as server:  # which shows only once a sender is named
        settings.EMAIL_URL = server.url
        _, report = doctor("--format", "json")
    problems = told(report, "problem")
    assert set(problems) == {"Cluster late", "Cluster swapped", "The alerts job", "Retention", "Mail"}
    assert "no snapshot since 1970-01-01" in problems["Cluster late"]
    assert "a different cluster" in problems["Cluster swapped"]
    assert "530" in problems["Mail"]
    assert "COSTBOARD_TRUSTED_PROXIES" in told(report, "warning")


def test_no_secret_is_printed_even_by_servers_that_repeat_it(doctor, api_server, settings, tmp_path):  # noqa: F811
    def repeat(server, session, envelope, mechanism, given):
        sent = base64.b64encode(b"\0%s\0%s" % (given.login, given.password)).decode()
        return AuthResult(success=False, handled=False, message=f"535 Wrong: {given.password.decode()} {sent}")

    closed = f"127.0.0.1:{free_port()}"
    api_server.fail("namespaces", "probe", refusal(500, f"{TOKEN} and planted-user are wrong"))
    write_kubeconfig(api_server.kubeconfig, {"server": api_server.url}, {"token": TOKEN, "password": "planted-user"})
    proxied = {"server": f"http://me:planted-url@{closed}", "proxy-url": f"http://me:planted-proxy@{closed}"}
    write_kubeconfig(tmp_path / "proxied", proxied, {"token": "planted-token"})
    (tmp_path / "broken").write_text("users: [{token: planted-yaml")
    for name in ("kubeconfig", "proxied", "broken"):
        Cluster.objects.create(name=name, access=Access.KUBECONFIG, kubeconfig=tmp_path / name)
    hook = f"http://me:planted-login@{closed}/planted-path"
    Webhook.objects.create(url=hook, tried_s=60, error="It answered 404.")
    Job.objects.create(kind="delivery", error=f"Posting to {hook} broke.")
    settings.REDIS_URL = f"redis://:planted-redis@{closed}/0"
    with SmtpServer(authenticator=repeat, auth_require_tls=False, auth_exclude_mechanism=["LOGIN"]) as server:
        settings.EMAIL_URL = f"smtp://me:planted%2Fmail@127.0.0.1:{server.port}"
        outputs = [str(doctor("--format", form)[1]) for form in ("table", "json")]
    assert outputs[0].startswith("7 problems to mend.")
    for output in outputs:
        assert "535 Wrong: [hidden] [hidden]" in output
        assert ("planted" in output, TOKEN in output, "check itself" in output) == (False, False, False)


def test_a_mail_password_that_is_not_encoded_is_not_taken_for_a_port(doctor, settings):
    port = free_port()
    settings.EMAIL_URL = f"smtp://127.0.0.1:{port}/rest@127.0.0.1"
    _, text = doctor()
    assert ("percent-encoded" in text, str(port) in text) == (True, False)


def test_the_program_reports_a_database_that_is_away_or_behind_and_leaves_it_so(costboard):
    path = costboard.data_dir / "costboard.sqlite3"
    with closing(sqlite3.connect(path)) as stored, stored:
        stored.execute("DELETE FROM django_migrations WHERE app = 'sessions'")
    before = path.read_bytes()
    done = costboard("doctor", check=False)
    assert (done.code, "Database: It is not up to date." in done.out, path.read_bytes() == before) == (1, True, True)
    costboard.env["DATABASE_URL"] = f"postgres://me:planted-database@127.0.0.1:{free_port()}/costs"
    done = costboard("doctor", "--format", "json", check=False)
    assert (done.code, "planted" in done.out + done.err) == (1, False)
    assert "The database cannot be used." in told(json.loads(done.out), "problem")["Database"]


def test_a_missing_database_is_a_problem_and_is_not_made(costboard):
    (path := costboard.data_dir / "costboard.sqlite3").unlink()
    done = costboard("doctor", check=False)
    assert (done.code, f"There is none at {path}" in done.out, path.exists()) == (1, True, False)


def test_a_paused_token_is_named(doctor, django_user_model):
    for name, active in (("left", False), ("stayed", True)):
        user = django_user_model.objects.create_user(name, is_staff=True, is_active=active)
        Token.objects.issue(f"of {name}", owner=name, user=user)
    _, text = doctor()
    assert ("(of left): It is paused" in text, "stayed" in text) == (True, False)


def test_a_damaged_table_is_a_problem_even_if_no_other_check_reads_it(costboard):
    place = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'ledger_cost'"
    with closing(sqlite3.connect(path := costboard.data_dir / "costboard.sqlite3")) as stored:
        page, size = stored.execute(place).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    done = costboard("doctor", check=False)
    assert (done.code, done.out.startswith("1 problem"), "is damaged" in done.out) == (1, True, True)
