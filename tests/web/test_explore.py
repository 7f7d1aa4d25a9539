"""The explorer's counts, against Polars."""

import json
from datetime import date, timedelta
from urllib.parse import quote

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.web import steps
from tests.web.steps import bar, button, card, expect_bar, expect_rows


def test_clicks_combine_and_back_undoes_them(page, dataset, shoppers):
    page.goto(f"/#/explore?dataset={dataset}")
    bar(page, "region", "north").click()
    bar(page, "region", "east").click()
    bar(page, "plan", "plus").click()
    two_regions = shoppers.filter(pl.col("region") != "south")
    expect_rows(page, len(two_regions.filter(plan="plus")))
    expect_bar(page, "bought", "yes", len(two_regions.filter(plan="plus", bought="yes")))
    expect_bar(page, "plan", "basic", len(two_regions.filter(plan="basic")))
    page.go_back()
    expect_rows(page, len(two_regions))
    bar(page, "region", "east").click()
    expect_rows(page, len(shoppers.filter(region="north")))
    button(page, "Remove the filter on region").click()
    expect_rows(page, len(shoppers))


def test_ranges_are_chosen_and_widened_by_keyboard(page, dataset, shoppers):
    page.goto(f"/#/explore?dataset={dataset}")
    bar(page, "age", "30 to 34").press("Enter")
    expect_rows(page, shoppers["age"].is_between(30, 34).sum())
    for key in ("ArrowRight", "ArrowRight", "Shift+Enter"):
        page.keyboard.press(key)
    expect_rows(page, shoppers["age"].is_between(30, 44).sum())
    expect(card(page, "age").get_by_role("button", pressed=True)).to_have_count(3)
    bar(page, "age", "75 and up").click(modifiers=["Shift"])
    expect_rows(page, (shoppers["age"] >= 30).sum())


def test_search_finds_a_rare_value_under_the_filter(page, dataset, shoppers):
    rarest = shoppers["shop"].value_counts().sort("count", "shop")["shop"][0]
    page.goto(f"/#/explore?dataset={dataset}")
    bar(page, "plan", "basic").click()
    card(page, "shop").get_by_role("searchbox").fill(rarest.upper())
    expect_bar(page, "shop", rarest, len(shoppers.filter(shop=rarest, plan="basic")))
    card(page, "shop").get_by_role("searchbox").fill("no such shop")
    expect(card(page, "shop")).to_contain_text("No value matches.")


def test_a_cross_table_lives_in_the_address_and_filters(page, dataset, shoppers):
    page.goto(f"/#/explore?dataset={dataset}")
    button(page, "Put plan in a cross-table").click()
    button(page, "Put bought in a cross-table").click()
    cells = page.get_by_role("table", name="plan by bought").get_by_role("button")
    counts = shoppers.group_by("plan", "bought").len().sort("plan", "bought")
    shares = counts.select(pl.col("len") / pl.col("len").sum().over("plan")).to_series()
    expect(cells).to_have_text([f"{share:.1%}" for share in shares])
    steps.open_tab(page, "Counts")
    page.reload()
    expect(cells).to_have_text([f"{n:,}" for n in counts["len"]])
    cells.last.click()
    expect_rows(page, counts["len"][-1])


def test_a_cross_table_of_ranges_and_many_values_keeps_true_totals(page, dataset):
    page.goto(f"/#/explore?dataset={dataset}&rows=shop&columns=age")
    expect(page.locator(".heat tbody tr")).to_have_count(40)
    expect(page.locator(".heat tfoot td").last).to_have_text("4,000")
    expect(card(page, "Cross-table")).to_contain_text("Only the 40 commonest values of shop")


@pytest.mark.parametrize(
    ("values", "label", "rows"),
    [
        ([2**53, 2**53 + 1, 2**53 + 1, -(2**63) + 1], "9007199254740993", 2),
        ([2**60 + n for n in range(20)], str(2**60 + 1), 1),
        (["null", None, None, "a"], "(missing)", 2),
        (["null", None, None, "a"], "null", 1),
        ([True, False, False], "false", 2),
        ([0, 0, 1], "0", 2),
        ([-float("inf"), *map(float, range(20))], "-Infinity to < 1", 2),
        ([float("inf"), float("inf"), 1.5], "Infinity", 2),
        ([0.1, 0.1 + 0.2, 0.3], "0.30000000000000004", 1),
        ([date(2020, 1, 1) + timedelta(days) for days in range(366)], "2020-02-01 to < 2020-03-01", 29),
    ],
)
def test_a_value_survives_the_address(page, upload, values, label, rows):
    page.goto(f"/#/explore?dataset={upload(pl.DataFrame({'x': values, 'other': 'same'}))}")
    bar(page, "x", label).click()
    page.reload()
    expect_rows(page, rows)
    expect(card(page, "x").get_by_role("button", pressed=True)).to_have_count(1)
    bar(page, "x", label).click()
    expect_rows(page, len(values))


def test_a_filter_from_a_tree_can_be_changed(page, dataset, shoppers):
    where = {"region": {"not": ["north"]}, "age": {"gt": 47, "missing": True}}
    page.goto(f"/#/explore?dataset={dataset}&where={quote(json.dumps(where))}")
    expect(page.locator(".chip")).to_have_text(["region is not north", "age > 47 or missing"])
    bar(page, "region", "east").click()
    expect_rows(page, len(shoppers.filter(pl.col("age") > 47, region="south")))


def test_rows_appended_meanwhile_show_at_the_next_click(page, http, upload):
    dataset = upload(pl.DataFrame({"colour": ["red", "blue"], "size": ["small", "large"]}))
    page.goto(f"/#/explore?dataset={dataset}")
    expect_bar(page, "colour", "red", 1)
    http.post(f"/v1/datasets/{dataset}/rows", content=b"colour,size\ngreen,small\n").raise_for_status()
    bar(page, "size", "small").click()
    expect_bar(page, "colour", "green", 1)
    expect(page.get_by_text("66.7% of 3")).to_be_visible()


def test_of_500_columns_only_those_in_sight_are_counted(page, upload):
    asked = set()
    page.on("request", lambda request: request.url.endswith("/crosstab") and asked.update(request.post_data_json["by"]))
    page.goto(f"/#/explore?dataset={upload(pl.DataFrame({f'c{n}': ['a', 'b', 'b'] for n in range(500)}))}")
    bar(page, "c0", "b").click()
    expect_bar(page, "c1", "a", 0)
    page.get_by_label("Find a column").fill("c499")
    expect_bar(page, "c499", "a", 0)
    assert len(asked) < 40
