from functools import partial

import pytest

from tallytree_core.table.read import machine
from tests.files.tables import load_bytes


@pytest.fixture(params=["plain", "compiled"])
def read(request, tmp_path, monkeypatch):
    """Loads bytes: once as a small file is read, and once as a large one is."""
    cells = 0 if request.param == "compiled" else 1 << 60
    monkeypatch.setattr(machine, "CELLS_TO_LOAD_KERNELS", cells)
    monkeypatch.setattr(machine, "CELLS_TO_USE_KERNELS", cells)
    return partial(load_bytes, tmp_path)
