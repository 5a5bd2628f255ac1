"""The parts that every cost page is made of: controls, figures, a trend and a table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from costboard.base.clock import DAY, HOURS_PER_MONTH, day_text, rfc3339
from costboard.base.parameters import choice
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.spans import STEPS
from costboard.reports.costs import ReportRow, report
from costboard.reports.coverage import synced_s
from costboard.reports.grouping import Group
from costboard.reports.output import columns, report_json
from costboard.reports.previous_period import CostChange, PeriodComparison, compare
from costboard.reports.query import BILLED, BY_CLUSTER, BY_NODE, SEPARATE, Query, page_basis, parse_query
from costboard.reports.readiness import require_built, unbuilt_hours
from costboard.reports.saved import SORT_COLUMNS
from costboard.reports.trend import rest, trend
from costboard.reports.window import end_after
from costboard.teams.ownership import Effect
from costboard.web import charts, folding, group_names
from costboard.web.downloads import csv_response
from costboard.web.guards import viewer
from costboard.web.navigation import DATES

WINDOWS = (("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days"), ("90d", "90 days"))
MONTHS = (("month", "This month"), ("last-month", "Last month"))
TOP = 10
MOST_STEPS = 800
_PAGE_OPTIONS = ("step", "sort", "page", "q", "format", "through", "hour", "nodes", "volumes", "balancers")
IDLE_CHOICES = ((SEPARATE, "Separate"), (BY_NODE, "Spread over each node's pods"), (BY_CLUSTER, "Spread over teams"))
SPREADS = ((SEPARATE, "Separate"), ("even", "Spread evenly"), ("cost", "Spread by cost"))
PARTS = {  # the columns that a row's spend can be split into: a heading, and what it means
    "own": ("Workloads", "What its own pods held on nodes, and its Fargate pods, volumes and load balancers"),
    "idle": ("Idle", "Node capacity that no pod held"),
    "shared": ("Shared namespaces", "Its part of the namespaces that all teams use"),
    "overhead": ("Overhead", "Control planes, released volumes, unused commitment, and billed data transfer"),
}


class CostTableRow(NamedTuple):
    """A line of the table."""

    row: ReportRow
    name: group_names.Name
    colour: str
    share: float
    change: CostChange | None
    parts: Sequence[int] = ()  # for the view's `parts`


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


def window_presets(asked: Mapping[str, Any]) -> list[tuple[str, str, bool]]:
    """Each one's value, its text and whether it is chosen."""
    chosen = asked.get("window") or ("" if asked.get("start") or asked.get("end") else "30d")
    return [(value, text, value == chosen) for value, text in WINDOWS + MONTHS]


def asked_query(
    request: HttpRequest, by: str = "workload", page_options: Sequence[str] = _PAGE_OPTIONS, /, **fixed: list[str]
) -> Query:
    """What a page's address asks for. `by` is the default."""
    asked = {name: values for name, values in request.GET.lists() if name not in page_options}
    if last_day := request.GET.get("through"):
        asked["end"] = [end_after(last_day, "through")]
    return parse_query({"by": [by], "basis": [page_basis()]} | asked | fixed, viewer(request))


