"""The bill's other services and resources as rows of a report, which the rules for workloads give to teams.

Each is taken for a workload of the cluster `SERVICES`: its namespace is its account, its name is its service, and its
labels are its cost allocation tags. They are in no ledger, since they are only ever wanted whole.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from costboard.base.clock import DAY, HOUR, duration_text, month_start, now_s
from costboard.base.warnings import AdminFix, CostWarning, WarningCode
from costboard.ledger.billed_days import ChargeClaim, charge_id, read_claims, unmatched_days
from costboard.ledger.calc.billed_hour import LEARNED_FOR_S
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.sheets import Numbers
from costboard.ledger.models import BilledDay
from costboard.ledger.payers import Payer, billed_payer
from costboard.reports.bill.month import TYPE_OF_KIND, state_of
from costboard.reports.dimensions import LABEL
from costboard.reports.grouping import Group
from costboard.reports.query import SERVICES, Query
from costboard.reports.window import Window
from costboard.teams.ownership import Labelled, LabelledWorkload, Ownership
from pricing.bill import store
from pricing.bill.records import ChargeKind
from pricing.bill.resources import is_infrastructure
from pricing.models import BillDelivery

KIND = "AwsService"
_DAYS_OF_RUN_RATE = 7
_USUAL_LAG_S = 2 * DAY

_Service = tuple[str, str, tuple[tuple[str, str], ...]]  # an account, a service and tags
_Key = Callable[..., Group | None]  # gives a query's row for the parts of a `_Service`


def _in_ledgers(payer: Payer, month_s: int, days: int) -> dict[int, Numbers]:
    """By charge and day."""
    found: dict[int, Numbers] = defaultdict(lambda: np.zeros(days, np.int64))
    built = BilledDay.objects.filter(
        cluster__in=payer.clusters(), start_s__gte=month_s, start_s__lt=month_s + days * DAY
    )
    for day_s, stored in built.values_list("start_s", "claims").iterator():
        for claim in map(ChargeClaim._make, read_claims(stored).tolist()):
            found[claim.charge_id][(day_s - month_s) // DAY] += claim.amortized + claim.unobserved
    return dict(found)


def _unmatched_s(payer: Payer, start_s: int, end_s: int) -> set[int]:
    return set().union(*unmatched_days(payer.clusters_with_history(), start_s, end_s).values())


def _has_prepaid_nodes(payer: Payer) -> bool:
    """In any month, since a Capacity Block is paid for ahead."""
    return BilledDay.objects.filter(cluster__in=payer.clusters(), has_prepaid=True).exists()


def _by_day(payer: Payer, deliveries: tuple[BillDelivery, ...]) -> dict[tuple[_Service, bool], Numbers]:
    left_out = (*TYPE_OF_KIND, *([ChargeKind.CAPACITY] if _has_prepaid_nodes(payer) else ()))
    return _summed(payer, deliveries, left_out, state_of(deliveries))


@lru_cache(maxsize=16)
def _summed(
    payer: Payer, deliveries: tuple[BillDelivery, ...], left_out: tuple[ChargeKind, ...], state: str
) -> dict[tuple[_Service, bool], Numbers]:
    """Of one month: what no tag gives to a cluster and no ledger has, by whether a cluster used it at another time.

    Where the clusters' own resources cannot be told from the rest, all that could be theirs is left out.
    """
    days_s = range(month_s := deliveries[0].month_s, month_start(month_s, 1), DAY)
    held, unmatched_s = _in_ledgers(payer, month_s, len(days_s)), _unmatched_s(payer, month_s, days_s.stop)
    matched = np.array([day_s not in unmatched_s for day_s in days_s])
    found: dict[tuple[_Service, bool], Numbers] = defaultdict(lambda: np.zeros(len(days_s), np.int64))
    for delivery in deliveries:
        for resource in store.resources(store.stored_resources([delivery]).filter(cluster=""), series=True):
            own = slice((resource.start_s - month_s) // DAY, (resource.end_s - month_s) // DAY)
            for charge, amounts in resource.by_day():
                if charge.kind in left_out or (not delivery.has_resource_ids and is_infrastructure(charge.service)):
                    continue
                used = held.get(charge_id(delivery.payer, resource, charge)) if resource.key else None
                rest = amounts if used is None else amounts - used[own]
                if (rest := np.where(matched[own], rest, 0) if resource.key else rest).any():
                    service = resource.account, charge.service, tuple(resource.tags.items())
                    found[service, used is not None][own] += rest
    return dict(found)


def _as_workload(account: str, service: str, tags: tuple[tuple[str, str], ...]) -> LabelledWorkload:
    return LabelledWorkload(SERVICES, account, KIND, service, Labelled({}, dict(tags), {"account": account}))


def teams(rules: Ownership) -> set[str]:
    """Those that have services in the bill's latest month."""
    every = (payer := billed_payer()).deliveries()
    latest = tuple(one for one in every if one.month_s == every[-1].month_s)
    found = _by_day(payer, latest) if latest else {}
    return {team for service, _ in found if (team := rules.team(_as_workload(*service)))}


