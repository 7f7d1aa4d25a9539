"""Counts, cross-tables and tests of independence on stored datasets."""

from tallytree_service.datasets import Datasets


class Counting:
    def __init__(self, datasets: Datasets, memory_budget: int, threads: int) -> None:
        self._datasets = datasets

    def close(self) -> None:
        pass
