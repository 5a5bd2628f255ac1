"""The findings that someone may see, with today's teams, and setting one aside with a reason."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from clusters.models import Cluster
from costboard.advice.comparison.inputs import teams_of
from costboard.advice.findings import done, stored, totals
from costboard.advice.findings.finding import Finding, FindingRule, Found
from costboard.advice.findings.run_rate import RunRate
from costboard.advice.tables import Dismissal
from costboard.base.clock import day_text, now_s
from costboard.base.errors import UserError
from costboard.base.grouping import grouped
from costboard.base.money import NANO, dollars_text
from costboard.base.parameters import check_values, choice, refuse_unknown
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import count
from costboard.ledger.payers import Payer
from costboard.reports import lines
from costboard.reports.coverage import coverage
from costboard.reports.query import Query
from costboard.reports.readiness import NotBuiltError, require_built
from costboard.reports.window import Window
from costboard.teams.access import Role, Viewer
from costboard.teams.models import ownership
from costboard.teams.ownership import Ownership

OPEN, DISMISSED, DONE, ALL = STATES = ("open", "dismissed", "done", "all")
FILTERS = ("rule", "team", "cluster", "namespace", "kind", "name")
_LEAST_GROWTH = 50 * NANO  # a month


class ListedFinding(NamedTuple):
    id: str
    cluster: str
    team: str | None
    finding: Finding
    outcome: done.Outcome | None = None
    dismissal: Dismissal | None = None

    @property
    def state(self) -> str:
        return DONE if self.outcome else DISMISSED if self.dismissal else OPEN

    @property
    def subject(self) -> tuple[str, str, str, str]:
        """As `WORKLOAD_FIELDS`."""
        return self.cluster, self.finding.namespace, self.finding.kind, self.finding.name


def _with_dismissal(row: ListedFinding, dismissal: Dismissal) -> ListedFinding:
    """Whoever set a small saving aside did not decide on a large one."""
    then, now = dismissal.saving, row.finding.saving or 0
    if then is None or now <= max(2 * then, then + _LEAST_GROWTH):
        return row._replace(dismissal=dismissal)
    message = f"{row.finding.message} It was dismissed at {dollars_text(then)} a month, and is back since it has grown."
    told = f"Dismissed by {dismissal.by} on {day_text(dismissal.at_s)}: {dismissal.reason}"
    return row._replace(finding=replace(row.finding, message=message, evidence=(*row.finding.evidence, told)))


_FIELDS: dict[str, Callable[[ListedFinding], str | None]] = {
    "rule": lambda row: row.finding.rule,
    "team": lambda row: row.team or ("" if row.finding.owners else None),  # a cluster's is not Unassigned
    "cluster": lambda row: row.cluster,
    "namespace": lambda row: row.finding.namespace,
    "kind": lambda row: row.finding.kind,
    "name": lambda row: row.finding.name,
}


class FindingFilters(NamedTuple):
    viewer: Viewer
    filters: Mapping[str, Sequence[str]] = {}
    state: str = OPEN


def parse(parameters: Mapping[str, Sequence[str]], viewer: Viewer) -> FindingFilters:
    """An empty team is Unassigned. Any other empty value is no filter."""
    refuse_unknown(parameters, (*FILTERS, "state"))
    check_values(parameters)
    filters = {name: [text for text in parameters.get(name, ()) if text or name == "team"] for name in FILTERS}
    filters["team"] = ownership().followed(filters["team"])
    filters["rule"] = [choice("rule", text, list(FindingRule)) for text in filters["rule"]]
    state = choice("state", ",".join(parameters.get("state", ())), STATES)
    return FindingFilters(viewer, {name: values for name, values in filters.items() if values}, state)


class _Owned(NamedTuple):
    stamp: object
    found: Found
    rows: list[ListedFinding]


_kept: dict[int, _Owned] = {}


def _rank(row: ListedFinding) -> tuple[int, int]:
    """Savings and freed room by size, then what saves nothing, and last what is unknown."""
    finding = row.finding
    return (1, 0) if finding.saving is None else (-max(finding.saving, finding.frees), -finding.added)


def _owned(state: stored.ReviewState, rules: Ownership, lines_stamp: object) -> _Owned:
    """A workload whose pods belong to several teams has none, so that no member sees another team's money."""
    cluster, stamp = state.cluster, (state.review and state.review.digest, state.cluster.name, rules, lines_stamp)
    if (kept := _kept.get(cluster.id)) and kept.stamp == stamp:
        return kept
    found = stored.read(cluster.id)
    teams = teams_of(key for one in found.findings for key in one.owners)
    rows = []
    for one in found.findings:
        owners = {teams[owner] for owner in one.owners}
        rows.append(
            ListedFinding(one.id_in(cluster.name), cluster.name, owners.pop() if len(owners) == 1 else None, one)
        )
    rows.sort(key=lambda row: (_rank(row), row.finding.namespace, row.finding.name, row.id))
    _kept[cluster.id] = kept = _Owned(stamp, found, rows)
    return kept


