from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypedDict

from django.contrib.auth.models import User
from django.http import HttpResponseBase
from django.urls import reverse
from rest_framework.exceptions import NotFound, PermissionDenied
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import refuse_reading_token, viewer
from costboard.api.costs import CostReportJson, listed_report
from costboard.api.listing import list_route, list_type, listed_as
from costboard.base.errors import UserError
from costboard.base.json_types import doc, example
from costboard.base.serializing import From, WrittenBy, serialize
from costboard.reports import costs, saved
from costboard.reports.models import SavedReport
from costboard.teams.access import Role

_ReportName = Annotated[str, doc("Its title.", "Spot by team", minLength=1, maxLength=saved.LONGEST_NAME)]
_Shared = Annotated[bool, doc("With everyone who sees all teams.")]
_Given = Annotated[
    dict[str, str | list[str]],
    doc("Those of `costs/`, and the explorer's `step`, `sort` and `q`. A window such as 7d stays relative."),
]
_EXAMPLE = {"name": "Spot by team", "parameters": {"window": "7d", "by": ["team"]}, "shared": False}


def _page(report_id: int) -> str:
    return reverse("explorer.report", args=[report_id])


class SavedReportJson(TypedDict):
    id: int
    name: _ReportName
    owner: Annotated[str | None, doc("Null if the configuration file made it.", "admin"), From("owner.username")]
    shared: _Shared
    parameters: Annotated[dict[str, list[str]], example({"window": ["7d"], "by": ["team"]})]
    page: Annotated[str, example("/explorer/saved/1/"), From("id"), WrittenBy(_page)]


class NewSavedReportJson(TypedDict):
    name: _ReportName
    parameters: _Given
    shared: NotRequired[_Shared]
    owner: NotRequired[Annotated[str, doc("A username, for a token that no user owns.")]]


class SavedReportPatchJson(TypedDict, total=False):
    name: _ReportName
    parameters: _Given
    shared: _Shared


def _reader(request: Request) -> saved.ReportReader:
    return saved.ReportReader(viewer(request), request.user.pk)


def _writer(request: Request) -> saved.ReportReader:
    refuse_reading_token(request)
    return _reader(request)


def _found(reader: saved.ReportReader, report_id: int, to_change: bool = False) -> SavedReport:
    if not (report := saved.find(reader, report_id)):
        raise NotFound("There is no such report.")
    if to_change and not reader.may_change(report):
        raise PermissionDenied("Only its owner or an administrator can change a report.")
    return report


def _fields(body: Mapping[str, object]) -> dict[str, Any]:
    fields: dict[str, Any] = dict(body)
    if given := fields.get("parameters"):
        fields["parameters"] = {name: [value] if isinstance(value, str) else value for name, value in given.items()}
    return fields


@list_route("saved-reports/", "List saved reports", list_type("saved_reports", SavedReportJson), Role.MEMBER)
def list_saved_reports(request: Request) -> HttpResponseBase:
    """A user's own, and the shared ones for a user or token that sees all teams."""
    return listed_as(request, "saved_reports", saved.visible(_reader(request)), SavedReportJson)


@routes.post("saved-reports/", "Save a report", Role.MEMBER, example=_EXAMPLE, statuses=[201])
def save_report(request: Request, body: NewSavedReportJson) -> SavedReportJson:
    """It belongs to the user who is signed in, or who owns the token."""
    reader, fields = _writer(request), _fields(body)
    owner = fields.pop("owner", request.user.get_username())
    if request.auth and reader.user_id is None:
        if not (user := User.objects.filter(username=owner).first()):
            raise UserError("No user owns this token, so name one as the report's `owner`.", "owner")
        reader = saved.ReportReader.of(user)
    elif owner != request.user.get_username():
        raise UserError("A user can save a report only for themselves.", "owner")
    return serialize(SavedReportJson, saved.save(reader, **fields))


@routes.get("saved-reports/<int:report_id>/", "Read a saved report", Role.MEMBER)
def read_saved_report(request: Request, report_id: int) -> SavedReportJson:
    return serialize(SavedReportJson, _found(_reader(request), report_id))


@routes.patch("saved-reports/<int:report_id>/", "Change a saved report", Role.MEMBER, example=_EXAMPLE)
def change_saved_report(request: Request, report_id: int, body: SavedReportPatchJson) -> SavedReportJson:
    """For its owner, or an administrator if it is shared."""
    reader = _writer(request)
    changed = saved.change(reader, _found(reader, report_id, to_change=True), **_fields(body))
    return serialize(SavedReportJson, changed)


@routes.delete("saved-reports/<int:report_id>/", "Delete a saved report", Role.MEMBER)
def delete_saved_report(request: Request, report_id: int) -> None:
    _found(_writer(request), report_id, to_change=True).delete()


@list_route(
    "saved-reports/<int:report_id>/costs/", "Costs of a saved report", CostReportJson, Role.MEMBER, errors=[503]
)
def costs_of_saved_report(request: Request, report_id: int) -> HttpResponseBase:
    """What `costs/` answers to its parameters now, with the reader's own access."""
    reader = _reader(request)
    found = costs.report(saved.query_of(_found(reader, report_id).parameters, reader.viewer))
    return listed_report(request, "rows", found)
