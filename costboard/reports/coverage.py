"""How much of a window was observed, so that missing time never reads as a saving, and how old its prices are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clusters.models import Cluster, Stretch
from costboard.base import bulk
from costboard.base.clock import DAY, now_s
from costboard.ledger.models import BilledDay
from costboard.ledger.payers import Payer
from costboard.reports.query import BILLED
from costboard.reports.window import Window
from pricing.models import SyncOutcome


def _overlap(start_s: int, end_s: int, from_s: int, to_s: int) -> int:
    return max(0, min(end_s, to_s) - max(start_s, from_s))


class Watched(NamedTuple):
    cluster: Cluster
    first_s: int
    latest_s: int
    gaps: list[tuple[int, int]]
    billed_history: Sequence[int] = ()  # on the billed basis: the days that the bill tells of before `first_s`,
    billed: tuple[int, int] | None = None  # and the time in which it has replaced estimates

    def billed_history_s(self, start_s: int, end_s: int) -> int:
        return sum(_overlap(start_s, min(end_s, self.first_s), day_s, day_s + DAY) for day_s in self.billed_history)

    def bill_begins_in(self, start_s: int, end_s: int) -> bool:
        """Then the time has estimates alone before it has the bill, which knows of more costs."""
        return bool(self.billed and max(start_s, self.first_s) < self.billed[0] < end_s)

    def known_s(self, start_s: int, end_s: int) -> int:
        """The time that has costs, by snapshots or from the bill."""
        return self.covered_s(start_s, end_s) + self.billed_history_s(start_s, end_s)

    def covered_s(self, start_s: int, end_s: int) -> int:
        return _overlap(start_s, end_s, self.first_s, self.latest_s)

    def estimated_s(self, start_s: int, end_s: int) -> int:
        return sum(_overlap(start_s, end_s, *gap) for gap in self.gaps)

    def due_s(self, start_s: int, end_s: int) -> int:
        """The time that should have been watched: up to now, or up to the cluster's removal."""
        return _overlap(start_s, end_s, 0, self.latest_s if self.cluster.removed else max(now_s(), self.latest_s))


class Coverage(NamedTuple):
    watched: list[Watched]

    def fractions(self, start_s: int, end_s: int) -> tuple[float, float]:
        """The observed and the estimated parts of the time that has passed, over all clusters."""
        due_s = sum(one.due_s(start_s, end_s) for one in self.watched)
        covered_s = sum(one.covered_s(start_s, end_s) for one in self.watched)
        estimated_s = sum(one.estimated_s(start_s, end_s) for one in self.watched)
        return ((covered_s - estimated_s) / due_s, estimated_s / due_s) if due_s else (0.0, 0.0)

    def part_covered(self, step: tuple[int, int], shown: tuple[int, int]) -> float:
        """Of a whole step, of which a window shows some. A cluster added after it, or removed in it, lacks nothing."""
        (step_start_s, step_end_s), (_, shown_end_s) = step, shown
        watched = [
            one for one in self.watched if (one.first_s < shown_end_s or one.known_s(*shown)) and one.due_s(*shown)
        ]
        due_s = sum(one.due_s(*step) if one.cluster.removed else step_end_s - step_start_s for one in watched)
        return sum(one.known_s(*shown) for one in watched) / due_s if due_s else 0


def coverage(clusters: Iterable[Cluster], window: Window, basis: str = "") -> Coverage:
    watched = {c.id: Watched(c, c.first_s, c.latest_s, []) for c in clusters if c.first_s and c.latest_s}
    gaps = Stretch.objects.filter(
        cluster__in=list(watched), kind=Stretch.Kind.GAP, end_s__gt=window.start_s, start_s__lt=window.end_s
    )
    for cluster_id, start_s, end_s in gaps.values_list("cluster_id", "start_s", "end_s"):
        watched[cluster_id].gaps.append((start_s, end_s))
    if basis != BILLED:
        return Coverage(list(watched.values()))
    billed = defaultdict(list)
    days = BilledDay.objects.filter(cluster__in=list(watched)).order_by("start_s")
    for cluster_id, *day in days.values_list("cluster_id", "start_s", "until_s", "has_history"):
        billed[cluster_id].append(day)
    for cluster_id, own in billed.items():
        history = [day_s for day_s, _, has_history in own if has_history]
        matched = [(day_s, until_s) for day_s, until_s, _ in own if until_s]
        span = (matched[0][0], matched[-1][1]) if matched else None
        watched[cluster_id] = watched[cluster_id]._replace(billed_history=history, billed=span)
    return Coverage(list(watched.values()))


_syncs = bulk.prepared(lambda: SyncOutcome.objects.values_list("region", "succeeded_s"))


def synced_s(clusters: Sequence[Cluster]) -> int | None:
    """When prices were last synced for these clusters' regions."""
    regions = {cluster.region for cluster in clusters if Payer.of(cluster).has_aws_account}
    return max((at_s for region, at_s in _syncs() if at_s and region in regions), default=None)
