"""The code on a page of the manual."""

import re
import subprocess
import sys

from tests.support.server import clean_environment
from tests.support.shared import ROOT


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_python(page, server):
    """All its Python blocks as one program. Gives what that prints."""
    command = [sys.executable, "-W", "error", "-c", "\n".join(blocks(page, "python"))]
    environment = clean_environment(BAYESD_URL=server.url)
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout
