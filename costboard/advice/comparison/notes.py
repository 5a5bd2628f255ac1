"""What the reader of a comparison must be told: why its figures may be off, and what was assumed."""

from collections.abc import Callable, Iterator, Sequence

from costboard.advice.comparison import inputs
from costboard.advice.comparison.parameters import ComparisonQuestion, PurchaseTerms
from costboard.advice.comparison.result import NOISE, WORTH_A_SPLIT, HeldCommitment, Replay, WorkloadPart
from costboard.advice.comparison.scenarios import Scenarios
from costboard.advice.comparison.verdict import is_blind
from costboard.advice.purchase_options import CURRENT
from costboard.base.clock import DAY, duration_text
from costboard.base.money import dollars_text
from costboard.base.warnings import GET_RATES, GET_SPOT, CostWarning, WarningCode
from costboard.base.words import count, listing
from pricing.items import ON_DEMAND, SPOT

_MOST_UNKNOWNS = 5


def terms_text(replay: Replay, terms: PurchaseTerms) -> str:
    bought = {CURRENT: "", ON_DEMAND: ", planned on-demand", SPOT: ", with planned nodes on spot"}
    how = bought.get(terms.purchase, f", planned under a new {terms.new_plan}")
    if replay.learned:
        return f"Prices in USD with the rates and discounts of your AWS bill{how}."
    return f"{terms.basis.title()} prices in USD{how}."


def warnings(
    replay: Replay, terms: PurchaseTerms, parts: Sequence[WorkloadPart], in_detail: bool
) -> Iterator[CostWarning]:
    """`parts` are those that the reader may see. Without detail, nothing else is named."""
    if in_detail:
        for why in replay.unknowns[:_MOST_UNKNOWNS]:
            yield CostWarning(WarningCode.UNKNOWN_COST, why) if isinstance(why, str) else why
        if (more := len(replay.unknowns) - _MOST_UNKNOWNS) > 0:
            message = f"Costs are unknown for {count(more, 'more reason')} of this kind."
            yield CostWarning(WarningCode.UNKNOWN_COST, message)
    elif any(None in (part.amounts.ec2, part.amounts.ec2_only, part.amounts.fargate) for part in parts):
        message = "Some costs are unknown, because a rate is missing or a pod fits no allowed instance type."
        yield CostWarning(WarningCode.UNKNOWN_COST, message)
    if replay.fixed_groups and in_detail:
        yield CostWarning(
            WarningCode.LEFT_OUT,
            f"The figures leave out {listing(replay.fixed_groups)} and their pods, since neither Fargate nor the "
            "region's nodes can take their place.",
        )
    if replay.unrated:
        what = listing(replay.unrated) if in_detail else "some of what is planned"
        lack = f"is known for {what}, so plans pay on-demand prices for that, which overstates them."
        if terms.purchase == SPOT:
            yield CostWarning(WarningCode.NO_SPOT_PRICE, f"No spot price {lack}", GET_SPOT)
        else:
            yield CostWarning(WarningCode.NO_PLAN_RATE, f"No Savings Plan rate {lack}", GET_RATES)
    if blind := {part.key[0] for part in parts if is_blind(part.amounts)}:
        names = listing(sorted(f"{n.namespace}/{n.name}" for n in inputs.names_of(blind).values()))
        yield CostWarning(
            WarningCode.MISSING_REQUESTS,
            f"Some pods lack a CPU or memory request and have no measured usage, so every plan is cheaper than it "
            f"would really be: {names}.",
            "Set their requests, or install metrics-server.",
        )
    if replay.run_rate:
        yield CostWarning(
            WarningCode.SHORT_HISTORY,
            "There is less than an hour of history, so these are run rates: the latest snapshot held for a "
            "month. A job counts as running all the time or not at all, and nothing scales.",
        )
    elif (seconds := replay.end_s - replay.start_s) < DAY:
        message = f"Only {duration_text(seconds)} could be replayed, so daily peaks and nightly jobs may be missed."
        yield CostWarning(WarningCode.SHORT_HISTORY, message)


