from functools import partial

from django.http import HttpResponseBase
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.listing import list_route, list_type, listed, wants_csv
from costboard.audit.models import FILTERS, AuditEntryJson, csv_row, entries
from costboard.base.json_types import csv_columns
from costboard.base.serializing import serialize
from costboard.teams.access import Role

_FILTERS = {name: routes.text(f"{text[0].upper()}{text[1:]}.") for name, text in FILTERS.items()}


@list_route(
    "audit/", "Read the audit log", list_type("entries", AuditEntryJson), Role.ADMINISTRATOR, parameters=_FILTERS
)
def read_audit_log(request: Request) -> HttpResponseBase:
    """Who changed what, the newest first. Give `end` when you page through it, so that new entries shift nothing."""
    row = csv_row if wants_csv(request) else partial(serialize, AuditEntryJson)
    return listed(request, "entries", entries(request.query_params), row, csv_columns(AuditEntryJson))
