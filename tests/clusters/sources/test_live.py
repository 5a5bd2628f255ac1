import tempfile

import pytest

from clusters.kube.reader import Reader
from clusters.models import Cluster, NodeRun, PodRun, Snapshot, Stretch
from clusters.sources import api_server, watch
from clusters.usage import samples
from costboard.base.errors import UserError
from tests.support.apiserver import EXPIRED, TOKEN, Answer, events, refusal
from tests.support.objects import T0, metrics, namespace, node, owner, pod


def runs(model=PodRun):
    """Starts and ends by name, in seconds after T0."""
    return {run.name: (run.start_s - T0, run.end_s and run.end_s - T0) for run in model.objects.all()}


def come_and_go(server, name="brief", created=10, deleting=15):
    server.put(pod(name, created=created))
    server.delete(pod(name, created=created, deleting=deleting))


def test_the_first_snapshot_lists_in_compressed_pages_and_owners_as_metadata(server, snapshot_at, monkeypatch):
    monkeypatch.setattr(api_server, "PAGE_SIZE", 2)
    server.put(*(pod(f"p{i}") for i in range(4)))
    taken = snapshot_at(0)
    assert (taken.nodes, taken.pods, taken.replayed) == (1, 5, False)
    assert len(server.asked("pods", "next")) == 2
    assert server.asked("pods", "list")[0].headers["Accept-Encoding"] == "gzip"
    assert "as=PartialObjectMetadataList" in server.asked("replicasets", "list")[0].headers["Accept"]


def test_later_snapshots_replay_and_count_a_pod_that_came_and_went(server, snapshot_at):
    snapshot_at(0)
    server.requests.clear()
    server.put(owner("CronJob", "nightly"), owner("Job", "nightly-1", owner=("CronJob", "nightly")))
    server.put(pod("brief", created=10, owner=("Job", "nightly-1")))
    server.delete(pod("brief", created=10, deleting=15, owner=("Job", "nightly-1")))
    server.delete(owner("Job", "nightly-1", owner=("CronJob", "nightly")))
    assert snapshot_at(60).replayed
    assert runs() == {"web": (0, None), "brief": (10, 15)}
    assert PodRun.objects.get(name="brief").workload.name == "nightly"
    assert not server.asked("pods", "list")


def test_a_quiet_cluster_needs_no_watch_and_leaves_no_gap(server, snapshot_at):
    snapshot_at(0)
    assert snapshot_at(3600).replayed
    assert not [request for request in server.requests if request.verb == "watch"]
    assert not Stretch.objects.exists()


def test_bookmarks_keep_the_cursors_of_quiet_kinds_fresh(server, snapshot_at):
    snapshot_at(0)
    server.version = server.progress = 900
    assert snapshot_at(60).replayed
    assert set(Cluster.objects.get().cursors["versions"].values()) == {900}


def test_a_watch_that_closes_early_is_resumed_until_it_has_caught_up(server, snapshot_at):
    snapshot_at(0)
    for number in range(5):
        come_and_go(server, f"brief-{number}")
    server.events_per_watch = 1
    server.fail("pods", "watch", Answer(200, b'{"type": "ADDED", "obj', {"Content-Length": 99}), times=1)
    assert snapshot_at(60).replayed
    assert runs() == {"web": (0, None), **{f"brief-{number}": (10, 15) for number in range(5)}}


def test_a_silent_watch_is_not_taken_for_a_complete_replay(server, snapshot_at):
    snapshot_at(0)
    server.put(pod("new", created=100))
    server.fail("pods", "watch", events())
    assert not snapshot_at(600).replayed
    assert runs() == {"web": (0, None), "new": (100, None)}
    assert Stretch.objects.get().kind == "gap"


def test_an_event_that_arrives_during_a_snapshot_is_left_for_the_next(server, snapshot_at):
    def late():
        server.put(pod("late", created=61))
        return server.answer("GET", "pods", {"watch": "1", "resourceVersion": "900"}, {"Authorization": TOKEN})

    snapshot_at(0)
    server.version = server.progress = 900
    server.fail("pods", "watch", late, times=1)
    assert snapshot_at(60).pods == 1
    assert snapshot_at(120).pods == 2
    assert runs()["late"] == (61, None)


