"""Whether each cluster can be read, and whether its snapshots, its prices and the background work keep up."""

from collections.abc import Iterator
from functools import partial

from django.conf import settings

from clusters.models import Access, Cluster
from clusters.sources.access import AccessCheck, check_all
from costboard.base.clock import minute_text
from costboard.base.grouping import grouped
from costboard.base.warnings import Audience, major
from costboard.base.words import listing
from costboard.doctor.check import Check, Status, guarded
from costboard.jobs.models import JobKind
from costboard.reports import status
from pricing.status import overview


def _run_the_server() -> str:
    running = "a Celery worker and beat run" if settings.REDIS_URL else "`costboard serve` runs"
    return f"Check that {running}, with these same settings."


def _why_silent(cluster: Cluster) -> str:
    if cluster.is_collected:
        return "Check that its collector runs, and read its log. Its token may have expired or been revoked."
    return _run_the_server()


def _snapshots(subject: str, cluster: Cluster) -> Iterator[Check]:
    health = status.health(cluster)
    if (failure := health.failure) and cluster.is_collected:
        message = f"Its collector failed at {minute_text(failure.at_s)}. {failure.error}"
        yield Check(Status.PROBLEM, subject, message, "Once that is mended, a running collector goes on by itself.")
    elif failure:
        message = f"Its latest snapshot failed at {minute_text(failure.at_s)}. {failure.error}"
        fix = "If that is mended, take a snapshot. If not, give the server the credentials that this command has."
        yield Check(Status.PROBLEM, subject, message, fix, (f"costboard snapshot {cluster.name}",))
    elif cluster.latest_s is None:
        fix = _why_silent(cluster) if cluster.is_live else "Upload one, or connect it."
        yield Check(Status.WARNING, subject, "It has no snapshot yet.", fix)
    elif health.late:
        message = f"It has had no snapshot since {minute_text(cluster.latest_s)}."
        yield Check(Status.PROBLEM, subject, message, _why_silent(cluster))
    elif cluster.is_collected:
        yield Check(Status.OK, subject, f"Its collector last reported at {minute_text(cluster.latest_s)}.")
        notes = health.snapshot.notes if health.snapshot else ()
        yield from (Check(Status.WARNING, subject, note) for note in notes)
    elif not cluster.is_live:
        yield Check(Status.OK, subject, f"Its latest upload is of {minute_text(cluster.latest_s)}.")


def _cluster(subject: str, cluster: Cluster, access: AccessCheck | None) -> Iterator[Check]:
    if cluster.is_collected or not cluster.is_live:
        yield from _snapshots(subject, cluster)
        return
    if access is None:
        yield Check(Status.SKIPPED, subject, "It is reached through AWS, and COSTBOARD_OFFLINE is set.")
    elif access.problem:
        yield Check(Status.PROBLEM, subject, access.problem, access.fix, access.commands)
        return
    elif cluster.uid not in ("", access.uid):
        fix = f"Point it back or, if it was rebuilt, run `costboard cluster remove {cluster.name}` and add it again."
        yield Check(Status.PROBLEM, subject, "Its connection now leads to a different cluster.", fix)
        return
    else:
        yield Check(Status.OK, subject, "It can be read.")
        yield from (Check(Status.WARNING, subject, note) for note in access.notes)
    yield from _snapshots(subject, cluster)


def _in_use() -> list[Cluster]:
    return list(Cluster.objects.real().filter(removed=False))


def check_clusters() -> Iterator[Check]:
    if not (clusters := _in_use()):
        fix = "Find yours with `costboard cluster discover`, or run `costboard cluster add`."
        yield Check(Status.WARNING, "Clusters", "None has been added.", fix)
    read_here = Cluster.objects.real().read_by_server()
    tried = [one for one in read_here if not (settings.OFFLINE and one.access == Access.EKS)]
    access = dict(zip(tried, check_all(tried), strict=True))
    for cluster in clusters:
        subject = f"Cluster {cluster.name}"
        yield from guarded(subject, partial(_cluster, subject, cluster, access.get(cluster)))


def check_prices() -> Iterator[Check]:
    clusters = _in_use()
    for warning in major(status.running_warnings(clusters)):
        yield Check(Status.WARNING, "Costs", warning.message, warning.fix_for(Audience.TERMINAL))
    failed = (one for one in overview({cluster.region for cluster in clusters}).syncs if one.error)
    for (region, error), syncs in grouped(
        () if settings.OFFLINE else failed, lambda one: (one.region, one.error)
    ).items():
        message = f"The latest sync of {listing(one.part for one in syncs)} failed. {error}"
        fix = "Once that is mended, run `costboard prices sync`."
        yield Check(Status.PROBLEM, f"Prices in {region}", message, fix)


def check_jobs() -> Iterator[Check]:
    """Those that ask AWS are told with their export, account or role."""
    for job in status.failed_jobs().exclude(kind__in=(JobKind.BILL, JobKind.COMMITMENTS, JobKind.EC2)):
        yield Check(Status.PROBLEM, f"The {job}", job.error, "It will be tried again. The log may say more.")
