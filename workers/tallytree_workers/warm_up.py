"""Loading the kernels of training before the first real task has to wait for them."""

import numpy as np
import polars as pl

from tallytree_core.table.load import load
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train

_ROWS = 600


def load_kernels() -> None:
    """Grow a small tree for each of the two usual kinds of target. Rarer kernels load when they are first needed."""
    row = np.arange(_ROWS)
    columns = {"a": row % 2, "b": row % 3, "c": row % 299 / 2}
    amount = row % 2 * 4.5 + row % 3 + row % 7 / 10
    for target in (amount > 5.5, amount):
        train(load(pl.DataFrame(columns | {"y": target})).table, TreeSettings(target="y"), threads=1)
