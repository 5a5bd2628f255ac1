"""The verdict on a workload or a team, in figures and in plain sentences. Amounts are for a month."""

from collections.abc import Sequence
from dataclasses import dataclass

from costboard.advice.comparison.result import (
    EC2,
    FARGATE,
    NOISE,
    CostWithOverhead,
    Moves,
    NodeChange,
    PodCosts,
    Shift,
    plus,
)
from costboard.base.money import dollars_text, is_close
from costboard.base.words import listing

EITHER, UNKNOWN, UNTRUSTED = "either", "unknown", "untrusted"
_BLIND_PERCENT = 10
_NOISE_A_MONTH = 10 * NOISE


def is_blind(amounts: PodCosts) -> bool:
    """Whether so many of the pods have no known size that the figures mean little."""
    return amounts.blind_seconds * 100 > amounts.seconds * _BLIND_PERCENT


@dataclass(frozen=True)
class Verdict:
    amounts: PodCosts
    moves: Moves
    eligible: bool  # for a team: whether any of its workloads can run on Fargate
    team: bool = False
    split: str | None = None  # where the cluster's cheapest mix has it, or all of a team
    nodes: Sequence[NodeChange] = ()  # what its moves need, and let go

    @property
    def now(self) -> CostWithOverhead | None:
        return self.amounts.now

    @property
    def ec2(self) -> CostWithOverhead | None:
        return plus(self.amounts.ec2, self.amounts.ec2_only)

    @property
    def fargate(self) -> int | None:
        """Pods that cannot run there count at their cost on EC2, so that both sides hold the same pods.

        A commitment that they would leave unused is still owed, so it counts too.
        """
        stays = self.amounts.ec2_only
        return (
            plus(self.amounts.fargate, stays.total + self.amounts.stranded if stays else None)
            if self.eligible
            else None
        )

    @property
    def platform(self) -> str:
        """Where it ran: `fargate`, `ec2` or `both`."""
        a = self.amounts
        if a.now_on_fargate or a.fargate_seconds:
            return FARGATE if a.fargate_seconds == a.seconds else "both"
        return EC2

    @property
    def platform_text(self) -> str:
        nodes = "EC2 spot" if 2 * self.amounts.spot_seconds > self.amounts.seconds else "EC2"
        return {FARGATE: "Fargate", EC2: nodes}.get(self.platform, "Fargate and EC2")

    @property
    def now_is_fargate(self) -> bool:
        """Whether the cost now and the cost on Fargate are one figure."""
        if self.platform != FARGATE or not self.now:
            return False
        return abs(self.now.total - (self.fargate or 0)) <= _NOISE_A_MONTH

    @property
    def trusted(self) -> bool:
        return not is_blind(self.amounts)

    @property
    def choice(self) -> str:
        if not self.eligible:
            return EC2
        if self.fargate is None or self.ec2 is None:
            return UNKNOWN
        if not self.trusted:
            return UNTRUSTED
        if is_close(self.fargate, self.ec2.total):
            return EITHER
        return FARGATE if self.fargate < self.ec2.total else EC2

    @property
    def sentence(self) -> str:
        subject = "The team's workloads" if self.team else "It"
        if not self.eligible:
            caution = "" if self.trusted else ", but its cost cannot be trusted: pods lack requests and measured usage"
            return f"{subject} cannot run on Fargate, so EC2 is the only choice{caution}."
        if self.fargate is None or self.ec2 is None:
            side = "on Fargate" if self.ec2 else "on EC2" if self.amounts.fargate is not None else "on either platform"
            return f"There is no verdict, because the cost {side} is unknown."
        if self.choice == UNTRUSTED:
            return (
                f"The verdict cannot be trusted: {'some of the' if self.team else 'its'} pods lack a CPU or memory "
                "request and no usage was measured, so both platforms look cheaper than they would be."
            )
        fargate, ec2 = dollars_text(self.fargate), dollars_text(self.ec2.total)
        nodes = "EC2 spot" if self.amounts.planned_spot_seconds == self.amounts.seconds > 0 else "EC2"
        if self.choice == EITHER:
            return f"The two cost about the same: {fargate} a month on Fargate and {ec2} on {nodes}."
        belongs = "Taken together, the team's workloads belong" if self.team else "It belongs"
        if self.choice == FARGATE:
            return f"{belongs} on Fargate, at {fargate} a month against {ec2} on well-packed {nodes} nodes.{self._tilt}"
        return f"{belongs} on {nodes}, at {ec2} a month on well-packed nodes against {fargate} on Fargate.{self._tilt}"

    @property
    def _tilt(self) -> str:
        fargate, ec2 = self.amounts.listed_fargate, self.amounts.listed_ec2
        if is_close(fargate, ec2) or (fargate < ec2) == (self.choice == FARGATE):
            return ""
        return f" Without commitments and discounts, {'Fargate' if fargate < ec2 else 'EC2'} would be cheaper."

    @property
    def break_even(self) -> float | None:
        """The part of their nodes that workloads must request for EC2 to cost what Fargate does."""
        a = self.amounts
        return (
            a.ec2.own / (a.fargate + a.stranded) if self.eligible and a.ec2 and a.fargate and not is_blind(a) else None
        )

    @property
    def planned_utilisation(self) -> float | None:
        ec2 = self.amounts.ec2 if self.eligible else self.ec2
        return ec2.own / ec2.total if ec2 and ec2.total else None

    @property
    def utilisation_now(self) -> float | None:
        now, elsewhere = self.now, self.amounts.now_on_fargate
        return (now.own - elsewhere) / (now.total - elsewhere) if now and now.total > elsewhere else None

    @property
    def break_even_sentence(self) -> str:
        if (even := self.break_even) is None:
            return ""
        if even >= 1:
            return "Fargate is cheaper even than completely full nodes."
        now = self.utilisation_now if self.amounts.ec2_only == CostWithOverhead() else None
        parts = {"today": now, "when well packed": self.planned_utilisation}
        known = [f"{part:.0%} {where}" for where, part in parts.items() if part is not None]
        told = f" They are {' and '.join(known)}." if known else ""
        return f"The two break even when nodes are {even:.0%} utilised, and EC2 is cheaper above that.{told}"

    @property
    def shifts(self) -> dict[str, Shift | None]:
        """By the platform moved to: those moves that would move something."""
        a = self.amounts
        possible = {FARGATE: self.eligible and a.fargate_seconds < a.seconds, EC2: self.platform != EC2}
        return {to: shift for to, shift in zip(possible, self.moves, strict=True) if possible[to] and shift != Shift()}

    def node_changes(self, to: str) -> list[NodeChange]:
        return [change for change in self.nodes if (change.number > 0) == (to == EC2)]

    @property
    def move_sentences(self) -> list[str]:
        who = "this team" if self.team else "this workload"
        return [_move_sentence(who, to, shift, self.node_changes(to)) for to, shift in self.shifts.items()]

    @property
    def finished(self) -> int:
        """What finished pods cost on Fargate, where that is more than rounding."""
        a = self.amounts
        return a.finished if a.finished and a.finished * 1000 > a.now_on_fargate else 0


