"""Why a cost changed, on the page, in the API and from the command."""

import csv
import io
from decimal import Decimal

import pytest
from django.contrib.auth.models import User

from costboard.teams.models import Team, Token
from tests.support.changing import hours, replica, set_prices, times, two_teams

pytestmark = pytest.mark.django_db
HOUR_TWO = times(start=1, end=2)
API = "/api/v1/changes/"


def test_page_api_csv_and_command_give_the_same_split(admin_client, run):
    two_teams()
    asked = HOUR_TWO | {"team": "red"}
    flags = "why", "--start", asked["start"], "--end", asked["end"], "--filter", "team=red"
    answer, page = admin_client.get(API, asked).json(), admin_client.get("/changes/", asked).text
    assert answer == run(*flags, "--format", "json")
    assert {cause: usd for cause, usd in answer["causes"].items() if usd != "0"} == {
        "reassigned": "-0.13",
        "hours": "0.13",
    }
    for text in (page, run(*flags)):
        assert all(part in text for part in (answer["summary"], "red → blue", "1 → 2 pod-hours", "−$0.13"))
    sheet = admin_client.get("/changes/", asked | {"format": "csv"}).text
    assert sheet == admin_client.get(API, asked | {"format": "csv"}).getvalue().decode()
    assert sheet == run(*flags, "--format", "csv")
    rows = [(row["name"], row["difference"]) for row in csv.DictReader(io.StringIO(sheet))]
    assert rows == [("cart", "-0.13"), ("web", "0.13")]


def test_a_member_is_not_told_which_team_took_a_workload(client):
    two_teams()
    client.force_login(user := User.objects.create(username="member"))
    Team.objects.create(name="red").members.add(user)
    token = {"authorization": f"Bearer {Token.objects.issue('red', team='red')}"}
    for response in (
        client.get("/changes/", HOUR_TWO),
        client.get("/changes/", HOUR_TWO | {"format": "csv"}),
        client.get(API, HOUR_TWO, headers=token),
    ):
        assert "red → elsewhere" in response.text
        assert not any(word in response.text for word in ("blue", "vault", "treasury"))


def test_the_page_takes_the_last_day_of_the_earlier_period(admin_client):
    two_teams()
    asked = {"window": "2026-09", "earlier_start": "2026-08-01", "earlier_through": "2026-08-31"}
    page = admin_client.get("/changes/", asked).text
    assert "2026-09-01 through 2026-09-30, against 2026-08-01 through 2026-08-31" in page
    assert "The periods differ in length: 744 hours, then 720 hours." in page


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ("earlier=lately", "earlier"),
        ("earlier=7d&earlier_start=2026-01-01", "earlier"),
        ("earlier_start=soon", "earlier_start"),
        ("earlier_start=2026-02-01&earlier_end=2026-01-01", "earlier_end"),
        ("earlier_end=2026-02-01&earlier_end=2026-03-01", "earlier_end"),
        ("before=7d", "before"),
    ],
)
def test_a_bad_earlier_period_is_refused_by_name(admin_client, asked, field):
    assert admin_client.get(f"{API}?{asked}").json()["error"]["field"] == field
    is_put_right = asked.endswith("earlier_end=2026-01-01")  # on a page, dates in the wrong order are swapped
    assert admin_client.get(f"/changes/?{asked}").status_code == (302 if is_put_right else 400)


def test_there_is_an_answer_without_data(admin_client):
    assert "There is nothing to compare yet" in admin_client.get("/changes/").text
    assert admin_client.get(API).json()["summary"] == "No cost is recorded in either period."


def test_names_stay_text(admin_client):
    set_prices()
    hours([], [replica("=1+<i>x")])
    assert "=1+&lt;i&gt;x" in admin_client.get("/changes/", HOUR_TWO).text
    assert ",'=1+<i>x," in admin_client.get("/changes/", HOUR_TWO | {"format": "csv"}).text


def test_the_csv_adds_up_to_both_totals(admin_client, run):
    two_teams()
    flags = "why", "--start", HOUR_TWO["start"], "--end", HOUR_TWO["end"], "--format", "csv"
    asked = HOUR_TWO | {"format": "csv"}
    sheets = admin_client.get("/changes/", asked).text, admin_client.get(API, asked).getvalue().decode(), run(*flags)
    for sheet in sheets:
        rows = list(csv.DictReader(io.StringIO(sheet)))
        for column in ("earlier_total", "total"):
            assert sum(Decimal(row[column]) for row in rows) == Decimal("0.62")  # the node's 0.52, and the fee's 0.10
        assert [(row["difference"], row["main_cause"]) for row in rows if row["name"] == "vault"] == [("0", "")]
