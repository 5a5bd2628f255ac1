"""The tools about what to do: findings, Fargate or EC2, and estimates."""

from collections.abc import Mapping
from typing import Annotated, Any, Required

from costboard.advice.comparison import serializers as comparison_json
from costboard.advice.comparison import stored as comparisons
from costboard.advice.comparison.parameters import parse_question
from costboard.advice.comparison.report import ComparisonReport, read
from costboard.advice.comparison.scenarios import TITLES
from costboard.advice.estimates import service as estimates
from costboard.advice.estimates.serializers import answer_json
from costboard.advice.findings import listing
from costboard.advice.findings.platforms import LEAST_HISTORY_S
from costboard.advice.findings.serializers import RuleChoice, row_json, summary_json
from costboard.advice.purchase_options import MEANING
from costboard.api.comparisons import named_clusters
from costboard.base.errors import UserError
from costboard.base.json_types import doc, one_of
from costboard.base.words import listing as in_words
from costboard.ledger.build import bring_all_up
from costboard.mcp.tool import (
    Caller,
    Json,
    Limited,
    limit_of,
    listed,
    only,
    parameters,
    unless_nothing,
    without_details,
)
from costboard.reports.rule_preview import team_names
from costboard.teams.models import ownership

_MOST_CLUSTERS = 10
_Purchase = Annotated[str, doc(f"How to buy: {MEANING}.")]
_Teams = Annotated[list[str], doc("Only these. An empty name is Unassigned.")]


class FindingArguments(Limited, total=False):
    id: Annotated[str, doc("One finding in full, with its evidence and the change to make.")]
    cluster: list[str]
    team: _Teams
    namespace: list[str]
    name: Annotated[list[str], doc("Of a workload or another object.")]
    rule: list[RuleChoice]
    state: Annotated[str, one_of(listing.STATES), doc("The default is open. Those that are done say what was saved.")]


class ComparisonArguments(Limited, total=False):
    cluster: Annotated[list[str], doc(f"Up to {_MOST_CLUSTERS}. The default is all.")]
    workload: Annotated[list[str], doc("List only these: NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME.")]
    team: _Teams
    window: Annotated[
        str, doc("Compare what ran then, such as 7d or 2026-05. The default is the cluster as it is now.")
    ]
    purchase: _Purchase


class EstimateArguments(Limited, total=False):
    manifests: Required[Annotated[str, doc("Rendered YAML or JSON, such as `helm template` writes.")]]
    baseline: Annotated[str, doc("The manifests before a change, to get what the change adds.")]
    cluster: Annotated[str, doc("For its region, prices, DaemonSets, sidecars and storage classes.")]
    region: Annotated[str, doc("Required without a cluster.", "us-east-1")]
    namespace: Annotated[str, doc("For objects that name none.")]
    duration: Annotated[str, doc("How long a job's pod runs: 10m, or backup=2h for one job. Commas join several.")]
    purchase: _Purchase


def _check_teams(caller: Caller, asked: Mapping[str, Any]) -> None:
    """A slip would read as nothing to change."""
    rules = ownership()
    for team in filter(None, asked.get("team", ())):
        if rules.canonical(team) not in team_names(caller.viewer, rules):
            raise UserError(f"You see no team named {team[:100]!r}.", "team")


def _finding(row: listing.ListedFinding) -> Json:
    found = row_json(row)
    more = ("monthly_added_cost", "monthly_capacity_freed", "condition", "dismissed")
    done = ("done_at", "predicted_monthly_saving", "realised_monthly_saving") if row.outcome else ()
    named = unless_nothing(found, "id", "rule", "state", "cluster", "namespace", "kind", "name", "team", "title")
    return named | only(found, "monthly_saving", *done) | unless_nothing(found, *more)


def list_findings(caller: Caller, asked: FindingArguments) -> Json:
    """What to change to save money, the largest saving first: rightsizing, cheaper nodes, unused volumes and the like.

    Findings overlap, so never add up their savings: quote `total`. A saving with a `condition` comes only if that
    holds. Ask again with a finding's `id` for its evidence and the exact change. Nothing is changed in any cluster.
    """
    given = {"state": [listing.ALL]} if "id" in asked else parameters(asked)
    chosen, limit = listing.parse(given, caller.viewer), limit_of(asked)
    if names := chosen.filters.get("cluster"):
        named_clusters(caller.viewer, names)  # a slip would read as nothing to change
    if caller.patient:
        bring_all_up()
        for cluster in listing.clusters_for(caller.viewer):  # some findings rest on its comparison
            if cluster.history.latest_s - cluster.history.first_s >= LEAST_HISTORY_S and comparisons.ask(cluster).due:
                comparisons.refresh(cluster)
    _check_teams(caller, asked)
    found = listing.read(chosen, caller.patient)
    summary = summary_json(found)
    if "id" in asked:
        if not (rows := [row for row in found.rows if row.id == asked["id"]]):
            raise UserError(f"There is no finding with the id {asked['id'][:100]!r}.", "id")
        return {**row_json(rows[0]), **only(summary, "currency", "basis", "warnings")}
    return {
        **without_details(summary),
        "done": without_details(summary["done"], "teams"),
        **listed("findings", list(map(_finding, found.rows)), limit),  # they overlap, so the rest get no sum
    }


