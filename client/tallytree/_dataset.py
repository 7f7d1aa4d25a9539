"""A dataset: counting it, adding to it and training on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tallytree
import tallytree_schemas as schemas
from tallytree._sources import Data, as_source, is_table
from tallytree._transport import Filter, Reply, Transport, fields_of, or_all
from tallytree._views import describe_dataset
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.plain import parse, plain

if TYPE_CHECKING:
    from tallytree_schemas.adtree import ADTreeInfo
    from tallytree_schemas.base import Statistic
    from tallytree_schemas.counts import IndependenceResult
    from tallytree_schemas.datasets import ColumnInfo, ColumnType, DatasetInfo


class Dataset:
    """A dataset's name on a client. It keeps nothing, so every answer is true of the newest version."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport = transport
        self.name = name

    def info(self) -> DatasetInfo:
        """Its rows, version, columns and notes, all of one version."""
        return schemas.datasets.DatasetInfo.model_validate(self._transport.dataset(self.name))

    @property
    def rows(self) -> int:
        return self.info().rows

    @property
    def version(self) -> int:
        return self.info().version

    @property
    def columns(self) -> list[ColumnInfo]:
        return list(self.info().columns)

    @property
    def types(self) -> dict[str, ColumnType]:
        """Each column's type, by its name."""
        return {column["name"]: column["type"] for column in self._fields()["columns"]}

    @property
    def notes(self) -> list[str]:
        """What was decided while its file was read."""
        return list(self.info().notes)

    def append(self, /, data: Data, *, idempotency_key: str | None = None, **read_options: Any) -> DatasetInfo:
        """Add rows, all or none. A second append with the same `idempotency_key` adds nothing."""
        return schemas.datasets.DatasetInfo.model_validate(self._append(data, idempotency_key, read_options))

    def retype(self, /, types: Mapping[str, ColumnType], **options: str | None) -> DatasetInfo:
        """Read columns again, as they were written, as other types. `decimal` and `date_order` settle a doubt."""
        return self._transport.retype(self.name, parse(schemas.datasets.Retype, types=types, **options))

    def delete(self) -> None:
        """Delete the dataset. Its trees stay."""
        self._transport.delete_dataset(self.name)

    def count(self, where: Filter | None = None) -> int:
        """How many rows match `where`."""
        return self._transport.count(self.name, or_all(where))

    def counts(self, queries: Iterable[Filter] | Data) -> list[int]:
        """A count for each filter, all of one version.

        `queries` may be a data frame or a file: each row is then a filter, and an empty cell is no condition.
        """
        if isinstance(queries, list):
            return self._transport.counts(self.name, queries)
        if isinstance(queries, Mapping):
            raise InvalidRequest("queries: give a list of filters or a data frame. For one filter, use count.")
        if not is_table(queries):
            return self._transport.counts(self.name, plain(queries))
        with as_source(queries) as source:
            return self._transport.counts_table(self.name, source)

    def crosstab(
        self,
        by: str | Sequence[str],
        where: Filter | None = None,
        *,
        top: int | None = None,
        bins: Mapping[str, int] | None = None,
    ) -> tallytree.Crosstab:
        """Count the rows for each combination of the `by` columns' values that occurs.

        `top` keeps only the largest cells. `bins` groups columns of numbers or dates into at most so many ranges.
        """
        query = {"by": _listed(by), "where": or_all(where), "top": top, "bins": bins or {}}
        return tallytree.Crosstab(self._transport.crosstab(self.name, query), top=top is not None)

    def independence(
        self,
        x: str,
        y: str,
        given: str | Sequence[str] = (),
        where: Filter | None = None,
        *,
        statistic: Statistic = "pearson",
    ) -> IndependenceResult:
        """Test whether `x` and `y` are independent within each combination of the `given` columns."""
        return schemas.counts.IndependenceResult.model_validate(self._independence(x, y, given, where, statistic))

    def adtree(self) -> ADTreeInfo:
        """The size, hits and options of the ADtree that answers its counts."""
        return self._transport.adtree(self.name)

    def configure_adtree(self, /, **options: Any) -> ADTreeInfo:
        """Start its ADtree afresh with `options`, the fields of ADTreeRequest. `depth` builds it ahead."""
        return self._transport.configure_adtree(self.name, parse(schemas.adtree.ADTreeRequest, **options))

    def train(self, /, target: str, *, progress: bool | None = None, **settings: Any) -> tallytree.Tree:
        """Grow a CHAID tree and wait for it. `settings` are the fields of TreeSettings.

        Ctrl-C cancels the training. `progress` shows a bar, by default only on a terminal or in a notebook.
        """
        with self.start_training(target, **settings) as training:
            return training.result(progress=progress)

    def start_training(self, /, target: str, **settings: Any) -> tallytree.Training:
        """Start to grow a tree, and return at once. With `step=True` it waits at each level for a merge."""
        given = {name: value for name, value in settings.items() if value is not None}
        given |= {name: _listed(given[name]) for name in given.keys() & {"predictors", "exclude"}}
        request = parse(schemas.trainings.TrainingRequest, **given | {"dataset": self.name, "target": target})
        return tallytree.Training(self._transport, self._transport.start_training(request))

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r} of {self._transport}>"

    def __str__(self) -> str:
        return describe_dataset(self._fields()).text()

    def _repr_html_(self) -> str:
        return describe_dataset(self._fields()).html()

    def _fields(self) -> dict[str, Any]:
        return fields_of(self._transport.dataset(self.name))

    def _independence(self, x: str, y: str, given: str | Sequence[str], where: Filter | None, statistic: str) -> Reply:
        query = {"x": x, "y": y, "given": _listed(given), "where": or_all(where), "statistic": statistic}
        return self._transport.independence(self.name, query)

    def _append(self, data: Data, key: str | None, read_options: dict[str, Any]) -> Reply:
        options = parse(schemas.datasets.ReadOptions, **read_options) if read_options else None
        with as_source(data) as source:
            return self._transport.append(self.name, source, options, key)


def _listed(columns: str | Sequence[str]) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else columns
