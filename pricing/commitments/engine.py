"""The one engine that applies commitments to usage, in AWS's order.

The ledger gives it one hour, as exact fractions. Comparisons and advice settle thousands of hours for each answer, so
they give it numpy arrays of floats, with an element for each hour. Money is in nano-dollars.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from costboard.base.clock import HOUR
from pricing.commitments.commitment import Commitment
from pricing.items import Item

if TYPE_CHECKING:  # numpy is slow to load
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", Fraction, "NDArray[np.float64]")
Key = TypeVar("Key")  # what names a kind of usage, which is nearly always an `AccountItem`
Rank = tuple[Fraction | float, ...]
_OWNER, _OTHERS = range(2)


class AccountItem(NamedTuple):
    account: str  # that uses it, or empty if that is not known
    item: Item


class ItemUsage(NamedTuple):
    hours: Fraction  # of an instance, a vCPU or a GB
    on_demand: int  # nano-dollars for one of those hours
    parts: tuple[tuple[str, Fraction | int], ...] = (("", 1),)  # of the hours, by account

    def by_account(self) -> list[tuple[str, Fraction]]:
        return [(account, self.hours if part == 1 else self.hours * part) for account, part in self.parts]


class Claim(NamedTuple):
    """A commitment can cover an item at `rate`. Claims are served in order of rank."""

    rank: Rank
    rate: Fraction


class Tier(NamedTuple, Generic[Key]):
    """Usage of equal rank. A commitment covers it in equal parts, so that nobody gains by the order it came in."""

    commitment: int  # an index into what is `available`
    rates: dict[Key, Any]  # exact for exact usage, and floats for arrays


class CoveredUsage(NamedTuple, Generic[Key, Number]):
    commitment: int
    item: Key
    quantity: Number
    rate: Any

    @property
    def cost(self) -> Number:
        """What is paid out of the commitment."""
        cost: Number = self.quantity * self.rate
        return cost


class Applied(NamedTuple, Generic[Key, Number]):
    covered: list[CoveredUsage[Key, Number]]
    uncovered: dict[Key, Number]  # the usage that is left to be paid on-demand
    unused: list[Number]  # by commitment


def in_order(
    claims: Iterable[tuple[int, AccountItem, Rank, Fraction | float]], owners: Sequence[str]
) -> list[Tier[AccountItem]]:
    """Each claim is a commitment's index, usage that it can cover, and the rank and rate at which it does.

    A rank begins with the kind of commitment, and within each kind the owners' usage goes first. Usage of an unknown
    account may be an owner's too, so it goes with the owner's, if there is any.
    """
    claims = list(claims)
    using = {used.account for _, used, _, _ in claims} - {""}
    tiers: dict[tuple[Rank, int], dict[AccountItem, Fraction | float]] = defaultdict(dict)
    for commitment, used, (kind, *within), rate in claims:
        turn = _OWNER if owners[commitment] in using and used.account in (owners[commitment], "") else _OTHERS
        tiers[(kind, turn, *within), commitment][used] = rate
    return [Tier(commitment, rates) for (_, commitment), rates in sorted(tiers.items())]


def _is_used_up(unused: Number) -> bool:
    return not (unused if isinstance(unused, Fraction) else unused.any())


def _spend(unused: Number, needed: Number) -> tuple[Number, Number]:
    """What is spent, and the part of the need that it meets."""
    if isinstance(needed, Fraction):
        spent = min(unused, needed)
        return spent, spent / (needed or 1)
    import numpy as np

    spent = np.minimum(unused, needed)
    return spent, spent / np.maximum(needed, 1e-9)


def apply(usage: Mapping[Key, Number], available: Sequence[Number], tiers: Iterable[Tier[Key]]) -> Applied[Key, Number]:
    """`available` is what each commitment can spend. `usage` is in whatever unit the tiers' rates are for."""
    covered, uncovered, unused = [], dict(usage), list(available)
    for commitment, rates in tiers:
        if _is_used_up(unused[commitment]):
            continue
        costs = [uncovered[item] * rate for item, rate in rates.items()]
        spent, part = _spend(unused[commitment], sum(costs[1:], costs[0]))
        unused[commitment] = unused[commitment] - spent
        for item, rate in rates.items():
            quantity = uncovered[item] * part
            uncovered[item] = uncovered[item] - quantity
            covered.append(CoveredUsage(commitment, item, quantity, rate))
    return Applied(covered, uncovered, unused)


def stretches(commitments: Sequence[Commitment], from_s: int, to_s: int) -> Iterator[tuple[Fraction, list[Fraction]]]:
    """An hour is cut where terms begin or end, and each stretch is settled apart, with the usage spread evenly.

    Yields each stretch's part of the usage, and what each commitment can spend in it.
    """
    edges_s = {at_s for c in commitments for at_s in (c.start_s, c.end_s) if from_s < at_s < to_s}
    for start_s, end_s in pairwise([from_s, *sorted(edges_s), to_s]):
        hours = Fraction(end_s - start_s, HOUR)
        available = [c.available(from_s) * hours if c.start_s <= start_s < c.end_s else Fraction() for c in commitments]
        yield Fraction(end_s - start_s, to_s - from_s) if edges_s else Fraction(1), available
