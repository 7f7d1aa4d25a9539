"""From a file to a tree and back to its rows, on plain names and on awkward ones."""

import io

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.web import steps
from tests.web.steps import button

PLAIN = {"plan": "plan", "region": "region", "bought": "bought", "plus": "plus", "north": "north", "yes": "yes"}
AWKWARD = {
    "plan": "__proto__",
    "region": "<script>alert(1)</script>",
    "bought": "constructor",
    "plus": "<img src=x onerror=alert(1)>",
    "north": "A&B #1 it's 100% ?x=1",
    "yes": '<b>"oui", é</b>',
}


@pytest.mark.parametrize("words", [PLAIN, AWKWARD], ids=["plain", "awkward"])
def test_from_a_file_to_a_segment(page, http, name, shoppers, words):
    table = shoppers.with_columns(pl.col(pl.String).replace(words)).rename(words, strict=False)
    plus = shoppers.filter(plan="plus")
    page.goto("/")
    steps.choose_file(page, f"{name}.csv", table.write_csv())
    expect(page.get_by_text("4,000 rows · 6 columns")).to_be_visible()
    expect(page.locator("tbody .name")).to_have_text(table.columns)

    page.get_by_role("link", name="Explore the data").click()
    steps.bar(page, words["plan"], words["plus"]).click()
    page.reload()
    steps.expect_rows(page, len(plus))
    steps.expect_bar(page, words["region"], words["north"], len(plus.filter(region="north")))

    page.get_by_role("link", name="Train", exact=True).click()
    page.get_by_role("combobox", name="Target").select_option(words["bought"])
    for column in ("spend", "shop"):
        page.get_by_role("checkbox", name=column).uncheck()
    page.get_by_label(f"Scale of {words['plan']}").select_option("ordinal")
    button(page, "Grow the tree").click()
    tree = steps.finished_tree(page, http)
    assert [each["name"] for each in tree["predictors"]] == [words["plan"], "age", words["region"]]
    assert tree["settings"]["types"] == {words["plan"]: "ordinal"}
    expect(page.get_by_role("treeitem")).to_have_count(len(tree["nodes"]))

    best = plus.filter(region="north")
    page.get_by_role("treeitem", name=words["north"]).click()
    panel = page.get_by_role("complementary")
    expect(panel.locator(".rule")).to_contain_text(f"{words['region']} is {words['north']}")
    expect(panel.locator(".big")).to_have_text(f"{(best['bought'] == 'yes').mean():.1%}")
    for tab in ("Segments", "Gains", "Importance", "Validation", "Export and score"):
        steps.open_tab(page, tab)
        expect(page.locator(".panel .card").first).to_be_visible()
        expect(page.locator("main").locator("script, img, b")).to_have_count(0)

    scored = steps.downloaded(page, lambda: steps.choose_file(page, "new.csv", table.head(50).write_csv()))
    expected = http.post(f"/v1/trees/{tree['id']}/predict", json={"rows": table.head(50).to_dicts()}).json()
    assert pl.read_csv(io.StringIO(scored))["node"].to_list() == expected["node"]

    steps.open_tab(page, "Tree")
    page.get_by_role("link", name="Explore these rows").click()
    steps.expect_rows(page, len(best))


def test_from_a_dataset_to_a_tree_by_keyboard_alone(page, http, dataset):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    page.goto(f"/#/train?dataset={dataset}")
    tab_to(page.get_by_role("combobox", name="Target"))
    page.keyboard.type("bought")
    tab_to(button(page, "Grow the tree"))
    page.keyboard.press("Enter")
    tree = steps.finished_tree(page, http)
    tab_to(steps.node(page, 0))
    page.keyboard.press("ArrowRight")
    tab_to(page.get_by_role("link", name="Explore these rows"))
    page.keyboard.press("Enter")
    steps.expect_rows(page, tree["nodes"][1]["n"])
