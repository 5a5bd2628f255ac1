"""Working out a comparison: of a typical week, or of a window from stored days wherever they still hold.

Only new days, and those that a price or a commitment reaches, are replayed. When measured usage changes a pod's Fargate
size, the stored days are priced again. A `purchase` other than `current` takes two replays, to keep the change of terms
apart.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from django.db import IntegrityError, transaction

from clusters.models import Cluster
from clusters.records import Usage
from costboard.advice.comparison import inputs, planned_day, totals, typical_costs, typical_week
from costboard.advice.comparison.billing import Billing
from costboard.advice.comparison.day import Day
from costboard.advice.comparison.history import LedgerSpan, PodRequests, Span
from costboard.advice.comparison.layouts import layouts
from costboard.advice.comparison.parameters import USUAL, ComparisonQuestion, PurchaseTerms
from costboard.advice.comparison.peaks import Peaks, explained, highest, read_peaks, sizes
from costboard.advice.comparison.planned_day import PlannedDay, sizes_of, split_id
from costboard.advice.comparison.prices import ComparisonPrices
from costboard.advice.comparison.result import (
    BASELINE,
    EC2,
    FARGATE,
    SPLIT,
    Layouts,
    PartKey,
    Replay,
    Side,
    bundle_id,
)
from costboard.advice.comparison.totals import bundles, cheaper_on_fargate, choose_split, sum_days, sum_sides
from costboard.advice.purchase_options import CURRENT, spot_items
from costboard.advice.tables import PEAKS_ONLY, ReplayedDay
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, day_text, floor, minute_text
from costboard.base.errors import UserError
from costboard.ledger.build import bring_all_up, bring_up
from costboard.ledger.payers import Payer
from costboard.reports.window import Window
from pricing.items import SPOT

Progress = Callable[[int], None]  # a percentage
_RUNS_IN_MEMORY = 100_000  # of pods, in days kept for their split. The other days are replayed again for it
_decode_peaks = msgspec.msgpack.Decoder(Peaks).decode


def spans(cluster: Cluster, window: Window) -> list[Span]:
    """The days to replay. Less than an hour of history says no more than its latest snapshot does."""
    first_s, latest_s = cluster.history
    start_s, end_s = max(window.start_s, first_s), min(window.end_s, latest_s)
    if latest_s - first_s < HOUR and window.start_s <= latest_s < window.end_s and not cluster.removed:
        return [Span.at(latest_s)]
    if start_s >= end_s:
        raise UserError(
            f"Nothing of {cluster.name} was observed in this window. Its history runs from {minute_text(first_s)} "
            f"to {minute_text(latest_s)}.",
            "window",
        )
    if start_s < cluster.hours_from_s:
        raise UserError(
            f"A comparison needs hourly costs, and those of {cluster.name} are kept from "
            f"{day_text(cluster.hours_from_s)}. Start on that day or later.",
            "window",
        )
    return [Span(max(start_s, day_s), min(end_s, day_s + DAY)) for day_s in range(floor(start_s, DAY), end_s, DAY)]


def _prices(cluster: Cluster, terms: PurchaseTerms) -> ComparisonPrices:
    agreed = Payer.of(cluster).learned_agreements(terms.basis)
    return ComparisonPrices(agreed, cluster.region, terms, spot_items(cluster.region) if terms.purchase == SPOT else {})


class _DaySplits(NamedTuple):
    """What is held of each day until the window's split is chosen."""

    movable: set[int]
    sides: dict[int, Side]
    from_store: bool

    def side(self, on_fargate: set[int]) -> Side | None:
        return self.sides.get(split_id(on_fargate & self.movable))


