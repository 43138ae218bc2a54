"""What people and scripts read. Results go to stdout, and remarks to stderr."""

import functools
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Controls would drive the terminal, and direction marks would reorder the line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNBOUNDED = 10_000


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def console(*, stderr: bool = False) -> Console:
    """Off a terminal, nothing is wrapped or cut."""
    return _console(stderr, (sys.stderr if stderr else sys.stdout).isatty())


@functools.cache
def _console(stderr: bool, is_terminal: bool) -> Console:
    """Shared, so that a remark can stand above a progress bar."""
    width = None if is_terminal else _UNBOUNDED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "") -> None:
    console().print(Text(safe(text), style))


def remark(text: str, style: str = "", *, wrap: bool = True) -> None:
    """A command that is to be copied must not be wrapped."""
    console(stderr=True).print(Text(safe(text), style), soft_wrap=not wrap)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    body = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, name in enumerate(header):
        is_text = any(isinstance(row[at], str) for row in body)
        table.add_column(Text(safe(name)), justify="left" if is_text else "right", overflow="fold")
    for row in body:
        table.add_row(*(Text(safe(figure(cell))) for cell in row))
    console().print(table)


def figure(value: Any) -> str:
    """Four significant digits, or all those before the point."""
    if value is None:
        return "-"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int) or (math.isfinite(value) and 1000 <= abs(value) < 1e12):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
