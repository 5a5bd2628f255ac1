"""What a comparison does differently for a large cluster, tried on small ones with the limits lowered."""

from costboard.advice.comparison import compute, demand
from costboard.advice.planning import pools
from costboard.advice.tables import ReplayedDay
from tests.support.comparing import NODE, compare, history, job, near, on_fargate, replicas, workload
from tests.support.objects import DAY, HOUR, node, pod


def test_more_sizes_of_pod_than_a_plan_takes_are_planned_by_their_mean(monkeypatch):
    monkeypatch.setattr(pools, "MOST_ITEMS", 4)
    monkeypatch.setattr(demand, "_MOST_SIZES", 2)
    # Their mean is 1,110m, so three fill a node's 3,332m. Rounding up to the largest would take five nodes.
    sizes = [1108, 1108, 1109, 1109, 1110, 1110, 1111, 1112, 1113]
    pods = [pod(f"app{i}", "node-1", cpu=f"{cpu}m", memory="1Gi") for i, cpu in enumerate(sizes)]
    history(node("node-1", "m5.4xlarge"), *pods)

    result = compare()

    assert near(result["ec2"]["cost"], 3 * 24 * NODE)
    assert any("the mean of those within 2% of each other" in note for note in result["notes"])
    smallest, largest = (float(workload(result, name)["ec2"]["monthly_cost"]) for name in ("app0", "app5"))
    assert smallest < largest


def test_days_that_do_not_fit_in_memory_give_the_same_answer(monkeypatch):
    steady = node(), *replicas("web", 3), *on_fargate("api", 2)
    history(*steady, later=[job("report", DAY + HOUR, HOUR, cpu="3")], seconds=3 * DAY)
    kept = compare()
    ReplayedDay.objects.all().delete()
    monkeypatch.setattr(compute, "_RUNS_IN_MEMORY", 0)

    again = compare()

    assert (again["split"], again["workloads"]) == (kept["split"], kept["workloads"])
