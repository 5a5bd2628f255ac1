"""Moving runs between the database and plain records."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

from clusters import models
from clusters.asset_records import BalancerFacts, VolumeFacts
from clusters.history.run_times import Run, RunChanges
from clusters.records import NodeFacts, PodFacts
from costboard.base import bulk, memory
from costboard.base.clock import NEVER_S

Facts = TypeVar("Facts")
_TIMES = ("end_s", "last", "born_s", "deleting_s", "finished_s")
OPEN = NEVER_S, NEVER_S  # the time that only the runs without an end touch
_BATCH = 1000
_new = tuple.__new__


def _rows(stored: QuerySet[Any], facts: Any) -> QuerySet[Any, Any]:
    return stored.values_list("uid", "start_s", *_TIMES, "id", *facts._fields)


def _fetch(statement: tuple[str, Any], facts: Any, *order: str) -> list[Run[Any]]:
    found: list[Any] = []
    # Django's conversions and the records' own constructors would take as long again.
    # A plain cursor of PostgreSQL's would hold all of the pods' rows beside their records.
    with connection.chunked_cursor() if facts is PodFacts else connection.cursor() as cursor:
        cursor.execute(*statement)
        while batch := cursor.fetchmany(_BATCH):
            found += [_new(Run, (row[0], _new(facts, row[8:]), *row[1:8])) for row in batch]
            memory.expect(len(found))
    return sorted(found, key=attrgetter(*order, "id"))


def _read(stored: QuerySet[Any], facts: Any) -> list[Run[Any]]:
    try:
        return _fetch(_rows(stored, facts).query.sql_with_params(), facts)
    except EmptyResultSet:
        return []


def _during(model: Any, facts: type[Facts], *order: str, **only: object) -> Callable[[int, int, int], list[Run[Facts]]]:
    """Reads the runs of a cluster, by its id, that touch the time from a start to an end."""

    @bulk.written_once
    def statement(cluster_id: int, start_s: int, end_s: int) -> QuerySet[Any, Any]:
        stored = model.objects.filter(cluster=cluster_id, **only).touching(start_s, end_s)
        return _rows(stored.order_by(*order, "id") if order else stored, facts)

    return lambda *numbers: _fetch(statement(*numbers), facts, *(f"facts.{name}" for name in order))


nodes_during = _during(models.NodeRun, NodeFacts)
volumes_during = _during(models.VolumeRun, VolumeFacts)
balancers_during = _during(models.BalancerRun, BalancerFacts)
fargate_pods_during = _during(models.PodRun, PodFacts, on_fargate=True)
# Fetched by node too, so that a node's pods lie together in memory, where pricing them is faster.
pods_during = _during(models.PodRun, PodFacts, "node_name")


def read_nodes(stored: QuerySet[Any]) -> list[Run[NodeFacts]]:
    return _read(stored, NodeFacts)


def read_pods(stored: QuerySet[Any]) -> list[Run[PodFacts]]:
    return _read(stored, PodFacts)


def read_volumes(stored: QuerySet[Any]) -> list[Run[VolumeFacts]]:
    return _read(stored, VolumeFacts)


def read_balancers(stored: QuerySet[Any]) -> list[Run[BalancerFacts]]:
    return _read(stored, BalancerFacts)


def write(model: type[models.StoredRun], cluster: models.Cluster, changes: RunChanges[Any]) -> None:
    bulk.update(model, _TIMES, (run[3:] for run in changes.altered))
    if changes.added:
        columns = ("cluster_id", "uid", "start_s", *_TIMES, *changes.added[0].facts._fields)
        bulk.insert(model, columns, ((cluster.id, run.uid, *run[2:8], *run.facts) for run in changes.added))
