"""The exceptions, and which one each failure of the library is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Failure

_OUTCOMES = {1: "not_started", 2: "failed"}
_BLAMES = {0: None, 1: "guilty", 2: "innocent"}
_KINDS = {
    1: "bounds",
    2: "misaligned",
    3: "read_only",
    4: "trap",
    5: "assert",
    6: "jump",
    7: "warp",
    8: "stopped",
}


@dataclass(frozen=True)
class GuardReport:
    """What a guard has caught, as the first thread to offend saw it."""

    kind: str
    file: str
    line: int
    text: str
    block: tuple[int, int, int]
    thread: tuple[int, int, int]
    argument: int | None
    offset: int
    size: int
    limit: int


class Error(Exception):
    """A failure of a worker or a device, as opposed to an exception of your own code."""

    status = ""
    """The library's name for it, such as "UST_E_FAULT"."""
    driver_name = ""
    """Such as "CUDA_ERROR_ASSERT" or "SIGSEGV"."""
    outcome = "not_started"
    """Or "failed"; or "unknown", if any part of it may have run."""
    blame: str | None = None
    """For a fault or a lost worker: "guilty", "innocent" or "unknown"."""
    guard: GuardReport | None = None


class FaultError(Error):
    """It faulted, and would again."""


class DeviceAssertError(FaultError):
    """An assert failed in a kernel."""


class IllegalAddressError(FaultError):
    """A kernel used an address that is wild, misaligned or read-only."""


class CrashError(FaultError):
    """Code on the CPU crashed, as with a segfault, or called exit."""


class DeadlineError(Error, TimeoutError):
    """It ran past its deadline, and was stopped."""


class WorkerLostError(Error):
    """Its worker was killed, or was lost to another's fault, while it ran."""


class OutOfMemoryError(Error, MemoryError):
    """There is no room for a buffer or for sealed weights."""


class CompileError(Error):
    """A source does not compile. The text has the compiler's log."""


class FullError(Error):
    """Too many requests are unfinished."""


_BY_STATUS = {
    "UST_E_COMPILE": CompileError,
    "UST_E_DEADLINE": DeadlineError,
    "UST_E_DEVICE_MEMORY": OutOfMemoryError,
    "UST_E_FULL": FullError,
    "UST_E_NO_MEMORY": OutOfMemoryError,
    "UST_E_OVERLOADED": FullError,
    "UST_E_WORKER_LOST": WorkerLostError,
}
_BY_CAUSE = {
    "": WorkerLostError,  # it has ended each worker that it ran in, with no word from any
    "CUDA_ERROR_ASSERT": DeviceAssertError,
    "CUDA_ERROR_ILLEGAL_ADDRESS": IllegalAddressError,
    "CUDA_ERROR_INVALID_ADDRESS_SPACE": IllegalAddressError,
    "CUDA_ERROR_MISALIGNED_ADDRESS": IllegalAddressError,
    "assert": DeviceAssertError,
    "bounds": IllegalAddressError,
    "exit": CrashError,
    "misaligned": IllegalAddressError,
    "read_only": IllegalAddressError,
}


def of_refusal(status: str, why: str) -> Error:
    """For a request that was not accepted."""
    error = _BY_STATUS.get(status, Error)(why)
    error.status = status
    return error


def _report(facts: tuple[Any, ...]) -> GuardReport:
    kind, file, line, text, block, thread, argument, *extent = facts
    argument = argument if argument >= 0 else None
    return GuardReport(
        _KINDS.get(kind, "other"), file, line, text, block, thread, argument, *extent
    )


def _type_of(status: str, cause: str, blame: str | None) -> type[Error]:
    if status in ("UST_E_FAULT", "UST_E_DEADLINE") and blame == "innocent":
        return WorkerLostError
    if status == "UST_E_FAULT":
        return CrashError if cause.startswith("SIG") else _BY_CAUSE.get(cause, FaultError)
    return _BY_STATUS.get(status, Error)


def of_failure(failure: Failure, operation: str = "") -> Error:
    """For one that was. `operation` replaces the library's name for a supervised call."""
    status, detail, driver_name, outcome, blame, facts = failure
    if operation:
        cause = detail.partition(": ")[2] if detail.startswith("operation ") else detail
        detail = f"{operation}: {cause}"
    guard = _report(facts) if facts else None
    blamed = _BLAMES.get(blame, "unknown")
    error = _type_of(status, guard.kind if guard else driver_name, blamed)(detail)
    error.status, error.driver_name, error.guard = status, driver_name, guard
    error.outcome, error.blame = _OUTCOMES.get(outcome, "unknown"), blamed
    return error
