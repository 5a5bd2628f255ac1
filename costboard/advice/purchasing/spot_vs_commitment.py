"""Spot or commitment: when spot stood above a plan's rate, what that cost, and the advice for one instance type."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from costboard.advice.instances.request import InstanceQuestion
from costboard.advice.purchasing.marginal_cost import Case, MarginalCosts, Spare, marginal_costs
from costboard.advice.purchasing.rates import InstanceRate, InstanceRates, purchase_text
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, ceil, duration_text, floor
from costboard.base.money import divide, dollars_text, rate_text
from costboard.base.words import count
from pricing.commitments.commitment import COMPUTE
from pricing.items import ON_DEMAND, SPOT, UNDATED, Item

Line = list[tuple[int, int]]  # each rate, with the time from which it holds
Span = tuple[int, int]


class Crossover(NamedTuple):
    at_s: int
    rising: bool  # spot became the more expensive
    spot_nano: int
    rate_nano: int


class Against(NamedTuple):
    """One line of spot prices beside a rate."""

    spot: Line
    above_rate: list[Span]
    crossings: list[Crossover]

    @property
    def above_rate_s(self) -> int:
        return sum(end_s - start_s for start_s, end_s in self.above_rate)


class SpotHistory(NamedTuple):
    start_s: int
    end_s: int
    mean: Against
    zones: dict[Item, Against]
    rates: dict[str, Line]  # on-demand and each plan, by purchase


def mean_spot(rates: InstanceRates, weights: Mapping[Item, int], at_s: int) -> int | None:
    priced = [(nano, weight) for item, weight in weights.items() if (nano := rates.rate(item, at_s).nano)]
    return divide(sum(n * w for n, w in priced), sum(w for _, w in priced)) if priced else None


def _changes(points: Line) -> Line:
    return [next(same) for _, same in groupby(points, key=lambda point: point[1])]


def against(spot: Line, rate: Line, end_s: int) -> Against:
    """`rate` starts no later than `spot`, or is empty."""
    spots, rates = dict(spot), dict(rate)
    crossings: list[Crossover] = []
    above_rate: list[Span] = []
    spot_nano = rate_nano = 0
    above = None
    for at_s, until_s in pairwise([*sorted(spots | rates), end_s]):
        spot_nano, rate_nano = spots.get(at_s, spot_nano), rates.get(at_s, rate_nano)
        if not (spot_nano and rate_nano):
            continue
        was, above = above, spot_nano > rate_nano
        if was is not None and was != above:
            crossings.append(Crossover(at_s, above, spot_nano, rate_nano))
        if above:
            since_s, _ = above_rate.pop() if was else (at_s, until_s)
            above_rate.append((since_s, until_s))
    return Against(spot, above_rate, crossings)


def span(changes_s: list[int], start_s: int, end_s: int, movable: bool) -> Span:
    """The time to show. Where all spot prices are older than a `movable` window, it goes back to their last year."""
    dated = [at_s for at_s in changes_s if UNDATED < at_s <= end_s]
    if movable and dated and dated[-1] <= start_s:
        return max(dated[0], dated[-1] - 365 * DAY), min(end_s, dated[-1] + 30 * DAY)
    return start_s, end_s


def spot_history(
    rates: InstanceRates, item: Item, weights: Mapping[Item, int], purchase: str, shown: Span
) -> SpotHistory:
    """Spot is set against the rates of `purchase`, as they were on offer then, after any negotiated discount."""
    (start_s, end_s), name, os = shown, item.name, item.os
    agreed_s = [at_s for d in rates.agreements.discounts for at_s in (d.start_s, d.end_s) if at_s]

    def times(changes_s: list[int]) -> list[int]:
        return sorted({start_s, *(at_s for at_s in changes_s if start_s < at_s <= end_s)})

    def rate_line(bought: str) -> Line:
        found = ((s, net_rate(rates, item, bought, s)) for s in times(rates.changes_s(name, os, bought) + agreed_s))
        return _changes([(at_s, nano) for at_s, nano in found if nano])

    def spot_line(zones: Mapping[Item, int]) -> Line:
        """It starts with its first price: what came before is not known."""
        points = []
        for at_s in spot_times:
            begun = {z: w for z, w in zones.items() if (price := rates.book.price(z, at_s)) and price.as_of_s <= at_s}
            if nano := mean_spot(rates, begun, at_s):
                points.append((at_s, nano))
        return _changes(points)

    spot_times = times(rates.changes_s(name, os, SPOT))
    lines = {p: rate_line(p) for p in (ON_DEMAND, *(plan.item.purchase for plan in rates.plans(name, os, end_s)))}
    zones = {zone: against(spot_line({zone: 1}), lines[purchase], end_s) for zone in rates.zones(name, os)}
    return SpotHistory(start_s, end_s, against(spot_line(weights), lines[purchase], end_s), zones, lines)


def net_rate(rates: InstanceRates, item: Item, purchase: str, at_s: int) -> int | None:
    """After any negotiated discount, which spot does not get."""
    nano = rates.rate(item._replace(purchase=purchase), at_s).nano
    return nano and (round(nano * rates.agreements.net(item, at_s)) if rates.agreements.discounts else nano)


WEEK_S = 7 * DAY


class ZoneUsage(NamedTuple):
    """A type's use in one zone and hour."""

    hour_s: int
    item: Item
    seconds: int
    nano: int | None  # its list rate then


