"""A comparison as JSON, which is also the source of its CSV. An unknown amount is null."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, TypedDict, cast

from costboard.advice.comparison.report import ComparisonReport, TeamAnswer, WorkloadAnswer
from costboard.advice.comparison.result import EC2, FARGATE, LayoutCost, Layouts
from costboard.advice.comparison.scenarios import TITLES, Scenario, ScenarioChange
from costboard.advice.comparison.stored import StoredComparison
from costboard.advice.comparison.verdict import EITHER, UNKNOWN, UNTRUSTED, Verdict
from costboard.advice.estimates.serializers import FargateFitJson, FleetJson, GravitonFleetJson, NodeCounts, nodes_json
from costboard.advice.purchase_options import LABELS
from costboard.base.clock import HOURS_PER_MONTH, rfc3339
from costboard.base.json_types import (
    ClusterName,
    Currency,
    Money,
    TeamName,
    Time,
    WarningsJson,
    WorkloadNameJson,
    doc,
    example,
    one_of,
    warnings_json,
)
from costboard.base.money import CENT, decimal_or_none, decimal_text, dollars_text, whole_cents
from costboard.base.serializing import From, WrittenBy, serialize
from costboard.base.warnings import CostWarning, WarningCode
from costboard.reports.output import BasisChoice
from costboard.teams.models import ownership

WORKLOAD_COLUMNS = (
    *("cluster", "namespace", "kind", "name", "teams", "platform", "monthly_now", "monthly_on_fargate"),
    *("monthly_on_ec2", "fargate_size", "break_even_utilisation", "monthly_bill_change_to_fargate"),
    *("monthly_bill_change_to_ec2", "choice", "best_split", "verdict", "reasons"),
)


ScenarioChangeJson = TypedDict("ScenarioChangeJson", dict.fromkeys(("total", *ScenarioChange._fields), Money))  # type: ignore[misc]
_Fraction = Annotated[float, WrittenBy(lambda fraction: round(fraction, 4))]
_FromToday = Annotated[ScenarioChangeJson | None, doc("From today. The other fields add up to `total`.")]


class ScenarioJson(TypedDict):
    cost: Annotated[Money | None, doc("Over the time replayed.")]
    change: _FromToday
    monthly_cost: Annotated[Money | None, From("monthly")]
    monthly_change: _FromToday
    monthly_fargate: Money | None
    monthly_nodes: Money | None
    monthly_unshared: Money | None
    monthly_stranded: Annotated[
        Money | None, doc("The part of the cost that is commitment left unused beyond today's.")
    ]
    monthly_other_clusters: Annotated[
        Money | None, doc("What they pay more, as their part of the commitments changes.")
    ]
    monthly_new_plan_unused: Money | None
    new_plan_hourly: Money | None
    nodes_at_peak: Annotated[NodeCounts, From("types")]


class LatestPlanJson(FleetJson):
    """The latest snapshot's pods, on on-demand nodes at list prices."""

    lower_bound: Money
    single_type: FleetJson
    graviton: GravitonFleetJson | None


class CostWithOverheadJson(TypedDict):
    monthly_cost: Annotated[Money | None, From("total")]
    own: Money | None
    daemonsets: Money | None
    idle: Money | None


class CurrentCostJson(CostWithOverheadJson):
    finished_pods: Money


class FargateCostJson(TypedDict):
    eligible: bool
    monthly_cost: Annotated[Money | None, From("fargate")]
    rounding: Money | None


class SizedFargateCostJson(FargateCostJson, FargateFitJson):
    pass


class MoveJson(TypedDict):
    monthly_change: Annotated[Money | None, From("change")]
    added: Money | None
    saved: Money | None
    commitments: Money | None
    stranded: Money | None
    message: Annotated[str, example("If only this workload moved to Fargate, the bill would rise by $42.53 a month.")]


class MovesJson(TypedDict, total=False):
    to_fargate: MoveJson
    to_ec2: MoveJson


