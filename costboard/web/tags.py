"""Template filters and tags: how money, time and quantities read, and links that keep the rest of the view."""

import re
from collections.abc import Iterable
from typing import Any

from django import template
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from clusters.kube.quantity import cpu_text, memory_text
from costboard.advice.comparison.result import CostWithOverhead
from costboard.base import clock
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, MINUTE, now_s, to_datetime
from costboard.base.money import NANO, divide, dollars_text, rate_text
from costboard.base.warnings import Audience, CostWarning, major, minor
from costboard.base.words import count
from costboard.config.models import managed_items
from costboard.mail.recipients import one_line
from costboard.reports.costs import Amounts, ReportRow
from costboard.reports.dimensions import WORKLOAD_FIELDS
from costboard.reports.nodes import NodeGroup
from costboard.reports.previous_period import CostChange
from costboard.reports.window import Window
from costboard.web import group_names
from costboard.web.cost_view import PARTS, CostView

register = template.Library()
register.filter("cpu", cpu_text)
register.filter("memory", memory_text)
register.filter("duration", clock.duration_text)
register.filter("minute", clock.minute_text)
register.filter("day", clock.day_text)
register.filter("counted", count)
register.filter("rate", rate_text)
register.filter("major", major)
register.filter("minor", minor)
register.filter("one_line", one_line)


@register.filter
def dollars(nano: int | None) -> str:
    return "unpriced" if nano is None else dollars_text(nano)


@register.filter
def dollars_or_unknown(nano: int | None) -> str:
    return SafeString('<span class="tag warning">unknown</span>') if nano is None else dollars_text(nano)


@register.filter
def total_or_unknown(share: CostWithOverhead | None) -> str:
    return dollars_or_unknown(share and share.total)


@register.filter
def monthly(hourly: int) -> int:
    return hourly * HOURS_PER_MONTH


@register.filter
def percent(fraction: float) -> str:
    size = abs(fraction)
    return "<0.1%" if 0 < size < 0.0005 else f"{size:,.1%}" if 0 < size < 0.0995 else f"{size:,.0%}"


@register.filter
def ago(at_s: int) -> str:
    age_s = now_s() - at_s
    for unit_s, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if age_s >= unit_s:
            return f"{count(age_s // unit_s, unit)} ago"
    return "just now"


