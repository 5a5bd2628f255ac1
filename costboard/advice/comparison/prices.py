"""The prices on either side of a comparison, before commitments. `commitments` applies those.

Planned nodes and commitments take each day's opening prices. Where spot is asked for, a type costs its mean spot price
over the zones. A missing rate is never guessed.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from clusters.records import NodeFacts
from costboard.advice import fargate_fit
from costboard.advice.comparison.parameters import PurchaseTerms
from costboard.advice.planning.node_plan import Market
from costboard.advice.planning.offers import market
from costboard.advice.purchase_options import CURRENT, SpotItems, spot_rates
from costboard.base.clock import HOURS_PER_MONTH
from costboard.base.digest import content_id
from costboard.base.money import divide
from costboard.ledger.calc.charges import NodeCharge, node_charge, without_names
from costboard.ledger.calc.meter import Meter
from pricing.commitments.agreements import Agreements
from pricing.commitments.commitment import Commitment
from pricing.fargate import FargateRates
from pricing.items import FARGATE_MEMORY, FARGATE_VCPU, GP3_STORAGE, SPOT, Item


class Paid(NamedTuple):
    """What some of today's nodes cost at list prices."""

    on_demand: int = 0  # had they been
    instances: int = 0
    fees: int = 0  # Auto Mode's


class NodePrice(NamedTuple):
    """An hour of a planned node at list prices, without its disk."""

    item: Item
    nano: int
    fee: int
    spot_discount: int


class TaggedMarket(NamedTuple):
    """The planner chooses by the market's prices, which lean to what commitments cover. The tags are what is paid."""

    market: Market
    tags: Mapping[tuple[str, str], NodePrice]  # by instance type and operating system


class ComparisonPrices:
    """On the list basis, `agreements` are empty. `spot` is needed only to buy spot."""

    def __init__(self, agreements: Agreements, region: str, terms: PurchaseTerms, spot: SpotItems) -> None:
        self.agreements, self.book, self.region, self.terms = agreements, agreements.book, region, terms
        self.on_demand = cache(lambda at_s: market(self.book, region, at_s))
        self._charges: dict[tuple[object, int], NodeCharge | None] = {}
        self.spot = cache(lambda at_s: spot_rates(self.book, spot, at_s))

    def fargate(self, at_s: int) -> FargateRates | None:
        return fargate_fit.rates(self.book, self.region, at_s)

    def node(self, node: NodeFacts, at_s: int) -> NodeCharge | None:
        """One of today's nodes, as the ledger charges it."""
        if (key := (without_names(node), at_s)) not in self._charges:
            self._charges[key] = node_charge(Meter(self.book, at_s), node, 0)
        return self._charges[key]

    def node_on_demand(self, node: NodeFacts, at_s: int) -> int | None:
        price = self.book.price(Item(node.region, node.instance_type, node.os), at_s)
        return price.nano if price else None

    def _disk_monthly(self, at_s: int) -> int | None:
        price = self.book.price(item := Item(self.region, GP3_STORAGE), at_s)
        return round(price.nano * self.agreements.net(item, at_s)) if price else None

    def root_disk(self, gib: int, at_s: int) -> int:
        """For an hour. Without a price, disks are left out of both sides, and the plan's notes say so."""
        return divide((self._disk_monthly(at_s) or 0) * gib, HOURS_PER_MONTH)

    def plans_spot(self, is_spot: bool) -> bool:
        """Whether a pod is planned on spot, given whether it runs there."""
        return is_spot if self.terms.purchase == CURRENT else self.terms.purchase == SPOT

    def new_plan(self, item: Item, at_s: int) -> float | None:
        """The new plan's rate as a part of the on-demand one, if one is asked about and has a rate."""
        if not self.terms.new_plan:
            return None
        rate = self.book.price(Item(item.region, item.name, item.os, self.terms.purchase), at_s)
        listed = self.book.price(item, at_s)
        return rate.nano / listed.nano if rate and rate.nano and listed and listed.nano else None

    def tagged(self, spot: bool, at_s: int, paid: Paid, managed: Paid, lean: Callable[[Item], float]) -> TaggedMarket:
        """Nodes pay Auto Mode's fee as `managed` did. Unless spot is asked for, they get the discount of `paid`."""
        offered: Market = self.on_demand(at_s)
        asked, whole = spot and self.terms.purchase == SPOT, max(1, paid.on_demand)
        offers, tags = [], {}
        for offer in offered.offers:
            key, nano = (offer.shape.name, offer.os), offer.hourly_nano
            item, fee = Item(self.region, *key), divide(nano * managed.fees, max(1, managed.on_demand))
            if asked and key in self.spot(at_s):
                item, nano = item._replace(purchase=SPOT), self.spot(at_s)[key]
            elif spot and not asked:
                item, nano = item._replace(purchase=SPOT), divide(nano * paid.instances, whole) or nano
            tags[key] = NodePrice(item, nano, fee, offer.hourly_nano - nano)
            leaning = lean(item) * (self.new_plan(item, at_s) or 1)
            offers.append(offer._replace(hourly_nano=max(1, round(nano * leaning) + fee)))
        offered = offered._replace(offers=tuple(offers), gp3_monthly_nano=self._disk_monthly(at_s))
        return TaggedMarket(offered._replace(capacity_type=SPOT) if spot else offered, tags)

    def coverable(self, at_s: int) -> list[Item]:
        """Fargate's two items, then every instance type on offer."""
        types = [Item(self.region, offer.shape.name, offer.os) for offer in self.on_demand(at_s).offers]
        return [Item(self.region, FARGATE_VCPU), Item(self.region, FARGATE_MEMORY), *types]

    def digest(self, at_s: int, hours_s: Iterable[int], held: Iterable[Commitment]) -> int:
        """Changes with any price of a day that the ledger itself does not look up."""
        items = self.coverable(at_s)
        rates = [
            [self.book.price(item._replace(purchase=purchase), plan.start_s) for item in items]
            for plan in held
            if not plan.is_reservation
            for purchase in (plan.own_purchase, plan.purchase)
        ]
        return content_id(
            self.terms,
            self.agreements.learned_id,
            self.on_demand(at_s),
            sorted(self.spot(at_s).items()),
            [self.new_plan(item, at_s) for item in items],
            [[price and price.nano for price in each] for each in rates],
            [(self.fargate(hour_s), self.agreements.discounts_at(hour_s)) for hour_s in hours_s],
        )
