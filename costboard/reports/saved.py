"""Keeping the explorer's views under a name, and who may read and change them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import Q

from clusters.history import one_offs
from costboard.base.errors import UserError
from costboard.base.parameters import check_text, choice
from costboard.ledger.calc.spans import STEPS
from costboard.reports.models import SavedReport, distinctions_of
from costboard.reports.query import Query, parse_query
from costboard.reports.window import end_after
from costboard.teams.access import Viewer, viewer_of

Parameters = Mapping[str, Sequence[str]]
DEFAULT_BY = "namespace"
LONGEST_NAME = 100
MOST_EACH = 200
_LONGEST_ADDRESS = 4000
SORT_COLUMNS = ("spent", "name", "change", "rate", "own", "idle", "shared", "overhead")
_DISPLAY = ("step", "sort", "q")  # how the page shows a report; no total depends on them


class ReportReader(NamedTuple):
    viewer: Viewer
    user_id: int | None  # a token has none, and neither has a visitor who needs no sign-in

    @classmethod
    def of(cls, holder: object) -> "ReportReader":
        """For a user or a token."""
        return cls(viewer_of(holder), holder.pk if isinstance(holder, User) else None)

    def may_change(self, report: SavedReport) -> bool:
        is_own = self.user_id is not None and report.owner_id == self.user_id
        return is_own or (report.shared and self.viewer.administers)


def _names_only_own_teams(parameters: Parameters, viewer: Viewer) -> bool:
    return all(map(viewer.sees, parameters.get("team", ())))


def visible(reader: ReportReader) -> list[SavedReport]:
    """A member gets only their own, less any about a team that they have left: a name can give a team away."""
    whose = Q(owner=reader.user_id or 0) | (Q(shared=True) if reader.viewer.sees_all else Q())
    reports = SavedReport.objects.filter(whose).select_related("owner")
    allowed = (report for report in reports if _names_only_own_teams(report.parameters, reader.viewer))
    return sorted(allowed, key=lambda report: (report.name.casefold(), report.id))


def find(reader: ReportReader, report_id: int) -> SavedReport | None:
    return next((report for report in visible(reader) if report.id == report_id), None)


def query_of(parameters: Parameters, viewer: Viewer) -> Query:
    """With the window as it falls today, and the access of whoever is to read the answer."""
    return parse_query({name: values for name, values in parameters.items() if name not in _DISPLAY}, viewer)


def view_of(parameters: Parameters) -> dict[str, list[str]]:
    """What is kept of an address. The grouping is spelt out, since the API's default is another."""
    view = {name: [*values] for name, values in sorted(parameters.items()) if values and name != "page"}
    if last_day := "".join(view.pop("through", ())):
        view["end"] = [end_after(last_day, "through")]
    return view | {"by": [",".join(filter(None, view.get("by", ()))) or DEFAULT_BY]}


def _checked(parameters: Parameters, viewer: Viewer) -> dict[str, list[str]]:
    view = view_of(parameters)
    if len(urlencode(view, doseq=True)) > _LONGEST_ADDRESS:
        raise UserError(f"A view can be saved only if its address has at most {_LONGEST_ADDRESS:,} characters.")
    query_of(view, viewer)
    step, sort, search = (",".join(view.get(name, ())) for name in _DISPLAY)
    choice("step", step, list(STEPS))
    choice("sort", sort.removeprefix("-"), SORT_COLUMNS)
    check_text(search, "q")
    if not _names_only_own_teams(view, viewer):
        raise UserError("You can save a report only about your own teams.", "team")
    return view


def _checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_NAME or "\0" in name:
        raise UserError(f"Give the report a name of 1 to {LONGEST_NAME} characters.", "name")
    return name


def change(
    reader: ReportReader,
    report: SavedReport,
    name: str | None = None,
    shared: bool | None = None,
    parameters: Parameters | None = None,
) -> SavedReport:
    """Set what is given. The id stays, so whatever refers to the report follows."""
    report.name = report.name if name is None else _checked_name(name)
    report.shared = report.shared if shared is None else shared
    if not (report.shared or report.owner_id):
        raise UserError("The configuration file made this report, so it has no owner to keep it private.", "shared")
    if parameters is not None:
        report.parameters, kept = _checked(parameters, reader.viewer), SavedReport.kept_from_s()
        each_s = (kept[one] if one in kept else one_offs.kept_from_s(one) for one in distinctions_of(report.parameters))
        report.one_offs_from_s = max(each_s, default=0)
    try:
        with transaction.atomic():
            report.save()
    except IntegrityError:
        whose = "You already have" if report.owner_id == reader.user_id else "Its owner already has"
        raise UserError(f"{whose} a report named {report.name!r}.", "name") from None
    return report


def save(
    reader: ReportReader, name: str, parameters: Parameters, shared: bool | None = None, replace: bool = False
) -> SavedReport:
    """Without `shared`, a new report is private and one that is replaced stays as it was."""
    if reader.user_id is None:
        raise UserError("Only a user who has signed in can save a report.")
    own = SavedReport.objects.filter(owner=reader.user_id)
    report = own.filter(name=_checked_name(name)).first() if replace else None
    if not report and own.count() >= MOST_EACH:
        raise UserError(f"You can keep at most {MOST_EACH} reports. Delete one first.")
    return change(reader, report or SavedReport(owner_id=reader.user_id), name, shared, parameters)
