"""What the examples that draw pictures share. They need the `dev` extra, for matplotlib."""

import argparse
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes

from bayesd.client import BayesdError, Client
from bayesd.client.answers import Prediction


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", help="the file to write, such as plot.png")
    parser.add_argument("--url", default="http://localhost:8000")
    return parser.parse_args()


@contextmanager
def temporary_model(url: str, spec: dict[str, Any]) -> Iterator[tuple[Client, str]]:
    """Gives a client and the model's name. The model is deleted afterwards."""
    name = f"example-{uuid.uuid4().hex}"
    try:
        with Client(url, retries=0) as client:
            client.create(name, spec)
            try:
                yield client, name
            finally:
                client.delete(name)
    except BayesdError as error:
        sys.exit(error.detail)


def band(axes: Axes, x: Any, predictions: list[Prediction], interval: str, label: str) -> None:
    intervals = [getattr(each, interval) for each in predictions]
    lower, upper = [each.lower for each in intervals], [each.upper for each in intervals]
    axes.fill_between(x, lower, upper, color="tab:blue", alpha=0.2, lw=0, label=label)
    axes.plot(x, [each.mean for each in predictions], color="tab:blue", label="mean")