@dataclass
class Listing:
    asked: FindingFilters
    states: list[stored.ReviewState]
    found: dict[str, Found]  # by cluster
    visible: list[ListedFinding]  # in any state, and before the filters other than the clusters

    @cached_property
    def matching(self) -> list[ListedFinding]:
        return self.filtered(*self.asked.filters)

    def filtered(self, *names: str) -> list[ListedFinding]:
        rows = self.visible
        for name in names:
            field, allowed = _FIELDS[name], set(self.asked.filters[name])
            rows = [row for row in rows if field(row) in allowed]
        return rows

    def in_state(self, rows: list[ListedFinding]) -> list[ListedFinding]:
        state = self.asked.state
        return rows if state == ALL else [row for row in rows if row.state == state]

    @cached_property
    def rows(self) -> list[ListedFinding]:
        """The largest saving first."""
        return self.in_state(self.matching)

    @cached_property
    def open(self) -> list[ListedFinding]:
        return [row for row in self.matching if row.state == OPEN]

    @cached_property
    def realised(self) -> done.Realised:
        return done.Realised.of(row.outcome for row in self.matching if row.outcome)

    @property
    def realised_by_team(self) -> list[tuple[str | None, done.Realised]]:
        """The most first. Unassigned is empty, and None is the clusters' own findings."""
        rows = grouped((row for row in self.matching if row.outcome), _FIELDS["team"])
        found = ((team, done.Realised.of(filter(None, (row.outcome for row in own)))) for team, own in rows.items())
        return sorted(found, key=lambda pair: -pair[1].realised)

    @property
    def first(self) -> ListedFinding | None:
        """Where to start: the largest saving that is sure, or else the largest."""
        saving = [row for row in self.open if row.finding.saving]
        return min(saving, key=lambda row: bool(row.finding.condition), default=None)

    @property
    def dismissed(self) -> int:
        return sum(row.state == DISMISSED for row in self.matching)

    def counts(self, name: str) -> Counter[str | None]:
        """How many findings each value of a filter would leave."""
        return Counter(map(_FIELDS[name], self.in_state(self.filtered(*self.asked.filters.keys() - {name}))))

    @cached_property
    def total(self) -> totals.Total:
        """Of those that are open."""
        own: dict[str, list[Finding]] = {name: [] for name in self.found}
        for row in self.open:
            own[row.cluster].append(row.finding)
        parts = []
        for payer in {Payer.of(state.cluster) for state in self.states}:
            clusters = [state.cluster for state in self.states if Payer.of(state.cluster) == payer]
            at_s = max(cluster.history.latest_s for cluster in clusters)
            bill = RunRate(payer, at_s) if payer.learned_agreements().commitments else None
            each = (totals.InCluster(own[c.name], self.found[c.name].most_by_moves) for c in clusters)
            parts.append(totals.total(each, bill))
        return totals.Total._make(map(sum, zip(totals.Total(), *parts, strict=True)))

    @property
    def sentence(self) -> str:
        if self.asked.state == DONE:
            return self.realised.sentence
        if not self.open:
            return "Findings are being worked out." if self.pending else "Nothing was found to change."
        return f"Acting on {count(len(self.open), 'finding')} {self.total.sentence}"

    @property
    def pending(self) -> list[str]:
        return [state.cluster.name for state in self.states if state.outdated]

    def require_current(self) -> None:
        """For a CSV, which has no place for a warning."""
        if self.pending:
            raise NotBuiltError("the findings")
        history = Window(0, now_s())
        require_built(coverage([state.cluster for state in self.states], history), history)

    @property
    def snapshot_s(self) -> int | None:
        """Of the cluster whose findings are oldest."""
        return min((state.review.snapshot_s for state in self.states if state.review), default=None)

    @property
    def not_looked_at(self) -> list[str]:
        return [sentence for found in self.found.values() for sentence in found.unchecked]

    @property
    def warnings(self) -> list[CostWarning]:
        waiting = "The findings of {} are being worked out, so some may be missing or old."
        return [
            *(CostWarning(WarningCode.OUTDATED, waiting.format(name)) for name in self.pending),
            *(CostWarning(WarningCode.NOT_CHECKED, sentence) for sentence in self.not_looked_at),
        ]


