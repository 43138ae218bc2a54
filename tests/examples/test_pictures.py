"""The examples that draw, run as a user runs them."""

import re
import subprocess
import sys

from matplotlib.image import imread

from tests.support.shared import ROOT


def draw(script, server, picture):
    command = [sys.executable, ROOT / "examples" / script, picture, "--url", server.url]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert imread(picture).std() > 0.05
    assert server.client.get("/v1/models", params={"prefix": "example-"}).json()["models"] == []
    return result.stdout


def test_the_sine_example_draws_its_picture(server, tmp_path):
    assert "Wrote" in draw("gp_sine.py", server, tmp_path / "sine.png")


def test_ten_years_of_co2_are_forecast_to_within_a_few_ppm(server, tmp_path):
    printed = draw("gp_co2.py", server, tmp_path / "co2.png")
    assert float(re.search(r"Mean error (\S+)", printed)[1]) < 3
