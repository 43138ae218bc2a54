"""A typed client for a bayesd server, sync and async. It imports no numerics and no server code."""

from bayesd.client.clients import AsyncClient, Client
from bayesd.client.errors import Refused, Unreachable
from bayesd.errors import BayesdError, Fault

__all__ = ["AsyncClient", "BayesdError", "Client", "Fault", "Refused", "Unreachable"]
