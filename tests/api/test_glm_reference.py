"""Published fits of generalised linear models and the LASSO, through a real server."""

from decimal import Decimal

import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.shared import reference_answers, reference_frame, reference_table

SOLVERS = ["newton", "gd", "sgd"]
FIRST_IS_REFERENCE = {"type": "category", "reference": 1}


def assert_as_printed(estimate, published, fields=("coefficients", "standard_errors")):
    """Each figure rounds to the published one."""
    for field in fields:
        printed = "se" if field == "standard_errors" else field
        by_term = dict(zip(estimate["terms"], estimate[field], strict=True))
        for name, text in zip(published["names"], published[printed], strict=True):
            half_unit = 10.0 ** Decimal(text).as_tuple().exponent / 2 if text != "0" else 1e-7
            assert by_term[name] == pytest.approx(float(text), abs=half_unit), (field, name)


def learned(server, table, **spec):
    model = server.create(spec)
    model.post("observe", table, type="text/csv")
    return model


@pytest.mark.parametrize("solver", SOLVERS)
def test_dobsons_counts(server, solver):
    inputs = {"outcome": FIRST_IS_REFERENCE, "treatment": FIRST_IS_REFERENCE}
    model = learned(
        server, reference_table("dobson"), kind="poisson", inputs=inputs, target="counts"
    )
    estimate = model.post("estimate", {"method": "ml", "solver": solver})
    published = reference_answers("dobson")["published"]
    assert_as_printed(estimate, published)
    assert 10 - 2 * estimate["log_likelihood"] == pytest.approx(float(published["aic"]), abs=5e-4)
    assert (estimate["converged"], estimate["rows_used"]) == (True, 9)


def test_doll_and_hills_deaths_with_exposure(server):
    inputs = {"smokes": "boolean", "agecat": FIRST_IS_REFERENCE}
    table = reference_table("doll_hill")
    model = learned(
        server, table, kind="poisson", inputs=inputs, target="deaths", exposure="pyears"
    )
    estimate, published = (
        model.post("estimate", {"method": "ml"}),
        reference_answers("doll_hill")["published"],
    )
    assert estimate["terms"] == published["names"]
    assert estimate["coefficients"] == pytest.approx(published["coefficients"], rel=1e-9)
    assert estimate["standard_errors"] == pytest.approx(published["se"], rel=1e-9)
    assert estimate["log_likelihood"] == pytest.approx(published["log_likelihood"], abs=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_pima_coefficients_and_test_errors(server, solver):
    published = reference_answers("pima_train")["published"]
    spec = {
        "inputs": published["names"][1:],
        "target": "type",
        "classes": ["No", "Yes"],
        "prior": "flat",
    }
    model = learned(server, reference_table("pima_train"), kind="logistic", **spec)
    estimate = model.post("estimate", {"method": "ml", "solver": solver})
    assert_as_printed(estimate, published, fields=["coefficients"])
    # The published standard errors are off by one in their last digit, so ask statsmodels.
    frame = reference_frame("pima_train")
    expected = sm.Logit(frame.pop("type") == "Yes", sm.add_constant(frame)).fit(disp=False)
    assert estimate["standard_errors"] == pytest.approx(expected.bse.to_numpy(), rel=1e-8)

    answer = model.post("predict", reference_table("pima_test"), type="text/csv", method="map")
    labels = [prediction["label"] for prediction in answer["predictions"]]
    assert (reference_frame("pima_test")["type"] != labels).sum() == 66


def test_the_bike_poisson_fit(server):
    categories = dict.fromkeys(["mnth", "hr", "weathersit"], FIRST_IS_REFERENCE)
    inputs = {**categories, "workingday": "boolean", "temp": "number"}
    table = reference_frame("bike_hour").query("yr == 0").to_csv(index=False)
    model = learned(server, table, kind="poisson", inputs=inputs, target="cnt")
    estimate, published = (
        model.post("estimate", {"method": "ml"}),
        reference_answers("bike_hour")["published"],
    )
    assert_as_printed(estimate, published)
    aic = 2 * len(estimate["terms"]) - 2 * estimate["log_likelihood"]
    assert aic == pytest.approx(float(published["aic"]), abs=0.5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_diabetes_lasso_at_every_knot(server, solver):
    frame, path = reference_frame("diabetes"), reference_answers("diabetes")["recomputed"]
    x = frame.drop(columns="y")
    model = learned(server, reference_table("diabetes"), kind="linear", inputs=list(x))
    lengths = np.linalg.norm(x - x.mean(), axis=0)

    def lasso(published_penalty):
        # The paper halves the squares, and scales columns to unit length rather than variance.
        penalty = 2 * published_penalty * np.sqrt(len(x))
        body = {"method": "lasso", "penalty": penalty, "standardize": True, "solver": solver}
        estimate = model.post("estimate", body)
        assert estimate["converged"]
        return estimate["coefficients"][1:] * lengths

    knots, coefficients = path["lambda_at_knots"], np.array(path["coefficients_at_knots"])
    for knot, expected in zip(knots, coefficients, strict=True):
        np.testing.assert_allclose(lasso(knot), expected, atol=1e-3)
    between = lasso((knots[4] + knots[5]) / 2)
    np.testing.assert_array_equal(between == 0, coefficients[5] == 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_softmax_agrees_with_statsmodels(server, solver):
    frame = sm.datasets.anes96.load_pandas().data[["logpopul", "selfLR", "age", "educ", "PID"]]
    x = frame.drop(columns="PID")
    spec = {"inputs": list(x), "target": "PID", "classes": list(range(7))}
    model = learned(server, frame.to_csv(index=False), kind="softmax", **spec)
    estimate = model.post("estimate", {"method": "ml", "solver": solver})
    expected = sm.MNLogit(frame["PID"], sm.add_constant(x)).fit(disp=False)
    assert estimate["terms"][:2] == ["1/intercept", "1/logpopul"]
    assert estimate["coefficients"] == pytest.approx(expected.params.T.to_numpy().ravel(), rel=1e-6)
    assert estimate["standard_errors"] == pytest.approx(expected.bse.T.to_numpy().ravel(), rel=1e-6)
    assert estimate["log_likelihood"] == pytest.approx(expected.llf, rel=1e-10)
