"""The settings, the database, the broker, the mail server, single sign-on and webhooks."""

from collections.abc import Iterator
from email.utils import parseaddr
from pathlib import Path
from urllib.parse import urlsplit

from celery.exceptions import OperationalError as BrokerError
from django.conf import settings
from django.core.checks import Tags, run_checks
from django.db import connection

from costboard.alerts.models import Webhook
from costboard.base import database
from costboard.base.clock import minute_text
from costboard.base.errors import UserError
from costboard.base.hosts import is_loopback
from costboard.doctor.check import Check, Status
from costboard.mail import smtp
from costboard.maintenance import retention
from costboard.sso import provider
from costboard.sso.models import AccessMapping
from costboard.teams.models import Token
from costboard.worker.app import app

# Django's own messages name settings that Costboard derives from these.
_DEPLOY_CHECKS = {
    "security.W008": (
        "COSTBOARD_TRUSTED_PROXIES",
        "Plain HTTP is not redirected, and every visitor seems to come from the proxy.",
        "Set it to the networks that the proxy connects from.",
    ),
    "security.W009": ("COSTBOARD_SECRET_KEY", "It is easy to guess.", "Set it to 50 or more random characters."),
}


def _retention() -> Iterator[Check]:
    try:
        retention.policy()
    except UserError as error:
        fix = "Change COSTBOARD_KEEP_HOURLY_DAYS or COSTBOARD_KEEP_RUN_DAYS."
        yield Check(Status.PROBLEM, "Retention", str(error), fix)


def _public_address() -> Iterator[Check]:
    public = urlsplit(settings.PUBLIC_URL)
    if not settings.PUBLIC_URL and (settings.EMAIL_URL or settings.REDIS_URL):
        fix = "Set it to the address that people open."
        yield Check(Status.WARNING, "COSTBOARD_URL", "It is not set, so links in mail and alerts may not work.", fix)
    elif public.scheme == "http" and not is_loopback(public.hostname or ""):
        fix = "Put a proxy with TLS in front, and set it to the https address."
        yield Check(Status.WARNING, "COSTBOARD_URL", "Passwords and cookies travel unencrypted.", fix)
    elif public.scheme == "https":
        for found in run_checks(tags=[Tags.security], include_deployment_checks=True):
            if found.id in _DEPLOY_CHECKS:
                yield Check(Status.WARNING, *_DEPLOY_CHECKS[found.id])


def check_settings() -> list[Check]:
    """One that cannot be parsed has already stopped the program, with its name."""
    found = [*_retention(), *_public_address()]
    if settings.KEY_MAY_DIFFER:
        message = "It is not set, so sessions and links in mail fail unless all processes share one data folder."
        found.append(Check(Status.WARNING, "COSTBOARD_SECRET_KEY", message, "Give every process the same one."))
    return found or [Check(Status.OK, "Settings", "They are valid.")]


def check_database() -> Iterator[Check]:
    if connection.vendor == "sqlite" and not Path(path := connection.settings_dict["NAME"]).exists():
        fix = "Run `costboard serve` to make one, or give this command the server's COSTBOARD_DATA_DIR or DATABASE_URL."
        yield Check(Status.PROBLEM, "Database", f"There is none at {path}.", fix)
    elif database.is_behind():
        yield Check(Status.PROBLEM, "Database", "It is not up to date.", "Run `costboard migrate`.")
    else:
        yield Check(Status.OK, "Database", f"{connection.display_name} answers, and is up to date.")


def check_broker() -> Iterator[Check]:
    if settings.REDIS_URL:
        try:
            with app.connection_for_read(settings.REDIS_URL) as broker:
                broker.ensure_connection(max_retries=0)
        except BrokerError as error:
            raise UserError(f"It cannot be used, so no background work is done: {error}") from None
        yield Check(Status.OK, "Redis", "It answers.")


def check_mail() -> Iterator[Check]:
    if not settings.EMAIL_URL:
        yield Check(Status.SKIPPED, "Mail", "EMAIL_URL is not set, so no mail is sent.")
        return
    yield Check(Status.OK, "Mail", smtp.check())
    if parseaddr(settings.DEFAULT_FROM_EMAIL)[1].endswith("@localhost"):
        message = "The sender is at localhost, and most mailboxes refuse such mail."
        yield Check(Status.WARNING, "COSTBOARD_MAIL_FROM", message, "Set it to an address of your own domain.")


def check_sign_on() -> Iterator[Check]:
    """The client's secret can be tried only by signing in."""
    if settings.OIDC_ISSUER:
        provider.check()
        yield Check(Status.OK, "Single sign-on", "The identity provider answers under its issuer.")
        if not AccessMapping.objects.exists():
            yield Check(Status.PROBLEM, "Single sign-on", "No mapping lets anyone in.", "Run `costboard sso map`.")


def check_webhooks() -> Iterator[Check]:
    """Trying one would post to it, so this goes by the latest post."""
    fix = "Test it, or replace it, on the Alerts page."
    for webhook in Webhook.objects.order_by("id"):
        subject = f"Webhook {webhook.shown}"
        if webhook.tried_s is None:
            yield Check(Status.SKIPPED, subject, "Nothing has been posted to it yet. The Alerts page can test it.")
        elif webhook.error:
            yield Check(
                Status.PROBLEM, subject, f"A post failed at {minute_text(webhook.tried_s)}. {webhook.error}", fix
            )
        else:
            yield Check(Status.OK, subject, f"It took a post at {minute_text(webhook.tried_s)}.")


def check_tokens() -> Iterator[Check]:
    fix = "If a program needs it, make another with `costboard token create`. Then revoke this one."
    for token in Token.objects.valid().exclude(id__in=Token.objects.working()).order_by("id"):
        message = f"It is paused, because its owner {token.owner} no longer has that access."
        yield Check(Status.WARNING, f"Token {token.id} ({token.name})", message, fix)
