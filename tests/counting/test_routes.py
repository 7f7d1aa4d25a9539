import io
import threading
from collections import Counter
from functools import partial

import numpy as np
import polars as pl
import pytest

import tallytree
from tests.support.shared import shared_path

PEOPLE = """sex,age,class,born,note
f,10,1,2010-05-01,NA
f,30,2,1990-01-31,
m,,1,,x
m,50,3,1970-12-24,007
f,18,3,2002-02-02,x
"""


@pytest.fixture
def people(http, name):
    http.put(f"/v1/datasets/{name}", content=PEOPLE).raise_for_status()
    return lambda route, **request: http.post(f"/v1/datasets/{name}/{route}", **request)


GRAMMAR = [
    ({}, 5),
    ({"sex": "f"}, 3),
    ({"sex": "f", "class": "1"}, 1),
    ({"class": 1.0}, 2),
    ({"class": 1.5}, 0),
    ({"sex": "never"}, 0),
    ({"age": None}, 1),
    ({"note": "NA"}, 1),
    ({"note": "007"}, 1),
    ({"note": 7}, 0),
    ({"age": [10, None, 99]}, 2),
    ({"age": []}, 0),
    ({"age": {"not": 10}}, 4),
    ({"age": {"not": [10, None]}}, 3),
    ({"age": {"lt": 18}}, 1),
    ({"age": {"gt": 17.5, "le": 30}}, 2),
    ({"age": {"ge": 30, "missing": True}}, 3),
    ({"born": {"ge": "2000-01-01"}}, 2),
    ({"born": "1990-01-31"}, 1),
]


def test_the_where_grammar(people):
    queries, expected = map(list, zip(*GRAMMAR, strict=True))
    for _ in ("cold", "warm"):
        assert [people("count", json={"where": where}).json()["count"] for where in queries] == expected
        assert people("counts", json={"queries": queries}).json() == {"counts": expected, "version": 1}
    assert [people("crosstab", json={"by": ["sex"], "where": where}).json()["total"] for where in queries] == expected


@pytest.mark.parametrize(
    ("where", "code", "words"),
    [
        ({"Sexx": "f"}, "unknown_column", "Did you mean 'sex'?"),
        ({"age": "old"}, "invalid_value", "'age'"),
        ({"born": "yesterday"}, "invalid_value", "'born'"),
        ({"age": {"lt": None}}, "invalid_value", "'age'"),
        ({"age": {"lt": [1]}}, "invalid_value", "'age'"),
        ({"age": {"between": [1, 2]}}, "invalid_request", '"gt"'),
        ({"age": {"not": 1, "lt": 3}}, "invalid_request", '"not"'),
        ({"age": {}}, "invalid_request", "'age'"),
        ({"sex": {"lt": "m"}}, "invalid_request", "no order"),
    ],
)
def test_a_bad_filter_is_refused_alike_everywhere(people, where, code, words):
    for route, body in {
        "count": {"where": where},
        "counts": {"queries": [{}, where]},
        "crosstab": {"by": ["sex"], "where": where},
        "independence": {"x": "sex", "y": "class", "where": where},
    }.items():
        answer = people(route, json=body)
        assert (route, answer.status_code, answer.json()["code"]) == (route, 422, code)
        assert words in answer.json()["detail"]


def test_a_large_body_is_read_and_refused_as_a_small_one_is(people, http, name):
    for padding in [], list(range(100, 100_000)):
        where = {"age": [10, 30, *padding]}
        assert people("count", json={"where": where}).json()["count"] == 2
        assert people("crosstab", json={"by": ["sex"], "where": where}).json()["counts"] == [2]
        training = {"dataset": name, "target": "class", "where": where, "predictors": ["age"]}
        tree = http.post("/v1/trainings?wait=60", json=training).json()["id"]
        assert http.post(f"/v1/trees/{tree}/evaluate", json={"where": where}).json()["n"] == 2
        assert people("count", json={"where": where, "wher": 1}).json()["field"] == "wher"
        assert "must be a JSON object" in people("count", json=[where]).json()["detail"]
        assert "not valid JSON" in people("count", content=f'{{"where": {{"age": {padding}}}').json()["detail"]


def test_a_large_crosstab_is_the_same_in_every_form(service, http, name):
    random = np.random.default_rng(0)
    texts = pl.Series([None, *(f"value {number}" for number in range(40))])
    columns = {column: texts[random.integers(len(texts), size=20_000)] for column in ("^a.*$", "count")}
    frame = pl.DataFrame(columns | {"n": random.integers(9, size=20_000)})
    rows = Counter(frame.iter_rows())
    expected = sorted(((*row, n) for row, n in rows.items()), key=lambda row: [(x is None, x) for x in row])
    with tallytree.connect(service.url) as client:
        cells = client.upload(name, frame.write_csv().encode()).crosstab(frame.columns).to_polars()
    assert (cells.rows(), cells.dtypes) == (expected, [*frame.dtypes, pl.Int64])
    ask = partial(http.post, f"/v1/datasets/{name}/crosstab", json={"by": frame.columns})
    answer = ask().json()
    assert list(zip(*answer["columns"].values(), answer["counts"], strict=True)) == expected
    for format, read in ("parquet", pl.read_parquet), ("arrow", pl.read_ipc):
        assert read(ask(params={"format": format}).content).rows() == expected


