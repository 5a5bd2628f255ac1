"""Take a cluster of one-off runs through a month and a year, and measure what its users would wait for.

python -m benchmarks.churn RUNS_A_DAY [DAYS] [--postgres] [--keep FOLDER]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from urllib.request import Request, urlopen

from benchmarks.churn_cluster import ChurnCluster, price_list
from benchmarks.history import new_database
from costboard.base.clock import DAY, MINUTE, day_text, floor, now_s
from tests.support.programs import Process, eventually
from tests.support.servers import free_port

PAGES = ("/", "/findings/", "/compare/", "/changes/", "/workloads/", "/runs/", "/statements/")
MONTH, FIRST_MEASURED = 30, 36  # days
missed = []


def tell(day, what, figure, unit, target=None):
    print(f"| {day} | {what} | {figure:,.2f} {unit} | {'' if target is None else f'{target:,} {unit}'} |", flush=True)
    if target is not None and figure > target:
        missed.append(f"{what} on day {day}")


def take(cluster, dump):
    from clusters.sources.kubectl_files import snapshot_files
    from costboard.ledger.build import bring_all_up

    snapshot_files("ci", [("dump.json", dump)], cluster.at_s)
    bring_all_up()


def bytes_written():
    """To SQLite's files, or to PostgreSQL's log."""
    from django.db import connection

    if connection.vendor == "sqlite":
        return int(dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["wchar"])
    return int(connection.cursor().execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()[0])


def small_snapshots(cluster, day):
    """The median of five, after the one that ends the runs of the day before."""
    take(cluster, cluster.advance(30 * MINUTE, 0))
    sizes = []
    for _ in range(5):
        before = bytes_written()
        take(cluster, cluster.advance(MINUTE, 3))
        sizes.append(bytes_written() - before)
    tell(day, "A snapshot with three new runs writes", statistics.median(sizes) / 2**20, "MiB")


def check_totals(cluster, day):
    from costboard.reports.costs import rows
    from costboard.reports.query import parse_query
    from costboard.teams.access import OPERATOR

    asked = {"start": ["2020-01-01"], "end": [day_text(cluster.at_s + DAY)], "namespace": ["ci", "spark"]}
    found = {row.fields["team"]: row.spent.total for row in rows(parse_query(asked | {"by": ["team"]}, OPERATOR))}
    expected = cluster.expected()
    assert found.keys() == expected.keys()
    worst = max(abs(Fraction(found[team], 10**9) / dollars - 1) for team, dollars in expected.items())
    tell(
        day,
        f"Largest error of a team's runs, of ${float(expected.total()):,.2f}",
        float(worst) * 1e6,
        "in a million",
        1,
    )


def peak_mib(status):
    return int(status.split("VmHWM:")[1].split()[0]) / 2**10


def command(day, *arguments):
    """In a process of its own, which tells its own peak: the one that its parent is told includes the parent's."""
    code = "import sys, costboard.main; costboard.main.main(); sys.stderr.write(open('/proc/self/status').read())"
    before = os.times()
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    tell(day, f"`{arguments[0]}`, CPU", cpu_s, "s", 20)
    tell(day, f"`{arguments[0]}`, peak", peak_mib(done.stderr), "MiB", 500)
    tell(day, f"`{arguments[0]}`, its JSON", len(done.stdout) / 2**20, "MiB")


