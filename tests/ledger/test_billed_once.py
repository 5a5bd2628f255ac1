"""Where the bill and the snapshots disagree or lag, each dollar counts once. A node is estimated at $0.20 an hour."""

from functools import partial

import pytest

from clusters.models import Cluster, Workload
from clusters.sources.kubectl_files import snapshot_files
from costboard.advice.findings.leaks import leaked
from costboard.base.errors import UserError
from costboard.ledger.build import bring_all_up
from costboard.ledger.inventory import inventory
from costboard.ledger.payers import DEMO
from costboard.maintenance import retention
from costboard.reports import costs as reports
from costboard.reports.query import of_payer, parse_query
from costboard.reports.team_changes import unknown_team_warnings
from costboard.statements.drafting import month_query
from costboard.statements.month import SharingPolicy
from costboard.teams.access import OPERATOR, viewer_of
from costboard.teams.models import Token
from tests.support import assets
from tests.support.bills import (
    EKS,
    MEMBER,
    PROD,
    billed,
    control_plane,
    disk,
    dollars,
    encoded,
    hourly,
    import_bill,
    import_bytes,
    instance,
    row,
    shown,
    split_row,
    watch,
)
from tests.support.objects import DAY, HOUR, T0, costs, dump, fargate_node, namespace, pod, set_price

pytestmark = pytest.mark.django_db
WITH_DISK = {"cpu": "4", "memory": "16Gi", "pods": "58", "ephemeral-storage": "80Gi"}
DATABASE = row("db", "5", service="AmazonRDS", tags={"team": "data"})
VOLUME = assets.storage_class(), assets.volume(), assets.claim()


@pytest.fixture(autouse=True)
def prices(db):
    set_price("m5.xlarge", "0.20")
    set_price("gp3-gb-month", "0.073")


def codes(report):
    return [one["code"] for one in report["warning_details"]]


def freeze_first_day():
    retention.prune(retention.RetentionPolicy(hourly_days=1, run_days=2))


def test_services_without_resource_ids_leave_out_what_the_estimate_has():
    watch(2 * HOUR, instance())
    import_bill([*hourly(None, "0.2", 2), row(None, "0.2", service="AmazonEKS"), DATABASE | {"resource": None}])
    report = billed(services="included")
    assert (report["total"], "no-resource-ids" in codes(report)) == ("5.6", True)


def test_services_leave_out_the_nodes_of_a_frozen_day():
    watch(3 * DAY, instance())
    freeze_first_day()
    import_bill([*hourly("i-1", "0.1", 24), DATABASE])
    report = billed(services="included")
    assert dollars(report) == {"idle": 4.8, "control-plane": 2.4, "AmazonRDS": 5}
    assert ("frozen" in codes(report), "frozen" in codes(costs())) == (True, False)


def test_a_frozen_day_says_when_its_bill_has_changed_or_gone(run):
    watch(3 * DAY, instance())
    import_bill(hourly("i-1", "0.3", 24, tags=PROD))
    freeze_first_day()
    assert "frozen" not in codes(billed())
    import_bill(hourly("i-1", "0.1", 24, tags=PROD))
    assert (shown(run), "frozen" in codes(billed())) == ({"cluster": 2.4}, True)
    run("bill", "remove", "2026-09")
    assert ("frozen" in codes(billed()), dollars(billed(2 * DAY, 3 * DAY))["idle"]) == (True, 4.8)


def test_history_stays_when_a_frozen_cluster_gets_a_second_name():
    watch(4 * DAY, instance(), from_s=DAY)
    import_bill(hourly("i-1", "0.1", 24, tags=PROD))
    freeze_first_day()
    Cluster.objects.update(duplicated=[[T0 + 3 * DAY, T0 + 4 * DAY]])
    bring_all_up()
    assert dollars(billed()) == {"unobserved": 2.4}


def test_services_have_the_time_in_which_an_untagged_resource_was_in_no_cluster():
    watch(2 * DAY, instance(), from_s=DAY)
    import_bill(hourly("i-1", "1", 48))
    report = billed(0, 2 * DAY, services="included")
    assert dollars(report) == {"idle": 24, "AmazonEC2": 24, "control-plane": 2.4}
    assert report["monthly_run_rate"] == "803"


