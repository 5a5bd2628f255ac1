"""Sorting a report's rows into OpenCost's allocations, a set for each step."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from django.db.models import Max

from clusters.models import PodRun
from costboard.base.clock import HOUR
from costboard.base.errors import UserError
from costboard.base.warnings import sentences
from costboard.ledger.calc.columns import RowType
from costboard.ledger.models import Period
from costboard.opencost.properties import UNALLOCATED
from costboard.opencost.question import Question
from costboard.opencost.usage import OF_REPLICAS, Samples, Use
from costboard.reports import lines
from costboard.reports.costs import LedgerReading, Report, ReportRow, report
from costboard.reports.coverage import Coverage, Watched
from costboard.reports.readiness import require_built
from costboard.reports.window import Window
from costboard.reports.wording import RELEASED_VOLUMES
from costboard.teams.ownership import Labelled

IDLE, OVERHEAD, UNMOUNTED = "__idle__", "__overhead__", "__unmounted__"
MOST_ROWS = 100_000  # in all the steps
_MOST_MEASURED = 50_000  # ledger lines (by node, pods) times steps, for which usage is read
_NEARLY_ALL = 0.95
_OF_IDLE = {"cluster", "node"}  # a filter on anything else asks about workloads alone
_NO_USAGE = "Requests, usage and efficiency are null in an answer this large. Use fewer steps, or a filter."


@dataclass(slots=True)
class Allocation:
    start_s: int  # of the time in which its clusters were observed
    end_s: int
    rows: list[ReportRow] = field(default_factory=list)
    use: Use | None = None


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
    rows: Sequence[ReportRow], question: Question, observed: Mapping[str, tuple[int, int]]
) -> dict[str, Allocation]:
    found: dict[str, Allocation] = {}
    by_cluster = any(one.name == "cluster" for one in question.aggregate)
    briefly_watched = _briefly_watched(rows, observed) if by_cluster else ()
    for row in rows:
        start_s, end_s = observed[str(row.fields["cluster"])]
        one = found.setdefault(_name(row, question, briefly_watched), Allocation(start_s, end_s))
        one.start_s, one.end_s = min(one.start_s, start_s), max(one.end_s, end_s)
        one.rows.append(row)
    return found


def _observed(history: tuple[int, int], step: Window) -> tuple[int, int]:
    """Never empty, since clients divide by its length."""
    start_s, end_s = step.clip(*history)
    return (start_s, end_s) if start_s < end_s else step.span


def _rows_for_usage(whole: Report) -> int:
    """About how many a step needs. By node, each workload has one on each of its nodes."""
    fields, lines_count = whole.query.fields, len(whole.reading.line_ids)
    if "node" not in fields or "pod" in fields or "node" in whole.query.filters:
        return lines_count
    runs = (PodRun.objects.filter(cluster=one.cluster) for one in whole.coverage.watched)
    return max(lines_count, sum(own.touching(*whole.query.window.span).count() for own in runs))


def allocations(question: Question) -> Allocations:
    """Clients show no warnings, so a window that the ledger is still working on is refused, as it is for a CSV."""
    query, steps = question.query, question.steps
    whole = report(query, run_rate=False)
    require_built(whole.coverage, query.window)
    warnings, line_ids = sentences(whole.warnings, query.viewer.audience), whole.reading.line_ids
    histories = _histories(whole.coverage)
    busy = [step for step in steps if any(one.known_s(*step.span) for one in whole.coverage.watched)]
    if not (with_usage := _rows_for_usage(whole) * len(busy) <= _MOST_MEASURED):
        warnings.append(_NO_USAGE)
    by = tuple(dict.fromkeys((*query.by, *OF_REPLICAS))) if with_usage else query.by
    clusters = [one.cluster for one in whole.coverage.watched]
    sets, count = [], 0
    for step in steps:
        of_step = replace(query, window=step)
        if len(steps) == 1:
            found = whole.rows if by == query.by else whole.reading.rows(by)
        else:
            found = LedgerReading(of_step).rows(by) if step in busy else []
        rows = [row for row in _wanted(found, question) if row.fields["cluster"] in histories]
        observed = {name: _observed(history, step) for name, history in histories.items()}
        sets.append(AllocationSet(step, named := _sorted(rows, question, observed)))
        count += len(rows if by == query.by else named)  # the rows that usage adds have a limit of their own
        if count > MOST_ROWS:
            advice = "Use fewer steps, a coarser aggregate or a filter."
            raise UserError(f"The answer would have over {MOST_ROWS:,} allocations. {advice}", "aggregate")
        if with_usage:
            samples = Samples(of_step, clusters, found, rows)
            for one in named.values():
                one.use = samples.use(one.rows)
    described = lines.covering(line_ids).each(line_ids) if "pod" in query.by else ()
    return Allocations(question, sets, {line.label_set_id: line.labels for line in described}, warnings)
