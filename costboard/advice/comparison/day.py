"""One day of a cluster, replayed on Fargate and on planned nodes, and put on the terms that were asked about."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from clusters.records import NodeFacts
from costboard.advice.comparison.actual_nodes import ActualNodes
from costboard.advice.comparison.baseline import Today, today
from costboard.advice.comparison.billing import Billing, FargateDay, FargateGroup, FreedNodes, on_terms
from costboard.advice.comparison.commitments import summed, times
from costboard.advice.comparison.demand import Demand, groups_of
from costboard.advice.comparison.history import DayHistory, LedgerSpan, Place
from costboard.advice.comparison.inputs import place_of
from costboard.advice.comparison.moves import MoveCosts
from costboard.advice.comparison.node_groups import CHOOSES_TYPES, NodeGroups
from costboard.advice.comparison.planned_day import PlannedDay, Split, sizes_of, split_id
from costboard.advice.comparison.planned_nodes import NodeDay, PlannedNodes
from costboard.advice.comparison.prices import ComparisonPrices
from costboard.advice.comparison.result import (
    BASELINE,
    EC2,
    FARGATE,
    REPACKED,
    CostWithOverhead,
    Listed,
    Moves,
    NodeChange,
    PartKey,
    PodCosts,
    Replay,
    Shift,
    Sizing,
    TypicalNodeGroup,
    WorkloadPart,
    bundle_id,
    total,
)
from costboard.advice.plan_options import Choices
from costboard.advice.planning.offers import Mask
from costboard.advice.purchase_options import CURRENT
from costboard.base.clock import HOUR
from costboard.base.grouping import grouped
from costboard.base.money import apportion, divide
from costboard.base.warnings import GET_PRICES, AdminFix, CostWarning, WarningCode
from pricing.items import AUTO_MODE

_NO_DAEMONSETS = (
    "No DaemonSet was seen, so planned nodes keep no room for aws-node, kube-proxy or any agent, and EC2 is "
    "a little understated."
)
_NO_SPOT_PRICE = "The spot nodes have no price, so what their pods would cost on EC2 is unknown. Sync or import prices."


class Day:
    def __init__(
        self,
        history: DayHistory,
        ledger: LedgerSpan,
        prices: ComparisonPrices,
        choices: Choices,
        autoscaled: Collection[Place] = (),
    ) -> None:
        """`autoscaled` is for a typical week."""
        self._autoscaled = autoscaled
        self._span, self._ledger, self._prices = history.span, ledger, prices
        self.runs = len(history.pods)
        self.node_changes: dict[int, list[NodeChange]] = defaultdict(list)  # as in a `Replay`, once it is replayed
        self._fixed_groups, self._fixed_workloads = list(history.fixed_groups), sorted(history.fixed_workloads)
        self._fixed_use = summed(ActualNodes(history._replace(nodes=history.fixed_nodes), prices, choices.plan).uses)
        self._billing = Billing(prices, history.span, history.prices_s, ledger.drawing, self._fixed_use)
        self._meter, self._sizes = self._billing.meter, history.sizes
        self._nodes_run = nodes_run = ActualNodes(history, prices, choices.plan)
        self._options = nodes_run.like_actual(choices.plan)
        self._groups = groups = groups_of(history, nodes_run, choices.sidecar)
        self._demand = demand = Demand(history.span, groups)
        self._pods = ~demand.daemonset
        spot = np.array([prices.plans_spot(group.spot) for group in groups], bool) & self._billing.nodes_known
        auto_mode = np.array([nodes_run.plans_auto_mode(group.pool) for group in groups], bool)
        kinds = sorted(zip(spot[self._pods].tolist(), auto_mode[self._pods].tolist(), strict=True))
        self._fleets: list[PlannedNodes] = []
        for on_spot, on_auto_mode in dict.fromkeys([(False, nodes_run.plans_auto_mode(None)), *kinds]):
            members = self._pods & (spot == on_spot) & (auto_mode == on_auto_mode)
            market = nodes_run.tagged(on_spot, on_auto_mode, self._meter.lean)
            fleet = PlannedNodes(demand, members, market, self._options)
            if on_spot and prices.terms.purchase == CURRENT and not nodes_run.spot_is_priced:
                fleet.unplaced |= dict.fromkeys(np.flatnonzero(members).tolist(), _NO_SPOT_PRICE)
            self._fleets.append(fleet)
        self._offered = bool(prices.on_demand(history.prices_s).offers)
        # A workload moves as a whole, so one reason holds back all of its pods.
        held_back = {group.workload_id for group in groups if group.fit.reasons}
        self._movable: Mask = np.array([g.on_fargate or g.workload_id not in held_back for g in groups], bool)
        self._movable &= self._pods
        self._members: dict[PartKey, list[int]] = defaultdict(list)
        for g in np.flatnonzero(self._pods).tolist():
            self._members[groups[g].part].append(g)
        self._fargate_groups = [
            FargateGroup(group.part, group.requests, group.fit, seconds, movable)
            for group, seconds, movable in zip(
                groups, demand.seconds.sum(axis=1).tolist(), self._movable.tolist(), strict=True
            )
        ]
        self._fargate = FargateDay(self._fargate_groups, demand.billed_seconds, history.sizes, self._billing)

    @property
    def keys(self) -> Collection[PartKey]:
        return self._members.keys()

    def _split(self, on_fargate: Mask) -> Split:
        on_nodes, groups = self._pods & ~on_fargate, np.flatnonzero(on_fargate).tolist()
        nodes = NodeDay(self._demand, self._fleets, on_nodes, self._options.min_nodes if on_nodes.any() else 0).costs()
        side, _ = self._billing.side(self._fargate, groups, nodes)
        return Split(groups, nodes, side)

    def split(self, workload_ids: Collection[int]) -> Split:
        return self._split(self._movable & np.array([g.workload_id in workload_ids for g in self._groups], bool))

    def replay(self, bundles: Iterable[Collection[PartKey]]) -> PlannedDay:
        """`bundles` are the sets of this day's parts whose moving alone is to be priced."""
        nodes_run, demand = self._nodes_run, self._demand
        daemonsets = sorted({group.workload_id for group in self._groups if group.planned.daemonset})
        disks = nodes_run.disks_by_place, nodes_run.disks_by_hour
        ledger, is_learned = self._ledger, bool(self._prices.agreements.learned_id)
        ledger = on_terms(ledger, self._span, nodes_run, self._meter) if is_learned or self._span.typical else ledger
        actual, listed = (today(spent, set(daemonsets), *disks) for spent in (ledger.spent, ledger.listed))
        actual.side.types = nodes_run.types
        if actual.side.total is not None and listed.side.total is not None:
            saving = actual.side.total - listed.side.total
            actual.side.listed = Listed(listed.side.fargate, listed.side.nodes, nodes_run.spot_discount, saving)
        nodes = NodeDay(demand, self._fleets, self._pods, self._options.min_nodes)
        ec2, discounts = self._billing.side(self._fargate, [], all_nodes := nodes.costs())
        repacked, fargate = self._split(self._pods & demand.on_fargate), self._split(self._movable)
        # These two splits come free. On EC2 alone there are nodes even when there are no pods, so it goes first.
        splits = {split_id(()): Split([], all_nodes, replace(ec2))}
        splits[split_id({self._groups[g].workload_id for g in fargate.on_fargate})] = fargate
        planned = self._planned(nodes, discounts, fargate)
        parts = (
            self._part(key, total(map(planned.__getitem__, gs)), actual, listed) for key, gs in self._members.items()
        )
        ec2.unshared = 0 if len(nodes.unplaced) < self._pods.sum() else ec2.nodes
        notes = [note for fleet in self._fleets for note in fleet.notes.values()]
        moves, freed = self._moves(bundles, listed)
        replay = Replay(
            self._span.start_s,
            self._span.end_s,
            {BASELINE: actual.side, EC2: ec2, REPACKED: repacked.side, FARGATE: fargate.side},
            self._fargate.priced(parts, fargate.side),
            daemonsets,
            moves,
            nodes_run.disks_by_hour.total(),
            actual.control_plane,
            nodes_run.spot_discount,
            self._unknowns(),
            list(dict.fromkeys(notes if daemonsets else [*notes, _NO_DAEMONSETS])),
            run_rate=self._span.run_rate,
            typical=self._span.typical,
            held=self._meter.held(self._prices.region),
            discounted=self._meter.applies,
            learned=is_learned,
            assets=actual.assets,
            unrated=sorted(self._billing.unrated),
            fixed_groups=self._fixed_groups,
            fixed_workloads=self._fixed_workloads,
        )
        groups, billed_s = self._fargate_groups, demand.billed_seconds
        sizes = sizes_of(groups, self._sizes)
        return PlannedDay(replay, sizes, groups, billed_s, self._fixed_use, fargate.nodes, freed, splits)

    @cached_property
    def _home(self) -> NodeFacts | None:
        """A node of the ordinary group and type that the cluster has most of, where a pod from Fargate would land."""
        actual, hours = self._nodes_run, Counter[tuple[str, str]]()
        ordinary = [n for n, pool in enumerate(actual.pool_of) if actual.pools[pool].ordinary]
        for n in ordinary:
            hours[actual.facts[n].node_group, actual.facts[n].instance_type] += int(actual.seconds[n].sum())
        return max(
            (actual.facts[n] for n in ordinary), key=lambda n: hours[n.node_group, n.instance_type], default=None
        )

    @cached_property
    def _mover(self) -> MoveCosts:
        fleets, home, coming = self._fleets[:1], self._home, self._pods & self._demand.on_fargate
        if home and coming.any() and self._prices.node_on_demand(home, self._billing.prices_s):
            market = self._nodes_run.tagged(False, home.manager == AUTO_MODE, self._meter.lean)
            options = dataclasses.replace(self._options, named_types=(home.instance_type,))
            fleets = [PlannedNodes(self._demand, coming, market, options), *fleets]
        return MoveCosts(self._demand, self._nodes_run, fleets, self._options)

    def node_groups(self) -> list[TypicalNodeGroup]:
        return list(NodeGroups(self._mover, self._billing, self._options).each(self._autoscaled))

    def _going(self, gone: Sequence[int]) -> Iterator[NodeChange]:
        actual = self._nodes_run
        for kind, own in grouped(gone, lambda n: (actual.facts[n].node_group, actual.facts[n].instance_type)).items():
            if number := int(np.ceil(actual.seconds[own].sum(axis=0).max() / HOUR)):
                yield NodeChange(*kind, -number)

    def _beside(self, shares: dict[int, CostWithOverhead], staying: int) -> dict[int, CostWithOverhead]:
        """Nodes that would stay in "All on Fargate" are for the pods that cannot move, so those bear their idle."""
        held, movable = [g for g in shares if not self._movable[g]], [g for g in shares if self._movable[g]]
        owed = min(staying - sum(shares[g].total for g in held), sum(shares[g].idle for g in movable))
        if held and owed > 0:
            for groups, amount, weights in (
                (movable, -owed, [shares[g].idle for g in movable]),
                (held, owed, [shares[g].total + 1 for g in held]),
            ):
                for g, part in zip(groups, apportion(amount, weights), strict=True):
                    shares[g] = shares[g]._replace(idle=shares[g].idle + part)
        return shares

    def _planned(self, nodes: NodeDay, discounts: Sequence[int], on_fargate: Split) -> list[PodCosts]:
        """By group: its part of "All on EC2"."""
        shares = self._beside(nodes.shares(discounts), on_fargate.side.nodes)
        listed_shares = self._beside(nodes.shares(), int(on_fargate.nodes.hourly.sum()))
        found = []
        for g, group in enumerate(self._groups):
            seconds = self._fargate_groups[g].seconds
            a = PodCosts(
                seconds,
                fargate_seconds=seconds if group.on_fargate else 0,
                spot_seconds=seconds if group.spot else 0,
                blind_seconds=seconds if group.blind else 0,
                planned_spot_seconds=seconds if self._prices.plans_spot(group.spot) else 0,
            )
            share = shares.get(g) if self._billing.nodes_known and g not in nodes.unplaced else None
            if not self._movable[g]:
                a = a._replace(ec2_only=share)
            elif self._fargate.unpriced[g] or not self._billing.fargate_known:
                a = a._replace(ec2=share)
            else:
                a = a._replace(ec2=share, listed_ec2=listed_shares.get(g, CostWithOverhead()).total)
            found.append(a)
        return found

    def _part(self, key: PartKey, planned: PodCosts, actual: Today, listed: Today) -> WorkloadPart:
        """Its size and cost on Fargate are left to `FargateDay`."""
        members = self._members[key]
        running = self._fargate.cost([g for g in members if self._groups[g].on_fargate])
        paid, paid_listed = actual.on_fargate[key], listed.on_fargate[key]
        amounts = planned._replace(
            now=actual.shares.get(key, CostWithOverhead()),
            now_on_fargate=paid,
            finished=None if running is None else divide((paid_listed - running) * paid, max(1, paid_listed)),
        )
        return WorkloadPart(key, amounts, Sizing(None, (), ()), self._span.end_s)

    def _moves(
        self, bundles: Iterable[Collection[PartKey]], listed: Today
    ) -> tuple[dict[int, Moves], dict[int, FreedNodes]]:
        """A move of its own changes no terms, so it is priced only where nodes are bought as today's are."""
        if self._prices.terms.purchase != CURRENT:
            return {bundle_id(bundle): Moves(None, None) for bundle in bundles}, {}
        moves, freed = {}, {}
        for key, bundle in {bundle_id(one): one for one in bundles}.items():  # a team may be one workload
            groups = sorted(g for part in bundle for g in self._members[part])
            leaving = [g for g in groups if self._movable[g] and not self._groups[g].on_fargate]
            coming = [g for g in groups if self._groups[g].on_fargate]
            to_fargate = None if leaving else Shift()
            if leaving and (gone := self._mover.freed(leaving)) is not None:
                change = times(summed(self._nodes_run.uses[n] for n in gone), -1)
                freed[key] = FreedNodes(leaving, sum(self._nodes_run.costs[n] for n in gone), change)
                to_fargate, self.node_changes[key] = self._fargate.move(freed[key]), list(self._going(gone))
            paid = sum(listed.on_fargate[part] for part in bundle)
            moves[key] = Moves(to_fargate, self._to_ec2(key, coming, paid) if coming else Shift())
        return moves, freed

    def _to_ec2(self, key: int, coming: list[int], paid: int) -> Shift | None:
        home = self._home
        follows_load = home and (home.manager in CHOOSES_TYPES or place_of(home) in self._autoscaled)
        is_fixed = self._span.typical and not follows_load
        offered = self._mover.added(coming, all_the_time=is_fixed)
        if (running := self._fargate.cost(coming)) is None or (nodes := next(offered, None)) is None:
            return None
        if is_fixed and nodes.cost >= running:  # a new group, of a type that suits the pods, may still be worth it
            nodes = next((one for one in offered if one.cost < running), nodes)
        # The hours of finished pods are not kept, so they are taken to be those of all that was on Fargate.
        billed = {item: amounts for item, amounts in self._meter.baseline.items() if item in self._fargate.items}
        finished = times(billed, (running - paid) / max(1, sum(amounts.sum() for amounts in billed.values())))
        node_cost, node_use, types = nodes
        groups = {home.instance_type: home.node_group} if home else {}
        self.node_changes[key] += (NodeChange(groups.get(name, ""), name, number) for name, number in types.items())
        changes = [self._meter.zoned(node_use), times(self._fargate.use(coming), -1), finished]
        return self._billing.shift(node_cost, paid, changes)

    def _unknowns(self) -> list[CostWarning | str]:
        if not (region := self._prices.region):
            fix = AdminFix("upload a snapshot with its region", at_terminal="Give a snapshot its `--region`.")
            message = "The cluster's region is not known, so nothing has a price."
            return [CostWarning(WarningCode.NO_PRICE, message, fix)]
        reasons = (why for fleet in self._fleets for why in (*fleet.unplaced.values(), fleet.trouble))
        found: list[CostWarning | str] = list(filter(None, reasons))
        if not self._offered:
            message = f"No instance type has a price in {region}, so EC2 is unknown."
            found = [CostWarning(WarningCode.NO_PRICE, message, GET_PRICES)]
        if (self._fargate.unpriced & self._movable).any():
            message = f"Fargate's rates in {region} are not all known."
            found.append(CostWarning(WarningCode.NO_PRICE, message, GET_PRICES))
        return list(dict.fromkeys([*self._billing.unknowns, *found]))
