import concurrent.futures

import numpy
import pytest

import understudy
from support import PATIENCE, wait_until


def as_one_batch(subject, gate, method, calls):
    """A first call takes the batcher's only slot, behind a held one, while the rest gather."""
    subject.hold.submit(gate.path)
    wait_until(gate.arrivals)
    method.submit(*calls[0])
    wait_until(lambda: subject.info().pending == 2)
    futures = [method.submit(*args) for args in calls]
    label = f'"Subject.{method.__name__}"'
    wait_until(
        lambda: any(
            "waiting_requests" in line and label in line and line.endswith(f" {len(calls)}")
            for line in subject.metrics().splitlines()
        )
    )
    return futures


@pytest.mark.usefixtures("no_failover")
def test_calls_that_wait_run_as_one_and_each_gets_its_own_result(subject, gate):
    futures = as_one_batch(subject, gate, subject.together, [(number,) for number in range(11)])
    gate.open()
    results = [future.result(PATIENCE) for future in futures]
    assert results == [(number, 8 if number < 8 else 3) for number in range(11)]


@pytest.mark.usefixtures("no_failover")
def test_a_batch_gets_a_list_for_each_parameter_and_may_keep_its_arrays(subject, gate):
    calls = [(numpy.full(10_000, number), number) for number in range(4)]
    futures = as_one_batch(subject, gate, subject.add, calls)
    gate.open()
    assert [set(future.result(PATIENCE)) for future in futures] == [{0}, {2}, {4}, {6}]
    for future in [subject.echo.submit(numpy.full(10_000, -1)) for _ in range(8)]:
        future.result(PATIENCE)
    assert subject.on_kept(lambda kept: [set(each) for each in kept]) == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize(
    ("how", "kind", "workers"),
    [
        ("raise", KeyError, 0),
        ("segfault", understudy.CrashError, 2),
        ("hang", understudy.DeadlineError, 2),
    ],
)
def test_the_poison_of_a_batch_fails_alone(subject, gate, how, kind, workers):
    # A batch has the longest of its deadlines, so the innocent must meet this one too.
    method = subject.together.options(deadline=2 if how == "hang" else None)
    futures = as_one_batch(subject, gate, method, [(0,), (1,), (how,), (3,)])
    faults = subject.info().faults
    gate.open()
    assert type(futures.pop(2).exception(PATIENCE)) is kind
    assert [future.result(PATIENCE)[0] for future in futures] == [0, 1, 3]
    assert subject.info().faults == faults + workers


@pytest.mark.usefixtures("no_failover")
def test_a_cancelled_call_is_left_out_of_its_batch(subject, gate):
    futures = as_one_batch(subject, gate, subject.together, [(0,), ("segfault",), (2,)])
    assert futures.pop(1).cancel()
    gate.open()
    assert [future.result(PATIENCE) for future in futures] == [(0, 2), (2, 2)]


def test_a_call_that_is_left_out_before_its_cancel_returns_is_cancelled(subject, gate):
    (future,) = as_one_batch(subject, gate, subject.together, [(0,)])
    withdraw = future._withdraw

    def withdraw_and_stall(*args):
        is_withdrawn = withdraw(*args)
        gate.open()
        assert concurrent.futures.wait([future], PATIENCE).done
        return is_withdrawn

    future._withdraw = withdraw_and_stall
    assert future.cancel()
    assert future.cancelled()


def test_a_misused_batch_says_so(subject):
    with pytest.raises(ValueError, match="too_few returned 0 results for 1 calls"):
        subject.too_few(1)
    with pytest.raises(TypeError, match="positional"):
        subject.together(items=1)
    with pytest.raises(ValueError, match="may run twice"):
        subject.together.options(idempotent=False)
    with pytest.raises(ValueError, match="batch is 1025, and must be from 1 to 1024"):
        understudy.method(batch=1025)
