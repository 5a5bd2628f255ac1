"""The rows of a cost table that have a colour of their own, and their chart over time."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import Report, ReportRow
from costboard.reports.grouping import Group
from costboard.reports.trend import rest, trend
from costboard.web import charts, folding, group_names

TOP = 10
_UNOWNED_COLOURS: dict[str, str] = {RowType.IDLE: charts.IDLE_COLOUR, RowType.OVERHEAD: charts.OVERHEAD_COLOUR}


class CostSeries:
    """`rows` are the table's, most expensive first, and `members` the report's rows behind them."""

    def __init__(
        self, report: Report, rows: Sequence[ReportRow], members: Mapping[Group, list[ReportRow]], earlier_colours: str
    ) -> None:
        self._report, self._members = report, members
        self._top = list(islice((row for row in rows if row.type == RowType.ALLOCATED), TOP))
        named = {str(row.group.values): row.group for row in self._top}
        by_name = charts.colours(list(named), earlier_colours)
        self._colours = {named[name]: colour for name, colour in by_name.items()}
        self.colours_text = charts.colours_text(by_name) if len(by_name) > 1 else ""

    def colour(self, group: Group) -> str:
        return self._colours.get(group) or _UNOWNED_COLOURS.get(group.type, charts.OTHER_COLOUR)

    def _series_of(self) -> dict[Group, Group]:
        """The groups that the chart must tell apart, each with the series that it is drawn in."""
        if not folding.includes_idle(self._report.query):
            return {group: group for group in self._colours}
        return {
            row.group: whole if whole in self._colours else rest(whole.type)
            for whole, rows in self._members.items()
            if whole in self._colours or whole.type != RowType.ALLOCATED
            for row in rows
        }

    def chart(self, step: str, links: Sequence[str]) -> charts.Chart:
        query, series_of, series = self._report.query, self._series_of(), defaultdict[Group, Counter[int]](Counter)
        over_time = trend(query, step, series_of, groundwork=self._report.groundwork)
        for group in over_time.amounts:
            others = rest(RowType.ALLOCATED) if folding.includes_idle(query) else group
            series[series_of.get(group, others)].update(over_time.by_start(group))
        texts = group_names.labels(self._top)
        texts |= {rest(RowType.ALLOCATED): "Other", rest(RowType.OVERHEAD): "Overhead", rest(RowType.IDLE): "Idle"}
        stack = [charts.ChartSeries(text, self.colour(g), series[g]) for g, text in texts.items() if g in series]
        return charts.stacked_bars(stack, query.window, step, self._report.coverage, links)
