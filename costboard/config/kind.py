"""What a section of the file is made of. Each has a subclass of `Kind`, in `kinds`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from costboard.base.errors import UserError
from costboard.config.document import Document, Place
from costboard.teams.models import ownership

Entry = dict[str, Any]  # one item of a section, as the file has it
JsonSchema = dict[str, Any]
Row = TypeVar("Row")


def text(description: str, choices: Iterable[str] = ()) -> JsonSchema:
    """An editor takes a bare 2026 or `no` for something else than text, so the schema must allow that."""
    allowed = {"enum": list(map(str, choices))} if choices else {"type": ["string", "number", "boolean"]}
    return {"description": description, **allowed, "pattern": r"\S"}


def texts(description: str) -> JsonSchema:
    """One value, or a list."""
    scalars = ["string", "number", "boolean"]
    return {"description": description, "type": [*scalars, "array"], "items": {"type": scalars}}


def as_list(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]


def without_blanks(**fields: Any) -> Entry:
    return {name: value for name, value in fields.items() if value}


def suggestion(name: str, known: Iterable[str]) -> str:
    by_folded = {one.casefold(): one for one in known}
    return "".join(f" Did you mean {by_folded[one]}?" for one in get_close_matches(name.casefold(), by_folded, 1))


class Standing(Enum):
    SET_UP = auto()  # it is exported, and pruned if its section does not list it
    PERSONAL = auto()  # neither, unless the file has listed it before
    IMPLIED = auto()  # it is exported, but there is nothing to prune


class Stored(NamedTuple, Generic[Row]):
    id: str  # which stays through a change
    entry: Entry
    row: Row
    standing: Standing = Standing.SET_UP
    hints: Mapping[str, str] = {}  # stand for its secrets when a change is shown


class Item(NamedTuple, Generic[Row]):
    """An entry of the file, with the stored thing that it stands for, if there is one."""

    place: Place
    entry: Entry
    old: Stored[Row] | None


@dataclass
class Run:
    """One apply."""

    document: Document
    prune: bool
    secret: Callable[[str], str]  # the value of a variable, or empty
    on_server: bool  # false for a caller of the API, who may not name the server's files
    asked_by: int | None  # the id of a user, who may not lock themselves out
    teams: set[str]  # that the file declares, or that were known before
    marked: set[tuple[str, str]] = field(default_factory=set)  # the sections and ids of what it has listed before
    warnings: list[str] = field(default_factory=list)

    def check_team(self, team: str, field: str = "team") -> None:
        if team and (into := ownership().canonical(team)) != team:
            raise UserError(f"An alias merges {team} into {into}. Name that team.", field)
        self.check_spelling(team, field)

    def check_spelling(self, team: str, field: str = "team") -> None:
        if team and team not in self.teams:
            advice = suggestion(team, self.teams) or " If it is new, list it under `teams`."
            raise UserError(f"There is no team named {team!r:.80}.{advice}", field)


class Kind(Generic[Row]):
    section: ClassVar[str]
    description: ClassVar[str]
    fields: ClassVar[dict[str, JsonSchema]]
    required: ClassVar[tuple[str, ...]] = ()
    key: ClassVar[tuple[str, ...]]  # the fields that tell which thing is meant. Without any, the section is one entry
    repeats: ClassVar[bool] = False  # entries may share a key
    ordered: ClassVar[bool] = False
    moves_members: ClassVar[bool] = False  # it can make or empty a team, so it is applied first

    def stored(self) -> Iterable[Stored[Row]]:
        raise NotImplementedError

    def parse(self, given: Entry) -> Entry:
        """In the spelling that `stored` gives, so that equal means unchanged."""
        raise NotImplementedError

    def save(self, entry: Entry, old: Stored[Row] | None, run: Run) -> None:
        raise NotImplementedError

    def remove(self, old: Stored[Row]) -> None:
        raise NotImplementedError

    def why_passed_over(self, entry: Entry) -> str:
        """For an entry that stands for nothing stored. Empty if it is to be added."""
        return ""

    def is_current(self, item: Item[Row], run: Run) -> bool:
        return item.old is not None and item.old.entry == item.entry

    def store(self, items: Sequence[Item[Row]], unlisted: Sequence[Stored[Row]], run: Run) -> None:
        for old in unlisted if run.prune else ():
            with run.document.reading((self.section,)):
                self.remove(old)
        for item in items:
            with run.document.reading(item.place):
                if not self.is_current(item, run):
                    self.save(item.entry, item.old, run)

    def key_of(self, entry: Entry) -> tuple[str, ...]:
        return tuple(entry.get(name, "") for name in self.key)

    def title(self, entry: Entry) -> str:
        if len(self.key) == 1:
            return str(entry[self.key[0]])
        return ", ".join(f"{name} {entry[name]}" for name in self.key if name in entry)

    @property
    def schema(self) -> JsonSchema:
        one = {"type": "object", "properties": self.fields, "required": [*self.required], "additionalProperties": False}
        return {"description": self.description, **({"type": "array", "items": one} if self.key else one)}
