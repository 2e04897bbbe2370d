"""An open device: its slots, the waits for its requests, and the thread that resolves futures."""

from __future__ import annotations

import concurrent.futures
import itertools
import os
import select
import sys
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import _log, _native, _options
from ._errors import Error, of_failure, of_refusal
from ._future import Future

if TYPE_CHECKING:
    from ._native import Failure

T = TypeVar("T")

FOLDER = Path(_native.__file__).parent
_MOST_STANDBYS = 4
_CLOSING_TICK = 0.002

CLOSED = "UST_E_SHUTDOWN", "it is closed"
_FORKED = "UST_E_FOREIGN", "it belongs to the process that opened it, not to a fork"

_all: weakref.WeakSet[Runtime] = weakref.WeakSet()


def _disown_all() -> None:
    """A fork shares the slots' memory and the descriptors, so it must not even begin a request."""
    for runtime in _all:
        runtime._refusal = _FORKED


os.register_at_fork(after_in_child=_disown_all)


@dataclass(slots=True)
class _Watched:
    future: Future[Any]
    finish: Callable[[int, Failure | None], Any]
    is_withdrawn: bool = False


def _for_future(error: BaseException) -> BaseException:
    """An await cannot raise StopIteration, and in Python 3.11 would wait for ever."""
    if not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError("the call raised StopIteration")
    wrapped.__cause__ = error
    return wrapped


def _run_callbacks(settle: Callable[[Any], object], value: object) -> None:
    """A future lets SystemExit and the like through, which would end the thread that serves all."""
    try:
        settle(value)
    except BaseException:
        _log.logger.exception("a future's callback has raised")


class Runtime:
    def __init__(
        self,
        log: _log.Receiver,
        program: str | Path,
        arguments: list[str],
        *,
        name: str,
        backend: _options.Backend,
        ordinal: int,
        standbys: int,
        spin: int = 0,
        guard: _options.Guard = "off",
        guard_required: bool = False,
    ) -> None:
        """Takes over `log`, also on failure."""
        try:
            self.native = _native.Runtime(
                log.writer.fileno(),
                name,
                _options.choice("backend", backend, _options.BACKENDS),
                _options.count("ordinal", ordinal),
                _options.count("standbys", standbys, 0, _MOST_STANDBYS) or _options.NONE,
                spin,
                _options.choice("guard", guard, _options.GUARDS),
                bool(guard_required),
                os.fsencode(program),
                tuple(map(os.fsencode, arguments)),
            )
        except BaseException:
            log.close()
            raise
        self._log = log
        self._free: list[int] = []  # a heap: the lowest have the warmest memory
        self._unused = itertools.count()
        self._closers = itertools.count()
        self._refusal: tuple[str, str] | None = None
        self._has_closed = False
        self._lock = threading.RLock()  # for the next two
        self._watched: dict[int, _Watched] = {}
        self._resolver: threading.Thread | None = None
        _all.add(self)

    def take(self) -> int:
        if self._refusal:
            raise of_refusal(*self._refusal)
        try:
            return heappop(self._free)
        except IndexError:
            slot = next(self._unused)
        if slot >= _native.SLOTS:
            raise of_refusal("UST_E_FULL", f"{_native.SLOTS} requests are unfinished")
        return slot

    def give_back(self, slot: int) -> None:
        heappush(self._free, slot)

    def start(self, request: Callable[..., T], *args: object) -> tuple[int, T]:
        """Makes one of the extension's requests in a slot of its own."""
        slot = self.take()
        try:
            return slot, request(slot, *args)
        except Error:  # it is refused
            self.give_back(slot)
            raise
        except BaseException:  # a signal's handler may have raised, once the request was made
            self._abandon(slot)
            raise

    def _abandon(self, slot: int) -> None:
        self.watch(slot, self.finish).cancel(force=True)

    def finish(self, slot: int, failure: Failure | None) -> None:
        self.give_back(slot)
        if failure:
            raise of_failure(failure)

    def wait(self, slot: int) -> None:
        """For a request of `start`. Ctrl-C cancels it."""
        try:
            failure = self.native.wait(slot)
        except BaseException:
            self._abandon(slot)
            raise
        self.finish(slot, failure)

    def make(
        self, request: Callable[..., bytes], free: Callable[[bytes], None] | None, *args: object
    ) -> bytes:
        """Returns the handle of what the request makes, once it is made."""
        slot, handle = self.start(request, *args)
        try:
            self.wait(slot)
        except BaseException:
            if free and not self._refusal:
                free(handle)
            raise
        return handle

    def watch(
        self,
        slot: int,
        finish: Callable[[int, Failure | None], T],
        cancel: Callable[[int, bool], bool] | None = None,
    ) -> Future[T]:
        """When the request ends, `finish` gives the future's result, and gives the slot back."""
        watched, lock, cancel = self._watched, self._lock, cancel or self.native.cancel

        def withdraw(future: Future[T], force: bool) -> bool:
            if self._refusal is _FORKED:
                return False
            with lock:  # or the slot might be another's by now
                entry = watched.get(slot)
                if not (entry and entry.future is future and cancel(slot, force)):
                    return False
                entry.is_withdrawn = True
                return True

        future = Future(withdraw)
        with lock:
            watched[slot] = _Watched(future, finish)
            self.native.watch(slot)
            if not self._resolver:
                self._resolver = threading.Thread(
                    target=self._resolve_all, name="understudy-futures", daemon=True
                )
                self._resolver.start()
        return future

    def _resolve_all(self) -> None:
        news = select.poll()
        news.register(self.native, select.POLLIN)
        while True:
            with self._lock:
                if self._has_closed and not self._watched:
                    self._resolver = None
                    return
            news.poll()
            for slot in memoryview(self.native.take_ended()).cast("H"):
                self._resolve(slot)

    def _resolve(self, slot: int) -> None:
        with self._lock:
            watched = self._watched.pop(slot)
        future = watched.future
        settle: Callable[[Any], None]
        try:
            result, settle = watched.finish(slot, self.native.wait(slot)), future.set_result
        except BaseException as error:
            result, settle = _for_future(error.with_traceback(None)), future.set_exception
        if watched.is_withdrawn:  # its `cancel` may not have got so far yet
            _run_callbacks(concurrent.futures.Future.cancel, future)
        if future.set_running_or_notify_cancel():
            _run_callbacks(settle, result)

    def close(self, wait: bool = False) -> None:
        if self._refusal is _FORKED:
            return
        self._refusal = CLOSED
        try:
            while wait and self.native.is_busy():
                time.sleep(_CLOSING_TICK)
        finally:
            if not next(self._closers):
                self._end(wait)

    def _end(self, wait: bool) -> None:
        self.native.close()
        self._has_closed = True
        os.write(self.native.fileno(), (1).to_bytes(8, sys.byteorder))  # wakes the resolver
        self._log.close()
        resolver = self._resolver
        if resolver and resolver.is_alive() and resolver is not threading.current_thread():
            resolver.join(None if wait else 1)
