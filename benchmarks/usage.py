"""Size and speed of the record of usage in SQLite: 10,000 workloads of 15 pods, each with two containers.

python -m benchmarks.usage
"""

import os
import statistics
import tempfile
import time
from itertools import count

import django
import numpy as np

WORKLOADS, REPLICAS, DAYS = 10_000, 15, 30
CONTAINERS = ("app", "proxy")
# The load in each hour of the day, as steps of 5% in CPU: from half of the usual to twice.
RHYTHM = [round(14 * np.sin(hour / 24 * 2 * np.pi)) for hour in range(24)]


def timed(work):
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def create_cluster(start_s):
    import msgspec

    from clusters.models import Cluster, LabelSet, Traits, Workload
    from clusters.records import ContainerRequests, PodTraits

    cluster = Cluster.objects.create(name="large", first_s=start_s - DAYS * 86400, latest_s=start_s)
    containers = tuple(ContainerRequests(name, requests={"cpu": "500m", "memory": "1Gi"}) for name in CONTAINERS)
    Traits.objects.create(id=1, data=msgspec.json.encode(PodTraits(containers)).decode())
    LabelSet.objects.create(id=1, pod={}, workload={}, namespace={})
    ids = np.random.default_rng(1).integers(2**63, size=WORKLOADS).tolist()
    Workload.objects.bulk_create(Workload(id=i, cluster=cluster, name=str(i)) for i in ids)
    return cluster, ids


def sample(ids, chance):
    """From pod to pod and sample to sample, CPU varies by 30% and memory by 5%."""
    from clusters.records import Usage

    usual = np.random.default_rng(2).lognormal((5, 19.5), 1, (WORKLOADS, 1, len(CONTAINERS), 2))
    used = usual * chance.lognormal(0, (0.3, 0.05), (WORKLOADS, REPLICAS, len(CONTAINERS), 2))
    run_ids = count()
    return {
        (i, 1, 1, 1000, 2**31): {
            next(run_ids): dict(zip(CONTAINERS, map(Usage._make, pod), strict=True)) for pod in pods
        }
        for i, pods in zip(ids, used.astype(int).tolist(), strict=True)
    }


def shifted(tally, by_s, steps=0):
    records, bins = tally.records.copy(), tally.bins.copy()
    records["first_s"] += by_s
    records["last_s"] += by_s
    records["hours"] <<= by_s % 86400 // 3600
    bins["place"] = np.where(bins["place"] < 1024, (bins["place"].astype(int) + steps).clip(0), bins["place"])
    return tally._replace(records=records, bins=bins)


def store_days(cluster, hour, today_s):
    """Each past day is the measured hour 24 times over, moved by the rhythm."""
    from clusters.models.usage import WorkloadUsage
    from costboard.base import bulk

    day = shifted(hour, 0, RHYTHM[0])
    for number in range(1, 24):
        day = day.plus(shifted(hour, number * 3600, RHYTHM[number])).merged()
    columns = ("cluster_id", "span_s", "start_s", "workload_id", "records", "bins")
    for ago_s in range(DAYS * 86400, 0, -86400):
        rows = ((cluster.id, 86400, today_s - ago_s, *row) for row in shifted(day, -ago_s).encode())
        bulk.insert(WorkloadUsage, columns, rows)


def main():
    from django.core.management import call_command
    from django.db import connection, transaction

    from clusters.usage.containers import add as add_sample
    from clusters.usage.containers import close_hour, open_hour, readings
    from costboard.base.clock import DAY, HOUR, floor, now_s

    def size():
        pages, free, each = (
            connection.connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * each

    call_command("migrate", verbosity=0)
    today_s, chance, containers = floor(now_s(), DAY), np.random.default_rng(3), WORKLOADS * len(CONTAINERS)
    cluster, ids = create_cluster(today_s)

    def add(after_s):
        replicas = sample(ids, chance)
        return timed(transaction.atomic(lambda: add_sample(cluster, today_s + after_s, replicas)))

    print(f"Adding a sample: {statistics.median(add(after_s) for after_s in range(0, HOUR, 300)):.0f} ms")
    hour, before = open_hour(cluster)[1], size()
    with transaction.atomic():
        store_days(cluster, hour, today_s)
    print(f"A container-day: {(size() - before) / DAYS / containers:.0f} bytes")
    close_hour(cluster, today_s - DAY * (DAYS + 1), shifted(hour, -DAY * (DAYS + 1)))
    before = size()
    with transaction.atomic():  # the day's rows are there already, and stay as large
        close_hour(cluster, today_s - DAY * (DAYS + 1) + HOUR, shifted(hour, HOUR - DAY * (DAYS + 1)))
    print(f"A container-hour: {(size() - before) / containers:.0f} bytes")
    print(f"The first sample of an hour: {statistics.median(add(n * HOUR) for n in (1, 2, 3)):.0f} ms")

    for name, number, days in (("One workload", 1, 30), ("100 workloads", 100, 30), ("All", WORKLOADS, 14)):

        def read(number=number, days=days):
            some = None if number == WORKLOADS else chance.choice(ids, number, replace=False).tolist()
            found = {}
            for reading in readings(cluster, today_s - (days - 1) * DAY, today_s + DAY, some):
                found |= reading.measured(lambda series: (series.workload_id, series.container))
            assert len(found) == number * len(CONTAINERS)
            assert {one.hours for one in found.values()} == {(days - 1) * 24 + 4}

        print(f"{name}, {days} days: {statistics.median(timed(read) for _ in range(5)):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"COSTBOARD_DATA_DIR": scratch, "DJANGO_SETTINGS_MODULE": "costboard.settings"}
        os.environ.pop("DATABASE_URL", None)
        django.setup()
        main()
