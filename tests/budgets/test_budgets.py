import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clusters.models import Cluster
from costboard.alerts import checks
from costboard.alerts.models import Alert, Post, Webhook
from costboard.base.errors import UserError
from costboard.base.money import NANO
from costboard.budgets.entry import parse_amount, parse_thresholds, set_budget
from costboard.budgets.models import Budget
from costboard.budgets.status import budget_status_of
from costboard.demo import loading
from costboard.mail.models import Delivery, Subscription
from costboard.reports.models import SavedReport
from costboard.teams.access import OPERATOR
from costboard.teams.models import Token
from tests.support.objects import DAY, HOUR, T0
from tests.support.spending import person, team_pod, watch
from tests.support.teams import add_rule

pytestmark = pytest.mark.django_db
NOW = 2 * DAY + 12 * HOUR
API = "/api/v1/budgets/"
HOOK = "https://hooks.example.com/s3cret"  # stored, and never posted to


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(T0 + NOW, tick=False):
        yield


@pytest.fixture
def spending():
    """Red and blue have each spent $60 of September's $720."""
    watch([-5 * DAY, NOW], team_pod("red"), team_pod("blue"))


def post(client, path, **body):
    return client.post(path, body, content_type="application/json")


@pytest.mark.parametrize("text", ["2500.5", " $2,500.50 ", "$ 2500.50", "2.500,50 USD"])
def test_an_amount_is_read_as_people_type_it(text):
    assert parse_amount(text) == 2_500_500_000_000


@pytest.mark.parametrize("text", ["", "0", "-5", "2.500", "2500,500", "1e3", "nan", "1000000000"])
def test_an_amount_that_is_ambiguous_or_no_budget_is_refused(text):
    with pytest.raises(UserError) as refusal:
        parse_amount(text)
    assert refusal.value.field == "monthly"


def test_thresholds_are_whole_percentages():
    assert (parse_thresholds("100%, 80 % ;80"), parse_thresholds(" ")) == ([80, 100], [])
    for text in ("0.8", "0", "1001", "1 2 3 4 5 6"):
        with pytest.raises(UserError, match="whole percentages"):
            parse_thresholds(text)


def test_the_api_sets_reads_and_removes_a_budget(spending, admin_client):
    made = post(admin_client, API, team="red", monthly="700", thresholds=[80])
    assert made.status_code == 201
    assert [made.json()[name] for name in ("spent", "forecast", "state")] == ["60", "720", "heading-over"]
    again = post(admin_client, API, team="red", monthly=720)
    assert (again.status_code, again.json()["state"], again.json()["thresholds"]) == (200, "on-track", [80])
    path = f"{API}{made.json()['id']}/"
    assert [(point["at"][8:13], point["spent"]) for point in admin_client.get(path).json()["trend"]] == [
        ("01T00", "0"),
        ("02T00", "24"),
        ("03T00", "48"),
        ("03T12", "60"),
    ]
    assert post(admin_client, API, monthly="5").json()["error"]["field"] == "team"
    assert admin_client.delete(path).status_code == 204
    assert admin_client.get(API).json() == {"budgets": []}


def test_without_snapshots_the_spend_is_unknown_and_not_zero(admin_client):
    made = post(admin_client, API, team="red", monthly="700").json()
    assert (made["spent"], made["forecast"], made["state"]) == (None, None, "unknown")
    assert "Nothing is known yet" in admin_client.get(f"/budgets/{made['id']}/").text


def test_a_report_has_a_budget_while_it_is_shared_and_counts_this_month_by_its_own_options(spending, admin_client):
    view = {"window": ["yesterday"], "idle": ["shared"], "team": ["red"], "by": ["team"]}
    report = SavedReport.objects.create(owner=person("ann", is_staff=True), name="Mine", parameters=view)
    assert post(admin_client, API, report=report.id, monthly="100").json()["error"]["field"] == "report"
    SavedReport.objects.update(shared=True)
    made = post(admin_client, API, report=report.id, monthly="100").json()
    assert (made["spent"], made["state"]) == ("120", "over")
    assert "$120.00 is spent" in admin_client.get("/explorer/", view).text
    checks.run()
    assert "Report Mine has passed" in admin_client.get(f"/budgets/{made['id']}/").text
    SavedReport.objects.update(shared=False)
    assert all("Mine" not in admin_client.get(path).text for path in (API, "/budgets/", "/alerts/"))


def test_a_member_sees_their_own_teams_budget_and_alerts_and_changes_nothing(spending, client):
    red, blue = (set_budget("50", team=team)[0] for team in ("red", "blue"))
    checks.run()
    bearer = {"Authorization": f"Bearer {Token.objects.issue('ci', 'red')}"}
    assert [alert["team"] for alert in client.get("/api/v1/alerts/", headers=bearer).json()["alerts"]] == ["red"]
    add_rule("alias", value="crimson", team="red")
    assert len(client.get("/api/v1/alerts/?team=crimson", headers=bearer).json()["alerts"]) == 1
    client.force_login(person("ann", "red"))
    for path in (
        "/budgets/",
        "/alerts/",
        red.path,
        reverse("teams.one", query={"name": "red"}),
        API,
        "/api/v1/alerts/?format=csv",
    ):
        text = client.get(path).getvalue().decode()
        assert ("$50.00" in text or '"50"' in text, "blue" in text) == (True, False), path
    assert {client.get(path).status_code for path in (blue.path, f"{API}{blue.id}/")} == {404}
    client.force_login(person("viewer", is_staff=True))
    writes = (API, "/budgets/add/", f"{red.path}change/", f"{red.path}remove/", "/alerts/webhooks/")
    assert {client.post(path).status_code for path in (*writes, "/api/v1/webhooks/")} == {403}
    assert {client.get(path).status_code for path in ("/api/v1/webhooks/", "/alerts/webhooks/")} == {403}