class _Work:
    def __init__(self, cluster: Cluster, question: ComparisonQuestion) -> None:
        self.cluster, self.question = cluster, question
        self.teams: dict[PartKey, str | None] = {}
        self._days: dict[Span, Day] = {}
        self._splits: dict[Span, _DaySplits] = {}
        self._fingerprints: dict[Span, int] = {}
        self._ledger: dict[Span, LedgerSpan] = {}
        while not self._catch_up():
            continue
        self._fingerprints |= {span: inputs.fingerprint(cluster, span, self.prices) for span in self.spans[:-1]}
        self._day_peaks: dict[Span, bytes] = {span: self._read_peaks(span) for span in self.spans}
        self._peaks = highest(peak for data in self._day_peaks.values() for peak in _decode_peaks(data).items())
        self._sizes = sizes(self._peaks, question.choices.sidecar)

    def _catch_up(self) -> bool:
        """Read the ledger's newest day, which grows with each snapshot. False if one came in meanwhile."""
        cluster = self.cluster
        cluster.refresh_from_db()
        bring_up(cluster)
        self.prices = _prices(cluster, self.question.terms)
        if self.prices.agreements.commitments:  # its part of them depends on the other clusters
            bring_all_up()
        self.spans = spans(cluster, self.question.window(cluster))
        last = self.spans[-1]
        self._fingerprints = {last: inputs.fingerprint(cluster, last, self.prices)}
        self._ledger = {last: inputs.read_ledger(cluster, last, self.prices)}
        return Cluster.objects.filter(id=cluster.id, revision=cluster.revision).exists()

    def _bundles(self, keys: list[PartKey]) -> list[list[PartKey]]:
        self.teams |= inputs.teams_of(set(keys) - self.teams.keys())
        return list(bundles(keys, self.teams).values())

    def _stored(self, span: Span, column: str) -> bytes | None:
        rows = ReplayedDay.objects.filter(cluster=self.cluster, choices=self.question.choices_id, start_s=span.start_s)
        return rows.filter(fingerprint=self._fingerprints[span]).values_list(column, flat=True).first()

    def _save(self, span: Span, day: PlannedDay) -> None:
        """A day that the window cuts short at its start is of no use to the next window."""
        if span.start_s % DAY == 0 or span.start_s == self.cluster.first_s:
            key = self.cluster.id, self.question.choices_id, span.start_s
            row = *key, self._fingerprints[span], self._day_peaks[span], planned_day.encode(day)
            columns = "cluster_id", "choices", "start_s", "fingerprint", "peaks", "data"
            with suppress(IntegrityError), transaction.atomic():  # the cluster has just been purged
                bulk.insert(ReplayedDay, columns, [row], replace=columns[3:])

    def _read_peaks(self, span: Span) -> bytes:
        return self._stored(span, "peaks") or msgspec.msgpack.encode(highest(read_peaks(self.cluster, span)))

    def _load(self, span: Span) -> PlannedDay | None:
        """At this window's sizes. None if it must be replayed."""
        if not (data := self._stored(span, "data")):
            return None
        day = planned_day.decode(data)
        bundled = self._bundles([part.key for part in day.replay.parts])
        if not (day.can_take(self._sizes) and all(bundle_id(keys) in day.replay.moves for keys in bundled)):
            return None
        if sizes_of(day.groups, self._sizes) != day.sizes:
            prices_s = inputs.prices_s(self.cluster, span)
            drawing = inputs.read_drawing(self.cluster, span, self.prices)
            day.resize(self._sizes, Billing(self.prices, span, prices_s, drawing, day.fixed_use))
            self._save(span, day)
        return day

    def _replay(self, span: Span) -> PlannedDay:
        while sum(day.runs for day in self._days.values()) > _RUNS_IN_MEMORY:
            self._days.popitem()
        ledger = self._ledger.get(span) or inputs.read_ledger(self.cluster, span, self.prices)
        history = inputs.read_history(self.cluster, span)._replace(sizes=self._sizes)
        day = self._days[span] = Day(history, ledger, self.prices, self.question.choices)
        return day.replay(self._bundles(list(day.keys)))

    def _replays(self, tell: Progress) -> Iterator[Replay]:
        for done, span in enumerate(self.spans, 1):
            if not (day := (stored := self._load(span))):
                self._save(span, day := self._replay(span))
            sides = {key: split.side for key, split in day.splits.items()}
            self._splits[span] = _DaySplits(day.movable, sides, from_store=stored is not None)
            tell(80 * done // len(self.spans))
            yield day.replay

    def choose(self, window: Replay, tried_before: Collection[int]) -> set[int]:
        """Each workload goes where it costs less, unless stored days would be replayed for the sake of very little."""
        cheaper, old_days = cheaper_on_fargate(window.parts), [day for day in self._splits.values() if day.from_store]
        if all(day.side(cheaper) for day in old_days):
            return cheaper
        overtaken = cheaper.symmetric_difference(tried_before) & set().union(*(day.movable for day in old_days))
        if all(day.side(cheaper ^ overtaken) for day in old_days) and totals.differ_little(window.parts, overtaken):
            window.overtaken = sorted(overtaken)
            return cheaper ^ overtaken
        return cheaper

    def _split(self, span: Span, on_fargate: set[int]) -> Side:
        if side := self._splits[span].side(on_fargate):
            return side
        stored = self._load(span)
        if span not in self._days:  # plans stand in for later ones, so the same steps must come first
            self._replay(span)
        split = self._days.pop(span).split(on_fargate)
        if stored:
            stored.add_split(on_fargate & stored.movable, split)
            self._save(span, stored)
        return split.side

    def split(self, on_fargate: set[int], tell: Progress) -> Side:
        sides = {}
        for span in sorted(self.spans, key=lambda span: span not in self._days):  # before a replay takes their room
            sides[span] = self._split(span, on_fargate)
            tell(80 + 20 * len(sides) // len(self.spans))
        self._days.clear()
        return self._bought(sum_sides([sides[span] for span in self.spans]))

    def window(self, tell: Progress) -> Replay:
        """All but its split."""
        window = sum_days(self._replays(tell), self.teams)
        window.parts = explained(window.parts, self._peaks)
        if self.question.terms.new_plan:
            before = window.sides
            window.sides = {name: self._bought(side) if name != BASELINE else side for name, side in before.items()}
            window.parts = totals.shared(window.parts, *((before[one], window.sides[one]) for one in (FARGATE, EC2)))
        return window

    def _bought(self, side: Side) -> Side:
        return totals.committed(side, self.spans[0].start_s, self.spans[-1].end_s) if side.exposed else side


class _TypicalWork(_Work):
    """The cluster as it is now, which is one replay. Of past days, only the peaks of usage are needed and stored."""

    def __init__(self, cluster: Cluster, question: ComparisonQuestion) -> None:
        self.cluster, self.question, self.teams = cluster, question, {}
        bring_up(cluster)
        self.prices = _prices(cluster, question.terms)
        if self.prices.agreements.commitments:
            bring_all_up()
        self._week = typical_week.read(cluster)
        self.spans = [self._week.history.span]
        self._peaks = highest(peak for day in spans(cluster, question.window(cluster)) for peak in self._of_day(day))
        now = {PodRequests.of(run.facts) for run in self._week.history.pods}
        self._peaks = {asked: used for asked, used in self._peaks.items() if asked in now}

    def _of_day(self, span: Span) -> Iterable[tuple[PodRequests, Usage]]:
        key = {"cluster_id": self.cluster.id, "choices": PEAKS_ONLY, "start_s": span.start_s}
        if data := ReplayedDay.objects.filter(**key).values_list("peaks", flat=True).first():
            return _decode_peaks(data).items()
        peaks = highest(read_peaks(self.cluster, span))
        if span.end_s < self.cluster.history.latest_s - HOUR:
            with suppress(IntegrityError), transaction.atomic():
                ReplayedDay.objects.create(**key, fingerprint=0, peaks=msgspec.msgpack.encode(peaks), data=b"")
        return peaks.items()

    def _replays(self, tell: Progress) -> Iterator[Replay]:
        history = self._week.history._replace(sizes=sizes(self._peaks, self.question.choices.sidecar))
        ledger = typical_costs.ledger(self.cluster, history, self.prices)
        self._day = Day(history, ledger, self.prices, self.question.choices, self._week.autoscaled)
        self._planned = self._day.replay(self._bundles(list(self._day.keys)))
        tell(80)
        yield self._planned.replay

    def window(self, tell: Progress) -> Replay:
        found = super().window(tell)
        found.varying, found.node_changes = self._week.varying, {k: v for k, v in self._day.node_changes.items() if v}
        if self.question.id == USUAL.id:
            found.node_groups = self._day.node_groups()
        return found

    def choose(self, window: Replay, tried_before: Collection[int]) -> set[int]:
        return cheaper_on_fargate(window.parts)

    def split(self, on_fargate: set[int], tell: Progress) -> Side:
        tried = self._planned.splits.get(split_id(on_fargate & self._planned.movable))
        return self._bought(sum_sides([(tried or self._day.split(on_fargate)).side]))


def _work(cluster: Cluster, question: ComparisonQuestion) -> _Work:
    cluster.refresh_from_db()
    first_s, latest_s = cluster.history
    is_now = question.about_now and latest_s - first_s >= HOUR and not cluster.removed
    return (_TypicalWork if is_now else _Work)(cluster, question)


def _layouts(cluster: Cluster, question: ComparisonQuestion) -> Layouts | None:
    history = inputs.read_history(cluster, Span.at(cluster.history.latest_s))
    return None if cluster.removed else layouts(history, _prices(cluster, PurchaseTerms("list")), question.choices)


def compute(
    cluster: Cluster, question: ComparisonQuestion, progress: Progress | None = None, tried_before: Collection[int] = ()
) -> Replay:
    """Brings the ledger up first, and leaves `cluster` as it stood for the comparison.

    `tried_before` are the workloads on Fargate in the split of this question's last answer.
    """
    tell = progress or (lambda percent: None)
    work = usual = _work(cluster, question)
    while question.terms.purchase != CURRENT and (usual := _work(cluster, question.as_baseline)).spans != work.spans:
        work = _work(cluster, question)  # a snapshot came in between the two
    window = work.window(tell)
    on_fargate = work.choose(window, tried_before)
    window.tried, window.sides[SPLIT] = sorted(on_fargate), work.split(on_fargate, tell)
    if usual is not work:
        as_baseline = usual.window(lambda percent: tell(100))
        as_baseline.sides[SPLIT] = usual.split(on_fargate, lambda percent: tell(100))
        window.moves, window.node_changes = as_baseline.moves, as_baseline.node_changes
        for name, side in as_baseline.sides.items():
            window.sides[name].listed = side.listed
    if window.all_fixed:
        window.sides = {name: Side(known=False) for name in window.sides}
    choose_split(window)
    window.layouts = _layouts(cluster, question)
    return window
