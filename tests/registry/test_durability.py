"""A real server that is killed, stopped and starved of disk."""

import itertools
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest

from tests.support.server import problem, wait_for

resource = pytest.importorskip("resource")
needs_prlimit = pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has"
)

FIXED = {"prior": {"std": 10}, "noise": {"std": 1}}


def as_csv(rows):
    return ("a,b,y\n" + "".join(f"{a!r},{b!r},{y!r}\n" for a, b, y in rows.tolist())).encode()


def assert_learned(model, rows):
    design = np.column_stack([np.ones(len(rows)), rows[:, :2]])
    covariance = np.linalg.inv(design.T @ design + np.eye(3) / 100)
    posterior = model.posterior()
    assert model.describe()["rows"] == len(rows)
    assert posterior["mean"] == pytest.approx(covariance @ design.T @ rows[:, 2], abs=1e-11)
    assert posterior["std"] == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-9)


class Writer:
    """Sends each request until it is acknowledged, to wherever the server is by then."""

    def __init__(self, model, name, size):
        self.model, self.name, self.size = model, name, size
        self.acknowledged, self.interrupted = [], 0

    def run(self, seed, stop, abandon):
        generator = np.random.default_rng(seed)
        with httpx.Client(timeout=60, trust_env=False) as client:
            while not stop.is_set():
                rows = generator.normal(size=(self.size, 3))
                while not self._send(client, rows):
                    assert not abandon.wait(0.02)
                self.acknowledged.append(rows)

    def _send(self, client, rows):
        headers = {"Idempotency-Key": f"{self.name}-{len(self.acknowledged)}"}
        if self.size == 1:
            body = {"json": {"x": rows[0, :2].tolist(), "y": rows[0, 2]}}
        else:
            headers["Content-Type"] = "text/csv"
            body = {"content": _trickle(as_csv(rows)) if self.name == "stream" else as_csv(rows)}
        try:
            response = client.post(
                f"{self.model.server.url}{self.model.path}/observe",
                params={"stream": self.name == "stream"},
                headers=headers,
                **body,
            )
        except httpx.TransportError as error:
            self.interrupted += not isinstance(error, httpx.ConnectError)
            return False
        assert response.json().get("accepted") == self.size, response.text
        assert response.status_code == 200, response.text
        return True


def _trickle(data):
    for start in range(0, len(data), 211):
        time.sleep(0.001)
        yield data[start : start + 211]


def test_every_row_counts_once_however_often_the_server_is_killed(own_server):
    busy, quiet = models = [own_server.linear(("a", "b"), **FIXED) for _ in range(2)]
    sizes = {"row": 1, "another-row": 1, "batch": 50, "stream": 300}
    writers = [Writer(quiet, "row", 1), *(Writer(busy, *each) for each in sizes.items())]
    moments, stop, abandon = random.Random(0), threading.Event(), threading.Event()

    def advance(versions):
        def arrived():
            for task in tasks:
                assert not task.done(), task.result()
            return busy.describe()["version"] >= goal

        goal = busy.describe()["version"] + versions
        wait_for(arrived, seconds=120)

    with ThreadPoolExecutor(len(writers)) as pool:
        tasks = [pool.submit(each.run, seed, stop, abandon) for seed, each in enumerate(writers)]
        try:
            # The last two restarts begin from a checkpoint.
            for versions in (50, 100, 850, 50):
                advance(versions + moments.randrange(50))
                time.sleep(moments.uniform(0, 0.05))
                own_server.kill()
                own_server.start()
            stop.set()
            for task in tasks:
                task.result()
        finally:
            stop.set()
            abandon.set()

    own_server.kill()
    with closing(sqlite3.connect(own_server.data / "bayesd.sqlite3")) as database:
        assert database.execute("SELECT * FROM checkpoints").fetchone()
    own_server.start()
    assert sum(writer.interrupted for writer in writers) >= 4
    for model in models:
        sent = [rows for each in writers if each.model is model for rows in each.acknowledged]
        assert_learned(model, np.concatenate(sent))


def test_a_restart_gives_identical_answers(own_server):
    generator = np.random.default_rng(1)
    inputs = {"km": "number", "zone": "category"}
    replayed, refitted, both = models = [own_server.linear(inputs) for _ in range(3)]

    def learn(model, batches):
        for batch in batches:
            x = [[generator.normal(), f"z{generator.integers(batch + 1)}"] for _ in range(3)]
            model.observe(x, [3 * km + generator.normal() for km, _ in x])

    def answers(model):
        return (
            model.describe(),
            model.posterior(covariance=True),
            model.predict([[0.5, "z1"], [2, "unseen"]]),
            model.post("sample", {"n": 2, "seed": 1}),
        )

    for model in models:
        learn(model, range(25))
    for model in (refitted, both):
        model.observe([0, "z0"], 0)
        model.post("refit")
    learn(both, range(25, 35))

    before = [answers(model) for model in (replayed, refitted, both)]
    assert own_server.stop() == 0
    own_server.start()
    assert [answers(model) for model in models] == before


def limit_files(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def assert_starved(model, rows):
    client = model.server.client
    problem(client.get("/readyz"), 503)
    refused = model.send("observe", {"x": [1, 2], "y": 3}, key="refused")
    assert "disk may be full" in problem(refused, 503)["detail"]
    assert client.get("/healthz").status_code == 200
    assert_learned(model, rows)


def assert_recovers(model, rows):
    limit_files(model.server, resource.RLIM_INFINITY)
    assert model.server.client.get("/readyz").status_code == 200
    model.post("observe", {"x": [1, 2], "y": 3}, key="refused")
    model.server.kill()
    model.server.start()
    assert_learned(model, np.vstack([rows, [1, 2, 3]]))


@needs_prlimit
def test_a_full_disk_loses_nothing_and_the_server_recovers_unaided(own_server):
    model = own_server.linear(("a", "b"), **FIXED)
    batches = np.random.default_rng(2).normal(size=(100, 500, 3))
    limit_files(own_server, 300_000)
    sent = (model.send("observe", as_csv(batch), type="text/csv") for batch in batches)
    count = len(list(itertools.takewhile(lambda response: response.status_code == 200, sent)))
    assert 0 < count < len(batches)
    rows = np.concatenate(batches[:count])

    limit_files(own_server, 0)
    streamed = model.send("observe", as_csv(batches[-1]), type="text/csv", stream=True)
    assert problem(streamed, 503)["accepted"] == 0
    assert_starved(model, rows)
    assert_recovers(model, rows)


@needs_prlimit
def test_a_write_ahead_log_that_used_up_the_room_is_emptied(own_server):
    model = own_server.linear()
    limit_files(own_server, 300_000)
    sent = (model.send("observe", {"x": 1, "y": 2}) for _ in range(1000))
    problem(next(response for response in sent if response.status_code != 200), 503)
    assert model.observe(1, 2)["accepted"] == 1


@needs_prlimit
def test_a_server_that_starts_on_a_full_disk_serves_reads_and_recovers(own_server):
    model = own_server.linear(("a", "b"), **FIXED)
    rows = np.random.default_rng(3).normal(size=(20, 3))
    model.post("observe", as_csv(rows), type="text/csv")
    assert own_server.stop() == 0
    # Room for its messages, and not for a page of the database.
    limit = (4000, resource.RLIM_INFINITY)
    own_server.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert_starved(model, rows)
    assert_recovers(model, rows)
