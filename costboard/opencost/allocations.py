"""Sorting a report's rows into OpenCost's allocations, a set for each step."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from django.db.models import Max

from clusters.usage.containers import Summed, readings
from costboard.base.clock import HOUR
from costboard.base.errors import UserError
from costboard.base.warnings import sentences
from costboard.ledger.calc.columns import RowType
from costboard.ledger.models import Period
from costboard.opencost.properties import UNALLOCATED, Fields
from costboard.opencost.question import Question
from costboard.reports import lines
from costboard.reports.costs import LedgerReading, ReportRow, report
from costboard.reports.coverage import Coverage, Watched
from costboard.reports.readiness import require_built
from costboard.reports.window import Window
from costboard.reports.wording import RELEASED_VOLUMES
from costboard.teams.ownership import Labelled

IDLE, OVERHEAD, UNMOUNTED = "__idle__", "__overhead__", "__unmounted__"
MOST_ROWS = 100_000  # in all the steps
_MOST_MEASURED = 50_000  # ledger lines times steps, for which usage is read
_NEARLY_ALL = 0.95
_OF_USAGE = ("workload_id", "label_set_id")
_OF_IDLE = {"cluster", "node"}  # a filter on anything else asks about workloads alone
_NO_USAGE = "Requests, usage and efficiency are null in an answer this large. Use fewer steps, or a filter."


class Use(NamedTuple):
    """Of the pods that were measured: millicore-seconds or byte-seconds."""

    cpu_requested: float
    cpu_used: float
    memory_requested: float
    memory_used: float


@dataclass(slots=True)
class Allocation:
    start_s: int  # of the time in which its clusters were observed
    end_s: int
    rows: list[ReportRow] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)


class AllocationSet(NamedTuple):
    window: Window
    allocations: Mapping[str, Allocation]


class Allocations(NamedTuple):
    question: Question
    sets: list[AllocationSet]
    labels: Mapping[int | None, Labelled | None]  # by label set
    warnings: list[str]


def _name(row: ReportRow, question: Question, briefly_watched: Collection[str]) -> str:
    """Clients split a name at its slashes, and need one part for each property. Only `IDLE` is exempt."""
    lacking = UNALLOCATED
    if row.type == RowType.IDLE:
        if row.fields["cluster"] not in briefly_watched:
            return IDLE
        lacking = IDLE
    elif row.type == RowType.OVERHEAD:
        lacking = UNMOUNTED if row.group.apart == RELEASED_VOLUMES else OVERHEAD
    return "/".join((one.value(row.fields) or lacking).replace("/", "%2F") for one in question.aggregate)


def _wanted(rows: Iterable[ReportRow], question: Question) -> Iterator[ReportRow]:
    owned_only = any(one.subject.name not in _OF_IDLE for one in question.filter.comparisons())
    for row in rows:
        is_asked = question.include_idle or row.group.apart == RELEASED_VOLUMES
        is_shown = row.type == RowType.ALLOCATED or (is_asked and not owned_only)
        has_run = any(row.spent.components) or row.spent.seconds or row.spent.unpriced_seconds
        if is_shown and has_run and question.filter.passes(row.fields):
            yield row


def _party(fields: Fields) -> tuple[int, int]:
    return fields["workload_id"], fields["label_set_id"]


def _mean_pod(parts: Sequence[Summed]) -> list[float] | None:
    """In the order of `Use`."""
    pods = [part for part in parts if part.series.counts_pod]
    if not (samples := sum(part.samples for part in pods)):
        return None
    sums = []
    for resource in (0, 1):
        sums.append(float(sum(part.series.pod_request[resource] * part.samples for part in pods)))
        sums.append(sum(part.used[resource] for part in parts))
    return [amount / samples for amount in sums]


def _mean_pods(rows: Sequence[ReportRow], covered: Coverage, window: Window) -> dict[tuple[int, int], list[float]]:
    """By workload and label set, since samples belong to the team that the labels named at the time."""
    parties, parts = defaultdict(set), defaultdict(list)
    for row in rows:
        if row.type == RowType.ALLOCATED and row.spent.seconds and row.fields["workload_id"]:
            parties[row.fields["cluster"]].add(_party(row.fields))
    for cluster in (one.cluster for one in covered.watched if one.cluster.name in parties):
        own = parties[cluster.name]
        for reading in readings(cluster, *window.span, (workload_id for workload_id, _ in own), own):
            for part in reading.summed():
                parts[part.series.workload_id, part.series.label_set_id].append(part)
    return {party: mean for party, summed in parts.items() if (mean := _mean_pod(summed))}


def _histories(covered: Coverage) -> dict[str, tuple[int, int]]:
    """By cluster, the time that has costs. The ledger can be a snapshot behind, which would lower a projection."""
    hours = Period.objects.filter(cluster__in=[one.cluster for one in covered.watched], span_s=HOUR)
    built_s = dict(hours.values_list("cluster").annotate(built_s=Max("to_s")).order_by())

    def history(one: Watched) -> tuple[int, int]:
        return min([one.first_s, *one.billed_history]), built_s.get(one.cluster.id) or one.latest_s

    return {one.cluster.name: history(one) for one in covered.watched}


def _briefly_watched(rows: Sequence[ReportRow], observed: Mapping[str, tuple[int, int]]) -> set[str]:
    """Clients project a row from its own time, which for these clusters' idle is not that of the others'."""
    spans = {name: observed[name] for name in {str(row.fields["cluster"]) for row in rows if row.type == RowType.IDLE}}
    edges_s = [at_s for span in spans.values() for at_s in span]
    return {
        name
        for name, (start_s, end_s) in spans.items()
        if end_s - start_s < _NEARLY_ALL * (max(edges_s) - min(edges_s))
    }


def _sorted(
    rows: Sequence[ReportRow],
    question: Question,
    observed: Mapping[str, tuple[int, int]],
    mean_pods: Mapping[tuple[int, int], list[float]],
) -> dict[str, Allocation]:
    found: dict[str, Allocation] = {}
    by_cluster = any(one.name == "cluster" for one in question.aggregate)
    briefly_watched = _briefly_watched(rows, observed) if by_cluster else ()
    for row in rows:
        start_s, end_s = observed[str(row.fields["cluster"])]
        one = found.setdefault(_name(row, question, briefly_watched), Allocation(start_s, end_s))
        one.start_s, one.end_s = min(one.start_s, start_s), max(one.end_s, end_s)
        one.rows.append(row)
        if mean_pods and (mean := mean_pods.get(_party(row.fields))):
            one.uses.append(Use(*(amount * row.spent.seconds for amount in mean)))
    return found


def _observed(history: tuple[int, int], step: Window) -> tuple[int, int]:
    """Never empty, since clients divide by its length."""
    start_s, end_s = step.clip(*history)
    return (start_s, end_s) if start_s < end_s else step.span


def allocations(question: Question) -> Allocations:
    """Clients show no warnings, so a window that the ledger is still working on is refused, as it is for a CSV."""
    query, steps = question.query, question.steps
    whole = report(query, run_rate=False)
    require_built(whole.coverage, query.window)
    warnings, line_ids = sentences(whole.warnings, query.viewer.audience), whole.reading.line_ids
    histories = _histories(whole.coverage)
    busy = [step for step in steps if any(one.known_s(*step.span) for one in whole.coverage.watched)]
    with_usage = not query.details and len(line_ids) * len(busy) <= _MOST_MEASURED
    if not (with_usage or query.details):
        warnings.append(_NO_USAGE)
    by = (*query.by, *_OF_USAGE) if with_usage else query.by
    sets, count = [], 0
    for step in steps:
        if len(steps) == 1:
            found = whole.reading.rows(by) if with_usage else whole.rows
        else:
            found = LedgerReading(replace(query, window=step)).rows(by) if step in busy else []
        rows = [row for row in _wanted(found, question) if row.fields["cluster"] in histories]
        if (count := count + len(rows)) > MOST_ROWS:
            advice = "Use fewer steps, a coarser aggregate or a filter."
            raise UserError(f"The answer would have over {MOST_ROWS:,} allocations. {advice}", "aggregate")
        observed = {name: _observed(history, step) for name, history in histories.items()}
        mean_pods = _mean_pods(rows, whole.coverage, step) if with_usage else {}
        sets.append(AllocationSet(step, _sorted(rows, question, observed, mean_pods)))
    described = lines.covering(line_ids).each(line_ids) if "pod" in query.by else ()
    return Allocations(question, sets, {line.label_set_id: line.labels for line in described}, warnings)
