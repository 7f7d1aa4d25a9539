"""What the cluster's benchmarks share: synthetic uploads of any size, and timed trainings over HTTP."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import synthetic
from benchmarks.harness import timed
from tests.support.cluster import comparable

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
MEGABYTE_ROWS = (1 << 20) // (synthetic.PREDICTORS + 1)
"""Rows of the reference table in a MiB of coded data."""

_BLOCK_ROWS = 250_000


def write_reference(path, rows, seed=0):
    """Write rows of the reference table as Parquet, a block at a time. Gives the count of each class."""
    labels, classes = pa.array(synthetic.LABELS.to_list()), np.zeros(2, int)
    schema = pa.schema(dict.fromkeys(synthetic.draw(1)[0], pa.dictionary(pa.int8(), pa.string())))
    with pq.ParquetWriter(path, schema, compression="none", write_statistics=False) as writer:
        for start in range(0, rows, _BLOCK_ROWS):
            codes, _ = synthetic.draw(min(_BLOCK_ROWS, rows - start), seed=seed + start)
            classes += np.bincount(codes["y"], minlength=2)
            columns = [pa.DictionaryArray.from_arrays(column.view(np.int8), labels) for column in codes.values()]
            writer.write_table(pa.table(columns, schema=schema))
    return classes


def add_reference(http, rows, folder, name="reference"):
    """Upload the reference table, or append to it. Gives the count of each class among the new rows."""
    stored = http.get(f"/v1/datasets/{name}").json().get("rows", 0)
    path = Path(folder, "upload.parquet")
    classes = write_reference(path, rows, seed=stored)
    method, route = ("POST", f"/v1/datasets/{name}/rows") if stored else ("PUT", f"/v1/datasets/{name}")
    with path.open("rb") as file:
        http.request(method, route, content=file, timeout=None).raise_for_status()
    path.unlink()
    return classes


def train(http, name="reference", **settings):
    """From the request to the finished tree."""
    request = {"dataset": name, "target": "y", **settings}
    training = http.post("/v1/trainings?wait=3600", json=request, timeout=None).json()
    assert training.get("status") == "succeeded", training
    return http.get(f"/v1/trees/{training['id']}").json()


def timed_training(http, name="reference", repeats=5, **settings):
    """The median seconds once the workers have opened their shards, and the tree."""
    train(http, name, **settings)
    seconds, tree = timed(lambda: train(http, name, **settings), repeats)
    return seconds, comparable(tree)
