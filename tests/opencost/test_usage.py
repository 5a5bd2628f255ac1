"""Usage is stored by pod, and by workload and container. So only one replica's container may lack it."""

from functools import partial

import pytest
import time_machine

from clusters.models.usage import PodUsageHour
from costboard.opencost import allocations
from tests.opencost.test_allocation import data
from tests.reports.test_details import container
from tests.support.api import holder
from tests.support.objects import HOUR, T0, fargate_node, metrics, node, pod, set_price, snapshot
from tests.support.setups import built_once
from tests.support.using import store_usage

UNKNOWN = None, None
WEB = "StatefulSet", "web"


@built_once
def two_hours():
    set_price("m5.xlarge", "0.52")
    spec = {"containers": [container("app", "1", "1Gi"), container("proxy", "500m", "1Gi")]}
    web = {"owner": WEB, "spec": spec}
    nodes = node(), node("node-2"), node("node-3")
    for at_s in (0, 2 * HOUR):
        snapshot(at_s, *nodes, pod("web-0", **web), pod("web-1", "node-2", **web), pod("db", "node-3", spec=spec))
    used = {"web-0": ("100m", "50m"), "web-1": ("300m", "50m"), "db": ("800m", "100m")}
    use = {name: {"app": (app, "1Gi"), "proxy": (proxy, "1Gi")} for name, (app, proxy) in used.items()}
    store_usage(use, 0, 2 * HOUR)


def cores_of(client, aggregate, **asked):
    """Requested and used."""
    found = data(client, aggregate=aggregate, **asked)[-1]
    return {name: (one["cpuCoreRequestAverage"], one["cpuCoreUsageAverage"]) for name, one in found.items()}


@pytest.fixture
def cores(db):
    with time_machine.travel(T0 + 2 * HOUR, tick=False):
        two_hours()
        yield partial(cores_of, holder())


def test_each_replica_and_each_node_has_its_own_usage(cores):
    assert cores("pod") == cores("pod", step="1d") == {"db": (1.5, 0.9), "web-0": (1.5, 0.15), "web-1": (1.5, 0.35)}
    assert cores("node") == {"node-3": (1.5, 0.9), "node-1": (1.5, 0.15), "node-2": (1.5, 0.35)}
    assert cores("namespace", filter='pod<~:"web"') == {"shop": (3, 0.5)}
    assert cores("namespace", filter='pod:"web-0","db"') == {"shop": (3, 1.05)}


def test_a_replica_follows_its_own_samples_from_hour_to_hour(cores):
    for at_s, first in ((2 * HOUR, "550m"), (2 * HOUR + 600, "750m")):
        use = {name: {"app": (app, "1Gi"), "proxy": ("50m", "1Gi")} for name, app in (("web-0", first), ("web-1", "0"))}
        store_usage(use, at_s, at_s + 1)
    snapshot(3 * HOUR, node(), node("node-2"))
    with time_machine.travel(T0 + 3 * HOUR, tick=False):
        hours = [f"{T0 + hour * HOUR},{T0 + (hour + 1) * HOUR}" for hour in (1, 2)]
        assert [cores("pod", window=hour)["web-0"] for hour in hours] == [(1.5, 0.15), (1.5, 0.7)]


def test_a_replica_has_no_usage_once_some_of_the_window_is_not_kept_by_pod(cores):
    PodUsageHour.objects.filter(start_s=T0).delete()
    assert cores("pod") == {"db": (1.5, 0.9), "web-0": UNKNOWN, "web-1": UNKNOWN}


def test_a_container_has_its_own_usage(cores, monkeypatch):
    monkeypatch.setattr(allocations, "MOST_ROWS", 3)
    assert cores("container") == {"app": (3, 1.2), "proxy": (1.5, 0.2)}
    monkeypatch.undo()
    assert cores("pod,container", filter='container:"proxy"') == {
        **{"db/proxy": (0.5, 0.1), "web-0/proxy": UNKNOWN, "web-1/proxy": UNKNOWN}
    }
    assert cores("namespace", filter='container:"app" | pod:"db"') == {"shop": (3.5, 1.3)}


@pytest.mark.parametrize("home", ["fargate-ip-1", "a-node-that-is-not-listed"])
@time_machine.travel(T0 + HOUR, tick=False)
def test_a_replica_on_no_node_of_the_report_has_its_usage_too(db, home):
    replicas = pod("web-0", home, owner=WEB), pod("web-1", owner=WEB)
    for at_s in (0, HOUR):
        snapshot(at_s, node(), fargate_node(), *replicas, metrics("web-0", "250m", "1"), metrics("web-1", "750m", "1"))
    client = holder()
    assert cores_of(client, "pod") == {"web-0": (1, 0.25), "web-1": (1, 0.75)}
    assert cores_of(client, "node") == {"__unallocated__": (1, 0.25), "node-1": (1, 0.75)}


@pytest.mark.parametrize(
    ("used", "expected"), [({"app": "500m"}, (1, 0.5)), ({"app": "500m", "proxy": "0", "debugger": "2"}, (2, 0.5))]
)
@time_machine.travel(T0 + HOUR, tick=False)
def test_a_replica_counts_only_the_measured_containers_of_its_spec(db, used, expected):
    spec = {"containers": [container("app", "1", "1Gi"), container("proxy", "1", "1Gi")]}
    for at_s in (0, HOUR):
        snapshot(at_s, node(), *(pod(name, spec=spec, owner=WEB) for name in ("web-0", "web-1")))
    store_usage({"web-0": {name: (cpu, "1Gi") for name, cpu in used.items()}}, 0, HOUR)
    assert cores_of(holder(), "pod") == {"web-0": expected, "web-1": UNKNOWN}
