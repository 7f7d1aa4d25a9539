"""The settings of a CHAID tree. Defaults are those of SPSS Statistics, except that frequencies are not rounded."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from tallytree_schemas import limits
from tallytree_schemas.base import Request, Scale, Statistic, Value, Where
from tallytree_schemas.errors import InvalidRequest

Size: TypeAlias = (
    Annotated[int, Field(ge=1, le=2**53)]
    | Annotated[float, Field(gt=0)]
    | Annotated[str, Field(pattern=r"^[0-9]{1,2}(\.[0-9]+)?%$")]
)
"""A count of rows, or a share of the training rows such as "2%"."""


class Validation(Request):
    """Give `holdout` or `folds`."""

    holdout: float | None = Field(None, gt=0, lt=1)
    """The share of rows kept out of training and used to test the tree."""
    folds: int | None = Field(None, ge=2, le=25)
    """The number of folds to cross-validate on."""
    seed: int = Field(0, ge=0, lt=2**63)

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if (self.holdout is None) == (self.folds is None):
            raise InvalidRequest("validation: give either holdout or folds.", field="validation")
        return self


class TreeSettings(Request):
    target: str
    predictors: list[str] | None = Field(None, min_length=1)
    """In tie-breaking order. By default every column but the weights, constants and identifiers."""
    exclude: list[str] = []
    """Columns to leave out of the default predictors."""
    types: dict[str, Scale] = {}
    """Column to nominal, ordinal or continuous."""
    order: dict[str, list[Value]] = {}
    """Column to its categories in order, which makes it ordinal."""
    cuts: dict[str, list[Value]] = {}
    """Predictor to its own cut points; each is the upper end of a bin."""
    scores: list[float] | None = None
    """The scores of an ordinal target's classes; by default 1, 2, 3 and so on."""
    where: Where = {}
    """Train only on the rows that match."""
    frequency: str | None = None
    """A column that says how many cases each row stands for. A survey's weight goes here."""
    round_frequency: bool = False
    """Round frequencies to whole numbers first, as SPSS does."""
    influence: str | None = None
    """SPSS's case weight: it enters the tests but changes no size or rate."""
    costs: dict[str, dict[str, Annotated[float, Field(ge=0, le=limits.TARGET)]]] = {}
    """Actual class to predicted class to the cost of that mistake; 1 unless given."""
    method: Literal["chaid", "exhaustive"] = "chaid"
    statistic: Statistic | None = None
    """The test for a nominal target; Pearson unless given."""
    alpha_merge: float = Field(0.05, gt=0, le=1)
    """Categories merge while their p is above this."""
    alpha_split: float = Field(0.05, gt=0, lt=1)
    """A node splits if the adjusted p is at most this."""
    resplit: bool = False
    """Let merged categories be divided again."""
    max_depth: int = Field(3, ge=0, le=limits.DEPTH)
    """The most levels below the root."""
    min_parent: Size = 100
    """The smallest node that may split: a count, or a share such as "2%"."""
    min_child: Size = 50
    """The smallest child: a count, or a share such as "1%"."""
    bins: int = Field(10, ge=2, le=1000)
    """Bins for each continuous predictor."""
    bonferroni: bool = True
    """Adjust p for the ways to merge the categories."""
    force_first: str | None = None
    """The predictor that splits the root, significant or not."""
    validation: Validation | None = None

    @model_validator(mode="before")
    @classmethod
    def _explain_weight(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "weight" in fields:
            raise InvalidRequest(
                "weight: there are two kinds. A survey's weight or a count of cases goes in `frequency`; "
                "`influence` is SPSS's case weight, which enters the tests but changes no rate.",
                field="weight",
            )
        return fields
