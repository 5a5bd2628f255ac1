"""Allocations as OpenCost's JSON. What is unknown is null, as OpenCost writes what is not a number."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import and_
from typing import Any

import msgspec

from costboard.base.clock import HOUR, MINUTE, rfc3339
from costboard.base.money import NANO
from costboard.ledger.calc.columns import COMPONENTS, RowType
from costboard.opencost.allocations import IDLE, Allocation, Allocations, AllocationSet
from costboard.opencost.properties import Fields, controller_kind, controller_name, labels_json
from costboard.opencost.usage import Use
from costboard.reports.costs import Amounts, ReportRow
from costboard.reports.dimensions import LABEL
from costboard.reports.window import Window
from costboard.reports.wording import RELEASED_VOLUMES
from pricing.fargate import MIB

Json = dict[str, Any]
UNPRICED = " (unpriced)"  # after a name, since clients print a null cost as 0
_COSTS = {
    "cpu": "cpuCost",
    "memory": "ramCost",
    "gpu": "gpuCost",
    "storage": "pvCost",
    "network": "loadBalancerCost",
    "fees": "sharedCost",
}
_OF_COMPUTE = ("cpuCost", "ramCost", "gpuCost")
_NEVER_CHARGED = (
    *("networkCost", "networkCrossZoneCost", "networkCrossRegionCost", "networkInternetCost", "externalCost"),
    *(f"{name}CostAdjustment" for name in ("cpu", "ram", "gpu", "network", "loadBalancer", "pv")),
)
_NOT_MEASURED = ("networkTransferBytes", "networkReceiveBytes", "gpuEfficiency")
_OF_SUMMARY = (
    *("name", "start", "end", "cpuCoreRequestAverage", "cpuCoreUsageAverage", "cpuCost", "cpuCostIdle", "gpuCost"),
    *("gpuCostIdle", "networkCost", "loadBalancerCost", "pvCost", "ramByteRequestAverage", "ramByteUsageAverage"),
    *("ramCost", "ramCostIdle", "sharedCost", "externalCost", "totalCost", "totalEfficiency"),
    *("estimatedCost", "unpricedHours"),
)
_PROPERTIES: dict[str, Callable[[Fields], str | None]] = {
    "controller": controller_name,
    "controllerKind": controller_kind,
}
_time = lru_cache(maxsize=1024)(rfc3339)


def _window(window: Window) -> Json:
    return {"start": _time(window.start_s), "end": _time(window.end_s)}


def _parts(row: ReportRow) -> dict[str, int]:
    if row.type == RowType.OVERHEAD and row.group.apart != RELEASED_VOLUMES:
        return {"sharedCost": row.spent.total}
    return {_COSTS[name]: nano for name, nano in zip(COMPONENTS, row.spent.components, strict=True)}


def _summed(rows: Sequence[ReportRow]) -> Amounts:
    if len(rows) == 1:
        return rows[0].spent
    names = ("total", "seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds", "estimated", "idle_share")
    components = [sum(column) for column in zip(*(row.spent.components for row in rows), strict=True)]
    return Amounts(components, **{name: sum(getattr(row.spent, name) for row in rows) for name in names})


def _costs(rows: Sequence[ReportRow], spent: Amounts, shares_idle: bool) -> Json:
    """Clients add up `pvs`. The ledger sums a workload's volumes, so each cluster has one entry."""
    nanos, storage = dict.fromkeys(_COSTS.values(), 0), Counter[str]()
    for row in rows:
        for name, nano in (parts := _parts(row)).items():
            nanos[name] += nano
        storage[str(row.fields["cluster"])] += parts.get("pvCost", 0)
    nanos |= {"totalCost": spent.total, "estimatedCost": spent.estimated}
    unknown = () if spent.compute_known else _OF_COMPUTE
    volumes = {
        f"cluster={cluster}:name=__all__": {"byteHours": None, "cost": nano / NANO, "providerID": "", "adjustment": 0}
        for cluster, nano in storage.items()
        if nano
    }
    return {
        **{name: nano / NANO if spent.known and name not in unknown else None for name, nano in nanos.items()},
        **dict.fromkeys(_NEVER_CHARGED, 0),
        **dict.fromkeys((f"{name}Idle" for name in _OF_COMPUTE), None if shares_idle else 0),
        "pvs": volumes or None,
        "unpricedHours": round(spent.unpriced_seconds / HOUR, 4),
    }


