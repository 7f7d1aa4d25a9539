"""What a tree says of some rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.packing import pack, unpack
from tallytree_core.prose import as_text
from tallytree_core.scoring.structure import class_shares, free_names
from tallytree_core.table.shard import code_type
from tallytree_core.table.wire import read_values, to_wire
from tallytree_schemas.trees import PREDICTION_FIELDS, Tree


@dataclass(frozen=True, eq=False)
class Scores:
    """Each row's outcome: twice its leaf, plus one if it met an unseen value. All else is made from that on use."""

    tree: Tree
    outcomes: NDArray[np.uint32]

    @cached_property
    def node(self) -> NDArray[np.int32]:
        return (self.outcomes >> 1).view(np.int32)

    @property
    def unseen(self) -> NDArray[np.bool_]:
        return (self.outcomes.astype(np.uint8) & 1).view(np.bool_)

    @property
    def predicted(self) -> pl.Series:
        """The leaf's class in the target's own type, or its mean."""
        return self.to_frame(["predicted"]).to_series()

    @property
    def classes(self) -> list[Any] | None:
        """The target's classes in its own type; None for a continuous target."""
        target = self.tree.target
        return None if target.categories is None else read_values(target.categories, target.column).to_list()

    @cached_property
    def probabilities(self) -> NDArray[np.float64] | None:
        """Rows by classes."""
        return None if self.tree.target.categories is None else self._node_shares.take(self.node, axis=0)

    def to_frame(self, only: Collection[str] = PREDICTION_FIELDS, beside: Iterable[str] = ()) -> pl.DataFrame:
        """A column for each of the fields in `only`, and for each class's probability, named apart from `beside`."""
        by_node = [self._node_predictions.alias("predicted")] if "predicted" in only else []
        if "probabilities" in only:
            for category, shares in zip(self.tree.target.categories or [], self._node_shares.T, strict=True):
                by_node.append(pl.Series(f"probability_{as_text(category)}", shares))
        leaves = pl.Series(self.node.view(np.uint32))
        columns = [pl.Series("node", self.node)] if "node" in only else []
        columns += [each[leaves] for each in by_node]
        columns += [pl.Series("unseen", self.unseen)] if "unseen" in only else []
        return pl.DataFrame(list(map(pl.Series.alias, columns, free_names((each.name for each in columns), beside))))

    def after(self, rows: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The columns of the rows that were scored, then ours."""
        given = pl.concat(rows, how="vertical_relaxed")
        return given.hstack(self.to_frame(beside=given.columns))

    def to_wire(self, only: Collection[str] = PREDICTION_FIELDS) -> dict[str, Any]:
        """The fields of `Predictions`, for orjson to write with OPT_SERIALIZE_NUMPY."""
        fields = {name: getattr(self, name) for name in ("node", "probabilities", "unseen") if name in only}
        if "predicted" in only:
            fields["predicted"] = np.array(to_wire(self._node_predictions), object).take(self.node).tolist()
        return fields | {"classes": self.tree.target.categories}

    def packed(self) -> bytes:
        """For the SDK, which has the tree: the outcomes alone, in as few bytes as hold them."""
        return pack(None, [self.outcomes.astype(code_type(2 * len(self.tree.nodes)))])

    @classmethod
    def unpacked(cls, tree: Tree, body: bytes) -> Self:
        return cls(tree, unpack(body)[1][0].astype(np.uint32))

    @property
    def _node_predictions(self) -> pl.Series:
        values = [node.predicted for node in self.tree.nodes]
        if self.tree.target.categories is None:
            return pl.Series(values, dtype=pl.Float64, strict=False)
        return read_values(values, self.tree.target.column)

    @property
    def _node_shares(self) -> NDArray[np.float64]:
        return np.array([class_shares(node) for node in self.tree.nodes])
