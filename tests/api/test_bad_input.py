"""Bad input gets a 4xx that names place, cause and mend, and changes nothing."""

import gzip
import lzma

import pytest

from bayesd import limits
from tests.support.server import problem

CSV, NDJSON = "text/csv", "application/x-ndjson"
HEAD = "km,zone,y\n1,a,2\n"
ROW = '{"km": 1, "zone": "a", "y": 2}'


@pytest.fixture(scope="module")
def shared_model(server):
    model = server.linear({"km": "number", "zone": "category"})
    model.observe([[1, "a"], [2, "b"], [3, "a"], [5, "b"]], [2, 3, 5, 8])
    return model


@pytest.fixture
def model(shared_model):
    before = shared_model.posterior()
    yield shared_model
    assert shared_model.posterior() == before


def place(refusal):
    fault = refusal["errors"][0]
    return fault["row"], fault.get("line"), fault["field"]


@pytest.mark.parametrize(
    "cell",
    [
        "NaN",
        "-Infinity",
        "1e200",
        "1e999",
        pytest.param("9" * 400, id="huge"),
        "true",
        '"3,2 km"',
        "[]",
    ],
)
def test_a_bad_number_is_placed_in_every_format(model, cell):
    bad = f'{{"km": {cell}, "zone": "a", "y": 2}}'
    for media_type, body, line in [
        (None, f'{{"x": [[1, "a"], [{cell}, "a"]], "y": [1, 2]}}', None),
        (None, f"[{ROW}, {bad}]", None),
        (NDJSON, f"{ROW}\n\n{bad}\n", 3),
        (CSV, f"{HEAD}\n{cell},a,2\n", 4),
    ]:
        assert place(problem(model.send("observe", body, type=media_type), 422)) == (2, line, "km")


