import csv
import io
import re
from decimal import Decimal
from itertools import product

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext

from costboard.ledger.models import Cost, Period
from costboard.reports.query import IDLE_MODES, SPREADS
from costboard.teams import rules
from tests.support.assets import volume
from tests.support.objects import DAY, HOUR, T0, costs, fargate_node, namespace, node, pod, set_price, snapshot, totals
from tests.support.teams import DAY_ONE, add_rule, an_hour_of_teams, member_of, read, words

pytestmark = pytest.mark.django_db


def test_all_teams_show_what_is_shared_in_columns_of_its_own(admin_client):
    an_hour_of_teams()
    page = read(admin_client, "/teams/")
    assert "Team Workloads Idle Shared namespaces Overhead Spent" in page
    assert "Unassigned $0.18 – – – $0.18" in page
    assert "Total $0.30 $0.22 – $0.24 $0.76" in page
    add_rule("share", namespace="monitoring")
    page = read(admin_client, "/teams/", shared="even", overhead="cost")
    assert "red $0.09 – $0.03 $0.09 $0.21 $153.30" in page
    assert "Total $0.24 $0.22 $0.06 $0.24 $0.76" in page


def test_rows_and_columns_add_up_to_the_same_total_under_every_sharing(admin_client):
    an_hour_of_teams()
    add_rule("share", namespace="monitoring")
    for idle, shared, overhead in product(IDLE_MODES, SPREADS, SPREADS):
        asked = DAY_ONE | {"idle": idle, "shared": shared, "overhead": overhead}
        view = admin_client.get("/teams/", asked).context["view"]
        assert [sum(entry.parts) for entry in view.page] == [entry.row.spent.total for entry in view.page]
        assert sum(view.shown_parts) == 760_000_000
        table = csv.DictReader(io.StringIO(admin_client.get("/teams/", asked | {"format": "csv"}).text))
        assert sum(Decimal(row["total"]) for row in table) == Decimal("0.76")


def test_other_tables_get_those_columns_only_when_something_is_shared(admin_client):
    an_hour_of_teams()
    assert "Namespace Share Spent" in read(admin_client, "/")
    assert "Namespace Workloads Idle Overhead Spent" in read(admin_client, "/", overhead="even")
    assert "this narrower view leaves it out" in read(admin_client, "/workloads/", overhead="even", namespace="shop")


def test_a_legend_tells_workloads_of_one_name_apart_by_what_differs(admin_client):
    an_hour_of_teams(pod("trial", uid="twin", memory=None))
    legend = dict(admin_client.get("/", DAY_ONE | {"by": "workload"}).context["view"].chart.legend)
    assert {"trial (scratch)", "trial (shop)", "metrics"} < legend.keys()


def test_a_click_on_a_team_leads_to_its_page_with_the_same_view(admin_client):
    an_hour_of_teams()
    html = admin_client.get("/clusters/prod/", DAY_ONE | {"by": "team", "idle": "shared"}).text
    view = "start=2026-09-01&amp;end=2026-09-02&amp;idle=shared&amp;cluster=prod"
    assert f'href="/team/?{view}&amp;name=red"' in html
    assert f'href="/teams/unassigned/?{view}"' in html


def test_a_team_page_tells_what_it_spends_and_why_that_changed(admin_client):
    set_price("m5.xlarge", "0.52")
    red = {"labels": {"team": "red"}, "memory": None}
    steady = node(), fargate_node(), pod(**red)
    snapshot(0, *steady, pod("old", deleting=DAY, **red))
    snapshot(2 * DAY, *steady, pod("new", cpu="2", created=DAY, **red))
    with time_machine.travel(T0 + 2 * DAY):
        page = read(admin_client, "/team/", name="red", start="2026-09-02", end="2026-09-03")
    # 4.32 on the first day and 6.48 on the second, which goes on for 28 more.
    assert "red is heading for roughly $192 this month. Spend is up $2.16 on the previous period, led by new" in page
    assert "Month to date $10.80" in page
    assert re.search(r"Why did it change\?.* new .*\+\$4.32 new old .*−\$2.16 gone", page)
    assert "EC2 on-demand 100% $6.48" in page


def test_one_snapshot_splits_a_team_by_run_rate(admin_client):
    set_price("m5.xlarge", "0.52")
    red = {"labels": {"team": "red"}}
    snapshot(0, node(), fargate_node(), pod(**red), pod("f", "fargate-ip-1", memory="8Gi", **red))
    page = read(admin_client, "/team/", name="red")
    assert "EC2 on-demand 52% $94.90 Fargate 48% $88.30" in page


