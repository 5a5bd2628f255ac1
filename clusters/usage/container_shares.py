"""Which part of what a pod holds is each of its containers'."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from clusters.kube import accelerators
from clusters.kube.pod_specs import amounts, storable, to_resources
from clusters.models import Cluster, Traits
from clusters.records import PodTraits
from clusters.usage import containers
from costboard.base import bulk
from costboard.base.clock import DAY

Held = Sequence[float]  # CPU, memory and GPUs
_GPUS = 2
_MOST_KEPT = 30_000  # of about 2 kB each


class ContainerUse(NamedTuple):
    """Sums over a day's samples, of CPU and of memory."""

    beyond_requests: list[float]
    used: list[float]


@lru_cache(maxsize=1000)
def _held(quantities: tuple[tuple[str, str], ...]) -> Held:
    asked = amounts(dict(quantities), "")
    cpu, memory, gpus, _ = storable(to_resources(asked))
    return cpu, memory, gpus or accelerators.added_up(asked)


def _requested(quantities: Mapping[str, str]) -> Held:
    return _held(tuple(quantities.items()))


def _of_requests(traits: PodTraits, resource: int) -> Counter[str | None]:
    """An init container holds what it needs beyond the others together. `None` is the pod itself, for the rest."""
    found, sidecars, start_up = Counter[str | None](), 0.0, (0.0, "")
    for one in traits.containers:
        if one.role == "init":
            start_up = max(start_up, (sidecars + _requested(one.in_force)[resource], one.name))
        else:
            found[one.name] = int(_requested(one.in_force)[resource])
            sidecars += found[one.name] if one.role == "sidecar" else 0
    most, name = start_up
    found[name] += max(0, int(most) - found.total())
    pod_level = _requested(traits.pod_level.requests if traits.pod_level else {})
    overhead = _requested(traits.overhead)
    found[None] = int(max(0, pod_level[resource] - found.total()) + overhead[resource])
    return +found


class ContainerShares:
    """Each container's part of what a pod holds, for each of CPU, memory and GPUs."""

    def __init__(self, traits: PodTraits) -> None:
        self.running: list[str | None] = [one.name for one in traits.containers if one.role != "init"] or [None]
        self._evenly = dict.fromkeys(self.running, 1)
        # A GPU that comes by an annotation or a claim is the only application's, or else the pod's as a whole.
        apps = [one.name for one in traits.containers if one.role == "app"]
        otherwise = self._evenly, self._evenly, {apps[0] if len(apps) == 1 else None: 1}
        self._by_requests = [_of_requests(traits, resource) or otherwise[resource] for resource in range(3)]
        self._asked: dict[bool, dict[str | None, Held]] = {}

    def _weights(self, use: Mapping[str, ContainerUse] | None, resource: int) -> Mapping[str | None, float]:
        if use is None or resource == _GPUS:
            return self._by_requests[resource]
        measured = {name: one for name, one in use.items() if name in self.running}
        ways: list[Mapping[str | None, float]] = [
            {name: one.beyond_requests[resource] for name, one in measured.items()},
            {name: one.used[resource] for name, one in measured.items()},
            {name: asked for name, asked in self._by_requests[resource].items() if name in self.running},
        ]
        return next((way for way in ways if any(way.values())), self._evenly)

    def of(self, use: Mapping[str, ContainerUse] | None, has_gpus: bool) -> dict[str | None, Held]:
        """Of the requests or, with `use`, of what the pod used beyond them.

        That goes to the containers that keep running: by their own excess, or else by usage, by requests or evenly.
        """
        found = {name: [0.0, 0.0, 0.0] for name in self.running}
        for resource in range(3 if has_gpus else _GPUS):
            whole = sum((weights := self._weights(use, resource)).values())
            for name, weight in weights.items():
                found.setdefault(name, [0.0, 0.0, 0.0])[resource] = weight / whole
        return dict(found)

    def asked(self, has_gpus: bool) -> dict[str | None, Held]:
        """As `of` without usage."""
        return self._asked.get(has_gpus) or self._asked.setdefault(has_gpus, self.of(None, has_gpus))


_kept: dict[int, ContainerShares] = {}  # an id follows from the content, so these never go out of date


def by_traits(ids: Collection[int]) -> dict[int, ContainerShares]:
    """The id 0 stands for what is no pod's. The process keeps those of the latest questions."""
    global _kept
    known = _kept if len(_kept) < _MOST_KEPT else {}
    stored = bulk.among(Traits.objects.values_list(), "id", set(ids) - known.keys())
    new = {traits_id: ContainerShares(msgspec.json.decode(data, type=PodTraits)) for traits_id, data in stored}
    _kept = found = known | new | {0: ContainerShares(PodTraits())}
    return found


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
