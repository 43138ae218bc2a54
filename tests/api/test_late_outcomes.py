"""`predict` or `choose` with an id, and then `observe` with it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import problem, wait_for

KNOWN = {"prior": {"std": 1}, "noise": {"std": 1}}
ARMS = {"kind": "beta_binomial", "inputs": {"arm": "category"}, "target": "won", "trials": "of"}


def tallies(model):
    groups = model.posterior()["groups"]
    return {
        g["x"]["arm"]: (g["parameters"]["alpha"] - 1, g["parameters"]["beta"] - 1) for g in groups
    }


def test_late_outcomes_teach_what_whole_rows_would(server):
    inputs = {
        "a": {"type": "number", "optional": True},
        "zone": "category",
        "rain": "boolean",
        "at": {"type": "timestamp", "cycles": ["day"]},
    }
    late, direct = server.linear(inputs, **KNOWN), server.linear(inputs, **KNOWN)
    x = [[0.1, "n", True, "2026-03-01T09:30:00Z"], [None, "s", False, 1.7e9], [3, 7, True, 1.8e9]]
    assert len(late.predict(x, id=["one", 2, "3"])["predictions"]) == 3
    assert late.describe()["version"] == 0
    answer = late.post("observe", {"id": ["one", "2", 3], "y": [1, 2, 5], "weight": [1, 2, 1]})
    assert answer == direct.observe(x, [1, 2, 5], weight=[1, 2, 1])
    assert late.posterior() == direct.posterior()


@pytest.mark.parametrize(
    ("body", "type"),
    [
        ("won,id\n1,x\n2,y\n1,x\n", "text/csv"),
        (
            '{"id": "x", "won": 1}\n{"id": "y", "won": 2}\n{"id": "x", "won": 0}',
            "application/x-ndjson",
        ),
        ({"id": ["x", "y", "x"], "y": [1, 2, 1]}, None),
    ],
)
def test_outcomes_come_in_bulk_with_the_trials_that_were_asked_about(server, body, type):
    model = server.create(ARMS)
    model.predict([["a"], ["b"]], id=["x", "y"], trials=[1, 5])
    first, again = (model.post("observe", body, type=type) for _ in range(2))
    assert (first["accepted"], first["repeated"]) == (2, 1)
    assert (again["accepted"], again["repeated"], again["version"]) == (0, 3, 1)
    assert again["warnings"][0]["code"] == "repeated_ids"
    assert tallies(model) == {"a": (1, 0), "b": (2, 3)}


def test_a_joined_row_is_checked_whole_and_may_bring_its_own_trials(server):
    model = server.create(ARMS)
    model.predict("a", id="x")
    assert "more successes" in problem(model.send("observe", {"id": "x", "y": 3}), 422)["detail"]
    model.post("observe", {"id": "x", "y": 3, "trials": 10})
    assert tallies(model) == {"a": (3, 7)}


def test_an_unknown_id_refuses_the_request_or_is_skipped_or_ends_a_stream(server):
    model, table = server.create(ARMS), "id,won\nx,1\nlost,1\ny,0\n"
    model.predict([["a"], ["b"]], id=["x", "y"])
    [fault] = problem(model.send("observe", table, type="text/csv"), 422)["errors"]
    assert (fault["row"], fault["line"], fault["field"]) == (2, 3, "id")
    assert tallies(model) == {}
    assert problem(model.send("observe", table, type="text/csv", stream=True), 422)["accepted"] == 1
    answer = model.post("observe", table, type="text/csv", on_error="skip")
    assert (answer["accepted"], answer["repeated"], answer["skipped"]) == (1, 1, 1)


def test_an_id_gets_its_first_answer_and_refuses_another_request_whole(server):
    model = server.linear(**KNOWN)
    first = model.predict(1, id="x", level=0.9)
    model.observe(1, 10)
    assert model.predict({"a": 1.0}, id="x", level=0.9) == first
    for other in ({"x": 2, "level": 0.9}, {"x": 1}):
        assert (
            "another request" in problem(model.send("predict", other | {"id": "x"}), 422)["detail"]
        )
    problem(model.send("predict", {"x": [[1], [2]], "id": ["new", "x"]}), 422)
    problem(model.send("observe", {"id": "new", "y": 1}), 422)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("predict", {"x": [[1], [2]], "id": ["x", "x"]}),
        ("predict", {"x": [[1], [2]], "id": "x"}),
        ("predict", {"x": 1, "id": ""}),
        ("predict", {"x": 1, "id": {"a": 1}}),
        ("predict", {"x": 1, "id": "a\0b"}),
        ("choose", {"candidates": [1], "id": ["x"]}),
        ("observe", {"id": [], "y": []}),
        ("observe", {"id": True, "y": 1}),
        ("observe", {"id": ["x", None], "y": [1, 1]}),
    ],
)
def test_a_bad_id_is_refused(server, route, body):
    assert problem(server.linear().send(route, body), 422)["errors"][0]["field"] in ("id", "y")


def test_a_choice_is_rewarded_by_its_id_and_repeated_by_it(server):
    model, request = server.create(ARMS), {"candidates": list("abcdefgh"), "id": "visit"}
    choices = [model.post("choose", request) for _ in range(5)]
    assert choices == choices[:1] * 5
    problem(model.send("choose", request | {"goal": "min"}), 422)
    model.post("observe", {"id": "visit", "y": 1})
    assert tallies(model) == {choices[0]["x"]["arm"]: (1, 0)}


def test_an_outcome_that_races_itself_counts_once_with_or_without_its_row(server):
    model = server.linear(**KNOWN)
    model.predict(1, id="asked")
    bodies = [{"id": "asked", "y": 1}, {"id": "direct", "x": 1, "y": 1}] * 8
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda body: model.post("observe", body), bodies))
    assert sum(answer["accepted"] for answer in answers) == model.describe()["rows"] == 2
    assert model.post("observe", {"id": "direct", "y": 1})["accepted"] == 0


def test_a_row_expires_to_nothing_or_to_the_default_outcome(server):
    dropping = server.create(ARMS | {"pending": {"ttl": "1ms"}})
    learning = server.create(ARMS | {"pending": {"ttl": "1ms", "on_expiry": {"y": 1}}})
    for model in (dropping, learning):
        # The default cannot fit the row with no trials, which must not hold up the others.
        model.predict([["a"], ["b"], ["c"]], id=["x", "y", "z"], trials=[1, 3, 0])
    wait_for(lambda: learning.describe()["rows"])
    for model in (dropping, learning):
        assert "expired" in problem(model.send("observe", {"id": "x", "y": 0}), 422)["detail"]
    assert (tallies(dropping), tallies(learning)) == ({}, {"a": (1, 0), "b": (1, 2)})


@pytest.mark.parametrize(
    ("pending", "field"),
    [({"ttl": 60}, "ttl"), ({"ttl": "0s"}, "ttl"), ({"on_expiry": {"y": -1}}, "on_expiry.y")],
)
def test_a_bad_pending_is_refused(server, pending, field):
    refusal = problem(server.client.put("/v1/models/bad", json=ARMS | {"pending": pending}), 422)
    assert refusal["errors"][0]["field"] == f"pending.{field}"


def test_a_row_that_names_no_time_is_dated_when_it_is_asked_about(server):
    inputs = {"arm": "category", "at": "timestamp"}
    model = server.create(ARMS | {"inputs": inputs, "forget": {"half_life": "1d", "time": "at"}})
    model.observe({"arm": "a", "at": "2001-01-01"}, 1)
    model.predict([{"arm": "a"}, {"arm": "a", "at": "2999-01-01"}], id=["now", "future"])
    assert "ahead of" in problem(model.send("observe", {"id": "future", "y": 0}), 422)["detail"]
    model.post("observe", {"id": "now", "y": 0})
    assert tallies(model) == {"a": (0, 1)}


def test_ids_diagnostics_and_calibration_survive_a_kill(own_server):
    model = own_server.linear(**KNOWN, calibrate=True)
    expiring = own_server.create(ARMS | {"pending": {"ttl": "500ms", "on_expiry": {"y": 0}}})
    first = model.predict([[1], [2]], id=["met", "open"])
    model.post("observe", {"id": "met", "y": 9})
    model.observe([[n] for n in range(50)], [n % 7 for n in range(50)])
    before = model.diagnostics(latest=60), model.predict(1)["interval"]
    expiring.predict("a", id="x")
    own_server.kill()
    own_server.start()
    found = model.diagnostics(latest=60)
    assert (found["scored"], found["coverage"]) == (51, before[0]["coverage"])
    assert found["log_score"] == pytest.approx(before[0]["log_score"], rel=1e-12)
    assert model.predict(1)["interval"] == pytest.approx(before[1], rel=1e-12)
    assert model.predict([[1], [2]], id=["met", "open"]) == first
    assert model.post("observe", {"id": ["met", "open"], "y": [9, 9]})["accepted"] == 1
    # Describing does not load a model, so the server found this one by itself.
    wait_for(lambda: expiring.describe()["rows"] == 1)
