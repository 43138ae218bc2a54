"""A warning that tells `choose` more than it tells the client."""

from bayesd.core.model import Caveat


class Rough(Caveat):
    """The rows are too few to quote the posterior, but it already steers better than chance."""
