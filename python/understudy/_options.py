"""Options as users give them, and as the library takes them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from ._native import MOST_IN_BATCH

Backend: TypeAlias = Literal["auto", "host", "cuda"]
Guard: TypeAlias = Literal["off", "always", "after_fault"]
MemoryKind: TypeAlias = Literal["device", "host", "durable", "sealed"]

BACKENDS = {"auto": 0, "host": 1, "cuda": 2}
GUARDS = {None: 0, "off": 1, "always": 2, "after_fault": 3}
MEMORIES = {"device": 0, "host": 1, "durable": 2, "sealed": 3}

NONE = -1
FOREVER = 2**63 - 1

F = TypeVar("F", bound=Callable[..., Any])


def choice(name: str, value: object, choices: Mapping[Any, int]) -> int:
    if value not in choices:
        known = ", ".join(repr(each) for each in choices if each)
        raise ValueError(f"{name} is {value!r}, and must be one of {known}")
    return choices[value]


def count(name: str, value: int, least: int = 0, most: int = 2**31 - 1) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}, and must be from {least} to {most}")
    return operator.index(value)


def nanoseconds(name: str, seconds: float | None) -> int:
    """None gives 0, which selects the default."""
    if seconds is None:
        return 0
    if not seconds > 0:
        raise ValueError(f"{name} is {seconds}, and must be a positive number of seconds")
    return FOREVER if seconds * 1e9 >= FOREVER else max(int(seconds * 1e9), 1)


def nanoseconds_or_none(name: str, seconds: float | None) -> int:
    """For an option that may be 0."""
    return NONE if seconds == 0 else nanoseconds(name, seconds)


@dataclass(frozen=True)
class MethodOptions:
    idempotent: bool = False
    deadline: int = 0
    batch: int = 0
    max_wait: int = 0


def options_of(function: object) -> MethodOptions:
    options = getattr(function, "_understudy_options", None)
    return options if isinstance(options, MethodOptions) else MethodOptions()


def method(
    *,
    idempotent: bool = False,
    deadline: float | None = None,
    batch: int | None = None,
    max_wait: float = 0.001,
) -> Callable[[F], F]:
    """Sets how a method of a supervised class is called. Public methods need no decorator.

    idempotent: running it twice does no harm, so it runs again if its worker is lost under it.
    deadline: the seconds that it may run, not counting its wait.
    batch: up to this many calls run as one. The method gets a list for each parameter, and returns
        a list of results. It must be idempotent: a batch that fails is run again a call at a time.
    max_wait: the seconds that a call waits for others to join its batch.
    """
    options = MethodOptions(
        idempotent or batch is not None,
        nanoseconds("deadline", deadline),
        0 if batch is None else count("batch", batch, 1, MOST_IN_BATCH),
        nanoseconds_or_none("max_wait", max_wait),
    )

    def mark(function: F) -> F:
        vars(getattr(function, "__func__", function))["_understudy_options"] = options
        return function

    return mark
