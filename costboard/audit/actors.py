"""Who is making changes in this thread, and by which way."""

import getpass
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import NamedTuple


class Via(StrEnum):
    PAGE = "page"
    API = "api"
    COMMAND = "command"
    CONFIG = "config"
    SSO = "sso"
    WORKER = "worker"


class Actor(NamedTuple):
    via: Via
    who: Callable[[], str]  # asked at each change, since a request may sign in on its way


_WORKER = Actor(Via.WORKER, lambda: "Costboard")
current = ContextVar("actor", default=_WORKER)


@contextmanager
def through(via: Via, who: Callable[[], str] | None = None) -> Iterator[None]:
    """Without `who`, it is still the same one who acts."""
    before = current.set(Actor(via, who or current.get().who))
    try:
        yield
    finally:
        current.reset(before)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container can run as a user that has no name
        return "unknown"


def on_the_command_line() -> AbstractContextManager[None]:
    return through(Via.COMMAND, _login_name)


def by_single_sign_on() -> AbstractContextManager[None]:
    return through(Via.SSO, lambda: "the identity provider")
