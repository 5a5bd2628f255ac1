"""The routes that need a mail server or a cluster."""

from clusters.models import Cluster
from clusters.sources.registration import server_contexts
from tests.support.api import holder, refusal
from tests.support.apiserver import api_server  # noqa: F401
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
