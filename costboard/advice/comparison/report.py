"""Reading stored comparisons: a cluster's answer, the verdicts on its workloads and teams, and a team's saving."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

from django.db.models import QuerySet

from clusters.models import Cluster
from costboard.advice.comparison import inputs, notes, stored
from costboard.advice.comparison.history import WorkloadIdentity
from costboard.advice.comparison.parameters import USUAL, ComparisonQuestion
from costboard.advice.comparison.result import (
    FARGATE,
    Moves,
    PartKey,
    PodCosts,
    Replay,
    Sizing,
    WorkloadPart,
    bundle_id,
    plus,
    scaled,
    total,
)
from costboard.advice.comparison.scenarios import Scenarios
from costboard.advice.comparison.verdict import Verdict
from costboard.advice.fargate_fit import NOT_CHECKED
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, ceil, duration_text, floor, minute_text
from costboard.base.money import divide, dollars_text, is_close
from costboard.base.warnings import CostWarning
from costboard.base.words import count
from costboard.reports.coverage import Coverage, coverage
from costboard.reports.query import Query
from costboard.reports.warnings import window_warnings
from costboard.reports.window import Window
from costboard.teams.access import OPERATOR, Viewer

_UNPRICED_MOVES = Moves(None, None)
_WITHHELD = "There is no comparison for this window and these options."


class WorkloadAnswer(NamedTuple):
    cluster: str
    named: WorkloadIdentity
    teams: tuple[str | None, ...]
    verdict: Verdict
    sizing: Sizing
    varied: bool  # its pods had more than one Fargate size

    @property
    def split(self) -> str | None:
        """Its platform in the best split."""
        return self.verdict.split


class TeamAnswer(NamedTuple):
    name: str | None
    verdict: Verdict
    workloads: list[WorkloadAnswer]  # as far as the team owns them

    @property
    def held_back(self) -> list[WorkloadAnswer]:
        return [one for one in self.workloads if not one.verdict.eligible]


def _most_expensive_first(verdict: Verdict) -> int:
    return -sum(verdict.now or verdict.ec2 or ())


def _team(name: str | None, amounts: PodCosts, moves: Moves, workloads: list[WorkloadAnswer]) -> TeamAnswer:
    splits = {one.split for one in workloads if one.verdict.eligible}
    verdict = Verdict(amounts, moves, bool(splits), team=True, split=next(iter(splits)) if len(splits) == 1 else None)
    return TeamAnswer(name, verdict, sorted(workloads, key=lambda one: _most_expensive_first(one.verdict)))


class ComparisonReport:
    """Teams are looked up here, from today's rules. Amounts in verdicts are for a month.

    Workloads, teams, warnings and notes are limited to what the viewer may see. The rest is for those who see all.
    """

    def __init__(
        self, cluster: Cluster, state: stored.StoredComparison, replay: Replay, viewer: Viewer = OPERATOR
    ) -> None:
        self.cluster, self.state, self.replay, self.viewer = cluster, state, replay, viewer
        self.terms = state.question.terms
        self.seconds = replay.end_s - replay.start_s
        self.scenarios = Scenarios(replay, self.terms, self.monthly)
        self._on_fargate = set(replay.on_fargate)

    def monthly(self, nano: int) -> int:
        return divide(nano * HOURS_PER_MONTH * HOUR, self.seconds)

    @cached_property
    def _parts(self) -> list[WorkloadPart]:
        return [part for part in self.replay.parts if self.viewer.sees(self._teams[part.key])]

    def _figures(self, parts: Sequence[WorkloadPart]) -> tuple[PodCosts, Moves]:
        moves = self.replay.moves.get(bundle_id(part.key for part in parts), _UNPRICED_MOVES)
        return scaled(total(part.amounts for part in parts), self.monthly), scaled(moves, self.monthly)

    def _workload(self, parts: Sequence[WorkloadPart], named: WorkloadIdentity) -> WorkloadAnswer:
        last_s = max(part.last_s for part in parts)
        latest = [part for part in parts if part.last_s == last_s]
        reasons = tuple(dict.fromkeys(reason for part in latest for reason in part.sizing.reasons))
        sizing = max(latest, key=lambda part: part.amounts.seconds).sizing._replace(reasons=reasons)
        split = ("fargate" if parts[0].workload_id in self._on_fargate else "ec2") if self.replay.best else None
        nodes = self.replay.node_changes.get(bundle_id(part.key for part in parts), ())
        return WorkloadAnswer(
            self.cluster.name,
            named,
            tuple(dict.fromkeys(self._teams[part.key] for part in parts)),
            Verdict(*self._figures(parts), not reasons, split=split, nodes=nodes),
            sizing,
            any(part.varied or part.sizing.size != sizing.size for part in parts),
        )

    def _workloads(self, parts: Iterable[WorkloadPart]) -> list[WorkloadAnswer]:
        by_id = defaultdict(list)
        for part in parts:
            by_id[part.workload_id].append(part)
        found = (self._workload(own, self._names[i]) for i, own in by_id.items())
        return sorted(found, key=lambda one: (_most_expensive_first(one.verdict), one.named))

    @cached_property
    def _names(self) -> dict[int, WorkloadIdentity]:
        return inputs.names_of({part.workload_id for part in self.replay.parts} | set(self.replay.daemonsets))

    @cached_property
    def _teams(self) -> dict[PartKey, str | None]:
        return inputs.teams_of({part.key for part in self.replay.parts})

    def workload(self, workload_id: int) -> WorkloadAnswer | None:
        if not (parts := [part for part in self._parts if part.workload_id == workload_id]):
            return None
        return self._workload(parts, inputs.names_of([workload_id])[workload_id])

    @cached_property
    def workloads(self) -> list[WorkloadAnswer]:
        """The most expensive first. DaemonSets are not among them, since their cost is in the others' shares."""
        return self._workloads(self._parts)

    @cached_property
    def teams(self) -> list[TeamAnswer]:
        by_team = defaultdict(list)
        for part in self._parts:
            by_team[self._teams[part.key]].append(part)
        if any(bundle_id(part.key for part in parts) not in self.replay.moves for parts in by_team.values()):
            self.state = stored.teams_changed(self.state)
        found = (_team(name, *self._figures(parts), self._workloads(parts)) for name, parts in by_team.items())
        return sorted(found, key=lambda team: (_most_expensive_first(team.verdict), team.name or ""))

    @property
    def daemonsets(self) -> list[WorkloadIdentity]:
        return sorted(self._names[workload_id] for workload_id in self.replay.daemonsets)

    @property
    def fixed_workloads(self) -> list[WorkloadIdentity]:
        """Those with pods on the nodes that are left out."""
        return sorted(inputs.names_of(self.replay.fixed_workloads).values())

    @property
    def held_back(self) -> list[WorkloadAnswer]:
        """The workloads that stay on nodes when all else is on Fargate."""
        return [one for one in self.workloads if not one.verdict.eligible]

    @cached_property
    def window(self) -> Window:
        """The whole hours that were replayed."""
        return Window(floor(self.replay.start_s, HOUR), ceil(self.replay.end_s, HOUR))

    @cached_property
    def coverage(self) -> Coverage:
        return coverage([self.cluster], self.window)

    @cached_property
    def warnings(self) -> list[CostWarning]:
        """Why the figures should not be taken at face value."""
        in_detail = self.viewer.sees_all
        own = notes.warnings(self.replay, self.terms, self._parts, in_detail)
        return [*own, *window_warnings(self.coverage, self.window, self.terms.basis, in_detail)]

    @property
    def notes(self) -> list[str]:
        """What was assumed."""
        whole = notes.on_cluster(self.replay, self.state.question, self.scenarios, self.monthly)
        return [*notes.on_terms(self.replay, self.terms), *(whole if self.viewer.sees_all else ()), NOT_CHECKED]

    @property
    def period_text(self) -> str:
        replay = self.replay
        if replay.run_rate:
            return "The latest snapshot, held for 730 hours."
        if not replay.typical:
            return f"A month at the pace of what ran from {minute_text(replay.start_s)} to {minute_text(replay.end_s)}."
        since = count(self.seconds // DAY, "day") if self.seconds > DAY else duration_text(self.seconds)
        pattern = f", with the pattern of the last {since}" if replay.varying else ""
        return f"A month of the cluster as it is now{pattern}."

    @property
    def terms_text(self) -> str:
        return notes.terms_text(self.replay, self.terms)

    @property
    def monthly_root_disks(self) -> int:
        """The part of today's cost that is assumed, so that today's nodes have disks as planned ones do."""
        return self.monthly(self.replay.root_disks)


def visible_clusters(viewer: Viewer) -> QuerySet[Cluster]:
    """Those with a snapshot. A member sees only the ones that their teams have run in."""
    return Query(Window(0, 0), viewer).clusters()


def read(
    cluster: Cluster, question: ComparisonQuestion = USUAL, viewer: Viewer = OPERATOR
) -> tuple[stored.StoredComparison, ComparisonReport | None]:
    """Never waits for a solver."""
    state = stored.ask(cluster, question)
    if state.error and not viewer.sees_all:  # it may name any workload
        state = state._replace(error=_WITHHELD)
    return state, ComparisonReport(cluster, state, state.replay, viewer) if state.replay else None


def fresh(cluster: Cluster, question: ComparisonQuestion = USUAL) -> ComparisonReport:
    state = stored.work_out(cluster, question)
    assert state.replay is not None
    return ComparisonReport(cluster, state, state.replay)


def current(cluster: Cluster, question: ComparisonQuestion = USUAL) -> ComparisonReport:
    """The stored answer if it still holds, or else a fresh one."""
    state, answer = read(cluster, question)
    return answer if answer and not state.due else fresh(cluster, question)


def across(answers: Iterable[ComparisonReport]) -> list[TeamAnswer]:
    """Each team over all the clusters."""
    by_name = defaultdict(list)
    for answer in answers:
        for team in answer.teams:
            by_name[team.name].append(team)
    found = []
    for name, teams in by_name.items():
        verdicts = [team.verdict for team in teams]
        moves = reduce(plus, (verdict.moves for verdict in verdicts))
        workloads = [one for team in teams for one in team.workloads]
        found.append(_team(name, total(verdict.amounts for verdict in verdicts), moves, workloads))
    return sorted(found, key=lambda team: (_most_expensive_first(team.verdict), team.name or ""))


class TeamSaving(NamedTuple):
    monthly: int | None  # nano-dollars after commitments and discounts; None while unknown
    sentence: str
    pending: bool = False  # some cluster's comparison is being worked out


def _in_cluster(answer: ComparisonReport, team: TeamAnswer) -> tuple[int, int, int]:
    """Of the workloads with a verdict that can be trusted: their number, their cost now, and their least."""
    number = now = least = 0
    for v in (one.verdict for one in team.workloads):
        if v.now and v.ec2 and v.trusted:
            number, now = number + 1, now + v.now.total
            least += v.fargate if v.choice == FARGATE and v.fargate is not None else v.ec2.total
    # What is still owed, or falls to other clusters, is no saving.
    side, baseline = answer.scenarios.advised.side, answer.scenarios.baseline.cost
    return number, now, least + divide(max(0, side.stranded + side.elsewhere) * now, baseline) if baseline else least


def team_saving(name: str | None) -> TeamSaving:
    """With each workload on its best platform, and nodes packed well. It never waits for a solver."""
    results = [read(one) for one in Cluster.objects.filter(removed=False).exclude(latest_s=None).defer("cursors")]
    found = [(answer, team) for _, answer in results if answer for team in answer.teams if team.name == name]
    pending = any(not (answer or state.error) or (answer and answer.state.outdated) for state, answer in results)
    number, now, least = map(sum, zip((0, 0, 0), *(_in_cluster(*pair) for pair in found), strict=True))
    if not number:
        why = "its workloads lack prices or requests" if found else "none of its workloads runs now"
        why = "it is still being worked out" if pending else why
        return TeamSaving(None, f"What better nodes would do for the team is not known: {why}.", pending)
    left_out = sum(len(team.workloads) for _, team in found) > number
    more = " Workloads without prices or requests are left out." if left_out else ""
    more += " This is being updated." if pending else ""
    if least >= now or is_close(least, now):
        sentence = f"Beyond its findings, better nodes would change the team's share little.{more}"
        return TeamSaving(0, sentence, pending)
    sentence = (
        f"The team's share of {dollars_text(now)} a month, idle included, would fall by about "
        f"{dollars_text(now - least)} if its clusters' nodes were packed well, with each workload on its best "
        f"platform. That takes changes to whole clusters and overlaps its findings, so do not add the two.{more}"
    )
    return TeamSaving(now - least, sentence, pending)
