"""The two calls that the fork server and a worker make to the CUDA driver."""

from __future__ import annotations

import ctypes
import os
import warnings
from collections.abc import Callable

_NOT_INITIALIZED = 3
_SIGNATURE_OF = 2000  # CUDA 2.0: later releases have another function by that name


def find_synchronize() -> Callable[[], int]:
    """It waits for every stream of the context, and returns the error of any kernel."""
    address = ctypes.c_void_p()
    find = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
    find(b"cuCtxSynchronize", ctypes.byref(address), _SIGNATURE_OF, ctypes.c_uint64(0), None)
    if not address.value:
        raise OSError("the CUDA driver has no cuCtxSynchronize")
    return ctypes.CFUNCTYPE(ctypes.c_int)(address.value)


def is_lost_to_forks() -> bool:
    """Whether this process has started the driver. Only a fork can ask without starting it."""
    try:
        start = ctypes.CDLL("libcuda.so.1").cuInit
    except (OSError, AttributeError):
        return False
    with warnings.catch_warnings(action="ignore"):  # that there are threads
        child = os.fork()
    if not child:
        result = 0
        try:
            result = start(0)
        finally:
            os._exit(result == _NOT_INITIALIZED)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