class _VerdictFields(TypedDict):
    platform: Annotated[str, one_of((EC2, FARGATE, "both")), doc("Where it ran.")]
    choice: Annotated[str, one_of((EC2, FARGATE, EITHER, UNKNOWN, UNTRUSTED))]
    trusted: bool
    verdict: Annotated[
        str, example("It belongs on EC2, at $31.20 a month against $42.53 on Fargate."), From("sentence")
    ]
    now: CurrentCostJson
    ec2: CostWithOverheadJson
    break_even_utilisation: Annotated[_Fraction | None, From("break_even")]
    utilisation_now: _Fraction | None
    planned_utilisation: _Fraction | None
    if_moved_alone: MovesJson


class WorkloadVerdictJson(WorkloadNameJson, _VerdictFields):
    teams: list[TeamName | None]
    fargate: SizedFargateCostJson
    best_split: Annotated[str, one_of((EC2, FARGATE))] | None


class TeamVerdictJson(_VerdictFields):
    team: TeamName | None
    fargate: FargateCostJson


class IneligibleWorkloadJson(WorkloadNameJson):
    reasons: Annotated[list[str], doc("Why it cannot run on Fargate.")]


_Scenarios = TypedDict("_Scenarios", dict.fromkeys(TITLES, ScenarioJson), total=False)  # type: ignore[misc]


class _ClusterFigures(_Scenarios, total=False):
    verdict: Annotated[str, example("Running everything on Fargate would save $310.00 a month (9%).")]
    advised: Annotated[str, one_of(list(TITLES)[1:])] | None
    latest_plan: LatestPlanJson | None
    monthly_root_disks: Money
    monthly_control_plane: Money
    monthly_spot_discount: Money
    left_out: Annotated[list[str], doc("Nodes that no plan can stand in for. They and their pods are in no figure.")]
    daemonsets: list[WorkloadNameJson]


class ComparisonStateJson(WarningsJson):
    cluster: ClusterName
    status: Annotated[str, one_of(("ready", "outdated", "computing", "failed")), doc("The last two have no figures.")]
    computed_at: Annotated[Time | None, From("computed_s")]
    error: Annotated[str | None, example("Nothing of production was observed in this window.")]


class ComparisonJson(ComparisonStateJson, _ClusterFigures, total=False):
    start: Time | None
    end: Time | None
    run_rate: Annotated[bool, doc("There is less than an hour of history, so the latest snapshot is held.")]
    typical_week: Annotated[bool, doc("It is of the cluster as it is now, with the pattern from `start` to `end`.")]
    currency: Currency
    basis: Annotated[BasisChoice, doc("`effective` here also takes the rates and discounts that the AWS bill shows.")]
    purchase: Annotated[str, one_of(LABELS)]
    stays_on_nodes: list[IneligibleWorkloadJson]
    workloads: list[WorkloadVerdictJson]
    teams: list[TeamVerdictJson]
    notes: Annotated[list[str], example(["Every side is at effective prices."])]


def _scenario(scenario: Scenario, answer: ComparisonReport) -> ScenarioJson:
    side = scenario.side
    monthly = {
        "monthly_fargate": side.fargate,
        "monthly_nodes": side.nodes,
        "monthly_unshared": side.unshared,
        "monthly_stranded": side.stranded,
        "monthly_other_clusters": side.elsewhere,
        "monthly_new_plan_unused": side.new_unused,
    }
    amounts = {name: answer.monthly(nano) for name, nano in monthly.items()} | {"new_plan_hourly": side.new_commitment}
    spent = scenario._replace(cost=None, change=None) if answer.replay.run_rate else scenario
    written = {name: decimal_text(nano) if side.known else None for name, nano in amounts.items()}
    return serialize(ScenarioJson, spent, **written)


def _layout_cost(one: LayoutCost) -> FleetJson:
    fleet: FleetJson = {"monthly_cost": decimal_text(one.hourly * HOURS_PER_MONTH), "nodes": nodes_json(one.types)}
    if one.fees:
        fleet["monthly_auto_mode_fee"] = decimal_text(one.fees * HOURS_PER_MONTH)
    return fleet