class SpotPremium(NamedTuple):
    """Amounts cover the spot hours that have a price, and are None where no rate is known to set against them."""

    spot_s: int = 0
    unpriced_s: int = 0  # of those
    on_demand_s: int = 0
    spot_cost: int | None = None
    at_rate: int | None = None
    above_rate_s: int | None = None
    overpaid: int | None = None  # in the hours in which spot cost more
    week: Sequence[int] = ()  # the seconds on spot in each hour of the last week, if there was a week and any


class PlanSize(NamedTuple):
    instances: int
    monthly_saving: int


def _week(spot: Sequence[ZoneUsage], first_s: int, latest_s: int) -> list[int]:
    hours = range(floor(latest_s, HOUR) - WEEK_S, floor(latest_s, HOUR), HOUR)
    seconds = Counter[int]()
    for one in spot:
        seconds[one.hour_s] += one.seconds
    week = [seconds[hour_s] for hour_s in hours]
    return week if hours[0] >= ceil(first_s, HOUR) and any(week) else []


def worth_committing(week: Sequence[int], spot_nano: int, rate_nano: int) -> PlanSize:
    """The plan that saves most, if use goes on as in that week."""

    def saving(instances: int) -> int:
        spared = sum(min(seconds, instances * HOUR) for seconds in week) * spot_nano
        return divide((spared - instances * rate_nano * HOUR * len(week)) * HOURS_PER_MONTH, HOUR * len(week))

    # The saving bends only at the levels that were used.
    best = max(sorted({0, *(s // HOUR for s in week), *(s // HOUR + 1 for s in week)}), key=saving)
    return PlanSize(best, saving(best))


def premium(
    zone_hours: Sequence[ZoneUsage], rate_at: Callable[[int], int | None], first_s: int, latest_s: int
) -> SpotPremium:
    spot = [one for one in zone_hours if one.item.purchase == SPOT]
    priced = [(one.seconds, one.nano, one.hour_s) for one in spot if one.nano]
    spot_s, rate_at = sum(one.seconds for one in spot), cache(rate_at)
    found = SpotPremium(
        spot_s,
        spot_s - sum(seconds for seconds, _, _ in priced),
        sum(one.seconds for one in zone_hours) - spot_s,
        divide(sum(seconds * nano for seconds, nano, _ in priced), HOUR) if priced else None,
        week=_week(spot, first_s, latest_s),
    )
    if not (both := [(seconds, nano, rate) for seconds, nano, hour_s in priced if (rate := rate_at(hour_s))]):
        return found
    above_rate = [(seconds, nano - rate) for seconds, nano, rate in both if nano > rate]
    return found._replace(
        at_rate=divide(sum(seconds * rate for seconds, _, rate in both), HOUR),
        above_rate_s=sum(seconds for seconds, _ in above_rate),
        overpaid=divide(sum(seconds * more for seconds, more in above_rate), HOUR),
    )


DAYS = 90  # all that AWS keeps of spot prices
HELD, NEW_PLAN = "held-commitment", "new-plan"


class TypeUsage(NamedTuple):
    """What the clusters ran of one type between two times, and their spot nodes at the end, by zone."""

    first_s: int
    latest_s: int
    zone_hours: Sequence[ZoneUsage] = ()
    running: Mapping[Item, int] = {}


class SpotAdvice(NamedTuple):
    """Rates are after any negotiated discount."""

    item: Item
    weights: Mapping[Item, int]  # of the zones in `spot_nano`
    spot_nano: int | None
    on_demand_nano: int | None
    plan: InstanceRate | None  # the new commitment that spot is set against
    marginal_cost: MarginalCosts
    premium: SpotPremium
    sources: list[InstanceRate]

    @property
    def key(self) -> str:
        return self.item.name if self.item.os == "linux" else f"{self.item.name} ({self.item.os})"

    @property
    def list_plan_nano(self) -> int | None:
        """What an hour takes of the new plan, which is counted before discounts."""
        return self.plan.price.nano if self.plan and self.plan.price else None

    @property
    def benchmark(self) -> str:
        return self.plan.item.purchase if self.plan else ON_DEMAND

    @property
    def _options(self) -> dict[str, int]:
        """On a tie, the earlier is advised: it is the safer."""
        spare = self.marginal_cost.case in (Case.UNUSED, Case.PARTLY_UNUSED)
        options = {
            HELD: self.marginal_cost.nano if spare else None,
            ON_DEMAND: self.on_demand_nano,
            SPOT: self.spot_nano,
            NEW_PLAN: self.plan.nano if self.plan and not self._too_patchy else None,
        }
        return {option: nano for option, nano in options.items() if nano is not None}

    @property
    def advice(self) -> str | None:
        """None while there is nothing to compare."""
        options = self._options
        comparable = (SPOT in options and (self.plan or self.on_demand_nano)) or self.marginal_cost.case == Case.UNUSED
        return min(options, key=options.__getitem__) if comparable else None

    @property
    def percent_cheaper(self) -> int | None:
        """The advised option against spot, or spot against the next best."""
        options, advice = self._options, self.advice
        if not advice or SPOT not in options or (advice == SPOT and self._too_patchy):
            return None
        other = min(nano for option, nano in options.items() if option != SPOT) if advice == SPOT else options[SPOT]
        return divide(100 * (other - options[advice]), other)

    @property
    def break_even_percent(self) -> int | None:
        """The part of its term for which the instance must run, for the plan to beat today's spot price."""
        rate = self.plan.nano if self.plan else None
        return divide(100 * rate, self.spot_nano) if rate and self.spot_nano and rate < self.spot_nano else None

    @property
    def worth(self) -> PlanSize | None:
        """Where the plan's rate is the lower: the instances to buy it for and the monthly saving, by the last week."""
        rate = self.plan.nano if self.plan else None
        if not (self.premium.week and rate and self.spot_nano and rate < self.spot_nano):
            return None
        return worth_committing(self.premium.week, self.spot_nano, rate)

    @property
    def _too_patchy(self) -> bool:
        return self.worth == (0, 0)

    @property
    def sentence(self) -> str:
        name, options, percent = self.item.name, self._options, self.percent_cheaper
        if self.advice is None:
            lacking = "on-demand or plan rate" if self.spot_nano else "spot price"
            return f"No {lacking} is known for {name}, so there is no advice."
        if self.marginal_cost.case == Case.UNUSED:
            return f"Run {name} on-demand, since it is already paid for. {self.marginal_cost.sentence}"
        texts = {
            HELD: "on-demand with what is left of your commitment",
            ON_DEMAND: "on-demand",
            SPOT: "spot",
            NEW_PLAN: f"a {purchase_text(self.benchmark)}",
        }
        if self.advice == SPOT and self._too_patchy:
            return (
                f"Keep {name} on spot. The rate of {texts[NEW_PLAN]} is lower, but it is owed every hour, and in "
                f"the last week the type ran less than the {self.break_even_percent}% of the time that would repay it."
            )
        others = [option for option in options if option != SPOT]
        other = min(others, key=options.__getitem__) if self.advice == SPOT else SPOT
        caution = " Commitment that you hold may be going unused, which would be cheaper still."
        return (
            f"For {name}, {texts[self.advice]} is {percent or 'under 1'}% cheaper than {texts[other]}: "
            f"{rate_text(options[self.advice])} an hour against {rate_text(options[other])}."
        ) + (caution if self.marginal_cost.case == Case.UNKNOWN else "")

    @property
    def plan_sentence(self) -> str:
        if not self.plan:
            return "No such rate is known. Sync the AWS account's commitments, or import one."
        owed = f"A {purchase_text(self.benchmark)} costs {rate_text(self.plan.nano or 0)}, owed every hour of its term."
        if self.break_even_percent is None:
            return owed
        return f"{owed} It beats today's spot price only if the instance runs {self.break_even_percent}% of that time."

    @property
    def premium_sentence(self) -> str:
        at, rate = self.premium, "the plan's rate" if self.plan else "on-demand"
        if not at.spot_s:
            return f"Its instances ran {duration_text(at.on_demand_s)}, none of it on spot." if at.on_demand_s else ""
        parts = [f"Its instances ran {duration_text(at.spot_s)} on spot."]
        if at.unpriced_s:
            parts.append(f"{duration_text(at.unpriced_s)} of that had no spot price, and is left out.")
        if at.spot_cost and at.at_rate:
            parts.append(f"That cost {dollars_text(at.spot_cost)}, against {dollars_text(at.at_rate)} at {rate}.")
        if at.above_rate_s and at.overpaid:
            hours = duration_text(at.above_rate_s)
            parts.append(f"Spot cost more for {hours} of that, by {dollars_text(at.overpaid)}.")
        if self.advice == NEW_PLAN and self.worth:
            parts.append(
                f"At last week's use and today's spot price, a plan for {count(self.worth.instances, 'instance')} "
                f"would save {dollars_text(self.worth.monthly_saving)} a month."
            )
        return " ".join(parts)


def _new_plan(plans: list[InstanceRate], asked: str) -> InstanceRate | None:
    """Unless one is asked for, the cheapest Compute plan, since only those follow a change of family."""
    if asked:
        return next((plan for plan in plans if plan.item.purchase == asked), None)
    return min(plans, key=lambda plan: not plan.item.purchase.startswith(COMPUTE), default=None)


def weigh(
    item: Item, question: InstanceQuestion, rates: InstanceRates, spares: Sequence[Spare], use: TypeUsage
) -> SpotAdvice:
    name, os, at_s = item.name, item.os, question.at_s
    weights = use.running if mean_spot(rates, use.running, at_s) else dict.fromkeys(rates.zones(name, os), 1)
    plans, on_demand = rates.plans(name, os, at_s), net_rate(rates, item, ON_DEMAND, at_s)
    plan = _new_plan(plans, question.plan)
    benchmark = plan.item.purchase if plan else ON_DEMAND
    return SpotAdvice(
        item,
        weights,
        mean_spot(rates, weights, at_s),
        on_demand,
        plan and plan._replace(nano=net_rate(rates, item, benchmark, at_s)),
        marginal_costs(spares, rates, item, on_demand, at_s),
        premium(use.zone_hours, lambda hour_s: net_rate(rates, item, benchmark, hour_s), use.first_s, use.latest_s),
        [*rates.spot(name, os, at_s), rates.on_demand(name, os, at_s), *plans, *rates.held(name, os, at_s)],
    )


def history(weighed: SpotAdvice, question: InstanceQuestion, rates: InstanceRates) -> SpotHistory:
    item, start_s = weighed.item, question.at_s - (question.days or DAYS) * DAY
    shown = span(rates.changes_s(item.name, item.os, SPOT), start_s, question.at_s, question.days is None)
    return spot_history(rates, item, weighed.weights, weighed.benchmark, shown)
