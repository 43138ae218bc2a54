"""Typed rows, as every model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector

Levels = dict[int, tuple[str, ...]]
"""The level names of each category input, by its position."""


@dataclass(frozen=True)
class Inputs:
    """One column per input, with NaN where a value is missing.

    A category's column holds positions in its `levels`, which belong to this batch alone.
    """

    values: Matrix
    levels: Levels = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, block: slice) -> "Inputs":
        return Inputs(self.values[block], self.levels)

    def select(self, keep: Mask) -> "Inputs":
        """The kept rows, with only the levels that they use, in order of appearance."""
        values = self.values[keep]
        levels = {}
        for column, names in self.levels.items():
            codes = values[:, column]
            used = dict.fromkeys(codes[~np.isnan(codes)].astype(np.intp).tolist())
            levels[column] = tuple(names[code] for code in used)
            values[:, column] = recode(codes, names, positions(levels[column]))
        return Inputs(values, levels)

    @classmethod
    def concatenate(cls, parts: Sequence["Inputs"]) -> "Inputs":
        values = np.concatenate([part.values for part in parts])
        levels = {}
        for column in parts[0].levels:
            levels[column] = tuple(dict.fromkeys(n for p in parts for n in p.levels[column]))
            merged = positions(levels[column])
            values[:, column] = np.concatenate(
                [recode(part.values[:, column], part.levels[column], merged) for part in parts]
            )
        return cls(values, levels)


@dataclass(frozen=True)
class Rows:
    """Inputs with their outcomes. Weight k counts as k copies of the row."""

    inputs: Inputs
    target: Vector
    weight: Vector

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, block: slice) -> "Rows":
        return Rows(self.inputs[block], self.target[block], self.weight[block])

    @property
    def cells(self) -> int:
        return self.inputs.values.size + 2 * len(self)

    def select(self, keep: Mask) -> "Rows":
        if keep.all():
            return self
        return Rows(self.inputs.select(keep), self.target[keep], self.weight[keep])

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return cls(
            Inputs.concatenate([part.inputs for part in parts]),
            np.concatenate([part.target for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )


def positions(names: Sequence[str]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names)}


def recode(codes: Vector, names: Sequence[str], new_codes: Mapping[str, int]) -> Vector:
    """Codes into `names`, rewritten by `new_codes`. Other names give −1, and NaN stays NaN."""
    table = np.array([*(new_codes.get(name, -1) for name in names), np.nan])
    return table[np.where(np.isnan(codes), len(names), codes).astype(np.intp)]
