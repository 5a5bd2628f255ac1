"""The menu, and the tabs of each of its sections."""

from functools import cache
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest
from django.urls import resolve, reverse

from costboard.teams.access import Role, Viewer, may_use

DATES = ("window", "start", "end", "through")
_COSTS = {
    "teams": "Teams",
    "workloads": "Workloads",
    "clusters": "Clusters",
    "explorer": "Explorer",
    "changes": "Why it changed",
}
# Each section's tabs, by route. A page is under the longest route that its own begins with.
NAVIGATION = {
    "Overview": {"overview": "Overview"},
    "Costs": _COSTS,
    "Savings": {
        "findings": "Findings",
        "commitments": "Commitments",
        "spot": "Spot or commitment",
        "instances": "Instances",
    },
    "Fargate or EC2": {"compare": "Compare", "estimate": "Estimate", "calculator": "Calculator"},
    "Billing": {"statements": "Statements", "bill": "Bill"},
    "Budgets and alerts": {"budgets": "Budgets", "alerts": "Alerts", "mail": "Mail"},
    "Settings": {
        "status": "Status",
        "teams.rules": "Team rules",
        "people": "People",
        "tokens": "Tokens",
        "audit": "Audit log",
        "api:docs": "API",
    },
}
# The chosen dates go from any of these pages to any other.
_DATED = ("overview", "search", *_COSTS, "commitments", "teams.one", "teams.unassigned", "workloads.one")
_ALSO_DATED = ("workloads.runs", "clusters.one", "clusters.node")  # but reached only through those


class Link(NamedTuple):
    text: str
    address: str
    is_current: bool = False


class Menu(NamedTuple):
    sections: list[Link]
    tabs: list[Link]  # of the current section, if it has several
    dates: dict[str, str]
    dated_paths: list[str]  # if this page has no dates of its own: where static/page.js passes on the last chosen


@cache
def sections_for(role: Role) -> dict[str, dict[str, str]]:
    """`NAVIGATION`, as far as the role may follow it. A section that is left with one page takes its name."""
    found = {}
    for section, tabs in NAVIGATION.items():
        allowed = {route: text for route, text in tabs.items() if may_use(Viewer(role), resolve(reverse(route)).func)}
        if allowed:
            found[section if len(allowed) > 1 else next(iter(allowed.values()))] = allowed
    return found


def menu(request: HttpRequest, role: Role) -> Menu:
    page = request.resolver_match.view_name if request.resolver_match else ""
    above = (route for tabs in NAVIGATION.values() for route in tabs if f"{page}.".startswith(f"{route}."))
    current = max(above, key=len, default=page)
    is_dated = page in _DATED or page in _ALSO_DATED
    dates = {name: value for name in DATES if (value := request.GET.get(name))} if is_dated else {}

    def address(route: str) -> str:
        return _path(route) + (f"?{urlencode(dates)}" if dates and route in _DATED else "")

    sections = sections_for(role)
    own = next((tabs for tabs in sections.values() if current in tabs and len(tabs) > 1), {})
    return Menu(
        [Link(section, address(next(iter(tabs))), current in tabs) for section, tabs in sections.items()],
        [Link(text, address(route), route == current) for route, text in own.items()],
        dates,
        [] if is_dated else list(map(_path, _DATED)),
    )


@cache
def _path(route: str) -> str:
    return reverse(route)
