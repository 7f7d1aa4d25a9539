"""Every way to send a row down a tree gives the same node."""

import sqlite3
from contextlib import closing
from datetime import date
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot

from tallytree_core.export import export
from tallytree_core.scoring.saved import load_tree
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.table.load import load
from tallytree_core.table.where import matching_rows
from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train
from tests.trees.planted import frame_of, plant, walk, wire_rows

TARGETS = ["class", "amount", 'it\'s "q"', "code", "launch"]
SHAPES = {f"random {seed}": {"seed": seed, "target": TARGETS[seed % 5]} for seed in range(15)}
SHAPES |= {"root alone": {"seed": 0, "depth": 0}, "deepest": {"seed": 1, "depth": limits.DEPTH, "chain": True}}
FRAME = frame_of(400, seed=99, unseen=True)
SQLITE_TYPES = {"String": "TEXT COLLATE NOCASE", "Float64": "REAL", "Int64": "INTEGER", "Boolean": "BOOLEAN"}

every_shape = pytest.mark.parametrize("shape", SHAPES)


@cache
def scored(shape):
    options = SHAPES[shape]
    tree = load_tree(export(plant(frame_of(3000 if "chain" in options else 300, options["seed"]), **options), "json"))
    assert max(node.depth for node in tree.nodes) == options.get("depth", 4) or shape.startswith("random")
    return tree, Scorer(tree).score(FRAME)


@pytest.mark.kernels
@every_shape
def test_predict_and_where_follow_the_conditions(shape):
    tree, scores = scored(shape)
    paths, unseen = zip(*(walk(tree, row) for row in wire_rows(FRAME)), strict=True)
    assert scores.node.tolist() == [path[-1] for path in paths]
    assert scores.unseen.tolist() == list(unseen)
    table = load(FRAME).table
    for node in tree.nodes:
        assert matching_rows(table, node.where).tolist() == [node.id in path for path in paths], node.where


@pytest.mark.kernels
@every_shape
def test_every_kind_of_source_scores_alike(shape, tmp_path, monkeypatch):
    monkeypatch.setattr("tallytree_core.scoring.scorer._ROWS_PER_THREAD", 100)
    monkeypatch.setattr("tallytree_core.scoring.routing._BLOCK_ROWS", 150)
    tree, scores = scored(shape)
    FRAME.write_parquet(tmp_path / "rows")
    shouting = FRAME.rename(str.upper).select(reversed([name.upper() for name in FRAME.columns]))
    sharded = load(shouting, shard_rows=64).table
    for source in (wire_rows(FRAME), FRAME.to_dicts(), FRAME.to_arrow(), shouting, tmp_path / "rows", sharded):
        again = Scorer(tree, threads=2).score(source)
        assert np.array_equal(again.node, scores.node)
        assert np.array_equal(again.unseen, scores.unseen)


@every_shape
def test_sql_in_duckdb(shape):
    tree, scores = scored(shape)
    with duckdb.connect() as db:
        db.register('my "rows"; --', FRAME.to_arrow())
        found = db.sql(export(tree, "sql", "duckdb", 'my "rows"; --')).pl()
    assert found.columns == [*FRAME.columns, "node_2", "predicted"]
    assert found["node_2"].to_list() == scores.node.tolist()
    assert found["predicted"].to_list() == scores.predicted.to_list()


@every_shape
@pytest.mark.parametrize("spell", [str, lambda moment: moment.isoformat()])
def test_sql_in_sqlite_whatever_the_collation(shape, spell):
    tree, scores = scored(shape)
    columns = [
        f'"{name.replace(chr(34), chr(34) * 2)}" {SQLITE_TYPES.get(str(kind), "TEXT")}'
        for name, kind in FRAME.schema.items()
    ]
    rows = [[spell(value) if isinstance(value, date) else value for value in row] for row in FRAME.iter_rows()]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE data ({', '.join(columns)})")
        db.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(columns))})", rows)
        *_, nodes, predicted = zip(*db.execute(export(tree, "sql", "sqlite", "main.data")), strict=True)
    assert list(nodes) == scores.node.tolist()
    expected = scores.to_wire()["predicted"]
    assert list(predicted) == (expected if scores.classes else pytest.approx(expected, rel=1e-15))


