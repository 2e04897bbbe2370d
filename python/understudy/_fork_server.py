"""The process that imports the user's modules once, and that every worker is forked from.

It is the device's spawner, and must never start CUDA: no fork of it could use the card then.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import linecache
import os
import signal
import sys
import types
from pathlib import Path

from . import _driver, _log, _native, _pickling, _remote_error
from ._channel import Channel, reply_box, request_box
from ._definition import PLAN_SLOT, Plan
from ._worker import Worker

is_importing = False
"""True while this process runs the top level of the user's modules."""

_channel: Channel
_plan: Plan


def command(channel_fd: int, log_fd: int) -> list[str]:
    """With the options and the path of this interpreter."""
    from subprocess import _args_from_interpreter_flags as flags  # type: ignore[attr-defined]

    start = (
        "import sys; sys.path[:] = sys.argv[1].split('\\n');"
        f"from {__name__} import main; main({channel_fd}, {log_fd})"
    )
    path = "\n".join(entry for entry in sys.path if isinstance(entry, str))
    return [sys.executable, *flags(), "-u", "-P", "-c", start, path]


def _run_script(file: str, package: str | None) -> None:
    module = types.ModuleType("__mp_main__")  # the name that multiprocessing gives it
    module.__file__, module.__package__ = file, package
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))


def _import_all() -> None:
    global is_importing
    is_importing = True
    try:
        if _plan.script:
            _run_script(*_plan.script)
        for name in _plan.imports:
            importlib.import_module(name)
    finally:
        is_importing = False


def _end_openmp_threads() -> None:
    """In a fork, GNU OpenMP would wait for ever for the threads that an import has started."""
    hard = 2
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for path in {line.split(maxsplit=5)[-1].strip() for line in maps if b"/libgomp" in line}:
            with contextlib.suppress(OSError, AttributeError):  # it is older than GCC 9
                ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(hard)


def _load() -> bool:
    """If there can be no workers, the reply is an exception, or None if CUDA has been started."""
    reply = None
    try:
        if _plan.loads_in_workers:
            return True
        _import_all()
        _end_openmp_threads()
        if not _driver.is_lost_to_forks():
            gc.freeze()  # or each worker's collector would copy every page
            return True
    except BaseException as error:
        reply = _remote_error.pack(error, _plan.own_modules)
    _channel.write(reply_box(PLAN_SLOT), _pickling.plain(reply))
    return False


def _ignore_by_handlers() -> None:
    """The library blocks these signals. The object's own child processes would inherit that, and
    then could not be terminated."""
    numbers = signal.SIGINT, signal.SIGTERM

    def restore() -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    os.register_at_fork(after_in_child=restore)


def make_worker(has_card: bool) -> Worker:
    """The native module calls this in each fork."""
    _ignore_by_handlers()
    load = _import_all if _plan.loads_in_workers else None
    return Worker(_channel, _plan, bool(has_card), load)


def main(channel_fd: int, log_fd: int) -> None:
    global _channel, _plan
    for fd in channel_fd, log_fd:
        os.set_inheritable(fd, False)  # the spawner closes those that are
    # With this, torch.cuda.is_available() at the top of a module does not start CUDA.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    _channel = Channel(channel_fd)
    _plan = _channel.read(request_box(PLAN_SLOT), "copied")
    sys.argv = _plan.argv
    linecache.cache.update(_plan.sources)
    _log.send_records(log_fd, _plan.log_levels)
    _native.serve(_load)
    os._exit(1)
