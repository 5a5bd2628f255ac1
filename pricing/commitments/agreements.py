"""All commitments and discounts together: what they make an hour of usage cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from costboard.base.clock import HOUR
from pricing.book import PriceBook
from pricing.commitments.commitment import (
    COMPUTE,
    EC2_INSTANCE,
    MILLION,
    Commitment,
    Discount,
    family,
    instances_taken,
    size_factor,
)
from pricing.commitments.engine import AccountItem, Claim, ItemUsage, Tier, apply, in_order, stretches
from pricing.commitments.sharing import Sharing
from pricing.items import CONTROL_PLANE, FARGATE_MEMORY, FARGATE_VCPU, NAMED_ITEMS, ON_DEMAND, SPOT, Item

_FARGATE_COMPUTE = (FARGATE_VCPU, FARGATE_MEMORY)
_Reached = tuple[tuple[tuple[AccountItem, int], ...], ...]  # by commitment, what it may serve, with on-demand rates
_ONE_ACCOUNT = Sharing()
_ZONAL, _REGIONAL, _INSTANCE_PLAN, _COMPUTE_PLAN = range(4)  # AWS's order


@lru_cache(maxsize=4096)
def is_coverable(item: Item) -> bool:
    """Whether any commitment could cover it: on-demand instances, and Fargate's CPU and memory."""
    is_compute = item.name in _FARGATE_COMPUTE or not (item.name in NAMED_ITEMS or item.name.startswith(CONTROL_PLANE))
    return item.purchase == ON_DEMAND and is_compute and not item.on_outpost


def in_scope(plan: Commitment, item: Item) -> bool:
    """Whether a Savings Plan applies to an item, whether or not its rate is known."""
    if plan.type == EC2_INSTANCE:
        in_family = (item.region, family(item.name)) == (plan.region, plan.family)
        return is_coverable(item) and in_family and not item.at_edge
    return plan.type == COMPUTE and is_coverable(item)


class CommitmentOutcome(NamedTuple):
    """How one commitment fared in an hour, in nano-dollars."""

    commitment: Commitment
    available: Fraction
    used: Fraction
    covered: Fraction  # what the usage that it covered costs on-demand
    share_known: bool
    unrated: list[Item]  # in its scope, but left on-demand because no rate is known


class Settlement(NamedTuple):
    uses: Mapping[Item, ItemUsage]
    outcomes: list[CommitmentOutcome]
    unused_by_commitment: dict[Commitment, Fraction]  # of those that were bought for the clusters, after any discount
    account_ratios: dict[AccountItem, Fraction]  # effective cost over list cost, where the two differ

    def ratios(self) -> dict[Item, Fraction]:
        """As `account_ratios`, for all accounts together."""
        found: dict[Item, Fraction] = {}
        for (account, item), ratio in self.account_ratios.items():
            found[item] = found.get(item, 1) - (1 - ratio) * dict(self.uses[item].parts)[account]
        return found

    @property
    def unused(self) -> Fraction:
        return sum(self.unused_by_commitment.values(), Fraction())


