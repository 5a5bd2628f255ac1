"""Team rules as people write them: checking one, proposing a new list, and saving it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple

from django.db import transaction

from clusters.history import one_offs
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError, UserError
from costboard.base.grouping import grouped
from costboard.teams.attachments import Stranded, carry_over, named_teams, stranded
from costboard.teams.models import StoredRule, distinction
from costboard.teams.ownership import Effect, Ownership, TeamRule

LONGEST = 800  # room for the longest Kubernetes name, with every character escaped
_PLACES = ("cluster", "namespace", "workload")
_UNUSED = {Effect.ALIAS: (*_PLACES, "label"), Effect.SHARE: ("team",)}


def literal(name: str) -> str:
    """The pattern that matches just this name."""
    return re.sub(r"[*?\[,]|^\s|\s\Z", r"[\g<0>]", name)


def unescaped(pattern: str) -> str:
    """The name that `literal` was given."""
    return re.sub(r"\[([*?\[,\s])\]", r"\1", pattern)


def _text(name: str, value: object) -> str:
    if name not in TeamRule._fields:
        raise UserError(f"{name!r:.60} is not a field of a rule. Use {', '.join(TeamRule._fields)}.", name[:60])
    if not isinstance(value, str | None):
        raise UserError(f"The {name} must be text.", name)
    if len(text := (value or "").strip()) > LONGEST:
        raise UserError(f"The {name} can have at most {LONGEST} characters.", name)
    if re.search("[\0\ud800-\udfff]", text):
        raise UserError(f"The {name} holds a character that cannot be stored.", name)
    return text


def parse_rule(fields: Mapping[str, object]) -> TeamRule:
    given = {name: _text(name, value) for name, value in fields.items()}
    rule = TeamRule(**given | {"effect": given.get("effect", "").lower()})
    if rule.effect not in tuple(Effect):
        raise UserError(f"The effect must be one of {', '.join(Effect)}.", "effect")
    for name in _UNUSED.get(Effect(rule.effect), ()):
        if given.get(name):
            raise UserError(f"A rule with the effect {rule.effect} takes no {name}.", name)
    if rule.team.casefold() == "unassigned":
        raise UserError("Unassigned stands for what no team owns. Choose another name.", "team")
    if rule.effect != Effect.ALIAS:
        _check_conditions(rule)
    elif not rule.value:
        raise UserError("Give the spelling to merge.", "value")
    elif not rule.team:
        raise UserError("Give the team to merge it into.", "team")
    return rule


def _check_conditions(rule: TeamRule) -> None:
    for name in _PLACES:
        if re.search(r"(?<!\[),", getattr(rule, name)):
            raise UserError(f"Give one {name} or pattern, such as `shop-*`. For several, add a rule for each.", name)
    if "=" in rule.label:
        raise UserError("Give only the label's key here. Its value has a field of its own.", "label")
    if rule.value and not rule.label:
        raise UserError("Give the key of the label that has this value.", "label")
    if rule.effect == Effect.SHARE and not (rule.cluster or rule.namespace or rule.workload or rule.label):
        raise UserError("Say what is shared, such as the namespace `kube-system`.", "namespace")
    if rule.effect != Effect.SHARE and not (rule.team or rule.label):
        raise UserError("Give a team, or the key of a label whose value is the team.", "team")


def suggest_aliases(weights: Mapping[str, int]) -> list[TeamRule]:
    """Merge teams that differ only in case or punctuation into the weightiest of them."""
    weightiest_first = sorted(weights, key=lambda team: (-weights[team], not team.islower(), team))
    alike = grouped(weightiest_first, lambda team: re.sub(r"[\W_]", "", team.casefold()) or team)
    return [
        TeamRule(Effect.ALIAS, team=kept, value=literal(spelling))
        for kept, *others in alike.values()
        for spelling in {other.casefold(): other for other in others}.values()  # an alias matches in any case
    ]


MOST_RULES = 500
MOVE, LEAVE = "move", "leave"


class NoSuchRuleError(UserError):
    status = HTTPStatus.NOT_FOUND

    def __init__(self) -> None:
        super().__init__("There is no such rule. It may have been deleted.")


class StoredRules(NamedTuple):
    id: int | None  # None until it is saved
    rule: TeamRule


def listed() -> tuple[StoredRules, ...]:
    return tuple(
        StoredRules(rule_id, TeamRule(*row))
        for rule_id, *row in StoredRule.objects.values_list("id", *TeamRule._fields)
    )


def reaching_from() -> dict[TeamRule, int]:
    """The rules that go by something which earlier one-off runs did not keep, each with how far back it reaches."""
    rows = StoredRule.objects.filter(one_offs_from_s__gt=0).values_list("one_offs_from_s", *TeamRule._fields)
    return {TeamRule(*fields): from_s for from_s, *fields in rows}


def _place(rules: Sequence[StoredRules], rule_id: int) -> int:
    for place, one in enumerate(rules):
        if one.id == rule_id:
            return place
    raise NoSuchRuleError


def find(rule_id: int) -> TeamRule:
    rules = listed()
    return rules[_place(rules, rule_id)].rule


def _ownership(rules: Iterable[StoredRules]) -> Ownership:
    return Ownership(tuple(one.rule for one in rules))


class Proposal(NamedTuple):
    """A change that has been checked, and can be previewed or saved."""

    before: tuple[StoredRules, ...]
    after: tuple[StoredRules, ...]
    carrying: Ownership | None = None  # says where teams' belongings go, if `after` does not
    renamed: str = ""  # a team whose audience can follow unasked, since it will see the very same costs

    @property
    def old(self) -> Ownership:
        return _ownership(self.before)

    @property
    def new(self) -> Ownership:
        return _ownership(self.after)

    @property
    def digest(self) -> str:
        """Tells whether what is being saved is what was previewed."""
        return str(content_id(self.before, self.after, [one.sentence for one in self.stranded]))

    @property
    def stranded(self) -> list[Stranded]:
        before, after = self.old, self.new
        return [one for one in stranded(self.carrying or after) if before.canonical(one.team) == one.team]

    def succeeded(self, team: str, heir: str, is_rename: bool, with_alias: bool) -> "Proposal":
        """The same change, which also gives all that `team` has to `heir`."""
        merged = _merged(self.after, team, heir)
        checked = _propose(self.before, merged) if with_alias else self
        return checked._replace(carrying=_ownership(merged), renamed=team if is_rename else "")

    def _reaches(self) -> Iterator[int | None]:
        """Each rule's `one_offs_from_s`, which stays for as long as it goes by the same things."""
        stored = dict(StoredRule.objects.values_list("id", "one_offs_from_s"))
        earlier = {distinction(rule): stored[i] for i, rule in self.before if i}
        for wanted in (distinction(rule) for _, rule in self.after):
            yield earlier[wanted] if wanted in earlier else one_offs.kept_from_s(wanted)

    @transaction.atomic
    def save(self, left_behind: object = None) -> list[StoredRules]:
        """`left_behind` is `MOVE` or `LEAVE`, and is needed if members, tokens or a cost centre would be stranded.

        Returns the new list.
        """
        list(StoredRule.objects.select_for_update().values_list("id"))
        if listed() != self.before:
            raise OvertakenError("Someone changed the rules meanwhile. Look at them, and try again.")
        left = [one for one in self.stranded if one.needs_decision and one.team != self.renamed]
        if left_behind not in (MOVE, LEAVE) and (left or left_behind):
            told = "".join(f"{one.sentence} " for one in left)
            raise UserError(f"{told}Set `stranded` to {MOVE} or {LEAVE}.", "stranded")
        rows = [
            StoredRule(id=i, position=place, one_offs_from_s=from_s, **rule._asdict())
            for place, ((i, rule), from_s) in enumerate(zip(self.after, self._reaches(), strict=True))
        ]
        StoredRule.objects.exclude(id__in=[row.id for row in rows if row.id]).delete()
        StoredRule.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["position", "one_offs_from_s", *TeamRule._fields],
        )
        before, after = self.old, self.new
        # Those who were left behind by an earlier alias stay there.
        present = (team for team in named_teams() if before.canonical(team) == team)
        carry_over(present, self.carrying or after, left_behind != LEAVE)
        return list(listed())


