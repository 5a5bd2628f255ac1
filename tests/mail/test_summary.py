import csv
import io
import re

import pytest
from django.core.management import CommandError, call_command

from costboard.budgets.entry import set_budget
from costboard.mail.models import Delivery, Subscription
from costboard.mail.recipients import recipient_of
from costboard.mail.summary.content import Summary, letter
from costboard.reports import saved
from costboard.reports.window import Window
from tests.support import comparing
from tests.support.advising import findings
from tests.support.mailing import administrator, running, two_teams
from tests.support.objects import DAY, HOUR, T0, node, pod, set_price, snapshot
from tests.support.trimming import trimmed_one_after_the_other

SECOND_DAY = ("--start", "2026-09-02", "--end", "2026-09-03")


@pytest.fixture
def send(run, smtp):
    def send(*arguments, window=SECOND_DAY):
        run("summary", "--to", "finance@example.com", *window, *arguments)
        return smtp.mails[-1]

    return send


def test_a_teams_summary_has_its_figures_in_both_parts_and_nothing_of_others(teams, send):
    set_budget("30", team="web")
    mail = send("--team", "web", "--csv")
    assert mail.message["Subject"] == "Team web: $2.16, up 100.0% (Wed 2 Sep 2026)"
    for part in (mail.text, mail.html):
        for expected in ("$2.16", "from $1.08 (Tue 1 Sep 2026)", "shop-front", "+$1.08", "24 → 48 pod-hours"):
            assert expected in part
        for expected in ("$3.24 is spent, 10% of September", "forecast to end", "Days are UTC", "were not observed"):
            assert expected in part
        assert "https://costs.example.com/explorer/?by=workload&team=web&start=2026-09-02" in part.replace("amp;", "")
        assert "secret-etl" not in part
    assert "············▅█" in mail.text
    assert not re.search(r"<(script|img|link|style)|url\(", mail.html)
    assert "'Segoe UI'" in mail.html  # a line break in a string would void the rest of that style
    [attached] = mail.message.iter_attachments()
    assert attached.get_filename() == "team-web-2026-09-02.csv"
    assert [(r["name"], r["total"]) for r in csv.DictReader(io.StringIO(attached.get_content()))] == [
        ("shop-front", "2.16")
    ]


def test_the_lines_of_everything_add_up_to_its_total(teams, send):
    set_budget("3", team="web"), set_budget("900", team="data")
    text = send().text
    lines = re.findall(r"\$([\d.]+)  (\S+)", text[text.index("MOST EXPENSIVE") : text.index("BIGGEST")])
    assert lines == [("2.16", "shop-front"), ("1.08", "secret-etl"), ("1.08", "Idle"), ("2.40", "Overhead")]
    assert "Total: $6.72" in text
    assert "Budgets on track: 1 of 2. Over, or heading over: web. On track by a rough forecast only: data." in text


def test_a_month_that_has_ended_is_held_against_its_budget(teams, send, clock):
    set_budget("3", team="web")
    clock.shift(29 * DAY)
    mail = send("--team", "web", window=("--window", "last-month"))
    assert mail.message["Subject"] == "Team web: $3.24 (September 2026, incomplete)"
    assert "September ended at $3.24 or more, against a budget of $3.00. Snapshots cover 7% of it.\n" in mail.text


def test_a_month_that_is_covered_whole_ended_at_its_figure(db, clock, send):
    clock.shift(29 * DAY)
    set_price("m5.xlarge", "0.18")
    for day in (0, 30):
        snapshot(day * DAY, *running(0))
    set_budget("40", team="web")
    text = send("--team", "web", window=("--window", "last-month")).text
    assert "September ended at $32.40, against a budget of $40.00.\n" in text  # 30 days at $1.08
    assert "Not compared with the period before, which has no snapshots." in text


def test_missing_time_does_not_read_as_a_saving(db, clock, send):
    two_teams(days=1)
    snapshot(DAY + 6 * HOUR, *running(1))
    mail = send("--team", "web")
    assert mail.message["Subject"] == "Team web: $0.54 (Wed 2 Sep 2026, incomplete)"
    assert "Not compared" in mail.text
    assert "Snapshots cover 25%" in mail.text


def test_only_bars_that_lack_time_are_called_incomplete(teams, send):
    snapshot(2 * DAY + HOUR, *running(1), cluster="connected-later")
    assert "▅█ 2 Sep\nBy day, up to $2.16.\n" in send("--team", "web").text
    half_a_day = ("--start", "2026-09-02", "--end", "2026-09-02T12:00:00Z")
    assert "██ 2 Sep\nBy day, up to $1.08. Some bars are incomplete.\n" in send("--team", "web", window=half_a_day).text


def test_missing_prices_do_not_read_as_a_saving_or_as_zero(db, clock, send):
    set_price("m5.xlarge", "0.18")
    for at_s in (0, DAY):
        snapshot(at_s, node(), pod(labels={"team": "web"}))
    for at_s in (DAY, 2 * DAY):
        snapshot(at_s, node("odd", "z9.unknown", created=DAY), pod("b", "odd", created=DAY, labels={"team": "web"}))
    mail = send("--team", "web")
    assert mail.message["Subject"] == "Team web: unpriced (Wed 2 Sep 2026)"
    assert "Warning: Unpriced nodes are left out" in mail.text


def test_with_no_clusters_it_says_that_there_is_no_data(send):
    mail = send(window=())
    assert mail.message["Subject"].startswith("All costs: no data")
    assert "Not compared" not in mail.text + mail.html


