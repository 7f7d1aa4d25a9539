"""The controller: it runs each training level by level."""

from tallytree_service.datasets import Datasets
from tallytree_service.store.store import Store
from tallytree_service.trees import Trees


class Controller:
    def __init__(self, store: Store, datasets: Datasets, trees: Trees, redis_url: str | None, threads: int) -> None:
        self._store = store

    def close(self) -> None:
        pass
