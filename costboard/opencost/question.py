"""A request for allocations, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from costboard.base.errors import UserError
from costboard.base.parameters import check_values, choice, refuse_unknown, yes_or_no
from costboard.opencost import filters, windows
from costboard.opencost.properties import Properties, Property
from costboard.opencost.usage import OF_REPLICAS
from costboard.reports.query import BASES, BY_NODE, SEPARATE, Query
from costboard.reports.window import Window
from costboard.statements.policy import stored_policy
from costboard.teams.access import Viewer

_PARAMETERS = ("window", "aggregate", "step", "accumulate", "includeIdle", "idle", "shareIdle", "basis", "filter")
# None of these changes an answer: idle is always worked out by node, and runs are kept to the second.
_IGNORED = ("idleByNode", "resolution", "metrics", "includeAggregatedMetadata")
_DEFAULT_AGGREGATE = "cluster,node,namespace,pod,container"
_MOST_GROUPS = 12
_OF_A_POD = ("workload", "node", *OF_REPLICAS)  # which give it its properties and its usage


class Question(NamedTuple):
    query: Query  # with the dimensions that the aggregate and the filter need
    aggregate: Sequence[Property]
    filter: filters.Filter
    steps: Sequence[Window]
    include_idle: bool


def _steps(window: Window, given: Mapping[str, str]) -> list[Window]:
    step, accumulate = (given.get(name, "").strip().lower() for name in ("step", "accumulate"))
    if accumulate in windows.CALENDAR_STEPS:
        return windows.steps(window, accumulate)
    is_whole = accumulate == "all" or yes_or_no("accumulate", accumulate)
    return [window] if is_whole else windows.steps(window, step)


def parse_question(parameters: Mapping[str, Sequence[str]], viewer: Viewer) -> Question:
    """Clients send parameters that they do not use as empty ones."""
    check_values(parameters, single=parameters)
    given = {name: value for name, [value] in parameters.items() if value.strip() and name not in _IGNORED}
    refuse_unknown(given, (*_PARAMETERS, *filters.OLDER_FILTERS))
    if "window" not in given:
        raise UserError("window is missing.", "window")
    share_idle = yes_or_no("shareIdle", given.get("shareIdle"))
    idle_parameter = "includeIdle" if "includeIdle" in given else "idle"  # the second is Kubecost's
    query = Query(
        windows.parse(given["window"]),
        viewer,
        by=(),
        basis=choice("basis", given.get("basis") or stored_policy().basis, BASES),
        idle=BY_NODE if share_idle else SEPARATE,
    )
    properties = Properties(query)
    names = list(filter(None, map(str.strip, given.get("aggregate", _DEFAULT_AGGREGATE).split(","))))
    if not 0 < len(names) <= _MOST_GROUPS:
        raise UserError(f"aggregate takes 1 to {_MOST_GROUPS} properties.", "aggregate")
    aggregate, chosen = [properties.named(name, "aggregate") for name in names], filters.parse(given, properties)
    needed = [*aggregate, *(comparison.subject for comparison in chosen.comparisons())]
    by = ["cluster", *(dimension for one in needed for dimension in one.dimensions)]
    by += _OF_A_POD if "pod" in by else ()
    return Question(
        replace(query, by=tuple(dict.fromkeys(by)), filters=chosen.of_report()),
        aggregate,
        chosen,
        _steps(query.window, given),
        yes_or_no(idle_parameter, given.get(idle_parameter)) or share_idle,
    )
