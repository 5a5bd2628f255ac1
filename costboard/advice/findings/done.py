"""The findings that were followed, with today's teams, and what they have saved so far."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clusters.models import Cluster
from costboard.advice.comparison.inputs import teams_of
from costboard.advice.findings.finding import Finding
from costboard.advice.findings.proof import finding_of
from costboard.advice.tables import DoneFinding
from costboard.base.money import apportion, dollars_text
from costboard.base.words import count


class Outcome(NamedTuple):
    done_s: int
    predicted: int | None
    realised: int | None  # None until it can be measured


class Done(NamedTuple):
    id: str
    cluster: str
    team: str | None
    finding: Finding
    outcome: Outcome


def _by_team(done: Done, teams: dict[tuple[int, int], str | None]) -> Iterator[Done]:
    """A node group's saving goes to the teams whose trims made it, and each sees only its own part."""
    finding, weights = done.finding, Counter[str | None]()
    for owner, weight in finding.proof.shares:
        weights[teams[owner]] += weight
    done_s, *amounts = done.outcome
    parts = ([None] * len(weights) if a is None else apportion(a, list(weights.values())) for a in amounts)
    for team, predicted, realised in zip(weights, *parts, strict=True):
        owners = tuple(owner for owner, _ in finding.proof.shares if teams[owner] == team)
        told = f"The part of its saving that {count(len(owners), 'trim')} made."
        own = replace(
            finding, title=f"Rightsize {finding.name}", message=told, saving=predicted, owners=owners, nodes=()
        )
        yield done._replace(team=team, finding=own, outcome=Outcome(done_s, predicted, realised))


def read(clusters: Sequence[Cluster]) -> Iterator[Done]:
    """The latest first."""
    names = {cluster.id: cluster.name for cluster in clusters}
    rows = [(row, finding_of(row)) for row in DoneFinding.objects.filter(cluster__in=names).order_by("-done_s", "id")]
    teams = teams_of(key for _, one in rows for key in (*one.owners, *dict(one.proof.shares)))
    for row, finding in rows:
        owners = {teams[owner] for owner in finding.owners}
        outcome = Outcome(row.done_s, row.predicted, row.realised)
        done = Done(row.finding, names[row.cluster_id], owners.pop() if len(owners) == 1 else None, finding, outcome)
        yield from _by_team(done, teams) if finding.proof.shares else [done]


class Realised(NamedTuple):
    """A running total. Both amounts are of the findings that have been measured."""

    findings: int = 0
    unmeasured: int = 0
    predicted: int = 0
    realised: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Realised":
        each = [(1, 1, 0, 0) if one.realised is None else (1, 0, one.predicted or 0, one.realised) for one in outcomes]
        return cls._make(map(sum, zip(cls(), *each, strict=True)))

    @property
    def sentence(self) -> str:
        if not (measured := self.findings - self.unmeasured):
            waiting = f"What {count(self.findings, 'finding')} saved is still to be measured."
            return waiting if self.findings else "No finding has been seen done yet."
        what = f"saves {dollars_text(self.realised)}" if self.realised >= 0 else f"costs {dollars_text(-self.realised)}"
        more = f" {self.unmeasured:,} more cannot be measured yet." if self.unmeasured else ""
        predicted = dollars_text(self.predicted)
        return f"Following {count(measured, 'finding')} {what} a month, where {predicted} was predicted.{more}"
