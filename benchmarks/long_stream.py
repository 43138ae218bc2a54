"""A start, one long stream, a kill -9, and how soon a streamed row shows in a prediction."""

import itertools
import queue
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.bulk import as_csv, pieces, seconds
from benchmarks.harness import Server, names, serving, table

DISTINCT_ROWS = 50_000
REST_SECONDS = 2
"""By then the server has noticed that it is at rest."""
QUESTION = {"x": dict.fromkeys(names(10), 1)}


def stream(server: Server, body: Iterable[bytes]) -> None:
    server.post("m/observe?stream=true", content=body, headers={"Content-Type": "text/csv"})


def report_idle(server: Server, when: str) -> None:
    """Pages of libraries count as resident too, though the system can drop them at any time."""
    server.settle()
    time.sleep(REST_SECONDS)
    held = psutil.Process(server.process.pid).memory_info()
    own = held.rss - held.shared
    print(f"Idle {when}: {held.rss / 1e6:.0f} MB, {own / 1e6:.0f} of them not from files")


def report_stream(server: Server, body: list[bytes], rows: int, when: str) -> None:
    took, peak = seconds(stream, server, body), server.megabytes(peak=True)
    print(
        f"{rows:,} rows as one CSV stream {when}: {rows / took:,.0f} a second, peak {peak:.0f} MB"
    )


def delays_until_visible(server: Server, header: bytes, lines: list[bytes]) -> list[float]:
    """For each line, the seconds from sending it on an open stream to a prediction that has it."""
    outbox: queue.Queue[bytes | None] = queue.Queue()
    outbox.put(header)
    # Uneven pauses, so that the rows cannot fall in step with a timer in the server.
    pauses, delays = np.random.default_rng(0).uniform(0, 0.05, len(lines)), []
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(stream, server, iter(outbox.get, None))
        try:
            for line, pause in zip(lines, pauses, strict=True):
                time.sleep(pause)
                version, sent = (
                    server.post("m/predict", json=QUESTION)["version"],
                    time.perf_counter(),
                )
                outbox.put(line)
                while server.post("m/predict", json=QUESTION)["version"] == version:
                    if upload.done():
                        sys.exit(f"The stream ended early: {upload.exception()}")
                    time.sleep(0.001)
                delays.append(time.perf_counter() - sent)
        finally:
            outbox.put(None)
    return delays


def main(rows: int = 5_000_000) -> None:
    header, *lines = as_csv(table(DISTINCT_ROWS), [*names(10), "y"]).splitlines(keepends=True)
    # The same lines over and over: formatting new ones would cost as much as the server's work.
    body = [header, *itertools.chain(*[pieces(b"".join(lines))] * (rows // DISTINCT_ROWS))]
    with tempfile.TemporaryDirectory() as data:
        began = time.perf_counter()
        with serving(data=Path(data)) as server:
            server.create("m")
            server.post("m/predict", json=QUESTION)
            print(f"From a first start to a prediction: {time.perf_counter() - began:.2f} s")
            report_idle(server, "at first")
            report_stream(server, body, rows, "to a fresh server")
            report_idle(server, "after that")
            server.warm_up()
            report_idle(server, "after single rows too, which load Numba")
            before = server.post("m/predict", json=QUESTION)
        began = time.perf_counter()
        with serving(data=Path(data)) as server:
            after = server.post("m/predict", json=QUESTION)
            print(
                f"From a start after kill -9 to a prediction: {time.perf_counter() - began:.2f} s"
            )
            if after != before:
                sys.exit(f"The restart changed the model: it said {before}, and now says {after}.")
            server.warm_up()
            report_idle(server, "after single rows alone")
            delays = 1e3 * np.array(delays_until_visible(server, header, lines[:100]))
            report_stream(server, body, rows, "with Numba loaded")
            report_idle(server, "after that")
    print(
        f"From a streamed row to a prediction: {median(delays):.0f} ms, worst {max(delays):.0f} ms"
    )


if __name__ == "__main__":
    main()
