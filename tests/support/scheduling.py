"""Which tests need the test database, and the order in which parallel workers are given the tests."""

import pytest

from tests.support import controlplane

_STARTS_PROGRAMS = {"control_plane", "costboard", "deploy", "page", "postgres_server", "redis_server"}
_SLOW_FILES = tuple(
    f"tests/{name}"
    for name in (
        *("api/test_generated_client", "api/test_schema", "demo/", "deploy/", "faults/", "test_every_route"),
        *(
            f"advice/comparison/test_{name}"
            for name in ("assets", "surfaces", "terms", "typical_week", "unusual_nodes")
        ),
        *("advice/findings/test_policies", "advice/findings/test_requests", "advice/purchasing/test_commitment_sizing"),
        *("mail/test_summary", "web/test_bill"),
    )
)
_SLOW_ON_POSTGRES_TOO = ("tests/ledger/", "tests/pricing/bill/")


def _uses(item, *fixtures):
    return not set(item.fixturenames).isdisjoint(fixtures)


def pytest_configure(config):
    config.addinivalue_line("markers", "database: uses the test database, and can run on PostgreSQL too")
    config.addinivalue_line("markers", "slow: left out of a plain `make test`; in a full run it starts early")


def pytest_itemcollected(item):
    if _uses(item, *_STARTS_PROGRAMS) or item.nodeid.startswith(_SLOW_FILES):
        item.add_marker("slow")
    has_database = item.get_closest_marker("django_db") or _uses(item, "db", "transactional_db", "django_db_setup")
    if has_database and (not item.get_closest_marker("slow") or item.nodeid.startswith(_SLOW_ON_POSTGRES_TOO)):
        item.add_marker("database")
    if _uses(item, "control_plane"):  # one worker takes them all, so only one control plane is started
        item.add_marker(pytest.mark.xdist_group("control-plane"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (not item.get_closest_marker("xdist_group"), not item.get_closest_marker("slow")))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    if _uses(item, "control_plane") and not (nextitem and _uses(nextitem, "control_plane")):
        controlplane.stop_shared()  # even when idle, it takes a tenth of a core
