"""A node is estimated at $0.20 an hour and EKS at $0.10. The bill begins on the second day."""

import pytest

from costboard.base.money import NANO
from costboard.reports.query import parse_query
from costboard.reports.variance.analysis import why
from costboard.reports.variance.causes import Cause
from costboard.reports.variance.wording import sentence
from costboard.teams.access import OPERATOR
from tests.support.bills import control_plane, hourly, import_bill, instance, watch
from tests.support.objects import DAY, pod, set_price


def second_day():
    return why(parse_query({"start": ["2026-09-02"], "end": ["2026-09-03"], "basis": ["billed"]}, OPERATOR))


def test_what_the_bill_adds_where_it_begins_is_no_rise(db):
    set_price("m5.xlarge", "0.2")
    watch(DAY - 1, instance(), pod())
    watch(2 * DAY + 1, instance(), pod(), pod("new", created=DAY), from_s=DAY)
    import_bill([*hourly("i-1", "0.3", range(24, 48)), *control_plane(range(24, 48))])
    answer = second_day()
    causes = {cause: nano / NANO for cause, nano in answer.causes.items() if answer.matters(nano)}
    assert causes == pytest.approx({Cause.ADDED: 24 * 0.05, Cause.SHARED: -24 * 0.05, Cause.BILL: 24 * 0.1})
    assert (answer.now - answer.before, answer.change) == (sum(answer.causes.values()), 0)
    assert sentence(answer).startswith("Like for like, cost did not change")
    assert sentence(answer).endswith("because the bill begins within these periods (+$2.40).")
