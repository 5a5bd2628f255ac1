"""How an hour's purchases are stored, and what the ids of the ledger's rows are made of.

Every place and field is written out here, so that the records themselves can change freely.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, json

from costboard.base.digest import id_parts
from costboard.ledger.calc.columns import LineKey, PriceTerms, PurchasedUsage
from pricing.commitments.commitment import Commitment
from pricing.items import Item

_LINE_ID = ("type", "part", "workload_id", "label_set_id", "node_group", "capacity_type")
_ITEM_ID = ("region", "name", "os", "purchase", "zone", "zone_id")
_COMMITMENT_ID = (
    *("type", "term", "payment", "start_s", "end_s", "hourly_nano", "region", "family", "instance_type", "count"),
    *("zone", "os", "flat_discount_ppm", "share_ppm", "measured_shares", "for_clusters", "aws_id", "account", "id"),
)


# These two are JSON arrays. A new place goes last and has a default.
class _StoredItem(Struct, array_like=True, gc=False):
    region: str
    name: str
    os: str
    purchase: str
    zone: str
    zone_id: str


class _StoredTerms(Struct, array_like=True, gc=False):
    nano: int | None
    source: int | None
    starter_s: int | None
    size: tuple[int, int, int] | None


_decode = json.Decoder(list[tuple[_StoredItem, int, _StoredTerms]]).decode


def write_bought(bought: Iterable[PurchasedUsage]) -> str:
    stored = []
    for item, milli_seconds, terms in ((one.item, one.milli_seconds, one.terms) for one in bought):
        stored_item = _StoredItem(item.region, item.name, item.os, item.purchase, item.zone, item.zone_id)
        stored.append((stored_item, milli_seconds, _StoredTerms(terms.nano, terms.source, terms.starter_s, terms.size)))
    return json.encode(stored).decode()


@lru_cache(maxsize=256)  # each cluster's builder reads a day of every other's, before and after it builds
def read_bought(text: str) -> list[PurchasedUsage]:
    return [
        PurchasedUsage(
            item=Item(region=i.region, name=i.name, os=i.os, purchase=i.purchase, zone=i.zone, zone_id=i.zone_id),
            milli_seconds=milli_seconds,
            terms=PriceTerms(nano=t.nano, source=t.source, starter_s=t.starter_s, size=t.size),
        )
        for i, milli_seconds, t in _decode(text)
    ]


def line_parts(key: LineKey) -> list[object]:
    return id_parts(key, _LINE_ID)


def item_parts(item: Item) -> list[object]:
    return id_parts(item, _ITEM_ID)


def commitment_parts(commitment: Commitment) -> list[object]:
    return id_parts(commitment, _COMMITMENT_ID)
