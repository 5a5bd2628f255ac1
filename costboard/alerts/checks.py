"""The worker's job: look for everything that deserves an alert. All but anomalies are checked here."""

from collections.abc import Iterator
from itertools import pairwise

from django.conf import settings
from django.urls import reverse

from clusters.models import Access, Cluster
from costboard.advice.instances.answers import Compared, compare
from costboard.advice.instances.request import InstanceQuestion
from costboard.advice.purchasing.rates import price_warnings, purchase_text
from costboard.advice.purchasing.spot_vs_commitment import NEW_PLAN, SpotAdvice
from costboard.alerts import anomalies, episodes
from costboard.alerts.episodes import AlertCondition, record
from costboard.alerts.models import Alert, Topic
from costboard.base.clock import DAY, HOUR, MINUTE, day_text, minute_text, now_s
from costboard.base.money import dollars_text, rate_text
from costboard.base.warnings import Audience, sentences
from costboard.base.words import listing
from costboard.budgets.entry import HIGHEST_PERCENT
from costboard.budgets.status import BudgetState, BudgetStatus, budget_statuses
from costboard.jobs.models import Job, JobKind
from costboard.ledger.payers import PAYERS, Payer
from costboard.reports.coverage import coverage
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.status import health
from costboard.teams.access import OPERATOR
from pricing.items import ON_DEMAND

_LOOK_BACK_DAYS = 14
_ABOVE_FOR_S = DAY
_ABOVE_BY_PERCENT = 2
_CHEAPER_FOR_S = 7 * DAY  # before it can be news again
_ALERT_AHEAD_S = 30 * DAY


def _above_the_rate(compared: Compared, one: SpotAdvice) -> Iterator[AlertCondition]:
    question, spot, rate = compared.question, one.spot_nano, one.plan.nano if one.plan else None
    if not (
        spot and rate and spot > rate and one.premium.spot_cost and (above := compared.history(one).mean.above_rate)
    ):
        return
    since_s, _ = above[-1]
    clearly = question.at_s - since_s >= _ABOVE_FOR_S and 100 * spot >= (100 + _ABOVE_BY_PERCENT) * rate
    rates = f"Spot costs {rate_text(spot)} an hour, against {rate_text(rate)} under a {purchase_text(one.benchmark)}."
    warnings = price_warnings((used for used in one.sources if used.item.purchase != ON_DEMAND), question.at_s)
    asked = {"region": question.region, "instance_types": one.item.name, "os": one.item.os}
    yield AlertCondition(
        Topic.SPOT,
        (question.region, one.key),
        since_s,
        question.at_s + _CHEAPER_FOR_S,
        f"Spot {one.key} in {question.region} costs more than the commitment rate" if clearly else "",
        [
            *([] if one.advice == NEW_PLAN else [rates]),  # that advice gives them itself
            one.sentence,
            f"In the last {_LOOK_BACK_DAYS} days, spot cost {dollars_text(one.premium.overpaid or 0)} above that rate.",
            *sentences(warnings, Audience.MEMBER),
        ],
        reverse("spot", query=asked | Payer.of(question).parameters),
        payer=Payer.of(question),
    )


def expensive_spot(at_s: int) -> Iterator[AlertCondition]:
    """For the types that ran on spot lately, against the plan that the page on spot sets them against."""
    reporting = Cluster.objects.filter(removed=False, latest_s__gt=at_s - 2 * DAY).exclude(region="")
    for region, demo in sorted(set(reporting.values_list("region", "demo"))):
        compared = compare(InstanceQuestion(region, at_s, demo=demo, days=_LOOK_BACK_DAYS))
        for one in compared.types:
            yield from _above_the_rate(compared, one)


def ending_commitments(at_s: int) -> Iterator[AlertCondition]:
    for payer in PAYERS:
        held = payer.commitments()
        for one in held:
            if not max(one.start_s, one.end_s - _ALERT_AHEAD_S) <= at_s < one.end_s:
                continue
            queued = [f"{c.title} ({day_text(c.start_s)})" for c in held if at_s < c.start_s <= one.end_s + DAY]
            yield AlertCondition(
                Topic.COMMITMENT,
                (one.aws_id or one.id,),
                one.end_s - _ALERT_AHEAD_S,
                one.end_s,
                f"A commitment ends on {day_text(one.end_s)}: {one.title}",
                [
                    f"It commits {dollars_text(one.hourly_nano)} an hour until {minute_text(one.end_s)}. After that, "
                    "what it covers is charged at on-demand prices, unless another commitment has room.",
                    f"Queued to start by then: {listing(queued)}." if queued else "Nothing is queued to follow it.",
                ],
                reverse("commitments", query=payer.parameters),
                payer=payer,
            )


