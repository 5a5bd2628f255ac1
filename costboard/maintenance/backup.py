"""A backup is a SQLite database, whichever engine it came from. So migrations bring an old one up to date."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from django.apps import apps
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.models import BinaryField, Model
from django.db.utils import ConnectionHandler

from clusters.models import Cluster
from costboard.audit.models import Entry
from costboard.base.database import DAMAGED, Outage
from costboard.base.errors import UserError
from costboard.jobs.models import Job
from costboard.teams.models import Token
from pricing.models import AwsAccount, BillDelivery, BillExport, StoredCommitment, StoredDiscount, StoredPrice

_ALIAS = "backup"
_NO_JOURNAL_FILE = "PRAGMA journal_mode=MEMORY"
_WAL_FLAGS_AT = 18  # in SQLite's file header: two bytes, which are 2 with a write-ahead log and 1 without


class Scratch(NamedTuple):
    """One SQLite file, opened three ways. Fill it before `database` is first used."""

    file: IO[bytes]
    sqlite: sqlite3.Connection
    database: BaseDatabaseWrapper

    def _drop_wal(self) -> None:
        """So that it is one file."""
        self.file.seek(_WAL_FLAGS_AT)
        if self.file.read(2) == b"\2\2":
            self.file.seek(_WAL_FLAGS_AT)
            self.file.write(b"\1\1")
        self.file.flush()

    def copy_database(self, path: Path) -> None:
        """As of one moment, with what is still in its write-ahead log."""
        with closing(sqlite3.connect(path)) as source:
            source.backup(self.sqlite)
        self._drop_wal()

    def copy_stream(self, stream: IO[bytes]) -> None:
        shutil.copyfileobj(stream, self.file)
        self._drop_wal()

    def write_to(self, stream: IO[bytes]) -> None:
        self.file.seek(0)
        shutil.copyfileobj(self.file, stream)


@contextmanager
def scratch_database(folder: Path | None = None) -> Iterator[Scratch]:
    """SQLite opens files only by name, so the name goes as soon as it has done so."""
    with ExitStack() as stack:
        descriptor, name = tempfile.mkstemp(dir=folder)
        stack.callback(Path(name).unlink, missing_ok=True)
        file = stack.enter_context(os.fdopen(descriptor, "r+b"))
        sqlite = stack.enter_context(closing(sqlite3.connect(name)))
        sqlite.execute(_NO_JOURNAL_FILE)
        config = {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": {"init_command": _NO_JOURNAL_FILE}}
        connections[_ALIAS] = database = ConnectionHandler({"default": config})["default"]
        stack.callback(connections.__delitem__, _ALIAS)
        database.alias = _ALIAS
        database.connect()
        stack.callback(database.close)
        with suppress(PermissionError):  # Windows deletes no file that is open
            Path(name).unlink()
        yield Scratch(file, sqlite, database)


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A private file, which gets its name only when it is whole."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
        except (AttributeError, OSError):  # only Linux has such files, and not on every file system
            descriptor, name = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
            stack.callback(Path(name).unlink, missing_ok=True)
        else:
            name = ""
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if not name:  # Python follows the link only if it is given a folder, which the full path then overrides
                os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        if name:
            Path(name).rename(path)


_ROWS_AT_ONCE = 5000
_BLOBS_AT_ONCE = 50


def _copy_table(model: type[Model], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> int:
    fields, quoted, copied = model._meta.concrete_fields, target.ops.quote_name, 0
    columns = ", ".join(quoted(str(field.column)) for field in fields)
    sql = f"INSERT INTO {quoted(model._meta.db_table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    size = _BLOBS_AT_ONCE if any(isinstance(field, BinaryField) for field in fields) else _ROWS_AT_ONCE
    stored = model._base_manager.using(source.alias).order_by("pk").values_list(*(field.attname for field in fields))
    rows = stored.iterator(size)
    with target.cursor() as cursor:
        while batch := list(islice(rows, size)):
            ready = [[f.get_db_prep_save(value, target) for f, value in zip(fields, row, strict=True)] for row in batch]
            cursor.executemany(sql, ready)
            copied += len(batch)
    return copied


def copy_tables(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> int:
    """Replace all that the target holds, or nothing, and count the rows. Both must have all migrations."""
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    # SQLite would search for references to each row as it goes or comes, so they are checked once, at the end.
    with target.constraint_checks_disabled(), transaction.atomic(target.alias), target.cursor() as cursor:
        for statement in target.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        copied = sum(_copy_table(model, source, target) for model in models)
        for statement in target.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        target.check_constraints()
    return copied


def _migrate(database: BaseDatabaseWrapper) -> None:
    executor = MigrationExecutor(database)
    if executor.loader.applied_migrations.keys() - executor.loader.graph.nodes.keys():
        raise UserError("This backup was made by a later release of Costboard. Upgrade, and then restore it.")
    executor.migrate(executor.loader.graph.leaf_nodes())


def require_undamaged() -> None:
    """Reads all of SQLite's file, since a query meets only the damage that lies in its way."""
    if (own := connections[DEFAULT_DB_ALIAS]).vendor == "sqlite":
        with own.cursor() as cursor:
            if cursor.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise UserError(str(Outage(DAMAGED, str(own.settings_dict["NAME"]))))


def back_up(target: Path | IO[bytes]) -> None:
    """Write the database, as of one moment, to a new file or a stream. The workers may go on meanwhile."""
    require_undamaged()  # or the damage is copied, and found only when the backup is needed
    own = connections[DEFAULT_DB_ALIAS]
    with scratch_database(target.parent if isinstance(target, Path) else None) as copy:
        if own.vendor == "sqlite":
            copy.copy_database(own.settings_dict["NAME"])
        else:
            _migrate(copy.database)
            with transaction.atomic(), own.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                copy_tables(own, copy.database)
        with new_file(target) if isinstance(target, Path) else nullcontext(target) as stream:
            copy.write_to(stream)


def is_in_use() -> bool:
    entered = (
        Cluster,
        User,
        Token,
        AwsAccount,
        BillDelivery,
        BillExport,
        StoredCommitment,
        StoredDiscount,
        StoredPrice,
    )
    return any(model.objects.exists() for model in entered)


def _check(backup: BaseDatabaseWrapper) -> None:
    if Cluster._meta.db_table not in backup.introspection.table_names():
        raise UserError("This is not a backup of Costboard.")
    with backup.cursor() as cursor:
        if cursor.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise UserError("This backup is damaged.")


def restore(source: Path | IO[bytes]) -> int:
    """Replace the database's contents with those of a backup, or of a data folder's SQLite file. Counts the rows."""
    try:
        with scratch_database() as copy:  # migrations must not touch the user's file
            if isinstance(source, Path):
                copy.copy_database(source)
            else:
                copy.copy_stream(source)
            _check(backup := copy.database)
            _migrate(backup)
            Job.objects.using(backup.alias).update(leased_until_s=0)  # whoever held them is gone
            restored = {"from": source.name if isinstance(source, Path) else "standard input"}
            Entry.of("restore", "the whole database", None, restored).save(using=backup.alias)
            return copy_tables(backup, connections[DEFAULT_DB_ALIAS])
    except (OSError, sqlite3.Error, DatabaseError) as error:
        raise UserError(f"It cannot be restored: {error}.") from None
