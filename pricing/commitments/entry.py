"""Commitments and discounts, read from text. Forms, commands and the API all come through here.

A reservation without an hourly cost takes it from its discount, or else from an imported rate, and keeps it from then
on. A percentage below 1 needs its sign (0.5%), since it may be meant as a fraction.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal

from costboard.base.aws import parse_account, parse_region
from costboard.base.clock import DAY, day_text, parse_time, rfc3339
from costboard.base.errors import UserError
from costboard.base.money import NANO, decimal_text, divide, parse_dollars
from costboard.base.parameters import refuse_unknown, yes_or_no
from pricing.book import PriceBook
from pricing.commitments.commitment import COMPUTE, EC2_INSTANCE, MILLION, SERVICES, TERM_S, Commitment, Discount
from pricing.items import INSTANCE_TYPE, PAYMENTS, TERMS, Item, squash

Fields = Mapping[str, str]

CHANGEABLE = ("discount", "share", "for_clusters", "separate", "account")  # also of one that is synced
_SHARED = ("term", "payment", "start", "end", "hourly", *CHANGEABLE)
FIELDS = {
    "compute": _SHARED,
    "ec2-instance": ("region", "family", *_SHARED),
    "reserved": ("region", "instance_type", "count", "zone", "zone_id", "os", "class", *_SHARED),
}
ALL_FIELDS = ("type", "family", *FIELDS["reserved"])
DISCOUNT_FIELDS = ("service", "percent", "start", "end")
SYSTEMS, CLASSES = ("linux", "windows"), ("standard", "convertible")

_MOST_HOURLY = MILLION * NANO  # AWS's own limit for a plan
_LEAP_S = 2 * DAY  # a term that is counted in calendar years, or to the end of its last day
_NUMBER = re.compile(r"[0-9]{1,12}([.,][0-9]{0,20})?|[.,][0-9]{1,20}")
_ZONE_ID = re.compile(r"[a-z]{3,8}[0-9]{1,2}(-[a-z0-9]{1,10}){0,2}-(az|wlz)[0-9]{1,2}")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def known(fields: Fields, names: Collection[str]) -> dict[str, str]:
    """Every one of the names, stripped, and empty where it was not given. Any other name is refused."""
    refuse_unknown(fields, names)
    return {name: fields.get(name, "").strip() for name in names}


def _required(fields: Fields, name: str) -> str:
    if not fields[name]:
        raise UserError(f"Give the {name.replace('_', ' ')}.", name)
    return fields[name]


def one_of(text: str, name: str, choices: Sequence[str]) -> str:
    for choice in choices:
        if squash(text) == squash(choice):
            return choice
    fault = f"{text!r:.60} is not a choice for {name}" if text else f"Give the {name}"
    raise UserError(f"{fault}. Use {' or '.join(choices)}.", name)


def _ppm(text: str, name: str) -> int:
    number = text.removesuffix("%").strip()
    if not _NUMBER.fullmatch(number) or _THOUSANDS.fullmatch(number):
        raise UserError(f"{text!r:.60} is not a value for {name}. Write a percentage, such as 25.", name)
    percent = Decimal(number.replace(",", "."))
    if 0 < percent < 1 and not text.endswith("%"):
        raise UserError(f"{text} could be a fraction or a percentage. Write {percent:.0%} or {percent}%.", name)
    return round(percent * MILLION / 100)


def discount_ppm(text: str, name: str = "discount") -> int:
    if not 0 < (ppm := _ppm(text, name)) < MILLION:
        raise UserError("A discount is above 0 and below 100 percent.", name)
    return ppm


def _share_ppm(text: str) -> int:
    if (ppm := _ppm(text, "share")) > MILLION:
        raise UserError("A share is from 0 to 100 percent.", "share")
    return ppm


def _end_s(text: str, start_s: int) -> int:
    if (end_s := parse_time(text, "end")) <= start_s:
        raise UserError("The end must come after the start.", "end")
    return end_s


def _with_usage(commitment: Commitment, fields: Fields) -> Commitment:
    """With those of `CHANGEABLE` that are given. An empty one is cleared."""
    given = known(fields, CHANGEABLE)
    if "share" in fields:
        commitment = commitment._replace(share_ppm=_share_ppm(given["share"]) if given["share"] else None)
    if "for_clusters" in fields:
        commitment = commitment._replace(for_clusters=yes_or_no("for_clusters", given["for_clusters"]))
    if "separate" in fields:
        commitment = commitment._replace(separate=yes_or_no("separate", given["separate"]))
    if "account" in fields:
        account = given["account"] and parse_account(given["account"])
        if commitment.aws_id and account != commitment.account:
            raise UserError(f"AWS lists this commitment in account {commitment.account}.", "account")
        commitment = commitment._replace(account=account)
    if "discount" in fields:
        flat = discount_ppm(given["discount"]) if given["discount"] else None
        commitment = commitment._replace(flat_discount_ppm=flat)
    return commitment


def _one_instance(reservation: Commitment, given: Fields, book: PriceBook) -> int:
    """What one reserved instance costs an hour."""
    item = Item(reservation.region, reservation.instance_type, reservation.os)
    listed, subject = book.price(item, reservation.start_s), f"{item.name} in {item.region}"
    if given["hourly"] and given["discount"]:
        raise UserError("Give a reservation's hourly cost or its discount, not both.", "discount")
    if given["hourly"]:
        hourly = parse_dollars(given["hourly"], "hourly", hourly=True)
        if listed and hourly > listed.nano:
            raise UserError(
                f"That is more than {subject} costs on-demand (${decimal_text(listed.nano)}). "
                "Give the hourly cost of one instance, not of them all.",
                "hourly",
            )
        return hourly
    if given["discount"]:
        if not listed:
            raise UserError(f"No on-demand price is known for {subject}. Give the hourly cost instead.", "discount")
        return divide(listed.nano * (MILLION - discount_ppm(given["discount"])), MILLION)
    if rate := book.price(item._replace(purchase=reservation.purchase), reservation.start_s):
        return rate.nano
    raise UserError(
        f"No {reservation.purchase} rate is known for {subject}. "
        "Give the hourly cost of one instance or a flat discount, or import the rate.",
        "hourly",
    )


def _reservation(commitment: Commitment, given: Fields, book: PriceBook) -> Commitment:
    name, zone = _required(given, "instance_type").lower(), given["zone"].lower()
    if not INSTANCE_TYPE.fullmatch(name):
        raise UserError(f"{name!r:.60} is not an instance type, such as m6i.large.", "instance_type")
    if zone and not re.fullmatch(rf"{commitment.region}(-[a-z0-9-]{{1,15}})?[a-z]", zone):
        raise UserError(f"{zone!r:.60} is not a zone of {commitment.region}, such as {commitment.region}a.", "zone")
    if (zone_id := given["zone_id"].lower()) and not (zone and _ZONE_ID.fullmatch(zone_id)):
        raise UserError("A zone id is written like use1-az4, and needs the zone's name beside it.", "zone_id")
    if not re.fullmatch(r"[1-9][0-9]{0,4}", _required(given, "count")):
        raise UserError("The count is a whole number from 1 to 99999.", "count")
    reservation = commitment._replace(
        type=one_of(given["class"] or CLASSES[0], "class", CLASSES) + "-ri",
        instance_type=name,
        count=int(given["count"]),
        zone=zone,
        zone_id=zone_id,
        os=one_of(given["os"] or SYSTEMS[0], "os", SYSTEMS),
    )
    return reservation._replace(hourly_nano=reservation.count * _one_instance(reservation, given, book))


def parse_commitment(fields: Fields, book: PriceBook) -> Commitment:
    """`book` prices a reservation whose hourly cost is not given."""
    given = known(fields, ALL_FIELDS)
    kind = one_of(given["type"].lower().removesuffix("-sp"), "type", list(FIELDS))
    for name, text in given.items():
        if text and name not in ("type", *FIELDS[kind]):
            raise UserError(f"A commitment of the type {kind} has no {name.replace('_', ' ')}.", name)
    term, payment = one_of(given["term"], "term", TERMS), one_of(given["payment"], "payment", PAYMENTS)
    start_s = parse_time(_required(given, "start"), "start")
    term_end_s = start_s + TERM_S[term]
    end_s = _end_s(given["end"], start_s) if given["end"] else term_end_s
    if end_s > term_end_s + _LEAP_S:
        raise UserError(f"A {term} term from {day_text(start_s)} ends by {day_text(term_end_s)}.", "end")
    region = parse_region(_required(given, "region")[:40]) if "region" in FIELDS[kind] else ""
    commitment = Commitment(COMPUTE, term, payment, start_s, end_s, 0, region)
    if kind == "reserved":
        commitment, given["discount"] = _reservation(commitment, given, book), ""
    else:
        commitment = commitment._replace(hourly_nano=parse_dollars(_required(given, "hourly"), "hourly", hourly=True))
    if kind == "ec2-instance":
        if not INSTANCE_TYPE.fullmatch((family := _required(given, "family").lower()) + ".large"):
            raise UserError(f"{family!r:.60} is not an instance family, such as m6i.", "family")
        commitment = commitment._replace(type=EC2_INSTANCE, family=family)
    if not 0 < commitment.hourly_nano <= _MOST_HOURLY:
        raise UserError("A commitment is above $0 and at most $1,000,000 an hour.", "hourly")
    commitment = _with_usage(commitment, {name: given[name] for name in CHANGEABLE})
    if commitment.share_ppm is None and not commitment.for_clusters:
        raise UserError(
            "Say how much of this commitment the clusters get, since other usage may draw on it too. "
            "Give their share in percent (--share), or say that it was bought for them (--for-clusters).",
            "share",
        )
    return commitment


def percent_text(ppm: int) -> str:
    return f"{Decimal(100 * ppm) / MILLION:f}%"


def time_text(at_s: int) -> str:
    return rfc3339(at_s) if at_s % DAY else day_text(at_s)


def as_entered(one: Commitment) -> dict[str, str]:
    """The fields that `parse_commitment` would make it from."""
    kind = "reserved" if one.is_reservation else one.type.removesuffix("-sp")
    percents = {"share": one.share_ppm, "discount": one.flat_discount_ppm}
    fields = {
        **one._asdict(),
        **{name: "" if ppm is None else percent_text(ppm) for name, ppm in percents.items()},
        "start": time_text(one.start_s),
        "end": "" if one.end_s == one.start_s + TERM_S[one.term] else time_text(one.end_s),
        "hourly": decimal_text(divide(one.hourly_nano, one.count if one.is_reservation else 1)),
        "class": one.type.removesuffix("-ri"),
    }
    return {"type": kind, **{name: str(fields[name]) for name in FIELDS[kind]}}


def changed(commitment: Commitment, fields: Fields, book: PriceBook) -> Commitment:
    """With the fields that are given. An empty one is cleared. Only `CHANGEABLE` ones, if it is synced."""
    repriced = ["discount"] if commitment.is_reservation and fields.get("discount", "").strip() else []
    if not (terms := [*repriced, *(name for name in fields if name not in CHANGEABLE)]):
        return _with_usage(commitment, fields)
    if commitment.aws_id:
        raise UserError(f"AWS lists this commitment, so its {terms[0].replace('_', ' ')} cannot be changed.", terms[0])
    entered = as_entered(commitment)
    if repriced or fields.get("instance_type", entered.get("instance_type")) != entered.get("instance_type"):
        entered["hourly"] = ""
    return parse_commitment({**entered, **fields}, book)._replace(id=commitment.id)


def parse_discount(fields: Fields) -> Discount:
    given = known(fields, DISCOUNT_FIELDS)
    service, ppm = one_of(given["service"], "service", SERVICES), discount_ppm(_required(given, "percent"), "percent")
    start_s = parse_time(given["start"], "start") if given["start"] else 0
    return Discount(service, ppm, start_s, _end_s(given["end"], start_s) if given["end"] else None)
