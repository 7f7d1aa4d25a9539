"""Hashes that are the same in every process. Those of Polars may differ between its releases."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.intrinsics import word_at
from tallytree_core.kernel import kernel, step
from tallytree_core.packing import starts_of

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_values(values: pl.Series) -> NDArray[np.uint64]:
    """Of text or numbers, none of them missing."""
    if values.dtype == pl.String:
        text, starts = values.str.join().cast(pl.Binary).item(), starts_of(values.str.len_bytes().to_numpy())
    else:
        words = values.to_numpy().astype(np.float64 if values.dtype.is_float() else np.int64)
        text, starts = words.tobytes(), np.arange(0, words.nbytes + 1, 8)
    hashes = np.empty(len(values), np.uint64)
    _hash_each(np.frombuffer(text, np.uint8), starts, hashes)
    return hashes


@kernel
def _hash_each(text: NDArray[np.uint8], starts: NDArray[np.int64], hashes: NDArray[np.uint64]) -> None:
    for i in range(hashes.size):
        hashes[i] = hash_bytes(text, starts[i], starts[i + 1])


@step
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _MULTIPLIER
    return state ^ (state >> _HALF)


@step
def hash_bytes(text: NDArray[np.uint8], start: int, end: int) -> np.uint64:
    state = np.uint64(end - start)
    if end - start < 8:
        for at in range(start, end):
            state = (state << np.uint64(8)) | np.uint64(text[at])
    else:
        for at in range(start, end - 8, 8):
            state = _mix(state, word_at(text, at))
        state = _mix(state, word_at(text, end - 8))
    return state * _MULTIPLIER
