"""What a tool is, and what keeps its answer short. None of this loads the SDK."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from inspect import cleandoc
from typing import Annotated, Any, NamedTuple, TypedDict, get_type_hints

import msgspec

from costboard.api.bodies import check_json
from costboard.base.errors import UserError
from costboard.base.json_types import doc
from costboard.base.money import decimal_text, to_nano
from costboard.teams.access import Role, Viewer

Json = dict[str, Any]
USUAL_ROWS, MOST_ROWS = 15, 100


class Caller(NamedTuple):
    viewer: Viewer
    patient: bool = False  # there may be no worker, so what is due is worked out now, as commands do


class Limited(TypedDict, total=False):
    limit: Annotated[
        int, doc(f"Rows to list (default {USUAL_ROWS}). The rest are summed.", minimum=0, maximum=MOST_ROWS)
    ]


class Tool(NamedTuple):
    """The function's name and docstring are published, and the type of its `asked` is that of the arguments."""

    function: Callable[[Caller, Any], Json]
    title: str
    role: Role = Role.MEMBER

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return cleandoc(self.function.__doc__ or "")

    @property
    def _arguments(self) -> Any:
        return get_type_hints(self.function)["asked"]

    @property
    def schema(self) -> Json:
        [found] = msgspec.json.schema_components([self._arguments])[1].values()
        return {**found, "title": self.title, "additionalProperties": False}

    def call(self, caller: Caller, arguments: Mapping[str, object]) -> Json:
        """Some clients send null for what they leave out."""
        if caller.viewer.role < self.role:
            raise UserError(f"This token may not use {self.name}.")
        check_json(given := {name: value for name, value in arguments.items() if value is not None}, self._arguments)
        return self.function(caller, given)


def limit_of(asked: Mapping[str, Any]) -> int:
    if not 0 <= (limit := int(asked.get("limit", USUAL_ROWS))) <= MOST_ROWS:
        raise UserError(f"limit must be from 0 to {MOST_ROWS}. For other rows, add a filter.", "limit")
    return limit


def parameters(asked: Mapping[str, Any], *without: str) -> dict[str, list[str]]:
    """The arguments as the parse functions take them."""
    given = {name: value for name, value in asked.items() if name not in ("limit", *without)}
    return {name: value if isinstance(value, list) else [value] for name, value in given.items() if value != []}


def only(found: Mapping[str, Any], *names: str) -> Json:
    return {name: found[name] for name in names if name in found}


def unless_nothing(found: Mapping[str, Any], *names: str) -> Json:
    """Those of the fields that are neither zero nor empty."""
    return {name: found[name] for name in names if found.get(name) not in (None, "0", "", 0, [])}


def without_details(found: Mapping[str, Any], *more: str) -> Json:
    """`warnings` has the same as sentences."""
    return {name: value for name, value in found.items() if name not in ("warning_details", *more)}


def _sum(amounts: Iterable[str | None]) -> str | None:
    known = [to_nano(Decimal(amount)) for amount in amounts if amount is not None]
    return decimal_text(sum(known)) if known else None


def listed(name: str, rows: Sequence[Json], limit: int, *amounts: str) -> Json:
    """The first rows, and for the rest their number and the sum of each amount, as far as it is known."""
    found: Json = {name: rows[:limit]}
    if rest := rows[limit:]:
        sums = {amount: _sum(row.get(amount) for row in rest) for amount in amounts}
        unknown = sum(any(row.get(amount, "") is None for amount in amounts) for row in rest)
        found[f"other_{name}"] = {"count": len(rest), **sums, **({"left_out_of_a_sum": unknown} if unknown else {})}
    return found
