"""The entries of the audit log. They hold names and no links, so that they outlive what they are about."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from django.db import models

from costboard.audit import actors
from costboard.base.clock import now_s, parse_time
from costboard.base.json_types import Time, doc, one_of
from costboard.base.parameters import check_text, choice
from costboard.base.serializing import serialize

Values = dict[str, Any]
FILTERS = {
    "who": "a user, a token or a login name on the server, exactly as the log has it",
    "via": ", ".join(actors.Via),
    "kind": "such as budget or team rule",
    "name": "a part of the name of what was changed",
    "start": "a date or an RFC 3339 time",
    "end": "the same, and exclusive",
}


class Entry(models.Model):
    at_s = models.BigIntegerField(db_index=True)
    who = models.TextField()
    via = models.CharField(max_length=10)
    kind = models.TextField()
    name = models.TextField()
    before = models.JSONField(null=True)  # None for what was added. Of a change, only the values that differ
    after = models.JSONField(null=True)  # None for what was deleted

    @classmethod
    def of(cls, kind: str, name: str, before: Values | None, after: Values | None) -> "Entry":
        """By whoever acts now. Save it in the transaction of the change."""
        via, who = actors.current.get()
        return cls(at_s=now_s(), who=who(), via=via, kind=kind, name=name, before=before, after=after)

    @property
    def action(self) -> str:
        return "added" if self.before is None else "deleted" if self.after is None else "changed"

    @property
    def changes(self) -> list[tuple[str, str, str]]:
        """Each field with its value before and after, as people read them. An absent value is empty."""
        before, after = self.before or {}, self.after or {}
        return [
            (field.replace("_", " "), *(_text(side[field]) if field in side else "" for side in (before, after)))  # type: ignore[misc]
            for field in sorted(before | after)
        ]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{key}={_text(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    return "none" if value in (None, "") else str(value)


class AuditEntryJson(TypedDict):
    id: int
    at: Time
    who: Annotated[str, doc("A user, a token, a login name on the server, or Costboard itself.", "token 3 (ci)")]
    via: Annotated[str, one_of(actors.Via)]
    action: Annotated[str, one_of(("added", "changed", "deleted"))]
    kind: Annotated[str, doc("Of what was changed.", "budget")]
    name: str
    before: Annotated[Values | None, doc("Of a change, only the values that differ.", {"monthly": "2500"})]
    after: Annotated[Values | None, doc("A secret stands as `(hidden)`.", {"monthly": "3000"})]


def csv_row(entry: Entry) -> Values:
    """The values stay JSON, which a spreadsheet shows and a program can read."""
    sides = {"before": entry.before, "after": entry.after}
    texts = {name: side and json.dumps(side, ensure_ascii=False, sort_keys=True) for name, side in sides.items()}
    return {**serialize(AuditEntryJson, entry), **texts}


def entries(asked: Mapping[str, Any]) -> "models.QuerySet[Entry]":
    """The newest first, by those of `FILTERS` that are given."""
    found = Entry.objects.order_by("-id")
    if via := asked.get("via"):
        found = found.filter(via=choice("via", via, list(actors.Via)))
    for field, lookup in {"who": "who", "kind": "kind", "name": "name__icontains"}.items():
        if text := asked.get(field):
            check_text(text, field)
            found = found.filter(**{lookup: text})
    for field, lookup in {"start": "at_s__gte", "end": "at_s__lt"}.items():
        if text := asked.get(field):
            found = found.filter(**{lookup: parse_time(text, field)})
    return found
