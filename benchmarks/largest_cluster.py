"""Time snapshots and the ledger at Kubernetes' design limits, 150,000 pods on 5,000 nodes, and at a tenth of them.

python -m benchmarks.largest_cluster [--postgres]
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from fractions import Fraction
from pathlib import Path
from statistics import median

import django

from benchmarks.history import database_server
from benchmarks.snapshot import measured
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, MINUTE, floor, now_s, rfc3339
from tests.support.controlplane import write_kubeconfig

CHURN = 0.01
MOST_MIB = 1024
MOST_GROWTH = 12
TARGETS_S = {
    "First snapshot, whole command": 60,
    "Catch-up, whole command": 5,
    "Catch-up with usage, ending the hour, whole command": 10,
    "An hour's ledger": 10,
    "Report by pod": 3,
}


def steps(pods, folder, database):
    """Yields each step's name, and its wall seconds, CPU seconds, peak MiB and longest transaction."""
    from benchmarks.large import Large
    from benchmarks.replaying import Replay

    cluster, hour_s = Large(pods), floor(now_s(), DAY) - DAY
    replay = Replay(cluster)
    env = {"COSTBOARD_DATA_DIR": str(folder), "COSTBOARD_OFFLINE": "1", "DATABASE_URL": database}

    def costboard(after_s, *arguments):
        command = [sys.executable, "-m", "benchmarks.metering", hour_s + after_s, *arguments]
        output, whole = measured(command, **env)
        output, _, parts = output.rstrip().rpartition("\n")
        return output, json.loads(parts) | {"whole": whole}

    def snapshot(after_s):
        output, parts = costboard(after_s, "snapshot", "big", "--format", "json")
        [taken] = json.loads(output)["snapshots"]
        assert (taken["pods"], taken["nodes"]) == (pods, len(cluster.nodes)), taken
        return parts

    def catch_up(after_s, measuring=False):
        replay.churn(CHURN, hour_s + after_s - 30)
        if measuring:
            replay.measure()
        return snapshot(after_s)

    def rows(name, parts):
        yield f"{name}, snapshot alone", (*parts["snapshot_live"], None)
        yield f"{name}, whole command", (*parts["whole"], parts["write_s"])

    with replay.serving() as url:
        folder.mkdir()
        kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": url}, {})
        costboard(0, "cluster", "add", "big", "--kubeconfig", kubeconfig)
        yield from rows("First snapshot", snapshot(0))
        yield from rows("Catch-up", catch_up(MINUTE))
        yield from rows("Catch-up with usage, ending the hour", parts := catch_up(HOUR, measuring=True))
        yield "An hour's ledger", (*parts["bring_all_up"], None)
        yield "The other 23 hours' ledger, in one go", (*(parts := catch_up(DAY))["bring_all_up"], parts["write_s"])

    window = "--start", rfc3339(hour_s), "--end", rfc3339(hour_s + DAY)
    output, parts = costboard(DAY, "report", *window, "--by", "workload", "--format", "json")
    report = json.loads(output)
    assert (
        Fraction(report["total"]) == sum(Fraction(row["total"]) for row in report["rows"]) == 24 * cluster.hourly_usd()
    )
    assert Fraction(report["monthly_run_rate"]) == HOURS_PER_MONTH * cluster.hourly_usd()
    yield "Report by workload, whole command", (*parts["whole"], None)
    for by in ("pod", "container", "node", "zone"):
        output, parts = costboard(DAY, "report", *window, "--by", by, "--format", "csv")
        assert sum(Fraction(row["total"]) for row in csv.DictReader(output.splitlines())) == 24 * cluster.hourly_usd()
        yield f"Report by {by}", (*parts["report"], None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=150_000, help="a multiple of 3,000")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data in")
    parser.add_argument("--postgres", action="store_true", help="CPU and memory then leave out the database's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, database_server() as new_url:
        os.environ.update(COSTBOARD_DATA_DIR=scratch, DJANGO_SETTINGS_MODULE="costboard.settings")
        django.setup()
        tenths = [dict(steps(options.pods // 10, Path(scratch, f"tenth-{run}"), new_url())) for run in range(3)]
        print("| Step | Wall s | CPU s | Peak MiB | Longest write s | Times a tenth's CPU | Target s |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        missed = []
        folder = options.keep or Path(scratch, "all")
        for name, (wall_s, cpu_s, peak_mib, write_s) in steps(options.pods, folder, new_url()):
            growth = cpu_s / median(tenth[name][1] for tenth in tenths)
            write = f"{write_s:.1f}" if write_s else ""
            cells = f"{wall_s:.1f}", f"{cpu_s:.1f}", f"{peak_mib:.0f}", write, f"{growth:.1f}", TARGETS_S.get(name, "")
            print(f"| {name} |", *(f"{cell} |" for cell in cells), flush=True)
            if wall_s > TARGETS_S.get(name, wall_s) or peak_mib > MOST_MIB or growth > MOST_GROWTH:
                missed.append(name)
    sys.exit(f"Missed: {'; '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