def test_savings_that_have_not_been_looked_for_are_unknown(teams):
    about = Subscription(outside_address="finance@example.com", team="web")
    recipient = recipient_of(about)
    mail = letter(Summary(about, recipient.viewer, Window(T0, T0 + DAY)), recipient, "")
    assert "Not known yet.\nNo usage was measured in prod" in mail.text
    assert "Fargate and EC2 have not been compared yet for prod." in mail.text
    assert "None was found" not in mail.html


def test_a_teams_share_of_repacking_is_told_apart_from_its_findings(db, clock, send):
    comparing.set_prices()
    comparing.history(node(), node("node-2"), pod(labels={"team": "web"}, spec={"hostNetwork": True}), seconds=2 * DAY)
    mail = send("--team", "web")
    amount = re.search(r"would fall by about \$([\d.]+) if its clusters' nodes were packed well", mail.text)[1]
    assert 140.16 <= float(amount) < 2 * 140.16  # the empty one of two nodes, at $0.192 for 730 hours, can go
    assert "None was found" not in mail.text + mail.html


def test_a_summary_has_the_total_of_the_findings_and_leaves_out_what_is_dismissed(db, clock, send, run):
    comparing.set_prices()
    snapshot(DAY, *(p for n in "ab" for p in comparing.on_fargate(n, 1, memory="8Gi", labels={"team": "web"})))
    run("findings", "--dismiss", findings(name="b")[0]["id"], "--reason", "needed")
    text = send("--team", "web").text
    assert re.findall(r"\$([\d.]+)  Trim (\w) into", text) == [("32.80", "a")]
    assert "Acting on 1 finding would save $32.80 a month." in text


def test_the_three_best_savings_are_what_the_bill_would_fall_by(db, clock, send):
    comparing.set_prices()
    sizes = {"a": "0.25vCPU 0.5GB", "b": "0.25vCPU 1GB", "c": "0.25vCPU 2GB", "d": "0.5vCPU 1GB"}
    small = {"cpu": "100m", "memory": "128Mi", "labels": {"team": "web"}}
    pods = [comparing.on_fargate(n, 1, annotations={"CapacityProvisioned": s}, **small) for n, s in sizes.items()]
    keeps_the_node = pod(spec={"hostNetwork": True})
    comparing.history(node(), keeps_the_node, *(one for own in pods for one in own), seconds=2 * DAY)
    text = send("--team", "web").text
    found = re.findall(r"\$([\d.]+)  Move (\w) to EC2", text)
    # They fit in the node's spare room, so each saves 730 hours of its Fargate size.
    assert found == [("18.02", "d"), ("13.88", "c"), ("10.63", "b")], text


def test_names_stay_text(db, clock, send):
    team, name = "<b>wéb</b>\r\nBcc: other@example.com", "=1+1<script>x</script>\nTotal: $0"
    two_teams(name=name, team=team)
    mail = send("--team", team, "--csv")
    assert (mail.to, mail.message["Bcc"]) == (["finance@example.com"], None)
    assert mail.message["Subject"].strip().startswith("Team <b>wéb</b> Bcc: other@example.com: $2.16")
    assert not re.search("<script>|<b>", mail.html)
    assert "&lt;script&gt;" in mail.html
    assert "=1+1<script>x</script> Total: $0" in mail.text
    assert len(re.findall("^(Total|Bcc):", mail.text, re.MULTILINE)) == 1
    assert "'=1+1" in next(mail.message.iter_attachments()).get_content()


def test_without_a_public_address_there_are_no_links_and_both_mail_and_command_say_so(teams, smtp, settings):
    settings.PUBLIC_URL, told = "", io.StringIO()
    call_command("summary", "--to", "a@example.com", *SECOND_DAY, stdout=io.StringIO(), stderr=told)
    [mail] = smtp.mails
    assert "href" not in mail.html
    assert all("COSTBOARD_URL" in text for text in (mail.text, mail.html, told.getvalue()))


def test_the_command_fails_with_the_cause_and_leaves_nothing_to_retry(teams, send, smtp, settings):
    def fails(cause, *arguments):
        with pytest.raises(CommandError, match=cause):
            send(*arguments)

    fails("no team named 'wbe'", "--team", "wbe")
    fails("no team named ''", "--team", "")
    fails("not an email address", "--to", "a@example.com\nBcc: b@example.com")
    smtp.replies = {"finance@example.com": "550 No such user"}
    fails("550 No such user")
    smtp.stop()
    fails("Connection refused")
    settings.EMAIL_URL = ""
    fails("EMAIL_URL is not set")
    outcomes = Delivery.objects.order_by("id").values_list("state", "due_s")
    assert list(outcomes) == [("refused", None), ("failed", None), ("kept", None)]


def test_the_summary_mail_has_what_each_team_saved(db):
    comparing.set_prices()
    trimmed_one_after_the_other()

    def text(**about):
        asked = Subscription(outside_address="finance@example.com", **about)
        recipient = recipient_of(asked)
        return letter(Summary(asked, recipient.viewer, Window(T0, T0 + DAY)), recipient, "").text

    assert "SAVED SO FAR" in text()
    assert all(f"$140.16  {team}" in text() for team in ("red", "blue"))
    assert ("saves $140.16" in text(team="red"), "blue" in text(team="red")) == (True, False)


def test_a_report_on_one_pod_has_its_cost_and_budget_and_says_why_it_shows_no_change(teams):
    owner = administrator()
    report = saved.save(saved.ReportReader.of(owner), "Front", {"pod": ["front-0"], "by": ["container"]}, shared=True)
    set_budget("100", report_id=report.id)
    about = Subscription(outside_address="finance@example.com", report=report)
    summary = Summary(about, recipient_of(about).viewer, Window(T0 + DAY, T0 + 2 * DAY))
    assert (summary.total, "$32.40" in summary.outlook[0].text) == ("$1.08", True)
    assert summary.not_compared == "Not compared with the period before, since the report filters by pod."
