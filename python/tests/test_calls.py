"""Calls that end well or with an exception of the user's, and cost no worker."""

import asyncio
import concurrent.futures
import functools
import logging
import os
import pickle
import sys
import threading
import traceback

import numpy
import pytest

import understudy
from subjects import PickyError
from support import PATIENCE, wait_until

pytestmark = pytest.mark.usefixtures("no_failover")


def test_a_call_runs_in_the_worker_with_its_arguments(subject):
    assert subject.apply(os.getpid) == subject.info().worker_pid != os.getpid()
    assert subject.apply(dict, self_=1, deadline=[2]) == {"self_": 1, "deadline": [2]}
    assert subject(3) == -3
    assert subject.echo.__doc__ == "Gives it back."


@pytest.mark.parametrize("size", [*range(1990, 2040), 100_000])
def test_a_value_arrives_whole_at_any_size(subject, size):
    value = os.urandom(size)
    assert subject.echo(value) == value


def test_only_public_methods_are_offered(subject):
    for name in "trap", "kept", "_private", "missing":
        with pytest.raises(AttributeError, match=f"Subject has no public method '{name}'"):
            getattr(subject, name)
    assert subject["close"]() == "the object's own"


def test_futures_end_in_order_even_if_there_are_thousands(subject, gate):
    ended = []
    subject.hold.submit(gate.path)
    futures = [subject.echo.submit(number) for number in range(5000)]
    for future in futures:
        future.add_done_callback(ended.append)
    gate.open()
    assert not concurrent.futures.wait(futures, PATIENCE).not_done
    assert [future.result() for future in futures] == list(range(5000))
    wait_until(lambda: len(ended) == len(futures))
    assert ended == futures


def test_threads_get_their_own_results(subject):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(subject.echo, range(1000))) == list(range(1000))


def test_a_callback_may_make_a_blocking_call(subject, gate):
    result = concurrent.futures.Future()
    held = subject.hold.submit(gate.path)
    held.add_done_callback(lambda _: result.set_result(subject.echo(1)))
    gate.open()
    assert result.result(PATIENCE) == 1


def test_a_callback_that_exits_holds_up_no_other_future(subject, gate, caplog):
    subject.hold.submit(gate.path).add_done_callback(lambda _: sys.exit())
    gate.open()
    assert subject.echo.submit(1).result(PATIENCE) == 1
    assert "callback has raised" in caplog.text


def test_an_awaited_call_may_raise_stop_iteration(subject):
    async def main():
        await asyncio.wait_for(subject.apply.submit(next, iter([])), PATIENCE)

    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(main())
    with pytest.raises(StopIteration):
        subject.apply(next, iter([]))


def test_a_method_that_is_async_or_yields_is_told_so(subject):
    async def coroutine():
        pass

    async def stream():
        yield

    for function in coroutine, stream, lambda: (yield):
        with pytest.raises(TypeError, match="cannot be async or yield"):
            subject.apply(function)


def test_awaiting_leaves_the_loop_free_and_a_timeout_cancels(subject, gate):
    async def main():
        held = asyncio.ensure_future(subject.hold.submit(gate.path))
        waiting = subject.keep.submit("cancelled")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(waiting, 0.01)
        while not waiting.cancelled():
            await asyncio.sleep(0)
        gate.open()
        await held
        with pytest.raises(KeyError):
            await subject.misbehave.submit("raise")
        return await asyncio.gather(*(subject.echo.submit(number) for number in range(3)))

    subject.keep("before")
    assert asyncio.run(asyncio.wait_for(main(), PATIENCE)) == [0, 1, 2]
    assert subject.on_kept(str) == "before"


def test_a_waiting_call_can_be_cancelled_and_a_running_one_cannot(subject, gate):
    subject.keep("before")
    running, waiting = subject.hold.submit(gate.path), subject.keep.submit("cancelled")
    wait_until(gate.arrivals)
    assert waiting.cancel()
    assert not running.cancel()
    assert concurrent.futures.wait([waiting], PATIENCE).done
    gate.open()
    assert running.result(PATIENCE) is None
    assert not running.cancel(force=True)
    assert subject.on_kept(str) == "before"


def test_an_exception_keeps_its_type_text_and_traceback(subject):
    with pytest.raises(KeyError, match="bad item") as caught:
        subject.misbehave("raise")
    printed = "".join(traceback.format_exception(caught.value))
    assert 'subjects.py", line' in printed
    assert 'raise KeyError("bad item")' in printed


def test_an_exception_that_pickle_cannot_bring_back_keeps_them_too(subject):
    def picky():
        raise PickyError(7, reason="no")

    def with_lock():
        raise ValueError("locked", threading.Lock())

    with pytest.raises(PickyError, match=r"^7: no$") as caught:
        subject.apply(picky)
    assert caught.value.code == 7
    with pytest.raises(ValueError, match="locked"):
        subject.apply(with_lock)


def test_an_exit_from_python_is_an_exception(subject):
    with pytest.raises(SystemExit, match="5"):
        subject.apply(sys.exit, 5)


def test_running_out_of_memory_is_an_exception(subject):
    with pytest.raises(MemoryError, match="Unable to allocate"):
        subject.apply(numpy.empty, 1 << 50, "uint8")


def test_what_cannot_be_pickled_fails_its_call(subject):
    with pytest.raises(TypeError, match="cannot pickle"):
        subject.echo(threading.Lock())
    with pytest.raises(TypeError, match="cannot pickle"):
        subject.apply(threading.Lock)
    with pytest.raises(TypeError, match="arguments of Supervised"):
        subject.echo(understudy.sealed(1))
    with pytest.raises(TypeError, match="belongs to the process"):
        pickle.dumps(subject)


def test_a_workers_records_reach_the_programs_logging(subject, caplog):
    subject.log("100%s\n" + "é" * 300_000)
    wait_until(lambda: any(record.name == "subject" for record in caplog.records))
    (record,) = (record for record in caplog.records if record.name == "subject")
    assert record.getMessage().startswith("got 100%s\néé")
    assert (record.levelno, record.funcName) == (logging.WARNING, "log")
    assert record.process == subject.info().worker_pid


def test_a_workers_own_threads_run_between_calls(subject, tmp_path):
    def later(path):
        threading.Timer(0.01, path.touch).start()

    subject.apply(later, tmp_path / "touched")
    wait_until((tmp_path / "touched").exists)


def test_the_metrics_name_the_object_and_its_batchers(subject):
    assert '"Subject"' in subject.metrics()
    assert '"Subject.together"' in subject.metrics()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "gpu"}, "backend is 'gpu', and must be one of 'auto', 'host', 'cuda'"),
        ({"standbys": 5}, "standbys is 5, and must be from 0 to 4"),
        ({"ordinal": -1}, "ordinal is -1"),
        ({"deadline": 0}, "deadline is 0"),
        ({"deadline": float("nan")}, "deadline is nan"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        understudy.Supervised(functools.partial(dict), **options)
