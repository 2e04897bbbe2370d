"""Brings the library's lines, and the records of a worker's loggers, to this process's `logging`.

Each is a packet: a byte for the library's level and then the line, or a zero and a pickled record.
"""

from __future__ import annotations

import contextlib
import logging
import os
import pickle
import socket
import threading

from ._channel import inheritable

logger = logging.getLogger("understudy")

_LEVELS = {1: logging.INFO, 2: logging.WARNING, 3: logging.ERROR}
_LONGEST_TEXT = 20_000  # characters, so that a record fits a packet
_LARGEST_PACKET = 1 << 18


class Receiver:
    def __init__(self, for_fork_server: bool = False) -> None:
        self._reader, self.writer = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if for_fork_server:
            with self.writer as original:
                self.writer = socket.socket(fileno=inheritable(original.fileno()))
        for end in self._reader, self.writer:
            end.setblocking(True)  # whatever socket.setdefaulttimeout says
        self._thread = threading.Thread(target=self._receive, name="understudy-log", daemon=True)
        self._thread.start()

    def _receive(self) -> None:
        with self._reader:
            while packet := self._reader.recv(_LARGEST_PACKET):
                with contextlib.suppress(Exception):  # a filter of the user's has raised
                    _deliver(packet)

    def close(self) -> None:
        """The wait is bounded, since a finalizer's thread may hold a handler's lock."""
        with self.writer:
            self.writer.shutdown(socket.SHUT_WR)
        if self._thread is not threading.current_thread():
            self._thread.join(1)


def _deliver(packet: bytes) -> None:
    if packet[0]:
        logger.log(_LEVELS[packet[0]], "%s", packet[1:].decode(errors="backslashreplace"))
        return
    record = logging.makeLogRecord(pickle.loads(packet[1:]))
    named = logging.getLogger(record.name)
    if named.isEnabledFor(record.levelno):
        named.handle(record)


class _Sender(logging.Handler):
    def __init__(self, fd: int) -> None:
        super().__init__()
        self._fd = fd

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # fills in `message` and `exc_text`
            fields = {
                name: value if value is None or type(value) in (bool, int, float) else _cut(value)
                for name, value in vars(record).items()
                if name not in ("msg", "args", "exc_info", "message")
            }
            os.write(self._fd, b"\0" + pickle.dumps({**fields, "msg": _cut(record.message)}))
        except Exception:
            self.handleError(record)


def _cut(value: object) -> str:
    return str(value)[:_LONGEST_TEXT]


def levels() -> dict[str, int]:
    """Those that are set in this process, for `send_records`."""
    loggers = [logging.root, *list(logging.root.manager.loggerDict.values())]
    return {
        each.name: each.level for each in loggers if isinstance(each, logging.Logger) and each.level
    }


def send_records(fd: int, program_levels: dict[str, int]) -> None:
    logging.root.setLevel(logging.NOTSET)
    for name, level in program_levels.items():
        logging.getLogger(name).setLevel(level)
    logging.root.addHandler(_Sender(fd))
