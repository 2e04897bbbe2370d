"""An exception on its way from a worker to the caller."""

from __future__ import annotations

import math
import pickle
import traceback
from collections.abc import Collection
from typing import Any, TypeAlias

from ._pickling import Pickler

# Pickles of it, the most faithful first; its text; and its traceback.
Packed: TypeAlias = tuple[list[bytes], str, str]


class WorkerTraceback(Exception):
    """The cause of an exception from a worker, so that its traceback there is printed too."""


class _Parts:
    """For a class whose constructor does not take its own `args`."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return _assemble, self._parts


def _assemble(kind: type[BaseException], args: tuple[Any, ...], attributes: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


class _WholePickler(Pickler):
    least_left_out = math.inf


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<its text cannot be made>"


def pack(error: BaseException, by_name: Collection[str]) -> Packed:
    kind, text, pickles = type(error), _text_of(error), []
    for form in error, _Parts(kind, error.args, vars(error)), _Parts(kind, (text,), {}):
        try:
            pickles.append(_WholePickler(by_name).message(form)[0])
        except Exception:
            continue
    lines = traceback.format_exception(error)
    return pickles, text, "".join(lines).rstrip()


def traceback_of(packed: Packed) -> WorkerTraceback:
    return WorkerTraceback(f"\n{packed[2]}")


def unpack(packed: Packed) -> BaseException:
    pickles, text, _ = packed
    errors: list[BaseException] = []
    for data in pickles:
        try:
            errors.append(pickle.loads(data))
        except Exception:
            continue
        if _text_of(errors[-1]) == text:
            del errors[:-1]
            break
    error = errors[0] if errors else RuntimeError(text)  # its class cannot be imported here
    error.__cause__ = traceback_of(packed)
    return error
