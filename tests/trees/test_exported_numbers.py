"""The SQL export in real PostgreSQL and MySQL, and every export on numbers that are easily misread."""

import numpy as np
import polars as pl
import pytest

from tallytree_core.export import export
from tallytree_core.scoring.scorer import Scorer
from tallytree_schemas.datasets import ReadOptions
from tests.support.databases import nodes_in, nodes_in_sqlite
from tests.trees.planted import grow
from tests.trees.test_agreement import FRAME, every_shape, scored

TYPES = {"String": "TEXT", "Float64": "FLOAT8", "Int64": "BIGINT", "Boolean": "BOOLEAN", "Date": "DATE"}
STEPS = {"tenths": 0.1, "sevenths": 1 / 7, "small": 1e-9 / 7, "billions": 1e10 / 7, "large": 1e20 / 7}

every_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
every_scale = pytest.mark.parametrize("scale", ["continuous", "nominal"])


def alternating(values, scale, dtype=pl.Float64, options=None):
    """A tree that parts each of `values` from the next, and their nodes."""
    frame = pl.DataFrame({"x": pl.Series(values * 100, dtype=dtype), "y": ["p", "q"] * 50 * len(values)})
    tree = grow(frame, options, types={"x": scale})
    nodes = Scorer(tree).score(frame.head(len(values))).node.tolist()
    assert all(np.diff(nodes))
    return tree, nodes


def singles(step):
    """Some float32s as they print, and as they widen."""
    values = (np.arange(1, 9) * step).astype(np.float32)
    return [float(str(value)) for value in values], values.tolist()


@every_shape
def test_sql_in_a_server(database, shape):
    tree, scores = scored(shape)
    moment = "DATETIME(6)" if database[0] == "mysql" else "TIMESTAMP"
    types = {name: TYPES.get(str(kind), moment) for name, kind in FRAME.schema.items()}
    assert nodes_in(database, tree, types, FRAME.iter_rows()) == scores.node.tolist()


@every_step
@every_scale
def test_a_tree_grown_on_a_dump_scores_columns_of_either_width(database, step, scale):
    printed, _ = singles(step)
    tree, nodes = alternating(printed, scale)
    for kind in ("FLOAT4", "FLOAT8"):
        assert nodes_in(database, tree, {"x": kind}, zip(printed)) == nodes


def test_a_list_of_plain_and_tiny_numbers_is_found_in_a_column_of_4_bytes(database):
    values = [0.7, 1e-7, 0.3]
    frame = pl.DataFrame({"x": [0.7, 1e-7, 0.3, 0.3, 0.3] * 100, "y": list("ppqqq") * 100})
    tree = grow(frame, types={"x": "nominal"})
    nodes = Scorer(tree).score({"x": values}).node.tolist()
    assert nodes[0] == nodes[1] != nodes[2]
    assert nodes_in(database, tree, {"x": "FLOAT4"}, zip(values)) == nodes


def test_a_double_just_past_a_short_cut_is_not_taken_for_a_float32(database):
    tree, nodes = alternating([0.1, float(np.float32(0.1))], "continuous")
    assert nodes_in(database, tree, {"x": "FLOAT8"}, [[0.1], [float(np.float32(0.1))]]) == nodes


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_missing_code_is_found_in_a_column_of_4_bytes(database, dtype):
    tree, nodes = alternating([1.5, 2.5, 3.5, -99.9], "continuous", dtype, ReadOptions(missing=["-99.9"]))
    assert nodes_in(database, tree, {"x": "FLOAT4"}, zip([1.5, 2.5, 3.5, -99.9])) == nodes


@every_step
@every_scale
def test_a_tree_grown_on_float32_scores_them_widened(database, step, scale):
    printed, widened = singles(step)
    tree, nodes = alternating(printed, scale, pl.Float32)
    for kind in ("FLOAT4", "FLOAT8"):
        assert nodes_in(database, tree, {"x": kind}, zip(printed + widened)) == nodes * 2


@every_step
@every_scale
def test_python_scores_widened_float32(step, scale):
    printed, widened = singles(step)
    tree, nodes = alternating(printed, scale, pl.Float32)
    module = {}
    exec(export(tree, "python"), module)
    assert [module["find_node"]({"x": x}) for x in printed + widened] == nodes * 2


@every_scale
@pytest.mark.parametrize("size", [1e-320, 1e-300, 1e-200, 1e-40, 1, 1e40, 1e200, 1e307])
def test_sqlite_reads_cuts_of_any_size(size, scale):
    for values in np.sort(np.random.default_rng(0).uniform(-9, 9, (8, 8)) * size).tolist():
        tree, nodes = alternating(values, scale)
        assert nodes_in_sqlite(tree, "REAL", values) == nodes
