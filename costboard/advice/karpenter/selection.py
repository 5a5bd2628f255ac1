"""Which instance types a NodePool can launch for a pod, the ways to buy them, and the one that Karpenter picks.

Spot comes before on-demand, where a pool allows both. GPU, accelerator and metal types are dropped if others fit, and
so is spot that costs more than the cheapest on-demand offer of a pool that allows both. The 60 cheapest types remain.
On-demand takes the cheapest of them. The weights of the spot ranking are Costboard's own, and not EC2 Fleet's.
All of this goes by the prices that NodeOverlays set, where there are any.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from clusters.kube.quantity import cpu_text, memory_text
from costboard.advice.instances.request import InstanceQuestion
from costboard.advice.karpenter.nodepools import CAPACITY_TYPE, NodePool, overlaid
from costboard.advice.planning.allocatable import MIB, allocatable
from costboard.advice.planning.labels import (
    NEURON_MAKERS,
    OS_KEYS,
    TYPE_KEYS,
    ZONE_ID,
    ZONE_KEYS,
    is_unknown,
    market_labels,
    type_labels,
)
from costboard.advice.planning.selectors import Requirement
from costboard.advice.purchasing.rates import InstanceRate, InstanceRates
from costboard.base.words import count, listing
from pricing.items import ON_DEMAND, SPOT, InstanceShape, Item

_REGION_KEYS = ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region")
_NOT_CHECKED = ("karpenter.k8s.aws/nitro-", "karpenter.k8s.aws/capacity-reservation-")
_DEVICES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", **dict.fromkeys(NEURON_MAKERS, "aws.amazon.com/neuron")}
_labels = cache(type_labels)


class Trial(NamedTuple):
    """How a pool fares with the pod."""

    pool: NodePool
    fitting: list[InstanceShape]
    refused: dict[str, str]  # why not, by type
    purchases: tuple[str, ...]  # those that it allows, in Karpenter's order
    obstacle: str = ""  # why Karpenter passes over the whole pool


def is_exotic(shape: InstanceShape) -> bool:
    """Karpenter launches these only when nothing else fits."""
    return shape.metal or shape.gpus > 0


def system(question: InstanceQuestion) -> str:
    """The pod's operating system: as given, or else Linux unless the pools rule it out."""
    on_linux = not question.pools or any(pool.allows(OS_KEYS, "linux") for pool in question.pools)
    return question.os or ("linux" if on_linux else "windows")


def allows_zone(pool: NodePool, item: Item) -> bool:
    """A price that does not name its zone is not ruled out."""
    named = (ZONE_KEYS, item.zone), ((ZONE_ID,), item.zone_id)
    return all(pool.allows(keys, value) for keys, value in named if value)


def overlay_price(pool: NodePool, shape: InstanceShape, item: Item, nano: int) -> int | None:
    """What the pool's NodeOverlays make of a price, if they change it. Without a zone, the lowest in any."""
    if not pool.overlays:
        return None
    labels = pool.labels | _labels(shape, item.os) | market_labels(item.region, item.purchase)
    named = (r for one in pool.overlays for r in (*one.requirements, *pool.requirements) if r.key in ZONE_KEYS)
    usual = {item.region + letter for letter in "abc"}.union(*(required.values for required in named))
    zones = [item.zone] if item.zone else [zone for zone in usual if pool.allows(ZONE_KEYS, zone)]
    places = (dict.fromkeys(ZONE_KEYS, zone) | {ZONE_ID: item.zone_id} for zone in zones or [""])
    lowest = min(overlaid(pool.overlays, labels | place, nano) for place in places)
    return None if lowest == nano else lowest


def unchecked(pool: NodePool) -> list[Requirement]:
    """Its requirements on facts that an instance type's shape does not hold."""
    return [r for r in pool.requirements if (is_unknown(r.key) and r.key != ZONE_ID) or r.key.startswith(_NOT_CHECKED)]


def too_few(pool: NodePool, shapes: Sequence[InstanceShape], os: str) -> str:
    """Says which `minValues` these types do not reach, if any."""
    for key, least in pool.min_values:
        if key in TYPE_KEYS and (found := len({_labels(shape, os).get(key) for shape in shapes} - {None})) < least:
            return f"minValues asks for {least} values of {key}, and the types that fit have {found}."
    return ""


def _size_faults(shape: InstanceShape, question: InstanceQuestion, os: str) -> Iterator[str]:
    if shape.arch not in ("amd64", "arm64") or (os == "windows" and shape.arch != "amd64"):
        yield f"EKS has no {os.capitalize()} image for it."
    if question.arch and shape.arch != question.arch:
        yield f"It is {shape.arch}, and the pod needs {question.arch}."
    room, pod, daemons = allocatable(shape, os), question.pod, question.daemons
    for text, has, needs in (
        (cpu_text, room.cpu_millicores - daemons.cpu_millicores, pod.cpu_millicores),
        (memory_text, room.memory_bytes - daemons.memory_bytes, pod.memory_bytes),
    ):
        if has < needs:
            after = " after DaemonSets" if any(daemons) else ""
            yield f"It has {text(max(0, has))} for pods{after}, and the pod needs {text(needs)}."
    if (gpus := shape.gpus if shape.gpu_maker in ("nvidia", "amd") else 0) < pod.gpus:
        yield f"It has {count(gpus, 'GPU')}, and the pod needs {pod.gpus}."


