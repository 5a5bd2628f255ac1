"""Raising each episode once, however many workers find it, and handing it to mail and webhooks.

A budget or its forecast is raised again next month or for a new amount, an anomaly after two ordinary days, spot after
it has been cheaper for a week, and silence after the cluster has reported for six hours. A commitment's end never is.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from django.conf import settings
from django.db import IntegrityError, transaction

from costboard.alerts import webhooks
from costboard.alerts.models import Alert, Topic, Webhook
from costboard.base.digest import content_id
from costboard.base.words import count
from costboard.ledger.payers import REAL, Payer
from costboard.mail import outbox, recipients
from costboard.mail.recipients import Letter, Recipient, alerted, one_line
from costboard.teams.models import ownership
from costboard.teams.rules import unescaped


class AlertCondition(NamedTuple):
    """Something that holds. Its times come from the data, so a pause between checks cannot split an episode."""

    topic: Topic
    about: tuple[object, ...]
    since_s: int  # when it began
    until_s: int  # if it goes away and is back before this, that is the same episode
    title: str  # empty if it is only enough to keep an episode going
    lines: Sequence[str] = ()
    path: str = ""
    team: str | None = None
    report_id: int | None = None
    payer: Payer = REAL
    past_s: int | None = None  # the time of one that is too old to be news, which is listed but not sent
    worse: Sequence[tuple[object, ...]] = ()  # as `about`. While one of these lasts, this is no news


def _subjects(finding: AlertCondition, abouts: Sequence[tuple[object, ...]]) -> list[int]:
    """Their own, and then those under the team's former names, so that a new name raises nothing again."""
    former = [unescaped(old) for old, into in ownership().aliases if into == finding.team] if finding.team else []
    renamed = (tuple(name if part == finding.team else part for part in about) for name in former for about in abouts)
    return [content_id(finding.topic, finding.payer.demo, about) for about in (*abouts, *renamed)]


def _follows_worse(finding: AlertCondition) -> bool:
    lasting = Alert.objects.filter(topic=finding.topic, until_s__gt=finding.since_s).values_list("subject", flat=True)
    return bool(finding.worse) and not set(lasting).isdisjoint(_subjects(finding, finding.worse))


def record(finding: AlertCondition, at_s: int) -> None:
    subject, *former = _subjects(finding, [finding.about])
    episodes = Alert.objects.filter(subject__in=[subject, *former])
    known = list(episodes.only("episode", "until_s"))
    latest = max(known, key=lambda alert: alert.until_s, default=None)
    last_episode = max((alert.episode for alert in known), default=0)
    if latest and finding.since_s < latest.until_s:
        if finding.until_s > latest.until_s:
            episodes.filter(id=latest.id, until_s__lt=finding.until_s).update(until_s=finding.until_s)
    elif finding.title and not _follows_worse(finding):
        with suppress(IntegrityError), transaction.atomic():  # another worker was first
            Alert.objects.create(
                topic=finding.topic,
                subject=subject,
                episode=last_episode + 1,
                until_s=finding.until_s,
                at_s=finding.past_s or at_s,
                team=finding.team,
                report_id=finding.report_id,
                title=finding.title,
                lines=list(finding.lines),
                path=finding.path,
                demo=finding.payer.demo,
                untold=not (finding.payer.demo or finding.past_s),
            )


_MOST_IN_A_MAIL = 20


def letter(recipient: Recipient, alerts: Sequence[Alert]) -> Letter:
    shown = [
        {
            "title": one_line(alert.title),
            "lines": [one_line(line) for line in alert.lines],
            "url": settings.PUBLIC_URL and settings.PUBLIC_URL + alert.path,
        }
        for alert in alerts[:_MOST_IN_A_MAIL]
    ]
    subject = alerts[0].title + (f" (and {count(len(alerts) - 1, 'more alert')})" if alerts[1:] else "")
    context = {"alerts": shown, "more": len(alerts) - len(shown), "all_url": recipients.link("alerts")}
    return recipients.write_letter("alerts/mail", subject, recipient, context)


def _audiences(alerts: Sequence[Alert]) -> Iterator[tuple[Recipient, Sequence[Alert]]]:
    yield from ((recipient, alerts) for recipient in alerted())
    for team in sorted({alert.team for alert in alerts if alert.team}):
        yield from ((one, [alert for alert in alerts if alert.team == team]) for one in alerted(team))
    for report_id in sorted({alert.report_id for alert in alerts if alert.report_id}):
        # A report's budget counts every team's costs, so a member who subscribes to the report does not hear of it.
        readers = (one for one in alerted(report_id=report_id) if one.viewer.sees_all)
        yield from ((one, [alert for alert in alerts if alert.report_id == report_id]) for one in readers)


def reaches_anyone(team: str | None, report_id: int | None) -> bool:
    """Whether an alert about a team or a saved report would be mailed or posted."""
    by_mail = settings.EMAIL_URL and any(_audiences([Alert(team=team, report_id=report_id)]))
    return bool(by_mail) or Webhook.objects.filter(team__in=("", team or "")).exists()


def _mail(alerts: Sequence[Alert]) -> None:
    told: set[tuple[str, int]] = set()
    for recipient, theirs in _audiences(alerts):
        address = recipient.address.lower()
        if new := [alert for alert in theirs if (address, alert.id) not in told]:
            told.update((address, alert.id) for alert in new)
            outbox.queue(f"alert:{new[0].id}", recipient, letter(recipient, new))


def tell() -> None:
    """Alerts are marked as told in the transaction that queues their messages, so none is lost or told twice."""
    if not Alert.objects.filter(untold=True).exists():
        return
    with transaction.atomic():
        alerts = list(Alert.objects.select_for_update().filter(untold=True).order_by("id"))
        Alert.objects.filter(id__in=[alert.id for alert in alerts]).update(untold=False)
        _mail(alerts)
        for webhook in Webhook.objects.all():
            if theirs := [alert for alert in alerts if webhook.team in ("", alert.team)]:
                webhooks.queue(webhook, theirs)
