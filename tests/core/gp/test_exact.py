"""Within its budget, against scikit-learn, the weight models and published values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from tests.support.models import fit, inputs_of, last, rows_of, spec_of, stream
from tests.support.shared import reference_answers, reference_frame

RBF = {"type": "rbf", "lengthscale": [0.7, 2], "variance": 1.5}
SK_RBF = 1.5 * sk.RBF([0.7, 2])
ONE = {"lengthscale": 0.8, "variance": 1}
LINEAR = {"type": "linear", "variance": 1}
PAIRS = {
    "rbf": (RBF, SK_RBF),
    "exponential": ({"type": "exponential", **ONE}, sk.Matern(0.8, nu=0.5)),
    "matern32": ({"type": "matern32", **ONE}, sk.Matern(0.8, nu=1.5)),
    "matern52": ({"type": "matern52", **ONE}, sk.Matern(0.8, nu=2.5)),
    "rational_quadratic": (
        {"type": "rational_quadratic", "alpha": 0.6, **ONE},
        sk.RationalQuadratic(0.8, 0.6),
    ),
    "periodic": ({"type": "periodic", "period": 1.7, **ONE}, sk.ExpSineSquared(0.8, 1.7)),
    "constant": ({"type": "constant", "variance": 2}, sk.ConstantKernel(2)),
    "linear": (LINEAR, sk.DotProduct(0)),
    "polynomial": (
        {"type": "polynomial", "variance": 1, "offset": 4, "degree": 3},
        sk.DotProduct(2) ** 3,
    ),
    "sum": ({"type": "sum", "of": [RBF, LINEAR]}, SK_RBF + sk.DotProduct(0)),
    "product": ({"type": "product", "of": [RBF, LINEAR]}, SK_RBF * sk.DotProduct(0)),
}
AFFINE = {
    "type": "sum",
    "of": [{"type": "constant", "variance": 4}, {"type": "linear", "variance": 4}],
}


def points(count, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"])
    return frame.assign(y=np.sin(2 * frame["a"]) + frame["b"] / 2 + random.normal(0, 0.3, count))


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_row_by_row_equals_scikit_learns_batch_fit(name):
    kernel, theirs = PAIRS[name]
    # scikit-learn's periodic kernel is a covariance only in one dimension.
    names, frame, asked = (
        ["a"] if name == "periodic" else ["a", "b"],
        points(140),
        points(9, seed=1),
    )
    spec = spec_of("gp", names, kernel=kernel, noise={"std": 0.3}, mean=0)
    model = last(stream(spec, frame))
    batch = GaussianProcessRegressor(theirs, alpha=0.09, optimizer=None).fit(
        frame[names].to_numpy(), frame["y"]
    )
    mean, std = batch.predict(asked[names].to_numpy(), return_std=True)
    prediction, summary = model.predict(inputs_of(spec, asked)), model.summarise(dual=True)
    np.testing.assert_allclose(prediction.mean, mean, atol=1e-8)
    np.testing.assert_allclose(prediction.model_variance, std**2, atol=1e-8)
    np.testing.assert_allclose(summary.dual, batch.alpha_, atol=1e-8)
    assert summary.log_evidence == pytest.approx(batch.log_marginal_likelihood_value_, abs=1e-8)


@pytest.mark.parametrize("rows", [0, 12])
def test_draws_are_joint(rows):
    spec, frame, asked = (
        spec_of("gp", "ab", kernel=RBF, noise={"std": 0.3}, mean=0),
        points(12),
        points(6, seed=1),
    )
    model, batch = spec.build(), GaussianProcessRegressor(SK_RBF, alpha=0.09, optimizer=None)
    if rows:
        model, batch = fit(spec, frame), batch.fit(frame[["a", "b"]].to_numpy(), frame["y"])
    mean, covariance = batch.predict(asked[["a", "b"]].to_numpy(), return_cov=True)
    draws = model.sample(100_000, np.random.default_rng(0), inputs_of(spec, asked)).draws
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.025)


@pytest.mark.parametrize("name", ["rbf", "matern32"])
def test_the_classifier_has_scikit_learns_latent_mode_and_bounded_duals(name):
    (kernel, theirs), frame = PAIRS[name], points(170).sort_values("a")
    frame["y"] = frame["y"] > 0
    spec, x = (
        spec_of("gp", "ab", kernel=kernel, likelihood="logistic", mean=0),
        frame[["a", "b"]].to_numpy(),
    )
    streamed = last(stream(spec, frame))
    model, batch = (
        streamed.refit(),
        GaussianProcessClassifier(theirs, optimizer=None).fit(x, frame["y"]),
    )
    mode = special.logit(model.predict(inputs_of(spec, frame), "map").mean)
    np.testing.assert_allclose(mode, batch.latent_mean_and_variance(x)[0], atol=1e-6)
    assert model.summarise().log_evidence == pytest.approx(
        batch.log_marginal_likelihood_value_, abs=1e-6
    )

    signs = np.where(frame["y"], 1, -1)
    np.testing.assert_allclose(
        model.summarise(dual=True).dual, signs * special.expit(-signs * mode), atol=1e-9
    )
    # Between refits too, the duals give the latent mean, which stays near the batch one.
    latent = special.logit(streamed.predict(inputs_of(spec, frame), "map").mean)
    np.testing.assert_allclose(theirs(x) @ streamed.summarise(dual=True).dual, latent, atol=1e-4)
    np.testing.assert_allclose(latent, mode, atol=0.1)


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
@pytest.mark.parametrize("kind", ["linear", "logistic", "softmax", "poisson"])
def test_a_linear_kernel_reproduces_the_weight_model(kind, method):
    frame, asked = points(60), points(7, seed=1)
    y = frame["y"]
    outcomes = {
        "linear": y,
        "logistic": y > 0,
        "softmax": np.digitize(y, [-0.5, 0.5]),
        "poisson": np.exp(y).round(),
    }
    frame["y"], noise = outcomes[kind], {"noise": {"std": 0.3}} if kind == "linear" else {}
    plain = {"dispersion": "none"} if kind == "poisson" else {}
    weights = spec_of(kind, "ab", prior={"std": 2}, **noise, **plain)
    gp = spec_of(
        "gp", "ab", kernel=AFFINE, mean=0, likelihood=kind.replace("linear", "gaussian"), **noise
    )
    found, expected = (last(stream(spec, frame, 4)).refit() for spec in (gp, weights))
    assert found.summarise().log_evidence == pytest.approx(
        expected.summarise().log_evidence, abs=1e-6
    )
    found, expected = (each.predict(inputs_of(gp, asked), method) for each in (found, expected))
    # Draws, quasi-random or not, differ with the coordinates that they are made in.
    tolerance = 0.03 if method == "mcmc" else 0.003 if kind == "softmax" else 1e-7
    np.testing.assert_allclose(found.mean, expected.mean, atol=tolerance)
    np.testing.assert_allclose(found.model_variance, expected.model_variance, atol=tolerance)


def test_snelsons_evidence_is_found():
    frame = reference_frame("snelson")
    spec = spec_of("gp", "x", kernel={"type": "rbf"}, mean=frame["y"].mean())
    summary = last(stream(spec, frame, 10)).refit().summarise()
    print(f"Snelson: log evidence {summary.log_evidence:.4f}")
    assert summary.log_evidence == pytest.approx(-55.5647, abs=0.1)


def test_mauna_loas_evidence_at_the_books_hyperparameters():
    frame, answers = reference_frame("mauna_loa_co2"), reference_answers("mauna_loa_co2")
    frame["t"], book = (
        frame["year"] + (frame["month"] - 1) / 12,
        answers["published"]["rasmussen_williams"],
    )

    def part(type, height, length, **more):
        return {
            "type": type,
            "variance": book.get(height, 1) ** 2,
            "lengthscale": book[length],
            **more,
        }

    seasons = {
        "type": "product",
        "of": [part("rbf", "a2", "l2"), part("periodic", None, "l3", period=1)],
    }
    wiggles = part("rational_quadratic", "a3", "l4", alpha=book["alpha"])
    kernel = {
        "type": "sum",
        "of": [part("rbf", "a1", "l1"), seasons, wiggles, part("rbf", "a4", "l5")],
    }
    spec = spec_of(
        "gp", "t", target="co2", kernel=kernel, mean=frame["co2"].mean(), noise={"std": 0.19}
    )
    assert last(stream(spec, frame, 12)).summarise().log_evidence == pytest.approx(
        -87.0335, abs=5e-5
    )


def test_the_promoters_have_few_leave_one_out_errors():
    frame = reference_frame("promoters")
    # Nothing is tuned, since tuning on all the rows would see the one left out.
    kernel = {"type": "spectrum", "variance": 10}
    classes = {"target": "class", "likelihood": "logistic", "classes": ["-", "+"]}
    spec = spec_of("gp", {"sequence": "text"}, kernel=kernel, mean=0, **classes)
    rows, errors = rows_of(spec, frame), 0
    for left_out in range(len(rows)):
        model = spec.build().learn(rows.select(np.arange(len(rows)) != left_out))
        errors += (
            model.predict(rows.inputs[left_out : left_out + 1]).label[0] != frame["class"][left_out]
        )
    print(f"promoters: {errors} leave-one-out errors")
    assert errors <= 8


AWKWARD = {
    "repeated": lambda random, n: np.tile([1.0, 2.0], n)[:n],
    "sorted": lambda random, n: np.linspace(0, 1e-3, n),
    "huge offset": lambda random, n: 1.7e12 + np.arange(n),
    "wild": lambda random, n: random.choice([0, 1e-100, 1, 1e20], n),
}


@pytest.mark.parametrize("shape", AWKWARD)
@settings(max_examples=12)
@given(
    st.sampled_from([None, {"type": "rbf", **ONE}, {"type": "periodic"}, {"type": "linear"}]),
    st.sampled_from(["auto", {"std": 0}]),
    st.sampled_from([4, 100]),
    st.sampled_from([0, 1]),
)
def test_awkward_rows_never_give_a_negative_variance_or_a_failure(
    shape, kernel, noise, budget, spread
):
    random = np.random.default_rng(0)
    columns = {"a": AWKWARD[shape](random, 9), "y": 5 + spread * random.normal(size=9)}
    if kernel == {"type": "periodic"}:
        kernel = kernel | {"period": {"start": 3}}
    spec = spec_of("gp", "a", kernel=kernel, noise=noise, budget=budget)
    for _, model in stream(spec, columns):
        prediction = model.predict(inputs_of(spec, columns))
        assert np.isfinite(prediction.mean).all()
        assert (prediction.model_variance >= 0).all()
