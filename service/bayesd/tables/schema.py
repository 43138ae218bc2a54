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

Role = Literal["y", "weight", "exposure", "trials"]

Check = Callable[[Rows], Iterable[tuple[str | None, Mask, str]]]
"""Finds rows that are bad though each cell is fine: the input at fault (None: the target),
the rows, and what to say. In a question the targets are NaN."""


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
    """The other columns of a table."""
    fields: dict[Role, Cells]
    """What may stand beside `x` in a JSON object."""
    checks: tuple[Check, ...] = ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.inputs, *self.outcomes.values())

    @cached_property
    def without_outcomes(self) -> "Schema":
        """For questions: only an exposure or a number of trials applies, and is 1 if absent."""
        sizes: dict[Role, Column] = {
            role: replace(column, optional=True)
            for role, column in self.outcomes.items()
            if role in ("exposure", "trials")
        }
        return replace(self, outcomes=sizes)

    def check_size(self, rows: int) -> None:
        most = limits.REQUEST_CELLS // (len(self.inputs) + 2)
        if rows > most:
            raise TooLarge(
                f"One request to this model holds at most {most} rows. Split it, or send a table "
                "with stream=true."
            )

    def convert(self, table: Table) -> Batch:
        values = np.empty((table.size, len(self.columns)))
        names: list[tuple[Any, ...]] = [()] * len(self.columns)
        for position, (column, cells) in enumerate(zip(self.columns, table.columns, strict=True)):
            values[:, position], names[position] = _read(column, cells, table)

        count = len(self.inputs)
        beside = dict(zip(self.outcomes, values[:, count:].T.copy(), strict=True))
        size = beside.get("exposure", beside.get("trials"))
        rows = Rows(
            Inputs(
                np.ascontiguousarray(values[:, :count]),
                {
                    at: names[at]
                    for at in range(count)
                    if isinstance(self.inputs[at].cells, LabelCells)
                },
                None if size is None else np.nan_to_num(size, nan=1.0),
            ),
            beside.get("y", np.full(table.size, np.nan)),
            beside.get("weight", np.ones(table.size)),
            tallies=dict(zip(self.outcomes, names[count:], strict=True)).get("y", ()),
        )
        for check in self.checks:
            for name, bad, detail in check(rows):
                for position in np.flatnonzero(bad).tolist():
                    table.refuse(position, detail, name or self.outcomes["y"].name)

        good = np.ones(table.size, dtype=np.bool_)
        good[list(table.faults)] = False
        faults = tuple(table.faults[position] for position in sorted(table.faults))
        return Batch(rows.select(good), faults, table.ignored)


def _read(column: Column, cells: Sequence[Any], table: Table) -> tuple[Vector, tuple[Any, ...]]:
    """A column's values or, where they are not numbers, their codes and what those stand for."""
    reader = column.cells
    if (
        isinstance(reader, NumberCells)
        and (numbers := reader.read_all(cells, table.text)) is not None
    ):
        return numbers, ()

    values = np.full(len(cells), np.nan)
    codes: dict[object, int] = {}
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
                value if isinstance(value, float) else codes.setdefault(value, len(codes))
            )
    return values, tuple(codes)
