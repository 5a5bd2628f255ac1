"""What OpenCost groups and filters by, in terms of a report's fields."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from costboard.base.errors import UserError
from costboard.reports.dimensions import LABEL
from costboard.reports.grouping import Grouping
from costboard.reports.query import Query
from costboard.teams.ownership import Labelled

UNALLOCATED = "__unallocated__"
Fields = Mapping[str, Any]  # of a report's row
_SAME_NAMES = ("cluster", "node", "namespace", "pod", "container", "team")
_KINDS = {
    "deployment": ("deployment",),
    "statefulset": ("statefulset",),
    "daemonset": ("daemonset",),
    "job": ("job", "cronjob"),
}
_LABEL_ALIASES = {"department": "department", "environment": "env", "owner": "owner", "product": "app"}
_NOT_KEPT = {
    "service": "which Services select a pod",
    "services": "which Services select a pod",
    "annotation": "annotations",
    "providerid": "costs by provider id",
}


class Property(NamedTuple):
    name: str
    dimensions: tuple[str, ...]  # that a report needs for it
    value: Callable[[Fields], str | None]


@lru_cache(maxsize=4096)
def label_name(key: str) -> str:
    """As Prometheus writes a label's key."""
    return re.sub(r"[^A-Za-z0-9_]", "_", key)


def labels_json(labels: Labelled) -> dict[str, str]:
    return {label_name(key): value for part in reversed(labels) for key, value in part.items() if value}


def _first(dimensions: Iterable[str], fields: Fields) -> str | None:
    return next(filter(None, map(fields.get, dimensions)), None)


def controller_kind(fields: Fields) -> str | None:
    """A pod that nothing owns is a workload, but has no controller."""
    return None if (kind := fields.get("kind")) in (None, "Pod") else str(kind).lower()


def controller_name(fields: Fields) -> str | None:
    return controller_kind(fields) and fields.get("name")


def _controller(fields: Fields) -> str | None:
    return (kind := controller_kind(fields)) and f"{kind}:{fields['name']}"


def _name_if(kinds: tuple[str, ...], fields: Fields) -> str | None:
    return fields["name"] if controller_kind(fields) in kinds else None


_PROPERTIES = {
    one.name.lower(): one
    for one in (
        *(Property(name, (name,), partial(_first, [name])) for name in _SAME_NAMES),
        Property("controller", ("kind", "name"), _controller),
        Property("controllerKind", ("kind",), controller_kind),
        Property("controllerName", ("kind", "name"), controller_name),
        *(Property(name, ("kind", "name"), partial(_name_if, kinds)) for name, kinds in _KINDS.items()),
    )
}


class Properties:
    """Those of one question. A label may be named as in Kubernetes or as in Prometheus, so its keys are looked up."""

    def __init__(self, query: Query) -> None:
        self._query = query

    @cached_property
    def _label_keys(self) -> set[str]:
        label_sets = {line.label_set_id: line.labels for line in Grouping(self._query).shown_lines()}
        return {key for labels in label_sets.values() for part in labels or () for key in part}

    def _label(self, key: str) -> Property:
        alike = sorted(one for one in self._label_keys if one != key and label_name(one) == label_name(key))
        dimensions = tuple(LABEL + one for one in (key, *alike))
        return Property(LABEL + label_name(key), dimensions, partial(_first, dimensions))

    def present_names(self, subject: Property, values: Sequence[str]) -> Sequence[str]:
        """A team that was merged is found under the name of the other."""
        if subject.name != "team":
            return values
        return [value if value in ("", UNALLOCATED) else self._query.rules.canonical(value) for value in values]

    def named(self, name: str, parameter: str) -> Property:
        word, _, key = name.partition(":")
        word = word.lower()
        if word == "label" and key:
            return self._label(key)
        if word in _NOT_KEPT:
            message = f"{parameter}: {name[:100]!r} cannot be answered. Costboard does not keep {_NOT_KEPT[word]}."
            raise UserError(message, parameter)
        if word in _LABEL_ALIASES and not key:
            return self._label(_LABEL_ALIASES[word])
        if word in _PROPERTIES and not key:
            return _PROPERTIES[word]
        known = ", ".join([*(one.name for one in _PROPERTIES.values()), *_LABEL_ALIASES])
        raise UserError(f"{parameter}: {name[:100]!r} is not a property. Use {known} or a label.", parameter)
