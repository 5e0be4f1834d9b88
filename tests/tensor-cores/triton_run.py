"""Compiles one of the Triton kernels for sm_90, launches its PTX through the driver, and checks the result.

usage: triton_run.py KERNEL [INSTRUCTION]

With an instruction, every line of the PTX that starts with it is left out.
"""

import ctypes
import re
import sys

import numpy as np
import triton
import triton_kernels
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget

Matrix = NDArray[np.floating]
TILE = 64
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if status := getattr(driver, name)(*arguments):
        sys.exit(f"{name} returned {status}")


def create(name: str, *arguments: object) -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    call(name, ctypes.byref(made), *arguments)
    return made


def run(name: str, without: str | None, inputs: list[Matrix], out: Matrix, sizes: list[int], grid: tuple[int, int]) -> None:
    function = getattr(triton_kernels, name)
    types = [f"*fp{matrix.itemsize * 8}" for matrix in [*inputs, out]] + ["i32"] * len(sizes)
    constants = dict.fromkeys(function.arg_names[len(types) :], TILE)
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    source = triton.compiler.ASTSource(function, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": 4, "num_stages": 3})
    ptx, needs = compiled.asm["ptx"], compiled.metadata
    if without:
        ptx, count = re.subn(rf"(?m)^\s*(@\S+ )?{re.escape(without)}.*$", "", ptx)
        assert count, f"{name} has no {without}"

    call("cuInit", 0)
    call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
    kernel = create("cuModuleGetFunction", create("cuModuleLoadData", ptx.encode()), name.encode())
    call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, needs.shared)
    lengths = [matrix.nbytes for matrix in [*inputs, out]] + [max(1, needs.global_scratch_size * grid[0] * grid[1])]
    *buffers, scratch = (create("cuMemAlloc_v2", ctypes.c_size_t(length)) for length in lengths)
    for buffer, matrix in zip(buffers, inputs, strict=False):
        call("cuMemcpyHtoD_v2", buffer, matrix.ctypes, ctypes.c_size_t(matrix.nbytes))
    # Triton adds two parameters: memory for tensor maps, and memory for its profiler.
    arguments = [*buffers, *map(ctypes.c_int, sizes), scratch, ctypes.c_void_p()]
    addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    call("cuLaunchKernel", kernel, *grid, 1, 128, 1, 1, needs.shared, None, addresses, None)
    call("cuMemcpyDtoH_v2", out.ctypes, buffers[-1], ctypes.c_size_t(out.nbytes))
    for buffer in [*buffers, scratch]:
        call("cuMemFree_v2", buffer)


def main(name: str, without: str | None = None) -> None:
    random = np.random.default_rng(1)

    def matrix(rows: int, columns: int) -> Matrix:
        return random.integers(-2, 3, (rows, columns)).astype(np.float16)

    if name == "attention":
        length = 5 * TILE
        inputs, sizes, grid = [matrix(length, TILE) for _ in range(3)], [length], (length // TILE, 1)
        weights = np.exp(inputs[0].astype(float) @ inputs[1].T / 8)
        wanted, tolerance = weights @ inputs[2] / weights.sum(1, keepdims=True), 2e-3
    else:
        m, n, k = 176, 112, 6 * TILE
        inputs, sizes, grid = [matrix(m, k), matrix(k, n)], [m, n, k], (triton.cdiv(m, TILE), triton.cdiv(n, TILE))
        wanted, tolerance = inputs[0].astype(float) @ inputs[1], 0
    out = np.empty(wanted.shape, np.float32)
    run(name, without, inputs, out, sizes, grid)
    np.testing.assert_allclose(out, wanted, rtol=0, atol=tolerance)
    print(f"all {out.size} elements are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
