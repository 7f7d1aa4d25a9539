"""What a user does and looks at on the page."""

import re

from playwright.sync_api import expect


def choose_file(page, filename, content):
    file = {"name": filename, "mimeType": "text/csv", "buffer": content.encode()}
    page.locator("input[type=file]").set_input_files(file)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, column):
    return page.get_by_role("region", name=column, exact=True)


def bar(page, column, label):
    return card(page, column).get_by_role("button", name=re.compile("^" + re.escape(label).replace("/", r"\/") + ": "))


def expect_bar(page, column, label, rows):
    expect(bar(page, column, label)).to_have_accessible_name(re.compile(f": {rows:,} rows?,"))


def expect_rows(page, rows):
    expect(page.locator(".total strong")).to_have_text(f"{rows:,} row{'s' * (rows != 1)}")


def node(page, id):
    return page.locator(f"[role=treeitem][data-node='{id}']")


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def finished_tree(page, http):
    """Waits for the training on the page to end, and gives its tree as the API has it."""
    expect(page.get_by_role("tab", name="Segments")).to_be_visible()
    return http.get(f"/v1/trees/{re.search('id=([^&]+)', page.url)[1]}").json()


def downloaded(page, action):
    with page.expect_download() as download:
        action()
    return download.value.path().read_text(encoding="utf-8-sig")
