"""A cluster's nodes and node groups: what they cost, and how much of that is idle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clusters.history.runs import read_nodes
from clusters.models import Cluster, NodeRun
from clusters.records import FARGATE, NodeFacts
from costboard.base.clock import HOUR, floor
from costboard.ledger import activity
from costboard.ledger.calc.charges import NodeCharge, node_charge
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.hour import price_hour
from costboard.ledger.calc.meter import Meter
from costboard.ledger.payers import Payer
from costboard.reports.costs import rows
from costboard.reports.query import SEPARATE, Query
from pricing.items import Price


class NodeNow(NamedTuple):
    facts: NodeFacts
    price: Price | None
    pods: int = 0  # these two come from `with_pods`
    idle_fraction: float = 0


@dataclass
class NodeGroup:
    name: str | None
    capacity_type: str | None
    allocated: int = 0
    usable_idle: int = 0
    reserved: int = 0
    estimated: int = 0  # the part of its total
    monthly_run_rate: int = 0
    idle_run_rate: int = 0
    unpriced: bool = False
    managers: set[str] = field(default_factory=set)
    types: Counter[str] = field(default_factory=Counter)  # nodes at the latest snapshot

    @property
    def commonest_types(self) -> list[tuple[str, int]]:
        return self.types.most_common(3)

    @property
    def total(self) -> int:
        return self.allocated + self.usable_idle + self.reserved

    @property
    def idle_fraction(self) -> float | None:
        """Of what was spent, or before anything was, of the run rate."""
        idle, whole = (
            (self.total - self.allocated, self.total) if self.total else (self.idle_run_rate, self.monthly_run_rate)
        )
        return idle / whole if whole and self.capacity_type != FARGATE else None


def _meter(cluster: Cluster) -> Meter:
    return Meter(Payer.of(cluster).price_book(), cluster.history.latest_s)


def nodes_now(cluster: Cluster) -> list[NodeNow]:
    """The EC2 nodes of the latest snapshot: unpriced ones first, then the most expensive."""
    if cluster.removed:
        return []
    running, meter = NodeRun.objects.filter(cluster=cluster).exclude(manager=FARGATE), _meter(cluster)
    charged = (
        (run.facts, node_charge(meter, run.facts, HOUR))
        for run in read_nodes(running.open_at(cluster.history.latest_s))
    )
    found = [NodeNow(facts, charge.price if charge else None) for facts, charge in charged]
    return sorted(found, key=lambda n: (bool(n.price), n.price and -n.price.nano, n.facts.name))


class NodeLife(NamedTuple):
    """Of the latest node that had a name."""

    facts: NodeFacts
    start_s: int
    end_s: int | None
    hours: tuple[int, int]  # the whole hours in which it ran, as far as runs are kept
    charge: NodeCharge | None  # at list prices, when it was last seen

    @property
    def hourly(self) -> int | None:
        return self.charge and sum(self.charge.hourly.values())


def node_life(cluster: Cluster, name: str) -> NodeLife | None:
    if not (every := read_nodes(NodeRun.objects.filter(cluster=cluster, name=name).exclude(manager=FARGATE))):
        return None
    last = every[-1]
    start_s = min(run.start_s for run in every if run.uid == last.uid)
    seen_s = cluster.history.latest_s if last.end_s is None else last.end_s
    hours = floor(min(max(start_s, cluster.runs_from_s), seen_s), HOUR), floor(seen_s, HOUR) + HOUR
    charge = node_charge(Meter(Payer.of(cluster).price_book(), seen_s), last.facts, HOUR)
    return NodeLife(last.facts, start_s, seen_s if cluster.removed else last.end_s, hours, charge)


def with_pods(cluster: Cluster, nodes: Sequence[NodeNow]) -> list[NodeNow]:
    """Splitting all the nodes of a large cluster takes seconds, so a page asks only about those that it shows."""
    held = activity.held_for_an_hour(cluster, {node.facts.name for node in nodes})
    found = {}
    for one in price_hour(held, _meter(cluster)).nodes:
        cost = sum(shares.pool for _, shares in one.shares)
        idle = sum(shares.reserved + shares.usable for _, shares in one.shares)
        found[one.node.facts] = len(one.allocations), idle / (cost or 1)
    return [NodeNow(node.facts, node.price, *found.get(node.facts, ())) for node in nodes]


def node_groups(query: Query, nodes: list[NodeNow]) -> list[NodeGroup]:
    """Most expensive first, with idle always apart. Fargate stands among them as a group without nodes."""
    groups: dict[tuple[str | None, ...], NodeGroup] = {}
    unshared = replace(query, idle=SEPARATE, shared=SEPARATE, overhead=SEPARATE)
    for row in rows(replace(unshared, by=("node-group", "capacity-type"))):
        on_no_node = not row.fields["capacity-type"]
        if row.type == RowType.OVERHEAD or (on_no_node and not (row.spent.seconds or row.hourly.seconds)):
            continue
        group = groups.setdefault(row.group.values, NodeGroup(row.fields["node-group"], row.fields["capacity-type"]))
        if on_no_node:  # pods whose node is unknown have no cost: any that is here is of volumes and load balancers
            group.unpriced = True
            continue
        if row.type == RowType.IDLE:
            group.reserved, group.usable_idle = row.spent.reserved, row.spent.total - row.spent.reserved
            group.idle_run_rate = row.monthly_run_rate or 0
        else:
            group.allocated = row.spent.total
        group.estimated += row.spent.estimated
        group.monthly_run_rate += row.monthly_run_rate or 0
        group.unpriced |= bool(row.spent.unpriced_seconds or row.hourly.unpriced_seconds)
    for node in nodes:
        if found := groups.get((node.facts.node_group or None, node.facts.capacity_type)):
            found.managers.add(node.facts.manager)
            found.types[node.facts.instance_type or "unknown type"] += 1
    return sorted(groups.values(), key=lambda group: (-group.total, -group.monthly_run_rate))
