"""Real data, streamed with no settings and no call to refit."""

import math

import numpy as np
import pandas as pd
import pytest
from river import datasets, linear_model, optim, preprocessing
from sklearn.datasets import load_breast_cancer

from tests.support.models import fit, inputs_of, rows_of, spec_of, stream
from tests.support.shared import reference_frame

BIKE = {"hr": "category", "weathersit": "category", "temp": "number", "workingday": "boolean"}


def from_river(dataset):
    return pd.DataFrame([{**x, "y": y} for x, y in dataset])


def breast_cancer():
    frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"})
    return frame.assign(y=frame["y"] == 1).sample(frac=1, random_state=0)


def pima():
    frame = pd.concat([reference_frame("pima_train"), reference_frame("pima_test")])
    return frame.assign(y=frame.pop("type") == "Yes")


def bikes():
    return reference_frame("bike_hour").rename(columns={"cnt": "y"})[[*BIKE, "y"]]


DATA = {
    "phishing": ("logistic", lambda: from_river(datasets.Phishing())),
    "segments": ("softmax", lambda: from_river(datasets.ImageSegments())),
    "cancer": ("logistic", breast_cancer),
    "pima": ("logistic", pima),
    "bikes": ("poisson", lambda: bikes()[:1500]),
}


def load(name):
    kind, read = DATA[name]
    frame = read()
    return spec_of(kind, BIKE if name == "bikes" else frame.columns.drop("y")), frame


def worst_gap(model, batch):
    """In posterior standard deviations."""
    found, expected = model.summarise(), batch.summarise()
    assert found.terms == expected.terms
    varies = expected.std > 0
    return np.abs((found.mean - expected.mean)[varies] / expected.std[varies]).max()


@pytest.mark.parametrize("order", ["shuffled", "by an input", "by the target"])
@pytest.mark.parametrize("name", DATA)
def test_the_stream_stays_on_the_batch_posterior(name, order):
    spec, frame = load(name)
    frame = frame.sample(frac=1, random_state=1)[:900]
    if order != "shuffled":
        frame = frame.sort_values(
            "y" if order == "by the target" else frame.columns[2], kind="stable"
        )
    gaps = []
    for count, model in stream(spec, frame, size=5):
        if count >= 300 and count % 35 == 0:
            gaps.append(worst_gap(model, fit(spec, frame[:count]).refit()))
    print(f"{name}, {order}: median gap {np.median(gaps):.3f}, largest {max(gaps):.3f}")
    assert np.median(gaps) < 0.25
    assert worst_gap(model.refit(), fit(spec, frame).refit()) < 1e-6


@pytest.mark.parametrize(("name", "allowed"), [("phishing", 1), ("segments", 1), ("cancer", 1.1)])
def test_log_loss_on_raw_inputs_beside_rivers_scaled_sgd(name, allowed):
    spec, frame = load(name)
    learner = (
        linear_model.SoftmaxRegression
        if spec.kind == "softmax"
        else linear_model.LogisticRegression
    )
    rival = preprocessing.StandardScaler() | learner(optimizer=optim.SGD(0.1))
    inputs, model = inputs_of(spec, frame), spec.build()
    ours, theirs, seen = [], [], set()
    rows = frame.to_dict("records")
    for row, (count, learned) in zip(rows, stream(spec, frame), strict=True):
        y = row.pop("y")
        if y in seen:
            prediction = model.predict(inputs[count - 1 : count])
            mean = prediction.mean[0]
            ours.append(
                mean[prediction.classes.index(y)] if prediction.classes else mean if y else 1 - mean
            )
            theirs.append(rival.predict_proba_one(row)[y])
        seen.add(y)
        rival.learn_one(row, y)
        model = learned
    loss, rival_loss = (
        np.mean([-math.log(max(p, 1e-15)) for p in each]) for each in (ours, theirs)
    )
    print(f"{name}: log loss {loss:.3f}, River {rival_loss:.3f}")
    assert loss < allowed * rival_loss


def coverage(spec, frame, size):
    """Of 90% intervals, each given before its block of rows was learned."""
    inputs, targets, hits = inputs_of(spec, frame), rows_of(spec, frame).target, []
    for count, model in stream(spec, frame[:-size], size):
        block = slice(count, count + size)
        counts = model.predict(inputs[block]).observation
        hits += [
            *(counts.quantile(0.05) <= targets[block]) & (targets[block] <= counts.quantile(0.95))
        ]
    return np.mean(hits)


def test_intervals_cover_real_overdispersed_counts_that_poisson_ones_miss():
    frame = bikes().sample(3000, random_state=0)
    widened = coverage(spec_of("poisson", BIKE), frame, 25)
    plain = coverage(spec_of("poisson", BIKE, dispersion="none"), frame, 100)
    print(f"bikes: 90% intervals cover {widened:.1%}, and with no dispersion {plain:.1%}")
    assert 0.87 <= widened <= 0.95
    assert plain < 0.6


@pytest.mark.parametrize(("scale", "power"), [(0.5, 2), (8, 1), (0, 2)])
def test_dispersion_is_recovered_and_intervals_cover(scale, power):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    mean = np.exp(4 + 0.8 * x)
    shape = mean ** (2 - power) / scale if scale else None
    frame = pd.DataFrame(
        {"x": x, "y": random.poisson(random.gamma(shape, mean / shape) if scale else mean)}
    )
    spec = spec_of("poisson", ["x"])
    assert 0.87 <= coverage(spec, frame, 20) <= 0.95
    typical = np.array([55.0])
    found = fit(spec, frame).summarise().dispersion.excess(typical)
    assert found == pytest.approx(scale * typical**power, rel=0.15, abs=4)
