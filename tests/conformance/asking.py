"""Feeding a case's model, and comparing what two of them answer."""

import numpy as np
import pytest

from bayesd.core.model import FunctionSummary, GroupSummary, WeightSummary
from tests.support.models import inputs_of, rows_of, take

ROWS = 40


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def generate(case, seed=0, count=ROWS):
    return case.generate(np.random.default_rng(seed), count)


def probes(case):
    return inputs_of(case.spec, generate(case, seed=99, count=12))


def stream(case, columns, batches, model=None):
    spec = case.spec
    model = model or spec.build()
    for batch in batches:
        model = model.learn(rows_of(spec, take(columns, batch)))
    return model


def answers(case, model):
    """What a client can see, with terms sorted because levels stand as they first appeared."""
    summary, prediction = model.summarise(covariance=True), model.predict(probes(case))
    by_class = np.argsort(prediction.classes) if prediction.classes else slice(None)
    return {
        **PARAMETERS[type(summary)](summary),
        "log evidence": summary.log_evidence,
        "predicted mean": prediction.mean[..., by_class],
        "model variance": prediction.model_variance[..., by_class],
        "noise variance": prediction.noise_variance[..., by_class],
    }


def of_weights(summary):
    order = np.argsort(summary.terms)
    return {"mean": summary.mean[order], "covariance": summary.covariance[np.ix_(order, order)]}


def of_groups(summary):
    def listed(value):
        return [value[name] for name in sorted(value)] if summary.classes else value

    groups = sorted(summary.groups, key=lambda group: repr(group.x))
    return {
        "mean": [listed(group.mean) for group in groups],
        "variance": [listed(group.variance) for group in groups],
    }


PARAMETERS = {
    WeightSummary: of_weights,
    GroupSummary: of_groups,
    FunctionSummary: lambda summary: {"mean": summary.mean},
}


def assert_agree(case, model, other, tolerance, other_case=None):
    expected = answers(other_case or case, other)
    for name, found in answers(case, model).items():
        assert np.isfinite(found).all(), name
        margin = tolerance * np.abs(expected[name]).max()
        np.testing.assert_allclose(found, expected[name], rtol=0, atol=margin, err_msg=name)
