"""Which part of what a pod holds is each of its containers'."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from clusters.kube.pod_specs import amounts, storable, to_resources
from clusters.models import Cluster, Traits
from clusters.records import ContainerRequests, PodTraits
from clusters.usage import containers
from costboard.base import bulk
from costboard.base.clock import DAY

Held = Sequence[float]  # CPU, memory and GPUs
_GPUS = 2


class ContainerUse(NamedTuple):
    """Sums over a day's samples, of CPU and of memory."""

    beyond_requests: list[float]
    used: list[float]


def traits_of(ids: Collection[int]) -> dict[int, PodTraits]:
    stored = bulk.among(Traits.objects.values_list(), "id", ids)
    return {traits_id: msgspec.json.decode(data, type=PodTraits) for traits_id, data in stored}


def _requested(container: ContainerRequests) -> Held:
    return storable(to_resources(amounts({**container.limits, **container.requests}, "")))[:3]


def _of_requests(traits: PodTraits, resource: int) -> Counter[str | None]:
    """An init container holds what it needs beyond the others together. `None` is the pod itself, for the rest."""
    found, sidecars, start_up = Counter[str | None](), 0.0, (0.0, "")
    for one in traits.containers:
        if one.role == "init":
            start_up = max(start_up, (sidecars + _requested(one)[resource], one.name))
        else:
            found[one.name] = int(_requested(one)[resource])
            sidecars += found[one.name] if one.role == "sidecar" else 0
    most, name = start_up
    found[name] += max(0, int(most) - found.total())
    pod_level = _requested(ContainerRequests("", requests=traits.pod_level.requests)) if traits.pod_level else (0, 0, 0)
    overhead = _requested(ContainerRequests("", requests=traits.overhead))
    found[None] = int(max(0, pod_level[resource] - found.total()) + overhead[resource])
    return +found


def shares(traits: PodTraits, use: Mapping[str, ContainerUse] | None = None) -> dict[str | None, Held]:
    """Each container's part of the pod's requests or, with `use`, of what the pod used beyond them.

    Failing that it goes by usage, then by requests, and last evenly to the containers that keep running.
    """
    running: list[str | None] = [one.name for one in traits.containers if one.role != "init"] or [None]
    found: dict[str | None, list[float]] = defaultdict(lambda: [0, 0, 0], {name: [0, 0, 0] for name in running})
    for resource in range(3):
        measured = {name: one for name, one in (use or {}).items() if name in running and resource != _GPUS}
        ways: list[Mapping[str | None, float]] = [
            {name: one.beyond_requests[resource] for name, one in measured.items()},
            {name: one.used[resource] for name, one in measured.items()},
            _of_requests(traits, resource),
            dict.fromkeys(running, 1),
        ]
        weights = next(way for way in ways if any(way.values()))
        for name, weight in weights.items():
            found[name][resource] = weight / sum(weights.values())
    return dict(found)


def daily_use(
    cluster: Cluster, days_s: Collection[int], workload_ids: Collection[int]
) -> dict[tuple[int, int], dict[str, ContainerUse]]:
    """By day and workload, and then by container."""
    found: dict[tuple[int, int], dict[str, ContainerUse]] = defaultdict(dict)
    for reading in containers.readings(cluster, min(days_s), max(days_s) + DAY, workload_ids) if days_s else ():
        for day_s in days_s:
            for series, samples, _, used in of_day.summed() if (of_day := reading.between(day_s, day_s + DAY)) else ():
                one = found[day_s, series.workload_id].setdefault(series.container, ContainerUse([0, 0], [0, 0]))
                for resource, (total, asked) in enumerate(zip(used, series.request, strict=True)):
                    one.beyond_requests[resource] += max(0, total - asked * samples)
                    one.used[resource] += total
    return found
