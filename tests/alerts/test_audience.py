"""Who hears of an alert, and what they are spared."""

import pytest

from costboard.alerts.models import Webhook
from costboard.budgets.entry import set_budget
from costboard.mail.models import Subscription
from tests.support.objects import DAY
from tests.support.spending import team_pod, watch

pytestmark = pytest.mark.django_db


def test_new_thresholds_send_no_milder_alert_after_a_worse_one(check):
    set_budget("50", "100", team="red")
    watch([0, 3 * DAY], team_pod("red"))  # $72
    assert len(check(3 * DAY)) == 1
    set_budget("50", "50, 80", team="red")
    assert check(3 * DAY) == []
    set_budget("50", "120", team="red")
    assert [alert.title for alert in check(3 * DAY)] == ["Team red has passed 120% of its September budget of $50.00"]


def test_a_budget_says_when_nobody_will_be_told(admin_client, settings):
    budget, _ = set_budget("50", team="red")

    def tells_nobody():
        return "Nobody will be told" in admin_client.get(budget.path).text

    Webhook.objects.create(url="http://127.0.0.1/blue", team="blue")
    Subscription.objects.create(outside_address="red@example.com", team="red")
    settings.EMAIL_URL = ""
    assert tells_nobody()
    settings.EMAIL_URL = "smtp://127.0.0.1"
    assert not tells_nobody()
    Subscription.objects.update(alerts=False)
    assert tells_nobody()
    Webhook.objects.update(team="")
    assert not tells_nobody()


def test_a_webhook_has_a_name_which_is_never_its_address(admin_client):
    url = "http://127.0.0.1/secret"
    assert "#ops" in admin_client.post("/alerts/webhooks/", {"url": url, "name": "#ops"}, follow=True).text
    path = f"/api/v1/webhooks/{Webhook.objects.get().id}/"
    assert admin_client.patch(path, {"name": "#costs"}, "application/json").json()["name"] == "#costs"
    assert admin_client.patch(path, {"name": url}, "application/json").status_code == 400
