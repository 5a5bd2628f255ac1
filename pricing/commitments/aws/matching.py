"""Bringing the stored commitments in line with AWS's, without touching what people have set."""

from collections.abc import Callable, Collection, Iterator, Sequence

from django.db import transaction

from costboard.base.clock import DAY, now_s
from costboard.base.warnings import AdminFix, Audience, CostWarning, WarningCode, sentences
from pricing.commitments import store
from pricing.commitments.aws.replies import AccountCommitments
from pricing.commitments.commitment import Commitment
from pricing.models import StoredPrice
from pricing.store import next_version

_NOT_FROM_AWS = ("id", "flat_discount_ppm", "share_ppm", "for_clusters", "measured_shares")


def revise(changes: Callable[[list[Commitment]], list[Commitment]]) -> None:
    """Save what `changes` makes of the stored commitments. If that is nothing, the price version stays."""
    if changes(store.commitments()):
        with transaction.atomic():
            next_version()  # takes the lock, so that an edit made meanwhile is seen and kept
            for commitment in changes(store.commitments()):
                store.save_commitment(commitment)


def _stand_in(synced: Commitment, entered: Collection[Commitment]) -> Commitment | None:
    """The commitment that someone entered for this one before it was synced."""
    alike = (c for c in entered if c.resembled([synced]) and (c.type, c.term) == (synced.type, synced.term))
    return next((c for c in alike if abs(c.start_s - synced.start_s) <= DAY), None)


def is_synced(entered: Commitment) -> bool:
    """Whether a sync has taken it over, or would have. One that is separate differs from one that it resembles."""
    alike = [one for one in store.commitments() if _stand_in(one, [entered])]
    return len(alike) > (1 if entered.separate else 0)


def _merged(found: Sequence[Commitment], stored: list[Commitment]) -> Iterator[tuple[Commitment | None, Commitment]]:
    """Each commitment that changes, as it was and as it is to be."""
    synced, entered = {c.aws_id: c for c in stored if c.aws_id}, [c for c in stored if not c.aws_id]
    for new in {c.aws_id: c for c in found}.values():
        if not (old := synced.get(new.aws_id)) and (old := _stand_in(new, entered)):
            entered.remove(old)
        if old:
            new = new._replace(**{name: getattr(old, name) for name in _NOT_FROM_AWS})
            if old.aws_id and old.is_reservation and old.end_s < new.end_s <= now_s():
                new = new._replace(end_s=old.end_s)  # retired without a date: it ended when that was first seen
        if new != old:
            yield old, new


def save(held: AccountCommitments) -> list[str]:
    """Returns notes. Only what AWS calls void is deleted, never what its reply merely lacks."""
    found = [c for c in held.commitments if c.end_s > c.start_s and c.hourly_nano > 0]
    void = {*held.void, *(c.aws_id for c in held.commitments if c.end_s <= c.start_s)}
    stored = store.commitments()
    notes = [
        f"The {old.title} that was entered by hand is now kept up to date from AWS."
        for old, _ in _merged(found, stored)
        if old and not old.aws_id
    ]
    revise(lambda current: [new for _, new in _merged(found, current)])
    if gone := [c for c in stored if c.aws_id in void]:
        with transaction.atomic():
            store.delete_commitments(c.id for c in gone)
            StoredPrice.objects.filter(purchase__in=[c.own_purchase for c in gone]).delete()
    notes += [f"The {c.title} was removed: AWS lists it as returned, failed or deleted." for c in gone]
    return held.notes + notes + sentences(doubles({c.aws_id for c in found}), Audience.TERMINAL)


def doubles(aws_ids: Collection[str] | None = None) -> list[CostWarning]:
    """A warning for each commitment entered by hand that may be a synced one, of those given or of all."""
    stored = store.commitments()
    synced = [c for c in stored if c.aws_id and (aws_ids is None or c.aws_id in aws_ids)]
    fix = AdminFix(
        "remove it, or mark it as a separate purchase",
        at_terminal="Remove it or, if it is another purchase, run `costboard commitments set ID --separate`.",
    )
    return [
        CostWarning(
            WarningCode.DOUBLE_COMMITMENT,
            f"The {entered.title} that was entered by hand (id {entered.id}) looks like one synced from AWS, "
            "and is not counted beside it.",
            fix,
        )
        for entered in stored
        if not entered.separate and entered.resembled(synced)
    ]
