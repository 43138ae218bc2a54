"""The columns that a model reads, and the step from raw cells to typed rows."""

import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayesd import limits
from bayesd.core.arrays import Indices, Mask, Vector
from bayesd.core.rows import Inputs, Rows
from bayesd.errors import Fault, TooLarge
from bayesd.tables.cells import BadCell, Cells, LabelCells, NumberCells
from bayesd.tables.outcomes import IdCells

Role = Literal["y", "weight", "exposure", "trials", "id"]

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


ID = Column("id", IdCells())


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
    table: Table
    positions: Indices
    """Where each of `rows` stands in the table."""
    ids: tuple[str, ...] = ()
    """One for each row, if they came with ids."""
    is_late: bool = False
    """Whether they are outcomes alone, whose inputs were remembered under their ids."""
    repeated: int = 0
    """How many were left out, since their ids have had their outcomes."""

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for _, fault in sorted(self.table.faults.items()))

    @property
    def ignored(self) -> tuple[str, ...]:
        return self.table.ignored

    def refuse(self, row: int, detail: str, column: str | None) -> None:
        self.table.refuse(int(self.positions[row]), detail, column)

    def sifted(self) -> "Batch":
        """Without the rows that have been refused."""
        faults = self.table.faults
        return self.select(~np.isin(self.positions, list(faults))) if faults else self

    def select(self, keep: Mask) -> "Batch":
        ids = tuple(itertools.compress(self.ids, keep.tolist()))
        return replace(self, rows=self.rows.select(keep), positions=self.positions[keep], ids=ids)


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Column, ...]
    outcomes: dict[Role, Column]
    """The other columns of a table."""
    fields: dict[Role, Cells]
    """What may stand beside `x` in a JSON object."""
    checks: tuple[Check, ...] = ()
    is_late: bool = False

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

    @cached_property
    def by_id(self) -> "Schema":
        """For outcomes whose inputs were remembered under an id, with any exposure or trials."""
        outcomes = self.outcomes | self.without_outcomes.outcomes
        outcomes["id"] = ID
        return replace(self, inputs=(), outcomes=outcomes, checks=(), is_late=True)

    def for_columns(self, names: Container[str]) -> "Schema":
        """A table with ids and none of the inputs holds late outcomes."""
        is_late = "y" in self.outcomes and ID.name in names
        if not is_late or any(column.name == ID.name for column in self.columns):
            return self
        return self if any(column.name in names for column in self.inputs) else self.by_id

    def check_size(self, rows: int) -> None:
        most = limits.REQUEST_CELLS // (len(self.inputs) + 2)
        if rows > most:
            raise TooLarge(
                f"One request to this model holds at most {most} rows, since the limit is "
                f"{limits.stated('REQUEST_CELLS')} cells. Split it, or send a table with "
                "stream=true."
            )

    def convert(self, table: Table) -> Batch:
        values = np.empty((table.size, len(self.columns)))
        names: list[tuple[Any, ...]] = [()] * len(self.columns)
        for position, (column, cells) in enumerate(zip(self.columns, table.columns, strict=True)):
            values[:, position], names[position] = _read(column, cells, table)

        count = len(self.inputs)
        beside = dict(zip(self.outcomes, values[:, count:].T.copy(), strict=True))
        size = beside.get("exposure", beside.get("trials"))
        # In a late outcome, a missing one is left for the remembered row to fill.
        if size is not None and not self.is_late:
            size = np.nan_to_num(size, nan=1.0)
        rows = Rows(
            Inputs(
                np.ascontiguousarray(values[:, :count]),
                {
                    at: names[at]
                    for at in range(count)
                    if isinstance(self.inputs[at].cells, LabelCells)
                },
                size,
            ),
            beside.get("y", np.full(table.size, np.nan)),
            beside.get("weight", np.ones(table.size)),
            tallies=dict(zip(self.outcomes, names[count:], strict=True)).get("y", ()),
        )
        ids: tuple[str, ...] = ()
        if "id" in beside:
            known = (*names[count + [*beside].index("id")], "")
            ids = tuple(known[code] for code in np.nan_to_num(beside["id"], nan=-1).astype(int))
        return self.checked(Batch(rows, table, np.arange(table.size), ids, self.is_late))

    def checked(self, batch: Batch) -> Batch:
        for check in self.checks:
            for name, bad, detail in check(batch.rows):
                for row in np.flatnonzero(bad).tolist():
                    batch.refuse(row, detail, name or self.outcomes["y"].name)
        return batch.sifted()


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
