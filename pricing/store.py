"""Storing prices and instance shapes, where they say something new, and reading them back as a `PriceBook`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from operator import attrgetter

from django.db import transaction
from django.db.models import F, QuerySet, Window
from django.db.models.functions import Lead

from costboard.audit.models import Entry
from costboard.base import bulk
from costboard.base.clock import DAY, rfc3339_or_none
from costboard.base.grouping import grouped
from costboard.base.money import decimal_text
from pricing import shapes, starter
from pricing.book import PriceBook, series
from pricing.items import SPOT, SPOT_PER_DOLLAR, UNDATED, InstanceShape, Item, Price, Source
from pricing.models import PriceVersion, SpotCoverage, StoredPrice, StoredShape


def _changes(times: list[int], known: list[Price], offered: list[Price]) -> Iterator[Price]:
    """AWS repeats a price under each new date, and only a change is worth a row."""
    for price in offered:
        at = bisect_right(times, price.as_of_s)
        if not at or known[at - 1].nano != price.nano:
            times.insert(at, price.as_of_s)
            known.insert(at, price)
            yield price


def news(stored: Iterable[Price], batch: Iterable[Price]) -> Iterator[Price]:
    """All are of one source. Of two in the batch with one item and date, the later counts."""
    stored_of = grouped(stored, attrgetter("item"))
    for item, prices in grouped(batch, attrgetter("item")).items():
        times, known = series(stored_of.get(item, []))
        offered = sorted({price.as_of_s: price for price in prices}.values(), key=lambda price: price.as_of_s)
        said = {price.as_of_s: price.nano for price in known}
        if offered[0].as_of_s == UNDATED:  # it hides whatever is not stored together with it
            if said != {price.as_of_s: price.nano for price in offered}:
                yield from offered
        elif offered[0].source == Source.SYNCED:
            yield from _changes(times, known, offered)
        else:
            yield from (price for price in offered if said.get(price.as_of_s) != price.nano)


_COLUMNS = (*Item._fields, "nano", "as_of_s", "source", "version")
_MOST_NAMES_IN_A_QUERY = 500
_MOST_AUDITED = 100
_SPOT_HOLDS_S = 14 * DAY  # before and after the history that was fetched


def version() -> int:
    return PriceVersion.objects.values_list("number", flat=True).first() or 0


def next_version() -> int:
    """Also makes writers take turns, since it locks the counter until they commit."""
    PriceVersion.objects.get_or_create(id=1)
    PriceVersion.objects.update(number=F("number") + 1)
    return version()


def read(stored: QuerySet[StoredPrice]) -> list[Price]:
    item, source = cache(Item._make), cache(Source)  # a history repeats them
    return [Price(item(row[:6]), row[6], row[7], source(row[8]), row[9]) for row in stored.values_list(*_COLUMNS)]


def _stored_beside(batch: list[Price]) -> list[Price]:
    """The stored prices that could repeat a batch of one region, purchase and source."""
    first = batch[0]
    stored = StoredPrice.objects.filter(region=first.item.region, purchase=first.item.purchase, source=first.source)
    if len(names := {price.item.name for price in batch}) <= _MOST_NAMES_IN_A_QUERY:
        stored = stored.filter(name__in=names)
    if first.source == Source.SYNCED:  # years of spot history need not be read every hour
        until_s = Window(Lead("as_of_s", default=2**62), partition_by=Item._fields, order_by="as_of_s")
        stored = stored.annotate(until_s=until_s).filter(until_s__gt=min(price.as_of_s for price in batch))
    return read(stored)


def _audit(region: str, before: list[Price], after: list[Price]) -> None:
    """An entry for the lot, since a file can have a hundred thousand."""

    def values(prices: list[Price]) -> dict[str, object] | None:
        named = prices[:_MOST_AUDITED]
        keys = (" ".join(filter(None, (*one.item[1:], rfc3339_or_none(one.as_of_s)))) for one in named)
        each = {key: decimal_text(one.nano) for key, one in zip(keys, named, strict=True)}
        return {"count": len(prices), **each} if prices else None

    Entry.of("imported prices", region, values(before), values(after)).save()


def _audit_import(new: list[Price]) -> None:
    imported = (price for price in new if price.source == Source.IMPORTED)
    for (region, _), batch in grouped(imported, attrgetter("item.region", "item.purchase")).items():
        stored = {(price.item, price.as_of_s): price for price in _stored_beside(batch)}
        _audit(region, [old for price in batch if (old := stored.get((price.item, price.as_of_s)))], batch)


def save_prices(prices: Iterable[Price]) -> None:
    """Store a batch whole. A price replaces the one with its item, source and date.

    What is stored already is left alone, so that the ledger has no reason to look again.
    """
    batches = grouped(prices, attrgetter("item.region", "item.purchase", "source"))
    if new := [price for batch in batches.values() for price in news(_stored_beside(batch), batch)]:
        with transaction.atomic():
            number = next_version()
            _audit_import(new)
            rows = [(*price.item, price.nano, price.as_of_s, int(price.source), number) for price in new]
            bulk.insert(StoredPrice, _COLUMNS, rows, replace=("nano", "version"))


@transaction.atomic
def delete_prices(source: Source, regions: Collection[str] = ()) -> int:
    """Delete a source's prices in the regions, or everywhere, and count them."""
    stored = StoredPrice.objects.filter(source=source)
    stored = stored.filter(region__in=regions) if regions else stored
    for region, prices in grouped(read(stored.filter(source=Source.IMPORTED)), attrgetter("item.region")).items():
        _audit(region, prices, [])
    if deleted := stored.delete()[0]:
        next_version()
    return deleted


