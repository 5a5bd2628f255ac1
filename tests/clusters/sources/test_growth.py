"""What a snapshot stores and reads must follow what changed, and not how long or how large the cluster is."""

from contextlib import contextmanager, suppress

import pytest
import zstandard
from django.apps import apps
from django.db import connection

from clusters.history import runs
from clusters.models import PodRun, Snapshot, Workload
from costboard.ledger.build import bring_all_up
from costboard.ledger.models import Line, Period
from costboard.worker.handlers import HANDLERS
from tests.support.assets import NLB, claim, mounting, service, storage_class, volume
from tests.support.objects import HOUR, MINUTE, T0, metrics, namespace, node, owner, pod, snapshot

counting = pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite counts its steps")


@contextmanager
def counted_steps():
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    try:
        yield steps
    finally:
        connection.connection.set_progress_handler(None, 1)


def size(value):
    with suppress(TypeError, zstandard.ZstdError):
        value = zstandard.decompress(value)
    return len(value) if isinstance(value, str | bytes | memoryview) else 0


def stored():
    """Each table's rows, and the bytes of their texts and arrays before any compression."""
    tables = {model.__name__: list(model.objects.values_list()) for model in apps.get_models() if model != Snapshot}
    return {name: (len(rows), sum(size(value) for row in rows for value in row)) for name, rows in tables.items()}


def test_more_snapshots_of_a_quiet_cluster_add_only_their_status_rows(server, snapshot_at):
    server.put(storage_class(), volume(), claim(), service(hostname=NLB), pod("db", spec=mounting("data")))
    server.metrics = [metrics("web", "1m", "1Mi")]

    def after(*minutes):
        for minute in minutes:
            snapshot_at(minute * MINUTE)
            bring_all_up()
        return stored()

    assert after(0, 20) == after(21, 25, 30, 31, 35, 40)
    assert Snapshot.objects.count() == 8


def test_a_catch_up_reads_only_the_runs_that_it_can_change(server, snapshot_at, monkeypatch):
    home, leaving = owner("StatefulSet", "db", "data"), node("node-2")
    server.put(namespace("data"), home, leaving, pod("db-0", namespace="data", owner=("StatefulSet", "db")))
    server.put(pod("stranded", "node-2"), pod("resized"))
    snapshot_at(0)
    server.put(owner("StatefulSet", "db", "data", labels={"team": "a"}), pod("resized", cpu="2"), pod("new", created=9))
    server.delete(leaving)
    read, read_pods = [], runs.read_pods
    monkeypatch.setattr(runs, "read_pods", lambda rows: read.extend(found := read_pods(rows)) or found)
    assert snapshot_at(60).pods == 4
    ended = set(PodRun.objects.filter(end_s=T0 + 30).values_list("name", flat=True))
    assert {run.facts.name for run in read} == ended == {"db-0", "stranded", "resized"}


@counting
def test_history_adds_no_work_to_a_catch_up(server, snapshot_at):
    server.put(service(hostname=NLB))
    snapshot_at(0)

    def steps(after_s):
        server.put(owner("Job", f"job-{after_s}"), pod(f"job-{after_s}", created=after_s - 1))
        with counted_steps() as counted:
            snapshot_at(after_s)
            bring_all_up()
            for waiting in filter(None, (handler.waiting for handler in HANDLERS.values())):
                list(waiting())
        return len(counted)

    def copy(row, **changes):
        fields = type(row).objects.filter(pk=row.pk).values().get() | {"id": None}
        own = ({name: change(n) for name, change in changes.items()} for n in range(1, 2001))
        type(row).objects.bulk_create(type(row)(**fields | values) for values in own)

    def before(n):
        return T0 - (n + 24) * HOUR

    steps(60)
    new = steps(120)
    copy(PodRun.objects.first(), start_s=before, end_s=before)
    copy(Snapshot.objects.first(), at_s=before)
    copy(Period.objects.filter(span_s=HOUR).first(), start_s=before)
    copy(Workload.objects.first(), id=int)
    copy(Line.objects.first(), digest=int)
    assert steps(180) < new + 2000


@counting
@pytest.mark.django_db
def test_ten_times_the_workloads_take_at_most_twelve_times_the_steps():
    def steps_for(number):
        pods = [pod(f"web-{n}", labels={"app": f"{number}-{n}"}) for n in range(number)]
        with counted_steps() as steps:
            snapshot(0, node(), *pods, cluster=f"of-{number}")
        return len(steps)

    assert steps_for(20) * 12 >= steps_for(200)
