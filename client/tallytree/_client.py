"""The way in: a client of a running service, or of a store opened in this process."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tallytree
import tallytree_schemas as schemas
from tallytree._dataset import Dataset
from tallytree._sources import Data, as_source
from tallytree._transport import Transport
from tallytree_schemas.errors import NotFound, UnknownDataset, UnknownTraining, UnknownTree
from tallytree_schemas.names import check_name, is_name
from tallytree_schemas.plain import parse

if TYPE_CHECKING:
    from tallytree_schemas.datasets import DatasetInfo
    from tallytree_schemas.trainings import Training as TrainingInfo
    from tallytree_schemas.trainings import Worker
    from tallytree_schemas.trees import TreeSummary


class Client:
    """Datasets, trainings and trees. Get one from `connect` or `open`; threads may share it."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def upload(self, /, name: str, data: Data, *, replace: bool = False, **read_options: Any) -> Dataset:
        """Store a file or a data frame under `name`. `read_options` are the fields of ReadOptions."""
        check_name(name)
        options = parse(schemas.datasets.ReadOptions, **read_options) if read_options else None
        with as_source(data) as source:
            self._transport.upload(name, source, options, replace)
        return Dataset(self._transport, name)

    def dataset(self, name: str) -> Dataset:
        """A dataset that was uploaded before."""
        self._transport.dataset(_possible(name, "dataset", UnknownDataset))  # It raises if there is none.
        return Dataset(self._transport, name)

    def datasets(self) -> list[DatasetInfo]:
        """All the datasets, by name."""
        return self._transport.datasets().datasets

    def training(self, id: str) -> tallytree.Training:
        """A training that was started before, by anyone."""
        return tallytree.Training(self._transport, self._transport.training(_possible(id, "training", UnknownTraining)))

    def trainings(self) -> list[TrainingInfo]:
        """All the trainings, the newest first."""
        return self._transport.trainings().trainings

    def tree(self, id: str) -> tallytree.Tree:
        """A stored tree. Its id is that of its training."""
        return tallytree.Tree(self._transport.tree(_possible(id, "tree", UnknownTree)), self._transport)

    def trees(self) -> list[TreeSummary]:
        """All the stored trees."""
        return self._transport.trees().trees

    def workers(self) -> list[Worker]:
        """The Redis workers that are alive."""
        return self._transport.workers().workers

    def close(self) -> None:
        """Let go of the connections, or of the store. A scratch store is deleted."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self._transport}>"


def _possible(name: str, noun: str, error: type[NotFound]) -> str:
    """In a URL, an empty name or one with a slash would address something else."""
    if not is_name(name):
        raise error(f"There is no {noun} {name!r}.")
    return name


def connect(url: str = "http://127.0.0.1:8000", api_key: str | None = None, *, timeout: float | None = 600) -> Client:
    """A client of the service at `url`.

    The key is by default TALLYTREE_API_KEY, or else TALLYTREE_READ_KEY. `timeout` is how many seconds the service may
    stay silent on one request; it does not limit a training.
    """
    from tallytree._connection import Connection
    from tallytree._remote import Remote

    if api_key is None:
        api_key = os.environ.get("TALLYTREE_API_KEY") or os.environ.get("TALLYTREE_READ_KEY")
    return Client(Remote(Connection(url, api_key, timeout)))


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    memory_budget: int | str | None = None,
    threads: int | None = None,
    redis_url: str | None = None,
) -> Client:
    """A client of the store in the folder `path`, which is made if need be, with the engine in this process.

    With no path the store is a scratch one, deleted on closing. `memory_budget` is for all the ADtrees, in bytes or as
    "2GiB". With `redis_url`, trainings run on that Redis's workers.
    """
    from tallytree._local import Local

    folder = None if path is None else Path(path).expanduser()
    # TALLYTREE_REDIS_URL is some service's, and its workers cannot see this store: the empty text overrides it.
    return Client(Local(folder, memory_budget=memory_budget, threads=threads, redis_url=redis_url or ""))
