import pytest

from costboard.ledger.build import bring_all_up
from tests.support.objects import HOUR, set_price
from tests.support.stating import OCTOBER, close, december, prod, stated, watch  # noqa: F401
from tests.support.teams import add_rule

pytestmark = pytest.mark.usefixtures("prod")


def causes(month):
    bring_all_up()
    return {one["month"]: one["cause"] for one in stated(month)["adjustment_causes"]}


def test_an_adjustment_says_what_changed_since_the_latest_closing(admin_client):
    close("2026-09")
    set_price("m5.xlarge", "1.04")
    assert causes("2026-10") == {"2026-09": "After closing, prices changed."}
    close("2026-10")
    add_rule("fallback", namespace="scratch", team="red")
    watch(OCTOBER - 2 * HOUR, OCTOBER - HOUR, cluster="late")
    assert causes("2026-11") == {
        "2026-09": "After closing, later snapshots changed what is known to have run and team rules changed.",
        "2026-10": "After closing, team rules changed.",
    }
    assert "After closing, prices changed." in admin_client.get("/statement/?month=2026-10&team=red").text
