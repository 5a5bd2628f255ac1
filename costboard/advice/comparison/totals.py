"""Adding up days, choosing the best split, and buying each scenario under a new Compute Savings Plan.

The plan covers what the commitments that are held leave of this cluster's usage, and no node is then on spot. Its
hourly amount is after any negotiated discount.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from costboard.advice.comparison.result import (
    EC2,
    FARGATE,
    NOISE,
    REPACKED,
    SPLIT,
    WORTH_A_SPLIT,
    CostWithOverhead,
    Exposed,
    HeldCommitment,
    Moves,
    PartKey,
    PodCosts,
    Replay,
    Side,
    WorkloadPart,
    bundle_id,
    plus,
)
from costboard.advice.comparison.verdict import is_blind
from costboard.base.clock import HOUR
from costboard.base.money import apportion, divide
from pricing.commitments.engine import Tier, apply

Teams = Mapping[PartKey, str | None]


def bundles(keys: Iterable[PartKey], teams: Teams) -> dict[tuple[str, object], list[PartKey]]:
    """The parts of each workload, and of each team."""
    found: dict[tuple[str, object], list[PartKey]] = defaultdict(list)
    for key in keys:
        workload_id, _ = key
        found["workload", workload_id].append(key)
        found["team", teams[key]].append(key)
    return found


def sum_sides(sides: Sequence[Side]) -> Side:
    """In order of time. The last day may have only just begun, so the nodes shown are the busier of the last two's."""
    return Side(
        sum(side.fargate for side in sides),
        sum(side.nodes for side in sides),
        all(side.known for side in sides),
        sum(side.unshared for side in sides),
        {hour_s: nano for side in sides for hour_s, nano in side.hourly.items()},
        max(reversed(sides[-2:]), key=lambda side: max(side.hourly.values(), default=0)).types,
        reduce(plus, (side.listed for side in sides)),
        sum(side.stranded for side in sides),
        sum(side.elsewhere for side in sides),
        {hour_s: tiers for side in sides for hour_s, tiers in side.exposed.items()},
    )


def _later(before: WorkloadPart | None, part: WorkloadPart) -> WorkloadPart:
    if before is None:
        return part
    varied = before.varied or part.varied or before.sizing.size != part.sizing.size
    return part._replace(amounts=plus(before.amounts, part.amounts), varied=varied)


def sum_days(replayed: Iterable[Replay], teams: Teams) -> Replay:
    """Each day's workloads are let go once they are added, since a large cluster's would not fit in memory."""
    parts: dict[PartKey, WorkloadPart] = {}
    moves: dict[object, Moves] = defaultdict(Moves)
    days = []
    for day in replayed:
        for part in day.parts:
            parts[part.key] = _later(parts.get(part.key), part)
        for whose, keys in bundles((part.key for part in day.parts), teams).items():
            moves[whose] = plus(moves[whose], day.moves[bundle_id(keys)])
        days.append(replace(day, parts=[], moves={}))
    # Notes name workloads, which differ from day to day. The latest day's wording of each stands.
    notes: dict[str, list[str]] = {}
    for day in days:
        notes |= {said: list(same) for said, same in groupby(sorted(day.notes), lambda n: n.partition(": ")[0])}
    held: dict[int, HeldCommitment] = {}
    for day in days:
        held |= {i: h._replace(unused=h.unused + held[i].unused) if i in held else h for i, h in day.held.items()}
    return Replay(
        days[0].start_s,
        days[-1].end_s,
        {name: sum_sides([day.sides[name] for day in days]) for name in days[0].sides},
        list(parts.values()),
        sorted({workload_id for day in days for workload_id in day.daemonsets}),
        {bundle_id(keys): moves[whose] for whose, keys in bundles(parts, teams).items()},
        sum(day.root_disks for day in days),
        sum(day.control_plane for day in days),
        sum(day.spot_discount for day in days),
        list(dict.fromkeys(why for day in days for why in day.unknowns)),
        [note for same in notes.values() for note in same],
        run_rate=days[0].run_rate,
        typical=days[0].typical,
        held=held,
        discounted=any(day.discounted for day in days),
        learned=any(day.learned for day in days),
        assets=sum(day.assets for day in days),
        unrated=sorted({name for day in days for name in day.unrated}),
        fixed_groups=sorted({group for day in days for group in day.fixed_groups}),
        fixed_workloads=sorted({workload_id for day in days for workload_id in day.fixed_workloads}),
    )


def _by_workload(parts: Iterable[WorkloadPart]) -> dict[int, PodCosts]:
    found: dict[int, PodCosts] = defaultdict(PodCosts)
    for part in parts:
        found[part.workload_id] = plus(found[part.workload_id], part.amounts)
    return found


def _is_there(amounts: PodCosts) -> bool:
    return 2 * amounts.fargate_seconds > amounts.seconds


def cheaper_on_fargate(parts: Iterable[WorkloadPart]) -> set[int]:
    """The workloads that a split should try there. One whose figures cannot be trusted stays where it is."""
    return {
        workload_id
        for workload_id, a in _by_workload(parts).items()
        if (_is_there(a) if is_blind(a) or a.fargate is None or a.ec2 is None else a.fargate < a.ec2.total)
    }


