import json

import pytest

from bayesd.cli import predicting


@pytest.fixture
def line(cli):
    model = cli.server.linear(prior="flat")
    model.observe([[0], [1], [2], [3]], [-0.1, -2.1, -3.9, -6.1])
    return model


def test_the_table_comes_back_with_the_servers_predictions(cli, line):
    flags = ["--level", 0.5, "--quantile", 0.9, "--above", -3]
    (row,) = cli.table("predict", line.name, *flags, input='note,a\n"one, two",1.50\n')
    expected = line.predict(1.5, level=0.5, quantiles=[0.9], above=-3)
    assert (row.pop("note"), row.pop("a")) == ("one, two", "1.50")
    assert {name: float(cell) for name, cell in row.items()} == pytest.approx(
        {
            "y_mean": expected["mean"],
            "y_lower": expected["interval"]["lower"],
            "y_upper": expected["interval"]["upper"],
            "y_q0.9": expected["quantiles"]["0.9"],
            "y_p_above": expected["probability_above"],
        }
    )


def test_no_text_becomes_a_formula_and_negative_numbers_stay_numbers(cli):
    model = cli.server.create({"kind": "softmax", "inputs": ["a"], "target": "=y"})
    model.observe([[-1], [1]], ["=cmd()", "@b"])
    (row,) = cli.table("predict", model.name, input='+note,a\n"=1+1",-1.5\n')
    assert [*row] == ["'+note", "a", "'=y_label", "'=y_p_=cmd()", "'=y_p_@b"]
    assert [*row.values()][:3] == ["'=1+1", "-1.5", "'=cmd()"]


def test_a_european_file_stays_european_and_may_be_its_own_output(cli, line):
    file = cli.file("Fahrten\r\n\r\nOrt;A\r\nKöln;1,5\r\n;\r\nBonn;2\r\n".encode("cp1252"))
    for _ in range(2):
        cli.run("predict", line.name, file, "-o", file)
    header, first, _ = file.read_text().splitlines()
    assert header == "\ufeffOrt;A;y_mean;y_lower;y_upper;y_mean_2;y_lower_2;y_upper_2"
    assert first.startswith("Köln;1,5;-3,0")


def test_a_long_table_keeps_its_order_and_a_failure_leaves_the_old_file(cli, line, monkeypatch):
    monkeypatch.setattr(predicting, "_CHUNK_ROWS", 2)
    text, out = "a\n0\n1\n2\n3\n4\n", cli.directory / "out.ndjson"
    cli.run("predict", line.name, "-o", out, input=text)
    assert "row 6," in cli.run("predict", line.name, "-o", out, input=f"{text}x\n", code=3).stderr
    means = [json.loads(each)["y_mean"] for each in out.read_text().splitlines()]
    assert means == pytest.approx([line.predict(a)["mean"] for a in range(5)])
    assert [*cli.directory.iterdir()] == [out]


def test_two_classes_give_a_label_and_a_probability_with_its_interval(cli):
    model = cli.server.create({"kind": "logistic", "inputs": ["a"], "classes": ["no", "yes"]})
    model.observe([[-1], [1], [2]], ["no", "yes", "yes"])
    (row,) = cli.json("predict", model.name, input='[{"a": 2}]')
    assert (row["a"], row["y_label"]) == (2, "yes")
    assert row["y_p_lower"] < row["y_p"] == model.predict(2)["mean"] < row["y_p_upper"]


@pytest.mark.parametrize("kind", ["logistic", "softmax"])
def test_a_file_is_marked_as_utf8_when_only_its_predictions_need_it(cli, kind):
    model = cli.server.create({"kind": kind, "inputs": ["a"], "classes": ["nein", "später"]})
    model.observe([[-1], [1]], ["nein", "später"])
    cli.run("predict", model.name, "-o", out := cli.directory / "out.csv", input="a\n1\n")
    assert out.read_text(encoding="utf-8").startswith("\ufeffa,y_label")


def test_json_keeps_the_cells_of_columns_that_share_a_name(cli, line):
    (row,) = cli.json("predict", line.name, input="a,note,note,note_2\n1,p,q,r\n")
    assert (row["note"], row["note_3"], row["note_2"]) == ("p", "q", "r")


def test_a_refused_quantile_is_named_as_its_flag(cli, line):
    said = cli.run("predict", line.name, "--quantile", 90, input="a\n1\n", code=3).stderr
    assert said.startswith("bayesd: --quantile: ")
