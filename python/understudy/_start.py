"""Starting a supervised object: its fork server, its weights, and its first set-up."""

from __future__ import annotations

import concurrent.futures
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _fork_server, _log, _options, _pickling, _remote_error
from ._channel import Channel, reply_box, request_box
from ._definition import PLAN_SLOT, RESERVED_SLOTS, SET_UP_SLOT, WEIGHTS_SLOT, Definition, Plan
from ._errors import Error
from ._runtime import FOLDER, Runtime
from ._sealed import Layout
from ._steps import COPY, LAUNCH, READ

_STAGING = 32 << 20
_LEAST_SET_UP_TIME = 300 * 10**9


def _open_once(channel: Channel, plan: Plan, options: dict[str, Any]) -> Runtime:
    channel.clear(PLAN_SLOT, was_cut_short=True)
    channel.write(request_box(PLAN_SLOT), _pickling.plain(plan))
    log = _log.Receiver(for_fork_server=True)
    command = _fork_server.command(channel.fd, log.writer.fileno())
    return Runtime(log, sys.executable, command, **options)


def _open(channel: Channel, plan: Plan, options: dict[str, Any]) -> Runtime:
    try:
        return _open_once(channel, plan, options)
    except Error:
        if not channel.has_message(reply_box(PLAN_SLOT)):
            raise
    if packed := channel.read(reply_box(PLAN_SLOT), "copied"):
        raise _remote_error.unpack(packed)
    _log.logger.warning(
        "importing the modules of %s starts CUDA, so each worker must import them itself, and "
        "standbys are slow to start; use the card only in __init__ and in methods",
        options["name"],
    )
    plan.loads_in_workers = True
    return _open_once(channel, plan, options)


def _interruptibly(open_runtime: Callable[[], Runtime]) -> Runtime:
    """The library's open lasts as long as the imports do, and hears no Ctrl-C."""
    opened = concurrent.futures.Future[Runtime]()

    def run() -> None:
        try:
            opened.set_result(open_runtime())
        except BaseException as error:
            opened.set_exception(error)

    def discard(late: concurrent.futures.Future[Runtime]) -> None:
        if not late.exception():
            late.result().close()

    try:
        threading.Thread(target=run, name="understudy-open", daemon=True).start()
        return opened.result()
    except BaseException:
        opened.add_done_callback(discard)
        raise


def open_runtime(channel: Channel, definition: Definition, **options: Any) -> Runtime:
    channel.write(request_box(SET_UP_SLOT), definition.message)
    runtime = _interruptibly(lambda: _open(channel, definition.plan, options))
    for _ in RESERVED_SLOTS:
        runtime.take()
    return runtime


def _seal(runtime: Runtime, stream: bytes, channel: Channel, layout: Layout) -> bytes | None:
    native, memories = runtime.native, _options.MEMORIES
    parts = [layout.device, layout.host]
    if native.query()[0] == _options.BACKENDS["cuda"] and parts.pop().size:
        layout.host.fill(memoryview(channel.body(request_box(WEIGHTS_SLOT), layout.host.size, "w")))
    if not (size := sum(part.size for part in parts)):
        return None
    sealed = runtime.make(native.allocate, None, memories["sealed"], size)
    room = min(size, _STAGING)
    staging = runtime.make(native.allocate, None, memories["host"], room)
    memory, base = memoryview(native.map(staging, room)), 0
    for part in parts:
        for start in range(0, part.size, room):
            length = min(room, part.size - start)
            part.fill(memory[:length], start)
            copy = COPY, (length, sealed, base + start, staging, 0)
            runtime.wait(runtime.start(native.submit, stream, (copy,), True, False, False, 0)[0])
        base += part.size
    native.free_buffer(staging)
    return sealed


def submit_set_up(runtime: Runtime, channel: Channel, layout: Layout, deadline: int) -> None:
    """It is a warm-up job, so every later worker runs it too before it counts as ready."""
    native = runtime.native
    stream = native.stream()
    image = (FOLDER / "operations.so").read_bytes()
    module = runtime.make(native.load, None, image, _options.GUARDS["off"])
    set_up, call, batch = (
        runtime.make(native.find, None, module, name) for name in ("set_up", "call", "batch")
    )
    sealed = _seal(runtime, stream, channel, layout)
    native.aim(stream, call, batch, *filter(None, [sealed]))
    weights = (READ, sealed, 0, 0) if sealed else bytes(8)
    step = LAUNCH, (set_up, (1, 1, 1), (1, 1, 1), 0, (weights,), ())
    native.submit(SET_UP_SLOT, stream, (step,), True, True, True, max(deadline, _LEAST_SET_UP_TIME))
