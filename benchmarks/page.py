"""The web page in headless Chromium, at 500 columns and at over 500 nodes: from the action to the painted frame.

Opening a view stands beside the time that its data alone takes to fetch; anything else, beside one frame of a screen.
"""

import statistics
import sys
import tempfile

import numpy as np
import polars as pl

import tallytree
from benchmarks.harness import Line, report, timed
from tests.support.processes import Service
from tests.web.browser import chromium, watched_page

FRAME = 1 / 60
ROWS, COLUMNS, REPEATS = 100_000, 500, 5

# Clicks an element or follows an address, and waits for `ready` with nothing busy, then for the paint after it.
_MEASURE = """async ([action, ready]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    if (action.startsWith("#")) location.hash = action;
    else document.querySelector(action).click();
    do await frame();
    while (!document.querySelector(ready) || document.querySelector("[aria-busy=true]"));
    await new Promise(setTimeout);
    return (performance.now() - start) / 1000;
}"""


def synthetic_table():
    random = np.random.default_rng(0)
    columns = {f"c{n}": random.integers(0, 2 + n % 11, ROWS, dtype=np.uint8) for n in range(COLUMNS - 1)}
    signal = sum(columns[name] * weight for name, weight in {"c3": 9, "c4": 5, "c5": 3, "c6": 1}.items())
    return pl.DataFrame(columns | {"y": signal + random.normal(0, 3, ROWS)})


def measure(page, action, ready, before):
    """The median seconds of `action`. The step `before` runs untimed before each, and gets the repeat's number."""
    seconds = []
    for repeat in range(REPEATS):
        page.evaluate(_MEASURE, before(repeat))
        seconds.append(page.evaluate(_MEASURE, [action, ready]))
    return statistics.median(seconds)


def at_home(_):
    return ["#/", ".hero"]


def wide_lines(page, client, table):
    describing, _ = timed(lambda: client.dataset("wide").info())
    for view, ready in [("columns", "[data-key=c0]"), ("train", ".predictors li:nth-child(500)")]:
        seconds = measure(page, f"#/{view}?dataset=wide", ready, at_home)
        yield Line(f"Open the {view} view, 500 columns", "page", seconds, "fetching its data", describing, None)
    seconds = measure(page, "#/explore?dataset=wide", ".chart button", at_home)
    yield Line("Open the explorer, 500 columns", "page", seconds, "one frame", FRAME, None)

    def filtered_anew(repeat):
        return [f'#/explore?dataset=wide&where={{"c{100 + repeat}":0}}', f".chip[title^=c{100 + repeat}] ~ *"]

    seconds = measure(page, "[aria-label=c0] .bar", ".filtering", filtered_anew)
    rows = len(table.filter(c0=0, **{f"c{100 + REPEATS - 1}": 0}))
    assert page.locator(".total strong").inner_text() == f"{rows:,} rows"
    yield Line("Click a bar: a new filter on 100,000 rows by 500", "page", seconds, "one frame", FRAME, None)


def tree_lines(page, client):
    tree = client.dataset("wide").train("y", predictors=["c3", "c4", "c5", "c6"], max_depth=4).model
    size, last = f"{len(tree.nodes):,} nodes", f"[data-node='{len(tree.nodes) - 1}']"
    assert len(tree.nodes) >= 500
    fetching, _ = timed(lambda: client.tree(tree.id).model)
    seconds = measure(page, f"#/tree?id={tree.id}", ".node", at_home)
    yield Line(f"Open a tree of {size}", "page", seconds, "fetching its data", fetching, None)

    def opened_anew(repeat):
        return [f"#/tree?id={tree.id}&node={repeat + 1}", f"[data-node='{repeat + 1}'][aria-selected=true]"]

    seconds = measure(page, ".tools button:first-child", last, opened_anew)
    assert page.get_by_role("treeitem").count() == len(tree.nodes)
    yield Line(f"Expand all {size}", "page", seconds, "one frame", FRAME, None)
    seconds = measure(page, last, f"{last}[aria-selected=true]", lambda _: [".node", ".node"])
    yield Line(f"Select one of {size}, all in sight", "page", seconds, "one frame", FRAME, None)
    seconds = measure(page, "[role=tab]:nth-child(2)", ".segments", lambda _: ["[role=tab]", ".node"])
    yield Line(f"Open the segment table of {size}", "page", seconds, "one frame", FRAME, None)


def lines():
    table = synthetic_table()
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder) as service,
        tallytree.connect(service.url) as client,
        chromium() as browser,
        watched_page(browser, service.url) as page,
    ):
        client.upload("wide", table)
        page.goto("/")
        yield from wide_lines(page, client, table)
        yield from tree_lines(page, client)


if __name__ == "__main__":
    report(line for line in lines() if "".join(sys.argv[1:]) in line.work)
