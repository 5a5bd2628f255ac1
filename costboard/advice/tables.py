"""Stored comparisons and findings, which are derived, and the findings that were dismissed or done, which are not."""

from django.db import models

from clusters.models import Cluster


class Comparison(models.Model):
    """A question about a cluster, with its latest answer."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    question = models.BigIntegerField()  # a digest of the window and the choices
    choices = models.BigIntegerField()  # of the choices alone
    parameters = models.JSONField()
    asked_s = models.BigIntegerField()
    computed_s = models.BigIntegerField(null=True)
    turn = models.BigIntegerField(default=0)  # grows with each answer
    method = models.IntegerField(default=0)
    grounding = models.BigIntegerField(default=0)  # a digest of the prices and settings that it rests on
    cluster_revision = models.BigIntegerField(default=0)
    start_s = models.BigIntegerField(null=True)  # of the window, which may move on with time
    error = models.TextField(default="")
    data = models.TextField(default="")  # a `Replay`, as JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "question"], name="one_comparison_per_question")]


PEAKS_ONLY = 0  # in place of `choices`, for a day of which a typical week needs only the peaks


class ReplayedDay(models.Model):
    """One day of a comparison, which holds for as long as its fingerprint does."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    choices = models.BigIntegerField()
    start_s = models.BigIntegerField()
    fingerprint = models.BigIntegerField()
    peaks = models.BinaryField()  # of the pods that went beyond their requests
    data = models.BinaryField()  # a `PlannedDay`

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "choices", "start_s"], name="one_replay_per_day")]


class Review(models.Model):
    """What the rules last found in a cluster. `findings.stored` is the way to it."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    grounding = models.BigIntegerField()  # a digest of the prices, comparison and uploads that it rests on
    cluster_revision = models.BigIntegerField()
    snapshot_s = models.BigIntegerField()
    computed_s = models.BigIntegerField()
    method = models.IntegerField()
    digest = models.BigIntegerField()  # of `data`
    data = models.BinaryField()  # a `Found`, as compressed JSON
    watched = models.BinaryField(default=b"")  # what `findings.proof` needs to see which of them get done


class DoneFinding(models.Model):
    """A finding whose change was seen in the cluster. Amounts are nano-dollars a month."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    finding = models.CharField(max_length=16)
    seen_s = models.BigIntegerField()  # when it was last seen open
    done_s = models.BigIntegerField()
    predicted = models.BigIntegerField(null=True)
    realised = models.BigIntegerField(null=True)
    measuring = models.BooleanField(default=True)
    data = models.TextField()  # a `WatchedFinding`, as JSON


class Dismissal(models.Model):
    """It names a finding by what that is about, and so outlasts snapshots."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    finding = models.CharField(max_length=16, unique=True)
    by = models.TextField()  # a name, which stays when the user goes
    at_s = models.BigIntegerField()
    reason = models.TextField()
    saving = models.BigIntegerField(null=True)  # the finding's at that time, in nano-dollars a month
