"""Runs your GPU code in a supervised worker, so that a fault fails one call and not the service.

`Supervised` does that for an ordinary class, and `Device` for kernels of your own.
"""

from ._buffer import Buffer
from ._device import Device, Kernel, Module
from ._errors import (
    CompileError,
    CrashError,
    DeadlineError,
    DeviceAssertError,
    Error,
    FaultError,
    FullError,
    GuardReport,
    IllegalAddressError,
    OutOfMemoryError,
    WorkerLostError,
)
from ._future import Future
from ._options import method
from ._owner import Info
from ._sealed import sealed
from ._steps import Copy, In, Launch, Out, Zero
from ._supervised import Method, Supervised

__all__ = [
    "Buffer",
    "CompileError",
    "Copy",
    "CrashError",
    "DeadlineError",
    "Device",
    "DeviceAssertError",
    "Error",
    "FaultError",
    "FullError",
    "Future",
    "GuardReport",
    "IllegalAddressError",
    "In",
    "Info",
    "Kernel",
    "Launch",
    "Method",
    "Module",
    "Out",
    "OutOfMemoryError",
    "Supervised",
    "WorkerLostError",
    "Zero",
    "method",
    "sealed",
]

for _name in __all__:  # as tracebacks, pickles and help() name them
    globals()[_name].__module__ = __name__
