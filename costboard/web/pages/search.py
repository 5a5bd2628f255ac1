"""Finding a team, cluster, namespace, workload, node or page by a part of its name."""

from collections.abc import Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from clusters.models import NodeRun, Workload
from clusters.records import FARGATE
from costboard.base.parameters import check_text
from costboard.reports import workloads
from costboard.reports.dimensions import WORKLOAD_FIELDS
from costboard.reports.query import Query
from costboard.reports.rule_preview import team_names
from costboard.reports.window import Window
from costboard.teams.access import Role
from costboard.web.group_names import address, team_address
from costboard.web.guards import route, viewer
from costboard.web.navigation import sections_for

_MOST = 15  # of each kind


class Match(NamedTuple):
    name: str
    detail: str
    address: str


class Search:
    def __init__(self, text: str, query: Query, asked: QueryDict) -> None:
        self._text, self._query, self._asked = text.casefold(), query, asked

    def _best(self, found: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
        """By their first part: the exact match, then those that begin with the text. One more than are shown."""

        def rank(one: tuple[str, ...]) -> tuple[object, ...]:
            name = one[0].casefold()
            return name != self._text, not name.startswith(self._text), one

        return nsmallest(_MOST + 1, set(found), key=rank)

    def _matching(self, names: Iterable[str]) -> list[str]:
        return [name for (name,) in self._best((name,) for name in names if self._text in name.casefold())]

    def _workloads_by(self, field: str, *others: str) -> Iterator[tuple[str, ...]]:
        """A member's are those that have ever belonged to one of their teams."""
        viewer = self._query.viewer
        own = set() if viewer.sees_all else workloads.own_ids(self._query)
        found = Workload.objects.filter(**{f"{field}__icontains": self._text}).values_list("id", field, *others)
        return (tuple(named) for workload_id, *named in found if viewer.sees_all or workload_id in own)

    def teams(self) -> Iterator[Match]:
        for name in self._matching(team_names(self._query.viewer, self._query.rules)):
            yield Match(name, "", team_address(name, self._asked))

    def clusters(self) -> Iterator[Match]:
        for name in self._matching(self._query.clusters().values_list("name", flat=True)):
            if self._query.viewer.sees_all:
                yield Match(name, "", address("clusters.one", self._asked, None, name))
            else:
                yield Match(name, "", address("workloads", self._asked, {"cluster": [name]}))

    def namespaces(self) -> Iterator[Match]:
        for name, cluster in self._best(self._workloads_by("namespace", "cluster__name")):
            yield Match(name, cluster, address("workloads", self._asked, {"cluster": [cluster], "namespace": [name]}))

    def workloads(self) -> Iterator[Match]:
        found = [*self._workloads_by("name", "kind", "namespace", "cluster__name")]
        found += (one[::-1] for one in workloads.without_pods(self._query) if self._text in one.name.casefold())
        for name, *place in self._best(found):
            named = {field: [value] for field, value in zip(WORKLOAD_FIELDS, (*place[::-1], name), strict=True)}
            yield Match(name, " · ".join(place), address("workloads.one", self._asked, named))

    def nodes(self) -> Iterator[Match]:
        """Without the dates, since a node's page shows its whole life."""
        runs = NodeRun.objects.filter(Q(name__icontains=self._text) | Q(instance_id__istartswith=self._text))
        found = runs.exclude(manager=FARGATE).values_list("name", "cluster__name").distinct()
        for name, cluster in self._best(found if self._query.viewer.sees_all else ()):
            yield Match(name, cluster, reverse("clusters.node", query={"cluster": cluster, "node": name}))

    def pages(self) -> Iterator[Match]:
        for section, tabs in sections_for(self._query.viewer.role).items():
            found = ((name, text) for name, text in tabs.items() if self._text in text.casefold())
            yield from (Match(text, section, reverse(name)) for name, text in found)


@route("search/", "search", Role.MEMBER)
def search(request: HttpRequest) -> HttpResponse:
    text = request.GET.get("q", "").strip()
    check_text(text, "q")
    finder = Search(text, Query(Window(0, 0), viewer(request)), request.GET)
    kinds = {
        "Teams": finder.teams,
        "Workloads": finder.workloads,
        "Namespaces": finder.namespaces,
        "Clusters": finder.clusters,
        "Nodes": finder.nodes,
        "Pages": finder.pages,
    }
    found = {kind: matches for kind, find in kinds.items() if text and (matches := list(find()))}
    every = [match for matches in found.values() for match in matches]
    if len(every) == 1:
        return redirect(every[0].address)
    shown = [(kind, matches[:_MOST], len(matches) > _MOST) for kind, matches in found.items()]
    return render(request, "search.html", {"text": text, "kinds": shown})
