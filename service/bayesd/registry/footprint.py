"""Roughly how much memory a model holds, without asking it."""

import sys
from collections.abc import Collection
from itertools import islice

import numpy as np

_SAMPLED = 8
_ARRAY_HEADER = 128
_ENTRY = 48


def footprint(root: object) -> int:
    """In bytes. What is shared with other models counts for each, so it errs on the high side."""
    seen: set[int] = set()

    def size(value: object) -> float:
        if id(value) in seen or isinstance(value, type) or callable(value):
            return 0
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            return _ARRAY_HEADER + value.nbytes
        if isinstance(value, str | bytes):
            return sys.getsizeof(value)
        if isinstance(value, Collection):
            # Mappings may be any length, so a few entries from across them stand for all.
            if hasattr(value, "items"):
                entries = list(islice(value.items(), _SAMPLED))
                sample = [size(k) + size(v) + _ENTRY for k, v in entries]
            else:
                step = max(len(value) // _SAMPLED, 1)
                sample = [size(each) + 8 for each in islice(value, 0, None, step)]
            return _ENTRY + len(value) * sum(sample) / max(len(sample), 1)
        # A copy, since a thread that answers a question may be adding a cached property.
        attributes = getattr(value, "__dict__", {}).copy()
        return sys.getsizeof(value) + sum(_ENTRY + size(each) for each in attributes.values())

    return int(size(root))
