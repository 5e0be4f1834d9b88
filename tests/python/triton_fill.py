"""Triton's own launcher loads the cubin that its `ptxas` made."""

import ctypes
import sys

import triton
import triton.language as tl
from gpu import driver
from triton.backends.compiler import GPUTarget


@triton.jit
def fill(values):
    tl.store(values + tl.arange(0, 128), 1)  # finding: out-of-bounds


compiled = triton.compile(triton.compiler.ASTSource(fill, {"values": "*i32"}), target=GPUTarget("cuda", 80, 32))
values = ctypes.c_uint64()
driver.cuMemAlloc_v2(ctypes.byref(values), 4 * int(sys.argv[1]))
compiled[(1, 1, 1)](values.value, stream=0)
driver.cuCtxSynchronize()
driver.cuMemFree_v2(values)