def _layouts(found: Layouts) -> LatestPlanJson:
    graviton: GravitonFleetJson | None = None
    if found.graviton:
        saving = (found.mix.hourly - found.graviton.hourly) * HOURS_PER_MONTH
        graviton = {**_layout_cost(found.graviton), "monthly_saving": decimal_text(saving)}
    return {
        **_layout_cost(found.mix),
        "lower_bound": decimal_text(found.lower_bound * HOURS_PER_MONTH),
        "single_type": _layout_cost(found.single),
        "graviton": graviton,
    }


def _on_fargate(verdict: Verdict) -> FargateCostJson:
    rounding = decimal_or_none(verdict.amounts.rounding) if verdict.eligible else None
    return serialize(FargateCostJson, verdict, rounding=rounding)


def _verdict(verdict: Verdict) -> _VerdictFields:
    moves = {
        f"to_{to}": serialize(MoveJson, shift, message=message)
        for (to, shift), message in zip(verdict.shifts.items(), verdict.move_sentences, strict=True)
    }
    now = serialize(CurrentCostJson, verdict.now, finished_pods=decimal_text(verdict.finished))
    return serialize(_VerdictFields, verdict, now=now, if_moved_alone=moves)


def _workload(one: WorkloadAnswer) -> WorkloadVerdictJson:
    size = one.sizing.size if one.verdict.eligible else None
    return {
        **serialize(WorkloadNameJson, one.named),
        "teams": list(one.teams),
        **_verdict(one.verdict),
        "fargate": {
            **_on_fargate(one.verdict),
            "reasons": list(one.sizing.reasons),
            "vcpu": size.cpu_millicores / 1000 if size else None,
            "memory_gb": size.memory_mib / 1024 if size else None,
            "steps": list(one.sizing.steps) if size else [],
        },
        "best_split": one.split,
    }


def workload_rows(workloads: Iterable[WorkloadAnswer]) -> list[dict[str, Any]]:
    """With `WORKLOAD_COLUMNS`."""
    rows = []
    for one in workloads:
        v, shifts = one.verdict, (one.verdict.shifts.get(to) for to in ("fargate", "ec2"))
        values = (
            *(one.cluster, *one.named, " ".join(filter(None, one.teams)), v.platform),
            *map(decimal_or_none, (v.now.total if v.now else None, v.fargate, v.ec2.total if v.ec2 else None)),
            *(str(one.sizing.size or "") if v.eligible else "", v.break_even and round(v.break_even, 4)),
            *(decimal_or_none(shift.change if shift else None) for shift in shifts),
            *(v.choice, one.split, v.sentence, " ".join(one.sizing.reasons)),
        )
        rows.append(dict(zip(WORKLOAD_COLUMNS, values, strict=True)))
    return rows


def _is_named(one: WorkloadAnswer, wanted: str) -> bool:
    namespace, kind, name = one.named
    return wanted.lower() in (text.lower() for text in (name, f"{namespace}/{name}", f"{namespace}/{kind}/{name}"))


def select(
    answer: ComparisonReport, workloads: Sequence[str] = (), teams: Sequence[str] = ()
) -> tuple[list[WorkloadAnswer], list[TeamAnswer]]:
    """A workload is NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME, and "" is the team of those that have none."""
    teams = teams and ownership().followed(teams)
    chosen = [team for team in answer.teams if (team.name or "") in teams] if teams else answer.teams
    owned = [one for team in chosen for one in team.workloads] if teams else answer.workloads
    if not workloads:
        return owned, chosen
    return [one for one in owned if any(_is_named(one, wanted) for wanted in workloads)], chosen if teams else []


def state_json(cluster: str, state: StoredComparison) -> ComparisonStateJson:
    status = "failed" if state.error else "computing" if not state.replay else "outdated" if state.outdated else "ready"
    return serialize(ComparisonStateJson, state, cluster=cluster, status=status, **warnings_json([]))


