"""Speed and memory over one long CSV stream, the restart after it, and how soon a row shows.

Starts a server of its own on loopback, with its data in a temporary directory. Set TMPDIR to
choose the disk. Runs on Linux and macOS.
"""

import argparse
import io
import os
import platform
import queue
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np

INPUTS = [f"x{n}" for n in range(10)]
HEADER = ",".join([*INPUTS, "y"]).encode() + b"\n"
MODEL = "/v1/models/long-stream"
DISTINCT_ROWS = 50_000
CHUNK_ROWS = 1_000
DELAY_SAMPLES = 100


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    client: httpx.Client

    def observe(self, body: Iterator[bytes]) -> Any:
        response = self.client.post(
            f"{MODEL}/observe?stream=true", content=body, headers={"Content-Type": "text/csv"}
        )
        return answer(response)

    def predict(self) -> Any:
        return answer(self.client.post(f"{MODEL}/predict", json={"x": dict.fromkeys(INPUTS, 1)}))

    def kill(self) -> int:
        """kill -9. Gives the peak resident bytes as the kernel counted them: no spike is missed."""
        os.kill(self.process.pid, signal.SIGKILL)
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def serving(directory: Path) -> Iterator[Server]:
    log = directory / "server.log"
    flags = ["--host", "127.0.0.1", "--port", "0", "--data", str(directory / "data")]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "bayesd", "serve", *flags],
            stdout=output,
            stderr=output,
            env={name: value for name, value in os.environ.items() if "BAYESD_" not in name},
        )
    try:
        while not (announced := re.search(r"Serving on (\S+) ", log.read_text())):
            if process.poll() is not None:
                sys.exit(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.005)
        with httpx.Client(base_url=announced[1], timeout=600, trust_env=False) as client:
            yield Server(process, client)
    finally:
        process.kill()
        process.wait()


def answer(response: httpx.Response) -> Any:
    if not response.is_success:
        sys.exit(f"The server answered {response.status_code}: {response.text}")
    return response.json()


def make_lines(count: int) -> list[bytes]:
    random = np.random.default_rng(0)
    x = random.normal(size=(count, len(INPUTS)))
    y = x @ random.normal(size=len(INPUTS)) + random.normal(size=count)
    text = io.BytesIO()
    np.savetxt(text, np.column_stack([x, y]), fmt="%.6f", delimiter=",")
    return text.getvalue().splitlines(keepends=True)


def table(lines: list[bytes], rows: int) -> Iterator[bytes]:
    """The lines over and over: formatting new ones would cost as much as the server's work."""
    yield HEADER
    for sent in range(0, rows, CHUNK_ROWS):
        first = sent % len(lines)
        yield b"".join(lines[first : first + min(CHUNK_ROWS, rows - sent)])


def delays_until_visible(server: Server, lines: list[bytes]) -> list[float]:
    """For each line, the seconds from sending it on an open stream to a prediction that has it."""
    outbox: queue.Queue[bytes | None] = queue.Queue()
    outbox.put(HEADER)
    # Uneven pauses, so that the rows cannot fall in step with a timer in the server.
    pauses = np.random.default_rng(0).uniform(0, 0.05, len(lines))
    delays = []
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(server.observe, iter(outbox.get, None))
        try:
            for line, pause in zip(lines, pauses, strict=True):
                time.sleep(pause)
                version = server.predict()["version"]
                sent = time.perf_counter()
                outbox.put(line)
                while server.predict()["version"] == version:
                    if upload.done():
                        sys.exit(f"The stream ended early: {upload.result()}")
                    time.sleep(0.001)
                delays.append(time.perf_counter() - sent)
        finally:
            outbox.put(None)
        upload.result()
    return delays


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{named[1] if named else platform.machine()}, {cores} cores, {memory / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start"
    )


def report(what: str, value: float, target: float, unit: str) -> None:
    verdict = "met" if value < target else "MISSED"
    print(f"{what}: {value:.4g} {unit} (target under {target:g} {unit}: {verdict})", flush=True)


def measure(directory: Path, rows: int) -> None:
    print(f"Hardware: {hardware()}", flush=True)
    with serving(directory) as server:
        lines = make_lines(DISTINCT_ROWS)
        answer(server.client.put(MODEL, json={"kind": "linear", "inputs": INPUTS}))
        started = time.perf_counter()
        server.observe(table(lines, rows))
        seconds = time.perf_counter() - started
        before = server.predict()
        peak = server.kill()
    print(f"Stream: {rows:,} rows of ten inputs in {seconds:.1f} s, {rows / seconds:,.0f} rows/s")
    report("Peak server memory", peak / 1e6, 300, "MB")

    started = time.perf_counter()
    with serving(directory) as server:
        after = server.predict()
        report("Start to first prediction, after kill -9", time.perf_counter() - started, 3, "s")
        if after != before or answer(server.client.get(MODEL))["rows"] != rows:
            sys.exit(f"The restart changed the model: it said {before}, and now says {after}.")
        delays = delays_until_visible(server, lines[:DELAY_SAMPLES])
    report("Row to prediction, median", 1000 * statistics.median(delays), 250, "ms")
    report(f"Row to prediction, worst of {len(delays)}", 1000 * max(delays), 250, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="default: %(default)s")
    rows = parser.parse_args().rows
    if rows < 1:
        parser.error("--rows must be at least 1")
    with tempfile.TemporaryDirectory(prefix="bayesd-bench-") as directory:
        measure(Path(directory), rows)


if __name__ == "__main__":
    main()
