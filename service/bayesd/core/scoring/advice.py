"""What is off in the recent marks, and what to do about it. It speaks only beyond chance."""

import math
from collections.abc import Iterator

import numpy as np

from bayesd.core.arrays import Matrix, Vector
from bayesd.core.model import Caveat
from bayesd.core.scoring.marks import Mark, Marks
from bayesd.core.scoring.scorecard import Scorecard
from bayesd.core.scoring.scorer import Scorer
from bayesd.core.scoring.totals import share_below

_FEWEST_ROWS = 30
_STANDARD_ERRORS = 3.0
_WILD_TAIL = 1e-12


def given(scorer: Scorer, card: Scorecard, table: Matrix, surprises: Marks | None) -> list[Caveat]:
    found = list(_about_a_wild_row(surprises))
    if len(table) < _FEWEST_ROWS:
        detail = f"Rows scored: {len(table)}. Send at least {_FEWEST_ROWS} before you trust these."
        return [*found, Caveat("not_enough_rows", detail)]
    if card.baselines.classes:
        return [*found, *_about_confidence(scorer, table), *_about_class_rates(table)]
    return [
        *found,
        *_about_coverage(scorer, table),
        *_about_bias(scorer, table),
        *_about_baselines(scorer, table),
    ]


def _about_a_wild_row(surprises: Marks | None) -> Iterator[Caveat]:
    if surprises is None:
        return
    wild = surprises.table[surprises.table[:, Mark.TAIL] < _WILD_TAIL]
    # A prediction with no spread has no log score, and is surprised by anything.
    wild = wild[np.isfinite(wild[:, Mark.LOG_SCORE])]
    if 0 < len(wild) < len(surprises):
        row, version = int(wild[0, Mark.ROW]), int(wild[0, Mark.VERSION])
        yield Caveat(
            "wild_row",
            f"Row {row} was all but impossible to the model: see surprises. If it is a mistake, "
            f"roll back to version {version - 1}.",
        )


def _about_coverage(scorer: Scorer, table: Matrix) -> Iterator[Caveat]:
    covered = table[:, Mark.COVERED_90]
    said = f"90% intervals cover {covered.mean():.0%} of the last {len(table)} rows"
    margin = max(_STANDARD_ERRORS * math.sqrt(0.9 * 0.1 / len(table)), 0.04)
    if covered.mean() < 0.9 - margin:
        mends = [] if scorer.calibrates else ["set calibrate"]
        if scorer.could_take_log and (table[:, Mark.OUTCOME] > 0).all():
            mends.append("try a log target")
        yield Caveat("intervals_too_narrow", f"{said}: {', or '.join([*mends, _forget(scorer)])}.")
    # Whole numbers cannot cover exactly 90%, so judge them by the share of each that lies inside.
    inside = np.diff(share_below(table, np.array([0.05, 0.95]))).mean()
    if min(covered.mean(), inside) > 0.9 + margin:
        mend = "" if scorer.calibrates else "set calibrate, or "
        yield Caveat(
            "intervals_too_wide", f"{said}: {mend}look among the surprises for wrong rows."
        )


def _about_bias(scorer: Scorer, table: Matrix) -> Iterator[Caveat]:
    above = 1 - share_below(table, np.array([0.5])).mean()
    if abs(above - 0.5) > max(_STANDARD_ERRORS * 0.5 / math.sqrt(len(table)), 0.15):
        side = "above" if above > 0.5 else "below"
        yield Caveat(
            "biased",
            f"{max(above, 1 - above):.0%} of the last {len(table)} outcomes were {side} the "
            f"predicted median: {_forget(scorer)}, or add an input that explains the change.",
        )


def _about_baselines(scorer: Scorer, table: Matrix) -> Iterator[Caveat]:
    rivals = (
        (Mark.LAST_VALUE_ERROR, "Repeating the last value", "add that value as an input"),
        (Mark.BASELINE_ERROR, "The running mean", "use fewer terms"),
    )
    for mark, rival, mend in rivals:
        theirs, ours = _both_known(table[:, mark], table[:, Mark.ERROR])
        if _is_clearly_positive(0.9 * ours - theirs):
            yield Caveat(
                "baseline_is_better",
                f"{rival} errs by {theirs.mean():.3g}, and the model by {ours.mean():.3g}: "
                f"{mend}, or {_forget(scorer)}.",
            )
            return


def _about_confidence(scorer: Scorer, table: Matrix) -> Iterator[Caveat]:
    claimed, happened = table[:, Mark.CLAIMED], table[:, Mark.HAPPENED]
    error = math.sqrt(float((claimed * (1 - claimed)).sum())) / len(table)
    if abs(claimed.mean() - happened.mean()) > max(_STANDARD_ERRORS * error, 0.03):
        event = "The positive class" if scorer.labels else "The likeliest class"
        yield Caveat(
            "miscalibrated",
            f"{event} was given {claimed.mean():.0%} on average, and came up in "
            f"{happened.mean():.0%} of the last {len(table)} rows: {_forget(scorer)}.",
        )


def _about_class_rates(table: Matrix) -> Iterator[Caveat]:
    theirs, ours = _both_known(table[:, Mark.BASELINE_LOG_SCORE], table[:, Mark.LOG_SCORE])
    if _is_clearly_positive(theirs - ours - 0.01):
        yield Caveat(
            "baseline_is_better",
            f"The class rates alone have a log score of {theirs.mean():.3g}, and the model "
            f"{ours.mean():.3g}: use fewer terms, or forget faster if the stream drifts.",
        )


def _forget(scorer: Scorer) -> str:
    mend = "set forget" if math.isinf(scorer.half_life) else "shorten the half-life"
    return f"{mend} if the stream drifts"


def _both_known(one: Vector, other: Vector) -> tuple[Vector, Vector]:
    known = np.isfinite(one) & np.isfinite(other)
    return one[known], other[known]


def _is_clearly_positive(values: Vector) -> bool:
    if len(values) < _FEWEST_ROWS:
        return False
    return bool(values.mean() > _STANDARD_ERRORS * values.std() / math.sqrt(len(values)))
