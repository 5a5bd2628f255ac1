"""Sorting a month's charges into rows, by what the clusters' ledgers have claimed of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clusters.models import Cluster
from costboard.base.clock import DAY, day_text, minute_text, month_start, month_text
from costboard.base.errors import UserError
from costboard.base.warnings import AdminFix, CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger import bill_names
from costboard.ledger.billed_days import ChargeClaim, charge_id, read_claims, unmatched_days
from costboard.ledger.models import BilledDay, LedgerCursor
from costboard.ledger.payers import Payer
from costboard.reports.bill.differences import BillDifference, title_of
from costboard.reports.readiness import backlog
from costboard.reports.window import Window
from pricing.bill import store
from pricing.bill.records import Charge, ChargeKind, Resource
from pricing.bill.resources import ASSIGNED
from pricing.models import BillDelivery

_LEAKS = (ChargeKind.VOLUME, ChargeKind.BALANCER, ChargeKind.INSTANCE)


class BillRowType(StrEnum):
    CLUSTER = "cluster"
    UNOBSERVED = "unobserved"
    UNUSED_COMMITMENT = "unused-commitment"
    OTHER = "other"
    TAX = "tax"
    SUPPORT = "support"
    CREDIT = "credit"

    @property
    def text(self) -> str:
        return self.replace("-", " ").capitalize()


TYPE_OF_KIND = {
    ChargeKind.COMMITMENT: BillRowType.UNUSED_COMMITMENT,
    ChargeKind.TAX: BillRowType.TAX,
    ChargeKind.SUPPORT: BillRowType.SUPPORT,
    ChargeKind.CREDIT: BillRowType.CREDIT,
}


class NoBillError(UserError):
    pass


@dataclass
class BillRow:
    type: BillRowType
    cluster: str
    account: str
    service: str
    invoiced: int = 0
    amortized: int = 0
    estimated: int | None = None  # the effective cost of the same resources and hours


class UnseenResource(NamedTuple):
    """It is tagged for a cluster, was billed while that was watched, and was never seen in it that month."""

    resource_id: str
    kind: ChargeKind
    cluster: str
    account: str
    region: str
    amortized: int
    last_day_s: int
    still_billed: bool  # on the bill's latest whole day


@dataclass
class BillMonth:
    month_s: int
    deliveries: Sequence[BillDelivery]
    rows: list[BillRow] = field(default_factory=list)
    differences: list[BillDifference] = field(default_factory=list)  # the most expensive kind first
    unseen: list[UnseenResource] = field(default_factory=list)  # the same
    strangers: set[str] = field(default_factory=set)  # clusters that the bill names, and Costboard does not know

    @property
    def month(self) -> str:
        return month_text(self.month_s)

    @property
    def final(self) -> bool:
        return all(one.final for one in self.deliveries)

    @property
    def until_s(self) -> int:
        return max(one.until_s for one in self.deliveries)

    @property
    def invoiced(self) -> int:
        return sum(row.invoiced for row in self.rows)

    @property
    def amortized(self) -> int:
        return sum(row.amortized for row in self.rows)

    def of_type(self, row_type: BillRowType) -> int:
        return sum(row.amortized for row in self.rows if row.type == row_type)

    @property
    def estimate_error(self) -> float | None:
        """How far the estimate was above the bill, for what has both."""
        both = [one for one in self.differences if one.estimated]
        billed = sum(one.amortized for one in both)
        return sum(one.estimated or 0 for one in both) / billed - 1 if billed else None


def claims_in(payer: Payer, month_s: int) -> dict[int, dict[str, ChargeClaim]]:
    """By charge, and then by cluster."""
    days = BilledDay.objects.filter(
        cluster__in=payer.clusters(), start_s__gte=month_s, start_s__lt=month_start(month_s, 1)
    )
    by_cluster = defaultdict(list)
    for name, stored in days.values_list("cluster__name", "claims").iterator():
        by_cluster[name].append(read_claims(stored))
    found: dict[int, dict[str, ChargeClaim]] = defaultdict(dict)
    for name, parts in sorted(by_cluster.items()):
        claims = np.concatenate(parts)
        ids, places = np.unique(claims[:, 0], return_inverse=True)
        sums = np.zeros((len(ids), claims.shape[1] - 1), np.int64)
        np.add.at(sums, places, claims[:, 1:])
        for charge, amounts in zip(ids.tolist(), sums.tolist(), strict=True):
            found[charge][name] = ChargeClaim(charge, *amounts)
    return found


class _Sorting:
    def __init__(self, payer: Payer, month: BillMonth) -> None:
        self._month, self._claims = month, claims_in(payer, month.month_s)
        cursors = LedgerCursor.objects.filter(cluster__in=payer.clusters()).select_related("cluster")
        # Of two with one name in EKS, that which was watched last by the month's end comes first.
        ends_s = month_start(month.month_s, 1)
        known = sorted(
            cursors.exclude(latest_s=None), key=lambda one: (one.cluster.history.first_s < ends_s, one.latest_s)
        )
        self._named = [(one.cluster, bill_names.names_of(one.bill_names)) for one in reversed(known)]
        self._rows: dict[tuple[BillRowType, str, str, str], BillRow] = {}
        self._differences: dict[str, BillDifference] = {}
        self._knows_discounts = bool(payer.discounts())
        self._unpriced: set[int] = set()
        self._is_outdated = bool(unmatched_days(payer.clusters_with_history(), month.month_s, ends_s))

    def _row(self, row_type: BillRowType, cluster: str, account: str, service: str) -> BillRow:
        key = row_type, cluster, account, service
        return self._rows.setdefault(key, BillRow(*key))

    def _add_claim(self, resource: Resource, charge: Charge, cluster: str, claim: ChargeClaim) -> None:
        row = self._row(BillRowType.CLUSTER, cluster, resource.account, charge.service)
        row.invoiced += claim.invoiced
        row.amortized += claim.amortized
        self._unpriced.update([id(row)] if claim.unpriced else ())
        row.estimated = None if id(row) in self._unpriced else (row.estimated or 0) + claim.effective
        title = title_of(charge)
        self._differences.setdefault(title, BillDifference(title, self._knows_discounts)).add(charge, claim)

    def _claims_of(self, payer: str, resource: Resource, charge: Charge) -> dict[str, ChargeClaim]:
        """A frozen day may have claimed more than the bill has now."""
        claims = self._claims.get(charge_id(payer, resource, charge), {}) if resource.key else {}
        amortized, invoiced = max(0, charge.amortized), max(0, charge.invoiced)
        for name, one in claims.items() if self._is_outdated else ():
            claims[name] = one._replace(amortized=min(one.amortized, amortized), invoiced=min(one.invoiced, invoiced))
            amortized, invoiced = amortized - claims[name].amortized, invoiced - claims[name].invoiced
        return claims

    def add(self, payer: str, resource: Resource) -> None:
        tagged = next((one for one, names in self._named if bill_names.is_tagged(names, resource)), None)
        if (named := resource.cluster.removeprefix(ASSIGNED)) and not tagged:
            self._month.strangers.add(named)
        charges = [(charge, self._claims_of(payer, resource, charge)) for charge in resource.charges]
        used = [(c, name, one) for c, claims in charges for name, one in claims.items() if one.is_used]
        for charge, name, claim in used:
            self._add_claim(resource, charge, name, claim)
        cluster = tagged.name if tagged else next((name for _, name, _ in used), named)
        for charge, claims in charges:
            if charge.kind != ChargeKind.SPLIT:
                row_type = TYPE_OF_KIND.get(charge.kind, BillRowType.UNOBSERVED if cluster else BillRowType.OTHER)
                row = self._row(row_type, cluster, resource.account, charge.service)
                row.invoiced += charge.invoiced - sum(one.invoiced for one in claims.values())
                row.amortized += charge.amortized - sum(one.amortized for one in claims.values())
        if tagged and not used:
            self._add_unseen(resource, tagged)

    def _add_unseen(self, resource: Resource, cluster: Cluster) -> None:
        first_s, latest_s = cluster.history
        kind = next((kind for kind in _LEAKS if any(charge.kind == kind for charge in resource.charges)), None)
        watched = resource.start_s < latest_s and resource.end_s > max(first_s, cluster.runs_from_s) + 1
        if kind and watched and (cost := sum(charge.amortized for charge in resource.charges)):
            lasts = resource.end_s > self._month.until_s - DAY
            where = cluster.name, resource.account, resource.region
            self._month.unseen.append(
                UnseenResource(resource.resource_id, kind, *where, cost, resource.end_s - DAY, lasts)
            )

    def finish(self) -> None:
        month, order = self._month, list(BillRowType)
        rows = (row for row in self._rows.values() if row.invoiced or row.amortized or row.estimated)
        month.rows = sorted(rows, key=lambda r: (order.index(r.type), r.cluster, -r.amortized, r.account, r.service))
        month.differences = sorted(self._differences.values(), key=lambda one: (-one.amortized, one.title))
        month.unseen.sort(key=lambda one: (-one.amortized, one.resource_id))


def state_of(deliveries: Sequence[BillDelivery]) -> str:
    """It changes with a month's bill, and with what the ledger has claimed of that."""
    month_s = deliveries[0].month_s
    days = BilledDay.objects.filter(start_s__gte=month_s, start_s__lt=month_start(month_s, 1)).order_by("id")
    names = LedgerCursor.objects.order_by("pk").values_list("pk", "bill_names", "cluster__runs_from_s")
    return repr([[(one.stamp, one.counted_accounts) for one in deliveries], *days.values_list("id", "stamp"), *names])


