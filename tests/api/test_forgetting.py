"""`forget`, as a client sees it."""

import time

import pytest

DAILY = {"half_life": "1d", "time": "at"}
ARMS = {"kind": "beta_binomial", "inputs": {"at": "timestamp", "arm": "category"}, "forget": DAILY}


def test_a_late_row_gets_its_own_age(server):
    inputs = {"at": {"type": "timestamp", "trend": False}}
    model = server.linear(inputs, prior={"std": 1}, noise={"std": 1}, forget=DAILY)
    for day, y in ((1, 12), (4, 3), (3, 5)):
        model.observe(f"2024-03-0{day}", y)
    found, precision = model.predict({}), 1 + 1 / 8 + 1 + 1 / 2
    assert found["mean"] == pytest.approx((12 / 8 + 3 + 5 / 2) / precision)
    assert found["model_variance"] == pytest.approx(1 / precision)


def test_a_conjugate_model_groups_by_all_but_its_clock_and_is_asked_without_it(server):
    model = server.create(ARMS)
    model.observe([["2024-03-01", "a"], ["2024-03-03", "b"], ["2024-03-02", "a"]], [1, 0, 1])
    groups = model.posterior()["groups"]
    assert [group["x"] for group in groups] == [{"arm": "a"}, {"arm": "b"}]
    assert groups[0]["parameters"] == {"alpha": 1.75, "beta": 1}
    assert model.predict({"arm": "a"})["mean"] == pytest.approx(1.75 / 2.75)


@pytest.mark.parametrize(
    ("at", "says"),
    [(time.time() + 3 * 86_400, "max_future"), (None, "missing")],
    ids=["ahead", "none"],
)
def test_a_row_from_the_future_or_without_a_time_is_refused_but_a_question_is_not(server, at, says):
    model = server.create(ARMS)
    body = {"x": [[time.time() + 3600, "a"], [at, "a"]], "y": [1, 1]}
    refused = model.send("observe", body)
    assert refused.status_code == 422
    [fault] = refused.json()["errors"]
    assert (fault["row"], fault["field"]) == (2, "at")
    assert says in fault["detail"]
    assert model.post("observe", body, on_error="skip")["accepted"] == 1
    assert model.predict([at, "a"])["mean"] == pytest.approx(2 / 3)
