"""How much to commit: what the clusters used in their complete hours, and the plan that would have cost least.

The hours are those that all clusters have, leaving out any cluster with under 30 days of its own.

The prices, discounts and commitments are those in force on the plan's start date. There is no advice if the new plan
has no rate at all, or if a running plan lacks a rate for usage that the new one would cover.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from costboard.advice.purchasing.held_commitments import parse_payer
from costboard.base.clock import DAY, HOUR, HOURS_PER_MONTH, ceil, day_text, floor, now_s, parse_time
from costboard.base.errors import UserError
from costboard.base.money import divide, dollars_text
from costboard.base.warnings import GET_PRICES, GET_RATES, SET_SHARE, CostWarning, WarningCode
from costboard.base.words import count, listing
from costboard.ledger.calc.formats import read_bought
from costboard.ledger.models import Period
from costboard.ledger.payers import Payer
from costboard.reports.coverage import coverage
from costboard.reports.window import Window
from pricing.commitments import entry
from pricing.commitments.agreements import Agreements, in_scope, is_coverable
from pricing.commitments.commitment import COMPUTE, TERM_S, Commitment
from pricing.commitments.engine import AccountItem
from pricing.commitments.sharing import Sharing
from pricing.items import PAYMENTS, TERMS, Item, Source

if TYPE_CHECKING:
    from costboard.advice.purchasing.cheapest_commitment import UsageReplay

LEAST_DAYS = 30
LEAST_HOURS = LEAST_DAYS * DAY // HOUR


class UsageHistory(NamedTuple):
    hours_s: list[int]  # that the histories of all of `clusters` hold in full
    used: dict[
        AccountItem, list[float]
    ]  # of what a commitment could cover: instances, vCPUs or GB in each of those hours
    clusters: list[str]
    too_short: dict[str, int]  # the clusters that are left out, with the hours that they have
    estimated_hours: int = 0  # those of `hours_s` that a gap between snapshots touches


def history(days: int, payer: Payer, accounts: Mapping[int, str] = {}) -> UsageHistory:
    """Up to the latest snapshot. Removed clusters are left out, as a new plan would not cover them.

    Hours with a gap between snapshots count only where the others are too few.
    """
    clusters = list(payer.clusters_with_history().filter(removed=False))
    end_s = floor(max((cluster.latest_s or 0 for cluster in clusters), default=0), HOUR)
    window = Window(end_s - days * DAY, end_s)
    periods = Period.objects.filter(window.rows("hour"), cluster__in=clusters)
    bought: dict[int, dict[int, str]] = defaultdict(dict)
    rows = periods.values_list("cluster_id", "start_s", "from_s", "to_s", "bought")
    for cluster_id, hour_s, from_s, to_s, text in rows:
        if to_s - from_s == HOUR:
            bought[cluster_id][hour_s] = text
    kept = [cluster for cluster in clusters if len(bought[cluster.id]) >= LEAST_HOURS]
    shared = set.intersection(*(set(bought[cluster.id]) for cluster in kept)) if kept else set()
    observed = set(shared)
    for one in coverage(kept, window).watched:
        for from_s, to_s in one.gaps:
            observed.difference_update(range(floor(max(from_s, window.start_s), HOUR), ceil(to_s, HOUR), HOUR))
    hours_s = sorted(observed if len(observed) >= LEAST_HOURS else shared)
    used: dict[AccountItem, list[float]] = defaultdict(lambda: [0.0] * len(hours_s))
    for cluster in kept:
        for index, hour_s in enumerate(hours_s):
            for item, milli_seconds, _ in read_bought(bought[cluster.id][hour_s]):
                used[AccountItem(accounts.get(cluster.id, ""), item)][index] += milli_seconds / (1000 * HOUR)
    return UsageHistory(
        hours_s,
        {key: hours for key, hours in used.items() if is_coverable(key.item) and any(hours)},
        [cluster.name for cluster in kept],
        {cluster.name: len(bought[cluster.id]) for cluster in clusters if cluster not in kept},
        len(hours_s) - len(observed),
    )


DEFAULT_DAYS, MOST_DAYS = 60, 365
PARAMETERS = {
    "term": "1y (default) or 3y",
    "payment": "no-upfront (default), partial-upfront or all-upfront",
    "date": "when the new plan would start (default: now)",
    "days": f"how much history to go by, from {LEAST_DAYS} to {MOST_DAYS} (default: {DEFAULT_DAYS})",
    "discount": "a flat percentage to assume in place of the plan's rates",
    "demo": "true for the demo's clusters, false for your own",
}
FALLS = (10, 25, 50)
ONLY_CLUSTERS = CostWarning(
    WarningCode.ONLY_CLUSTERS,
    "This sees only the clusters. Other EC2, Fargate and Lambda usage in your accounts draws on the same plans.",
    "Compare it with AWS's own recommendation before you buy.",
)
_CURVE_POINTS = 40
_WEEK_HOURS = 168


class CommitmentQuestion(NamedTuple):
    offer: Commitment  # the new plan, of no size yet
    days: int
    payer: Payer


class Point(NamedTuple):
    hourly: int
    monthly_saving: int


@dataclass(frozen=True)
class CommitmentAdvice:
    """Money is in nano-dollars, and a month has 730 hours. Without `hourly`, `verdict` says why there is none."""

    question: CommitmentQuestion
    history: UsageHistory
    held: list[Commitment]
    verdict: str = ""
    warnings: list[CostWarning] = field(default_factory=list)
    hourly: int | None = None
    monthly_cost: int | None = None  # of the usage that a plan could cover, without the new one
    monthly_saving: int | None = None
    risks: dict[int, int] = field(default_factory=dict)  # the monthly saving, by the percentage that usage falls
    break_even_percent: float | None = None
    curve: list[Point] = field(default_factory=list)

    @property
    def owed(self) -> int | None:
        """Over the whole term."""
        return self.hourly and self.hourly * TERM_S[self.question.offer.term] // HOUR


def parse_question(fields: entry.Fields) -> CommitmentQuestion:
    given = entry.known(fields, PARAMETERS)
    term = entry.one_of(given["term"] or TERMS[0], "term", TERMS)
    payment = entry.one_of(given["payment"] or PAYMENTS[0], "payment", PAYMENTS)
    at_s = parse_time(given["date"], "date") if given["date"] else now_s()
    if at_s < now_s() and floor(at_s, DAY) == floor(now_s(), DAY):
        at_s = now_s()  # or a plan that was bought this morning would not count
    if (days := given["days"] or str(DEFAULT_DAYS)) not in map(str, range(LEAST_DAYS, MOST_DAYS + 1)):
        raise UserError(f"Advice goes by {LEAST_DAYS} to {MOST_DAYS} whole days of history.", "days")
    flat = entry.discount_ppm(given["discount"]) if given["discount"] else None
    offer = Commitment(COMPUTE, term, payment, at_s, at_s + TERM_S[term], 0, flat_discount_ppm=flat)
    return CommitmentQuestion(offer, int(days), parse_payer(given["demo"]))


def _names(items: Iterable[Item]) -> str:
    return listing(sorted({f"{i.name}{'' if i.os == 'linux' else f' ({i.os})'} in {i.region}" for i in items}))


def _too_short(past: UsageHistory) -> str:
    hours = len(past.hours_s) if past.clusters else max(past.too_short.values(), default=0)
    in_common = " in common" if len(past.clusters) > 1 else ""
    return (
        f"There is no advice yet. It needs {LEAST_DAYS} days of history ({LEAST_HOURS} complete hours), "
        f"and the clusters have {count(hours, 'such hour')}{in_common}."
    )


def _history_warnings(past: UsageHistory, rates: Mapping[Item, int]) -> Iterator[CostWarning]:
    if past.estimated_hours:
        yield CostWarning(
            WarningCode.ESTIMATED_HISTORY,
            f"This advice is an estimate: {past.estimated_hours:,} of its {len(past.hours_s):,} hours fall in gaps "
            "between snapshots. Dips in usage within a gap, such as at night, were not seen, so the right plan may "
            "be smaller.",
            "Buy less, or watch the clusters live first.",
        )
    if past.too_short:
        message = f"Left out, with under {LEAST_DAYS} days of history: {listing(past.too_short)}."
        yield CostWarning(WarningCode.SHORT_HISTORY, message)
    if unpriced := {item for _, item in past.used} - rates.keys():
        message = f"Left out, because no on-demand price is known: {_names(unpriced)}."
        yield CostWarning(WarningCode.NO_PRICE, message, GET_PRICES)
    if past.hours_s[-1] < now_s() - 7 * DAY:
        message = f"The history ends on {day_text(past.hours_s[-1])}. Usage may have changed since."
        yield CostWarning(WarningCode.OLD_HISTORY, message)
    priced = [(hours, rates[item]) for (_, item), hours in past.used.items() if item in rates]
    lately, overall = (sum(fmean(hours[-n:]) * rate for hours, rate in priced) for n in (_WEEK_HOURS, 0))
    if lately < 0.9 * overall:
        message = f"Usage in the last week was {1 - lately / overall:.0%} below this history's average."
        yield CostWarning(WarningCode.FALLING_USAGE, message, "If that lasts, buy less.")


def _plan_warnings(
    offer: Commitment, agreed: Agreements, replay: "UsageReplay", rates: Mapping[Item, int]
) -> Iterator[CostWarning]:
    if unrated := [item for item, rate in rates.items() if not agreed.claim(offer, item, rate)]:
        message = f"No {offer.purchase} rate is known for {_names(unrated)}, so that usage stays on-demand."
        yield CostWarning(WarningCode.NO_PLAN_RATE, message, GET_RATES)
    for held in replay.held:
        if held.share(offer.start_s) is None:
            message = f"All of the {held.title} is assumed to be available to the clusters."
            yield CostWarning(WarningCode.ASSUMED_SHARE, message, SET_SHARE)
    for other in agreed.commitments:
        if offer.start_s < other.start_s < offer.end_s:
            text = f"Not counted, as it starts later, on {day_text(other.start_s)}: {other.title}."
            yield CostWarning(WarningCode.CHANGING_TERMS, text, "Ask for that date too.")
    if offer.flat_discount_ppm:
        message = "This rests on the flat discount that you gave. Real rates differ by instance type."
        yield CostWarning(WarningCode.FLAT_DISCOUNT, message)
    if any((price := agreed.book.price(item, offer.start_s)) and price.source == Source.STARTER for item in rates):
        message = "Some on-demand prices are from the starter list, and may be out of date."
        yield CostWarning(WarningCode.STARTER_PRICE, message, GET_PRICES)


def _obstacle(offer: Commitment, sharing: Sharing, replay: "UsageReplay") -> str:
    if not (offered := replay.claims[-1]):
        return (
            f"There is no advice, because no `{offer.purchase}` rate is known for what the clusters run. "
            "Sync the AWS account's commitments, import the rates, or give a flat discount to assume."
        )
    for held, claims in zip(replay.held, replay.claims, strict=False):
        reached = (key for key in offered if sharing.reaches(held.account, key.account, offer.start_s))
        if unrated := [key.item for key in reached if in_scope(held, key.item) and key not in claims]:
            return (
                f"There is no advice, because the {held.title} has no rate for {_names(unrated)}, and may cover "
                "that usage already. Sync or import its rates, or give it a flat discount."
            )
    return ""


def _answered(advice: CommitmentAdvice, replay: "UsageReplay") -> CommitmentAdvice:
    def monthly(nano: int) -> int:
        return divide(nano * HOURS_PER_MONTH, replay.hours)

    hourly, before, step = replay.best(), replay.cost(0), replay.step
    widest = 2 * hourly or replay.ceiling // 2
    amounts = sorted({hourly, *(widest * n // _CURVE_POINTS // step * step for n in range(_CURVE_POINTS + 1)), step})
    curve = [Point(amount, monthly(before - replay.cost(amount))) for amount in amounts]
    advice = replace(advice, hourly=hourly, monthly_cost=monthly(before), monthly_saving=0, curve=curve)
    if not hourly:
        return replace(advice, verdict="Commit no more: on this history, no further plan would have lowered the cost.")
    saving, offer = dict(curve)[hourly], advice.question.offer
    roughly = "an estimated " if advice.history.estimated_hours else ""
    return replace(
        advice,
        verdict=(
            f"Commit {dollars_text(hourly)} an hour{' more' if advice.held else ''}: a {offer.term[0]}-year, "
            f"{offer.payment} Compute Savings Plan of that size would have saved "
            f"{roughly}{dollars_text(saving)} a month."
            + (
                offer.account
                and f" Buy it in account {offer.account}. It serves only the accounts that share with that."
            )
        ),
        monthly_saving=saving,
        risks={fall: monthly(replay.saving(hourly, fall)) for fall in FALLS},
        break_even_percent=replay.break_even(hourly),
    )


def _buyer(replays: Mapping[str, "UsageReplay"]) -> str:
    """The account in which a plan saves most."""
    rated = [account for account, replay in replays.items() if replay.claims[-1]] or list(replays)
    return max(rated, key=lambda one: replays[one].saving(replays[one].best())) if len(rated) > 1 else rated[0]


def _candidates(sharing: Sharing, accounts: set[str], at_s: int) -> list[str]:
    """One account of each group that shares. Where all do, it does not matter which buys, and none is named."""
    groups = {frozenset(a for a in accounts if sharing.reaches(one, a, at_s)): one for one in sorted(accounts - {""})}
    return list(groups.values()) if len(groups) > 1 else [""]


def advise(question: CommitmentQuestion) -> CommitmentAdvice:
    from costboard.advice.purchasing.cheapest_commitment import UsageReplay  # numpy is slow to load

    offer, agreed = question.offer, question.payer.learned_agreements()
    sharing = question.payer.account_sharing(agreed.commitments, buying=True)
    agreed = Agreements(agreed.book, agreed.commitments, agreed.discounts, sharing)
    past = history(question.days, question.payer, sharing.accounts)
    advice = CommitmentAdvice(question, past, agreed.running(offer.start_s, offer.start_s + 1))
    if any(not one.id for one in advice.held):
        message = "The commitment that is held is what the bill shows the clusters to have used in its latest days."
        advice.warnings.append(CostWarning(WarningCode.BILL_NOTE, message))
    if len(past.hours_s) < LEAST_HOURS:
        return replace(advice, verdict=_too_short(past))
    rates = {item: price.nano for _, item in past.used if (price := agreed.book.price(item, offer.start_s))}
    advice.warnings.extend(_history_warnings(past, rates))
    if not rates:
        return replace(advice, verdict="There is no advice: the clusters ran nothing priced that a plan could cover.")
    used = {key: hours for key, hours in past.used.items() if key.item in rates}
    candidates = _candidates(sharing, {key.account for key in used}, offer.start_s)
    replays = {account: UsageReplay(agreed, offer._replace(account=account), used, rates) for account in candidates}
    offer = offer._replace(account=_buyer(replays))
    advice, replay = replace(advice, question=question._replace(offer=offer)), replays[offer.account]
    if obstacle := _obstacle(offer, sharing, replay):
        return replace(advice, verdict=obstacle)
    advice.warnings.extend(_plan_warnings(offer, agreed, replay, rates))
    if question.payer.demo:
        message = "These figures are from demo data, and its plan rates are made up."
        advice.warnings.append(CostWarning(WarningCode.DEMO_DATA, message))
    return _answered(advice, replay)
