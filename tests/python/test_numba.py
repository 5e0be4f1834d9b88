"""Kernels as pytest runs them. Numba keeps them in its cache."""

import numpy as np
import pytest
from numba import cuda


@cuda.jit(cache=True)
def fill(values, shift):
    values[cuda.threadIdx.x + shift] = 1  # finding: out-of-bounds


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_fill(shift):
    values = cuda.to_device(np.zeros(32, np.int32))
    fill[1, 32](values, shift)
    assert values.copy_to_host()[2] == 1
