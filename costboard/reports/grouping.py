"""Which row of a report each ledger line goes to. This is where filters and a viewer's limits are applied."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Q

from clusters.models import Cluster
from clusters.records import PER_RUN
from costboard.base.errors import UserError
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger import costs
from costboard.ledger.calc.columns import OF_WORKLOAD, RESERVED, UNMATCHED, UNUSED_COMMITMENT, VOLUME, LineKey, RowType
from costboard.ledger.calc.sheets import Numbers
from costboard.ledger.calc.spans import RUN_RATE
from costboard.reports import lines
from costboard.reports.dimensions import DETAILS, LABEL
from costboard.reports.lines import Coded
from costboard.reports.query import BY_CLUSTER, SEPARATE, Query
from costboard.reports.wording import APART, RELEASED_VOLUMES

Mask = np.typing.NDArray[np.bool]
_APART = ("", *APART)


class Group(NamedTuple):
    type: str
    values: tuple[str | None, ...]
    apart: str = ""  # overhead that has a row of its own, beside the control plane's

    @property
    def unused_commitment(self) -> bool:
        return self.apart == UNUSED_COMMITMENT


def combinations(columns: Sequence[Coded], positions: Numbers) -> tuple[Numbers, Numbers]:
    """Among the positions: the first that has each combination of values, and the number of each one's combination."""
    keys, room = np.zeros(len(positions), np.int64), 1
    for coded in columns:
        if room * len(coded.values) >= 2**63:  # numbering the keys again keeps them from overflowing
            keys, room = np.unique(keys, return_inverse=True)[1], len(positions)
        keys, room = keys * len(coded.values) + coded.codes[positions], room * len(coded.values)
    _, firsts, keys = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, keys


class Grouping:
    """`index[position]` is a line's place in `groups`, or -1.

    It is of the lines with the given ids, or else of those in the query's window or run rate. A line has no value for
    the fields in `DETAILS`. So a filter on one is refused, unless the caller says that it deals with `details` itself.
    """

    def __init__(self, query: Query, line_ids: Numbers | None = None, details: bool = False) -> None:
        if query.detail_filters and not details:
            raise UserError(f"Only costs can be filtered by {listing(query.detail_filters)}. Take that filter off.")
        if line_ids is None:
            line_ids = costs.lines_in(query.sheets(query.window.rows("month") | Q(span_s=RUN_RATE)))
        self.query, self.lines = query, lines.covering(line_ids)
        self.asked = np.zeros(self.lines.size, bool)
        self.asked[self.lines.positions(line_ids)] = True
        # A budget, a mail or a saved report follows its team when an alias merges that into another.
        self.filters = {
            field: {value and query.rules.canonical(value) if field == "team" else value for value in values}
            for field, values in query.filters.items()
        }
        if query.has_services:  # which have the real ones
            self.asked &= self.coded("part").where(lambda part: part not in UNMATCHED)
        self.pools = self._pools()
        self.shown = self._shown() & self.asked
        columns = [self.coded("type"), *map(self.coded, query.fields)]
        parts = self.coded("part")
        names = (RELEASED_VOLUMES if part == VOLUME else part for part in parts.values)
        apart = np.array([_APART.index(name) if name in APART else 0 for name in names])[parts.codes]
        apart[~self.coded("type").where(lambda kind: kind == RowType.OVERHEAD)] = 0
        positions = np.flatnonzero(self.shown & ~np.logical_or.reduce(self.pools))
        firsts, keys = combinations([Coded(apart, list(_APART)), *columns], positions)
        examples = positions[firsts]
        values: list[list[Any]] = [[coded.values[code] for code in coded.codes[examples].tolist()] for coded in columns]
        row_types, *named = values
        kept_apart = [_APART[code] for code in apart[examples].tolist()]
        each = zip(row_types, zip(*named, strict=True) if named else repeat(()), kept_apart, strict=False)
        self.groups = list(map(Group._make, each))
        self.index = np.full(self.lines.size, -1)
        self.index[positions] = keys

    def coded(self, field: str) -> Coded:
        if field in DETAILS:
            return Coded(np.zeros(self.lines.size, np.int64), [None])
        if field == "account":
            return self.lines.coded("cluster_id").renamed(lambda i: self._clusters.get(i, {}).get("account"))
        return self.lines.coded(field, self.query.rules) if field in ("team", "shared") else self.lines.coded(field)

    @cached_property
    def is_reserved(self) -> Mask:
        return self.coded("part").where(lambda part: part == RESERVED)

    @property
    def merges_workloads(self) -> bool:
        """Whether the lines that differ only in workload and labels all go to one group, or all to none."""
        alike = [self.coded(field) for field in ("cluster_id", *LineKey._fields) if field not in OF_WORKLOAD]
        firsts, kinds = combinations(alike, asked := np.flatnonzero(self.asked))
        return bool((self.index[asked] == self.index[asked[firsts]][kinds]).all())

    @cached_property
    def _clusters(self) -> dict[int, dict[str, str | None]]:
        """What holds for the whole of each, if the query needs it."""
        needed = {"account", "region"} & {*self.query.fields, *self.query.filters}
        rows = Cluster.objects.values_list("id", "ledger_cursor__account", "region") if needed else ()
        return {i: {"account": account or None, "region": region or None} for i, account, region in rows}

    def _pools(self) -> tuple[Mask, Mask, Mask]:
        """The shared, the overhead and the idle lines, as far as the query spreads them over the teams."""
        query, nothing = self.query, np.zeros(self.lines.size, bool)
        overhead = self.coded("type").where(lambda t: t == RowType.OVERHEAD)
        if query.has_services:
            overhead &= self.coded("part").where(lambda part: part not in UNMATCHED)
        return (
            nothing if query.shared == SEPARATE else self.coded("shared").where(bool),
            nothing if query.overhead == SEPARATE else overhead,
            self.coded("type").where(lambda t: t == RowType.IDLE) if query.idle == BY_CLUSTER else nothing,
        )

    def _shown(self) -> Mask:
        shown = self.coded("type").where(lambda kind: kind == RowType.ALLOCATED if self.query.owned_only else kind)
        if not self.query.viewer.sees_all:
            shown &= self.coded("team").where(self.query.viewer.teams.__contains__)
        for field, allowed in self.filters.items():
            if field not in DETAILS:
                shown &= self.coded(field).where(lambda value, allowed=allowed: (value or "") in allowed)  # type: ignore[misc]
        return shown

    def shown_lines(self) -> Iterator[lines.Described]:
        """Those that pass the filters and that the viewer may see."""
        return (self.lines.described[position] for position in np.flatnonzero(self.shown).tolist())

    def of_share(self, cluster_id: int, team: Hashable, row_type: str = RowType.ALLOCATED) -> Group | None:
        """Where a team's share of a cluster's pools goes. It has no other dimension."""
        known: dict[str, Any] = {"cluster": self.lines.cluster_names.get(cluster_id), "team": team}
        known |= self._clusters.get(cluster_id, {})
        passes = all((known.get(field) or "") in allowed for field, allowed in self.filters.items())
        if not (passes and self.query.viewer.sees(known["team"])):
            return None
        if row_type != RowType.ALLOCATED and self.query.owned_only:
            return None
        return Group(row_type, tuple(map(known.get, self.query.fields)))

    def places(self, line_ids: Numbers) -> Numbers:
        """A line that was deleted since its sheet was read has no place."""
        return self.index[self.lines.positions(line_ids)]


