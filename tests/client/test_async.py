import asyncio
import inspect

import pytest

import tallytree
from tests.support.processes import Redis


def test_the_async_client_gives_the_same_answers(client, name, customers, customers_tree):
    async def main():
        dataset = await tallytree.AsyncClient(client).upload(name, customers)
        plans = ["basic", "plus", "premium"]
        counts = await asyncio.gather(*(dataset.count({"plan": plan}) for plan in plans))
        assert counts == (await dataset.crosstab("plan")).counts == [(customers["plan"] == p).sum() for p in plans]
        tree = await dataset.train("churned")
        assert (tree.nodes, str(tree)) == (customers_tree.nodes, str(tree.sync))
        assert (await tree.predict(dataset)).node == customers_tree.predict(customers).node
        assert b"".join(await tree.score_csv(customers)) == b"".join(customers_tree.score_csv(customers))
        training = await dataset.start_training("churned", step=True, max_depth=2)
        assert [level.depth async for level in training.levels()] == [0, 1]
        with pytest.raises(tallytree.UnknownColumn):
            await dataset.count({"nothing": 1})

    asyncio.run(main())


def test_connect_async(service, name, customers):
    async def main():
        async with tallytree.connect_async(service.url) as client:
            return await (await client.upload(name, customers)).count()

    assert asyncio.run(main()) == customers.height


def test_canceling_the_task_cancels_the_training(customers):
    async def main(client):
        dataset = await client.upload("customers", customers)
        task = asyncio.create_task(dataset.train("churned"))
        while not (trainings := await client.trainings()):
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await (await client.training(trainings[0].id)).wait(60)

    with Redis() as redis, tallytree.open(redis_url=redis.url) as client:  # With no workers, it would wait for ever.
        assert asyncio.run(main(tallytree.AsyncClient(client))).status == "canceled"


@pytest.mark.parametrize("kind", ["Client", "Dataset", "Training"])
def test_every_method_has_an_async_twin(kind):
    plain, twin = getattr(tallytree, kind), getattr(tallytree, f"Async{kind}")
    for name, _ in inspect.getmembers(plain, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.iscoroutinefunction(getattr(twin, name)) or inspect.isasyncgenfunction(getattr(twin, name))
