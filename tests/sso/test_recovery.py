import pytest
from django.contrib.auth.models import User

from costboard.base.errors import UserError
from costboard.jobs.models import JobKind
from costboard.teams import people
from costboard.teams.models import Token
from costboard.worker.handlers import HANDLERS
from tests.support.objects import HOUR, T0


def test_the_account_ends_with_its_session_and_takes_its_tokens_along(run, client, time_machine):
    time_machine.move_to(T0, tick=False)
    client.post(run("sso", "recover").strip())
    secret = client.post("/tokens/", {"name": "kept", "scope": "admin"}).context["secret"]
    job = HANDLERS[JobKind.SIGN_ON]
    for hours, lasts in ((12, True), (13, False)):
        time_machine.move_to(T0 + hours * HOUR, tick=False)
        for _ in job.subjects():
            job.run(None)
        assert User.objects.values_list("is_active", "is_superuser").get() == (lasts, lasts)
    assert client.post(run("sso", "recover").strip()).status_code == 302
    assert (client.get("/people/").status_code, Token.objects.has_secret(secret)) == (200, False)


def test_it_gets_no_password_and_does_not_count_as_another_administrator(run, admin_client, admin_user):
    run("sso", "recover")
    assert admin_client.get(f"/people/{User.objects.get(username='(recovery)').id}/password/").status_code == 404
    with pytest.raises(UserError, match="last administrator"):
        people.delete_user(admin_user)
