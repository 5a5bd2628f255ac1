"""Summing priced hours into ledger rows. A small cluster's hours are taken several at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from clusters.history.run_times import Run
from clusters.records import FARGATE, PodFacts
from costboard.ledger.calc import sheets
from costboard.ledger.calc.columns import (
    ASSET_PARTS,
    COLUMN,
    COLUMNS,
    COMPONENTS,
    ESTIMATED,
    MOVED,
    VOLUME,
    LineKey,
    LocationKey,
    RowType,
)
from costboard.ledger.calc.hour import PricedHour
from costboard.ledger.calc.hour_split import HourSplit
from costboard.ledger.calc.node_rows import HOUR_STEP, HeldNodes, NodeRows, RowNumbering, location_of
from costboard.ledger.calc.sheets import LOCATIONS, Numbers, Sheet, union
from pricing.fargate import MIB

# The values of `COLUMNS` for what is not on a node, by `LineKey`, `LocationKey` and pod run, or 0.
_Others = Mapping[tuple[tuple[Any, ...], tuple[str, ...], int], list[int]]
_ROUNDING, _SECONDS, _UNPRICED, _CPU, _MEMORY = (
    COLUMN[name] for name in ("rounding", "seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds")
)
_ESTIMATED, _BILLED = COLUMN["estimated"], COLUMN["billed"]


def _each_hour(sheet: Sheet, hours: int, unit: int) -> Iterator[Sheet]:
    edges, ids = sheet.line_ids.searchsorted(np.arange(hours + 1) * unit), sheet.line_ids % unit
    for first, end in pairwise(edges.tolist()):
        yield Sheet(ids[first:end], {name: numbers[first:end] for name, numbers in sheet.columns.items()})


class Rows(NamedTuple):
    """Some hours' amounts, before their lines and locations have ids. Until then they go by their places in lists."""

    hours: int
    lines: list[LineKey]
    locations: list[LocationKey]
    amounts: Sheet  # by hour, line and location
    split: HourSplit  # whose tables have the `hour`, ascending

    def negated(self) -> "Rows":
        columns = {name: -numbers for name, numbers in self.amounts.columns.items()}
        return self._replace(amounts=self.amounts._replace(columns=columns))

    def stored(
        self, line_ids: Mapping[LineKey, int], location_ids: Mapping[LocationKey, int]
    ) -> list[tuple[Sheet, bytes]]:
        """Each hour's sheet, and its encoded `HourSplit`."""
        lines = np.array([line_ids.get(key, 0) for key in self.lines], np.int64)
        locations = np.array([location_ids[key] for key in self.locations], np.int64)
        hour, cell = np.divmod(self.amounts.line_ids, HOUR_STEP)
        ids = hour * HOUR_STEP + lines[cell // LOCATIONS] * LOCATIONS + locations[cell % LOCATIONS]
        located = Sheet.summing(ids, self.amounts.columns)
        by_line = _each_hour(Sheet.of_locations(located), self.hours, HOUR_STEP // LOCATIONS)
        by_location = _each_hour(located, self.hours, HOUR_STEP)
        splits = self.split.with_ids(lines, locations).encode(self.hours)
        each = zip(by_line, by_location, splits, strict=True)
        return [(Sheet(own.line_ids, own.columns, where), split) for own, where, split in each]

    def used_lines(self) -> list[LineKey]:
        return [self.lines[place] for place in union([self.amounts.line_ids % HOUR_STEP // LOCATIONS]).tolist()]


def _add_assets(rows: _Others, priced: PricedHour) -> None:
    for asset in priced.assets:
        facts = asset.run.facts
        location = facts.region, facts.availability_zone if asset.part == VOLUME else "", "", ""
        for time_share, amount in asset.shares:
            row_type = RowType.ALLOCATED if time_share.party else RowType.OVERHEAD
            row = rows[(row_type, asset.part, *(time_share.party or (None, None)), "", ""), location, 0]
            row[COLUMN[ASSET_PARTS[asset.part]]] += amount
            row[_ESTIMATED] += amount if (asset.estimated or facts.assumed) and not asset.from_bill else 0
            row[_BILLED] += amount if asset.from_bill else 0
            row[_UNPRICED] += time_share.seconds if asset.billed is None else 0
    for unknown in priced.unknown_volumes:
        line = LineKey(RowType.ALLOCATED, VOLUME, *unknown.party)
        rows[line, LocationKey(priced.region), 0][_UNPRICED] += unknown.seconds


def _elsewhere(priced: PricedHour) -> _Others:
    rows: _Others = defaultdict(lambda: [0] * len(COLUMNS))

    def pod_row(pod: Run[PodFacts], seconds: int, holds: Sequence[int], bought_as: str, is_priced: bool) -> list[int]:
        facts = pod.facts
        node = priced.fargate_nodes.get(facts.node_name)
        location = location_of(node) if node and node.region else LocationKey(facts.region or priced.region)
        row = rows[(RowType.ALLOCATED, "", facts.workload_id, facts.label_set_id, "", bought_as), location, pod.id or 0]
        row[_SECONDS] += seconds
        row[_UNPRICED] += 0 if is_priced else seconds
        row[_CPU] += holds[0] * seconds
        row[_MEMORY] += holds[1] * seconds // MIB
        return row

    for pod in priced.fargate:
        millicores, mib = pod.charge.size if pod.charge else (0, 0)
        row = pod_row(pod.pod, pod.billed_s, (millicores, mib * MIB), FARGATE, bool(pod.amounts))
        row[_ROUNDING] += pod.rounding
        row[_ESTIMATED] += pod.cost if pod.estimated else 0
        row[_BILLED] += pod.from_bill
        for component, amount in zip(("cpu", "memory", "storage"), pod.amounts, strict=False):
            row[COLUMN[component]] += amount
    for stray in priced.strays:
        pod_row(stray.pod, stray.seconds, stray.holds, "", is_priced=False)
    for fee in priced.fees:
        row = rows[LineKey(RowType.OVERHEAD, fee.name), LocationKey(priced.region), 0]
        row[COLUMN["fees"]] += fee.amount or 0
        row[_ESTIMATED] += (fee.amount or 0) if fee.estimated else 0
        row[_BILLED] += (fee.amount or 0) if fee.from_bill else 0
        row[_SECONDS] += fee.seconds
        row[_UNPRICED] += fee.seconds if fee.amount is None else 0
    for extra in priced.extras:
        row = rows[extra.line, LocationKey(priced.region), 0]
        for column in (extra.component, "billed" if extra.from_bill else "estimated"):
            row[COLUMN[column]] += extra.amount
            row[COLUMN[f"moved_{column}"]] += extra.moved
    _add_assets(rows, priced)
    return rows


def _with_gaps(sheet: Sheet, hours: Sequence[PricedHour], hour: Numbers) -> Sheet:
    """What was not observed is an estimate, whatever its price. `hour` has the place of each row's."""
    if not any(priced.unobserved for priced in hours):
        return sheet
    part, of = np.array([priced.unobserved.as_integer_ratio() for priced in hours])[hour].T

    def estimate(whole: Numbers, estimated: Numbers) -> Numbers:
        return np.asarray(estimated + (2 * (whole - estimated) * part + of) // (2 * of))

    own = estimate(sheet.column(*COMPONENTS), sheet.column("estimated"))
    with_idle = estimate(sheet.column(*COMPONENTS, *MOVED), sheet.column(*ESTIMATED))
    return sheet._replace(columns={**sheet.columns, "estimated": own, "moved_estimated": with_idle - own})


class NodeSheets:
    """What the nodes of some hours come to on several bases. Hours that differ only in the rest can share it."""

    def __init__(self, bases: Iterable[Sequence[PricedHour]]) -> None:
        self._numbering, held = RowNumbering(), None
        self._on_nodes: list[NodeRows | None] = []
        for hours in bases:
            nodes = [node for priced in hours for node in priced.nodes]
            if nodes and not (held and held.are(nodes)):
                hour = np.arange(len(hours)).repeat([len(priced.nodes) for priced in hours])
                held = HeldNodes(nodes, hour, self._numbering)
            self._on_nodes.append(held.priced(nodes) if held else None)

    def _rows(self, hours: Sequence[PricedHour], on_nodes: NodeRows | None) -> Rows:
        lines, locations, each = self._numbering.lines, self._numbering.locations, list(map(_elsewhere, hours))
        keys = [
            (place, lines[line], locations[at], pod, bool(line[2] and not line[1]))  # a workload's, and no asset
            for place, rows in enumerate(each)
            for line, at, pod in rows
        ]
        hour, of_line, of_location, pods, of_workloads = np.fromiter(keys, (np.int64, 5)).T
        values = chain.from_iterable([row for rows in each for row in rows.values()])
        table = np.fromiter(values, np.int64).reshape(-1, len(COLUMNS)).T
        others = Sheet(pods, {COLUMNS[used]: table[used] for used in np.flatnonzero(table.any(axis=1))})
        parts = [Sheet.summing(hour * HOUR_STEP + of_line * LOCATIONS + of_location, others.columns)]
        columns = {"id": pods, "hour": hour, "line": of_line, "location": of_location}
        columns |= _with_gaps(others, hours, hour).columns
        split = HourSplit({}, {}, {name: numbers[of_workloads > 0] for name, numbers in columns.items()})
        if on_nodes:
            parts.append(on_nodes.amounts)
            nodes = dict(on_nodes.table)
            for resource, found in on_nodes.pools.items():
                observed = _with_gaps(found, hours, found.line_ids)
                nodes |= {f"{name}/{resource}": pool for name, pool in observed.columns.items()}
            split = split._replace(nodes=nodes, beyond=on_nodes.beyond)
        amounts = sheets.add(parts).without_zeros()
        amounts = _with_gaps(amounts, hours, amounts.line_ids // HOUR_STEP)
        return Rows(
            len(hours), list(map(LineKey._make, lines)), list(map(LocationKey._make, locations)), amounts, split
        )

    def rows(self, bases: Iterable[Sequence[PricedHour]]) -> Iterator[Rows]:
        return map(self._rows, bases, self._on_nodes)


def rows_of(priced: PricedHour) -> Rows:
    return next(NodeSheets([[priced]]).rows([[priced]]))
