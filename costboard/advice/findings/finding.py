"""What a finding is made of. Money is nano-dollars a month after discounts, and None where it is unknown."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, Self

import yaml
from msgspec import Struct

from costboard.advice.comparison.result import NodeChange
from costboard.base.digest import content_id
from pricing.items import Item

METHOD = 10  # raise it when the rules or these records change, and what is stored is worked out again

Freed = tuple[tuple[Item, int], ...]  # what is no longer bought, in nano-dollars an hour at list prices


def summed(parts: Iterable[Iterable[tuple[Item, int]]]) -> Freed:
    total = Counter[Item]()
    for part in parts:
        for item, nano in part:
            total[item] += nano
    return tuple(sorted((item, nano) for item, nano in total.items() if nano))


class FindingRule(StrEnum):
    text: str

    def __new__(cls, value: str, text: str = "") -> Self:
        rule = str.__new__(cls, value)
        rule._value_, rule.text = value, text
        return rule

    BOUNDARY = "fargate-boundary", "Just over a Fargate size"
    FINISHED = "fargate-finished", "Finished on Fargate"
    OVERSIZED = "oversized", "Oversized"
    UNDERSIZED = "undersized", "Undersized"
    NO_REQUESTS = "no-requests", "No requests"
    ODD_QUANTITY = "odd-quantity", "Odd quantity"
    MIN_REPLICAS = "min-replicas", "Too many replicas"
    BLOCKED = "blocked-consolidation", "Blocks consolidation"
    TO_FARGATE = "move-to-fargate", "Move to Fargate"
    TO_EC2 = "move-to-ec2", "Move to EC2"
    RESHAPE = "reshape-node-group", "Reshape a node group"
    TRIMS = "rightsize-node-group", "Rightsize a node group"
    EXPENSIVE_SPOT = "spot-dearer", "Spot costs more"
    VOLUME = "unused-volume", "Unused volume"
    BALANCER = "unused-load-balancer", "Unused load balancer"
    LEAKED = "leaked-resource", "Leaked resource"
    EXTENDED_SUPPORT = "extended-support", "Extended support"

    @property
    def saves(self) -> bool:
        """The others make a workload safer, or its cost fairer."""
        return self not in (FindingRule.UNDERSIZED, FindingRule.NO_REQUESTS, FindingRule.ODD_QUANTITY)

    @property
    def trims(self) -> bool:
        return self in (FindingRule.BOUNDARY, FindingRule.OVERSIZED, FindingRule.MIN_REPLICAS)

    @property
    def is_one_way(self) -> bool:
        """A workload can have several of these, whose savings do not add up."""
        return self.trims or self in (FindingRule.TO_FARGATE, FindingRule.TO_EC2)


class Remediation(Struct, frozen=True, omit_defaults=True, gc=False):
    """A command, or a part of a manifest."""

    note: str
    command: str = ""
    manifest: dict[str, Any] | None = None

    @property
    def is_alternative(self) -> bool:
        """To the step before it."""
        return self.note.startswith("Or ")

    @property
    def language(self) -> str:
        return "shell" if self.command else "yaml"

    @property
    def text(self) -> str:
        if self.command:
            return self.command
        return yaml.dump(self.manifest, Dumper=yaml.CSafeDumper, sort_keys=False, width=120).rstrip("\n")


class Proof(Struct, frozen=True, omit_defaults=True, gc=False):
    """How to see that a finding was followed, and where to measure what that saved. `signs.py` has the signs."""

    gone: tuple[str, ...] = ()  # signs that the change ends. Without any, it cannot be seen
    present: tuple[str, ...] = ()  # signs that it brings or leaves
    workloads: tuple[int, ...] = ()
    node_groups: tuple[str, ...] = ()
    listed: int = 0  # the saving at list prices
    on_nodes: int = 0  # the part of that which is nodes
    varies: bool = False  # its workloads or nodes follow a pattern, so one snapshot does not tell their cost
    shares: tuple[tuple[tuple[int, int], int], ...] = ()  # the owners that a node group's saving goes to, with weights
    below: tuple[tuple[str, int], ...] = ()  # signs whose amounts must fall below these, since growth is a change too

    def is_seen(self, signs: Mapping[str, int]) -> bool:
        has_fallen = all(signs.get(sign, 0) < amount for sign, amount in self.below)
        return has_fallen and self.is_present(signs) and not self.is_undone(signs)

    def is_present(self, signs: Mapping[str, int]) -> bool:
        return all(sign in signs for sign in self.present)

    def is_undone(self, signs: Mapping[str, int]) -> bool:
        return any(sign in signs for sign in self.gone)


class Finding(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    rule: FindingRule
    namespace: str = ""
    kind: str
    name: str
    variant: str = ""  # tells apart findings of one rule about one thing
    title: str
    message: str
    saving: int | None
    added: int = 0  # what the change costs, where it saves nothing
    frees: int = 0  # what the room that it frees on nodes is worth
    condition: str = ""  # what must happen to nodes before the bill changes; without one, the amount is sure
    evidence: tuple[str, ...] = ()
    changes: tuple[Remediation, ...] = ()
    nodes: tuple[NodeChange, ...] = ()
    freed: Freed = ()
    proof: Proof = Proof()
    owners: tuple[tuple[int, int], ...] = ()  # workloads and label sets, which decide its team; none for a cluster's

    def id_in(self, cluster: str) -> str:
        return f"{content_id(cluster, self.rule, self.namespace, self.kind, self.name, self.variant):016x}"


class Found(Struct):
    """All of one cluster's findings."""

    findings: list[Finding] = []
    unchecked: list[str] = []  # sentences on what could not be looked at, which name nothing but the cluster
    most_by_moves: int = 0  # what the best split saves, which single moves cannot beat together
