"""The shared memory that calls travel through: one sparse file, which every worker inherits.

A slot has two boxes, for a request and its reply. A box has a small head, in which most messages
fit, and a body with room for any, whose pages exist only while they are needed. So neither side
allocates for the other, and a worker that dies leaves nothing to mend. The device never sees this
memory: it needs no pinning, and no kernel can spoil it.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import resource
from typing import Any, Literal, NamedTuple

from . import _arrays
from ._native import SLOTS, Memory, copy, create_file, discard
from ._pickling import Message

_HEAD = 2048
_BODY = 1 << 38
_WORDS = _HEAD // 8
# A head's first word is the size of the pickle behind the second, or minus that of the body.
_UNWANTED = 1  # the word that says so
_PICKLE = 16  # the byte where it starts

# The first boxes keep their bodies between calls, which saves a fault for each page.
_WARM_BOXES = 24
_LARGEST_WARM = 128 << 20


def request_box(slot: int) -> int:
    return 2 * slot


def reply_box(slot: int) -> int:
    return 2 * slot + 1


def aligned(size: int) -> int:
    return size + -size % 256


def _is_warm(box: int, size: int) -> bool:
    return box < _WARM_BOXES and size <= _LARGEST_WARM


def _page_faults() -> int:
    """The first write to a private page is one. Some sandboxes count none."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


class _Lent(NamedTuple):
    box: int
    mode: str
    memory: Memory
    size: int
    page_faults: int


class Channel:
    """Each box is for one thread at a time."""

    def __init__(self, fd: int) -> None:
        """Takes over `fd`."""
        self.fd = fd
        self._bytes = memoryview(Memory(fd, 0, 2 * SLOTS * _HEAD, "w"))
        self._words = self._bytes.cast("q")
        self._warm: dict[tuple[int, str], Memory] = {}
        self.lent: list[_Lent] = []

    @classmethod
    def create(cls) -> Channel:
        with open(create_file((2 * SLOTS + 1) * _BODY), "rb") as file:
            return cls(inheritable(file.fileno()))

    def __del__(self, close: Any = os.close) -> None:
        close(self.fd)

    def body(self, box: int, size: int, mode: Literal["r", "w", "c"]) -> Memory:
        if size > _BODY:
            raise ValueError(f"a message has {size} bytes, and may have {_BODY}")
        if not _is_warm(box, size):
            return Memory(self.fd, (box + 1) * _BODY, size, mode)
        memory = self._warm.get((box, mode))
        if memory is None or len(memory) < size:
            room = 1 << (size - 1).bit_length()
            memory = self._warm[box, mode] = Memory(self.fd, (box + 1) * _BODY, room, mode)
        return memory

    def write(self, box: int, message: Message) -> None:
        data, arrays = message
        if not arrays and len(data) <= _HEAD - _PICKLE:
            start = box * _HEAD + _PICKLE
            self._bytes[start : start + len(data)] = data
            self._words[box * _WORDS] = len(data)
            return
        try:
            self._words[box * _WORDS] = -self._write_body(box, data, arrays)
        except BaseException:
            discard(self.fd, (box + 1) * _BODY, _BODY)
            raise

    def _write_body(self, box: int, data: bytes, arrays: list[Any]) -> int:
        """It has the number of parts and their sizes, then the pickle, and then each array."""
        sizes = [len(data), *map(_arrays.size_of, arrays)]
        start = aligned(8 * (1 + len(sizes)))
        body = memoryview(self.body(box, start + sum(map(aligned, sizes)), "w"))
        table = body[:start].cast("q")
        for place, number in enumerate([len(sizes), *sizes]):
            table[place] = number
        body[start : start + len(data)] = data
        start += aligned(len(data))
        for array, size in zip(arrays, sizes[1:], strict=True):
            _arrays.fill(body[start : start + size], array)
            start += aligned(size)
        return start

    def has_message(self, box: int) -> bool:
        return self._words[box * _WORDS] != 0

    def read(self, box: int, arrays: Literal["copied", "shared", "private", "for good"]) -> Any:
        """Arrays that are not copied are views, until `reclaim`. Private ones can be written
        without changing the message. So can those for good, whose message must never change."""
        size = self._words[box * _WORDS]
        if size >= 0:
            start = box * _HEAD + _PICKLE
            return pickle.loads(self._bytes[start : start + size])
        mode: Literal["c", "w"] = "w" if arrays in ("copied", "shared") else "c"
        memory = self.body(box, -size, mode)
        if arrays == "for good":
            self._warm.pop((box, mode), None)
        elif arrays != "copied":
            self.lent.append(_Lent(box, mode, memory, -size, _page_faults()))
        body = memoryview(memory)
        count = body[:8].cast("q")[0]
        start, parts = aligned(8 * (1 + count)), []
        for part in body[8 : 8 * (1 + count)].cast("q"):
            parts.append(body[start : start + part])
            start += aligned(part)
        return pickle.loads(
            parts[0], buffers=map(_copy, parts[1:]) if arrays == "copied" else parts[1:]
        )

    def reclaim(self) -> None:
        """Gives the arrays that somebody has kept memory of their own, at the same addresses. A
        mapping stays for the next call only if it will show that call's message."""
        while self.lent:
            box, mode, memory, size, faults = self.lent.pop()
            is_warm = self._warm.pop((box, mode), None) is memory
            if memory.detach_if_viewed(size) or not is_warm:
                continue
            if mode == "w" or 0 < faults == _page_faults() or not memory.may_be_written():
                self._warm[box, mode] = memory

    def mark_unwanted(self, slot: int) -> None:
        self._words[2 * slot * _WORDS + _UNWANTED] = 1

    def is_unwanted(self, slot: int) -> bool:
        return self._words[2 * slot * _WORDS + _UNWANTED] != 0

    def clear(self, slot: int, was_cut_short: bool) -> None:
        words, at = self._words, 2 * slot * _WORDS
        if was_cut_short or words[at] < 0 or words[at + _WORDS] < 0:
            for box in request_box(slot), reply_box(slot):
                if was_cut_short or not _is_warm(box, -words[box * _WORDS]):
                    discard(self.fd, (box + 1) * _BODY, _BODY)
        words[at + _UNWANTED] = words[at + _WORDS] = 0


def _copy(part: memoryview) -> Any:
    import numpy  # it asks for huge pages, which halves the time

    own = numpy.empty(len(part), numpy.uint8)
    copy(own, part)
    return own.data


def inheritable(fd: int) -> int:
    """A copy for the fork server, with a number that the library does not use."""

    return fcntl.fcntl(fd, fcntl.F_DUPFD, 10)
