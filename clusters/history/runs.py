"""Moving runs between the database and plain records."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

from clusters import models
from clusters.asset_records import BalancerFacts, VolumeFacts
from clusters.history.run_times import Run, RunChanges
from clusters.records import NodeFacts, PodFacts
from costboard.base import bulk, memory

_TIMES = ("end_s", "last", "born_s", "deleting_s", "finished_s")
_BATCH = 1000
_new = tuple.__new__


def _read(stored: QuerySet[Any], facts: Any, *order: str) -> list[Run[Any]]:
    rows = stored.values_list("uid", "start_s", *_TIMES, "id", *facts._fields)
    found: list[Any] = []
    # Django's conversions and the records' own constructors would take as long again.
    # A plain cursor of PostgreSQL's would hold all of the pods' rows beside their records.
    with suppress(EmptyResultSet), connection.chunked_cursor() if facts is PodFacts else connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        while batch := cursor.fetchmany(_BATCH):
            found += [_new(Run, (row[0], _new(facts, row[8:]), *row[1:8])) for row in batch]
            memory.expect(len(found))
    return sorted(found, key=attrgetter(*order, "id"))


def read_nodes(stored: QuerySet[Any]) -> list[Run[NodeFacts]]:
    return _read(stored, NodeFacts)


def read_pods(stored: QuerySet[Any]) -> list[Run[PodFacts]]:
    return _read(stored, PodFacts)


def read_pods_by_node(stored: QuerySet[Any]) -> list[Run[PodFacts]]:
    """Fetched in that order too, so that a node's pods lie together in memory, where pricing them is faster."""
    return _read(stored.order_by("node_name", "id"), PodFacts, "facts.node_name")


def read_volumes(stored: QuerySet[Any]) -> list[Run[VolumeFacts]]:
    return _read(stored, VolumeFacts)


def read_balancers(stored: QuerySet[Any]) -> list[Run[BalancerFacts]]:
    return _read(stored, BalancerFacts)


def write(model: type[models.StoredRun], cluster: models.Cluster, changes: RunChanges[Any]) -> None:
    bulk.update(model, _TIMES, (run[3:] for run in changes.altered))
    if changes.added:
        columns = ("cluster_id", "uid", "start_s", *_TIMES, *changes.added[0].facts._fields)
        bulk.insert(model, columns, ((cluster.id, run.uid, *run[2:8], *run.facts) for run in changes.added))
