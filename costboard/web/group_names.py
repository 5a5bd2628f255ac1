"""What a report's group is called on a page, and where a click on it leads."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import QueryDict
from django.urls import reverse

from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import ReportRow
from costboard.reports.dimensions import DETAILS, LABEL, NOT_KEPT, OF_RUNS, Filters
from costboard.reports.grouping import Group
from costboard.reports.query import SERVICES
from costboard.reports.wording import APART

_WITHOUT = {
    "team": "Unassigned",
    "node-group": "No node group",
    "capacity-type": "No known node",
    "account": "Unknown account",
    "region": "Unknown region",
}
_OF_PODS = ("node-group", "capacity-type", "instance-type", *OF_RUNS)  # which volumes and load balancers lack
_UNOWNED = {
    RowType.IDLE: ("Idle", "Node capacity that no pod holds"),
    RowType.OVERHEAD: ("Control plane", "EKS's fee, which is overhead"),
    **APART,
}
_VIEW_OPTIONS = ("window", "start", "end", "through", "basis", "idle", "shared", "overhead", "services", "step")


class Name(NamedTuple):
    text: str
    detail: str = ""


def title(dimension: str) -> str:
    if dimension.startswith(LABEL):
        return f"Label {dimension.removeprefix(LABEL)}"
    return dimension.replace("-", " ").capitalize()


def value_text(field: str, value: str | None) -> str:
    return value or _WITHOUT.get(field, f"No {field.removeprefix(LABEL)}")


def _is_share(row: ReportRow) -> bool:
    """A team's part of what is spread, in a grouping that has no place for it."""
    return row.is_only_a_share and None in (value for field, value in row.fields.items() if field != "team")


def name_of(row: ReportRow) -> Name:
    fields = row.fields
    known = [value for value in fields.values() if value]
    if row.type != RowType.ALLOCATED:
        text, meaning = _UNOWNED[row.group.apart or row.type]
        return Name(text, " · ".join([*known, meaning]))
    if _is_share(row):
        return Name("Costs spread over teams", " · ".join(known))
    finest = next((field for field in ("container", "pod", "name", "node") if field in fields), next(iter(fields), ""))
    others = " · ".join(reversed([value for field, value in fields.items() if value and field != finest]))
    if finest in (*OF_RUNS, "name") and (name := fields[finest]):
        return Name(f"{title(finest)}s no longer kept" if name == NOT_KEPT else name, others)
    if finest in _OF_PODS and not (row.spent.seconds or row.hourly.seconds):
        return Name("Volumes and load balancers", " · ".join(known))
    if finest in ("node", "instance-type") and not fields[finest]:
        return Name("On no node", " · ".join([*known, "Fargate pods, volumes and load balancers"]))
    if finest == "container":
        return Name("Outside containers", " · ".join([*known, "Volumes, load balancers and pods' own overhead"]))
    first, *rest = (value_text(field, value) for field, value in fields.items())
    return Name(first, " · ".join(rest))


def labels(rows: Sequence[ReportRow]) -> dict[Group, str]:
    """For a legend: a name alone, or with what tells it from others of that name."""
    names, found = {row.group: name_of(row) for row in rows}, {}
    for group, name in names.items():
        alike = [other.detail.split(" · ") for other in names.values() if other.text == name.text]
        distinct = [part for part in name.detail.split(" · ") if not all(part in parts for parts in alike)]
        detail = " · ".join(distinct) or name.detail
        found[group] = f"{name.text} ({detail})" if len(alike) > 1 else name.text
    return found


@lru_cache(maxsize=256)
def _path(route: str, args: tuple[str, ...]) -> str:
    """A table has a link in every row, and most are to one route."""
    return reverse(route, args=args)


@lru_cache(maxsize=1024)
def _pair(name: str, value: str) -> str:
    """Most are the same in every row."""
    return urlencode({name: value})


def address(route: str, asked: QueryDict, filters: Filters | None = None, *args: str) -> str:
    """A link that keeps the window and the basis of the current view."""
    kept = {name: asked.getlist(name) for name in _VIEW_OPTIONS if asked.get(name)}
    pairs = (_pair(name, value) for name, values in (kept | dict(filters or {})).items() for value in values)
    return f"{_path(route, args)}?{'&'.join(pairs)}".removesuffix("?")


def team_address(team: str | None, asked: QueryDict, filters: Filters | None = None) -> str:
    kept = {field: values for field, values in (filters or {}).items() if field not in ("team", "name")}
    return address("teams.one", asked, {**kept, "name": [team]}) if team else address("teams.unassigned", asked, kept)


def link_of(row: ReportRow, asked: QueryDict, filters: Filters, sees_all: bool) -> str:
    own = {field: [value or ""] for field, value in row.fields.items()}
    if row.fields.get("cluster") == SERVICES and "name" in own:  # which has no page of its own
        return address("explorer", asked, {**own, "by": ["team"]})
    if row.fields.get("cluster") == SERVICES:
        return address("workloads", asked, {**filters, **own})
    if sees_all and row.fields.get("node") not in (None, NOT_KEPT) and set(own) <= {"cluster", "node"}:
        return address("clusters.node", asked, own)
    if row.type != RowType.ALLOCATED or (sees_all and set(own) == {"cluster"}):
        cluster = row.fields.get("cluster")
        return address("clusters.one", asked, None, cluster) if cluster else address("clusters", asked)
    filters = {field: values for field, values in filters.items() if field != "type"}
    if set(own) == {"team"} and "name" not in filters:  # on a team's page, `name` is the team's
        return team_address(row.fields["team"], asked, filters)
    if _is_share(row):
        return address("teams", asked, filters)
    if "name" not in own:
        return address("workloads", asked, {**filters, **own})
    return address("workloads.one", asked, {field: own[field] for field in own if field not in DETAILS})
