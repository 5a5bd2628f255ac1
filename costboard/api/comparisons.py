from collections.abc import Sequence
from typing import Annotated, TypedDict

from rest_framework.request import Request
from rest_framework.response import Response

from clusters.models import Cluster
from costboard.advice.comparison.parameters import parse_question
from costboard.advice.comparison.report import read, visible_clusters
from costboard.advice.comparison.serializers import ComparisonJson, answer_json, state_json
from costboard.advice.purchase_options import CURRENT, MEANING
from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.costs import OPTIONS, WINDOW
from costboard.api.errors import RefusedError
from costboard.api.estimates import PLANNING
from costboard.api.routes import asked
from costboard.base.json_types import ClusterName, ObjectName, TeamName, doc
from costboard.teams.access import Role, Viewer

_FILTERS = {
    "cluster": Annotated[list[ClusterName], doc("Only these. The default is all that are not removed.")],
    "workload": Annotated[list[ObjectName], doc("List only these: NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME.")],
    "team": Annotated[list[TeamName], doc("List only these, and their workloads. An empty value stands for none.")],
}
_PURCHASE = doc(f"{CURRENT} (spot pods stay on spot), {MEANING}.", CURRENT)
_TERMS = {"basis": OPTIONS["basis"], "purchase": Annotated[str, _PURCHASE]}


class ComparisonListJson(TypedDict):
    comparisons: list[ComparisonJson]


def named_clusters(who: Viewer, given: Sequence[str]) -> list[Cluster]:
    """Without names, all that are not removed."""
    visible = {cluster.name: cluster for cluster in visible_clusters(who)}
    names = dict.fromkeys(given or (name for name, one in visible.items() if not one.removed))
    if missing := [name for name in names if name not in visible]:
        raise RefusedError(404, f"There is no cluster named {missing[0]!r} with a snapshot.", "cluster")
    return [visible[name] for name in names]


@routes.get(
    "comparisons/",
    "Fargate or EC2, from history",
    Role.MEMBER,
    parameters=_FILTERS | WINDOW | _TERMS | PLANNING,
    returns=ComparisonListJson,
    statuses=[200, 202],
)
def fargate_or_ec2_from_history(request: Request) -> Response:
    """Each cluster's cost beside the other ways to run it, with a verdict on each workload and team.

    It answers 202 while a comparison is first being worked out. A team's token or member gets that team's
    verdicts, without the cluster's figures.
    """
    question, who, given = parse_question(asked(request), list(_FILTERS)), viewer(request), asked(request)
    found = []
    for cluster in named_clusters(who, given.get("cluster", ())):
        state, answer = read(cluster, question, who)
        filters = given.get("workload", ()), given.get("team", ())
        found.append(answer_json(answer, *filters) if answer else state_json(cluster.name, state))
    computing = any(one["status"] == "computing" for one in found)
    return Response({"comparisons": found}, status=202 if computing else 200)
