"""Times in a zone that is only an offset, as pandas parses them from text."""

from datetime import datetime

import pandas as pd
import pyarrow as pa
import pytest

from tallytree_core.table.load import load


@pytest.mark.parametrize("form", ["pandas", "pyarrow", "to_parquet", "to_feather"])
def test_an_offset_is_read_as_utc(form, tmp_path):
    source = frame = pd.DataFrame({"t": pd.to_datetime(["2020-01-01T10:00+05:30", "2020-01-02T03:00+05:30"])})
    if form == "pyarrow":
        source = pa.table(frame)
    elif form != "pandas":
        getattr(frame, form)(source := tmp_path / "times")
    times = load(source).table.column("t").dictionary.values.drop_nulls().to_list()
    assert times == [datetime(2020, 1, 1, 4, 30), datetime(2020, 1, 1, 21, 30)]
