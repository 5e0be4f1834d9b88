"""Loses one buffer, and keeps another in an object."""

import ctypes

from gpu import driver


class Buffer:
    def __init__(self):
        self.address = ctypes.c_uint64()


def lose():
    driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 100)  # finding: leak


lose()
kept = Buffer()
driver.cuMemAlloc_v2(ctypes.byref(kept.address), 200)  # finding: leak