def _comparison(answer: ComparisonReport, asked: Mapping[str, Any], limit: int) -> Json:
    filters = asked.get("workload", ()), asked.get("team", ())
    found: Json = dict(comparison_json.answer_json(answer, *filters))
    amounts = ("monthly_now", "monthly_on_fargate", "monthly_on_ec2")
    moves = ("monthly_bill_change_to_fargate", "monthly_bill_change_to_ec2")
    workloads = [
        only(row, "namespace", "kind", "name", "platform", "choice", "verdict", *amounts)
        | {name: row[name] for name in (*moves, "reasons") if row[name]}
        for row in comparison_json.workload_rows(comparison_json.select(answer, *filters)[0])
    ]
    scenarios = {
        name: {"title": title, **only(found[name], "monthly_cost")} for name, title in TITLES.items() if name in found
    }
    teams = [only(team, "team", "choice", "verdict") for team in found["teams"]]
    return {
        **only(found, "cluster", "status", "verdict", "advised", "start", "end", "currency", "basis", "purchase"),
        **({"scenarios": scenarios} if scenarios else {}),
        **listed("teams", teams, limit),
        **listed("workloads", workloads, limit, *amounts),
        **only(found, "warnings", "notes"),
    }


def compare_fargate_and_ec2(caller: Caller, asked: ComparisonArguments) -> Json:
    """Whether what runs in a cluster would cost less a month on Fargate, on well-packed EC2 nodes, or on a mix.

    It has a verdict for each cluster, team and workload. A workload's amounts include its share of idle and DaemonSets,
    so the bill changes by `monthly_bill_change_to_...` if it moves alone. If `status` is `computing`, ask again in a
    minute. For something that does not run yet, use estimate_manifests.
    """
    question, limit = parse_question(parameters(asked), ("cluster", "workload", "team")), limit_of(asked)
    if len(clusters := named_clusters(caller.viewer, asked.get("cluster", ()))) > _MOST_CLUSTERS:
        names = in_words([cluster.name for cluster in clusters], 100)
        raise UserError(f"Name up to {_MOST_CLUSTERS} clusters, of {names}.", "cluster")
    found = []
    for cluster in clusters:
        if caller.patient and comparisons.ask(cluster, question).due:
            comparisons.refresh(cluster)
        state, answer = read(cluster, question, caller.viewer)
        if answer:
            found.append(_comparison(answer, asked, -(-limit // len(clusters))))
        else:
            found.append(without_details(comparison_json.state_json(cluster.name, state)))
    _check_teams(caller, asked)
    return {"comparisons": found}


def estimate_manifests(caller: Caller, asked: EstimateArguments) -> Json:
    """What Kubernetes manifests would cost a month on Fargate and on EC2, before they are deployed. Nothing is stored.

    With `baseline`, `change` says what the change adds. Volumes and load balancers (`assets`) come on top of either
    platform. Do not rely on a verdict that is not `trusted`.
    """
    given = {name: value for name, [value] in parameters(asked, "manifests", "baseline").items()}
    question, limit = estimates.parse_question(given, caller.viewer), limit_of(asked)
    baseline = [("baseline", asked["baseline"].encode())] if "baseline" in asked else None
    with estimates.turn():
        answer = estimates.answer(question, [("manifests", asked["manifests"].encode())], baseline, estimates.WEB)
    found: Json = dict(answer_json(answer, caller.viewer.audience))
    workloads = [
        only(one, "namespace", "kind", "name", "replicas")
        | {f"monthly_on_{platform}": one[platform]["monthly_cost"] for platform in ("fargate", "ec2")}
        | unless_nothing(one["fargate"] | one["ec2"], "reasons", "unplaced")
        for one in found["workloads"]
    ]
    return {
        **only(found, "region", "currency", "purchase", "verdict", "fargate"),
        "ec2": only(found["ec2"], "total_monthly_cost", "nodes"),
        **({"change": without_details(found["change"], "workloads", "assets")} if found["change"] else {}),
        **listed("workloads", workloads, limit, "monthly_on_fargate", "monthly_on_ec2"),
        **listed("assets", found["assets"], limit, "monthly_cost"),
        **unless_nothing(found, "autoscaling", "not_counted"),
        **only(found, "prices", "warnings", "notes"),
    }
