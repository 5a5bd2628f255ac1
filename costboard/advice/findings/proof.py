"""Noticing that a finding was followed, and measuring in the ledger what that saved.

What is steady is measured by its run rate, and what follows a pattern by whole days before and after. Measuring goes
on for a week, since nodes go later than pods. Amounts are measured at list prices, and then get the finding's own
discount, because a commitment moves costs between workloads without changing the bill.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from clusters.models import Cluster, Workload
from clusters.records import FARGATE
from costboard.advice.comparison import inputs
from costboard.advice.comparison.history import Span, weight
from costboard.advice.findings.finding import Finding, FindingRule
from costboard.advice.tables import DoneFinding
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, ceil, floor
from costboard.base.grouping import grouped
from costboard.ledger.calc.columns import ASSET_PARTS, RowType
from costboard.ledger.models import Period

MEASURED_FOR_S = 7 * DAY


class Hourly(NamedTuple):
    """Of some workloads, or of a node group. Stored as a JSON array."""

    cost: float = 0  # of workloads, on Fargate
    number: float = 0  # of pods, or of nodes
    load: float = 0  # what pods hold on nodes, by `weight`. DaemonSets follow the nodes, and are no load


def _sum(parts: Iterable[Hourly]) -> Hourly:
    return Hourly(*map(sum, zip(Hourly(), *parts, strict=True)))


class Costs(msgspec.Struct):
    workloads: dict[int, Hourly]
    node_groups: dict[str, Hourly]

    def around(self, finding: Finding) -> "Costs":
        own = {one: self.workloads.get(one, Hourly()) for one in finding.proof.workloads}
        return Costs(own, self.node_groups if finding.proof.node_groups else {})


class WatchedFinding(msgspec.Struct):
    """A finding as it was last seen open, and what things cost then."""

    finding: Finding
    seen_s: int
    before: Costs


_decode, _decode_all = (
    msgspec.json.Decoder(WatchedFinding).decode,
    msgspec.json.Decoder(dict[str, WatchedFinding]).decode,
)


def finding_of(done: DoneFinding) -> Finding:
    return _decode(done.data).finding


def _costs(cluster: Cluster, span: Span) -> Costs:
    workloads, groups, hours = defaultdict(list), defaultdict(list), len(span.hours_s)
    daemonsets = set(Workload.objects.filter(cluster=cluster, kind="DaemonSet").values_list("id", flat=True))
    for line in inputs.read_listed(cluster, span):
        if line.type == RowType.OVERHEAD or line.part in ASSET_PARTS:
            continue
        cost, number = line.own / hours, line.seconds / HOUR / hours
        load = 0 if line.workload_id in daemonsets else weight(line.millicore_seconds, line.mib_seconds) / HOUR / hours
        if line.workload_id:
            on_fargate = line.capacity_type == FARGATE
            workloads[line.workload_id].append(Hourly(cost, number) if on_fargate else Hourly(0, number, load))
        if line.capacity_type != FARGATE:
            groups[line.node_group].append(Hourly(cost, 0, load) if line.workload_id else Hourly(cost, number))
    return Costs({key: _sum(own) for key, own in workloads.items()}, {key: _sum(own) for key, own in groups.items()})


def _on_fargate(finding: Finding, before: Costs, after: Costs) -> float:
    """The fall in an hour's cost, had the number of its pods stayed."""
    was, now = (
        _sum(costs.workloads.get(one, Hourly()) for one in finding.proof.workloads) for costs in (before, after)
    )
    each = now.cost / now.number if now.number else 0
    if finding.rule == FindingRule.MIN_REPLICAS:  # which is to change that number, and cannot have raised it
        return each * max(0, was.number - now.number)
    return was.cost - each * was.number


def _on_nodes(findings: Sequence[Finding], before: Costs, after: Costs) -> float:
    """The fall in an hour's cost of their node groups, apart from whole nodes that load explains."""
    names = {name for one in findings for name in one.proof.node_groups}
    was, now = (_sum(costs.node_groups.get(name, Hourly()) for name in names) for costs in (before, after))
    resized = 0.0
    fewer = {one for finding in findings if finding.rule == FindingRule.MIN_REPLICAS for one in finding.proof.workloads}
    for workload_id in {one for finding in findings for one in finding.proof.workloads}:
        old, new = (costs.workloads.get(workload_id, Hourly()) for costs in (before, after))
        resized += new.load - old.load * (new.number / old.number if old.number and workload_id not in fewer else 1)
    in_cluster = _sum(after.node_groups.values()).load - _sum(before.node_groups.values()).load
    more_load = median([0, now.load - was.load - resized, in_cluster - resized])  # not pods that changed groups
    fall = was.cost - now.cost
    if not (was.load and was.number):
        return fall
    return fall + max(-max(0, fall), int(was.number * more_load / was.load) * was.cost / was.number)


