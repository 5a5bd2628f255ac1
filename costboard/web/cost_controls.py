"""What a cost page's address asks for, and the controls that change it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from django.http import HttpRequest, QueryDict

from costboard.base.clock import DAY, day_text, rfc3339
from costboard.base.parameters import choice
from costboard.ledger.calc.spans import STEPS
from costboard.reports.query import BILLED, BY_CLUSTER, BY_NODE, SEPARATE, Query, page_basis, parse_query
from costboard.reports.window import end_after
from costboard.teams.ownership import Effect
from costboard.web import group_names
from costboard.web.guards import viewer
from costboard.web.navigation import DATES

WINDOWS = (("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days"), ("90d", "90 days"))
MONTHS = (("month", "This month"), ("last-month", "Last month"))
MOST_STEPS = 800
COLOURS = "colours"  # those of the chart whose bar led here
_PAGE_OPTIONS = ("step", "sort", "page", "q", "format", "through", "hour", "nodes", "volumes", "balancers", COLOURS)
IDLE_CHOICES = ((SEPARATE, "Separate"), (BY_NODE, "Spread over each node's pods"), (BY_CLUSTER, "Spread over teams"))
SPREADS = ((SEPARATE, "Separate"), ("even", "Spread evenly"), ("cost", "Spread by cost"))


def window_presets(asked: Mapping[str, Any]) -> list[tuple[str, str, bool]]:
    """Each one's value, its text and whether it is chosen."""
    chosen = asked.get("window") or ("" if asked.get("start") or asked.get("end") else "30d")
    return [(value, text, value == chosen) for value, text in WINDOWS + MONTHS]


def asked_query(
    request: HttpRequest, by: str = "workload", page_options: Sequence[str] = _PAGE_OPTIONS, /, **fixed: list[str]
) -> Query:
    """What a page's address asks for. `by` is the default."""
    asked = {name: values for name, values in request.GET.lists() if name not in page_options}
    if last_day := request.GET.get("through"):
        asked["end"] = [end_after(last_day, "through")]
    return parse_query({"by": [by], "basis": [page_basis()]} | asked | fixed, viewer(request))


class CostControls:
    """`by` offers groupings, the first being the default. `fixed` is what the address cannot change."""

    page_options: Sequence[str] = _PAGE_OPTIONS  # parameters that are the page's own, and no part of the query

    def __init__(self, request: HttpRequest, by: Sequence[str], **fixed: list[str]) -> None:
        self.request, self.groupings = request, [(name, group_names.title(name)) for name in by]
        self.query = self.narrowed(asked_query(request, by[0], self.page_options, **fixed))
        self.chips = [
            (field, group_names.title(field), ", ".join(group_names.value_text(field, value) for value in values))
            for field, values in self.query.filters.items()
            if field in request.GET and field not in fixed
        ]
        self.search = request.GET.get("q", "").strip()

    def narrowed(self, query: Query) -> Query:
        """For a page that asks what no address can."""
        return query

    @property
    def offers_billed(self) -> bool:
        return BILLED in (self.query.basis, page_basis())

    @property
    def presets(self) -> list[tuple[str, str, bool]]:
        return window_presets(self.request.GET)

    @property
    def spreads(self) -> list[tuple[str, str, str, Sequence[tuple[str, str]]]]:
        """Each thing that can be spread over the teams: its parameter, its label, what is chosen and the choices."""
        chosen = (("shared", "Shared namespaces", self.query.shared), ("overhead", "Overhead", self.query.overhead))
        return [("idle", "Idle", self.query.idle, IDLE_CHOICES), *((*one, SPREADS) for one in chosen)]

    @property
    def has_dates(self) -> bool:
        return any(map(self.request.GET.get, DATES))

    @property
    def changes_address(self) -> str:
        """Of "Why it changed" for this view, unless it has a filter that that page refuses."""
        if self.query.detail_filters:
            return ""
        return group_names.address("changes", self.request.GET, self.query.filters)

    @property
    def unspread(self) -> QueryDict:
        """The address's parameters, with nothing spread over whole teams."""
        asked = self.request.GET.copy()
        for option in ("shared", "overhead", *(["idle"] if self.query.idle == BY_CLUSTER else [])):
            asked[option] = SEPARATE
        return asked

    @property
    def has_shared(self) -> bool:
        return any(rule.effect == Effect.SHARE for rule in self.query.rules.rules)

    @property
    def misses_spread(self) -> bool:
        """Spread costs belong to a team and a cluster, so any other filter leaves them out."""
        others = (values for field, values in self.query.filters.items() if field not in ("team", "cluster"))
        return self.query.spreads and any("" not in values for values in others)

    @property
    def heading(self) -> str:
        return ", ".join(map(group_names.title, self.query.by))

    @property
    def last_s(self) -> int:
        return self.query.window.end_s - 1

    @cached_property
    def steps(self) -> list[str]:
        """Those that give a readable number of bars."""
        window = self.query.window
        few = [step for step, span_s in STEPS.items() if window.seconds / span_s <= MOST_STEPS]
        return [step for step in few if window.hourly or step != "hour"] or ["month"]

    @cached_property
    def step(self) -> str:
        if (asked := self.request.GET.get("step")) and choice("step", asked, list(STEPS)) in self.steps:
            return asked.lower()
        return self.query.window.natural_step

    def step_addresses(self, colours: str) -> list[str]:
        """This page for the time of each bar, with all else kept."""
        window, asked = self.query.window, self.request.GET.copy()
        spans = [window.clip(*span) for span in window.steps(self.step)]
        if len(spans) < 2:
            return []
        for name in (*DATES, "step", "page"):
            asked.pop(name, None)
        if colours:
            asked[COLOURS] = colours
        kept = asked.urlencode()
        times = ([rfc3339(at_s) if at_s % DAY else day_text(at_s) for at_s in span] for span in spans)
        return [f"?start={start}&end={end}&{kept}".removesuffix("&") for start, end in times]
