import pytest
import time_machine
from django.core.management import CommandError

from clusters.models import Cluster, NodeRun, PodRun, Snapshot, Workload
from costboard.advice.findings.finding import FindingRule
from costboard.base.clock import DAY, HOUR, MINUTE, parse_time
from costboard.base.errors import UserError
from costboard.demo import loading
from costboard.jobs.models import Job, JobKind
from costboard.ledger import build
from costboard.ledger.models import BilledDay, Cost
from pricing import store
from pricing.items import Item, Price, Source
from pricing.models import StoredPrice

NOW = parse_time("2026-03-05T09:10:00Z")  # a Thursday

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(NOW, tick=False) as traveller:
        yield traveller


@pytest.fixture
def runs_only(monkeypatch):
    """For tests that look at no cost, since the ledger is most of a load's time."""
    monkeypatch.setattr(build, "bring_up", lambda *_, **__: None)


class KilledError(Exception):
    pass


def history():
    times = ("cluster__name", "uid", "name", "start_s", "end_s", "finished_s")
    prices = StoredPrice.objects.values_list("name", "zone", "as_of_s", "nano")
    return [sorted(rows) for rows in (PodRun.objects.values_list(*times), NodeRun.objects.values_list(*times), prices)]


def test_the_demo_is_a_believable_shop_with_each_kind_of_finding(run):
    assert "demo-production" in run("demo", "load", "--days", 7)

    report = run("report", "--window", "yesterday", "--by", "team", "--format", "json")
    total = float(report["total"])
    assert 8_000 < total * 30 < 15_000
    assert 0.25 < sum(float(row["total"]) for row in report["rows"] if row["type"] == "idle") / total < 0.4
    teams = {row["team"] for row in report["rows"] if row["type"] == "allocated"}
    assert None in teams
    assert len(teams - {None}) == 8
    expected = ("Finished pods left on Fargate", "starter list", "demo data")
    assert [text for text in report["warnings"] if not any(part in text for part in expected)] == []
    assert Workload.objects.count() >= 60
    assert set(PodRun.objects.values_list("workload__kind", flat=True)) == {
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "CronJob",
    }
    assert list(Cluster.objects.values_list("demo", "latest_s")) == [(True, NOW)] * 3
    assert not Snapshot.objects.filter(replayed=False).exists()
    assert build.behind() == []

    # The demo has no autoscalers or disruption budgets, and its trims free too little memory for a node to go.
    absent = {FindingRule.MIN_REPLICAS, FindingRule.BLOCKED, FindingRule.TRIMS}
    found = [run("findings", name, "--format", "json") for name in ("demo-production", "demo-staging")]
    assert {one["rule"] for each in found for one in each["findings"]} >= set(FindingRule) - absent
    assert [each["warnings"] for each in found] == [[], []]
    assert any("The container envoy peaked" in text for one in found[0]["findings"] for text in one["evidence"])


def test_a_load_that_is_killed_resumed_and_extended_ends_like_one_in_a_go(clock):
    def kill(percent):
        if percent >= 8:
            raise KilledError

    with pytest.raises(KilledError):
        loading.load(kill, days=1)
    assert Cluster.objects.filter(latest_s=None).count() == 1
    clock.shift(4 * HOUR)
    loading.load()
    for _ in range(2):
        clock.shift(7 * MINUTE)
        loading.load()
    in_steps = history()

    loading.remove()
    told = []
    loading.load(told.append, days=1)
    assert history() == in_steps
    assert told == sorted(set(told))
    assert told[-1] == 100


def test_weekly_snapshots_record_the_same_runs_as_daily_ones(monkeypatch, runs_only):
    loading.load(days=2)
    daily = history(), Snapshot.objects.count()
    loading.remove()
    monkeypatch.setattr(loading, "_DAILY_FOR_S", 0)
    loading.load(days=2)
    assert (history(), Snapshot.objects.count() + 3) == daily


