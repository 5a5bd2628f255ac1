"""The effective basis: sharing an hour's commitments over all clusters, and repricing each cluster's hour."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from costboard.base.clock import HOUR, MINUTE
from costboard.base.digest import content_id
from costboard.base.money import apportion, divide
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.assets import AssetHour, Span
from costboard.ledger.calc.columns import UNUSED_COMMITMENT, PurchasedUsage, WarningTally
from costboard.ledger.calc.formats import commitment_parts, item_parts
from costboard.ledger.calc.hour import FargateHour, Fee, NodeHour, PricedHour
from pricing.commitments.agreements import Agreements, Settlement, is_coverable
from pricing.commitments.engine import ItemUsage
from pricing.commitments.sharing import Sharing
from pricing.items import FARGATE_ITEMS, FARGATE_VCPU, Item

LATE_AFTER_S = 10 * MINUTE
SILENT_AFTER_S = 26 * HOUR  # behind the other clusters. One that is uploaded daily never is


class HourlyPurchases(NamedTuple):
    """What a cluster bought between two times within an hour."""

    from_s: int
    to_s: int
    bought: list[PurchasedUsage]

    @property
    def priced(self) -> list[tuple[Item, int, int]]:
        """Each item that was used and has a price, with its quantity and its rate."""
        return [(item, amount, terms.nano) for item, amount, terms in self.bought if amount and terms.nano]

    @property
    def coverable_nano(self) -> int:
        return divide(sum(amount * rate for item, amount, rate in self.priced if is_coverable(item)), 1000 * HOUR)


class Reporting(NamedTuple):
    """A cluster that draws on the commitments, and the time for which its usage is to be expected."""

    name: str
    from_s: int
    latest_s: int
    removed: bool
    duplicated: Sequence[Span] = ()  # when another name of it reports instead


class ClusterSettlement(NamedTuple):
    """What a settlement means for one cluster."""

    ratios: dict[Item, Fraction]
    unused: int
    warnings: list[WarningTally]
    estimated: frozenset[Item] = frozenset()  # whose effective cost the warnings make an estimate

    @property
    def id(self) -> int:
        if not (self.ratios or self.unused or self.warnings):
            return 0
        ratios = [(item_parts(item), str(ratio)) for item, ratio in self.ratios.items()]
        return content_id(ratios, self.unused, self.warnings)


NO_SETTLEMENT = ClusterSettlement({}, 0, [])


class SettledHour(NamedTuple):
    settlement: Settlement
    complete: bool  # every cluster was watched for the whole hour, and all that may draw on a commitment has a price
    by_cluster: dict[int, ClusterSettlement]


def agreed_id(agreements: Agreements, cluster_id: int, purchases: HourlyPurchases) -> int:
    """A digest of all that the agreements offer these purchases, or 0 if none is in force."""
    running, discounts = agreements.running(purchases.from_s, purchases.to_s), agreements.discounts_at(purchases.from_s)
    if purchases.to_s <= purchases.from_s or not (running or discounts):
        return 0
    rates = [[agreements.claim_text(c, item, rate) for item, _, rate in purchases.priced] for c in running]
    terms = [(*commitment_parts(c._replace(measured_shares=())), str(c.share(purchases.from_s))) for c in running]
    if (account := agreements.sharing.accounts.get(cluster_id)) and any(c.account for c in running):
        served = [agreements.sharing.serves(c, cluster_id, purchases.from_s) for c in running]
        return content_id(terms, rates, discounts, account, served)
    return content_id(terms, rates, discounts)


@lru_cache(maxsize=1024)
def _hours(milli_seconds: int) -> Fraction:
    return Fraction(milli_seconds, 1000 * HOUR)


def pooled(
    purchased: Mapping[int, HourlyPurchases], accounts: Mapping[int, str] = {}, only_coverable: bool = True
) -> dict[Item, ItemUsage]:
    """Both are by cluster."""
    amounts: dict[Item, dict[str, int]] = defaultdict(dict)
    rates = {}
    for cluster_id, purchases in purchased.items():
        account = accounts.get(cluster_id, "")
        for item, amount, terms in purchases.bought:
            if amount and terms.nano and (not only_coverable or is_coverable(item)):
                by_account, rates[item] = amounts[item], terms.nano
                by_account[account] = by_account.get(account, 0) + amount
    found = {}
    for item, by_account in sorted(amounts.items()):
        whole = sum(by_account.values())
        parts = [(name, 1 if own == whole else Fraction(own, whole)) for name, own in sorted(by_account.items())]
        found[item] = ItemUsage(_hours(whole), rates[item], tuple(parts))
    return found


def _unused(sharing: Sharing, seen: Mapping[int, HourlyPurchases], settlement: Settlement, at_s: int) -> Counter[int]:
    """By cluster. What is left of a commitment falls to those that could have used it, or to all if none could."""
    left: dict[tuple[int, ...], Fraction] = defaultdict(Fraction)
    for commitment, amount in settlement.unused_by_commitment.items():
        left[tuple(i for i in seen if sharing.serves(commitment, i, at_s)) or tuple(seen)] += amount
    found = Counter[int]()
    for ids, amount in left.items():
        weights = [seen[i].coverable_nano for i in ids]
        found.update(dict(zip(ids, apportion(round(amount), weights if any(weights) else [1] * len(ids)), strict=True)))
    return found


def _for_cluster(
    agreements: Agreements,
    cluster_id: int,
    purchases: HourlyPurchases,
    settlement: Settlement,
    unused: int,
    late: list[str],
) -> ClusterSettlement:
    items = [item for item, _, _ in purchases.priced]
    warnings: set[WarningTally] = set()
    estimated: set[Item] = set()
    for outcome in settlement.outcomes:
        if not agreements.sharing.serves(outcome.commitment, cluster_id, purchases.from_s):
            continue
        assumptions = [WarningTally(WarningCode.LATE_CLUSTER, name, 0) for name in late]
        if outcome.used and not outcome.share_known:
            assumptions.append(WarningTally(WarningCode.ASSUMED_SHARE, outcome.commitment.title, 0))
        if assumptions:
            warnings.update(assumptions)
            estimated.update(item for item in items if agreements.may_cover(outcome.commitment, item))
        for item in set(outcome.unrated).intersection(items):
            warnings.add(WarningTally(WarningCode.NO_PLAN_RATE, f"{item.name} in {item.region}", 0))
            estimated.add(item)
    account = agreements.sharing.accounts.get(cluster_id, "")
    of_account = {key.item: ratio for key, ratio in settlement.account_ratios.items() if key.account == account}
    ratios = {item: of_account[item] for item in items if item in of_account}
    return ClusterSettlement(ratios, unused, sorted(warnings), frozenset(estimated))


def _missing_s(cluster: Reporting, known_until_s: int, within: Span) -> int:
    """How much of the time, after `known_until_s`, the cluster's usage is still to be expected for."""
    from_s = max(within[0], cluster.from_s, known_until_s)
    to_s = min(within[1], cluster.latest_s) if cluster.removed else within[1]
    by_duplicate_s = sum(max(0, min(end_s, to_s) - max(start_s, from_s)) for start_s, end_s in cluster.duplicated)
    return max(0, to_s - from_s - by_duplicate_s)


