"""The nodes that learn, against scikit-learn. docs/learning.md has the same tolerances."""

import numpy as np
import pandas as pd
import pytest
from harness.weir import Weir
from numpy.testing import assert_allclose, assert_array_equal
from operators.frames import floats, run
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

SAME = 1e-9
LINEAR = 1e-6
ACCURACY, INERTIA = 0.01, 1.05
# Where a line parts the classes exactly, one pass over the rows leaves a model less sure than it could be.
LOG_LOSS = {"label": 0.005, "parted": 0.02}

# The models learn from the first rows, and are judged on the rest, which have no target.
ROWS, LEARNT, K = 4000, 3000, 6
UNITS, ORIGINS = np.array([1e-3, 1, 1e3, 1e6]), np.array([0, 1e4, -5e3, 1.7e9])
random = np.random.default_rng(1)
plain = random.normal(size=(ROWS, 4)) @ (np.eye(4) + 0.3)
blobs = random.uniform(-8, 8, (K, 4))[random.integers(0, K, ROWS)] + random.normal(size=(ROWS, 4))
SETS = {"scaled": plain, "unscaled": plain * UNITS + ORIGINS}
BLOBS = {"scaled": blobs, "unscaled": blobs * UNITS + ORIGINS}
signal = plain @ [1.5, -2, 0.5, 1] + 0.7
DATA = pd.DataFrame(
    {
        **{f"{name}{at}": values[:, at] for name, values in SETS.items() for at in range(4)},
        **{f"blob_{name}{at}": values[:, at] for name, values in BLOBS.items() for at in range(4)},
        "y": signal + random.normal(size=ROWS),
        "signal": signal,
        "label": signal + random.logistic(size=ROWS) > 0,
        "parted": signal > 0,
        "gappy": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(50, 3, ROWS)),
        "flat": 2.5,
        "colour": random.choice(["red", "green", "blå"], ROWS),
        "shade": random.choice(["red", "green"], ROWS),
    }
)
SCALED = ["scaled0", "unscaled3", "gappy", "flat"]
SCALERS = {"standardize": StandardScaler, "minMaxScale": MinMaxScaler}
METRICS = {
    "mse": (metrics.mean_squared_error, "y", "signal"),
    "rmse": (metrics.root_mean_squared_error, "y", "signal"),
    "mae": (metrics.mean_absolute_error, "gappy", "signal"),
    "r2": (metrics.r2_score, "y", "signal"),
    "accuracy": (metrics.accuracy_score, "colour", "shade"),
    "precision": (metrics.precision_score, "label", "parted"),
    "recall": (metrics.recall_score, "label", "parted"),
    "f1": (metrics.f1_score, "label", "parted"),
}


def features(name):
    return [f"{name}{at}" for at in range(4)]


def regression(kind, name, target, **options):
    return {kind: {"features": features(name), "target": f"CASE WHEN n < {LEARNT} THEN {target} END", **options}}


def branches():
    for kind in SCALERS:
        yield kind.lower(), (floats(*SCALED), {kind: {"columns": SCALED, "groupBy": ["colour"]}})
        yield f"{kind.lower()}_held", (floats(*SCALED), {kind: {"columns": SCALED, "bufferSize": 1000}})
    for name in SETS:
        yield f"linear_{name}", (floats("prediction"), regression("linearRegression", name, "y"))
        for target in ("label", "parted"):
            kept = floats("prediction_probability") | {"prediction": "boolean"}
            yield f"{target}_{name}", (kept, regression("logisticRegression", name, target))
        clusters = {"sequentialKMeans": {"features": features(f"blob_{name}"), "k": K}}
        yield f"clusters_{name}", ({"n": "long", "cluster": "int"}, clusters)
    yield "linear_groups", (floats("prediction"), regression("linearRegression", "scaled", "y", groupBy=["colour"]))
    scores = [{"metric": name, "target": it[1], "prediction": it[2], "as": name} for name, it in METRICS.items()]
    yield "scores", (floats(*METRICS), *({"score": score} for score in scores))
    lists = dict.fromkeys(["colour_oneHot", "features"], "list(float)")
    categories = (
        {"oneHot": {"column": "colour", "categories": ["blå", "red"]}},
        {"oneHot": {"column": "colour", "size": 3}},
        {"featureHash": {"columns": ["colour", "shade", "y", "label"], "size": 5}},
        {"labelEncode": {"columns": ["colour"]}},
        {"dropConstant": {"columns": ["flat", "y"]}},
    )
    yield "categories", (floats("colour_red", "flat", "y") | lists | {"colour": "long"}, *categories)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("learning")) as weir:
        return run(weir, DATA, dict(branches()))


