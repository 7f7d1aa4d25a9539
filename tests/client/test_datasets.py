import gc
import io
import os
import threading
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallytree

COLUMNS = {"colour": ["red", "red", "blue"], "size": [1, None, 3]}
CSV = b"colour,size\nred,1\nred,\nblue,3\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path,
        lambda path: str(path),
        lambda path: CSV,
        lambda path: io.BytesIO(CSV),
        lambda path: io.StringIO(CSV.decode()),
        lambda path: COLUMNS,
        lambda path: pl.DataFrame(COLUMNS),
        lambda path: pl.DataFrame(COLUMNS).lazy(),
        lambda path: pl.DataFrame(COLUMNS).to_dicts(),
        lambda path: pd.DataFrame(COLUMNS).convert_dtypes(),
        lambda path: pa.table(COLUMNS),
    ],
    ids=["path", "str", "bytes", "binary", "text", "dict", "polars", "lazy", "rows", "pandas", "arrow"],
)
def test_every_form_of_a_table_gives_the_same_dataset(client, name, tmp_path, make):
    (tmp_path / "t.csv").write_bytes(CSV)
    dataset = client.upload(name, make(tmp_path / "t.csv"))
    assert [(c.name, c.type, c.distinct, c.missing) for c in dataset.columns] == [
        ("colour", "text", 2, 0),
        ("size", "integer", 2, 1),
    ]
    assert dataset.crosstab(["colour", "size"]).to_dict() == {("blue", 3): 1, ("red", 1): 1, ("red", None): 1}


def test_a_named_pipe_is_read_once(client, name, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CSV], daemon=True).start()
    assert client.upload(name, pipe).rows == 3


def test_a_frame_keeps_its_types_and_the_order_of_its_categories(client, name):
    grade = pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"grade": grade, "code": ["007", "1", "2"], "day": [date(2024, 1, d) for d in (1, 2, 3)]})
    dataset = client.upload(name, frame)
    assert [column.type for column in dataset.columns] == ["text", "text", "date"]
    assert dataset.columns[0].order == ["low", "mid", "high"]
    assert dataset.count({"grade": {"ge": "mid"}}) == 2


def test_read_options_reach_the_reader(client, name):
    dataset = client.upload(name, b"a|b\n1|x\n2|?\n3|-\n", delimiter="|", missing=["?", "-"], text=["a"])
    assert [(column.type, column.missing) for column in dataset.columns] == [("text", 0), ("text", 2)]


def test_the_life_of_a_dataset(client, name):
    dataset = client.upload(name, CSV)
    assert dataset.count({"colour": "red"}) == 2
    info = dataset.append({"size": [4, 4], "colour": ["green", "red"]})
    assert (info.rows, info.version, dataset.rows, dataset.version) == (5, 2, 5, 2)
    assert client.dataset(name).count({"colour": "red"}) == 3
    assert dataset.retype({"size": "text"}).columns[1].type == "text"
    assert name in [each.name for each in client.datasets()]
    assert client.upload(name, CSV, replace=True).rows == dataset.rows == 3
    dataset.delete()
    assert name not in [each.name for each in client.datasets()]
    with pytest.raises(tallytree.UnknownDataset):
        dataset.count()


