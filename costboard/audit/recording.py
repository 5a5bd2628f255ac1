"""Writing an entry for each row that changes in one of the audited tables.

It sits in Django's SQL compilers, through which `save`, `update`, `bulk_create` and cascades all pass. So no caller has
to remember it, and a change and its entries commit together. Raw SQL, such as that of `base.bulk`, is not seen.
"""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connection, transaction
from django.db.models import Model, Q, QuerySet
from django.db.models.sql import InsertQuery, Query, UpdateQuery

from costboard.audit import actors
from costboard.audit.models import Entry, Values
from costboard.audit.tables import FIELD_NAMES, TABLES, Table
from costboard.base import bulk
from costboard.base.clock import month_text, rfc3339_or_none
from costboard.base.money import decimal_text

HIDDEN = "(hidden)"
_WRITERS = ("SQLInsertCompiler", "SQLUpdateCompiler", "SQLDeleteCompiler")
_UNIT_OR_LINK = re.compile(r"(_s|_nano|__.*)$")
_PPM_IN_A_PERCENT = 10_000


def _readable(table: Table, column: str, value: Any) -> Any:
    if value in (None, ""):
        return None
    if column in table.secret.split():
        return HIDDEN
    if column.endswith("_s"):
        return month_text(value) if column == "month_s" else rfc3339_or_none(value)
    if column.endswith("nano"):
        return decimal_text(value)
    return str(Decimal(value) / _PPM_IN_A_PERCENT) if column.endswith("ppm") else value


def _entry(table: Table, before: Values, after: Values) -> Entry:
    """One of the rows is empty if the other was added or deleted."""
    row = {column: _readable(table, column, value) for column, value in (after or before).items()}
    told = [c for c in row if c != "pk" and (before[c] != after[c] if before and after else row[c] is not None)]

    def values(side: Values) -> Values | None:
        fields = {FIELD_NAMES.get(c, _UNIT_OR_LINK.sub("", c)): _readable(table, c, side.get(c)) for c in told}
        return fields if side else None

    name = table.name.format_map({column: value or "" for column, value in row.items()})
    return Entry.of(table.kind, name.strip(), values(before), values(after))


def _at_stake(query: Any) -> QuerySet[Any]:
    """The stored rows that the statement may change."""
    rows: QuerySet[Any] = query.model._base_manager.all()
    if not hasattr(query, "on_conflict"):  # an update or a deletion
        return rows.filter(pk__in=QuerySet(query.model, query.chain(Query)).values("pk"))
    if not query.on_conflict:
        return rows.none()
    keys = query.unique_fields or [field for field in query.fields if field.is_relation and not field.null]
    return rows.filter(*(Q((f"{key.attname}__in", [getattr(new, key.attname) for new in query.objs])) for key in keys))


@transaction.atomic(savepoint=False)
def _record(query: Any, table: Table, columns: Sequence[str], write: Callable[[], Any]) -> Any:
    locked = _at_stake(query).select_for_update(of=("self",), no_key=True)
    before = {row["pk"]: row for row in locked.values("pk", *columns)}
    result, keys = write(), set(before)
    if isinstance(query, InsertQuery):
        keys.update(new.pk for new in query.objs if new.pk is not None)
        keys.update(pk for pk, *_ in result)
        keys.update(_at_stake(query).values_list("pk", flat=True))
    after = {row["pk"]: row for row in bulk.among(query.model._base_manager.values("pk", *columns), "pk", keys)}
    pairs = ((before.get(pk, {}), after.get(pk, {})) for pk in sorted(keys))
    Entry.objects.bulk_create([_entry(table, old, new) for old, new in pairs if old != new])
    return result


@cache
def _tables() -> dict[type[Model], Table]:
    """By class, which leaves out the models that migrations make."""
    return {apps.get_model(label): table for label, table in TABLES.items()}


def _followed(query: Any, table: Table) -> list[str]:
    """The table's columns for whoever acts now, or none if the statement sets none of them."""
    by_hand = "" if actors.current.get().via == actors.Via.WORKER else table.by_hand
    columns = f"{table.columns} {table.secret} {by_hand}".split()
    own = {column.partition("__")[0] for column in columns}
    is_bookkeeping = isinstance(query, UpdateQuery) and own.isdisjoint(field.name for field, *_ in query.values)  # type: ignore[attr-defined]
    return [] if is_bookkeeping else columns


@cache
def _recording(compiler: Any) -> type:
    class Recording(compiler):  # type: ignore[misc]
        def execute_sql(self, *arguments: Any, **options: Any) -> Any:
            write = partial(super().execute_sql, *arguments, **options)
            table = _tables().get(self.query.model._meta.concrete_model)
            if table and self.using == DEFAULT_DB_ALIAS and (columns := _followed(self.query, table)):
                return _record(self.query, table, columns, write)
            return write()

    return Recording


def install() -> None:
    """On the engine's class, since a thread's first statement finds its compiler before there is a connection."""
    operations: Any = type(connection.ops)
    plain = operations.compiler
    operations.compiler = lambda self, name: _recording(plain(self, name)) if name in _WRITERS else plain(self, name)
