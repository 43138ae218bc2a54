"""How outcomes depend on latent values. Inference sees only the interface in `base`."""

from bayesd.core.likelihoods.base import Likelihood
from bayesd.core.likelihoods.bernoulli import Bernoulli
from bayesd.core.likelihoods.categorical import Categorical
from bayesd.core.likelihoods.poisson import Poisson

__all__ = ["Bernoulli", "Categorical", "Likelihood", "Poisson"]
