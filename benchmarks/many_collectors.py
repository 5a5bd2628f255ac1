"""Feed one `costboard serve`, on SQLite, from 100 collectors.

    python -m benchmarks.many_collectors

The collectors are threads of this process. Each reads a stand-in API server with usage metrics, in which one pod in a
hundred is replaced every minute. Needs Linux.
"""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.collector import cpu_s, peak_mib
from tests.support.apiserver import standing_in
from tests.support.programs import Costboard

ROUND_S = 60


def replica(number, pods):
    from tests.support.objects import T0, pod

    app = f"app-{number % pods // 10}"
    more = {"owner": ("StatefulSet", app), "created": int(time.time()) - T0}
    return pod(f"{app}-{number}", f"node-{number % (pods // 25)}", "100m", "256Mi", **more)


def collect(name, url, token, server, pods, rounds, start_s):
    """Returns the seconds that each batch took to be stored, and the most that were ever left waiting."""
    from costboard.collector import command
    from tests.support.objects import metrics, node

    options = {"name": name, "to": url, "kubeconfig": str(server.kubeconfig), "in_cluster": False, "context": ""}
    collector = command.build({**options, "allow_http": False, "backlog_mib": 16})
    session, took_s, waiting = collector._client.session, [], 0
    session.auth, session.headers["Authorization"] = None, f"Bearer {token}"
    session.hooks["response"] = lambda got, **_: took_s.extend([got.elapsed.total_seconds()] * ("batches" in got.url))
    server.put(*(node(f"node-{i}") for i in range(pods // 25)), *(replica(i, pods) for i in range(pods)))
    for oldest in range(0, rounds * pods // 100, pods // 100):
        time.sleep(max(0, start_s - time.monotonic()))
        start_s += ROUND_S
        running = (replica(number, pods)["metadata"]["name"] for number in range(oldest, oldest + pods))
        server.metrics = [metrics(pod_name, "50m", "200Mi") for pod_name in running]
        collector.run_round()
        waiting = max(waiting, len(collector.backlog))
        for number in range(oldest, oldest + pods // 100):
            server.delete(replica(number, pods))
            server.put(replica(number + pods, pods))
    return took_s, waiting


def measure(stack, costboard, collectors, pods, rounds):
    from clusters.models import Cluster, Snapshot
    from costboard.teams.models import Token

    tokens = {(name := f"cluster-{n}"): Token.objects.issue(name, upload_to=name) for n in range(collectors)}
    folder = costboard.data_dir.parent
    servers = {name: stack.enter_context(standing_in(folder / f"{name}.kubeconfig", f"uid-{name}")) for name in tokens}
    web, began_s, behind_s = stack.enter_context(costboard.serving()), time.monotonic(), 0
    with ThreadPoolExecutor(collectors) as threads:
        running = [
            threads.submit(
                collect, name, web.url, token, servers[name], pods, rounds, began_s + ROUND_S * n / collectors
            )
            for n, (name, token) in enumerate(tokens.items())
        ]
        time.sleep(2 * ROUND_S)
        while not all(one.done() for one in running):
            built = Cluster.objects.values_list("latest_s", "first_s", "ledger_cursor__latest_s")
            behind_s = max(behind_s, *(latest - (ledger or first) for latest, first, ledger in built if latest))
            time.sleep(2)
    results = [one.result() for one in running]
    took_s = sorted(seconds for each, _ in results for seconds in each)
    print(f"{Snapshot.objects.filter(error='').count()} of {collectors * rounds} batches were stored")
    print(
        f"{Snapshot.objects.exclude(error='').count()} failed, and at most {max(n for _, n in results)} waited a round"
    )
    print(f"One took {statistics.median(took_s):.2f} s, 95% under {took_s[len(took_s) * 95 // 100]:.2f} s, ", end="")
    print(f"and the slowest {took_s[-1]:.1f} s")
    print(f"A ledger was at most {behind_s} s behind its latest snapshot")
    print(f"The server took {cpu_s(web.pid) / (time.monotonic() - began_s):.0%} of a core, {peak_mib(web.pid):.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--collectors", type=int, default=100)
    parser.add_argument("--pods", type=int, default=500, help="in each cluster; a multiple of 100")
    parser.add_argument("--rounds", type=int, default=7, help="of a minute each")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        costboard = Costboard(folder / "data", DATABASE_URL="", REDIS_URL="", COSTBOARD_OFFLINE="1")
        costboard("migrate")
        unused = {"COSTBOARD_TOKEN": "each-has-its-own", "SSL_CERT_FILE": os.devnull}
        os.environ.update(costboard.env, DJANGO_SETTINGS_MODULE="costboard.settings", **unused)
        django.setup()
        measure(stack, costboard, options.collectors, options.pods, options.rounds)


if __name__ == "__main__":
    main()
