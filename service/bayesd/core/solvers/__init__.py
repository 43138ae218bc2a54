"""Finding the mode of a concave log posterior, written once against a likelihood's derivatives."""

from bayesd.core.model import Solver
from bayesd.core.solvers.descent import gradient_descent, stochastic_descent
from bayesd.core.solvers.newton import newton
from bayesd.core.solvers.problem import Found, Problem


def maximise(problem: Problem, solver: Solver) -> Found:
    """From scratch, and as closely as the arithmetic allows."""
    run = {"newton": newton, "gd": gradient_descent, "sgd": stochastic_descent}[solver]
    return run(problem.best_start())
