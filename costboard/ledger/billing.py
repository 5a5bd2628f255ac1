"""Joining the bill to a cluster's ledger, a day at a time."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
from django.db.models import Q

from clusters.kube.nodes import HYBRID
from clusters.models import BalancerRun, Cluster, NodeRun, Stretch, VolumeRun
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor, month_start
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError
from costboard.ledger import bill_names
from costboard.ledger.bill_labels import FirstLabels
from costboard.ledger.bill_sightings import fargate_pods_seen, resources_seen, runs_of_day, watch_of
from costboard.ledger.billed_days import (
    ChargeClaim,
    Lessons,
    charge_id,
    digest_of_day,
    ec2_until_s,
    progress_of,
    read_lessons,
    write_claims,
)
from costboard.ledger.calc import bill_extras
from costboard.ledger.calc.bill_matching import (
    DayCharge,
    Flags,
    MatchedDay,
    SeenResource,
    Slot,
    is_ambient,
    match_day,
    slots_in_hour,
    stand_ins,
)
from costboard.ledger.calc.billed_hour import Learned, Rate, Repricing, Tally, key_of_balancer
from costboard.ledger.calc.billed_terms import added
from costboard.ledger.calc.columns import UNMATCHED_DISKS, UNOBSERVED, RowType
from costboard.ledger.calc.hour import Activity, Extra, PricedHour
from costboard.ledger.models import BilledDay, LedgerCursor
from costboard.ledger.payers import Payer
from pricing.bill import store
from pricing.bill.records import HOURS_PER_DAY, Charge, ChargeKind, Numbers, Resource
from pricing.bill.resources import ASSIGNED
from pricing.book import PriceBook
from pricing.models import BillDelivery

_DAYS_OF_RATES, _DAYS_OF_OVERHEAD = 2, 7
_DAYS_AT_ONCE = 8
_read_learned = lru_cache(maxsize=1)(msgspec.json.Decoder(Learned).decode)
_NO_HOURS = np.zeros(HOURS_PER_DAY, bool)


class _DaysAtOnce:
    """A month is unpacked whole, so this keeps some days of each lasting resource, for the days that are built next."""

    def __init__(self) -> None:
        self._days_s = range(0)
        self._kept: dict[tuple[object, ...], list[tuple[Charge, Numbers]]] = {}

    def on_day(self, resource: Resource, day_s: int) -> list[tuple[Charge, Numbers]]:
        if day_s not in self._days_s:
            from_s = max(month_start(day_s), day_s - (_DAYS_AT_ONCE - 1) * DAY)
            self._days_s, self._kept = range(from_s, day_s + DAY, DAY), {}
        if not resource.start_s <= self._days_s.start <= day_s < resource.end_s:
            return resource.on_day(day_s)
        if (key := (bytes(resource.series), resource.start_s, *resource.charges)) not in self._kept:
            self._kept[key] = resource.on_days(self._days_s)
        return [(charge, series[:, self._days_s.index(day_s)]) for charge, series in self._kept[key]]


class ClusterBill:
    """The bill as it stands for one cluster, when this is made."""

    def __init__(self, cluster: Cluster, cursor: LedgerCursor) -> None:
        self.cluster, self.cursor, self._days = cluster, cursor, _DaysAtOnce()
        self.deliveries = [one for one in Payer.of(cluster).deliveries() if one.has_resource_ids]
        self._others: list[LedgerCursor] = []
        if self.deliveries:
            others = LedgerCursor.objects.filter(cluster__in=Payer.of(cluster).clusters()).exclude(pk=cluster.id)
            self._others += others.exclude(latest_s=None).select_related("cluster").defer("cluster__cursors")

    @property
    def names(self) -> list[bill_names.EksCluster]:
        return bill_names.names_of(self.cursor.bill_names)

    @property
    def learned(self) -> Learned:
        return _read_learned(self.cursor.learned)

    def learned_at(self, hour_s: int) -> Learned | None:
        return learned if (learned := self.learned).holds_at(hour_s) else None

    def first_labels(self, day_s: int) -> FirstLabels:
        """Days are built newest first, so by those before the first snapshot's there is nothing more to see."""
        return self._first_labels if day_s + DAY <= self.cluster.history.first_s else FirstLabels(self.cluster)

    @cached_property
    def _first_labels(self) -> FirstLabels:
        return FirstLabels(self.cluster)

    def namesakes(self) -> list[Cluster]:
        """Its other names in Costboard, and clusters that had its name in EKS before it or since."""
        own = {one for one in self.names if one.name}
        return [other.cluster for other in self._others if own.intersection(bill_names.names_of(other.bill_names))]

    def _owned(self, day_s: int) -> list[bool]:
        """For each hour, whether what is tagged with its name is this cluster's, and not a namesake's."""
        if not (namesakes := self.namesakes()):
            return [True] * HOURS_PER_DAY
        watches = {one.id: watch_of(one, day_s) for one in (self.cluster, *namesakes)}

        def rank(cluster_id: int, hour: int) -> tuple[bool, bool, int, int]:
            watch = watches[cluster_id]
            from_s, to_s = watch.counted[hour]
            return from_s >= to_s, watch.first_s <= day_s + hour * HOUR, watch.first_s, cluster_id

        return [min(rank(i, hour) for i in watches) == rank(self.cluster.id, hour) for hour in range(HOURS_PER_DAY)]

    def of_day(self, day_s: int) -> list[BillDelivery]:
        """The deliveries that have reached the day."""
        return [one for one in self.deliveries if one.month_s <= day_s < one.until_s]

    @cached_property
    def _gaps(self) -> list[tuple[int, int]]:
        return list(Stretch.objects.filter(cluster=self.cluster, kind=Stretch.Kind.GAP).values_list("start_s", "end_s"))

    def _settled(self, delivery: BillDelivery, day_s: int) -> Flags:
        """See `DayCharge`."""
        settled = _NO_HOURS.copy()
        for start_s, end_s in self._gaps:
            if start_s < day_s + DAY and end_s > day_s and ec2_until_s(delivery) >= day_s + 2 * DAY:
                settled[max(0, start_s - day_s) // HOUR : -((day_s - end_s) // HOUR)] = True
        return settled

    def awaits_instances(self, day_s: int) -> bool:
        """Whether other services may have reported hours of the day that EC2 has not."""
        return any(not one.final and 0 < store.instances_until_s(one) <= day_s + DAY for one in self.of_day(day_s))

    def bill_digest(self, day_s: int) -> int:
        return digest_of_day(self.deliveries, self.cluster, day_s)

    def digest(self, day_s: int) -> int:
        """Of all that the bill has to say of a day of this cluster."""
        if not (said := self.bill_digest(day_s)):
            return 0
        settled = [self._settled(one, day_s).tolist() for one in self.of_day(day_s)]
        in_eks = [one for one in self.names if not one.name.startswith(ASSIGNED)]  # `said` changes with the rest
        return content_id(said, sorted(settled), in_eks, self._owned(day_s))

    def changed_days(self) -> list[int]:
        """Those that were built on another bill, and can be built again."""
        first_s, latest_s = self.cluster.history
        built = dict(BilledDay.objects.filter(cluster=self.cluster).values_list("start_s", "digest"))
        from_s = 0 if any(one.name for one in self.names) else floor(first_s, DAY)
        billed = {
            s for one in self.deliveries for s in range(max(one.month_s, from_s), min(one.until_s, latest_s), DAY)
        }
        frozen = range(floor(first_s, DAY), self.cluster.runs_from_s)
        return [
            day_s
            for day_s in billed | built.keys()
            if day_s not in frozen and built.get(day_s, 0) != self.digest(day_s)
        ]

    def reaches(self, hour_s: int) -> bool:
        """A daily export's rows run to the end of the day, but hold nothing of the hours after it was read."""
        day_s = floor(hour_s, DAY)
        return any(hour_s < (min(one.until_s, one.read_s) if one.daily else one.until_s) for one in self.of_day(day_s))

    def _charges(self, day_s: int, keys: set[str]) -> Iterator[DayCharge]:
        names, accounts = self.names, {one.account for one in self.names} - {""}
        for delivery in self.of_day(day_s):
            stored, (complete, in_progress) = store.stored_resources([delivery]), progress_of(delivery, day_s)
            settled = self._settled(delivery, day_s)
            today = Q(start_s__lte=day_s, end_s__gt=day_s)
            tags = {
                name for at, region, name, _ in delivery.clusters if any(one.has(at, region, name) for one in names)
            }
            by_tag = store.resources(stored.filter(today, cluster__in=tags), series=True)
            rest = stored.exclude(today & Q(cluster__in=tags)).filter(Q() if complete or settled.any() else today)
            for resource in (*by_tag, *store.resources(rest, keys, series=True)):
                tagged = bill_names.is_tagged(names, resource)
                # Only an instance's or a volume's id is unique beyond its cluster or its account.
                is_foreign = resource.key.startswith("pod/") or (
                    resource.key.startswith("elb/") and accounts and resource.account not in accounts
                )
                if tagged or (resource.key in keys and not is_foreign):
                    progress = complete, in_progress, settled if resource.key.startswith(("i-", "vol-")) else _NO_HOURS
                    for charge, series in self._days.on_day(resource, day_s):
                        if charge.kind != ChargeKind.SPLIT or day_s < self.cluster.history.first_s:
                            yield DayCharge(resource, charge, series, tagged, *progress, delivery.payer)

    def _elsewhere(self, day_s: int, keys: set[str]) -> dict[int, dict[str, Numbers]]:
        """By cluster, the time for which others saw some of the same resources."""
        others = {other.cluster_id: other.cluster for other in self._others}
        times, seen = ("cluster_id", "start_s", "end_s"), defaultdict(list)
        for model, name, prefix in ((NodeRun, "instance_id", "i-"), (VolumeRun, "volume_id", "vol-")) if others else ():
            rows = runs_of_day(model, others.values(), day_s).values_list(name, *times)
            for key, cluster_id, *span in bulk.among(rows, name, (key for key in keys if key.startswith(prefix))):
                seen[cluster_id].append(SeenResource(key, *span))
        balancers = runs_of_day(BalancerRun, others.values(), day_s).values_list("name", "region", *times)
        for hostname, region, cluster_id, *span in balancers if others else ():
            if (key := key_of_balancer(hostname, region)) in keys:
                seen[cluster_id].append(SeenResource(key, *span))
        for namesake in self.namesakes():
            pods = (one for one in fargate_pods_seen(namesake, day_s).values() if one.key in keys)
            seen[namesake.id] += [*pods, *(SeenResource(key, 0, None) for key in keys if is_ambient(key))]
        found: dict[int, dict[str, Numbers]] = defaultdict(
            lambda: defaultdict(lambda: np.zeros(HOURS_PER_DAY, np.int64))
        )
        for cluster_id, some in seen.items():
            for one, seconds in zip(some, watch_of(others[cluster_id], day_s).seen_s(some), strict=True):
                if seconds.any() or not is_ambient(one.key):
                    found[cluster_id][one.key] += seconds
        return found

    def day(self, day_s: int, book: PriceBook, whole: bool) -> "DayBill":
        """Unless the `whole` day is built, only hours are that the bill has not reached."""
        if not (whole and self.of_day(day_s)):
            return DayBill(self, day_s, book, whole)
        pods = fargate_pods_seen(self.cluster, day_s)
        sightings = [*resources_seen(self.cluster, day_s, book.shapes), *pods.values()]
        pod_keys = {run_id: one.key for run_id, one in pods.items()}
        charges = list(self._charges(day_s, {one.key for one in sightings}))
        if len(used := [one.id for one in self.deliveries]) != BillDelivery.objects.filter(id__in=used).count():
            raise OvertakenError("The bill changed meanwhile.")
        if not charges:
            return DayBill(self, day_s, book, whole)
        charges.sort(key=lambda one: (one.resource.account, one.resource.resource_id))
        by_cluster = self._elsewhere(day_s, {one.resource.key for one in charges})
        elsewhere_s: dict[str, Numbers] = {}
        for key, seconds in (pair for seen in by_cluster.values() for pair in seen.items()):
            elsewhere_s[key] = elsewhere_s.get(key, 0) + seconds
        month_hours = (month_start(day_s, 1) - month_start(day_s)) // HOUR
        watch, owned = watch_of(self.cluster, day_s), np.array(self._owned(day_s))
        matched = match_day(charges, watch, sightings, elsewhere_s, owned, month_hours)
        foreign = [one.resource for one in charges if one.resource.cluster and not one.tagged]
        rivals = {
            other.cluster_id
            for other in self._others
            if any(bill_names.is_tagged(bill_names.names_of(other.bill_names), resource) for resource in foreign)
        }
        return DayBill(self, day_s, book, whole, matched, pod_keys, rivals | by_cluster.keys())

    def learn(self) -> Learned:
        """From the latest days in which the bill replaced an estimate."""
        days = BilledDay.objects.filter(cluster=self.cluster, until_s__gt=0).order_by("-start_s")
        latest = days.values_list("start_s", "bill_digest", "lessons")[:_DAYS_OF_OVERHEAD]
        if not (lessons := [read_lessons(text) for s, digest, text in latest if digest == self.bill_digest(s)]):
            return Learned()
        rates: dict[str, Rate] = defaultdict(Rate)
        for name, rate in (pair for day in lessons[:_DAYS_OF_RATES] for pair in day.rates.items()):
            rates[name].add(rate.billed, rate.effective, rate.seconds)
        if rates[UNMATCHED_DISKS].effective <= rates["root-disk"].effective:
            del rates[UNMATCHED_DISKS]
        overhead: Counter[tuple[str, str, str]] = Counter()
        for part, node_group, component, cost in (one for day in lessons for one in day.overhead):
            overhead[part, node_group, component] += cost
        seconds = sum(day.seconds for day in lessons)
        hourly = [(*which, cost * HOUR // seconds) for which, cost in sorted(overhead.items()) if cost > 0]
        terms = added(day.terms for day in lessons).hourly(seconds)
        return Learned(lessons[0].until_s, dict(sorted(rates.items())), hourly, terms)


class DayBill:
    """Reprices the hours of one day, and keeps note of what it replaced."""

    def __init__(
        self,
        bill: ClusterBill,
        day_s: int,
        book: PriceBook,
        whole: bool,
        matched: MatchedDay | None = None,
        pod_keys: dict[int, str] | None = None,
        rivals: Iterable[int] = (),
    ) -> None:
        self._bill, self._day_s, self._shapes, self._whole = bill, day_s, book.shapes, whole
        self._matched, self._pod_keys, self._rivals = matched, pod_keys or {}, list(rivals)
        self._tally, self._lessons, self._has_history = Tally(), Lessons(), False
        self._overhead: Counter[tuple[str, str, str]] = Counter()
        self._parties: dict[bill_extras.BilledWorkload, tuple[int, int]] | None = None

    def before_snapshots(self, hour_s: int) -> PricedHour:
        found: Sequence[Extra] = ()
        if matched := self._matched:
            if self._parties is None:
                named = set(filter(None, map(bill_extras.workload_of, matched.charges)))
                self._parties = self._bill.first_labels(self._day_s).parties(named) if named else {}
            found = bill_extras.extras(matched, (hour_s - self._day_s) // HOUR, {}, self._shapes, self._parties)
            self._has_history |= bool(found)
        return PricedHour([], [], [], [], region=self._bill.cluster.region, extras=found)

    def repriced(self, activity: Activity, listed: PricedHour, effective: PricedHour) -> PricedHour | None:
        """None if the bill changes nothing."""
        amounts: dict[Slot, int] = {}
        unmatched: Mapping[ChargeKind, int] = {}
        found, seconds = [], max(0, activity.end_s - activity.start_s)
        if self._matched:
            hour = (activity.hour_s - self._day_s) // HOUR
            amounts, besides = slots_in_hour(self._matched, hour)
            found = bill_extras.extras(self._matched, hour, besides, self._shapes, None)
            unmatched = stand_ins(self._matched, hour)
        lacks_nodes = effective.nodes and not any(key.startswith("i-") for key, _ in amounts)
        is_reached = bool(amounts) and not (lacks_nodes and self._bill.awaits_instances(self._day_s))
        # The run rate has no bill of its own, whether or not its hour has.
        learned = self._bill.learned_at(activity.hour_s if self._day_s else activity.hour_s + HOUR)
        if learned:
            parts = {extra.line.part for extra in found}
            learned = replace(learned, overhead=[one for one in learned.overhead if one[0] not in parts])
        if not (amounts or found or learned):
            return None
        repricing = Repricing(
            amounts, self._pod_keys, self._shapes, None if is_reached else learned, self._tally, unmatched
        )
        billed = repricing.repriced(listed, effective, seconds)
        billed = billed._replace(extras=[*billed.extras, *found])
        if is_reached:
            self._lessons.until_s = max(self._lessons.until_s, activity.hour_s + HOUR)
            self._lessons.seconds += seconds
            for line, component, amount, from_bill, _ in billed.extras:
                # A node that was missed, or the part of an hour before the first snapshot, does not come again.
                lasting = line.part != UNOBSERVED or (component in ("storage", "network") and seconds == HOUR)
                if from_bill and lasting and line.type == RowType.OVERHEAD:
                    self._overhead[line.part, line.node_group, component] += amount
        return billed

    def _claims(self) -> Iterator[ChargeClaim]:
        if not (matched := self._matched):
            return
        tally = self._tally
        sums = (one.sum(axis=1).tolist() for one in (matched.claimed, matched.claimed_invoiced, matched.unobserved))
        covers = (matched.covering.sum(axis=1) > 0).tolist()
        for one, slot, covering, *amounts in zip(matched.charges, matched.slots, covers, *sums, strict=True):
            if one.charge.kind != ChargeKind.SPLIT and (covering or any(amounts)):
                replaced = (0, 0, 0)
                self._lessons.terms.add(one.charge, amounts[0], tally.instances.get(one.resource.key))
                if covering and slot:  # of a slot's charges, the first stands for its estimate
                    replaced = tally.effective.pop(slot, 0), tally.listed.pop(slot, 0), slot in tally.unpriced
                yield ChargeClaim._make((charge_id(one.payer, one.resource, one.charge), *amounts, *replaced))

    def save(self) -> list[int]:
        """Returns the other clusters whose day may have changed with this one's."""
        which: dict[str, Any] = {"cluster": self._bill.cluster, "start_s": self._day_s}
        if not self._whole:
            return []
        if not (digest := self._bill.digest(self._day_s)):
            BilledDay.objects.filter(**which).delete()
            return []
        claims = write_claims(self._claims())
        self._lessons.rates, self._lessons.terms = dict(self._tally.rates), added([self._lessons.terms])
        self._lessons.overhead = [(*line, cost) for line, cost in self._overhead.items()]
        unchanged = self._rivals and BilledDay.objects.filter(**which, claims=claims).exists()
        values = {"digest": digest, "until_s": self._lessons.until_s, "claims": claims, "stamp": zlib.crc32(claims)}
        values |= {"has_history": self._has_history, "bill_digest": self._bill.bill_digest(self._day_s)}
        hybrid = runs_of_day(NodeRun, [self._bill.cluster], self._day_s).filter(manager=HYBRID)
        values["has_prepaid"] = bool(self._matched and self._matched.has_prepaid) or hybrid.exists()
        BilledDay.objects.update_or_create(
            **which, defaults=values | {"lessons": msgspec.json.encode(self._lessons).decode()}
        )
        return [] if unchanged else self._rivals
