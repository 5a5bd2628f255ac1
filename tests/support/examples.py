"""How many examples the slower tests try: all with TEST_THOROUGH=1, and otherwise a quarter."""

import math
import os


def examples(full):
    return full if os.environ.get("TEST_THOROUGH") == "1" else math.ceil(full / 4)


def cases(*every):
    """Variants of a slow test that differ little. The first is always tried."""
    return every[: examples(len(every))]


def seeds(*bounds):
    """Takes the arguments of `range`."""
    full = range(*bounds)
    return full[: examples(len(full))]
