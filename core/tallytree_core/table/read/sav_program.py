"""The program that turns a .sav file into a line of JSON, which describes its variables, and an Arrow file of codes."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import orjson
import polars as pl
import pyreadstat

from tallytree_core.table.read.declared import declare
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import Source, shown
from tallytree_core.table.types import scalars
from tallytree_schemas import limits
from tallytree_schemas.base import Scale
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import TallytreeError, TooLarge, UnreadableFile

_SCALES: dict[str, Scale] = {"nominal": "nominal", "ordinal": "ordinal", "scale": "continuous"}
_BLOCK_CELLS = 1 << 22
_LONGEST_RATING = 20


def main(path: Path, options: ReadOptions) -> None:
    """The line holds a problem in place of the variables, if there is one."""
    out = sys.stdout.buffer
    try:
        _, meta = _read(path, options, metadataonly=True)
        source = Source([heading or "" for heading in meta.column_names])
        frame = _whole(path, options, source.names, meta.number_rows or 0)
    except TallytreeError as error:
        out.write(orjson.dumps({"problem": error.problem()}) + b"\n")
        return
    declare(source, frame.schema)
    variables = zip(source.declared.values(), frame, source.headings, strict=True)
    specs = [_variable(spec, values, meta, heading, options.user_missing) for spec, values, heading in variables]
    out.write(orjson.dumps({"specs": [spec.model_dump() for spec in specs]}) + b"\n")
    out.write(frame.write_ipc(None, compression="lz4").getbuffer())


def _read(path: Path, options: ReadOptions, **settings: Any) -> tuple[pl.DataFrame, Any]:
    try:
        with path.open("rb") as file:
            read: tuple[Any, Any] = pyreadstat.read_sav(
                file, encoding=options.encoding, user_missing=True, output_format="polars", **settings
            )
            return read
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError, OverflowError) as error:
        raise UnreadableFile(f"The .sav file cannot be read: {shown(error)}.") from None


def _whole(path: Path, options: ReadOptions, names: list[str], rows: int) -> pl.DataFrame:
    """In blocks, as the library gives a Python object for each cell and allocates for all the rows a file claims."""
    TooLarge.check(rows * len(names), limits.SAV_CELLS, "cells in a .sav file", "Save it as CSV.")
    step = max(_BLOCK_CELLS // len(names), rows // 16)
    pieces: list[pl.DataFrame] = []
    while not pieces or (len(pieces[-1]) == step and len(pieces) * step != rows):
        TooLarge.check(len(pieces) * step * len(names), limits.SAV_CELLS, "cells in a .sav file", "Save it as CSV.")
        pieces.append(_read(path, options, row_offset=len(pieces) * step, row_limit=step)[0])
    frame = pl.concat(pieces, how="vertical_relaxed").cast({pl.Null: pl.Float64})
    frame.columns = names
    return frame


def _variable(spec: ColumnSpec, values: pl.Series, meta: Any, heading: str, user_missing: bool) -> ColumnSpec:
    scale = _SCALES.get(meta.variable_measure.get(heading))
    spec = spec.model_copy(update={"description": meta.column_names_to_labels.get(heading) or None})
    if spec.type not in ("text", "number"):
        return spec
    labels = {code: label for code, label in meta.variable_value_labels.get(heading, {}).items() if code == code}
    ranges = [(each["lo"], each["hi"]) for each in meta.missing_ranges.get(heading, [])] if user_missing else []

    def is_valid(code: Any) -> bool:
        return code != "" and not any(type(low) is type(code) and low <= code <= high for low, high in ranges)

    seen = list(filter(is_valid, values.drop_nulls().unique().to_list()))
    named = list(filter(is_valid, labels))
    spec = spec.model_copy(
        update={
            "scale": scale,
            "labels": _distinct_labels(labels, seen),
            "missing_values": [text_of(low) for low, high in ranges if low == high],
            "missing_ranges": [
                (max(low, -sys.float_info.max), min(high, sys.float_info.max)) for low, high in ranges if low < high
            ],
        }
    )
    is_text = spec.type == "text"
    if named and (is_text or scale in ("nominal", "ordinal") or (scale is None and set(seen) <= set(named))):
        free = [code for code in _between(named) if is_valid(code) and text_of(code) not in spec.labels.values()]
        codes = sorted({*named, *seen, *free})
        order = [spec.labels.get(text, text) for text in map(text_of, codes)]
        return spec.model_copy(
            update={"type": "text", "order": order, "scale": scale if scale == "ordinal" else "nominal"}
        )
    if not is_text and all(code.is_integer() and abs(code) <= scalars.EXACT_INTEGERS for code in seen):
        return spec.model_copy(update={"type": "integer"})
    return spec


def _between(named: list[Any]) -> list[float]:
    """The points of a rating that is labelled only at its ends: later rows may hold those that these do not."""
    if not all(isinstance(code, float) and code.is_integer() for code in named):
        return []
    low, high = int(min(named)), int(max(named))
    return [float(code) for code in range(low, high)] if len(named) <= 3 and high - low <= _LONGEST_RATING else []


def _distinct_labels(labels: dict[Any, str], seen: list[Any]) -> dict[str, str]:
    """Two codes are two categories, so a label that both have gets the code after it: "Other (8)"."""
    texts = {text_of(code): label.strip() or text_of(code) for code, label in labels.items()}
    uses = Counter([*texts.values(), *(text_of(code) for code in seen if code not in labels)])
    return {code: label if uses[label] == 1 else f"{label} ({code})" for code, label in texts.items()}


if __name__ == "__main__":
    main(Path(sys.argv[1]), ReadOptions.model_validate_json(sys.argv[2]))