@pytest.mark.parametrize("answer", [EXPIRED, refusal(410), refusal(500)])
def test_a_watch_that_fails_gives_way_to_a_list(server, snapshot_at, answer):
    snapshot_at(0)
    server.delete(pod("web"))
    server.fail("pods", "watch", answer, times=1)
    assert not snapshot_at(60).replayed
    assert runs() == {"web": (0, 30)}
    come_and_go(server, created=70, deleting=75)
    assert snapshot_at(120).replayed
    assert runs()["brief"] == (70, 75)


def test_a_pod_from_half_a_replay_ends_if_the_list_lacks_it(server, snapshot_at):
    snapshot_at(0)
    come_and_go(server)
    added = server.answer("GET", "pods", {"watch": "1", "resourceVersion": "4"}, {"Authorization": TOKEN})
    server.fail("pods", "watch", Answer(200, added.body.splitlines(keepends=True)[0] + EXPIRED.body))
    snapshot_at(60)
    assert runs() == {"web": (0, None), "brief": (10, 35)}


def test_a_cluster_restored_from_a_backup_is_listed(server, snapshot_at):
    server.version += 100
    snapshot_at(0)
    server.version -= 100
    server.delete(pod("web"))
    assert snapshot_at(60).pods == 0


def test_without_the_watch_right_it_lists_and_names_the_rule(server, snapshot_at):
    snapshot_at(0)
    server.put(pod("new"))
    server.fail("pods", "watch", refusal(403))
    taken = snapshot_at(60)
    assert (taken.pods, taken.replayed) == (2, False)
    assert '{apiGroups: [""], resources: [pods], verbs: [watch]}' in taken.notes[0]


def test_an_expired_continue_token_starts_the_list_again(server, snapshot_at, monkeypatch):
    def expire():
        server.delete(pod("web"))
        return refusal(410)

    monkeypatch.setattr(api_server, "PAGE_SIZE", 2)
    server.put(pod("a"), pod("b"), pod("c"))
    server.fail("pods", "next", expire, times=1)
    snapshot_at(0)
    assert runs().keys() == {"a", "b", "c"}


def test_a_busy_server_is_given_the_time_that_it_asks_for(server, snapshot_at):
    server.fail("pods", "list", Answer(429, b"Too many requests", {"Retry-After": 1}), times=1)
    taken = snapshot_at(0)
    assert taken.pods == 1
    assert taken.duration_ms >= 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refusal(500, f"etcd is down, {TOKEN}"), "answered 500 for /api/v1/pods: etcd is down"),
        (refusal(401), "401 Unauthorized"),
        (refusal(403), r"resources: \[pods\], verbs: \[list, watch\]"),
        (refusal(410), "answered 410"),
        (refusal(429, Retry_After=0), "too busy"),
        (refusal(302, Location="/elsewhere"), "answered 302"),
        (Answer(200, b"<html>Sign in</html>"), "not from Kubernetes"),
        (Answer(200, {"kind": "Status"}), "not from Kubernetes"),
        (Answer(200, b'{"items": [', {"Content-Length": 999}), "cut short"),
        ("hang", "timed out"),
    ],
)
def test_a_failing_second_page_is_stored_as_an_error_and_ends_nothing(server, snapshot_at, monkeypatch, answer, cause):
    monkeypatch.setattr(api_server, "PAGE_SIZE", 2)
    server.put(pod("a"), pod("b"))
    snapshot_at(0)
    before = Cluster.objects.values().get()
    server.put(pod("c"))
    server.fail("pods", "watch", EXPIRED)
    server.fail("pods", "next", server.hang if answer == "hang" else answer)
    with monkeypatch.context() as patch:
        patch.setattr(api_server, "READ_TIMEOUT_S", 1 if answer == "hang" else 30)
        with pytest.raises(UserError, match=cause) as failure:
            snapshot_at(60)
    assert Snapshot.objects.get(at_s=T0 + 60).error == str(failure.value)
    assert TOKEN not in str(failure.value)
    assert runs() == dict.fromkeys(["web", "a", "b"], (0, None))
    assert Cluster.objects.values().get() == before
    server.mend()
    assert snapshot_at(120).pods == 4


def test_a_snapshot_has_a_deadline_and_an_answer_a_largest_size(server, snapshot_at, monkeypatch):
    monkeypatch.setattr(api_server, "MAX_ANSWER_BYTES", 100)
    with pytest.raises(UserError, match="in one piece"):
        snapshot_at(0)
    monkeypatch.setattr(api_server, "DEADLINE_S", 0)
    with pytest.raises(UserError, match="could not be read within"):
        snapshot_at(0)


