"""Keeping freed memory for the next step, where training's arrays are large."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_LARGE = 2**25  # bytes; glibc hands every larger block straight back to the kernel
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # mallopt's names for them


@contextmanager
def reusing_memory(array_bytes: int) -> Iterator[None]:
    """Otherwise each step faults all its arrays in anew, which at 400,000 items takes as long as the arithmetic."""
    if array_bytes < _LARGE or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_MAX, 65536)
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGE)
        libc.malloc_trim(0)
