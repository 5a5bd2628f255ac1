"""A collector and a live connection side by side, on a real kube-apiserver, controller manager and scheduler."""

import time

from kubernetes.config import incluster_config

from clusters.models import PodRun, Snapshot, Stretch
from clusters.sources.live import snapshot_live
from clusters.sources.registration import add_cluster
from costboard.ledger.build import bring_all_up
from tests.support.collecting import PASSWORD, linked, with_passwords
from tests.support.controlplane import eks_node
from tests.support.objects import HOUR, T0, costs


def test_the_ledgers_are_equal_through_an_outage_and_a_kill_and_no_password_is_sent(
    control_plane, link, twice, own_clock, time_machine, monkeypatch, tmp_path
):
    (token := tmp_path / "token").write_text(control_plane.reader_token())
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    control_plane.add_node(eks_node("node-1"))
    template = with_passwords("web", None)
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    control_plane.call("POST", "/apis/apps/v1/namespaces/default/deployments", {**template, "spec": spec})
    control_plane.run_pods(2)
    real_s, first_s = time.time() - time.monotonic(), int(time.time())
    time_machine.move_to(first_s, tick=False)
    (live, _), collector = add_cluster("live", in_cluster=True), linked(link, "", in_cluster=True)

    def both_read(*collectors):
        """At one and the same second, since a snapshot's own time is part of the ledger."""
        time_machine.move_to(int(real_s + time.monotonic()), tick=False)
        for one in collectors:
            one.run_round()
        snapshot_live(live)

    def come_and_go(name):
        control_plane.call("POST", "/api/v1/namespaces/default/pods", with_passwords(name, "node-1", name))
        time.sleep(1.1)
        control_plane.delete_pod(name)

    both_read(collector)
    link.is_down = True
    come_and_go("in-the-outage")
    both_read(collector)
    link.is_down = False
    collector.run_round()
    come_and_go("while-it-is-dead")
    both_read(linked(link, "", in_cluster=True))

    assert list(Snapshot.objects.exclude(error="").values_list("cluster__name", "error")) == []
    bring_all_up()
    ours, theirs = (costs(first_s - T0 - HOUR, first_s - T0 + HOUR, cluster=name)["rows"] for name in ("prod", "live"))
    assert [row | {"cluster": "live"} for row in ours] == [row | {"cluster": "live"} for row in theirs]
    assert {"web", "in-the-outage", "while-it-is-dead"} <= {row["name"] for row in ours if float(row["total"])}
    assert (PodRun.objects.count(), Stretch.objects.filter(kind=Stretch.Kind.GAP).count()) == (8, 0)
    sent = b"".join(link.sent)
    assert (b"in-the-outage" in sent, PASSWORD.encode() in sent) == (True, False)
