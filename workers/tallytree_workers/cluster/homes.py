"""Which worker should read which shard, when reading it elsewhere would mean fetching it again."""

from collections.abc import Mapping, Sequence

from tallytree_workers.cluster.messages import Heartbeat


def find_homes(rows: Mapping[str, int], workers: Sequence[Heartbeat]) -> dict[str, str]:
    """A worker for each shard of so many `rows`: one that holds it, as far as that leaves the shares even."""
    rows_a_thread = sum(rows.values()) / sum(worker.threads for worker in workers)
    room = {worker.id: rows_a_thread * worker.threads for worker in workers}
    holders: dict[str, list[str]] = {shard: [] for shard in rows}
    for worker in workers:
        for shard in holders.keys() & (worker.fetched or ()):
            holders[shard].append(worker.id)
    homes: dict[str, str] = {}

    def settle(shard: str, among: Sequence[str]) -> None:
        homes[shard] = max(among, key=room.__getitem__)
        room[homes[shard]] -= rows[shard]

    for shard in sorted(rows, key=lambda shard: (len(holders[shard]), -rows[shard])):
        if roomy := [holder for holder in holders[shard] if room[holder] >= rows[shard] / 2]:
            settle(shard, roomy)
    for shard in sorted((shard for shard in rows if shard not in homes), key=lambda shard: -rows[shard]):
        settle(shard, list(room))
    return homes
