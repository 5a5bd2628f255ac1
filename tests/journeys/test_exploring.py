from playwright.sync_api import expect

from tests.support.browser import create_administrator, settled
from tests.support.changing import replica
from tests.support.objects import dump, node


def test_someone_narrows_a_view_saves_it_and_asks_why_it_changed(costboard, page):
    for day, cpu in ((1, "1"), (3, "2")):  # the resize falls midway
        objects = dump(node(), replica(cpu=cpu, labels={"tier": "front"}), replica("vault-0", "blue"))
        costboard("snapshot", "prod", "--file", "-", "--at", f"2026-09-0{day}", stdin=objects)
    with costboard.serving() as server:
        create_administrator(page, server)
        page.goto(f"{server.url}/explorer/?start=2026-09-02&end=2026-09-03")
        page.get_by_text("Add a filter").click()
        page.get_by_label("Filter by").select_option("A label…")
        page.locator("#filter-key").fill("ti")
        expect(page.locator("#filter-keys option")).to_have_text(["tier"])
        page.locator("#filter-key").fill("tier")
        page.get_by_label("Value", exact=True).focus()
        expect(page.locator("#filter-values option")).to_have_text(["front"])
        page.get_by_label("Value", exact=True).fill("front")
        page.get_by_role("button", name="Filter", exact=True).click()
        page.get_by_text("Add a dimension").click()
        page.get_by_label("Also group by").select_option("Team")
        page.get_by_role("button", name="Group", exact=True).click()
        page.get_by_text("Save", exact=True).click()
        page.get_by_label("Name", exact=True).fill("Front")
        page.get_by_role("button", name="Save report").click()
        page.get_by_role("link", name="Saved reports (1)").click()
        page.get_by_role("link", name="Front").click()
        expect(page.get_by_role("heading", name="By namespace, team")).to_be_visible()
        page.get_by_role("link", name="Why did it change?").click()
        # A vCPU is 9/52 of $0.192 an hour.
        expect(page.locator(".because h2")).to_have_text("Cost rose by $0.80, because pods grew (+$0.80).")
        page.locator("summary", has_text="Pod size").click()
        expect(page.locator(".behind")).to_contain_text("1 vCPU, 4 GiB → 2 vCPU, 4 GiB")

        page.route("**/overview/changes/*", lambda route: route.abort("connectionreset"))
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#changed")).to_contain_text("This could not be loaded.")

        # Background work ends while someone is choosing.
        settled(page)
        page.get_by_text("Idle and overhead").click()
        page.get_by_label("Overhead").select_option("even")
        page.evaluate("""() => {
            const banner = document.querySelector("main").appendChild(document.createElement("div"));
            Object.assign(banner.dataset, { progress: "/progress/", stage: "ledger" });
            follow(banner);
        }""")
        expect(page.get_by_text("There may be newer figures.")).to_be_visible()
        expect(page.get_by_label("Overhead")).to_have_value("even")
