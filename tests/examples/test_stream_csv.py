import re
import socket
import subprocess
import sys
import uuid

import numpy as np
import pytest

from tests.support.server import clean_environment
from tests.support.shared import ROOT


def stream_csv(url, path, *flags):
    return subprocess.run(
        [sys.executable, ROOT / "examples/stream_csv.py", path, "--url", url, *flags],
        env=clean_environment(no_proxy="*"),
        capture_output=True,
        text=True,
        timeout=120,
    )


def figure(label, done):
    assert done.returncode == 0, done.stderr
    return float(re.search(rf"{label} ([\d.]+)", done.stdout)[1])


def model_names(server):
    models = server.client.get("/v1/models").json()["models"]
    return [model["name"] for model in models]


@pytest.fixture
def trips(tmp_path):
    """600 trips with noise of standard deviation 2, and one whose time is not known."""
    random = np.random.default_rng(0)
    lines = ["id,km,zone,gate,day,rain,minutes", "lost,1,north,1,2026-03-01,0,"]
    for n in range(600):
        km, zone, gate = random.uniform(1, 10), random.choice(["north", "south"]), n % 3
        minutes = 3 * km + 4 * (zone == "north") + 9 * (gate == 1) + random.normal(0, 2)
        rain = "NA" if n % 7 == 0 else random.random()
        lines.append(f"trip-{n},{km},{zone},{gate},2026-03-{1 + n % 28:02},{rain},{minutes}")
    path = tmp_path / "trips.csv"
    path.write_text("\n".join(lines))
    return path


def test_it_infers_the_columns_reports_honest_coverage_and_leaves_no_model(own_server, trips):
    own_server.create({"kind": "linear", "inputs": ["a"]}, "trips")
    done = stream_csv(own_server.url, trips, "--target", "minutes", "--categories", "gate")

    assert figure("90% intervals covered", done) == pytest.approx(90, abs=4)
    assert 1.8 < figure("Root mean squared error:", done) < 2.8
    assert figure("Learned", done) == 600
    assert "km (number), zone (category), gate (category), day (timestamp), rain" in done.stdout
    assert 'Leaving out "id"' in done.stdout
    assert model_names(own_server) == ["trips"]


def test_it_keeps_a_model_of_the_chosen_inputs_when_asked(server, trips):
    name = uuid.uuid4().hex
    flags = ["--target", "minutes", "--inputs", "km", "--level", "0.5", "--keep", name]
    done = stream_csv(server.url, trips, *flags)

    assert figure("50% intervals covered", done) == pytest.approx(50, abs=12)
    model = server.client.get(f"/v1/models/{name}").json()
    assert model["rows"] == 600
    assert [each["name"] for each in model["spec"]["inputs"]] == ["km"]


@pytest.mark.parametrize("inputs", [["km"], ["other"]], ids=["same spec", "another spec"])
def test_it_leaves_an_existing_model_as_it_was(server, trips, inputs):
    model = server.linear(inputs, target="minutes")
    model.observe([1], 2)
    before = model.describe()
    flags = ["--target", "minutes", "--inputs", "km", "--keep", model.name]
    done = stream_csv(server.url, trips, *flags)

    assert done.returncode == 1
    assert "exists already" in done.stderr
    assert model.describe() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no rows"),
        (b"a,b\n1,2\n", 'no column "y". It has: a, b'),
        (b"a,y\n1,high\n", "must hold only numbers"),
        (b"a,y\n1,2\n3\n", "line 3: the row has 1 cells"),
        (b"a,y\n\xff,2\n", "Cannot read"),
        (b"a,y\n1e200,2\n", "The server answered 422"),
    ],
)
def test_a_bad_file_gets_a_reason_and_no_traceback(server, tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    done = stream_csv(server.url, tmp_path / "bad.csv", "--target", "y")

    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_it_says_how_to_start_a_server_when_none_answers(trips):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = stream_csv(url, trips, "--target", "minutes")

    assert done.returncode == 1
    assert "Run `bayesd serve`" in done.stderr
