"""Running every check."""

from collections import Counter

from costboard.base.words import count
from costboard.doctor import aws_rights, collection, installation, redaction
from costboard.doctor.check import Check, Status, guarded
from costboard.maintenance.backup import require_undamaged

_NEEDING_THE_DATABASE = {
    "Clusters": collection.check_clusters,
    "AWS": aws_rights.check_aws,
    "Prices": collection.check_prices,
    "Background work": collection.check_jobs,
    "Single sign-on": installation.check_sign_on,
    "Tokens": installation.check_tokens,
    "Webhooks": installation.check_webhooks,
}


def examine() -> list[Check]:
    """The gravest first, and with no secret."""
    secrets = set(redaction.in_settings())

    def read_database() -> list[Check]:
        if (found := list(installation.check_database()))[0].status == Status.OK:
            require_undamaged()
            secrets.update(redaction.in_database())
        return found

    checks = list(guarded("Database", read_database, "Check DATABASE_URL or COSTBOARD_DATA_DIR."))
    if checks[0].status == Status.OK:
        for subject, run in _NEEDING_THE_DATABASE.items():
            checks += guarded(subject, run)
    else:
        checks.append(Check(Status.SKIPPED, "Clusters, AWS, bills and webhooks", "They are listed in the database."))
    checks += guarded("Settings", installation.check_settings)
    checks += guarded("Redis", installation.check_broker, "Check that it runs, and REDIS_URL and REDIS_PASSWORD.")
    checks += guarded("Mail", installation.check_mail, "Check EMAIL_URL and COSTBOARD_MAIL_FROM.")
    checks.sort(key=lambda check: list(Status).index(check.status))
    return [check._replace(message=redaction.redacted(check.message, secrets)) for check in checks]


def summary(checks: list[Check]) -> str:
    tally = Counter(check.status for check in checks)
    problems = tally[Status.PROBLEM]
    answer = f"{count(problems, 'problem')} to mend." if problems else "Nothing needs mending."
    warnings = count(tally[Status.WARNING], "warning")
    return f"{answer} {warnings}, {tally[Status.SKIPPED]:,} skipped, {tally[Status.OK]:,} ok."
