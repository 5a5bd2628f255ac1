"""What the overview asks someone to look at."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from django.http import QueryDict
from django.urls import reverse

from clusters.models import Cluster
from costboard.alerts.models import Alert, Topic, Webhook
from costboard.base.clock import DAY, day_text, minute_text, now_s
from costboard.base.money import dollars_text
from costboard.base.words import count
from costboard.budgets.status import BudgetState, budget_statuses
from costboard.ledger.calc.columns import RowType
from costboard.reports.costs import rows
from costboard.reports.query import Query
from costboard.reports.status import failed_jobs, health
from costboard.teams.access import Viewer
from costboard.web import group_names

_RECENT_S = 14 * DAY
_UNOWNED_PERCENT = 5  # of the workloads' cost, from which it is worth a notice


class Notice(NamedTuple):
    title: str
    detail: str
    address: str
    is_urgent: bool = False


def _faults(viewer: Viewer) -> Iterator[Notice]:
    for one in map(health, Cluster.objects.real().filter(removed=False).defer("cursors")):
        if one.failure or one.late:
            latest_s = one.cluster.latest_s
            detail = f"Nothing is counted after {minute_text(latest_s)}" if latest_s else "It has no snapshot yet"
            yield Notice(f"{one.cluster.name} is not reporting", detail, reverse("status"), is_urgent=True)
    if failed := failed_jobs().count():
        title = f"{count(failed, 'background job')} failed"
        yield Notice(title, "Some figures may be old", reverse("status"), is_urgent=True)
    for webhook in Webhook.objects.exclude(error="") if viewer.administers else ():
        yield Notice(f"The webhook {webhook.title} failed", webhook.error, reverse("alerts.webhooks"))


def _budgets(viewer: Viewer) -> Iterator[Notice]:
    for one in budget_statuses(viewer, now_s()):
        budget, ahead = one.budget, one.forecast
        of_budget = f"of {dollars_text(budget.monthly_nano)}, at {one.query.basis} prices"
        if one.state == BudgetState.OVER:
            detail = f"{dollars_text(ahead.spent or 0)} spent, {of_budget}"
            yield Notice(f"{budget.title} is over its budget", detail, budget.path, is_urgent=True)
        elif one.state == BudgetState.HEADING_OVER:
            detail = f"{dollars_text(ahead.expected or 0)} forecast, {of_budget}"
            yield Notice(f"{budget.title} is heading over its budget", detail, budget.path)


def _alerts(viewer: Viewer) -> Iterator[Notice]:
    """But for those about budgets and clusters, whose present state is told instead."""
    recent = Alert.objects.seen_by(viewer).filter(at_s__gt=now_s() - _RECENT_S)
    for alert in recent.exclude(topic__in=(Topic.BUDGET, Topic.FORECAST, Topic.SILENCE)):
        yield Notice(alert.title, f"Alert of {day_text(alert.at_s)}", alert.path)


def _unowned(query: Query, asked: QueryDict) -> Iterator[Notice]:
    rates = {
        row.fields["team"]: row.monthly_run_rate or 0
        for row in rows(replace(query, by=("team",)))
        if row.type == RowType.ALLOCATED
    }
    if (unowned := rates.get(None, 0)) and 100 * unowned >= _UNOWNED_PERCENT * sum(rates.values()):
        title = f"{unowned / sum(rates.values()):.0%} of the workloads' cost has no team"
        yield Notice(title, f"{dollars_text(unowned)} a month", group_names.team_address(None, asked))


def needing_attention(query: Query, asked: QueryDict) -> Iterator[Notice]:
    """What puts the figures in doubt comes first."""
    viewer = query.viewer
    if viewer.sees_all:
        yield from _faults(viewer)
    yield from _budgets(viewer)
    yield from _alerts(viewer)
    if viewer.sees_all:
        yield from _unowned(query, asked)
