"""Setting a budget from what was typed. The page and the API both come through here."""

import re

from clusters.models import Cluster
from costboard.base.errors import UserError
from costboard.base.money import parse_dollars
from costboard.budgets.models import Budget
from costboard.reports.models import SavedReport
from costboard.teams.models import ownership

THRESHOLDS = (90, 100)
_MOST_THRESHOLDS, HIGHEST_PERCENT, _LONGEST_NAME = 5, 1000, 200


def parse_amount(text: str) -> int:
    if not (nano := parse_dollars(text, "monthly")):
        raise UserError("A budget is above $0.", "monthly")
    return nano


def parse_thresholds(text: str) -> list[int]:
    words = re.findall(r"[^\s,;%]+", text)
    whole = all(re.fullmatch(r"[1-9][0-9]{0,3}", word) and int(word) <= HIGHEST_PERCENT for word in words)
    if not whole or len(words) > _MOST_THRESHOLDS:
        raise UserError(
            f"Give up to {_MOST_THRESHOLDS} whole percentages from 1 to {HIGHEST_PERCENT}, like 80, 100.", "thresholds"
        )
    return sorted(set(map(int, words)))


def parse_team_text(text: str) -> str:
    if not 0 < len(team := text.strip()) <= _LONGEST_NAME or not team.isprintable():
        raise UserError(f"Write the team as one line of 1 to {_LONGEST_NAME} characters.", "team")
    return team


def parse_team(text: str) -> str:
    """It need not have costs yet."""
    return ownership().canonical(parse_team_text(text))


def _subject(team: str | None, report_id: int | None) -> dict[str, object]:
    if (team is None) == (report_id is None):
        raise UserError("Name either a team or a saved report.", "team")
    if team is not None:
        name, given = parse_team(team), team.strip()
        if name != given and Budget.objects.filter(team=given).exists():  # left behind by a merge
            return {"team": given}
        if name.casefold() != given.casefold() and Budget.objects.filter(team=name).exists():
            raise UserError(f"{given} is now part of {name}. To change the budget of all of it, name {name}.", "team")
        return {"team": name}
    if not (report := SavedReport.objects.filter(id=report_id or 0, shared=True).first()):
        raise UserError("There is no such shared report. A report must be shared to have a budget.", "report")
    return {"report": report}


def set_budget(
    monthly: str,
    thresholds: str | None = None,
    team: str | None = None,
    report_id: int | None = None,
    workloads_only: bool | None = None,
) -> tuple[Budget, bool]:
    """Add or replace. A budget keeps the settings that are not given. Returns it, and whether it is new."""
    subject = _subject(team, report_id)
    fields: dict[str, object] = {"monthly_nano": parse_amount(monthly)}
    if thresholds is not None:
        fields["thresholds"] = parse_thresholds(thresholds)
    if workloads_only and team is None:
        raise UserError("A report's budget counts what the report does.", "workloads_only")
    if workloads_only is not None:
        fields["workloads_only"] = workloads_only
    if Cluster.objects.real().exists():  # a real team may have the name of one of the demo's
        fields["demo"] = False
    return Budget.objects.update_or_create(fields, {"thresholds": list(THRESHOLDS), **fields}, **subject)
