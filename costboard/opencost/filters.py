"""OpenCost's filter language, and the older parameters such as `filterNamespaces`."""

import operator
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

from costboard.base.errors import UserError
from costboard.opencost.properties import UNALLOCATED, Fields, Properties, Property
from costboard.reports.dimensions import FILTERS, LABEL

OLDER_FILTERS = {
    "filterClusters": "cluster",
    "filterNodes": "node",
    "filterNamespaces": "namespace",
    "filterControllerKinds": "controllerKind",
    "filterControllers": "controllerName",
    "filterPods": "pod",
    "filterContainers": "container",
    "filterTeams": "team",
    "filterLabels": "label",
}
_EQUALS, _STARTS_WITH, _AND, _OR = ":", "<~:", "+", "|"
_OPERATORS: dict[str, Callable[[str, str], bool]] = {
    _EQUALS: operator.eq,
    "~:": operator.contains,
    _STARTS_WITH: str.startswith,
    "~>:": str.endswith,
}
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<mark>[()+|])
        | (?P<field>\w+) (?:\[(?P<key>[^\]]+)\])? \s* (?P<negated>!?) (?P<operator>:|~:|<~:|~>:)
          \s* (?P<values>"[^"]*"(?:\s*,\s*"[^"]*")*)
    )""",
    re.VERBOSE,
)
_OF_REPORT = set(FILTERS) - {"container"}  # usage needs a pod's whole time, which its containers divide
_DEEPEST = 10
_MOST_COMPARISONS = 100


class Comparison(NamedTuple):
    subject: Property
    operator: str
    values: Sequence[str]
    negated: bool = False

    def passes(self, fields: Fields) -> bool:
        value, test = self.subject.value(fields), _OPERATORS[self.operator]
        found = UNALLOCATED in self.values if value is None else any(test(value, one) for one in self.values)
        return found != self.negated

    def comparisons(self) -> Iterator["Comparison"]:
        yield self


class Filter(NamedTuple):
    terms: Sequence["Filter | Comparison"]
    joint: str = _AND

    def passes(self, fields: Fields) -> bool:
        return (all if self.joint == _AND else any)(term.passes(fields) for term in self.terms)

    def comparisons(self) -> Iterator[Comparison]:
        for term in self.terms:
            yield from term.comparisons()

    def of_report(self) -> dict[str, list[str]]:
        """The part that a report can apply by itself, which spares it working out the other rows."""
        found: dict[str, list[str]] = {}
        for term in self.terms if self.joint == _AND or len(self.terms) == 1 else ():
            if isinstance(term, Filter):
                found |= term.of_report()
            elif term.subject.name in _OF_REPORT and term.operator == _EQUALS and not term.negated:
                found[term.subject.name] = ["" if value == UNALLOCATED else value for value in term.values]
        return found


def _refuse(problem: str) -> NoReturn:
    raise UserError(f'filter: {problem}. Write one like namespace:"shop","web"+label[app]!:"api".', "filter")


def _compared(
    properties: Properties, subject: Property, how: str, values: Sequence[str], negated: bool = False
) -> Comparison:
    if subject.name in ("controller", "controllerKind"):
        values = [value.lower() for value in values]
    return Comparison(subject, how, properties.present_names(subject, values) if how == _EQUALS else values, negated)


def _comparison(token: re.Match[str], properties: Properties) -> Comparison:
    subject = properties.named(":".join(filter(None, token.group("field", "key"))), "filter")
    values = re.findall(r'"([^"]*)"', token["values"])
    return _compared(properties, subject, token["operator"], values, bool(token["negated"]))


def _tokens(text: str, properties: Properties) -> Iterator[str | Comparison]:
    at = 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            _refuse(f"{text[at : at + 40]!r} cannot be read")
        yield token["mark"] or _comparison(token, properties)
        at = token.end()


def _group(tokens: deque[str | Comparison], depth: int = 0) -> Filter:
    """Up to a closing bracket. Terms with nothing between them had a `+` there, which a URL reads as a space."""
    terms: list[Filter | Comparison] = []
    joints = set()
    while True:
        token = tokens.popleft() if tokens else None
        if isinstance(token, Comparison):
            terms.append(token)
        elif token == "(" and depth < _DEEPEST:
            terms.append(_group(tokens, depth + 1))
            if not tokens:
                _refuse("a bracket is not closed")
            tokens.popleft()
        else:
            _refuse("a comparison is missing")
        if not tokens or tokens[0] == ")":
            break
        joints.add(str(tokens.popleft()) if tokens[0] in (_AND, _OR) else _AND)
    if len(joints) > 1:
        _refuse("+ and | need brackets to say which comes first")
    return Filter(terms, *joints)


def _older(parameter: str, text: str, properties: Properties) -> Filter:
    """Any of the values may match. One that ends in `*` is a prefix."""
    by_subject: dict[tuple[str, str], list[str]] = {}
    for value in filter(None, map(str.strip, text.split(","))):
        name = OLDER_FILTERS[parameter]
        if name == "label":
            key, _, value = value.partition(":")
            if not (key and value):
                raise UserError(f"{parameter}: write each label as KEY:VALUE.", parameter)
            name = LABEL + key
        elif name == "controllerName" and ":" in value:
            name = "controller"
        by_subject.setdefault((name, _STARTS_WITH if value.endswith("*") else _EQUALS), []).append(value.rstrip("*"))
    terms = [
        _compared(properties, properties.named(name, parameter), how, values)
        for (name, how), values in by_subject.items()
    ]
    return Filter(terms, _OR if terms else _AND)


def parse(parameters: Mapping[str, str], properties: Properties) -> Filter:
    terms = [_older(name, parameters[name], properties) for name in OLDER_FILTERS if name in parameters]
    if tokens := deque(_tokens(parameters.get("filter", "").strip(), properties)):
        terms.append(_group(tokens))
        if tokens:
            _refuse("a bracket is not opened")
    if len(list((found := Filter(terms)).comparisons())) > _MOST_COMPARISONS:
        _refuse(f"it has over {_MOST_COMPARISONS} comparisons")
    return found
