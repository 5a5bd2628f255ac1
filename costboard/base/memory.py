"""Tuning Python's garbage collection to the size of a cluster."""

import gc

_RECORDS_FOR_A_ROW = 15


def expect(rows: int) -> None:
    """Let this process make records of so many rows before Python looks for cycles, which they do not have.

    For the largest clusters those searches took a quarter of the time. Garbage still waits for no more than that.
    """
    threshold, *_ = gc.get_threshold()
    gc.set_threshold(max(threshold, rows * _RECORDS_FOR_A_ROW))
