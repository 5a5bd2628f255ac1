"""Alerts that were raised, and the webhooks that they are posted to."""

from urllib.parse import urlsplit

from django.db import models
from django.db.models import Q

from costboard.reports.models import SavedReport
from costboard.teams.access import Viewer
from costboard.teams.models import OfTeam


class Topic(models.TextChoices):
    BUDGET = "budget"
    FORECAST = "forecast"
    ANOMALY = "anomaly"
    SPOT = "spot"
    COMMITMENT = "commitment"
    SILENCE = "silence"


class AlertQuerySet(models.QuerySet["Alert"]):
    def seen_by(self, viewer: Viewer) -> "AlertQuerySet":
        whose = Q(report=None) | Q(report__shared=True) if viewer.sees_all else Q(team__in=viewer.teams)
        return self.filter(whose).order_by("-at_s", "-id")


class Alert(OfTeam):
    """One episode of something, in the words that it was first told in."""

    topic = models.CharField(max_length=20, choices=Topic)
    subject = models.BigIntegerField()  # a digest of what it is about
    episode = models.IntegerField()  # counts up for each subject, so that of two workers only one can raise it
    until_s = models.BigIntegerField()  # what begins before this is the same episode
    at_s = models.BigIntegerField(db_index=True)
    team = models.TextField(null=True)  # noqa: DJ001
    report = models.ForeignKey(SavedReport, models.CASCADE, null=True, related_name="+")
    title = models.TextField()
    lines = models.JSONField(default=list)
    path = models.TextField()  # of the page that shows more
    demo = models.BooleanField(default=False)
    untold = models.BooleanField(default=False, db_index=True)  # it waits to be handed to mail and webhooks

    objects = AlertQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subject", "episode"], name="one_alert_per_episode")]


class Webhook(OfTeam):
    name = models.TextField(default="")
    url = models.TextField()  # a secret: show `shown` instead
    team = models.TextField(default="")  # it hears what a member of this team would; without one, everything
    variable = models.TextField(default="")  # from which the configuration file took the URL
    tried_s = models.BigIntegerField(null=True)
    error = models.TextField(default="")  # of that try

    noun = "webhook"

    @classmethod
    def follow_team(cls, old: str, new: str, with_audience: bool) -> None:
        """An address that heard of both teams hears of the merged one once."""
        for one in cls.objects.filter(team=old):
            if duplicate := cls.objects.filter(team=new, url=one.url).first():
                one.posts.update(webhook=duplicate)
                one.delete()
            elif with_audience:
                cls.objects.filter(id=one.id).update(team=new)

    @property
    def title(self) -> str:
        return self.name or self.shown

    @property
    def shown(self) -> str:
        """Some services put the secret in the first part of the host's name."""
        parts = urlsplit(self.url)
        labels = (parts.hostname or "").split(".")
        host = f"….{'.'.join(labels[-2:])}" if len(labels) > 2 and not labels[-1].isdigit() else ".".join(labels)
        return f"{parts.scheme}://{host}/…"


class Post(models.Model):
    """A message that a webhook has yet to accept."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="posts")
    body = models.JSONField()
    due_s = models.BigIntegerField()
    tries = models.IntegerField(default=0)
