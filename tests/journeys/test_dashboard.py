"""The main journeys through the demo, in Chromium. axe-core checks a third of the pages, or with TEST_THOROUGH all."""

from urllib.parse import parse_qs, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve
from playwright.sync_api import expect

from tests.support.browser import PASSWORD, create_administrator, settled
from tests.support.examples import examples
from tests.support.objects import dump, node, pod

# Pages that the walk would not reach by links alone.
UNLINKED = (
    *("/search/?q=ca", "/spot/karpenter/", "/mail/preview/", "/clusters/prod/remove/"),
    *("/teams/rules/add/?effect=fallback&namespace=tools&team=data", "/statements/close/?month=2026-05"),
)


class Visit:
    def __init__(self, page):
        self.page, self.faults = page, {}

    def check(self, with_axe=True):
        settled(self.page)
        self.page.locator("[aria-busy=true]").first.wait_for(state="detached")
        if is_swagger := self.page.url.endswith("/docs/"):
            self.page.locator(".opblock").first.wait_for()
        for fault in Axe().run(self.page).response["violations"] if with_axe else ():
            if not (is_swagger and fault["id"].startswith("landmark-")):  # Swagger UI brings a `main` of its own
                self.faults[self.page.url, fault["id"]] = [found["html"][:150] for found in fault["nodes"][:3]]

    def every_page(self, site):
        """One address of each route that links lead to, in light and dark by turns, and then on a phone."""
        waiting, seen = [f"{site}{path}" for path in ("/", *UNLINKED)], set()
        for address in waiting:
            route = resolve(urlsplit(address).path).view_name
            if route in seen or "format=" in address or (route.startswith("api:") and route != "api:docs"):
                continue
            seen.add(route)
            self.page.emulate_media(color_scheme=("light", "dark")[len(seen) % 2])
            self.page.set_viewport_size({"width": 1360, "height": 900})
            assert self.page.goto(address).ok, address
            self.check(with_axe=len(seen) % 3 < examples(3))
            links = self.page.locator("a[href]").evaluate_all("links => links.map(a => a.href)")
            waiting += [link for link in links if isinstance(link, str) and link.startswith(site) and "#" not in link]
            self.page.set_viewport_size({"width": 390, "height": 800})
            self.page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
            assert self.page.locator(".scroll:has(.bridge)").evaluate_all(
                "boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"
            )
        return seen

    def follow(self, text, within="main", heading=None):
        self.page.locator(within).get_by_role("link", name=text, exact=True).first.click()
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(heading or text)


@pytest.fixture
def visit(page):
    yield (visit := Visit(page))
    assert visit.faults == {}


def follow_the_spike(page):
    """The demo's `image-resizer` ran away. Three clicks lead from the highest bar to its container."""
    bars = page.locator(".plot .trace.bars").first.locator(".point")
    bars.last.wait_for(state="attached")
    heights = page.evaluate("""() => {
        const { data } = document.querySelector(".plot");
        return data[0].y.map((_, day) => data.reduce((sum, series) => sum + series.y[day], 0));
    }""")
    box = bars.nth(heights.index(max(heights))).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_url("**/?start=*")
    day = {name: parse_qs(urlsplit(page.url).query)[name] for name in ("start", "end")}
    page.locator("#changed .entries a").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("image-resizer")
    page.locator("[data-slot=containers] a").first.click()
    expect(page.locator(".chips").last).to_contain_text("Container: ")
    assert parse_qs(urlsplit(page.url).query).items() >= day.items()
    for section in ("Savings", "Billing", "Overview"):  # of which the first two have no dates
        page.locator(".side").get_by_role("link", name=section).click()
        expect(page.locator(".side [aria-current]")).to_have_text(section)
        page.wait_for_load_state()
    assert parse_qs(urlsplit(page.url).query) == day


def test_an_administrator_and_a_team_lead_find_their_way(costboard, page, visit):
    with costboard.serving() as server:
        page.goto(server.setup_url)
        visit.check()
        create_administrator(page, server)
        visit.check()
        costboard("demo", "load", "--days", "13")
        page.goto(f"{server.url}/compare/")
        settled(page)
        expect(page.locator("main")).to_contain_text("Mix of both")
        page.goto(server.url)
        follow_the_spike(page)
        for at in ("2026-05-01", "2026-05-02"):  # a month to close
            costboard("snapshot", "prod", "--file", "-", "--at", at, stdin=dump(node(), pod()))
        page.goto(f"{server.url}/teams/rules/add/?effect=share&namespace=monitoring")
        page.get_by_role("button", name="Save the rule").click()
        page.goto(f"{server.url}/mail/")
        page.get_by_label("To", exact=True).fill("finance@example.com")
        page.get_by_role("button", name="Subscribe").click()
        reached = visit.every_page(server.url)
        assert reached >= {"clusters.node", "workloads.one", "teams.rules.delete", "mail.subscription", "api:docs"}

        page.set_viewport_size({"width": 1360, "height": 900})
        page.goto(f"{server.url}/teams/")
        visit.follow("checkout")
        spent = page.locator(".figures strong").first.inner_text()
        visit.follow("tax-calculator")
        expect(page.locator("#arithmetic")).to_contain_text("2 vCPU / 9 GB")

        page.goto(f"{server.url}/people/add/")
        page.get_by_label("Username").fill("lead")
        page.locator("[name=password1]").fill(PASSWORD)
        page.locator("[name=password2]").fill(PASSWORD)
        page.get_by_label("checkout").check()
        page.get_by_role("button", name="Add user").click()
        page.get_by_role("button", name="Sign out").click()
        visit.check()
        page.get_by_label("Username").fill("lead")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()

        page.set_viewport_size({"width": 390, "height": 800})
        visit.check()
        visit.follow("Costs", within=".side", heading="Teams")
        expect(page.locator("main")).not_to_contain_text("storefront")
        visit.follow("checkout")
        assert page.locator(".figures strong").first.inner_text() == spent
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