class Server:
    """One fresh web process, as in the chart."""

    def __init__(self, token, cookie):
        self.port, self.headers = free_port(), {"Authorization": f"Bearer {token}", "Cookie": cookie}
        gunicorn = [sys.executable, "-m", "gunicorn", "--config=python:costboard.gunicorn", "--workers=1"]
        log = Path(os.environ["COSTBOARD_DATA_DIR"], "web.log")
        self.process = Process([*gunicorn, f"--bind=127.0.0.1:{self.port}"], log)

    def __enter__(self):
        def started():
            return Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()

        self.proc = Path("/proc", eventually(started)[0])
        return self

    def __exit__(self, *_):
        self.process.end()

    def get(self, path):
        """Wall seconds, and the size of the answer."""
        began_s = time.perf_counter()
        size = len(urlopen(Request(f"http://127.0.0.1:{self.port}{path}", headers=self.headers)).read())
        return time.perf_counter() - began_s, size

    def cpu_s(self):
        return sum(map(int, (self.proc / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self):
        return peak_mib((self.proc / "status").read_text())


def serving(cluster, day):
    from django.contrib.auth.models import User
    from django.test import Client

    from costboard.teams.models import Token

    client = Client()
    client.force_login(User.objects.get_or_create(username="reader", is_staff=True)[0])
    access = Token.objects.issue("reader"), f"sessionid={client.cookies['sessionid'].value}"
    today_s = floor(cluster.at_s, DAY)
    one_day = f"/api/v1/costs/?start={day_text(today_s - DAY)}&end={day_text(today_s)}"
    firsts = []
    for _ in range(5):  # so short a time is easily disturbed
        with Server(*access) as server:
            server.get(one_day)
            firsts.append((server.cpu_s(), server.peak_mib()))
    tell(day, "First request for one day's cost, CPU, the least of five", min(cpu_s for cpu_s, _ in firsts), "s")
    tell(day, "First request for one day's cost, peak", max(mib for _, mib in firsts), "MiB")
    with Server(*access) as server, ThreadPoolExecutor(4) as pool:
        tell(day, "Four such at once, the slowest", max(pool.map(server.get, [one_day] * 4))[0], "s", 2)
        tell(day, "Four such at once, peak", server.peak_mib(), "MiB", 300)
        statement = f"/statement/?month={day_text(today_s - DAY)[:7]}&team=team-1"
        for path in (*PAGES, statement):
            server.get(path)
            times_s, sizes = zip(*(server.get(path) for _ in range(20)), strict=True)
            what = f"`{path.partition('?')[0]}`, of {sizes[0] // 1000} kB, 95th percentile"
            tell(day, what, 1000 * statistics.quantiles(times_s, n=20, method="inclusive")[-1], "ms", 300)
        tell(day, "A search of the runs that finds none", server.get("/runs/?q=nothing")[0], "s")
        server.get(f"/workloads/?start={day_text(today_s - day * DAY)}")
        tell(day, "The web process after all of these, peak", server.peak_mib(), "MiB", 400)


def database_mib():
    from django.db import connection

    sql = "SELECT SUM(pgsize) FROM dbstat"
    if connection.vendor == "postgresql":
        sql = "SELECT pg_database_size(current_database())"
    return connection.cursor().execute(sql).fetchone()[0] / 2**20


def main(runs_a_day, days):
    from costboard.maintenance import retention
    from pricing.csv_import.prices import import_csv

    import_csv("prices.csv", price_list())
    cluster = ChurnCluster(floor(now_s(), DAY) - days * DAY)
    take(cluster, cluster.advance(0, 0))
    print("| Day | Measure | Result | Target |\n|--:|---|--:|--:|")
    for day in range(1, days + 1):
        if day in (4, MONTH, days):
            small_snapshots(cluster, day)
        for dump in cluster.day(runs_a_day):
            take(cluster, dump)
        if day % 7 == 0 or day == days:
            retention.prune(retention.policy())
        if day in (FIRST_MEASURED, days):
            check_totals(cluster, day)
            command(day, "compare", "ci", "--format=json")
            command(day, "findings", "--format=json")
            serving(cluster, day)
            tell(day, "The database", database_mib(), "MiB")
    sys.exit(f"Missed: {'; '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs_a_day", type=int)
    parser.add_argument("days", type=int, nargs="?", default=365)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--keep", metavar="FOLDER", help="leave the data there")
    options = parser.parse_args()
    with new_database(options.keep):
        main(options.runs_a_day, options.days)
