"""A spec for a table, proposed from its columns."""

from bayesd.cli.proposing.proposal import Wishes, propose

__all__ = ["Wishes", "propose"]
