"""Large triangular work is cut into pieces, and must give what LAPACK gives whole."""

import numpy as np
import pytest
from scipy.linalg import solve_triangular

from bayesd.core.factor import stack, triangle
from bayesd.core.solution import solve


@pytest.fixture
def root(monkeypatch):
    for module in ("factor", "solution"):
        monkeypatch.setattr(f"bayesd.core.{module}.LONGEST_WITH_GIL", 1)
    return triangle(np.random.default_rng(0).normal(size=(400, 201)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(201,), (201, 3)])
def test_solving_by_halves_is_solving(root, shape, transposed):
    right = np.random.default_rng(1).normal(size=shape)
    expected = solve_triangular(root, right, trans=int(transposed))
    np.testing.assert_allclose(solve(root, right, transposed=transposed), expected, atol=1e-13)


def test_stacking_rows_in_pieces_is_one_qr(root):
    rows = np.random.default_rng(1).normal(size=(50, 201))
    np.testing.assert_allclose(stack(root, rows), triangle(np.vstack([root, rows])), atol=1e-12)
