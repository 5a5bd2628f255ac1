"""What a month's costs rest on. A closing notes it, so that a later adjustment can say what has changed since."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from costboard.base.digest import content_id
from costboard.base.money import whole_cents
from costboard.base.words import listing
from costboard.ledger.payers import PAYERS, billed_payer
from costboard.reports.costs import rows
from costboard.reports.query import BILLED, EXCLUDED, SEPARATE, Query
from costboard.statements.month import Amount, Caused
from costboard.teams.ownership import Effect, TeamRule

_RULES = "team rules changed"


class ClusterInputs(Struct, frozen=True):
    seconds: int  # of its pods, nodes and control plane
    millicore_seconds: int
    mib_seconds: int
    at_list_prices: int

    @property
    def usage(self) -> tuple[int, int, int]:
        return self.seconds, self.millicore_seconds, self.mib_seconds


class MonthInputs(Struct, frozen=True):
    """`rules`, `agreements` and `bill` are digests, which stay 0 where the month's basis does not depend on them."""

    clusters: dict[str, ClusterInputs]
    rules: int
    agreements: int
    bill: int
    team_rules: tuple[TeamRule, ...] | None = None


def _clusters(query: Query) -> dict[str, ClusterInputs]:
    unspread = dict.fromkeys(("idle", "shared", "overhead"), SEPARATE)
    sums: dict[str, Sequence[int]] = {}
    for row in rows(replace(query, by=("cluster",), basis="list", services=EXCLUDED, **unspread)):  # type: ignore[arg-type]
        name, spent = row.fields["cluster"] or "", row.spent
        own = spent.seconds, spent.millicore_seconds, spent.mib_seconds, spent.total
        sums[name] = [sum(both) for both in zip(sums.get(name, (0,) * len(own)), own, strict=True)]
    return {name: ClusterInputs(*own) for name, own in sums.items() if any(own)}


def _agreements(start_s: int, end_s: int) -> Iterator[tuple[object, ...]]:
    """The terms of the commitments and discounts, as far as they bear on that time."""
    for payer in PAYERS:
        for one in payer.commitments():
            shares = [share for share in one.measured_shares if start_s <= share[0] < end_s]
            scope = one.type, one.term, one.payment, one.region, one.family, one.instance_type, one.count
            terms = one.hourly_nano, one.flat_discount_ppm, one.share_ppm, shares, one.for_clusters
            if one.start_s < end_s and start_s < one.end_s:
                yield max(one.start_s, start_s), min(one.end_s, end_s), *scope, *terms
        for discount in payer.discounts():
            span = max(discount.start_s, start_s), min(discount.end_s or end_s, end_s)
            if span[0] < span[1]:
                yield *span, discount.service, discount.ppm


def inputs_of(query: Query) -> MonthInputs:
    """`query` is a month's, under the policy that it is closed with."""
    start_s, end_s = query.window.span
    deliveries = [one.day_digests for one in billed_payer().deliveries() if one.month_s == start_s]
    return MonthInputs(
        _clusters(query),
        content_id([rule for rule in query.rules.rules if rule.effect != Effect.ALIAS]),
        content_id(sorted(map(content_id, _agreements(start_s, end_s)))) if query.basis != "list" else 0,
        content_id(deliveries) if query.basis == BILLED else 0,
        query.rules.rules,
    )


def causes(then: MonthInputs | None, now: MonthInputs) -> Iterator[str]:
    """As clauses. They name no cluster and no team, since every team is told."""
    if then is None:
        yield "earlier history was added"
        return
    both = [(one, now.clusters[name]) for name, one in then.clusters.items() if name in now.clusters]
    if then.clusters.keys() - now.clusters.keys():
        yield "a cluster's history was deleted"
    if now.clusters.keys() - then.clusters.keys() or any(was.usage != one.usage for was, one in both):
        yield "later snapshots changed what is known to have run"
    if any(was.usage == one.usage and was != one for was, one in both):
        yield "prices changed"
    if then.agreements != now.agreements:
        yield "commitments or discounts changed"
    if then.bill != now.bill:
        yield "AWS's bill arrived or was restated"
    if then.rules != now.rules:
        yield _RULES


def parts(whole: Amount, by_rules: int | None, clauses: Sequence[str]) -> list[Caused]:
    """Earlier rules can be applied again, so their part is exact. Earlier prices, bills and runs are not kept."""
    others = listing([clause for clause in clauses if clause != _RULES or by_rules is None], 6)
    moved = whole if by_rules == whole.exact else Amount(by_rules or 0, whole_cents(by_rules or 0))
    rest = Amount(whole.exact - moved.exact, whole.printed - moved.printed)
    found = (others or "something else changed", rest), (_RULES, moved)
    return [Caused(cause[0].upper() + cause[1:], amount) for cause, amount in found if amount.exact]
