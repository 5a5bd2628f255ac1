"""Which team a cost belongs to. Rules are applied when costs are read, so a change of rules reaches history."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from clusters.records import PER_RUN, TEAM_LABEL


class Labelled(NamedTuple):
    pod: dict[str, str]
    workload: dict[str, str]
    namespace: dict[str, str]

    def value(self, key: str) -> str | None:
        """The label of the pod, else of its workload, else of its namespace."""
        return self.pod.get(key) or self.workload.get(key) or self.namespace.get(key) or None


class LabelledWorkload(NamedTuple):
    """A workload, with the labels that it had at some time."""

    cluster: str
    namespace: str
    kind: str
    name: str
    labels: Labelled


class Effect(StrEnum):
    ASSIGN = "assign"  # outranks the `team` label
    FALLBACK = "fallback"  # for what has no `team` label
    ALIAS = "alias"  # renames the teams that match `value`
    SHARE = "share"  # marks costs that can be spread over the teams


class TeamRule(NamedTuple):
    """Patterns are shell-style, and an empty one matches anything."""

    effect: str
    team: str = ""  # without one, the team is the value of the label
    cluster: str = ""
    namespace: str = ""
    workload: str = ""  # a name, or Kind/name
    label: str = ""  # a key that must be there
    value: str = ""  # of that label, or for an alias of the team, in any letter case

    @property
    def needs_label_value(self) -> bool:
        """As against only asking whether the label is there."""
        return bool(self.label) and (self.value not in ("", "*") or not (self.team or self.effect == Effect.SHARE))

    def matches(self, subject: LabelledWorkload) -> bool:
        workload = f"{subject.kind}/{subject.name}" if "/" in self.workload else subject.name
        tests = [(subject.cluster, self.cluster), (subject.namespace, self.namespace), (workload, self.workload)]
        if self.label:
            value = subject.labels.value(self.label)
            if value is None or (value == PER_RUN and self.needs_label_value):
                return False
            tests.append((value, self.value))
        return all(not pattern or fnmatchcase(text, pattern) for text, pattern in tests)


Aliases = tuple[tuple[str, str], ...]  # patterns, each with the team that it merges into


def aliased(aliases: Aliases, team: str) -> str:
    return next((into for pattern, into in aliases if fnmatchcase(team.casefold(), pattern.casefold())), team)


@dataclass(frozen=True)
class Ownership:
    rules: tuple[TeamRule, ...] = ()  # in order: within each effect, the first that matches counts
    earlier_aliases: Aliases | None = None  # to keep apart, under their names of then, teams that were merged since

    @cached_property
    def aliases(self) -> Aliases:
        return tuple((rule.value, rule.team) for rule in self.rules if rule.effect == Effect.ALIAS)

    def _by_rule(self, effect: Effect, subject: LabelledWorkload) -> str | None:
        for rule in self.rules:
            if rule.effect == effect and rule.matches(subject):
                return rule.team or subject.labels.value(rule.label)
        return None

    def canonical(self, team: str) -> str:
        now = aliased(self.aliases, team)
        if self.earlier_aliases is None:
            return now
        then = aliased(self.earlier_aliases, team)
        return then if aliased(self.aliases, then) == now else now

    def followed(self, teams: Iterable[str]) -> list[str]:
        """The values of a filter, with each merged team under its new name. An empty one is Unassigned."""
        return [team and self.canonical(team) for team in teams]

    def team(self, subject: LabelledWorkload) -> str | None:
        found = (
            self._by_rule(Effect.ASSIGN, subject)
            or subject.labels.value(TEAM_LABEL)
            or self._by_rule(Effect.FALLBACK, subject)
        )
        return found and self.canonical(found)

    def is_shared(self, subject: LabelledWorkload) -> bool:
        return any(rule.effect == Effect.SHARE and rule.matches(subject) for rule in self.rules)
