"""What the renewal of a window's comparison reads and replays, as usage moves."""

from decimal import Decimal
from functools import partial

import pytest

from clusters.models import Cluster
from clusters.usage import samples
from costboard.advice.comparison.compute import compute
from costboard.advice.tables import ReplayedDay
from tests.support import comparing
from tests.support.comparing import AS_IT_RAN, GB, VCPU, commit, on_fargate, replicas, workload
from tests.support.objects import DAY, HOUR, T0, metrics, node, pod, set_price, snapshot

compare, question = partial(comparing.compare, **AS_IT_RAN), partial(comparing.question, **AS_IT_RAN)
NOW = DAY + HOUR
SMALL = {"cpu": "250m", "memory": "256Mi"}
WEB = node(), pod("web", **SMALL), pod("api", labels={"team": "data"}), *on_fargate("mail", 1)
# Its share of well-filled nodes costs a little more than Fargate's smallest size, and less than one with 2 GB.
TINY = pod("tiny", cpu="240m", memory="256Mi")


def watched(*objects, **parameters):
    snapshot(0, *objects)
    snapshot(NOW, *objects)
    return compare(**parameters)


def an_hour_of(usage, *objects):
    snapshot(NOW + HOUR, *objects, usage)
    snapshot(NOW + 2 * HOUR, *objects, usage)


def anew(**parameters):
    ReplayedDay.objects.all().delete()
    return compare(**parameters)


def figures(result):
    return result | {"computed_at": None}


def test_usage_that_changes_a_size_reprices_the_stored_days_without_reading_them(replayed, monkeypatch):
    watched(*WEB)
    an_hour_of(metrics("web", "400m", "700Mi"), *WEB)
    read, real = set(), samples.excess_by_run
    monkeypatch.setattr(samples, "excess_by_run", lambda c, hours_s: read.add(hours_s[0]) or real(c, hours_s))
    replayed.clear()

    fargate = workload(compare(), "web")["fargate"]

    assert Decimal(fargate["monthly_cost"]) == (VCPU / 2 + GB) * 730
    assert (replayed, read) == ([1], {T0 + DAY})


@pytest.mark.parametrize("parameters", [{}, pytest.param({"purchase": "1y"}, marks=pytest.mark.slow)])
def test_repriced_days_equal_replayed_ones_under_a_commitment(replayed, parameters):
    for name, usd in (("m5.xlarge", "0.14"), ("fargate-vcpu", "0.03"), ("fargate-gb", "0.003")):
        set_price(name, usd, purchase="compute-sp-1y-no-upfront")
    snapshot(0, *WEB)
    commit("0.2")
    snapshot(NOW, *WEB)
    compute(Cluster.objects.get(), question(**parameters))
    an_hour_of(metrics("web", "400m", "700Mi"), *WEB)
    replayed.clear()

    repriced = compute(Cluster.objects.get(), question(**parameters))

    assert set(replayed) == {1}
    ReplayedDay.objects.all().delete()
    assert compute(Cluster.objects.get(), question(**parameters)) == repriced


def test_a_peak_that_leaves_the_window_takes_its_size_with_it(replayed):
    snapshot(0, *WEB, metrics("web", "900m", "2500Mi"))
    snapshot(HOUR, *WEB, metrics("web", "1m", "1Mi"))
    snapshot(NOW, *WEB)
    assert workload(compare(), "web")["fargate"]["vcpu"] == 1

    later = compare(start="2026-09-02", end="2026-09-05")

    assert Decimal(workload(later, "web")["fargate"]["monthly_cost"]) == (VCPU / 4 + GB / 2) * 730


def test_a_pod_that_outgrows_fargate_is_barred_on_every_day():
    watched(*WEB)
    an_hour_of(metrics("web", "1m", "130Gi"), *WEB)
    result = compare()
    assert workload(result, "web")["choice"] == "ec2"
    assert figures(result) == figures(anew())


def _tiny_outgrows_its_size(others):
    steady = node(), TINY, *replicas("big", others, cpu="1600m", memory="1Gi"), *replicas("job", 1, **SMALL)
    assert workload(watched(*steady, min_nodes=0), "tiny")["choice"] == "fargate"
    an_hour_of(metrics("tiny", "1m", "900Mi"), *steady)


def test_a_split_is_kept_while_choosing_again_would_save_under_one_percent(replayed):
    _tiny_outgrows_its_size(others=20)
    replayed.clear()

    result = compare(min_nodes=0)

    assert replayed == [1]
    assert workload(result, "tiny")["choice"] == "ec2"
    assert any("kept from an earlier comparison" in note and "1 workload" in note for note in result["notes"])


def test_a_split_is_chosen_again_when_that_matters(replayed):
    _tiny_outgrows_its_size(others=2)
    result = compare(min_nodes=0)
    assert figures(result) == figures(anew(min_nodes=0))
    assert not any("kept from an earlier comparison" in note for note in result["notes"])


def test_days_before_the_hours_that_are_kept_are_deleted():
    watched(*WEB)
    Cluster.objects.update(hours_from_s=T0 + DAY)
    compare(start="2026-09-02", end="2026-09-05")
    assert sorted(ReplayedDay.objects.values_list("start_s", flat=True)) == [T0 + DAY]
