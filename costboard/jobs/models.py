"""One row per piece of background work. A worker holds it by a lease, so a dead worker's job comes round again."""

import random
import secrets

from django.conf import settings
from django.db import models
from django.db.models import F, Q, Value
from django.db.models.functions import Coalesce

from costboard.base.clock import HOUR, MINUTE, now_s

DEATHS_BY_CHANCE = 2  # in a row; after more, the job is taken to be what kills its workers


class JobKind(models.TextChoices):
    SNAPSHOT = "snapshot"
    LEDGER = "ledger"
    DETAILS = "details"
    PRICES = "prices"  # key: region
    COMPARISON = "comparison"
    FINDINGS = "findings"
    COMMITMENTS = "commitments"
    BILL = "bill"  # key: the export's id
    EC2 = "ec2"  # key: the id of a `DescribingRole`
    SUMMARIES = "summaries"
    ALERTS = "alerts"
    DELIVERY = "delivery"
    RETENTION = "retention"
    SIGN_ON = "sign-on"
    DEMO = "demo"


KEYED_BY_CLUSTER = (JobKind.SNAPSHOT, JobKind.LEDGER, JobKind.COMPARISON, JobKind.FINDINGS)


class JobQuerySet(models.QuerySet["Job"]):
    def request(self, kind: JobKind, key: object = "") -> None:
        """Have the job run as soon as a worker is free, and once more if it is running now."""
        if not self.filter(kind=kind, key=str(key)).update(due_s=0):  # one statement, which holds no lock after it
            self.get_or_create(kind=kind, key=str(key))

    def active(self) -> "JobQuerySet":
        """Asked for, or running."""
        return self.filter(Q(due_s=0) | ~Q(lease=""))

    def due(self) -> "JobQuerySet":
        """Those that have waited longest come first."""
        return self.filter(due_s__lte=now_s(), lease="").order_by("due_s", "id")

    def abandoned(self) -> "JobQuerySet":
        return self.filter(leased_until_s__lt=now_s()).exclude(lease="")

    def hand_back(self) -> None:
        """Free the running ones to run again, as no failure of theirs."""
        self.exclude(lease="").update(**_released(0))


class Job(models.Model):
    kind = models.CharField(max_length=20)
    key = models.CharField(max_length=100, default="")
    due_s = models.BigIntegerField(null=True, default=0)
    lease = models.CharField(max_length=32, default="")
    leased_until_s = models.BigIntegerField(default=0)
    finished_s = models.BigIntegerField(null=True)
    error = models.TextField(default="")
    failures = models.BigIntegerField(default=0, db_default=0)  # runs that have failed, ever
    deaths = models.IntegerField(default=0, db_default=0)  # runs in a row that never reported back
    percent = models.PositiveSmallIntegerField(default=0)

    objects = JobQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "key"], name="one_job_per_subject")]

    def __str__(self) -> str:
        return f"{self.kind} job {self.key}".rstrip()

    def _held(self) -> JobQuerySet:
        return Job.objects.filter(id=self.id, lease=self.lease)

    def claim(self) -> bool:
        """Take the lease, if the job is due. Of two callers, one gets it."""
        self.lease = secrets.token_hex(16)
        due = Job.objects.due().filter(id=self.id)
        return bool(due.update(lease=self.lease, leased_until_s=now_s() + settings.LEASE_S, due_s=None))

    def renew(self) -> None:
        self._held().update(leased_until_s=now_s() + settings.LEASE_S)

    def abandon(self) -> None:
        self._held().update(leased_until_s=0)

    def report_progress(self, percent: int) -> None:
        self._held().update(percent=percent)

    def finish(self, next_due_s: int | None, error: str = "") -> None:
        outcome = {"finished_s": now_s(), "error": error, "failures": F("failures") + int(bool(error)), "deaths": 0}
        self._held().update(**_released(next_due_s), **outcome)

    def recover(self) -> bool:
        """Free an abandoned job to run again. False if its worker has turned up, or another has freed it."""
        deaths, due_s, error = self.deaths + 1, 0, self.error
        if deaths > DEATHS_BY_CHANCE:
            # Uneven waits part the job that runs out of memory from those that only died beside it.
            wait_s = min(MINUTE * 2 ** (deaths - DEATHS_BY_CHANCE), HOUR)
            due_s = now_s() + random.randint(wait_s // 2, wait_s)
            error = f"Its process was stopped {deaths} times in a row before it was done. It may need more memory."
        outcome = {"error": error, "failures": F("failures") + 1, "deaths": deaths}
        return bool(self._held().abandoned().update(**_released(due_s), **outcome))


def _released(due_s: int | None) -> dict[str, object]:
    """A request that arrived during the run keeps its place."""
    due = Coalesce("due_s", Value(due_s), output_field=models.BigIntegerField())
    return {"lease": "", "leased_until_s": 0, "percent": 0, "due_s": due}
