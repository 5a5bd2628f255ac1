import sys
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from costboard.base.clock import minute_text
from costboard.base.errors import UserError
from costboard.base.json_types import csv_columns
from costboard.base.money import dollars_text
from costboard.base.serializing import serialize
from costboard.cli.base import CostboardCommand, add_format
from costboard.ledger.build import bring_all_up
from costboard.reports.output import options_json
from costboard.statements import serializers
from costboard.statements.bills import UNSEEN, bills, enter_bill
from costboard.statements.closing import StatementMonths, UnconfirmedError, parse_month, reason_to_confirm
from costboard.statements.month import COLUMNS, Amount, Month, Statement, month_name, month_text
from costboard.statements.policy import CHOICES, change_policy, policy_text, stored_policy
from costboard.teams.access import OPERATOR


def _printed(*amounts: Amount) -> list[str]:
    return [dollars_text(amount.printed) for amount in amounts]


def _sums(whole: Statement | Month) -> list[str]:
    return _printed(*whole.columns, whole.total, whole.adjusted, whole.due)


class Command(CostboardCommand):
    help = "Show monthly statements, close a month, and compare with AWS's bill."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add_format(actions.add_parser("list", help="show the months, and which are closed"))
        show = actions.add_parser("show", help="show a month's statements")
        show.add_argument("month", nargs="?", help="such as 2026-05 (default: the latest that has ended)")
        show.add_argument("--team", help="only this team's; empty for Unassigned")
        show.add_argument("--by", choices=serializers.CSV_COLUMNS, help="default: team, or workload with --team")
        add_format(show)
        close = actions.add_parser("close", help="freeze a month's statements for good")
        close.add_argument("month")
        close.add_argument("--digest", help="close it only if it is still the draft that `show` gave this digest for")
        close.add_argument(
            "--yes", action="store_true", help="ask nothing, even if it is largely estimated or unpriced"
        )
        policy = actions.add_parser("policy", help="show or change how open months share costs")
        for name, choices in CHOICES.items():
            policy.add_argument(f"--{name}", choices=choices, type=str.lower)
        add_format(policy)
        billed = actions.add_parser("billed", help="show, or enter, what AWS billed for each cluster")
        billed.add_argument("month")
        billed.add_argument("cluster", nargs="?")
        billed.add_argument("amount", nargs="?", metavar="USD")
        billed.add_argument("--forget", action="store_true", help="remove the cluster's amount")
        add_format(billed)

    def handle(self, **options: Any) -> None:
        if options["action"] in ("show", "close", "billed"):
            bring_all_up()
        getattr(self, f"_{options['action']}")(StatementMonths(), options)

    def _list(self, months: StatementMonths, options: dict[str, Any]) -> None:
        self.write_rows(options["format"], "months", ("month", "status"), serializers.months_json(months))

    def _show(self, months: StatementMonths, options: dict[str, Any]) -> None:
        month, team = months.month(months.named(options["month"]), OPERATOR), options["team"]
        months.note_review(month)
        if team is not None and not (month := month.of_team(team, months.rules)).statements:
            raise UserError(f"{team or 'Unassigned'!r} has no statement for {month_name(month.start_s)}.")
        by = options["by"] or ("team" if team is None else "workload")
        if options["format"] == "json":
            self.write_json(serializers.month_json(months, month, by))
            return
        if options["format"] == "csv":
            self.write_csv(serializers.csv_columns(month, by), serializers.csv_rows(months, month, by))
        else:
            self._write_table(months, month, by)
        self.warn(month.warnings)
        if month.billed_text:
            self.tell(month.billed_text)
        if month.as_of_s:
            self.tell(f"This is as of {minute_text(month.as_of_s)}. Later hours are still being built.")
        if team is None and not months.obstacle(month.start_s):
            close = f"costboard statements close {month_text(month.start_s)} --digest {month.digest}"
            self.tell(f"To close exactly this draft: {close}")

    def _write_table(self, months: StatementMonths, month: Month, by: str) -> None:
        rows = []
        for one in month.statements:
            title = f"{one.party.title} (partly unpriced)" if one.unpriced else one.party.title
            rows.append([title, one.cost_centre, *_sums(one)])
            for line in one.lines if by == "workload" else ():
                name = "/".join(filter(None, (line.cluster, line.namespace, line.apart or line.kind, line.name)))
                title = f"  {name} (unpriced)" if line.unpriced else f"  {name}"
                rows.append([title, "", *_printed(*line.columns, line.total)])
            for month_s, _, amount in one.adjustments:
                rows.append([f"  Adjustment for {month_name(month_s)}", *[""] * (len(COLUMNS) + 2), *_printed(amount)])
        self.stdout.write(
            f"{month_name(month.start_s)}, {months.status(month.start_s)}. {policy_text(month.policy)}\n\n"
        )
        headings = ["Team", "Cost centre", *COLUMNS.values(), "Total", "Adjustments", "Due"]
        self.write_table(headings, [*rows, ["Total", "", *_sums(month)]], numbers_from=2)
        for month_s, cause in month.causes.items():
            self.stdout.write(f"Adjustments for {month_name(month_s)}: {cause}")
            own = [charge for charge in month.adjustments if charge.month_s == month_s]
            if len({part.cause for charge in own for part in month.caused(charge)}) > 1:
                for charge in own:
                    self.stdout.write(f"  {charge.party.title}. {month.explained(charge)}")

    def _review(self, months: StatementMonths, month_s: int) -> str:
        """Show the draft and ask. Returns its digest."""
        self._write_table(months, month := months.month(month_s, OPERATOR), "team")
        self.warn(filter(None, [reason_to_confirm(month)]))
        if input(f"Close {month_name(month_s)} for good? [y/N] ").strip().lower() not in ("y", "yes"):
            raise UserError("Nothing was closed.")
        return month.digest

    def _close(self, months: StatementMonths, options: dict[str, Any]) -> None:
        month_s, digest, confirmed = parse_month(options["month"]), options["digest"], options["yes"]
        if sys.stdin.isatty() and not (confirmed or digest or months.obstacle(month_s)):
            digest, confirmed = self._review(months, month_s), True
        try:
            month = StatementMonths().close(month_s, digest=digest, confirmed=confirmed)
        except UnconfirmedError as error:
            raise UserError(f"{error} To close it all the same, add --yes.") from None
        self.warn(month.warnings)
        self.tell(f"Closed {month_name(month.start_s)}, with {dollars_text(month.due.printed)} due.")

    def _policy(self, months: StatementMonths, options: dict[str, Any]) -> None:
        policy = change_policy(options) if any(options[name] for name in CHOICES) else stored_policy()
        if options["format"] == "json":
            self.write_json(options_json(policy))
        else:
            self.write_rows(options["format"], "policy", list(CHOICES), [asdict(policy)])
            self.tell(policy_text(policy))

    def _billed(self, months: StatementMonths, options: dict[str, Any]) -> None:
        month = months.month(parse_month(options["month"]), OPERATOR)
        if options["cluster"] is not None or options["forget"]:
            if options["cluster"] is None or options["forget"] == (options["amount"] is not None):
                raise UserError("Give a cluster, and then either an amount or --forget.")
            enter_bill(months, month, options["cluster"], options["amount"])
        rows = [serialize(serializers.BillJson, one) for one in bills(months, month)]
        self.write_rows(options["format"], "bills", csv_columns(serializers.BillJson), rows)
        self.tell(UNSEEN)
