"""The scikit-learn estimators, as their users meet them."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import tallytree
from tallytree.sklearn import CHAIDClassifier, CHAIDRegressor


@parametrize_with_checks([CHAIDClassifier(), CHAIDRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("CHAIDClassifier", CHAIDClassifier())


@pytest.fixture(scope="module")
def people():
    """Synthetic: those on the basic plan leave if they are young or their age is unknown."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", None], 1200),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], 1200), ["S", "M", "L"], ordered=True),
            "age": rng.choice([20.5, 30.5, 60.5, 70.5, np.nan], 1200),
            "member": rng.random(1200) < 0.5,
        },
        index=pd.RangeIndex(5, 1205, name="id"),
    )
    return X, pd.Series(np.where((X.plan == "basic") & ~(X.age > 40), "left", "stayed"), X.index, name="outcome")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.convert_dtypes(),
        pl.from_pandas,
        lambda X: pa.Table.from_pandas(X, preserve_index=False),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
    ],
    ids=["pandas", "nullable", "polars", "arrow", "objects", "lists"],
)
def test_text_categories_and_missing_values_are_taken_as_they_are(people, convert):
    X, y = convert(people[0]), people[1]
    model = CHAIDClassifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert (model.feature_importances_ > 0).tolist() == [True, False, True, False]
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_the_tree_is_the_sdks(people):
    X, y = people
    model = CHAIDClassifier().fit(X, y)
    with tallytree.open() as client:
        tree = client.upload("people", X.assign(outcome=y)).train("outcome", predictors=list(X))
    assert str(model.tree_) == str(tree)
    assert model.tree_.export("sql", table="people") == tree.export("sql", table="people")
    assert model.apply(X).tolist() == tree.predict(X).node


def test_sample_weights_are_frequencies(people):
    X, y = people[0][:300], (people[1][:300] == "left") * 2.5
    weights = np.arange(300) % 4
    weighted = CHAIDRegressor().fit(X, y, sample_weight=weights)
    repeated = CHAIDRegressor().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert [node.n for node in weighted.tree_.nodes] == [node.n for node in repeated.tree_.nodes]
    assert len(weighted.tree_.nodes) > 1
    assert weighted.predict(X) == pytest.approx(repeated.predict(X))


def test_a_class_of_no_weight_keeps_its_column():
    X, y = np.repeat([[0], [1], [2]], 60, axis=0), np.repeat([7, 8, 9], 60)
    model = CHAIDClassifier().fit(X, y, sample_weight=y != 8)
    assert model.predict_proba([[0], [2]]).tolist() == [[1, 0, 0], [0, 0, 1]]


def test_features_are_named_by_position_too():
    X = np.column_stack([np.tile([1, 2], 90), np.repeat([1, 2, 3], 60)])
    model = CHAIDClassifier(types={1: "nominal"}, force_first=1).fit(X, X[:, 1] == 2)
    assert [node.condition.values for node in model.tree_.nodes[1:]] == [[1, 3], [2]]
    assert model.predict(X).dtype == bool


@pytest.mark.parametrize("classes", [(0, 1), (0.0, 1.0), (False, True), ("no", "yes")])
def test_costs_change_the_prediction(classes):
    X, y, (common, rare) = np.zeros((10, 1)), np.repeat(classes, [7, 3]), classes
    assert CHAIDClassifier().fit(X, y).predict([[0]]) == common
    assert CHAIDClassifier(costs={rare: {common: 5}}).fit(X, y).predict([[0]]) == rare


def test_a_class_order_makes_the_target_ordinal():
    X, y = np.repeat([["a"], ["b"], ["c"]], 60, axis=0), np.repeat(["low", "mid", "high"], 60)
    model = CHAIDClassifier(class_order=["low", "mid", "high"]).fit(X, y)
    assert (model.tree_.model.target.type, model.tree_.nodes[0].df) == ("ordinal", 2)
    assert model.classes_[model.predict_proba(X).argmax(axis=1)].tolist() == y.tolist()


def test_features_may_have_the_names_of_our_own_columns():
    X = pd.DataFrame({"y": np.repeat(["a", "b"], 60), "frequency": 1})
    model = CHAIDRegressor().fit(X, np.repeat([1, 2], 60), sample_weight=2)
    assert model.predict(X[59:61]).tolist() == [1, 2]


def test_a_target_may_be_named_frequency():
    X, y = np.repeat([[0], [1]], 60, axis=0), pd.Series(np.repeat([1, 2], 60), name="frequency")
    assert CHAIDRegressor().fit(X, y, sample_weight=2).predict([[0], [1]]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "classes", [np.array(["2024-01-02", "2024-01-01"], "M8[ns]"), np.array([2, 1], "m8[s]"), np.uint64([2**63, 10])]
)
def test_classes_that_a_tree_spells_otherwise_come_back_as_given(classes):
    model = CHAIDClassifier().fit(np.repeat([[0], [1]], 60, axis=0), np.repeat(classes, 60))
    assert model.predict([[0], [1]]).tolist() == classes.tolist()
    assert model.predict_proba([[0], [1]]).tolist() == [[0, 1], [1, 0]]


def test_a_failed_fit_leaves_no_tree_to_go_with_its_classes():
    model = CHAIDClassifier().fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit([[1], [2]], [1, 2], sample_weight=[1, -1])
    with pytest.raises(NotFittedError):
        model.predict([[1]])


@pytest.mark.parametrize("label", [None, ""])
def test_a_missing_label_is_refused(label):
    with pytest.raises(ValueError, match="missing"):
        CHAIDClassifier().fit([[1], [2]], np.array(["a", label], object))


def test_a_bad_parameter_is_named(people):
    with pytest.raises(tallytree.InvalidRequest, match="alpha_split"):
        CHAIDClassifier(alpha_split=2).fit(*people)


def test_pipelines_grid_searches_clones_and_joblib(people, tmp_path):
    X, y = people
    chosen = make_column_transformer(("passthrough", ["plan", "age"])).set_output(transform="pandas")
    grid = {"chaidclassifier__max_depth": np.arange(3)}
    search = GridSearchCV(make_pipeline(chosen, CHAIDClassifier(min_child="2%")), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"chaidclassifier__max_depth": 2}
    joblib.dump(search, tmp_path / "search")
    assert joblib.load(tmp_path / "search").predict(X).tolist() == y.tolist()
    assert not hasattr(clone(search.best_estimator_[-1]), "tree_")
