"""Dividing the ledger's stored amounts among nodes, pods and containers.

What each pod held, at its node's rates, says within a few nano-dollars what it cost. Those figures only serve as
weights by which the stored amounts are shared out, so that the pieces add up to the ledger exactly.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from costboard.ledger.calc.columns import COLUMNS, COMPONENTS, MOVED
from costboard.ledger.calc.hour_split import Floats, HourSplit, Table
from costboard.ledger.calc.sheets import LOCATIONS, Numbers
from costboard.ledger.calc.split import RESOURCES

NONE = -1
_MARKS = ("estimated", "billed")
_SPANS = 2**6  # more than are ever divided at once
_SECONDS = 2**22  # more than they last
MOST_SPANS = 31
_ROWS_IN_CACHE = 50_000  # a day of the largest cluster has millions, which take twice as long in one go


class Pieces(NamedTuple):
    """Amounts by span of time, line, location, node run, pod run and container."""

    keys: Mapping[str, Numbers]  # `span`, `line`, `location`, and once divided `node`, `pod` and `container`, or `NONE`
    columns: Mapping[str, Numbers]

    def only(self, chosen: Numbers) -> "Pieces":
        return Pieces(*({name: numbers[chosen] for name, numbers in part.items()} for part in self))


class Weights(NamedTuple):
    keys: Mapping[str, Numbers]  # as for `Pieces`, and whether it is for what a pod held `beyond` its requests
    columns: Table


class NodeRuns(NamedTuple):
    """In order of id."""

    ids: Numbers
    name: Numbers  # numbered
    start_s: Numbers
    end_s: Numbers
    group: Numbers  # its node group and capacity type, numbered


class PodRuns(NamedTuple):
    """In order of id."""

    ids: Numbers
    node_name: Numbers  # as the nodes' are numbered, or `NONE`
    start_s: Numbers
    end_s: Numbers
    cpu_millicores: Numbers
    memory_bytes: Numbers
    party: Numbers  # its workload and label set, numbered


class LineIds(NamedTuple):
    """What is not asked for is `NONE`."""

    allocated: tuple[Numbers, Numbers]  # ascending, each party times the number of groups plus a group; and their lines
    reserved: Numbers  # by group, like the next
    usable: Numbers

    def of_pods(self, party: Numbers, group: Numbers) -> Numbers:
        keys, lines = self.allocated
        return np.append(lines, NONE)[place_in(keys, party * len(self.usable) + group)]


def place_in(ascending: Numbers, wanted: Numbers | Floats) -> Numbers:
    """`NONE` for those that are not there."""
    places = ascending.searchsorted(wanted)
    return np.where(ascending.take(places, mode="clip") == wanted, places, NONE) if len(ascending) else places + NONE


def spread(first: Numbers, counts: Numbers) -> tuple[Numbers, Numbers]:
    """Each place as often as its count says, with the numbers from its `first` on."""
    places = np.arange(len(counts)).repeat(counts)
    return places, np.arange(len(places)) + (first - (counts.cumsum() - counts))[places]


def _merged(by: Numbers, keys: Mapping[str, Numbers], columns: Table) -> Weights:
    _, firsts, places = np.unique(by, return_index=True, return_inverse=True)
    sums = {name: np.bincount(places, column, len(firsts)) for name, column in columns.items()}
    return Weights({name: numbers[firsts] for name, numbers in keys.items()}, sums)


class Hours:
    """The splits of the hours within some spans of time, which begin at `spans_s` and end at `ends_s`."""

    def __init__(self, split: HourSplit, from_s: Numbers, spans_s: Numbers, ends_s: Numbers, nodes: NodeRuns) -> None:
        self._split, self._spans_s, self._ends_s, self._nodes = split, spans_s, ends_s, nodes
        self._span_of_hour = spans_s.searchsorted(from_s, "right") - 1
        table, hours = split.nodes, split.nodes["hour"].astype(int)
        self._node, self._span = place_in(nodes.ids, table["id"]), self._span_of_hour[hours]
        self._from_s = np.maximum(from_s[hours], np.append(nodes.start_s, 0)[self._node])
        self._location = np.full(len(nodes.ids) + 1, NONE)
        self._location[self._node] = table["location"]
        self._pools = {
            (name, r): table[f"{name}/{r}"]
            for name in (*COMPONENTS, *_MARKS)
            for r in RESOURCES
            if f"{name}/{r}" in table
        }

    def _rates(self) -> Iterator[tuple[str, str, Floats]]:
        """For each node-hour: what a resource-second that a pod holds adds to a column."""
        for (name, resource), pool in self._pools.items():
            held, whole = (self._split.nodes[f"{size}/{resource}"] for size in ("held", "whole"))
            yield name, resource, (rate := pool / np.maximum(whole, 1))
            yield f"moved_{name}", resource, rate * (whole - held) / np.maximum(held, 1)

    def _on_nodes(self, pods: PodRuns) -> tuple[Numbers, Numbers, Numbers, Numbers, Numbers]:
        """Each pod with each run of its node in each span, in that order, and when that began and ended."""
        nodes = self._nodes
        names = nodes.name[by_name := nodes.name.argsort(kind="stable")]
        first = names.searchsorted(pods.node_name)
        pod, node = spread(first, names.searchsorted(pods.node_name, "right") - first)
        node = by_name[node]
        from_s = np.maximum(pods.start_s[pod], nodes.start_s[node])
        to_s = np.minimum(pods.end_s[pod], nodes.end_s[node])
        first = self._ends_s.searchsorted(from_s, "right")
        pair, span = spread(first, np.where(to_s > from_s, self._spans_s.searchsorted(to_s) - first, 0))
        within = np.maximum(from_s[pair], self._spans_s[span]), np.minimum(to_s[pair], self._ends_s[span])
        return pod[pair], node[pair], span, *within

    def requested(self, pods: PodRuns, lines: LineIds) -> Weights:
        """With all node-hours end to end, a rate's sum over a pod's time is a difference of running sums."""
        pod, node, span, *times_s = self._on_nodes(pods)
        table = self._split.nodes
        starts = self._node * _SECONDS + self._from_s - self._spans_s[0]
        starts = np.append(-2 * _SECONDS, starts[order := starts.argsort()])
        lengths = np.append(0, table["seconds"][order])
        edges = []
        for at_s in times_s:
            row = starts.searchsorted(at := node * _SECONDS + at_s - self._spans_s[0], "right") - 1
            edges.append((row, np.minimum(at - starts[row], lengths[row])))

        def summed(rate: Floats) -> Floats:
            rate = np.append(0, rate[order])
            before = np.append(0, (rate * lengths).cumsum())
            (first, into_first), (last, into_last) = edges
            return np.asarray(before[last] - before[first] + rate[last] * into_last - rate[first] * into_first)

        holds = {"cpu": pods.cpu_millicores[pod], "memory": pods.memory_bytes[pod]}
        columns: dict[str, Floats] = {"seconds": (seconds := summed(np.ones(len(order))))}
        columns |= {"millicore_seconds": holds["cpu"] * seconds, "mib_seconds": holds["memory"] * seconds}
        columns["unpriced_seconds"] = summed(np.sign(table["unpriced_seconds"]))
        for name, resource, rate in self._rates():
            if resource in holds:
                columns[name] = columns.get(name, 0) + holds[resource] * summed(rate)
        line = lines.of_pods(pods.party[pod], self._nodes.group[node])
        keys = {"span": span, "line": line, "location": self._location[node], "node": node, "pod": pod}
        return Weights(keys, columns)

    def beyond(self, pods: PodRuns, requested: Weights) -> Weights:
        """For those of the pods, nodes and spans of `requested` that have any."""
        table, keys, rates = self._split.beyond, requested.keys, list(self._rates())

        def key(pod: Numbers, node: Numbers, span: Numbers) -> Numbers:
            return np.asarray(((pod + 1) * (len(self._nodes.ids) + 1) + node + 1) * _SPANS + span)

        ascending = key(keys["pod"], keys["node"], keys["span"])
        first_rows = self._split.nodes["hour"].searchsorted(np.arange(len(self._span_of_hour)))
        has_any = np.zeros(len(ascending) + 1, bool)  # the last is for what is not asked for
        sums: dict[str, Floats] = defaultdict(lambda: np.zeros(len(has_any)))
        for first in range(0, len(table["id"]), _ROWS_IN_CACHE):
            some = slice(first, first + _ROWS_IN_CACHE)
            row = first_rows[table["hour"][some].astype(int)] + table["node"][some].astype(int)
            pod = place_in(pods.ids, table["id"][some].astype(int))
            has_any[places := place_in(ascending, key(pod, self._node[row], self._span[row]))] = True
            np.add.at(sums["millicore_seconds"], places, table["held/cpu"][some])
            np.add.at(sums["mib_seconds"], places, table["held/memory"][some])
            for name, resource, rate in rates:
                np.add.at(sums[name], places, table[f"held/{resource}"][some] * rate[row])
        kept = np.flatnonzero(has_any[:-1])
        own = {name: numbers[kept] for name, numbers in keys.items()}
        return Weights(own | {"beyond": np.ones_like(kept)}, {name: numbers[kept] for name, numbers in sums.items()})

    def idle(self, line_ids: Numbers, is_usable: bool) -> Weights:
        table = self._split.nodes
        columns = {name: table[name] for name in ("seconds", "unpriced_seconds") if is_usable}
        for (name, resource), pool in self._pools.items():
            held, reserved, whole = (table[f"{size}/{resource}"] for size in ("held", "reserved", "whole"))
            own = pool * (whole - held - reserved if is_usable else reserved) / np.maximum(whole, 1)
            columns[name] = columns.get(name, 0) + own
            columns[f"moved_{name}"] = columns.get(f"moved_{name}", 0) - np.where(held, own, 0)
        line = np.append(line_ids[self._nodes.group], NONE)[self._node]
        keys = {"span": self._span, "line": line, "location": self._location[self._node], "node": self._node}
        return _merged(self._node * _SPANS + self._span, keys, columns)

    def elsewhere(self, pods: PodRuns) -> Weights:
        table = self._split.elsewhere
        keys = {name: table[name].astype(np.int64) for name in ("line", "location")}
        keys |= {"span": self._span_of_hour[table["hour"].astype(int)], "pod": place_in(pods.ids, table["id"])}
        _, cell = np.unique(_cell(keys), return_inverse=True)
        columns = {name: table[name] for name in COLUMNS if name in table}
        return _merged(cell * (len(pods.ids) + 1) + keys["pod"] + 1, keys, columns)


def _cell(keys: Mapping[str, Numbers]) -> Numbers:
    return (keys["line"] * LOCATIONS + keys["location"]) * _SPANS + keys["span"]


class _Apportioning:
    """`places` ascends, and says of each part which total it is of. Every total has a part."""

    def __init__(self, places: Numbers) -> None:
        self._places = places
        counts = np.bincount(places)
        self._last = counts.cumsum() - 1
        self._first = self._last - counts + 1
        self._evenly = (np.arange(len(places)) - self._first[places] + 1) / counts[places]

    def _running(self, weights: Floats) -> tuple[Floats, Floats]:
        """For each part: the sum of its total's weights up to it, and of them all."""
        running = weights.cumsum()
        running -= np.append(0, running)[self._first][self._places]
        return running, running[self._last][self._places]

    def __call__(self, totals: Numbers, weights: Floats) -> Numbers:
        """As `money.apportion` does. Where all of a total's weights are zero, its parts are equal.

        Weights of both signs, as of a node that the bill credits beside one that it charges, must be amounts. Each part
        then gets its own, and only what they leave of the total is apportioned.
        """
        running, whole = self._running(np.abs(weights))
        part = np.divide(running, whole, out=self._evenly.copy(), where=whole > 0)
        exact = totals[self._places] * part
        if weights.min(initial=0) < 0:
            credited, all_credited = self._running(np.minimum(weights, 0))
            exact += 2 * (credited - all_credited * part)
        due = np.rint(exact).astype(np.int64)
        given = np.append(0, due[:-1])
        given[self._first] = 0
        return np.asarray(due - given)