def _chains(rules: Ownership) -> set[str]:
    """Teams that one alias merges into and another merges away. Only one alias applies, so they would split."""
    targets = {rule.team for rule in rules.rules if rule.effect == Effect.ALIAS}
    return {team for team in targets if rules.canonical(team) != team}


def _propose(before: tuple[StoredRules, ...], after: Iterable[StoredRules]) -> Proposal:
    proposal = Proposal(before, tuple(after))
    old, new = proposal.old, proposal.new
    if len(new.rules) > max(MOST_RULES, len(before)):
        raise UserError(f"There can be at most {MOST_RULES} rules. Use patterns, or label the workloads.")
    if len(new.rules) - len(set(new.rules)) > len(old.rules) - len(set(old.rules)):
        raise UserError("There is already such a rule.")
    for team in sorted(_chains(new) - _chains(old)):
        last = new.canonical(team)
        raise UserError(
            f"One alias would merge into {team}, and another merge {team} into {last}. Aliases do not chain: "
            "point both at the same team.",
            "team",
        )
    return proposal


def adding(rule: TeamRule) -> Proposal:
    rules = listed()
    return _propose(rules, (*rules, StoredRules(None, rule)))


def replacing(after: Iterable[StoredRules]) -> Proposal:
    return _propose(listed(), after)


