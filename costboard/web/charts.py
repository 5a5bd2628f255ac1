"""Charts as plotly figures. static/charts.js draws them and applies the theme."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple
from zlib import crc32

from costboard.base.clock import DAY, to_datetime
from costboard.base.money import NANO, dollars_text
from costboard.reports.coverage import Coverage
from costboard.reports.window import Window

PALETTE = (
    *("#3b6fe0", "#e8833a", "#1fa187", "#d9536f", "#8b62d9", "#d4a72c"),
    *("#35a6d1", "#7aab3c", "#c75fb4", "#a9714b", "#5560a8", "#ef9a8a"),
)
IDLE_COLOUR, OVERHEAD_COLOUR, OTHER_COLOUR = "#b4bac4", "#69717f", "#a9c0e8"
_STEP_FORMATS = {"hour": "%-d %b %H:%M", "day": "%-d %b", "week": "%-d %b", "month": "%b %Y"}


class ChartSeries(NamedTuple):
    name: str
    colour: str
    nano: Mapping[int, int]  # by the start of each step


class Chart(NamedTuple):
    figure: dict[str, Any]
    legend: list[tuple[str, str]]  # names and colours
    note: str = ""


def _tag(name: str) -> str:
    return f"{crc32(name.encode()) >> 16:x}"


def colours(names: Sequence[str], earlier: str = "") -> dict[str, str]:
    """A name picks its colour, unless one before it has taken it. `earlier` is a `colours_text` to keep to."""
    had = {colour: tag for colour, tag in zip(PALETTE, earlier.split("."), strict=False) if tag}
    by_tag = {_tag(name): name for name in names}
    taken = {by_tag[tag]: colour for colour, tag in had.items() if tag in by_tag}
    for name in names:
        first = crc32(name.encode()) % len(PALETTE)
        in_turn = PALETTE[first:] + PALETTE[:first]
        taken.setdefault(name, min(in_turn, key=lambda colour: (colour in taken.values(), colour in had)))
    return taken


def colours_text(by_name: Mapping[str, str]) -> str:
    """Who has each colour, short enough for an address."""
    tags = {colour: _tag(name) for name, colour in by_name.items()}
    return ".".join(tags.get(colour, "") for colour in PALETTE)


def dollar_line(x: Sequence[object], nano: Iterable[int], texts: Sequence[str], **style: Any) -> dict[str, Any]:
    """`texts` are shown on hover, one for each point."""
    hover = {"customdata": texts, "hovertemplate": "%{customdata}<extra></extra>"} if texts else {"hoverinfo": "skip"}
    return {"type": "scatter", "mode": "lines", "x": x, "y": [amount / NANO for amount in nano], **hover, **style}


def plain(text: str) -> str:
    """plotly reads tags in any label."""
    return escape(text, quote=False)


def _incompleteness(covered: Coverage, window: Window, start_s: int, end_s: int) -> str:
    """Why a bar is lower or less certain than it looks."""
    shown = window.clip(start_s, end_s)
    if (part := covered.part_covered((start_s, end_s), shown)) < 1:
        return f"partial: {int(100 * part)}% covered"
    return "estimated across a gap" if any(one.estimated_s(*shown) for one in covered.watched) else ""


def _bill_edges(covered: Coverage, steps: Sequence[tuple[int, int]]) -> Iterator[tuple[float, str, str]]:
    """Where the bill begins and ends within the chart: each place along the bars, its text and the side for that."""
    billed = [(one, one.billed) for one in covered.watched if one.billed]
    begins_s = max((from_s for one, (from_s, _) in billed if one.first_s < from_s), default=0)
    ends_s = min((to_s for one, (_, to_s) in billed if to_s < one.latest_s), default=0)
    for at_s, text, side in ((begins_s, "Bill begins", "left"), (ends_s, "Bill ends", "right")):
        for index, (start_s, end_s) in enumerate(steps):
            if start_s <= at_s < end_s:
                yield index - 0.5 + (at_s - start_s) / (end_s - start_s), text, side


def step_labels(window: Window, step: str) -> list[str]:
    """They are text, not dates, so that no browser can move a UTC day into its own time zone."""
    year = " %Y" if step != "month" and window.seconds > 360 * DAY else ""
    return [to_datetime(start_s).strftime(_STEP_FORMATS[step] + year) for start_s, _ in window.steps(step)]


def stacked_bars(
    stack: Sequence[ChartSeries], window: Window, step: str, covered: Coverage, links: Sequence[str] = ()
) -> Chart:
    """`links` are where a click on each bar leads."""
    steps = list(window.steps(step))
    labels = step_labels(window, step)
    totals = sum((Counter(series.nano) for series in stack), Counter[int]())
    gaps = [_incompleteness(covered, window, *span) if totals[span[0]] else "" for span in steps]
    endings = [
        f" of {dollars_text(totals[start_s])}<br>{label} UTC" + (f", {gap}" if gap else "")
        for (start_s, _), label, gap in zip(steps, labels, gaps, strict=True)
    ]
    bars = [
        {
            "type": "bar",
            "name": plain(series.name),
            "x": labels,
            "y": [series.nano.get(start_s, 0) / NANO for start_s, _ in steps],
            "customdata": [
                dollars_text(series.nano.get(start_s, 0)) + ending
                for (start_s, _), ending in zip(steps, endings, strict=True)
            ],
            "hovertemplate": "<b>%{fullData.name}</b><br>%{customdata}<extra></extra>",
            "marker": {"color": series.colour, "opacity": [0.45 if gap else 1 for gap in gaps]},
        }
        for series in stack
    ]
    layout: dict[str, Any] = {"barmode": "stack", "bargap": 0.22, "xaxis": {"type": "category"}}
    note = "Faded bars are partial, or estimated across a gap." if any(gaps) else ""
    if edges := list(_bill_edges(covered, steps)):
        line, top = {"dash": "dot", "width": 1.5, "color": OVERHEAD_COLOUR}, {"yref": "paper", "showarrow": False}
        layout["shapes"] = [
            {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1.06, "line": line} for x, _, _ in edges
        ]
        layout["annotations"] = [
            {"x": x, "y": 1, "text": text, "xanchor": side, "yanchor": "bottom", "borderpad": 3, **top}
            for x, text, side in edges
        ]
        layout["margin"] = {"t": 22}
        note = f"Beyond the bill, costs are estimated. {note}".strip()
    figure: dict[str, Any] = {"data": bars, "layout": layout}
    if links:
        figure["links"], note = links, f"Click a bar to see that {step}. {note}".strip()
    return Chart(figure, [(series.name, series.colour) for series in stack], note)
