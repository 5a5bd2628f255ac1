"""The entry point of the `costboard` program."""

import os
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import cast

from costboard.audit import actors
from costboard.base.errors import UserError

_FROM_DJANGO = {
    "changepassword": "Set a user's forgotten password.",
    "check": "With --deploy, name the settings that are not fit for production.",
    "migrate": "Set up or upgrade a PostgreSQL database. SQLite needs no such step.",
}


def _list_commands() -> None:
    """Django's own list would bury these among its dozens."""
    import django
    from django.core.management import get_commands, load_command_class

    django.setup()
    print("usage: costboard COMMAND [--help]\n")
    own = {name: load_command_class(app, name).help for name, app in get_commands().items() if app == "costboard.cli"}
    for name, purpose in sorted((own | _FROM_DJANGO).items()):
        print(f"  {name:16}{purpose}")


def _collect() -> None:
    from costboard.collector import command

    try:
        command.main(sys.argv[2:])
    except UserError as error:
        sys.exit(str(error))


def _run_with_django() -> None:
    from django.core.management import execute_from_command_line

    from costboard.base import database

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "costboard.settings")
    if sys.argv[1:2] == ["serve"] and "--demo" in sys.argv:
        # The demo has a database of its own, which must be chosen before the settings load.
        os.environ["COSTBOARD_DEMO"] = "1"
    if sys.argv[1:2] == ["config"] and any(word.partition("=")[0] == "--server" for word in sys.argv):
        # It keeps nothing here, so the settings must make no data folder, which the image would refuse.
        os.environ.update(DATABASE_URL="sqlite://", COSTBOARD_SECRET_KEY="unused")
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    try:
        if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
            _list_commands()
        elif sys.argv[1:] in (["version"], ["--version"]):  # Django would give its own
            print(version("costboard"))
        else:
            with actors.on_the_command_line():  # for Django's own commands, such as `changepassword`
                execute_from_command_line(sys.argv)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python flushes once more on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UserError as error:  # from the settings, before any command could catch it
        sys.exit(str(error))
    except Exception as error:
        if outage := database.behind(error):
            sys.exit(str(outage))
        raise


def main() -> None:
    """The collector has to be small, so each branch imports only what it needs."""
    if sys.argv[1:2] == ["collect"]:
        _collect()
    else:
        _run_with_django()
