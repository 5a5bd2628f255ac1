"""The variables that the file names in place of secrets, and whose environment they are taken from."""

import re
from collections.abc import Callable, Mapping

from costboard.base import environment
from costboard.config.document import Document

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
SERVERS_PREFIX = "COSTBOARD_WEBHOOK_"


def to_send(document: Document) -> dict[str, str]:
    """From this process's environment. The file must have passed the schema."""
    found = {}
    for index, entry in enumerate(document.content.get("webhooks", ())):
        with document.reading(("webhooks", index, "url_from")):
            if VARIABLE.fullmatch(name := entry["url_from"]) and (value := environment.secret(name)):
                found[name] = value
    return found


def of_caller(sent: Mapping[str, str]) -> Callable[[str], str]:
    """Of the server's own variables, a caller can name only those that are there for this."""
    return lambda name: (
        sent.get(name, "").strip() or (environment.secret(name) if name.startswith(SERVERS_PREFIX) else "")
    )
