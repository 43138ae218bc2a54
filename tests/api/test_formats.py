"""Each format through the server, and names that are spelled in more than one way."""

import gzip

import httpx
import pytest

from tests.support.server import OpenStream, problem, wait_for
from tests.support.tables import ARROW, CSV, PARQUET, arrow, parquet

ROWS = {"a": [1.5, 2.0, 4.0, 5.5], "y": [3, 5, 8, 12]}
ZONE = {"zone": "category"}


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


@pytest.mark.parametrize(
    ("type", "body"),
    [(ARROW, arrow(ROWS)), (PARQUET, parquet(ROWS)), (CSV, b"A;Y\n1,5;3\n2;5\n4;8\n5,5;12\n")],
    ids=["arrow", "parquet", "csv"],
)
def test_each_format_learns_and_asks_as_json_does(server, type, body):
    model, twin = server.linear(), server.linear()
    twin.observe([[a] for a in ROWS["a"]], ROWS["y"])
    headers = {"Content-Type": type, "Content-Encoding": "gzip"}
    httpx.post(f"{server.url}{model.path}/observe", content=gzip.compress(body), headers=headers)
    assert model.posterior() == twin.posterior()
    asked = twin.post("predict", {"x": [[a] for a in ROWS["a"]]})["predictions"]
    assert model.post("predict", body, type=type)["predictions"] == asked


def test_an_arrow_stream_that_broke_off_resumes_in_other_batches(server):
    model = server.linear()
    with OpenStream(model, ARROW, key="key") as connection:
        connection.send(arrow(ROWS, 3)[:-20])
        wait_for(lambda: model.describe()["rows"] == 3)

    def retry(rows):
        def send():
            return model.send("observe", arrow(rows, 2), type=ARROW, key="key", stream=True)

        return wait_for(lambda: (response := send()).status_code != 409 and response)

    assert "other rows" in problem(retry(ROWS | {"y": [3, 5, 9, 12]}), 422)["detail"]
    assert retry(ROWS).json()["rows"] == 4


def test_the_batches_before_damage_stand_in_a_stream(server):
    response = server.linear().send("observe", arrow(ROWS, 3)[:-20], type=ARROW, stream=True)
    assert problem(response, 422)["accepted"] == 3


def test_late_outcomes_come_by_arrow_and_bad_ones_can_be_skipped(server):
    model = server.linear()
    model.post("predict", {"x": [[1], [2]], "id": [1, 2]})
    outcomes = arrow({"id": [1, 2, 3], "y": [5, None, 7]})
    answer = model.post("observe", outcomes, type=ARROW, on_error="skip")
    assert (answer["accepted"], [error["field"] for error in answer["errors"]]) == (1, ["y", "id"])


@pytest.mark.parametrize("stream", [False, True])
def test_an_ambiguous_table_is_not_skipped_through_but_settled_by_its_option(server, stream):
    model, text = server.linear(), "a;y\n1;2\n1,234;5\n"
    options = {"type": CSV, "stream": stream, "on_error": "skip", "key": "key"}
    refusal = problem(model.send("observe", text, **options), 422)
    assert "decimal=point for 1234 or decimal=comma for 1.234" in refusal["detail"]
    assert model.post("observe", text, decimal="comma", **options)["rows"] == 2


@pytest.mark.parametrize("option", ["delimiter", "decimal", "date_order", "encoding"])
def test_a_bad_table_option_is_named(server, option):
    response = server.linear().send("predict", "a\n1\n", type=CSV, **{option: "zip"})
    assert problem(response, 422)["errors"][0]["field"] == option


@pytest.mark.parametrize("kind", ["linear", "logistic", "gp", "beta_binomial"])
def test_a_level_keeps_the_spelling_that_the_model_holds(server, kind):
    first = server.create({"kind": kind, "inputs": ZONE})
    first.observe([["São Paulo"], ["b"]], [1, 0])
    # A copy has only its state to tell it the levels.
    model = type(first)(server, f"{first.name}-copy")
    server.client.put(
        f"{model.path}/import", content=server.client.get(f"{first.path}/export").content
    )
    answer = model.predict("SA\u0303O\u00a0 PAULO")
    assert "respelled" in codes(answer)
    assert answer["mean"] == model.predict("São Paulo")["mean"] != model.predict("c")["mean"]


