"""From subscribing in the browser to a summary in the inbox, through the server's own beat and worker."""

import re
import sqlite3
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal

import requests

from costboard.base.clock import DAY, day_text, floor, now_s, rfc3339
from tests.support.browser import create_administrator
from tests.support.objects import T0, dump, node, pod
from tests.support.programs import eventually
from tests.support.smtp import SmtpServer


def cents(amount):
    return f"${Decimal(amount).quantize(Decimal('0.01'), ROUND_HALF_UP):,}"


def test_a_scheduled_summary_arrives_with_the_figures_of_the_api(costboard, page):
    today_s = floor(now_s(), DAY)
    old = {"created": today_s - 9 * DAY - T0, "labels": {"team": "web"}}
    new = old | {"created": today_s - DAY - T0}
    first = [node(created=old["created"]), pod("storefront", cpu="2", **old)]
    for days_ago, objects in ((2, first), (0, [*first, pod("search", **new)])):
        at = rfc3339(today_s - days_ago * DAY)
        costboard("snapshot", "prod", "--file", "-", "--at", at, stdin=dump(*objects))
    token = costboard("token", "create", "check").out.strip()

    with SmtpServer() as smtp:
        costboard.env |= {"EMAIL_URL": smtp.url, "COSTBOARD_MAIL_FROM": "Costboard <costs@example.com>"}
        with costboard.serving() as server:
            create_administrator(page, server)
            page.goto(f"{server.url}/mail/?team=web")
            assert page.get_by_label("Time zone").input_value() == "America/New_York"
            page.get_by_label("To", exact=True).fill("web-team@example.com")
            for label, value in (("Summary", "Daily"), ("At", "00:00"), ("Time zone", "UTC")):
                page.get_by_label(label, exact=True).select_option(label=value)
            page.get_by_role("button", name="Subscribe").click()
            page.get_by_text("The next summary is due").wait_for()
            with closing(sqlite3.connect(costboard.data_dir / "costboard.sqlite3", timeout=60)) as database, database:
                database.execute("UPDATE mail_subscription SET due_s = due_s - ?", [DAY])  # as if made yesterday
            [mail] = eventually(lambda: smtp.mails)

            def costs(days_ago):
                start_s = today_s - days_ago * DAY
                asked = {"team": "web", "start": day_text(start_s), "end": day_text(start_s + DAY)}
                headers = {"Authorization": f"Bearer {token}"}
                return requests.get(f"{server.url}/api/v1/costs/", asked, headers=headers, timeout=60).json()

            now, before = costs(1), costs(2)
            rise = Decimal(now["total"]) / Decimal(before["total"]) - 1
            head = re.sub(r"\r\n[ \t]", " ", mail.raw.partition(b"\r\n\r\n")[0].decode("ascii"))
            for header in (
                rf"Subject: Team web: {re.escape(cents(now['total']))}, up {rise:.1%} \(\w+ \d+ \w+ \d+\)",
                r"From: Costboard <costs@example\.com>",
                r"To: web-team@example\.com",
                r"Date: \w+, \d+ \w+ \d+ [\d:]+ GMT",
                r"Message-ID: <\S+@example\.com>",
                r"Content-Type: multipart/alternative; .*",
                r"Auto-Submitted: auto-generated",
                rf"List-Unsubscribe: +<{server.url}/unsubscribe/[\w.-]+/>",
            ):
                assert any(re.fullmatch(header, line) for line in head.split("\r\n")), head
            assert [row["name"] for row in now["rows"]] == ["storefront", "search"]
            assert all(f"{cents(row['total'])}  {row['name']}" in mail.text for row in now["rows"])
            for amount in (now["total"], before["total"], *(row["total"] for row in now["rows"])):
                assert cents(amount) in mail.text
                assert cents(amount) in mail.html

            for url in re.findall(r'href="([^"]+)"', mail.html):
                assert page.request.get(url.replace("&amp;", "&")).status == 200, url
            page.goto(re.search(r"Open this view: (\S+)", mail.text)[1])
            assert cents(now["total"]) in page.inner_text("main")

            page.goto(f"{server.url}/mail/")
            page.get_by_role("link", name="Team web: $").click()
            page.frame_locator("iframe").get_by_text("Most expensive workloads").wait_for()

            page.goto("about:blank")
            page.set_viewport_size({"width": 320, "height": 700})
            page.set_content(mail.html)
            assert page.evaluate("document.documentElement.scrollWidth") == 320

            page.goto(mail.message["List-Unsubscribe"].strip(" <>"))
            page.get_by_role("button", name="Unsubscribe").click()
            page.get_by_role("heading", name="Unsubscribed").wait_for()
        assert len(smtp.mails) == 1
