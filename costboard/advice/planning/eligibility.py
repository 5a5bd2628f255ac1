"""What each group asks of a node, and which instance types its pods are planned on, or why there is none.

Named types pass every filter, architecture included. Types that the cluster runs pass too, but change no pod's
architecture: a live pod keeps its node's, and others get amd64 unless their selector rules it out. HPC and
fractional-GPU types are left out. A live pod keeps its model of GPU and others get the cheapest, while pods without
one stay off accelerator types unless nothing else is allowed. A pod that needs a device which no type is known to have
keeps the type that it runs on, or else needs types to be named or selected.

A pod that suits only filtered types is planned on them. One that fits a node only without headroom moves to a larger
type or, if none is allowed, gets a node to itself. DaemonSets count towards what the headroom leaves.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clusters.kube.quantity import cpu_text, memory_text
from clusters.records import FARGATE, NodeTraits
from costboard.advice.planning.affinity import reading
from costboard.advice.planning.labels import ARCH_KEYS, OS_KEYS, TYPE_KEYS, ZONE_KEYS, is_unknown, market_labels
from costboard.advice.planning.node_plan import CurrentNode, PodGroup, Taint
from costboard.advice.planning.offers import Ints, Mask, OfferTable, size
from costboard.advice.planning.selectors import Requirement, Term, matches, node_terms, tolerates
from costboard.base.words import count, listing

_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"


class Marks(NamedTuple):
    """The custom labels and taints that set a pool apart."""

    labels: tuple[tuple[str, str], ...] = ()
    taints: tuple[Taint, ...] = ()


@dataclass
class NodeRequirements:
    terms: tuple[Term, ...]  # less the requirements that are not modelled
    node: CurrentNode | None
    types: Mask  # the offers that its selectors allow
    zones: tuple[str, ...] = ()
    marks: Marks = field(default_factory=Marks)
    invented: bool = False  # no live node is known to have the labels in `marks`
    notes: list[str] = field(default_factory=list)

    def os(self, group: PodGroup) -> str:
        on_os = [[required for required in term if required.key in OS_KEYS] for term in self.terms]
        linux = any(matches(term, dict.fromkeys(OS_KEYS, "linux")) for term in on_os)
        return group.traits.os or (self.node and self.node.os) or ("linux" if linux else "windows")


class Needs:
    def __init__(self, groups: Sequence[PodGroup], table: OfferTable) -> None:
        self._table = table
        self.shared_labels = market_labels(table.market.region, table.market.capacity_type)
        self.of = [self._read(group) for group in groups]
        self._asked: dict[str, set[Requirement]] = defaultdict(set)
        for need in self.of:
            for term in need.terms:
                for required in self._custom(term):
                    self._asked[required.key].add(required)
        movable = [(group, need) for group, need in zip(groups, self.of, strict=True) if not group.daemonset]
        self.zones = self._zones([need for _, need in movable])
        homes = [_home(group, need) for group, need in movable]
        ordinary = (home for home, (group, _) in zip(homes, movable, strict=True) if not group.devices.gpu_parts)
        in_use = Counter(frozenset(self._telling(home.labels).items()) for home in ordinary if home and not home.taints)
        open_pools = [dict(labels) for labels, _ in in_use.most_common()]
        for home, (group, need) in zip(homes, movable, strict=True):
            self._settle(group, need, home, open_pools)
        self._guess_taints([(group, need) for group, need in movable if need.invented and not need.node])

    def landing(self, group: PodGroup, need: NodeRequirements, marks: Marks) -> Mask:
        """The offers on which a DaemonSet would run in a pool."""
        found = np.zeros(len(self._table.offers), bool)
        if all(tolerates(group.traits.tolerations, taint) for taint in marks.taints):
            labels = self.shared_labels | dict(marks.labels)
            for term in need.terms:
                if matches((required for required in term if required.key not in TYPE_KEYS), labels):
                    found |= self._table.matching(term)
        return found & (self._table.os == group.traits.os) if group.traits.os else found

    def _read(self, group: PodGroup) -> NodeRequirements:
        with reading(group):
            terms = node_terms(group.traits)
        ignored = sorted({str(required) for term in terms for required in term if self._ignores(group, required)})
        terms = tuple(tuple(required for required in term if not self._ignores(group, required)) for term in terms)
        on_fargate = group.node and group.node.traits.labels.get(_COMPUTE_TYPE) == FARGATE
        notes = [f"The node requirement {text} is not modelled" for text in ignored]
        no_types = np.zeros(len(self._table.offers), bool)
        return NodeRequirements(terms, None if on_fargate else group.node, no_types, notes=notes)

    def _ignores(self, group: PodGroup, required: Requirement) -> bool:
        if is_unknown(required.key):
            return True
        if group.daemonset:
            return required.key in ZONE_KEYS
        if required.key in self.shared_labels:  # the plan is for one region and one way of buying
            return not required.allows(self.shared_labels[required.key])
        return required == (_COMPUTE_TYPE, "In", (FARGATE,))

    def _custom(self, term: Term) -> list[Requirement]:
        return [r for r in term if not (r.key in TYPE_KEYS or r.key in ZONE_KEYS or r.key in self.shared_labels)]

    def _zones(self, needs: Sequence[NodeRequirements]) -> tuple[str, ...]:
        """Those that selectors name, made up to the wanted number with those in use and then the region's first."""
        asked = (r for need in needs for term in need.terms for r in term if r.key in ZONE_KEYS and r.operator == "In")
        named = sorted({zone for required in asked for zone in required.values})
        region = self._table.market.region
        used = {need.node.traits.labels.get(ZONE_KEYS[0], "") for need in needs if need.node}
        usual = [*sorted(zone for zone in used if zone.startswith(region)), *(region + letter for letter in "abcdef")]
        return tuple(sorted(list(dict.fromkeys(named + usual))[: max(len(named), self._table.options.zones)]))

    def _settle(
        self, group: PodGroup, need: NodeRequirements, home: NodeTraits | None, open_pools: list[dict[str, str]]
    ) -> None:
        """Keep to the pool that the pod is in, or join an untainted one in use, or make one up from a term."""
        known = [self._telling(home.labels)] if home else open_pools
        reach = [(term, self._table.matching(term), self._zones_of(term)) for term in need.terms]
        for labels in known + sorted((_invented(self._custom(term)) for term in need.terms), key=bool):
            met = [(t, zones) for term, t, zones in reach if zones and t.any() and matches(self._custom(term), labels)]
            if not met:
                continue
            # The first term's zones with every type allowed in them, then every zone that allows those types.
            _, first_zones = met[0]
            need.types = np.logical_or.reduce([types for types, zones in met if zones >= first_zones])
            need.zones = tuple(sorted(first_zones.union(*(zones for t, zones in met if (t >= need.types).all()))))
            taints = (taint for taint in (home.taints if home else ()) if tolerates(group.traits.tolerations, taint))
            need.marks = Marks(tuple(sorted(labels.items())), tuple(sorted(taints)))
            if labels and labels not in known:
                need.invented = True
                named = listing(f"{key}={value}" for key, value in need.marks.labels)
                need.notes.append(f"Nodes labelled {named} are planned as a pool of their own")
            return

    def _telling(self, labels: Mapping[str, str]) -> dict[str, str]:
        """The labels that make a difference to some selector. Nodes that differ only in others are one pool."""
        return {
            key: value
            for key, value in labels.items()
            if any(required.allows(value) != required.allows(None) for required in self._asked.get(key, ()))
        }

    def _zones_of(self, term: Term) -> set[str]:
        return {zone for zone in self.zones if all(r.allows(zone) for r in term if r.key in ZONE_KEYS)}

    @staticmethod
    def _guess_taints(dedicated: Iterable[tuple[PodGroup, NodeRequirements]]) -> None:
        """A manifest does not show its nodes' taints: take those that all the pool's pods tolerate by name."""
        pools = defaultdict(list)
        for group, need in dedicated:
            pools[need.marks.labels].append((group.traits.tolerations, need))
        for labels, members in pools.items():
            named = {
                (str(t["key"]), str(t.get("value") or dict(labels).get(str(t["key"]), "")), str(effect))
                for tolerations, _ in members
                for t in tolerations
                if t.get("key") and (t.get("value") or str(t["key"]) in dict(labels))
                for effect in [t.get("effect") or "NoSchedule"]
                if effect != "PreferNoSchedule"
            }
            taints = tuple(sorted(t for t in named if all(tolerates(tolerations, t) for tolerations, _ in members)))
            for _, need in members:
                need.marks = Marks(labels, taints)


