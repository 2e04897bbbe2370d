"""A device's buffers, with a shape and a type as NumPy has them."""

from __future__ import annotations

import contextlib
import copy
import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _options
from ._errors import Error
from ._steps import Copy, Range

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._device import Device

_DLPACK_CPU = 1


class Held:
    """Frees a handle when it is told to, or when nothing refers to it."""

    def __init__(self, free: Callable[[bytes], None], handle: bytes) -> None:
        self.free = weakref.finalize(self, _free_if_open, free, handle)


def _free_if_open(free: Callable[[bytes], None], handle: bytes) -> None:
    with contextlib.suppress(Error):
        free(handle)


def as_array(data: Any) -> NDArray[Any]:
    """Anything that NumPy takes, or that has DLPack on any device."""
    import numpy

    if isinstance(data, Buffer):
        return data.read()
    if isinstance(data, numpy.ndarray) or not hasattr(data, "__dlpack__"):
        return numpy.asarray(memoryview(data) if isinstance(data, bytes) else data)
    if data.__dlpack_device__()[0] == _DLPACK_CPU:
        return numpy.from_dlpack(data)
    return numpy.from_dlpack(data, device="cpu")


class Buffer(Range):
    """Memory of a device, in C order. `Device.empty` and `Device.array` make one.

    A slice of its first axis is a range of the same memory. A host buffer is also an array:
    `numpy.asarray` and `from_dlpack` give views of it.
    """

    def __init__(
        self, device: Device, shape: tuple[int, ...], dtype: DTypeLike, memory: _options.MemoryKind
    ) -> None:
        import numpy

        self.dtype = numpy.dtype(dtype)
        if self.dtype.hasobject:
            raise TypeError("a buffer cannot hold Python objects")
        self.shape = tuple(_options.count("a dimension", size, 0, 2**62) for size in shape)
        self.memory = memory
        self.nbytes = _options.count(
            "the size", math.prod(self.shape) * self.dtype.itemsize, 0, 2**62
        )
        kind, native = _options.choice("memory", memory, _options.MEMORIES), device._runtime.native
        self._device, self._offset = device, 0
        self._handle = device._runtime.make(native.allocate, native.free_buffer, kind, self.nbytes)
        self._held = Held(native.free_buffer, self._handle)
        self._view: NDArray[Any] | None = None
        if memory == "host":
            mapped = numpy.frombuffer(
                memoryview(native.map(self._handle, self.nbytes)), numpy.uint8
            )
            self._view = numpy.ndarray(self.shape, self.dtype, mapped)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer with no dimensions has no length")
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Buffer:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("a buffer takes one slice, with no step")
        start, stop, _ = rows.indices(len(self))
        if start >= stop:  # to the library, a size of 0 means all the rest
            raise ValueError("the slice is empty")
        row = self.nbytes // len(self)
        part = copy.copy(self)
        part.shape, part.nbytes = (stop - start, *self.shape[1:]), (stop - start) * row
        part._offset += start * row
        part._view = None if self._view is None else self._view[rows]
        return part

    def read(self) -> NDArray[Any]:
        """A copy of its contents, after the jobs that have been submitted."""
        staging = Buffer(self._device, self.shape, self.dtype, "host")
        self._device.run(Copy(to=staging, source=self), idempotent=True)
        return staging.__array__()

    def write(self, data: Any) -> None:
        """As `array[...] = data`, after the jobs that have been submitted."""
        staging = Buffer(self._device, self.shape, self.dtype, "host")
        staging.__array__()[...] = as_array(data)
        self._device.run(Copy(to=self, source=staging), idempotent=True)

    def restore(self) -> None:
        """Has jobs accept it after a fault has left it suspect. Write it anew, or trust it."""
        self._device._runtime.native.restore(self._handle)

    def free(self) -> None:
        """Frees all of it, once submitted jobs are done with it. Dropping it does the same."""
        self._held.free()
        self._view = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy

        if self._view is not None:
            return numpy.array(self._view.view(), dtype, copy=copy)
        if copy is False:
            raise ValueError("only a host buffer can be seen without a copy")
        return numpy.asarray(self.read(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        if self._view is None and not options.get("copy"):
            raise BufferError("only a host buffer is in this process; use read(), or copy=True")
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __repr__(self) -> str:
        return f"<{self.memory} buffer of {self.dtype}, shape {self.shape}>"
