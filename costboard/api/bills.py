from typing import Annotated, NotRequired, Required, TypedDict

from django.http import HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.auth import viewer
from costboard.api.bodies import BINARY, form_of
from costboard.api.errors import RefusedError
from costboard.api.listing import LISTING, csv_response, wants_csv
from costboard.base.errors import UserError
from costboard.base.json_types import csv_columns, doc
from costboard.base.serializing import serialize
from costboard.jobs.models import Job, JobKind
from costboard.ledger import bill_rules
from costboard.ledger.payers import billed_payer
from costboard.reports.bill import month as bill
from costboard.reports.bill.serializers import (
    BillExportJson,
    BillMonthJson,
    BillRowJson,
    BillRuleJson,
    BillStatusJson,
    month_json,
    status_json,
)
from costboard.statements.closing import parse_month
from pricing.bill import s3, setup, store
from pricing.models import BillRule

_Role = Annotated[str, doc("To assume first. Without it, the server's own credentials are used.")]


class AwsRoleJson(TypedDict, total=False):
    role_arn: _Role


class NewBillExportJson(TypedDict):
    uri: str
    role_arn: NotRequired[_Role]


class NewBillRuleJson(TypedDict, total=False):
    cluster: Required[str]
    resource: str
    account: str
    tag: Annotated[str, doc("KEY=VALUE")]


@routes.get("bills/", "List the months of the AWS bill, and its exports")
def list_months_of_the_bill(request: Request) -> BillStatusJson:
    return status_json()


@routes.get(
    "bills/<str:month>/",
    "Read a month of the AWS bill",
    parameters={"format": LISTING["format"]},
    returns=BillMonthJson,
)
def read_a_month_of_the_bill(request: Request, month: str) -> HttpResponseBase | BillMonthJson:
    """Every dollar of it, by cluster, account and service."""
    try:
        found = bill.bill_month(payer := billed_payer(), parse_month(month))
    except bill.NoBillError as error:
        raise RefusedError(404, str(error), "month") from None
    answer = month_json(found, list(bill.warnings(payer, found)), viewer(request).audience)
    return (
        csv_response(f"bill-{found.month}", csv_columns(BillRowJson), answer["rows"]) if wants_csv(request) else answer
    )


@routes.post("bills/", "Import a bill", files=form_of({"type": "array", "items": BINARY}), statuses=[201])
def import_a_bill(request: Request) -> BillStatusJson:
    """All the files of a month, which they replace: CUR 2.0, legacy CUR or FOCUS, as CSV, gzip, zip or Parquet."""
    try:
        form = request._request.FILES  # which Django keeps on disk, since a bill can be larger than memory
    except MultiPartParserError as error:
        raise UserError(f"The form cannot be read: {error}", "file") from None
    if not (uploads := [upload for name in form for upload in form.getlist(name)]):
        raise UserError("Send the files as a form, as `curl -F file=@bill.csv.gz` does.", "file")
    store.import_uploads(uploads)
    return status_json()


@routes.post("bill-exports/", "Follow an export of the bill", example={"uri": setup.EXAMPLE.uri}, statuses=[201])
def follow_export(request: Request, body: NewBillExportJson) -> BillExportJson:
    """It is checked now, and the worker then reads it. Adding it again changes its role."""
    export, _ = s3.add_export(**body)
    Job.objects.request(JobKind.BILL, export.id)
    return serialize(BillExportJson, export)


@routes.delete(
    "bill-exports/",
    "Stop following an export of the bill",
    parameters={"uri": routes.text("As `bills/` lists it.", setup.EXAMPLE.uri)},
    required=["uri"],
)
def stop_following_export(request: Request) -> None:
    """The months that were read stay."""
    s3.remove_export(request.query_params["uri"])


@routes.post("bill-exports/sync/", "Sync the bill")
def sync_the_bill(request: Request) -> None:
    """The worker reads the months that have changed. `bills/` then says how it went."""
    Job.objects.filter(kind=JobKind.BILL).update(due_s=0)


@routes.post(
    "bill-rules/", "Add a bill rule", example={"cluster": "production", "tag": "Environment=production"}, statuses=[201]
)
def add_bill_rule(request: Request, body: NewBillRuleJson) -> BillRuleJson:
    """It gives the cluster the disks, NAT gateways, addresses and load balancers that have all that it names."""
    return serialize(BillRuleJson, bill_rules.add_rule(**body))


@routes.delete("bill-rules/<int:bill_rule_id>/", "Remove a bill rule")
def remove_bill_rule(request: Request, bill_rule_id: int) -> None:
    bill_rules.remove_rule(get_object_or_404(BillRule, id=bill_rule_id).id)


@routes.post("ec2-roles/", "Ask EC2 what the clusters use", example={})
def ask_ec2(request: Request, body: AwsRoleJson) -> None:
    """Now, and every 15 minutes. The bill is matched to the clusters by its answers."""
    bill_rules.follow_ec2(**body)


@routes.delete("ec2-roles/", "Stop asking EC2", parameters=AwsRoleJson.__annotations__)
def stop_asking_ec2(request: Request) -> None:
    """What it said stays."""
    bill_rules.stop_following_ec2(request.query_params.get("role_arn", ""))
