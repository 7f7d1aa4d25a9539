"""How values travel through Redis. A key ends with the kind of its value, so a sender cannot choose how it is read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.planning.survey import Census
from tallytree_core.packing import pack, unpack
from tallytree_core.scoring.collector import collector_paused
from tallytree_schemas.trees import Tree

Packed: TypeAlias = bytes | memoryview
"""A value as Redis holds it."""


class _Codec(NamedTuple):
    encode: Callable[[Any], Packed]
    decode: Callable[[bytes], Any]


def _narrowed(tables: NDArray[np.int64]) -> bytes:
    """The shuffle is the first bottleneck of a large cluster, so tables go in the narrowest type that holds them."""
    size = max(-int(tables.min(initial=0)) - 1, int(tables.max(initial=0)))
    return pack(None, [tables.astype(np.min_scalar_type(-size - 1), copy=False)])


def _array(packed: bytes) -> NDArray[Any]:
    return unpack(packed)[1][0]


def _writable(decode: Callable[[Any], Any]) -> Callable[[bytes], Any]:
    """For arrays that kernels take. Numba would compile each again for one that is read-only."""
    return lambda packed: decode(bytearray(packed))


_AS_IT_IS = _Codec(lambda packed: memoryview(packed).cast("B"), bytes)
_CODECS = {
    "census": _Codec(Census.to_bytes, Census.from_bytes),
    "plan": _Codec(lambda plan: plan.model_dump_json().encode(), Plan.model_validate_json),
    "frontier": _Codec(Frontier.to_bytes, _writable(Frontier.from_bytes)),
    "tables": _Codec(_narrowed, _array),
    "offers": _Codec(Offers.to_bytes, Offers.from_bytes),
    "floats": _Codec(lambda floats: pack(None, [floats]), _writable(_array)),
    "tree": _Codec(
        lambda tree: tree.model_dump_json(serialize_as_any=True).encode(), collector_paused()(Tree.model_validate_json)
    ),
}


def encode(key: str, value: Any) -> Packed:
    return _CODECS.get(key.rpartition(":")[2], _AS_IT_IS).encode(value)


def decode(key: str, packed: bytes) -> Any:
    return _CODECS.get(key.rpartition(":")[2], _AS_IT_IS).decode(packed)
