"""Bayesian linear regression: y = Φw + noise."""

from bayesd.core.linear.model import LinearModel

__all__ = ["LinearModel"]
