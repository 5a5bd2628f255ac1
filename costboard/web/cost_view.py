"""A report as a cost page shows it: its figures and its table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.template import Engine, RequestContext

from costboard.base.clock import DAY, HOURS_PER_MONTH
from costboard.base.money import dollars_text
from costboard.base.parameters import choice
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import ReportRow, report
from costboard.reports.coverage import Watched, synced_s
from costboard.reports.grouping import Group
from costboard.reports.output import columns, report_json
from costboard.reports.previous_period import CostChange, PeriodComparison, compare
from costboard.reports.query import BY_NODE, SEPARATE
from costboard.reports.readiness import require_built, unbuilt_hours
from costboard.reports.saved import SORT_COLUMNS
from costboard.web import charts, folding, group_names
from costboard.web.cost_controls import COLOURS, CostControls
from costboard.web.cost_series import CostSeries
from costboard.web.downloads import csv_response

PARTS = {  # the columns that a row's spend can be split into: a heading, and what it means
    "own": ("Workloads", "What its own pods held on nodes, and its Fargate pods, volumes and load balancers"),
    "idle": ("Idle", "Node capacity that no pod held"),
    "shared": ("Shared namespaces", "Its part of the namespaces that all teams use"),
    "overhead": ("Overhead", "Control planes, released volumes, unused commitment, and billed data transfer"),
}


@dataclass(frozen=True)
class CostTableRow:
    """A line of the table."""

    row: ReportRow
    name: group_names.Name
    colour: str
    share: float
    change: CostChange | None
    parts: Sequence[int]  # for the view's `parts`
    is_unobserved: bool  # so that its spend is unknown

    @property
    def part_texts(self) -> list[str]:
        return [dollars_text(nano) if nano else "–" for nano in self.parts]


def part_of(row: ReportRow, part: str, idle_shared: bool) -> int:
    """The `PARTS` of a row add up to its spend."""
    spent = row.spent
    if row.type != RowType.ALLOCATED:
        return spent.total if part == row.type else 0
    idle = spent.idle_share if idle_shared else 0
    if part == "own":
        return sum(spent.components) - idle
    return idle if part == "idle" else spent.shared_costs if part == "shared" else spent.shared_overhead


def _spent(rows: Sequence[ReportRow]) -> int | None:
    """None where a zero would only mean that prices are missing."""
    return sum(row.spent.total for row in rows) or (0 if all(row.spent.known for row in rows) else None)


def _rate(rows: Sequence[ReportRow]) -> int | None:
    return sum(row.monthly_run_rate or 0 for row in rows) or (0 if all(row.hourly.known for row in rows) else None)


class CostView(CostControls):
    """The report that the address asks for."""

    rows_per_page = 50
    default_sort = "-spent"

    def __init__(self, request: HttpRequest, by: Sequence[str], **fixed: list[str]) -> None:
        super().__init__(request, by, **fixed)
        self.report = report(self.query)
        self.sort = request.GET.get("sort") or self.default_sort
        self._order = choice("sort", self.sort.removeprefix("-"), SORT_COLUMNS)

    def link(self, row: ReportRow) -> str:
        """Where a click on a row leads."""
        return group_names.link_of(row, self.request.GET, self.query.filters, self.query.viewer.sees_all)

    def render(self, template: str, **context: Any) -> HttpResponse:
        if self.request.GET.get("format") == "csv":
            require_built(self.report.coverage, self.query.window)
            shown = replace(self.report, rows=self._arranged(self.report.rows))
            return csv_response("costs", columns(shown), report_json(shown)["rows"])
        # Django's `render` leaves the context in a cycle, which would keep the whole report until the next collection.
        page_context = RequestContext(self.request)
        with page_context.push({"view": self, "report": self.report, **context}):
            return HttpResponse(Engine.get_default().get_template(template).render(page_context))

    @cached_property
    def has_only_run_rate(self) -> bool:
        """No time has passed since the first snapshot, so there is no spend to speak of."""
        watched = self.report.coverage.watched
        return bool(watched) and not self.report.total and all(one.first_s == one.latest_s for one in watched)

    @property
    def is_new(self) -> bool:
        """Less than a day is known, and no dates are asked for. The run rate then says more than the spend."""
        watched = self.report.coverage.watched
        is_short = all(one.known_s(0, one.latest_s) < DAY for one in watched)
        return bool(watched) and is_short and (self.has_only_run_rate or not self.has_dates)

    @cached_property
    def parts(self) -> dict[str, tuple[str, str]]:
        """Those of `PARTS` that the table shows: none, until something is spread or folded in."""
        if self.has_only_run_rate:
            return {}
        on = [part for part in ("idle", "shared", "overhead") if getattr(self.query, part) != SEPARATE]
        if self.misses_spread:
            on = ["idle"] if self.query.idle == BY_NODE else []
        if (
            on or folding.includes_idle(self.query)
        ) and not self.query.owned_only:  # the rows of idle and overhead need a column too
            on += [part for part in ("idle", "overhead") if self._of_type(part)]
        return {part: texts for part, texts in PARTS.items() if on and part in ("own", *on)}

    @cached_property
    def prices_synced_s(self) -> int | None:
        return synced_s([one.cluster for one in self.report.coverage.watched])

    @property
    def latest_s(self) -> int | None:
        return max((one.latest_s for one in self.report.coverage.watched), default=None)

    @property
    def stalest(self) -> Watched | None:
        """The cluster whose snapshots lag furthest, if by more than a day."""
        lagging = (one for one in self.report.coverage.watched if not one.cluster.removed)
        oldest = min(lagging, key=lambda one: one.latest_s, default=None)
        return oldest if oldest and oldest.latest_s + DAY < (self.latest_s or 0) else None

    @property
    def later_clusters(self) -> int:
        """How many began after the window, and so are not in its run rate."""
        end_s = self.query.window.end_s
        return sum(one.first_s >= end_s and not one.cluster.removed for one in self.report.coverage.watched)

    @cached_property
    def _unobserved(self) -> set[str]:
        """The clusters of which nothing is known in the window."""
        span = self.query.window.start_s, self.query.window.end_s
        return {one.cluster.name for one in self.report.coverage.watched if one.due_s(*span) and not one.known_s(*span)}

    @property
    def observed(self) -> float:
        return self.report.coverage.fractions(self.query.window.start_s, self.query.window.end_s)[0]

    @cached_property
    def comparison(self) -> PeriodComparison | None:
        """None, too, where neither period has a cost: that is no evidence that nothing changed."""
        found = compare(self.report)
        return found if found and any(map(any, found.by_group.values())) else None

    @cached_property
    def _by_type(self) -> dict[str, list[ReportRow]]:
        found = defaultdict(list)
        for row in self.report.rows:
            found[row.group.type].append(row)
        return found

    def _of_type(self, row_type: str) -> list[ReportRow]:
        return self._by_type.get(row_type, [])

    @cached_property
    def _totals(self) -> tuple[int, int]:
        return self.report.total, self.report.monthly_run_rate

    @cached_property
    def figures(self) -> dict[str, Any]:
        rows, idle, allocated = self.report.rows, self._of_type(RowType.IDLE), self._of_type(RowType.ALLOCATED)
        total, rate, idle_total = _spent(rows), _rate(rows), _spent(idle)
        overhead = self._of_type(RowType.OVERHEAD)
        waiting = not (total or self.has_only_run_rate) and unbuilt_hours(self.report.coverage, self.query.window)
        return {
            "spent": total,
            "waiting": waiting,
            "unknown": waiting or (not total and 0 < len(self._unobserved) == len(self.report.coverage.watched)),
            "change": self.comparison and self.comparison.total(),
            "run_rate": rate,
            "allocated_rate": _rate(allocated),
            "idle_rate": _rate(idle),
            "allocated": _spent(allocated),
            "allocated_change": self.comparison and self.comparison.total(RowType.ALLOCATED),
            "rounding": sum(row.spent.rounding for row in rows),
            "idle": idle_total,
            "idle_change": self.comparison and self.comparison.total(RowType.IDLE),
            "overhead": _spent(overhead),
            "overhead_rate": _rate(overhead),
            "idle_fraction": (idle_total or 0) / total if total else 0,
            "idle_share": sum(row.spent.idle_share for row in rows),
            "idle_share_rate": rate and HOURS_PER_MONTH * sum(row.hourly.idle_share for row in rows),
            "rounding_rate": HOURS_PER_MONTH * sum(row.hourly.rounding for row in rows),
            "reserved": sum(row.spent.reserved for row in idle),
            "shared_overhead": sum(row.spent.shared_overhead for row in rows),
            "incomplete": not self._all_known,
        }

    @cached_property
    def _all_known(self) -> bool:
        return not any(row.spent.unpriced_seconds or row.hourly.unpriced_seconds for row in self.report.rows)

    @cached_property
    def _members(self) -> dict[Group, list[ReportRow]]:
        return folding.members(self.query, self.report.rows)

    @cached_property
    def _table_rows(self) -> list[ReportRow]:
        return folding.folded(self.report.rows, self._members)

    @cached_property
    def _series(self) -> CostSeries:
        return CostSeries(self.report, self._table_rows, self._members, self.request.GET.get(COLOURS, ""))

    @cached_property
    def chart(self) -> charts.Chart | None:
        links = self.step_addresses(self._series.colours_text)
        return self._series.chart(self.step, links) if self._totals[0] else None

    @cached_property
    def _changes(self) -> dict[Group, CostChange]:
        by_group = self.comparison.by_group if self.comparison else {}
        found: dict[Group, CostChange] = {}
        includes_idle = folding.includes_idle(self.query)
        for group, change in by_group.items():
            if includes_idle or group.type != RowType.ALLOCATED:
                now, before = found.get(whole := folding.whole(self.query, group), (0, 0))
                found[whole] = CostChange(now + change.now, before + change.before)
        return by_group | found

    def _change(self, row: ReportRow) -> CostChange | None:
        return self._changes.get(row.group)

    def _part(self, row: ReportRow, part: str) -> int:
        return sum(part_of(one, part, self.query.shares_idle) for one in self._members.get(row.group, [row]))

    @cached_property
    def rows(self) -> list[ReportRow]:
        return self._arranged(self._table_rows)

    def _arranged(self, rows: list[ReportRow]) -> list[ReportRow]:
        """Those that match the search, in the order of the table."""
        wanted = self.search.casefold()
        if wanted:
            rows = [row for row in rows if wanted in " ".join(group_names.name_of(row)).casefold()]
        if self.sort == "-spent":
            return rows
        orders: dict[str, Callable[[ReportRow], Any]] = {
            "spent": lambda row: row.spent.total,
            "name": group_names.name_of,
            "change": lambda row: change.amount if (change := self._change(row)) else 0,
            "rate": lambda row: row.hourly.total,
        }
        key = orders.get(self._order, lambda row: self._part(row, self._order))
        return sorted(rows, key=key, reverse=self.sort.startswith("-"))

    def _entry(self, row: ReportRow) -> CostTableRow:
        total, rate = self._totals
        share = row.spent.total / total if total else (row.monthly_run_rate or 0) / (rate or 1)
        parts, colour = [self._part(row, part) for part in self.parts], self._series.colour(row.group)
        is_unobserved = not row.spent.total and row.fields.get("cluster") in self._unobserved
        return CostTableRow(row, group_names.name_of(row), colour, share, self._change(row), parts, is_unobserved)

    @cached_property
    def entries(self) -> list[CostTableRow]:
        return list(map(self._entry, self.rows))

    @cached_property
    def page(self) -> Page[CostTableRow]:
        """Only its own rows are named and worked out."""
        page: Page[Any] = Paginator(self.rows, self.rows_per_page).get_page(self.request.GET.get("page"))
        page.object_list = list(map(self._entry, page.object_list))
        return page

    @cached_property
    def shown_total(self) -> tuple[int | None, int | None]:
        """Spend and run rate of the rows that match the search, on all pages."""
        return _spent(self.rows), _rate(self.rows)

    @property
    def shown_parts(self) -> list[int]:
        shown = [one for row in self.rows for one in self._members.get(row.group, [row])] if self.search else None
        rows, idle_shared = self.report.rows if shown is None else shown, self.query.shares_idle
        return [sum([part_of(row, part, idle_shared) for row in rows]) for part in self.parts]
