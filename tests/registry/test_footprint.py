from types import SimpleNamespace

import numpy as np

from bayesd.registry.footprint import footprint


def test_a_model_that_caches_something_while_it_is_measured_is_still_measured():
    model = SimpleNamespace()

    class Asked(list):
        """Stands for a thread that answers a question at that very moment."""

        def __len__(self):
            model.cached = 1
            return 0

    model.asked, model.weights = Asked(), np.zeros(1000)
    assert 8000 < footprint(model) < 9000
