"""Merging the orders that several files declare."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallytree_core.table.orders import merged_order


@pytest.mark.parametrize(
    ("orders", "labels", "merged"),
    [
        ([["low", "high"], ["low", "mid", "high"]], {}, (["low", "mid", "high"], True)),
        ([["low", "high"], ["low", "mid"]], {}, (["low", "high", "mid"], False)),
        ([["low", "high"], ["high", "low"]], {}, (["low", "high"], False)),
        ([["no", "8", "all"], ["no", "3", "all"]], {"0": "no", "10": "all"}, (["no", "3", "8", "all"], True)),
        ([["x", "C"], ["x", "B"]], {"A": "x"}, (["x", "B", "C"], True)),
        ([["x", "9"], ["x", "9"]], {"10": "x"}, (["x", "9"], True)),
        ([["b", "c"], ["a", "b"], ["a", "d"]], {"1": "c", "2": "b", "3": "a"}, (["a", "b", "d", "c"], False)),
        ([], {}, ([], True)),
    ],
)
def test_orders_merge(orders, labels, merged):
    assert merged_order(orders, labels) == merged


@given(st.lists(st.sets(st.sampled_from("abcdefg")).map(sorted), max_size=4))
def test_every_order_is_kept(orders):
    order, settled = merged_order(orders)
    assert [[value for value in order if value in each] for each in orders] == orders
    assert not settled or order == sorted(order)
