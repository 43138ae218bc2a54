"""Warnings that any model over features may give."""

from collections.abc import Iterator

import numpy as np

from bayesd.core.arrays import Mask
from bayesd.core.bases import Indicator
from bayesd.core.encoders import Numeric
from bayesd.core.features import Features
from bayesd.core.model import Caveat
from bayesd.core.moments import Moments
from bayesd.core.rows import Inputs
from bayesd.errors import listing, quote

TOO_FEW_CLASSES = Caveat("not_enough_rows", "Fewer than two classes have appeared so far.")


def about_inputs(features: Features, moments: Moments, inputs: Inputs) -> Iterator[Caveat]:
    """Where the rows asked about are unlike those learned."""
    if not features.knows_all(inputs):
        for name, rows in features.rows_with_new_levels(inputs):
            detail = f"This level of {quote(name)} has not been seen, so its effect is the prior's."
            yield Caveat("new_category", detail, rows)
    outside = moments.far_outside(inputs.values)
    if outside is None:
        return
    for position in np.flatnonzero(outside.any(axis=0)):
        encoder = features.encoders[position]
        if isinstance(encoder, Numeric) and encoder.bases not in ((), (Indicator(),)):
            seen = f"{moments.low[position]:.10g} to {moments.high[position]:.10g}"
            detail = (
                f"{quote(encoder.name)} is far outside the range seen, {seen}. The interval "
                "assumes that the pattern holds there."
            )
            yield Caveat("extrapolation", detail, outside[:, position])


def about_held_terms(features: Features, held: Mask) -> Iterator[Caveat]:
    if held.any():
        names = listing(features.names[term] for term in np.flatnonzero(held))
        detail = f"Held at zero until their inputs vary by more than rounding error: {names}."
        yield Caveat("constant_term", detail)


def about_convergence(converged: bool) -> tuple[Caveat, ...]:
    detail = "The solver stopped short of the optimum. Try newton, or a larger penalty."
    return () if converged else (Caveat("not_converged", detail),)
