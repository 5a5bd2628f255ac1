from argparse import ArgumentParser
from typing import Any

from costboard.audit.models import FILTERS, AuditEntryJson, Entry, csv_row, entries
from costboard.base.clock import minute_text
from costboard.base.errors import UserError
from costboard.base.json_types import csv_columns
from costboard.base.serializing import serialize
from costboard.cli.base import CostboardCommand, add_format, add_options


def _cells(entry: Entry) -> list[str]:
    changes = "; ".join(f"{field}: {' -> '.join(filter(None, values))}" for field, *values in entry.changes)
    return [minute_text(entry.at_s), entry.who, entry.via, f"{entry.action} {entry.kind} {entry.name}", changes]


class Command(CostboardCommand):
    help = "Show who changed what, from what, and when."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_options(parser, FILTERS)
        parser.add_argument("--limit", type=int, help="only so many of the newest")
        add_format(parser)

    def handle(self, limit: int | None, **options: Any) -> None:
        if limit is not None and not 0 < limit <= 10**9:
            raise UserError("--limit must be a whole number from 1 to 1,000,000,000.")
        found = entries(options)[:limit]
        if options["format"] == "table":
            self.write_table(["When", "Who", "Via", "What", "Values"], map(_cells, found))
        elif options["format"] == "csv":
            self.write_csv(csv_columns(AuditEntryJson), map(csv_row, found))
        else:
            self.write_json({"entries": [serialize(AuditEntryJson, entry) for entry in found]})
