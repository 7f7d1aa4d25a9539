"""The transport to a running service. Models are imported only by the calls that answer with one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote

import orjson

import tallytree_schemas as schemas
from tallytree._connection import Connection
from tallytree._progress import reading
from tallytree._sources import Source, as_file, open_file
from tallytree._transport import Filter
from tallytree_schemas.media import PACKED
from tallytree_schemas.plain import dumps, dumps_batch

if TYPE_CHECKING:
    from tallytree_core.crosstab.cells import Crosstab
    from tallytree_core.scoring.scores import Scores
    from tallytree_schemas.adtree import ADTreeInfo, ADTreeRequest
    from tallytree_schemas.base import Answer, Request
    from tallytree_schemas.datasets import DatasetInfo, DatasetList, ReadOptions, Retype
    from tallytree_schemas.trainings import Level, MergeRequest, Training, TrainingList, TrainingRequest, WorkerList
    from tallytree_schemas.trees import EvaluateRequest, Evaluation, PredictRequest, Tree, TreeList

A = TypeVar("A", bound="Answer")


class Remote:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __str__(self) -> str:
        return self._connection.url

    def close(self) -> None:
        self._connection.close()

    def datasets(self) -> DatasetList:
        return self._ask(schemas.datasets.DatasetList, "GET", "/datasets")

    def dataset(self, name: str) -> dict[str, Any]:
        return _fields(self._connection.send("GET", _path("datasets", name)).data)

    def upload(self, name: str, source: Source, options: ReadOptions | None, replace: bool) -> dict[str, Any]:
        query = (options.as_query() if options else {}) | {"replace": replace}
        return self._send_table("PUT", _path("datasets", name), source, query=query, repeatable=False)

    def append(self, name: str, source: Source, options: ReadOptions | None, key: str | None) -> dict[str, Any]:
        key, query = key or os.urandom(16).hex(), options and options.as_query()
        return self._send_table("POST", _path("datasets", name, "rows"), source, key, query=query)

    def retype(self, name: str, request: Retype) -> DatasetInfo:
        return self._ask(schemas.datasets.DatasetInfo, "PATCH", _path("datasets", name), request, repeatable=False)

    def delete_dataset(self, name: str) -> None:
        self._connection.send("DELETE", _path("datasets", name), repeatable=False)

    def count(self, name: str, where: Filter) -> int:
        return int(_fields(self._post(_path("datasets", name, "count"), {"where": where}))["count"])

    def counts(self, name: str, queries: Sequence[Filter]) -> list[int]:
        answer = self._connection.send("POST", _path("datasets", name, "counts"), dumps_batch(queries))
        return cast("list[int]", _fields(answer.data)["counts"])

    def counts_table(self, name: str, source: Source) -> list[int]:
        return cast("list[int]", self._send_table("POST", _path("datasets", name, "counts"), source)["counts"])

    def crosstab(self, name: str, query: dict[str, Any]) -> Crosstab:
        from tallytree_core.crosstab.cells import Crosstab

        return Crosstab.unpacked(self._packed(_path("datasets", name, "crosstab"), dumps(query)))

    def crosstab_file(self, name: str, query: dict[str, Any], format: str) -> bytes:
        return self._post(_path("datasets", name, "crosstab"), query, format=format)

    def independence(self, name: str, query: dict[str, Any]) -> dict[str, Any]:
        return _fields(self._post(_path("datasets", name, "independence"), query))

    def adtree(self, name: str) -> ADTreeInfo:
        return self._ask(schemas.adtree.ADTreeInfo, "GET", _path("datasets", name, "adtree"))

    def configure_adtree(self, name: str, request: ADTreeRequest) -> ADTreeInfo:
        return self._ask(schemas.adtree.ADTreeInfo, "PUT", _path("datasets", name, "adtree"), request)

    def start_training(self, request: TrainingRequest) -> Training:
        return self._ask(schemas.trainings.Training, "POST", "/trainings", request, repeatable=False)

    def trainings(self) -> TrainingList:
        return self._ask(schemas.trainings.TrainingList, "GET", "/trainings")

    def training(self, id: str, wait: float = 0) -> Training:
        # A wait that outlasted the connection's timeout would pass for a dead service.
        wait = min(wait, self._connection.timeout / 2) if self._connection.timeout else wait
        return self._ask(schemas.trainings.Training, "GET", _path("trainings", id), query={"wait": wait})

    def cancel(self, id: str) -> Training:
        return self._ask(schemas.trainings.Training, "POST", _path("trainings", id, "cancel"))

    def delete_training(self, id: str) -> None:
        self._connection.send("DELETE", _path("trainings", id), repeatable=False)

    def level(self, id: str, depth: int) -> Level:
        return self._ask(schemas.trainings.Level, "GET", _path("trainings", id, "levels", depth))

    def merge(self, id: str, depth: int, request: MergeRequest) -> Level:
        return self._ask(schemas.trainings.Level, "POST", _path("trainings", id, "levels", depth, "merge"), request)

    def workers(self) -> WorkerList:
        return self._ask(schemas.trainings.WorkerList, "GET", "/workers")

    def trees(self) -> TreeList:
        return self._ask(schemas.trees.TreeList, "GET", "/trees")

    def tree(self, id: str) -> Tree:
        return self._ask(schemas.trees.Tree, "GET", _path("trees", id))

    def delete_tree(self, id: str) -> None:
        self._connection.send("DELETE", _path("trees", id), repeatable=False)

    def predict(self, tree: Tree, request: PredictRequest) -> Scores:
        from tallytree_core.scoring.scores import Scores

        return Scores.unpacked(tree, self._packed(_path("trees", str(tree.id), "predict"), _body(request)))

    def predictions_file(self, id: str, request: dict[str, Any], format: str) -> bytes:
        return self._post(_path("trees", id, "predict"), request, format=format)

    def evaluate(self, tree: Tree, request: EvaluateRequest) -> Evaluation:
        return self._ask(schemas.trees.Evaluation, "POST", _path("trees", str(tree.id), "evaluate"), request)

    def _ask(self, kind: type[A], method: str, path: str, request: Request | None = None, **options: Any) -> A:
        body = _body(request) if request else None
        return kind.model_validate_json(self._connection.send(method, path, body, **options).data)

    def _post(self, path: str, fields: dict[str, Any], **query: Any) -> bytes:
        return self._connection.send("POST", path, dumps(fields), query=query).data

    def _packed(self, path: str, body: bytes) -> bytes:
        return self._connection.send("POST", path, body, headers={"Accept": PACKED}).data

    def _send_table(self, method: str, path: str, source: Source, key: str = "", **options: Any) -> dict[str, Any]:
        with as_file(source) as table, open_file(table) as file:
            size = table.stat().st_size
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
            headers |= {"Idempotency-Key": key} if key else {}
            with reading(file, size, "Uploading") as body:
                return _fields(self._connection.send(method, path, body, headers=headers, **options).data)


def _path(*steps: str | int) -> str:
    return "".join(f"/{quote(str(step), safe='')}" for step in steps)


def _body(request: Request) -> bytes:
    return request.model_dump_json(exclude_unset=True).encode()


def _fields(answer: bytes) -> dict[str, Any]:
    return cast("dict[str, Any]", orjson.loads(answer))