def _home(group: PodGroup, need: NodeRequirements) -> NodeTraits | None:
    """The node that a pod is on, unless it only happens to be on one with a GPU."""
    return need.node.traits if need.node and (group.devices.gpu_parts or not need.node.gpu_model) else None


def _invented(term: Sequence[Requirement]) -> dict[str, str]:
    """As few labels as meet the requirements, where any do."""
    labels = {}
    for key in {required.key for required in term}:
        on_key = [required for required in term if required.key == key]
        values: list[str | None] = [None, *(value for r in on_key if r.operator == "In" for value in r.values), "true"]
        compared = (int(r.values[0]) for r in on_key if r.operator[:2] in ("Gt", "Lt"))
        values += [str(bound + step) for bound in compared for step in (0, 1, -1)]
        value = next((value for value in values if all(required.allows(value) for required in on_key)), None)
        if value is not None:
            labels[key] = value
    return labels


class UnplaceableError(Exception):
    """Its text is the reason, as a sentence."""


class Eligible(NamedTuple):
    types: Mask
    alone: bool  # fits only without headroom, so each pod has a node to itself
    spare: int  # the cheapest offer for a node that only makes up the least number
    notes: list[str]


def uncounted(group: PodGroup) -> list[str]:
    devices = group.devices
    notes = [f"Requests for {name} are not modelled" for name in devices.resources if name.startswith("hugepages-")]
    notes += [f"The planned types are taken to have enough of {name}" for name in devices.unknown]
    if devices.guessed:
        notes.append("How much of an accelerator each pod takes is not known, and is estimated")
    if {"claim", "ebs", "ephemeral"} & set(group.traits.volumes):
        notes.append("The zones of volumes, and the number that a node can attach, are not modelled")
    return notes


