"""What a supervised object and a device have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from ._runtime import Runtime

_BACKENDS = {1: "host", 2: "cuda"}
_HEALTHS = {1: "ready", 3: "failed", 4: "closed"}


@dataclass(frozen=True)
class Info:
    """A device at one moment. Times are on the clock of `time.monotonic`."""

    backend: str
    """"cuda" or "host"."""
    health: str
    """"ready", "recovering", "failed" or "closed"."""
    name: str
    generation: int
    """1 with the first worker, and one more with each failover."""
    memory: int
    memory_used: int
    """Bytes in buffers and sealed weights, without what a supervised object allocates itself."""
    pending: int
    standbys_ready: int
    worker_pid: int
    faults: int
    contained: int
    lost_at: float
    ready_at: float
    standby_pids: tuple[int, ...]


class Owner:
    _runtime: Runtime

    def info(self) -> Info:
        """The health, the generation, the workers and the counts of faults."""
        backend, health, *rest, lost_at, ready_at, pids = self._runtime.native.query()
        times = lost_at / 1e9, ready_at / 1e9
        fields: list[Any] = [_BACKENDS[backend], _HEALTHS.get(health, "recovering"), *rest, *times]
        fields.append(tuple(filter(None, pids)))
        return Info(*fields)

    def metrics(self) -> str:
        """In the text format of Prometheus."""
        return self._runtime.native.metrics()

    def revive(self) -> None:
        """Has it try again once its health is "failed"."""
        self._runtime.native.revive()

    def close(self, *, wait: bool = True) -> None:
        """Ends the workers, after the unfinished requests; without `wait` those fail."""
        self._runtime.close(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait=kind is None)

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} belongs to the process that made it")
