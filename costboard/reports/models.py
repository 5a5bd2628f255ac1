"""Saved reports."""

import glob
from collections.abc import Mapping, Sequence

from django.contrib.auth.models import User
from django.db import models

from clusters.history.distinctions import Distinction, TellsWorkloadsApart
from costboard.reports.dimensions import LABEL
from costboard.teams.models import OfTeam, seeing_team


def distinctions_of(filters: Mapping[str, Sequence[str]]) -> list[Distinction]:
    """The names and label values that a report filters by."""
    found = []
    for field, values in filters.items():
        for pattern in map(glob.escape, filter(None, values)):
            if field == "name":
                found.append(Distinction("", "", pattern, "", "", of_report=True))
            elif field.startswith(LABEL):
                found.append(Distinction("", "", "", field.removeprefix(LABEL), pattern, of_report=True))
    return found


class SavedReport(TellsWorkloadsApart, OfTeam):
    """A question, never an answer: whoever reads it gets what their own access allows. See `saved`."""

    # One that the configuration file made has none, and is always shared.
    owner = models.ForeignKey(User, models.CASCADE, null=True, related_name="saved_reports", db_index=False)
    name = models.TextField()
    shared = models.BooleanField(default=False)  # with everyone who sees everything
    parameters = models.JSONField()  # each with its values, as typed, so that `7d` stays the last seven days
    one_offs_from_s = models.BigIntegerField(default=0)  # earlier one-off runs may have dropped what it filters by

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_saved_report")]

    @classmethod
    def distinctions(cls) -> list[Distinction]:
        return list(cls.kept_from_s())

    @classmethod
    def kept_from_s(cls) -> dict[Distinction, int]:
        """What one-off runs keep for reports, and so for budgets and mail, and since when."""
        rows = cls.objects.order_by("-one_offs_from_s").values_list("parameters", "one_offs_from_s")
        return {one: from_s for view, from_s in rows for one in distinctions_of(view)}

    @classmethod
    def named_teams(cls) -> list[str]:
        views = cls.objects.values_list("parameters", flat=True)
        return [team for view in views for team in view.get("team", ()) if team]

    @classmethod
    def follow_team(cls, old: str, new: str, with_audience: bool) -> None:
        for report in cls.objects.filter(models.Q(owner__in=seeing_team(new)) | models.Q(owner=None)):
            if old in (teams := report.parameters.get("team", ())):
                report.parameters["team"] = list(dict.fromkeys(new if team == old else team for team in teams))
                report.save(update_fields=["parameters"])

    @classmethod
    def forget_team(cls, team: str) -> None:
        """A report is its owner's, and will say that nothing matches."""