def _settle(
    agreements: Agreements, seen: Mapping[int, HourlyPurchases], within: Span, late: list[str], whole: bool
) -> SettledHour | None:
    """`whole` says that `seen` holds all the usage that is expected, and `late` names the clusters that are overdue."""
    from_s, to_s = within
    if not ((discounts := agreements.discounts_at(from_s)) or agreements.running(from_s, to_s)):
        return None
    uses = pooled(seen, agreements.sharing.accounts, only_coverable=not discounts)
    settlement = agreements.settle(uses, from_s, to_s)
    unpriced = {b.item for one in seen.values() for b in one.bought if b.milli_seconds and b.terms.nano is None}
    uncertain = any(agreements.may_cover(one.commitment, item) for one in settlement.outcomes for item in unpriced)
    complete = to_s - from_s == HOUR and not uncertain and whole
    unused = _unused(agreements.sharing, seen, settlement, from_s) if complete else Counter[int]()
    by_cluster = {i: _for_cluster(agreements, i, one, settlement, unused[i], late) for i, one in seen.items()}
    return SettledHour(settlement, complete, by_cluster)


def _settle_run_rate(
    agreements: Agreements, seen: Mapping[int, HourlyPurchases], names: Mapping[int, str]
) -> SettledHour | None:
    """What holds at the latest of the snapshots, held for an hour. A silent cluster draws on no commitment."""
    at_s = max(purchases.to_s for purchases in seen.values()) - 1
    within, held = (at_s, at_s + HOUR), agreements.held_from(at_s)
    silent = {i: purchases for i, purchases in seen.items() if at_s - purchases.to_s > SILENT_AFTER_S}
    reporting = {i: purchases for i, purchases in seen.items() if i not in silent}
    settled = _settle(held, reporting, within, sorted(names.get(i, "") for i in silent), whole=not silent)
    if settled and silent and (apart := _settle(Agreements(held.book, (), held.discounts), silent, within, [], True)):
        settled.by_cluster.update(apart.by_cluster)
    return settled


