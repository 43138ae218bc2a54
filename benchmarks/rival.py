"""The server that a user would write: River behind FastAPI, with a SQLite commit for each row."""

import json
import os
import sqlite3
from collections import defaultdict
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel
from river.linear_model import BayesianLinearRegression

app = FastAPI()
models: defaultdict[str, BayesianLinearRegression] = defaultdict(BayesianLinearRegression)
database = sqlite3.connect(Path(os.environ["DATA"]) / "rows.sqlite3", check_same_thread=False)
database.execute("PRAGMA journal_mode = WAL")
database.execute("PRAGMA synchronous = FULL")
database.execute("CREATE TABLE IF NOT EXISTS rows (model TEXT, x TEXT, y REAL)")


class Question(BaseModel):
    x: dict[str, float]


class Observation(Question):
    y: float


# The routes are async, since FastAPI's thread for a plain function would halve their speed.
@app.post("/v1/models/{name}/observe")
async def observe(name: str, row: Observation) -> dict[str, int]:
    with database:
        database.execute("INSERT INTO rows VALUES (?, ?, ?)", (name, json.dumps(row.x), row.y))
    models[name].learn_one(row.x, row.y)
    return {"accepted": 1}


@app.post("/v1/models/{name}/predict")
async def predict(name: str, row: Question) -> dict[str, float]:
    found = models[name].predict_dist_one(row.x)
    mean, reach = found.mu, 1.96 * found.sigma
    return {"mean": mean, "variance": found.sigma**2, "lower": mean - reach, "upper": mean + reach}