def test_a_curly_apostrophe_makes_no_new_level(server):
    model = server.linear(ZONE)
    model.observe("O'Neil", 1)
    assert codes(model.post("observe", {"x": "O’Neil", "y": 2})) == ["respelled"]
    assert model.posterior()["terms"] == ["intercept", "zone=O'Neil"]


def test_levels_and_classes_are_one_within_a_request_and_across_requests(server):
    model = server.create({"kind": "dirichlet_multinomial", "inputs": ZONE})
    assert codes(model.post("observe", "zone,y\nNorth,Cat\nNORTH,cat\n", type=CSV)) == ["respelled"]
    model.observe("north", {"CAT": 2, "cat": 3})
    (group,) = model.posterior()["groups"]
    assert (group["x"], group["rows"], list(group["mean"])) == ({"zone": "North"}, 3, ["Cat"])
    assert "respelled" in codes(
        model.post("choose", {"candidates": ["north"], "reward_class": "Cat"})
    )


def test_a_spelling_goes_with_the_request_or_the_version_that_brought_it(server):
    model = server.linear(ZONE)
    problem(model.send("observe", "zone,y\nNORTH,1\nb,bad\n", type=CSV), 422)
    assert codes(model.post("observe", {"x": "North", "y": 1})) == []
    model.post("rollback", {"version": 0})
    model.observe("north", 1)
    assert model.posterior()["terms"] == ["intercept", "zone=north"]


def test_codes_that_differ_by_case_are_refused_until_the_spec_keeps_them_apart(server):
    text = "zone,y\naB,1\nAb,2\n"
    refusal = problem(server.linear(ZONE).send("observe", text, type=CSV), 422)
    assert (refusal["errors"][0]["row"], '"exact": true' in refusal["detail"]) == (2, True)
    for apart in {"exact": True}, {"levels": ["aB", "Ab"]}:
        model = server.linear({"zone": {"type": "category", **apart}})
        model.post("observe", text, type=CSV)
        assert model.posterior()["terms"] == ["intercept", "zone=aB", "zone=Ab"]


def test_declared_names_take_their_other_spellings(server):
    inputs = {
        "zone": {"type": "category", "reference": "North"},
        "c": {"type": "category", "levels": ["A"]},
    }
    model = server.create({"kind": "logistic", "inputs": inputs, "classes": ["Ham", "Spam"]})
    model.post("observe", "zone,c,y\nNORTH,a,spam\n", type=CSV)
    assert model.posterior()["terms"] == ["intercept", "c=A"]


@pytest.mark.parametrize(
    ("input", "options", "is_level", "warnings"),
    [
        ({}, {}, True, ["assumed_na"]),
        ({"optional": True}, {}, False, ["assumed_na"]),
        ({"optional": True}, {"na": ""}, True, []),
        ({"optional": True, "levels": ["NA", "ZA"]}, {}, True, []),
        ({"optional": True, "levels": ["ZA"]}, {}, False, []),
    ],
)
def test_na_is_namibia_unless_it_can_be_a_missing_value(server, input, options, is_level, warnings):
    model = server.create(
        {"kind": "beta_binomial", "inputs": {"zone": {"type": "category", **input}}}
    )
    assert codes(model.post("observe", "zone,y\nNA,1\n", type=CSV, **options)) == warnings
    assert {"zone": "NA" if is_level else None} in [
        each["x"] for each in model.posterior()["groups"] if each["rows"]
    ]


@pytest.mark.parametrize("label", ["Total", "Summe:"])
def test_a_row_of_totals_is_pointed_out(server, label):
    answer = server.linear(ZONE).post("observe", f"zone,y\na,1\nb,2\n{label},3\n", type=CSV)
    assert codes(answer) == ["total_row"]
