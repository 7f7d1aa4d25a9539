"""What objects look like in a notebook and on a terminal."""

from html.parser import HTMLParser

from jupyter_client.manager import run_kernel

import tallytree
from tests.support.cluster import Cluster, shoppers, upload


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(hostile):
    column = hostile.columns[0]
    with tallytree.open() as client:
        dataset = client.upload("hostile", hostile)
        shown = [
            dataset,
            dataset.crosstab(column),
            dataset.crosstab(["y", column]),
            dataset.train("y"),
            dataset.train(column, predictors=["y"]).predict(hostile),
        ]
        for each in shown:
            page = Page(each._repr_html_())
            assert not page.tags & {"script", "img"}
            assert "<script>" in page.text or "<img" in page.text
            assert not {"\x1b", "\x07"} & set(str(each) + repr(each))


def test_two_columns_make_a_two_way_table_and_others_a_list():
    with tallytree.open() as client:
        dataset = client.upload("t", {"a": ["x", "x", "日本", None], "b": [True, False, True, True]})
        assert repr(dataset.crosstab(["a", "b"])).splitlines() == [
            "a \\ b      false  true  total",
            "─────────  ─────  ────  ─────",
            "x              1     1      2",
            "日本           0     1      1",
            "(missing)      0     1      1",
            "total          1     3      4",
        ]
        assert repr(dataset.crosstab("b", top=1)).splitlines() == [
            "b     count  share",
            "────  ─────  ─────",
            "true      3  75.0%",
            "4 rows; 1 cell",
        ]


def test_a_long_table_is_cut_unless_asked_for_whole():
    with tallytree.open() as client:
        cells = client.upload("t", {"n": list(range(1000))}).crosstab("n")
    assert repr(cells).endswith("1,000 cells, the first 50 shown")
    assert len(cells.to_text().splitlines()) == 1003


def test_a_notebook_shows_progress_and_then_clears_it(tmp_path):
    shown = []

    def on_output(message):
        if data := message["content"].get("data"):
            shown.append(data["text/plain"])
            if "Queued" in shown[-1]:
                cluster.http.post(
                    f"/v1/trainings/{cluster.http.get('/v1/trainings').json()['trainings'][0]['id']}/cancel"
                )

    with Cluster(tmp_path) as cluster, run_kernel() as kernel:
        upload(cluster.http, "shoppers", shoppers())
        cell = f"import tallytree; tallytree.connect({cluster.service.url!r}).dataset('shoppers').train('y')"
        reply = kernel.execute_interactive(cell, output_hook=on_output, timeout=120)
    assert reply["content"]["ename"] == "TrainingCanceled"
    assert shown[-1] == ""
