"""A collector and the server, on a stand-in API server and with the clock in the test's hands."""

import json
from functools import partial

import pytest

from clusters.history import policies
from clusters.models import BalancerRun, Cluster, NodeRun, PodRun, Snapshot, Stretch, VolumeRun
from clusters.sources.live import snapshot_live
from clusters.sources.registration import add_cluster
from clusters.usage import samples
from costboard.base.errors import UserError
from costboard.collector import client as calls
from costboard.doctor.check import Status
from costboard.doctor.collection import check_clusters
from costboard.jobs.models import JobKind
from costboard.ledger.build import bring_all_up
from costboard.teams.models import Token
from costboard.worker.handlers import HANDLERS
from tests.support import api
from tests.support.apiserver import EXPIRED, refusal, standing_in
from tests.support.assets import claim, ingress, mounting, service, storage_class, volume
from tests.support.collecting import linked
from tests.support.objects import HOUR, T0, costs, metrics, namespace, node, owner, pod, upload

pytestmark = pytest.mark.slow


def runs():
    found = PodRun.objects.order_by("id")
    return [(run.name, run.start_s - T0, run.end_s and run.end_s - T0) for run in found]


def gaps():
    return [(gap.start_s - T0, gap.end_s - T0) for gap in Stretch.objects.filter(kind=Stretch.Kind.GAP)]


def come_and_go(server, name, created):
    server.put(pod(name, created=created))
    server.delete(pod(name, created=created, deleting=created + 5))


def latest_error():
    return Snapshot.objects.order_by("at_s", "id").last().error


def test_a_collected_cluster_has_the_ledger_and_the_usage_of_a_live_one(start, at, api_server, twice):
    labelled = {"labels": {"team": "shop"}}
    api_server.put(namespace(**labelled), owner("StatefulSet", "db", **labelled), pod("waits", node=None))
    api_server.put(pod("db-0", owner=("StatefulSet", "db"), spec=mounting("data")))
    api_server.put(storage_class(), volume(), claim(), service(), ingress())
    api_server.metrics = [metrics("web", "1500400000n", "5Gi")]
    api_server.metrics[0]["containers"].append({"name": "proxy", "usage": {"cpu": "400000n", "memory": "1Mi"}})
    collector, (live, _) = start(), add_cluster("live", kubeconfig=str(api_server.kubeconfig))
    for after_s in (0, 300, HOUR):
        at(after_s, collector)
        snapshot_live(live)
        come_and_go(api_server, f"brief-{after_s}", after_s + 10)
    bring_all_up()
    ours, theirs = (costs(cluster=name, by="workload,team")["rows"] for name in ("prod", "live"))
    assert json.dumps(ours).replace('"prod"', '"live"') == json.dumps(theirs)
    assert {"web", "db", "brief-0", "brief-300"} <= {row["name"] for row in ours}
    collected = Cluster.objects.get(name="prod")
    assert samples.latest(collected) == {"uid-web": (1501, 5 * 2**30 + 2**20)}
    assert [model.objects.filter(cluster=collected).count() for model in (VolumeRun, BalancerRun)] == [1, 1]


def test_a_quiet_cluster_sends_no_object_and_usage_every_five_minutes(start, at, api_server, link):
    api_server.metrics, collector = [metrics("web", "1", "1Gi")], start()
    for after_s in (0, 60, 300):
        at(after_s, collector)
    first, quiet, sampled = link.sent[1::2]
    assert (b"uid-web" in first, b"web" in quiet, b"web" in sampled, b"uid-web" in sampled) == (
        True,
        False,
        True,
        False,
    )


def test_an_outage_loses_nothing_although_the_cluster_forgets_its_events(collector, at, api_server, link):
    link.is_down = True
    for after_s in (300, 600):
        come_and_go(api_server, f"brief-{after_s}", after_s - 20)
        at(after_s, collector)
    api_server.fail("pods", "watch", EXPIRED)
    link.is_down = False
    at(660, collector)
    assert (runs(), gaps()) == ([("web", 0, None), ("brief-300", 280, 285), ("brief-600", 580, 585)], [])


