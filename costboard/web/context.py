"""What the frame of every page needs: the navigation, and the progress of long background work."""

from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, JsonResponse

from clusters.models import Cluster
from costboard.base import bulk
from costboard.demo import loading
from costboard.jobs.models import Job, JobKind
from costboard.ledger import periods
from costboard.teams.access import Role
from costboard.web.guards import route, viewer
from costboard.web.navigation import menu


class Work(NamedTuple):
    text: str
    percent: int | None
    stage: str  # a page reloads when this changes


def has_costs() -> bool:
    return Cluster.objects.real().filter(ledger_cursor__latest_s__isnull=False).exists() or loading.is_ready()


@bulk.prepared
def _awaiting_a_snapshot() -> QuerySet[Cluster, tuple[int]]:
    unbuilt = Cluster.objects.read_by_server().filter(ledger_cursor__latest_s=None)
    return unbuilt.exclude(snapshots__error__gt="").values_list("id")


_active_jobs = bulk.prepared(
    lambda: Job.objects.active().order_by("percent").values_list("kind", "percent", "finished_s")
)


def work_in_progress() -> Work | None:
    jobs = {kind: Job(percent=percent, finished_s=finished_s) for kind, percent, finished_s in _active_jobs()}
    backlog = periods.backlog().exists()
    if (demo := jobs.get(JobKind.DEMO)) and (demo.finished_s is None or backlog):
        return Work("Loading the demo's history", demo.percent, loading.stage())
    if (bill := jobs.get(JobKind.BILL)) and (bill.percent or not bill.finished_s):
        return Work("Reading the bill", bill.percent, "bill")
    if backlog:
        return Work("Working out costs", jobs[JobKind.LEDGER].percent if JobKind.LEDGER in jobs else None, "ledger")
    if _awaiting_a_snapshot():
        return Work("Taking the first snapshot", None, "snapshot")
    return None


@route("progress/", "progress", Role.MEMBER)
def progress(request: HttpRequest) -> JsonResponse:
    work = work_in_progress()
    return JsonResponse(work._asdict() if work else {"stage": ""})


def site(request: HttpRequest) -> dict[str, object]:
    if not (hasattr(request, "user") and request.user.is_authenticated):
        return {}
    seeing = viewer(request)
    return {
        "viewer": seeing,
        "menu": menu(request, seeing.role),
        "has_demo": loading.exists(),
        "demo_only": settings.DEMO,
        "work": work_in_progress(),
    }
