"""Summing a month's lines into resources, each with its charges by the hour or the day."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from costboard.base.clock import DAY, HOUR, month_start
from costboard.base.digest import content_id
from costboard.base.errors import UserError
from costboard.base.money import divide
from pricing.bill import resources
from pricing.bill.columns import TENTHS_PER_NANO
from pricing.bill.records import (
    AMORTIZED,
    BEYOND_CLUSTERS,
    HOURS_PER_DAY,
    INVOICED,
    MEASURES,
    RESERVED,
    SAVINGS_PLAN,
    USAGE,
    Charge,
    ChargeKind,
    Numbers,
    ParsedDelivery,
    Resource,
    encode_series,
)
from pricing.items import SPOT

Tags = tuple[tuple[str, str], ...]
WORKLOAD_TAGS = ("aws_eks_workload_type", "aws_eks_workload_name", "aws_eks_deployment")
# Their usage says how long the resource ran, or how large it was. So they are kept even where they cost nothing.
_METERED = (
    *(ChargeKind.INSTANCE, ChargeKind.VOLUME, ChargeKind.BALANCER, ChargeKind.CONTROL_PLANE),
    *(ChargeKind.FARGATE_CPU, ChargeKind.FARGATE_MEMORY),
)
_PURCHASES = {resources.COVERED_BY_PLAN: SAVINGS_PLAN, resources.COVERED_BY_RESERVATION: RESERVED}


class LineGroup(NamedTuple):
    """Lines that differ only in their time and their amounts. A resource's come together, the latest last."""

    number: int
    account: str
    resource_id: str
    line_type: str
    service: str
    usage_type: str
    operation: str
    region: str
    tags: str
    daily: bool
    gross: int
    public: int

    @property
    def resource(self) -> tuple[str, str]:
        return self.account, self.resource_id


class _ChargeKey(NamedTuple):
    account: str
    resource_id: str
    of_clusters: bool
    tags: Tags  # where they part one resource's costs, as those of a database that changes its team
    kind: ChargeKind
    service: str
    usage_type: str = ""
    operation: str = ""
    purchase: str = ""

    @property
    def resource(self) -> tuple[str, str, bool, Tags]:
        return self.account, self.resource_id, self.of_clusters, self.tags


@lru_cache(maxsize=4096)
def _tags(text: str) -> Tags:
    try:
        given = msgspec.json.decode(text or "{}", type=dict[str, str | bool | float | None])
    except msgspec.MsgspecError:
        raise UserError(f"The bill has tags that are not a JSON object: {text!r:.100}.", "file") from None
    # PostgreSQL stores no null character.
    return tuple(sorted((resources.tag_key(k), str(v).replace("\0", "")) for k, v in given.items() if v))


def _charge_key(group: LineGroup) -> _ChargeKey:
    kind = resources.kind_of(group.line_type, group.service, group.resource_id, group.usage_type)
    if kind in BEYOND_CLUSTERS:
        return _ChargeKey(*group.resource, False, _tags(group.tags), kind, group.service)
    if kind == ChargeKind.SPLIT:
        workload = tuple((key, value) for key, value in _tags(group.tags) if key in WORKLOAD_TAGS)
        measure = "GB" if "-GB-" in group.usage_type else "vCPU" if "vCPU" in group.usage_type else "GPU"
        return _ChargeKey(*group.resource, True, workload, kind, group.service, measure)
    key = _ChargeKey(*group.resource, True, (), kind, group.service, purchase=_PURCHASES.get(group.line_type, ""))
    if kind not in (ChargeKind.INSTANCE, ChargeKind.VOLUME):
        return key
    key = key._replace(usage_type=resources.without_region(group.usage_type))
    if kind == ChargeKind.VOLUME:
        return key
    return key._replace(operation=group.operation, purchase=SPOT if "Spot" in group.usage_type else key.purchase)


def _invoiced_key(group: LineGroup, key: _ChargeKey) -> _ChargeKey:
    """Usage under a Savings Plan is invoiced at on-demand prices, and cancelled by rows that name no resource."""
    if group.line_type != resources.COVERED_BY_PLAN:
        return key
    return _ChargeKey(group.account, "", False, (), ChargeKind.COMMITMENT, group.service)