def _size_text(group: PodGroup) -> str:
    cpu, memory, gpus, disk = group.requests
    parts = [cpu_text(cpu), f"{memory_text(memory)} of memory"]
    if gpus:
        parts.append(count(gpus, "GPU"))
    if disk:
        parts.append(f"{memory_text(disk)} of disk")
    return listing(parts)


def _narrowed(types: Mask, preferred: Mask) -> Mask:
    return types & preferred if (types & preferred).any() else types


def _within(taken: Ints, capacity: Ints) -> Mask:
    return np.asarray(np.less_equal(taken, capacity, order="F").all(axis=1))  # by column is three times as fast


def _allowed(group: PodGroup, need: NodeRequirements, table: OfferTable, arch: str) -> Mask:
    options, region = table.options, table.market.region
    among = "of the named instance types" if options.named_types else f"instance type with a price in {region}"
    none = "None" if options.named_types else "No"
    types: Mask = table.os == need.os(group)
    if not types.any():
        raise UnplaceableError(f"{none} {among} runs {need.os(group).title()}, which {group.name} needs.")
    selected = types & need.types
    if not selected.any():
        asked = " or ".join(listing(map(str, term)) for term in need.terms)
        raise UnplaceableError(f"{none} {among} meets the node requirements of {group.name}: {asked}.")
    # A selector that leaves only the other architecture has named it.
    chosen = not need.node and (selected != types).any() and not (selected & (table.arch == arch)).any()
    types = selected
    if not (options.named_types or chosen):
        types = types & np.isin(table.arch, [arch, "arm64"] if _moves(group, table) else [arch])
        if not types.any():
            raise UnplaceableError(f"{none} {among} suits {group.name} on {arch}, its architecture.")
    return _with_devices(types, group, need, table, f"{none} {among}")