def _cluster(answer: ComparisonReport) -> _ClusterFigures:
    replay, scenarios = answer.replay, answer.scenarios
    return {
        "verdict": f"{scenarios.sentence} {scenarios.explanation}".rstrip(),
        "advised": scenarios.advised.name if replay.best else None,
        **cast(_Scenarios, {scenario.name: _scenario(scenario, answer) for scenario in scenarios.all}),
        "latest_plan": _layouts(replay.layouts) if replay.layouts else None,
        "monthly_root_disks": decimal_text(answer.monthly_root_disks),
        "monthly_control_plane": decimal_text(answer.monthly(replay.control_plane)),
        "monthly_spot_discount": decimal_text(answer.monthly(replay.spot_discount)),
        "left_out": replay.fixed_groups,
        "daemonsets": [serialize(WorkloadNameJson, named) for named in answer.daemonsets],
    }


def answer_json(answer: ComparisonReport, workloads: Sequence[str] = (), teams: Sequence[str] = ()) -> ComparisonJson:
    """The cluster's own figures hold every team's, so they are left out for a member."""
    replay, (shown, shown_teams) = answer.replay, select(answer, workloads, teams)
    outdated = [CostWarning(WarningCode.OUTDATED, answer.state.outdated)] if answer.state.outdated else []
    return {
        **state_json(answer.cluster.name, answer.state),
        "start": None if replay.run_rate else rfc3339(replay.start_s),
        "end": None if replay.run_rate else rfc3339(replay.end_s),
        "run_rate": replay.run_rate,
        "typical_week": replay.typical,
        "currency": "USD",
        "basis": answer.terms.basis,
        "purchase": answer.terms.purchase,
        **(_cluster(answer) if answer.viewer.sees_all else _ClusterFigures()),
        "stays_on_nodes": [
            serialize(IneligibleWorkloadJson, one.named, reasons=list(one.sizing.reasons)) for one in answer.held_back
        ],
        "workloads": [_workload(one) for one in shown],
        "teams": [
            {"team": team.name, **_verdict(team.verdict), "fargate": _on_fargate(team.verdict)} for team in shown_teams
        ],
        **warnings_json(outdated + answer.warnings, answer.viewer.audience),
        "notes": answer.notes,
    }


def layout_rows(found: Layouts) -> list[tuple[str, str, int]]:
    """For people: a title, what it is made of, and its monthly cost."""

    def row(title: str, one: LayoutCost, more: str = "") -> tuple[str, str, int]:
        parts = ", ".join(f"{number:,} × {name}" for name, number in one.types)
        if one.fees:  # in whole cents, so that the two add up as shown
            whole, fees = (whole_cents(nano * HOURS_PER_MONTH) for nano in (one.hourly, one.fees))
            parts += f" for {dollars_text(whole - fees)}, plus {dollars_text(fees)} of Auto Mode fees"
        return title, parts + more, one.hourly

    rows = [row("Cheapest mix of types", found.mix), row("One type for each pool", found.single)]
    rows.append(("Lower bound", "No mix under these rules costs less", found.lower_bound))
    if found.graviton:
        saving = dollars_text((found.mix.hourly - found.graviton.hourly) * HOURS_PER_MONTH)
        rows.append(row("On Graviton", found.graviton, f"; saves {saving} if the images run on Arm"))
    return [(title, parts, hourly * HOURS_PER_MONTH) for title, parts, hourly in rows]


def remainder_rows(answer: ComparisonReport) -> list[tuple[str, list[int | None]]]:
    """What no workload bears of a month today, on Fargate and on EC2. With these, the workloads add up to each."""
    sides = [scenario.side for scenario in (answer.scenarios.baseline, answer.scenarios.fargate, answer.scenarios.ec2)]
    shared = sum(part.amounts.stranded for part in answer.replay.parts)
    rows = {
        "Nodes without workloads": [side.unshared for side in sides],
        "Nodes for what cannot run on Fargate": [0, sides[1].nodes, 0],
        "Change in unused commitment": [sides[0].stranded, sides[1].stranded - shared, sides[2].stranded],
    }
    return [
        (title, [answer.monthly(nano) if side.known else None for side, nano in zip(sides, amounts, strict=True)])
        for title, amounts in rows.items()
        if any(side.known and abs(answer.monthly(nano)) >= CENT for side, nano in zip(sides, amounts, strict=True))
    ]