@lru_cache(maxsize=4)
def _sorted(payer: Payer, month_s: int, deliveries: tuple[BillDelivery, ...], state: str) -> BillMonth:
    sorting = _Sorting(payer, month := BillMonth(month_s, deliveries))
    for delivery in deliveries:
        for resource in store.resources(store.stored_resources([delivery])):
            sorting.add(delivery.payer, resource)
    sorting.finish()
    return month


def months(payer: Payer) -> list[int]:
    return sorted({one.month_s for one in payer.deliveries()})


def bill_month(payer: Payer, month_s: int) -> BillMonth:
    if not (deliveries := tuple(one for one in payer.deliveries() if one.month_s == month_s)):
        fix = "Run `costboard bill add` or `costboard bill import`." if not months(payer) else ""
        raise NoBillError(f"There is no bill for {month_text(month_s)}. {fix}".strip(), "month")
    return _sorted(payer, month_s, deliveries, state_of(deliveries))


def frozen_warnings(clusters: Iterable[Cluster], window: Window) -> Iterator[CostWarning]:
    for name, days_s in unmatched_days(clusters, *window.span).items():
        when = " to ".join(dict.fromkeys(map(day_text, (days_s[0], days_s[-1]))))
        text = f"The runs of {name} were deleted before this bill came, changed or was removed. So its frozen days keep"
        yield CostWarning(WarningCode.FROZEN, f"{text} the costs that they had: {when}.")


