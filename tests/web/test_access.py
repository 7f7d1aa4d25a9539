"""The page's own files, its key and its themes."""

import pytest
from playwright.sync_api import expect

from tests.support.processes import Service
from tests.web import steps
from tests.web.browser import watched_page
from tests.web.steps import button


def test_the_page_comes_with_its_policy_and_is_revalidated(http):
    answer = http.get("/")
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "unsafe" not in answer.headers["content-security-policy"]
    assert http.get("/", headers={"If-None-Match": answer.headers["etag"]}).status_code == 304


@pytest.mark.parametrize(
    "path", ["nothing.js", "", "lib", "%2e%2e/app.py", "..%2fapp.py", "a%00b", "x" * 5000], ids=len
)
def test_only_the_pages_files_are_served(http, path):
    assert http.get(f"/static/{path}").json()["code"] == "not_found"


def test_the_browser_refuses_to_make_markup_of_a_string(browser, service):
    with browser.new_page() as page:
        page.goto(service.url)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>text</b>'")


def test_the_key_is_asked_for_and_goes_with_every_request(browser, tmp_path, shoppers):
    keys = {"TALLYTREE_API_KEY": "the-write-key", "TALLYTREE_READ_KEY": "the-read-key"}
    with Service(tmp_path, **keys) as service, watched_page(browser, service.url, {401, 403}) as page:

        def enter(key):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")

        page.goto("/")
        enter("a guess")
        expect(page.get_by_text("That key was not accepted.")).to_be_visible()
        enter("the-read-key")
        steps.choose_file(page, "shoppers.csv", shoppers.write_csv())
        expect(page.get_by_role("alert")).to_have_text("This key may only read.")
        button(page, "Use another key").click()
        enter("the-write-key")
        expect(page.get_by_role("alert")).to_have_count(0)
        steps.choose_file(page, "shoppers.csv", shoppers.write_csv())
        page.get_by_role("link", name="Predict this").last.click()
        page.reload()
        button(page, "Grow the tree").click()
        expect(button(page, "Save picture")).to_be_visible()
        assert "<svg" in steps.downloaded(page, button(page, "Save picture").click)
        assert "key" not in page.url + page.evaluate("JSON.stringify(localStorage) + document.cookie")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        colour = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor.match(/\\d+/g)")
        return max(map(int, colour)) < 64

    page.goto("/")
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    button(page, "Switch between light and dark").click()
    page.reload()
    assert not is_dark()
