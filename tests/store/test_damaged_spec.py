"""Damage to one model's row in the database, as a client sees it."""

import sqlite3
from contextlib import closing

from tests.support.server import problem


def test_a_model_whose_spec_is_damaged_is_listed_refused_and_deletable(own_server):
    damaged = own_server.linear()
    own_server.stop()
    with closing(sqlite3.connect(own_server.data / "bayesd.sqlite3")) as database, database:
        database.execute("UPDATE models SET spec = '{\"kin'")
    client = own_server.start().client
    assert [model["spec"] for model in client.get("/v1/models").json()["models"]] == [None]
    assert "cannot be read" in problem(damaged.send("predict", {"x": [1]}), 503)["detail"]
    assert client.delete(damaged.path).status_code == 204
