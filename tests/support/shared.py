"""Reference data and cases, which live beside the checkout because their licences vary."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def lacking(reason):
    """Skips the test, except in CI, where the run would then pass without it."""
    if os.environ.get("TEST_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        lacking(f"needs ../shared/{name}")
    return path


def reference_table(name):
    return shared_file(f"reference/{name}.csv").read_text()


def reference_answers(name):
    return json.loads(shared_file(f"reference/{name}.json").read_text())


def reference_frame(name):
    return pd.read_csv(shared_file(f"reference/{name}.csv"))