def differ_little(parts: Iterable[WorkloadPart], workload_ids: Iterable[int]) -> bool:
    """Whether it matters little, by their shares, which platform these workloads are on."""
    shares = {i: (a.fargate, a.ec2.total) for i, a in _by_workload(parts).items() if a.fargate is not None and a.ec2}
    if None in (costs := [shares.get(i) for i in workload_ids]):
        return False
    at_stake = sum(abs(fargate - ec2) for fargate, ec2 in filter(None, costs))
    return at_stake * 100 < sum(map(min, shares.values())) * WORTH_A_SPLIT


def choose_split(window: Replay) -> None:
    """Shares of nodes only suggest a split, so the replayed cost decides. On a tie the simpler scenario wins."""
    sides = {name: window.sides[name] for name in (REPACKED, EC2, FARGATE, SPLIT)}
    costs = {name: one.bill for name, one in sides.items() if one.bill is not None}
    if not {EC2, FARGATE} <= costs.keys():
        window.sides[SPLIT] = Side(known=False)
        return
    window.best = next(name for name, cost in costs.items() if cost <= min(costs.values()) + NOISE)
    window.sides[SPLIT] = sides[window.best]
    workloads = _by_workload(window.parts)
    window.on_fargate = sorted(
        {
            REPACKED: [i for i, amounts in workloads.items() if _is_there(amounts)],
            EC2: [],
            FARGATE: [i for i, amounts in workloads.items() if amounts.fargate],
            SPLIT: window.tried,
        }[window.best]
    )


def cheapest_commitment(exposed: Mapping[int, Sequence[Exposed]], seconds: Mapping[int, int]) -> int:
    """The hourly amount that costs least. One more dollar is worth it while it saves more than it is owed."""
    steps: list[tuple[int, Fraction]] = []  # above this amount, a dollar saves so much less
    for hour_s, tiers in exposed.items():
        drawn, worths = 0, [Fraction(tier.on_demand * seconds[hour_s], tier.planned) for tier in tiers]
        for tier, worth, following in zip(tiers, worths, [*worths[1:], Fraction()], strict=False):
            drawn += tier.planned
            steps.append((divide(drawn * HOUR, seconds[hour_s]), worth - following))
    saves, owed = 0, sum(seconds.values()) * 10**9
    for amount, drop in sorted(steps, reverse=True):
        if (saves := saves + round(drop * 10**9)) > owed:
            return amount
    return 0


def _spending(exposed: Mapping[int, Sequence[Exposed]], owed: Mapping[int, int]) -> Iterator[tuple[int, Exposed, int]]:
    """What the plan spends on each of an hour's usages, which are in the order in which it covers them."""
    needed = np.zeros((max(map(len, exposed.values()), default=0), len(owed)))
    for column, hour_s in enumerate(owed):
        for place, usage in enumerate(exposed.get(hour_s, ())):
            needed[place, column] = usage.planned
    tiers = [Tier(0, {place: 1}) for place in range(len(needed))]
    for coverage in apply(dict(enumerate(needed)), [np.array(list(owed.values()), float)], tiers).covered:
        for hour_s, spent in zip(owed, coverage.cost.tolist(), strict=True):
            if spent:
                yield hour_s, exposed[hour_s][coverage.item], round(spent)


def committed(side: Side, start_s: int, end_s: int) -> Side:
    """The plan is sized for this side alone, and its unused hours are shared as its used ones are."""
    seconds = {hour_s: min(end_s, hour_s + HOUR) - max(start_s, hour_s) for hour_s in side.hourly}
    amount = cheapest_commitment(side.exposed, seconds)
    drawn: Counter[bool] = Counter()  # these two by whether it is Fargate
    covered: Counter[bool] = Counter()
    owed = {hour_s: divide(amount * held_s, HOUR) for hour_s, held_s in seconds.items()}
    hourly = {hour_s: nano + owed[hour_s] for hour_s, nano in side.hourly.items()}
    for hour_s, usage, spent in _spending(side.exposed, owed):
        spared = divide(usage.on_demand * spent, usage.planned)
        drawn[usage.fargate] += spent
        covered[usage.fargate] += spared
        hourly[hour_s] -= spared
    fargate, nodes = apportion(sum(owed.values()), [drawn[True], drawn[False]])
    nodes += side.nodes - covered[False]
    return replace(
        side,
        fargate=side.fargate - covered[True] + fargate,
        nodes=nodes,
        unshared=divide(side.unshared * nodes, max(1, side.nodes)),
        hourly=hourly,
        exposed={},
        new_commitment=amount,
        new_unused=sum(owed.values()) - drawn.total(),
    )


def shared(parts: Sequence[WorkloadPart], fargate: tuple[Side, Side], ec2: tuple[Side, Side]) -> list[WorkloadPart]:
    """Each side is given before and after its plan. Workloads share the plan's saving by their cost."""
    (fargate_before, fargate_after), (ec2_before, ec2_after) = fargate, ec2

    def on_fargate(nano: int | None) -> int | None:
        return nano and divide(nano * fargate_after.fargate, max(1, fargate_before.fargate))

    def on_ec2(share: CostWithOverhead | None) -> CostWithOverhead | None:
        return share and CostWithOverhead(*(divide(nano * ec2_after.nodes, max(1, ec2_before.nodes)) for nano in share))

    def repriced(part: WorkloadPart) -> WorkloadPart:
        a = part.amounts
        a = a._replace(fargate=on_fargate(a.fargate), rounding=on_fargate(a.rounding))
        return part._replace(amounts=a._replace(ec2=on_ec2(a.ec2), ec2_only=on_ec2(a.ec2_only)))

    return list(map(repriced, parts))
