"""Handing one mail to the server at EMAIL_URL."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import formatdate
from typing import cast

import environ
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMultiAlternatives
from django.core.mail.backends.smtp import EmailBackend
from django.core.mail.message import sanitize_address

from costboard.base.errors import UserError
from costboard.mail.models import Delivery
from costboard.mail.recipients import one_line

TIMEOUT_S = 20  # for each step of the conversation
_EXAMPLE = "Write it like smtp+tls://USER:PASSWORD@HOST:587, with any / @ # or ? in the password percent-encoded."
_SCHEMES = "Check that EMAIL_URL fits the port: as a rule smtp+tls:// for 587, and smtp+ssl:// for 465."


class OutageError(UserError):
    """No mail can be sent for now."""


class DeferredError(UserError):
    """This mail was not taken, but may be later."""


class MailRefusedError(UserError):
    """This mail will never be taken."""


def server() -> EmailBackend:
    """Not yet connected. The URL is never repeated in an error, since it holds a password."""
    if not settings.EMAIL_URL:
        raise OutageError(f"No mail server is set. Set EMAIL_URL. {_EXAMPLE}")
    try:
        config = environ.Env.email_url_config(settings.EMAIL_URL.strip())
        if config["EMAIL_BACKEND"] != f"{EmailBackend.__module__}.EmailBackend" or not config["EMAIL_HOST"]:
            raise ValueError
        if "@" in settings.EMAIL_URL and not config["EMAIL_HOST_USER"]:  # so the "host" is a piece of the login
            raise ValueError
        tls, implicit = bool(config.get("EMAIL_USE_TLS")), bool(config.get("EMAIL_USE_SSL"))
        port = config["EMAIL_PORT"] or (465 if implicit else 587 if tls else 25)
        user, password = config["EMAIL_HOST_USER"] or "", config["EMAIL_HOST_PASSWORD"] or ""
        return EmailBackend(config["EMAIL_HOST"], port, user, password, tls, use_ssl=implicit, timeout=TIMEOUT_S)
    except (ImproperlyConfigured, ValueError):
        raise OutageError(f"EMAIL_URL is not the address of an SMTP server. {_EXAMPLE}") from None


def _message(delivery: Delivery) -> EmailMultiAlternatives:
    headers = {"Message-ID": delivery.message_id, "Date": formatdate(delivery.created_s, usegmt=True)}
    headers["Auto-Submitted"] = "auto-generated"
    if delivery.unsubscribe_url:
        headers["List-Unsubscribe"] = f"<{delivery.unsubscribe_url}>"
    if delivery.unsubscribe_url.lower().startswith("https://"):  # RFC 8058 allows no other
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    message = EmailMultiAlternatives(delivery.subject, delivery.text, to=[delivery.address], headers=headers)
    message.attach_alternative(delivery.html, "text/html")
    if delivery.csv_name:
        message.attach(delivery.csv_name, delivery.csv, "text/csv")
    return message


def _reply(error: Exception) -> tuple[int, str]:
    """The server's code, or 0, and the cause in words."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if not isinstance(error, smtplib.SMTPResponseException):
        return 0, one_line(str(error) or type(error).__name__).rstrip(".")
    said = error.smtp_error if isinstance(error.smtp_error, str) else error.smtp_error.decode(errors="replace")
    return error.smtp_code, one_line(f"{error.smtp_code} {said}")[:500].rstrip(".")


def _why_unusable(error: OSError | ValueError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}). Use the host name that it was "
            "issued for and, if its authority is your own, set SSL_CERT_FILE to a PEM file that includes that one."
        )
    if isinstance(error, UnicodeEncodeError):  # whose own words quote a part of the password
        return "the user and the password in EMAIL_URL must be ASCII."
    if isinstance(error, ssl.SSLError):
        return f"TLS could not be set up ({error.reason}). {_SCHEMES}"
    _, cause = _reply(error)
    mismatch = isinstance(error, smtplib.SMTPServerDisconnected | smtplib.SMTPNotSupportedError)
    return f"{cause}. {_SCHEMES}" if mismatch else f"{cause}."


@contextmanager
def _connected() -> Iterator[tuple[EmailBackend, str]]:
    """Signed in, and with the server's name for messages."""
    backend = server()
    name = f"The mail server {backend.host}:{backend.port}"
    try:
        try:
            backend.open()
        except (OSError, ValueError) as error:
            raise OutageError(f"{name} cannot be used: {_why_unusable(error)}") from None
        yield backend, name
    finally:
        with suppress(OSError):  # a mail that was taken is sent, however the goodbye goes
            backend.close()


def check() -> str:
    """Signs in and names the sender, but no recipient, so nothing is sent."""
    with _connected() as (backend, name):
        try:
            sender = sanitize_address(settings.DEFAULT_FROM_EMAIL, "utf-8")
            conversation = cast(smtplib.SMTP, backend.connection)
            conversation.ehlo_or_helo_if_needed()
            code, said = conversation.mail(sender)
            if code != 250:
                raise smtplib.SMTPSenderRefused(code, said, sender)
        except (OSError, ValueError) as error:
            raise OutageError(f"{name} takes no mail from {settings.DEFAULT_FROM_EMAIL}: {_reply(error)[1]}.") from None
    return f"{name} takes mail from {settings.DEFAULT_FROM_EMAIL}."


def send(delivery: Delivery) -> None:
    with _connected() as (backend, name):
        try:
            backend.send_messages([_message(delivery)])
        except smtplib.SMTPSenderRefused as error:
            raise OutageError(f"{name} takes no mail from {error.sender}: {_reply(error)[1]}.") from None
        except OSError as error:
            code, cause = _reply(error)
            if code >= 500:
                raise MailRefusedError(f"{name} refused the mail to {delivery.address}: {cause}.") from None
            raise DeferredError(f"{name} did not take the mail to {delivery.address}: {cause}.") from None
        except ValueError as error:
            raise MailRefusedError(
                f"The address, or COSTBOARD_MAIL_FROM, cannot be used: {_reply(error)[1]}."
            ) from None
