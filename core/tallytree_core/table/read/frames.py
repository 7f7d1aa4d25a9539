"""Any data frame, or collection of rows or columns, as a Polars frame whose columns keep their types."""

import os
import uuid
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from tallytree_core.table.orders import merged_order
from tallytree_core.table.parallel import for_columns
from tallytree_core.table.read.declared import WHOLE_CATEGORIES, as_written
from tallytree_core.table.read.objects import series_of, text_of
from tallytree_core.table.read.source import check_columns, unique_names
from tallytree_core.table.types import convert
from tallytree_schemas.errors import InvalidRequest, UnreadableFile

# Polars would refuse an Arrow zone such as +05:30. Its name does not matter, since the times themselves are in UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def to_polars(source: Any) -> pl.DataFrame:
    """A data frame, a list of dicts or a dict of lists. As an Arrow file, the result loads as `source` does."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    try:
        headings, columns = _columns(source)
    except UnicodeError:
        raise UnreadableFile("The table holds text that is not valid Unicode.") from None
    if len(set(map(len, columns))) > 1:
        raise InvalidRequest("The columns of the table differ in length.")
    names = unique_names([text_of(heading) for heading in headings])
    return pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])


def _columns(source: Any) -> tuple[list[Any], list[pl.Series]]:
    if isinstance(source, Mapping):
        return list(source), [_from_values(values) for values in source.values()]
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        keys = list({key: None for row in source for key in row})
        check_columns(len(keys))
        return keys, [series_of([row.get(key) for row in source]) for key in keys]
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(source):
        source = source.copy(deep=False)
        source.attrs = {}  # pandas would copy them for each column, and read_spss puts all of a survey's labels there.
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index(allow_duplicates=True)  # An index that has a name is data.
        return list(source.columns), for_columns(_from_pandas, [column for _, column in source.items()], len(source))
    if nw.dependencies.is_pyarrow_table(source):
        return source.column_names, [_from_arrow(column) for column in source.columns]
    if nw.dependencies.is_into_series(source):
        raise InvalidRequest("A series is one column, not a table. Give its `to_frame()`.")
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        source = frame.lazy().collect().to_polars()
    elif not hasattr(source, "__arrow_c_stream__"):
        kind = type(source).__name__
        raise InvalidRequest(f"A table is a path, a data frame, a list of dicts or a dict of lists; not a {kind}.")
    table = pl.DataFrame(source)
    return table.columns, table.get_columns()


def _from_values(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidRequest("Each column of a dict must be a list of values.")
    return series_of(list(values))


def _from_pandas(column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.name == "category":
        # The code of a missing value, -1, is no unsigned number.
        codes = pl.Series(column.array.codes).cast(pl.UInt32, strict=False)
        return _categorical([_from_pandas(dtype.categories.to_series())], codes, dtype.ordered)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return _from_values(column.to_numpy())
    if dtype.kind in "mM" or hasattr(dtype, "numpy_dtype") or getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow as pa

        return _from_arrow(pa.array(column))
    return series_of(column.to_numpy(object, na_value=None).tolist())


def _from_arrow(column: Any) -> pl.Series:
    if not hasattr(column.type, "ordered"):
        return pl.Series(column)
    dictionaries, codes, start = [], [], 0
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    for dictionary, alike in groupby(chunks, lambda chunk: chunk.dictionary):
        dictionaries.append(pl.Series(dictionary))
        codes += [pl.Series(chunk.indices).cast(pl.UInt32) + start for chunk in alike]
        start += len(dictionary)
    return _categorical(dictionaries, pl.concat(codes), column.type.ordered)


def _categorical(dictionaries: list[pl.Series], codes: pl.Series, ordered: bool) -> pl.Series:
    """`codes` are places in all the `dictionaries`, laid end to end."""
    categories = pl.concat(dictionaries, rechunk=True)
    if ordered:
        texts = [convert.to_text(as_written(each)) for each in dictionaries]
        order, settled = merged_order([each.drop_nulls().unique(maintain_order=True).to_list() for each in texts])
        if not settled:
            raise InvalidRequest("The chunks of an ordered column settle no one order. Give them the same categories.")
        categories = pl.concat(texts, rechunk=True).cast(pl.Enum(order))
    elif categories.dtype == pl.String or categories.dtype.is_signed_integer():
        namespace = WHOLE_CATEGORIES if categories.dtype != pl.String else ""
        categories = categories.cast(pl.String).cast(pl.Categorical(pl.Categories(uuid.uuid4().hex, namespace)))
    return categories.gather(codes)
