"""Runs a `costboard` command with the clock set to a given time, and ends its output with the times of its parts.

python -m benchmarks.metering SECONDS_SINCE_THE_EPOCH COMMAND...
"""

import json
import os
import resource
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import django
from django.db.transaction import Atomic


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


@contextmanager
def metered(figures):
    """Adds wall seconds, CPU seconds and the process's peak MiB so far to a list."""
    wall_s, cpu_s = time.monotonic(), time.process_time()
    yield
    figures += time.monotonic() - wall_s, time.process_time() - cpu_s, peak_mib()


def time_transactions(seconds):
    """Adds the length of each transaction to a list."""
    enter, leave, began = Atomic.__enter__, Atomic.__exit__, []
    Atomic.__enter__ = lambda self: (enter(self), began.append(time.monotonic()))[0]
    Atomic.__exit__ = lambda self, *error: (leave(self, *error), seconds.append(time.monotonic() - began.pop()))[0]


def main():
    at_s = int(sys.argv.pop(1))
    time.time = lambda: at_s
    os.environ["DJANGO_SETTINGS_MODULE"] = "costboard.settings"
    django.setup()
    import costboard.main
    from costboard.cli.management.commands import report, snapshot

    parts, writes_s = defaultdict(list), [0]
    for name in ("snapshot_live", "bring_all_up"):
        setattr(snapshot, name, metered(parts[name])(getattr(snapshot, name)))
    report.report = metered(parts["report"])(report.report)
    time_transactions(writes_s)
    costboard.main.main()
    print(json.dumps(parts | {"write_s": max(writes_s)}))


if __name__ == "__main__":
    main()
