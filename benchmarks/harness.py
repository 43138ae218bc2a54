"""Servers to measure, and the load to put on them."""

import json
import os
import platform
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

KEY = "benchmark-key"

_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  local headers = {["Content-Type"] = "application/json", Authorization = "Bearer %s"}
  for line in io.lines(arguments[1]) do
    local path, body = line:match("(%%S+) (.*)")
    requests[#requests + 1] = wrk.format("POST", path, headers, body)
  end
end
function request() at = at %% #requests + 1; return requests[at] end
function done(summary, latency)
  local e = summary.errors
  print("RESULT", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Load:
    rate: float
    """Requests a second."""
    p99: float
    """In milliseconds."""


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    client: httpx.Client

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        response = self.client.request(method, f"/v1/models/{path}", **request)
        if not response.is_success:
            sys.exit(f"{path} answered {response.status_code}: {response.text}")
        return response

    def create(self, name: str, inputs: int = 10, **spec: Any) -> None:
        self.send("PUT", name, json={"kind": "linear", "inputs": names(inputs), **spec})

    def post(self, path: str, **request: Any) -> Any:
        return self.send("POST", path, **request).json()

    def megabytes(self, *, peak: bool = False) -> float:
        """Resident now, or at its highest as Linux counted it."""
        if not peak:
            return psutil.Process(self.process.pid).memory_info().rss / 1e6
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def settle(self) -> None:
        """Waits until it and its children are at rest."""
        while True:
            process = psutil.Process(self.process.pid)
            with suppress(psutil.NoSuchProcess):
                if all(each.cpu_percent(0.3) < 10 for each in (*process.children(), process)):
                    return

    def warm_up(self) -> None:
        """Gives it enough work to load its compiled loops."""
        self.create("warm-up")
        self.load([("warm-up/observe", row) for row in observations(100)], 1, 4)
        self.settle()

    def load(self, requests: Iterable[tuple[str, Any]], connections: int, seconds: int) -> Load:
        """wrk posts these bodies to these paths, round and round."""
        with tempfile.TemporaryDirectory() as scratch:
            script, lines = Path(scratch) / "post.lua", Path(scratch) / "requests"
            script.write_text(_SCRIPT % KEY)
            lines.write_text("".join(f"/v1/models/{p} {json.dumps(b)}\n" for p, b in requests))
            options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", script]
            output = subprocess.check_output(["wrk", *options, str(self.client.base_url), lines])
        rate, p99, failures = map(float, output.rpartition(b"RESULT")[2].split())
        if failures:
            sys.exit(f"{failures:.0f} requests failed:\n{output.decode()}")
        return Load(rate, p99)


@contextmanager
def serving(*flags: str, app: str | None = None, data: Path | None = None) -> Iterator[Server]:
    """bayesd with a key, or else another `app` under uvicorn. It ends by kill -9."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(prefix="bayesd-bench-") as scratch:
        command = ["bayesd", "serve", "--data", str(data or scratch), *flags]
        if app is not None:
            command = ["uvicorn", app, "--no-access-log", "--lifespan=off"]
        environment = {name: each for name, each in os.environ.items() if "BAYESD_" not in name}
        environment |= {"DATA": scratch, "BAYESD_ADMIN_KEYS": KEY, "OMP_NUM_THREADS": "1"}
        log = Path(scratch) / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *command, "--port", port], stderr=output, env=environment
            )
        headers = {"Authorization": f"Bearer {KEY}"}
        url = f"http://127.0.0.1:{port}"
        try:
            with httpx.Client(
                base_url=url, headers=headers, timeout=600, trust_env=False
            ) as client:
                while not _answers(client):
                    if process.poll() is not None:
                        sys.exit(f"The server did not start:\n{log.read_text()}")
                    time.sleep(0.02)
                yield Server(process, client)
        finally:
            process.kill()
            process.wait()


def _answers(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/healthz") is not None
    return False


def names(inputs: int) -> list[str]:
    return [f"x{number}" for number in range(inputs)]


def table(rows: int, inputs: int = 10) -> np.ndarray:
    """The inputs and then a noisy linear target, to six decimals."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, inputs))
    return np.column_stack([x, x @ random.normal(size=inputs) + random.normal(size=rows)]).round(6)


def observations(rows: int, inputs: int = 10) -> list[dict[str, Any]]:
    return [
        {"x": dict(zip(names(inputs), x, strict=True)), "y": y}
        for *x, y in table(rows, inputs).tolist()
    ]


def paired(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the ratios of neighbouring runs, and their range."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    middle, low, high = (f"{each(ratios):.3g}" for each in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{named[1] if named else platform.machine()}, {psutil.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f} at the start"
    )
