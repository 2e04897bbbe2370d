"""The steps of a job, and the arguments of a launch."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _options

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._device import Kernel

Shape: TypeAlias = int | tuple[int, ...]

LAUNCH, COPY, ZERO = range(3)
READ, WRITE, READ_WRITE = range(1, 4)

_MOST_BLOCKS = 2**32 - 1


class Range:
    """Bytes of a buffer."""

    _handle: bytes
    _offset: int
    nbytes: int


def _checked(buffer: object) -> Range:
    if not isinstance(buffer, Range):
        raise TypeError(f"expected a Buffer, not {type(buffer).__name__}")
    return buffer


class _Access:
    _access = READ_WRITE

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = _checked(buffer)

    def _encode(self) -> tuple[int, bytes, int, int]:
        return self._access, self._buffer._handle, self._buffer._offset, self._buffer.nbytes


class In(_Access):
    """A buffer that the kernel only reads. A bare buffer is both read and written."""

    _access = READ


class Out(_Access):
    """A buffer that the kernel writes all of, and does not read."""

    _access = WRITE


def _encode(value: Any) -> object:
    if isinstance(value, Range):
        return READ_WRITE, value._handle, value._offset, value.nbytes
    if isinstance(value, _Access):
        return value._encode()
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return value.tobytes()
    if isinstance(value, bool):
        return bytes([value])
    if isinstance(value, int):
        if not -(2**31) <= value < 2**32:
            raise OverflowError(f"{value} does not fit 32 bits; pass a numpy.int64")
        return value.to_bytes(4, sys.byteorder, signed=value < 0)
    if isinstance(value, float):
        return struct.pack("f", value)
    if value is None:
        return bytes(8)
    if isinstance(value, bytes | ctypes._SimpleCData | ctypes.Structure | ctypes.Array):
        return bytes(value)
    raise TypeError(
        f"a kernel takes buffers and scalars, not {type(value).__name__}; see Device.array"
    )


def _dimensions(name: str, shape: Shape) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{name} has {len(sizes)} dimensions, and must have 1, 2 or 3")
    return tuple(_options.count(name, size, 1, _MOST_BLOCKS) for size in (*sizes, 1, 1)[:3])


class Step:
    """It keeps what it names from being freed by the collector."""

    def __init__(self, encoded: tuple[int, tuple[Any, ...]], *named: object) -> None:
        self._encoded, self._named = encoded, named


class Launch(Step):
    """Runs a kernel.

    An int is passed in 32 bits, a float as a C float, and None as a null pointer. For other types,
    pass a NumPy scalar, a ctypes value or bytes. `further` declares the buffers that the kernel
    reaches through pointers in memory.
    """

    def __init__(
        self,
        kernel: Kernel,
        /,
        *args: object,
        grid: Shape = 1,
        block: Shape = 1,
        shared_bytes: int = 0,
        further: Iterable[Buffer | In | Out] = (),
    ) -> None:
        further = tuple(further)
        launch = (
            kernel._handle,
            _dimensions("grid", grid),
            _dimensions("block", block),
            _options.count("shared_bytes", shared_bytes),
            tuple(map(_encode, args)),
            tuple(map(_encode, further)),
        )
        super().__init__((LAUNCH, launch), kernel, args, further)


class Copy(Step):
    """Copies between two buffers of one size, in any kinds of memory."""

    def __init__(self, *, to: Buffer, source: Buffer) -> None:
        if _checked(to).nbytes != _checked(source).nbytes:
            raise ValueError(
                f"the source has {source.nbytes} bytes, and the destination {to.nbytes}"
            )
        copy = to.nbytes, to._handle, to._offset, source._handle, source._offset
        super().__init__((COPY, copy), to, source)


class Zero(Step):
    """Sets every byte of a buffer to zero."""

    def __init__(self, buffer: Buffer) -> None:
        super().__init__((ZERO, (_checked(buffer).nbytes, buffer._handle, buffer._offset)), buffer)