def test_a_team_s_volumes_are_told_apart_from_its_share_of_what_is_spread(admin_client):
    set_price("gp3-gb-month", "0.73")  # $0.10 an hour for 100 GiB
    an_hour_of_teams(volume(), namespace(labels={"team": "red"}))
    page = read(admin_client, "/team/", name="red")
    assert "Volumes and load balancers 53% $0.10 EC2 on-demand 47% $0.09" in page
    assert "Costs spread over teams" not in page
    page = read(admin_client, "/team/", name="red", overhead="even")  # half of $0.24
    assert "Costs spread over teams 39% $0.12 Volumes and load balancers 32% $0.10 EC2 on-demand 29% $0.09" in page


def test_a_history_that_starts_late_in_the_month_is_not_passed_off_as_the_month(admin_client):
    set_price("m5.xlarge", "0.52")
    objects, asked = (node(), pod(labels={"team": "red"})), {"name": "red", "end": "2026-10-01"}
    with time_machine.travel(T0 + 28 * DAY + HOUR, tick=False) as clock:
        snapshot(28 * DAY + HOUR, *objects)
        page = read(admin_client, "/team/", **asked)
        assert "red has a run rate of $94.90 a month." in page
        assert "Nothing changed" not in page
        clock.shift(HOUR)
        snapshot(28 * DAY + 2 * HOUR, *objects)
        # 47 hours at $0.13
        assert "roughly $6.11 this month, counted from 29 Sep" in read(admin_client, "/team/", **asked)


def test_figures_and_totals_without_any_price_are_not_zero(admin_client):
    for at_s in (0, HOUR):
        snapshot(at_s, node(instance_type="z9.unknown"), pod(labels={"team": "red"}))
    assert re.search("Workloads unpriced .* Idle unpriced", read(admin_client, "/teams/"))
    page = read(admin_client, "/explorer/", team="red")
    assert "Share of idle unpriced" in page
    assert "Total unpriced unpriced" in page


def test_what_a_team_could_save_is_fetched_apart_and_only_by_those_who_see_it(client):
    an_hour_of_teams()
    client.force_login(member_of("red"))
    assert 'data-fragment="/team/saving/?name=red"' in client.get("/team/", DAY_ONE | {"name": "red"}).text
    assert "data-pending" in client.get("/team/saving/?name=red").text
    assert client.get("/team/saving/?name=blue").status_code == 404


def test_a_member_finds_nothing_of_another_team(client):
    an_hour_of_teams()
    client.force_login(member_of("red"))
    for path, asked in (("/", {"by": "team"}), ("/teams/", {"overhead": "cost"}), ("/team/", {"name": "red"})):
        html = client.get(path, DAY_ONE | asked).text
        assert "$0.09" in html
        assert not re.search("blue|trial|Unassigned|/teams/rules", html)
    missing, others, nobodys = (client.get("/team/", {"name": name}) for name in ("none", "blue", ""))
    assert (missing.status_code, others.status_code, nobodys.status_code) == (404, 404, 404)
    for path in ("/teams/unassigned/", "/teams/rules/", "/teams/rules/add/", "/teams/assign/"):
        assert (client.get(path).status_code, client.post(path).status_code) == (403, 403)


@pytest.mark.parametrize(("teams", "told"), [((), "not in a team yet"), (("green",), "No costs are known for your")])
def test_a_member_without_costs_is_told_why_and_not_to_add_a_cluster(client, teams, told):
    an_hour_of_teams()
    client.force_login(member_of(*teams))
    for path in ("/", "/teams/", "/workloads/"):
        assert told in read(client, path)
        assert "a cluster" not in read(client, path)


def test_a_merged_spelling_leads_to_its_team_and_an_unknown_one_nowhere(admin_client, client):
    an_hour_of_teams()
    client.force_login(member_of("blue"))
    add_rule("alias", rules.LEAVE, value="blue", team="red")
    assert admin_client.get("/team/?name=blue&window=7d").url == "/team/?window=7d&name=red"
    assert admin_client.get("/team/?name=green").status_code == 404
    assert "merged into another team" in read(client, "/team/", name="blue")


def test_unassigned_workloads_come_dearest_first_without_idle(admin_client):
    an_hour_of_teams()
    page = read(admin_client, "/teams/unassigned/")
    assert re.search(r"trial .*\$0.12 .* metrics .*\$0.06 .* Total \$0.18", page)


def test_assigning_a_workload_takes_its_name_literally(admin_client):
    an_hour_of_teams(pod("t*", memory=None, namespace="scratch"))
    named = {"cluster": "prod", "namespace": "scratch", "kind": "Pod", "name": "t*", "team": "green"}
    whole = admin_client.post("/teams/assign/", named | {"scope": "namespace"}, follow=True)
    assert ("This moves 2 workloads, and $0.21" in words(whole), rules.listed()) == (True, ())
    assert "t* now belongs to green" in words(admin_client.post("/teams/assign/?window=7d", named, follow=True))
    assert totals(costs(team="green")) == {"t*": Decimal("0.09")}


