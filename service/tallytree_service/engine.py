"""The engine: all that the service does, without HTTP. The routes and `tallytree.open` both call it."""

import os
from contextlib import ExitStack

from tallytree_service.controller import Controller
from tallytree_service.counting import Counting
from tallytree_service.datasets import Datasets
from tallytree_service.settings import ServiceSettings
from tallytree_service.store.store import Store
from tallytree_service.trees import Trees


class Engine:
    def __init__(self, settings: ServiceSettings, durable: bool = True) -> None:
        """A store that is not `durable` skips the flushes to disk: it is for scratch folders."""
        threads = settings.threads or usable_cores()
        with ExitStack() as undo:
            self.store = Store(settings.data_dir, durable)
            undo.callback(self.store.close)
            self.datasets = Datasets(self.store)
            self.counting = Counting(self.datasets, settings.memory_budget, threads)
            undo.callback(self.counting.close)
            self.trees = Trees(self.store, self.datasets, threads)
            redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
            self.trainings = Controller(self.store, self.datasets, self.trees, redis_url, threads)
            undo.callback(self.trainings.close)
            self._closing = undo.pop_all()

    def close(self) -> None:
        self._closing.close()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
