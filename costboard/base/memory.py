"""Tuning how a process uses memory."""

import ctypes
import gc
import platform

_RECORDS_FOR_A_ROW = 15
_M_ARENA_MAX = -8  # from glibc's malloc.h


def expect(rows: int) -> None:
    """Let this process make records of so many rows before Python looks for cycles, which they do not have.

    For the largest clusters those searches took a quarter of the time. Garbage still waits for no more than that.
    """
    threshold, *_ = gc.get_threshold()
    gc.set_threshold(max(threshold, rows * _RECORDS_FOR_A_ROW))


def share_one_heap() -> None:
    """glibc gives threads heaps of their own. Over many rounds of short threads, each grows to the largest need."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
