import asyncio
import signal
from typing import Any

from django.db import close_old_connections

from costboard.base.environment import secret
from costboard.base.errors import UserError
from costboard.cli.base import CostboardCommand
from costboard.mcp.tool import Caller
from costboard.teams.access import OPERATOR, Role, viewer_of
from costboard.teams.models import Token


def _caller() -> Caller:
    """Whoever runs a command sees everything, unless they give a token to narrow that."""
    close_old_connections()  # hours can pass between calls
    if not (token := secret("COSTBOARD_TOKEN")):
        return Caller(OPERATOR, patient=True)
    if (viewer := viewer_of(Token.objects.with_secret(token))).role == Role.NOBODY:
        raise UserError("COSTBOARD_TOKEN is not a working token that reads. See `costboard token list`.")
    return Caller(viewer, patient=True)


class Command(CostboardCommand):
    help = "Answer an AI assistant in MCP, on standard input and output."

    def handle(self, **options: Any) -> None:
        from costboard.mcp.server import serve_stdio

        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handling would wait for the next line of input
        asyncio.run(serve_stdio(_caller, _caller().viewer.role))