@pytest.mark.parametrize("kind", SCALERS)
def test_a_row_is_scaled_by_its_group_so_far(results, kind):
    for row in (20, 21, 699, 700, 1500, ROWS - 1):
        so_far = DATA[: row + 1].query("colour == @DATA.colour[@row]")[SCALED]
        expected = SCALERS[kind]().fit_transform(so_far)[-1]
        assert_allclose(results[kind.lower()][SCALED].iloc[row], expected, atol=SAME)


@pytest.mark.parametrize("kind", SCALERS)
def test_rows_that_are_held_back_are_scaled_together(results, kind):
    expected = SCALERS[kind]().fit_transform(DATA[SCALED][:1000])
    assert_allclose(results[f"{kind.lower()}_held"][SCALED][:1000], expected, atol=SAME)


def test_categories_are_encoded_and_hashed(results):
    found, order = results["categories"], list(DATA.colour.unique())
    hot = OneHotEncoder(categories=[order], sparse_output=False).fit_transform(DATA[["colour"]])
    assert_array_equal(np.stack(found.colour_oneHot), hot)
    assert_array_equal(found.colour_red, hot[:, order.index("red")])
    assert_array_equal(found.colour, hot.argmax(axis=1))
    hashed = FeatureHasher(5).transform(DATA[["colour", "shade", "y", "label"]].to_dict("records"))
    assert_allclose(np.stack(found.features), hashed.toarray(), atol=SAME)
    assert found.flat.isna().all() and found.y.equals(DATA.y)


@pytest.mark.parametrize("name", METRICS)
def test_a_score_is_that_of_the_rows_so_far(results, name):
    measure, *columns = METRICS[name]
    for row in (30, 700, ROWS - 1):
        so_far = DATA[columns][: row + 1].dropna()
        assert results["scores"][name][row] == pytest.approx(measure(*(so_far[it] for it in columns)), SAME)


@pytest.mark.parametrize("name", SETS)
def test_a_line_is_that_of_the_rows_before(results, name):
    """Units change no least-squares fit, so scikit-learn is given the features that suit it."""
    found = results[f"linear_{name}"].prediction
    assert np.isnan(found[0])
    for learnt, rows in [(50, [50]), (700, [700]), (LEARNT, range(LEARNT, ROWS))]:
        expected = LinearRegression().fit(plain[:learnt], DATA.y[:learnt]).predict(plain[rows])
        assert_allclose(found[rows], expected, atol=LINEAR * DATA.y.std())


def test_each_group_has_its_own_line(results):
    for _, rows in DATA.groupby("colour"):
        known, new = rows.index[rows.index < LEARNT], rows.index[rows.index >= LEARNT]
        expected = LinearRegression().fit(plain[known], DATA.y[known]).predict(plain[new])
        assert_allclose(results["linear_groups"].prediction[new], expected, atol=LINEAR * DATA.y.std())


@pytest.mark.parametrize("target", ["label", "parted"])
@pytest.mark.parametrize("name", SETS)
def test_logistic_regression_is_as_good(results, name, target):
    """scikit-learn is given the scaled features, on which it does best."""
    found, truth = results[f"{target}_{name}"][LEARNT:], DATA[target][LEARNT:]
    model = LogisticRegression().fit(plain[:LEARNT], DATA[target][:LEARNT])
    loss = metrics.log_loss(truth, model.predict_proba(plain[LEARNT:]))
    assert metrics.log_loss(truth, found.prediction_probability) <= loss + LOG_LOSS[target]
    assert (found.prediction == truth).mean() >= model.score(plain[LEARNT:], truth) - ACCURACY


@pytest.mark.parametrize("name", BLOBS)
def test_clusters_are_as_tight(results, name):
    def inertia(clusters):
        return ((points - points.groupby(np.asarray(clusters)).transform("mean")) ** 2).sum(axis=None)

    points, model = pd.DataFrame(BLOBS[name][LEARNT:]), KMeans(K, n_init=10, random_state=1).fit(BLOBS[name])
    assert inertia(results[f"clusters_{name}"].cluster[LEARNT:]) <= INERTIA * inertia(model.labels_[LEARNT:])