def _shared_out(columns: Mapping[str, Numbers], places: Numbers, weights: Table) -> dict[str, Numbers]:
    """`weights` must have every column. What is wholly estimated, or wholly billed, stays so to the last digit."""
    apportion = _Apportioning(places)
    marks = {prefix + mark: parts for mark in _MARKS for prefix, parts in (("", COMPONENTS), ("moved_", MOVED))}
    found = {name: apportion(totals, weights[name]) for name, totals in columns.items() if name not in marks}
    for name in marks.keys() & columns.keys():
        parts = [part for part in marks[name] if part in found]
        whole = sum((np.abs(weights[part]) for part in parts), np.zeros(len(places)))
        marked = np.divide(np.abs(weights[name]), whole, out=np.ones(len(places)), where=whole > 0).round(7)
        found[name] = apportion(columns[name], marked * sum(found[part] for part in parts))
    return found


def divided(cells: Pieces, each: Sequence[Weights]) -> Pieces:
    """`cells` have one row for each span, line and location. One that no weight is for stays whole."""
    ids = (unsorted := _cell(cells.keys))[order := unsorted.argsort()]
    places = np.concatenate([np.append(order, NONE)[place_in(ids, _cell(one.keys))] for one in each])
    whole = np.flatnonzero(np.bincount(places + 1, minlength=len(ids) + 1)[1:] == 0)
    places = np.append(places, whole)
    kept = places.argsort(kind="stable")[np.count_nonzero(places == NONE) :]
    sizes = [*(len(one.keys["span"]) for one in each), len(whole)]

    def gathered(tables: Sequence[Mapping[str, Numbers | Floats]], name: str, default: int) -> Numbers:
        parts = (t[name] if name in t else np.full(n, default) for t, n in zip([*tables, {}], sizes, strict=True))
        return np.concatenate(list(parts))[kept]

    keys = {name: numbers[places[kept]] for name, numbers in cells.keys.items()}
    for name, default in (("node", NONE), ("pod", NONE), ("beyond", 0)):
        keys[name] = gathered([one.keys for one in each], name, default)
    weights = {name: gathered([one.columns for one in each], name, 0).astype(float) for name in cells.columns}
    return Pieces(keys, _shared_out(cells.columns, places[kept], weights))


