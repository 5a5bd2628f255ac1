"""Usage is stored by workload and container, so a finer row has it only if no replica is in another row."""

import pytest
import time_machine

from costboard.opencost import allocations
from tests.opencost.test_allocation import data
from tests.reports.test_details import container
from tests.support.api import holder
from tests.support.objects import HOUR, T0, node, pod, set_price, snapshot
from tests.support.setups import built_once
from tests.support.using import store_usage

UNKNOWN = None, None


@built_once
def two_hours():
    set_price("m5.xlarge", "0.52")
    spec = {"containers": [container("app", "1", "1Gi"), container("proxy", "500m", "1Gi")]}
    web = {"owner": ("StatefulSet", "web"), "spec": spec}
    nodes = node(), node("node-2"), node("node-3")
    for at_s in (0, 2 * HOUR):
        snapshot(at_s, *nodes, pod("web-0", **web), pod("web-1", "node-2", **web), pod("db", "node-3", spec=spec))
    used = {"web-0": ("100m", "50m"), "web-1": ("300m", "50m"), "db": ("800m", "100m")}
    use = {name: {"app": (app, "1Gi"), "proxy": (proxy, "1Gi")} for name, (app, proxy) in used.items()}
    store_usage(use, 0, 2 * HOUR)


@pytest.fixture
def cores(db):
    def requested_and_used(aggregate, **asked):
        found = data(client, aggregate=aggregate, **asked)[-1]
        return {name: (one["cpuCoreRequestAverage"], one["cpuCoreUsageAverage"]) for name, one in found.items()}

    with time_machine.travel(T0 + 2 * HOUR, tick=False):
        two_hours()
        client = holder()
        yield requested_and_used


def test_a_pod_or_a_node_has_its_usage_unless_that_is_summed_with_another_rows(cores):
    assert cores("pod") == cores("pod", step="1d") == {"db": (1.5, 0.9), "web-0": UNKNOWN, "web-1": UNKNOWN}
    assert cores("node") == {"node-3": (1.5, 0.9), "node-1": UNKNOWN, "node-2": UNKNOWN}
    assert cores("namespace", filter='pod<~:"web"') == {"shop": (3, 0.5)}
    assert cores("namespace", filter='pod:"web-0","db"') == {"shop": UNKNOWN}


def test_a_container_has_its_own_usage(cores, monkeypatch):
    monkeypatch.setattr(allocations, "MOST_ROWS", 3)
    assert cores("container") == {"app": (3, 1.2), "proxy": (1.5, 0.2)}
    monkeypatch.undo()
    assert cores("pod,container", filter='container:"proxy"') == {
        **{"db/proxy": (0.5, 0.1), "web-0/proxy": UNKNOWN, "web-1/proxy": UNKNOWN}
    }
    assert cores("namespace", filter='container:"app" | pod:"db"') == {"shop": (3.5, 1.3)}
