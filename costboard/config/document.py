"""The file as YAML. Every value is read as text, so `no`, `012`, dates and amounts stay as they were typed."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from clusters.kube.documents import check_yaml_limits
from costboard.base.errors import UserError, located
from costboard.base.files import check_size
from costboard.base.parameters import check_text

Place = tuple[str | int, ...]  # the keys and indexes that lead to a value
MAX_BYTES = 2**20  # as much as a ConfigMap holds
_MOST_VALUES = 100_000
_MOST_FAULTS = 20
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = ("tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map")


class Document:
    """`name` is for messages."""

    def __init__(self, name: str, data: bytes) -> None:
        check_size(name, len(data), MAX_BYTES)
        self.name = name
        self._lines: dict[Place, int] = {}
        try:
            self.text = data.decode("utf-8-sig")
            with located(name, "file"):
                check_yaml_limits(data)
            if not (root := yaml.compose(data, yaml.CBaseLoader)):
                raise UserError(f"{name} is empty. `costboard config export` prints one to start from.", "file")
            self.content: Any = self._value(root, (), root)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = ", ".join(filter(None, [error.context, error.problem]))
            advice = " Indent with spaces, not tabs." if re.search("^ *\t", self.text, re.MULTILINE) else ""
            raise UserError(f"{name}, line {line}: This is not valid YAML: {problem}.{advice}", "file") from None
        except (yaml.YAMLError, UnicodeError):
            raise UserError(f"{name} is not UTF-8 text.", "file") from None
        except RecursionError:
            raise UserError(f"{name} is nested too deeply, or has an alias inside itself.", "file") from None

    def _value(self, node: yaml.Node, place: Place, named_by: yaml.Node) -> Any:
        self._lines[place] = named_by.start_mark.line + 1
        if len(self._lines) > _MOST_VALUES:
            raise self.error([(place, f"The file has more than {_MOST_VALUES:,} values.")])
        if node.tag not in _PLAIN_TAGS:
            raise self.error([(place, "The file takes no YAML tags. Put a value that begins with ! in quotes.")])
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index), item) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        return None if node.value in _NULLS and not getattr(node, "style", None) else self._text(node, place)

    def _text(self, node: yaml.Node, place: Place) -> str:
        with self.reading(place):
            if not isinstance(node, yaml.ScalarNode):
                raise UserError("A key must be plain text. If this is a template, render it first.")
            check_text(node.value, "text")
        return str(node.value)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        found = {}
        for key_node, value in node.value:
            key = self._text(key_node, place)
            if key in found:
                first, self._lines[*place, key] = self._lines[*place, key], key_node.start_mark.line + 1
                raise self.error([((*place, key), f"{key!r:.60} was already given in line {first}.")])
            found[key] = self._value(value, (*place, key), key_node)
        return found

    def line(self, place: Place) -> int:
        """Of the value or, if the file lacks it, of what should hold it."""
        return self._lines.get(place) or self.line(place[:-1])

    def error(self, faults: Iterable[tuple[Place, str]]) -> UserError:
        by_line = sorted({(self.line(place), text) for place, text in faults})
        lines = [f"{self.name}, line {line}: {text}" for line, text in by_line[:_MOST_FAULTS]]
        return UserError("\n".join(lines), "file")

    @contextmanager
    def reading(self, place: Place) -> Iterator[None]:
        """Gives a `UserError` the line of its field."""
        try:
            yield
        except UserError as error:
            raise self.error([((*place, error.field or ""), str(error))]) from None


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Also quotes what only other readers of YAML take for a number or a boolean, such as 012345678901."""
        quoted = re.fullmatch(r"[-+.]?[0-9].*|[yYnN]", text) or not text.isprintable()
        return self.represent_scalar(self.DEFAULT_SCALAR_TAG, text, '"' if quoted else None)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


_Dumper.add_representer(str, _Dumper.represent_text)


def yaml_text(content: dict[str, Any]) -> str:
    """With an empty line between sections."""
    return "\n".join(
        yaml.dump({section: entries}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
        for section, entries in content.items()
    )