class Agreements:
    def __init__(
        self,
        book: PriceBook,
        commitments: Sequence[Commitment],
        discounts: Sequence[Discount] = (),
        sharing: Sharing = _ONE_ACCOUNT,
        learned_id: int = 0,
    ) -> None:
        self.learned_id = learned_id  # a digest of what the bill added to these, if it did
        self.book, self.commitments, self.discounts, self.sharing = book, commitments, discounts, sharing
        self._claims: dict[tuple[int, Item, int], tuple[Commitment, Claim | None]] = {}
        self.claim_text = lru_cache(maxsize=4096)(lambda *asked: str(self.claim(*asked)))  # for digests
        self._tiers = lru_cache(maxsize=64)(self._in_order)

    def running(self, from_s: int, to_s: int) -> list[Commitment]:
        return [c for c in self.commitments if c.start_s < to_s and c.end_s > from_s]

    def held_from(self, at_s: int) -> "Agreements":
        """Those in force at a moment, as if none began or ended in the hour after it."""
        held = [c._replace(end_s=at_s + HOUR) for c in self.running(at_s, at_s + 1)]
        return Agreements(self.book, held, self.discounts, self.sharing)

    def discounts_at(self, at_s: int) -> dict[str, int]:
        """By service. Of two that overlap, the one that started later counts."""
        begun = sorted((d for d in self.discounts if d.start_s <= at_s), key=lambda d: (d.start_s, d.id))
        return {d.service: d.ppm for d in begun if d.end_s is None or at_s < d.end_s}

    def net(self, item: Item, at_s: int) -> Fraction:
        """What is left of an item's cost after its service's negotiated discount. Spot gets none."""
        return 1 - Fraction(0 if item.purchase == SPOT else self.discounts_at(at_s).get(item.service, 0), MILLION)

    def net_of_unused(self, at_s: int) -> Fraction:
        """The same for commitment that goes unused, which takes EC2's discount."""
        return 1 - Fraction(self.discounts_at(at_s).get("ec2", 0), MILLION)

    def may_cover(self, commitment: Commitment, item: Item) -> bool:
        """Whether or not any price is known."""
        if commitment.is_reservation:
            return is_coverable(item) and bool(instances_taken(commitment, item, self.book.shapes))
        return in_scope(commitment, item)

    def claim(self, commitment: Commitment, item: Item, on_demand: int) -> Claim | None:
        """The rate at which a commitment covers an item, and its place in the queue."""
        key = id(commitment), item, on_demand
        if key not in self._claims:  # it keeps the commitment, or another could be given the same id
            self._claims[key] = commitment, self._claim(commitment, item, on_demand) if is_coverable(item) else None
        return self._claims[key][1]

    def _claim(self, commitment: Commitment, item: Item, on_demand: int) -> Claim | None:
        if commitment.is_reservation:
            if not (taken := instances_taken(commitment, item, self.book.shapes)):
                return None
            size = size_factor(item.name, self.book.shapes) or 0  # the smallest is covered first
            stage = _ZONAL if commitment.zone else _REGIONAL
            return Claim((stage, size), taken * commitment.hourly_nano / commitment.count)
        if not in_scope(commitment, item):
            return None
        stage = _COMPUTE_PLAN if commitment.type == COMPUTE else _INSTANCE_PLAN
        # A plan keeps the rates of the day it was bought.
        own, offered = (
            self.book.price(item.beside(item.name, item.os, purchase), commitment.start_s)
            for purchase in (commitment.own_purchase, commitment.purchase)
        )
        if not own and commitment.flat_discount_ppm is not None:
            paid = 1 - Fraction(commitment.flat_discount_ppm, MILLION)
            return Claim((stage, paid, 0), paid * on_demand)  # with no real rates to order it by, all is equal
        if price := own or offered:
            return Claim((stage, Fraction(price.nano, on_demand), price.nano), Fraction(price.nano))
        return None

    def _in_order(self, running: tuple[Commitment, ...], reached: _Reached) -> list[Tier[AccountItem]]:
        claims = (
            (index, key, *claim)
            for index, commitment in enumerate(running)
            for key, on_demand in reached[index]
            if (claim := self.claim(commitment, key.item, on_demand))
        )
        return in_order(claims, [commitment.account for commitment in running])

    def settle(self, uses: Mapping[Item, ItemUsage], from_s: int, to_s: int) -> Settlement:
        """`uses` is all that the clusters used between the two times, which lie at most an hour apart."""
        running = self.running(from_s, to_s)
        quantities = {
            AccountItem(account, item): hours for item, use in uses.items() for account, hours in use.by_account()
        }
        rated = [(key, uses[key.item].on_demand) for key in quantities]
        reached = tuple(
            tuple((key, rate) for key, rate in rated if self.sharing.reaches(c.account, key.account, from_s))
            for c in running
        )
        tiers = self._tiers(tuple(running), reached)
        available, spent, covered = ([Fraction()] * len(running) for _ in range(3))  # by commitment
        saved: dict[AccountItem, Fraction] = defaultdict(Fraction)
        left_on_demand: set[AccountItem] = set()
        for part, amounts in stretches(running, from_s, to_s):
            in_stretch = quantities if part == 1 else {key: hours * part for key, hours in quantities.items()}
            applied = apply(in_stretch, amounts, tiers)
            available = [so_far + amount for so_far, amount in zip(available, amounts, strict=True)]
            spent = [
                so_far + amount - left for so_far, amount, left in zip(spent, amounts, applied.unused, strict=True)
            ]
            left_on_demand.update(key for key, hours in applied.uncovered.items() if hours)
            for index, key, hours, rate in applied.covered:
                on_demand = uses[key.item].on_demand
                covered[index] += hours * on_demand
                saving = hours * (on_demand - rate)
                saved[key] = saved[key] + saving if key in saved else saving
        account_ratios, discounts = {}, self.discounts_at(from_s)
        for key, hours in quantities.items():
            if hours and (discounts or key in saved):
                ratio = 1 - saved[key] / (hours * uses[key.item].on_demand)
                if (ratio := ratio * self.net(key.item, from_s) if discounts else ratio) != 1:
                    account_ratios[key] = ratio
        outcomes = []
        for index, one in enumerate(running):
            eligible = {k.item: rate for k, rate in reached[index] if k in left_on_demand and in_scope(one, k.item)}
            unrated = [item for item, rate in eligible.items() if not self.claim(one, item, rate)]
            share_known = one.share(from_s) is not None
            outcomes.append(
                CommitmentOutcome(one, available[index], spent[index], covered[index], share_known, unrated)
            )
        # While a rate is missing, what looks unused may well have been spent.
        wasted, net = (o for o in outcomes if o.commitment.for_clusters and not o.unrated), self.net_of_unused(from_s)
        return Settlement(uses, outcomes, {o.commitment: (o.available - o.used) * net for o in wasted}, account_ratios)
