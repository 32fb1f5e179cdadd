"""`predict`, against the scikit-learn models that skl2onnx has exported. docs/learning.md has the same tolerance."""

import numpy as np
import pandas as pd
import pytest
from connectors.pushed import chain, into
from harness.weir import Weir, database, pipeline, table
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from operators.frames import columns, run
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neural_network, tree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TOLERANCE = 1e-5
FEATURES = ["a", "b", "c"]
random = np.random.default_rng(1)
KNOWN, NEW = (random.normal([0, 1, -2], [1, 2, 0.5], (rows, 3)).astype("float32") for rows in (300, 900))
signal = KNOWN[:, 0] * KNOWN[:, 1] + KNOWN[:, 0] + KNOWN[:, 2] + random.normal(2, 0.5, 300)
TARGETS = {
    "number": (signal, "float"),
    "binary": ((signal > 0).astype(int), "long"),
    "classes": (np.array([7, -1, 30, 4])[np.digitize(signal, [-1, 0, 1])], "long"),
    "words": (np.array(["low", "mid", "høj"])[np.digitize(signal, [-1, 1])], "symbol"),
    "yes": (np.where(signal > 0, "yes", "no"), "symbol"),
}
FEW, SMALL = {"n_estimators": 7}, {"hidden_layer_sizes": (8, 4), "max_iter": 20, "learning_rate_init": 0.05}
FAMILIES = {
    "tree": (tree.DecisionTreeRegressor(), tree.DecisionTreeClassifier()),
    "forest": (ensemble.RandomForestRegressor(**FEW), ensemble.RandomForestClassifier(**FEW)),
    "extra": (ensemble.ExtraTreesRegressor(**FEW), ensemble.ExtraTreesClassifier(**FEW)),
    "boosted": (ensemble.GradientBoostingRegressor(**FEW), ensemble.GradientBoostingClassifier(**FEW)),
    "histogram": (
        ensemble.HistGradientBoostingRegressor(max_iter=7),
        ensemble.HistGradientBoostingClassifier(max_iter=7),
    ),
    "linear": (linear_model.LinearRegression(), linear_model.LogisticRegression()),
    "network": (neural_network.MLPRegressor(**SMALL), neural_network.MLPClassifier(**SMALL)),
    "scaled": (
        make_pipeline(StandardScaler(), linear_model.Ridge()),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    ),
}


def fitted(model, features, target):
    model = clone(model)
    return model.set_params(**{it: 1 for it in model.get_params() if "random_state" in it}).fit(features, target)


def branch(weir, name, model, outputs, features=FEATURES, example=KNOWN):
    (weir.folder / f"{name}.onnx").write_bytes(to_onnx(model, example[:1]).SerializeToString())
    return {"n": "long"} | outputs, {
        "predict": {"model": f"{name}.onnx", "features": features, "outputs": columns(outputs)}
    }


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Each model, and what Weir has made of it."""
    models, branches = {}, {}
    with Weir(tmp_path_factory.mktemp("predict")) as weir:
        for family, (regressor, classifier) in FAMILIES.items():
            for target, (values, kind) in TARGETS.items():
                name, is_number = f"{family}_{target}", target == "number"
                models[name] = fitted(regressor if is_number else classifier, KNOWN, values)
                outputs = {"result": kind} | ({} if is_number else {"chances": "list(float)"})
                branches[name] = branch(weir, name, models[name], outputs)
        results = run(weir, pd.DataFrame(NEW.astype(float), columns=FEATURES), branches)
    return {name: (model, results[name]) for name, model in models.items()}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_predicts_as_in_scikit_learn(exported, family, target):
    model, found = exported[f"{family}_{target}"]
    if target == "number":
        assert_allclose(found.result, model.predict(NEW), rtol=TOLERANCE, atol=TOLERANCE)
    else:
        assert_allclose(np.stack(found.chances), model.predict_proba(NEW), atol=TOLERANCE)
        assert_array_equal(found.result, model.predict(NEW))


def test_nulls_lists_doubles_and_several_targets(weir):
    known, new = (np.where(abs(rows) < 0.3, np.nan, rows) for rows in (KNOWN, NEW))
    gappy = fitted(FAMILIES["histogram"][0], known, signal)
    pair = fitted(FAMILIES["forest"][0], KNOWN, np.c_[signal, signal**2])
    double = fitted(FAMILIES["boosted"][0], KNOWN, signal)
    branches = {
        "gappy": branch(weir, "gappy", gappy, {"result": "float"}, ["x", "y", "z"]),
        "pair": branch(weir, "pair", pair, {"result": "list(float)"}, ["[a, b]", "c"]),
        "double": branch(weir, "double", double, {"result": "float"}, example=KNOWN.astype(float)),
    }
    found = run(weir, pd.DataFrame(np.c_[NEW, new].astype(float), columns=[*FEATURES, *"xyz"]), branches)

    for name, expected in {
        "gappy": gappy.predict(new),
        "pair": pair.predict(NEW),
        "double": double.predict(NEW),
    }.items():
        assert_allclose(np.stack(found[name].result), expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_a_bad_model_stops_its_unit_and_says_why(weir):
    good = to_onnx(fitted(FAMILIES["tree"][0], KNOWN, signal), KNOWN[:1])

    def changed(operator=None, **attributes):
        model = type(good).FromString(good.SerializeToString())
        node = model.graph.node[0]
        node.op_type = operator or node.op_type
        for attribute in node.attribute:
            if attribute.name in attributes:
                attribute.CopyFrom(
                    helper.make_attribute(attribute.name, [attributes[attribute.name]] * len(attribute.ints))
                )
        return model.SerializeToString()

    cases = {
        "missing": (None, {}, "there is no such file"),
        "text": (b"a,b\n1,2\n", {}, "it is not ONNX"),
        "empty": (b"", {}, "it is not ONNX"),
        "cut": (changed()[:500], {}, "it is not ONNX"),
        "narrow": (changed(), {"features": ["id", "id"]}, "it takes 3 features, and is given 2"),
        "unknown": (changed("Divine"), {}, "it has the operator Divine, which Weir cannot run"),
        "circular": (changed(nodes_truenodeids=0), {}, "is reached twice"),
        "unnamed": (changed(), {"outputs": [{"name": "p", "type": "float", "from": "q"}]}, "it has no output for `p`"),
    }
    units = []
    for name, (content, options, _) in cases.items():
        if content is not None:
            (weir.folder / f"{name}.onnx").write_bytes(content)
        node = {"predict": {"model": f"{name}.onnx", "features": ["id"] * 3, **options}}
        units.append(chain(name, {"readExpression": {"sql": "SELECT 1 AS id"}}, node, into(name)))
    weir.declare(database(*(table(name, {"id": "long"}) for name in cases)), pipeline(*units))

    errors = [line for line in weir.run(status=1).stderr.splitlines() if line.startswith("error: ")]
    for name, (*_, reason) in cases.items():
        assert any(f"{name}-1: the model " in it and f"{name}.onnx" in it and reason in it for it in errors), errors