def _realised(findings: Sequence[Finding], before: Costs, after: Costs) -> Iterator[int | None]:
    """Findings that were done together share what their nodes saved more or less than they promised."""
    proofs = [one.proof for one in findings]
    beyond = _on_nodes(findings, before, after) * HOURS_PER_MONTH - sum(proof.on_nodes for proof in proofs)
    weights = [abs(proof.on_nodes) for proof in proofs]
    weights = weights if any(weights) else [one.frees + 1 for one in findings]
    for finding, proof, own in zip(findings, proofs, weights, strict=True):
        listed = proof.on_nodes + beyond * own / sum(weights) if proof.node_groups else 0
        listed += _on_fargate(finding, before, after) * HOURS_PER_MONTH if finding.rule != FindingRule.TRIMS else 0
        promised = finding.saving or finding.frees or -finding.added
        yield round(listed * promised / proof.listed) if proof.listed else None if promised else round(listed)


def _take_off(move: DoneFinding, trim: Finding) -> None:
    """A move is measured until its nodes have gone. What a later trim saves on Fargate is no merit of it."""
    watched = _decode(move.data)
    for workload_id in trim.proof.workloads[:1]:
        was = watched.before.workloads.get(workload_id, Hourly())
        watched.before.workloads[workload_id] = was._replace(cost=was.cost - trim.proof.listed / HOURS_PER_MONTH)
    move.data = msgspec.json.encode(watched).decode()


def _precedence(finding: Finding) -> tuple[bool, int]:
    """Of the findings that one change may have answered."""
    return finding.rule == FindingRule.RESHAPE, -(finding.saving or 0)


