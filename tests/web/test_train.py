"""The training form, step mode and cancelling."""

import json
import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.cluster import SLOW, Cluster, shoppers, start, upload
from tests.web import steps
from tests.web.browser import watched_page
from tests.web.steps import button


def open_form(page, dataset, **settings):
    page.goto(f"/#/train?dataset={dataset}&settings={quote(json.dumps({'target': 'bought'} | settings))}")


def test_the_form_sends_what_it_shows_and_shows_it_again(page, http, dataset):
    page.goto(f"/#/explore?dataset={dataset}")
    steps.bar(page, "plan", "plus").click()
    button(page, "Train a tree").click()
    page.get_by_role("combobox", name="Target").select_option("bought")
    button(page, "None").click()
    page.get_by_role("checkbox", name="region").check()
    page.get_by_label("Validation").select_option(label="Cross-validate, 5 folds")
    page.get_by_label("Levels").fill("1")
    page.get_by_label("Smallest child").fill("2%")
    page.get_by_text("More settings").click()
    page.get_by_label("Method").select_option("exhaustive")
    page.get_by_label("Bonferroni adjustment").uncheck()
    button(page, "Grow the tree").click()
    settings = steps.finished_tree(page, http)["settings"]
    sent = {"where": {"plan": ["plus"]}, "predictors": ["region"], "max_depth": 1, "min_child": "2%"}
    assert settings | sent | {"method": "exhaustive", "bonferroni": False} == settings
    steps.open_tab(page, "Validation")
    expect(page.get_by_text("By fold:")).to_be_visible()

    page.get_by_role("link", name="Change settings").click()
    expect(page.get_by_label("Smallest child")).to_have_value("2%")
    button(page, "Grow the tree").click()
    assert steps.finished_tree(page, http)["settings"] == settings


def test_a_refused_setting_gets_the_focus(page, refusals, dataset):
    refusals.add(422)
    open_form(page, dataset, alpha_split=7)
    button(page, "Grow the tree").click()
    expect(page.get_by_role("alert")).to_contain_text("alpha_split")
    expect(page.get_by_label("Alpha to split")).to_be_focused()


def test_step_mode_takes_the_users_splits(page, http, dataset):
    open_form(page, dataset, predictors=["plan", "age", "region"], max_depth=2)
    page.get_by_label("Step by step").check()
    button(page, "Grow the tree").click()
    expect(page.get_by_role("radio", name="plan")).to_be_checked()
    expect(page.get_by_role("treeitem")).to_have_count(1)
    page.get_by_role("radio", name="region").check()
    button(page, "Split this level").click()
    expect(page.get_by_role("heading", name="Level 2: choose")).to_be_visible()
    page.reload()
    expect(page.get_by_role("treeitem")).to_have_count(3)
    steps.node(page, 2).click()
    page.get_by_role("radio", name="Do not split").check()
    button(page, "Split this level").click()
    nodes = steps.finished_tree(page, http)["nodes"]
    assert [node["split_predictor"] for node in nodes[:3]] == ["region", "plan", None]
    expect(page.get_by_role("complementary")).to_contain_text("forced")


def test_a_training_left_waiting_is_found_and_canceled(page, http, dataset):
    request = {"dataset": dataset, "target": "bought", "step": True}
    id = http.post("/v1/trainings", params={"wait": 180}, json=request).json()["id"]
    page.goto(f"/#/trees?dataset={dataset}")
    page.get_by_role("row", name="Waiting for you").get_by_role("link").click()
    button(page, "Cancel training").click()
    page.get_by_role("link", name="Back to the settings").click()
    expect(page.get_by_role("combobox", name="Target")).to_have_value("bought")
    assert http.get(f"/v1/trainings/{id}").json()["status"] == "canceled"


def test_a_training_says_why_it_waits_and_is_then_watched_as_it_grows(browser, tmp_path):
    with Cluster(tmp_path) as cluster, watched_page(browser, cluster.service.url) as page:
        upload(cluster.http, "shoppers", shoppers())
        page.goto(f"/#/training?id={start(cluster.http, 'shoppers', **SLOW)}")
        expect(page.get_by_role("complementary")).to_contain_text(re.compile("Queued.*worker"))
        expect(page.get_by_role("treeitem")).to_have_count(0)
        cluster.add_worker()
        expect(steps.node(page, 1)).to_be_attached()
        expect(page.get_by_role("heading", name=re.compile(r"Level \d of at most 8"))).to_be_visible()
        button(page, "Cancel training").click()
        expect(page.get_by_text("The training was canceled")).to_be_visible()


def test_a_training_that_cannot_succeed_says_why(page, refusals, dataset):
    refusals.add(422)
    open_form(page, dataset, where={"plan": "gold"})
    button(page, "Grow the tree").click()
    expect(page.locator(".empty p, .failure")).to_contain_text("row")