@register.filter
def sentence(text: str) -> SafeString:
    """A message written for any medium, with what stands in backticks set as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def short_day(at_s: int) -> str:
    moment = to_datetime(at_s)
    return f"{moment.day} {moment:%b}" + ("" if moment.year == to_datetime(now_s()).year else f" {moment.year}")


@register.filter
def dates(window: Window) -> str:
    """With the hours, for a part of one day."""
    first, last = short_day(window.start_s), short_day(window.end_s - 1)
    if first == last and window.seconds < DAY:
        return f"{first}, {to_datetime(window.start_s):%H:%M} – {to_datetime(window.end_s):%H:%M}"
    return first if first == last else f"{first} – {last}"


@register.filter
def width(fraction: float) -> str:
    return f"{min(1, fraction):.1%}"


@register.filter
def is_slight(change: int, before: int) -> bool:
    return abs(change) * 2000 < before


@register.filter
def change_tag(change: CostChange | None) -> str:
    """Against the period before."""
    if not change or not (change.before or change.now):
        return ""
    if change.fraction is None:
        return SafeString('<span class="change up">new</span>')
    if is_slight(change.amount, change.before):
        return SafeString('<span class="change">no change</span>')
    direction, sign = ("up", "+") if change.amount > 0 else ("down", "−")
    texts = direction, dollars_text(change.before), sign, percent(change.fraction)
    return format_html('<span class="change {}" title="{} before">{}{}</span>', *texts)


@register.filter
def component(name: str) -> str:
    return name.upper() if name in ("cpu", "gpu") else name


@register.filter
def gigabytes(memory_mib: int) -> str:
    """As Fargate names its sizes."""
    return f"{memory_mib / 1024:g} GB"


@register.simple_tag
def resource_hours(resource: str, resource_seconds: float) -> str:
    """So much of a resource on average over an hour."""
    if resource == "gpu":
        return f"{resource_seconds / HOUR:.3g} GPU"
    return (cpu_text if resource == "cpu" else memory_text)(divide(int(resource_seconds), HOUR))


Context = dict[str, Any]


@register.simple_tag(takes_context=True)
def kept(context: Context, *replaced: str) -> SafeString:
    """Hidden fields for every parameter of the address but those that the form sets, which spaces may separate."""
    asked, left_out = context["request"].GET, {"page", *" ".join(replaced).split()}
    pairs = ((name, value) for name, values in asked.lists() if name not in left_out for value in values)
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', pairs)


def _query(context: Context, changes: dict[str, list[object]]) -> str:
    asked = context["request"].GET.copy()
    asked.pop("page", None)
    for name, values in changes.items():
        asked.setlist(name, values)
    return f"?{asked.urlencode()}"


@register.simple_tag(takes_context=True)
def with_value(context: Context, name: str, value: object) -> str:
    return _query(context, {name: [value]})


@register.simple_tag(takes_context=True)
def without(context: Context, name: str) -> str:
    return _query(context, {name: []})


@register.simple_tag(takes_context=True)
def address(context: Context, route: str, *args: str, **filters: str) -> str:
    return group_names.address(route, context["request"].GET, {name: [value] for name, value in filters.items()}, *args)


@register.simple_tag(takes_context=True)
def workload_address(context: Context, *named: str) -> str:
    return address(context, "workloads.one", **dict(zip(WORKLOAD_FIELDS, named, strict=True)))


@register.simple_tag(takes_context=True)
def managed(context: Context, section: str, item: object = "") -> str:
    """Marks what the configuration file declares. `item` is as `config.kind.Stored.id`."""
    request = context["request"]
    if not hasattr(request, "managed_items"):
        request.managed_items = managed_items()
    if (section, str(item)) not in request.managed_items:
        return ""
    meaning = "The configuration file declares this, so its next apply undoes a change that is made here."
    return format_html('<span class="tag" title="{}">managed by file</span>', meaning)


@register.simple_tag
def url_with(route: str, **parameters: str) -> str:
    """Unlike `address`, it keeps nothing of the current view."""
    return reverse(route, query=parameters)


@register.inclusion_tag("advice/field.html", takes_context=True)
def text_field(context: Context, name: str, label: str, **more: object) -> Context:
    """With what the page's `values` hold for it, and the page's `error` if that is about it."""
    return {"name": name, "label": label, "value": context["values"].get(name), "error": context.get("error"), **more}


@register.simple_tag(takes_context=True)
def team_address(context: Context, team: str | None) -> str:
    return group_names.team_address(team, context["request"].GET)


@register.simple_tag(takes_context=True)
def warning_text(context: Context, warning: CostWarning) -> SafeString:
    """With the fix for whoever is signed in."""
    viewer = context.get("viewer")
    return sentence(warning.sentence(Audience.ADMINISTRATOR if viewer and viewer.administers else Audience.MEMBER))


@register.filter
def roughly(nano: int) -> str:
    """For a forecast, whose cents mean nothing."""
    return dollars_text(nano) if nano < 100 * NANO else f"${divide(nano, NANO):,}"


@register.filter
def unsigned(nano: int) -> int:
    return abs(nano)


@register.filter
def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=str.casefold)


@register.filter
def row_link(row: ReportRow, view: CostView) -> str:
    return view.link(row)


@register.filter
def group_link(group: NodeGroup, request: HttpRequest) -> str:
    cluster = request.resolver_match.kwargs["name"] if request.resolver_match else ""
    filters = {"cluster": [cluster], "node-group": [group.name or ""], "capacity-type": [group.capacity_type or ""]}
    return group_names.address("workloads", request.GET, filters)


@register.simple_tag(takes_context=True)
def sort_heading(context: Context, key: str, text: str, current: str, meaning: str = "") -> SafeString:
    first = key if key == "name" else f"-{key}"
    state = {key: "ascending", f"-{key}": "descending"}.get(current, "none")
    following = {"ascending": f"-{key}", "descending": key}.get(state, first)
    kind = "" if key == "name" else "number optional" if key in ("change", *PARTS) else "number"
    link = _query(context, {"sort": [following]})
    anchor = format_html('<a href="{}"{}>{}</a>', link, meaning and format_html(' title="{}"', meaning), text)
    return format_html('<th scope="col" class="{}" aria-sort="{}">{}</th>', kind, state, anchor)


@register.simple_tag
def amount(amounts: Amounts, nano: int | None) -> SafeString:
    """Unknown is never shown as zero, and a sum that leaves something out says so."""
    if nano is None or not amounts.known:
        return format_html('<span class="tag warning">{}</span>', "unpriced")
    tag = '<span class="tag warning">partly unpriced</span> ' if amounts.unpriced_seconds else ""
    return SafeString(tag + dollars_text(nano))
