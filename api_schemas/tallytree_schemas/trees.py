"""A finished tree. Its JSON is the saved form: it loads and scores with no service and no dataset."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import model_validator, with_config

from tallytree_schemas.base import Answer, Request, Scale, Value, Where
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.settings import TreeSettings

TREE_FORMAT = 1

Weight: TypeAlias = int | float
"""A sum of frequencies: an int whenever it is whole."""

ExportFormat: TypeAlias = Literal["text", "rules", "segments", "json", "svg", "dot", "pmml", "python", "sql"]
Dialect: TypeAlias = Literal["sqlite", "postgres", "duckdb", "mysql", "bigquery", "snowflake"]
FileFormat: TypeAlias = Literal["csv", "parquet", "arrow"]
PredictionField: TypeAlias = Literal["node", "predicted", "probabilities", "unseen"]
PREDICTION_FIELDS: tuple[PredictionField, ...] = get_args(PredictionField)


class Variable(Answer):
    """The target or a predictor."""

    name: str
    type: Scale
    column: ColumnSpec
    categories: list[Value] | None = None
    """The categories that training saw, in order, missing left out; null if continuous."""
    cuts: list[Value] | None = None
    """The upper ends of a continuous predictor's bins, the last left out."""


# A tree may have 250,000 nodes and conditions. Dataclasses are quicker to make and to change than models.
@with_config(Answer.model_config)
@dataclass(slots=True)
class Condition:
    """Which of its parent's rows a node takes: `values`, or the range (`gt`, `le`], where null is an open end.

    Nominal predictors and ordered text have `values`. So has a branch for missing alone, where it is empty.
    """

    predictor: str
    missing: bool = False
    values: list[Value] | None = None
    gt: Value = None
    le: Value = None


@with_config(Answer.model_config)
@dataclass(slots=True)
class Node:
    id: int
    parent: int | None
    depth: int
    condition: Condition | None
    default_child: bool | None
    """Whether it is its parent's largest child, which takes the values that no branch names."""
    n: Weight
    predicted: Value
    counts: list[Weight] | None = None
    """By class, for a categorical target."""
    mean: float | None = None
    std_dev: float | None = None
    intervals: list[tuple[float, float]] | None = None
    """95% confidence intervals: one for each class's rate, or one for the mean."""
    split_predictor: str | None = None
    statistic: float | None = None
    df: int | None = None
    df2: Weight | None = None
    adj_p: float | None = None
    log10_adj_p: float | None = None
    forced: bool = False
    """Whether the caller chose this split."""
    stop_reason: str | None = None
    """Why a leaf was not split, in a sentence."""
    where: Where = field(default_factory=dict)
    """A filter for the dataset's rows that `predict` sends here."""
    label: str = ""
    """The values that its branch takes, in a few words."""
    rule: list[str] = field(default_factory=list)
    """Its whole path in plain language, a clause for each predictor. Long lists of values are cut short."""


class Risk(Answer):
    estimate: float
    std_error: float


class Gain(Answer):
    """A leaf's line in a gains table. Shares run from 0 to 1; lift is 1 at the overall rate."""

    node: int
    n: Weight
    share: float
    response: float
    """The class's rate in the leaf, or the mean of a continuous target."""
    gain: float | None = None
    lift: float | None = None
    cumulative_share: float
    cumulative_response: float
    cumulative_gain: float | None = None
    cumulative_lift: float | None = None


class Percentile(Answer):
    """The best `percent` of the rows together. A leaf that straddles the cut counts in proportion."""

    percent: int
    n: Weight
    share: float
    response: float
    gain: float | None = None
    lift: float | None = None


class Gains(Answer):
    category: Value
    """The target class; null for a continuous target."""
    leaves: list[Gain]
    """By falling response in training."""
    percentiles: list[Percentile] = []


class Segment(Answer):
    """A leaf on the evaluated rows, beside what training saw."""

    node: int
    n: Weight
    share: float
    trained_share: float
    counts: list[Weight] | None = None
    mean: float | None = None
    adj_p: float | None = None
    """The test that the target is distributed as in training, adjusted for the number of leaves."""
    drifted: bool = False


class Evaluation(Answer):
    n: Weight
    risk: Risk
    confusion: list[list[Weight]] | None = None
    """Actual class by predicted class, in the order of the target's categories."""
    gains: list[Gains]
    segments: list[Segment]
    unseen_classes: Weight = 0
    """Rows of a class that training never saw. They count in `n` and as mistakes, but not in `confusion`."""
    notes: list[str] = []


class Validated(Answer):
    method: Literal["holdout", "folds"]
    risk: Risk
    fold_risks: list[float] | None = None
    evaluation: Evaluation | None = None
    """The tree on the held-out rows."""


class Decision(Answer):
    """Something that the training decided about a column: its scale, or to leave it out."""

    column: str
    decision: str
    reason: str


class LeftOut(Answer):
    rows: int
    reason: str


class Tree(Answer):
    format: int = TREE_FORMAT
    id: str | None = None
    dataset: str | None = None
    version: int | None = None
    settings: TreeSettings
    target: Variable
    predictors: list[Variable]
    nodes: list[Node]
    """Breadth first; a node's id is its position."""
    risk: Risk
    importance: dict[str, float] = {}
    """Each splitting predictor's share of what the tree explains, largest first."""
    validation: Validated | None = None
    decisions: list[Decision] = []
    left_out: list[LeftOut] = []


class TreeSummary(Answer):
    id: str
    dataset: str
    target: str
    nodes: int
    risk: float
    created: datetime


class TreeList(Answer):
    trees: list[TreeSummary]


class PredictRequest(Request):
    """Give `rows`, or the name of a stored `dataset`."""

    rows: list[dict[str, Any]] | None = None
    """Only the predictors that split are read. A row may leave out one that is missing."""
    dataset: str | None = None
    where: Where = {}
    """Score only these rows of the dataset."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.dataset is None):
            raise InvalidRequest("rows: give either rows or dataset.", field="rows")
        if self.where and self.dataset is None:
            raise InvalidRequest("where: a filter picks rows of a stored dataset. Give dataset.", field="where")
        return self


class Predictions(Answer):
    node: list[int]
    predicted: list[Value]
    classes: list[Value] | None = None
    probabilities: list[list[float]] | None = None
    """For each row, in the order of `classes`."""
    unseen: list[bool]
    """Whether the row met a split that had no branch for its value."""


class EvaluateRequest(Request):
    dataset: str | None = None
    """By default the tree's own dataset, as it is now."""
    where: Where = {}
    since_version: int | None = None
    """Use only the rows appended after this version."""
