import os
import signal
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from costboard.base.errors import UserError
from costboard.base.hosts import is_loopback
from costboard.cli.base import CostboardCommand
from costboard.demo import loading
from costboard.web.account import first_administrator_path
from costboard.web.server import create_server
from costboard.worker import embedded

_EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(CostboardCommand):
    help = "Serve the dashboard and the API. Without REDIS_URL, also run the background work."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--demo", action="store_true", help="show made-up clusters, from a data folder of their own"
        )

    def handle(self, **options: Any) -> None:
        host = options["host"]
        try:
            server = create_server(host, options["port"])
        except (OSError, ValueError, OverflowError) as error:
            raise UserError(f"Cannot listen on {host}:{options['port']}: {error}. Try --host or --port.") from None
        if host in _EVERY_ADDRESS:
            host = "127.0.0.1"
        host = f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS.append(host)
        address = f"http://{host}:{getattr(server, 'effective_port', options['port'])}"
        settings.PUBLIC_URL = settings.PUBLIC_URL or address
        settings.OPEN_DEMO = options["demo"] and settings.DEMO and is_loopback(options["host"])
        if settings.DEMO:
            loading.request()
        if not settings.REDIS_URL:
            embedded.start()

        greeting = f"Costboard is at {address}/ and keeps its data in {settings.DATA_DIR}"
        if not settings.OPEN_DEMO and (path := first_administrator_path()):
            greeting += f"\nCreate the first administrator (the link works once): {address}{path}"
        self.stdout.write(greeting)
        self.stdout.flush()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        server.run()
        if not settings.REDIS_URL:
            embedded.stop()
        os._exit(0)
