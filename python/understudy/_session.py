"""The program's side of a supervised object's calls."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _remote_error, _start
from ._channel import Channel, reply_box, request_box
from ._definition import MAIN, SET_UP_SLOT, Definition
from ._errors import of_failure, of_refusal
from ._future import Future
from ._options import MethodOptions
from ._pickling import PLAIN, Pickler, plain
from ._runtime import CLOSED

if TYPE_CHECKING:
    from ._native import Failure


@dataclass(frozen=True, slots=True)
class Route:
    """How a method is called."""

    name: str
    idempotent: bool
    deadline: int
    batcher: bytes | None


class Session:
    """Whatever can still make or await a call holds it, and the workers end when it goes."""

    def __init__(self, definition: Definition, name: str, deadline: int, **options: Any) -> None:
        self._name, self._deadline = name, deadline
        self._by_name = MAIN if definition.plan.script else frozenset()
        channel = Channel.create()
        self.runtime = _start.open_runtime(channel, definition, name=name, **options)
        self._channel: Channel | None = channel  # each call holds it too, so it outlasts a close
        weakref.finalize(self, self.runtime.close)
        try:
            _start.submit_set_up(self.runtime, channel, definition.layout, deadline)
            failure = self.runtime.native.wait(SET_UP_SLOT)
            methods = self._result(channel, "__init__", SET_UP_SLOT, failure)
            self.methods = {
                name: (self._route(name, how), text) for name, (how, text) in methods.items()
            }
        except BaseException:
            self.close(wait=False)
            raise

    def _route(self, name: str, options: MethodOptions) -> Route:
        batcher = None
        if options.batch:
            batcher = self.runtime.native.batcher(
                f"{self._name}.{name}", options.batch, options.max_wait
            )
        return Route(name, options.idempotent, options.deadline or self._deadline, batcher)

    def close(self, wait: bool) -> None:
        try:
            self.runtime.close(wait)
        finally:
            self._channel = None

    def _result(self, channel: Channel, name: str, slot: int, failure: Failure | None) -> Any:
        box = reply_box(slot)
        if not failure:
            returned, value = channel.read(box, "copied")
            if returned:
                return value
            raise _remote_error.unpack(value)
        # A kernel's fault often shows as an exception first, whose traceback says where.
        has_reply = failure[0] in ("UST_E_FAULT", "UST_E_OPERATION") and channel.has_message(box)
        cause = None
        if has_reply and not (reply := channel.read(box, "copied"))[0]:
            if failure[0] == "UST_E_OPERATION":
                raise _remote_error.unpack(reply[1])
            cause = _remote_error.traceback_of(reply[1])
        raise of_failure(failure, f"{self._name}.{name}") from cause

    def _finish(self, channel: Channel, name: str, slot: int, failure: Failure | None) -> Any:
        try:
            return self._result(channel, name, slot, failure)
        finally:
            channel.clear(slot, failure is not None)
            self.runtime.give_back(slot)

    def _begin(
        self, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Channel, int]:
        request = route.name, args, kwargs
        if route.batcher and (kwargs or not args):
            raise TypeError(
                f"{route.name} is batched, so it takes only positional arguments, at least one"
            )
        if not kwargs and PLAIN.issuperset(map(type, args)):
            message = plain(request)
        else:
            message = Pickler(self._by_name, keep_on_card=True).message(request)
        runtime, channel = self.runtime, self._channel
        if not channel:
            raise of_refusal(*CLOSED)
        slot = runtime.take()
        try:
            channel.write(request_box(slot), message)
            if route.batcher:
                runtime.native.call_in_batch(slot, route.batcher, route.deadline)
            else:
                runtime.native.call(slot, route.idempotent, route.deadline)
        except BaseException:
            self._abandon(channel, route, slot)
            raise
        return channel, slot

    def _watch(
        self,
        channel: Channel,
        route: Route,
        slot: int,
        finish: Callable[[int, Failure | None], Any],
    ) -> Future[Any]:
        def leave_batch(slot: int, _force: bool) -> bool:
            channel.mark_unwanted(slot)
            return True

        return self.runtime.watch(slot, finish, leave_batch if route.batcher else None)

    def _abandon(self, channel: Channel, route: Route, slot: int) -> None:
        """The call may or may not have been made. Its slot is free once it has ended."""
        runtime = self.runtime

        def free(slot: int, _failure: Failure | None) -> None:
            channel.clear(slot, was_cut_short=True)
            runtime.give_back(slot)

        self._watch(channel, route, slot, free).cancel(force=True)

    def call(self, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        channel, slot = self._begin(route, args, kwargs)
        try:
            failure = self.runtime.native.wait(slot)
        except BaseException:
            self._abandon(channel, route, slot)
            raise
        return self._finish(channel, route.name, slot, failure)

    def submit(self, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Future[Any]:
        channel, slot = self._begin(route, args, kwargs)
        return self._watch(
            channel, route, slot, functools.partial(self._finish, channel, route.name)
        )
