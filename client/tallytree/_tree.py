"""A finished tree: reading it, scoring with it, judging it and exporting it. None of that needs a service."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallytree._output import TREE_SUFFIXES, format_of, replacing
from tallytree._predictions import Predictions
from tallytree._progress import working
from tallytree._sources import Data, as_source
from tallytree._transport import Filter, Transport, or_all
from tallytree._views import inert
from tallytree_schemas import trees
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest, UnknownTree
from tallytree_schemas.plain import parse
from tallytree_schemas.settings import TreeSettings

if TYPE_CHECKING:
    import polars as pl

    from tallytree._dataset import Dataset
    from tallytree_core.scoring.scorer import Scorer


class Tree:
    """A CHAID tree, from `Dataset.train`, `Client.tree` or `load_tree`."""

    def __init__(self, model: trees.Tree, transport: "Transport | None" = None) -> None:
        self.model = model
        """All that the tree's JSON holds."""
        self._transport = transport

    @property
    def id(self) -> str | None:
        return self.model.id

    @property
    def nodes(self) -> list[trees.Node]:
        """Breadth first; a node's id is its position."""
        return self.model.nodes

    @property
    def leaves(self) -> list[trees.Node]:
        return [node for node in self.nodes if node.split_predictor is None]

    @property
    def classes(self) -> list[Any] | None:
        """The target's classes, in the order of each node's `counts`; None for a continuous target."""
        return self.model.target.categories

    @property
    def settings(self) -> TreeSettings:
        return self.model.settings

    @property
    def risk(self) -> trees.Risk:
        """On the training rows: the mean cost of its mistakes, or the variance within its leaves."""
        return self.model.risk

    @property
    def validation(self) -> trees.Validated | None:
        """The risk on rows that it was not grown on, if the training asked for it."""
        return self.model.validation

    @property
    def importance(self) -> dict[str, float]:
        """Each splitting predictor's share of what the tree explains, largest first."""
        return self.model.importance

    @cached_property
    def fit(self) -> trees.Evaluation:
        """Its confusion matrix, gains and lift on the training rows."""
        from tallytree_core.scoring.gains import training_fit

        return training_fit(self.model)

    def segments(self) -> "pl.DataFrame":
        """A row for each leaf: its rule, size and rates."""
        from tallytree_core.export.segments import segment_table

        return segment_table(self.model)

    def predict(self, /, data: "Dataset | Data", where: Filter | None = None, **read_options: Any) -> Predictions:
        """Score a file, a data frame or a list of rows in this process, or a stored dataset where it lies.

        `where` picks rows of a stored dataset.
        """
        options = parse(ReadOptions, **read_options)
        if dataset := _stored(data, options):
            request = parse(trees.PredictRequest, dataset=dataset.name, where=or_all(where))
            return Predictions(dataset._transport.predict(self.model, request))
        if where is not None:
            raise InvalidRequest("where: it picks rows of a stored dataset. Other data is scored whole.", field="where")
        with as_source(data) as source:
            scores = self._scorer.score(source, options)
        return Predictions(scores, getattr(data, "index", None) if hasattr(type(data), "iloc") else None)

    def score(self, /, data: Data, **read_options: Any) -> "pl.DataFrame":
        """A file's or a frame's own columns, with the predictions after them."""
        with as_source(data) as source, working("Scoring"):
            return self._scorer.scored_file(source, parse(ReadOptions, **read_options))

    def score_csv(self, /, data: Data, **read_options: Any) -> Iterator[bytes]:
        """`score` as a CSV file, in chunks. It is several times quicker than writing the frame."""
        with as_source(data) as source, working("Scoring"):
            return self._scorer.scored_csv(source, parse(ReadOptions, **read_options))

    def evaluate(
        self,
        /,
        data: "Dataset | Data | None" = None,
        where: Filter | None = None,
        *,
        since_version: int | None = None,
        **read_options: Any,
    ) -> trees.Evaluation:
        """Risk, confusion, gains and drifted segments on `data`, by default the tree's own dataset as it is now.

        `since_version` takes only the rows that were appended to a stored dataset after that version.
        """
        options = parse(ReadOptions, **read_options)
        dataset = _stored(data, options)
        request = parse(
            trees.EvaluateRequest, dataset=dataset and dataset.name, where=or_all(where), since_version=since_version
        )
        if dataset or data is None:
            transport = dataset._transport if dataset else self._home("Give the rows to evaluate it on.")
            return transport.evaluate(self.model, request)
        if since_version is not None:
            raise InvalidRequest("since_version: only a stored dataset has versions.", field="since_version")
        with as_source(data) as source:
            return self._scorer.evaluate(source, options, request.where)

    def export(self, format: str = "text", *, dialect: str | None = None, table: str | None = None) -> str:
        """The tree as text, rules, segments, json, svg, dot, pmml, python or sql. SQL takes `dialect` and `table`."""
        from tallytree_core.export import export

        return export(self.model, format, dialect, table)

    def save(self, path: str | os.PathLike[str], format: str | None = None, **options: str | None) -> None:
        """Write an export, by default the one that the suffix names. `load_tree` reads a .json file back."""
        file = Path(path).expanduser()
        text = self.export(format or format_of(file, TREE_SUFFIXES), **options)
        with replacing(file) as draft:
            draft.write(text.encode())

    def delete(self) -> None:
        """Delete it from its store. This copy goes on working."""
        self._home("Delete the file instead.").delete_tree(str(self.id))

    def __reduce__(self) -> tuple[type["Tree"], tuple[trees.Tree]]:
        """A copy, such as one sent to another process, leaves the client behind."""
        return Tree, (self.model,)

    def __str__(self) -> str:
        return self.export("text").rstrip("\n")

    def __repr__(self) -> str:
        return f"<Tree for {self.model.target.name!r}: {len(self.nodes)} nodes, risk {self.risk.estimate:.4g}>"

    def _repr_svg_(self) -> str:
        return self.export("svg")

    def _repr_html_(self) -> str:
        """Preferred where HTML is trusted, since a wide tree can then scroll rather than shrink."""
        return inert(self._repr_svg_())

    @cached_property
    def _scorer(self) -> "Scorer":
        from tallytree_core.scoring.scorer import Scorer

        return Scorer(self.model)

    def _home(self, advice: str) -> Transport:
        if self._transport is None:
            raise UnknownTree(f"This tree came from a file, not from a store. {advice}")
        return self._transport


def load_tree(file: Data) -> Tree:
    """Read a tree's JSON from a path or an open file, or as bytes or text."""
    from tallytree_core.scoring import saved

    is_text = isinstance(file, str) and file.lstrip().startswith("{") and file.rstrip().endswith("}")
    with as_source(str(file).encode() if is_text else file) as path:
        if not isinstance(path, Path):
            raise InvalidRequest("Give a saved tree as a path, an open file or its JSON text.")
        return Tree(saved.load_tree(path.read_bytes()))


def _stored(data: Any, options: ReadOptions) -> "Dataset | None":
    from tallytree._dataset import Dataset

    if options.model_fields_set and (data is None or isinstance(data, Dataset)):
        name = min(options.model_fields_set)
        raise InvalidRequest(f"{name}: a stored dataset was read when it was uploaded.", field=name)
    return data if isinstance(data, Dataset) else None
