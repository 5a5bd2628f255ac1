"""AWS's split cost allocation formula: sharing a node's cost among its resources, its pods and idle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from costboard.base.money import apportion
from costboard.ledger.calc.sheets import Numbers

RESOURCES = ("cpu", "memory", "gpu")
_GIB = 2**30


class ResourceAmounts(NamedTuple):
    """So much of each of `RESOURCES`, or that much times seconds."""

    cpu_millicores: int
    memory_bytes: int
    gpus: int = 0


class Shares(NamedTuple):
    """One resource's pool, in nano-dollars: `pods`, `reserved` and `usable` add up to it."""

    pods: list[int]
    reserved: int  # idle that the system keeps for itself
    usable: int  # idle that pods could have had
    idle_by_pod: list[int]  # what sharing idle adds to each pod: all of it, unless no pod holds the resource

    @property
    def pool(self) -> int:
        return sum(self.pods) + self.reserved + self.usable


def pools(cost: int, nominal: ResourceAmounts) -> list[int]:
    """AWS weighs a GPU, a vCPU and a GB as 90 : 9 : 1."""
    return apportion(
        cost, (9 * nominal.cpu_millicores * _GIB, 1000 * nominal.memory_bytes, 90_000 * nominal.gpus * _GIB)
    )


def share_pool(pool: int, held: Sequence[int], capacity: int, reserved: int) -> Shares:
    """When pods hold more than there is, they share the whole pool in proportion."""
    taken = sum(held)
    idle = max(0, capacity - taken)
    reserved = min(reserved, idle)
    *pods, reserved_cost, usable_cost = apportion(pool, [*held, reserved, idle - reserved])
    return Shares(pods, reserved_cost, usable_cost, apportion(reserved_cost + usable_cost if taken else 0, held))


class Machine(NamedTuple):
    nominal: ResourceAmounts  # sets the pools
    capacity: ResourceAmounts  # what pods' holdings are measured against
    reserved: ResourceAmounts

    def split(self, cost: int, seconds: int, holdings: Sequence[ResourceAmounts]) -> list[Shares]:
        """Shares for each of `RESOURCES`. `holdings` are in resource-seconds."""
        return [
            share_pool(pool, [held[i] for held in holdings], self.capacity[i] * seconds, self.reserved[i] * seconds)
            for i, pool in enumerate(pools(cost, self.nominal))
        ]


_MOST_HELD = 2**60  # a node's resource-seconds up to which `_due` is exact in 64 bits: 290 TiB for an hour


class SplitArrays(NamedTuple):
    """As `Shares`, with an element for each pod or each node."""

    pods: Numbers
    reserved: Numbers
    usable: Numbers
    idle_by_pod: Numbers


def _due(total: Numbers, part: Numbers, whole: Numbers) -> Numbers:
    """`money.divide(total * part, whole)`.

    The product passes 64 bits. But floats come within 1 of the quotient, and what that leaves over is small, so
    it comes out right although both products wrap around.
    """
    near = (total * (part / whole)).astype(np.int64)
    return np.asarray(near + (2 * (total * part - near * whole) + whole) // (2 * whole), np.int64)


class NodeSplits:
    """One resource, in resource-seconds. `held` has the pods of the first node, then those of the next."""

    def __init__(self, counts: Numbers, held: Numbers, capacity: Numbers, reserved: Numbers) -> None:
        if max(int(held.max(initial=0)) * int(counts.max()), capacity.max()) > _MOST_HELD:
            held = held.astype(object)  # absurd requests take Python's own integers
        ends, running = counts.cumsum(), np.append(0, held.cumsum())
        before = running[ends - counts]
        taken = running[ends] - before
        self.in_use = taken > 0
        self._counts, self._whole = counts, np.maximum(np.maximum(capacity, taken), 1)
        self._before_idle = np.array([taken, np.minimum(taken + reserved, self._whole)])  # and before the usable
        self.sizes = {"held": taken, "reserved": self._before_idle[1] - taken, "whole": self._whole}
        # By pod. Each gets what its node's pods up to it are due, less what those before it are.
        self._running = running[1:] - before.repeat(counts)
        self._wholes = np.array([self._whole, np.maximum(taken, 1)]).repeat(counts, axis=1)
        self._previous = np.arange(len(held)) - 1
        self._is_first = self._previous < (ends - counts).repeat(counts)

    def share(self, pool: Numbers) -> SplitArrays:
        idle, usable = pool - _due(pool, self._before_idle, self._whole)
        totals = np.array([pool, idle]).repeat(self._counts, axis=1)
        due = _due(totals, self._running, self._wholes)
        pods, idle_by_pod = due - np.where(self._is_first, 0, due.take(self._previous, axis=1))
        return SplitArrays(pods, idle - usable, usable, idle_by_pod)