def clusters_for(viewer: Viewer) -> list[Cluster]:
    return list(Query(Window(0, 0), viewer).clusters().filter(removed=False))


def read(asked: FindingFilters, patient: bool = False) -> Listing:
    """It never waits for a solver, and only if `patient` for the rules on a large cluster."""
    viewer, clusters = asked.viewer, clusters_for(asked.viewer)
    for gone in _kept.keys() - {cluster.id for cluster in clusters} if viewer.sees_all else ():
        _kept.pop(gone, None)
    if names := asked.filters.get("cluster"):
        clusters = [cluster for cluster in clusters if cluster.name in names]
    states, rules, lines_stamp = stored.ask(clusters, patient), ownership(), lines.stamp()
    owned = {state.cluster.name: _owned(state, rules, lines_stamp) for state in states}
    dismissals = {one.finding: one for one in Dismissal.objects.filter(cluster__in=clusters)}
    rows = [row for own in owned.values() for row in own.rows]
    rows = [_with_dismissal(row, dismissals[row.id]) if row.id in dismissals else row for row in rows]
    if len(owned) > 1:
        rows.sort(key=_rank)
    rows += (ListedFinding(*one) for one in done.read(clusters))
    rows = rows if viewer.sees_all else [row for row in rows if viewer.sees(row.team)]
    return Listing(asked, states, {name: own.found for name, own in owned.items()}, rows)


LONGEST_REASON = 500


def may_dismiss(viewer: Viewer, row: ListedFinding) -> bool:
    """A viewer sees everything and changes nothing."""
    return not row.outcome and (viewer.administers or (viewer.role == Role.MEMBER and row.team in viewer.teams))


def find(viewer: Viewer, finding_id: str) -> ListedFinding | None:
    """None for another team's, as for one that does not exist."""
    return next((row for row in read(FindingFilters(viewer, state=ALL)).rows if row.id == finding_id), None)


def dismiss(row: ListedFinding, reason: str, by: str) -> ListedFinding:
    if not (reason := " ".join(reason.split())):
        raise UserError("Say why the finding is dismissed.", "reason")
    if len(reason) > LONGEST_REASON or not reason.isprintable():
        raise UserError(f"A reason is up to {LONGEST_REASON} printable characters.", "reason")
    fields = {"cluster": Cluster.objects.named(row.cluster), "reason": reason, "by": by, "at_s": now_s()}
    fields["saving"] = row.finding.saving
    return row._replace(dismissal=Dismissal.objects.update_or_create(finding=row.id, defaults=fields)[0])


def restore(row: ListedFinding) -> None:
    Dismissal.objects.filter(finding=row.id).delete()
