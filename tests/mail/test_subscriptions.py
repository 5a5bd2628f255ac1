"""Through the pages and the API."""

import html
import re

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse

from costboard.mail import outbox, scheduler
from costboard.mail.models import Delivery, Subscription
from costboard.mail.subscriptions import unsubscribe
from costboard.teams.access import Role
from costboard.teams.models import Token
from tests.support.mailing import administrator, daily, person
from tests.support.objects import HOUR

API = "/api/v1/subscriptions/"
FORM = {"about": "team:web", "every": "day", "hour": 8, "time_zone": "UTC"}
pytestmark = pytest.mark.usefixtures("teams")


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def post(client, **body):
    return client.post(API, body, content_type="application/json")


def test_a_subscription_is_made_replaced_changed_and_deleted():
    client = client_of(person())
    post(client, team="web")
    made = post(client, team="web", hour=9, time_zone="europe/paris").json()
    assert (made["address"], made["time_zone"]) == ("member@example.com", "Europe/Paris")
    assert made["next_at"] == "2026-09-07T07:00:00Z"
    assert client.get(API).json() == {"subscriptions": [made]}
    path = f"{API}{made['id']}/"
    assert client.patch(path, {"every": "never"}, content_type="application/json").json()["next_at"] is None
    assert (client.delete(path).status_code, client.get(path).status_code) == (204, 404)


def test_bad_input_is_named_and_stores_nothing():
    client = client_of(administrator())
    bad = [("hour", 24), ("time_zone", "../etc"), ("every", "year"), ("team", ""), ("team", "wbe"), ("report", 10**30)]
    for field, value in [
        *bad,
        ("to", "nobody"),
        ("to", "a@example.com, b@example.com"),
        ("to", "a@b.com\nBcc: c@d.com"),
    ]:
        response = post(client, **{field: value})
        assert (response.status_code, response.json()["error"]["field"]) == (400, field)
    assert not Subscription.objects.exists()


def test_a_member_reaches_only_their_own_teams_address_and_subscriptions():
    others, client = daily(team="web", to="list@example.com"), client_of(person())
    for body in ({}, {"team": "data"}, {"team": "web", "to": "out@example.org"}, {"team": "web", "to": "admin"}):
        assert post(client, **body).status_code == 400
    for changes in ({"about": "all:"}, {"about": "team:data"}, {"to": "out@example.org"}):
        assert client.post("/mail/", FORM | changes).status_code == 400
    for query in ("", "?team=data"):
        assert client.get(f"/mail/preview/{query}").status_code == 400
    assert client.get(API).json() == {"subscriptions": []}
    assert b"list@example.com" not in client.get("/mail/").content
    assert client.delete(f"{API}{others.id}/").status_code == 404
    assert client.post(f"/mail/subscriptions/{others.id}/", {"delete": 1}).status_code == 404
    assert Subscription.objects.get() == others


def test_nobody_but_an_administrator_can_change_where_their_mail_goes():
    for user in (person(), person("viewer", Role.VIEWER)):
        user.set_password("old horse battery")
        user.save()
        client, mine = client_of(user), daily(user, team="web")
        form = {"email": "out@example.org", "to": "out@example.org", "username": user.username, **FORM}
        form |= {"old_password": "old horse battery", "new_password1": "new horse 1", "new_password2": "new horse 1"}
        for path in (reverse("password"), reverse("people.user", args=[user.id]), f"/mail/subscriptions/{mine.id}/"):
            client.post(path, form)
        assert client.patch(f"{API}{mine.id}/", {"to": form["to"]}, content_type="application/json").status_code == 400
        assert Subscription.objects.get(id=mine.id).address == f"{user.username}@example.com"


def test_a_users_address_stands_for_the_user_and_their_access():
    member, client = person(), client_of(administrator())
    assert post(client, team="web", to="Member@Example.com").json()["user"] == member.username
    assert "may not see" in post(client, team="data", to="member@example.com").json()["error"]["message"]
    assert post(client, team="data", to="list@example.com").json()["user"] is None


