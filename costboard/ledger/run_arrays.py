"""Reading a stretch of a cluster's runs as the arrays that `calc.pieces` divides costs by."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import BigIntegerField, Q, QuerySet
from django.db.models.functions import Coalesce
from numpy.typing import NDArray

from clusters.models import Cluster, NodeRun, PodRun
from clusters.records import FARGATE
from costboard.base import memory
from costboard.base.clock import NEVER_S
from costboard.ledger.calc.columns import RESERVED, USABLE, RowType
from costboard.ledger.calc.pieces import NONE, LineIds, NodeRuns, PodRuns, place_in
from costboard.ledger.calc.sheets import Numbers
from costboard.ledger.detail_sheets import CONTAINER, POD

_FEW_WORKLOADS = 1000  # whose pods are quicker to find than the cluster's are to read
_TEXTS = ("name", "node_name", "node_group", "capacity_type")
_OF_PODS = ("node_name", "cpu_millicores", "memory_bytes", "workload", "label_set")
_FOR_DETAIL = {POD: "name", CONTAINER: "traits"}

StoredLine = Any  # a record with the fields of a `LineKey`, and its `id`


def _columns(rows: QuerySet[Any], *fields: str) -> dict[str, NDArray[Any]]:
    """In order of id, with the times. Past Django, whose conversions would take as long again."""
    names = ("id", "start_s", *fields, "until_s")
    rows = rows.annotate(until_s=Coalesce("end_s", NEVER_S, output_field=BigIntegerField())).values_list(*names)
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        table = np.fromiter(cursor, [(name, object if name in _TEXTS else np.int64) for name in names])
    memory.expect(len(table))
    order = table["id"].argsort(kind="stable")
    return {name: table[name][order] for name in names}


def numbers(values: Any) -> Numbers:
    return np.fromiter(values, np.int64)


class RunArrays:
    """The nodes of a stretch of time, and at least the pods of the `lines`."""

    def __init__(
        self, cluster: Cluster, start_s: int, end_s: int, lines: Sequence[StoredLine], details: Collection[str]
    ) -> None:
        self.start_s, self.end_s = start_s, end_s
        machines = NodeRun.objects.filter(cluster=cluster).touching(start_s, end_s).exclude(manager=FARGATE)
        nodes = _columns(machines, "name", "node_group", "capacity_type")
        self.node_names: list[str] = nodes["name"].tolist()
        numbered = {name: number for number, name in enumerate(self.node_names)}
        groups: dict[tuple[str, str], int] = defaultdict(count().__next__)
        in_group = numbers(map(groups.__getitem__, zip(nodes["node_group"], nodes["capacity_type"], strict=True)))
        named = numbers(map(numbered.get, self.node_names))
        self.nodes = NodeRuns(nodes["id"], named, nodes["start_s"], nodes["until_s"], in_group)

        of_pods = [
            (line.workload_id, line.label_set_id or 0, groups.get((line.node_group, line.capacity_type), NONE), line.id)
            for line in lines
            if line.workload_id and not line.part
        ]
        workloads, label_sets, line_groups, ids = np.fromiter(of_pods, (np.int64, 4)).T
        workload_ids, label_set_ids = np.unique(workloads), np.unique(label_sets)
        few = Q(workload__in=[0, *workload_ids.tolist()]) if len(workload_ids) < _FEW_WORKLOADS else Q(cluster=cluster)
        own = PodRun.objects.filter(few).touching(start_s, end_s)
        pods = _columns(own, *_OF_PODS, *(field for detail, field in _FOR_DETAIL.items() if detail in details))
        self.pod_names: list[str] = pods["name"].tolist() if POD in details else []
        self.traits_ids, self.workload_ids = pods.get("traits", pods["id"][:0]), pods["workload"]

        def party(workload: Numbers, label_set: Numbers) -> Numbers:
            """One that no line has gets a number of its own too."""
            first, second = place_in(workload_ids, workload) + 1, place_in(label_set_ids, label_set) + 1
            return first * (len(label_set_ids) + 1) + second

        on_node = numbers(map(numbered.get, pods["node_name"].tolist(), repeat(NONE)))
        facts = (pods[name] for name in ("start_s", "until_s", "cpu_millicores", "memory_bytes"))
        self.pods = PodRuns._make((pods["id"], on_node, *facts, party(pods["workload"], pods["label_set"])))

        idle = {(one.part, one.node_group, one.capacity_type): one.id for one in lines if one.type == RowType.IDLE}
        reserved, usable = (numbers(idle.get((part, *group), NONE) for group in groups) for part in (RESERVED, USABLE))
        on_nodes = np.flatnonzero(line_groups != NONE)
        keys = (party(workloads, label_sets) * len(groups) + line_groups)[on_nodes]
        self.lines = LineIds((keys[order := keys.argsort()], ids[on_nodes][order]), reserved, usable)

    def held_at(self, at_s: int) -> tuple[NodeRuns, PodRuns]:
        """As if those that are open at a moment stay so, and no other begins."""

        def ends_s(runs: NodeRuns | PodRuns) -> Numbers:
            return np.where((runs.start_s <= at_s) & (runs.end_s > at_s), NEVER_S, 0)

        return self.nodes._replace(end_s=ends_s(self.nodes)), self.pods._replace(end_s=ends_s(self.pods))