def test_an_administrator_adds_changes_and_removes_a_budget_in_the_pages(admin_client):
    watch([0, NOW], team_pod("<b>red"))
    form = {"subject": "team:<b>red", "monthly": "12,3456", "thresholds": "80"}
    assert "is not an amount" in admin_client.post("/budgets/add/", form).text
    page = admin_client.post("/budgets/add/", form | {"monthly": "1,000"}, follow=True)
    assert "$60.00 is spent, 6% of September" in page.text
    assert "<b>red" not in page.text
    budget, spent, *_, ahead = page.context["budget_chart"].figure["data"]
    assert (budget["y"], spent["y"], ahead["x"], ahead["y"]) == ([1000] * 2, [0, 24, 48, 60], [3.5, 31], [60, 720])
    path = Budget.objects.get().path
    admin_client.post(f"{path}change/", {"monthly": "5", "thresholds": ""})
    assert Budget.objects.values_list("monthly_nano", "thresholds").get() == (5 * NANO, [])
    assert "No budget is set" in admin_client.post(f"{path}remove/", follow=True).text


def test_a_budget_is_not_plainly_on_track_where_the_start_of_the_month_is_missing(admin_client):
    watch([DAY, NOW], team_pod("red"))
    set_budget("700", team="red")  # $24 a day is $720 for September, and $696 without its first day
    for path in ("/team/?name=red", Budget.objects.get().path):
        page = admin_client.get(path).text
        assert "forecast to end at $696.00" in page
        assert "The start of the month is missing" in page.partition("against the budget")[2 if "team" in path else 0]
    assert "on track for September, 1 of them by a rough forecast." in " ".join(
        admin_client.get("/budgets/").text.split()
    )


def test_a_webhooks_address_never_comes_back(admin_client, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: [])
    answers = [
        admin_client.post("/alerts/webhooks/", {"url": HOOK, "team": "unknown"}),
        admin_client.post("/alerts/webhooks/", {"url": HOOK}, follow=True),
        post(admin_client, "/api/v1/webhooks/", url=HOOK),
        admin_client.get("/api/v1/webhooks/"),
    ]
    assert [("s3cret" in answer.text, "….example.com" in answer.text) for answer in answers] == [
        (False, False),
        *[(False, True)] * 3,
    ]
    path = f"/api/v1/webhooks/{Webhook.objects.get().id}/"
    assert (admin_client.post(f"{path}test/").status_code, Post.objects.count()) == (204, 1)
    assert (admin_client.delete(path).status_code, Post.objects.count()) == (204, 0)


def test_made_up_costs_never_count_towards_a_real_budget(spending):
    watch([0, NOW], team_pod("red"), cluster="demo-shop")
    Cluster.objects.filter(name="demo-shop").update(demo=True)
    set_budget("100", team="red")
    found = budget_status_of(OPERATOR, T0 + NOW, "red")
    assert (found.forecast.spent, found.payer.demo) == (60 * NANO, False)


def test_the_demos_budgets_alert_nobody_and_go_with_it():
    Subscription.objects.create(outside_address="finance@example.com")
    Webhook.objects.create(url=HOOK)
    set_budget("1", team="data")
    loading.load(days=1)
    set_budget("1", team="catalog")
    checks.run()
    assert {"catalog", "data"} <= set(Alert.objects.values_list("team", flat=True))
    assert not Delivery.objects.exists()
    assert not Post.objects.exists()
    loading.remove()
    assert list(Budget.objects.values_list("team", "monthly_nano")) == [("data", NANO)]
    assert not Alert.objects.exists()


def test_more_team_budgets_take_no_more_queries_and_each_keeps_its_own_figures(admin_client):
    watch([-5 * DAY, NOW], team_pod("red"), team_pod("blue"))

    def listed(*teams):
        Budget.objects.bulk_create(Budget(team=team, monthly_nano=NANO) for team in teams)
        admin_client.get(API)
        with CaptureQueriesContext(connection) as captured:
            budgets = admin_client.get(API).json()["budgets"]
        return len(captured), {budget["team"]: budget["spent"] for budget in budgets}

    few, _ = listed("red")
    many, spent = listed("blue", "green")
    assert many == few
    assert {team: round(float(amount), 2) for team, amount in spent.items()} == {"red": 60, "blue": 60, "green": 0}


@pytest.mark.usefixtures("spending")
def test_a_budget_follows_its_team_into_the_one_it_is_merged_with():
    Budget.objects.create(team="red", monthly_nano=NANO)
    add_rule("alias", team="blue", value="red")
    assert round(budget_status_of(OPERATOR, T0 + NOW, team="blue").forecast.spent / NANO, 2) == 120
