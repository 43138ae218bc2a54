"""Streams and retries, on a real server."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.server import OpenStream, problem, wait_for

FIXED = {"prior": {"std": 10}, "noise": {"std": 1}}
ROWS = [(number, number * number % 17) for number in range(1, 41)]
CSV, NDJSON, ARRAY = "text/csv", "application/x-ndjson", "application/json"
every_format = pytest.mark.parametrize("type", [CSV, NDJSON, ARRAY])


def table(rows, type=CSV, *, ended=True):
    if type == CSV:
        return "a,y\n" + "".join(f"{a},{y}\n" for a, y in rows)
    objects = [json.dumps({"a": a, "y": y}) for a, y in rows]
    if type == NDJSON:
        return "".join(f"{each}\n" for each in objects)
    return "[" + ",".join(objects) + "]" * ended


def spoiled(*positions):
    return [(a, "bad" if at in positions else y) for at, (a, y) in enumerate(ROWS)]


def stream(model, text, type=CSV, *, step=10**6, **options):
    with OpenStream(model, type, **options) as connection:
        for start in range(0, len(text), step):
            connection.send(text[start : start + step])
        return connection.finish()


def break_off(model, text, standing, type=CSV, **options):
    with OpenStream(model, type, **options) as connection:
        connection.send(text)
        wait_for(lambda: model.describe()["rows"] == standing)


def once_free(send):
    """The server may not have noticed yet that the connection before this one dropped."""
    return wait_for(lambda: (response := send()).status_code != 409 and response)


def assert_learned(model, rows):
    design = np.array([(1.0, a) for a, _ in rows])
    mean = np.linalg.solve(design.T @ design + np.eye(2) / 100, design.T @ [y for _, y in rows])
    assert model.describe()["rows"] == len(rows)
    assert model.posterior()["mean"] == pytest.approx(mean, rel=1e-9)


@pytest.fixture
def model(server):
    return server.linear(**FIXED)


@every_format
def test_a_row_on_an_open_connection_shows_in_predictions(model, type):
    with OpenStream(model, type) as connection:
        connection.send(table([(1, 50)], type, ended=False))
        wait_for(lambda: model.predict(1)["mean"] > 49)
        connection.send("]" if type == ARRAY else "\n")
        assert connection.finish().json()["accepted"] == 1


@every_format
@pytest.mark.parametrize("step", [7, 10**6])
def test_a_bad_row_leaves_exactly_the_rows_before_it(model, type, step):
    answer = problem(stream(model, table(spoiled(25, 30), type), type, step=step), 422)
    assert (answer["accepted"], answer["errors"][0]["row"]) == (25, 26)
    assert_learned(model, ROWS[:25])


def test_a_client_that_never_stops_sending_still_hears_of_its_bad_row(model):
    def endless():
        yield table(spoiled(3)).encode()
        for _ in range(3000):
            time.sleep(0.01)
            yield b"1,2\n"
        pytest.fail("the server went on taking rows that it would never learn")

    assert problem(model.send("observe", endless(), type=CSV, stream=True), 422)["accepted"] == 3


def test_a_dropped_connection_drops_the_unfinished_line(model):
    break_off(model, "a,y\n3,4\n1,2", standing=1, key="key")
    retry = once_free(lambda: stream(model, "a,y\n3,4\n1,25\n", key="key"))
    assert retry.json()["accepted"] == 2
    assert_learned(model, [(3, 4), (1, 25)])


@every_format
def test_a_retried_stream_resumes_however_it_is_cut_into_chunks(model, type):
    text = table(ROWS, type)
    break_off(model, table(ROWS[:11], type, ended=False), 11, type, key="key")
    answer = once_free(lambda: stream(model, text, type, step=5, key="key")).json()
    assert (answer["accepted"], answer["rows"]) == (40, 40)
    assert stream(model, text, type, step=64, key="key").json() == answer
    assert_learned(model, ROWS)


def test_a_stream_resumes_once_its_bad_row_is_fixed(model):
    for _ in range(2):
        assert problem(stream(model, table(spoiled(25)), key="key"), 422)["accepted"] == 25
    assert stream(model, table(ROWS), key="key").json()["accepted"] == 40
    assert_learned(model, ROWS)


def test_a_resumed_stream_reports_the_rows_skipped_by_both_attempts(model):
    rows, options = spoiled(4, 30), {"key": "key", "on_error": "skip"}
    break_off(model, table(rows[:10]), 9, **options)
    answer = once_free(lambda: stream(model, table(rows), step=9, **options)).json()
    assert (answer["accepted"], answer["skipped"]) == (38, 2)
    assert [error["row"] for error in answer["errors"]] == [5, 31]
    assert_learned(model, [row for row in rows if row[1] != "bad"])


def test_a_broken_stream_can_be_finished_by_an_atomic_request(model):
    problem(stream(model, table(spoiled(25)), key="key"), 422)
    problem(model.send("observe", table(spoiled(30)), type=CSV, key="key"), 422)
    assert_learned(model, ROWS[:25])
    assert model.post("observe", table(ROWS), type=CSV, key="key")["accepted"] == 40
    assert_learned(model, ROWS)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "other",
    [
        table([*ROWS[:19], (20, 99)]),
        table(ROWS[:19]),
        table(ROWS[:21]),
        table(ROWS[:20]).replace("a,y", "y,a"),
    ],
    ids=["changed", "shorter", "longer", "other header"],
)
def test_a_used_key_refuses_other_content(model, other, streamed):
    options = {"type": CSV, "key": "key", "stream": streamed}
    model.post("observe", table(ROWS[:20]), **options)
    answer = problem(model.send("observe", other, **options), 422)
    assert answer["errors"][0]["field"] == "Idempotency-Key"
    assert_learned(model, ROWS[:20])


@pytest.mark.parametrize("other", [ROWS[1:], ROWS[:5]], ids=["changed", "shorter"])
def test_a_broken_stream_does_not_resume_with_other_rows(model, other):
    problem(stream(model, table(spoiled(25)), key="key"), 422)
    answer = problem(stream(model, table(other), key="key"), 422)
    assert answer["errors"][0]["field"] == "Idempotency-Key"
    assert_learned(model, ROWS[:25])


def test_a_key_in_flight_is_a_conflict_for_that_model_only(server, model):
    with OpenStream(model, key="key") as connection:
        connection.send(table(ROWS))
        wait_for(lambda: model.describe()["rows"] == 40)
        problem(model.send("observe", table(ROWS), type=CSV, key="key"), 409)
        assert server.linear().post("observe", {"x": 1, "y": 2}, key="key")["rows"] == 1
        assert connection.finish().json()["rows"] == 40


def test_a_retry_gets_the_first_answer_though_the_model_has_moved_on(model):
    body = {"x": [[1], [2]], "y": [3, "bad"]}
    first = model.post("observe", body, key="key", on_error="skip")
    model.observe(5, 6)
    assert model.post("observe", body, key="key", on_error="skip") == first
    assert_learned(model, [(1, 3), (5, 6)])


def test_racing_requests_with_one_key_count_once(model):
    keys = [str(number) for number in range(10) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        sent = pool.map(lambda key: model.send("observe", {"x": 1, "y": 2}, key=key), keys)
        assert {response.status_code for response in sent} <= {200, 409}
    assert_learned(model, [(1, 2)] * 10)


def test_a_refused_request_does_not_use_up_its_key(model):
    problem(model.send("observe", {"x": 1, "y": "bad"}, key="key"), 422)
    assert model.post("observe", {"x": 1, "y": 2}, key="key")["rows"] == 1


def recreate(model):
    assert model.server.client.delete(model.path).status_code == 204
    model.server.create({"kind": "linear", "inputs": ["a"], **FIXED}, model.name)


def test_keys_do_not_survive_their_model(model):
    model.post("observe", {"x": 1, "y": 2}, key="key")
    recreate(model)
    model.post("observe", {"x": 3, "y": 4}, key="key")
    assert_learned(model, [(3, 4)])


def test_an_open_stream_does_not_spill_into_a_model_that_took_the_name(model):
    with OpenStream(model) as connection:
        connection.send(table(ROWS))
        wait_for(lambda: model.describe()["rows"] == 40)
        recreate(model)
        connection.send("1,2\n")
        assert "deleted" in problem(connection.answer(), 404)["detail"]
    assert model.describe()["rows"] == 0


def test_writers_are_told_when_their_model_is_deleted_under_them(server, model):
    def write(_):
        responses = (model.send("observe", {"x": 1, "y": 2}) for _ in itertools.count())
        return next(response for response in responses if response.status_code != 200)

    with ThreadPoolExecutor(4) as pool:
        refusals = pool.map(write, range(4))
        wait_for(lambda: model.describe()["rows"] > 20)
        assert server.client.delete(model.path).status_code == 204
        for refusal in refusals:
            problem(refusal, 404)
    problem(model.send("predict", {"x": 1}), 404)


def test_a_stop_answers_an_open_stream_which_resumes_after_the_restart(own_server):
    model = own_server.linear(**FIXED)
    with OpenStream(model, key="key") as connection:
        connection.send(table(ROWS[:11]) + "12,")
        wait_for(lambda: model.describe()["rows"] == 11)
        assert own_server.stop() == 0
        assert problem(connection.answer(), 503)["accepted"] == 11
    assert "Traceback" not in own_server.log.read_text()
    own_server.start()
    assert stream(model, table(ROWS), step=13, key="key").json()["accepted"] == 40
    assert_learned(model, ROWS)
