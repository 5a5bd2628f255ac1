import pytest

from clusters.models import Access, Cluster, Stretch
from costboard.alerts import checks
from costboard.alerts.models import Alert
from costboard.base.errors import UserError
from costboard.base.money import NANO
from costboard.budgets.entry import set_budget
from costboard.jobs.models import Job, JobKind
from costboard.ledger.models import Period
from costboard.mail.models import Delivery, Subscription
from pricing.commitments.commitment import Commitment
from pricing.commitments.store import save_commitment
from tests.support.assets import mounting, storage_class, volume
from tests.support.objects import DAY, HOUR, MINUTE, T0, node, set_price, snapshot
from tests.support.spending import team_pod, watch

RED = team_pod("red")


@pytest.fixture(autouse=True)
def subscriber(db, clock):
    Subscription.objects.create(outside_address="finance@example.com")


def titles(alerts):
    return [alert.title for alert in alerts]


def test_the_forecast_and_each_threshold_alert_once_a_month(check):
    set_budget("100", "50, 100", team="red")
    watch([-7 * DAY, DAY], RED)
    (alert,) = check(DAY)
    assert alert.title == "Team red is forecast to pass its September budget of $100.00"
    assert "$720.00, which is $620.00 over" in alert.lines[0]
    watch([3 * DAY], RED)
    assert titles(check(3 * DAY)) == ["Team red has passed 50% of its September budget of $100.00"]
    assert check(3 * DAY + HOUR) == []
    watch([5 * DAY], RED)
    assert titles(check(5 * DAY)) == ["Team red has passed its September budget of $100.00"]
    watch([29 * DAY], RED)
    assert check(29 * DAY) == []
    watch([31 * DAY], RED)
    assert titles(check(31 * DAY)) == ["Team red is forecast to pass its October budget of $100.00"]
    assert Delivery.objects.count() == 4


def test_a_month_loaded_late_raises_its_highest_threshold_once_the_ledger_is_built(check):
    set_budget("50", "25, 50, 100", team="red")
    watch([0, 3 * DAY], RED)
    Period.objects.filter(start_s=T0, span_s=HOUR).update(stale=True)
    assert check(3 * DAY) == []
    Period.objects.update(stale=False)
    assert titles(check(3 * DAY)) == ["Team red has passed its September budget of $50.00"]
    set_budget("100", team="red")
    assert "Team red has passed 50% of its September budget of $100.00" in titles(check(3 * DAY))


def test_a_forecast_from_one_snapshot_raises_nothing(check):
    set_budget("100", team="red")
    watch([0, HOUR], RED)
    assert check(HOUR) == []


def spike(until_s=DAY):
    """Red costs $24 a day for two weeks, and from T0, a Tuesday, twice that. Blue stays as it is."""
    steady = RED, team_pod("blue")
    watch([-14 * DAY, 0], *steady)
    watch([until_s], *steady, team_pod("red", "batch", created=0))


def test_an_unusual_day_names_its_workload_once_it_is_whole_and_once_only(check):
    spike(18 * HOUR)
    assert check(DAY) == []
    pods = RED, team_pod("blue"), team_pod("red", "batch", created=0)
    watch([DAY], *pods)
    (alert,) = check(DAY)
    assert (alert.team, alert.title) == ("red", "Team red cost $48.00 on Tuesday 1 September, which is unusual")
    assert alert.lines == [
        "A Tuesday usually costs about $24.00, so that is $24.00 more.",
        "Pod shop/batch in prod: $24.00, and usually nothing.",
    ]
    for day in (2, 7):  # with the worker off in between
        watch([day * DAY], *pods)
        assert check(day * DAY) == []
    assert Delivery.objects.count() == 1


def test_a_day_with_a_gap_or_an_unbuilt_ledger_is_not_judged_and_an_old_one_is_not_sent(check):
    spike()
    gap = Stretch.objects.create(cluster=Cluster.objects.get(), kind="gap", start_s=T0 + HOUR, end_s=T0 + 2 * HOUR)
    assert check(DAY) == []
    gap.delete()
    Period.objects.filter(start_s=T0 - 7 * DAY, span_s=HOUR).update(stale=True)
    assert check(DAY) == []
    Period.objects.update(stale=False)
    assert [alert.at_s for alert in check(5 * DAY)] == [T0 + DAY]
    assert not Delivery.objects.exists()


def test_connecting_a_cluster_is_no_anomaly(check):
    watch([-14 * DAY, DAY], RED)
    watch([0, DAY], RED, cluster="new")
    assert check(DAY) == []


def test_an_unusual_day_says_so_when_the_days_before_it_lacked_prices(check):
    mounted = team_pod("red", spec=mounting("data"))
    watch([-14 * DAY, 0], mounted)
    watch([0, DAY], mounted, storage_class(), volume(size="10000Gi"))
    (alert,) = check(DAY)
    assert "may be no real rise" in alert.lines[-1]