def test_a_daily_export_whose_instances_lag_another_service():
    watch(3 * DAY, instance())
    days = row("i-1", "2.4", hours=24), row("i-1", "0.8", 24, hours=24, usage=8)
    import_bill([*days, row("bucket", "1", 48, hours=24, service="AmazonS3")])
    assert [dollars(billed(day * DAY, (day + 1) * DAY))["idle"] for day in range(3)] == [2.4] * 3


def test_an_hourly_export_whose_instances_lag_the_control_plane():
    watch(2 * DAY, instance())
    transfer = hourly("i-1", "0.02", 24, tags=PROD, usage_type="DataTransfer-Regional-Bytes")
    import_bill([*hourly("i-1", "0.1", 24, tags=PROD), *transfer, *control_plane(36)])
    each = [dollars(billed(hour * HOUR, (hour + 1) * HOUR)) for hour in (23, 30, 40)]
    assert each == [{"idle": 0.1, "transfer-between-zones": 0.02, "control-plane": 0.1}] * 3


def test_a_node_that_ended_in_a_gap_costs_nothing_once_later_rows_have_come():
    successor = instance("i-2", created=2 * HOUR)
    for at_s, node in ((0, instance()), (20 * HOUR, successor), (2 * DAY + HOUR, successor)):
        snapshot_files("prod", [("dump.json", dump(node))], T0 + at_s)
    import_bill([row("i-1", "0.2", tags=PROD), *hourly("i-2", "0.2", range(2, 48), tags=PROD), *control_plane(48)])
    assert (billed()["total"], billed(2 * DAY, 3 * DAY)["total"]) == ("7", "0.3")


def test_a_disk_that_is_unobserved_stands_for_its_nodes_estimate():
    watch(2 * HOUR, instance(capacity=WITH_DISK))
    import_bill([row("i-1", "0.1", tags=PROD), *disk("vol-root", "0.03", 1, 100, tags=PROD), *control_plane(1)])
    assert [billed(at_s, at_s + HOUR)["total"] for at_s in (0, HOUR)] == ["0.23", "0.23"]


def test_a_new_type_of_instance_gets_the_negotiated_discount():
    set_price("m5.2xlarge", "0.40")
    watch(HOUR, instance())
    watch(3 * HOUR, instance("i-2", instance_type="m5.2xlarge", created=HOUR), from_s=HOUR + 1)
    import_bill([row("i-1", "0.2", net="0.16", tags=PROD)])
    assert dollars(billed(2 * HOUR, 3 * HOUR))["idle"] == 0.32


def test_a_volume_is_listed_at_the_rate_of_its_bill():
    watch(HOUR, instance(), *VOLUME)
    import_bill([row("i-1", "0.1"), *disk("vol-pv-data", "0.004", 1)])
    assert [one.monthly for one in inventory(Cluster.objects.get(), "billed")] == [730 * 4_000_000]


def test_fargate_pods_tell_the_name_of_a_cluster_without_tags(run):
    job = pod("job", node="fargate-ip-1", cpu="250m", memory="256Mi")
    watch(HOUR, instance(), fargate_node(), job, cluster="main")
    cpu = row(f"{EKS}:pod/eks-main/shop/job/uid-job", "0.008", service="AmazonEKS", usage_type="Fargate-vCPU-Hours")
    import_bill([row("i-1", "0.1"), cpu, *control_plane(1, "0.09", "eks-main")])
    assert shown(run) == {"cluster": 0.198}


