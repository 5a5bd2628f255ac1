from typing import Annotated, TypedDict

from django.http import Http404, HttpResponseBase
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request

from costboard.advice.findings import listing, serializers
from costboard.advice.findings.serializers import FindingJson, FindingsSummaryJson, RuleChoice
from costboard.api import routes
from costboard.api.auth import caller, refuse_reading_token, viewer
from costboard.api.listing import LISTING, PageJson, list_route, listed, wants_csv
from costboard.api.routes import asked
from costboard.base.json_types import ClusterName, NamespaceName, ObjectKind, ObjectName, TeamName, doc, one_of
from costboard.teams.access import Role

_FILTERS = {
    "rule": list[RuleChoice],
    "team": Annotated[list[TeamName], doc("An empty name is Unassigned.")],
    "cluster": list[ClusterName],
    "namespace": list[NamespaceName],
    "kind": list[ObjectKind],
    "name": list[ObjectName],
    "state": Annotated[str, one_of(listing.STATES)],
}


class FindingListJson(FindingsSummaryJson, PageJson):
    findings: list[FindingJson]


class NewDismissalJson(TypedDict):
    reason: str


@list_route("findings/", "List findings", FindingListJson, Role.MEMBER, parameters=_FILTERS)
def list_findings(request: Request) -> HttpResponseBase:
    """What to change, the largest saving first. A team's token or member gets that team's."""
    found = listing.read(listing.parse(asked(request, *LISTING), viewer(request)))
    if wants_csv(request):
        found.require_current()
    row = serializers.csv_row if wants_csv(request) else serializers.row_json
    return listed(request, "findings", found.rows, row, serializers.COLUMNS, serializers.summary_json(found))


def _theirs(request: Request, finding: str) -> listing.ListedFinding:
    refuse_reading_token(request)
    if not (row := listing.find(viewer(request), finding)):
        raise Http404
    if not listing.may_dismiss(viewer(request), row):
        raise PermissionDenied("Only an administrator or a member of its team may do that.")
    return row


@routes.put(
    "findings/<str:finding>/dismissal/",
    "Dismiss a finding",
    Role.MEMBER,
    example={"reason": "It needs the memory at the end of the year."},
)
def dismiss_finding(request: Request, finding: str, body: NewDismissalJson) -> FindingJson:
    """It leaves the list and the totals until it is restored. For administrators, and members of its team."""
    return serializers.row_json(listing.dismiss(_theirs(request, finding), body["reason"], caller(request)))


@routes.delete("findings/<str:finding>/dismissal/", "Restore a finding", Role.MEMBER)
def restore_finding(request: Request, finding: str) -> None:
    """Undo its dismissal, if it has one."""
    listing.restore(_theirs(request, finding))
