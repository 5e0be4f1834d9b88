"""What gpucheck adds to a Python that it checks. The interpreter imports this as it starts."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def compile_with_lines(compiler: Any) -> None:
    """Numba has no setting for line information."""
    plain = compiler.compile_cuda

    def compile_cuda(pyfunc: Any, *arguments: Any, **options: Any) -> Any:
        # It would warn of a function whose source it cannot find.
        if options.get("lineinfo") is False and not options.get("debug"):
            options["lineinfo"] = os.path.isfile(pyfunc.__code__.co_filename) and pyfunc.__name__ != "<lambda>"
        return plain(pyfunc, *arguments, **options)

    compiler.compile_cuda = compile_cuda


def link_with_lines(debuginfo: Any) -> None:
    """NVRTC's code, as for `float16`, links only with line information whose version is flagged as its own is."""
    plain = debuginfo.DIBuilder._set_module_flags

    def set_module_flags(self: Any) -> None:
        plain(self)
        version = ["Debug Info Version", self._const_int(self.DEBUG_INFO_VERSION)]
        error, warning = (self.module.add_metadata([self._const_int(behaviour), *version]) for behaviour in (1, 2))
        flags = self.module.get_named_metadata("llvm.module.flags").operands
        flags[:] = [flag for flag in flags if flag not in (error, warning)] + [error]

    debuginfo.DIBuilder._set_module_flags = set_module_flags


def cache_apart(codegen: Any) -> None:
    """Numba's cache must neither give us a kernel that has no PTX, nor give a GPU one of ours."""
    plain = codegen.JITCUDACodegen.magic_tuple
    codegen.JITCUDACodegen.magic_tuple = lambda self: (plain(self), "gpucheck")


class Patcher:
    """Changes modules as they are imported."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        patch = self.patches.pop(name, None)
        if patch is None:
            return None
        from importlib.util import find_spec

        spec = find_spec(name)
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                try:
                    patch(module)
                except AttributeError:
                    pass  # Another release is checked all the same, with the lines that it asks for.

            loader.exec_module = execute_and_patch
        return spec


def tell_what_is_held() -> None:
    """Shows the driver the bytes of every live object, before the interpreter frees them."""
    with open("/proc/self/maps", "rb") as maps:
        if b"/libcuda.so" not in maps.read():
            return
    import _thread
    import ctypes
    import gc
    import traceback
    import types

    try:
        tell = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).gpucheck_note_held
    except (OSError, AttributeError):
        return
    tell.argtypes, tell.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_bool
    if not tell(None, 0):
        return
    # These hold other objects and no addresses.
    plain = (str, float, dict, list, tuple, set, frozenset, type, types.FunctionType, types.CodeType, types.ModuleType)
    gc.collect()
    others = [frame for thread, frame in sys._current_frames().items() if thread != _thread.get_ident()]
    variables = [dict(frame.f_locals) for top in others for frame, _ in traceback.walk_stack(top)]
    found: list[Any] = [*gc.get_objects(), *variables]
    seen: set[int] = set()
    words = bytearray()
    while found:
        # Most of a large heap is small numbers and texts.
        found = [it for it in found if (it >> 32 if type(it) is int else type(it) not in (str, float))]
        found = list({id(it): it for it in found if id(it) not in seen}.values())
        seen.update(map(id, found))
        for item in found:
            kind = type(item)
            if issubclass(kind, int):
                words += int.__and__(item, 2**64 - 1).to_bytes(8, sys.byteorder)
            elif not issubclass(kind, plain):
                words += ctypes.string_at(id(item), kind.__basicsize__ // 8 * 8)
        found = gc.get_referents(*found)
    tell(bytes(words), len(words))


def run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


PATCHES = {"compiler": compile_with_lines, "debuginfo": link_with_lines, "codegen": cache_apart}
sys.meta_path.insert(0, Patcher({f"numba.cuda.{name}": patch for name, patch in PATCHES.items()}))
atexit.register(tell_what_is_held)
run_the_one_that_this_hides()
