from decimal import Decimal

import pytest
from django.apps import apps
from django.core.management import CommandError

from clusters.models import Cluster, PodRun, StoredRun, Stretch
from clusters.models.usage import PodUsageHour
from clusters.sources.kubectl_files import snapshot_files
from costboard.base.clock import rfc3339
from costboard.jobs.models import Job, JobKind
from costboard.ledger.build import behind, bring_all_up
from costboard.ledger.models import Cost
from costboard.maintenance import retention
from costboard.worker import handlers, tasks
from tests.support.objects import DAY, HOUR, T0, costs, dump, node, pod, rebuild, set_price, snapshot, totals
from tests.support.setups import built_once
from tests.support.using import store_usage

pytestmark = pytest.mark.django_db
LATEST = 39 * DAY + 5 * HOUR
SHORT = ("--hourly-days", 35, "--run-days", 37)  # hours are kept from day 4, and runs from day 2
DAILY = 24 * Decimal("0.62")


@pytest.fixture
@built_once
def history():
    """A node at $0.52 an hour and a control plane at $0.10. `early` is gone at noon on the first day."""
    set_price("m5.xlarge", "0.52")
    for at_s, objects in ((0, [pod("early")]), (DAY, []), (LATEST, [])):
        snapshot_files("prod", [("dump.json", dump(node(), pod("web"), *objects))], T0 + at_s)
    bring_all_up()


def total(start, end):
    return Decimal(costs(start, end)["total"])


def warned(words, start=0, end=DAY):
    return [warning for warning in costs(start, end)["warnings"] if words in warning]


@pytest.mark.slow
def test_a_dry_run_names_what_then_goes_and_every_day_keeps_its_costs(history, run):
    before = costs(0, 40 * DAY)
    told = run("prune", *SHORT, "--dry-run", "--format", "json")["deleted"]
    assert {(row["what"], row["before"], row["rows"]) for row in told} == {
        ("hourly costs", "2026-09-05", 4 * 24),
        ("snapshot records", "2026-09-05", 2),
        ("pod runs", "2026-09-03", 1),
        ("hours of costs by node", "2026-09-03", 2 * 24),
    }
    assert (PodRun.objects.count(), total(HOUR, 2 * HOUR)) == (2, Decimal("0.62"))

    assert run("prune", *SHORT, "--format", "json")["deleted"] == told
    assert [run.name for run in PodRun.objects.all()] == ["web"]
    assert Cost.objects.filter(span_s=HOUR).earliest("start_s").start_s == T0 + 4 * DAY
    assert costs(0, 40 * DAY) == before
    assert run("prune", "--hourly-days", 0, "--run-days", 0, "--format", "json")["deleted"] == []

    rebuild(Cluster.objects.get())
    assert costs(0, 40 * DAY) == before


def test_past_the_hourly_rows_a_window_widens_and_nothing_reads_as_zero(history, run, admin_client):
    run("prune", *SHORT)
    assert total(DAY + HOUR, DAY + 3 * HOUR) == DAILY
    assert warned("kept by the day, so the window was widened", DAY + HOUR, DAY + 3 * HOUR)
    assert total(3 * DAY + HOUR, 4 * DAY + HOUR) == DAILY + Decimal("0.62")
    assert total(4 * DAY + HOUR, 4 * DAY + 2 * HOUR) == Decimal("0.62")

    day = {"start": "2026-09-02", "end": "2026-09-03"}
    chart = admin_client.get("/", day | {"step": "hour"}).context["view"].chart
    assert sum(sum(bar["y"]) for bar in chart.figure["data"]) == pytest.approx(float(DAILY))
    named = {"cluster": "prod", "namespace": "shop", "kind": "Pod", "name": "web"}
    for path, asked, field in (
        ("costs/", day | {"step": "hour"}, "step"),
        ("workload/", named | {"hour": "2026-09-01T05:00:00Z"}, "hour"),
    ):
        assert admin_client.get(f"/api/v1/{path}", asked).json()["error"]["field"] == field
    with pytest.raises(CommandError, match="kept from 2026-09-05"):
        run("compare", "prod", "--start", "2026-09-02", "--end", "2026-09-08")

    # The period before these hours lies where there are only days.
    hours = {"start": rfc3339(T0 + 4 * DAY), "end": rfc3339(T0 + 4 * DAY + 6 * HOUR)}
    assert admin_client.get("/", hours).context["view"].comparison is None
    changed = admin_client.get("/api/v1/changes/", hours).json()
    assert any("differ in length" in warning for warning in changed["warnings"])


