"""Ordinary mistakes and changes, which must neither crash nor cost anyone the access that the mappings give."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from costboard.base.errors import UserError
from costboard.doctor.check import Status, guarded
from costboard.doctor.installation import check_sign_on
from costboard.sso import accounts, checks
from costboard.sso import provider as oidc
from costboard.sso.models import AccessMapping, Identity
from costboard.teams.access import Role
from tests.sso.test_sign_in import SHOP, VERIFIED, access, is_in


def test_a_command_in_a_shell_without_the_settings_signs_nobody_out(provider, settings, run):
    client, _ = provider.sign_in("one", **VERIFIED)
    settings.OIDC_ISSUER = ""
    run("sso", "map", "--group", "others", "--team", "shop")
    assert is_in(client)


def test_a_slash_after_the_issuer_makes_no_second_account(provider, settings):
    provider.sign_in("one", groups=["shoppers"])
    settings.OIDC_ISSUER += "/"
    provider.sign_in("one", groups=["shoppers"])
    assert User.objects.count() == 1


def test_once_single_sign_on_is_off_its_users_can_be_given_a_password(provider, settings, admin_client):
    provider.sign_in("one", groups=["shoppers"])
    path = f"/people/{Identity.objects.get().user_id}/password/"
    twice = dict.fromkeys(["new_password1", "new_password2"], "correct horse battery")
    assert admin_client.post(path, twice).status_code == 404
    settings.OIDC_ISSUER = ""
    admin_client.post(path, twice)
    (client := Client()).post("/sign-in/", {"username": "one", "password": "correct horse battery"})
    assert (is_in(client), Identity.objects.exists()) == (True, False)


def test_deleting_a_team_leaves_the_roles_that_came_with_it(provider, run):
    run("sso", "map", "--group", "platform", "--role", "administrator", "--team", "shop")
    provider.sign_in("one", groups=["platform"])
    provider.sign_in("two", groups=["shoppers"])
    run("team", "delete", "shop")
    checks.run()
    assert (access("one").role, access("two").role) == (Role.ADMINISTRATOR, Role.NOBODY)


def test_a_merge_takes_members_and_mappings_along(provider, run):
    run("sso", "map", "--group", "sellers", "--team", "store")
    provider.sign_in("one", groups=["sellers"])
    run("team", "merge", "store", "shop")
    at_once = access()
    checks.run()
    assert (at_once, access()) == (SHOP, SHOP)


def test_an_administrator_cannot_click_their_own_role_away(provider, run):
    for group in ("first", "second"):
        run("sso", "map", "--group", group, "--role", "administrator")
    client, _ = provider.sign_in("one", groups=["first", "second"])
    for mapping in AccessMapping.objects.filter(role="administrator"):
        answer = client.post(f"/people/single-sign-on/{mapping.id}/delete/", follow=True)
    assert "no longer be an administrator" in answer.text
    assert [one.value for one in AccessMapping.objects.filter(role="administrator")] == ["second"]


def test_an_address_that_the_provider_sets_is_not_offered_for_change(provider, admin_client):
    provider.sign_in("one", **VERIFIED)
    assert admin_client.get(f"/people/{Identity.objects.get().user_id}/").context["form"].fields["email"].disabled


def test_a_reloaded_callback_leads_on(provider):
    client, answer = provider.sign_in("one", **VERIFIED)
    again = answer.wsgi_request.get_full_path()
    assert client.get(again).get("Location") == "/"
    assert "took too long, or was used already" in Client().get(again).text


def test_a_null_address_is_no_address(provider, monkeypatch):
    monkeypatch.setattr(oidc._client(), "userinfo", lambda **_: {"email": None, "email_verified": True})
    provider.sign_in("one", groups=["shoppers"])
    assert list(User.objects.values_list("username", "email")) == [("one", "")]


def test_a_wrong_issuer_or_secret_is_named(provider, settings, client):
    registered = requests.post(
        f"{provider.url}/oauth2/clients", json={"redirect_uris": [f"{settings.PUBLIC_URL}/sign-in/callback/"]}
    )
    settings.OIDC_CLIENT_ID = registered.json()["client_id"]
    assert "invalid_client" in provider.sign_in("one", **VERIFIED)[1].text
    settings.OIDC_ISSUER += "/mistyped"
    assert "/mistyped gave no usable answer (HTTP 404)" in client.get("/sign-in/provider/").text


def test_a_new_secret_key_fails_one_check_and_not_every_one(provider, settings):
    provider.sign_in("one", **VERIFIED)
    settings.SECRET_KEY = "another"
    with pytest.raises(UserError, match="another secret key"):
        checks.run()
    checks.run()
    assert access().role == Role.VIEWER


@pytest.mark.parametrize("relents", [True, False])
def test_google_is_asked_once_more_for_a_refresh_token_that_is_lacking(provider, monkeypatch, client, relents):
    """It gives one only with the user's consent, which may have been given at a sign-in that Costboard refused."""
    fetch, prompts = oidc._client().fetch_access_token, []

    def as_google(**parameters):
        token = fetch(**parameters)
        return token if relents and prompts[-1] else {name: token[name] for name in token.keys() - {"refresh_token"}}

    monkeypatch.setattr(oidc, "_GOOGLE", provider.url)
    monkeypatch.setattr(oidc._client(), "fetch_access_token", as_google)
    provider.knows("one", groups=["shoppers"])
    there = client.get("/sign-in/provider/", {"next": "/teams/"})["Location"]
    while there.startswith(provider.url) and len(prompts) < 3:
        prompts.append(parse_qs(urlsplit(there).query).get("prompt"))
        back = requests.post(there, data={"sub": "one"}, allow_redirects=False).headers["Location"]
        there = client.get(back)["Location"]
    assert (prompts, there, bool(Identity.objects.get().refresh_token)) == ([None, ["consent"]], "/teams/", relents)


@pytest.mark.django_db(transaction=True)
def test_first_sign_ins_at_once_make_one_account(provider):
    together = Barrier(3)

    def sign_in(_):
        try:
            connection.ensure_connection()
            together.wait()
            return accounts.sign_in("one", "one", "", groups=["shoppers"]).id
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        ids = set(threads.map(sign_in, range(3)))
    assert ids == {User.objects.get().id}


def test_the_doctor_tries_the_issuer(provider, settings):
    def statuses():
        return [check.status for check in guarded("Single sign-on", check_sign_on)]

    assert statuses() == [Status.OK]
    settings.OIDC_ISSUER += "/mistyped"
    assert statuses() == [Status.PROBLEM]
