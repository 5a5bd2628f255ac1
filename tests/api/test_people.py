"""Users, teams' details, tokens and mappings, as a program with an administrator's token manages them."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from costboard.sso import accounts
from costboard.teams import people
from tests.support.api import holder, refusal

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse battery"


class Api:
    def __init__(self, client):
        self.client = client

    def __call__(self, method, path, **body):
        arguments = (body, "application/json") if body else ()
        return getattr(self.client, method)(f"/api/v1/{path}", *arguments)


def sending(secret):
    return Api(Client(headers={"Authorization": f"Bearer {secret}"}))


@pytest.fixture
def api():
    return Api(holder(admin=True))


def signs_in(username, password):
    return Client().post("/sign-in/", {"username": username, "password": password}).status_code == 302


def test_a_user_is_added_changed_and_deleted(api):
    api("post", "teams/details/", name="red", cost_centre="CC-1")
    path = f"users/{api('post', 'users/', username='lead', password=PASSWORD, teams=['red']).json()['id']}/"
    assert signs_in("lead", PASSWORD)
    changed = api("patch", path, role="finance", email="lead@example.com", password=PASSWORD * 2).json()
    assert (changed["role"], changed["teams"], changed["email"]) == ("finance", ["red"], "lead@example.com")
    assert (signs_in("lead", PASSWORD), signs_in("lead", PASSWORD * 2)) == (False, True)
    assert api("post", "teams/details/", name="red", cost_centre="CC-2").json()["members"] == ["lead"]
    assert api("post", "teams/details/", name="red", members=[]).json()["cost_centre"] == "CC-2"
    assert api("patch", path, active=False).json() | {"signed_in": None} == changed | {
        "active": False,
        "teams": [],
        "signed_in": None,
    }
    api("delete", path)
    assert api("get", "users/").json() == {"users": []}


@pytest.mark.parametrize(
    "wrong",
    [
        {"username": "a b"},
        {"username": "ADMIN"},
        {"password": "a"},
        {"email": "x"},
        {"role": "x"},
        {"teams": ["x"]},
    ],
)
def test_a_wrong_user_is_refused_with_the_field(api, admin_user, wrong):
    assert refusal(api("post", "users/", **{"username": "lead", "password": PASSWORD} | wrong)) == (400, *wrong)
    assert User.objects.count() == 1


def test_the_last_administrator_stays_and_a_refused_change_sets_no_password(api, admin_user):
    assert api("patch", f"users/{admin_user.id}/", role="viewer", password=PASSWORD).status_code == 400
    assert api("delete", f"users/{admin_user.id}/").status_code == 400
    assert not signs_in("admin", PASSWORD)


def test_mappings_alone_decide_on_a_user_of_single_sign_on(api, settings):
    settings.OIDC_ISSUER = "https://example.okta.com"
    mapping = api("post", "sso/mappings/", match="group", value="books", role="finance").json()
    path = f"users/{accounts.sign_in('1', 'clerk', '', groups=['books']).id}/"
    assert refusal(api("patch", path, role="administrator")) == (400, "role")
    assert refusal(api("patch", path, password=PASSWORD)) == (400, "password")
    assert api("post", "teams/details/", name="red", members=["clerk"]).json()["members"] == []
    assert [api("patch", path, active=active).json()["active"] for active in (False, True)] == [False, True]
    api("delete", f"sso/mappings/{mapping['id']}/")
    assert api("get", path).json()["active"] is False


def test_a_token_makes_only_lesser_tokens_which_have_its_owner(admin_client):
    api = sending(Api(admin_client)("post", "tokens/", name="deploy", admin=True).json()["secret"])
    assert refusal(api("post", "tokens/", name="copy", admin=True)) == (403, "admin")
    made = api("post", "tokens/", name="finance").json()
    reader = sending(made["secret"])
    assert (made["owner"], made["scope"], reader("get", "budgets/").status_code) == ("admin", "everything", 200)
    assert made["secret"] not in api("get", "tokens/").text
    for path in ("users/", "tokens/", "sso/mappings/", "teams/details/", "aws-accounts/", "audit/"):
        assert reader("get", path).status_code == 403
    api("delete", f"tokens/{made['id']}/")
    assert reader("get", "budgets/").status_code == 401


def test_a_token_that_no_user_owns_saves_a_report_for_the_one_that_it_names(api, admin_user):
    report = {"name": "Spot", "parameters": {"window": "7d"}, "shared": True}
    assert refusal(api("post", "saved-reports/", **report)) == (400, "owner")
    assert api("post", "saved-reports/", **report, owner="admin").json()["owner"] == "admin"
    User.objects.create_user("member")
    owned = sending(people.create_token("t", owner="admin", admin=True))
    assert refusal(owned("post", "saved-reports/", **report, owner="member")) == (400, "owner")


def test_members_that_an_alias_left_behind_are_carried_over(api, admin_user):
    api("post", "teams/details/", name="Red", members=["admin"])
    api("post", "teams/rules/?stranded=leave", effect="alias", value="Red", team="blue")
    assert [api("post", "teams/carry-over/", team="Red").status_code for _ in range(2)] == [204, 404]
    assert api("get", f"users/{admin_user.id}/").json()["teams"] == ["blue"]
