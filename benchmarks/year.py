"""A made-up ledger of 10,000 workloads, 100 teams and 13 months, written straight into its tables."""

import json
from itertools import product

import msgspec
import numpy as np
from django.db import connection, transaction

from clusters.models import Cluster, LabelSet, NodeRun, PodRun, Traits, Workload
from clusters.records import ContainerRequests, PodTraits
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor, now_s
from costboard.base.digest import content_id
from costboard.ledger import build, costs
from costboard.ledger.calc.columns import LineKey, LocationKey
from costboard.ledger.calc.hour_split import HourSplit
from costboard.ledger.calc.sheets import LOCATIONS, Sheet
from costboard.ledger.calc.spans import MONTH, OPEN_DAY, RUN_RATE, WEEK, around
from costboard.ledger.models import Basis, Cost, LedgerCursor, Period, Split

WORKLOADS, TEAMS, CLUSTERS, DAYS, RUN_DAYS = 10_000, 100, 4, 396, 100
NODE_DAYS = 30  # Karpenter's default `expireAfter`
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
    return np.array([ids[key] for key in keys + unowned]), keys, teams


def _located(line_ids, chance):
    """Every line is in three zones, on one of twenty instance types in each."""
    places = [[LocationKey("us-east-1", f"us-east-1{zone}", "", f"m{n}.large") for n in range(20)] for zone in "abc"]
    ids = costs.location_ids(key for keys in places for key in keys)
    drawn = [chance.choice([ids[key] for key in keys], len(line_ids)) for keys in places]
    return (line_ids * LOCATIONS + drawn).T.ravel()


def _insert(model, rows):
    """Fields that are not given are empty."""
    fields = [field for field in model._meta.concrete_fields if field.name != "id" or "id" in rows[0]]
    empty = {"TextField": "", "BooleanField": False}
    blank = {field.attname: None if field.null else empty.get(field.get_internal_type(), 0) for field in fields}
    bulk.insert(model, list(blank), [list((blank | row).values()) for row in rows])


def _traits(workload_ids):
    """Each workload has requests of its own, for one of fifty applications and a sidecar."""
    sidecar = ContainerRequests("istio-proxy", requests={"cpu": "100m", "memory": "128Mi"})
    for i in set(workload_ids):
        app = ContainerRequests(f"app-{i % 50}", requests={"cpu": "400m", "memory": f"{800 + i % 199}Mi"})
        yield {"id": i, "data": msgspec.json.encode(PodTraits(containers=[app, sidecar])).decode()}


def _runs(cluster, keys, row_ids):
    """A pod for each of the rows, at most 30 to a node. Nodes expire, and their pods with them."""
    latest_s, alike = cluster.latest_s, {}
    _insert(Traits, list(_traits(key.workload_id for key in keys if key.workload_id)))
    for key, location in zip(np.repeat(np.array(keys, object), 3, axis=0), row_ids % LOCATIONS, strict=False):
        alike.setdefault((key[4], key[5], int(location)), []).append(key)
    slots = [(*where, own[at : at + 30]) for where, own in alike.items() for at in range(0, len(own), 30)]
    nodes, pods, tables = [], [], {}
    for (slot, (group, bought_as, location, own)), life in product(enumerate(slots), range(RUN_DAYS // NODE_DAYS + 2)):
        start_s = cluster.runs_from_s + (NODE_DAYS * life - slot % NODE_DAYS) * DAY
        if start_s > latest_s:
            continue
        node_id, end_s = cluster.id * 10**6 + len(nodes), start_s + NODE_DAYS * DAY
        run = {"cluster_id": cluster.id, "start_s": start_s, "end_s": end_s if end_s <= latest_s else None}
        run |= {"traits_id": own[0][2], "name": (node := f"ip-{node_id}"), "uid": node}
        nodes.append(run | {"id": node_id, "node_group": group, "capacity_type": bought_as})
        for _, _, workload_id, label_set_id, *_ in own:
            facts = {"workload_id": workload_id, "label_set_id": label_set_id, "traits_id": workload_id}
            facts |= {"name": (pod := f"pod-{len(pods)}"), "uid": pod, "cpu_millicores": 500, "memory_bytes": 2**30}
            pods.append(run | facts | {"node_name": node})
        for day_s in range(max(start_s, cluster.runs_from_s), min(end_s, latest_s), DAY):
            tables.setdefault(day_s, []).append((node_id, location, len(own)))
    _insert(NodeRun, nodes)
    _insert(PodRun, pods)
    for day_s, table in tables.items():
        ids, locations, counts = np.array(table).T
        each = np.ones(len(ids))
        columns = {"id": ids, "location": locations, "seconds": HOUR * each}
        for resource, request in (("cpu", 500), ("memory", 2**30)):
            columns |= {f"held/{resource}": counts * request * HOUR, f"whole/{resource}": 40 * request * HOUR * each}
            columns[f"{resource}/{resource}"] = 10**8 * each
        split, bases = (
            next(HourSplit(columns | {"hour": 0 * columns["id"]}, {}, {}).encode(1)),
            int(Basis.LIST | Basis.EFFECTIVE),
        )
        spans = [(HOUR, at_s, at_s) for at_s in range(day_s, min(day_s + DAY, latest_s), HOUR)]
        spans += [(RUN_RATE, 0, latest_s)] if day_s + DAY > latest_s else []
        fields = ("span_s", "start_s", "from_s", "cluster_id", "basis", "data")
        bulk.insert(Split, fields, [(*span, cluster.id, bases, split) for span in spans])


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
        history = {"first_s": days_s[0], "latest_s": latest_s, "runs_from_s": today_s - RUN_DAYS * DAY}
        cluster = Cluster.objects.create(name=name, region="us-east-1", **history)
        LedgerCursor.objects.create(cluster=cluster, latest_s=latest_s, assumptions=build.assumptions_of(cluster))
        line_ids, keys, teams = _lines(cluster, range(index, WORKLOADS, CLUSTERS), chance)
        row_ids, workloads = _located(line_ids, chance), [key.workload_id for key in keys]
        _runs(cluster, keys, row_ids)
        sizes = chance.lognormal(15, 1.2, len(row_ids))
        hours_s = range(today_s - HOURLY_DAYS * DAY, latest_s, HOUR)
        for span_s, starts_s in ((RUN_RATE, [0]), (HOUR, hours_s), (DAY, days_s[:-1])):
            sheets = {at_s: _sheet(row_ids, sizes, span_s // HOUR or 1, chance) for at_s in starts_s}
            costs.save(cluster, span_s, ((at_s, {Basis.LIST | Basis.EFFECTIVE: one}) for at_s, one in sheets.items()))
        costs.roll_up_hours(cluster, today_s)
        sheets[today_s] = costs.summed(Cost.objects.filter(cluster=cluster, span_s=OPEN_DAY), "list")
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
