"""The scenarios of a comparison beside the baseline, which is today, and where each one's difference comes from.

Three parts of a difference are at list prices, with nodes bought as today's are, so that no change of terms is in them:
`finished_pods` is deleting those left on Fargate, which every plan assumes; `packing` is planned nodes less today's,
cheaper types included; and `platform` is what moving pods adds to that, on-demand on both sides. `commitments` is what
those that are held make of the three. `terms` is leaving or taking up spot, and a new plan.

A workload keeps one platform for the whole window. Today's cost is the report's total on the same basis, less overhead,
volumes and load balancers.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from costboard.advice.comparison.parameters import PurchaseTerms
from costboard.advice.comparison.result import (
    BASELINE,
    EC2,
    FARGATE,
    NOISE,
    REPACKED,
    SPLIT,
    WORTH_A_SPLIT,
    Replay,
    Side,
)
from costboard.advice.comparison.verdict import is_blind
from costboard.advice.purchase_options import CURRENT
from costboard.base.money import CENT, dollars_or_unknown, dollars_text, is_close, whole_cents
from costboard.base.words import count, listing
from pricing.items import ON_DEMAND, SPOT

_HALF_CENT = CENT // 2
_OPENINGS = {CURRENT: "", ON_DEMAND: "With every node on-demand, ", SPOT: "With nodes on spot, "}
TITLES = {
    BASELINE: "Today",
    REPACKED: "Better nodes only",
    FARGATE: "All on Fargate",
    EC2: "All on EC2",
    SPLIT: "Mix of both",
}
# For each part of a `ScenarioChange`: its heading, and what a sentence calls it.
CAUSES = (
    ("Finished pods", "deleting finished pods on Fargate"),
    ("Better nodes", "fitting the nodes to the pods"),
    ("Moving pods", "moving pods"),
    ("Commitments", "the effect on commitments and discounts"),
    ("Spot or new plan", "the change in spot or a new Savings Plan"),
)


def change_text(nano: int) -> str:
    """With its sign."""
    return "$0.00" if abs(nano) < NOISE else f"{'+' if nano > 0 else ''}{dollars_text(nano)}"


class ScenarioChange(NamedTuple):
    """From today's cost. The parts add up to the whole, and a saving is negative."""

    finished_pods: int  # deleting those that are left on Fargate
    packing: int  # planned nodes in place of today's, with every pod on its present platform
    platform: int  # on-demand on both; these three are at list prices
    commitments: int  # what those that are held, and negotiated discounts, make of all that
    terms: int  # leaving or taking up spot, and a new plan

    @property
    def total(self) -> int:
        return sum(self)


class Scenario(NamedTuple):
    name: str
    title: str
    side: Side
    cost: int | None  # over the time replayed
    change: ScenarioChange | None
    monthly: int | None
    monthly_change: ScenarioChange | None
    fraction: float | None  # the change as a part of today's cost
    monthly_stranded: int = 0  # a part of `monthly`
    monthly_elsewhere: int = 0  # beside it
    shown_change: ScenarioChange | None = None  # `monthly_change` in whole cents, which add up as they are printed

    @property
    def types(self) -> list[tuple[str, int]]:
        return sorted(self.side.types.items(), key=lambda pair: (-pair[1], pair[0]))