def _pool_faults(shape: InstanceShape, pool: NodePool, os: str) -> Iterator[str]:
    labels = _labels(shape, os)
    for required in pool.requirements:
        if required.key in TYPE_KEYS and not required.allows(value := labels.get(required.key)):
            wanted = f"{required.operator} {listing(required.values, 8)}".rstrip()
            yield f"Its {required.key.rpartition('/')[2]} is {value or 'not set'}, and the NodePool needs {wanted}."
    takes = {
        "cpu": shape.vcpus,
        "memory": shape.memory_mib * MIB * 925 // 1000,
        "nodes": 1,
        _DEVICES.get(shape.gpu_maker, ""): shape.gpus,
    }
    for name, left in pool.room:
        if name in takes and takes[name] * 1000 > left:
            yield f"It would take the NodePool past its limit on {name}."


def _obstacle(trial: Trial, question: InstanceQuestion, os: str) -> str:
    pool, region = trial.pool, question.region
    zones = [r.values for r in pool.requirements if r.key in ZONE_KEYS and r.operator == "In"]
    if pool.static:
        return "It has a fixed number of replicas, and launches nothing for pods."
    if not trial.purchases:
        return "It allows neither spot nor on-demand. `reserved` means capacity reservations, not Reserved Instances."
    if not pool.allows(_REGION_KEYS, region) or not all(any(z.startswith(region) for z in named) for named in zones):
        return f"It allows no zone of {region}."
    if not trial.fitting:
        return "No instance type fits."
    return too_few(pool, trial.fitting, os) if question.strict else ""


def _try(
    pool: NodePool, shapes: Sequence[InstanceShape], sized: Mapping[str, str], question: InstanceQuestion, os: str
) -> Trial:
    faults = {shape.name: next(_pool_faults(shape, pool, os), sized[shape.name]) for shape in shapes}
    trial = Trial(
        pool,
        [shape for shape in shapes if not faults[shape.name]],
        {name: fault for name, fault in faults.items() if fault},
        tuple(purchase for purchase in (SPOT, ON_DEMAND) if pool.allows((CAPACITY_TYPE,), purchase)),
    )
    return trial._replace(obstacle=_obstacle(trial, question, os))


def trials(question: InstanceQuestion, shapes: Sequence[InstanceShape]) -> list[Trial]:
    """One for each pool, in Karpenter's order. The pod tolerates no taint, unless every pool that fits has one."""
    os = system(question)
    sized = {shape.name: " ".join(_size_faults(shape, question, os)) for shape in shapes}
    found = [_try(pool, shapes, sized, question, os) for pool in question.pools or (NodePool(),)]
    if all(trial.pool.taints for trial in found if not trial.obstacle):
        return found
    return [
        trial._replace(obstacle=f"The pod would have to tolerate {listing(trial.pool.taints)}.")
        if trial.pool.taints and not trial.obstacle
        else trial
        for trial in found
    ]


MOST_FOR_FLEET = 60
BANDS = ("<5%", "5-10%", "10-15%", "15-20%", ">20%")
_BAND_PER_MILLE = (25, 75, 125, 175, 250)  # what each band adds to a price in the ranking: about its middle


class LaunchOffer(NamedTuple):
    rate: InstanceRate
    shape: InstanceShape
    pool: str
    band: int | None = None  # of spot interruptions
    passed_over: str = ""  # why Karpenter would not ask for it
    overlay_nano: int | None = None  # what a NodeOverlay makes of its price

    @property
    def karpenter_nano(self) -> int:
        """The price that Karpenter goes by."""
        return (self.rate.nano or 0) if self.overlay_nano is None else self.overlay_nano

    @property
    def purchase(self) -> str:
        return self.rate.item.purchase

    @property
    def interruptions(self) -> str | None:
        return None if self.band is None else BANDS[self.band]

    @property
    def score(self) -> int:
        """Lower is likelier. An unknown band counts as the worst."""
        return self.karpenter_nano * (1000 + _BAND_PER_MILLE[-1 if self.band is None else self.band])


class FittingType(NamedTuple):
    name: str
    shape: InstanceShape | None
    reasons: list[str]  # none if it fits


class Choice(NamedTuple):
    question: InstanceQuestion
    os: str
    trials: list[Trial]
    fits: list[FittingType]
    offers: list[LaunchOffer]  # cheapest first
    on_demand: LaunchOffer | None  # of the first pool that allows it
    spot: list[LaunchOffer]  # likeliest first, of the first pool that allows it

    @property
    def usable(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.obstacle]

    @property
    def launches(self) -> str | None:
        """The capacity type that Karpenter tries first."""
        if not self.usable:
            return None
        first = self.usable[0]
        spot = [offer for offer in self.offers if offer.purchase == SPOT and offer.pool == first.pool.name]
        return first.purchases[-1] if spot and all(offer.passed_over for offer in spot) else first.purchases[0]


