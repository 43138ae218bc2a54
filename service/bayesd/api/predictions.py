"""From a predictive distribution to the fields that were asked for."""

from functools import partial

import numpy as np

from bayesd.api.answers import NOT_FINITE, Json, notices
from bayesd.api.requests import PredictOptions
from bayesd.core.arrays import Mask, Vector, quietly
from bayesd.core.distributions import Quantiles
from bayesd.core.model import Prediction
from bayesd.core.scoring.calibration import Calibration
from bayesd.errors import BadInput, Fault

_Columns = dict[str, "Vector | _Columns"]


@quietly
def by_row(
    prediction: Prediction, options: PredictOptions, calibration: Calibration | None
) -> list[Json]:
    by_class = partial(_by_class, prediction.classes)
    columns: _Columns = {
        "mean": by_class(prediction.mean),
        "variance": by_class(prediction.model_variance + prediction.noise_variance),
        "model_variance": by_class(prediction.model_variance),
        "noise_variance": by_class(prediction.noise_variance),
        **_about_the_observation(prediction, options, calibration),
        "mean_interval": by_class(_interval(prediction.mean_function, options.level)),
    }
    count = len(prediction.mean)
    if prediction.effective_sample_size is not None:
        columns["effective_sample_size"] = np.full(count, prediction.effective_sample_size)

    rows = _transpose(columns, count)
    unexplained = ~_finite(columns, count)
    for position, row in enumerate(rows):
        if prediction.label is not None:
            row["label"] = prediction.label[position]
        row["warnings"] = []
    for caveat in prediction.caveats:
        concerned = np.ones(len(rows), dtype=np.bool_) if caveat.rows is None else caveat.rows
        _warn(rows, concerned, notices([caveat]))
        if caveat.code == "not_enough_rows":
            unexplained &= ~concerned
    _warn(rows, unexplained, notices([NOT_FINITE]))
    return rows


def _about_the_observation(
    prediction: Prediction, options: PredictOptions, calibration: Calibration | None
) -> _Columns:
    observation = prediction.observation
    if observation is None or prediction.mode is None:
        if options.quantiles or options.above is not None:
            detail = "classes have no order. Leave it out: mean has their probabilities."
            raise BadInput.of(Fault(detail, "quantiles" if options.quantiles else "above"))
        return {}
    columns: _Columns = {
        "median": observation.quantile(0.5),
        "mode": prediction.mode,
        "interval": _interval(observation, options.level)
        if calibration is None
        else _between(*calibration.interval(observation, options.level), options.level),
    }
    if options.quantiles:
        columns["quantiles"] = {repr(p): observation.quantile(p) for p in options.quantiles}
    if options.above is not None:
        columns["probability_above"] = observation.probability_above(options.above)
    return columns


def _interval(distribution: Quantiles, level: float) -> _Columns:
    lower = distribution.quantile((1 - level) / 2)
    return _between(lower, distribution.quantile((1 + level) / 2), level)


def _between(lower: Vector, upper: Vector, level: float) -> _Columns:
    return {"level": np.full(lower.shape, level), "lower": lower, "upper": upper}


def _by_class(classes: tuple[str, ...] | None, values: "Vector | _Columns") -> "Vector | _Columns":
    if classes is None:
        return values
    return {name: _of_class(values, position) for position, name in enumerate(classes)}


def _of_class(values: "Vector | _Columns", position: int) -> "Vector | _Columns":
    if isinstance(values, dict):
        return {name: _of_class(each, position) for name, each in values.items()}
    return values[:, position]


def _transpose(columns: _Columns, count: int) -> list[Json]:
    values = [_transpose(c, count) if isinstance(c, dict) else c.tolist() for c in columns.values()]
    if not values:
        return [{} for _ in range(count)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _finite(columns: _Columns, count: int) -> Mask:
    finite = np.ones(count, dtype=np.bool_)
    for each in columns.values():
        finite &= _finite(each, count) if isinstance(each, dict) else np.isfinite(each)
    return finite


def _warn(rows: list[Json], concerned: Mask, warnings: list[Json]) -> None:
    for position in np.flatnonzero(concerned).tolist():
        rows[position]["warnings"] += warnings
