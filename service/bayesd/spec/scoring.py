"""What a spec tells the scorer."""

import math

from bayesd.core.scoring.scorer import Scorer
from bayesd.spec.durations import seconds
from bayesd.spec.kinds import Spec
from bayesd.spec.linear import LinearTarget
from bayesd.tables.cells import NumberCells
from bayesd.tables.outcomes import BinaryCells


def scorer_of(spec: Spec) -> Scorer:
    names, outcomes = tuple(each.name for each in spec.inputs), spec.row_schema().fields["y"]
    half_life = math.inf if spec.forget is None else spec.forget.half_life
    is_binary = isinstance(outcomes, BinaryCells)
    return Scorer(
        names,
        labels=(getattr(spec, "classes", None) or (0, 1)) if is_binary else None,
        calibrates=spec.calibrate,
        half_life=seconds(half_life) if isinstance(half_life, str) else half_life,
        clock=names.index(spec.forget.time) if spec.forget and spec.forget.time else None,
        could_take_log=isinstance(spec.target, LinearTarget) and outcomes == NumberCells(),
    )