def _move_sentence(who: str, to: str, shift: Shift | None, nodes: Sequence[NodeChange]) -> str:
    start = f"If only {who} moved to {'Fargate' if to == FARGATE else 'EC2'},"
    if shift is None:
        return f"{start} the change in the bill is unknown."
    added, saved = dollars_text(shift.added), dollars_text(shift.saved)
    is_committed = max(abs(shift.commitments), abs(shift.stranded)) > _NOISE_A_MONTH
    listed = ", both at list prices" if is_committed else ""
    which = listing(
        f"{abs(n.number)} × {n.instance_type}{f' in {n.node_group}' if n.node_group else ''}" for n in nodes
    )
    which = which and f" ({'' if to == FARGATE else 'up to '}{which})"
    if to == FARGATE and not shift.saved:
        why = "no node could go, so nothing is saved on EC2"
    elif to == FARGATE:
        why = f"nodes that cost {saved} could go{which}, and Fargate would cost {added}{listed}"
    elif not shift.added:
        why = "its pods fit in the spare room on today's nodes"
    else:
        why = f"it would need {added} of new nodes{which} in place of {saved} of Fargate{listed}"
    return f"{start} {_bill_change(shift.change)}: {why}.{_committed_sentence(shift) if is_committed else ''}"


def _bill_change(nano: int) -> str:
    if abs(nano) <= _NOISE_A_MONTH:
        return "the bill would not change"
    return f"the bill would {'rise' if nano > 0 else 'fall'} by {dollars_text(abs(nano))} a month"


def _committed_sentence(shift: Shift) -> str:
    said = f" Without your commitments and discounts, {_bill_change(shift.added - shift.saved)}."
    amount = dollars_text(abs(shift.stranded))
    if shift.stranded > _NOISE_A_MONTH:
        return f" The move would leave {amount} of commitments unused, which is still owed and no saving.{said}"
    return f" It would take up {amount} of unused commitment.{said}" if shift.stranded < -_NOISE_A_MONTH else said
