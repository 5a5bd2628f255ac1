from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from clusters.models import Cluster
from costboard.advice.comparison import stored as comparisons
from costboard.advice.findings import listing, stored
from costboard.advice.findings.done import Outcome
from costboard.advice.findings.finding import Finding, FindingRule
from costboard.advice.findings.listing import ListedFinding, Listing
from costboard.advice.findings.platforms import LEAST_HISTORY_S
from costboard.advice.findings.serializers import COLUMNS, csv_row, row_json, summary_json
from costboard.base.clock import day_text, minute_text
from costboard.base.errors import UserError
from costboard.base.money import dollars_or_unknown, dollars_text
from costboard.cli.base import CostboardCommand, add_format, printable
from costboard.ledger.build import bring_all_up
from costboard.reports.rule_preview import team_names
from costboard.teams.access import OPERATOR
from costboard.teams.models import ownership


def _amount(finding: Finding) -> str:
    if finding.added:
        return f"costs {dollars_text(finding.added)}"
    if finding.frees:
        return f"frees {dollars_text(finding.frees)}"
    if not finding.rule.saves:
        return "none"
    return "unknown" if finding.saving is None else dollars_text(finding.saving)


def _outcome(outcome: Outcome) -> list[str]:
    return [day_text(outcome.done_s), dollars_or_unknown(outcome.predicted), dollars_or_unknown(outcome.realised)]


def _details(row: ListedFinding) -> Iterator[str]:
    finding = row.finding
    yield from (f"{finding.title} ({row.id})", finding.message, "")
    if row.outcome:
        yield "Done on {}. A month, it was to save {}, and saves {}.".format(*_outcome(row.outcome))
    else:
        yield f"{'A month' if finding.frees else 'Saving a month'}: {_amount(finding)}. {finding.condition}".rstrip()
    yield from (f"- {sentence}" for sentence in finding.evidence)
    if row.dismissal:
        yield f"- Dismissed by {row.dismissal.by} on {minute_text(row.dismissal.at_s)}: {row.dismissal.reason}"
    for change in finding.changes:
        yield from ("", f"# {change.note}", *change.text.split("\n"))


class Command(CostboardCommand):
    help = "List what to change, by money saved, or dismiss a finding."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?", help="the cluster (default: all)")
        parser.add_argument("--rule", action="append", default=[], help=", ".join(FindingRule))
        parser.add_argument("--team", action="append", default=[], help="an empty name is Unassigned")
        parser.add_argument("--namespace", "-n", action="append", default=[])
        parser.add_argument("--state", default="", help="open (default), dismissed, done or all")
        one = parser.add_mutually_exclusive_group()
        one.add_argument("--show", metavar="ID", help="one finding, with its evidence and its change")
        one.add_argument("--dismiss", metavar="ID", help="set it aside; this needs --reason")
        one.add_argument("--restore", metavar="ID", help="undo a dismissal")
        parser.add_argument("--reason")
        add_format(parser)

    def handle(self, **options: Any) -> None:
        if options["reason"] is not None and not options["dismiss"]:
            raise UserError("--reason goes with --dismiss.")
        chosen = options["show"] or options["dismiss"] or options["restore"]
        given = {name: options[name] for name in ("rule", "team", "namespace")}
        given |= {"cluster": [options["name"] or ""], "state": [options["state"]]}
        asked = listing.parse({"state": [listing.ALL]} if chosen else given, OPERATOR)
        self._catch_up(options["name"])
        for team in set(asked.filters.get("team", ())).difference(["", *team_names(OPERATOR, ownership())]):
            raise UserError(f"There is no team named {team!r}.")
        if chosen:
            self._act(chosen := chosen.strip().lower(), options)
        found = listing.read(asked, patient=True)
        if chosen:
            found.visible = [row for row in found.visible if row.id == chosen]
        if options["format"] == "json":
            self.write_json({**summary_json(found), "findings": list(map(row_json, found.rows))})
        elif options["format"] == "csv":
            self.write_csv(COLUMNS, map(csv_row, found.rows))
        elif chosen:
            self.stdout.write("\n".join(printable(line) for line in _details(found.rows[0])))
        elif asked.state == listing.DONE:
            self._write_done(found)
        else:
            self._write_list(found)
        if options["format"] != "json" and not chosen:
            self.warn(found.warnings)

    def _catch_up(self, name: str | None) -> None:
        """There may be no worker."""
        clusters = [Cluster.objects.named(name)] if name else listing.clusters_for(OPERATOR)
        if not clusters:
            self.warn(["No cluster has a snapshot yet. Run `costboard snapshot`."])
        bring_all_up()
        for cluster in clusters:
            first_s, latest_s = cluster.history
            if cluster.removed:
                raise UserError(f"{cluster.name} was removed, so it has no findings.")
            state = comparisons.ask(cluster) if latest_s - first_s >= LEAST_HISTORY_S else None
            if state and state.due:
                self.tell(f"Comparing Fargate and EC2 for {cluster.name}…")
                comparisons.refresh(cluster)
            stored.refresh(cluster.id)

    def _act(self, finding_id: str, options: dict[str, Any]) -> None:
        if not (row := listing.find(OPERATOR, finding_id)):
            raise UserError(f"There is no finding {finding_id!r}. See `costboard findings --state all`.")
        if row.outcome and not options["show"]:
            raise UserError(f"The finding {finding_id} is done.")
        if options["dismiss"]:
            listing.dismiss(row, options["reason"] or "", "the command line")
        elif options["restore"]:
            listing.restore(row)

    def _write_done(self, found: Listing) -> None:
        self.stdout.write(found.sentence)
        if rows := [[r.id, r.finding.title, r.team or "", *_outcome(r.outcome)] for r in found.rows if r.outcome]:
            self.stdout.write("")
            self.write_table(["id", "what", "team", "done", "predicted", "realised"], rows, 4)

    def _write_list(self, found: Listing) -> None:
        self.stdout.write(found.sentence)
        if found.rows:
            self.stdout.write("")
            self.write_table(["id", "rule", "where", "team", "what", "a month"], map(self._cells, found.rows), 5)
        if any(row.finding.condition for row in found.rows):
            self.stdout.write("\n* The amount depends on nodes going away, changing or having room.")
        if found.total.overlap:
            self.tell(
                f"Note: {dollars_text(found.total.overlap)} of these findings is the same money, and counts once."
            )
        if found.dismissed and found.asked.state == listing.OPEN:
            self.tell(f"Note: {found.dismissed:,} dismissed. See them with --state dismissed.")
        if found.rows:
            self.tell("Note: `costboard findings --show ID` gives the evidence and the change.")

    @staticmethod
    def _cells(row: ListedFinding) -> list[str]:
        finding = row.finding
        where = "/".join(filter(None, dict.fromkeys([row.cluster, finding.namespace, finding.name])))
        what = f"Dismissed: {row.dismissal.reason}" if row.dismissal else finding.message
        what = f"Done: {finding.title}" if row.outcome else what
        amount = f"* {_amount(finding)}" if finding.condition else _amount(finding)
        return [row.id, finding.rule, where, row.team or "", what, amount]
