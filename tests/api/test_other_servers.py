"""The routes that need a mail server, a cluster or AWS."""

from clusters.models import Cluster
from clusters.sources.registration import server_contexts
from costboard.base.clock import DAY, now_s
from costboard.jobs.models import Job, JobKind
from costboard.worker import running
from tests.support.api import holder, refusal
from tests.support.apiserver import api_server  # noqa: F401
from tests.support.bills import row
from tests.support.s3 import s3_server
from tests.support.smtp import smtp  # noqa: F401


def test_a_test_mail_goes_to_the_owner_of_the_token(admin_user, smtp):  # noqa: F811
    for owner, status in ((None, 400), (admin_user, 204)):
        answer = holder(admin=True, user=owner).post("/api/v1/subscriptions/test/", {}, "application/json")
        assert answer.status_code == status
    assert [mail.to for mail in smtp.mails] == [[admin_user.email]]


def test_a_cluster_is_connected_only_by_a_context_of_the_server(db, api_server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("KUBECONFIG", str(api_server.kubeconfig))
    (context,), client = server_contexts(), holder(admin=True)
    unknown = client.post("/api/v1/clusters/", {"name": "prod", "context": "other"}, "application/json")
    assert refusal(unknown) == (400, "context")
    answer = client.post("/api/v1/clusters/", {"name": "prod", "context": context}, "application/json")
    assert (answer.status_code, answer.json()["name"], Cluster.objects.get().is_live) == (201, "prod", True)


def post(path, **body):
    return holder(admin=True).post(f"/api/v1/{path}/", body, "application/json").status_code


def bills():
    return holder(admin=True).get("/api/v1/bills/").json()


def test_an_export_that_is_followed_is_read_by_the_worker(transactional_db, monkeypatch, settings):
    with s3_server(monkeypatch, settings) as server:
        server.deliver([[row("i-1", "2")]])
        assert post("bill-exports", uri=server.uri) == 201
        running.run(Job.objects.get(kind=JobKind.BILL))
    found = bills()
    assert ([one["uri"] for one in found["exports"]], found["months"][0]["month"]) == ([server.uri], "2026-09")


def test_ec2_is_asked_at_once_and_its_role_is_kept(db, monkeypatch, settings):
    with s3_server(monkeypatch, settings, "ec2") as server:
        assert (post("ec2-roles"), bool(server.read), len(bills()["ec2"])) == (204, True, 1)


def test_asking_for_a_sync_makes_its_job_due(db, monkeypatch, settings):
    Job.objects.request(JobKind.PRICES, "us-east-1")
    Job.objects.update(due_s=now_s() + DAY)
    with s3_server(monkeypatch, settings):  # only the worker would call AWS
        assert (post("prices/sync"), post("aws-accounts/sync")) == (204, 204)
    due = Job.objects.filter(due_s__lte=now_s()).values_list("kind", flat=True)
    assert set(due) == {JobKind.PRICES, JobKind.COMMITMENTS}
