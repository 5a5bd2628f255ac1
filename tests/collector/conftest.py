import time
from functools import partial
from types import SimpleNamespace

import pytest

from clusters.history import duplicate_clusters
from costboard.collector import relay
from costboard.teams.models import Token
from tests.support.apiserver import api_server  # noqa: F401
from tests.support.collecting import Link, linked
from tests.support.controlplane import control_plane  # noqa: F401
from tests.support.objects import T0, node, pod


@pytest.fixture
def link(db, monkeypatch):
    monkeypatch.setenv("COSTBOARD_TOKEN", Token.objects.issue("collector", upload_to="prod"))
    return Link()


@pytest.fixture
def own_clock(monkeypatch):
    """The collector's clocks, which follow the test's. Its time of day is `ahead_s` of the server's."""
    clock = SimpleNamespace(ahead_s=0, time=lambda: time.time() + clock.ahead_s, monotonic=lambda: time.time())
    monkeypatch.setattr(relay, "time", clock)
    return clock


@pytest.fixture
def twice(monkeypatch):
    """Lets one cluster be counted under two names, so that their ledgers can be compared."""
    monkeypatch.setattr(duplicate_clusters, "other_names", lambda *_: [])
    monkeypatch.setattr(duplicate_clusters, "mark_duplicated", lambda uid: None)


@pytest.fixture
def at(time_machine, own_clock):
    """Sets the time to so many seconds after T0, and lets each of the collectors make a round."""

    def at(after_s, *collectors):
        time_machine.move_to(T0 + after_s, tick=False)
        for collector in collectors:
            collector.run_round()

    at(0)
    return at


@pytest.fixture
def start(at, link, api_server):  # noqa: F811
    """Starts a collector of a cluster with one node and the pod `web`."""
    api_server.put(node(), pod("web"))
    return partial(linked, link, api_server.kubeconfig)


@pytest.fixture
def collector(start, at):
    at(0, collector := start())
    return collector
