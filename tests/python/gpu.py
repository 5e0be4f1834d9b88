"""The driver's calls that the scripts share, with no package but the standard library."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuInit(0) == 0
context = ctypes.c_void_p()
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0


def launch(image, name, *arguments):
    """One block of 32 threads."""
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), image) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, name) == 0
    # As Triton asks whether the driver is newer than CUDA 13.0.
    assert driver.cuFuncSetAttribute(kernel, 17, 3) != 0
    pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, pointers, None) == 0
    driver.cuCtxSynchronize()
