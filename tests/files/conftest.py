from functools import partial

import pytest

from tests.files.tables import load_bytes


@pytest.fixture
def read(tmp_path):
    return partial(load_bytes, tmp_path)