def _finding(one: BudgetStatus, topic: Topic, percent: int, title: str) -> AlertCondition:
    """A new amount starts afresh, and new thresholds do not."""
    budget, month = one.budget, one.forecast.month
    about = budget.team, budget.report_id, budget.monthly_nano
    return AlertCondition(
        topic,
        (*about, percent),
        month.start_s,
        month.end_s,
        f"{budget.title} {title}",
        [one.sentence, *sentences(one.warnings, Audience.MEMBER)],
        budget.path,
        budget.team,
        budget.report_id,
        one.payer,
        worse=[(*about, higher) for higher in range(percent + 1, HIGHEST_PERCENT + 1)],
    )


def _of_budget(one: BudgetStatus) -> Iterator[AlertCondition]:
    monthly, ahead = one.budget.monthly_nano, one.forecast
    of_budget = f"its {one.month_name} budget of {dollars_text(monthly)}"
    # Only the highest counts, so a month that is loaded late raises one alert.
    if percent := max((p for p in one.budget.thresholds if 100 * (ahead.spent or 0) > p * monthly), default=0):
        part = "" if percent == 100 else f"{percent}% of "
        yield _finding(one, Topic.BUDGET, percent, f"has passed {part}{of_budget}")
    # A rough forecast counts only if even its low end is over.
    if one.state == BudgetState.HEADING_OVER and (not ahead.uncertainties or (ahead.low or 0) > monthly):
        yield _finding(one, Topic.FORECAST, 100, f"is forecast to pass {of_budget}")


def passed_budgets(at_s: int) -> Iterator[AlertCondition]:
    for one in budget_statuses(OPERATOR, at_s):
        month = one.forecast.month
        if (found := list(_of_budget(one))) and not unbuilt_hours(coverage(one.query.clusters(), month), month):
            yield from found


_LEAST_S = 30 * MINUTE
_MISSED = 3  # snapshots
_REGULAR = 6  # uploads, each within about a day of the last, show that more are to come
_STEADY_FOR_S = 6 * HOUR  # before it can be news again


def _overdue_s(cluster: Cluster) -> int:
    return cluster.history.latest_s + max(_LEAST_S, _MISSED * settings.SNAPSHOT_EVERY_S)


def _why_live(cluster: Cluster, failed: Job | None) -> str:
    """Only a failed attempt counts, or a server that had been off would blame every cluster as it starts."""
    is_overdue = failed and (failed.finished_s or 0) >= _overdue_s(cluster)
    return f"The latest attempt failed: {failed.error}" if failed and is_overdue else ""


def _why_collected(cluster: Cluster) -> str:
    """Only once the check before has found it overdue too: after the server's own outage, its backlog is on its way."""
    if not Job.objects.filter(kind=JobKind.ALERTS, finished_s__gte=_overdue_s(cluster)).exists():
        return ""
    failure = health(cluster).failure
    return f"Its collector failed: {failure.error}" if failure else "Its collector has not called. Check that it runs."


def _why_uploaded(cluster: Cluster, at_s: int) -> str:
    first_s, latest_s = cluster.history
    times_s = list(cluster.snapshots.filter(error="").order_by("-at_s").values_list("at_s", flat=True)[:_REGULAR])
    if len(times_s) < _REGULAR or latest_s - first_s < DAY:
        return ""
    every_s = max(later_s - earlier_s for later_s, earlier_s in pairwise(times_s))
    overdue_s = at_s - latest_s - max(_LEAST_S, _MISSED * every_s)
    # Files that were long overdue when first seen are an archive that someone has loaded.
    return "Its files used to come regularly." if every_s <= DAY + HOUR and 0 <= overdue_s < DAY else ""


def silent_clusters(at_s: int) -> Iterator[AlertCondition]:
    failed = {job.key: job for job in Job.objects.filter(kind=JobKind.SNAPSHOT).exclude(error="")}
    for cluster in Cluster.objects.real().filter(removed=False, latest_s__lte=at_s - _LEAST_S):
        latest_s = cluster.history.latest_s
        if cluster.access == Access.FILES:
            why = _why_uploaded(cluster, at_s)
        else:
            why = _why_collected(cluster) if cluster.is_collected else _why_live(cluster, failed.get(str(cluster.id)))
        if why:
            yield AlertCondition(
                Topic.SILENCE,
                (cluster.id,),
                latest_s,
                at_s + _STEADY_FOR_S,
                f"Cluster {cluster.name} has stopped reporting",
                [f"Nothing is counted after its latest snapshot, of {minute_text(latest_s)}, so costs look low.", why],
                reverse("status"),
            )


EVERY_S = 10 * MINUTE
_KEPT_S = 400 * DAY
CHECKS = (
    silent_clusters,
    passed_budgets,
    anomalies.findings,
    expensive_spot,
    ending_commitments,
)


def run() -> None:
    """A check that fails holds up no other. Its error is raised at the end."""
    at_s, failures = now_s(), []
    for check in CHECKS:
        try:
            for finding in check(at_s):
                record(finding, at_s)
        except Exception as error:
            failures.append(error)
    episodes.tell()
    Alert.objects.filter(until_s__lt=at_s - _KEPT_S).delete()
    if failures:
        raise failures[0]
