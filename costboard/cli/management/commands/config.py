import json
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError

from costboard.base import environment
from costboard.base.files import read_file
from costboard.base.money import dollars_text, to_nano
from costboard.base.words import count, listing
from costboard.cli import base
from costboard.cli.base import CostboardCommand, printable
from costboard.config import applying, remote, schema
from costboard.config.document import MAX_BYTES, Document
from costboard.config.outcome import DAYS, ConfigChangeJson, ConfigOutcomeJson
from costboard.ledger.build import bring_all_up

_DIFFERS = 3
_SIGNS = {"add": "+", "change": "~", "remove": "-", "reorder": "~"}


def _value(value: object) -> str:
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _change_lines(change: ConfigChangeJson) -> Iterator[str]:
    before, after, action = change["before"] or {}, change["after"] or {}, change["action"]
    name = "their order" if action == "reorder" else change["name"]
    yield f"{_SIGNS[action]} {change['section']}: {name}".rstrip()
    for key in before | after:
        if action == "change" and before.get(key) != after.get(key):
            yield f"    {key}: {_value(before.get(key))} → {_value(after.get(key))}"
        elif action == "add" and after[key] != name and f"{key} {after[key]}" not in name:
            yield f"    {key}: {_value(after[key])}"


def _owner(team: str | None, shared: bool = False) -> str:
    return (team or "Unassigned") + (" (shared)" if shared else "")


def _dollars(amount: str | None, partly: bool = False) -> str:
    return "unpriced" if amount is None else ("at least " if partly else "") + dollars_text(to_nano(amount))


class Command(CostboardCommand):
    help = "Keep clusters, teams, rules, budgets and the rest in one YAML file."
    prepares_database = False  # a remote server needs none here

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export = actions.add_parser("export", help="print the file for what is stored, without secrets")
        diff = actions.add_parser("diff", help=f"show what `apply` would do; exits with {_DIFFERS} if anything differs")
        apply = actions.add_parser("apply", help="make what is stored match the file, whole or not at all")
        for action in (diff, apply):
            action.add_argument("file", help="- for standard input")
            action.add_argument("--prune", action="store_true", help="also remove what the file does not list")
            action.add_argument("--format", choices=("table", "json"), default="table", type=str.lower)
        for action in (export, diff, apply):
            action.add_argument("--server", metavar="URL", help="use its API, with the token in COSTBOARD_TOKEN")
        actions.add_parser("schema", help="print the file's JSON Schema")

    def _schema(self, options: dict[str, Any]) -> None:
        self.write_json(schema.SCHEMA)

    def _export(self, options: dict[str, Any]) -> None:
        if options["server"] is None:
            base.prepare_database()
        self.stdout.write(applying.export() if options["server"] is None else remote.export(options["server"]))

    def _diff(self, options: dict[str, Any]) -> None:
        outcome = self._run(options, dry_run=True)
        if outcome["changes"] or outcome["unlisted"]:
            raise CommandError("The file and what is stored differ. Nothing was changed.", returncode=_DIFFERS)
        self.tell("The file matches what is stored.")

    def _apply(self, options: dict[str, Any]) -> None:
        changes = self._run(options, dry_run=False)["changes"]
        self.tell(f"Applied {count(len(changes), 'change')}." if changes else "Nothing had to change.")

    def _run(self, options: dict[str, Any], dry_run: bool) -> ConfigOutcomeJson:
        document, prune = Document(*read_file(options["file"], MAX_BYTES)), options["prune"]
        if options["server"] is None:
            base.prepare_database()
            if dry_run:  # for the costs that would move
                bring_all_up()
            outcome = applying.apply(document, environment.secret, prune=prune, dry_run=dry_run, on_server=True)
        else:
            outcome = remote.apply(options["server"], document, prune=prune, dry_run=dry_run)
        if options["format"] == "json":
            self.write_json(outcome)
        else:
            self._write_changes(outcome)
            self._write_moves(outcome)
        self.warn(map(printable, outcome["warnings"]))
        return outcome

    def _write_changes(self, outcome: ConfigOutcomeJson) -> None:
        lines = [line for change in outcome["changes"] for line in _change_lines(change)]
        if unlisted := [f"  {one['section']}: {one['name']}" for one in outcome["unlisted"]]:
            lines += [*([""] if lines else []), "Not in the file, and kept without --prune:", *unlisted]
        for line in lines:
            self.stdout.write(printable(line))

    def _write_moves(self, outcome: ConfigOutcomeJson) -> None:
        moves = [
            (
                _owner(one["from_team"], one["from_shared"]),
                _owner(one["to_team"], one["to_shared"]),
                listing(one["workloads"], 3),
                *(
                    _dollars(amount, one["unpriced"])
                    for amount in (one["total"], one["all_time"], one["monthly_run_rate"])
                ),
            )
            for one in outcome["moves"]
        ]
        if moves:
            self.stdout.write("\nCosts that move between teams:")
            self.write_table(("From", "To", "Workloads", f"Last {DAYS} days", "All time", "Run rate / month"), moves, 3)
        if teams := [
            (_owner(one["team"]), _dollars(one["before"]), _dollars(one["after"])) for one in outcome["teams"]
        ]:
            self.stdout.write(f"\nTeams' last {DAYS} days, under the sharing policy:")
            self.write_table(("Team", "Before", "After"), teams, 1)
