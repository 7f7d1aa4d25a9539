"""The options and the state of a dataset's ADtree."""

from pydantic import Field

from tallytree_schemas import limits
from tallytree_schemas.base import Answer, Request


class ADTreeOptions(Request):
    """The variants of Van Dam, Langkilde-Geary and Ventura (2008). None of them changes an answer."""

    arity_threshold: int | None = Field(100, ge=1, le=limits.ROWS)
    """A Vary node with more values than this is Complete: it keeps its most common value. Null for never."""
    mcv_ratio: float | None = Field(0.5, gt=0, le=1)
    """A most common value with more than this share is left out even so (RatioMCV). Null for never."""
    clump_ratio: float | None = Field(0.5, gt=0, le=1)
    """A Clump node is deleted once this share of its values is expanded. Null for no Clump nodes."""
    leaf_list: int = Field(16, ge=0, le=limits.ROWS)
    """A node with fewer rows than this keeps a list of them and grows no children."""
    eager: bool = False
    """Expand every Vary node that a query meets, as the paper does. Otherwise one is expanded once that pays."""


class ADTreeRequest(ADTreeOptions):
    depth: int = Field(0, ge=0)
    """Build the static tree ahead to this depth, as far as the memory budget allows."""


class ADTreeInfo(Answer):
    nodes: int
    nodes_by_kind: dict[str, int]
    """`ad`, `leaf_list`, `clump`, `vary`, `complete_vary` and `unexpanded_vary`. Each node is of one kind."""
    bytes: int
    """All that this tree holds: nodes, row sets, copies of codes, indexes and cached cross-tables."""
    budget: int
    """The bytes that all datasets' trees may hold together."""
    hits: int
    """Queries answered without touching a row."""
    misses: int
    evictions: int
    options: ADTreeOptions
    version: int
