from playwright.sync_api import expect

from tests.support.browser import create_administrator, settled
from tests.support.objects import dump, node, pod
from tests.support.programs import Costboard


def test_a_newcomer_signs_up_uploads_files_and_sees_what_a_deployment_costs(costboard, page, tmp_path):
    replica = pod("cart-7d9f-x", owner=("ReplicaSet", "cart-7d9f"), labels={"pod-template-hash": "7d9f"})
    (tmp_path / "nodes.json").write_bytes(dump(node()))
    (tmp_path / "pods.json").write_bytes(dump(replica).decode().encode("utf-16"))
    with costboard.serving() as server:
        page.goto(server.url)
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        create_administrator(page, server)
        for at in ("2026-05-01", "2026-05-02"):
            page.goto(f"{server.url}/upload/")
            page.get_by_label("Cluster name").fill("prod")
            page.get_by_label("Files").set_input_files([tmp_path / "nodes.json", tmp_path / "pods.json"])
            page.get_by_label("Saved at").fill(at)
            page.get_by_role("button", name="Upload").click()
            expect(page.get_by_text("Read 1 node and 1 pod.")).to_be_visible()

        # The browser is four hours behind UTC, where 1 May begins on 30 April.
        page.goto(f"{server.url}/?start=2026-05-01&end=2026-05-02&step=day")
        page.locator(".plot .xtick").wait_for()
        assert page.locator(".plot .xtick").all_text_contents() == ["1 May"]
        page.get_by_role("link", name="shop", exact=True).click()
        expect(page.get_by_role("row", name="cart")).to_contain_text("$1.15 $35.04", use_inner_text=True)
        page.get_by_role("link", name="cart").click()
        expect(page.locator("#arithmetic")).to_contain_text("costs $0.192 an hour")
        settled(page)
        page.get_by_text("Idle and overhead").click()
        page.get_by_label("Idle").select_option("shared")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".figures").first).to_contain_text("$140.16")
        settled(page)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_demo_is_loaded_with_progress_and_removed_in_one_step(costboard, page):
    with costboard.serving() as server:
        create_administrator(page, server)
        page.get_by_role("button", name="Load the demo").click()
        page.get_by_role("progressbar").wait_for()
        page.locator(".plot .bars").first.wait_for(timeout=240_000)
        expect(page.get_by_text("Demo data.")).to_be_visible()
        page.get_by_role("button", name="Remove the demo").click()
        page.get_by_role("button", name="Load the demo").wait_for()
    assert costboard.json("report")["rows"] == []


def test_serving_the_demo_adds_it_to_a_folder_of_its_own(costboard):
    with costboard.serving("--demo"):
        in_demo = Costboard(costboard.data_dir, COSTBOARD_DEMO="1").json("cluster", "list")["clusters"]
    assert [cluster["access"] for cluster in in_demo] == ["demo"] * 3
    assert costboard.json("cluster", "list")["clusters"] == []
