"""The audit log."""

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from costboard.audit.models import FILTERS, AuditEntryJson, Entry, csv_row, entries
from costboard.base.json_types import csv_columns
from costboard.teams.access import Role
from costboard.web.downloads import csv_response
from costboard.web.guards import route


@route("audit/", "audit", Role.ADMINISTRATOR)
def audit_log(request: HttpRequest) -> HttpResponse:
    found = entries(asked := {name: request.GET.get(name, "") for name in FILTERS})
    if request.GET.get("format") == "csv":
        return csv_response("audit", csv_columns(AuditEntryJson), map(csv_row, found))
    context = {
        "page": Paginator(found, 50).get_page(request.GET.get("page")),
        "asked": asked,
        "actors": Entry.objects.order_by("who").values_list("who", flat=True).distinct(),
        "kinds": sorted(Entry.objects.values_list("kind", flat=True).distinct(), key=str.casefold),
        "kept_days": settings.KEEP_AUDIT_DAYS,
    }
    return render(request, "people/audit.html", context)
