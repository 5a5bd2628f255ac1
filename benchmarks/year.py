"""A made-up ledger of 10,000 workloads, 100 teams and 13 months, written straight into its tables."""

import json

import numpy as np
from django.db import connection, transaction

from clusters.models import Cluster, LabelSet, Workload
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor, now_s
from costboard.base.digest import content_id
from costboard.ledger import build, costs
from costboard.ledger.calc.columns import LineKey, LocationKey
from costboard.ledger.calc.sheets import LOCATIONS, Sheet
from costboard.ledger.calc.spans import MONTH, RUN_RATE, WEEK, around
from costboard.ledger.models import Basis, LedgerCursor, Period

WORKLOADS, TEAMS, CLUSTERS, DAYS = 10_000, 100, 4, 396
HOURLY_DAYS = 16  # a page reads hours only for a window of a week or less that ends now, and the one before it
TEAM_NAMES = [f"team-{number:03d}" for number in range(TEAMS)]
CLUSTER_NAMES = [f"cluster-{number}" for number in range(CLUSTERS)]


def _lines(cluster, numbers, chance):
    """Every workload runs on a node group, and one in five on spot as well."""
    keys, teams = [], []
    for number in numbers:
        team = TEAM_NAMES[number // CLUSTERS % TEAMS]
        named = f"{team}-{chance.choice(['web', 'jobs', 'data'])}", "Deployment", f"service-{number}"
        labels = {"team": team, "app": named[2], "tier": str(chance.choice(["front", "middle", "back"]))}
        ids = content_id(cluster.id, *named), content_id(labels)
        bulk.insert(Workload, ("id", "cluster_id", "namespace", "kind", "name"), [(ids[0], cluster.id, *named)])
        bulk.insert(LabelSet, ("id", "pod", "workload", "namespace"), [(ids[1], json.dumps(labels), "{}", "{}")])
        for place in [("general", "on-demand"), ("spot", "spot")][: 1 + (chance.random() < 0.2)]:
            keys.append(LineKey("allocated", "", *ids, *place))
            teams.append(team)
    unowned = [LineKey("idle", "usable", None, None, "general", "on-demand"), LineKey("overhead", "control-plane")]
    ids = costs.line_ids(cluster, keys + unowned)
    return np.array([ids[key] for key in keys + unowned]), [key.workload_id for key in keys], teams


def _located(line_ids, chance):
    """Every line is in three zones, on one of twenty instance types in each."""
    places = [[LocationKey("us-east-1", f"us-east-1{zone}", "", f"m{n}.large") for n in range(20)] for zone in "abc"]
    ids = costs.location_ids(key for keys in places for key in keys)
    drawn = [chance.choice([ids[key] for key in keys], len(line_ids)) for keys in places]
    return (line_ids * LOCATIONS + drawn).T.ravel()


def _sheet(row_ids, sizes, hours, chance):
    """The last six rows are of idle and of overhead."""
    cpu = (sizes * hours * chance.uniform(0.7, 1.3, len(sizes))).astype(np.int64)
    columns = {"cpu": cpu, "memory": cpu // 2, "seconds": np.full_like(cpu, hours * HOUR)}
    columns |= {"millicore_seconds": cpu // 9, "mib_seconds": cpu // 3}
    for name in ("cpu", "memory"):
        moved = columns[name] // 4
        columns[name][-6:-3] = moved[:-6].reshape(-1, 3).sum(axis=0)
        moved[-6:] = *-columns[name][-6:-3], 0, 0, 0
        columns[f"moved_{name}"] = moved
    return Sheet.of_locations(Sheet(row_ids, columns))


@transaction.atomic
def fill():
    """Also fills `plain`, a table of workload-days to measure against."""
    chance, latest_s = np.random.default_rng(1), now_s()
    today_s = floor(latest_s, DAY)
    days_s = range(today_s - (DAYS - 1) * DAY, today_s + 1, DAY)
    database = connection.connection
    database.execute("CREATE TABLE plain (day_s INTEGER, workload INTEGER, team TEXT, cost INTEGER)")
    for index, name in enumerate(CLUSTER_NAMES):
        cluster = Cluster.objects.create(name=name, region="us-east-1", first_s=days_s[0], latest_s=latest_s)
        LedgerCursor.objects.create(cluster=cluster, latest_s=latest_s, assumptions=build.assumptions_of(cluster))
        line_ids, workloads, teams = _lines(cluster, range(index, WORKLOADS, CLUSTERS), chance)
        row_ids = _located(line_ids, chance)
        sizes = chance.lognormal(15, 1.2, len(row_ids))
        hours_s = range(today_s - HOURLY_DAYS * DAY, latest_s, HOUR)
        for span_s, starts_s in ((RUN_RATE, [0]), (HOUR, hours_s), (DAY, days_s)):
            sheets = {at_s: _sheet(row_ids, sizes, span_s // HOUR or 1, chance) for at_s in starts_s}
            costs.save(cluster, span_s, ((at_s, {Basis.LIST | Basis.EFFECTIVE: one}) for at_s, one in sheets.items()))
        for day_s, sheet in sheets.items():
            rows = zip([day_s] * len(teams), workloads, teams, sheet.column("cpu", "memory").tolist(), strict=False)
            database.executemany("INSERT INTO plain VALUES (?, ?, ?, ?)", rows)
        warnings = '[["starter-price", "2026-08-06", 0]]'
        Period.objects.bulk_create(
            Period(cluster=cluster, span_s=DAY, start_s=at_s, warnings=warnings) for at_s in days_s
        )
        for span_s in (WEEK, MONTH):
            for start_s in {around(day_s, span_s)[0] for day_s in days_s}:
                costs.roll_up_days(cluster, start_s, [span_s])
    database.execute("CREATE INDEX plain_by_day ON plain (day_s)")
