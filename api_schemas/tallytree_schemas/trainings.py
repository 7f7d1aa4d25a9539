"""Trainings, their levels, and the workers that run them."""

from datetime import datetime
from typing import Literal, TypeAlias

from tallytree_schemas.base import Answer, Problem, Request
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Condition, Node, Variable

Status: TypeAlias = Literal["queued", "running", "waiting", "succeeded", "failed", "canceled"]
ENDED: frozenset[Status] = frozenset({"succeeded", "failed", "canceled"})


class TrainingRequest(TreeSettings):
    dataset: str
    step: bool = False
    """Wait at each level for the caller's merge."""


class Progress(Answer):
    stage: str = ""
    """What is being done, in words."""
    depth: int = 0
    """The level being split; the root is 0. A waiting training waits for this level's merge."""
    done: int = 0
    total: int = 0
    """Tasks of this stage."""


class Training(Answer):
    id: str
    status: Status
    request: TrainingRequest
    version: int
    """The version of the dataset that it sees."""
    created: datetime
    seconds: float | None = None
    """From its creation to its end."""
    progress: Progress = Progress()
    reason: str | None = None
    """Why it is queued."""
    resumes: int = 0
    """How many times it has been resumed since it last stored a level, or the service last stopped in good order."""
    error: Problem | None = None


class TrainingList(Answer):
    trainings: list[Training]


class Competitor(Answer):
    """The split that one predictor would make of one node."""

    predictor: str
    groups: list[Condition]
    labels: list[str] = []
    """Each group in words."""
    statistic: float
    df: int
    df2: int | float | None = None
    adj_p: float
    log10_adj_p: float


class Contest(Answer):
    node: int
    competitors: list[Competitor]
    """The most significant first."""
    chosen: str | None
    """The predictor that splits the node or, before the merge, the one that would."""


class Level(Answer):
    depth: int
    merged: bool
    target: Variable
    nodes: list[Contest]
    tree: list[Node]
    """The tree so far."""


class MergeRequest(Request):
    choose: dict[int, str | None] = {}
    """Node to the predictor that must split it, or null for none. Other nodes take their best."""


class Worker(Answer):
    id: str
    host: str
    threads: int
    site: str | None = None
    sources: list[str] = []
    shards: int = 0
    """Shards that it holds."""
    notes: list[str] = []
    """Why a site's source is not part of its dataset."""


class WorkerList(Answer):
    workers: list[Worker]
    reason: str | None = None
    """Why the workers cannot be seen, if Redis cannot be used."""