def warnings(payer: Payer, month: BillMonth) -> Iterator[CostWarning]:
    window, clusters = Window(month.month_s, month.until_s), list(payer.clusters_with_history())
    if backlog(clusters, window):
        text = "Costboard is still matching this bill to the clusters, so amounts will move between rows."
        yield CostWarning(WarningCode.STILL_BUILDING, text)
    if not all(one.has_resource_ids for one in month.deliveries):
        fix = AdminFix("have the export include resource ids", store.ADD_RESOURCE_IDS)
        yield CostWarning(
            WarningCode.NO_RESOURCE_IDS, "The bill has no resource ids, so no cluster is found in it.", fix
        )
    yield from frozen_warnings(clusters, window)
    if month.strangers:
        text = f"The bill also has EKS clusters that match none here: {listing(sorted(month.strangers))}."
        fix = AdminFix(
            "add them",
            "Add them on the Clusters page. One that is here already needs `costboard cluster add NAME --account ID`.",
            "Add them or, if one is here already, give its account with `costboard cluster add NAME --account ID`.",
        )
        yield CostWarning(WarningCode.UNKNOWN_CLUSTER, text, fix)
    if not month.final:
        text = f"The bill is not final. It reaches to {minute_text(month.until_s)}, and AWS may still restate it."
        yield CostWarning(WarningCode.BILL_NOT_FINAL, text)
    for one_note in dict.fromkeys(note for delivery in month.deliveries for note in delivery.notes):
        yield CostWarning(WarningCode.BILL_NOTE, one_note)
    if payer.every_delivery().filter(month_s=month.month_s).count() > len(month.deliveries) or any(
        one.accounts != one.counted_accounts for one in month.deliveries
    ):
        yield CostWarning(WarningCode.BILL_NOTE, "Exports overlap. Each account is counted once, from the fullest.")
    if payer.demo:
        yield CostWarning(WarningCode.DEMO_DATA, "This is the demo's bill, which is made up.")