def warnings(query: Query) -> Iterator[CostWarning]:
    if not query.has_services:
        return
    payer, (start_s, end_s) = billed_payer(), query.window.span
    text = "Other services leave out instances, volumes and networking"
    if any(not one.has_resource_ids for one in payer.deliveries() if one.month_s < end_s and one.until_s > start_s):
        fix = AdminFix("have the export include resource ids", store.ADD_RESOURCE_IDS)
        yield CostWarning(WarningCode.NO_RESOURCE_IDS, f"{text}, since the bill has no resource ids.", fix)
    elif _unmatched_s(payer, start_s, end_s):
        yield CostWarning(WarningCode.FROZEN, f"{text} on frozen days, since those may be the clusters' own.")
    past = Window(start_s, max(start_s, min(end_s, now_s())))
    if (lacking_s := past.end_s - start_s - covered_s(past)) > 0:
        code = WarningCode.NO_BILL if lacking_s > _USUAL_LAG_S else WarningCode.BILL_NOT_FINAL
        lacking = f"The bill lacks {duration_text(lacking_s)} of this window"
        yield CostWarning(code, f"{lacking}, so other services are left out for that time.")
    if _has_prepaid_nodes(payer):
        fees = "Other services leave out the fees of Capacity Blocks, Dedicated Hosts, Outposts and hybrid nodes"
        yield CostWarning(WarningCode.BILL_NOTE, f"{fees}, since the estimates of nodes stand for those.")


def _group(query: Query, account: str, service: str, tags: tuple[tuple[str, str], ...]) -> Group | None:
    named = _as_workload(account, service, tags)
    known = named._asdict() | {"team": query.rules.team(named), "account": account}

    def value(field: str) -> str | None:
        return named.labels.value(field.removeprefix(LABEL)) if field.startswith(LABEL) else known.get(field) or None

    for field, allowed in query.filters.items():
        if (value(field) or "") not in (query.rules.followed(allowed) if field == "team" else allowed):
            return None
    return Group(RowType.ALLOCATED, tuple(map(value, query.fields))) if query.viewer.sees(known["team"]) else None


def _months(
    query: Query, start_s: int, end_s: int, lasting: bool, key: _Key
) -> Iterator[tuple[int, int, dict[Group, Numbers]]]:
    """Each one's start, the end of its bill, and the costs of its days."""
    payer, by_month = billed_payer(), defaultdict(list)
    for one in payer.deliveries() if query.has_services else ():
        if one.month_s < end_s and month_start(one.month_s, 1) > start_s:
            by_month[one.month_s].append(one)
    for month_s, deliveries in by_month.items():
        groups: dict[Group, Numbers] = {}
        for (service, was_used), amounts in _by_day(payer, tuple(deliveries)).items():
            if not (lasting and was_used) and (group := key(query, *service)):
                groups[group] = groups.get(group, 0) + amounts
        yield month_s, max(one.until_s for one in deliveries), groups


def spent(query: Query, edges_s: list[int], lasting: bool = False, key: _Key = _group) -> dict[Group, Numbers]:
    """Between each time and the next. They are kept by the day, so a part of a day gets that part of its cost.

    What is `lasting` leaves out resources that a cluster used, since its own run rate has those.
    """
    found: dict[Group, Numbers] = {}
    for month_s, until_s, groups in _months(query, edges_s[0], edges_s[-1], lasting, key):
        day, into_s = np.divmod(np.clip(edges_s, month_s, month_start(month_s, 1)) - month_s, DAY)
        hours = np.clip((until_s - month_s - day * DAY) // HOUR, 1, DAY // HOUR)  # the bill's last day is shorter
        hours[month_s + day * DAY >= until_s] = DAY // HOUR
        for group, daily in groups.items():
            before, of_day = np.r_[0, daily.cumsum()][day], np.r_[daily, 0][day]
            found[group] = found.get(group, 0) + np.diff(before + of_day * np.minimum(into_s // HOUR, hours) // hours)
    return found


def covered_s(window: Window) -> int:
    """The time of a window that the bill has."""
    reached = {one.month_s: one.until_s for one in sorted(billed_payer().deliveries(), key=lambda one: one.until_s)}
    return sum(
        max(0, min(until_s, window.end_s) - max(month_s, window.start_s)) for month_s, until_s in reached.items()
    )


def by_workload(query: Query, rules: Ownership) -> Iterator[tuple[LabelledWorkload, int, int, int]]:
    """Each that the rules give to another team, with its cost in the window, in all of history, and for an hour."""
    payer, found = billed_payer(), set()
    for _, each in groupby(payer.deliveries() if query.has_services else (), lambda one: one.month_s):
        deliveries = tuple(each)
        found |= {service for service, _ in _by_day(payer, deliveries)}
    moving = {one for one in found if query.rules.team(named := _as_workload(*one)) != rules.team(named)}

    def itself(query: Query, *service: Any) -> Group | None:
        return Group(RowType.ALLOCATED, cast(Any, service)) if service in moving else None

    now, ever = (spent(query, list(span), key=itself) for span in (query.window.span, (0, month_start(now_s(), 1))))
    hourly = run_rate(query, itself).hourly
    for group, whole in ever.items():
        named = _as_workload(*cast(_Service, group.values))
        yield named, int(np.sum(now.get(group, 0))), int(whole.sum()), hourly.get(group, 0)


class ServiceRunRate(NamedTuple):
    until_s: int  # the end of the bill
    hourly: dict[Group, int]


def run_rate(query: Query, key: _Key = _group) -> ServiceRunRate:
    """The mean of the bill's last week, unless the bill has stopped."""
    deliveries = billed_payer().deliveries() if query.has_services else []
    until_s = max((one.until_s for one in deliveries), default=0)
    if not (query.window.end_s > until_s - _DAYS_OF_RUN_RATE * DAY and now_s() < until_s + LEARNED_FOR_S):
        return ServiceRunRate(until_s, {})
    from_s = max(until_s - _DAYS_OF_RUN_RATE * DAY, deliveries[0].month_s)
    hours, lately = max(1, (until_s - from_s) // HOUR), spent(query, [from_s, until_s], True, key)
    return ServiceRunRate(until_s, {group: int(cost[0]) // hours for group, cost in lately.items()})
