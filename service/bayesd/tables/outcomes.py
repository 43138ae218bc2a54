"""What the cells beside a row's inputs may hold: classes, counts, weights and exposures."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayesd import limits
from bayesd.core.rows import Tally
from bayesd.errors import quote
from bayesd.tables.cells import BadCell, BooleanCells, Declared, NumberCells, label

WEIGHT_CELLS = NumberCells("not negative", "Weight k stands for k copies of the row.")
EXPOSURE_CELLS = NumberCells("positive", "Leave out rows that had no exposure.")
COUNT_CELLS = NumberCells("not negative", "It is a count.", whole=True)

_SIGNED = {"-1": 0.0, "+1": 1.0}


@dataclass(frozen=True)
class BinaryCells:
    """0 for the negative class and 1 for the positive."""

    classes: tuple[str, ...] | None = None

    def read(self, cell: Any, text: bool) -> float:
        if self.classes is not None:
            return float(self.classes.index(self._declared.spelling(label(cell))))
        try:
            # A class is a label, so quotes around it change nothing.
            name = label(cell)
            return _SIGNED[name] if name in _SIGNED else BooleanCells().read(name, text=True)
        except BadCell:
            raise BadCell(
                f"{quote(cell)} is not a class here. Send 0 or 1, -1 or 1, or false or true; or "
                "create the model with its two classes."
            ) from None

    @cached_property
    def _declared(self) -> Declared:
        return Declared(self.classes or (), "classes")


@dataclass(frozen=True)
class ClassCells:
    closed: tuple[str, ...] | None = None
    """The only classes allowed, if there is such a list."""
    counts: bool = False
    """Whether a cell may also be an object of counts by class."""

    def read(self, cell: Any, text: bool) -> Tally:
        if not (self.counts and isinstance(cell, dict)):
            return Tally((self._class(cell),))
        if not cell:
            raise BadCell("it has 0 classes. Send a count for at least one.")
        counts = tuple(COUNT_CELLS.read(count, text) for count in cell.values())
        return Tally(tuple(map(self._class, cell)), counts)

    def _class(self, cell: Any) -> str:
        name = label(cell)
        return name if self.closed is None else self._declared.spelling(name)

    @cached_property
    def _declared(self) -> Declared:
        return Declared(self.closed or (), "classes")


@dataclass(frozen=True)
class IdCells:
    """17 and "17" are one id."""

    def read(self, cell: Any, text: bool) -> str:
        with suppress(BadCell):
            if not isinstance(cell, bool):
                # Unlike a level's, its digits are not a number: "1.0" is not "1".
                name = label(cell)
                return cell.strip() if isinstance(cell, str) else name
        raise BadCell(
            f"{quote(cell)} cannot be an id. Send a whole number, or text of 1 to "
            f"{limits.LABEL_LENGTH} characters."
        )
