"""Whole tables over HTTP: durable `observe` beside the rival's rows, and `predict` by Arrow."""

import io
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import orjson
import pyarrow as pa
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from benchmarks.harness import Server, names, observations, paired, serving, table

ARROW = "application/vnd.apache.arrow.stream"
ROWS = 250_000
ASKED = 50_000


def as_ndjson(numbers: np.ndarray, columns: list[str]) -> bytes:
    return b"\n".join(
        orjson.dumps(dict(zip(columns, row, strict=True))) for row in numbers.tolist()
    )


def as_csv(numbers: np.ndarray, columns: list[str]) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, numbers, "%.6f", ",", header=",".join(columns), comments="")
    return text.getvalue()


def as_arrow(numbers: np.ndarray, columns: list[str]) -> bytes:
    whole, sink = pa.table(dict(zip(columns, numbers.T.copy(), strict=True))), io.BytesIO()
    with pa.ipc.new_stream(sink, whole.schema) as writer:
        writer.write_table(whole, max_chunksize=8192)
    return sink.getvalue()


FORMATS = {
    "NDJSON": ("application/x-ndjson", as_ndjson),
    "CSV": ("text/csv", as_csv),
    "Arrow": (ARROW, as_arrow),
}


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def pieces(body: bytes) -> list[bytes]:
    """httpx copies what is left of a body after each write, which is slow for a large one."""
    return [body[at : at + 2**20] for at in range(0, len(body), 2**20)]


def upload(server: Server, model: str, media_type: str, body: bytes, query: str = "") -> float:
    server.create(model)
    request = {"content": pieces(body), "headers": {"Content-Type": media_type}}
    return seconds(server.post, f"{model}/observe{query}", **request)


def observing(ours: Server, rival: Server, rounds: int) -> None:
    numbers, singles = table(ROWS), [("m/observe", row) for row in observations(2000)]
    bodies = {name: write(numbers, [*names(10), "y"]) for name, (_, write) in FORMATS.items()}
    rates: dict[str, list[float]] = {name: [] for name in (*FORMATS, "rival")}
    for turn in range(rounds):
        rates["rival"].append(rival.load(singles, 32, 2).rate)
        for name, (media_type, _) in FORMATS.items():
            rates[name].append(ROWS / upload(ours, f"{name}-{turn}", media_type, bodies[name]))
    print(f"| {ROWS:,} rows to a new model | Rows a second | Times the rival's |\n|---|---|---|")
    for name in FORMATS:
        print(f"| {name} | {median(rates[name]):,.0f} | {paired(rates[name], rates['rival'])} |")
    print(f"The rival, 32 connections: {median(rates['rival']):,.0f} rows a second\n")


def predicting(ours: Server, mover: Server, rounds: int) -> None:
    numbers = table(ASKED, 100)
    ours.create("wide", 100)
    headers = {"Content-Type": ARROW, "Accept": ARROW}
    taught = as_arrow(numbers[:5000], [*names(100), "y"])
    ours.post("wide/observe", content=taught, headers={"Content-Type": ARROW})
    body = pieces(as_arrow(numbers[:, :-1], names(100)))
    root, design = np.linalg.qr(numbers, mode="r"), np.ascontiguousarray(numbers).T
    request = {"content": body, "headers": headers}
    size = len(ours.send("POST", "wide/predict", **request).content)
    served, solved, moved = [], [], []
    for _ in range(4 * rounds):
        served.append(seconds(ours.send, "POST", "wide/predict", **request))
        solved.append(seconds(solve_triangular, root, design, trans=1, check_finite=False))
        moved.append(seconds(mover.send, "POST", f"wide/predict?{size}", **request))
    print(
        f"Predicting {ASKED:,} rows of 100 inputs by Arrow: {1e3 * median(served):.0f} ms; "
        f"the bare solve {1e3 * median(solved):.0f} ms; ratio {paired(served, solved)}\n"
        f"A bare app that only moves as many bytes: {1e3 * median(moved):.0f} ms; "
        f"ratio to the solve {paired(moved, solved)}\n"
    )


def at_ten_times() -> None:
    print("| One stream | Rows | Seconds | Peak memory |\n|---|---|---|---|")
    for name, (media_type, write) in FORMATS.items():
        for rows in (ROWS, 10 * ROWS):
            body = write(table(rows), [*names(10), "y"])
            with serving() as ours:
                ours.warm_up()
                took = upload(ours, "m", media_type, body, "?stream=true")
                print(f"| {name} | {rows:,} | {took:.2f} | {ours.megabytes(peak=True):.0f} MB |")


def main(rounds: int = 5) -> None:
    with threadpool_limits(1), serving() as ours, serving(app="benchmarks.rival:app") as rival:
        ours.warm_up()
        observing(ours, rival, rounds)
        with serving(app="benchmarks.mover:app") as mover:
            predicting(ours, mover, rounds)
    at_ten_times()


if __name__ == "__main__":
    main()
