"""Time pages on a year of 10,000 workloads in SQLite, over seeded questions that never repeat.

python -m benchmarks.pages [FOLDER]     with a folder, its data is kept and used again
"""

import os
import random
import statistics
import sys
import tempfile
import time

import django

QUESTIONS = 100
PRESETS = ["24h", "7d", "30d", "90d", "month", "last-month"]
GROUPINGS = ["workload", "workload", "namespace", "team,capacity-type", "label:app", "cluster,label:tier"]
LOCATIONS = ["zone", "account", "region", "instance-type"]


def windows(chance):
    """Every preset, and then any run of days within the 13 months."""
    from benchmarks.year import DAYS
    from costboard.base.clock import DAY, day_text, now_s

    spans = [(first, last) for first in range(DAYS) for last in range(first + 1) if first - last > 2]
    dated = [
        {"start": day_text(now_s() - first * DAY), "end": day_text(now_s() - (last - 1) * DAY)}
        for first, last in chance.sample(spans, QUESTIONS - len(PRESETS))
    ]
    return [{"window": name} for name in PRESETS] + dated


def timed(work):
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def measure(client, path, questions, limit_ms, title=None):
    from django.db import connection

    def counted(execute, *arguments):
        queries[-1] += 1
        return execute(*arguments)

    def ask(question):
        assert client.get(path, question).status_code == 200, (path, question)

    first_ms, times, queries = timed(lambda: ask(questions[0] | {"window": "5d"})), [], []
    for question in questions:
        queries.append(0)
        with connection.execute_wrapper(counted):
            times.append(timed(lambda question=question: ask(question)))
    p95 = statistics.quantiles(times, n=20)[-1]
    print(
        f"{title or path:12}{first_ms:8.0f}{statistics.median(times):8.0f}{p95:8.0f}{max(times):8.0f}{max(queries):9}"
    )
    return p95 <= limit_ms


def against_group_by():
    from django.db import connection

    from costboard.reports.query import parse_query
    from costboard.reports.trend import trend
    from costboard.teams.access import OPERATOR

    query = parse_query({"by": ["team"], "window": ["30d"]}, OPERATOR)
    sql = "SELECT team, day_s, SUM(cost) FROM plain WHERE day_s >= ? GROUP BY team, day_s"

    def plain():
        return connection.connection.execute(sql, [query.window.start_s]).fetchall()

    own = sum(amounts.sum() for group, amounts in trend(query, "day").amounts.items() if group.values[0])
    assert own == sum(row[2] for row in plain())
    ours_ms, plain_ms = (
        statistics.median(timed(work) for _ in range(9)) for work in (lambda: trend(query, "day"), plain)
    )
    print(
        f"\n30-day team trend: {ours_ms:.1f} ms, against {plain_ms:.0f} ms by GROUP BY ({plain_ms / ours_ms:.0f} times)"
    )
    return plain_ms >= 10 * ours_ms


def main():
    django.setup()
    from django.contrib.auth.models import User
    from django.test import Client

    from benchmarks import year
    from clusters.models import Cluster
    from costboard.cli.base import prepare_database
    from costboard.ledger import detail_roll_ups

    prepare_database()
    if not Cluster.objects.exists():
        year.fill()
        print(f"Rolled up by location, node and container in {timed(detail_roll_ups.fill) / 1000:.0f} s")
    client, chance = Client(headers={"host": "localhost"}), random.Random(1)
    client.force_login(User.objects.get_or_create(username="reader", is_staff=True)[0])

    def explored(window, groupings=GROUPINGS):
        narrowed = [{}, {}, {"cluster": chance.choice(year.CLUSTER_NAMES)}, {"label:tier": "back"}]
        by = chance.choice(groupings)
        sharing = {"idle": chance.choice(["separate", "shared"]), "overhead": chance.choice(["separate", "cost"])}
        return window | chance.choice(narrowed) | sharing | {"by": by}

    print(f"{'ms':12}{'first':>8}{'median':>8}{'p95':>8}{'worst':>8}{'queries':>9}")
    met = [
        measure(client, "/", windows(chance), 200),
        measure(client, "/teams/", windows(chance), 200),
        measure(client, "/team/", [w | {"name": chance.choice(year.TEAM_NAMES)} for w in windows(chance)], 200),
        measure(client, "/explorer/", list(map(explored, windows(chance))), 1000),
        *(
            measure(client, "/explorer/", [explored(window, some) for window in windows(chance)], 1000, f"by {some[0]}")
            for some in (LOCATIONS, ["node"], ["container"])
        ),
        against_group_by(),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(
            COSTBOARD_DATA_DIR=(sys.argv[1:] or [scratch])[0], DJANGO_SETTINGS_MODULE="costboard.settings"
        )
        main()
