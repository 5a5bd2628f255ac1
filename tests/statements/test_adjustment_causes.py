import pytest
from django.core.management import call_command

from costboard.ledger.build import bring_all_up
from costboard.teams.access import OPERATOR, viewer_of
from costboard.teams.models import StoredRule
from tests.support.objects import HOUR, set_price
from tests.support.stating import OCTOBER, close, december, prod, stated, watch  # noqa: F401
from tests.support.teams import add_rule, member_of

pytestmark = pytest.mark.usefixtures("prod")
PRICES, RULES = "Prices changed", "Team rules changed"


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
    assert "Prices changed: $" in admin_client.get("/statement/?month=2026-10&team=red").text


def parts(month, viewer=OPERATOR):
    bring_all_up()
    return {
        one["team"] or one["type"]: {part["cause"]: part["amount"] for part in adjustment["causes"]}
        for one in stated(month, viewer)["statements"]
        for adjustment in one["adjustments"]
    }


def test_what_team_rules_moved_is_told_apart_from_what_else_changed(capsys):
    """In ten hours red spent $0.90 and `scratch` $1.20, and then the price doubles."""
    close("2026-09")
    add_rule("fallback", namespace="scratch", team="red")
    assert parts("2026-10") == {"red": {RULES: "1.2"}, "unassigned": {RULES: "-1.2"}}
    set_price("m5.xlarge", "1.04")
    expected = {"red": {PRICES: "0.9", RULES: "2.4"}, "unassigned": {PRICES: "1.8", RULES: "-2.4"}}
    expected |= {"blue": {PRICES: "0.3"}, "idle": {PRICES: "2.2"}}
    assert parts("2026-10") == expected
    call_command("statements", "show", "2026-10", "--team", "red")
    assert "Prices changed: $0.90. Team rules changed: $2.40." in capsys.readouterr().out
    close("2026-10")
    assert parts("2026-10", viewer_of(member_of("red"))) == {"red": expected["red"]}


def test_undoing_a_merge_counts_as_a_change_of_rules():
    alias = add_rule("alias", value="blue", team="red")
    close("2026-09")
    StoredRule.objects.filter(id=alias).delete()
    set_price("m5.xlarge", "1.04")
    found = parts("2026-10")
    assert (found["red"], found["blue"]) == ({PRICES: "1.2", RULES: "-0.6"}, {RULES: "0.6"})