def editing(rule_id: int, rule: TeamRule) -> Proposal:
    rules = listed()
    place = _place(rules, rule_id)
    return _propose(rules, (*rules[:place], StoredRules(rule_id, rule), *rules[place + 1 :]))


def deleting(rule_id: int) -> Proposal:
    rules = listed()
    place = _place(rules, rule_id)
    return _propose(rules, rules[:place] + rules[place + 1 :])


def _merged(rules: Iterable[StoredRules], old: str, new: str) -> list[StoredRules]:
    """An alias, so that labels and rules which say `old` still count. Aliases into `old` are pointed at `new`."""
    after = []
    for rule_id, rule in rules:
        if rule.effect != Effect.ALIAS or rule.team != old:
            after.append(StoredRules(rule_id, rule))
        elif rule.value.casefold() != literal(new).casefold():  # or else the team takes back a former name
            after.append(StoredRules(rule_id, rule._replace(team=new)))
    alias = parse_rule({"effect": Effect.ALIAS.value, "team": new, "value": literal(old)})
    if _ownership(after).canonical(old) != new:
        after.append(StoredRules(None, alias))
    return after


def merging(old: str, new: str) -> Proposal:
    rules = listed()
    return _propose(rules, _merged(rules, old, new))


def without_team(team: str) -> Proposal:
    rules = listed()
    canonical = _ownership(rules).canonical
    return _propose(rules, (one for one in rules if not one.rule.team or canonical(one.rule.team) != team))


def ordering(ids: object) -> Proposal:
    rules = listed()
    by_id = {one.id: one for one in rules}
    if not (isinstance(ids, list) and all(type(i) is int for i in ids) and sorted(ids) == sorted(filter(None, by_id))):
        raise UserError("The order must list the id of every rule once.", "order")
    return _propose(rules, (by_id[i] for i in ids))


def moving(rule_id: int, earlier: bool) -> Proposal:
    """Swap with the nearest rule of the same effect, since order counts only among those."""
    rules = listed()
    place, after = _place(rules, rule_id), list(rules)
    for other in range(place - 1, -1, -1) if earlier else range(place + 1, len(rules)):
        if rules[other].rule.effect == rules[place].rule.effect:
            after[place], after[other] = after[other], after[place]
            break
    return _propose(rules, after)
