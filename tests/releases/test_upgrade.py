"""What users stored with a release opens whole, and gives the answers that it gave then.

The files in `1/` were written by commit 2f84970: two made-up clusters with a little of everything.
"""

import gzip
import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.support.needs import ROOT
from tests.support.programs import Costboard

RELEASE = Path(__file__).parent / "1"
ANSWERS = json.loads(gzip.decompress((RELEASE / "answers.json.gz").read_bytes()))
WORDING = {"warnings", "note", "sentence", "method", "title", "summary", "detail", "why", "caution", "cautions"}
TO_THE_RELEASED_TABLES = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
executor = MigrationExecutor(connection)
executor.migrate(list(dict(sorted({applied!r})).items()))  # the last of each app
"""


def unpack(name, to):
    to.parent.mkdir(exist_ok=True)
    to.write_bytes(gzip.decompress((RELEASE / f"{name}.gz").read_bytes()))
    return to


def differences(then, now, place=""):
    """Fields may be added, and sentences reworded."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then:
            if name not in now:
                yield f"{place}.{name} is gone"
            elif name not in WORDING:
                yield from differences(then[name], now[name], f"{place}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for number, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place}[{number}]")
    elif then != now:
        yield f"{place} was {then!r}, and is {now!r}"


def assert_same_answers(costboard, *options):
    asking = Costboard(costboard.data_dir, (sys.executable, str(Path(__file__).parent / "asking.py")))
    asking.env = {**costboard.env, "DJANGO_SETTINGS_MODULE": "costboard.settings", "PYTHONPATH": str(ROOT)}
    found = json.loads(asking(*options, stdin=json.dumps(list(ANSWERS)).encode()).out)
    assert list(differences(ANSWERS, found["answers"])) == []
    for address, answer in found["answers"].items():
        if "--rebuild" in options and "/costs/" in address:  # no two of its snapshots were within five minutes
            assert answer["estimated"] == answer["total"]
    assert found["access"] == {
        "reader": ["checkout", "data-eng", "storefront"],
        "storefront": ["storefront"],
        "member": ["storefront"],
        "uploads": 403,
        "revoked": 401,
    }


def load_into_postgres(costboard, sqlite_path):
    """As the release would have left it: its own tables, with the same rows."""
    with closing(sqlite3.connect(sqlite_path)) as source:
        applied = set(source.execute("SELECT app, name FROM django_migrations"))
        costboard("shell", "--no-imports", "-c", TO_THE_RELEASED_TABLES.format(applied=applied))
        tables = {name for (name,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        tables -= {"django_migrations", "sqlite_sequence"}
        with psycopg.connect(costboard.env["DATABASE_URL"], options="-c timezone=UTC") as target:
            target.execute(f"TRUNCATE {', '.join(tables)}")  # migrations put in a few rows
            for table in tables:
                rows = source.execute(f"SELECT * FROM {table}")
                columns = [column[0] for column in rows.description]
                quoted = ", ".join(f'"{column}"' for column in columns)
                with target.cursor().copy(f"COPY {table} ({quoted}) FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
                if "id" in columns:
                    target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")


def schema(costboard):
    """Each table's columns, in any order, and its indexes and foreign keys."""
    costboard("cluster", "list")
    with closing(sqlite3.connect(costboard.data_dir / "costboard.sqlite3")) as database:
        each = "FROM sqlite_master AS t, pragma_{}(t.name) AS p WHERE t.type = 'table'"
        columns = "(SELECT group_concat(name) FROM pragma_index_info(p.name))"
        queries = (
            'SELECT t.name, p.name, p.type, p."notnull", p.dflt_value ' + each.format("table_info"),
            f'SELECT t.name, {columns}, p."unique", p.partial ' + each.format("index_list"),
            'SELECT t.name, p."from", p."table" ' + each.format("foreign_key_list"),
            "SELECT app, name FROM django_migrations",
        )
        return [set(database.execute(query)) for query in queries]


@pytest.mark.slow
def test_a_data_folder_opens_in_place_and_is_built_again_to_the_same_figures(tmp_path):
    costboard = Costboard(tmp_path / "data")
    unpack("costboard.sqlite3", costboard.data_dir / "costboard.sqlite3")
    assert schema(costboard) == schema(Costboard(tmp_path / "new"))  # which goes through no migration
    assert_same_answers(costboard)
    if os.environ.get("TEST_THOROUGH"):  # it takes half a minute
        assert_same_answers(costboard, "--rebuild")


def test_a_backup_is_restored_into_sqlite(costboard, tmp_path):
    costboard("restore", unpack("costboard.backup", tmp_path / "backup"))
    assert_same_answers(costboard)


def test_a_postgres_database_opens_in_place(postgres, tmp_path):
    costboard = Costboard(tmp_path / "data", DATABASE_URL=postgres.database(migrated=False))
    load_into_postgres(costboard, unpack("costboard.sqlite3", tmp_path / "released"))
    costboard("migrate")
    assert_same_answers(costboard)


def test_a_backup_is_restored_into_postgres(postgres, tmp_path):
    costboard = Costboard(tmp_path / "data", DATABASE_URL=postgres.database())
    costboard("restore", unpack("costboard.backup", tmp_path / "backup"))
    assert_same_answers(costboard)
