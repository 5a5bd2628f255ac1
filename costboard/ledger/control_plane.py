"""Which of EKS's fees a control plane pays, and for how long."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from django.db import transaction
from django.db.models import F

from clusters.models import Cluster, Stretch
from costboard.audit.models import Entry
from costboard.base.clock import minute_text, parse_time, rfc3339
from costboard.base.errors import UserError
from costboard.base.parameters import choice
from costboard.ledger.calc.hour import Surcharge
from costboard.ledger.models import LedgerCursor
from pricing import support_calendar
from pricing.items import EXTENDED_SUPPORT, PROVISIONED_TIER, TIERS

Kind = Stretch.Kind
STANDARD_TIER = "standard"
TIER_CHOICES = (STANDARD_TIER, *TIERS)


class _Fee(NamedTuple):
    name: str
    from_s: int = 0
    estimated: str = ""


def _fee(kind: str, value: str) -> _Fee | None:
    if kind == Kind.TIER:
        return None if value == STANDARD_TIER else _Fee(PROVISIONED_TIER.format(value))
    if kind == Kind.EXTENDED_SUPPORT:
        return _Fee(EXTENDED_SUPPORT)
    if kind not in (Kind.VERSION, Kind.KUBELET_VERSION):
        return None
    support = support_calendar.extended_support(int(value))
    if not support.published:
        return _Fee(EXTENDED_SUPPORT, support.from_s, f"1.{value} is newer than Costboard's calendar")
    guessed = f"only the kubelets' version, 1.{value}, is known" if kind == Kind.KUBELET_VERSION else ""
    return _Fee(EXTENDED_SUPPORT, support.from_s, guessed)


def surcharges(stretches: Iterable[Stretch], from_s: int, to_s: int) -> list[Surcharge]:
    seconds: Counter[tuple[str, str]] = Counter()
    for stretch in stretches:
        if fee := _fee(stretch.kind, stretch.value):
            seconds[fee.name, fee.estimated] += max(
                0, min(stretch.end_s, to_s) - max(stretch.start_s, fee.from_s, from_s)
            )
    return [Surcharge(name, total, estimated) for (name, estimated), total in sorted(seconds.items()) if total]


def surcharges_now(cluster: Cluster, seconds: int) -> list[Surcharge]:
    """Those of the latest snapshot, as if they held for so long."""
    fees = (_fee(kind, value) for kind, value in sorted(cluster.control_plane.items()))
    return [Surcharge(f.name, seconds, f.estimated) for f in fees if f and f.from_s <= (cluster.latest_s or 0)]


def in_extended_support(cluster: Cluster) -> bool:
    return any(surcharge.name == EXTENDED_SUPPORT for surcharge in surcharges_now(cluster, 1))


@transaction.atomic
def state_tier(cluster: Cluster, tier: str, since: str = "") -> str:
    """For a cluster whose tier EKS does not report. Returns a sentence that says what was done."""
    tier = choice("tier", tier.lower().removeprefix("tier-"), TIER_CHOICES)
    Cluster.objects.filter(id=cluster.id).update(revision=F("revision") + 1)  # a snapshot on its way must start again
    cluster.refresh_from_db()
    if cluster.eks_reports_tier:
        raise UserError(f"EKS reports the tier of {cluster.name}, so it cannot be set here.", "tier")
    first_s, latest_s = cluster.history
    since_s = max(parse_time(since, "since") if since else 0, first_s, cluster.runs_from_s)
    if since_s > latest_s:
        raise UserError(f"That is after the latest snapshot, which was at {minute_text(latest_s)}.", "since")
    stretches = cluster.stretches.filter(kind=Kind.TIER)
    stretches.filter(start_s__gte=since_s).delete()
    stretches.filter(end_s__gt=since_s).update(end_s=since_s)
    cluster.extend_stretch(Kind.TIER, since_s, latest_s, tier)
    Cluster.objects.filter(id=cluster.id).update(control_plane=cluster.control_plane | {Kind.TIER: tier})
    before, after = {"tier": cluster.control_plane.get(Kind.TIER)}, {"tier": tier, "since": rfc3339(since_s)}
    Entry.of("cluster", cluster.name, before, after).save()
    LedgerCursor.objects.filter(cluster=cluster).update(assumptions=0, turn=F("turn") + 1)
    frozen = " Earlier days are frozen, and keep their figures." if since_s == cluster.runs_from_s > first_s else ""
    return f"The control plane of {cluster.name} is charged at the {tier} tier from {minute_text(since_s)}.{frozen}"
