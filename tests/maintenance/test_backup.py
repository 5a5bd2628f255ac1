import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from functools import partial

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection

from clusters.models import Cluster
from costboard.ledger.build import bring_all_up
from costboard.ledger.models import Line
from costboard.maintenance.backup import back_up, restore
from costboard.teams.models import Token
from tests.support.examples import cases
from tests.support.objects import DAY, HOUR, costs, dump, metrics, node, pod, set_price, snapshot
from tests.support.programs import Costboard
from tests.support.teams import add_rule

pytestmark = pytest.mark.django_db(transaction=True)
WINDOW = ("--start", "2026-09-01", "--end", "2026-09-04")
OBJECTS = (node(), pod("till", labels={"team": "équipe 🛒"}), pod("stray"), metrics("till", "1500m", "5Gi"))


@pytest.fixture
def backup(run, tmp_path):
    """Of two days of a node at $0.52 an hour and a control plane at $0.10, with a bit of everything else."""
    set_price("m5.xlarge", "0.52")
    for at_s in (0, 2 * DAY):
        snapshot(at_s, *OBJECTS)
    add_rule("assign", team="blue", workload="stray")
    User.objects.create_user("admin", password="correct-horse-1")
    run("token", "create", "finance")
    run("discounts", "add", "--service", "ec2", "--percent", "10", "--start", "2026-09-02")
    bring_all_up()
    run("backup", tmp_path / "backup")
    return tmp_path / "backup"


def spelled(row):
    """PostgreSQL keeps what JSON means, and not how it was written."""
    return [json.dumps(json.loads(v), sort_keys=True) if str(v).startswith(("{", "[")) else repr(v) for v in row]


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        tables -= {"django_migrations", "sqlite_sequence"}
        return {table: sorted(map(spelled, database.execute(f"SELECT * FROM {table}"))) for table in tables}