def test_usage_past_the_hourly_rows_is_read_by_the_day_and_never_as_unmeasured(run, admin_client):
    for at_s in (6 * HOUR, LATEST):
        snapshot(at_s, node(), pod("web"))
    store_usage({"web": ("250m", "1Gi")}, start=6 * HOUR, end=2 * DAY, every=6 * HOUR)
    store_usage({"web": ("250m", "1Gi")}, start=LATEST - 1, end=LATEST)
    run("prune", *SHORT)
    asked = {"cluster": "prod", "namespace": "shop", "kind": "Pod", "name": "web"}
    asked |= {"start": "2026-09-01", "end": "2026-09-03"}
    [app] = admin_client.get("/api/v1/usage/containers/", asked | {"step": "day"}).json()["containers"]
    assert [step["samples"] for step in app["steps"]] == [3, 4]
    assert admin_client.get("/api/v1/usage/containers/", asked | {"step": "hour"}).json()["error"]["field"] == "step"


def test_nodes_are_not_counted_at_a_time_whose_runs_are_gone(history, run):
    run("prune", *SHORT)
    with pytest.raises(CommandError, match="nodes of prod are kept from 2026-09-03"):
        run("instances", "spot", "--cluster", "prod", "--at", "2026-09-02")


@pytest.mark.slow
def test_a_new_price_reaches_the_days_that_have_runs_and_the_frozen_ones_say_so(history, run):
    run("prune", *SHORT)
    first_day = totals(costs())
    set_price("m5.xlarge", "1.02", as_of_s=T0 + 3 * DAY + 18 * HOUR)
    assert total(3 * DAY, 4 * DAY) == DAILY + 6 * Decimal("0.50")
    assert not warned("frozen", 0, 5 * DAY)

    set_price("m5.xlarge", "0.12")
    assert total(2 * DAY, 3 * DAY) == 24 * Decimal("0.22")
    assert totals(costs()) == first_day
    assert warned("frozen, and keep their earlier figures as estimates: 2026-09-01 and 2026-09-02", 0, 5 * DAY)
    assert not warned("frozen", 2 * DAY, 5 * DAY)
    assert not behind()


@pytest.mark.slow
def test_a_frozen_day_that_misses_a_change_is_an_estimate(history, run):
    Stretch.objects.filter(kind="gap").delete()
    rebuild(Cluster.objects.get())
    run("prune", *SHORT)
    assert costs(0, 3 * DAY)["estimated"] == "0"
    set_price("m5.xlarge", "0.12")
    for end in (3 * DAY, 30 * DAY):
        assert Decimal(costs(0, end, idle="shared")["estimated"]) == 2 * DAILY


def test_nothing_goes_that_the_ledger_has_yet_to_build():
    set_price("m5.xlarge", "0.52")
    snapshot(0, node(), pod("early"))
    for at_s in (DAY, LATEST):
        snapshot_files("prod", [("dump.json", dump(node(), pod("web")))], T0 + at_s)
    assert retention.prune(retention.policy(35, 35)) == []


def test_the_worker_prunes_by_the_settings_and_counts_from_each_clusters_own_latest_snapshot(history, settings):
    for at_s in (0, 2 * HOUR):
        snapshot(at_s, node(), cluster="stopped")
    settings.KEEP_HOURLY_DAYS = 38
    handlers.schedule(JobKind.RETENTION)
    tasks.run_job(Job.objects.get(kind=JobKind.RETENTION).id)
    assert dict(Cluster.objects.values_list("name", "hours_from_s")) == {"prod": T0 + DAY, "stopped": 0}


def test_every_kind_of_run_is_pruned():
    pruned = {rows.model for *_, rows in retention._doomed(Cluster(id=1), 0, 0)}
    assert {model for model in apps.get_models() if issubclass(model, StoredRun)} <= pruned


@pytest.mark.parametrize(
    ("hourly", "runs", "cause"),
    [
        (7, 100, "35 days or more"),
        (-1, 0, "35 days or more"),
        (60, 40, "at least as long"),
        (0, 40, "at least as long"),
    ],
)
def test_a_policy_that_would_break_comparisons_or_explanations_is_refused(run, hourly, runs, cause):
    with pytest.raises(CommandError, match=cause):
        run("prune", "--hourly-days", hourly, "--run-days", runs)


def test_usage_by_pod_goes_with_the_hourly_costs(history, run):
    store_usage({"web": ("100m", "1Gi")}, 4 * DAY - HOUR, 4 * DAY + HOUR)
    run("prune", *SHORT)
    assert list(PodUsageHour.objects.values_list("start_s", flat=True)) == [T0 + 4 * DAY]
