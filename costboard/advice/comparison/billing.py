"""What a day's planned nodes and Fargate pods cost on the terms that were asked about. Nothing here plans nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE
from costboard.advice.comparison.actual_nodes import ActualNodes
from costboard.advice.comparison.commitments import CommitmentPricer, SettledUsage, Use, summed
from costboard.advice.comparison.history import Drawing, LedgerSpan, LineTotals, Place, PodRequests, Span, Spent
from costboard.advice.comparison.planned_nodes import NodeCosts
from costboard.advice.comparison.prices import ComparisonPrices
from costboard.advice.comparison.result import Exposed, Listed, PartKey, Shift, Side, Sizing, WorkloadPart
from costboard.advice.fargate_fit import FargateFit
from costboard.advice.planning.offers import Floats, Ints, Mask
from costboard.advice.purchase_options import CURRENT, PLANS
from costboard.base.clock import HOUR
from costboard.base.money import apportion, divide
from costboard.base.warnings import GET_RATES, GET_SPOT, CostWarning, WarningCode
from costboard.ledger.calc.columns import ASSET_PARTS, RowType
from pricing.commitments.agreements import is_coverable
from pricing.fargate import FargateRates, Size
from pricing.items import FARGATE_ITEMS, NAMED_ITEMS, SPOT, Item


class Billing:
    def __init__(self, prices: ComparisonPrices, span: Span, prices_s: int, drawing: Drawing, fixed: Use) -> None:
        self.prices, self._span, self.prices_s = prices, span, prices_s
        self.meter = CommitmentPricer(prices.agreements, span, prices_s, drawing, fixed)
        self.unrated: set[str] = set()  # planned, and left at on-demand prices for want of a rate
        terms, rated = prices.terms, [True] * 3
        if terms.new_plan:
            self.meter.set_apart()
            rated = [prices.new_plan(item, prices_s) is not None for item in prices.coverable(prices_s)]
        # With no rates at all, a side at on-demand prices would lose to the other on terms alone.
        self.fargate_known = all(rated[:2])
        self.nodes_known = bool(prices.spot(prices_s)) if terms.purchase == SPOT else any(rated[2:])
        self.fargate_rates = [prices.fargate(at_s) for at_s in span.price_times_s(prices_s)]  # by hour

    @property
    def unknowns(self) -> list[CostWarning]:
        purchase, region = self.prices.terms.purchase, self.prices.region
        if purchase == SPOT and not self.nodes_known:
            message = f"No spot price is known in {region}, so EC2 on spot is unknown."
            return [CostWarning(WarningCode.NO_SPOT_PRICE, message, GET_SPOT)]
        sides = (side for side, known in (("Fargate", self.fargate_known), ("EC2", self.nodes_known)) if not known)
        messages = (f"No {PLANS[purchase]} rate is known for {side} in {region}." for side in sides)
        return [CostWarning(WarningCode.NO_PLAN_RATE, message, GET_RATES) for message in messages]

    def _settle(self, use: Use) -> SettledUsage:
        terms = self.prices.terms
        self.unrated |= self.meter.unrated(use)
        for item in (item for item in use if is_coverable(item) and item.name not in NAMED_ITEMS and self.nodes_known):
            if terms.purchase == SPOT or (terms.new_plan and not self.prices.new_plan(item, self.prices_s)):
                self.unrated.add(item.name)
        return self.meter.settle(use)

    def _exposed(self, use: Use, settled: SettledUsage) -> dict[int, list[Exposed]]:
        """By hour: what the commitments that are held leave to a new plan, the largest discount first."""
        rates = {item: self.prices.new_plan(item, self.prices_s) for item in use if is_coverable(item)}
        found: dict[int, list[Exposed]] = {}
        for rate, item in sorted((rate, item) for item, rate in rates.items() if rate):
            for hour_s, nano in zip(self._span.hours_s, (use[item] * settled.uncovered[item]).tolist(), strict=True):
                if (planned := round(nano * rate)) > 0:
                    found.setdefault(hour_s, []).append(Exposed(round(nano), planned, item.name in NAMED_ITEMS))
        return found

    def side(self, fargate: "FargateDay", on_fargate: Sequence[int], nodes: NodeCosts) -> tuple[Side, list[int]]:
        """With what commitments and discounts take off each pool of its nodes."""
        meter, pods = self.meter, fargate.costs[on_fargate].sum(axis=0)
        side = Side(int(pods.sum()), int(nodes.hourly.sum()), types=nodes.types)
        side.known = nodes.known and not fargate.unpriced[on_fargate].any()
        side.known &= (self.fargate_known or not side.fargate) and (self.nodes_known or not side.nodes)
        listed, hourly, by_pool = Listed(side.fargate, side.nodes, nodes.spot_discount), nodes.hourly + pods, []
        if meter.applies or self.prices.terms.purchase != CURRENT:
            uses = [fargate.use(on_fargate), *map(meter.zoned, nodes.uses)]
            settled = self._settle(use := summed(uses))
            discounts, stranded = np.array([meter.discount(one, settled) for one in uses]), meter.stranded(settled)
            off_fargate, *by_pool = discounts.sum(axis=1).tolist()
            side.fargate, side.nodes = side.fargate - off_fargate, side.nodes - sum(by_pool)
            side.stranded, side.elsewhere = int(stranded.sum()), meter.elsewhere(settled)
            side.exposed = self._exposed(use, settled)
            hourly = hourly - discounts.sum(axis=0) + stranded
            listed = listed._replace(commitments=side.stranded - int(discounts.sum()))
        side.hourly = dict(zip(self._span.hours_s, hourly.tolist(), strict=True))
        side.listed = listed if side.known else None
        return side, by_pool

    def shift(self, added: int, saved: int, changes: Iterable[Use]) -> Shift:
        return Shift(added, saved, *self.meter.shift(summed(changes))) if self.meter.applies else Shift(added, saved)


def on_terms(ledger: LedgerSpan, span: Span, nodes: ActualNodes, meter: CommitmentPricer) -> LedgerSpan:
    """On the terms that plans get, where the ledger has others. A billed `ledger.spent` splits what has no price."""
    places = [(node.node_group, node.capacity_type) for node in nodes.facts]
    uses: dict[Place, Use] = {("", FARGATE): {i: use for i, use in meter.baseline.items() if i.name in FARGATE_ITEMS}}
    for place, use in zip(places, nodes.uses, strict=True):
        uses[place] = summed([uses.get(place, {}), use])

    def place_of(line: LineTotals) -> Place | None:
        if line.type == RowType.OVERHEAD or line.part in ASSET_PARTS:
            return None
        return ("", FARGATE) if line.capacity_type == FARGATE else (line.node_group, line.capacity_type)

    unpriced = {place_of(line) for line in ledger.listed.lines if line.unpriced_seconds}
    by_bill = unpriced.intersection(places) - {places[n] for n in nodes.unpriced}
    lines = [line for line in ledger.listed.lines if place_of(line) not in by_bill]
    lines += [line for line in ledger.spent.lines if place_of(line) in by_bill]
    before: Counter[Place | None] = Counter()
    for line in lines:
        before[place_of(line)] += line.own

    def scaled(by_hour: Mapping[Place, Floats]) -> Spent:
        parts = {at: by_hour[at].sum() / whole for at, whole in before.items() if at in by_hour and at and whole}
        each = ((line, parts.get(place_of(line) or ("", ""), 1)) for line in lines)
        hourly = np.rint(sum(by_hour.values())).astype(int).tolist()
        return Spent(
            [line._replace(own=round(line.own * part), moved=round(line.moved * part)) for line, part in each],
            dict(zip(span.hours_s, hourly, strict=True)),
        )

    settled, nothing = meter.settle(summed(uses.values())), np.zeros(len(span.hours_s))
    listed = {place: sum(use.values(), nothing) for place, use in uses.items()}
    net = {place: listed[place] - meter.discount(use, settled) for place, use in uses.items()}
    return ledger._replace(spent=scaled(net), listed=scaled(listed))


class FargateGroup(NamedTuple):
    """A `DayPodGroup`, as far as Fargate cares."""

    part: PartKey
    requests: PodRequests | None  # None if its pods ran there, and so have their size
    fit: FargateFit  # by that day's usage alone
    seconds: int
    movable: bool


class FreedNodes(NamedTuple):
    """Those of today's nodes that could go if some groups moved to Fargate."""

    groups: list[int]
    cost: int
    change: Use


