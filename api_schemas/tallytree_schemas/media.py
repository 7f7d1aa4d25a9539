"""The media types in which a table of answers can travel."""

from typing import Literal

MEDIA_TYPES: dict[Literal["json", "csv", "parquet", "arrow"], str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
}
"""For each value of `format`."""
ARROW_STREAM = "application/vnd.apache.arrow.stream"
PACKED = "application/vnd.tallytree.packed"
"""The SDK's own form of a cross-table or of predictions, with codes in place of repeated values."""
