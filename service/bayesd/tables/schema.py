"""The columns that a model reads, and the step from raw cells to typed rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayesd import limits
from bayesd.core.arrays import Mask, Vector
from bayesd.core.rows import Inputs, Rows
from bayesd.errors import Fault, TooLarge
from bayesd.tables.cells import BadCell, Cells, LabelCells, NumberCells

Role = Literal["y", "weight"]


@dataclass(frozen=True)
class Column:
    name: str
    cells: Cells
    optional: bool = False

    def is_needed(self, unused: Iterable[str]) -> bool:
        """Whether its absence is a fault. Even an optional column must not be lost to its case."""
        folded = self.name.casefold()
        return not self.optional or any(name.strip().casefold() == folded for name in unused)


@dataclass
class Table:
    """Raw cells, one sequence for each column of a schema, and what is wrong with them so far."""

    size: int
    first_row: int = 1
    lines: Sequence[int] | None = None
    text: bool = False
    columns: Sequence[Sequence[Any]] = ()
    ignored: tuple[str, ...] = ()
    """Columns that the schema does not name."""
    faults: dict[int, Fault] = field(default_factory=dict)
    """The first fault of each bad row, by its position."""

    def refuse(self, position: int, detail: str, column: str | None = None) -> None:
        line = None if self.lines is None else self.lines[position]
        self.faults.setdefault(position, Fault(detail, column, self.first_row + position, line))


@dataclass(frozen=True)
class Batch:
    """The good rows of a table, and one fault for each of the others, in order."""

    rows: Rows
    faults: tuple[Fault, ...]
    ignored: tuple[str, ...]


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Column, ...]
    outcomes: dict[Role, Column]
    overflows: Callable[[Inputs], Iterable[tuple[str, Mask]]]
    """Rows whose cells are fine, but give a term that is too large."""

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.inputs, *self.outcomes.values())

    @cached_property
    def without_outcomes(self) -> "Schema":
        return replace(self, outcomes={})

    def check_size(self, rows: int) -> None:
        most = limits.REQUEST_CELLS // (len(self.inputs) + 2)
        if rows > most:
            raise TooLarge(
                f"One request to this model holds at most {most} rows. Split it, or send a table "
                "with stream=true."
            )

    def convert(self, table: Table) -> Batch:
        values = np.empty((table.size, len(self.columns)))
        levels = {}
        for position, (column, cells) in enumerate(zip(self.columns, table.columns, strict=True)):
            values[:, position], names = _read(column, cells, table)
            if isinstance(column.cells, LabelCells):
                levels[position] = names

        count = len(self.inputs)
        inputs = Inputs(np.ascontiguousarray(values[:, :count]), levels)
        for name, rows in self.overflows(inputs):
            detail = f"it gives a term beyond ±{limits.LARGEST_NUMBER:g}. Use larger units."
            for position in np.flatnonzero(rows).tolist():
                table.refuse(position, detail, name)

        outcomes = dict(zip(self.outcomes, values[:, count:].T.copy(), strict=True))
        ones = np.ones(table.size)
        good = np.ones(table.size, dtype=np.bool_)
        good[list(table.faults)] = False
        return Batch(
            Rows(inputs, outcomes.get("y", ones), outcomes.get("weight", ones)).select(good),
            tuple(table.faults[position] for position in sorted(table.faults)),
            table.ignored,
        )


def _read(column: Column, cells: Sequence[Any], table: Table) -> tuple[Vector, tuple[str, ...]]:
    """A column's values, and its levels if it has any."""
    reader = column.cells
    if (
        isinstance(reader, NumberCells)
        and (numbers := reader.read_all(cells, table.text)) is not None
    ):
        return numbers, ()

    values = np.full(len(cells), np.nan)
    codes: dict[str, int] = {}
    bad = 0
    for position, raw in enumerate(cells):
        cell = raw.strip() if isinstance(raw, str) else raw
        if cell is None or cell == "":
            if not column.optional:
                table.refuse(position, "the value is missing. Send one.", column.name)
            continue
        try:
            value = reader.read(cell, table.text)
        except BadCell as error:
            bad += 1
            # Faults past the limit are counted but never shown, and wording one can be slow.
            detail = str(error) if bad <= limits.REPORTED_FAULTS else "the value is not valid."
            table.refuse(position, detail, column.name)
        else:
            values[position] = (
                codes.setdefault(value, len(codes)) if isinstance(value, str) else value
            )
    return values, tuple(codes)
