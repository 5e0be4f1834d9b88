"""Overflows a buffer inside two of NVTX's ranges, and after a third."""

import ctypes

from gpu import driver

nvtx, values = ctypes.CDLL("libnvToolsExt.so.1"), ctypes.c_uint64()
driver.cuMemAlloc_v2(ctypes.byref(values), 4)
nvtx.nvtxRangeStartA(b"epoch")
nvtx.nvtxRangePushA(b"load")
nvtx.nvtxRangePop()
nvtx.nvtxRangePushW("étape")
driver.cuMemsetD8_v2(values, 0, 5)
driver.cuMemFree_v2(values)
