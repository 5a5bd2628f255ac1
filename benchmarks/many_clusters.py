"""Watch 50 clusters while some hang and while twenty people read: on PostgreSQL with three workers, then on SQLite.

    python -m benchmarks.many_clusters [postgres | sqlite]

Each cluster is a stand-in API server on loopback with 10 nodes and 200 pods, two of which are replaced between
snapshots. Snapshots are asked for every 20 s, three times as often as by default.
"""

import argparse
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.readers import HEADINGS, print_rows
from tests.support.apiserver import standing_in
from tests.support.programs import Costboard, eventually
from tests.support.servers import PostgresServer, RedisServer, celery

CLUSTERS, NODES, PODS, WORKERS = 50, 10, 200, 3
EVERY_S, PHASE_S = 20, 60


def replica(number):
    from tests.support.objects import T0, pod

    app = f"app-{number % PODS // 5}"
    more = {"owner": ("StatefulSet", app), "labels": {"team": f"team-{number % PODS // 40}"}}
    return pod(f"{app}-{number}", f"node-{number % NODES}", "100m", "256Mi", created=int(time.time()) - T0, **more)


def connect_clusters(stack, folder):
    from clusters.models import Access, Cluster
    from tests.support.objects import node

    servers = {}
    for number in range(CLUSTERS):
        server = stack.enter_context(standing_in(folder / f"{number}.kubeconfig", f"uid-{number}"))
        server.put(*(node(f"node-{i}") for i in range(NODES)), *map(replica, range(PODS)))
        cluster = Cluster(name=f"cluster-{number}", access=Access.KUBECONFIG, kubeconfig=server.kubeconfig)
        servers[cluster.name] = server
        cluster.save()
    return servers


def phase(title, servers, numbers):
    """How regularly these clusters are read. A wait that has not ended by the end counts towards the longest."""
    from clusters.models import Snapshot

    began_s = int(time.time())
    for _ in range(PHASE_S // EVERY_S):
        for number in itertools.islice(numbers, 2):
            for server in servers.values():
                server.delete(replica(number - PODS))
                server.put(replica(number))
        time.sleep(EVERY_S)
    waits_s, open_s, took_ms = [], [], []
    for name in servers:
        taken = list(Snapshot.objects.filter(cluster__name=name, error="").order_by("at_s"))
        waits_s += [new.at_s - old.at_s for old, new in itertools.pairwise(taken) if new.at_s >= began_s]
        took_ms += [new.duration_ms for new in taken if new.at_s >= began_s]
        open_s.append(int(time.time()) - taken[-1].at_s)
    failed = Snapshot.objects.filter(cluster__name__in=servers, at_s__gte=began_s).exclude(error="").count()
    print(
        f"  {title:<14}{len(took_ms):4} snapshots, {failed} failed, {statistics.median(waits_s):.0f} s apart "
        f"(at most {max(waits_s + open_s)} s), each read in {statistics.median(took_ms) / 1000:.1f} s"
    )


def measure(stack, costboard, workers):
    from costboard.advice.tables import Comparison
    from costboard.jobs.models import Job, JobKind
    from costboard.ledger.models import Period
    from tests.support.readers import reading

    servers, numbers = connect_clusters(stack, costboard.data_dir.parent), itertools.count(PODS)
    began = time.monotonic()
    web = stack.enter_context(costboard.serving())
    for role in ["beat", *["worker"] * workers] if workers else []:
        stack.enter_context(celery(costboard, role))
    for what, rows in {
        "have costs": Period.objects.filter(stale=False),
        "are compared": Comparison.objects.exclude(computed_s=None),
    }.items():
        eventually(lambda rows=rows: rows.values("cluster").distinct().count() == CLUSTERS, 900)
        print(f"  All {what} {time.monotonic() - began:.0f} s after the start")

    phase("None hangs", servers, numbers)
    with reading(web.url, "cluster-0") as reads:
        phase("20 readers", servers, numbers)
    seconds = [read.seconds for read in reads]
    print(
        f"  {'':<14}{len(reads):4} requests, {sum(read.outcome != 200 for read in reads)} errors, "
        f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
    )
    for path in sorted({read.path for read in reads}):
        print(f"  {'':<19}{statistics.median(read.seconds for read in reads if read.path == path):.2f} s for {path}")
    print(HEADINGS)
    print_rows("`costboard serve`", web.url, "cluster-0", EVERY_S)
    for hanging in (1, 10):
        while len(servers) > CLUSTERS - hanging:
            _, server = servers.popitem()
            server.fail("namespaces", "probe", server.hang)
        phase(f"{hanging} hanging", servers, numbers)
    others = Job.objects.exclude(kind=JobKind.SNAPSHOT)
    print(f"  Other jobs failed {sum(others.values_list('failures', flat=True))} times")


def main(database):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers and their folders go too
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = {"DATABASE_URL": "", "REDIS_URL": "", "EMAIL_URL": "", "COSTBOARD_OFFLINE": "1"}
        if database == "postgres":
            env["DATABASE_URL"] = stack.enter_context(PostgresServer()).database(migrated=False)
            env["REDIS_URL"] = stack.enter_context(RedisServer()).url
        costboard = Costboard(folder / "data", COSTBOARD_SNAPSHOT_SECONDS=str(EVERY_S), **env)
        costboard("migrate")
        os.environ.update(costboard.env, DJANGO_SETTINGS_MODULE="costboard.settings")
        django.setup()
        print(f"PostgreSQL, Redis and {WORKERS} workers" if env["REDIS_URL"] else "SQLite and the embedded worker")
        measure(stack, costboard, WORKERS if env["REDIS_URL"] else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("database", nargs="?", choices=("postgres", "sqlite"))
    if chosen := parser.parse_args().database:
        main(chosen)
    else:  # Django's settings are read once in a process
        for each in ("postgres", "sqlite"):
            subprocess.run([sys.executable, "-m", __spec__.name, each], check=True)