@pytest.mark.parametrize("shape", ["random 0", "random 2", "random 4", "deepest"])
@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake"])
def test_sql_of_other_dialects_reads_back_with_the_same_text(shape, dialect):
    tree, _ = scored(shape)

    def texts(dialect):
        (query,) = sqlglot.parse(export(tree, "sql", dialect), dialect)
        strings = {literal.this for literal in query.find_all(sqlglot.exp.Literal) if literal.is_string}
        return strings - {"inf", "-inf"}, {column.name for column in query.find_all(sqlglot.exp.Column)}

    assert texts(dialect) == texts("duckdb")


@every_shape
def test_python(shape):
    tree, scores = scored(shape)
    module = {}
    exec(export(tree, "python"), module)
    as_pandas = FRAME.to_pandas(use_pyarrow_extension_array=True).to_dict("records")
    for rows in (FRAME.to_dicts(), wire_rows(FRAME), as_pandas):
        found = [module["predict"](row) for row in rows]
        assert [each["node"] for each in found] == scores.node.tolist()
        assert [each["predicted"] for each in found] == scores.predicted.to_list()
    if scores.classes:
        assert [[each["probabilities"][c] for c in scores.classes] for each in found] == scores.probabilities.tolist()


@every_shape
def test_pmml(shape, pypmml):
    tree, scores = scored(shape)
    model = pypmml.Model.fromString(export(tree, "pmml"))
    rows = [{name: row[name] for name in model.inputNames} for row in wire_rows(FRAME)[:120]]
    found = [model.predict(row) for row in rows]
    node = next(name for name in model.outputNames if name.startswith("node"))
    assert [int(each[node]) for each in found] == scores.node.tolist()[:120]
    assert [each["predicted"] for each in found] == scores.to_wire()["predicted"][:120]
    if tree.target.name == "class":
        rates = [[each[f"probability_{category}"] for category in scores.classes] for each in found]
        assert np.allclose(rates, scores.probabilities[:120])


@pytest.mark.parametrize("scale", ["ordinal", "continuous"])
@pytest.mark.parametrize("first", [17 * 10**17, -17 * 10**17])
def test_pmml_refuses_a_cut_that_doubles_would_blur(scale, first):
    frame = pl.DataFrame({"x": [first, first + 10] * 100, "y": ["p", "q"] * 100})
    tree = train(load(frame).table, TreeSettings(target="y", types={"x": scale}))
    with pytest.raises(InvalidRequest, match=f"cannot tell {first} from the next whole number in 'x'"):
        export(tree, "pmml")


@pytest.mark.parametrize("scale", ["continuous", "nominal"])
def test_pmml_scores_widened_float32(pypmml, scale):
    frame = pl.DataFrame({"x": pl.Series([0.1, 0.2, 0.7, 0.9] * 100, dtype=pl.Float32), "y": ["p", "q"] * 200})
    model = pypmml.Model.fromString(
        export(train(load(frame).table, TreeSettings(target="y", types={"x": scale})), "pmml")
    )
    assert [model.predict({"x": x})["predicted"] for x in [0.1, 0.2, 0.7, 0.9, *frame["x"][:4]]] == ["p", "q"] * 4


def test_pmml_of_codes_past_32_bits(pypmml):
    codes = [4_000_000_001, 4_000_000_002, 4_000_000_003]
    frame = pl.DataFrame({"x": codes * 100, "y": [codes[0], codes[1], codes[0]] * 100})
    written = export(train(load(frame).table, TreeSettings(target="y", types={"x": "nominal"})), "pmml")
    assert '"integer"' not in written
    model = pypmml.Model.fromString(written)
    assert [model.predict({"x": code})["predicted"] for code in codes] == [codes[0], codes[1], codes[0]]
