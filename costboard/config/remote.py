"""The same export and apply, on a server that is reached through its API."""

from typing import Any
from urllib.parse import urlsplit

import requests

from costboard.base import environment
from costboard.base.errors import UserError
from costboard.base.hosts import is_loopback
from costboard.config import schema, secrets
from costboard.config.document import Document
from costboard.config.outcome import ConfigOutcomeJson

_TIMEOUTS_S = (10, 300)  # to connect, and for the answer


def _ask(method: str, server: str, expected: str, **options: Any) -> Any:
    """`expected` is a field by which Costboard's answer is told from a proxy's."""
    if not (token := environment.secret("COSTBOARD_TOKEN")) or not token.isascii() or len(token.split()) > 1:
        raise UserError("Set COSTBOARD_TOKEN to a token from `costboard token create NAME --admin`.")

    def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:  # a header would yield to ~/.netrc
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    try:
        parts = urlsplit(server)
        if parts.scheme not in ("http", "https") or "@" in parts.netloc:
            raise ValueError
        is_plain = parts.scheme == "http"
        if is_plain and not is_loopback(parts.hostname or ""):
            raise UserError("Over http:// the token and the secrets would travel unencrypted. Use https://.")
        options["proxies"] = {"no_proxy": parts.hostname} if is_plain else {}
        address = f"{server.rstrip('/')}/api/v1/config/"
        answer = requests.request(
            method, address, auth=with_token, timeout=_TIMEOUTS_S, allow_redirects=False, **options
        )
    except ValueError:
        raise UserError("--server is not an address such as https://costs.example.com.") from None
    except requests.RequestException as error:
        raise UserError(f"{server} did not answer: {error}") from None
    try:
        body = answer.json()
        if answer.status_code == requests.codes.ok and expected in body:
            return body
        message = body["error"]["message"]
    except (ValueError, KeyError, TypeError):
        elsewhere = f" It points to {answer.headers['Location']}." if answer.is_redirect else ""
        message = f"{server} answered {answer.status_code}, and not as Costboard's API does.{elsewhere}"
    if answer.status_code == requests.codes.forbidden:
        message += " It takes a token that was made with --admin."
    raise UserError(message)


def export(server: str) -> str:
    return str(_ask("GET", server, "file")["file"])


def apply(server: str, document: Document, *, prune: bool, dry_run: bool) -> ConfigOutcomeJson:
    schema.check(document)
    body = {"file": document.text, "name": document.name, "secrets": secrets.to_send(document)}
    switches = {"prune": str(prune).lower(), "dry_run": str(dry_run).lower()}
    outcome: ConfigOutcomeJson = _ask("PUT", server, "changes", json=body, params=switches)
    return outcome
