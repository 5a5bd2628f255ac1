from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from clusters.models import Cluster
from costboard.advice.comparison import serializers
from costboard.advice.comparison.parameters import TERMS, WINDOW, parse_question
from costboard.advice.comparison.report import ComparisonReport, TeamAnswer, WorkloadAnswer, fresh
from costboard.advice.comparison.scenarios import change_text
from costboard.advice.comparison.verdict import Verdict
from costboard.base.errors import UserError
from costboard.base.money import dollars_or_unknown as usd
from costboard.base.warnings import Severity
from costboard.base.words import listing
from costboard.cli.base import CostboardCommand, add_format, add_window, printable
from costboard.cli.plan_options import add_plan_options, add_purchase, plan_parameters


def _costs(verdict: Verdict) -> list[str]:
    now, ec2 = (usd(share.total if share else None) for share in (verdict.now, verdict.ec2))
    return [now, usd(verdict.fargate) if verdict.eligible else "cannot run", ec2]


class Command(CostboardCommand):
    help = "Compare what a cluster costs now with Fargate, with EC2 and with a mix of both."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the cluster")
        add_window(parser, "compare what ran then, such as 7d or 2026-05 (default: the cluster as it is now)")
        parser.add_argument("--workload", action="append", default=[], metavar="[NAMESPACE/]NAME", help="explain it")
        parser.add_argument("--team", action="append", default=[], help="show this team and its workloads")
        parser.add_argument("--basis", help="effective (default), with the discounts held or on the AWS bill, or list")
        add_purchase(parser, "current, which leaves spot pods on spot")
        add_plan_options(parser)
        parser.add_argument("--details", action="store_true", help="add the node plans, and all that was assumed")
        add_format(parser)

    def handle(self, **options: Any) -> None:
        given = {name: options[name] for name in (*WINDOW, *TERMS) if options[name]} | plan_parameters(options)
        question = parse_question({name: [value] for name, value in given.items()})
        answer = fresh(Cluster.objects.named(options["name"]), question)
        filters = options["workload"], options["team"]
        self._check(answer, *filters)
        if options["format"] == "json":
            self.write_json(serializers.answer_json(answer, *filters))
            return
        workloads, teams = serializers.select(answer, *filters)
        if options["format"] == "csv":
            self.write_csv(serializers.WORKLOAD_COLUMNS, serializers.workload_rows(workloads))
        elif answer.replay.all_fixed:
            self.stdout.write(answer.scenarios.sentence)
            return
        elif options["workload"]:
            self.stdout.write("\n\n".join(map(self._explained, workloads)))
            self.stdout.write(f"\n{answer.period_text} {answer.terms_text}")
        else:
            if options["team"]:
                self.stdout.write("\n\n".join(map(self._team, teams)))
                self.stdout.write(f"\n{answer.period_text} {answer.terms_text}")
            else:
                self._write_cluster(answer, options["details"])
            self._write_workloads(workloads, [] if options["team"] else serializers.remainder_rows(answer))
        self.warn(one for one in answer.warnings if options["details"] or one.code.severity == Severity.MAJOR)
        for note in answer.notes if options["details"] else ["`--details` says what was assumed."]:
            self.tell(f"Note: {note}")

    def _check(self, answer: ComparisonReport, workloads: Sequence[str], teams: Sequence[str]) -> None:
        for team in teams:
            if not serializers.select(answer, teams=[team])[1]:
                known = listing(sorted(one.name for one in answer.teams if one.name), 20) or "none"
                raise UserError(f"The team {team!r} has nothing in this comparison. Teams that have: {known}.")
        for name in workloads:
            if not serializers.select(answer, [name], teams)[0]:
                if name.rpartition("/")[2] in (one.name for one in answer.daemonsets):
                    raise UserError(f"{name} is a DaemonSet: it cannot run on Fargate, and the others share its cost.")
                if name.rpartition("/")[2] in (one.name for one in answer.fixed_workloads):
                    raise UserError(f"{name} is not compared: it runs on {listing(answer.replay.fixed_groups)}.")
                raise UserError(f"No workload named {name!r} is in this comparison. Write NAME or NAMESPACE/NAME.")

    def _write_cluster(self, answer: ComparisonReport, details: bool) -> None:
        replay, scenarios = answer.replay, answer.scenarios
        self.stdout.write(f"{answer.cluster.name}: {scenarios.sentence}\n\n")
        (headings, parts), rows = scenarios.table, []
        for scenario, amounts in parts:
            whole = scenario.shown_change.total if scenario.shown_change else None
            changes = ("" if nano is None else change_text(nano) for nano in (whole, *amounts.values()))
            spent = [] if replay.is_now else [usd(scenario.cost)]
            rows.append([scenario.title, *spent, usd(scenario.monthly), *changes])
        window = [] if replay.is_now else ["in the window"]
        self.write_table(["", *window, "a month", "change", *map(str.lower, headings)], rows, 1)
        self.stdout.write(" ".join([f"\n{answer.period_text}", answer.terms_text, *scenarios.commitment_sentences]))
        if replay.root_disks:
            disks = f"{usd(answer.monthly_root_disks)} a month for assumed root disks"
            self.stdout.write(f"“{scenarios.baseline.title}” includes {disks}, which reports leave out.")
        if replay.layouts and details:
            self.stdout.write("\nThe latest snapshot's pods, all on on-demand nodes at list prices:\n\n")
            rows = [[title, nodes, usd(nano)] for title, nodes, nano in serializers.layout_rows(replay.layouts)]
            self.write_table(["", "nodes", "a month"], rows, 2)
        if held := [f"{one.named.namespace}/{one.named.name}" for one in answer.held_back]:
            self.stdout.write(f"\nThese cannot run on Fargate, and stay on nodes: {listing(held, 20)}.")

    def _write_workloads(
        self, workloads: Sequence[WorkloadAnswer], rest: Sequence[tuple[str, list[int | None]]]
    ) -> None:
        rows = [[*one.named, one.verdict.platform_text, one.verdict.choice, *_costs(one.verdict)] for one in workloads]
        rows += [["", "", title, "", "", *map(usd, amounts)] for title, amounts in rest]
        self.stdout.write("\nA month of each workload, with its share of idle and DaemonSets:\n\n")
        self.write_table(["namespace", "kind", "name", "runs on", "verdict", "now", "Fargate", "EC2"], rows, 5)

    def _told(self, title: str, verdict: Verdict, *more: str) -> str:
        costs = "A month costs {} now. On Fargate: {}. On EC2, with idle and DaemonSets: {}.".format(*_costs(verdict))
        lines = [verdict.sentence, costs, *more, verdict.break_even_sentence, *verdict.move_sentences]
        return "\n  ".join(printable(line) for line in [title, *lines] if line)

    def _team(self, team: TeamAnswer) -> str:
        return self._told(f"Team {team.name or '(none)'}", team.verdict)

    def _explained(self, one: WorkloadAnswer) -> str:
        rounding = f"Rounding is {usd(one.verdict.amounts.rounding)} of the month on Fargate."
        return self._told("/".join(one.named), one.verdict, *(one.sizing.reasons or (*one.sizing.steps, rounding)))
