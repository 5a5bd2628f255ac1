from decimal import Decimal

import time_machine

from clusters.models import Access, Cluster
from clusters.sources.kubectl_files import snapshot_files
from costboard.advice.comparison import compute, stored
from costboard.advice.comparison.report import read
from costboard.advice.tables import Comparison, ReplayedDay
from costboard.ledger.build import bring_all_up
from costboard.ledger.removal import purge
from costboard.teams.models import StoredRule
from tests.support.comparing import AS_IT_RAN, compare, history, question
from tests.support.objects import DAY, HOUR, MINUTE, T0, dump, node, pod, set_price, snapshot

STEADY = node(), pod(labels={"team": "shop"}), pod("api", labels={"team": "data"})


def prod():
    return Cluster.objects.get()


def test_a_cluster_waits_once_its_ledger_is_built_and_until_it_is_compared():
    snapshot_files("prod", [("dump.json", dump(*STEADY))], T0)
    assert stored.waiting() == []
    bring_all_up()
    assert stored.waiting() == [prod().id]
    told = []
    stored.refresh(prod(), told.append)
    assert (stored.waiting(), told[-1]) == ([], 100)


def test_reading_never_computes_but_queues(replayed):
    history(*STEADY)
    stored.refresh(prod())
    replayed.clear()
    assert read(prod(), question(headroom=5))[1] is None
    assert (replayed, stored.waiting()) == ([], [prod().id])
    stored.refresh(prod())
    assert read(prod(), question(headroom=5))[1].scenarios.ec2.cost == 2 * 24 * 194_000_000


def test_a_watched_cluster_is_compared_hourly(replayed):
    now = 2 * DAY + HOUR
    history(*STEADY, seconds=now)
    Cluster.objects.update(access=Access.KUBECONFIG)
    with time_machine.travel(T0 + now, tick=False) as clock:
        stored.refresh(prod())
        snapshot(now + MINUTE, *STEADY)
        clock.shift(MINUTE)
        assert stored.waiting() == []
        clock.shift(HOUR)
        assert stored.waiting() == [prod().id]
        stored.refresh(prod())
    assert (replayed, Comparison.objects.get().turn) == ([], 2)


def test_a_new_upload_is_compared_at_once():
    history(*STEADY)
    stored.refresh(prod())
    snapshot(DAY + MINUTE, *STEADY)
    assert read(prod())[0].outdated == "There is a newer snapshot."
    assert stored.waiting() == [prod().id]


def test_a_price_change_marks_the_answer_and_replays_only_the_days_it_reaches(replayed):
    history(*STEADY, seconds=2 * DAY + HOUR)
    compare(**AS_IT_RAN)
    set_price("m5.xlarge", "0.292", as_of_s=T0 + 2 * DAY)
    assert "Prices" in read(prod(), question(**AS_IT_RAN))[0].outdated
    assert Decimal(compare(**AS_IT_RAN)["ec2"]["cost"]) == 2 * (48 * Decimal("0.194") + Decimal("0.294"))
    assert (replayed, read(prod(), question(**AS_IT_RAN))[0].outdated) == ([0, 1, 2, 2], "")
    assert Decimal(compare()["ec2"]["monthly_cost"]) == 2 * 730 * Decimal("0.294")


def test_a_new_fargate_rate_reaches_a_cluster_that_has_no_fargate_pods():
    history(*STEADY)
    before = Decimal(compare()["fargate"]["cost"])
    set_price("fargate-vcpu", "0.05048")
    assert Decimal(compare()["fargate"]["cost"]) - before == 2 * 24 * Decimal("0.01")


def test_teams_follow_the_rules_of_the_moment():
    history(*STEADY)
    stored.refresh(prod())
    StoredRule.objects.create(position=0, effect="assign", team="everyone")
    answer = read(prod())[1]
    (team,) = answer.teams
    assert (team.name, team.verdict.now.total) == ("everyone", answer.scenarios.baseline.monthly)
    assert (team.verdict.moves.to_fargate, stored.waiting()) == (None, [prod().id])
    stored.refresh(prod())
    assert read(prod())[1].teams[0].verdict.moves.to_fargate.saved == answer.scenarios.baseline.monthly


def test_a_question_without_an_answer_keeps_its_error_and_stops_waiting():
    history(*STEADY)
    read(prod(), question(instance_types="m5.xlarg"))
    stored.refresh(prod())
    assert "Did you mean m5.xlarge?" in read(prod(), question(instance_types="m5.xlarg"))[0].error
    assert stored.waiting() == []


def test_a_snapshot_during_the_work_does_not_unbalance_the_sides(monkeypatch):
    history(node("node-1"), node("node-2"), pod(), seconds=2 * HOUR)
    real, late = compute.bring_up, [3 * HOUR]

    def bring_up(cluster):
        if late:
            snapshot(late.pop(), node("node-1"), node("node-2"), pod())
        real(cluster)

    monkeypatch.setattr(compute, "bring_up", bring_up)
    result = compare()
    assert result["today"]["cost"] == result["ec2"]["cost"] == "1.164"


def test_only_so_many_questions_are_kept_and_a_purge_takes_the_rest():
    history(*STEADY)
    compare()
    for headroom in range(30, 55):
        read(prod(), question(headroom=headroom))
    assert (Comparison.objects.count(), ReplayedDay.objects.count()) == (stored.MOST_PER_CLUSTER, 0)
    purge(prod())
    assert not Comparison.objects.exists()
