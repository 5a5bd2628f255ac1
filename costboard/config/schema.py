"""The file's JSON Schema, and what to say about a file that does not fit it."""

from collections.abc import Iterator
from typing import Any

from costboard.config.document import Document, Place
from costboard.config.kind import JsonSchema, suggestion
from costboard.config.kinds import KINDS

SCHEMA: JsonSchema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "Costboard's configuration",
    "type": "object",
    "properties": {kind.section: kind.schema for kind in KINDS},
    "additionalProperties": False,
}
_SHAPES = {"array": "a list, or [] for none", "object": "keys with their values"}


def _faults(error: Any) -> Iterator[tuple[Place, str]]:
    """The library's own messages quote values, among which may be a secret that was pasted in."""
    place, rule, value = tuple(error.absolute_path), error.validator_value, error.instance
    name = next((key for key in reversed(place) if isinstance(key, str)), "")
    subject = "The file" if not place else f"`{name}`" if place[-1] == name else f"An entry of `{name}`"
    if error.validator == "additionalProperties":
        known = error.schema["properties"]
        for key in value.keys() - known.keys():
            advice = suggestion(key, known) or f" Use {', '.join(known)}."
            yield (*place, key), f"{key!r:.40} is not a key here.{advice}"
    elif error.validator == "required":
        yield from ((place, f"This entry lacks `{key}`.") for key in rule if key not in value)
    elif error.validator == "enum":
        yield place, f"{subject} must be {' or '.join(rule)}."
    elif error.validator == "type" and (isinstance(rule, str) or value is not None):
        yield place, f"{subject} must be {_SHAPES[rule] if isinstance(rule, str) else 'plain text'}."
    else:
        yield place, f"{subject} has no value. Give it one, or leave it out."


def check(document: Document) -> None:
    from jsonschema import Draft202012Validator  # slow to load

    errors = Draft202012Validator(SCHEMA).iter_errors(document.content)
    if faults := [fault for error in errors for fault in _faults(error)]:
        raise document.error(faults)
