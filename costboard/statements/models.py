"""The sharing policy, closed months, and what AWS billed. Nothing points to a cluster or a team, which can go."""

from django.db import models


class StoredPolicy(models.Model):
    """At most one row, with the fields of `month.SharingPolicy`."""

    options = models.JSONField()


class Closing(models.Model):
    """Written once and never changed."""

    month_s = models.BigIntegerField(primary_key=True)
    options = models.JSONField()  # of its policy
    charges = models.TextField()  # `PartyCharge` records as JSON: all that later adjustments need
    month = models.TextField()  # a `Month` as JSON
    aliases = models.JSONField(default=list)  # as they were then, so that a later merge changes nobody's share
    frozen_days = models.JSONField(default=list)  # of closed months, that had by then missed a change
    inputs = models.TextField(default="{}")  # `MonthInputs` of this month and the earlier ones, by month, as JSON


class ReviewedDraft(models.Model):
    """The draft of the next month to close that someone read last, through the API or the command."""

    by = models.CharField(max_length=150, primary_key=True)  # a user's name, or empty for the command
    month_s = models.BigIntegerField()
    digest = models.CharField(max_length=16)


class Bill(models.Model):
    month_s = models.BigIntegerField()
    cluster = models.CharField(max_length=100)
    nano = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["month_s", "cluster"], name="one_bill")]
