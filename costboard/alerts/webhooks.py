"""Slack-compatible webhooks, which never go to a link-local address. A URL is a secret, so no message quotes it."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from http import HTTPStatus
from ipaddress import IPv4Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from django.conf import settings
from django.db.models import F
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy

from costboard.alerts.models import Alert, Post, Webhook
from costboard.base.clock import HOUR, MINUTE, now_s
from costboard.base.errors import UserError
from costboard.budgets.entry import parse_team
from costboard.mail.recipients import one_line

_AWS_LOCAL = ip_network("fd00:ec2::/32")  # what EC2 has in place of link-local addresses under IPv6
# IPv6 addresses that end in an IPv4 one: compatible, mapped, translated and NAT64.
_WRAPPING_IPV4 = [ip_network(prefix) for prefix in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/32")]


class LinkLocalError(Exception):
    pass


def _is_link_local(text: str) -> bool:
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address.is_link_local
    wraps = any(address in network for network in _WRAPPING_IPV4)
    inner = IPv4Address(address.packed[-4:]) if wraps else address.sixtofour
    return address.is_link_local or address in _AWS_LOCAL or bool(inner and inner.is_link_local)


def checked_addresses(url: str) -> list[str]:
    """Those of the URL's host, or none if it does not resolve. Raises `LinkLocalError` if any is link-local."""
    host = unquote(urlsplit(url).hostname or "").partition("%")[0]
    try:
        found = [str(address[0]) for *_, address in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
    if any(map(_is_link_local, found)):
        raise LinkLocalError
    return list(dict.fromkeys(found))


class _PinnedAdapter(HTTPAdapter):
    """Connects to an address that was checked, since a second look-up of the name could give another."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address

    def add_headers(self, request: requests.PreparedRequest, **options: Any) -> None:
        request.headers["Host"] = urlsplit(request.url or "").netloc.rpartition("@")[2]

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        target, tls = super().build_connection_pool_key_attributes(*arguments, **options)
        return {**target, "host": self._address}, {**tls, "server_hostname": target["host"]}


def _status(adapter: HTTPAdapter, url: str, body: object, timeout_s: float) -> int:
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, adapter)
        # Streamed, so that the answer's body is never read.
        with session.post(url, json=body, timeout=timeout_s, allow_redirects=False, stream=True) as answer:
            return answer.status_code


def send(url: str, body: object, timeout_s: float) -> int:
    """The answer's status. Redirects are not followed."""
    url = requests.Request("POST", url).prepare().url or ""  # so that the host checked is the one that requests sees
    addresses = checked_addresses(url)
    if select_proxy(url, get_environ_proxies(url)):  # which looks the name up itself, and may be alone in knowing it
        return _status(HTTPAdapter(), url, body, timeout_s)
    if not addresses:
        raise requests.ConnectionError
    for address in addresses[:-1]:
        with suppress(requests.ConnectionError):
            return _status(_PinnedAdapter(address), url, body, timeout_s)
    return _status(_PinnedAdapter(addresses[-1]), url, body, timeout_s)


TIMEOUT_S = 10
MOST_TRIES = 30  # about a day
_LONGEST_URL, _LONGEST_NAME = 2000, 100
_MOST_IN_A_POST = 10
_LONGEST_LINE = 500
_LINK_LOCAL = "A webhook may not point at a link-local address, such as that of the instance metadata service."


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def parse_url(url: str) -> str:
    """Looks the host's name up, but does not contact it."""
    url = url.strip()
    if len(url) > _LONGEST_URL or " " in url or not url.isprintable() or not _is_web_address(url):
        raise UserError("That is not a webhook's address. Paste all of it, from https:// or http:// on.", "url")
    try:
        checked_addresses(url)
    except LinkLocalError:
        raise UserError(_LINK_LOCAL, "url") from None
    return url


def parse_name(text: str) -> str:
    """It is shown, so it must not be the secret address, pasted into the wrong field."""
    if len(name := " ".join(text.split())) > _LONGEST_NAME or not name.isprintable() or "://" in name:
        raise UserError(f"A name is up to {_LONGEST_NAME} printable characters, and not an address.", "name")
    return name


def rename(webhook: Webhook, name: str) -> Webhook:
    webhook.name = parse_name(name)
    webhook.save(update_fields=["name"])
    return webhook


def add(url: str, team: str | None = None, name: str = "") -> Webhook:
    """Adding the same again changes nothing but its name."""
    fields, name = {"url": parse_url(url), "team": "" if team is None else parse_team(team)}, parse_name(name)
    known = Webhook.objects.filter(**fields).first()
    return rename(known, name or known.name) if known else Webhook.objects.create(name=name, **fields)


def _body(lines: Sequence[str]) -> dict[str, object]:
    """Slack reads mentions and links between angle brackets, even without markdown."""
    return {"text": escape("\n".join(lines), quote=False), "mrkdwn": False, "unfurl_links": False}


def _inert(text: str) -> str:
    """Other services take a bare @channel for a mention. A zero-width space breaks it."""
    return one_line(text)[:_LONGEST_LINE].replace("@", "@\u200b")


def queue(webhook: Webhook, alerts: Sequence[Alert]) -> None:
    lines: list[str] = []
    for alert in alerts[:_MOST_IN_A_POST]:
        link = [settings.PUBLIC_URL + alert.path] if settings.PUBLIC_URL else []
        lines += [_inert(alert.title), *(f"• {_inert(line)}" for line in alert.lines), *link, ""]
    if more := len(alerts[_MOST_IN_A_POST:]):
        lines += [f"And {more:,} more, which are on Costboard's Alerts page.", ""]
    webhook.posts.create(body=_body(lines[:-1]), due_s=now_s())


def queue_test(webhook: Webhook) -> None:
    about = f"about team {_inert(webhook.team)}" if webhook.team else "of every kind"
    webhook.posts.create(body=_body([f"This is a test. Costboard will post alerts {about} here."]), due_s=now_s())


def _send(post: Post) -> tuple[str, bool]:
    """What went wrong, if anything, and whether trying again may help."""
    try:
        status = send(post.webhook.url, post.body, TIMEOUT_S)
    except LinkLocalError:
        return _LINK_LOCAL, False
    except requests.Timeout:
        return f"It did not answer within {TIMEOUT_S} seconds.", True
    except requests.exceptions.SSLError:
        return "No secure connection could be made. Check its certificate.", True
    except (OSError, ValueError):
        return "It could not be reached.", True
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return "", False
    if status < HTTPStatus.BAD_REQUEST:
        return f"It answered {status}, and redirects are not followed.", False
    busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return f"It answered {status}.", busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def waiting() -> list[str]:
    return ["webhooks"] if Post.objects.filter(due_s__lte=now_s()).exists() else []


def post_due() -> None:
    """A post is claimed by setting its next try, so one whose sender dies is sent again."""
    for post in list(Post.objects.filter(due_s__lte=now_s()).select_related("webhook").order_by("id")):
        same = Post.objects.filter(id=post.id)
        wait_s = min(MINUTE * 2**post.tries, HOUR)
        if not same.filter(tries=post.tries).update(tries=F("tries") + 1, due_s=now_s() + wait_s):
            continue
        error, passing = _send(post)
        again = passing and post.tries + 1 < MOST_TRIES
        if not again:
            same.delete()
        outcome = error and f"{error} {'It will be tried again.' if again else 'The message was dropped.'}"
        Webhook.objects.filter(id=post.webhook_id).update(tried_s=now_s(), error=outcome)
