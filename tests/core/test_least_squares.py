"""Point estimates, rank, and digits."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge

from bayesd.core.model import Estimator
from bayesd.errors import Unanswerable
from tests.support.models import fit, inputs_of, linear, rows_of, take

_random = np.random.default_rng(0)
X = _random.normal([1, -300, 0], [1, 200, 0.01], (30, 3))
Y = 4 + X @ [2, 0.01, 50] + _random.normal(size=30)
DATA = {**dict(zip("abc", X.T, strict=True)), "y": Y}
WEIGHT = _random.uniform(0.2, 3, 30)
ML = Estimator("ml")


def streamed(spec, columns, weight=1.0):
    model, weight = spec.build(), np.zeros(len(columns["y"])) + weight
    for row, each in enumerate(weight):
        model = model.learn(rows_of(spec, take(columns, [row]), each))
    return model


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("prior", ["auto", {"std": 0.01}], ids=str)
def test_maximum_likelihood_matches_statsmodels_whatever_the_prior(prior, intercept):
    found = fit(linear("abc", prior=prior, intercept=intercept), DATA).estimate(ML)
    expected = sm.OLS(Y, sm.add_constant(X) if intercept else X).fit()
    assert_allclose(found.coefficients, expected.params, 1e-9)
    assert_allclose(found.standard_errors, expected.bse, 1e-9)
    assert_allclose(
        [found.log_likelihood, found.residual_std**2, found.noise_variance],
        [expected.llf, expected.scale, expected.ssr / 30],
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", [0, 0.3, 100])
def test_ridge_matches_scikit_learn(penalty, standardize, intercept):
    centre = np.average(X, axis=0, weights=WEIGHT) if intercept else 0
    scale = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=WEIGHT)) if standardize else 1
    ridge = Ridge(penalty, fit_intercept=intercept, solver="svd").fit(X / scale, Y, WEIGHT)
    model = fit(linear("abc", intercept=intercept), DATA, WEIGHT)
    found = model.estimate(Estimator("ridge", penalty, standardize)).coefficients
    assert_allclose(found, [*[ridge.intercept_] * intercept, *ridge.coef_ / scale], 1e-8)


def test_map_is_ridge_with_the_ratio_of_the_variances():
    spec = linear("abc", prior={"std": 0.5, "intercept_std": "flat"}, noise={"std": 2})
    ridge = Ridge(16, solver="svd").fit(X, Y)
    found = fit(spec, DATA).estimate(Estimator("map")).coefficients
    assert_allclose(found, [ridge.intercept_, *ridge.coef_], 1e-8)


def test_a_penalty_that_underflows_counts_as_none():
    model = fit(linear("ab", intercept=False), {"a": [1e-200], "b": [1e-200], "y": [1]})
    with pytest.raises(Unanswerable, match='"a", "b"'):
        model.estimate(Estimator("ridge", 1e-300, standardize=True))


@pytest.mark.parametrize("method", ["ml", "ridge"])
def test_no_rows_give_no_estimate(method):
    with pytest.raises(Unanswerable, match="no rows"):
        linear("a").build().estimate(Estimator(method, 1.0))


@pytest.mark.parametrize("learn", [fit, streamed])
@pytest.mark.parametrize("offset", [0, 1e4, 1.7e9])
def test_dependent_columns_leave_only_what_the_rows_determine(learn, offset):
    start, length = np.random.default_rng(0).integers(0, 50, (2, 30)).astype(float)
    columns = {"start": offset + start, "length": length, "end": offset + start + length}
    spec = linear([*columns, "a"], prior="flat")
    model = learn(spec, columns | {"a": X[:, 0], "y": Y})
    reduced = sm.OLS(Y, sm.add_constant(np.column_stack([start, length, X[:, 0]]))).fit()

    asked = {"start": [offset + 5] * 2, "length": [10, 10], "end": [offset + 15, offset + 16]}
    prediction = model.predict(inputs_of(spec, asked | {"a": [1, 1]}))
    expected = reduced.get_prediction([1, 5, 10, 1]).conf_int(obs=True)[0, 1]
    assert_allclose(prediction.observation.quantile(0.975), [expected, np.nan], 1e-8)
    assert [each.rows.tolist() for each in prediction.caveats] == [[False, True]]
    std = reduced.bse[3] * stats.t(reduced.df_resid).std()
    assert_allclose(model.summarise().std[1:], [np.nan] * 3 + [std], 1e-8)
    with pytest.raises(Unanswerable, match='determine "start", "length", "end"\\.'):
        model.estimate(ML)


@pytest.mark.parametrize("learn", [fit, streamed])
def test_columns_that_depend_up_to_rounding_still_predict_their_own_rows(learn):
    celsius = 1000 + X[:, 0]
    columns = {"celsius": celsius, "fahrenheit": 1.8 * celsius + 32, "b": X[:, 1], "y": Y}
    spec = linear(["celsius", "fahrenheit", "b"], prior="flat")
    model, reduced = learn(spec, columns), sm.OLS(Y, sm.add_constant(X[:, :2])).fit()
    assert_allclose(model.predict(inputs_of(spec, columns)).mean, reduced.fittedvalues, 1e-8)
    assert_allclose(model.summarise().mean, [np.nan] * 3 + [reduced.params[2]], 1e-8)


@pytest.mark.parametrize("learn", [fit, streamed])
def test_a_flat_category_without_a_reference_predicts_the_levels_it_has_seen(learn):
    spec, level = linear({"c": "category"}, prior="flat"), np.arange(30) % 3
    model = learn(spec, {"c": level, "y": Y})
    expected = [*(Y[level == each].mean() for each in range(3)), np.nan]
    assert_allclose(model.predict(inputs_of(spec, {"c": range(4)})).mean, expected)
    with pytest.raises(Unanswerable, match="too wide"):
        model.sample(1, np.random.default_rng(0))


def test_fewer_rows_than_flat_terms_determine_their_own_span():
    spec = linear("abc", prior="flat", noise={"std": 1})
    asked = dict(zip("abc", np.array([X[0], 3 * X[1] - 2 * X[0], X[2]]).T, strict=True))
    prediction = fit(spec, take(DATA, [0, 1])).predict(inputs_of(spec, asked))
    assert_allclose(prediction.mean, [Y[0], 3 * Y[1] - 2 * Y[0], np.nan])
    assert_allclose(prediction.model_variance, [1, 13, np.nan])


@pytest.mark.parametrize("learn", [fit, streamed])
@pytest.mark.parametrize(
    ("offset", "std", "weight"),
    [
        (1.7e9, 1, 1),
        (1.7e9, 1e12, 1),
        (0, 1e-12, 1),
        (0, 1e100, 1),
        (0, 1, 1e-30),
        (0, 1, 1e30),
        (0, 1, np.logspace(-20, 20, 30)),
    ],
    ids=["offset", "offset, vague", "tight", "vague", "light", "heavy", "uneven"],
)
def test_awkward_sizes_match_eighty_digit_arithmetic(learn, offset, std, weight):
    spec = linear("ab", prior={"std": std}, noise={"std": 1})
    columns = DATA | {"a": X[:, 0] + offset}
    summary = learn(spec, columns, weight).summarise()
    with mpmath.workdps(80):
        design = mpmath.matrix([[1, a, b] for a, b in zip(columns["a"], X[:, 1], strict=True)])
        weighted = design.T * mpmath.diag((np.zeros(30) + weight).tolist())
        covariance = (weighted * design + mpmath.eye(3) / mpmath.mpf(std) ** 2) ** -1
        mean = np.array([float(each) for each in covariance * weighted * mpmath.matrix(Y.tolist())])
        spread = np.array([float(mpmath.sqrt(covariance[i, i])) for i in range(3)])
    assert_allclose(summary.std, spread, 1e-8)
    assert (np.abs(summary.mean - mean) <= 1e-8 * np.abs(mean) + 1e-3 * spread).all()
