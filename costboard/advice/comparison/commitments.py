"""What a day's usage would cost under the commitments and discounts that are held, beside the other clusters.

A day's hours are settled at once, since every scenario and every move needs its own settlement.
Usage is counted in list cost, as floats, and each hour is rounded to a nano-dollar before it is summed.

Commitments are a fixed budget for each hour. Where one is used up, more or less use changes the bill at on-demand
rates. More use adds nothing only where it is known to be unused, which takes a share or `for_clusters`.

Plans lean towards the families that reservations and EC2 Instance plans cover, by how much of the cluster those could
pay for. That is a heuristic: only naming the types holds a plan to them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from costboard.advice.comparison.history import Drawing, Span
from costboard.advice.comparison.result import HeldCommitment
from costboard.advice.planning.offers import Floats, Ints
from costboard.base.clock import HOUR
from costboard.ledger.calc.amortization import HourlyPurchases
from pricing.commitments.agreements import Agreements, in_scope, is_coverable
from pricing.commitments.commitment import COMPUTE
from pricing.commitments.engine import AccountItem, CoveredUsage, apply, in_order, stretches
from pricing.items import NAMED_ITEMS, Item

Use = Mapping[Item, Floats]  # nano-dollars at list prices, by hour
_Key = TypeVar("_Key", Item, AccountItem)
_UNRATED = (float("inf"),)  # the rank of what a plan covers at an unknown rate: last, and with no discount
_STRONGEST_LEAN = 0.25  # what is paid for already is not free to a planner, or it would waste it


def summed(uses: Iterable[Mapping[_Key, Floats]]) -> Mapping[_Key, Floats]:
    found: dict[_Key, Floats] = {}
    for use in uses:
        for item, amounts in use.items():
            found[item] = found[item] + amounts if item in found else amounts
    return found


def times(use: Use, factor: float) -> Use:
    return {item: amounts * factor for item, amounts in use.items()}


def _in_account(account: str, use: Use) -> Mapping[AccountItem, Floats]:
    return {AccountItem(account, item): amounts for item, amounts in use.items()}


def _table(rows: Iterable[Floats], width: int) -> Floats:
    return np.array(list(rows), float).reshape(-1, width)


def _whole(amounts: Floats) -> Ints:
    return np.asarray(np.rint(amounts), np.int64)


class SettledUsage(NamedTuple):
    ratios: Mapping[AccountItem, Floats]  # effective cost over list cost
    uncovered: Use  # the same in this cluster's account, for just the part that is left on-demand
    unused: Floats  # by commitment and hour
    covered: list[CoveredUsage[AccountItem, Floats]]  # by stretch


class CommitmentPricer:
    def __init__(
        self, agreements: Agreements, span: Span, prices_s: int, drawing: Drawing, fixed: Use | None = None
    ) -> None:
        """`fixed` is the usage of the cluster's nodes that are left out, which goes on as another cluster's does."""
        self._prices_s, self._zero = prices_s, np.zeros(len(span.hours_s))
        self._account, everyone = drawing.account, [drawing.own, *drawing.others.values()]
        seen = [[one for bought in everyone for one in bought.get(hour_s, ())] for hour_s in span.hours_s]
        self._times_s = [
            (min(b.from_s for b in bought), max(b.to_s for b in bought)) if bought else (hour_s, hour_s)
            for hour_s, bought in zip(span.hours_s, seen, strict=True)
        ]
        if span.is_now:  # as in the ledger: what holds at the latest of the snapshots, held for an hour
            at_s = max(prices_s, self._times_s[0][1] - 1)
            agreements, self._times_s = agreements.held_from(at_s), [(at_s, at_s + HOUR)] * len(span.hours_s)
        self._agreements, self._held = agreements, agreements.running(self._times_s[0][0], self._times_s[-1][1])
        own = self._use(span, drawing.own)
        others = [_in_account(account, self._use(span, bought)) for account, bought in drawing.others.items()]
        fixed = {item: np.minimum(amounts, own[item]) for item, amounts in (fixed or {}).items() if item in own}
        self.baseline, self._others = (
            summed([own, times(fixed, -1)]),
            summed([*others, _in_account(self._account, fixed)]),
        )
        laid_out = [(h, *one) for h, times_s in enumerate(self._times_s) for one in stretches(self._held, *times_s)]
        hours, parts, available = zip(*laid_out, strict=True)
        self._hour_of, self._parts = np.array(hours), np.array(parts, float)  # by stretch
        self._available: Floats = np.array(available, float).T  # by commitment and stretch
        self._firsts = np.searchsorted(self._hour_of, np.arange(len(self._times_s)))
        self._unused_net = np.array([agreements.net_of_unused(at_s) for at_s, _ in self._times_s], float)
        self._known = np.array([c.share(prices_s) is not None for c in self._held], bool)
        self._discounted = any(agreements.discounts_at(at_s) for at_s, _ in self._times_s)
        self.applies = bool(self._held) or self._discounted
        self._net, self._claims_of = cache(self._work_out_net), cache(self._work_out_claims)
        self._before = self.settle(self.baseline)

    def _by_hour(self, amounts: Floats) -> Floats:
        return np.asarray(np.add.reduceat(amounts, self._firsts, axis=-1))

    def _use(self, span: Span, bought: Mapping[int, list[HourlyPurchases]]) -> Use:
        found: dict[Item, Floats] = defaultdict(self._zero.copy)
        for h, hour_s in enumerate(span.hours_s):
            for purchases in bought.get(hour_s, ()):
                for item, milli_seconds, rate in purchases.priced:
                    found[item][h] += milli_seconds * rate / (1000 * HOUR)
        return dict(found)

    def _work_out_net(self, item: Item) -> Floats:
        if not self._discounted:
            return self._zero + 1
        return np.array([self._agreements.net(item, at_s) for at_s, _ in self._times_s], float)

    def _reaches(self, c: int, account: str) -> bool:
        return self._agreements.sharing.reaches(self._held[c].account, account, self._times_s[0][0])

    def _claims(self, item: Item) -> dict[int, tuple[tuple[float, ...], float]]:
        return self._claims_of(self._account, item)

    def _work_out_claims(self, account: str, item: Item) -> dict[int, tuple[tuple[float, ...], float]]:
        """By commitment: the item's rank, and its rate as a part of the on-demand one."""
        price = self._agreements.book.price(item, self._prices_s) if is_coverable(item) else None
        found: dict[int, tuple[tuple[float, ...], float]] = {}
        for c, commitment in enumerate(self._held):
            if price and price.nano and (claim := self._agreements.claim(commitment, item, price.nano)):
                found[c] = tuple(map(float, claim.rank)), float(claim.rate / price.nano)
            elif in_scope(commitment, item):
                found[c] = _UNRATED, 1
        return {c: terms for c, terms in found.items() if self._reaches(c, account)}

    def settle(self, own: Use) -> SettledUsage:
        """With this cluster's usage replaced, and the others' as it was."""
        used = summed([self._others, _in_account(self._account, own)])
        whole = np.maximum(_table(used.values(), len(self._zero)), 0)
        claims = ((c, key, *claim) for key in used for c, claim in self._claims_of(*key).items())
        tiers = in_order(claims, [commitment.account for commitment in self._held])
        usage = dict(zip(used, whole[:, self._hour_of] * self._parts, strict=True))
        covered, uncovered, unused = apply(usage, list(self._available), tiers)
        paid = summed([uncovered, *({coverage.item: coverage.cost} for coverage in covered)])
        net = _table((self._net(key.item) for key in used), len(self._zero))

        def parts(amounts: Mapping[AccountItem, Floats]) -> Iterator[tuple[AccountItem, Floats]]:
            by_hour = self._by_hour(_table(map(amounts.__getitem__, used), len(self._hour_of)))
            return zip(used, np.divide(by_hour, whole, out=np.ones_like(whole), where=whole > 0) * net, strict=True)

        return SettledUsage(
            dict(parts(paid)),
            {key.item: part for key, part in parts(uncovered) if key.account == self._account},
            self._by_hour(np.reshape(unused, self._available.shape)) * self._unused_net,
            covered,
        )

    def set_apart(self) -> None:
        """Leave the other clusters just what they draw today, whatever this one does.

        Beside a new plan, a scenario could otherwise win by handing them the old one and buying more of the new.
        """
        own = _in_account(self._account, self.baseline)
        for coverage in self._before.covered:
            c, key = coverage.commitment, coverage.item
            theirs = self._others.get(key, self._zero)
            part = theirs / np.maximum(theirs + own.get(key, self._zero), 1e-9)
            self._available[c] = (self._available[c] - coverage.cost * part[self._hour_of]).clip(0)
        self._others = {}
        self._before = self.settle(self.baseline)

    def discount(self, use: Use, settled: SettledUsage) -> Ints:
        """By hour: what some of the settled usage costs less than at list prices."""
        return self._discount(_in_account(self._account, use), settled)

    def _discount(self, use: Mapping[AccountItem, Floats], settled: SettledUsage) -> Ints:
        return _whole(sum((amounts * (1 - settled.ratios[key]) for key, amounts in use.items()), self._zero))

    def stranded(self, settled: SettledUsage) -> Ints:
        """By hour: commitment left unused beyond today's. Taking some up is a gain only if it is known to be spare."""
        more = settled.unused - self._before.unused
        return _whole(more[self._known].sum(axis=0) + more[~self._known].sum(axis=0).clip(0))

    def elsewhere(self, settled: SettledUsage) -> int:
        """What the other clusters pay more, as their part of the commitments changes."""
        return int((self._discount(self._others, self._before) - self._discount(self._others, settled)).sum())

    def shift(self, change: Use) -> tuple[int, int]:
        """What a change of today's usage does to the bill beyond its list cost, and the commitment that it strands."""
        settled = self.settle(after := summed([self.baseline, change]))
        lost = int((self.discount(self.baseline, self._before) - self.discount(after, settled)).sum())
        stranded = int(self.stranded(settled).sum())
        return lost + self.elsewhere(settled) + stranded, stranded

    def zoned(self, use: Use) -> Use:
        """Planned nodes are taken to be in the zones that today's of their type were, for zonal reservations."""
        if not any(commitment.zone for commitment in self._held):
            return use
        parts: list[Use] = []
        for item, amounts in use.items():
            alike = {now: float(each.sum()) for now, each in self.baseline.items() if now.regional == item.regional}
            alike = alike or {item: 1}
            parts.append({now: amounts * part / sum(alike.values()) for now, part in alike.items()})
        return summed(parts)

    def lean(self, item: Item) -> float:
        """The part of its price at which a planner should weigh a type, so that it keeps to what is committed to."""
        narrow, discount = 0.0, 0.0
        for c, commitment in enumerate(self._held):
            is_in_zone = (item.zone, item.zone_id) == (commitment.zone, commitment.zone_id)
            placed = item if is_in_zone else item._replace(zone=commitment.zone, zone_id=commitment.zone_id)
            if claim := self._claims(placed).get(c):
                _, rate = claim
                covers = float(self._available[c].sum()) / max(rate, 1e-9) / self._competing[c]
                if commitment.type == COMPUTE:
                    discount = min(max(discount, 1 - rate), discount + covers * (1 - rate))
                else:
                    narrow += covers
        return max(_STRONGEST_LEAN, 1 - narrow) * (1 - discount)

    @cached_property
    def _competing(self) -> list[float]:
        """By commitment: all that this cluster might put under it, and what the others do."""
        own = sum(float(amounts.sum()) for item, amounts in self.baseline.items() if is_coverable(item))
        others = [(self._claims_of(*key), float(amounts.sum())) for key, amounts in self._others.items()]
        return [max(1, own + sum(nano for claims, nano in others if c in claims)) for c in range(len(self._held))]

    def unrated(self, use: Use) -> set[str]:
        """What a plan that is held would cover, if its rate were known."""
        lacking = (i for i in use if use[i].any() and any(rank == _UNRATED for rank, _ in self._claims(i).values()))
        return {"Fargate" if item.name in NAMED_ITEMS else item.name for item in lacking}

    def held(self, region: str) -> dict[int, HeldCommitment]:
        """How the commitments that can apply in a region fare today."""
        unused = _whole(self._before.unused).sum(axis=1).tolist()
        return {
            one.id: HeldCommitment(one.title, one.type == COMPUTE, bool(self._known[c]), unused[c])
            for c, one in enumerate(self._held)
            if one.region in ("", region) and self._reaches(c, self._account)
        }