def _held(spent: Amounts, costs: Json, seconds: int) -> Json:
    """The ledger has the size of neither idle, GPUs nor volumes, only their cost."""
    found: Json = dict.fromkeys(_NOT_MEASURED)
    for mean, hours, cost, amount in (
        ("cpuCores", "cpuCoreHours", "cpuCost", spent.millicore_seconds / 1000),
        ("ramBytes", "ramByteHours", "ramCost", spent.mib_seconds * MIB),
        ("gpuCount", "gpuHours", "gpuCost", 0),
        ("pvBytes", "pvByteHours", "pvCost", 0),
    ):
        is_known = amount or costs[cost] == 0
        found[mean], found[hours] = (round(amount / span_s, 5) if is_known else None for span_s in (seconds, HOUR))
    return found


def _usage(use: Use | None, costs: Json, seconds: int) -> Json:
    found: Json = dict.fromkeys(
        (
            *("cpuCoreRequestAverage", "cpuCoreUsageAverage", "cpuEfficiency"),
            *("ramByteRequestAverage", "ramByteUsageAverage", "ramEfficiency", "totalEfficiency"),
        )
    )
    if not use:
        return found
    weighted = []
    for resource, unit, per_unit, requested, used in (
        ("cpu", "Core", 1000, use.cpu_requested, use.cpu_used),
        ("ram", "Byte", 1, use.memory_requested, use.memory_used),
    ):
        found[f"{resource}{unit}RequestAverage"] = round(requested / per_unit / seconds, 5)
        found[f"{resource}{unit}UsageAverage"] = round(used / per_unit / seconds, 5)
        efficiency = used / requested if requested else float(used > 0)  # as OpenCost defines it
        found[f"{resource}Efficiency"] = round(efficiency, 5)
        weighted.append((efficiency, costs[f"{resource}Cost"] or 0))
    if whole := sum(cost for _, cost in weighted):
        found["totalEfficiency"] = round(sum(efficiency * cost for efficiency, cost in weighted) / whole, 5)
    return found


def _common(each: Sequence[Json]) -> Json:
    return each[0] if len(each) == 1 else dict(sorted(reduce(and_, (set(one.items()) for one in each))))


def _properties(rows: Sequence[ReportRow], answer: Allocations) -> Json:
    """Those that all of its rows share."""
    named = [one for one in answer.question.aggregate if one.name.startswith(LABEL)]
    plain, labels = [], []
    for row in rows:
        fields: Fields = row.fields
        own = {name: fields.get(name) for name in ("cluster", "node", "namespace", "pod", "container")}
        own |= {name: value(fields) for name, value in _PROPERTIES.items()}
        plain.append({name: value for name, value in own.items() if value})
        if of_pod := answer.labels.get(fields.get("label_set_id")):
            labels.append(labels_json(of_pod))
        else:
            labels.append({one.name.removeprefix(LABEL): value for one in named if (value := one.value(fields))})
    return _common(plain) | ({"labels": shared} if (shared := _common(labels)) else {})


def _allocation(name: str, one: Allocation, window: Json, answer: Allocations) -> Json:
    spent, seconds = _summed(one.rows), one.end_s - one.start_s
    costs = _costs(one.rows, spent, answer.question.query.shares_idle)
    is_priced = name == IDLE or (spent.known and spent.compute_known)
    return {
        "name": name if is_priced else name + UNPRICED,
        "properties": _properties(one.rows, answer),
        "window": window,
        "start": _time(one.start_s),
        "end": _time(one.end_s),
        "minutes": round(seconds / MINUTE, 5),
        **costs,
        **_held(spent, costs, seconds),
        **_usage(one.use, costs, seconds),
    }


def _set(found: AllocationSet, answer: Allocations, only: Sequence[str] = ()) -> dict[str, msgspec.Raw]:
    """Each is encoded at once, to save memory."""
    window, encoded = _window(found.window), {}
    for name, one in found.allocations.items():
        whole = _allocation(name, one, window, answer)
        encoded[name] = msgspec.Raw(msgspec.json.encode({key: whole[key] for key in only} or whole))
    return encoded


def success_json(data: object, warnings: Sequence[str] = ()) -> Json:
    return {"code": 200, "status": "success", "data": data} | ({"warning": " ".join(warnings)} if warnings else {})


def _answer_json(data: object, answer: Allocations) -> Json:
    return success_json(data, answer.warnings) | {"basis": answer.question.query.basis}


def allocations_json(answer: Allocations) -> Json:
    return _answer_json([_set(found, answer) for found in answer.sets], answer)


def summary_json(answer: Allocations) -> Json:
    """Its step is in nanoseconds, as Go writes a duration."""
    sets = [{"allocations": _set(one, answer, _OF_SUMMARY), "window": _window(one.window)} for one in answer.sets]
    step_ns = max(found.window.seconds for found in answer.sets) * 10**9
    return _answer_json({"step": step_ns, "sets": sets, "window": _window(answer.question.query.window)}, answer)