class CostView:
    """A report as the address asks for it. `by` offers groupings, the first being the default."""

    page_options: Sequence[str] = _PAGE_OPTIONS  # parameters that are the page's own, and no part of the query
    rows_per_page = 50
    default_sort = "-spent"

    def __init__(self, request: HttpRequest, by: Sequence[str], **fixed: list[str]) -> None:
        self.request, self.groupings = request, [(name, group_names.title(name)) for name in by]
        self.query = self.narrowed(asked_query(request, by[0], self.page_options, **fixed))
        self.chips = [
            (field, group_names.title(field), ", ".join(group_names.value_text(field, value) for value in values))
            for field, values in self.query.filters.items()
            if field in request.GET and field not in fixed
        ]
        self.report = report(self.query)
        self.search = request.GET.get("q", "").strip()
        self.sort = request.GET.get("sort") or self.default_sort
        self._order = choice("sort", self.sort.removeprefix("-"), SORT_COLUMNS)

    def narrowed(self, query: Query) -> Query:
        """For a page that asks what no address can."""
        return query

    def link(self, row: ReportRow) -> str:
        """Where a click on a row leads."""
        return group_names.link_of(row, self.request.GET, self.query.filters, self.query.viewer.sees_all)

    def render(self, template: str, **context: Any) -> HttpResponse:
        if self.request.GET.get("format") == "csv":
            require_built(self.report.coverage, self.query.window)
            shown = replace(self.report, rows=self._arranged(self.report.rows))
            return csv_response("costs", columns(shown), report_json(shown)["rows"])
        return render(self.request, template, {"view": self, "report": self.report, **context})

    @property
    def offers_billed(self) -> bool:
        return BILLED in (self.query.basis, page_basis())

    @property
    def presets(self) -> list[tuple[str, str, bool]]:
        return window_presets(self.request.GET)

    @property
    def spreads(self) -> list[tuple[str, str, str, Sequence[tuple[str, str]]]]:
        """Each thing that can be spread over the teams: its parameter, its label, what is chosen and the choices."""
        chosen = (("shared", "Shared namespaces", self.query.shared), ("overhead", "Overhead", self.query.overhead))
        return [("idle", "Idle", self.query.idle, IDLE_CHOICES), *((*one, SPREADS) for one in chosen)]

    @property
    def has_dates(self) -> bool:
        return any(map(self.request.GET.get, DATES))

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

    @property
    def changes_address(self) -> str:
        """Of "Why it changed" for this view, unless it has a filter that that page refuses."""
        if self.query.detail_filters:
            return ""
        return group_names.address("changes", self.request.GET, self.query.filters)

    @property
    def unspread(self) -> QueryDict:
        """The address's parameters, with nothing spread over whole teams."""
        asked = self.request.GET.copy()
        for option in ("shared", "overhead", *(["idle"] if self.query.idle == BY_CLUSTER else [])):
            asked[option] = SEPARATE
        return asked

    @property
    def has_shared(self) -> bool:
        return any(rule.effect == Effect.SHARE for rule in self.query.rules.rules)

    @property
    def misses_spread(self) -> bool:
        """Spread costs belong to a team and a cluster, so any other filter leaves them out."""
        others = (values for field, values in self.query.filters.items() if field not in ("team", "cluster"))
        return self.query.spreads and any("" not in values for values in others)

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

    @property
    def heading(self) -> str:
        return ", ".join(map(group_names.title, self.query.by))

    @cached_property
    def prices_synced_s(self) -> int | None:
        return synced_s([one.cluster for one in self.report.coverage.watched])

    @property
    def last_s(self) -> int:
        return self.query.window.end_s - 1

    @property
    def latest_s(self) -> int | None:
        return max((one.latest_s for one in self.report.coverage.watched), default=None)

    @property
    def observed(self) -> float:
        return self.report.coverage.fractions(self.query.window.start_s, self.query.window.end_s)[0]

    @cached_property
    def steps(self) -> list[str]:
        """Those that give a readable number of bars."""
        window = self.query.window
        few = [step for step, span_s in STEPS.items() if window.seconds / span_s <= MOST_STEPS]
        return [step for step in few if window.hourly or step != "hour"] or ["month"]

    @cached_property
    def step(self) -> str:
        if (asked := self.request.GET.get("step")) and choice("step", asked, list(STEPS)) in self.steps:
            return asked.lower()
        return self.query.window.natural_step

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
        return {
            "spent": total,
            "waiting": not (total or self.has_only_run_rate) and unbuilt_hours(self.report.coverage, self.query.window),
            "change": self.comparison and self.comparison.total(),
            "run_rate": rate,
            "allocated_rate": _rate(allocated),
            "idle_rate": _rate(idle),
            "allocated": _spent(allocated),
            "allocated_change": self.comparison and self.comparison.total(RowType.ALLOCATED),
            "rounding": sum(row.spent.rounding for row in rows),
            "idle": idle_total,
            "idle_change": self.comparison and self.comparison.total(RowType.IDLE),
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
    def _top(self) -> list[ReportRow]:
        return list(islice((row for row in self._table_rows if row.type == RowType.ALLOCATED), TOP))

    @cached_property
    def _colours(self) -> dict[Group, str]:
        top = {str(row.group.values): row.group for row in self._top}
        return {top[name]: colour for name, colour in charts.colours(top).items()}

    def _colour(self, group: Group) -> str:
        shared: dict[str, str] = {RowType.IDLE: charts.IDLE_COLOUR, RowType.OVERHEAD: charts.OVERHEAD_COLOUR}
        return self._colours.get(group) or shared.get(group.type, charts.OTHER_COLOUR)

    def _series_of(self) -> dict[Group, Group]:
        """The groups that the chart must tell apart, each with the series that it is drawn in."""
        if not folding.includes_idle(self.query):
            return {group: group for group in self._colours}
        return {
            row.group: whole if whole in self._colours else rest(whole.type)
            for whole, rows in self._members.items()
            if whole in self._colours or whole.type != RowType.ALLOCATED
            for row in rows
        }

    def _step_addresses(self) -> list[str]:
        """This page for the time of each bar, with all else kept."""
        window, asked = self.query.window, self.request.GET.copy()
        spans = [window.clip(*span) for span in window.steps(self.step)]
        if len(spans) < 2:
            return []
        for name in (*DATES, "step", "page"):
            asked.pop(name, None)
        kept = asked.urlencode()
        times = ([rfc3339(at_s) if at_s % DAY else day_text(at_s) for at_s in span] for span in spans)
        return [f"?start={start}&end={end}&{kept}".removesuffix("&") for start, end in times]

    @cached_property
    def chart(self) -> charts.Chart | None:
        if not self._totals[0]:
            return None
        series_of, series = self._series_of(), defaultdict[Group, Counter[int]](Counter)
        over_time = trend(self.query, self.step, apart=series_of)
        for group in over_time.amounts:
            others = rest(RowType.ALLOCATED) if folding.includes_idle(self.query) else group
            series[series_of.get(group, others)].update(over_time.by_start(group))
        texts = group_names.labels(self._top)
        texts |= {rest(RowType.ALLOCATED): "Other", rest(RowType.OVERHEAD): "Overhead", rest(RowType.IDLE): "Idle"}
        stack = [charts.ChartSeries(text, self._colour(g), series[g]) for g, text in texts.items() if g in series]
        return charts.stacked_bars(stack, self.query.window, self.step, self.report.coverage, self._step_addresses())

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
        parts = [self._part(row, part) for part in self.parts]
        return CostTableRow(row, group_names.name_of(row), self._colour(row.group), share, self._change(row), parts)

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
        return [sum(self._part(row, part) for row in self.rows) for part in self.parts]