class FindingsCheck:
    """One look at a cluster's findings, after its latest snapshot."""

    def __init__(self, cluster: Cluster, stored: bytes) -> None:
        self._cluster, self._at_s = cluster, cluster.history.latest_s
        self._watched = _decode_all(zlib.decompress(stored)) if stored else {}
        self._costs = cache(lambda span: _costs(cluster, span))
        self._done = list(DoneFinding.objects.filter(cluster=cluster))

    def _measure(self, rows: Sequence[DoneFinding]) -> None:
        watched = [_decode(row.data) for row in rows]
        findings, seen_s = [one.finding for one in watched], min(one.seen_s for one in watched)
        before = Costs(
            {k: v for one in watched for k, v in one.before.workloads.items()}, watched[0].before.node_groups
        )
        span = Span.at(self._at_s)
        if any(one.proof.varies for one in findings):
            start_s, end_s = ceil(rows[0].done_s, HOUR), floor(seen_s, HOUR)
            span = Span(start_s, start_s + floor(self._at_s - start_s, DAY))
            earlier_s = max(end_s - (7 if findings[0].kind == "CronJob" else 1) * DAY, self._cluster.hours_from_s)
            unbuilt = Period.objects.filter(cluster=self._cluster, span_s=HOUR, stale=True, start_s__lt=span.end_s)
            if span.end_s <= start_s or end_s <= earlier_s or unbuilt.exists():
                return
            before = self._costs(Span(earlier_s, end_s))
        after = self._costs(span)
        if all(after.workloads.get(one) for finding in findings for one in finding.proof.workloads):
            for row, realised in zip(rows, _realised(findings, before, after), strict=True):
                row.realised = realised

    def _earlier_trims(self, groups: tuple[str, ...]) -> Iterator[tuple[tuple[int, int], int]]:
        """The shares of those since the groups were last rightsized, whose room has let no node go yet."""
        rows = DoneFinding.objects.filter(cluster=self._cluster, done_s__lt=self._at_s).order_by("id")
        there = [(row, one) for row in rows if set(groups).intersection((one := finding_of(row)).proof.node_groups)]
        last_s = max((row.done_s for row, one in there if one.rule == FindingRule.TRIMS), default=0)
        waiting = (one for row, one in there if row.done_s > last_s and not row.realised)
        return ((one.owners[0], one.frees) for one in waiting if one.frees)

    def _new_groups(self, watched: WatchedFinding, before_s: int) -> set[str]:
        """Those that were made since it was last seen open, and not for a finding that was done before `before_s`."""
        earlier = (row for row in self._done if row.done_s < before_s)
        taken = {name for row in earlier for name in finding_of(row).proof.node_groups}
        return self._costs(Span.at(self._at_s)).node_groups.keys() - watched.before.node_groups.keys() - taken

    def _follow(self, finding_id: str, watched: WatchedFinding) -> None:
        finding = watched.finding
        if groups := set(finding.proof.node_groups):
            groups |= self._new_groups(watched, self._at_s)
            finding = replace(finding, proof=replace(finding.proof, node_groups=tuple(sorted(groups))))
            watched = replace(watched, finding=finding)
        earlier = [(row, finding_of(row).proof) for row in self._done if row.measuring]
        sharing = [row for row, proof in earlier if groups.intersection(proof.node_groups)]
        owed = any((row.realised or 0) < (row.predicted or 0) // 2 for row in sharing)
        if finding.rule == FindingRule.RESHAPE and owed and not finding.proof.present:
            return  # the nodes that went are the last step of those
        resized = (row for row, p in earlier if p.workloads == finding.proof.workloads and not p.node_groups)
        for row in (*sharing, *resized):  # from now on, what changes is this one's doing
            row.measuring = row.done_s == self._at_s
        for row, proof in earlier:
            if row.measuring and proof.workloads == finding.proof.workloads and not groups:
                _take_off(row, finding)
        if finding.rule == FindingRule.TRIMS:
            shares = *self._earlier_trims(finding.proof.node_groups), *finding.proof.shares
            watched = replace(watched, finding=replace(finding, proof=replace(finding.proof, shares=shares)))
        predicted = finding.saving if finding.rule.saves else -finding.added
        row = DoneFinding(cluster=self._cluster, finding=finding_id, seen_s=watched.seen_s, done_s=self._at_s)
        row.predicted, row.data = predicted, msgspec.json.encode(watched).decode()
        if not (finding.proof.workloads or groups):  # a charge of its own, which the ledger has ended
            row.realised, row.measuring = predicted, False
        self._done.append(row)

    def update(self, findings: dict[str, Finding], signs: Mapping[str, int]) -> bytes:
        """`findings` are those that are open, by id. Returns what the next look needs."""
        undone = [row for row in self._done if finding_of(row).proof.is_undone(signs)]
        DoneFinding.objects.filter(id__in=[row.id for row in undone]).delete()
        self._done = [row for row in self._done if row.measuring and row not in undone]
        vanished = {key: one for key, one in self._watched.items() if key not in findings}
        taken = set[tuple[str, ...]]()
        for key, one in sorted(vanished.items(), key=lambda pair: _precedence(pair[1].finding)):
            if one.finding.proof.is_seen(signs):
                del self._watched[key]
                if one.finding.proof.gone not in taken or one.finding.frees:  # one change can answer several findings
                    self._follow(key, one)
                taken.add(one.finding.proof.gone)
        measuring = (row for row in self._done if row.measuring)
        for rows in grouped(measuring, lambda r: r.done_s if finding_of(r).proof.node_groups else -id(r)).values():
            if all(finding_of(row).proof.is_present(signs) for row in rows):
                self._measure(rows)
        for row in self._done:
            row.measuring &= self._at_s < row.done_s + MEASURED_FOR_S
            row.save()
        return zlib.compress(msgspec.json.encode(self._still_watched(findings)), 1)

    def _still_watched(self, findings: dict[str, Finding]) -> dict[str, WatchedFinding]:
        """One that has vanished may yet be seen done. While new nodes run beside the old, a reshape stays as it was."""
        now = self._costs(Span.at(self._at_s))
        kept = {key: one for key, one in self._watched.items() if self._at_s < one.seen_s + DAY}
        for key, finding in findings.items():
            if key in kept and finding.rule == FindingRule.RESHAPE and self._new_groups(kept[key], self._at_s + 1):
                continue
            kept.pop(key, None)
            if finding.proof.gone:
                kept[key] = WatchedFinding(
                    replace(finding, evidence=(), changes=(), freed=()), self._at_s, now.around(finding)
                )
        return kept