def test_an_empty_node_is_an_anomaly_of_idle_that_no_team_hears_of(check):
    watch([-14 * DAY, 0], RED)
    spare = node("node-2", created=0, labels={"eks.amazonaws.com/nodegroup": "spare"})
    watch([DAY], RED, spare)
    (alert,) = check(DAY)
    assert (alert.team, alert.lines[1]) == (None, "Idle of node group spare in prod: $96.00, and usually nothing.")


def test_expensive_spot_alerts_after_a_day_and_not_again_until_it_has_been_cheaper_for_a_week(check, clock):
    set_price("m5.xlarge", "0.1", purchase="compute-sp-3y-all-upfront")
    for day, usd in {-1: "0.05", 1: "0.101", 3: "0.12", 4: "0.09", 5: "0.12", 7: "0.09", 15: "0.12"}.items():
        set_price("m5.xlarge", usd, as_of_s=T0 + day * DAY, purchase="spot")
    raised = {}
    for hours in (0, 23, 60, 73, 110, 150, 200, 370, 390):
        clock.move_to(T0 + hours * HOUR)
        snapshot(hours * HOUR, node(labels={"eks.amazonaws.com/capacityType": "SPOT"}))
        raised |= dict(zip([hours], check(hours * HOUR), strict=False))
    assert list(raised) == [73, 390]
    assert raised[73].title == "Spot m5.xlarge in us-east-1 costs more than the commitment rate"
    assert raised[73].lines[0].endswith("17% cheaper than spot: $0.10 an hour against $0.12.")


def test_a_commitment_alerts_once_in_its_last_thirty_days_and_not_after_its_end(check):
    for end_s in (T0 - DAY, T0 + 40 * DAY):
        save_commitment(Commitment("compute-sp", "1y", "no-upfront", end_s - 365 * DAY, end_s, 3 * NANO))
    assert check(9 * DAY) == []
    assert titles(check(10 * DAY)) == ["A commitment ends on 2026-10-11: Compute Savings Plan of $3.00 an hour"]
    assert check(39 * DAY) == check(41 * DAY) == []


def test_a_live_cluster_is_silent_once_attempts_have_failed_for_half_an_hour_and_does_not_flap(check):
    def failing_at(after_s):
        Job.objects.update(error="Connection refused.", finished_s=T0 + after_s)
        return check(after_s)

    def reported_at(after_s):
        Cluster.objects.update(latest_s=T0 + after_s)

    watch([0], RED)
    Cluster.objects.update(access=Access.KUBECONFIG)
    Job.objects.create(kind=JobKind.SNAPSHOT, key=Cluster.objects.get().id)
    assert failing_at(29 * MINUTE) == []
    assert check(HOUR) == []  # the server itself was off
    (alert,) = failing_at(HOUR)
    assert (alert.title, alert.lines[1][-19:]) == ("Cluster prod has stopped reporting", "Connection refused.")
    assert failing_at(DAY) == []
    reported_at(DAY + HOUR)
    assert failing_at(DAY + 2 * HOUR) == []
    reported_at(2 * DAY)
    assert len(failing_at(2 * DAY + HOUR)) == 1


def test_a_collector_is_silent_once_two_checks_have_missed_it(check):
    watch([0], RED)
    Cluster.objects.update(access=Access.COLLECTOR)
    Job.objects.create(kind=JobKind.ALERTS, finished_s=T0 + 20 * MINUTE)
    assert check(HOUR) == []  # the server itself may have been off, and the backlog be on its way
    Job.objects.update(finished_s=T0 + HOUR)
    (alert,) = check(HOUR + 10 * MINUTE)
    assert (alert.title, alert.lines[1][:28]) == ("Cluster prod has stopped reporting", "Its collector has not called")


def test_files_are_missed_only_if_they_came_regularly_and_lately(check):
    watch(range(0, 31 * HOUR, 6 * HOUR), RED)
    watch([0, 30 * HOUR], RED, cluster="twice")
    watch(range(-9 * DAY, -9 * DAY + 31 * HOUR, 6 * HOUR), RED, cluster="archive")
    assert check(47 * HOUR) == []
    assert titles(check(48 * HOUR)) == ["Cluster prod has stopped reporting"]


def test_a_check_that_fails_holds_up_no_other(check, monkeypatch):
    def broken(at_s):
        raise UserError("No prices.")

    monkeypatch.setattr(checks, "CHECKS", (broken, *checks.CHECKS))
    save_commitment(Commitment("compute-sp", "1y", "no-upfront", 0, T0 + DAY, NANO))
    with pytest.raises(UserError, match="No prices"):
        check(0)
    assert Alert.objects.count() == Delivery.objects.count() == 1
