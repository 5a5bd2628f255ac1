import pytest
import time_machine
from prometheus_client.parser import text_string_to_metric_families

from clusters.models import Access, Cluster
from costboard.jobs.models import Job, JobKind
from costboard.ledger.models import Period
from costboard.ledger.removal import purge
from costboard.statements.policy import change_policy
from costboard.teams.models import StoredRule, Token
from tests.support.objects import DAY, HOUR, T0, node, pod, set_price, snapshot

ODD = 'a "b"\\ {c="d"}'


@pytest.fixture(autouse=True)
def two_hours(db):
    """An m5.xlarge has 52 parts, of which a vCPU is nine and a GiB one. Here a part costs a cent an hour."""
    with time_machine.travel(T0 + DAY + 2 * HOUR + 90, tick=False):
        set_price("m5.xlarge", "0.52")
        StoredRule.objects.create(position=0, effect="alias", team=ODD, value="odd")
        objects = [
            *(node(), node("unpriced", "z9.large")),
            pod("web", cpu="1", memory="1Gi", namespace="shop", labels={"team": "otter"}),
            pod("api", cpu="2", memory="2Gi", namespace="billing", labels={"team": "odd"}),
            pod("model", "unpriced", namespace="lab", labels={"team": "zebra"}),
        ]
        for after_s in (DAY, DAY + 2 * HOUR):
            snapshot(after_s, *objects)
        yield


def get(client, **limits):
    return client.get("/metrics", headers={"Authorization": f"Bearer {Token.objects.issue('t', **limits)}"})


def values(response, name, *labels):
    families = text_string_to_metric_families(response.text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"costboard_{name}"]
    found = {"/".join(filter(None, map(sample.labels.get, labels))): sample.value for sample in samples}
    assert len(found) == len(samples)
    return found


def test_costs_are_by_team_and_namespace_and_an_unknown_one_is_absent(client):
    answer, by = get(client), ("namespace", "team", "type", "overhead")
    hourly = {"shop/otter/allocated": 0.1, f"billing/{ODD}/allocated": 0.2, "idle": 0.22, "overhead/control-plane": 0.1}
    for name, hours in (("month_cost_dollars", 2), ("run_rate_dollars_per_month", 730)):
        assert values(answer, name, *by) == pytest.approx({key: usd * hours for key, usd in hourly.items()})
    assert values(answer, "month_unpriced_hours", *by)["lab/zebra/allocated"] == 2


def test_workloads_beyond_the_bound_are_summed_and_a_teams_share_is_apart(client, settings):
    by = ("namespace", "kind", "workload")
    assert values(get(client), "workload_month_cost_dollars", *by) == {"shop/Pod/web": 0.2, "billing/Pod/api": 0.4}
    settings.METRICS_WORKLOADS = 1
    rates = values(get(client), "workload_run_rate_dollars_per_month", *by)
    assert rates == {"shop/(other)": 73, "billing/Pod/api": 146}
    assert values(get(client, team="otter"), "workload_month_cost_dollars", *by) == {"shop/Pod/web": 0.2}
    change_policy({"overhead": "even"})
    assert values(get(client, team="otter"), "workload_month_cost_dollars", *by) == {
        "shop/Pod/web": 0.2,
        "(share)": 0.1,
    }


def test_only_a_connected_cluster_is_ever_late(client):
    assert values(get(client), "snapshot_late", "cluster") == {}
    Cluster.objects.update(access=Access.COLLECTOR)
    assert values(get(client), "snapshot_late", "cluster") == {"prod": 0}
    with time_machine.travel(T0 + 2 * DAY):
        assert values(get(client), "snapshot_late", "cluster") == {"prod": 1}


def test_costs_that_the_ledger_has_yet_to_build_are_told(client):
    assert values(get(client), "month_unbuilt_hours") == {"": 0}
    Period.objects.filter(span_s=HOUR, start_s=T0 + DAY).update(stale=True)
    assert values(get(client), "month_unbuilt_hours") == {"": 1}


def test_snapshot_age_and_failures_are_by_cluster(client):
    Cluster.objects.create(name="waiting")
    Job.objects.create(kind=JobKind.SNAPSHOT, key=Cluster.objects.get(name="prod").id, failures=3, error="No answer.")
    Job.objects.create(kind=JobKind.PRICES, key="us-east-1", failures=1)
    answer = get(client)
    assert values(answer, "snapshot_age_seconds", "cluster") == {"prod": 90}
    assert values(answer, "job_failures_total", "kind", "subject") == {"snapshot/prod": 3, "prices/us-east-1": 1}
    assert values(answer, "job_failing", "kind") == {"snapshot": 1, "prices": 0}


def test_findings_are_named_by_their_cluster_and_go_with_it(client):
    cluster = Cluster.objects.get(name="prod")
    Job.objects.create(kind=JobKind.FINDINGS, key=cluster.id, failures=2)
    assert values(get(client), "job_failures_total", "kind", "subject") == {"findings/prod": 2}
    purge(cluster)
    assert not Job.objects.exists()


def test_a_teams_token_gets_its_own_costs_alone(client):
    Job.objects.create(kind=JobKind.ALERTS)
    answer = get(client, team="otter")
    assert values(answer, "month_cost_dollars", "team") == {"otter": 0.2}
    assert not any(word in answer.text for word in ("zebra", "billing", '"idle"', "job_", "snapshot_age"))


def test_nothing_is_given_without_a_working_token_that_reads(client, admin_client):
    refused = (admin_client.get("/metrics"), get(client, expires_s=T0), get(client, upload_to="prod"))
    assert [answer.status_code for answer in refused] == [401, 401, 403]
    assert not any("costboard_" in answer.text for answer in refused)