def confirm(client, path, form=None):
    """Preview a change and save it. Returns the preview's text."""
    preview = client.post(path, form) if form else client.get(path)
    digest = re.search(r'name="save" value="(\d+)"', preview.text)[1]
    assert client.post(path, (form or {}) | {"save": digest}).url == "/teams/rules/"
    return words(preview)


def test_rules_are_added_edited_moved_and_deleted_each_after_a_preview(admin_client):
    an_hour_of_teams()
    add = "/teams/rules/add/?effect=fallback"
    assert "Unassigned → rest · 2 workloads $0.18" in confirm(admin_client, add, {"team": "rest"})
    assert "moves nothing" in confirm(admin_client, add, {"label": "owner"})
    first, second = (f"/teams/rules/{one.id}/" for one in rules.listed())
    assert "rest → sre · 1 workload $0.06 $0.06 $43.80 metrics" in confirm(admin_client, f"{second}earlier/")
    assert "rest → blue · 1 workload $0.12" in confirm(admin_client, first, {"team": "blue"})
    assert "sre → blue · 1 workload $0.06" in confirm(admin_client, f"{second}delete/")
    assert "1 All workloads go to blue Edit" in read(admin_client, "/teams/rules/")
    assert admin_client.get(second).status_code == 404


def test_only_what_was_previewed_is_saved(admin_client):
    digest = admin_client.post("/teams/rules/add/", {"team": "red"}).context["proposal"].digest
    assert "Nothing was saved" in words(admin_client.post("/teams/rules/add/", {"team": "blue", "save": digest}))
    assert "Give a team" in words(admin_client.post("/teams/rules/add/", {"namespace": "shop", "save": digest}))
    assert rules.listed() == ()


def test_a_suggested_alias_tells_whom_it_strands_until_they_are_moved(admin_client):
    an_hour_of_teams(pod("x", cpu=None, memory="1Gi", labels={"team": "R.E.D"}))
    user = member_of("R.E.D")
    ((_, link),) = admin_client.get("/teams/rules/").context["suggestions"]
    told = "R.E.D has 1 member (lead), but its costs go to red."
    assert told in words(admin_client.get(link))
    confirm(admin_client, link, {"value": "R.E.D", "team": "red", "stranded": "leave"})
    assert told in read(admin_client, "/teams/rules/")
    assert told not in words(admin_client.post("/teams/rules/", {"team": "R.E.D"}, follow=True))
    assert [team.name for team in user.teams.all()] == ["red"]


def test_names_stay_text(admin_client):
    name = '"><img src=x>'
    an_hour_of_teams(pod(name, labels={"team": name}), pod(f"{name}2"))
    add_rule("assign", namespace=name, team=name)
    pages = ("/teams/", {}), ("/team/", {"name": name}), ("/teams/unassigned/", {}), ("/teams/rules/", {})
    for path, asked in (*pages, ("/teams/rules/add/", {"team": name})):
        html = admin_client.get(path, DAY_ONE | asked).text
        assert ("&lt;img src=x&gt;" in html, "<img src=x" in html) == (True, False), path


def test_pages_without_any_data_say_so(admin_client):
    for path in ("/teams/", "/teams/unassigned/", "/explorer/", "/workloads/", "/clusters/"):
        page = read(admin_client, path)
        assert ("There is no data yet" in page, "$0.00" in page, "CSV" in page) == (True, False, False)


def test_queries_do_not_grow_with_teams_or_workloads(admin_client):
    def counts():
        for path, asked in (("/teams/", {}), ("/team/", {"name": "red"}), ("/teams/unassigned/", {})):
            read(admin_client, path, **asked)
            with CaptureQueriesContext(connection) as captured:
                read(admin_client, path, **asked)
            yield len(captured)

    an_hour_of_teams()
    few = list(counts())
    many = (pod(f"p{i}", cpu="10m", memory=None, labels={"team": ["red", f"t{i}", None][i % 3]}) for i in range(30))
    snapshot(2 * HOUR, node(), *many, force=True)
    assert list(counts()) == few


def test_spend_is_unknown_and_not_zero_while_the_ledger_has_built_none_of_it(admin_client):
    an_hour_of_teams()
    Cost.objects.exclude(span_s=0).delete()
    Period.objects.filter(span_s=HOUR).update(stale=True)
    for path, asked in (("/team/", {"name": "red"}), ("/teams/", {}), ("/", {})):
        page = read(admin_client, path, **asked)
        assert "Spent unknown" in page
        assert not re.search(r"(Spent|Total|Month to date) \$0\.00", page)