def among_containers(pieces: Pieces, first: Numbers, counts: Numbers, shares: Floats) -> tuple[Pieces, Numbers]:
    """Each piece goes to `counts` rows of `shares` from `first` on, which have a part of each of `RESOURCES`.

    Also returns each new piece's row. What follows no one resource, such as a root disk, follows their costs together.
    """
    places, rows = spread(first, counts)
    of = dict(zip(RESOURCES, shares[rows].T, strict=True))
    weights: dict[str, Floats] = {"millicore_seconds": of["cpu"], "mib_seconds": of["memory"]}
    weights |= dict.fromkeys(("seconds", "unpriced_seconds"), np.ones(len(rows)))
    known: Mapping[str, Numbers] = defaultdict(lambda: np.zeros_like(first), pieces.columns)
    for prefix in ("", "moved_"):
        costs = {prefix + resource: known[prefix + resource][places] * part for resource, part in of.items()}
        together = sum(costs.values(), np.zeros(len(rows)))
        weights |= {prefix + name: together for name in (*COMPONENTS, "rounding")} | costs
        weights |= {
            prefix + mark: sum(weights[prefix + name] for name in COMPONENTS if prefix + name in pieces.columns)
            + 0 * together
            for mark in _MARKS
        }
    keys = {name: numbers[places] for name, numbers in pieces.keys.items()}
    return Pieces(keys, _shared_out(pieces.columns, places, weights)), rows
