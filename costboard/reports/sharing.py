"""Spreading shared namespaces, overhead and idle over the teams: per cluster and day, before filters and limits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE
from costboard.base.clock import DAY, NEVER_S, floor
from costboard.base.money import apportion
from costboard.ledger.calc.columns import COMPONENTS, MOVED, RowType
from costboard.ledger.calc.sheets import Numbers, Sheet, SheetTotals
from costboard.reports.grouping import Group, Grouping
from costboard.reports.query import Query

Read = Iterable[tuple[int, int, SheetTotals]]  # each sheet's cluster, start and totals; none longer than a day


SHARED_POOL, OVERHEAD_POOL, IDLE_POOL = POOLS = range(3)  # as in `Grouping.pools`


class SharedCost(NamedTuple):
    group: Group
    pool: int
    amounts: Numbers  # one for each step
    cluster_id: int

    @property
    def amount(self) -> int:
        return int(self.amounts.sum())


def _weights(method: str, spent: list[int]) -> list[int]:
    """The first is Unassigned. It bears its part by cost, and takes the whole where no team has a cost."""
    weights = spent if method == "cost" else [0, *(amount > 0 for amount in spent[1:])]
    return weights if any(weights) else [1, *[0] * (len(spent) - 1)]


def _weights_in(pool: int, query: Query, on_nodes: Numbers, elsewhere: Numbers) -> list[int]:
    """One for each team, and a last one for idle that stays idle because no pod on a node has a cost."""
    if pool == IDLE_POOL:
        return [*on_nodes.tolist(), not on_nodes.any()]
    return [*_weights(query.shared if pool == SHARED_POOL else query.overhead, (on_nodes + elsewhere).tolist()), 0]


class Spread:
    """What each team bears of each pool, for every sheet that was read."""

    def __init__(self, grouping: Grouping, read: Read) -> None:
        query, teams = grouping.query, grouping.coded("team")
        by_name = sorted(range(len(teams.values)), key=lambda code: str(teams.values[code] or ""))
        owned = grouping.coded("type").where(lambda kind: kind == RowType.ALLOCATED) & ~grouping.pools[SHARED_POOL]
        on_node = grouping.coded("capacity_type").where(lambda kind: kind not in (None, FARGATE))
        # A line counts towards its team's cost on nodes, its team's other cost, a pool, or nothing.
        count, places = len(by_name), np.argsort(by_name)[teams.codes]
        first_pool, nothing = 2 * count, 2 * count + len(POOLS)
        targets = [places, count + places, *(np.full_like(places, first_pool + pool) for pool in POOLS)]
        bins = np.select([owned & on_node, owned, *grouping.pools], targets, nothing)
        days = defaultdict(list)
        for cluster_id, start_s, totals in read:
            if cluster_id in grouping.lines.cluster_names:
                sums = np.zeros(nothing + 1, np.int64)
                np.add.at(sums, bins[grouping.lines.positions(totals.line_ids)], query.line_totals(totals))
                days[cluster_id, floor(start_s, DAY)].append((start_s, sums))
        self._grouping = grouping
        self._bearers = [*((teams.values[code], RowType.ALLOCATED) for code in by_name), (None, RowType.IDLE)]
        self._given: dict[tuple[int, int], list[tuple[int, Numbers]]] = defaultdict(list)  # by cluster and pool
        for (cluster_id, _), parts in days.items():
            parts.sort(key=lambda part: part[0])
            whole = np.add.reduce([sums for _, sums in parts])
            for pool in np.flatnonzero(whole[first_pool:nothing]).tolist():
                weights = _weights_in(pool, query, whole[:count], whole[count:first_pool])
                amounts = apportion(int(whole[first_pool + pool]), weights)
                by_part = [int(sums[first_pool + pool]) for _, sums in parts]
                pieces = np.array([apportion(a, by_part) for a in amounts]).T if parts[1:] else np.array([amounts])
                self._given[cluster_id, pool] += zip((start_s for start_s, _ in parts), pieces, strict=True)

    def shares(self, edges_s: Sequence[int] = (0, NEVER_S)) -> Iterator[SharedCost]:
        """For each step between two edges."""
        for (cluster_id, pool), given in self._given.items():
            starts_s, pieces = zip(*given, strict=True)
            by_step = np.zeros((len(edges_s) + 1, len(self._bearers)), np.int64)
            np.add.at(by_step, np.searchsorted(edges_s, starts_s, "right"), pieces)
            for bearer, borne in zip(self._bearers, by_step[1:-1].T, strict=True):
                if borne.any() and (group := self._grouping.of_share(cluster_id, *bearer)):
                    yield SharedCost(group, pool, borne, cluster_id)


def idle_components(grouping: Grouping, sheet: Sheet) -> dict[int, list[int]]:
    """By cluster, what the idle that is spread is made of."""
    idle = sheet.only(grouping.pools[IDLE_POOL][grouping.lines.positions(sheet.line_ids)])
    clusters = grouping.coded("cluster_id")
    codes = clusters.codes[grouping.lines.positions(idle.line_ids)]
    return {
        clusters.values[code]: [int(idle.column(name)[codes == code].sum()) for name in COMPONENTS]
        for code in set(codes.tolist())
    }


def unpriced_shares(grouping: Grouping, sheet: Sheet) -> Iterator[SharedCost]:
    """The seconds without a price in what is spread. They go to the teams as a cost would, over the whole sheet."""
    positions = grouping.lines.positions(sheet.line_ids)
    pooled, unpriced_s = np.logical_or.reduce(grouping.pools)[positions], sheet.column("unpriced_seconds")
    amounts = [np.where(pooled, unpriced_s, sheet.column(*COMPONENTS, *moved)) for moved in ((), MOVED)]
    clusters = grouping.coded("cluster_id")
    codes = clusters.codes[positions]
    for code in set(codes[pooled & (unpriced_s > 0)].tolist()):
        own = SheetTotals(*(numbers[codes == code] for numbers in (sheet.line_ids, *amounts)))
        yield from Spread(grouping, [(clusters.values[code], 0, own)]).shares()


def parts_of_pools(grouping: Grouping, sheet: Sheet, columns: tuple[str, str]) -> dict[tuple[int, int], Fraction]:
    """By cluster and pool, how much of what is spread is in the columns: `ESTIMATED` or `FROM_BILL`."""
    positions, with_idle = grouping.lines.positions(sheet.line_ids), grouping.query.idle == "shared"
    part = sheet.column(*columns[: 1 + with_idle])
    spent = sheet.column(*COMPONENTS, *(MOVED if with_idle else ()))
    clusters, found = grouping.coded("cluster_id"), {}
    codes = clusters.codes[positions]
    for pool, lines in enumerate(grouping.pools):
        pooled = lines[positions]
        for code in set(codes[pooled & (part > 0)].tolist()):
            own = pooled & (codes == code)
            found[clusters.values[code], pool] = Fraction(int(part[own].sum()), int(spent[own].sum()) or 1)
    return found
