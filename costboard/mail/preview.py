"""The summary of the latest whole period, and sending it to oneself as a test."""

from uuid import uuid4

from costboard.base.clock import HOUR, now_s
from costboard.base.errors import UserError
from costboard.base.parameters import choice
from costboard.ledger.calc.spans import STEPS, around
from costboard.mail import outbox
from costboard.mail.models import Delivery, Subscription
from costboard.mail.recipients import recipient_of, viewer_for
from costboard.mail.schedule import EVERY, NEVER
from costboard.mail.summary.content import Summary, letter
from costboard.reports.window import Window

MOST_TESTS_AN_HOUR = 10
PERIODS = {every: text for every, text in EVERY.items() if every != NEVER}


def latest_summary(about: Subscription, every: str) -> Summary:
    step = STEPS[choice("every", every, list(PERIODS))]
    return Summary(about, viewer_for(about), Window(*around(around(now_s(), step)[0] - 1, step)))


def send_test(about: Subscription, summary: Summary) -> str:
    """Returns a sentence that says where it went."""
    recipient = recipient_of(about)
    recent = Delivery.objects.filter(user=about.user, key__startswith="test:", created_s__gt=now_s() - HOUR)
    if recent.count() >= MOST_TESTS_AN_HOUR:
        raise UserError(f"You can send at most {MOST_TESTS_AN_HOUR} tests an hour.")
    mail = letter(summary, recipient, "You asked for this test.", csv=True)
    outbox.send_now(f"test:{uuid4()}", recipient, mail._replace(subject=f"[Test] {mail.subject}"))
    return f"The test was sent to {recipient.address}."
