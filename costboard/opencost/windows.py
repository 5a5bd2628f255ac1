"""OpenCost's windows and steps. Its weeks begin on Sunday."""

import re
from collections.abc import Callable
from functools import partial

from costboard.base.clock import DAY, HOUR, MINUTE, ceil, floor, month_start, now_s, parse_time, rfc3339, to_datetime
from costboard.base.errors import UserError, located
from costboard.reports.window import Window, as_kept, parse_window

MOST_STEPS = 750  # a month of hours
_WEEK = 7 * DAY
_FIRST_SUNDAY_S = 3 * DAY
_UNITS_S = {"m": MINUTE, "h": HOUR, "d": DAY, "w": _WEEK}
_DURATION = re.compile(r"([0-9]{1,6})([mhdw])")
_UNIX_TIME = re.compile(r"[0-9]{1,10}")
_LAST_S = parse_time("2199-01-01")


def _week_start(at_s: int) -> int:
    return floor(at_s - _FIRST_SUNDAY_S, _WEEK) + _FIRST_SUNDAY_S


def _after(length_s: int, at_s: int) -> int:
    return at_s + length_s


# From a moment to the end of the calendar's step that holds it.
CALENDAR_STEPS: dict[str, Callable[[int], int]] = {
    "hour": lambda at_s: floor(at_s, HOUR) + HOUR,
    "day": lambda at_s: floor(at_s, DAY) + DAY,
    "week": lambda at_s: _week_start(at_s) + _WEEK,
    "month": lambda at_s: month_start(at_s, 1),
    "quarter": lambda at_s: month_start(at_s, 3 - (to_datetime(at_s).month - 1) % 3),
}


def _seconds(text: str) -> int | None:
    found = _DURATION.fullmatch(text)
    return int(found[1]) * _UNITS_S[found[2]] if found else None


def _time(text: str) -> int:
    return int(text) if _UNIX_TIME.fullmatch(text.strip()) else parse_time(text)


def _span(text: str, at_s: int) -> tuple[int, int]:
    today_s, sunday_s, until_s = floor(at_s, DAY), _week_start(at_s), ceil(at_s + 1, HOUR)
    named = {
        "today": (today_s, today_s + DAY),
        "yesterday": (today_s - DAY, today_s),
        "week": (sunday_s, until_s),
        "lastweek": (sunday_s - _WEEK, sunday_s),
        "month": (month_start(at_s), until_s),
        "lastmonth": (month_start(at_s, -1), month_start(at_s)),
    }
    if text in named:
        return named[text]
    if length_s := _seconds(text):
        end_s = ceil(at_s + 1, min(_UNITS_S[text[-1]], DAY))
        return end_s - length_s, end_s
    length, _, offset = text.partition(" offset ")
    if (length_s := _seconds(length)) and (offset_s := _seconds(offset)) is not None:
        return at_s - offset_s - length_s, at_s - offset_s
    if text.count(",") == 1:
        start, end = text.split(",")
        return _time(start), _time(end)
    raise UserError(
        f"{text[:100]!r} is not a window. Use one like 12h, 7d or `1d offset 1d`, two times with a comma between them, "
        f"or {', '.join(named)}."
    )


def parse(text: str) -> Window:
    with located("window", "window"):
        start_s, end_s = _span(text.strip().lower(), now_s())
        start, end = (rfc3339(min(max(0, at_s), _LAST_S)) for at_s in (start_s, end_s))
        return parse_window(start=start, end=end)


def steps(window: Window, step: str) -> list[Window]:
    """A duration counts from the window's start. Without a step, the window is one."""
    if not step:
        return [window]
    if not (end_of := CALENDAR_STEPS.get(step)):
        if not (length_s := _seconds(step)) or length_s % HOUR:
            advice = f"Costs are kept by the hour, so use whole hours, like 6h or 1d, or {', '.join(CALENDAR_STEPS)}."
            raise UserError(f"{step[:100]!r} is not a step. {advice}", "step")
        end_of = partial(_after, length_s)
    found: list[Window] = []
    at_s = window.start_s
    while at_s < window.end_s:
        if len(found) == MOST_STEPS:
            raise UserError(f"That is more than {MOST_STEPS} steps. Use a longer step or a shorter window.", "step")
        found.append(Window(at_s, at_s := min(end_of(at_s), window.end_s), hourly=window.hourly))
    if not window.hourly and any(as_kept(one).span != one.span for one in found):
        window.check_step("hour")
    return found
