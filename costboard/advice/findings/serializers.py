"""Findings as JSON and CSV, which the command, the page and the API share."""

from typing import Annotated, Any, TypedDict

from costboard.advice.findings import totals
from costboard.advice.findings.finding import FindingRule
from costboard.advice.findings.listing import STATES, ListedFinding, Listing
from costboard.base.clock import rfc3339
from costboard.base.json_types import (
    ClusterName,
    Currency,
    Money,
    NamespaceName,
    ObjectKind,
    ObjectName,
    TeamName,
    Time,
    WarningsJson,
    csv_columns,
    doc,
    example,
    one_of,
    warnings_json,
)
from costboard.base.money import decimal_or_none, decimal_text
from costboard.base.serializing import From, serialize

RuleChoice = Annotated[str, one_of(FindingRule)]


class RemediationJson(TypedDict):
    language: Annotated[str, one_of(["yaml", "shell"])]
    note: Annotated[str, example("Merge this into its manifest.")]
    text: Annotated[str, example("spec: …")]


class DismissalJson(TypedDict):
    by: Annotated[str, example("admin")]
    at: Time
    reason: Annotated[str, example("It needs the memory at the end of the year.")]


class _FindingColumns(TypedDict):
    id: Annotated[str, doc("It stays the same from one snapshot to the next.", "1f0c5e2ab7d94c36")]
    rule: RuleChoice
    cluster: ClusterName
    namespace: NamespaceName | None
    kind: ObjectKind
    name: ObjectName
    team: TeamName | None
    title: Annotated[str, example("Trim web into a smaller Fargate size")]
    message: Annotated[str, example("Request 7936Mi of memory in place of 8Gi. A pod is then billed as 1 vCPU / 8 GB.")]
    monthly_saving: Annotated[Money | None, doc("Over all replicas, after discounts. Null if it is unknown.")]
    monthly_added_cost: Annotated[Money | None, doc("Where the change costs money.")]
    condition: Annotated[str | None, doc("Null if the amount is sure.", "The saving comes only as nodes go away.")]
    evidence: Annotated[list[str], example(["A pod costs $0.044925 an hour less at list prices."])]


class _LaterColumns(TypedDict):
    state: Annotated[str, one_of(STATES[:-1])]
    monthly_capacity_freed: Annotated[Money | None, doc("What the room that it frees on nodes is worth.")]
    done_at: Time | None
    predicted_monthly_saving: Annotated[Money | None, doc("Once it is done.")]
    realised_monthly_saving: Annotated[Money | None, doc("Null until it is done and can be measured.")]


class NodeChangeJson(TypedDict):
    node_group: Annotated[str | None, doc("Null for a new one.", "general")]
    instance_type: Annotated[str, example("m6i.large")]
    number: Annotated[int, doc("Negative for nodes that go.")]


class FindingJson(_FindingColumns, _LaterColumns):
    changes: list[RemediationJson]
    nodes: Annotated[list[NodeChangeJson], doc("The nodes that the change adds and removes.")]
    dismissed: DismissalJson | None


class TotalSavingJson(TypedDict):
    sentence: Annotated[str, example("Acting on 1 finding would save $12.50 a month.")]
    monthly_saving: Annotated[Money, doc("What the open findings that pass the filters surely save together.")]
    monthly_saving_with_nodes: Annotated[Money, doc("In addition, if nodes go away, change or have room.")]
    monthly_overlap: Annotated[Money, doc("What a plain sum of the findings has in addition to those two.")]
    unknown: Annotated[int, doc("The findings whose saving is unknown.")]
    method: Annotated[list[str], example(["Of the ways to trim or move one workload, only the largest counts."])]


class RealisedJson(TypedDict):
    findings: Annotated[int, doc("Those that are done.")]
    unmeasured: Annotated[int, doc("Those of them that are in neither amount.")]
    predicted_monthly_saving: Annotated[Money, From("predicted")]
    realised_monthly_saving: Annotated[Money, From("realised")]


class TeamRealisedJson(RealisedJson):
    team: Annotated[TeamName | None, doc("Empty for Unassigned, and null for the findings of clusters.")]


class TotalRealisedJson(RealisedJson):
    sentence: Annotated[str, example("Following 1 finding saves $12.50 a month, where $12.50 was predicted.")]
    teams: list[TeamRealisedJson]


class FindingsSummaryJson(WarningsJson):
    currency: Currency
    basis: Annotated[str, doc("With the rates and discounts that the AWS bill shows, if one is read.", "effective")]
    total: TotalSavingJson
    done: TotalRealisedJson
    dismissed: Annotated[int, doc("The dismissed findings that pass the filters.")]
    pending: Annotated[bool, doc("Some cluster's findings are being worked out: ask again.")]


_DISMISSED = (f"dismissed_{name}" for name in csv_columns(DismissalJson))
COLUMNS = (*csv_columns(_FindingColumns), "change", *_DISMISSED, *csv_columns(_LaterColumns))


def row_json(row: ListedFinding) -> FindingJson:
    finding, (done_s, predicted, realised) = row.finding, row.outcome or (None, None, None)
    return serialize(
        FindingJson,
        finding,
        id=row.id,
        cluster=row.cluster,
        team=row.team,
        monthly_saving=decimal_or_none(finding.saving),
        monthly_added_cost=decimal_or_none(finding.added or None),
        state=row.state,
        monthly_capacity_freed=decimal_or_none(finding.frees or None),
        done_at=done_s and rfc3339(done_s),
        predicted_monthly_saving=decimal_or_none(predicted),
        realised_monthly_saving=decimal_or_none(realised),
        dismissed=row.dismissal and serialize(DismissalJson, row.dismissal),
    )


def csv_row(row: ListedFinding) -> dict[str, Any]:
    found = row_json(row)
    dismissal = {f"dismissed_{name}": value for name, value in (found["dismissed"] or {}).items()}
    steps = (f"# {change['note']}\n{change['text']}" for change in found["changes"])
    return {**found, **dismissal, "evidence": " ".join(found["evidence"]), "change": "\n".join(steps)}


def summary_json(listing: Listing) -> FindingsSummaryJson:
    total = listing.total
    teams = [serialize(TeamRealisedJson, own, team=team) for team, own in listing.realised_by_team]
    return {
        "currency": "USD",
        "basis": "effective",
        "total": {
            "sentence": listing.sentence,
            "monthly_saving": decimal_text(total.sure),
            "monthly_saving_with_nodes": decimal_text(total.with_nodes),
            "monthly_overlap": decimal_text(total.overlap),
            "unknown": total.unknown,
            "method": list(totals.HOW_TOTALS_COUNT),
        },
        "done": serialize(TotalRealisedJson, listing.realised, teams=teams),
        "dismissed": listing.dismissed,
        "pending": bool(listing.pending),
        **warnings_json(listing.warnings, listing.asked.viewer.audience),
    }