# Content type, body, (row, line, field), and words that the message must hold.
FAULTS = {
    "short row": (CSV, HEAD + "1,a\n", (2, 3, None), "has 2 cells"),
    "long row": (CSV, HEAD + "1,5,a,2\n", (2, 3, None), "Quote cells"),
    "empty cell": (CSV, HEAD + "1,,2\n", (2, 3, "zone"), "missing"),
    "NUL": (CSV, HEAD + "1,a\0,2\n", (2, 3, "zone"), "NUL"),
    "open quote": (CSV, HEAD + '1,"a,2\n1,a,2\n', (None, 3, None), "never closed"),
    "no encoding": (CSV, HEAD.encode() + b"1,\x81,2\n", (2, 3, None), "UTF-8"),
    "colons": (CSV, HEAD.replace(",", ":"), (None, 1, "km"), "delimiter"),
    "cut gzip": (CSV, gzip.compress(HEAD.encode())[:-3], (None, None, "body"), "ends early"),
    "misspelt column": (CSV, HEAD.replace("zone", "zones"), (None, 1, "zone"), '"zones"'),
    "column twice": (CSV, "km,km,zone,y\n1,1,a,2\n", (None, 1, "km"), "twice"),
    "CSV by curl -d": (CSV, HEAD.replace("\n", ""), (None, 1, None), "--data-binary"),
    "NDJSON by curl -d": (NDJSON, ROW * 2, (1, 1, None), "--data-binary"),
    "broken line": (NDJSON, f"{ROW}\n{{a}}\n", (2, 2, None), "at column 2 of the row"),
    "CSV without its type": (None, HEAD, (None, None, "body"), "text/csv"),
    "cut array": (None, f"[{ROW}, {ROW[:9]}", (2, None, None), "never closed"),
    "cut object": (None, '{"x": [1', (None, None, "body"), "it ends"),
    "not UTF-8": (None, b'{"x": [1, "\xff"], "y": 1}', (None, None, "body"), "byte 12"),
    "high surrogate": (None, r'{"x": [1, "\ud800"], "y": 1}', (None, None, "body"), "half of"),
    "low surrogate": (NDJSON, ROW.replace('"a"', r'"\udc00"'), (1, 1, None), "half of"),
    "deep object": (None, '{"x":' + "[" * 10**5, (None, None, "body"), "too deeply"),
    "deep array": (None, "[" * 10**4 + "]" * 10**4, (1, None, None), "too deeply"),
    "endless number": (None, f'{{"y": {"9" * 5000}}}', (None, None, "body"), "too many digits"),
    "misspelt input": (None, '{"x": {"km": 1, "zon": 1}, "y": 1}', (1, None, "zon"), '"zone"?'),
    "blank level": (None, '{"x": [1, " "], "y": 1}', (1, None, "zone"), "missing"),
    "flat row": (None, ROW, (None, None, "km"), 'inputs in "x"'),
    "no rows": (None, '{"x": [], "y": []}', (None, None, "x"), "no rows"),
    "too few y": (None, '{"x": [[1, 1], [2, 1]], "y": [1]}', (None, None, "y"), "2 values"),
    "negative weight": (None, '{"x": [1, 1], "y": 1, "weight": -1}', (1, None, "weight"), "copies"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_placed_and_explained(model, name):
    media_type, body, where, words = FAULTS[name]
    refusal = problem(model.send("observe", body, type=media_type), 422)
    assert place(refusal) == where
    assert words in refusal["detail"]


@pytest.mark.parametrize(
    ("route", "body", "query", "field", "words"),
    [
        ("observe", {}, {"onerror": "skip"}, "onerror", '"on_error"?'),
        ("observe", {}, {"stream": "maybe"}, "stream", "Send true or false"),
        ("predict", {}, {"quantiles": "0.1,0.9"}, "quantiles[0]", "repeat the parameter"),
        ("predict", {"x": [1, "a"], "level": 95}, {}, "level", "less than 1"),
        ("predict", {"km": 1, "zone": "a"}, {}, "km", 'inputs in "x"'),
        ("predict", [{"km": 1}], {}, "zone", "no such field"),
        ("sample", {}, {"n": 5}, "n", "JSON body"),
        ("sample", {"n": 0}, {}, "n", "at least 1"),
        ("estimate", {"method": "ridge"}, {}, "penalty", "missing"),
    ],
)
def test_a_bad_option_is_named_with_its_mend(model, route, body, query, field, words):
    refusal = problem(model.send(route, body, **query), 422)
    assert refusal["errors"][0]["field"] == field
    assert words in refusal["detail"]


@pytest.mark.parametrize("route", ["observe", "predict"])
@pytest.mark.parametrize("media_type", [None, CSV, NDJSON])
def test_an_empty_body_is_refused(model, route, media_type):
    for body in (b"", b" \r\n", b"\xef\xbb\xbf\n"):
        assert "empty" in problem(model.send(route, body, type=media_type), 422)["detail"]


@pytest.mark.parametrize("media_type", [None, CSV, NDJSON])
def test_a_body_compressed_with_other_than_gzip_is_called_that(model, media_type):
    response = model.send("observe", lzma.compress(HEAD.encode()), type=media_type)
    assert "compressed" in problem(response, 415)["detail"]


@pytest.mark.parametrize("declared", [True, False], ids=["with a length", "chunked"])
def test_a_body_over_the_limit_is_refused(model, declared):
    parts = [b" " * 2**20] * (limits.BODY_BYTES // 2**20 + 1)
    response = model.send("observe", b"".join(parts) if declared else iter(parts))
    assert "stream=true" in problem(response, 413)["detail"]


def test_too_many_draws_are_refused(model):
    assert "fewer" in problem(model.send("sample", {"n": 10**400}), 413)["detail"]


def test_only_the_first_faults_of_a_bad_table_are_listed(model):
    refusal = problem(model.send("observe", HEAD + "x,a,1\n" * 500, type=CSV), 422)
    assert [fault["row"] for fault in refusal["errors"]] == list(range(2, 102))
    assert all('"x" is not a number' in fault["detail"] for fault in refusal["errors"])