def settle(
    agreements: Agreements,
    purchased: Mapping[int, HourlyPurchases],
    expected: Mapping[int, Reporting] = {},
    as_run_rate: bool = False,
) -> SettledHour | None:
    """`purchased` are one hour's, by cluster. A commitment gives as much of the hour as any cluster has seen."""
    seen = {cluster_id: one for cluster_id, one in sorted(purchased.items()) if one.to_s > one.from_s}
    if not seen:
        return None
    if as_run_rate:
        return _settle_run_rate(agreements, seen, {i: cluster.name for i, cluster in expected.items()})
    within = min(purchases.from_s for purchases in seen.values()), max(purchases.to_s for purchases in seen.values())
    # One that has reported is not late, even while its hour waits to be built. Or every hour would be built twice.
    late = sorted(one.name for one in expected.values() if _missing_s(one, one.latest_s, within) > LATE_AFTER_S)
    whole = not any(_missing_s(one, seen[i].to_s if i in seen else 0, within) for i, one in expected.items())
    return _settle(agreements, seen, within, late, whole)


class Settling:
    """Settles a day's hours or the run rate, which are checked again as they are stored. Mostly nothing has changed."""

    def __init__(self, agreements: Agreements, as_run_rate: bool = False) -> None:
        self.agreements, self.as_run_rate = agreements, as_run_rate
        self._settled: dict[int, tuple[object, SettledHour | None]] = {}

    def __call__(
        self, start_s: int, purchased: Mapping[int, HourlyPurchases], expected: Mapping[int, Reporting]
    ) -> SettledHour | None:
        given, settled = self._settled.get(start_s, (None, None))
        if given != (purchased, expected):
            settled = settle(self.agreements, purchased, expected, self.as_run_rate)
            self._settled[start_s] = (purchased, expected), settled
        return settled


class _Net:
    """Turns list amounts into effective ones. Rounding the running sum keeps the cluster's total exact."""

    def __init__(self, own: ClusterSettlement) -> None:
        self._ratios, self.estimated, self._exact, self._given = own.ratios, own.estimated, Fraction(), 0

    def __call__(self, item: Item, amount: int) -> int:
        if not amount or item not in self._ratios:
            return amount
        self._exact += amount * self._ratios[item]
        before, self._given = self._given, round(self._exact)
        return self._given - before


def _node(node: NodeHour, net: _Net) -> NodeHour:
    if not node.charge:
        return node
    items = node.charge.items
    costs = {part: net(items[part], amount) for part, amount in node.costs.items()}
    return replace(node, costs=costs, estimated=node.estimated.union(p for p in costs if items[p] in net.estimated))


def _fargate(pod: FargateHour, net: _Net) -> FargateHour:
    if not pod.charge:
        return pod
    region = pod.charge.price.item.region
    amounts = [net(Item(region, name), amount) for name, amount in zip(FARGATE_ITEMS, pod.amounts, strict=True)]
    rounding = pod.rounding * sum(amounts[:2]) // max(1, sum(pod.amounts[:2]))
    return replace(pod, amounts=amounts, rounding=rounding, estimated=Item(region, FARGATE_VCPU) in net.estimated)


def _asset(asset: AssetHour, net: _Net) -> AssetHour:
    listed = zip(asset.billed or (), asset.amounts, strict=True)
    return replace(asset, amounts=[net(billed.price.item, amount) for billed, amount in listed])


def repriced(priced: PricedHour, own: ClusterSettlement) -> PricedHour:
    """The same hour at effective prices."""
    net = _Net(own)
    fees = [fee._replace(amount=fee.amount and net(Item(priced.region, fee.name), fee.amount)) for fee in priced.fees]
    return priced._replace(
        nodes=[_node(node, net) for node in priced.nodes],
        fargate=[_fargate(pod, net) for pod in priced.fargate],
        assets=[_asset(asset, net) for asset in priced.assets],
        fees=[*fees, Fee(UNUSED_COMMITMENT, 0, own.unused)],
    )