def _with_unknown_devices(types: Mask, group: PodGroup, need: NodeRequirements, table: OfferTable) -> Mask:
    """Only a node that the pod runs on, or a choice of types by the user, shows that a type has them."""
    keys = {required.key for term in need.terms for required in term}
    if table.options.named_types or (not need.node and keys & TYPE_KEYS - {*OS_KEYS, *ARCH_KEYS}):
        return types
    if need.node and (same := types & (table.names == need.node.instance_type)).any():
        return np.asarray(same)
    raise UnplaceableError(
        f"{group.name} needs {listing(group.devices.unknown)}, and it is not known which instance types have that. "
        "Name the types, or add any claim's template to the input."
    )


def _with_devices(types: Mask, group: PodGroup, need: NodeRequirements, table: OfferTable, no_type: str) -> Mask:
    devices = group.devices
    if devices.unknown:
        types = _with_unknown_devices(types, group, need, table)
    for resource, number in devices.counted:
        if not (types := types & (table.counted(resource) >= number)).any():
            raise UnplaceableError(f"{no_type} has the {number:,} of {resource} that {group.name} needs.")
    if not devices.gpu_parts:
        return _narrowed(types, ~table.accelerated)
    in_use = table.gpu_maker[table.gpu_model == need.node.gpu_model] if need.node else np.array([], str)
    makers = devices.makers or [maker for maker in in_use.tolist() if maker] or ["nvidia"]
    if not (types := types & np.isin(table.gpu_maker, makers)).any():
        raise UnplaceableError(f"{no_type} has the {makers[0].upper()} accelerator that {group.name} needs.")
    for profile in devices.mig_profiles:
        if not (types := types & (table.counted(profile) > 0)).any():
            raise UnplaceableError(f"{no_type} has a GPU with the {profile} that {group.name} needs.")
    return types


def _moves(group: PodGroup, table: OfferTable) -> bool:
    return table.options.graviton and not group.devices.gpu_parts


def eligible(
    group: PodGroup, need: NodeRequirements, table: OfferTable, daemons: Ints, barred: dict[str, Mask], agents: str
) -> Eligible:
    """`daemons` is what the DaemonSets in `agents` take of each offer, and `barred` where the pod must avoid one."""
    arch = (need.node and need.node.arch) or "amd64"
    types = _allowed(group, need, table, arch)
    for name, where in barred.items():
        types = types & ~where
        if not types.any():
            raise UnplaceableError(
                f"{group.name} cannot share a node with the DaemonSet {name}, because of a host port or "
                "anti-affinity, and that runs on every node that would suit it."
            )
    allowed, taken = types, daemons + size(group)
    types = types & _within(taken, table.capacity)
    if not (allowed & _within(daemons, table.capacity)).any():
        raise UnplaceableError(f"The DaemonSets alone request more than any allowed instance type has: {agents}.")
    if not types.any():
        raise UnplaceableError(
            f"A pod of {group.name} requests {_size_text(group)}, which is more than any allowed instance type "
            "has left after the system and DaemonSets."
        )
    notes = []
    if group.devices.gpu_parts and need.node and need.node.gpu_model:
        same = table.gpu_model == need.node.gpu_model
        if not (types & same).any():
            notes.append(f"No allowed type has the {need.node.gpu_model.upper()} GPU now in use, so another is planned")
        types = _narrowed(types, same)
    elif group.devices.gpu_parts and len(set(table.gpu_model[types])) > 1:
        notes.append("No GPU model is named, so the cheapest is planned")
    if not (types & table.usual).any():
        notes.append("Only older, burstable, metal or specialised types are suitable, so those are planned")
    types = _narrowed(types, table.usual)
    if _moves(group, table):
        types = _narrowed(types, table.arch == "arm64")
    roomy = _within(taken, table.after_headroom)
    if alone := not (types & roomy).any():
        notes.append("No allowed type has room for a pod and the headroom too, so each pod gets a node without it")
    types, alone = _narrowed(types, roomy), alone or bool(group.claimed and group.claimed.every_device)
    alike = allowed & table.usual & (table.arch == table.arch[types.argmax()])
    spares = types | alike & _within(daemons, table.after_headroom)
    return Eligible(types, alone, int(spares.argmax()), notes)
