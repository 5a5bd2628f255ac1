"""Measure a collector's memory and the bytes that it sends, on 5,000 quiet pods in a real API server.

    python -m benchmarks.collector

Needs Linux, and etcd, kube-apiserver, kubectl and openssl on the PATH. Only the usage metrics are made up.
"""

import argparse
import gzip
import os
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from benchmarks.snapshot import NAMESPACES, REPLICAS, fill
from tests.support.apiserver import Answer, serving
from tests.support.collecting import collecting, tapping
from tests.support.controlplane import started, write_kubeconfig
from tests.support.programs import Costboard, eventually
from tests.support.servers import free_port

MINUTES = 10  # which hold two samples of usage, and one listing of policies
KINDS = "nodes,ns,pods,rs,deploy,sts,ds,jobs,cronjobs,pv,pvc,sc,svc,ingresses"


def metrics(number):
    app = number // REPLICAS
    names = {"name": f"app-{app}-5d8f7c6b9-{number % REPLICAS}", "namespace": f"space-{app % NAMESPACES}"}
    containers = [
        {"name": name, "usage": {"cpu": f"{random.randrange(cpu * 10**6)}n", "memory": f"{random.randrange(kib)}Ki"}}
        for name, cpu, kib in (("app", 200, 400_000), ("proxy", 30, 64_000))
    ]
    return {"metadata": names, "containers": containers}


def with_metrics(plane, http, pods, _method, path, query, headers):
    """The API server's own answer, or what metrics-server would add."""
    if "metrics.k8s.io" in path:
        return Answer(200, {"metadata": {}, "items": list(map(metrics, range(pods)))})
    passed = {name: headers[name] for name in ("Accept", "Authorization")}
    answer = http.request("GET", f"{plane.url}{path}?{urlencode(query)}", headers=passed)
    return Answer(answer.status, answer.data)


def cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=5000, help=f"a multiple of {REPLICAS}")
    pods = parser.parse_args().pods
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane, port = stack.enter_context(started(controllers=False)), free_port()
        fill(plane, pods, pods // 25)
        kubectl = ["kubectl", "--kubeconfig", plane.kubeconfig(plane.admin_token), "--cache-dir", folder / "cache"]
        listing = subprocess.run([*kubectl, "get", KINDS, "-A", "-o", "json"], capture_output=True, check=True).stdout
        http = urllib3.PoolManager(ca_certs=str(plane.certificate), maxsize=32)
        front = stack.enter_context(serving(partial(with_metrics, plane, http, pods)))
        kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": front}, {"token": plane.reader_token()})
        costboard, proxy = Costboard(folder / "data", COSTBOARD_OFFLINE="1"), stack.enter_context(tapping(port))
        token = costboard("token", "create", "collector", "--upload-to", "prod").out.strip()
        stack.enter_context(costboard.serving("--port", port))
        collector = stack.enter_context(collecting(costboard, proxy.url, kubeconfig, token))
        eventually(lambda: collector.check() and "Reporting" in collector.log.read_text())
        first, first_cpu_s = sum(map(len, proxy.sent)), cpu_s(collector.pid)
        print(
            f"The first round: {first:,} bytes, {first_cpu_s:.1f} CPU s, {peak_mib(collector.pid):.0f} MiB", flush=True
        )
        proxy.sent.clear()
        time.sleep(MINUTES * 60 + 15)
        assert costboard.json("cluster", "list")["clusters"][0]["pods"] == pods
        each = sum(map(len, proxy.sent)) / MINUTES
        print(f"Then, a minute: {each:,.0f} bytes, {(cpu_s(collector.pid) - first_cpu_s) / MINUTES:.2f} CPU s")
        print(f"Its requests, in bytes: {list(map(len, proxy.sent))}")
        print(f"Peak memory: {peak_mib(collector.pid):.0f} MiB")
        for form, size in {"as it is": len(listing), "gzipped": len(gzip.compress(listing, 6))}.items():
            print(f"kubectl's listing, {form}: {size:,} bytes, of which a minute is {each / size:.3%}")


if __name__ == "__main__":
    main()
