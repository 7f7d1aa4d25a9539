"""Commands that keep running: the service, a worker and the demo."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from click import IntRange

import tallytree
from tallytree._progress import announce_compiling
from tallytree.cli.output import emit, say
from tallytree.cli.signatures import given, option
from tallytree_schemas.errors import InvalidRequest

_HOST = option("ADDRESS", "Listen here; 127.0.0.1 unless given. Others need TALLYTREE_API_KEY.")
_PORT = option("N", "Listen on this port; 8000 unless given, 0 for any.")
_THREADS = option("N", "Threads for the work; one for each core unless given.")


@dataclass(frozen=True)
class Service:
    """The fields of ServiceSettings but the keys, which would show in the list of processes."""

    data_dir: Path | None = option("DIR", "The store; tallytree-data unless given.")
    host: str | None = _HOST
    port: int | None = _PORT
    redis_url: str | None = option("URL", "Train on the workers of this Redis.")
    memory_budget: str | None = option("SIZE", "For all the ADtrees; 2GiB unless given.")
    threads: int | None = _THREADS


@dataclass(frozen=True)
class Worker:
    """The fields of WorkerSettings but the key."""

    redis_url: str | None = option("URL", "The service's Redis.")
    data_dir: Path | None = option("DIR", "The service's store, on a shared disk.")
    service_url: str | None = option("URL", "With no shared disk, fetch shards from this service.")
    threads: int | None = _THREADS
    cache_dir: Path | None = option("DIR", "Keep fetched shards and coded files here.")
    cache_size: str | None = option("SIZE", "For fetched shards; 10GiB unless given.")
    source: list[str] | None = option("NAME=GLOB", "Be a site: these files are part of the dataset NAME.")
    share: list[str] | None = option("COLUMN", "A column that the site shares, or *.")
    site: str | None = option("NAME", "The site's name.")
    read_options: str | None = option("JSON", 'How to read the site\'s files, such as {"date_order": "dmy"}.')


def serve(service: Service) -> None:
    """Run the service and its web page.

    Each option is also a variable, such as TALLYTREE_PORT. The keys are only variables: TALLYTREE_API_KEY may do
    anything, and TALLYTREE_READ_KEY may only read.

    \b
    Examples:
      tallytree serve --data-dir store
      tallytree serve --data-dir store --redis-url redis://127.0.0.1:6379
    """
    _serve(given(service), "Serving on {url}")


def worker(worker: Worker) -> None:
    """Run map and reduce tasks for a service.

    Each option is also a variable, such as TALLYTREE_REDIS_URL. Fetching shards needs TALLYTREE_API_KEY if the service
    has one.

    \b
    Examples:
      tallytree worker --redis-url redis://127.0.0.1:6379 --data-dir store
      tallytree worker --redis-url redis://127.0.0.1:6379 --service-url http://127.0.0.1:8000
      tallytree worker --redis-url redis://127.0.0.1:6379 --source 'sales=data/*.parquet' --share '*'
    """
    from tallytree_workers.settings import WorkerSettings

    settings = WorkerSettings.given(**given(worker))
    from tallytree_workers.worker import run_worker

    run_worker(settings, say)


def demo(
    host: str | None = _HOST,
    port: int | None = _PORT,
    rows: int = option("N", "Rows in the table.", type=IntRange(1), default=100_000),
    output: Path | None = option("FILE", "Only write the table, to this file.", "--output", "-o"),
) -> None:
    """Count, train on and serve a synthetic table.

    Nothing is kept after it stops.

    \b
    Examples:
      tallytree demo
      tallytree demo -o customers.csv
    """
    from tallytree.cli.tables import table_format, write_table

    if output:
        return write_table(tallytree.demo_table(rows), table_format(output, None), output)
    announce_compiling()
    with tempfile.TemporaryDirectory(prefix="tallytree-") as folder:
        with tallytree.open(folder) as client:
            _tour(client.upload("customers", tallytree.demo_table(rows)))
        options = {"data_dir": folder, "host": host, "port": port, "redis_url": ""}
        ready = "\nExplore the table and the tree at {url} (Ctrl-C stops)"
        try:
            return _serve(options, ready)
        except InvalidRequest as error:
            if port is not None or error.extra.get("field") != "port":
                raise
        return _serve(options | {"port": 0}, ready)


def _tour(customers: "tallytree.Dataset") -> None:
    emit(f"A synthetic table of {customers.rows:,} customers, and whether each has churned.")
    emit("\n$ tallytree count customers.csv contract=monthly 'support_calls>=3'")
    emit(str(customers.count({"contract": "monthly", "support_calls": {"ge": 3}})))
    emit("\n$ tallytree crosstab customers.csv contract churned")
    emit(customers.crosstab(["contract", "churned"]).to_text())
    emit("\n$ tallytree train customers.csv --target churned")
    emit(str(customers.train("churned")))


def _serve(options: dict[str, Any], ready: str) -> None:
    from tallytree_service import server
    from tallytree_service.settings import ServiceSettings

    server.serve(ServiceSettings.given(**options), lambda url: emit(ready.format(url=url)))
