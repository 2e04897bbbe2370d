"""The future of a call or a job."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Generator
from typing import Any, TypeVar

T = TypeVar("T")


class Future(concurrent.futures.Future[T]):
    """A `concurrent.futures.Future` that can also be awaited."""

    def __init__(self, withdraw: Callable[[Future[T], bool], bool]) -> None:
        super().__init__()
        self._withdraw = withdraw

    def cancel(self, *, force: bool = False) -> bool:
        """Cancels it if it has not begun; with `force` even so, which may cost the worker."""
        if self.done() or not self._withdraw(self, force):
            return self.cancelled()
        return super().cancel()

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # it is slow to import, and a worker never needs it

        return asyncio.wrap_future(self).__await__()
