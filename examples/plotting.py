"""What the examples that draw pictures share. They need the `dev` extra, for matplotlib."""

import argparse
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from matplotlib.axes import Axes

Json = dict[str, Any]


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", help="the file to write, such as plot.png")
    parser.add_argument("--url", default="http://localhost:8000")
    return parser.parse_args()


@contextmanager
def temporary_model(url: str, spec: Json) -> Iterator[Callable[[str, Json], Json]]:
    """Gives a function that posts to the model's routes. The model is deleted afterwards."""
    path = f"/v1/models/example-{uuid.uuid4().hex}"
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
        try:
            _checked(client.put(path, json=spec))
        except httpx.ConnectError:
            sys.exit(f"No server answers at {url}. Start one with: make serve")
        try:
            yield lambda route, body: _checked(client.post(f"{path}/{route}", json=body))
        finally:
            client.delete(path)


def band(axes: Axes, x: Any, predictions: list[Json], interval: str, label: str) -> None:
    lower, upper = ([each[interval][side] for each in predictions] for side in ("lower", "upper"))
    axes.fill_between(x, lower, upper, color="tab:blue", alpha=0.2, lw=0, label=label)
    axes.plot(x, [each["mean"] for each in predictions], color="tab:blue", label="mean")


def _checked(response: httpx.Response) -> Json:
    if response.is_error:
        sys.exit(response.json()["detail"])
    return response.json()
