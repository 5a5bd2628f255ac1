"""Storing deliveries, and choosing the one that counts where exports overlap."""

import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import msgspec
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Max, Q, QuerySet

from costboard.base import bulk
from costboard.base.clock import month_text, now_s
from costboard.base.errors import UserError
from pricing.bill import assigning, files, reading
from pricing.bill.columns import FOCUS
from pricing.bill.files import BillFile
from pricing.bill.records import Charge, ParsedDelivery, Resource
from pricing.models import BillDelivery, BillResource
from pricing.store import next_version

IMPORTED = ""  # the origin of files that were given by hand
ADD_RESOURCE_IDS = "Choose “Include resource IDs” in the export's settings, or make a new export with it."

_read_charges = msgspec.json.Decoder(list[Charge]).decode
_read_tags = msgspec.json.Decoder(dict[str, str]).decode


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _is_of_a_member(delivery: ParsedDelivery | BillDelivery) -> bool:
    """A member account's export holds only its own usage, and its payer's holds every account's."""
    return len(delivery.accounts) == 1 and delivery.payer not in delivery.accounts


def _have_one_payer(one: ParsedDelivery | BillDelivery, other: BillDelivery) -> bool:
    """An account that changes its payer is on two bills in that month. Some files name no payer."""
    return one.payer == other.payer or not (one.payer and other.payer)


def _restates(new: ParsedDelivery, old: BillDelivery) -> bool:
    """Whether an import stands for all that an earlier one did."""
    same_payer = new.payer == old.payer and new.payer and not _is_of_a_member(new)
    return bool(same_payer) or (_have_one_payer(new, old) and set(old.accounts) <= set(new.accounts))


def _rank(one: BillDelivery) -> tuple[object, ...]:
    """A delivery with more to say comes first, and then the later. FOCUS lacks split rows."""
    return one.has_resource_ids, one.final, one.until_s, one.shape != FOCUS, not _is_of_a_member(one), one.id


def _choose(month_s: int, demo: bool) -> None:
    """Each account is counted from one delivery of each payer."""
    better: list[BillDelivery] = []
    for one in sorted(deliveries(demo).filter(month_s=month_s), key=_rank, reverse=True):
        taken = {account for other in better if _have_one_payer(one, other) for account in other.accounts}
        one.counted_accounts = sorted(set(one.accounts) - taken)
        one.save(update_fields=["counted_accounts"])
        better.append(one)


def _delete(doomed: Collection[BillDelivery]) -> None:
    bulk.delete(BillResource, ("delivery_id",), [(one.id,) for one in doomed])
    BillDelivery.objects.filter(id__in=[one.id for one in doomed]).delete()


def _insert(delivery: ParsedDelivery, origin: str, revision: str, demo: bool) -> BillDelivery:
    described = {name: getattr(delivery, name) for name in (*vars(delivery), "accounts", "daily", "clusters")}
    del described["resources"]
    stored = BillDelivery.objects.create(
        **described, origin=origin, revision=revision, demo=demo, read_s=now_s(), stamp=secrets.randbits(62)
    )
    rows = (
        (stored.id, *(one._asdict() | {"tags": _json(one.tags), "charges": _json(one.charges)}).values())
        for one in delivery.resources
    )
    bulk.insert(BillResource, ("delivery_id", *Resource._fields), rows)
    assigning.assign([] if demo else [stored])
    return stored


@transaction.atomic
def save(
    new: Sequence[ParsedDelivery], origin: str = IMPORTED, revision: str = "", demo: bool = False
) -> list[BillDelivery]:
    """Each replaces what its origin said of its month before. All are stored, or none."""
    next_version()  # which also makes writers take turns
    stored: list[BillDelivery] = []
    for delivery in sorted(new, key=lambda one: (one.month_s, one.has_resource_ids, one.shape != FOCUS)):
        earlier = deliveries(demo).filter(month_s=delivery.month_s, origin=origin)
        replaced = [old for old in earlier if _restates(delivery, old) or old.revision != revision]
        if not delivery.has_resource_ids and any(old.has_resource_ids for old in replaced):
            month = month_text(delivery.month_s)
            raise UserError(
                f"This bill has no resource ids, so the one for {month} that has them stays. {ADD_RESOURCE_IDS}"
            )
        _delete(replaced)
        stored.append(_insert(delivery, origin, revision, demo))
        _choose(delivery.month_s, demo)
    return list(deliveries(demo).filter(id__in=[one.id for one in stored]))


def import_files(given: Sequence[BillFile], progress: reading.Progress = lambda part: None) -> list[BillDelivery]:
    files.check_chunks(file.name for file in given)
    return save(reading.read(given, len(given), progress))


def import_uploads(uploads: "Sequence[UploadedFile[bytes]]") -> list[BillDelivery]:
    with reading.scratch_folder() as folder:
        given = [BillFile(one.name or "the upload", Path(folder, str(number))) for number, one in enumerate(uploads)]
        for upload, file in zip(uploads, given, strict=True):
            with file.path.open("wb") as copy:
                shutil.copyfileobj(upload, copy)
        return import_files(given)


@transaction.atomic
def delete(chosen: QuerySet[BillDelivery]) -> int:
    next_version()
    _delete(doomed := list(chosen))
    for month_s, demo in {(one.month_s, one.demo) for one in doomed}:
        _choose(month_s, demo)
    return len(doomed)


def deliveries(demo: bool = False) -> QuerySet[BillDelivery]:
    return BillDelivery.objects.filter(demo=demo).order_by("month_s", "id")


def counted(demo: bool = False) -> list[BillDelivery]:
    return [one for one in deliveries(demo) if one.counted_accounts]


def stored_resources(among: Sequence[BillDelivery]) -> QuerySet[BillResource]:
    """Of the accounts that each delivery is counted for."""
    each = (
        Q(delivery=one.id) & (Q() if one.counted_accounts == one.accounts else Q(account__in=one.counted_accounts))
        for one in among
    )
    return BillResource.objects.filter(Q(pk=None) | Q(*each, _connector=Q.OR))


@lru_cache(maxsize=16)
def _instances_until_s(delivery_id: int, stamp: int) -> int:
    instances = BillResource.objects.filter(delivery=delivery_id, key__startswith="i-")
    return instances.aggregate(s=Max("end_s"))["s"] or 0


def instances_until_s(delivery: BillDelivery) -> int:
    """The end of the last day with an instance, or 0. Services report at different delays."""
    return _instances_until_s(delivery.id, delivery.stamp)


def resources(
    stored: QuerySet[BillResource], keys: Collection[str] | None = None, series: bool = False
) -> Iterator[Resource]:
    rows = stored.values(*Resource._fields[: None if series else -1])
    for row in rows.iterator(500) if keys is None else bulk.among(rows, "key", keys):
        yield Resource(**row | {"tags": _read_tags(row["tags"]), "charges": _read_charges(row["charges"])})
