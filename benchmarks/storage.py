"""Weigh what one day adds to the database: 1,500 pods, with usage measured and 2% replaced every five minutes.

python -m benchmarks.storage [--postgres]
"""

from benchmarks.history import START_S, new_database, observation
from costboard.base.clock import DAY, HOUR, MINUTE

PODS = 1500
CHURN = 0.02


def size_bytes():
    from django.db import connection

    shrink, weigh = {
        "sqlite": ("VACUUM", "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
        "postgresql": ("VACUUM FULL", "SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables"),
    }[connection.vendor]
    with connection.cursor() as cursor:
        cursor.execute(shrink)
        cursor.execute(weigh)
        return int(cursor.fetchone()[0])


def weight_bytes(rows):
    """With their indexes: by how much the database shrinks without them."""
    before = size_bytes()
    rows.delete()
    return before - size_bytes()


def main():
    from benchmarks.large import Large
    from clusters.history.recording import record
    from clusters.models import Cluster, PodRun, Snapshot, UsageHour
    from clusters.models.usage import PodUsageHour, WorkloadUsage
    from costboard.ledger.build import bring_up
    from costboard.ledger.models import Cost, Period

    large, cluster = Large(PODS), Cluster.objects.create(name="day")
    for at_s in range(START_S, START_S + DAY + 1, 5 * MINUTE):
        record(cluster, observation(large, at_s, CHURN if at_s > START_S else None, measuring=True))
    bring_up(cluster)
    workloads, ended = cluster.workloads.count(), PodRun.objects.exclude(end_s=None)
    hourly, daily = {"span_s": HOUR, "start_s__lt": START_S + DAY}, {"span_s": DAY, "start_s": START_S}
    print("| Data | Kept | Bytes | For each |\n|---|---|--:|---|")
    for what, kept, rows, number, unit in (
        ("Daily costs", "For good", Cost.objects.filter(**daily), workloads, "workload-day"),
        ("Daily usage", "For good", WorkloadUsage.objects.filter(**daily), workloads, "workload-day"),
        ("What was bought in each hour", "For good", Period.objects.filter(**hourly), 1, "cluster-day"),
        ("Hourly costs", "42 days", Cost.objects.filter(**hourly), workloads, "workload-day"),
        ("Hourly usage", "42 days", WorkloadUsage.objects.filter(**hourly), workloads, "workload-day"),
        ("Hourly usage by pod", "42 days", PodUsageHour.objects.filter(start_s__lt=START_S + DAY), PODS, "pod-day"),
        ("Status rows", "42 days", Snapshot.objects.all(), Snapshot.objects.count(), "snapshot"),
        (
            "Usage beyond requests",
            "100 days",
            UsageHour.objects.filter(start_s__lt=START_S + DAY),
            workloads,
            "workload-day",
        ),
        ("Runs", "100 days", ended, ended.count(), "pod that ends"),
    ):
        print(f"| {what} | {kept} | {weight_bytes(rows) / number:,.0f} | {unit} |")


if __name__ == "__main__":
    with new_database():
        main()
