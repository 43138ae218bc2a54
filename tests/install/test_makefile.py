import shutil
import subprocess

import pytest

from tests.support.shared import ROOT


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_python_that_is_too_old_is_named_before_anything_is_installed(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    old = tmp_path / "old-python"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "Python 3.9.18"\n')
    old.chmod(0o755)

    done = subprocess.run(
        ["make", "serve", "PYTHON=./old-python"], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode != 0
    assert "needs Python 3.11 or newer, but ./old-python is Python 3.9.18" in done.stderr
    assert not (tmp_path / ".venv").exists()