def test_what_a_full_backlog_cannot_hold_is_a_gap(collector, at, api_server, link):
    collector._backlog_bytes, link.is_down = 1, True
    for after_s in (60, 120):
        come_and_go(api_server, f"brief-{after_s}", after_s - 20)
        at(after_s, collector)
    assert len(collector.backlog) == 1
    api_server.fail("pods", "watch", EXPIRED)
    link.is_down = False
    at(180, collector)
    assert (runs(), gaps()) == ([("web", 0, None), ("brief-60", 40, 45)], [(60, 180)])


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_new_collector_replays_what_the_killed_one_held_or_marks_a_gap(
    collector, start, at, api_server, link, forgotten
):
    come_and_go(api_server, "brief", 10)
    link.is_down = True
    at(60, collector)
    link.is_down = False
    api_server.fail("pods", "watch", EXPIRED, times=int(forgotten))
    at(120, start())
    assert (runs()[1:], gaps()) == (([], [(0, 120)]) if forgotten else ([("brief", 10, 15)], []))


def test_a_collector_that_starts_in_an_outage_keeps_what_it_reads(collector, start, at, api_server, link):
    link.is_down = True
    at(60, successor := start())
    come_and_go(api_server, "brief", 70)
    at(120, successor)
    link.is_down = False
    api_server.fail("pods", "watch", EXPIRED)
    at(180, successor)
    assert (runs(), gaps()) == ([("web", 0, None), ("brief", 70, 75)], [(0, 60)])


def test_a_batch_whose_answer_is_lost_or_that_is_sent_again_counts_once(collector, at, api_server, link):
    come_and_go(api_server, "brief", 10)
    link.loses_answers = True
    at(60, collector)
    repeat = partial(api.holder(upload_to="prod").post, *link.last, headers={"Content-Encoding": "gzip"})
    assert repeat().status_code == 200
    come_and_go(api_server, "next", 70)
    at(120, collector)
    api_server.fail("pods", "watch", EXPIRED)
    link.is_down = link.loses_answers = False
    at(180, collector)
    assert repeat().status_code == 200
    assert (runs(), gaps()) == ([("web", 0, None), ("brief", 10, 15), ("next", 70, 75)], [])
    assert [one.at_s - T0 for one in Snapshot.objects.order_by("id")] == [0, 60, 120, 180]


def test_two_collectors_count_nothing_twice_even_when_they_cross(collector, start, at, api_server, link):
    def cross():
        link.before_batch = lambda: None
        other.run_round()

    come_and_go(api_server, "first", 10)
    at(30, other := start())
    come_and_go(api_server, "second", 40)
    link.before_batch = cross
    at(60, collector)
    come_and_go(api_server, "third", 70)
    at(120, collector, other)
    assert (runs()[1:], gaps()) == ([("first", 10, 15), ("second", 40, 45), ("third", 70, 75)], [])


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_server_that_was_restored_is_caught_up_or_has_a_gap(collector, at, api_server, forgotten):
    models = (Cluster, NodeRun, PodRun, Snapshot)
    backup = [row for model in models for row in model.objects.all()]
    api_server.delete(pod("web", deleting=30))
    at(60, collector)
    for row in backup:
        row.save()
    api_server.fail("pods", "watch", EXPIRED, times=int(forgotten))
    at(120, collector)
    assert (runs(), gaps()) == (([("web", 0, 60)], [(0, 120)]) if forgotten else ([("web", 0, 30)], []))


@pytest.mark.parametrize("ahead_s", [-HOUR, 5 * HOUR])
def test_batches_are_dated_by_the_servers_clock(start, at, api_server, link, own_clock, ahead_s):
    own_clock.ahead_s, link.is_down = ahead_s, True
    at(0, collector := start())
    own_clock.ahead_s, link.is_down = 0, False
    come_and_go(api_server, "brief", 10)
    at(60, collector)
    assert runs() == [("web", 0, None), ("brief", 10, 15)]


def test_a_slow_answer_is_not_taken_for_a_wrong_clock(collector, at, link, monkeypatch, time_machine):
    def slowly(*arguments, post=link.client.post, **options):
        answer = post(*arguments, **options)
        time_machine.shift(15)
        return answer

    monkeypatch.setattr(link.client, "post", slowly)
    at(60, collector)
    assert Cluster.objects.get().latest_s == T0 + 75


def test_a_revoked_token_keeps_the_backlog_until_the_file_has_a_new_one(collector, at, monkeypatch, tmp_path, caplog):
    Token.objects.update(revoked_s=T0)
    at(60, collector)
    assert "expired or revoked" in caplog.text
    (tmp_path / "token").write_text(Token.objects.issue("new", upload_to="prod"))
    monkeypatch.setenv("COSTBOARD_TOKEN_FILE", str(tmp_path / "token"))
    at(120, collector)
    assert [one.at_s - T0 for one in Snapshot.objects.order_by("id")] == [0, 60, 120]


