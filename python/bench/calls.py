"""What a call costs: with nothing in it, and with a large array."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy
from numpy.typing import NDArray

import understudy
from rows import Row, Settings, await_standby, compare

ARRAY_BYTES = 64 << 20


def one() -> int:
    return 1


def sum_of_pages(array: NDArray[numpy.int64]) -> int:
    """It reads from every page, so that none is left unmapped."""
    return int(array[:: 4096 // array.itemsize].sum())


def make_array() -> NDArray[numpy.int64]:
    return numpy.arange(ARRAY_BYTES // 8, dtype=numpy.int64)


class Service:
    def one(self) -> int:
        return 1


class Arrays:
    def __init__(self) -> None:
        self.array = make_array()

    def take(self, array: NDArray[numpy.int64]) -> int:
        return sum_of_pages(array)

    def give(self) -> NDArray[numpy.int64]:
        return self.array


@contextlib.contextmanager
def ray_actor() -> Iterator[Callable[[], Any]]:
    """Even with its reports off, Ray asks the clouds' metadata services where it is. The file in
    the home folder should spare it that, but Ray makes no such promise: hence `--peers`."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        path = os.pathsep.join(sys.path)
        with mock.patch.dict(os.environ, quiet, HOME=home, RAY_TMPDIR=home, PYTHONPATH=path):
            import ray

            ray.init("local", num_cpus=1, num_gpus=0, include_dashboard=False, log_to_driver=False)
            try:
                actor = ray.remote(Service).remote()
                yield lambda: ray.get(actor.one.remote())
            finally:
                ray.shutdown()


def empty_call(settings: Settings) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        service = stack.enter_context(understudy.Supervised(Service, backend=settings.backend))
        subjects: dict[str, Callable[[], Any]] = {
            "understudy": service.one,
            "raw": lambda: pool.submit(one).result(),
        }
        if settings.peers:
            subjects["ray"] = stack.enter_context(ray_actor())
        await_standby(service)
        yield from compare("python-call", subjects, int, settings.count(1000))


def large_array(settings: Settings) -> Iterator[Row]:
    array, other = make_array(), make_array()

    def copy_and_read() -> int:
        other[...] = array
        return sum_of_pages(other)

    with understudy.Supervised(Arrays, backend=settings.backend) as service:
        await_standby(service)
        idempotent, count = service.take.options(idempotent=True), settings.count(10)
        subjects = {"understudy": lambda: service.take(array), "raw": copy_and_read}
        yield from compare("python-array", subjects, int, count)
        subjects["understudy"] = lambda: idempotent(array)
        yield from compare("python-array/idempotent", subjects, int, count)
        yield from compare(
            "python-array/result",
            {"understudy": service.give, "raw": array.copy},
            sum_of_pages,
            count,
        )
