"""A spec for a table, proposed from its columns."""

from bayesd.cli.proposing.proposal import propose
from bayesd.cli.proposing.wishes import Wishes

__all__ = ["Wishes", "propose"]
