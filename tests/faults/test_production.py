"""Faults on PostgreSQL and Redis. The tests share two beats and a worker, which is replaced when one is killed."""

import os
import signal
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
import requests
from django.db import connection

from costboard.advice.tables import Comparison
from costboard.base.clock import DAY, floor, now_s
from costboard.jobs.models import Job, JobKind
from costboard.mail.models import Delivery, DeliveryState, Subscription
from costboard.teams.models import Token
from tests.faults.story import BY_HAND
from tests.support.apiserver import EXPIRED, refusal
from tests.support.controlplane import write_kubeconfig
from tests.support.programs import eventually
from tests.support.smtp import SmtpServer

pytestmark = pytest.mark.xdist_group("production")


@pytest.fixture(scope="module")
def system(deploy, undisturbed, postgres_server, redis_server):
    postgres_server.start()
    redis_server.start()
    env = {"DATABASE_URL": postgres_server.database(), "REDIS_URL": redis_server.url}
    with SmtpServer() as smtp, deploy(EMAIL_URL=smtp.url, **env) as system:
        system.smtp, system.beats, system.first = smtp, [system.beat(), system.beat()], system.worker()
        system.ledger = undisturbed(system)
        yield system


@pytest.fixture
def cluster(system):
    with system.cluster() as cluster:
        yield cluster
    assert "Traceback" not in system.first.log.read_text(), system.first.log.read_text()


def assert_undisturbed(system, cluster):
    assert cluster.caught_up() == system.ledger
    assert not cluster.has_gap()


def hold_snapshot(cluster):
    """Start a snapshot, and return once it has read the nodes and waits for the second page of pods."""
    cluster.server.fail("pods", "watch", EXPIRED, times=1)
    cluster.server.fail("pods", "next", cluster.server.hang, times=1)
    cluster.release()
    eventually(lambda: cluster.server.asked("pods", "next"), every_s=0.02)


@contextmanager
def holding(system, lock, start):
    """Take a lock, call `start`, and enter once a write waits for the lock."""
    with closing(psycopg.connect(system.costboard.env["DATABASE_URL"])) as other:
        other.execute(lock)
        start()
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        eventually(lambda: other.execute(waiting).fetchone(), every_s=0.05)
        yield


def holding_ledger(system, cluster):
    """The first day's hours are written and not committed, since the day's own row comes after them."""
    day = f"SELECT FROM ledger_period WHERE cluster_id = {cluster.cluster.id} AND span_s = {DAY} FOR UPDATE"
    return holding(system, day, cluster.release)


def test_a_worker_killed_during_a_snapshot_stores_none_of_it(system, cluster):
    hold_snapshot(cluster)
    system.first.end()
    assert cluster.snapshots() == 1
    system.first = system.worker()
    assert_undisturbed(system, cluster)
    assert cluster.job(JobKind.SNAPSHOT).get().failures


def test_a_worker_killed_during_a_ledger_write_stores_none_of_it(system, cluster):
    with holding_ledger(system, cluster):
        system.first.end()
    assert Decimal(cluster.costs(hours=1)["total"]) == 0
    system.first = system.worker()
    assert_undisturbed(system, cluster)


def test_a_worker_frozen_during_a_ledger_write_loses_its_locks_and_commits_nothing_when_it_wakes(system, cluster):
    with holding_ledger(system, cluster):
        system.first.freeze()
    with system.worker():
        try:
            assert_undisturbed(system, cluster)
        finally:
            system.first.thaw()
        eventually(lambda: f"ledger job {cluster.cluster.id} failed" in system.first.log.read_text())
        assert_undisturbed(system, cluster)


def test_a_comparison_runs_at_low_priority_in_a_process_that_can_die_alone(system, cluster):
    job = cluster.job(JobKind.COMPARISON)
    cluster.release()
    cluster.caught_up()
    with holding(system, "LOCK advice_comparison IN EXCLUSIVE MODE", lambda: job.update(due_s=0)):
        threads = Path(f"/proc/{system.first.pid}/task")
        if not (lists := list(threads.glob("*/children"))):
            pytest.skip("this system does not list a process's children")
        usual = os.getpriority(os.PRIO_PROCESS, system.first.pid)
        for children in lists:  # findings may have a process too
            with suppress(FileNotFoundError, ProcessLookupError):  # which may end at any moment
                for child in map(int, children.read_text().split()):
                    if os.getpriority(os.PRIO_PROCESS, child) > usual:
                        os.kill(child, signal.SIGKILL)
    eventually(Comparison.objects.filter(cluster=cluster.cluster).exclude(data="").exists)
    assert system.first.check()
    assert job.get().failures


