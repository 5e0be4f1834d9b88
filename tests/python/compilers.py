"""Has NVIDIA's compilers make a cubin in the way that the first argument names, and keeps it in a file for later runs."""

import ctypes
import sys
from pathlib import Path

from cuda.core import Linker, LinkerOptions, Program, ProgramOptions
from gpu import driver, launch

STORE = "__device__ void store(int *to) {\n    *to = 1;\n}\n"
FILL = 'extern "C" __global__ void fill(int *values) {\n    store(values + threadIdx.x);\n}\n'
way, count = sys.argv[1], int(sys.argv[2])


def build(source, name, product, **options):
    return Program(source, "c++", ProgramOptions(name=name, arch="sm_80", **options)).compile(product)


def make():
    if way in ("whole", "plain", "lines"):
        # Each differs in its code, so that none is known from a run of another.
        spare = f'extern "C" __global__ void {way}() {{}}'
        return build(STORE + FILL + spare, "store.cu", "cubin", lineinfo=way == "lines")
    is_late = way == "ltoir"
    sources = {"store.cu": STORE, "fill.cu": "__device__ void store(int *);\n" + FILL}
    options = {"link_time_optimization": True} if is_late else {"relocatable_device_code": True}
    parts = [build(source, name, way, **options) for name, source in sources.items()]
    return Linker(*parts, options=LinkerOptions(arch="sm_80", link_time_optimization=is_late or None)).link("cubin")


cached = Path(f"{way}.cubin")
if not cached.exists():
    cached.write_bytes(make().code)
values = ctypes.c_uint64()
driver.cuMemAlloc_v2(ctypes.byref(values), 4 * count)
launch(cached.read_bytes(), b"fill", values)
driver.cuMemFree_v2(values)
