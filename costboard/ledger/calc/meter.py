"""Looking up an hour's prices, while keeping note of what was bought and what to warn of."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from costboard.base.clock import HOUR, day_text
from costboard.base.money import divide
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.columns import PriceTerms, PurchasedUsage, WarningTally
from pricing.book import PriceBook
from pricing.items import Item, Price, Source

Facts = TypeVar("Facts")
Charge = TypeVar("Charge")


def prorate(hourly: int, from_s: int, to_s: int) -> int:
    """The cost of part of an hour. Rounding the running total makes adjoining parts add up exactly."""
    hour_s = from_s - from_s % HOUR
    if from_s == hour_s and to_s == hour_s + HOUR:
        return hourly
    return divide(hourly * (to_s - hour_s), HOUR) - divide(hourly * (from_s - hour_s), HOUR)


def terms(book: PriceBook, item: Item, price: Price | None) -> PriceTerms:
    size = (shape.vcpus, shape.memory_mib, shape.gpus) if (shape := book.shapes.get(item.name)) else None
    if price is None:
        return PriceTerms(None, None, None, size)
    return PriceTerms(price.nano, int(price.source), price.as_of_s if price.source == Source.STARTER else None, size)


class _Charged(NamedTuple):
    charge: Any
    one_second: "Meter"


EarlierCharges = dict[Hashable, _Charged]  # which the meters of several hours can share, if they have one book


class Meter:
    """`fixed` are prices to go by in place of the book's."""

    def __init__(
        self,
        book: PriceBook,
        at_s: int,
        fixed: Mapping[Item, Price | None] | None = None,
        earlier: EarlierCharges | None = None,
    ) -> None:
        self.book = book
        self._price_of: Callable[[Item], Price | None] = lambda item: book.price_or_estimate(item, at_s)
        self._prices: dict[Item, Price | None] = dict(fixed or {})
        self._quantities: dict[Item, int] = defaultdict(int)
        self._warned_s: dict[tuple[WarningCode, str], int] = defaultdict(int)
        self._charges = {} if earlier is None else earlier
        self._charged_s: dict[Hashable, int] = {}

    def price(self, item: Item) -> Price | None:
        if item not in self._prices:
            self._prices[item] = self._price_of(item)
        return self._prices[item]

    def charge(
        self, look_up: Callable[["Meter", Facts, int], Charge | None], facts: Facts, alike: Hashable, seconds: int
    ) -> Charge | None:
        """What is `alike` is looked up once, for one second, and again only when one of its prices changes."""
        known = self._charges.get(key := (look_up, alike))
        if known and key in self._charged_s:
            self._charged_s[key] += seconds
            return cast(Charge, known.charge)
        if not known or any(self.price(item) != price for item, price in known.one_second._prices.items()):
            (one_second := Meter(self.book, 0))._price_of = self.price
            if (charge := look_up(one_second, facts, 1)) is None:
                self._add(one_second, seconds)  # a warning names each node that has no price
                return None
            self._charges[key] = known = _Charged(charge, one_second)
        self._charged_s[key] = seconds
        return cast(Charge, known.charge)

    def _add(self, one_second: "Meter", seconds: int) -> None:
        for item, thousandths in one_second._quantities.items():
            self._quantities[item] += thousandths * seconds
        for warning, warned_s in one_second._warned_s.items():
            self._warned_s[warning] += warned_s * seconds

    def _add_charges(self) -> None:
        while self._charged_s:
            key, seconds = self._charged_s.popitem()
            self._add(self._charges[key].one_second, seconds)

    def buy(self, item: Item, seconds: int, thousandths: int = 1000) -> None:
        self.price(item)
        self._quantities[item] += seconds * thousandths

    def warn(self, code: WarningCode, subject: str, seconds: int) -> None:
        self._warned_s[code, subject] += seconds

    def bought(self) -> list[PurchasedUsage]:
        """Every item looked up, priced or not, so that a new price can find the hours that it changes."""
        self._add_charges()
        return [
            PurchasedUsage(item, self._quantities[item], terms(self.book, item, self._prices[item]))
            for item in sorted(self._prices)
        ]

    def warnings(self) -> list[WarningTally]:
        self._add_charges()
        starter = {p.as_of_s for p in self._prices.values() if p and p.source == Source.STARTER}
        warned_s = {**self._warned_s, **{(WarningCode.STARTER_PRICE, day_text(at_s)): 0 for at_s in starter}}
        return [WarningTally(*key, seconds) for key, seconds in sorted(warned_s.items())]
