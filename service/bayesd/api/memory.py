"""Keeping freed memory while there is work, and giving it back to the system at rest.

Each step asks for something of glibc or of Linux, and does nothing where that is missing.
"""

import asyncio
import ctypes
import mmap
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_MALLOC_OPTIONS = {
    # A thread's own arena keeps tens of megabytes that no other can use, and no trim reaches.
    _ARENA_MAX: 1,
    # Fresh pages cost more than the copy that fills them, so a table's blocks use the last one's.
    _MMAP_THRESHOLD: 2**25,
    _TRIM_THRESHOLD: 2**27,
}

_LOOK_SECONDS = 1.0
# Both in seconds of processor time.
_MOST_WORK_AT_REST = 0.05
_WORK_BETWEEN_TRIMS = 0.1

_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) (\S+) (.*)\n((?:[A-Z].*\n)+)", re.MULTILINE)
_OWN_PAGES = re.compile(r"^(Anonymous|Swap): +[1-9]", re.MULTILINE)

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def configure() -> None:
    """Before there are threads, and before pyarrow is imported. The operator's settings stand."""
    if _libc is None or not hasattr(_libc, "malloc_trim"):
        return
    # pyarrow's own allocator would keep a second reserve.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if not any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        for option, value in _MALLOC_OPTIONS.items():
            _libc.mallopt(option, value)


async def trim_at_rest() -> None:
    """Once after each spell of work."""
    trimmed = 0.0
    while _libc is not None and hasattr(_libc, "malloc_trim"):
        before = time.process_time()
        await asyncio.sleep(_LOOK_SECONDS)
        now = time.process_time()
        if now - before < _MOST_WORK_AT_REST and now - trimmed > _WORK_BETWEEN_TRIMS:
            _libc.malloc_trim(ctypes.c_size_t(0))
            trimmed = time.process_time()


def release_library(name: str) -> None:
    """Lets go of the pages of a library that has done its work. Any that is used again returns."""
    if _libc is not None:
        with suppress(OSError):
            smaps = Path("/proc/self/smaps").read_text(errors="replace")
            for start, end in _unchanged_mappings(smaps, name):
                size = ctypes.c_size_t(end - start)
                _libc.madvise(ctypes.c_void_p(start), size, mmap.MADV_DONTNEED)


def _unchanged_mappings(smaps: str, name: str) -> Iterator[tuple[int, int]]:
    """Those that hold only what the file does. The loader has written to some read-only ones."""
    for start, end, access, source, counts in _MAPPING.findall(smaps):
        is_named = source.rpartition("/")[2].startswith(name)
        if is_named and "w" not in access and not _OWN_PAGES.search(counts):
            yield int(start, 16), int(end, 16)