def known_shapes() -> dict[str, InstanceShape]:
    stored = StoredShape.objects.values_list("name", "shape")
    synced = {name: InstanceShape(**shape)._replace(current=shapes.is_current(name)) for name, shape in stored}
    return {**shapes.shipped(), **synced}


@transaction.atomic
def save_shapes(found: Iterable[InstanceShape]) -> None:
    known = known_shapes()
    if changed := [shape for shape in found if known.get(shape.name) != shape]:
        next_version()
        for shape in changed:
            StoredShape.objects.update_or_create(name=shape.name, defaults={"shape": shape._asdict()})


def stored_prices(demo: bool = False) -> QuerySet[StoredPrice]:
    return StoredPrice.objects.all() if demo else StoredPrice.objects.exclude(source=Source.DEMO)


def price_book(demo: bool = False) -> PriceBook:
    """A book that loads prices as they are asked for and then keeps them: make one per piece of work."""
    stored = stored_prices(demo)

    @cache
    def whole_list(region: str, os: str, purchase: str) -> dict[str, list[Price]]:
        by_name = defaultdict(list)
        for price in [*starter.prices(region), *read(stored.filter(region=region, purchase=purchase, os=os))]:
            if (price.item.os, price.item.purchase) == (os, purchase):
                by_name[price.item.name].append(price)
        return by_name

    @cache
    def in_all_zones(item: Item) -> list[Price]:
        return read(stored.filter(region=item.region, purchase=item.purchase, os=item.os, name=item.name))

    def prices_of(item: Item) -> list[Price]:
        if item.purchase in (SPOT, SPOT_PER_DOLLAR):  # whose history is long
            return in_all_zones(item.regional)
        return whole_list(item.region, item.os, item.purchase)[item.name]

    @cache
    def fetched_s() -> dict[tuple[str, str], range]:
        each = SpotCoverage.objects.values_list("region", "instance_type", "start_s", "end_s")
        return {(at, name): range(from_s - _SPOT_HOLDS_S, to_s + _SPOT_HOLDS_S) for at, name, from_s, to_s in each}

    def is_fetched(item: Item, at_s: int) -> bool:
        return at_s in fetched_s().get((item.region, item.name), (at_s,))

    return PriceBook(prices_of, known_shapes(), is_fetched)
