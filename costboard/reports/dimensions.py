"""The ways to group and filter costs."""

from collections.abc import Iterable, Mapping, Sequence

from costboard.base.errors import UserError

LOCATION = ("region", "zone", "instance-type")
OF_RUNS = ("node", "pod", "container")
DETAILS = (*LOCATION, *OF_RUNS)  # finer than the ledger's lines
OF_NODES = ("node-group", "capacity-type", "account", *LOCATION, "node")  # which idle has too
DIMENSIONS = ("cluster", "namespace", "workload", "team", *OF_NODES, "pod", "container")
LABEL = "label:"
WORKLOAD_FIELDS = ("cluster", "namespace", "kind", "name")
FILTERS = (*WORKLOAD_FIELDS, "team", *OF_NODES, "pod", "container")
NOT_KEPT = "(not kept)"  # the value of a detail, for costs that were stored without it or whose runs are deleted
_FIELDS = {"workload": WORKLOAD_FIELDS, "node": ("cluster", "node"), "pod": ("cluster", "namespace", "pod")}

_MOST = 12

Filters = Mapping[str, Sequence[str]]  # a field and the values that it may have; "" stands for none


def parse_dimensions(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in DIMENSIONS and not (name.startswith(LABEL) and name != LABEL):
            raise UserError(f"{name!r} is not a dimension. Use {', '.join(DIMENSIONS)} or label:KEY.", "by")
    if len(names) > _MOST:
        raise UserError(f"Group by at most {_MOST} dimensions.", "by")
    return tuple(dict.fromkeys(names))


def fields_of(dimensions: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f for name in dimensions for f in _FIELDS.get(name, [name])))
