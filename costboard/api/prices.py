from typing import Annotated, NamedTuple, TypedDict

from django.http import HttpResponseBase
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.bodies import BINARY, form_of, read_files
from costboard.api.listing import PageJson, list_route, listed_as
from costboard.api.workloads import PriceOriginJson
from costboard.base import aws
from costboard.base.aws import parse_region
from costboard.base.clock import now_s, parse_time
from costboard.base.errors import UserError
from costboard.base.json_types import (
    Currency,
    InstanceTypeName,
    Money,
    RegionName,
    Time,
    WarningsJson,
    ZoneName,
    doc,
    example,
    one_of,
    warnings_json,
)
from costboard.base.parameters import choice
from costboard.base.serializing import From, serialize
from costboard.base.warnings import GET_PRICES, CostWarning, WarningCode
from costboard.base.words import listing
from costboard.jobs.models import Job, JobKind
from pricing import starter, status, store
from pricing.book import PriceBook
from pricing.csv_import import prices
from pricing.items import NAMED_ITEMS, ON_DEMAND, PURCHASES, Item, Price, parse_purchase

_SYSTEMS = ("linux", "windows")
_MOST_NAMES = 500
_OsChoice = Annotated[str, one_of(_SYSTEMS)]
_PurchaseChoice = Annotated[str, one_of(PURCHASES)]
_PARAMETERS = {
    "region": RegionName,
    "instance_type": Annotated[
        list[InstanceTypeName], doc(f"Or {', '.join(NAMED_ITEMS)}. The default is all that have a price.")
    ],
    "purchase": _PurchaseChoice,
    "os": _OsChoice,
    "at": routes.text("The default is now.", "2026-05-01"),
}
_EXAMPLE = "region,instance_type,usd_per_hour\nus-east-1,m5.xlarge,0.18\n"


class _PricedItem(TypedDict):
    region: Annotated[RegionName, From("item.region")]
    instance_type: Annotated[InstanceTypeName, From("item.name")]
    os: Annotated[_OsChoice, From("item.os")]
    purchase: Annotated[_PurchaseChoice, From("item.purchase")]
    zone: Annotated[ZoneName | None, doc("Only spot prices have one.")]
    usd_per_hour: Annotated[Money | None, From("price.nano")]


class PriceJson(_PricedItem, PriceOriginJson):
    pass


class PriceListJson(PageJson, WarningsJson):
    currency: Currency
    prices: list[PriceJson]


class PricesHeldJson(TypedDict):
    region: RegionName
    source: Annotated[str, example("synced")]
    prices: int
    newest: Time | None


class PriceStatusJson(TypedDict):
    prices: Annotated[list[PricesHeldJson], From("holdings")]
    syncs: list[status.PriceSyncJson]


class PriceImportJson(TypedDict):
    count: int
    regions: list[RegionName]
    notes: Annotated[list[str], example(["These columns were not read: comment."])]


class _Priced(NamedTuple):
    item: Item
    price: Price | None

    @property
    def zone(self) -> str:
        return self.item.zone or self.item.zone_id


def _items(region: str, os: str, purchase: str, names: set[str]) -> tuple[list[Item], PriceBook]:
    """Those that have a price, and those that were named."""
    stored = store.stored_prices().filter(region=region, os=os, purchase=purchase)
    prices = [*starter.prices(region), *store.read(stored.filter(name__in=names) if names else stored)]
    items = {p.item for p in prices if (p.item.os, p.item.purchase) == (os, purchase)}
    items = {item for item in items if item.name in names or not names}
    items |= {Item(region, name, os, purchase) for name in names - {item.name for item in items}}
    return sorted(items), PriceBook.of(prices, {})


@list_route("prices/", "Look up prices", PriceListJson, parameters=_PARAMETERS, required=["region"])
def look_up_prices(request: Request) -> HttpResponseBase:
    """The prices that the ledger uses: imported, else synced, else the starter list's.

    The rates of EBS, whose names end in `-month`, are for a month.
    """
    given = request.query_params
    region, os = parse_region(given["region"]), choice("os", given.get("os"), _SYSTEMS)
    at_s = parse_time(given["at"], "at") if given.get("at") else now_s()
    names = set(",".join(given.getlist("instance_type")).lower().replace(",", " ").split())
    if len(names) > _MOST_NAMES:
        raise UserError(f"Name at most {_MOST_NAMES} instance types, or none for all.", "instance_type")
    items, book = _items(region, os, parse_purchase(given.get("purchase") or ON_DEMAND), names)
    rows = [_Priced(item, book.price(item, at_s)) for item in items]
    unpriced = [item.name for item, price in rows if not price] if items else [f"anything in {region}"]
    missing = CostWarning(WarningCode.NO_PRICE, f"No such price is known for {listing(unpriced)}.", GET_PRICES)
    beside = {"currency": "USD", **warnings_json([missing] if unpriced else [], viewer(request).audience)}
    return listed_as(request, "prices", rows, PriceJson, beside)


@routes.post(
    "prices/",
    "Import prices",
    files={"text/csv": {"type": "string", "examples": [_EXAMPLE]}, **form_of(BINARY)},
    statuses=[201],
)
def import_prices(request: Request) -> PriceImportJson:
    """CSV with `region`, `instance_type`, `usd_per_hour` and optionally `as_of`, `os`, `zone` and `purchase`.

    They outrank all other prices, and the worker then reprices the history. The limit is 10 MiB.
    """
    file, *others = read_files(request, prices.MAX_BYTES)
    if others:
        raise UserError("Import one file at a time.", "file")
    return serialize(PriceImportJson, prices.import_csv(*file))


@routes.get("prices/status/", "Show which prices are at hand")
def show_which_prices_are_at_hand(request: Request) -> PriceStatusJson:
    return serialize(PriceStatusJson, status.overview())


@routes.post("prices/sync/", "Sync prices")
def sync_prices(request: Request) -> None:
    """The worker syncs those that are due. `prices/status/` then says how it went."""
    if not Job.objects.filter(kind=JobKind.PRICES).update(due_s=0):
        aws.require_online()
        raise UserError("There is no region to sync. Add a cluster first.")
