from argparse import ArgumentParser
from typing import Any

from costboard.base.money import dollars_text
from costboard.cli.base import CostboardCommand, add_format, add_options, add_window, query_parameters
from costboard.ledger.build import bring_all_up
from costboard.reports.query import OPTIONS
from costboard.reports.variance.analysis import Why, why
from costboard.reports.variance.output import COLUMNS, csv_rows, mover_rows, summary_json
from costboard.reports.variance.periods import EARLIER, parse_question, period_text
from costboard.reports.variance.wording import evidence, label, place, sentence, signed, title
from costboard.teams.access import OPERATOR

_FLAGS = {
    "earlier": "the window to compare with (default: the same part of the period before)",
    "earlier_start": "in place of --earlier; without an end, it is as long as the window",
    "earlier_end": "the same, and exclusive",
    **dict.fromkeys(("basis", "idle", "shared", "overhead"), "as for `costboard report`"),
}


class Command(CostboardCommand):
    help = "Split the change in cost between two periods into its causes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_window(parser)
        add_options(parser, _FLAGS)
        parser.add_argument("--filter", action="append", default=[], metavar="FIELD=VALUE", help="such as team=web")
        add_format(parser)

    def handle(self, **options: Any) -> None:
        question = parse_question(query_parameters(options, OPTIONS + EARLIER, "team=web"), OPERATOR)
        bring_all_up()
        answer = why(*question)
        if options["format"] == "json":
            self.write_json(summary_json(answer) | {"movers": mover_rows(answer)})
            return
        if options["format"] == "csv":
            self.write_csv(COLUMNS, csv_rows(answer))
        else:
            self._write_tables(answer)
        self.warn(answer.warnings)

    def _write_tables(self, answer: Why) -> None:
        self.stdout.write(f"{sentence(answer)}\n\n")
        walk = [
            [period_text(answer.earlier), dollars_text(answer.before)],
            *(
                [f"  {label(cause, answer.movers)}", signed(nano)]
                for cause, nano in answer.causes.items()
                if answer.matters(nano)
            ),
            [period_text(answer.later), dollars_text(answer.now)],
        ]
        self.write_table(["period and cause", f"{answer.query.basis} cost"], walk, 1)
        movers = []
        for mover in answer.biggest():
            cause = label(mover.main_cause, [mover]), evidence(mover, mover.main_cause, OPERATOR)
            movers.append([title(mover.subject), place(mover.subject), *cause, signed(mover.change)])
        if movers:
            self.stdout.write("")
            self.write_table(["biggest movers", "where", "main cause", "", "like for like"], movers, 4)
