"""Stream a CSV file into a running bayesd, and see how honest its intervals are.

Each block of rows is predicted before it is learned, so every score is on unseen rows.

    python examples/stream_csv.py trips.csv --target minutes --categories hour,weekday
"""

import argparse
import csv
import math
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import httpx

Json = dict[str, Any]

MISSING = {"", "na", "n/a", "nan", "null", "?"}
# Text with more values than this is likelier a name or an id than a category.
MOST_LEVELS = 100


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    try:
        # float() also takes "1_000".
        return math.isfinite(float(cell)) and "_" not in cell
    except ValueError:
        return False


def is_timestamp(cell: str) -> bool:
    try:
        datetime.fromisoformat(cell)
    except ValueError:
        return False
    return True


@dataclass
class Column:
    """What all the cells seen so far have in common."""

    numbers: bool = True
    timestamps: bool = True
    gaps: bool = False
    levels: set[str] = field(default_factory=set)

    def see(self, cell: str) -> None:
        if is_missing(cell):
            self.gaps = True
            return
        self.numbers = self.numbers and is_number(cell)
        self.timestamps = self.timestamps and is_timestamp(cell)
        if len(self.levels) <= MOST_LEVELS:
            self.levels.add(cell)

    def type(self) -> str | None:
        if not self.levels:
            return None
        if self.numbers:
            return "number"
        if self.timestamps:
            return "timestamp"
        return "category" if len(self.levels) <= MOST_LEVELS else None


@dataclass
class Score:
    rows: int = 0
    covered: int = 0
    absolute_error: float = 0.0
    squared_error: float = 0.0

    def add(self, prediction: Json, y: float) -> None:
        lower, upper = prediction["interval"]["lower"], prediction["interval"]["upper"]
        # A model that has seen too few rows says so with nulls.
        if None in (lower, upper, prediction["mean"]):
            return
        error = y - prediction["mean"]
        self.rows += 1
        self.covered += lower <= y <= upper
        self.absolute_error += abs(error)
        self.squared_error += error**2


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        lines = ([cell.strip() for cell in cells] for cells in reader if cells)
        header = next(lines, [])
        if len(set(header)) < len(header):
            sys.exit(f"{path} names a column twice. Rename one.")
        for cells in lines:
            if len(cells) != len(header):
                sys.exit(
                    f"{path}, line {reader.line_num}: the row has {len(cells)} cells, but the "
                    f"header has {len(header)}."
                )
            yield dict(zip(header, cells, strict=True))


def infer_inputs(path: Path, target: str, wanted: list[str], categories: list[str]) -> Json:
    """Reads the whole file, since a gap or a word may first appear in its last row."""
    columns: dict[str, Column] = {}
    for row in read_rows(path):
        columns = columns or {name: Column() for name in row}
        for name, cell in row.items():
            columns[name].see(cell)
    if not columns:
        sys.exit(f"{path} has no rows.")
    for name in (target, *wanted, *categories):
        if name not in columns:
            sys.exit(f'{path} has no column "{name}". It has: {", ".join(columns)}.')
    if columns[target].type() != "number":
        sys.exit(f'The target "{target}" must hold only numbers.')
    if target in (*wanted, *categories):
        sys.exit(f'"{target}" is the target, so it cannot be an input too.')

    inputs = {}
    # A column with no name is a row index, as pandas and R write it.
    names = wanted or [name for name in columns if name not in (target, "")]
    for name in dict.fromkeys([*names, *categories]):
        if kind := "category" if name in categories else columns[name].type():
            inputs[name] = {"type": kind, "optional": columns[name].gaps}
        else:
            print(f'Leaving out "{name}": it is empty, or text of over {MOST_LEVELS} values.')
    return inputs


def as_value(cell: str, kind: str) -> float | str | None:
    if is_missing(cell):
        return None
    return float(cell) if kind == "number" else cell


def answer(response: httpx.Response) -> Any:
    if not response.is_success:
        is_problem = response.headers.get("content-type") == "application/problem+json"
        detail = response.json()["detail"] if is_problem else response.reason_phrase
        sys.exit(f"The server answered {response.status_code}: {detail}")
    return response.json()


def stream(client: httpx.Client, model: str, inputs: Json, options: argparse.Namespace) -> None:
    rows = (row for row in read_rows(options.file) if not is_missing(row[options.target]))
    score, learned = Score(), 0
    # Blocks start at one row, because at first each row changes the model a lot.
    while block := list(islice(rows, min(options.block, 1 + learned // 20))):
        x = [{name: as_value(row[name], inputs[name]["type"]) for name in inputs} for row in block]
        y = [float(row[options.target]) for row in block]
        predicted = answer(client.post(f"{model}/predict", json={"x": x, "level": options.level}))
        for prediction, outcome in zip(predicted["predictions"], y, strict=True):
            score.add(prediction, outcome)
        learned = answer(client.post(f"{model}/observe", json={"x": x, "y": y}))["rows"]

    print(f"Learned {learned:,} rows, and scored {score.rows:,} of them before learning them.")
    if score.rows:
        print(f"{100 * options.level:g}% intervals covered {score.covered / score.rows:.1%}")
        print(f"Mean absolute error: {score.absolute_error / score.rows:.4g}")
        print(f"Root mean squared error: {math.sqrt(score.squared_error / score.rows):.4g}")


def comma_separated(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("file", type=Path, help="a CSV file with a header line")
    add("--target", required=True, help="the column to predict; rows that lack it are skipped")
    add("--url", default="http://127.0.0.1:8000", help="the server (default: %(default)s)")
    add("--inputs", type=comma_separated, default=[], help="a,b,c (default: all other columns)")
    add("--categories", type=comma_separated, default=[], help="inputs to read as categories")
    add("--level", type=float, default=0.9, help="of the intervals (default: %(default)s)")
    add("--block", type=int, default=20, help="most rows in a request (default: %(default)s)")
    add("--keep", metavar="NAME", help="keep the model under this new name (default: remove it)")
    options = parser.parse_args()
    if not 0 < options.level < 1:
        parser.error("--level must be between 0 and 1, like 0.9")
    if options.block < 1:
        parser.error("--block must be at least 1")
    return options


def run(options: argparse.Namespace) -> None:
    inputs = infer_inputs(options.file, options.target, options.inputs, options.categories)
    print("Inputs:", ", ".join(f"{name} ({each['type']})" for name, each in inputs.items()))
    name = options.keep or f"stream-csv-{uuid.uuid4().hex}"
    model = f"/v1/models/{name}"
    spec = {"kind": "linear", "target": options.target, "inputs": inputs}

    with httpx.Client(base_url=options.url, timeout=60) as client:
        created = client.put(model, json=spec)
        # Only 201 makes the model ours to teach and to remove; 200 is someone's with this spec.
        if created.status_code in (200, 409):
            sys.exit(f'A model named "{name}" exists already. Pass another name to --keep.')
        answer(created)
        try:
            stream(client, model, inputs, options)
        finally:
            if not options.keep:
                client.delete(model)


def main() -> None:
    options = parse_options()
    try:
        run(options)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        sys.exit(f"Cannot reach {options.url} ({error}). Run `bayesd serve`, or pass --url.")
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"Cannot read {options.file}: {error}")


if __name__ == "__main__":
    main()