def _at_size(fit: FargateFit, size: Size | None) -> FargateFit:
    if not (size and fit.size) or size == fit.size:
        return fit
    told = f"It was measured using more at times, and Fargate caps a pod at its size, so it is billed as {size}."
    return fit._replace(size=size, steps=(fit.steps[0], told))


def _hourly(fit: FargateFit, rates: FargateRates | None) -> tuple[int, int, int, int]:
    """The whole, and the parts of it that are rounding, CPU and storage."""
    if not (rates and fit.size and (cost := fit.cost(rates))):
        return -1, 0, 0, 0
    cpu_nano, *_ = rates.hourly(fit.size.cpu_millicores, 0)
    return cost.hourly_nano, cost.rounding_nano, cpu_nano, cost.storage_nano


class FargateDay:
    """Groups are known by their place in `groups`. Each has the size that it needs at its peak in the window."""

    def __init__(
        self, groups: Sequence[FargateGroup], billed_s: Ints, sizes: Mapping[PodRequests, Size | None], billing: Billing
    ) -> None:
        self._groups, self._billing = groups, billing
        self._fits = [_at_size(group.fit, sizes.get(group.requests) if group.requests else None) for group in groups]
        table = cache(lambda rates: np.array([_hourly(fit, rates) for fit in self._fits], np.int64).reshape(-1, 4))
        hourly = np.stack([table(rates) for rates in billing.fargate_rates], axis=1)
        billed_s = billed_s.reshape(hourly.shape[:2]).astype(np.int64)  # an empty array is stored without either
        self.unpriced: Mask = np.asarray(((hourly[:, :, 0] < 0) & (billed_s > 0)).any(axis=1))
        self._amounts = (np.maximum(hourly, 0) * billed_s[:, :, None] + HOUR // 2) // HOUR
        self.costs: Ints = self._amounts[:, :, 0]  # by group and hour
        self.items = [Item(billing.prices.region, name) for name in FARGATE_ITEMS]

    def cost(self, groups: Sequence[int]) -> int | None:
        return None if self.unpriced[groups].any() else int(self.costs[groups].sum())

    def use(self, groups: Sequence[int]) -> Use:
        whole, _, cpu, storage = self._amounts[groups].sum(axis=0).T.astype(float)
        parts = zip(self.items, (cpu, whole - cpu - storage, storage), strict=True)
        return {item: amounts for item, amounts in parts if amounts.any()}

    def move(self, freed: FreedNodes) -> Shift | None:
        if (added := self.cost(freed.groups)) is None:
            return None
        return self._billing.shift(added, freed.cost, [self.use(freed.groups), freed.change])

    def priced(self, parts: Iterable[WorkloadPart], all_on_fargate: Side) -> list[WorkloadPart]:
        """Each with its Fargate size, and its share of what Fargate costs in "All on Fargate"."""
        groups, unpriced = self._groups, (self.unpriced | (not self._billing.fargate_known)).tolist()
        listed = np.where([group.movable for group in groups], self.costs.sum(axis=1), 0).tolist()
        costs, rounding = apportion(all_on_fargate.fargate, listed), self._amounts[:, :, 1].sum(axis=1).tolist()
        leaving = [nano if group.requests else 0 for group, nano in zip(groups, listed, strict=True)]
        stranded = apportion(max(0, all_on_fargate.stranded) if any(leaving) else 0, leaving)
        members = defaultdict(list)
        for g, group in enumerate(groups):
            members[group.part].append(g)

        def priced(part: WorkloadPart) -> WorkloadPart:
            own = members[part.key]
            moving = [g for g in own if groups[g].movable]
            known = [g for g in moving if not unpriced[g]]
            amounts = part.amounts._replace(
                fargate=sum(costs[g] for g in known),
                rounding=sum(divide(rounding[g] * costs[g], max(1, listed[g])) for g in known),
                listed_fargate=sum(listed[g] for g in known),
                stranded=sum(stranded[g] for g in known),
            )
            if known != moving:
                amounts = amounts._replace(fargate=None, rounding=None)
            main = self._fits[max(own, key=lambda g: groups[g].seconds)]
            reasons = tuple(dict.fromkeys(reason for g in own for reason in self._fits[g].reasons))
            varied = len({self._fits[g].size for g in own}) > 1
            return WorkloadPart(part.key, amounts, Sizing(main.size, main.steps, reasons), part.last_s, varied)

        return list(map(priced, parts))
