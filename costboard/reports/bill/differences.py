"""How the bill differs from the estimate for each kind of resource, and why."""

from dataclasses import dataclass
from typing import NamedTuple

from costboard.base.money import CENT
from costboard.ledger.billed_days import ChargeClaim
from pricing.bill.records import RESERVED, SAVINGS_PLAN, Charge
from pricing.bill.records import ChargeKind as Kind
from pricing.items import SPOT

TITLES = {
    **dict.fromkeys((Kind.INSTANCE, Kind.INSTANCE_EXTRA), "Instances"),
    Kind.AUTO_MODE: "Auto Mode fees",
    **dict.fromkeys((Kind.FARGATE_CPU, Kind.FARGATE_MEMORY, Kind.FARGATE_STORAGE), "Fargate pods"),
    **dict.fromkeys((Kind.CONTROL_PLANE, Kind.EXTENDED_SUPPORT, Kind.EKS_FEE), "Control planes"),
    **dict.fromkeys((Kind.VOLUME, Kind.VOLUME_PERFORMANCE), "Volumes and nodes' disks"),
    Kind.BALANCER: "Load balancers",
    Kind.CAPACITY_UNITS: "Load balancer capacity units",
    Kind.ZONE_TRANSFER: "Data transfer between zones",
    Kind.REGION_TRANSFER: "Data transfer between regions",
    Kind.INTERNET_TRANSFER: "Data transfer to the internet",
    Kind.NAT_GATEWAY: "NAT gateways",
    Kind.PUBLIC_IPV4: "Public IPv4 addresses",
}
_SPOT = "Spot instances"


def title_of(charge: Charge) -> str:
    return _SPOT if charge.purchase == SPOT else TITLES[charge.kind]


class DifferenceCause(NamedTuple):
    cause: str
    amount: int


@dataclass
class BillDifference:
    title: str
    knows_discounts: bool  # the estimate has negotiated discounts of its own
    amortized: int = 0
    _effective: int = 0
    _listed: int = 0
    _unpriced: bool = False
    _by_commitments: int = 0  # what the bill says that these two took off
    _by_discounts: int = 0

    def add(self, charge: Charge, claim: ChargeClaim) -> None:
        self.amortized += claim.amortized
        self._effective += claim.effective
        self._listed += claim.listed
        self._unpriced |= bool(claim.unpriced)
        if charge.amortized:
            self._by_discounts += (charge.gross - charge.amortized) * claim.amortized // charge.amortized
            if charge.purchase in (SAVINGS_PLAN, RESERVED):
                self._by_commitments += max(1, (charge.public - charge.gross) * claim.amortized // charge.amortized)

    @property
    def estimated(self) -> int | None:
        return None if self._unpriced else self._effective

    @property
    def difference(self) -> int | None:
        return None if self._unpriced else self.amortized - self._effective

    @property
    def causes(self) -> list[DifferenceCause]:
        """They add up to the difference, but for any of less than a cent. The largest comes first."""
        if (difference := self.difference) is None:
            return [DifferenceCause("Some had no price", self.amortized - self._effective)]
        if not self._listed:
            return [DifferenceCause("Only the bill knows it", difference)]
        # The estimate's own savings are not kept apart, so they are set against the bill's commitments first.
        expected = self._listed - self._effective
        of_discounts = min(self._by_discounts, max(0, expected - self._by_commitments)) if self.knows_discounts else 0
        discounts = of_discounts - self._by_discounts
        commitments = expected - of_discounts - self._by_commitments
        if 0 < self._by_commitments < CENT:  # the bill has commitments, but no public prices to tell them by
            commitments = difference - discounts
        prices = "Spot prices and time run" if self.title == _SPOT else "Prices, sizes and time run"
        found = (
            DifferenceCause("Savings Plans and reservations", commitments),
            DifferenceCause("Negotiated discounts", discounts),
            DifferenceCause(prices, difference - commitments - discounts),
        )
        return sorted((one for one in found if abs(one.amount) >= CENT), key=lambda one: -abs(one.amount))