def test_the_token_feeds_one_cluster_and_learns_no_name(collector, start, at, api_server):
    with pytest.raises(UserError, match=r"403.*--upload-to"):
        start(name="other").run_round()
    api_server.put(pod("secret-project", cpu="lots"))
    at(60, collector)
    address, body = "/api/v1/clusters/prod/check-ins/", {"protocol": 1}
    assert api.holder().post(address, body, "application/json").status_code == 403
    answer = api.holder(upload_to="prod").post(address, body, "application/json")
    assert (answer.json()["latest_s"], "secret-project" in answer.text) == (T0 + 60, False)
    at(120, start())
    assert "secret-project" in Snapshot.objects.last().notes[0]


@pytest.mark.parametrize(("status", "told"), [(307, "redirect"), (413, "COSTBOARD_MAX_UPLOAD_MIB"), (502, "502")])
def test_a_batch_that_a_proxy_turns_away_is_kept_and_the_server_is_told(collector, at, link, status, told):
    link.before_batch = lambda: status
    at(60, collector)
    assert told in latest_error()
    assert not [request for request in link.sent if b"elsewhere" in request]
    link.before_batch = lambda: None
    at(120, collector)
    assert [one.at_s - T0 for one in Snapshot.objects.filter(error="").order_by("id")] == [0, 60, 120]


@pytest.mark.parametrize(("protocol", "told"), [(0, "Upgrade the collector"), (2, "Upgrade the server")])
def test_another_protocol_is_refused_and_both_sides_say_so(collector, start, monkeypatch, protocol, told):
    monkeypatch.setattr(calls, "PROTOCOL", protocol)
    with pytest.raises(UserError, match=told):
        start().run_round()
    assert told in latest_error()


def test_another_cluster_is_refused_until_the_name_is_added_again(collector, at, link, tmp_path, run):
    with standing_in(tmp_path / "rebuilt", "uid-rebuilt") as rebuilt:
        rebuilt.put(node("node-2"), pod("new", "node-2", created=100))
        at(60, other := linked(link, rebuilt.kubeconfig))
        assert ("different cluster" in latest_error(), runs()) == (True, [("web", 0, None)])
        run("cluster", "remove", "prod")
        with pytest.raises(UserError, match="was removed"):
            linked(link, rebuilt.kubeconfig).run_round()
        run("cluster", "add", "prod", "--collector")
        at(120, other)
    assert (runs(), gaps()) == ([("web", 0, 60), ("new", 100, None)], [(0, 120)])
    at(180, collector)
    assert "different cluster" in latest_error()


def test_a_second_name_is_refused_without_telling_the_first(start, at, api_server, caplog):
    add_cluster("zebra", kubeconfig=str(api_server.kubeconfig))
    at(0, start())
    assert ("zebra" in latest_error(), "another name" in caplog.text, "zebra" in caplog.text) == (True, True, False)
    assert not runs()


def test_uploads_and_a_live_connection_are_continued(start, at, api_server, run):
    upload(-60, node(), pod("web"))
    at(0, start())
    at(60)
    snapshot_live(add_cluster("prod", kubeconfig=str(api_server.kubeconfig))[0])
    with pytest.raises(UserError, match="read by the server itself"):
        start().run_round()
    run("cluster", "add", "prod", "--collector")
    come_and_go(api_server, "brief", 70)
    at(HOUR, start())
    assert (runs(), gaps()) == ([("web", -60, None), ("brief", 70, 75)], [(-60, 0)])
    assert policies.is_known(Cluster.objects.get(), "HorizontalPodAutoscaler")


def test_the_server_never_reads_it_and_tells_when_it_fails_or_falls_silent(
    collector, at, api_server, admin_client, run
):
    def state():
        first = next(check_clusters())
        return first.status, f"{first.message} {first.fix}", admin_client.get("/status/").text

    assert not HANDLERS[JobKind.SNAPSHOT].subjects()
    with pytest.raises(Exception, match="come from its collector"):
        run("snapshot", "prod")
    assert state()[0] == Status.OK
    at(11 * 60)
    status, told, page = state()
    assert (status, "Check that its collector runs" in told, ">Late<" in page) == (Status.PROBLEM, True, True)
    api_server.fail("pods", "probe", refusal(403))
    api_server.fail("pods", "list", refusal(403))
    at(12 * 60, collector)
    status, told, page = state()
    assert (status, "may not list pods" in told, "may not list pods" in page) == (Status.PROBLEM, True, True)