def _cheapest_first(offer: LaunchOffer) -> tuple[object, ...]:
    return offer.rate.nano is None, offer.rate.nano, offer.rate.item


def _rates(trial: Trial, rates: InstanceRates, name: str, os: str, at_s: int) -> Iterator[InstanceRate]:
    if SPOT in trial.purchases:
        yield from rates.spot(name, os, at_s)
    if ON_DEMAND in trial.purchases:
        yield rates.on_demand(name, os, at_s)
        yield from (plans := rates.plans(name, os, at_s))
        offered = {(plan.item, plan.nano) for plan in plans}
        yield from (held for held in rates.held(name, os, at_s) if (held.item, held.nano) not in offered)


def _filtered(trial: Trial, offers: list[LaunchOffer]) -> list[LaunchOffer]:
    """Karpenter's filters, in its order. With `minValues` it applies only the last."""
    strike = not trial.pool.min_values
    ordinary = strike and not all(map(is_exotic, trial.fitting))
    live = [o for o in offers if o.rate.nano and not (ordinary and is_exotic(o.shape))]
    ceiling = min((o.karpenter_nano for o in live if o.purchase == ON_DEMAND), default=None) if strike else None
    sent = [*dict.fromkeys(o.shape.name for o in live if o.purchase == SPOT)][:MOST_FOR_FLEET]

    def reason(offer: LaunchOffer) -> str:
        if ordinary and is_exotic(offer.shape):
            return "GPU, accelerator and metal types are dropped while others fit."
        if offer.purchase != SPOT:
            return ""
        if ceiling is not None and offer.karpenter_nano > ceiling:
            return "It costs more than the cheapest on-demand offer."
        return "" if offer.shape.name in sent else f"Only the {MOST_FOR_FLEET} cheapest types go to EC2 Fleet."

    return [offer._replace(passed_over=reason(offer)) for offer in offers]


def _overlaid(offer: LaunchOffer, pool: NodePool) -> LaunchOffer:
    if offer.rate.nano and offer.purchase in (SPOT, ON_DEMAND):
        return offer._replace(overlay_nano=overlay_price(pool, offer.shape, offer.rate.item, offer.rate.nano))
    return offer


def _offers(trial: Trial, rates: InstanceRates, bands: Mapping[str, int], os: str, at_s: int) -> list[LaunchOffer]:
    """The cheapest to Karpenter first."""
    offers = (
        LaunchOffer(rate, shape, trial.pool.name, bands.get(shape.name) if rate.item.purchase == SPOT else None)
        for shape in trial.fitting
        for rate in _rates(trial, rates, shape.name, os, at_s)
        if allows_zone(trial.pool, rate.item)
    )
    seen = (_overlaid(offer, trial.pool) for offer in offers)
    return _filtered(trial, sorted(seen, key=lambda offer: (offer.karpenter_nano, *_cheapest_first(offer))))


def _fit(name: str, shape: InstanceShape | None, tried: list[Trial]) -> FittingType:
    if shape is None:
        unknown = "Its size is not known. Syncing prices fetches it, given AWS credentials."
        return FittingType(name, None, [unknown])
    reasons = {trial.pool.name: trial.refused.get(name) or trial.obstacle for trial in tried}
    if not all(reasons.values()):
        return FittingType(name, shape, [])
    if len(distinct := set(reasons.values())) == 1:
        return FittingType(name, shape, list(distinct))
    return FittingType(name, shape, [f"{pool}: {why}" for pool, why in reasons.items()])


def choose(question: InstanceQuestion, rates: InstanceRates, bands: Mapping[str, int]) -> Choice:
    os, names = system(question), question.types or sorted(rates.shapes)
    tried = trials(question, [rates.shapes[name] for name in names if name in rates.shapes])
    listed: dict[object, LaunchOffer] = {}
    launchable: dict[str, list[LaunchOffer]] = {}
    for trial in (trial for trial in tried if not trial.obstacle):
        offers = _offers(trial, rates, bands if os == "linux" else {}, os, question.at_s)
        for purchase in trial.purchases:
            launchable.setdefault(purchase, [o for o in offers if o.purchase == purchase and not o.passed_over])
        for offer in offers:
            # A type that nobody named and that has no price may well not be sold in the region.
            if offer.rate.nano or question.types:
                listed.setdefault((offer.rate.item, offer.rate.nano), offer)
    return Choice(
        question,
        os,
        tried,
        [_fit(name, rates.shapes.get(name), tried) for name in names],
        sorted(listed.values(), key=_cheapest_first),
        next((offer for offer in launchable.get(ON_DEMAND, ()) if offer.rate.nano), None),
        sorted(launchable.get(SPOT, ()), key=lambda offer: offer.score),
    )
