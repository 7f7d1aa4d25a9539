"""The engine: all that the service does, without HTTP. The routes and `tallytree.open` both call it."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from tallytree_service.controller import Controller
from tallytree_service.counting import Counting
from tallytree_service.datasets import Datasets
from tallytree_service.settings import ServiceSettings
from tallytree_service.store.store import Store
from tallytree_service.trees import Trees
from tallytree_workers.open_files import allow_open_files
from tallytree_workers.settings import usable_cores

if TYPE_CHECKING:
    from tallytree_service.cluster.cluster import Cluster


class Engine:
    def __init__(self, settings: ServiceSettings, durable: bool = True) -> None:
        """A store that is not `durable` skips the flushes to disk: it is for scratch folders."""
        threads = settings.threads or usable_cores()
        allow_open_files()
        with ExitStack() as undo:
            self.store = Store(settings.data_dir, durable)
            undo.callback(self.store.close)
            self.datasets = Datasets(self.store)
            self.cluster = self._cluster(settings.redis_url.get_secret_value()) if settings.redis_url else None
            self.counting = Counting(self.datasets, self.cluster, settings.memory_budget, threads)
            undo.callback(self.counting.close)
            self.trees = Trees(self.store, self.datasets, threads)
            if self.cluster:
                self.cluster.start()
                undo.callback(self.cluster.close)
            self.trainings = Controller(self.store, self.datasets, self.trees, self.cluster, threads)
            undo.callback(self.trainings.close)
            self._closing = undo.pop_all()

    def close(self) -> None:
        self._closing.close()

    def _cluster(self, redis_url: str) -> "Cluster":
        from tallytree_service.cluster.cluster import Cluster

        return Cluster(self.store, self.datasets, redis_url)
