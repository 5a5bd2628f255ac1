import re

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from costboard.statements.models import Closing
from costboard.teams.people import save_team
from tests.support.objects import HOUR, node, pod, set_price, snapshot
from tests.support.stating import (  # noqa: F401
    close,
    december,
    prod,
)

pytestmark = pytest.mark.usefixtures("december")
with_prod = pytest.mark.usefixtures("prod")


def text(response):
    assert response.status_code == 200
    return " ".join(strip_tags(response.text.replace("<", " <")).split())


def test_without_data_the_page_says_what_to_do(admin_client):
    assert "Add a cluster" in text(admin_client.get("/statements/"))


@with_prod
def test_closing_asks_first_and_a_later_change_is_named_on_the_next_statement(admin_client):
    admin_client.post("/statements/policy/", {"overhead": "even"})
    assert "$3.60 of $7.60 is charged to 2 teams" in text(admin_client.get("/statements/?month=2026-09"))
    assert "No cost centre is set for red, blue" in text(admin_client.get("/statements/close/?month=2026-09"))
    assert "September 2026 is next" in text(admin_client.post("/statements/close/?month=2026-10", follow=True))
    assert not Closing.objects.exists()
    assert "by admin" in text(admin_client.post("/statements/close/?month=2026-09", {"confirm": "on"}, follow=True))
    set_price("m5.xlarge", "0.26")
    page = text(admin_client.get("/statement/?month=2026-10&team=red"))
    assert "Adjustment for September 2026 Prices changed: −$0.45. −$0.45" in page
    assert "Credit −$0.2" in page


@with_prod
def test_a_member_sees_only_their_own_statement(client):
    save_team("red", "CC-1", [member := User.objects.create_user("member")])
    client.force_login(member)
    for path in ("/statements/?month=2026-09", "/statement/?month=2026-09"):
        for shown in (text(client.get(path)), client.get(f"{path}&format=csv").text):
            assert "CC-1" in shown
            assert not any(secret in shown for secret in ("blue", "stray", "7.6", "AWS billed"))
    for whose in ("team=blue", "team=nobody", "team=", "type=idle"):
        assert client.get(f"/statement/?month=2026-09&{whose}").status_code == 404
    for action in ("close", "policy", "bill"):
        assert client.post(f"/statements/{action}/?month=2026-09").status_code == 403


@with_prod
def test_a_bill_is_shown_with_its_difference_and_what_is_not_seen(admin_client):
    def enter(amount):
        return text(
            admin_client.post("/statements/bill/?month=2026-09", {"cluster": "prod", "amount": amount}, follow=True)
        )

    assert "+$2.40 24% of the bill" in enter("$10")
    assert "is not an amount" in (page := enter("ten"))
    assert "+$2.40" in page
    assert "does not see data transfer" in page
    assert "+$2.40" not in enter("")


def test_names_stay_text_and_queries_do_not_grow_with_teams(admin_client):
    def queries(start_s, teams):
        pods = [pod(f"p{n}", cpu="10m", labels={"team": f"<b>&{n}"}) for n in range(teams)]
        for at_s in (start_s, start_s + HOUR):
            snapshot(at_s, node(), *pods)
        admin_client.get("/statements/?month=2026-09")
        with CaptureQueriesContext(connection) as captured:
            page = admin_client.get("/statements/?month=2026-09").text
        assert "<b>" not in page
        assert "team=%3Cb%3E%260" in page
        return len(captured)

    assert queries(0, 1) == queries(2 * HOUR, 30)
    assert "<b>" not in admin_client.get("/statement/", {"month": "2026-09", "team": "<b>&0"}).text


def test_a_statement_without_any_price_does_not_say_that_nothing_is_due(admin_client):
    for at_s in (0, HOUR):
        snapshot(at_s, node(instance_type="z9.unknown"), pod(labels={"team": "red"}))
    assert "Due unpriced" in text(admin_client.get("/statement/?month=2026-09&team=red"))
    assert "charged to 1 team, without what is unpriced." in text(admin_client.get("/statements/?month=2026-09"))


@with_prod
def test_more_closed_months_take_no_more_queries(admin_client):
    def queries(closed, following):
        close(closed)
        admin_client.get("/statements/", {"month": following})
        with CaptureQueriesContext(connection) as captured:
            admin_client.get("/statements/", {"month": following})
        return len([query for query in captured if "ledger_cost" in query["sql"]])

    assert queries("2026-09", "2026-10") == queries("2026-10", "2026-11")


def test_a_long_statement_sums_its_smaller_lines_until_all_are_asked_for(admin_client, monkeypatch):
    monkeypatch.setattr("costboard.web.pages.statements._MOST_LINES", 1)
    set_price("m5.xlarge", "0.208")
    sizes = {"large": ("2", "8Gi"), "small": ("1", "4Gi"), "tiny": ("500m", "2Gi")}
    for at_s in (0, 10 * HOUR):
        snapshot(at_s, node(), *(pod(name, "node-1", *size, labels={"team": "red"}) for name, size in sizes.items()))
    short = text(admin_client.get(address := "/statement/?month=2026-09&team=red"))
    assert re.search(r"large .* \$1.04 2 smaller items Show all .* \$0.78 Total for September 2026 .* \$1.82", short)
    whole = text(admin_client.get(f"{address}&all=true"))
    assert ("tiny" in short, "tiny" in whole, "smaller items" in whole) == (False, True, False)
