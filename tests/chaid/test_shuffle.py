"""Every key goes to exactly one reducer, and every row to exactly one mapper."""

from types import SimpleNamespace

import numpy as np
import pytest

from tallytree_core.chaid.shuffle import Keys, reducers
from tallytree_workers.spans import Span, mappers
from tests.growth.tables import each_key


def plan_of(sizes):
    binary = {"classes": 2, "target": SimpleNamespace(scale="nominal"), "layout": SimpleNamespace(grids={})}
    return SimpleNamespace(sizes=np.array(sizes), ordinal=np.zeros(len(sizes), bool), **binary)


@pytest.mark.parametrize("nodes", [1, 5, 33, 2000])
@pytest.mark.parametrize("slots", [1, 2, 7])
def test_reducers_share_out_the_keys(nodes, slots):
    batch = Keys(1, 6, 3, 3 + nodes)
    shares = reducers(plan_of([4, 9000, 3, 700, 12, 5000, 2]), batch, slots)
    assert sorted(key for keys in shares for key in each_key(keys)) == list(each_key(batch))


def test_many_nodes_are_divided_before_predictors_and_little_work_not_at_all():
    plan = plan_of([8] * 200)
    assert reducers(plan, Keys(0, 200, 0, 100), 2) == [Keys(0, 200, 0, 50), Keys(0, 200, 50, 100)]
    assert reducers(plan, Keys(0, 10, 0, 9), 2) == [Keys(0, 10, 0, 9)]


@pytest.mark.parametrize(("rows", "expected"), [(100, [1, 1, 1]), (10**4, [2, 10, 10]), (10**7, [202, 202, 321])])
def test_mappers_share_out_the_rows_and_stop_where_more_would_not_pay(rows, expected):
    shards = {str(number): Span(str(number), number * rows, 0, rows) for number in range(100)}
    for slots, count in zip((2, 101, 1000), expected, strict=True):
        shares = mappers(shards, SimpleNamespace(slots=slots, neighbours=lambda ids: [ids]), 200, whole=False)
        assert (len(shares), sum(span.stop - span.start for share in shares for span in share)) == (count, 100 * rows)