def test_loading_again_adds_only_the_time_since(clock):
    loading.load(days=1)
    earlier = Cost.objects.filter(span_s=HOUR, start_s__lt=NOW - HOUR).order_by("id").values_list()
    before = list(earlier), store.version(), Snapshot.objects.count()
    loading.load()
    assert (list(earlier.all()), store.version(), Snapshot.objects.count()) == before
    clock.shift(5 * MINUTE)
    loading.load()
    assert (list(earlier.all()), store.version()) == before[:2]
    assert set(Cluster.objects.values_list("first_s", "latest_s")) == {(NOW - NOW % DAY - DAY, NOW + 5 * MINUTE)}


def test_a_load_that_another_overtakes_counts_nothing_twice(monkeypatch, runs_only):
    loading.load(days=1)
    alone, record = history(), loading.record
    loading.remove()

    def record_and_be_overtaken(cluster, seen):
        monkeypatch.setattr(loading, "record", record)
        record(cluster, seen)
        loading.load()
        cluster.refresh_from_db()

    monkeypatch.setattr(loading, "record", record_and_be_overtaken)
    loading.load(days=1)
    assert history() == alone


def test_remove_takes_the_demo_and_leaves_real_data(run):
    Cluster.objects.create(name="demo-of-mine")
    store.save_prices([Price(Item("us-east-1", "m5.large"), 1, 0, Source.IMPORTED)])
    loading.load(days=1)
    loading.request()

    assert run("demo", "remove") == "Removed the demo.\n"
    assert list(Cluster.objects.values_list("name", flat=True)) == ["demo-of-mine"]
    assert list(StoredPrice.objects.values_list("source", flat=True)) == [Source.IMPORTED]
    assert not any(model.objects.exists() for model in (PodRun, NodeRun, Workload, Cost))
    assert not Job.objects.exclude(kind=JobKind.DETAILS).exists()  # which is for all clusters
    assert run("demo", "remove") == "There is no demo to remove.\n"


@pytest.mark.django_db(transaction=True)  # foreign keys are checked at commit
@pytest.mark.parametrize("at_percent", [1, 6, 20], ids=["in a cluster", "between clusters", "before the ledger"])
def test_a_running_load_stops_when_the_demo_is_removed(at_percent):
    loading.load(lambda percent: at_percent <= percent < 100 and loading.remove(), days=1)
    assert not any(model.objects.exists() for model in (Cluster, PodRun, Cost, StoredPrice))


def test_a_demo_from_another_story_is_started_again(monkeypatch, runs_only):
    monkeypatch.setattr(loading, "STORY_DAYS", 1)
    loading.load(days=1)
    old = {cluster.id for cluster in Cluster.objects.all()}
    monkeypatch.setattr(loading, "_shop_id", lambda: 1)
    loading.extend()
    renewed = {cluster.id for cluster in Cluster.objects.exclude(latest_s=None)}
    assert (len(renewed), renewed & old) == (3, set())


def test_a_job_that_was_queued_does_not_bring_a_removed_demo_back():
    loading.request()
    assert loading.exists()
    assert Job.objects.filter(kind=JobKind.DEMO, due_s=0).exists()
    loading.remove()
    loading.extend()
    assert not loading.exists()


@pytest.mark.parametrize("start", [loading.load, loading.request])
def test_a_real_cluster_with_a_demo_name_is_left_alone(start):
    Cluster.objects.create(name="demo-staging")
    with pytest.raises(UserError, match="needs the name demo-staging"):
        start()
    loading.remove()
    assert list(Cluster.objects.values_list("name", "demo", "revision")) == [("demo-staging", False, 0)]


@pytest.mark.parametrize("days", [0, -1, 91])
def test_days_beyond_the_story_are_refused(run, days):
    with pytest.raises(CommandError, match="from 1 to 90 days"):
        run("demo", "load", "--days", days)
    assert not loading.exists()


@pytest.mark.slow
def test_a_load_that_reads_the_bill_in_stages_ends_with_all_of_it():
    loading.load(days=10)
    billed_s = BilledDay.objects.filter(until_s__gt=0).values_list("start_s", flat=True)
    first_s, last_s = parse_time("2026-02-23"), parse_time("2026-03-03")  # the day before yesterday
    assert sorted(billed_s) == sorted(3 * [*range(first_s, last_s + DAY, DAY)])
