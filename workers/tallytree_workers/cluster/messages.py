"""What passes between a service and its workers, as JSON. Whatever may reach a path or a key has a strict pattern."""

from importlib.metadata import version
from typing import Annotated, TypeAlias

from pydantic import Field

from tallytree_core.table.manifest import PartRef
from tallytree_core.table.table import Site
from tallytree_schemas.base import Answer, Problem
from tallytree_schemas.names import NAME_PATTERN
from tallytree_workers.runner import Task
from tallytree_workers.settings import MOST_THREADS

RELEASE = version("tallytree")
ID_PATTERN = r"^[0-9a-f]{32}$"
OWNER_FILE = "service.json"
"""Where in its store a service with Redis leaves its Owner."""

Id: TypeAlias = Annotated[str, Field(pattern=ID_PATTERN)]
Name: TypeAlias = Annotated[str, Field(pattern=NAME_PATTERN)]


class Owner(Answer):
    """The running service that a store's shards belong to."""

    service: Id


class Heartbeat(Answer):
    id: Id
    host: str
    threads: int = Field(ge=1, le=MOST_THREADS)
    release: str = RELEASE
    service: Id | None = None
    """The service whose stored shards it can reach."""
    site: Name | None = None
    sources: dict[Name, Id] = {}
    """A site's datasets, each with the fingerprint of its files."""
    shards: int = 0
    """How many shards it has open."""
    fetched: list[str] | None = None
    """Those shards, if it is a worker that must fetch them."""
    orders: list[str] = []
    """The orders that it has taken and not finished. Listing one renews its lease."""

    @property
    def sites(self) -> list[Site]:
        """Its place in each of its datasets."""
        name = self.site or ""
        return [Site(dataset=dataset, name=name, fingerprint=files) for dataset, files in self.sources.items() if name]

    def serves(self, site: Site) -> bool:
        return self.site == site.name and self.sources.get(site.dataset) == site.fingerprint


class Order(Answer):
    """One attempt at a task."""

    id: Id
    service: Id
    job: Id
    task: Task
    parts: list[PartRef] = []


class Report(Answer):
    """How an order ended. Its outputs are in the job's hash before this is sent."""

    order: Id
    problem: Problem | None = None
    lost: bool = False
    """Whether an input, or the whole job, was gone from Redis."""
    seconds: float = 0
    written: int = 0
    """Bytes of output."""
