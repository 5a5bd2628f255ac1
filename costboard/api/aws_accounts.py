"""The AWS accounts whose commitments are synced."""

from typing import Annotated, TypedDict

from django.conf import settings
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.request import Request

from costboard.api import routes
from costboard.api.bills import AwsRoleJson
from costboard.api.listing import list_route, list_type, listed_as
from costboard.base import aws
from costboard.base.json_types import Time, doc, example
from costboard.base.serializing import From, serialize
from costboard.jobs.models import Job, JobKind
from costboard.teams.access import Role
from pricing.commitments.aws import accounts
from pricing.models import AwsAccount

_ROLE = "arn:aws:iam::111122223333:role/costboard"


class AccountSyncJson(TypedDict):
    part: str
    tried: Time
    succeeded: Time | None
    error: str | None
    note: str | None


class AwsAccountJson(TypedDict):
    id: int
    account: Annotated[str | None, example("111122223333"), From("number")]
    role_arn: Annotated[str | None, doc("Null for the server's own credentials.", _ROLE)]
    parts: Annotated[list[AccountSyncJson], doc("How the latest sync of each went.")]


@list_route("aws-accounts/", "List AWS accounts", list_type("accounts", AwsAccountJson), Role.ADMINISTRATOR)
def list_aws_accounts(request: Request) -> HttpResponseBase:
    """Those whose commitments are synced."""
    return listed_as(request, "accounts", accounts.listed(), AwsAccountJson)


@routes.post("aws-accounts/", "Add an AWS account", example={"role_arn": _ROLE}, statuses=[201])
def add_aws_account(request: Request, body: AwsRoleJson) -> AwsAccountJson:
    """The worker then syncs its commitments."""
    added = accounts.add(**body)
    if not settings.OFFLINE:
        Job.objects.request(JobKind.COMMITMENTS)
    return serialize(AwsAccountJson, added)


@routes.delete("aws-accounts/<int:account_id>/", "Remove an AWS account")
def remove_aws_account(request: Request, account_id: int) -> None:
    """Its commitments stay."""
    accounts.remove(get_object_or_404(AwsAccount, id=account_id).id)


@routes.post("aws-accounts/sync/", "Sync commitments")
def sync_commitments(request: Request) -> None:
    """The worker syncs what is due. The list of accounts then says how it went."""
    aws.require_online()
    Job.objects.request(JobKind.COMMITMENTS)
