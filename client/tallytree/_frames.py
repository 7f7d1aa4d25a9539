"""Our answers as pandas frames. Polars' own conversion needs pyarrow, which a user of pandas may not have."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


def to_pandas(frame: "pl.DataFrame", index: Any = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame({series.name: _column(series) for series in frame}, index=index)


def _column(series: "pl.Series") -> Any:
    import pandas as pd
    import polars as pl

    if isinstance(series.dtype, pl.Enum):
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, series.dtype.categories.to_list(), ordered=True)
    if series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
        # Through numpy, these would turn into floats and lose the last digits of a long id.
        return pd.array(series.to_list(), dtype="boolean" if series.dtype == pl.Boolean else "Int64")
    return series.to_numpy()
