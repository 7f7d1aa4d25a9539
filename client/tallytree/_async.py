"""The SDK for async code. Each method is its plain twin on a worker thread, with the twin's signature and docstring."""

import functools
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from anyio import CancelScope, to_thread

from tallytree._client import Client, connect
from tallytree._dataset import Dataset
from tallytree._training import Training
from tallytree._tree import Tree
from tallytree_schemas.trainings import Level

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
W = TypeVar("W")

_GIVE_UP_SECONDS = 0.25


class _Twin(Generic[S]):
    def __init__(self, sync: S) -> None:
        self.sync = sync
        """The plain twin, for all that needs no waiting."""

    def __repr__(self) -> str:
        return f"<Async{type(self.sync).__name__} of {self.sync!r}>"


async def _on_thread(work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    return await to_thread.run_sync(functools.partial(work, *args, **kwargs), abandon_on_cancel=True)


def _wrapping(
    wrap: Callable[[R], W], method: Callable[Concatenate[S, P], R]
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, W]]:
    async def call(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> W:
        plain: Any = [_unwrapped(each) for each in args]
        named: Any = {name: _unwrapped(each) for name, each in kwargs.items()}
        return wrap(await _on_thread(method, self.sync, *plain, **named))

    functools.update_wrapper(call, method)
    return call


def _threaded(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, R]]:
    return _wrapping(lambda answer: answer, method)


def _unwrapped(argument: Any) -> Any:
    return argument.sync if isinstance(argument, _Twin) else argument


class AsyncTree(_Twin[Tree]):
    """A Tree whose slow methods are awaited. Its nodes, risk and so on are read as on a Tree."""

    predict = _threaded(Tree.predict)
    score = _threaded(Tree.score)
    score_csv = _threaded(Tree.score_csv)
    evaluate = _threaded(Tree.evaluate)
    delete = _threaded(Tree.delete)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sync, name)

    def __str__(self) -> str:
        return str(self.sync)


class AsyncTraining(_Twin[Training]):
    """As an async context manager, it is canceled if the block fails or its task is canceled."""

    info = _threaded(Training.info)
    wait = _threaded(Training.wait)
    level = _threaded(Training.level)
    merge = _threaded(Training.merge)
    result = _wrapping(AsyncTree, Training.result)
    cancel = _threaded(Training.cancel)
    delete = _threaded(Training.delete)

    @property
    def id(self) -> str:
        return self.sync.id

    async def levels(self) -> AsyncIterator[Level]:
        """As Training.levels."""
        levels = self.sync.levels(progress=False)
        while level := await _on_thread(next, levels, None):
            yield level

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with CancelScope(shield=True):
            await _on_thread(self.sync.__exit__, kind, error, trace)


class AsyncDataset(_Twin[Dataset]):
    info = _threaded(Dataset.info)
    append = _threaded(Dataset.append)
    retype = _threaded(Dataset.retype)
    delete = _threaded(Dataset.delete)
    count = _threaded(Dataset.count)
    counts = _threaded(Dataset.counts)
    crosstab = _threaded(Dataset.crosstab)
    independence = _threaded(Dataset.independence)
    adtree = _threaded(Dataset.adtree)
    configure_adtree = _threaded(Dataset.configure_adtree)
    start_training = _wrapping(AsyncTraining, Dataset.start_training)

    @property
    def name(self) -> str:
        return self.sync.name

    async def train(self, target: str, **settings: Any) -> AsyncTree:
        """As Dataset.train. Canceling the task cancels the training."""
        given_up = threading.Event()

        def train() -> AsyncTree:
            # The thread that starts the training also cancels it, so that no cancellation can come too early.
            with self.sync.start_training(target, **settings) as training:
                while training.wait(_GIVE_UP_SECONDS, progress=False).status in ("queued", "running"):
                    if given_up.is_set():
                        training.cancel()
                return AsyncTree(training.result(progress=False))

        try:
            return await _on_thread(train)
        finally:
            given_up.set()


class AsyncClient(_Twin[Client]):
    """Get one from `connect_async`, or as `AsyncClient(tallytree.open(path))`."""

    upload = _wrapping(AsyncDataset, Client.upload)
    dataset = _wrapping(AsyncDataset, Client.dataset)
    datasets = _threaded(Client.datasets)
    training = _wrapping(AsyncTraining, Client.training)
    trainings = _threaded(Client.trainings)
    tree = _wrapping(AsyncTree, Client.tree)
    trees = _threaded(Client.trees)
    workers = _threaded(Client.workers)
    close = _threaded(Client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with CancelScope(shield=True):
            await self.close()


def _made_async(make: Callable[P, Client]) -> Callable[P, AsyncClient]:
    @functools.wraps(make)
    def made(*args: P.args, **kwargs: P.kwargs) -> AsyncClient:
        return AsyncClient(make(*args, **kwargs))

    return made


connect_async = _made_async(connect)
