"""From a predictive distribution to the fields that were asked for."""

import numpy as np

from bayesd.api.answers import NOT_FINITE, Json, notices
from bayesd.api.requests import PredictOptions
from bayesd.core.arrays import Mask, Vector, quietly
from bayesd.core.distributions import Distribution
from bayesd.core.model import Prediction

_Columns = dict[str, "Vector | _Columns"]


@quietly
def by_row(prediction: Prediction, options: PredictOptions) -> list[Json]:
    observation = prediction.observation
    columns: _Columns = {
        "mean": prediction.mean,
        "variance": prediction.model_variance + prediction.noise_variance,
        "model_variance": prediction.model_variance,
        "noise_variance": prediction.noise_variance,
        "median": observation.quantile(0.5),
        "mode": prediction.mode,
        "interval": _interval(observation, options.level),
        "mean_interval": _interval(prediction.mean_function, options.level),
    }
    if options.quantiles:
        columns["quantiles"] = {repr(p): observation.quantile(p) for p in options.quantiles}
    if options.above is not None:
        columns["probability_above"] = observation.probability_above(options.above)

    rows = _transpose(columns)
    unexplained = ~_finite(columns)
    for row in rows:
        row["warnings"] = []
    for caveat in prediction.caveats:
        concerned = np.ones(len(rows), dtype=np.bool_) if caveat.rows is None else caveat.rows
        _warn(rows, concerned, notices([caveat]))
        if caveat.code == "not_enough_rows":
            unexplained &= ~concerned
    _warn(rows, unexplained, notices([NOT_FINITE]))
    return rows


def _interval(distribution: Distribution, level: float) -> _Columns:
    lower = distribution.quantile((1 - level) / 2)
    upper = distribution.quantile((1 + level) / 2)
    return {"level": np.full(len(lower), level), "lower": lower, "upper": upper}


def _transpose(columns: _Columns) -> list[Json]:
    values = (
        _transpose(each) if isinstance(each, dict) else each.tolist() for each in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _finite(columns: _Columns) -> Mask:
    each = [_finite(c) if isinstance(c, dict) else np.isfinite(c) for c in columns.values()]
    finite: Mask = np.logical_and.reduce(each)
    return finite


def _warn(rows: list[Json], concerned: Mask, warnings: list[Json]) -> None:
    for position in np.flatnonzero(concerned).tolist():
        rows[position]["warnings"] += warnings
