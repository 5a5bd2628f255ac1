"""Time is whole seconds since the epoch, in UTC. Names that hold it end in `_s`."""

import time
from datetime import UTC, datetime
from functools import lru_cache

from dateutil.relativedelta import relativedelta

from costboard.base.errors import UserError

MINUTE = 60
HOUR = 3600
DAY = 86400
HOURS_PER_MONTH = 730
NEVER_S = 2**40  # later than anything ends


def now_s() -> int:
    return int(time.time())


def floor(at_s: int, span_s: int) -> int:
    return at_s - at_s % span_s


def ceil(at_s: int, span_s: int) -> int:
    return -(-at_s // span_s) * span_s


def to_datetime(at_s: int) -> datetime:
    return datetime.fromtimestamp(at_s, UTC)


def to_seconds(moment: datetime) -> int:
    """A moment without a zone is UTC."""
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def rfc3339(at_s: int) -> str:
    return to_datetime(at_s).strftime("%Y-%m-%dT%H:%M:%SZ")


def rfc3339_or_none(at_s: int | None) -> str | None:
    return rfc3339(at_s) if at_s else None


def minute_text(at_s: int) -> str:
    return to_datetime(at_s).strftime("%Y-%m-%d %H:%M UTC")


def day_text(at_s: int) -> str:
    return to_datetime(at_s).date().isoformat()


def month_text(month_s: int) -> str:
    return f"{to_datetime(month_s):%Y-%m}"


@lru_cache(maxsize=4096)
def month_start(at_s: int, months_on: int = 0) -> int:
    return to_seconds(to_datetime(floor(at_s, DAY)) + relativedelta(day=1, months=months_on))


def parse_time(text: str, field: str | None = None) -> int:
    """Read an RFC 3339 time or a date."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        advice = "Write a date (2026-05-01) or RFC 3339 (2026-05-01T09:30:00Z)."
        raise UserError(f"{text!r} is not a time. {advice}", field) from None
    if not 2000 <= moment.year < 2200:
        raise UserError(f"{text!r} is not between the years 2000 and 2199.", field)
    return to_seconds(moment)


def duration_text(seconds: float) -> str:
    """`90` reads "1.5 minutes". Hours are the largest unit, as on the AWS bill."""
    span_s, unit = (HOUR, "hour") if seconds >= HOUR else (MINUTE, "minute") if seconds >= MINUTE else (1, "second")
    amount = f"{seconds / span_s:,.1f}".removesuffix(".0")
    return f"{amount} {unit}{'' if amount == '1' else 's'}"
