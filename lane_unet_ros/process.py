"""Settings of the whole process, which the node and the commands make and the library leaves alone."""

from __future__ import annotations

import ctypes
import os
import platform

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # glibc's malloc.h
_MMAP_THRESHOLD_BYTES, _TRIM_THRESHOLD_BYTES = 32 * 2**20, 128 * 2**20


def tune_for_frames() -> None:
    cv2.setNumThreads(0)  # its pool spins, and gains nothing on images this small
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # glibc returns each freed image to the kernel and faults it in again: milliseconds a frame.
    if not any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ):
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
    if "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(_M_ARENA_MAX, 1)  # with an arena for each thread, each keeps its own freed images


def release_free_memory() -> None:
    """Return to the kernel what loading a model left behind, which the trim threshold would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
