"""How state travels between processes: records as JSON, and arrays laid end to end. Clients use it, so no numba."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

_ALIGNMENT = 8


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)


def pack(note: Any, arrays: Sequence[NDArray[Any]]) -> bytes:
    """The length of a JSON header, the header with `note` and each array's type and shape, and then the arrays."""
    header = json.dumps([note, [(array.dtype.str, array.shape) for array in arrays]]).encode()
    blocks: list[Any] = [len(header).to_bytes(_ALIGNMENT, "little"), header, bytes(-len(header) % _ALIGNMENT)]
    for array in arrays:
        blocks += [np.ascontiguousarray(array), bytes(-array.nbytes % _ALIGNMENT)]
    return b"".join(blocks)


def unpack(packed: bytes | memoryview) -> tuple[Any, list[NDArray[Any]]]:
    """The note, and the arrays as views of `packed`."""
    at = _ALIGNMENT + int.from_bytes(packed[:_ALIGNMENT], "little")
    note, layouts = json.loads(bytes(packed[_ALIGNMENT:at]))
    arrays = []
    for dtype, shape in layouts:
        at += -at % _ALIGNMENT
        arrays.append(np.frombuffer(packed, dtype, math.prod(shape), at).reshape(shape))
        at += arrays[-1].nbytes
    return note, arrays


def starts_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of some runs starts when they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs(firsts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """range(first, first + length) for each pair, end to end."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths))
