"""`costboard collect`. It is started without Django, and so needs no database, data folder or other setting."""

import gc
import logging
import signal
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from clusters.sources import credentials
from clusters.sources.api_server import Transport
from clusters.sources.kubeconfig import Kubeconfig
from costboard.base import memory
from costboard.base.errors import UserError
from costboard.collector.client import Client, token
from costboard.collector.relay import BACKLOG_MIB, Collector

HELP = "Read a cluster from inside, and keep sending the server what changed. The token is in COSTBOARD_TOKEN."

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the cluster's name on the server")
    parser.add_argument("--to", required=True, metavar="URL", help="the server, such as https://costs.example.com")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--kubeconfig", metavar="FILE")
    way.add_argument("--in-cluster", action="store_true", help="use the service account of the collector's own pod")
    parser.add_argument("--context", default="", help="default: the one that is current now")
    parser.add_argument("--allow-http", action="store_true", help="send the token unencrypted, as within a mesh")
    parser.add_argument(
        "--backlog-mib", type=int, default=BACKLOG_MIB, metavar="N", help="kept in an outage (default: %(default)s)"
    )


def _way_in(options: Mapping[str, Any]) -> tuple[Callable[[], Transport], str]:
    """How to sign in, and the cluster's ARN if a kubeconfig tells it."""
    if options["in_cluster"]:
        if options["context"]:
            raise UserError("--context needs --kubeconfig.")
        credentials.as_service_account()  # which fails at once outside a pod
        return credentials.as_service_account, ""
    paths = options["kubeconfig"]
    pinned = Kubeconfig(paths).context(options["context"])
    arn = pinned.cluster_name if pinned.cluster_name.startswith("arn:") else ""
    return lambda: credentials.as_context(Kubeconfig(paths).context(pinned.name)), arn


def build(options: Mapping[str, Any]) -> Collector:
    if options["backlog_mib"] < 1:
        raise UserError("--backlog-mib must be 1 or more.")
    client = Client(options["to"], options["name"], options["allow_http"])
    token()
    return Collector(client, *_way_in(options), options["backlog_mib"] * 2**20)


def run(options: Mapping[str, Any]) -> None:
    """Asked to stop, it makes one more round, so that its successor has little to replay."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    memory.share_one_heap()
    collector = build(options)
    with suppress(KeyboardInterrupt):
        while not stopping.wait(max(0, collector.run_round())):
            gc.collect()  # a round's connections and threads leave cycles
        collector.run_round()
    if collector.backlog:
        logger.warning("Stopped with %d batches that the server has not taken.", len(collector.backlog))


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser("costboard collect", description=HELP)
    add_arguments(parser)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    run(vars(parser.parse_args(arguments)))