def test_a_restore_brings_back_what_was_lost_and_overwrites_only_when_told(run, backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    before = costs(end=3 * DAY, by="team")
    assert Decimal(before["total"]) == 24 * (Decimal("0.52") * Decimal("1.9") + Decimal("0.20"))
    run("cluster", "remove", "prod", "--purge")
    snapshot(0, node(), cluster="later")
    with pytest.raises(CommandError, match="--replace"):
        run("restore", backup)
    run("restore", backup, "--replace")
    assert costs(end=3 * DAY, by="team") == before
    assert [cluster.name for cluster in Cluster.objects.all()] == ["prod"]
    assert User.objects.get().check_password("correct-horse-1")
    assert Token.objects.get().name == "finance"


def test_an_empty_database_is_not_backed_up_as_if_it_were_the_one_in_use(run, tmp_path):
    with pytest.raises(CommandError, match="nothing to back up"):
        run("backup", tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


def test_a_backup_is_not_written_to_a_terminal(run, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    with pytest.raises(CommandError, match="is a terminal"):
        run("backup", "-")


def test_a_restore_does_not_overwrite_a_discount_unasked(run, tmp_path):
    run("discounts", "add", "--service", "ec2", "--percent", "10", "--start", "2026-09-02")
    run("backup", tmp_path / "backup")
    with pytest.raises(CommandError, match="--replace"):
        run("restore", tmp_path / "backup")


def test_a_backup_never_overwrites_a_file_or_leaves_half_of_one(run, backup, tmp_path):
    with pytest.raises(CommandError, match="exists already"):
        run("backup", backup)
    with pytest.raises(CommandError, match=r"No such file or directory\. No backup was made"):
        run("backup", tmp_path / "missing" / "backup")
    assert list(tmp_path.iterdir()) == [backup]


def change(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(sql)


def test_a_file_that_cannot_be_restored_is_named_and_changes_nothing(run, backup, tmp_path):
    whole, bad, before = backup.read_bytes(), tmp_path / "bad", costs()
    for content, sql, cause in (
        (b"", "", "not a backup of Costboard"),
        (b"cluster,total\n" * 99, "", "not a database"),
        (whole[: len(whole) // 2], "", "malformed|damaged"),
        (whole, "INSERT INTO django_migrations VALUES (999, 'ledger', '9999_more', '2030-01-01')", "later release"),
        (whole, "DELETE FROM clusters_cluster", "cannot be restored"),
    ):
        bad.write_bytes(content)
        change(bad, sql)
        with pytest.raises(CommandError, match=rf"(?s)bad: .*({cause}).*Nothing was changed"):
            run("restore", bad, "--replace")
        assert costs() == before


@pytest.mark.parametrize("table", cases("ledger_cost", "sqlite_master"))
def test_a_damaged_database_is_named_and_is_not_backed_up(backup, costboard, tmp_path, table):
    costboard("restore", backup)
    own = costboard.data_dir / "costboard.sqlite3"
    with closing(sqlite3.connect(own)) as database:
        (size,) = database.execute("PRAGMA page_size").fetchone()
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone() or [1]
    with own.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)

    for command in (("report", *WINDOW), ("backup", tmp_path / "new"), ("restore", backup, "--replace")):
        done = subprocess.run([*costboard.command, *command], env=costboard.env, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), command
        assert "The database file is damaged" in done.stderr
        assert str(own) in done.stderr
    assert not (tmp_path / "new").exists()

    for path in costboard.data_dir.glob("costboard.sqlite3*"):
        path.unlink()
    assert "Restored 1 cluster" in costboard("restore", backup).err


def test_a_backup_that_lacks_a_migration_is_brought_up_to_date_in_a_copy(run, backup):
    change(backup, "DROP TABLE django_session; DELETE FROM django_migrations WHERE app = 'sessions'")
    older, before = backup.read_bytes(), costs()
    run("restore", backup, "--replace")
    assert (costs(), backup.read_bytes()) == (before, older)


def test_data_moves_from_sqlite_to_postgresql_and_back_with_equal_totals(backup, costboard, postgres, tmp_path):
    costboard("restore", "-", stdin=backup.read_bytes())
    moved = Costboard(tmp_path / "moved", DATABASE_URL=postgres.database())
    assert "Restored 1 cluster" in moved("restore", costboard.data_dir / "costboard.sqlite3").err
    assert moved.json("report", *WINDOW, "--by", "team,workload") == costs(end=3 * DAY, by="team,workload")

    with (back := tmp_path / "back").open("wb") as out:
        subprocess.run([*moved.command, "backup", "-"], stdout=out, env=moved.env, check=True)
    entries = (returned := rows(back))["audit_entry"]
    returned["audit_entry"] = [entry for entry in entries if "'restore'" not in entry]
    assert (returned, len(entries) - len(returned["audit_entry"])) == (rows(backup), 2)

    later = (*OBJECTS, pod("new"))  # whose rows need ids beyond those that came with the backup
    moved("snapshot", "prod", "--file", "-", "--at", "2026-09-03T01:00:00Z", stdin=dump(*later))
    snapshot(2 * DAY + HOUR, *later)
    assert moved.json("report", *WINDOW) == costs(end=3 * DAY)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("command", ["backup", "restore"])
def test_a_killed_backup_or_restore_leaves_no_copy(command, piped, backup, costboard, tmp_path):
    """Each is killed at its last step, when all of the data has been copied."""
    (scratch := tmp_path / "scratch").mkdir()
    shutil.copy(backup, costboard.data_dir / "costboard.sqlite3")
    script = """
import os, pathlib, shutil, django
django.setup()
from django.core.management import execute_from_command_line
from costboard.maintenance import backup
die = lambda *_, **__: os.kill(os.getpid(), 9)
copy = shutil.copyfileobj
shutil.copyfileobj = lambda source, target: (die if target is os.sys.stdout.buffer else copy)(source, target)
backup.copy_tables = os.link = pathlib.Path.rename = die
execute_from_command_line()
"""
    file, more = (scratch / "new", []) if command == "backup" else (backup, ["--replace"])
    done = subprocess.run(
        [sys.executable, "-c", script, command, "-" if piped else file, *more],
        input=backup.read_bytes(),
        capture_output=True,
        env=costboard.env | {"TMPDIR": str(scratch), "DJANGO_SETTINGS_MODULE": "costboard.settings"},
    )
    assert (done.returncode, list(scratch.iterdir())) == (-9, []), done.stderr


def test_a_backup_is_written_where_files_cannot_be_without_a_name(run, backup, monkeypatch, tmp_path):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    run("backup", second := tmp_path / "second")
    assert (rows(second), stat.S_IMODE(second.stat().st_mode)) == (rows(backup), 0o600)
    assert sorted(tmp_path.iterdir()) == [backup, second]


@pytest.fixture
def a_foreign_key_without_an_index():
    index = next(index for index in Line._meta.indexes if index.fields == ["label_set"])
    with connection.schema_editor() as schema:
        schema.remove_index(Line, index)
    yield
    with connection.schema_editor() as schema:
        schema.add_index(Line, index)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts the steps of SQLite's virtual machine")
def test_a_restore_does_as_much_work_for_each_row_however_many_there_are(tmp_path, a_foreign_key_without_an_index):
    steps_by_row = []
    for name, workloads in (("small", 100), ("large", 300)):
        pods = [pod(f"app-{n}", labels={"app": f"{name}-{n}"}) for n in range(workloads)]
        snapshot(0, node(), *pods, *(metrics(f"app-{n}", "1", "1Gi") for n in range(workloads)), cluster=name)
        back_up(tmp_path / name)
        steps = []
        connection.connection.set_progress_handler(partial(steps.append, 1), 100)
        copied = restore(tmp_path / name)
        connection.connection.set_progress_handler(None, 0)
        steps_by_row.append(len(steps) / copied)
    small, large = steps_by_row
    assert large < 1.3 * small


def test_a_backup_with_a_row_that_refers_to_nothing_is_refused_and_changes_nothing(run, backup):
    before = costs(end=3 * DAY)
    with closing(sqlite3.connect(backup)) as database, database:
        database.execute("DELETE FROM clusters_labelset")
    with pytest.raises(CommandError, match="cannot be restored"):
        run("restore", backup, "--replace")
    assert costs(end=3 * DAY) == before
