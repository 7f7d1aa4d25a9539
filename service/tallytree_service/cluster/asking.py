"""Putting one question to several sites."""

from collections.abc import Sequence
from contextlib import suppress

from tallytree_core.table.manifest import Manifest, PartRef
from tallytree_core.table.table import Site
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import TrainingFailed, Unavailable
from tallytree_workers.cluster.codec import Packed
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.runner import redis_runner
from tallytree_workers.runner import Task, ValuesLost

_TRIES = 3


def ask(
    dispatcher: Dispatcher, question: str, sites: Sequence[Site], specs: Sequence[ColumnSpec] = (), body: Packed = b""
) -> list[bytes]:
    """Each site's answer, or an error: never some of them. Unlike a training, it does not wait for Redis."""

    def held_up(_: str | None) -> None:
        if dispatcher.trouble:
            raise Unavailable(f"The sites cannot be reached. {dispatcher.trouble}")

    parts = [PartRef(shard=str(number), rows=0, checksum="", site=site) for number, site in enumerate(sites)]
    tasks = [Task("", question, "", ("body",), (part.shard,), (part.shard,)) for part in parts]
    for _ in range(_TRIES):
        with (
            suppress(ValuesLost),
            redis_runner(dispatcher, Manifest(specs=list(specs), parts=parts), held_up) as runner,
        ):
            try:
                runner.put("body", body)
                runner.run(tasks, lambda done: None)
            except TrainingFailed as error:
                raise Unavailable(f"A site cannot answer. {error.detail}") from None
            return runner.get([part.shard for part in parts])
    raise Unavailable("Redis keeps losing the sites' answers.")
