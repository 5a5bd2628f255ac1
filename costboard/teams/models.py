"""Teams, the rules that make them, and API tokens."""

import hashlib
import secrets
from contextlib import suppress
from typing import ClassVar

from django.contrib.auth.models import User
from django.db import DatabaseError, models
from django.db.models import F, Q

from clusters.history.distinctions import Distinction, TellsWorkloadsApart
from costboard.base import bulk
from costboard.base.clock import MINUTE, now_s
from costboard.teams.ownership import Effect, Ownership, TeamRule


class Team(models.Model):
    """What is known about a team besides its costs. One that labels or rules name needs no row."""

    name = models.TextField(unique=True)
    cost_centre = models.TextField(default="")
    members = models.ManyToManyField(User, related_name="teams")


class OfTeam(models.Model):
    """Rows that name a team in their field `team`. They follow it when it is renamed or merged, and go with it."""

    noun: ClassVar[str] = ""  # what a row is called when a change is previewed; history is carried without a word

    class Meta:
        abstract = True

    @classmethod
    def named_teams(cls) -> list[str]:
        """One for each row."""
        return [team for team in cls._default_manager.values_list("team", flat=True) if team]  # type: ignore[misc]

    @classmethod
    def follow_team(cls, old: str, new: str, with_audience: bool) -> None:
        """Without `with_audience`, nobody may come to see or hear of `new` who does not already."""
        cls._default_manager.filter(team=old).update(team=new)  # type: ignore[misc]

    @classmethod
    def forget_team(cls, team: str) -> None:
        cls._default_manager.filter(team=team).delete()  # type: ignore[misc]


def seeing_team(team: str) -> "models.QuerySet[User]":
    return User.objects.filter(Q(is_superuser=True) | Q(is_staff=True) | Q(teams__name=team))


def distinction(rule: TeamRule, knows_groups: bool = True) -> Distinction:
    label = rule.label if rule.needs_label_value else ""
    return Distinction(rule.cluster, rule.namespace, rule.workload, label, rule.value, knows_groups)


class StoredRule(TellsWorkloadsApart, models.Model):
    """With the fields of `ownership.TeamRule`."""

    position = models.IntegerField()
    effect = models.CharField(max_length=10)
    team = models.TextField(default="")
    cluster = models.TextField(default="")
    namespace = models.TextField(default="")
    workload = models.TextField(default="")
    label = models.TextField(default="")
    value = models.TextField(default="")
    # It reaches the one-off runs that began from then on, and with 0 all. None if it is older than their grouping.
    one_offs_from_s = models.BigIntegerField(null=True)

    class Meta:
        ordering = ["position", "id"]

    @classmethod
    def distinctions(cls) -> list[Distinction]:
        rows = cls.objects.values_list("one_offs_from_s", *TeamRule._fields)
        rules = [(TeamRule(*fields), from_s is not None) for from_s, *fields in rows]
        return [
            distinction(rule, knows_groups)._replace(decides=effect != Effect.SHARE and not rule.label)
            for effect in (Effect.SHARE, Effect.ASSIGN, Effect.FALLBACK)
            for rule, knows_groups in rules
            if rule.effect == effect
        ]


_rules = bulk.prepared(lambda: StoredRule.objects.values_list(*TeamRule._fields))


def ownership() -> Ownership:
    return Ownership(tuple(map(TeamRule._make, _rules())))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class TokenQuerySet(models.QuerySet["Token"]):
    def issue(self, name: str, team: str = "", upload_to: str = "", **more: object) -> str:
        """Make a token and return its secret, which cannot be read again."""
        secret = f"cb_{secrets.token_urlsafe(32)}"
        self.create(name=name, digest=_digest(secret), created_s=now_s(), team=team, upload_to=upload_to, **more)
        return secret

    def valid(self) -> "TokenQuerySet":
        return self.filter(Q(expires_s=None) | Q(expires_s__gt=now_s()), revoked_s=None)

    def working(self) -> "TokenQuerySet":
        """The valid ones, less those that are paused because their user may no longer do what they do."""
        may_read = Q(user__is_staff=True) | Q(user__teams__name=F("team"))
        may_do = Q(user__is_superuser=True) | (Q(admin=False) & may_read)
        return self.valid().filter(Q(user=None) | (Q(user__is_active=True) & may_do))

    def of(self, secret: str) -> "TokenQuerySet":
        return self.filter(digest=_digest(secret))

    def has_secret(self, secret: str) -> bool:
        """It only reads, and so never waits for a writer."""
        return self.working().of(secret).exists()

    def with_secret(self, secret: str) -> "Token | None":
        """Finding a token counts as using it, which is noted at most once a minute."""
        token = self.working().of(secret).first()
        if token and (token.used_s or 0) <= now_s() - MINUTE:
            with suppress(DatabaseError):  # reading must go on when the disk is full
                self.filter(id=token.id).update(used_s=now_s())
        return token


class Token(models.Model):
    """It administers, or reads everything, or one team's costs, or it can only upload snapshots of one cluster."""

    name = models.TextField()
    digest = models.CharField(max_length=64, unique=True)
    team = models.TextField(default="")
    upload_to = models.TextField(default="")
    created_s = models.BigIntegerField()
    expires_s = models.BigIntegerField(null=True)
    revoked_s = models.BigIntegerField(null=True)
    owner = models.TextField(default="")  # whom to ask about it; a name, so that it outlives the user
    used_s = models.BigIntegerField(null=True)
    form_id = models.BigIntegerField(null=True, unique=True)  # of the form that made it, which can be sent twice
    admin = models.BooleanField(default=False)
    # The owner, if that is a user. One that uploads has none: it reads nothing, and a pause would lose history.
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="tokens")

    objects = TokenQuerySet.as_manager()
