"""Public streams as a user would send them: raw, in their own order."""

import pandas as pd
from river import datasets

from tests.support.shared import reference_frame


def _from_river(dataset):
    return pd.DataFrame([{**x, "y": y} for x, y in dataset])


def _trump_approval():
    frame = _from_river(datasets.TrumpApproval())
    return frame, dict.fromkeys(frame.columns[:-1], "number")


def _chick_weights():
    inputs = {"time": "number", "chick": "category", "diet": "category"}
    return _from_river(datasets.ChickWeights()), inputs


def _diabetes():
    frame = reference_frame("diabetes")
    return frame, dict.fromkeys(frame.columns[:-1], "number")


def _bike_hour():
    inputs = {"hr": "category", "weathersit": "category"}
    inputs |= dict.fromkeys(["workingday", "temp", "hum", "windspeed"], "number")
    return reference_frame("bike_hour").rename(columns={"cnt": "y"})[[*inputs, "y"]], inputs


STREAMS = {
    "TrumpApproval": _trump_approval,
    "ChickWeights": _chick_weights,
    "diabetes": _diabetes,
    "bike_hour": _bike_hour,
}
"""Each gives its rows, with the target as `y`, and its inputs."""

ONE_SETTING = {"kind": "linear", "forget": {"half_life": 200}, "calibrate": True}
