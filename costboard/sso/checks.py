"""Asking the identity provider about every user again, and telling those whose mail will pause."""

from costboard.audit import actors
from costboard.base.clock import DAY, HOUR, day_text, now_s
from costboard.base.errors import UserError
from costboard.mail import outbox
from costboard.mail.models import Subscription
from costboard.mail.recipients import Recipient, link, write_letter
from costboard.sso import accounts
from costboard.sso.models import Identity, current_issuer
from costboard.teams.access import Role, Viewer

EVERY_S = HOUR
NOTICE_S = 7 * DAY
_MOST_FAILURES = 3  # in a row, after which the provider is taken to be down


def _tell(identity: Identity, pauses_s: int | None) -> None:
    """Once for each confirmation. It holds no costs, so it is sent to an account that is switched off too."""
    user = identity.user
    if user.is_active and user.email and Subscription.objects.filter(user=user, active=True).exists():
        when = f"will pause on {day_text(pauses_s)}" if pauses_s else "is paused"
        recipient, context = Recipient(user.email, Viewer(Role.MEMBER)), {"when": when, "url": link("sign-in")}
        letter = write_letter("mail/sign_in", f"Your mail from Costboard {when}", recipient, context)
        outbox.queue(f"sign-in/{identity.id}/{identity.confirmed_s}/{pauses_s}", recipient, letter)


def _confirm(identity: Identity) -> None:
    """Each write is for the token that was read, and so loses to a sign-in that came in between."""
    from costboard.sso import provider  # it loads Authlib

    unchanged = Identity.objects.filter(id=identity.id, refresh_token=identity.refresh_token)
    try:
        token, sealed = provider.refreshed(identity.refresh_token)
    except provider.UnreadableError:
        unchanged.update(refresh_token="")  # the next sign-in brings another
        raise
    except provider.RevokedError:
        if unchanged.update(refresh_token="", confirmed_s=0):
            _tell(identity, None)
    else:
        unchanged.update(refresh_token=sealed)  # at once, since the old one may be spent
        _, _, groups, email, domain = provider.asked_again(token, identity.subject)
        renewed = Identity.objects.filter(id=identity.id, refresh_token=sealed)
        renewed.update(groups=groups, email=email, domain=domain, confirmed_s=now_s())
    accounts.apply_to_all(id=identity.id)


def run() -> None:
    """An outage takes nobody's access, until it has lasted as long as a confirmation holds."""
    accounts.end_recovery()
    failures: list[UserError] = []
    in_a_row = 0
    for identity in Identity.objects.filter(issuer=current_issuer()).exclude(refresh_token="").order_by("?"):
        try:
            with actors.by_single_sign_on():
                _confirm(identity)
            in_a_row = 0
        except UserError as error:
            failures.append(error)
            if (in_a_row := in_a_row + isinstance(error.__cause__, OSError)) == _MOST_FAILURES:
                break
    accounts.apply_to_all()
    for identity in Identity.objects.filter(confirmed_s__lt=now_s() - accounts.CONFIRMED_FOR_S + NOTICE_S):
        _tell(identity, identity.confirmed_s + accounts.CONFIRMED_FOR_S)
    if failures:
        raise failures[0]
