from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse

from costboard.base.money import whole_cents
from costboard.base.parameters import choice, yes_or_no
from costboard.base.words import listing
from costboard.ledger.calc.spans import month_start
from costboard.ledger.payers import billed_payer, has_bill
from costboard.reports.bill.month import months as bill_months
from costboard.reports.query import BILLED
from costboard.reports.readiness import NotBuiltError
from costboard.statements import serializers
from costboard.statements.bills import UNSEEN, bills, enter_bill
from costboard.statements.closing import StatementMonths, parse_month, reason_to_confirm
from costboard.statements.month import COLUMNS, Month, Party, PartyKind, month_name, month_text
from costboard.statements.policy import MEANINGS, change_policy, policy_text, stored_policy
from costboard.teams.access import Role
from costboard.web.downloads import csv_response
from costboard.web.forms import errors_as_messages, succeeded
from costboard.web.guards import action, route, viewer

_POLICY_LABELS = {
    "basis": "Prices",
    "idle": "Idle",
    "shared": "Shared namespaces",
    "overhead": "Overhead",
    "services": "Other AWS services",
}


def _address(month_s: int) -> str:
    return reverse("statements", query={"month": month_text(month_s)})


_MOST_LINES = 200


def _read(request: HttpRequest) -> tuple[StatementMonths, Month]:
    months = StatementMonths()
    return months, months.month(months.named(request.GET.get("month")), viewer(request))


def _context(months: StatementMonths, month: Month) -> dict[str, Any]:
    return {
        "statement_months": months,
        "month": month,
        "key": month_text(month.start_s),
        "name": month_name(month.start_s),
        "last_s": month_start(month.start_s, 1) - 1,
        "status": months.status(month.start_s),
        "headings": COLUMNS.values(),
        "policy": policy_text(month.policy),
        "causes": [(month_name(month_s), cause) for month_s, cause in month.causes.items()],
        "adjusted_months": listing(map(month_name, month.causes), 3),
    }


def _csv(months: StatementMonths, month: Month, by: str) -> HttpResponse:
    name = f"statements-{month_text(month.start_s)}-by-{by}"
    return csv_response(name, serializers.csv_columns(month, by), serializers.csv_rows(months, month, by))


def _bill_rows(months: StatementMonths, month: Month) -> list[dict[str, Any]]:
    """In cents, with the difference taken after rounding, so that each row adds up as it is printed."""
    rows = []
    for one in bills(months, month):
        stated, billed = whole_cents(one.stated), None if one.billed is None else whole_cents(one.billed)
        row = one._replace(stated=stated, current=whole_cents(one.current), billed=billed)
        fraction = row.difference / billed if row.difference and billed else None
        rows.append(row._asdict() | {"difference": row.difference, "fraction": fraction})
    return rows


def _months(months: StatementMonths) -> list[tuple[str, str, str]]:
    return [(month_text(month_s), month_name(month_s), months.status(month_s)) for month_s in reversed(months.months)]


def _or_wait(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """In place of a month that is being built, a page that says so and loads again."""

    @wraps(view)
    def waiting(request: HttpRequest) -> HttpResponse:
        try:
            return view(request)
        except NotBuiltError as error:
            if request.GET.get("format") == "csv" or request.method == "POST":
                raise
            month_s = (months := StatementMonths()).named(request.GET.get("month"))
            context = {"name": month_name(month_s), "key": month_text(month_s), "months": _months(months), "why": error}
            page = render_to_string("statements/waiting.html", context, request)
            return HttpResponse(page, status=HTTPStatus.ACCEPTED)

    return waiting


@route("statements/", "statements", Role.MEMBER)
@_or_wait
def statements(request: HttpRequest) -> HttpResponse:
    months, month = _read(request)
    if request.GET.get("format") == "csv":
        return _csv(months, month, "team")
    context = _context(months, month) | {
        "months": _months(months),
        "teams": [statement for statement in month.statements if statement.party.team],
        "to_teams": sum(statement.due.printed for statement in month.statements if statement.party.team),
    }
    if viewer(request).sees_all:
        is_read = month.start_s in bill_months(billed_payer())
        context |= {"bills": [] if is_read else _bill_rows(months, month), "unseen": UNSEEN, "is_read": is_read}
    if viewer(request).closes_months and not month.closed_s:
        context |= {"obstacle": months.obstacle(month.start_s), "next_address": _address(months.next_s)}
    return render(request, "statements/all.html", context)


@route("statement/", "statements.one", Role.MEMBER)
@_or_wait
def statement(request: HttpRequest) -> HttpResponse:
    """One team's, one of another `type`, or with neither all of them, for printing."""
    months, month = _read(request)
    if "team" in request.GET:
        month = month.of_team(request.GET["team"], months.rules)
    elif "type" in request.GET:
        month = month.only(Party(PartyKind(choice("type", request.GET["type"], list(PartyKind)))))
    if not month.statements:
        raise Http404
    if request.GET.get("format") == "csv":
        return _csv(months, month, "workload")
    most = None if yes_or_no("all", request.GET.get("all"), False) else _MOST_LINES
    sheets = [
        (
            one,
            *one.shortened(most),
            [(month_name(c.month_s), month.explained(c), c.amount) for c in one.adjustments],
        )
        for one in month.statements
    ]
    return render(request, "statements/one.html", _context(months, month) | {"sheets": sheets})


@route("statements/close/", "statements.close", Role.FINANCE)
@_or_wait
def close(request: HttpRequest) -> HttpResponse:
    months, month_s = StatementMonths(), parse_month(request.GET.get("month", ""))
    months.check_listed(month_s)
    if obstacle := months.obstacle(month_s):
        messages.error(request, obstacle)
        return redirect(_address(month_s))
    if request.method == "POST":
        with errors_as_messages(request):
            months.close(month_s, request.user.get_username(), request.POST.get("digest"), "confirm" in request.POST)
            return succeeded(request, f"{month_name(month_s)} is closed.", _address(month_s))
        return redirect(reverse("statements.close", query={"month": month_text(month_s)}))
    month = months.month(month_s, viewer(request))
    context = {
        "without_centre": [one.party.title for one in month.statements if one.party.team and not one.cost_centre],
        "reason_to_confirm": reason_to_confirm(month),
        "has_changed": request.GET.get("digest", month.digest) != month.digest,
    }
    return render(request, "statements/close.html", _context(months, month) | context)


@route("statements/policy/", "statements.policy", Role.ADMINISTRATOR)
def policy(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        change_policy(request.POST.dict())
        message = "The sharing policy is saved. It applies to every month that is not closed."
        return succeeded(request, message, "statements")
    chosen = asdict(stored_policy())
    offered = dict(MEANINGS)
    if not (has_bill() or chosen["basis"] == BILLED):
        offered["basis"] = {basis: text for basis, text in MEANINGS["basis"].items() if basis != BILLED}
        del offered["services"]
    options = [(name, _POLICY_LABELS[name], meanings, chosen[name]) for name, meanings in offered.items()]
    return render(request, "statements/policy.html", {"options": options})


@action("statements/bill/", "statements.bill", Role.FINANCE)
@_or_wait
def bill(request: HttpRequest) -> HttpResponse:
    months, month = _read(request)
    with errors_as_messages(request):
        enter_bill(months, month, request.POST.get("cluster", ""), request.POST.get("amount", "").strip() or None)
        return redirect(f"{_address(month.start_s)}#bills")
    return redirect(_address(month.start_s))
