"""Renaming, merging and deleting a team. It is here because only the ledger knows the teams that labels make."""

from difflib import get_close_matches
from typing import NamedTuple

from django.db import transaction

from clusters.history import one_offs
from costboard.base.clock import day_text
from costboard.base.digest import content_id
from costboard.base.errors import UserError
from costboard.base.warnings import CostWarning, WarningCode
from costboard.base.words import count, listing
from costboard.reports import lines
from costboard.reports.bill import services
from costboard.reports.rule_preview import team_names
from costboard.teams import attachments, rules
from costboard.teams.access import OPERATOR
from costboard.teams.models import distinction, ownership
from costboard.teams.ownership import Effect, Ownership, TeamRule
from costboard.teams.people import parse_team_name


class TeamChange(NamedTuple):
    """It has been checked, and can be shown or saved."""

    team: str
    into: str | None  # None to delete the team
    proposal: rules.Proposal
    effects: list[str]  # sentences

    @property
    def digest(self) -> str:
        return str(content_id(self.team, self.into, self.proposal.digest, self.effects))

    @property
    def outcome(self) -> str:
        return f"{self.team} is deleted." if self.into is None else f"What was {self.team} now belongs to {self.into}."

    @transaction.atomic
    def save(self) -> None:
        self.proposal.save(rules.MOVE)
        if self.into is None:
            attachments.forget(self.team)


def owning_teams(in_force: Ownership) -> set[str]:
    """Those that have ever had a workload."""
    return {team for _, team in lines.teams_ever(in_force) if team}


def every_team() -> list[str]:
    """With those that only a budget, a token or the like names, so that they can be put right."""
    return sorted({*team_names(OPERATOR, ownership()), *attachments.belongings()}, key=lambda name: name.casefold())


def _suggestion(name: str, known: list[str]) -> str:
    by_folded = {team.casefold(): team for team in known if team != name}
    close = get_close_matches(name.casefold(), by_folded, 1)
    return f"Did you mean {by_folded[close[0]]}?" if close else ""


def unknown_team_warnings(team: str, known: list[str] | None = None) -> list[CostWarning]:
    """For what is being set up for a team that may be yet to come, or mistyped."""
    if known is None:
        in_force = ownership()
        team, known = team and in_force.canonical(team), team_names(OPERATOR, in_force)
        known += services.teams(in_force) if team not in known else ()
    if not team or team in known:
        return []
    return [CostWarning(WarningCode.UNKNOWN_TEAM, f"{team} is not the name of a known team.", _suggestion(team, known))]


def rule_warnings(rule: TeamRule) -> list[CostWarning]:
    """Ask before the rule is saved, since it makes its team known."""
    found, wanted = unknown_team_warnings(rule.team), distinction(rule)
    if wanted not in map(distinction, ownership().rules) and (from_s := one_offs.kept_from_s(wanted)):
        what = " or ".join(filter(None, (wanted.workload and "name", wanted.label and f"`{wanted.label}` label")))
        message = (
            f"One-off runs have not kept their {what}, so this rule reaches them only from {day_text(from_s)} on. "
            "Earlier ones stay with their present teams."
        )
        found.append(CostWarning(WarningCode.PER_RUN_LABEL, message))
    if rule.effect == Effect.ALIAS:
        unaliased = Ownership(tuple(one for one in ownership().rules if one.effect != Effect.ALIAS))
        known, probe = team_names(OPERATOR, unaliased), Ownership((rule._replace(team=""),))
        if all(map(probe.canonical, known)):
            message = f"No team is spelt like {rule.value} yet."
            found.append(CostWarning(WarningCode.UNKNOWN_TEAM, message, _suggestion(rule.value, known)))
    return found


def existing_team(name: str, field: str) -> str:
    if name not in (known := every_team()):
        raise UserError(f"There is no team named {name[:80]!r}. {_suggestion(name, known)}".rstrip(), field)
    return name


def _moving(team: str, into: str, field: str) -> TeamChange:
    before = ownership()
    if (now := before.canonical(team)) != team:
        raise UserError(f"{team} is already merged into {now}. Move what it still has under Team rules.", "team")
    if into == team:
        raise UserError(f"Give another name than {team}.", field)
    if (taken := before.canonical(into)) not in (into, team):
        raise UserError(f"{into} is another name for {taken}.", field)
    proposal = rules.merging(team, into)
    after = proposal.new
    alike = [
        name for name in team_names(OPERATOR, before) if name not in (team, into) and after.canonical(name) == into
    ]
    if alike:
        raise UserError(
            f"{listing(alike)} would go along, since an alias ignores letter case. Merge that into {team} first.", field
        )
    effects = [f"The costs and statements of {team} belong to {into}, in all of history. Nothing is charged again."]
    for one in proposal.stranded:
        effects += [f"{into} gets {listing(one.has.phrases, 9)}.", *one.clashes]
    return TeamChange(team, into, proposal, [*effects, f"Labels and rules that say {team} count for {into}."])


def renaming(team: str, to: str) -> TeamChange:
    existing_team(team, "team")
    if (to := parse_team_name(to, "to")) != team and to in team_names(OPERATOR, ownership()):
        raise UserError(f"There is already a team named {to}. Merge {team} into it instead.", "to")
    return _moving(team, to, "to")


def merging(team: str, into: str) -> TeamChange:
    change = _moving(existing_team(team, "team"), existing_team(into.strip(), "into"), "into")
    return change._replace(effects=[*change.effects, "Members, tokens, mail and webhooks of either see all of both."])


def deleting(team: str) -> TeamChange:
    proposal = rules.without_team(existing_team(team, "team"))
    before, after = proposal.old, proposal.new
    by_labels = Ownership(tuple(rule for rule in before.rules if rule.effect == Effect.ALIAS or rule in after.rules))
    if team in owning_teams(by_labels):
        raise UserError(
            f"Labels give workloads to {team}, and its history must belong to someone. Rename or merge it instead.",
            "team",
        )
    effects = []
    if held := attachments.belongings()[team].phrases:
        effects.append(f"{team} loses {listing(held, 9)}. No user is deleted.")
    if dropped := len(before.rules) - len(after.rules):
        effects.append(f"It is named in {count(dropped, 'rule')}, without which the other rules and labels decide.")
    return TeamChange(team, None, proposal, [*effects, "Closed statements stay as they are."])
