"""Whether the database has this version's tables, and telling a full disk or a lost server from a bug."""

import errno
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import Error, InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

BEHIND = "The database is not up to date. Run `costboard migrate` first."


def is_behind() -> bool:
    """By the migrations' names, since every command asks, and loading them would take a tenth of its start."""
    folders = ((app.label, str(Path(app.path, "migrations"))) for app in apps.get_app_configs())
    shipped = {(label, module.name) for label, folder in folders for module in iter_modules([folder])}
    return not shipped <= MigrationRecorder(connection).applied_migrations().keys()


def migrate() -> None:
    """An empty database gets today's tables at once, since going through every migration would take seconds."""
    if not connection.introspection.table_names():
        executor = MigrationExecutor(connection)
        executor.recorder.ensure_schema()
        with connection.schema_editor() as editor:
            for model in apps.get_models():
                if not model._meta.proxy:
                    editor.create_model(model)
            for migration in sorted(executor.loader.graph.nodes):
                executor.recorder.record_applied(*migration)
    call_command("migrate", verbosity=0, skip_checks=True)


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"  # as after a failover
_FULL = "The disk is full, so nothing can be saved until there is room."
DAMAGED = (
    "The database file is damaged. Stop Costboard, move the file away with any -wal and -shm file beside it, "
    "and run `costboard restore` on a backup."
)
_SQLITE = {
    "CORRUPT": DAMAGED,
    "NOTADB": DAMAGED,
    "FULL": _FULL,
    "IOERR": "The database file cannot be written or read. Its disk may be full.",  # also what a quota gives
    "CANTOPEN": "The database file cannot be opened. Its disk may be full, or its folder closed to this user.",
    "READONLY": "The database file is read-only.",
    "BUSY": "Another process has kept the database locked for a minute.",
}


class Outage(NamedTuple):
    summary: str  # fit for anyone to see
    detail: str  # may name a host or a path

    def __str__(self) -> str:
        return f"{self.summary} ({self.detail})"


def behind(error: BaseException | None) -> Outage | None:
    """The outage that caused this error, if one did."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return Outage(_FULL, str(error))
    if not isinstance(error, Error):
        return None
    detail = " ".join(str(error).split())
    if name := getattr(error.__cause__, "sqlite_errorname", ""):
        summary = _SQLITE.get(name.split("_")[1])
        return Outage(summary, f"{settings.DATABASES['default']['NAME']}: {detail}") if summary else None
    state = getattr(error.__cause__, "sqlstate", None)
    if state == _POSTGRES_DISK_FULL:
        return Outage(_FULL, detail)
    if isinstance(error, OperationalError | InterfaceError) or state == _POSTGRES_READ_ONLY:
        return Outage("The database cannot be used.", detail)
    return None
