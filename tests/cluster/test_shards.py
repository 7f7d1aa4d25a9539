"""Fetching shards from a real service."""

import pytest

from tallytree_core.table.manifest import Manifest
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import DamagedShard, Unauthorized, Unavailable
from tallytree_workers.cluster.shards import Fetched
from tests.support.cluster import shoppers
from tests.support.processes import Service


def test_fetched_shards_are_checked_and_the_cache_is_bounded(engine, tmp_path):
    engine.datasets.create("d", shoppers(seed=0), ReadOptions())
    for seed in range(1, 5):
        engine.datasets.append("d", shoppers(seed=seed), ReadOptions())
    table = engine.datasets.get("d").table
    refs, size = Manifest.of(table).parts, table.parts[0].shard.path.stat().st_size
    engine.close()
    (cache := tmp_path / "cache").mkdir()
    with Service(engine.store.folder, TALLYTREE_API_KEY="key") as service:
        with pytest.raises(Unauthorized):
            Fetched(service.url, "wrong", cache, size).part(refs[0])
        shards = Fetched(service.url, "key", cache, int(2.5 * size))
        for ref, part in zip(refs, table.parts, strict=True):
            assert (shards.part(ref).piece(table.specs[0]).codes == part.piece(table.specs[0]).codes).all()
        assert shards.at_hand() == [ref.shard for ref in refs[-2:]]
        path = table.parts[0].shard.path
        path.write_bytes(path.read_bytes().replace(b"\0\1", b"\1\0", 1))
        with pytest.raises(DamagedShard, match=refs[0].shard):
            shards.part(refs[0])
    assert shards.part(refs[-1]).rows == refs[-1].rows
    with pytest.raises(Unavailable):
        shards.part(refs[1])
    assert not list(cache.iterdir())
