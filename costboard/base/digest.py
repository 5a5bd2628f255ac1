"""Ids that follow from content, so that shared rows can be referred to before they are stored."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec


def content_id(*parts: object) -> int:
    """A positive 63-bit id. Stored rows depend on it: changing the recipe needs a migration."""
    encoded = msgspec.json.encode(parts, order="deterministic")
    return int.from_bytes(blake2b(encoded, digest_size=8).digest()) >> 1


def id_parts(record: Any, released: Sequence[str]) -> list[object]:
    """What a named tuple gives to `content_id`, such that the tuple can grow and its stored ids stay.

    `released` names the fields that it had when its ids were first stored, in their order then. Any other field counts
    only where it differs from its default.
    """
    if record._fields == released:
        return list(record)
    parts: list[object] = [getattr(record, name) for name in released]
    if len(record) > len(released):
        defaults = record._field_defaults
        others = ((name, value) for name, value in record._asdict().items() if name not in released)
        parts += sorted((name, value) for name, value in others if name not in defaults or value != defaults[name])
    return parts
