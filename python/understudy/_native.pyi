"""The C extension. A handle is opaque bytes, and durations are in nanoseconds.

A request takes a slot that has no other in flight. If it raises, nothing was requested.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

SLOTS: int
MOST_IN_BATCH: int

# The status's name, the detail, the driver's name for it, the outcome, the blame, a guard's facts.
Failure: TypeAlias = tuple[str, str, str, int, int, tuple[Any, ...] | None]

def serve(load: Callable[[], bool], /) -> None:
    """Calls `load`, and becomes a device's spawner. Returns only if `load` returns False."""

def create_file(size: int, /) -> int:
    """Returns the descriptor of a sparse file in memory."""

def copy(to: Any, source: Any, /) -> None:
    """Between contiguous buffers of one size."""

def discard(fd: int, offset: int, size: int, /) -> None:
    """Gives the pages of this range of a file back to the system."""

class Memory:
    def __new__(cls, fd: int, offset: int, size: int, mode: Literal["r", "w", "c"], /) -> Memory:
        """Maps a file to read it, to write it, or to write a private copy."""
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def may_be_written(self) -> bool:
        """False if a private copy is known to show only the file."""
    def detach_if_viewed(self, used: int, /) -> bool:
        """If it has views, puts a copy of its first bytes in the file's place."""

class Runtime:
    def __new__(
        cls,
        log_socket: int,
        name: str,
        backend: int,
        ordinal: int,
        standbys: int,
        spin: int,
        guard: int,
        guard_required: bool,
        worker_path: bytes,
        worker_arguments: tuple[bytes, ...],
        /,
    ) -> Runtime: ...
    def close(self) -> None:
        """Ends every request and every worker."""
    def wait(self, slot: int, /) -> Failure | None: ...
    def watch(self, slot: int, /) -> None:
        """Has `take_ended` give the slot once it has ended. `fileno` is readable meanwhile."""
    def take_ended(self) -> bytes: ...
    def fileno(self) -> int: ...
    def is_busy(self) -> bool: ...
    def query(self) -> tuple[Any, ...]: ...
    def metrics(self) -> str: ...
    def revive(self) -> None: ...
    def stream(self) -> bytes: ...
    def load(self, slot: int, image: bytes, guard: int, /) -> bytes: ...
    def compile(
        self, slot: int, text: str, name: str, options: tuple[str, ...], guard: int, /
    ) -> bytes: ...
    def free_module(self, module: bytes, /) -> None: ...
    def find(self, slot: int, module: bytes, name: str, /) -> bytes: ...
    def guarding(self, kernel: bytes, /) -> bool: ...
    def allocate(self, slot: int, memory: int, size: int, /) -> bytes: ...
    def map(self, buffer: bytes, size: int, /) -> Memory: ...
    def restore(self, buffer: bytes, /) -> None: ...
    def free_buffer(self, buffer: bytes, /) -> None: ...
    def submit(
        self,
        slot: int,
        stream: bytes,
        steps: tuple[Any, ...],
        idempotent: bool,
        alone: bool,
        warm_up: bool,
        deadline: int,
        /,
    ) -> None: ...
    def cancel(self, slot: int, even_if_running: bool, /) -> bool: ...
    def aim(self, stream: bytes, call: bytes, batch: bytes, sealed: bytes = ..., /) -> None:
        """Says what the next three submit their jobs to."""
    def call(self, slot: int, idempotent: bool, deadline: int, /) -> None: ...
    def batcher(self, name: str, max_size: int, max_wait: int, /) -> bytes: ...
    def call_in_batch(self, slot: int, batcher: bytes, deadline: int, /) -> None: ...
