import csv
from decimal import Decimal

import pytest
from django.core.management import CommandError

from costboard.teams.people import create_token, save_team
from tests.support.objects import set_price
from tests.support.stating import (  # noqa: F401
    close,
    december,
    prod,
)

pytestmark = pytest.mark.usefixtures("prod")
SEPTEMBER = "/api/v1/statements/2026-09/"
JSON = "application/json"


def body(response):
    return b"".join(response).decode()


def test_page_api_and_command_give_one_csv_that_sums_to_the_report(admin_client, run):
    save_team("red", "=CC-1", [])
    close("2026-09")
    set_price("control-plane", "0.123456789")
    text = body(admin_client.get("/api/v1/statements/2026-10/?format=csv"))
    assert text == body(admin_client.get("/statements/?month=2026-10&format=csv"))
    assert text == run("statements", "show", "2026-10", "--format", "csv")
    rows = list(csv.DictReader(text.splitlines()))
    report = admin_client.get("/api/v1/costs/?window=2026-10").json()
    assert sum(Decimal(row["total"]) for row in rows) == Decimal(report["total"]) == Decimal("0.643456789")
    assert (rows[0]["team"], rows[0]["cost_centre"]) == ("red", "'=CC-1")
    late = [rows[-1][name] for name in ("type", "entry", "belongs_to", "adjustment", "due_rounded")]
    assert late == ["overhead", "adjustment", "2026-09", "-1.16543211", "-1.17"]
    assert admin_client.get(f"{SEPTEMBER}?by=workload").json() == run(
        "statements", "show", "2026-09", "--by", "workload", "--format", "json"
    )


def test_a_teams_token_reads_that_team_alone_and_changes_nothing(client):
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {create_token('red', team='red')}"
    assert [one["team"] for one in client.get(SEPTEMBER).json()["statements"]] == ["red"]
    assert "blue" not in body(client.get(f"{SEPTEMBER}?by=workload&format=csv"))
    other, nobody = (client.get(SEPTEMBER, {"team": team}) for team in ("blue", "nobody"))
    assert (other.status_code, other.json()) == (404, nobody.json())
    assert client.get(SEPTEMBER, {"team": ""}).status_code == 404
    assert client.get(f"{SEPTEMBER}bills/").status_code == 403
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {create_token('all')}"
    assert client.post(f"{SEPTEMBER}close/").status_code == 403
    assert client.patch("/api/v1/statement-policy/", {"idle": "shared"}, JSON).status_code == 403
    assert client.put(f"{SEPTEMBER}bills/prod/", {"amount": "1"}, JSON).status_code == 403


def test_an_administrator_sets_the_policy_and_closes(admin_client):
    wrong = admin_client.patch("/api/v1/statement-policy/", {"idle": "even"}, JSON)
    assert (wrong.status_code, wrong.json()["error"]["field"]) == (400, "idle")
    admin_client.patch("/api/v1/statement-policy/", {"idle": "shared"}, JSON)
    admin_client.patch("/api/v1/statement-policy/", {"overhead": "cost"}, JSON)
    assert admin_client.post("/api/v1/statements/2026-10/close/").status_code == 409
    closed = admin_client.post(f"{SEPTEMBER}close/?confirm=true").json()
    assert (closed["closed_by"], closed["due_rounded"]) == ("admin", "7.60")
    assert closed["policy"] == {"basis": "effective", "idle": "shared", "shared": "separate", "overhead": "cost"}
    months = admin_client.get("/api/v1/statements/").json()["months"]
    assert [month["status"] for month in months] == ["closed", "open", "open", "running"]
    assert admin_client.get("/api/v1/statements/2025-01/").status_code == 404
    assert admin_client.get("/api/v1/statements/soon/").status_code == 400


def test_a_bill_is_set_against_what_was_stated(admin_client, run):
    run("statements", "close", "2026-09", "--yes")
    set_price("control-plane", "0.25")
    entered = admin_client.put(f"{SEPTEMBER}bills/prod/", {"amount": 8.25}, JSON).json()
    assert [entered[name] for name in ("stated", "current", "billed", "difference")] == ["7.6", "7.7", "8.25", "0.65"]
    assert admin_client.put(f"{SEPTEMBER}bills/typo/", {"amount": "1"}, JSON).json()["error"]["field"] == "cluster"
    assert run("statements", "billed", "2026-09", "prod", "$7", "--format", "json")["bills"][0]["difference"] == "-0.6"
    with pytest.raises(CommandError, match="either an amount or --forget"):
        run("statements", "billed", "2026-09", "prod")
    assert admin_client.delete(f"{SEPTEMBER}bills/prod/").status_code == 204
    assert admin_client.get(f"{SEPTEMBER}bills/").json()["bills"][0]["difference"] is None


def test_the_command_prints_a_team_by_workload(run):
    close("2026-09")
    set_price("m5.xlarge", "1.04")
    table = " ".join(run("statements", "show", "2026-10", "--team", "red").split())
    assert "prod/shop/Pod/till $0.18" in table
    assert "Adjustment for September 2026 $0.90" in table
    assert table.endswith("$0.18 $0.90 $1.08 Adjustments for September 2026: After closing, prices changed.")