def on_terms(replay: Replay, terms: PurchaseTerms) -> Iterator[str]:
    """These name no amount, so anyone may read them."""
    if terms.basis == "list":
        yield "Every side is at list prices, without the commitments and negotiated discounts that are held."
    elif replay.learned:
        yield (
            "Every side is at the rates of the AWS bill's latest days, with any discount and commitment that it shows "
            "and you have not given. Reports on the effective basis leave those out, so compare with the billed basis."
        )
    elif replay.discounted:
        yield "Every side is at effective prices."
    else:
        yield "No commitment or negotiated discount was in force, so effective prices are list prices."
    if replay.discounted:
        yield (
            "Commitments are applied again to each scenario, hour by hour and beside the other clusters. They never "
            "cover spot, and what a scenario leaves unused is still owed."
        )
    if terms.purchase == SPOT:
        yield (
            "Every planned node is on spot, at its type's mean price over the zones. Fargate on EKS has no spot. "
            "Interruptions are not priced, and not every workload can bear them."
        )
    if terms.new_plan:
        yield (
            "Each scenario buys the new plan that costs it least over this window, with no spot. A plan is owed in "
            "every hour of its term even if usage falls, so see the advice on how much to commit before buying one."
        )
    if terms.purchase != CURRENT:
        yield "Better nodes and moving pods are worked out with nodes bought as they are today."


def _held(one: HeldCommitment, monthly: Callable[[int], int]) -> str:
    if one.unused <= NOISE:
        state = "was used up, so what a scenario adds costs the on-demand rate"
    elif one.share_known:
        unused = dollars_text(monthly(one.unused))
        state = f"had {unused} a month unused, so that much more use adds nothing to the bill"
    else:
        state = "may be used outside the clusters, so more use of it is charged at its rate, and never as free"
    reach = "" if one.covers_fargate else " It covers neither Fargate nor other instance families."
    return f"The commitment “{one.title}” {state}.{reach}"


def on_cluster(
    replay: Replay, question: ComparisonQuestion, scenarios: Scenarios, monthly: Callable[[int], int]
) -> Iterator[str]:
    yield from (_held(one, monthly) for one in replay.held.values())
    if any(one.unused > NOISE for one in replay.held.values()):
        yield "Commitment that is unused today is owed in every scenario, and is left out."
    for scenario in (scenario for scenario in scenarios.all if scenario.side.new_commitment and scenario.side.known):
        hourly, unused = dollars_text(scenario.side.new_commitment), dollars_text(monthly(scenario.side.new_unused))
        title = scenario.title
        yield f"“{title}” commits to {hourly} an hour, and includes {unused} a month of that which goes unused."
    amounts = replay.root_disks, replay.assets, replay.control_plane, replay.spot_discount
    disks, assets, fee, spot = (dollars_text(monthly(nano)) for nano in amounts)
    if replay.root_disks:
        yield (
            f"Today's cost includes {disks} a month for the root disks of nodes that do not tell their size, "
            "which reports leave out. They are taken to be as large as those of planned nodes."
        )
    if replay.assets:
        yield f"Volumes and load balancers, at {assets} a month, are the same in every scenario and are left out."
    if replay.control_plane:
        yield f"The control plane, at {fee} a month, is the same in every scenario and is left out."
    if replay.spot_discount > 0 and question.terms.purchase == CURRENT:
        yield (
            f"Pods that run on spot are planned on spot, at the discount that today's spot nodes got: {spot} a "
            "month. Fargate on EKS has no spot, so moving there gives that up."
        )
    if not any(question.choices.sidecar) and replay.daemonsets:
        yield "No sidecar is added on Fargate in place of DaemonSet agents. The options can add one."
    if replay.overtaken:
        workloads = count(len(replay.overtaken), "workload")
        yield (
            f"The split that was tried is kept from an earlier comparison. Moving the {workloads} that would now cost "
            f"less on the other platform would save under {WORTH_A_SPLIT}%."
        )
    yield from replay.notes
