"""Reading Kubernetes objects from files as people save them: JSON or YAML, lists or streams."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml

from costboard.base.errors import UserError

MAX_BYTES = 8 * 2**30  # `kubectl get pods -o json` writes about 2.5 GB for 150,000 pods
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000

_TABLE = re.compile(r"\s*(NAMESPACE\s+)?NAME(\s|$)|\s*Name:\s{2,}|\s*No resources found")
_FORMATS = "Save it with `kubectl get ... -o json` or `-o yaml`."
_BETWEEN_DOCUMENTS = re.compile(r"(\s|---|\ufeff)*")
_HELM_ACTION = re.compile(rb"^ *+(- )?([\w./-]++: ++[^\s\"'{]*+)?\{\{", re.MULTILINE)
Decoded = TypeVar("Decoded")


class Document(NamedTuple):
    """One Kubernetes object, and where in which file it stands."""

    kind: str
    body: dict[str, Any]
    place: str
    group: str = ""  # of the API, if the file tells it

    def decode(self, shape: type[Decoded]) -> Decoded:
        try:
            decoded = msgspec.convert(self.body, shape)
            if b"\\u0000" not in msgspec.json.encode(decoded):  # no database stores it
                return decoded
        except UnicodeEncodeError:
            pass
        except msgspec.ValidationError as error:
            cut = " Is the file cut short?" if "missing required field" in str(error) else ""
            raise UserError(f"{self.place}: not a valid {self.kind}: {error}.{cut}") from None
        raise UserError(f"{self.place}: it holds a NUL or a broken character.")


def _slim(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Kubernetes reads null as absent, or as zero in a quantity. Two bulky lists are never needed."""
    return {
        key: value
        for key, value in mapping.items()
        if (value is not None or key in ("cpu", "memory"))
        and not (key in ("env", "managedFields") and isinstance(value, list))
    }


class _Loader(yaml.CSafeLoader):
    """Reads bare values as kubectl does: `0o10` is a number, while `1:30`, dates and `=` are text."""

    def construct_number(self, node: yaml.ScalarNode) -> object:
        if ":" in node.value:
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)

    def construct_slim_map(self, node: yaml.MappingNode) -> object:
        return _slim(self.construct_mapping(node, deep=True))


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"0o[0-7]+$"), ["0"])
for _tag, _constructor in {
    "int": _Loader.construct_number,
    "float": _Loader.construct_number,
    "timestamp": _Loader.construct_scalar,
    "value": _Loader.construct_scalar,
    "map": _Loader.construct_slim_map,
}.items():
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _constructor)  # type: ignore[arg-type]


def check_yaml_limits(data: bytes) -> None:
    """Walk the events before anything is built: deep nesting would crash libyaml, and aliases can explode."""
    values = aliased = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if len(opened) > MAX_DEPTH:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            if aliased > MAX_ALIASED_VALUES:
                raise UserError(f"its YAML aliases expand to more than {MAX_ALIASED_VALUES:,} values.")


def _yaml(data: bytes) -> list[Any]:
    try:
        check_yaml_limits(data)
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        if _HELM_ACTION.search(data):
            raise UserError("this is a template, with `{{` in it. Render it first, as `helm template` does.") from None
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cut = " Is the file cut short?" if re.search("end of stream|expected ':'", str(error.problem)) else ""
        raise UserError(f"{line}not valid YAML: {error.problem}.{cut}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"not JSON or YAML text ({str(error).splitlines()[0]}). {_FORMATS}") from None


def _json_stream(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(object_hook=_slim), 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            cut = error.msg.startswith("Unterminated") or "}" not in text[error.pos :]
            cause = "the JSON is cut short (truncated). Save it again" if cut else f"not valid JSON: {error.msg}"
            raise UserError(f"line {error.lineno}: {cause}.") from None
        yield value


def _values(data: bytes) -> list[Any]:
    try:
        return [json.loads(data, object_hook=_slim)]
    except json.JSONDecodeError as error:
        text = error.doc
    except ValueError:
        packed = "A file that gzip has packed needs a name that ends in .gz."
        raise UserError(f"not JSON or YAML text, or cut short. {_FORMATS} {packed}") from None
    if _TABLE.match(text):
        raise UserError(f"this is kubectl's table or `describe` output, which leaves out too much. {_FORMATS}")
    return list(_json_stream(text)) if re.match(r'\s*(\[\s*)?\{\s*("|$)', text) else _yaml(data)


def _objects(value: Any, place: str, list_kind: str = "") -> Iterator[Document]:
    if isinstance(value, list):  # such as the output of `jq .items`
        value = {"kind": "List", "items": value}
    if not isinstance(value, dict):
        raise UserError(f"{place}: not a Kubernetes object. {_FORMATS}")
    kind = str(value.get("kind") or list_kind)
    group = str(value.get("apiVersion", "")).rpartition("/")[0]
    if kind.endswith("List") and isinstance(items := value.get("items", []), list):
        if isinstance(metadata := value.get("metadata"), dict) and metadata.get("continue"):
            raise UserError(f"{place}: this is only one page of a longer list. {_FORMATS}")
        yield Document(kind, {}, place, group)  # even an empty PodList says that there are no pods
        for number, item in enumerate(items, 1):
            yield from _objects(item, f"{place}, item {number}", kind.removesuffix("List"))
    elif "items" in value and "List".startswith(kind):  # kubectl writes a list's kind after its items
        raise UserError(f"{place}: the list is cut short (truncated) before its `kind`. Save it again.")
    elif not kind:
        raise UserError(f"{place}: not a Kubernetes object, since it has no `kind`. {_FORMATS}")
    else:
        yield Document(kind, value, place, group)


def read(name: str, data: bytes) -> Iterator[Document]:
    """Every object in a file, with lists opened up. A list itself comes first, without a body."""
    try:
        values = [(number, value) for number, value in enumerate(_values(data), 1) if value is not None]
    except RecursionError:
        raise UserError(f"{name}: it is nested more than {MAX_DEPTH} levels deep.") from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    if not values:
        raise UserError(f"{name}: the file is empty. {_FORMATS}")
    for number, value in values:
        yield from _objects(value, name if len(values) == 1 else f"{name}, document {number}")
