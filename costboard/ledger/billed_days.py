"""What is stored of a day that was matched to the bill, and whether the bill has changed since."""

import zlib
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from clusters.models import Cluster
from costboard.base.clock import DAY, floor, month_start
from costboard.base.digest import content_id
from costboard.ledger.calc.billed_hour import Rate
from costboard.ledger.calc.billed_terms import BilledTerms
from costboard.ledger.models import BilledDay
from costboard.ledger.payers import Payer
from pricing.bill import store
from pricing.bill.records import Charge, Numbers, Resource
from pricing.models import BillDelivery

_STORED = np.dtype("<i8")


class ChargeClaim(NamedTuple):
    """A cluster's part of a charge, and the estimates that it replaced. It is stored as 64-bit integers."""

    charge_id: int
    amortized: int
    invoiced: int
    unobserved: int  # what the ledger has of it besides
    effective: int
    listed: int
    unpriced: int  # 1 if the estimate lacked a price

    @property
    def is_used(self) -> bool:
        return bool(self.amortized or self.invoiced or self.listed or self.unpriced)


class Lessons(msgspec.Struct):
    """What a day has to say of later hours. It is stored as JSON."""

    until_s: int = 0  # the end of the last hour in which the bill replaced an estimate
    seconds: int = 0  # that were watched in such hours
    rates: dict[str, Rate] = {}
    overhead: list[tuple[str, str, str, int]] = []  # part, node group, component and cost
    terms: BilledTerms = msgspec.field(default_factory=BilledTerms)


def charge_id(payer: str, resource: Resource, charge: Charge) -> int:
    """The same in every delivery."""
    what = charge.kind, charge.service, charge.usage_type, charge.operation, charge.purchase
    return content_id(payer, resource.account, resource.resource_id, *what)


def write_claims(claims: Iterable[ChargeClaim]) -> bytes:
    return zlib.compress(np.array(list(claims), _STORED).T.tobytes())


def read_claims(stored: bytes | memoryview) -> Numbers:
    """A row for each `ChargeClaim`."""
    return np.frombuffer(zlib.decompress(stored), _STORED).reshape(len(ChargeClaim._fields), -1).T


def read_lessons(text: str) -> Lessons:
    return msgspec.json.decode(text, type=Lessons)


def progress_of(delivery: BillDelivery, day_s: int) -> tuple[bool, bool]:
    """`DayCharge.complete` and `in_progress`."""
    complete = delivery.final and delivery.until_s == month_start(delivery.month_s, 1)
    return complete, delivery.daily and not delivery.final and ec2_until_s(delivery) <= day_s + DAY


def ec2_until_s(delivery: BillDelivery) -> int:
    return min(delivery.until_s, store.instances_until_s(delivery) or delivery.until_s)


def digest_of_day(deliveries: Iterable[BillDelivery], cluster: Cluster, day_s: int) -> int:
    """0 if they have nothing to say of the day."""
    said = [
        (digest, one.payer, one.counted_accounts, *progress_of(one, day_s))
        for one in deliveries
        if one.has_resource_ids and one.month_s <= day_s < one.until_s
        if (digest := one.day_digests[(day_s - one.month_s) // DAY]) or day_s + DAY > cluster.history.first_s
    ]
    return content_id(sorted(said)) if said else 0


def unmatched_days(clusters: Iterable[Cluster], start_s: int, end_s: int) -> dict[str, list[int]]:
    """By cluster, the frozen days whose bill has come, changed or gone since their runs were deleted."""
    found, deliveries = {}, cache(Payer.deliveries)
    for one in clusters:
        first_s, latest_s = one.history
        if frozen := range(floor(max(start_s, first_s), DAY), min(end_s, latest_s, one.runs_from_s), DAY):
            days = BilledDay.objects.filter(cluster=one, start_s__gte=frozen.start, start_s__lt=frozen.stop)
            built, bill = dict(days.values_list("start_s", "bill_digest")), deliveries(Payer.of(one))
            if days_s := [day_s for day_s in frozen if built.get(day_s, 0) != digest_of_day(bill, one, day_s)]:
                found[one.name] = days_s
    return found
