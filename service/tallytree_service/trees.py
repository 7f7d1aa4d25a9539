"""Stored trees, and what is done with them."""

from tallytree_service.datasets import Datasets
from tallytree_service.store.store import Store


class Trees:
    def __init__(self, store: Store, datasets: Datasets, threads: int) -> None:
        self._store = store
