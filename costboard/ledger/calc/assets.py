"""What an hour of volumes and load balancers costs, and whose cost that is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from clusters.asset_records import BalancerFacts, VolumeFacts
from clusters.history.run_times import Run
from clusters.kube.load_balancers import ALB
from clusters.kube.selectors import Party, Selected, Selector
from clusters.kube.volumes import EBS, ON_THE_NODE
from clusters.records import PodFacts
from costboard.base.clock import MINUTE
from costboard.base.money import apportion
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.charges import BilledUnits, balancer_charge, volume_charge
from costboard.ledger.calc.columns import BALANCER, VOLUME
from costboard.ledger.calc.meter import Meter, prorate

# A restart leaves a volume unmounted for a moment, which is not worth a row of its own.
BRIEF_S = 5 * MINUTE
_FINE = 10**9
_PRICED_BY = attrgetter("type", "gib", "iops", "mibps", "region", "zone", "zone_id", "assumed", "unread")  # a volume

Span = tuple[int, int]
Spans = dict[Party, set[Span]]  # when each party's pods ran


class AssetRuns(NamedTuple):
    volumes: Sequence[Run[VolumeFacts]] = ()
    balancers: Sequence[Run[BalancerFacts]] = ()
    selected: Mapping[Selector, Selected] = {}  # for every selector of those load balancers


class AssetTime(Struct, frozen=True, gc=False):
    party: Party | None  # None: the cluster
    weight: int  # in nanoseconds, which add up to the asset's time
    in_use: bool  # or the party is the claim, or the object that the load balancer was made for

    @property
    def seconds(self) -> int:
        return -(-self.weight // _FINE)


class AssetHour(Struct, frozen=True, gc=False):
    run: Run[Any]
    part: str  # `VOLUME` or `BALANCER`
    seconds: int
    billed: list[BilledUnits] | None  # None if it is unpriced
    amounts: list[int]  # for each of `billed`
    time_shares: list[AssetTime]
    from_bill: bool = False
    estimated: bool = False

    @property
    def cost(self) -> int:
        return sum(self.amounts)

    @property
    def shares(self) -> list[tuple[AssetTime, int]]:
        if len(self.time_shares) == 1:
            return [(self.time_shares[0], self.cost)]
        amounts = apportion(self.cost, [time_share.weight for time_share in self.time_shares])
        return list(zip(self.time_shares, amounts, strict=True))


class UnknownVolume(NamedTuple):
    """A claim that a pod mounts, and that no known volume is bound to."""

    party: Party
    claim: str
    seconds: int


def _length_s(span: Span) -> int:
    start_s, end_s = span
    return end_s - start_s


def _covered_s(spans: set[Span], within: Span) -> int:
    covered_s, (reached_s, until_s) = 0, within
    if within in spans:
        return until_s - reached_s
    for start_s, end_s in sorted(spans):
        if (end_s := min(end_s, until_s)) > (start_s := max(start_s, reached_s)):
            covered_s, reached_s = covered_s + end_s - start_s, end_s
    return covered_s


def time_shares(span: Span, users: Spans, holders: Sequence[Party | None]) -> list[AssetTime]:
    """Workloads share the time in use by how long each ran, however many pods they have. Holders get the rest."""
    seconds = _length_s(span)
    if len(users) == 1 and span in next(iter(users.values())):  # the usual case, for each of thousands of volumes
        return [AssetTime(party, seconds * _FINE, True) for party in users if seconds]
    used_s = _covered_s(set().union(*users.values()), span)
    unused_s = 0 if used_s and seconds - used_s < BRIEF_S else seconds - used_s
    by_workload: dict[int, list[Party]] = defaultdict(list)
    for workload_id, label_set_id in sorted(users):
        by_workload[workload_id].append((workload_id, label_set_id))
    ran_s = [_covered_s(set().union(*map(users.__getitem__, parties)), span) for parties in by_workload.values()]
    found = []
    for parties, whole in zip(by_workload.values(), apportion((seconds - unused_s) * _FINE, ran_s), strict=True):
        parts = apportion(whole, [_covered_s(users[party], span) for party in parties])
        found += [AssetTime(party, part, True) for party, part in zip(parties, parts, strict=True)]
    rest = apportion(unused_s * _FINE, [1] * len(holders))
    found += [AssetTime(holder, part, False) for holder, part in zip(holders, rest, strict=True)]
    return [time_share for time_share in found if time_share.weight]


class Users:
    """Which pods mounted each claim, and which stood behind each selector."""

    def __init__(self, pods: Iterable[Run[PodFacts]], selected: Mapping[Selector, Selected], within: Span) -> None:
        self._selected = selected
        from_s, to_s = within
        self.of_claim: dict[str, Spans] = defaultdict(lambda: defaultdict(set))
        self._pods: dict[Party, list[tuple[PodFacts, Span]]] = defaultdict(list)
        wanted = frozenset[Party]().union(*(found.parties for found in selected.values()))
        for pod in pods:
            facts = pod.facts
            party = facts.workload_id, facts.label_set_id
            if facts.claims or party in wanted:
                # A finished pod that Fargate still bills serves nothing.
                start_s, end_s = span = max(pod.start_s, from_s), min(pod.end_s or to_s, pod.finished_s or to_s, to_s)
                if end_s > start_s:
                    self._pods[party].append((facts, span))
                    for claim in facts.claims.split():
                        self.of_claim[claim][party].add(span)

    def mounting(self, volume: VolumeFacts) -> Spans:
        """A released volume still names its claim, which may have been made again for another."""
        spans: Spans = defaultdict(set)
        for claim in volume.claims if volume.holders else ():
            for party, ran in self.of_claim.get(claim, {}).items():
                spans[party] |= ran
        return spans

    def behind(self, balancer: BalancerFacts) -> Spans:
        spans: Spans = defaultdict(set)
        for found in map(self._selected.__getitem__, selectors_of(balancer)):
            takes_all = not (found.name_parts or found.per_run)
            for party in found.parties:
                pods = self._pods.get(party, ())
                spans[party].update(span for pod, span in pods if takes_all or found.takes(pod))
        return spans


def selectors_of(balancer: BalancerFacts) -> set[Selector]:
    return {(front.namespace, selector) for front in balancer.fronts for selector in front.selectors if selector}


def _asset_hour(
    run: Run[Any], part: str, span: Span, billed: list[BilledUnits] | None, held: list[AssetTime]
) -> AssetHour:
    return AssetHour(run, part, _length_s(span), billed, [prorate(one.hourly, *span) for one in billed or ()], held)


def _spans(runs: Sequence[Run[Any]], within: Span) -> list[tuple[Run[Any], Span]]:
    from_s, to_s = within
    spans = [(max(r.start_s, from_s), to_s if r.end_s is None else min(r.end_s, to_s)) for r in runs]
    return [(run, span) for run, span in zip(runs, spans, strict=True) if span[1] > span[0]]


def _unknown(users: Users, known: Collection[str], within: Span, meter: Meter) -> list[UnknownVolume]:
    found = [
        UnknownVolume(party, claim, _covered_s(spans, within))
        for claim in sorted(users.of_claim.keys() - known)
        for party, spans in users.of_claim[claim].items()
    ]
    for one in found:  # by namespace, since every hour keeps its warnings
        meter.warn(WarningCode.UNKNOWN_VOLUME, one.claim.partition("/")[0], one.seconds)
    return found


def _charge(meter: Meter, facts: VolumeFacts | BalancerFacts, seconds: int) -> list[BilledUnits] | None:
    if facts.unread:
        meter.warn(WarningCode.UNREAD_ASSET, "volumes" if isinstance(facts, VolumeFacts) else "load balancers", seconds)
        return None
    if isinstance(facts, VolumeFacts):
        return volume_charge(meter, facts, seconds)
    if facts.assumed:  # a target group is an ALB's or an NLB's, and those cost the same
        meter.warn(WarningCode.ASSUMED_BALANCER, facts.fronts[0].namespace, seconds)
        facts = facts._replace(type=ALB)
    return balancer_charge(meter, facts, seconds)


def price_assets(
    assets: AssetRuns, pods: Sequence[Run[PodFacts]], within: Span, meter: Meter, edge_nodes: Mapping[str, str] = {}
) -> tuple[list[AssetHour], list[UnknownVolume]]:
    """`edge_nodes` has the location of each node that is in a Local Zone or the like."""
    at_edge: dict[Party | None, str] = {
        (pod.facts.workload_id, pod.facts.label_set_id): edge_nodes[pod.facts.node_name]
        for pod in (pods if edge_nodes else ())
        if pod.facts.node_name in edge_nodes
    }
    users, priced = Users(pods, assets.selected, within), []
    for run, span in _spans(assets.volumes, within):
        volume: VolumeFacts = run.facts
        if volume.driver == EBS:
            held = time_shares(span, users.mounting(volume), volume.holders or [None])
            charge = meter.charge(_charge, volume, _PRICED_BY(volume), _length_s(span))
            priced.append(_asset_hour(run, VOLUME, span, charge, held))
        elif volume.driver != ON_THE_NODE:
            meter.warn(WarningCode.OTHER_VOLUME, volume.driver, 0)
    for run, span in _spans(assets.balancers, within):
        held = time_shares(span, users.behind(run.facts), run.facts.holders)
        locations = {at_edge[one.party] for one in held if one.party in at_edge}
        for location in locations:
            meter.warn(WarningCode.EDGE_BALANCER, location, _length_s(span))
        hour = _asset_hour(run, BALANCER, span, _charge(meter, run.facts, _length_s(span)), held)
        priced.append(replace(hour, estimated=bool(locations)))
    return priced, _unknown(users, {claim for run in assets.volumes for claim in run.facts.claims}, within, meter)
