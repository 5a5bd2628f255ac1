"""Reading and writing many rows at once. Raw SQL is about ten times as fast as model instances."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from django.db import connection, models

MOST_IN_A_QUERY = 10_000  # values; SQLite takes 32,766
_STAND_IN = 2**31 - 100  # a number that no query has of its own, and that fits any column


def _names(*names: str) -> list[str]:
    return [connection.ops.quote_name(name) for name in names]


def _for_each(sql: str, rows: Iterable[Sequence[Any]]) -> None:
    if listed := list(rows):  # most of a quiet cluster's writes have no rows, and would still cost a round trip
        with connection.cursor() as cursor:
            cursor.executemany(sql, listed)


def written_once(query: Callable[..., models.QuerySet[Any, Any]]) -> Callable[..., tuple[str, list[Any]]]:
    """The SQL and the parameters of a query that is often asked, with only some whole numbers changed.

    Writing it takes ten times as long as running it. `query` must use its arguments as they are.
    """

    @cache
    def written(stand_ins: range) -> tuple[str, Sequence[Any]]:
        return query(*stand_ins).query.sql_with_params()

    def statement(*numbers: int) -> tuple[str, list[Any]]:
        sql, parameters = written(stand_ins := range(_STAND_IN, _STAND_IN + len(numbers)))
        given = dict(zip(stand_ins, numbers, strict=True))
        return sql, [given.get(one, one) for one in parameters]

    return statement


def prepared(query: Callable[..., models.QuerySet[Any, Any]]) -> Callable[..., list[Any]]:
    """The rows of a query that is `written_once`."""
    statement = written_once(query)

    def rows(*numbers: int) -> list[Any]:
        with connection.cursor() as cursor:
            cursor.execute(*statement(*numbers))
            return list(cursor.fetchall())

    return rows


def among(query: models.QuerySet[Any, Any], field: str, values: Iterable[Any]) -> Iterator[Any]:
    """The rows whose field has one of the values, however many those are."""
    wanted = list(values)
    for start in range(0, len(wanted), MOST_IN_A_QUERY):
        yield from query.filter(**{f"{field}__in": wanted[start : start + MOST_IN_A_QUERY]})


def insert(
    model: type[models.Model],
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    replace: Sequence[str] | None = None,
    key: Sequence[str] = (),
) -> None:
    """Insert rows whose values are ready for the database.

    With `replace`, a row that is already stored is no error: those columns are overwritten (none, if it
    is empty). The unique `key` that tells so is, by default, all the other columns.
    """
    table, *quoted = _names(model._meta.db_table, *columns)
    sql = f"INSERT INTO {table} ({', '.join(quoted)}) VALUES ({', '.join(['%s'] * len(quoted))})"
    if replace:
        unique = ", ".join(_names(*(key or [name for name in columns if name not in replace])))
        sql += f" ON CONFLICT ({unique}) DO UPDATE SET " + ", ".join(f"{n} = excluded.{n}" for n in _names(*replace))
    elif replace is not None:
        sql += " ON CONFLICT DO NOTHING"
    _for_each(sql, rows)


def update(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Set `columns` from each row, whose last value is the id."""
    table, *quoted = _names(model._meta.db_table, *columns)
    _for_each(f"UPDATE {table} SET {' = %s, '.join(quoted)} = %s WHERE id = %s", rows)


def delete(model: type[models.Model], key: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table, *quoted = _names(model._meta.db_table, *key)
    _for_each(f"DELETE FROM {table} WHERE {' = %s AND '.join(quoted)} = %s", rows)