class Scenarios:
    def __init__(self, replay: Replay, terms: PurchaseTerms, monthly: Callable[[int], int]) -> None:
        self._replay, self._terms, self._monthly = replay, terms, monthly
        self.all = [self._scenario(name) for name in TITLES]
        self.baseline, self.repacked, self.fargate, self.ec2, self.split = self.all

    def _scenario(self, name: str) -> Scenario:
        monthly, side, baseline = self._monthly, self._replay.sides[name], self._replay.sides[BASELINE].total
        title = "Same platforms" if name == REPACKED and self._terms.purchase != CURRENT else TITLES[name]
        title = title if name != BASELINE or self._replay.is_now else "As it ran"
        if side.total is None:
            return Scenario(name, title, side, None, None, None, None, None)
        stranded, elsewhere = (monthly(nano) if abs(nano) > NOISE else 0 for nano in (side.stranded, side.elsewhere))
        scenario = Scenario(name, title, side, side.total, None, monthly(side.total), None, None, stranded, elsewhere)
        now, repacked, listed = (self._replay.sides[one].listed for one in (BASELINE, REPACKED, name))
        if name == BASELINE or baseline is None or not (now and repacked and listed):
            return scenario
        # Each step is a difference of two costs, so that the steps add up over a month as well.
        moved = listed.fargate + listed.nodes + listed.spot_discount - repacked.spot_discount
        at_list = now.nodes + repacked.fargate, repacked.nodes + repacked.fargate, moved
        steps = baseline, *(nano + now.commitments for nano in at_list), moved + listed.commitments, side.total
        scales: tuple[Callable[[int], int], ...] = int, monthly, lambda nano: whole_cents(monthly(nano))
        change, by_month, shown = (ScenarioChange(*(f(b) - f(a) for a, b in pairwise(steps))) for f in scales)
        fraction = change.total / baseline if baseline else None
        return scenario._replace(change=change, monthly_change=by_month, shown_change=shown, fraction=fraction)

    @property
    def table(self) -> tuple[list[str], list[tuple[Scenario, dict[str, int | None]]]]:
        """The headings of the parts that matter here, and each scenario's monthly amounts under them."""
        changes = [scenario.shown_change for scenario in self.all]
        shown = [n for n in range(len(CAUSES)) if n in (1, 2) or any(c and abs(c[n]) >= _HALF_CENT for c in changes)]
        amounts = [{CAUSES[n][0]: c[n] if c else None for n in shown} for c in changes]
        return list(amounts[0]), list(zip(self.all, amounts, strict=True))

    @property
    def sentence(self) -> str:
        best, fargate, ec2, baseline = (one.monthly for one in (self.advised, self.fargate, self.ec2, self.baseline))
        if self._replay.all_fixed:
            return f"There is nothing to compare, since every workload runs on {listing(self._replay.fixed_groups)}."
        if best is None or fargate is None or ec2 is None:
            side = "Fargate" if ec2 is not None else "EC2" if fargate is not None else "either platform"
            return f"There is no answer, because the cost on {side} is unknown."
        if not self._replay.parts:
            return "No workload ran, so there is nothing to compare."
        how, bill = self._how(), best + self.advised.monthly_elsewhere
        blind = any(is_blind(part.amounts) for part in self._replay.parts)
        caution = " Some pods have no known size, so the plans are too cheap." if blind else ""
        today = f"{dollars_or_unknown(baseline)} a month {'today' if self._replay.is_now else 'as it ran'}"
        if baseline is None:
            said = f"{how} is cheapest, at {dollars_text(best)} a month; today's cost is unknown"
        elif is_close(bill, baseline):
            said = f"There is little to gain: the cheapest choice costs about the same as the {today}"
        elif baseline < bill:
            said = (
                f"There is nothing to gain: at {today}, it costs less than any plan with this headroom and least "
                f"number of nodes, of which the best costs {dollars_text(bill)}"
            )
        else:
            said = (
                f"{how} would save {dollars_text(whole_cents(baseline) - whole_cents(best))} a month "
                f"({1 - best / baseline:.0%}): {dollars_text(best)} against {today}"
            )
        opening = _OPENINGS.get(self._terms.purchase, f"Under a new {self._terms.new_plan}, ")
        return f"{opening}{said[0].lower() if opening else said[0]}{said[1:]}.{caution}"

    @property
    def advised(self) -> Scenario:
        """The best split, unless one platform, or moving nothing, does as well as a plan can tell."""
        if not (known := [one for one in (self.ec2, self.fargate, self.repacked) if one.cost is not None]):
            return self.split
        least, best = min(scenario.side.bill or 0 for scenario in known), self.split.side.bill
        tied = (scenario for scenario in known if (scenario.side.bill or 0) <= least + NOISE)
        plain = min(tied, key=lambda scenario: abs(scenario.change.platform) if scenario.change else 0)
        return plain if best is not None and least * 100 <= best * 100 + abs(best) * WORTH_A_SPLIT else self.split

    def _how(self) -> str:
        if self.advised is self.fargate:
            return f"Running everything {'that can run there ' if self.fargate.side.nodes else ''}on Fargate"
        if self.advised is self.repacked:
            return "Keeping each workload on its platform, with nodes that fit the pods,"
        if self.advised is self.ec2:
            return "Running everything on EC2 nodes that fit the pods"
        there = count(len(self._replay.on_fargate), "workload")
        return f"Running {there} on Fargate, and the rest on EC2 nodes that fit them,"

    @property
    def origin_sentence(self) -> str:
        """Where the advised scenario's saving comes from."""
        change, baseline = self.advised.shown_change, self.baseline.monthly
        if not (change and baseline) or change.total >= 0 or is_close(baseline, baseline + change.total):
            return ""
        told = (
            f"{cause} {'saves' if nano < 0 else 'adds'} {dollars_text(abs(nano))}"
            for nano, (_, cause) in sorted(zip(change, CAUSES, strict=True))
            if abs(nano) * 10_000 > baseline
        )
        return f"Of the difference, {listing(told)}."

    @property
    def commitment_sentences(self) -> list[str]:
        """What the figures hold that is no saving, and what they do to other clusters."""
        advised, found = self.advised, []
        scenarios = {one.name: one for one in (self.fargate, self.ec2, advised) if one.monthly_stranded >= _HALF_CENT}
        if amounts := [f"{dollars_text(one.monthly_stranded)} a month in “{one.title}”" for one in scenarios.values()]:
            found.append(
                f"Commitments would be left unused: {listing(amounts)}. That is still owed, so it is counted, and is "
                "no saving."
            )
        if abs(more := advised.monthly_elsewhere) >= _HALF_CENT and advised.monthly_change:
            whole = advised.monthly_change.total + more
            found.append(
                f"Other clusters would pay {dollars_text(abs(more))} a month {'more' if more > 0 else 'less'}, as "
                f"their part of the commitments changes, so the whole bill changes by {change_text(whole)}."
            )
        return found

    @property
    def explanation(self) -> str:
        return " ".join(filter(None, [self.origin_sentence, *self.commitment_sentences]))
