"""Looking up an hour's prices, while keeping note of what was bought and what to warn of."""

from collections import defaultdict
from collections.abc import Mapping

from costboard.base.clock import HOUR, day_text
from costboard.base.money import divide
from costboard.base.warnings import WarningCode
from costboard.ledger.calc.columns import PriceTerms, PurchasedUsage, WarningTally
from pricing.book import PriceBook
from pricing.items import Item, Price, Source


def prorate(hourly: int, from_s: int, to_s: int) -> int:
    """The cost of part of an hour. Rounding the running total makes adjoining parts add up exactly."""
    hour_s = from_s - from_s % HOUR
    return divide(hourly * (to_s - hour_s), HOUR) - divide(hourly * (from_s - hour_s), HOUR)


def terms(book: PriceBook, item: Item, price: Price | None) -> PriceTerms:
    size = (shape.vcpus, shape.memory_mib, shape.gpus) if (shape := book.shapes.get(item.name)) else None
    if price is None:
        return PriceTerms(None, None, None, size)
    return PriceTerms(price.nano, int(price.source), price.as_of_s if price.source == Source.STARTER else None, size)


class Meter:
    """`fixed` are prices to go by in place of the book's."""

    def __init__(self, book: PriceBook, at_s: int, fixed: Mapping[Item, Price | None] | None = None) -> None:
        self.book = book
        self._at_s = at_s
        self._prices: dict[Item, Price | None] = dict(fixed or {})
        self._quantities: dict[Item, int] = defaultdict(int)
        self._warned_s: dict[tuple[WarningCode, str], int] = defaultdict(int)

    def price(self, item: Item) -> Price | None:
        if item not in self._prices:
            self._prices[item] = self.book.price_or_estimate(item, self._at_s)
        return self._prices[item]

    def buy(self, item: Item, seconds: int, thousandths: int = 1000) -> None:
        self.price(item)
        self._quantities[item] += seconds * thousandths

    def warn(self, code: WarningCode, subject: str, seconds: int) -> None:
        self._warned_s[code, subject] += seconds

    def bought(self) -> list[PurchasedUsage]:
        """Every item looked up, priced or not, so that a new price can find the hours that it changes."""
        return [
            PurchasedUsage(item, self._quantities[item], terms(self.book, item, self._prices[item]))
            for item in sorted(self._prices)
        ]

    def warnings(self) -> list[WarningTally]:
        starter = {day_text(p.as_of_s) for p in self._prices.values() if p and p.source == Source.STARTER}
        warned_s = {**self._warned_s, **{(WarningCode.STARTER_PRICE, day): 0 for day in starter}}
        return [WarningTally(*key, seconds) for key, seconds in sorted(warned_s.items())]
