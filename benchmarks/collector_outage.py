"""Hold a collected cluster against a live one, through an outage of the server and a killed collector.

    python -m benchmarks.collector_outage

Two servers watch one real control plane, in which pods come and go. Needs etcd, kube-apiserver and openssl on the PATH.
"""

import argparse
import itertools
import random
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.collecting import PASSWORD, collecting, tapping, unpacked, with_passwords
from tests.support.controlplane import eks_node, started
from tests.support.programs import Costboard, eventually
from tests.support.servers import free_port

ROUND_S = 60
KILLED_S = (5, 120)  # the API server keeps the events of the first, and not of the second


class Churn:
    """A new pod every three seconds, which lives for 2 to 90."""

    def __init__(self, plane):
        self.plane, self.ends, self.numbers, self.random = plane, {}, itertools.count(), random.Random(1)

    def go_on(self, seconds, adding=True):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            if adding:
                workload = f"app-{(number := next(self.numbers)) % 5}"
                pod = with_passwords(f"{workload}-{number}", "node-1", workload)
                owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": workload, "uid": workload}
                pod["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
                self.plane.call("POST", "/api/v1/namespaces/default/pods", pod)
                self.ends[pod["metadata"]["name"]] = time.monotonic() + self.random.uniform(2, 90)
            time.sleep(3)
            for name in [name for name, end in self.ends.items() if end < time.monotonic() or not adding]:
                self.plane.delete_pod(name)
                del self.ends[name]


def rows(costboard, sql):
    with closing(sqlite3.connect(costboard.data_dir / "costboard.sqlite3")) as database:
        return database.execute(sql).fetchall()


def compare(live, collected):
    ours, theirs = (
        {name: times for name, *times in rows(one, "SELECT name, start_s, end_s FROM clusters_podrun")}
        for one in (collected, live)
    )
    gaps = rows(collected, "SELECT start_s, end_s FROM clusters_stretch WHERE kind = 'gap'")
    outside = {
        name: (start_s, end_s)
        for name, (start_s, end_s) in theirs.items()
        if not any(start_s <= to_s and from_s <= end_s for from_s, to_s in gaps)
    }
    both = outside.keys() & ours
    apart_s = [max(abs(a - b) for a, b in zip(ours[name], outside[name], strict=True)) for name in both]
    print(f"Pods: {len(theirs)} live, and {len(ours)} collected, of which {len(ours.keys() - theirs)} are not live")
    print(f"Outside gaps: {len(outside)} live, {len(both)} collected, {apart_s.count(0)} with the same start and end")
    print(f"Their times differ by at most {max(apart_s)} s")
    for title, one in {"Live": live, "Collected": collected}.items():
        report = one.json("report", "--window", "24h", "--by", "workload")
        costs = {row["name"]: row["total"] for row in report["rows"] if row["name"]}
        gaps = rows(one, "SELECT end_s - start_s FROM clusters_stretch WHERE kind = 'gap'")
        print(f"{title}: {dict(sorted(costs.items()))}, and gaps of {[seconds for (seconds,) in gaps]} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10, help="of the outage")
    outage_s = parser.parse_args().minutes * 60
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane, port = stack.enter_context(started(controllers=False)), free_port()
        plane.token("default")
        plane.add_node(eks_node("node-1"))
        kubeconfig, proxy = plane.kubeconfig(plane.reader_token()), stack.enter_context(tapping(port))
        for name in ("live", "collected"):
            (folder / name).mkdir()
        live, collected = (Costboard(folder / name / "data", COSTBOARD_OFFLINE="1") for name in ("live", "collected"))
        live("cluster", "add", "prod", "--kubeconfig", kubeconfig)
        token = collected("token", "create", "collector", "--upload-to", "prod").out.strip()
        stack.enter_context(live.serving())
        churn = Churn(plane)
        with collected.serving("--port", port):
            collector = stack.enter_context(collecting(collected, proxy.url, kubeconfig, token))
            eventually(lambda: all(rows(one, "SELECT id FROM clusters_noderun") for one in (live, collected)))
            churn.go_on(ROUND_S)
        churn.go_on(outage_s)
        with collected.serving("--port", port):
            churn.go_on(ROUND_S + 10)
            for killed_s in KILLED_S:
                collector.end()
                churn.go_on(killed_s)
                collector = stack.enter_context(collecting(collected, proxy.url, kubeconfig, token))
                churn.go_on(10)
                churn.go_on(ROUND_S + 20, adding=False)
                print(f"After it was dead for {killed_s} s:")
                compare(live, collected)
        print(collector.log.read_text())
        sent = b"".join(map(unpacked, proxy.sent))
        print(f"The password is {sent.count(PASSWORD.encode())} times in {len(sent):,} bytes sent, unpacked")


if __name__ == "__main__":
    main()
