"""All that the service does through Redis. This is imported only when there is a Redis URL."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tallytree_core.table.manifest import Manifest
from tallytree_core.table.table import Table
from tallytree_schemas.trainings import Worker, WorkerList
from tallytree_service.cluster.site_counts import SiteCounts
from tallytree_service.cluster.sites import Sites
from tallytree_service.datasets import Dataset, Datasets
from tallytree_service.store.catalogue import reporting_full_disk
from tallytree_service.store.store import Store
from tallytree_workers.cluster.crew import Crew
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.messages import OWNER_FILE, Owner
from tallytree_workers.cluster.runner import RedisRunner, redis_runner
from tallytree_workers.runner import HeldUp

_SHOWN = {"id", "host", "threads", "site", "shards"}


class Cluster:
    def __init__(self, store: Store, datasets: Datasets, redis_url: str) -> None:
        owner_file = store.folder / OWNER_FILE
        self._dispatcher = Dispatcher(redis_url, _former_id(owner_file))
        self.owner = Owner(service=self._dispatcher.id)
        with reporting_full_disk():
            owner_file.write_text(self.owner.model_dump_json())
        self._sites = Sites(self._dispatcher, datasets)

    def start(self) -> None:
        self._dispatcher.start()
        self._sites.start()

    def runner(self, table: Table, held_up: HeldUp) -> AbstractContextManager[RedisRunner]:
        return redis_runner(self._dispatcher, Manifest.of(table), held_up)

    def hindrance(self, table: Table) -> str | None:
        """Why a training on this table could not run now. Raises if a site is missing, or cannot join."""
        hindrance = Crew(self._dispatcher, table.sites).hindrance()
        if table.sites:
            self._sites.check_whole(table.sites[0].dataset)
        return hindrance

    def site_counts(self, dataset: Dataset) -> SiteCounts:
        self.hindrance(dataset.table)
        return SiteCounts(dataset, self._dispatcher)

    def workers(self) -> WorkerList:
        """A site is listed only once its rows are part of their dataset, or it is known why they cannot be."""
        workers = [
            Worker(**worker.model_dump(include=_SHOWN), sources=list(worker.sources), notes=notes)
            for worker in self._dispatcher.workers.values()
            if (notes := self._sites.refusals(worker)) is not None
        ]
        return WorkerList(workers=workers, reason=self._dispatcher.trouble)

    def close(self) -> None:
        self._sites.close()
        self._dispatcher.close()


def _former_id(owner_file: Path) -> str | None:
    with suppress(OSError, ValueError):
        return Owner.model_validate_json(owner_file.read_bytes()).service
    return None