def test_a_table_of_queries(people):
    assert people("counts", content="sex,class,note\nf,1,\nf,,\n,,007\nm,9,\n").json()["counts"] == [1, 3, 1, 0]


def test_a_crosstab_as_json_and_as_arrow(people):
    query = {"by": ["sex", "born"], "where": {"class": 1}}
    columns = {"sex": ["f", "m"], "born": ["2010-05-01", None]}
    assert people("crosstab", json=query).json() == {"columns": columns, "counts": [1, 1], "total": 2, "version": 1}
    arrow = people("crosstab", json=query, headers={"Accept": "application/vnd.apache.arrow.stream"})
    frame = pl.read_ipc_stream(io.BytesIO(arrow.content)).cast({"born": pl.String})
    assert frame.to_dict(as_series=False) == columns | {"count": [1, 1]}


def test_values_are_searched_in_any_case(people, http, name):
    found = http.get(f"/v1/datasets/{name}/values", params={"column": "note", "search": "X"}).json()
    assert (found["columns"], found["counts"]) == ({"note": ["x"]}, [2])


def test_an_append_leaves_no_count_stale(http, name):
    url = f"/v1/datasets/{name}"
    http.put(url, content="colour\nred\nred\nblue\n")
    batch = {"queries": [{"colour": colour} for colour in ("red", "blue", "green")]}
    assert http.post(f"{url}/counts", json=batch).json() == {"counts": [2, 1, 0], "version": 1}
    http.post(f"{url}/rows", content="colour\ngreen\nred\n")
    assert http.post(f"{url}/counts", json=batch).json() == {"counts": [3, 1, 1], "version": 2}
    http.put(f"{url}?replace=true", content="colour\nblue\n")
    assert http.post(f"{url}/counts", json=batch).json() == {"counts": [0, 1, 0], "version": 3}


def test_a_batch_sees_one_version_while_rows_arrive(service, http, name):
    url = f"/v1/datasets/{name}"
    http.put(url, content="a,b\nx,0\n")

    def append():
        with service.http() as writer:
            for number in range(1, 40):
                writer.post(f"{url}/rows", content=f"a,b\nx,{number}\n").raise_for_status()

    writing = threading.Thread(target=append)
    writing.start()
    queries = [{"a": "x"}, {"b": {"ge": 0}}, *({"a": "x", "b": number} for number in range(40))]
    while writing.is_alive():
        answer = http.post(f"{url}/counts", json={"queries": queries}).json()
        rows = answer["version"]
        assert answer["counts"] == [rows, rows] + [1] * rows + [0] * (40 - rows)


def test_the_adtree_takes_options_and_builds_ahead(people, http, name):
    options = {"arity_threshold": 2, "clump_ratio": None, "leaf_list": 0}
    built = http.put(f"/v1/datasets/{name}/adtree", json=options | {"depth": 2}).json()
    assert built["options"].items() >= options.items()
    assert built["nodes"] > 10
    assert 0 < built["bytes"] <= built["budget"]
    assert http.get(f"/v1/datasets/{name}/adtree").json()["nodes"] == built["nodes"]
    assert people("count", json={"where": {"sex": "f", "class": 3}}).json()["count"] == 1


def test_a_million_queries_in_a_batch(people):
    body = b'{"queries": [' + b",".join([b'{"sex": "f"}, {"class": 3}'] * 500_000) + b"]}"
    assert people("counts", content=body).json()["counts"] == [3, 2] * 500_000


def test_100_000_counts_on_the_brown_corpus_equal_a_scan(service, name):
    path = shared_path("data/brown.parquet")
    corpus, rng = pl.read_parquet(path), np.random.default_rng(0)
    queries, expected = [], []
    for _ in range(50):
        columns = rng.choice(corpus.columns, rng.integers(1, 5), replace=False).tolist()
        sample = corpus.select(columns)[rng.integers(0, corpus.height, 2000)]
        # Some queries mix two rows, so that many combinations never occur.
        sample = sample.with_columns(pl.col(columns[0]).shuffle(0)) if rng.random() < 0.3 else sample
        queries += sample.to_dicts()
        scanned = corpus.lazy().join(sample.lazy(), on=columns, how="semi").group_by(columns).len().collect()
        expected += sample.join(scanned, on=columns, how="left", maintain_order="left")["len"].fill_null(0).to_list()
    with tallytree.connect(service.url) as client:
        brown = client.upload(name, path)
        assert brown.counts(queries) == expected
        assert brown.counts(queries) == expected
        brown.delete()


def test_a_parameter_that_a_route_does_not_take_is_refused_and_not_ignored(people, http, name):
    refusals = [
        http.delete(f"/v1/datasets/{name}?where=old"),
        people("count?sex=f", json={}),
        people("crosstab?formt=csv", json={"by": ["sex"]}),
    ]
    assert [(each.status_code, each.json()["field"]) for each in refusals] == [
        (422, "where"),
        (422, "sex"),
        (422, "formt"),
    ]
    assert "Did you mean 'format'?" in refusals[-1].json()["detail"]
    assert people("count", json={}).json()["count"] == 5
