"""Tokens that write, and tokens whose owner loses access."""

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.test import Client

from costboard.sso import accounts
from costboard.teams import people
from costboard.teams.access import Role
from tests.support.api import holder

RULE = {"effect": "assign", "team": "red", "namespace": "red-*"}
REPORT = {"name": "Mine", "parameters": {"window": "7d"}}


def sending(secret):
    return Client(headers={"Authorization": f"Bearer {secret.strip()}"})


def post(client, path, body):
    return client.post(f"/api/v1/{path}", body, "application/json")


def test_only_a_token_made_for_it_writes(run):
    writer = sending(run("token", "create", "ci", "--admin"))
    for client, allowed in ((holder(), False), (holder(team="red"), False), (writer, True)):
        assert post(client, "teams/rules/", RULE).status_code == (201 if allowed else 403)
        assert post(client, "subscriptions/", {"to": "a@example.com"}).status_code == (201 if allowed else 403)
        assert client.get("/api/v1/teams/rules/").status_code == (200 if allowed else 403)
    assert post(writer, "subscriptions/", {}).json()["error"]["field"] == "to"
    assert writer.get("/people/").status_code == 302
    assert run("token", "list", "--format", "json")["tokens"][0]["scope"] == "admin"


def test_the_page_makes_a_token_that_acts_for_its_owner(admin_client):
    writer = sending(admin_client.post("/tokens/", {"name": "ci", "scope": "admin"}).context["secret"])
    reader = sending(admin_client.post("/tokens/", {"name": "ci", "scope": "everything"}).context["secret"])
    assert post(writer, "saved-reports/", REPORT).json()["owner"] == "admin"
    assert post(reader, "saved-reports/", REPORT).status_code == 403
    assert reader.get("/api/v1/saved-reports/").json()["saved_reports"] == []


@pytest.mark.parametrize("flags", [["--team", "red"], ["--upload-to", "prod"], ["--owner", "viewer"]])
def test_a_token_that_writes_has_no_limit_and_no_lesser_owner(run, flags):
    User.objects.create_user("viewer", is_staff=True)
    with pytest.raises(CommandError, match="cannot"):
        run("token", "create", "ci", "--admin", *flags)
    assert run("token", "list", "--format", "json")["tokens"] == []


def test_a_token_does_no_more_than_its_owner_still_may(run, admin_user):
    people.save_user(owner := User(username="owner"), Role.ADMINISTRATOR, ())
    scopes = (["--admin"], [], ["--team", "red"], ["--upload-to", "prod"])
    clients = [sending(run("token", "create", "t", "--owner", "owner", *flags)) for flags in scopes]
    for access, expected in (
        ((Role.FINANCE, []), [401, 200, 200, 403]),
        ((Role.MEMBER, ["red", "blue"]), [401, 401, 200, 403]),
        ((Role.MEMBER, ["blue"]), [401, 401, 401, 403]),
        ((Role.ADMINISTRATOR, [], False), [401, 401, 401, 403]),
        ((Role.ADMINISTRATOR, []), [200, 200, 200, 403]),
    ):
        people.save_user(owner, *access)
        assert [client.get("/api/v1/budgets/").status_code for client in clients] == expected, access
        statuses = [one["status"] for one in run("token", "list", "--format", "json")["tokens"]]
        assert statuses == ["paused" if status == 401 else "active" for status in expected]


def test_a_token_stops_when_its_owner_loses_their_group(run):
    accounts.add_mapping("group", "platform", "administrator", "")
    accounts.add_mapping("group", "everyone", "", "red")
    accounts.sign_in("1", "owner", "", groups=["platform", "everyone"])
    client = sending(run("token", "create", "t", "--owner", "owner"))
    assert client.get("/metrics").status_code == 200
    accounts.sign_in("1", "owner", "", groups=["everyone"])
    assert client.get("/metrics").status_code == 401
