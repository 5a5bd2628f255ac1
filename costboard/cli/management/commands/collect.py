from argparse import ArgumentParser
from typing import Any

from costboard.cli.base import CostboardCommand
from costboard.collector import command


class Command(CostboardCommand):
    """`costboard.main` starts the collector without Django. This puts it in the list of commands."""

    help = "Read a cluster that the server cannot reach, and keep sending it what changed."
    prepares_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        command.add_arguments(parser)

    def handle(self, **options: Any) -> None:
        command.run(options)