@pytest.mark.parametrize("bad", [pod("bad", cpu="lots"), pod("bad", spec={"containers": 7})])
def test_a_malformed_pod_is_named_until_it_goes_and_stops_nothing(server, snapshot_at, bad):
    server.put(bad)
    for after_s in (0, 60):
        taken = snapshot_at(after_s)
        assert taken.pods == 1
        assert "1 object could not be read" in taken.notes[0]
        assert "Pod shop/bad" in taken.notes[0]
    server.delete(bad)
    assert "could not be read" not in str(snapshot_at(120).notes)


@pytest.mark.parametrize("listing", [False, True])
def test_what_turns_malformed_runs_on_as_it_was_until_it_is_deleted(server, snapshot_at, listing):
    snapshot_at(0)
    server.put(pod("web", cpu="lots"), node(capacity={"cpu": "lots"}))
    for resource in ("pods", "nodes"):
        server.fail(resource, "watch", EXPIRED, times=int(listing))
    snapshot_at(60)
    assert (runs(), runs(NodeRun)) == ({"web": (0, None)}, {"node-1": (0, None)})
    server.delete(pod("web", cpu="lots"))
    snapshot_at(120)
    assert runs() == {"web": (0, 90)}


@pytest.mark.parametrize(("at_once", "reads"), [(2000, 1), (2, 2)])
def test_only_the_last_of_a_pods_events_is_read(server, snapshot_at, monkeypatch, at_once, reads):
    snapshot_at(0)
    for cpu in ("1", "2", "3"):
        server.put(pod("new", cpu=cpu, created=10))
    read, real = [], Reader.add
    monkeypatch.setattr(Reader, "add", lambda *arguments: read.append(real(*arguments)))
    monkeypatch.setattr(watch, "_PAGES_OF_EVENTS", 1)
    monkeypatch.setattr(api_server, "PAGE_SIZE", at_once)
    assert snapshot_at(60).replayed
    assert (PodRun.objects.get(name="new").cpu_millicores, len(read)) == (3000, reads)


def test_a_pod_whose_last_event_is_malformed_counts_as_it_was_before(server, snapshot_at):
    snapshot_at(0)
    for cpu in ("2", "lots"):
        server.put(pod("new", cpu=cpu, created=10))
    assert "Pod shop/new" in snapshot_at(60).notes[0]
    assert PodRun.objects.get(name="new").cpu_millicores == 2000


def test_usage_is_read_every_five_minutes(server, snapshot_at):
    server.metrics = [metrics("web", "1500000000n", "20480Ki"), metrics("odd", "lots", "1")]
    notes = [snapshot_at(after_s).notes for after_s in (0, 60, 299, 300)]
    assert samples.latest(Cluster.objects.get()) == {"uid-web": (1500, 20 * 2**20)}
    assert len(server.asked("metrics", "list")) == 2
    assert notes == [[]] * 4


@pytest.mark.parametrize(
    ("status", "advice"),
    [
        (403, '{apiGroups: ["metrics.k8s.io"], resources: [pods], verbs: [list]}'),
        (404, "Install metrics-server"),
        (503, "unavailable"),
        (500, "answered 500"),
    ],
)
def test_missing_metrics_are_only_a_note(server, snapshot_at, status, advice):
    server.fail("metrics", "list", refusal(status))
    taken = snapshot_at(0)
    assert taken.pods == 1
    assert advice in taken.notes[0]


def test_a_connection_that_now_leads_to_another_cluster_is_refused(server, snapshot_at):
    server.delete(namespace("kube-system"))
    server.put(namespace("kube-system", uid="another"))
    with pytest.raises(UserError, match="different cluster"):
        snapshot_at(0)
    assert not PodRun.objects.exists()


def test_keys_from_a_kubeconfig_do_not_stay_on_disk(server, snapshot_at, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    server.kubeconfig.write_text(server.kubeconfig.read_text().replace("token:", "client-key-data: a2V5\n    token:"))
    during = []
    server.accepts = lambda _: during.append(list(scratch.iterdir())) or True
    snapshot_at(0)
    assert (during[0], list(scratch.iterdir())) == ([], [])
