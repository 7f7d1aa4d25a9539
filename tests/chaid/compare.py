"""Compare two trees as JSON, node for node. Children are matched by condition, since SPSS has its own order."""

import pytest


def same_branch(found, expected):
    def fields(condition):
        values = condition.get("values")
        return condition["predictor"], condition["missing"], values if values is None else sorted(values)

    def ends(condition):
        return {end: condition[end] for end in ("gt", "le") if condition.get(end) is not None}

    return fields(found) == fields(expected) and ends(found) == pytest.approx(ends(expected), rel=1e-9)


def assert_same_tree(found, expected, statistic_tolerance=1e-8):
    pairs = [(found[0], expected[0])]
    for ours, theirs in pairs:
        assert_same_node(ours, theirs, statistic_tolerance)
        children = [node for node in found if node["parent"] == ours["id"]]
        for child in (node for node in expected if node["parent"] == theirs["id"]):
            matches = [node for node in children if same_branch(node["condition"], child["condition"])]
            assert len(matches) == 1, (child["condition"], [node["condition"] for node in children])
            pairs.append((matches[0], child))
    assert len(found) == len(expected)


def assert_same_node(ours, theirs, statistic_tolerance):
    for field in ("split_predictor", "depth", "default_child", "df"):
        assert ours[field] == theirs[field], (field, ours, theirs)
    for field in ("n", "counts", "predicted", "mean", "std_dev", "df2"):
        if isinstance(theirs.get(field), str):
            assert ours[field] == theirs[field], (field, ours, theirs)
        elif theirs.get(field) is not None and (field != "std_dev" or theirs["n"] > 1):
            assert ours[field] == pytest.approx(theirs[field], rel=1e-9, abs=1e-9), (field, ours, theirs)
    if theirs["split_predictor"]:
        assert float(ours["statistic"]) == pytest.approx(float(theirs["statistic"]), rel=statistic_tolerance), ours
        assert ours["adj_p"] == pytest.approx(theirs["adj_p"], rel=1e-6, abs=1e-290), (ours, theirs)
