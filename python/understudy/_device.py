"""A device for kernels of your own, with its modules and jobs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _log, _options
from ._buffer import Buffer, Held, as_array
from ._future import Future
from ._owner import Owner
from ._runtime import FOLDER, Runtime
from ._steps import Copy, Launch, Shape, Step, Zero

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from ._native import Failure

_MOST_STREAMS = 32


class Kernel:
    """A kernel of a module, for `Launch`."""

    def __init__(self, module: Module, name: str) -> None:
        runtime = module._device._runtime
        self.name = name
        self._device, self._held = module._device, module._held
        self._handle = runtime.make(runtime.native.find, None, module._handle, name)

    @property
    def guarded(self) -> bool:
        """Whether it is, in jobs that are submitted from now on."""
        return self._device._runtime.native.guarding(self._handle)

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


class Module:
    """Loaded code. `module[name]` is one of its kernels."""

    def __init__(self, device: Device, handle: bytes) -> None:
        self._device, self._handle = device, handle
        self._held = Held(device._runtime.native.free_module, handle)
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def free(self) -> None:
        """With its kernels, once submitted jobs are done. Dropping them all does the same."""
        self._held.free()


class Device(Owner):
    """A supervised card, or the CPU in its place. Any thread may use it.

    backend: "cuda", "host" for kernels in C, or "auto" for the first that there is.
    ordinal: the card, among those that are visible.
    standbys: warm spare workers, from 0 to 4.
    guard: "always" or "after_fault" has kernels check each access, so that a fault costs no worker.
    guard_required: refuse a module or kernel that cannot be guarded.
    name: in the log and the metrics.
    """

    def __init__(
        self,
        *,
        backend: _options.Backend = "auto",
        ordinal: int = 0,
        standbys: int = 1,
        guard: _options.Guard = "off",
        guard_required: bool = False,
        name: str = "device",
    ) -> None:
        self._runtime = Runtime(
            _log.Receiver(),
            FOLDER / "understudy-worker",
            [],
            name=name,
            backend=backend,
            ordinal=ordinal,
            standbys=standbys,
            guard=guard,
            guard_required=guard_required,
        )
        self._streams: dict[int, bytes] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._runtime.close)

    def compile(
        self,
        source: str,
        *,
        name: str = "source",
        options: Iterable[str] = (),
        guard: _options.Guard | None = None,
    ) -> Module:
        """CUDA C++, or on `host` C that includes <understudy/host_kernel.h>."""
        if isinstance(options, str):
            raise TypeError("options is a list of words, not one string")
        native, mode = self._runtime.native, _options.choice("guard", guard, _options.GUARDS)
        text = source.removeprefix("\ufeff")
        return Module(
            self,
            self._runtime.make(
                native.compile, native.free_module, text, name, tuple(options), mode
            ),
        )

    def load(self, image: bytes, *, guard: _options.Guard | None = None) -> Module:
        """PTX, a cubin or a fatbin; on `host`, a shared object."""
        native, mode = self._runtime.native, _options.choice("guard", guard, _options.GUARDS)
        return Module(self, self._runtime.make(native.load, native.free_module, image, mode))

    def empty(
        self, shape: Shape, dtype: DTypeLike, *, memory: _options.MemoryKind = "device"
    ) -> Buffer:
        """A buffer with unspecified contents.

        memory: "device" is lost with its worker, and "host" is shared with this process. "durable"
            outlasts a fault but is suspect after it, and "sealed" is read-only to kernels.
        """
        return Buffer(
            self, tuple(shape) if isinstance(shape, Iterable) else (shape,), dtype, memory
        )

    def array(self, data: Any, *, memory: _options.MemoryKind = "device") -> Buffer:
        """A buffer with a copy of an array, of anything with DLPack, or of a list."""
        array = as_array(data)
        buffer = Buffer(self, array.shape, array.dtype.newbyteorder("="), memory)
        if memory == "host":
            buffer.__array__()[...] = array
        else:
            buffer.write(array)
        return buffer

    def _start(
        self,
        steps: tuple[Step, ...],
        stream: int,
        idempotent: bool,
        alone: bool,
        deadline: float | None,
    ) -> int:
        if odd := [step for step in steps if not isinstance(step, Step)]:
            raise TypeError(f"a step is a Launch, a Copy or a Zero, not {type(odd[0]).__name__}")
        native = self._runtime.native
        if stream not in self._streams:
            with self._lock:
                if _options.count("stream", stream, 0, _MOST_STREAMS - 1) not in self._streams:
                    self._streams[stream] = native.stream()
        encoded = tuple(step._encoded for step in steps)
        limit = _options.nanoseconds("deadline", deadline)
        return self._runtime.start(
            native.submit, self._streams[stream], encoded, idempotent, alone, False, limit
        )[0]

    def run(
        self,
        *steps: Launch | Copy | Zero,
        stream: int = 0,
        idempotent: bool = False,
        alone: bool = False,
        deadline: float | None = None,
    ) -> None:
        """Runs the steps as one job, and waits for it.

        stream: from 0 to 31. Jobs keep their order on one, and where they share a written buffer.
        idempotent: running it twice does no harm, so it runs again if its worker is lost under it.
        alone: no other job runs beside it, so a fault is known to be its own.
        deadline: the seconds that it may run, not counting its wait; 300 by default.
        """
        self._runtime.wait(self._start(steps, stream, idempotent, alone, deadline))

    def submit(
        self,
        *steps: Launch | Copy | Zero,
        stream: int = 0,
        idempotent: bool = False,
        alone: bool = False,
        deadline: float | None = None,
    ) -> Future[None]:
        """As `run`, but returns at once. The future can be awaited."""
        return self._runtime.watch(
            self._start(steps, stream, idempotent, alone, deadline), self._finish
        )

    def _finish(self, slot: int, failure: Failure | None) -> None:
        """A method of this class, so that an unfinished job keeps the device open."""
        self._runtime.finish(slot, failure)