class MonthSums:
    """Adds resources to a delivery, and keeps its digests in step."""

    def __init__(self, delivery: ParsedDelivery) -> None:
        self._delivery = delivery
        self._days = (month_start(delivery.month_s, 1) - delivery.month_s) // DAY
        self._remainders = {own: np.zeros((2, self._days), np.int64) for own in (False, True)}
        self._each_day = np.indices((2, self._days))  # of the two measures that are money
        self._digests = np.zeros(self._days, np.uint64)
        self._weights = np.array([content_id(i) | 1 for i in range(len(MEASURES) * HOURS_PER_DAY)], np.uint64)
        delivery.day_digests = self._digests.tolist()

    def _by_hour(self, charges: int, places: Sequence[Numbers], lines: Mapping[str, Numbers]) -> Numbers:
        """By charge, measure, day and hour. A line is spread evenly, and kept within the month."""
        hours = self._days * HOURS_PER_DAY
        first = np.clip((lines["start_s"] - self._delivery.month_s) // HOUR, 0, hours - 1)
        end = np.clip(-((self._delivery.month_s - lines["end_s"]) // HOUR), first + 1, hours)
        steps = np.zeros((len(MEASURES), charges * (hours + 1)), np.int64)
        for of_measure, place, name in zip(steps, places, ("amortized", "invoiced", "usage"), strict=True):
            each, rest = np.divmod(lines[name], end - first)
            for hour, step in ((first, each + 1), (first + rest, -1), (end, -each)):
                np.add.at(of_measure, place * (hours + 1) + hour, step)
        summed = steps.reshape(len(MEASURES), charges, -1).cumsum(axis=2)[:, :, :-1]
        return summed.transpose(1, 0, 2).reshape(charges, len(MEASURES), self._days, HOURS_PER_DAY)

    def _to_nano(self, series: Numbers, of_clusters: bool) -> None:
        """Like hours get like amounts, and a day's first takes what that leaves.

        What rounding leaves of the day is carried to the same day of the next charge. So no day depends on another.
        """
        money, remainders = series[:USAGE], self._remainders[of_clusters]
        owed = money.sum(axis=2) + remainders
        due, each = (owed + TENTHS_PER_NANO // 2) // TENTHS_PER_NANO, money // TENTHS_PER_NANO
        remainders[:] = owed - due * TENTHS_PER_NANO
        each[*self._each_day, (money != 0).argmax(axis=2)] += due - each.sum(axis=2)
        money[:] = each

    def add(self, groups: Sequence[LineGroup], lines: Mapping[str, Numbers]) -> None:
        """`lines` has the `number` of each line's group, its times and its amounts."""
        keys = [_charge_key(group) for group in groups]
        invoiced_keys = [_invoiced_key(group, key) for group, key in zip(groups, keys, strict=True)]
        places = {key: place for place, key in enumerate(sorted({*keys, *invoiced_keys}))}
        own, invoiced = (
            np.array([places[key] for key in some])[lines["number"] - groups[0].number]
            for some in (keys, invoiced_keys)
        )
        series = self._by_hour(len(places), (own, invoiced, own), lines)
        groups_of = defaultdict(list)
        for group, key in zip(groups, keys, strict=True):
            groups_of[key].append(group)
        for _, of_resource in groupby(places, lambda key: key.resource):
            self._add_resource([(key, groups_of[key], series[places[key]]) for key in of_resource])
        self._delivery.day_digests = self._digests.tolist()

    def _add_resource(self, parts: list[tuple[_ChargeKey, list[LineGroup], Numbers]]) -> None:
        charged = []
        for key, groups, series in parts:
            if key.kind not in _METERED:
                series[USAGE] = 0
            if key.kind == ChargeKind.SPLIT:
                series[AMORTIZED] //= TENTHS_PER_NANO
                series[INVOICED] = 0
            else:
                self._to_nano(series, key.of_clusters)
            if series.any():
                daily = not key.of_clusters or any(group.daily for group in groups)
                gross, public = (
                    divide(sum(getattr(group, name) for group in groups), TENTHS_PER_NANO)
                    for name in ("gross", "public")
                )
                what = key.kind, key.service, key.usage_type, key.operation, key.purchase, daily
                amortized, invoiced, usage = series.sum(axis=(1, 2)).tolist()
                charged.append((Charge(*what, amortized, invoiced, usage, gross, public), series))
        if charged:
            groups = sorted(group for _, some, _ in parts for group in some)
            self._store(parts[0][0], groups, charged)

    def _store(self, key: _ChargeKey, groups: list[LineGroup], charged: list[tuple[Charge, Numbers]]) -> None:
        is_split = key.kind == ChargeKind.SPLIT
        tags = dict(key.tags if is_split else sorted({k: v for one in groups for k, v in _tags(one.tags)}.items()))
        regions = [one.region for one in groups if one.region and "Bytes" not in one.usage_type]
        days = np.flatnonzero(np.any([series.any(axis=(0, 2)) for _, series in charged], axis=0))
        first, end = int(days[0]), int(days[-1]) + 1
        kept = [series[:, first:end].sum(axis=2) if c.daily else series[:, first:end] for c, series in charged]
        resource = Resource(
            key.account,
            key.resource_id,
            resources.match_key(key.resource_id) if key.of_clusters else "",
            resources.region_in(key.resource_id) or next(iter(regions), ""),
            resources.cluster_of(key.resource_id, tags) if key.of_clusters else "",
            tags,
            self._delivery.month_s + first * DAY,
            self._delivery.month_s + end * DAY,
            [charge for charge, _ in charged],
            encode_series([series.reshape(len(MEASURES), -1) for series in kept]),
        )
        self._delivery.resources.append(resource)
        if key.of_clusters:
            for charge, series in charged:
                named = content_id(key.resource, resource.cluster, resource.region, tags, charge.kind, charge.daily)
                by_day = series.transpose(1, 0, 2).reshape(self._days, -1).astype(np.uint64)
                self._digests += (by_day * self._weights).sum(axis=1) * np.uint64(named | 1)  # which wraps around