def visible_label_sets(query: Query, workload_id: int) -> list[int] | None:
    """Those with which a workload has belonged to the viewer's teams. None for one who sees all."""
    if query.viewer.sees_all:
        return None
    shown = Grouping(query, lines.ids_of_workloads([workload_id]), details=True).shown_lines()
    return list({line.label_set_id for line in shown if line.label_set_id})


def unmatched_values(query: Query) -> Iterator[CostWarning]:
    """A warning for each filter with values that nothing has ever had, as far as the viewer can see.

    One such value among several would otherwise only make the total too low.
    """
    for field, values in query.filters.items():
        if field in ("cluster", "account", *DETAILS) or len(values) < 2:
            continue
        had = lines.ever(("team", query.rules), (field, query.rules if field == "team" else None))
        known = {value for team, value in had if query.viewer.sees(team)}
        named = {value: query.rules.canonical(value) if field == "team" else value for value in values if value}
        if PER_RUN not in known and (unknown := [repr(value) for value, name in named.items() if name not in known]):
            message = f"Nothing has ever had the {field} {listing(unknown)}, so that adds nothing."
            yield CostWarning(WarningCode.UNMATCHED_FILTER, message, "Check the spelling.")


def unknown_labels(query: Query, line_ids: Numbers, groups: Collection[Group]) -> Iterator[CostWarning]:
    """A warning for each label key in the query that nothing has, as far as the viewer can see."""
    blank = [field for n, field in enumerate(query.fields) if not any(group.values[n] for group in groups)]
    asked = [field for field in (*blank, *(() if groups else query.filters)) if field.startswith(LABEL)]
    if not asked:
        return
    shown = list(Grouping(replace(query, by=("cluster",), filters={}), line_ids).shown_lines())
    known = {key for line in shown for level in line.labels or () for key in level}
    alike = {key.rpartition("/")[2].casefold(): key for key in known} | {key.casefold(): key for key in known}
    for key in dict.fromkeys(field.removeprefix(LABEL) for field in asked) if shown else ():
        if key not in known:
            close = get_close_matches(key.casefold(), alike, 1)
            hint = f"Did you mean {alike[close[0]]}?" if close else "Check the spelling."
            yield CostWarning(WarningCode.UNMATCHED_FILTER, f"Nothing in this window has the label {key}.", hint)
