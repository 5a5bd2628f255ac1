"""Which jobs exist, how often they run, and what they call."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from django.conf import settings

from clusters.models import Cluster
from clusters.sources.live import snapshot_live
from costboard.advice.comparison import stored
from costboard.advice.findings import stored as findings
from costboard.alerts import checks, webhooks
from costboard.base.clock import HOUR, MINUTE, now_s
from costboard.base.errors import UserError
from costboard.demo import loading
from costboard.jobs.models import Job, JobKind
from costboard.ledger import bill_rules, build, commitment_sync, detail_roll_ups
from costboard.ledger.needed_prices import price_needs
from costboard.mail import outbox, scheduler
from costboard.maintenance import retention
from costboard.sso import accounts
from costboard.sso import checks as sign_on
from costboard.sso.models import Identity
from pricing.aws.sync import sync_region
from pricing.bill import s3
from pricing.models import BillExport, DescribingRole


class Handler(NamedTuple):
    run: Callable[[Job], object]
    every_s: int | None = None  # None: only when asked for
    retry_s: int = MINUTE
    subjects: Callable[[], Iterable[object]] | None = None  # the keys that should have a recurring job
    waiting: Callable[[], Iterable[object]] | None = None  # the keys that have work to do now
    heavy: bool = False  # it computes for long, so it runs in a process of its own


def _take_snapshot(job: Job) -> None:
    for cluster in Cluster.objects.read_by_server().filter(id=job.key):
        snapshot_live(cluster)


def _build_ledger(job: Job) -> None:
    for cluster in Cluster.objects.filter(id=job.key):
        build.bring_up(cluster, lambda done, total: job.report_progress(100 * done // total))


def _ledgers_behind() -> list[int]:
    # With a commitment, every snapshot shifts every other cluster's share a little. Theirs can wait their turn.
    just_built = Job.objects.filter(kind=JobKind.LEDGER, finished_s__gt=now_s() - MINUTE).values_list("key", flat=True)
    being_loaded = loading.being_loaded()
    return [cluster.id for cluster in build.behind(list(map(int, just_built))) if cluster not in being_loaded]


def _sync_prices(job: Job) -> None:
    for need in price_needs():
        if need.region == job.key:
            sync_region(*need)


def _regions_to_sync() -> Iterable[str]:
    clusters = Cluster.objects.real().filter(removed=False).exclude(region="").exclude(latest_s=None)
    return () if settings.OFFLINE else clusters.values_list("region", flat=True)


def _sync_bill(job: Job) -> None:
    for export in BillExport.objects.filter(id=job.key):
        s3.sync(export, lambda part: job.report_progress(int(100 * part)))
        if export.error:
            raise UserError(export.error)


def _compare(job: Job) -> None:
    for cluster in Cluster.objects.filter(id=job.key):
        stored.refresh(cluster, job.report_progress)


HANDLERS = {
    JobKind.SNAPSHOT: Handler(
        _take_snapshot,
        every_s=settings.SNAPSHOT_EVERY_S,
        retry_s=settings.SNAPSHOT_EVERY_S,
        subjects=lambda: Cluster.objects.read_by_server().values_list("id", flat=True),
    ),
    JobKind.LEDGER: Handler(_build_ledger, waiting=_ledgers_behind),
    JobKind.DETAILS: Handler(lambda job: detail_roll_ups.fill(), heavy=True),
    JobKind.COMPARISON: Handler(_compare, waiting=stored.waiting, heavy=True),
    JobKind.FINDINGS: Handler(lambda job: findings.refresh(job.key), waiting=findings.waiting, heavy=True),
    JobKind.PRICES: Handler(_sync_prices, every_s=HOUR, retry_s=HOUR, subjects=_regions_to_sync),
    JobKind.COMMITMENTS: Handler(
        lambda job: commitment_sync.sync_commitments(),
        every_s=HOUR,
        retry_s=HOUR,
        subjects=lambda: [""] if commitment_sync.wanted() else [],
    ),
    JobKind.BILL: Handler(
        _sync_bill,
        every_s=HOUR,
        retry_s=HOUR,
        subjects=lambda: () if settings.OFFLINE else BillExport.objects.values_list("id", flat=True),
        heavy=True,
    ),
    JobKind.EC2: Handler(
        lambda job: bill_rules.describe_again(job.key),
        every_s=15 * MINUTE,
        retry_s=HOUR,
        subjects=lambda: () if settings.OFFLINE else DescribingRole.objects.values_list("id", flat=True),
    ),
    JobKind.SUMMARIES: Handler(lambda job: scheduler.run(), waiting=scheduler.waiting),
    JobKind.ALERTS: Handler(
        lambda job: checks.run(), every_s=checks.EVERY_S, retry_s=checks.EVERY_S, subjects=lambda: [""]
    ),
    JobKind.DELIVERY: Handler(
        lambda job: webhooks.post_due() if job.key == "webhooks" else outbox.run(),
        waiting=lambda: [*outbox.waiting(), *webhooks.waiting()],
    ),
    JobKind.RETENTION: Handler(
        lambda job: retention.prune(retention.policy()), every_s=6 * HOUR, retry_s=HOUR, subjects=lambda: [""]
    ),
    JobKind.SIGN_ON: Handler(
        lambda job: sign_on.run(),
        every_s=sign_on.EVERY_S,
        retry_s=15 * MINUTE,
        subjects=lambda: [""] if Identity.objects.exists() or accounts.recovering().exists() else [],
    ),
    JobKind.DEMO: Handler(loading.run_job, every_s=5 * MINUTE, subjects=lambda: [""] if loading.exists() else []),
}


def schedule(kind: JobKind) -> None:
    """Make the kind's job rows match what there is to do. Writes nothing while they already do."""
    handler, known = HANDLERS[kind], {job.key: job for job in Job.objects.filter(kind=kind)}
    if handler.subjects:
        wanted = set(map(str, handler.subjects()))
        for key in wanted - known.keys():
            Job.objects.get_or_create(kind=kind, key=key)
        if unwanted := known.keys() - wanted:
            Job.objects.filter(kind=kind, key__in=unwanted).delete()
    for key in map(str, handler.waiting() if handler.waiting else ()):
        if not (job := known.get(key)) or (job.due_s is None and not job.lease):
            Job.objects.request(kind, key)