def test_tokens_only_read():
    daily(team="web")
    everything, team = (
        Client(headers={"Authorization": f"Bearer {Token.objects.issue('t', name)}"}) for name in ("", "web")
    )
    assert [len(client.get(API).json()["subscriptions"]) for client in (everything, team)] == [1, 0]
    assert [post(client, team="web").status_code for client in (everything, team)] == [403, 403]


def test_a_test_goes_to_ones_own_address_ten_times_an_hour(smtp):
    client = client_of(person())
    preview = client.post("/mail/", FORM | {"preview": 1}).url
    assert "Team web: $2.16, up 100.0%" in client.get(preview).text
    assert not Subscription.objects.exists()
    for _ in range(11):
        client.post(preview, {"to": "out@example.org"})
    assert [mail.to for mail in smtp.mails] == [["member@example.com"]] * 10
    assert smtp.mails[0].message["Subject"].startswith("[Test] Team web: $2.16")
    assert "at most 10 tests an hour" in client.get(preview).text
    User.objects.update(email="")
    assert "has no email address" in client.post(preview, follow=True).text


def test_without_a_server_mail_is_kept_for_those_who_may_see_it(clock):
    member, colleague = person(), person("colleague")
    client_of(member).post("/mail/", FORM | {"csv": "on"})
    clock.shift(HOUR)
    scheduler.run()
    assert not outbox.waiting()
    path = f"/mail/outbox/{Delivery.objects.get().id}/"
    for user in (member, administrator()):
        assert "Not sent" in client_of(user).get("/mail/").text
        page = client_of(user).get(path).text
        assert "This mail was not sent" in page
        assert "$2.16</p>" in html.unescape(re.search('srcdoc="([^"]*)"', page)[1])
        assert "shop-front" in client_of(user).get(f"{path}?format=csv").text
    member.teams.clear()
    for user in (member, colleague):
        assert "$2.16" not in client_of(user).get("/mail/").text
        assert client_of(user).get(path).status_code == 404


@pytest.mark.parametrize(("scheme", "header"), [("https", "List-Unsubscribe=One-Click"), ("http", None)])
def test_one_click_is_offered_only_with_https(smtp, clock, settings, scheme, header):
    settings.PUBLIC_URL = f"{scheme}://costs.example.com"
    daily(to="list@example.com")
    clock.shift(HOUR)
    scheduler.run(), outbox.run()
    assert smtp.mails[0].message["List-Unsubscribe-Post"] == header


def test_get_only_asks_and_one_post_with_no_cookie_unsubscribes(smtp, clock):
    mine, other = daily(to="list@example.com"), daily(team="web")
    clock.shift(HOUR)
    scheduler.run(), outbox.run()
    path = smtp.mails[0].message["List-Unsubscribe"].strip(" <>").removeprefix("https://costs.example.com")
    stranger, active = Client(enforce_csrf_checks=True), Subscription.objects.filter(active=True)
    assert "Unsubscribe?" in stranger.get(path).text
    assert stranger.post(path.replace(f"/{mine.id}.", f"/{other.id}.")).status_code == 404
    assert active.count() == 2
    for _ in range(2):
        assert stranger.post(path, {"List-Unsubscribe": "One-Click"}).status_code == 200
    assert active.get() == other


def test_an_administrator_sees_that_a_list_unsubscribed_and_can_subscribe_it_again():
    one, client = daily(to="list@example.com"), client_of(administrator())
    unsubscribe(one.id)
    path = f"/mail/subscriptions/{one.id}/"
    for page in (client.get("/mail/").text, client.get(path).text):
        assert "list@example.com" in page
        assert "nsubscribed" in page
    told = client.post(path, FORM | {"time_zone": "America/New_York"}, follow=True).text
    assert "due on Thu 3 Sep, 08:00 (America/New_York)" in told
