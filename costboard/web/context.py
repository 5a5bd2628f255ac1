"""What the frame of every page needs: the navigation, and the progress of long background work."""

from functools import cache
from typing import NamedTuple

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.urls import resolve, reverse

from clusters.models import Cluster
from costboard.demo import loading
from costboard.jobs.models import Job, JobKind
from costboard.ledger import periods
from costboard.teams.access import Role, Viewer, may_use
from costboard.web.guards import route, viewer


class Work(NamedTuple):
    text: str
    percent: int | None
    stage: str  # a page reloads when this changes


def has_costs() -> bool:
    return Cluster.objects.real().filter(ledger_cursor__latest_s__isnull=False).exists() or loading.is_ready()


def work_in_progress() -> Work | None:
    jobs = {job.kind: job for job in Job.objects.active().order_by("percent")}
    backlog = periods.backlog().exists()
    if (demo := jobs.get(JobKind.DEMO)) and (demo.finished_s is None or backlog):
        return Work("Loading the demo's history", demo.percent, loading.stage())
    if (bill := jobs.get(JobKind.BILL)) and (bill.percent or not bill.finished_s):
        return Work("Reading the bill", bill.percent, "bill")
    if backlog:
        return Work("Working out costs", jobs[JobKind.LEDGER].percent if JobKind.LEDGER in jobs else None, "ledger")
    unbuilt = Cluster.objects.read_by_server().filter(ledger_cursor__latest_s=None)
    if unbuilt.exclude(snapshots__error__gt="").exists():
        return Work("Taking the first snapshot", None, "snapshot")
    return None


@route("progress/", "progress", Role.MEMBER)
def progress(request: HttpRequest) -> JsonResponse:
    work = work_in_progress()
    return JsonResponse(work._asdict() if work else {"stage": ""})


# Under each heading, the links' routes and texts. A page is under the longest route that its own begins with.
NAVIGATION = {
    "Costs": {
        "overview": "Overview",
        "teams": "Teams",
        "workloads": "Workloads",
        "clusters": "Clusters",
        "explorer": "Explorer",
        "changes": "Why it changed",
        "findings": "Findings",
    },
    "Fargate or EC2": {"compare": "Compare", "estimate": "Estimate", "calculator": "Calculator"},
    "Buying": {"commitments": "Commitments", "spot": "Spot or commitment", "instances": "Instances"},
    "Keeping track": {
        "bill": "Bill",
        "statements": "Statements",
        "budgets": "Budgets",
        "alerts": "Alerts",
        "mail": "Mail",
    },
    "Set-up": {
        "status": "Status",
        "teams.rules": "Team rules",
        "people": "People",
        "tokens": "Tokens",
        "audit": "Audit log",
        "api:docs": "API",
    },
}


@cache
def _links(role: Role) -> list[tuple[str, list[tuple[str, str, str]]]]:
    """The headings, with the text, route and address of each link that the role may follow."""
    routes = (name for links in NAVIGATION.values() for name in links)
    allowed = {name for name in routes if may_use(Viewer(role), resolve(reverse(name)).func)}
    groups = {
        heading: [(text, name, reverse(name)) for name, text in links.items() if name in allowed]
        for heading, links in NAVIGATION.items()
    }
    return [(heading, links) for heading, links in groups.items() if links]


def site(request: HttpRequest) -> dict[str, object]:
    if not (hasattr(request, "user") and request.user.is_authenticated):
        return {}
    seeing, current = viewer(request), request.resolver_match.view_name if request.resolver_match else ""
    above = [route for links in NAVIGATION.values() for route in links if f"{current}.".startswith(f"{route}.")]
    return {
        "viewer": seeing,
        "navigation": _links(seeing.role),
        "section": max(above, key=len, default=""),
        "has_demo": loading.exists(),
        "demo_only": settings.DEMO,
        "work": work_in_progress(),
    }
