"""The explorer: any grouping and filters, and views saved under a name."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from costboard.base.clock import now_s
from costboard.base.errors import UserError
from costboard.budgets.status import budget_status_of
from costboard.ledger.calc.columns import RowType
from costboard.reports import saved, suggestions
from costboard.reports.costs import ReportRow
from costboard.reports.dimensions import DIMENSIONS, FILTERS, LABEL
from costboard.reports.models import SavedReport
from costboard.reports.query import page_basis, with_basis
from costboard.teams.access import Role
from costboard.web import group_names
from costboard.web.cost_controls import COLOURS
from costboard.web.cost_view import CostView
from costboard.web.forms import errors_as_messages
from costboard.web.guards import action, route, viewer
from costboard.web.pages.budgets import budget_card


class Explorer(CostView):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request, [saved.DEFAULT_BY])
        by = self.query.by
        others = [(name, group_names.title(name)) for name in DIMENSIONS if name != by[0]]
        self.groupings = [(",".join(by), self.heading), *others]

    def link(self, row: ReportRow) -> str:
        """Down within the explorer, until the row is a workload."""
        if row.type != RowType.ALLOCATED or row.is_only_a_share or "name" in row.fields or self.query.by == ("node",):
            return super().link(row)
        own = {field: [value or ""] for field, value in row.fields.items()}
        by = "namespace" if set(own) == {"cluster"} and "namespace" not in self.query.filters else "workload"
        return group_names.address("explorer", self.request.GET, {**self.query.filters, **own, "by": [by]})

    @property
    def dimensions(self) -> list[tuple[str, str]]:
        """Each one's title, and the grouping without it."""
        by = self.query.by
        return [(group_names.title(name), ",".join(other for other in by if other != name)) for name in by]


def _address(parameters: saved.Parameters) -> str:
    return reverse("explorer", query=dict(parameters))


def _view_in(asked: QueryDict) -> saved.Parameters:
    return {name: values for name, values in asked.lists() if name != COLOURS}


def _field(asked: QueryDict) -> str:
    """Takes the form's choice out of the parameters. A label is chosen in two parts."""
    field, key = ("".join(asked.pop(name, ())).strip() for name in ("field", "key"))
    return field + key if field == LABEL else field


@route("explorer/", "explorer", Role.MEMBER)
def explorer(request: HttpRequest) -> HttpResponse:
    view, reader = Explorer(request), saved.ReportReader.of(request.user)
    reports, shown = saved.visible(reader), saved.view_of(with_basis(_view_in(request.GET), view.query.basis))
    opened = next((report for report in reports if with_basis(report.parameters) == shown), None)
    return view.render(
        "explorer/explorer.html",
        reports=reports,
        opened=opened,
        **budget_card(budget_status_of(reader.viewer, now_s(), report_id=opened.id) if opened else None),
        more_dimensions=[(name, group_names.title(name)) for name in DIMENSIONS if name not in view.query.by],
        filter_fields=[(name, group_names.title(name)) for name in FILTERS],
    )


@route("explorer/add-dimension/", "explorer.add-dimension", Role.MEMBER, what="dimension")
@route("explorer/add-filter/", "explorer.add-filter", Role.MEMBER, what="filter")
@require_safe
def add(request: HttpRequest, what: str) -> HttpResponse:
    """Turns a form into the address of the view with one more dimension or filter."""
    asked = request.GET.copy()
    field, value = _field(asked), "".join(asked.pop("value", ())).strip()
    if field == LABEL:
        messages.error(request, "Name the label's key, such as `app`.")
    elif what == "dimension":
        asked["by"] = ",".join([*filter(None, asked.getlist("by") or [saved.DEFAULT_BY]), field])
    elif value not in asked.getlist(suggestions.parse_field(field)):
        asked.appendlist(field, value)
    return redirect(_address(_view_in(asked)))


@route("explorer/suggestions/", "explorer.suggestions", Role.MEMBER)
@require_safe
def suggest(request: HttpRequest) -> JsonResponse:
    """For the view in the address: values of `field`, or without one label keys, that hold `typed`."""
    asked = request.GET.copy()
    field, typed = _field(asked), "".join(asked.pop("typed", ()))
    query = saved.query_of(saved.view_of(_view_in(asked)), viewer(request))
    found = suggestions.values(query, field, typed) if field else suggestions.label_keys(query, typed)
    return JsonResponse({"suggestions": found})


@action("explorer/save/", "explorer.save", Role.MEMBER)
def save(request: HttpRequest) -> HttpResponse:
    form, parameters = request.POST, with_basis(_view_in(request.GET), page_basis())
    with errors_as_messages(request):
        reader = saved.ReportReader.of(request.user)
        report = saved.save(reader, form.get("name", ""), parameters, "shared" in form or None, "replace" in form)
        messages.success(request, f"Saved as “{report.name}”.")
    return redirect(_address(parameters))


def _summary(report: SavedReport) -> str:
    parameters = sorted(report.parameters.items())
    return " · ".join(f"{name} {', '.join(value or 'none' for value in values)}" for name, values in parameters)


@route("explorer/saved/", "explorer.reports", Role.MEMBER)
def reports(request: HttpRequest) -> HttpResponse:
    reader = saved.ReportReader.of(request.user)
    listed = [(report, _summary(report), reader.may_change(report)) for report in saved.visible(reader)]
    return render(request, "explorer/saved.html", {"reports": listed})


@route("explorer/saved/<int:report_id>/", "explorer.report", Role.MEMBER)
@require_http_methods(["GET", "HEAD", "POST"])
def one_report(request: HttpRequest, report_id: int) -> HttpResponse:
    reader, form = saved.ReportReader.of(request.user), request.POST
    if not (report := saved.find(reader, report_id)):
        raise Http404
    if request.method != "POST":
        return redirect(_address(saved.view_of(with_basis(report.parameters))))
    with errors_as_messages(request):
        if not reader.may_change(report):
            raise UserError("Only its owner or an administrator can change a report.")
        if "delete" in form:
            report.delete()
            messages.success(request, f"Deleted “{report.name}”.")
        else:
            saved.change(reader, report, form.get("name", ""), "shared" in form)
    return redirect("explorer.reports")
