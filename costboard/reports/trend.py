"""Answering a query over time."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet

from costboard.base.clock import DAY
from costboard.ledger import costs
from costboard.ledger.calc.columns import COMPONENTS, FROM_BILL, MOVED
from costboard.ledger.calc.sheets import Numbers, Sheet, SheetTotals
from costboard.ledger.calc.spans import STEPS, around
from costboard.ledger.models import Cost
from costboard.reports import lines
from costboard.reports.bill import services
from costboard.reports.details import Details, lines_behind
from costboard.reports.grouping import Group, Grouping, Mask
from costboard.reports.query import BY_NODE, Query
from costboard.reports.sharing import Read, Spread

# A group's own part of each component, without anything that is spread over whole teams.
OWN_COMPONENTS = {name: (name, moved) for name, moved in zip(COMPONENTS, MOVED, strict=True)}


class Trend(NamedTuple):
    starts_s: list[int]  # of every step that the window touches
    amounts: dict[Group, Numbers]  # one for each step; groups without any cost are left out

    def by_start(self, group: Group) -> dict[int, int]:
        return dict(zip(self.starts_s, self.amounts[group].tolist(), strict=True)) if group in self.amounts else {}


class Groundwork(NamedTuple):
    """What a report has worked out that its trend needs too, and the trend of a window that only ends earlier."""

    grouping: Grouping
    details: Details | None = None
    spread: Spread | None = None


@cache
def rest(row_type: str) -> Group:
    """Stands for all the groups of a type that a trend does not keep apart."""
    return Group(row_type, ())


def _parts(stored: QuerySet[Cost], grouping: Grouping, of_lines: Mask, columns: Sequence[str]) -> Read:
    """As `costs.each_total`, but for some lines only the part that the columns hold. Others keep their whole cost."""
    rows = costs.on_basis(stored, grouping.query.basis).values_list("cluster_id", "start_s", "totals", "details")
    for cluster_id, start_s, totals, details in rows.iterator(8):
        whole, sheet = SheetTotals.decode(totals), Sheet.decode(totals, details)
        chosen = of_lines[grouping.lines.positions(sheet.line_ids)]
        separate = np.where(chosen, sheet.column(*columns[:1]), whole.separate)
        shared = np.where(chosen, sheet.column(*columns), whole.shared)
        yield cluster_id, start_s, SheetTotals(sheet.line_ids, separate, shared)


def _by_detail(
    details: Details,
    stored: QuerySet[Cost],
    starts_s: Sequence[int],
    unit_s: int,
    part: Sequence[str],
    series_of: Callable[[Group], int],
) -> Numbers:
    """By step and series."""
    own, moved = (part[:1], part[1:]) if part else (COMPONENTS, MOVED)
    names = (*own, *(moved if details.query.idle == BY_NODE else ()))
    of_places, sums = np.zeros(0, np.int64), np.zeros((0, len(starts_s)), np.int64)
    for sheet, places, at_s in details.placed(stored, unit_s, {*COMPONENTS, *MOVED, *part} if part else names):
        if places.max(initial=-1) >= len(of_places):
            of_places = np.append(of_places, list(map(series_of, details.groups(len(of_places)))))
            sums = np.pad(sums, ((0, of_places.max() + 1 - len(sums)), (0, 0)))
        steps = np.searchsorted(starts_s, at_s, "right") - 1
        np.add.at(sums.ravel(), of_places[places] * len(starts_s) + steps, sheet.column(*names))
    return sums.T


def trend(
    query: Query,
    step: str,
    apart: Collection[Group] | None = None,
    part: Sequence[str] = (),
    groundwork: Groundwork | None = None,
) -> Trend:
    """With `apart`, all other groups are summed into `rest` of their type.

    `part` is `ESTIMATED`, `FROM_BILL`, or one of `OWN_COMPONENTS`.
    """
    query.window.check_step(step)
    by_day = query.sheets(query.window.rows("hour" if step == "hour" else "day"))
    by_step = query.sheets(query.window.rows(step))
    grouping, details, spread = groundwork or Groundwork(Grouping(query, lines.all_if_held(), details=True))
    divided = np.full(grouping.lines.size, bool(query.details))
    if "pod" in query.fields and apart is not None and not query.detail_filters:
        details = Details(grouping, divided := lines_behind(grouping, apart))
    starts_s = [start_s for start_s, _ in query.window.steps(step)]
    numbered = {start_s: index for index, start_s in enumerate(starts_s)}
    step_of = cache(lambda at_s: numbered[around(at_s, STEPS[step])[0]])
    series: dict[Group, int] = {}

    def series_of(group: Group) -> int:
        return series.setdefault(group if apart is None or group in apart else rest(group.type), len(series))

    def read(stored: QuerySet[Cost], of_lines: Mask) -> Read:
        return _parts(stored, grouping, of_lines, part) if part else costs.each_total(stored, query.basis)

    pooled, edges_s = np.logical_or.reduce(grouping.pools), [query.window.start_s, *starts_s[1:], query.window.end_s]
    beside_lines: list[tuple[Group, Numbers]] = []
    if query.spreads and part not in OWN_COMPONENTS.values():
        cuts_a_day = query.window.end_s % DAY and query.window.end_s != grouping.query.window.end_s
        if not spread or part or step == "hour" or cuts_a_day:
            spread = Spread(grouping, read(by_day, pooled))
        beside_lines += [(share.group, share.amounts) for share in spread.shares(edges_s)]
    if query.has_services and part in ((), FROM_BILL, OWN_COMPONENTS["fees"]):
        beside_lines += services.spent(query, edges_s).items()
    others = [(series_of(group), amounts) for group, amounts in beside_lines]
    sums = np.zeros((len(starts_s), 0), np.int64)
    if query.details:
        sums = _by_detail(details or Details(grouping), by_step, starts_s, min(STEPS[step], DAY), part, series_of)
    by_line = np.array([*map(series_of, () if divided.all() else grouping.groups), -1])
    sums = np.pad(sums, ((0, 0), (0, len(series) + 1 - sums.shape[1])))
    if not divided.all():
        by_line = by_line[np.where(divided, -1, grouping.index)]
        for _, start_s, totals in read(by_step, ~pooled):
            of_series = by_line.take(grouping.lines.positions(totals.line_ids))
            np.add.at(sums[step_of(start_s)], of_series, query.line_totals(totals))
    for index, amounts in others:
        sums[:, index] += amounts
    costed = np.count_nonzero(sums, axis=0).tolist()
    return Trend(starts_s, {group: sums[:, index] for group, index in series.items() if costed[index]})


def totals(query: Query, groundwork: Groundwork | None = None) -> Counter[Group]:
    """Each group's cost, and nothing else."""
    by_month = trend(query, "month", groundwork=groundwork).amounts
    sums = np.sum(list(by_month.values()), axis=1).tolist() if by_month else []
    return Counter(dict(zip(by_month, sums, strict=True)))
