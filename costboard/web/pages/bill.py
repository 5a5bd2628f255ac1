"""The AWS bill: a month from its invoice to its statements, and connecting an export."""

import re

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from costboard.base.clock import month_start, month_text, now_s
from costboard.base.json_types import csv_columns
from costboard.base.serializing import serialize
from costboard.base.words import listing
from costboard.jobs.models import Job, JobKind
from costboard.ledger import bill_rules
from costboard.ledger.payers import REAL, billed_payer
from costboard.reports.bill import month as bill
from costboard.reports.bill.serializers import BillRowJson, UnseenResourceJson
from costboard.statements.closing import parse_month
from costboard.statements.month import month_name
from costboard.statements.reconciliation import reconcile
from costboard.teams.access import Role
from costboard.web.downloads import csv_response
from costboard.web.forms import FilesField, errors_as_messages, errors_shown_on
from costboard.web.guards import route
from pricing.bill import s3, setup, store
from pricing.models import BillExport, BillRule, DescribingRole

_MOST_UNSEEN = 20


class ExportForm(forms.Form):
    uri = forms.CharField(
        label="Export",
        help_text="Its bucket, prefix and name.",
        widget=forms.TextInput({"placeholder": setup.EXAMPLE.uri}),
    )
    role_arn = forms.CharField(
        label="Role to assume", required=False, help_text="Leave it empty to use the server's own credentials."
    )


class BillUploadForm(forms.Form):
    file = FilesField(
        label="All the files of a month",
        help_text="CUR 2.0, legacy CUR or FOCUS, as CSV, gzip, zip or Parquet. They replace what was imported for it.",
    )


class BillRuleForm(forms.Form):
    cluster = forms.ChoiceField(choices=lambda: [(one.name, one.name) for one in REAL.clusters().order_by("name")])
    resource = forms.CharField(required=False, help_text="An id such as nat-0abc, or a load balancer's ARN.")
    account = forms.CharField(required=False)
    tag = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Environment=production"}))


class RoleForm(forms.Form):
    role_arn = ExportForm.base_fields["role_arn"]


@route("bill/", "bill")
def show(request: HttpRequest) -> HttpResponse:
    if not (months := bill.months(payer := billed_payer())):
        return render(request, "bill/none.html", {"exports": BillExport.objects.order_by("id")})
    ended = [month_s for month_s in months if month_s < month_start(now_s())]
    month = bill.bill_month(payer, parse_month(text) if (text := request.GET.get("month")) else (ended or months)[-1])
    if request.GET.get("format") == "csv":
        row_type, rows = (UnseenResourceJson, month.unseen) if "unseen" in request.GET else (BillRowJson, month.rows)
        return csv_response(f"bill-{month.month}", csv_columns(row_type), (serialize(row_type, row) for row in rows))
    reconciliation = reconcile(payer, month)
    context = {
        "bill": month,
        "name": month_name(month.month_s),
        "months": [(month_text(month_s), month_name(month_s)) for month_s in reversed(months)],
        "warnings": list(bill.warnings(payer, month)),
        "failed": BillExport.objects.exclude(error=""),
        "reconciliation": reconciliation,
        "in_clusters": month.of_type(bill.BillRowType.CLUSTER),
        "unobserved": month.of_type(bill.BillRowType.UNOBSERVED),
        "unseen": month.unseen[:_MOST_UNSEEN],
        "page": Paginator(month.rows, 50).get_page(request.GET.get("page")),
    }
    return render(request, "bill/month.html", context)


@route("bill/set-up/", "bill.setup", Role.ADMINISTRATOR)
def set_up(request: HttpRequest) -> HttpResponse:
    action, location = request.POST.get("action"), setup.EXAMPLE
    export_form = ExportForm(request.POST if action in ("add", "fill") else None)
    upload_form = BillUploadForm(*(request.POST, request.FILES) if action == "upload" else ())
    if export_form.is_valid():
        with errors_shown_on(export_form):
            location = s3.S3Location.parse(export_form.cleaned_data["uri"])
            if action == "add":
                export, found = s3.add_export(**export_form.cleaned_data)
                Job.objects.request(JobKind.BILL, export.id)
                messages.success(request, found)
                return redirect("bill.setup")
    elif upload_form.is_valid():
        with errors_shown_on(upload_form):
            months = sorted({one.month_s for one in store.import_uploads(upload_form.cleaned_data["file"])})
            messages.success(request, f"Read the bill for {listing(map(month_name, months))}.")
            return redirect(reverse("bill", query={"month": month_text(months[-1])}))
    elif action == "sync":
        Job.objects.filter(kind=JobKind.BILL).update(due_s=0)
        return redirect("bill.setup")
    elif uri := request.POST.get("remove"):
        with errors_as_messages(request):
            s3.remove_export(uri)
        return redirect("bill.setup")
    context = {
        "export_form": export_form,
        "upload_form": upload_form,
        "exports": BillExport.objects.order_by("id"),
        "deliveries": [(month_name(one.month_s), one) for one in store.deliveries().reverse()],
        "offline": settings.OFFLINE,
        "definition": setup.export_definition(location),
        "bucket_policy": setup.bucket_policy(location),
        "iam_policy": setup.iam_policy(location),
    }
    return render(request, "bill/setup.html", context)


@route("bill/matching/", "bill.matching", Role.ADMINISTRATOR)
def matching(request: HttpRequest) -> HttpResponse:
    action = request.POST.get("action")
    rule_form = BillRuleForm(request.POST if action == "rule" else None)
    role_form = RoleForm(request.POST if action == "describe" else None)
    if rule_form.is_valid():
        with errors_shown_on(rule_form):
            bill_rules.add_rule(**rule_form.cleaned_data)
            messages.success(request, "Saved the rule. Costs are being worked out again.")
            return redirect("bill.matching")
    elif role_form.is_valid():
        with errors_shown_on(role_form):
            messages.success(request, bill_rules.follow_ec2(**role_form.cleaned_data))
            return redirect("bill.matching")
    elif request.POST and not action:
        with errors_as_messages(request):
            if re.fullmatch("[0-9]{1,18}", rule_id := request.POST.get("remove", "")):
                bill_rules.remove_rule(int(rule_id))
            elif "stop" in request.POST:
                bill_rules.stop_following_ec2(request.POST["stop"])
        return redirect("bill.matching")
    context = {
        "rule_form": rule_form,
        "role_form": role_form,
        "rules": BillRule.objects.order_by("id"),
        "roles": DescribingRole.objects.order_by("id"),
        "iam_policy": setup.ec2_policy(),
    }
    return render(request, "bill/matching.html", context)
