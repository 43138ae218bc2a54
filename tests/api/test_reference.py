"""Public data with published answers, through a real server."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.linalg import solve_triangular

from tests.support.shared import reference_answers, reference_frame, reference_table

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"]
NIST += [f"wampler{n}" for n in range(1, 6)]
PROMISED_DIGITS = {"wampler5": 5, "filip": 6.4, "longley": 10}


def digits(found, certified):
    """NIST's log relative error for the worst entry; absolute where the certified value is 0."""
    certified = np.array(certified, dtype=float)
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -math.log10(max(error.max(), 1e-15))


def batch_qr(design, target):
    """Its residuals are recomputed from the rows, which a model that keeps none cannot do."""
    q, r = np.linalg.qr(design)
    weights = solve_triangular(r, q.T @ target)
    std = np.linalg.norm(target - design @ weights) / math.sqrt(len(design) - len(r))
    return weights, std, std * np.linalg.norm(solve_triangular(r, np.eye(len(r))), axis=1)


@pytest.mark.parametrize("name", NIST)
def test_nist_sets_keep_their_digits_one_row_a_request(server, name):
    data, answers = reference_frame(f"nist_{name}").astype(float), reference_answers(f"nist_{name}")
    x, y = data.drop(columns="y"), data["y"].to_numpy()
    intercept, certified = answers["model"]["intercept"], answers["published"]
    degree = len(certified["coefficients"]) - intercept if x.shape[1] == 1 else 1
    basis = [{"type": "polynomial", "input": "x", "degree": degree}] if degree > 1 else []
    model = server.linear(list(x), prior="flat", intercept=intercept, basis=basis)
    for row, target in zip(x.to_numpy().tolist(), y.tolist(), strict=True):
        model.observe(row, target)

    estimate = model.post("estimate", {"method": "ml"})
    powers = [x.to_numpy() ** power for power in range(1, degree + 1)]
    design = np.column_stack([np.ones((len(x), int(intercept))), *powers])
    weights, std, errors = batch_qr(design, y)
    found = digits(estimate["coefficients"], certified["coefficients"])
    found_errors = digits(estimate["standard_errors"], certified["sd"])
    batch, batch_errors = (
        digits(weights, certified["coefficients"]),
        digits(errors, certified["sd"]),
    )
    print(
        f"{name}: {found:.1f} and {found_errors:.1f}; batch QR {batch:.1f} and {batch_errors:.1f}"
    )

    assert found >= PROMISED_DIGITS.get(name, batch - 1)
    assert found_errors >= PROMISED_DIGITS.get(name, batch_errors - 1)
    found_std, batch_std = (
        digits(each, [certified["residual_sd"]]) for each in (estimate["residual_std"], std)
    )
    print(f"{name}: residual std {found_std:.1f}; batch QR {batch_std:.1f}")
    assert found_std >= PROMISED_DIGITS.get(name, batch_std - 1)
    assert model.posterior()["mean"] == pytest.approx(estimate["coefficients"], rel=1e-6)


def intervals_before_learning(server, data):
    x, y = data.drop(columns="y"), data["y"]
    model = server.linear(list(x))
    bounds = []
    for row, target in zip(x.to_numpy().tolist(), y.tolist(), strict=True):
        interval = model.predict(row, level=0.9)["interval"]
        bounds.append([interval["lower"], interval["upper"]])
        model.observe(row, target)
    return np.array(bounds, dtype=float)


def test_diabetes_intervals_cover_with_no_settings_in_any_units(server):
    data = reference_frame("diabetes")
    bounds = intervals_before_learning(server, data)
    # A row that has no interval yet counts as a miss.
    coverage = np.mean((bounds[:, 0] <= data["y"]) & (data["y"] <= bounds[:, 1]))
    print(f"diabetes: 90% intervals cover {coverage:.1%}")
    assert 0.87 <= coverage <= 0.93

    awkward = data.assign(bmi=data["bmi"] * 1e6, ltg=data["ltg"] + 1.7e9, sex=data["sex"] + 1.7e9)
    moved = intervals_before_learning(server, awkward)
    np.testing.assert_allclose(moved, bounds, atol=1e-4 * data["y"].std())


def test_bike_hours_go_in_with_one_request_and_match_statsmodels(server):
    inputs = {"hr": "category", "weathersit": "category", "temp": "number", "workingday": "boolean"}
    model = server.linear(inputs, target="cnt")
    answer = model.post("observe", reference_table("bike_hour"), type="text/csv")
    assert answer["accepted"] == answer["rows"] == 17_379
    assert "casual" in answer["warnings"][0]["detail"]

    row = {"hr": 17, "weathersit": 1, "temp": 0.6, "workingday": 1}
    fit = smf.ols(
        "cnt ~ C(hr) + C(weathersit) + temp + workingday", reference_frame("bike_hour")
    ).fit()
    expected = fit.get_prediction(pd.DataFrame([row])).summary_frame().iloc[0]
    prediction = model.predict(row)
    assert prediction["mean"] == pytest.approx(expected["mean"], abs=0.25 * expected["mean_se"])
    assert prediction["interval"]["upper"] == pytest.approx(expected["obs_ci_upper"], rel=0.005)
