"""The two calls that the fork server and a worker make to the CUDA driver."""

from __future__ import annotations

import ctypes
import os
import warnings
from collections.abc import Callable

_NOT_INITIALIZED = 3
_SIGNATURES_OF = 2000  # CUDA 2.0: later releases have other functions by these names


def _find(name: str, *parameters: type[ctypes.c_uint]) -> Callable[..., int]:
    address = ctypes.c_void_p()
    find = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
    find(name.encode(), ctypes.byref(address), _SIGNATURES_OF, ctypes.c_uint64(0), None)
    if not address.value:
        raise OSError(f"the CUDA driver has no {name}")
    return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(address.value)


def find_synchronize() -> Callable[[], int]:
    """It waits for every stream of the context, and returns the error of any kernel."""
    return _find("cuCtxSynchronize")


def is_lost_to_forks() -> bool:
    """Whether this process has started the driver. Only a fork can ask without starting it."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    with warnings.catch_warnings(action="ignore"):  # that there are threads
        child = os.fork()
    if not child:
        result = 0
        try:
            result = _find("cuInit", ctypes.c_uint)(0)
        finally:
            os._exit(result == _NOT_INITIALIZED)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
