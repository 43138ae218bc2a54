"""Frozen specs, as clients write them, that build core models and the schemas of their rows."""

from bayesd.spec.kinds import Spec, parse_spec

__all__ = ["Spec", "parse_spec"]