def test_only_an_append_with_the_same_key_is_a_repeat(client, name):
    dataset = client.upload(name, CSV)
    assert [dataset.append(CSV).rows for _ in range(2)] == [6, 9]
    assert [dataset.append(COLUMNS, idempotency_key="june").rows for _ in range(2)] == [12, 12]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda c, name: c.upload(name, CSV), tallytree.DatasetExists, "exists already"),
        (lambda c, name: c.upload("x", "absent.csv"), tallytree.UnreadableFile, "absent.csv"),
        (lambda c, name: c.upload("x", Path()), tallytree.UnreadableFile, "directory"),
        (lambda c, name: c.upload("x", 7), tallytree.InvalidRequest, "int"),
        (lambda c, name: c.upload("x", CSV, seperator=";"), tallytree.InvalidRequest, "seperator"),
        (lambda c, name: c.upload("a/b", CSV), tallytree.InvalidRequest, "name"),
        (lambda c, name: c.upload("", CSV), tallytree.InvalidRequest, "name"),
        (lambda c, name: c.upload(CSV, "x"), tallytree.InvalidRequest, "name"),
        (lambda c, name: c.dataset(name[:-1]), tallytree.UnknownDataset, "Did you mean"),
        (lambda c, name: c.dataset(f"{name}?x"), tallytree.UnknownDataset, "no dataset"),
        (lambda c, name: c.dataset(f"{name}/adtree"), tallytree.UnknownDataset, "no dataset"),
        (lambda c, name: c.dataset(""), tallytree.UnknownDataset, "no dataset"),
        (lambda c, name: c.tree("../datasets"), tallytree.UnknownTree, "no tree"),
        (lambda c, name: c.training("nothing"), tallytree.UnknownTraining, "no training"),
        (lambda c, name: c.dataset(name).append({"colour": ["red"]}), tallytree.DoesNotFit, "size"),
        (lambda c, name: c.dataset(name).retype({"size": "big"}), tallytree.InvalidRequest, "types.size"),
    ],
)
def test_mistakes_raise_our_errors(client, name, call, error, words):
    client.upload(name, CSV)
    with pytest.raises(error, match=words):
        call(client, name)


def test_a_closed_client_says_so(client, name):
    dataset = client.upload(name, CSV)
    client.close()
    with pytest.raises(tallytree.Unavailable, match="closed"):
        dataset.count()


def test_a_store_is_reopened_with_its_data_by_one_writer_at_a_time(tmp_path):
    with tallytree.open(tmp_path / "store", memory_budget="32MiB", threads=1) as client:
        assert client.upload("t", CSV).adtree().budget == 32 << 20
        with pytest.raises(tallytree.StoreUnusable):
            tallytree.open(tmp_path / "store")
    with tallytree.open(str(tmp_path / "store")) as client:
        assert client.dataset("t").count({"colour": "red"}) == 2


def test_a_scratch_store_lasts_as_long_as_anything_uses_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    dataset = tallytree.open().upload("t", CSV)
    gc.collect()
    assert dataset.count() == 3
    assert list(tmp_path.iterdir())
    del dataset
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_commas_join_missing_values_in_a_url_but_not_in_the_sdk(client, http, name):
    content = b'word,n\na,1\nb,2\n"a,b",3\nc,4\n'
    assert client.upload(name, content, missing=["a,b"]).columns[0].missing == 1
    for query, missing in ("a,b", 2), ("a\\,b", 1), ("a, b&missing=c", 3):
        answer = http.put(f"/v1/datasets/{name}?replace=true&text=word,n&missing={query}", content=content).json()
        assert [(each["type"], each["missing"]) for each in answer["columns"]] == [("text", missing), ("text", 0)]


def test_a_float32_is_the_same_value_once_it_is_widened(client, name):
    frame = pl.DataFrame({"x": pl.Series([0.1, 0.2, -9.9] * 100, dtype=pl.Float32), "y": list("abc") * 100})
    dataset, rows = client.upload(name, frame, missing=["-9.9"]), frame.head(3).to_dicts()
    assert dataset.counts([{"x": rows[0]["x"]}, {"x": {"ge": rows[1]["x"]}}, {"x": 0.100000001}]) == [100, 100, 0]
    tree = dataset.train("y")
    for widened in rows, client.upload(f"{name}-widened", rows):
        scores = tree.predict(widened)
        assert (list(scores["predicted"])[:2], list(scores["unseen"])) == (["a", "b"], [False, False, True])
    dataset.append(rows)
    dataset.append(pl.DataFrame(rows).write_csv().encode())
    assert [dataset.count({"x": value}) for value in (0.1, 0.2, None)] == [102, 102, 102]
