"""CHAID trees as scikit-learn estimators. They grow in memory, on the same core as the service, with no store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree._tree import Tree
from tallytree_core.scoring.scores import Scores
from tallytree_core.scoring.structure import free_names
from tallytree_core.table.load import load
from tallytree_core.table.read.frames import to_polars
from tallytree_core.table.wire import to_wire
from tallytree_schemas.plain import parse
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train

try:
    from joblib import effective_n_jobs
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("tallytree.sklearn needs scikit-learn: pip install 'tallytree[sklearn]'") from error

__all__ = ["CHAIDClassifier", "CHAIDRegressor"]


@dataclass(kw_only=True, repr=False, eq=False)
class _CHAID(BaseEstimator):  # type: ignore[misc]
    method: str = "chaid"
    alpha_merge: float = 0.05
    alpha_split: float = 0.05
    resplit: bool = False
    max_depth: int = 3
    min_parent: float | str = 100
    min_child: float | str = 50
    bins: int = 10
    bonferroni: bool = True
    types: Mapping[str | int, str] | None = None
    order: Mapping[str | int, Sequence[Any]] | None = None
    cuts: Mapping[str | int, Sequence[Any]] | None = None
    force_first: str | int | None = None
    round_frequency: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. `sample_weight` is a frequency: a row of weight 3 counts as three rows, in sizes as well."""
        self.__dict__.pop("tree_", None)  # Should this fit fail, the last one's tree no longer goes with the rest.
        frame = self._frame(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        features, label = frame.columns, getattr(y, "name", None)
        [target] = free_names([label if isinstance(label, str) and label else "y"], features)
        [frequency] = free_names(["frequency"], [*features, target])
        settings = self._settings(features, target) | {"target": target, "predictors": features}
        columns = {target: self._target(column_or_1d(y, warn=True))}
        if sample_weight is not None:
            columns[frequency] = _frequencies(sample_weight, frame.height)
        check_consistent_length(frame, *columns.values())
        checked = parse(TreeSettings, **settings, frequency=None if sample_weight is None else frequency)
        table = load(frame.hstack(to_polars(columns))).table
        self.tree_ = Tree(train(table, checked, effective_n_jobs(self.n_jobs)))
        self._features = features
        return self

    def apply(self, X: Any) -> NDArray[np.int32]:
        """The id of each row's leaf."""
        return self._scores(X).node

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of what the tree explains; all zeros if it has no split."""
        check_is_fitted(self, "tree_")
        return np.array([self.tree_.importance.get(name, 0.0) for name in self._features])

    def _target(self, y: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError

    def _settings(self, features: list[str], target: str) -> dict[str, Any]:
        """The parameters as a training's settings, with features by name."""

        def named(feature: Any) -> Any:
            is_position = isinstance(feature, int | np.integer) and -len(features) <= feature < len(features)
            return features[feature] if is_position else feature

        settings: dict[str, Any] = self.get_params() | {"force_first": named(self.force_first)}
        for name in ("types", "order", "cuts"):
            settings[name] = {named(feature): value for feature, value in (settings[name] or {}).items()}
        del settings["n_jobs"]
        return settings

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        if not nw.dependencies.is_into_dataframe(X):
            # Numpy would make text of every number in a list that holds any text.
            X = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ndarray):
            frame = to_polars(dict(enumerate(X.T)))
        else:
            frame = to_polars(X.reset_index(drop=True) if nw.dependencies.is_pandas_dataframe(X) else X)
        if reset and hasattr(self, "feature_names_in_"):
            return frame
        names = [f"x{at}" for at in range(frame.width)] if reset else self._features
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self, "tree_")
        return self.tree_._scorer.score(self._frame(X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class CHAIDClassifier(ClassifierMixin, _CHAID):  # type: ignore[misc]
    """A CHAID tree for a categorical target. X may hold numbers, text, categories, dates and missing values.

    The parameters are a training's settings, with SPSS's defaults. `min_parent` and `min_child` are counts, or shares
    such as "2%". `types`, `order`, `cuts` and `force_first` take a feature's name or its position. `class_order` lists
    the classes from low to high, which makes the target ordinal. `n_jobs` is the number of threads.

    After `fit`, `tree_` is a `tallytree.Tree`: print it, export it or save it.
    """

    statistic: str | None = None
    costs: Mapping[Any, Mapping[Any, float]] | None = None
    class_order: Sequence[Any] | None = None
    scores: Sequence[float] | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row's leaf: the most frequent one, or the cheapest under `costs`."""
        leaves = self.apply(X)
        return self.classes_[self._positions([node.predicted for node in self.tree_.nodes])][leaves]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The shares of `classes_` in each row's leaf."""
        scores = self._scores(X)
        shares = np.zeros((len(scores.node), len(self.classes_)))
        shares[:, self._positions(self.tree_.classes or [])] = scores.probabilities
        return shares

    def _positions(self, classes: list[Any]) -> list[int]:
        """Where the tree's classes are in `classes_`, which also has those whose rows all weighed nothing."""
        return [self._position[label] for label in classes]

    def _target(self, y: NDArray[Any]) -> NDArray[Any]:
        if y.dtype.kind in "OU" and load({"y": y}).table.column("y").info().missing:
            raise ValueError("Input y contains missing values or empty text.")
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y", estimator=self)
        check_classification_targets(y)
        self.classes_: NDArray[Any] = np.unique(y)
        labels = load({"y": self.classes_}).table.column("y")  # As the tree has them: a date is text there.
        self._position = {label: at for at, label in enumerate(to_wire(labels.dictionary.values[labels.read_codes()]))}
        return y

    def _settings(self, features: list[str], target: str) -> dict[str, Any]:
        settings = super()._settings(features, target)
        if (order := settings.pop("class_order")) is not None:
            settings["order"][target] = order
        settings["types"][target] = "nominal" if order is None else "ordinal"
        costs = (self.costs or {}).items()
        return settings | {"costs": {str(actual): {str(k): cost for k, cost in row.items()} for actual, row in costs}}


@dataclass(kw_only=True, repr=False, eq=False)
class CHAIDRegressor(RegressorMixin, _CHAID):  # type: ignore[misc]
    """A CHAID tree for a continuous target, split by F tests. Parameters and `tree_` are as in `CHAIDClassifier`."""

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The mean of each row's leaf."""
        return self._scores(X).predicted.to_numpy(writable=True)

    def _target(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y", estimator=self))

    def _settings(self, features: list[str], target: str) -> dict[str, Any]:
        settings = super()._settings(features, target)
        settings["types"][target] = "continuous"
        return settings


def _frequencies(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(
        given, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.ndim != 1 or not weights.any():
        raise ValueError("sample_weight must be one number for each row, and not every weight may be zero.")
    return np.asarray(weights)