def test_work_goes_on_after_redis_restarts_empty(system, cluster, redis_server):
    system.first.freeze()  # so that there are messages to lose
    try:
        cluster.release()
        eventually(lambda: redis_server.client.llen("celery"))
        redis_server.stop()
        system.first.thaw()
        eventually(lambda: all("Couldn't apply scheduled task" in beat.log.read_text() for beat in system.beats))
    finally:
        system.first.thaw()
        redis_server.start()
    assert_undisturbed(system, cluster)
    assert all(beat.check() and "Traceback" not in beat.log.read_text() for beat in system.beats)


def test_work_and_pages_go_on_after_postgresql_restarts_during_a_ledger_write(system, cluster, postgres_server):
    failed = f"ledger job {cluster.cluster.id} failed: The database cannot be used"
    with system.costboard.serving() as web:
        headers = {"Authorization": f"Bearer {Token.objects.issue('reader')}"}

        def read():
            return requests.get(f"{web.url}/api/v1/costs/", headers=headers, timeout=60)

        assert read().status_code == 200
        with holding_ledger(system, cluster):
            postgres_server.stop()
        try:
            connection.close()
            eventually(lambda: failed in system.first.log.read_text())
            refused = read()
        finally:
            postgres_server.start()
        assert_undisturbed(system, cluster)
        assert (refused.status_code, refused.json()["error"]["message"]) == (503, "The database cannot be used.")
        assert {read().status_code for _ in range(10)} == {200}


def test_two_beats_send_a_summary_once_and_take_no_more_snapshots(system, cluster):
    began_s = now_s()
    cluster.release()
    assert_undisturbed(system, cluster)
    system.smtp.answering.clear()
    with system.worker() as second:
        eventually(lambda: "finished" in second.log.read_text())
        due = {"due_s": floor(now_s(), DAY), "held_since_s": now_s() - DAY, "alerts": False}
        Subscription.objects.create(outside_address="finance@example.com", every="day", hour=0, **due)
        eventually(lambda: system.smtp.mails)
        taken = cluster.snapshots()
        eventually(lambda: cluster.snapshots() >= taken + 2)  # so ticks have passed while the mail was on its way
        system.smtp.answering.set()
        eventually(lambda: not Job.objects.active().filter(kind__in=(JobKind.SUMMARIES, JobKind.DELIVERY)))
        logs = system.first.log.read_text() + second.log.read_text()
        second.end(signal.SIGTERM)
    assert (len(system.smtp.mails), Delivery.objects.get().state) == (1, DeliveryState.SENT)
    assert logs.count(f"snapshot job {cluster.cluster.id} finished") <= now_s() - began_s + 1


@pytest.mark.parametrize(
    ("answer", "times", "cause"),
    [
        (refusal(500, "etcdserver: leader changed"), 1, "answered 500"),
        (refusal(429, Retry_After=0), 6, "too busy"),
        (None, 1, "timed out"),
    ],
    ids=["500", "429", "silence"],
)
def test_a_failure_on_the_second_page_is_recorded_and_the_next_snapshot_makes_it_good(
    system, cluster, answer, times, cause
):
    cluster.server.fail("pods", "watch", EXPIRED, times=1)
    cluster.server.fail("pods", "next", answer or cluster.server.hang, times)
    cluster.release()
    assert_undisturbed(system, cluster)
    assert cause in cluster.errors()[0]


def test_events_that_the_server_has_dropped_leave_a_marked_gap(cluster):
    cluster.server.fail("pods", "watch", EXPIRED)
    cluster.server.fail("pods", "next", refusal(410, "the continue token has expired"), times=1)
    cluster.release()
    cluster.caught_up()
    amounts = cluster.amounts()
    assert (cluster.has_gap(), cluster.errors()) == (True, [])
    assert "brief" not in amounts
    assert (amounts["steady"], amounts["joiner"]) == (BY_HAND["steady"], BY_HAND["joiner"])
    assert sum(amounts.values()) == sum(BY_HAND.values())


def test_a_new_token_is_picked_up_after_the_old_one_has_expired(system, cluster):
    cluster.server.accepts = lambda token: token == "renewed"
    cluster.release()
    assert "401 Unauthorized" in eventually(cluster.errors)[0]
    write_kubeconfig(cluster.server.kubeconfig, {"server": cluster.server.url}, {"token": "renewed"})
    assert_undisturbed(system, cluster)