def test_the_hour_in_which_a_cluster_takes_a_new_name_counts_once(run):
    objects = instance(), fargate_node(), pod("job", node="fargate-ip-1", cpu="250m", memory="256Mi")
    watch(HOUR + HOUR // 2, *objects)
    run("cluster", "remove", "prod")
    watch(3 * HOUR, *objects, from_s=HOUR + HOUR // 2, cluster="renamed")
    fargate = [
        hourly(f"{EKS}:pod/prod/shop/job/uid-job", "1", 3, service="AmazonEKS", usage_type=f"Fargate-{unit}-Hours")
        for unit in ("vCPU", "GB")
    ]
    import_bill([*hourly("i-1", "1", 3, tags=PROD), *fargate[0], *fargate[1], *control_plane(3, "1")])
    assert dollars(billed()) == {"idle": 3, "job": 6, "control-plane": 3}


def test_an_account_that_changes_its_payer_is_on_both_bills(run):
    watch(3 * HOUR, instance())
    import_bill([row("i-1", "1", account=MEMBER)])
    import_bill(hourly("i-1", "2", (1, 2), account=MEMBER, payer="9" * 12))
    assert (shown(run), dollars(billed())["idle"]) == ({"cluster": 5}, 5)


def test_two_deliveries_are_refused_however_they_are_cut():
    earlier = encoded([one for number in range(3) for one in hourly(f"i-{number}", "1", 10)])
    later = {f"new{number}": encoded(hourly(f"i-{number}", "1", 30)) for number in range(3)}
    with pytest.raises(UserError, match="old and other files state the same usage"):
        import_bytes(old=earlier, **later)


def test_history_has_one_workload_for_a_jobs_runs_with_the_team_of_their_cron_job():
    jobs = [split_row("i-9", "0.1", workload=f"report-2948123{number}") for number in range(3)]
    rows = [one | {"tags": one["tags"] | {"aws:eks:workload-type": "Job"}} for one in jobs]
    nightly = pod("report-1", node="node-1", owner=("CronJob", "report"), labels={"team": "red"})
    watch(DAY + HOUR, instance(), nightly, from_s=DAY)
    import_bill([row("i-9", "1", tags=PROD), *rows])
    assert dollars(billed(by="team"), "team") == {"red": 0.3, "idle": 0.7}
    assert Workload.objects.filter(kind="Job").count() == 1


@pytest.mark.slow
@pytest.mark.parametrize("bill_at", range(4))
@pytest.mark.parametrize("apart_s", [HOUR, DAY])
def test_history_has_the_first_labels_that_are_seen_whenever_the_bill_comes(bill_at, apart_s):
    def seen(turn, team=None):
        web = pod(node="node-1", owner=("Deployment", "web"), labels={"team": team})
        objects = [web, namespace(labels={"team": f"{team}-ish"})] if team else []
        snapshot_files("prod", [("dump.json", dump(instance(), *objects))], T0 + DAY + HOUR + turn * apart_s)

    splits = [split_row("i-9", "0.3", hour, workload=name) for hour in (0, 24) for name in ("web", "gone")]
    steps = [partial(seen, 0), partial(seen, 1, "red"), partial(seen, 2, "blue")]
    steps.insert(bill_at, lambda: import_bill([*hourly("i-9", "1", (0, 24), tags=PROD), *splits]))
    for step in [*steps, partial(seen, 3, "blue")]:
        step()
    bring_all_up()
    assert dollars(billed(0, DAY + HOUR, by="team"), "team") == {"red": 0.6, "red-ish": 0.6, "idle": 0.8}


def test_a_real_bills_services_stay_out_of_the_demo():
    watch(HOUR, instance())
    Cluster.objects.update(demo=True)
    import_bill([DATABASE])
    query = parse_query({"window": ["2026-09"], "basis": ["billed"], "services": ["included"]}, OPERATOR)
    statement = month_query(T0, SharingPolicy(basis="billed", services="included"), Cluster.objects.all(), "cluster")
    assert [reports.report(one).billed for one in (query, of_payer(query, DEMO), statement)] == [5 * 10**9, 0, 0]


def test_a_team_that_only_the_bill_names_is_known():
    watch(HOUR, instance())
    import_bill([DATABASE])
    report = billed(services="included", viewer=viewer_of(Token(team="data")))
    assert (report["total"], "unknown-team" in codes(report), unknown_team_warnings("data")) == ("5", False, [])


def test_a_volume_that_outlives_its_claim_has_leaked_and_a_nodes_second_disk_has_not():
    other = assets.volume("pv-other")
    watch(HOUR, instance(capacity=WITH_DISK), *VOLUME, other)
    watch(3 * DAY, instance(capacity=WITH_DISK), assets.storage_class(), other, from_s=HOUR + 60)
    retained = disk("vol-pv-data", "0.01", 48, tags=PROD | {"kubernetes.io/created-for/pvc/name": "data"})
    import_bill([*hourly("i-1", "0.1", 48, tags=PROD), *retained, *disk("vol-os", "0.01", 48, 4, tags=PROD)])
    assert [one.title for one in leaked(Cluster.objects.get())] == ["Delete the leaked volume vol-pv-data"]
