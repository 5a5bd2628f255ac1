"""What every command shares: a ready database, plain errors, and results in three formats."""

import json
from argparse import ArgumentParser
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection
from filelock import FileLock

from costboard.audit import actors
from costboard.base import database
from costboard.base.errors import UserError
from costboard.base.spreadsheet import csv_text
from costboard.base.warnings import Audience, CostWarning

_WINDOWS = "24h, 7d, 4w, 2026-05, today, yesterday, month or last-month"
_DJANGO_FLAGS = ("--force-color", "--no-color", "--pythonpath", "--settings", "--traceback", "--verbosity", "--version")


def prepare_database() -> None:
    """SQLite is set up and upgraded here. A database server is left to `costboard migrate`."""
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "setup.lock"):
            if database.is_behind():
                database.migrate()
    elif database.is_behind():
        raise UserError(database.BEHIND)


def add_format(parser: ArgumentParser, *more: str) -> None:
    parser.add_argument("--format", choices=("table", "json", "csv", *more), default="table", type=str.lower)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_options(parser: ArgumentParser, helps: Mapping[str, str]) -> None:
    for name, text in helps.items():
        parser.add_argument(flag(name), help=text)


def add_window(parser: ArgumentParser, text: str = _WINDOWS) -> None:
    add_options(parser, {"window": text, "start": "a date or an RFC 3339 time", "end": "the same, and exclusive"})


def query_parameters(options: Mapping[str, Any], names: Sequence[str], example: str) -> dict[str, list[str]]:
    """Those of the named options that were given, and each `--filter FIELD=VALUE`."""
    parameters = {name: [options[name]] for name in names if options.get(name)}
    for text in options["filter"]:
        field, equals, value = text.partition("=")
        if not equals or field in names:
            raise UserError(f"{text!r} is not a filter. Write one like {example}.")
        parameters.setdefault(field, []).append(value)
    return parameters


def printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


class CostboardCommand(BaseCommand):
    """Standard output holds only the result. Everything else goes to standard error."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {*_DJANGO_FLAGS}
    prepares_database = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.prepares_database:
                prepare_database()
            with actors.on_the_command_line():
                return super().execute(*args, **options)
        except UserError as error:
            raise CommandError(str(error)) from None

    def handle(self, *args: Any, **options: Any) -> None:
        """A command with subcommands has a method for each: `_add` for `add`."""
        getattr(self, f"_{options['action'].replace('-', '_')}")(options)

    def tell(self, message: str) -> None:
        self.stderr.write(message, style_func=str)

    def warn(self, warnings: Iterable[CostWarning | str]) -> None:
        for warning in warnings:
            text = warning if isinstance(warning, str) else printable(warning.sentence(Audience.TERMINAL))
            self.tell(f"Warning: {text}")

    def write_json(self, result: object) -> None:
        self.stdout.write(json.dumps(result, indent=2))

    def write_csv(self, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
        self.stdout.write(csv_text(columns, rows), ending="")

    def write_table(
        self, headings: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None, title: str = ""
    ) -> None:
        """Columns from the index `numbers_from` on are right-aligned."""
        from rich import box
        from rich.console import Console, JustifyMethod
        from rich.table import Table
        from rich.text import Text

        table = Table(title=Text(title) if title else None, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        for index, heading in enumerate(headings):
            is_number = numbers_from is not None and index >= numbers_from
            justify: JustifyMethod = "right" if is_number else "left"
            table.add_column(Text(heading), justify=justify, overflow="fold", no_wrap=is_number)
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console = Console(force_terminal=self.stdout.isatty(), width=None if self.stdout.isatty() else 400)
        with console.capture() as captured:
            console.print(table)
        self.stdout.write("\n".join(line.rstrip() for line in captured.get().splitlines()).strip("\n"))

    def write_rows(
        self, output_format: str, name: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]
    ) -> None:
        """A plain list, in the format asked for. In JSON it stands under `name`."""
        if output_format == "json":
            self.write_json({name: rows})
        elif output_format == "csv":
            self.write_csv(columns, rows)
        else:
            cells = (["" if row[column] is None else str(row[column]) for column in columns] for row in rows)
            self.write_table([column.replace("_", " ").capitalize() for column in columns], cells)
