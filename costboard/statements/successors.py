"""Changing or deleting an alias can leave a team with no costs, and so renames or merges it as adding one does.

It is here because a name that closed statements bear must keep an alias.
"""

from collections import defaultdict

from costboard.reports import lines
from costboard.reports.rule_preview import team_names
from costboard.statements.models import Closing
from costboard.teams import rules
from costboard.teams.access import OPERATOR
from costboard.teams.ownership import Ownership


def _destinations(before: Ownership, after: Ownership) -> dict[str, set[str]]:
    """For each team that has costs, the teams that have them afterwards."""
    found = defaultdict(set)
    for old, new in lines.ever(("team", before), ("team", after)):
        found[old].add(new)
    return dict(found)


def _was_stated(team: str) -> bool:
    closed_under = Closing.objects.values_list("aliases", flat=True)
    return any(into == team for aliases in closed_under for _, into in aliases)


def with_successor(proposal: rules.Proposal) -> rules.Proposal:
    """If all costs of the team that an alias named go to one other team, the rest of it goes there too."""
    before, after = proposal.old, proposal.new
    dropped = {into for _, into in set(before.aliases) - set(after.aliases)}
    if len(dropped) != 1:
        return proposal
    (team,), destinations = dropped, _destinations(before, after)
    if len(heirs := destinations.get(team, {team})) != 1 or heirs == {team}:
        return proposal
    (heir,) = heirs
    alike = {name for name in team_names(OPERATOR, after) if name.casefold() == team.casefold()} - {team, heir}
    if alike or after.canonical(team) != team:  # an alias would take those along, or does the job already
        return proposal
    is_rename = not any(heir in (other, *theirs) for other, theirs in destinations.items() if other != team)
    return proposal.succeeded(team, heir, is_rename, with_alias=_was_stated(team))
