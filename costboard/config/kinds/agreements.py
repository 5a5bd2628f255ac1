"""Commitments and discounts. Once one has begun it has set costs, so only its future can change."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from costboard.advice.purchasing import held_commitments
from costboard.base.clock import day_text, now_s
from costboard.base.errors import UserError
from costboard.base.warnings import Audience, sentences
from costboard.config.kind import Entry, Item, Kind, Run, Stored, text, without_blanks
from costboard.ledger.payers import REAL
from pricing.book import PriceBook
from pricing.commitments import entry as entering
from pricing.commitments import store
from pricing.commitments.aws import matching
from pricing.commitments.commitment import SERVICES, Commitment, Discount
from pricing.items import PAYMENTS, TERMS

Agreement = TypeVar("Agreement", bound=Commitment | Discount)
_END = text("A date or a time, which is exclusive.")
_USUAL = {"os": entering.SYSTEMS[0], "class": entering.CLASSES[0], "for_clusters": "False", "separate": "False"}


def _so_far(one: Commitment | Discount, at_s: int) -> Commitment | Discount | None:
    """The part of it that lies in the past."""
    return one._replace(id=0, end_s=min(one.end_s or at_s, at_s)) if one.start_s < at_s else None


class _Agreements(Kind[Agreement]):
    repeats = True

    def record(self, entry: Entry) -> Agreement:
        raise NotImplementedError

    def _begun(self, old: Stored[Agreement], verb: str) -> UserError:
        return UserError(
            f"The entry with {self.title(old.entry)} has begun, and {verb} it would change past costs. Keep it as it "
            "was, and give it an `end` that is still to come. If it was wrong from the start, correct it with "
            f"`costboard {self.section}` or on its page first."
        )

    def store(self, items: Sequence[Item[Agreement]], unlisted: Sequence[Stored[Agreement]], run: Run) -> None:
        at_s = now_s()
        begun = [old for old in unlisted if _so_far(old.row, at_s)]
        if begun and run.prune:
            with run.document.reading((self.section,)):
                raise self._begun(begun[0], "pruning")
        replaced = [old for old in begun if (self.section, old.id) in run.marked]
        for item in items:
            with run.document.reading(item.place):
                if self.is_current(item, run):
                    continue
                past = _so_far(self.record(item.entry), at_s)
                if item.old and _so_far(item.old.row, at_s) not in (None, past):
                    raise self._begun(item.old, "changing")
                if past and not item.old and replaced:  # its start was edited, say, and both would count
                    raise self._begun(replaced[0], "replacing")
            if past and not item.old and REAL.clusters().filter(latest_s__gt=past.start_s).exists():
                since = f"from {day_text(past.start_s)} on" if past.start_s else "in all of history"
                run.warnings.append(f"The new entry with {self.title(item.entry)} has begun, so it counts {since}.")
        super().store(items, unlisted, run)


def _commitment_entry(one: Commitment) -> Entry:
    fields = {name: value for name, value in entering.as_entered(one).items() if value not in ("", _USUAL.get(name))}
    return {name: True if value == "True" else value for name, value in fields.items()}


def _as_typed(entry: Entry) -> dict[str, str]:
    return {name: str(value) for name, value in entry.items()}


class Commitments(_Agreements[Commitment]):
    section = "commitments"
    description = "Savings Plans and reservations, other than those that are synced from AWS."
    fields = {
        "type": text("A Compute plan, an EC2 Instance plan or Reserved Instances.", entering.FIELDS),
        "term": text("How long it lasts.", TERMS),
        "payment": text("How it is paid.", PAYMENTS),
        "start": text("A date or a time."),
        "end": _END,
        "hourly": text("Dollars an hour, with any upfront fee spread over the term. Of one instance, if reserved."),
        "share": text("The percentage of it that the clusters get."),
        "for_clusters": text("True if it was bought for the clusters, which then bear what is unused."),
        "discount": text("A plan's flat percentage, in place of its rates."),
        "account": text("The AWS account that owns it."),
        "separate": text("True if it is another purchase than one that it resembles."),
        "region": text("Of all but a Compute plan."),
        "family": text("Of an EC2 Instance plan, such as m6i."),
        "instance_type": text("Of a reservation."),
        "count": text("How many instances are reserved."),
        "zone": text("Of a zonal reservation."),
        "zone_id": text("Of that zone, such as use1-az4."),
        "os": text("Of a reservation.", entering.SYSTEMS),
        "class": text("Of a reservation.", entering.CLASSES),
    }
    required = ("type", "term", "payment", "start", "hourly")
    key = ("type", "region", "family", "instance_type", "start")

    def stored(self) -> Iterator[Stored[Commitment]]:
        return (Stored(str(one.id), _commitment_entry(one), one) for one in store.commitments() if not one.aws_id)

    def record(self, entry: Entry) -> Commitment:
        """Without prices, so that what an entry means does not change with them."""
        return entering.parse_commitment(_as_typed(entry), PriceBook(lambda item: (), {}))

    def parse(self, given: Entry) -> Entry:
        return _commitment_entry(self.record(given))

    def why_passed_over(self, entry: Entry) -> str:
        is_synced = matching.is_synced(self.record(entry))
        return "This commitment is now synced from AWS, so its entry has no effect. Remove it." if is_synced else ""

    def save(self, entry: Entry, old: Stored[Commitment] | None, run: Run) -> None:
        if old:
            saved = held_commitments.change(old.row.id, dict.fromkeys(old.entry, "") | _as_typed(entry))
        else:
            saved = held_commitments.add(_as_typed(entry))
        run.warnings += sentences(held_commitments.warnings([saved]), Audience.ADMINISTRATOR)

    def remove(self, old: Stored[Commitment]) -> None:
        held_commitments.remove(old.row.id)


def _discount_entry(one: Discount) -> Entry:
    start, end = (at_s and entering.time_text(at_s) for at_s in (one.start_s, one.end_s))
    return without_blanks(service=one.service, percent=entering.percent_text(one.ppm), start=start, end=end)


class Discounts(_Agreements[Discount]):
    section = "discounts"
    description = "Discounts that were negotiated with AWS. Of two that overlap, the one that starts later counts."
    fields = {
        "service": text("What it is taken off.", SERVICES),
        "percent": text("Such as 12 or 0.5%."),
        "start": text("A date or a time. Without one, it holds for all of history."),
        "end": _END,
    }
    required = ("service", "percent")
    key = ("service", "start")

    def stored(self) -> Iterator[Stored[Discount]]:
        return (Stored(str(one.id), _discount_entry(one), one) for one in store.discounts())

    def record(self, entry: Entry) -> Discount:
        return entering.parse_discount(entry)

    def parse(self, given: Entry) -> Entry:
        return _discount_entry(self.record(given))

    def save(self, entry: Entry, old: Stored[Discount] | None, run: Run) -> None:
        store.save_discount(self.record(entry)._replace(id=old.row.id if old else 0))

    def remove(self, old: Stored[Discount]) -> None:
        held_commitments.remove_discount(old.row.id)
