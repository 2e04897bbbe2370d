"""Calls that cost a worker. Each failure is a real one."""

import os
import pickle
import signal

import numpy
import pytest

import understudy
from subjects import Fussy
from support import PATIENCE, is_alive, wait_until


@pytest.mark.parametrize(
    ("how", "kind", "driver_name", "blame"),
    [
        ("segfault", understudy.CrashError, "SIGSEGV", "guilty"),
        ("thread", understudy.CrashError, "SIGSEGV", "unknown"),
        ("abort", understudy.CrashError, "SIGABRT", "guilty"),
        ("exit", understudy.CrashError, "exit", "guilty"),
        ("kill", understudy.WorkerLostError, "", "unknown"),
        ("hang", understudy.DeadlineError, "", "guilty"),
    ],
)
def test_the_guilty_call_fails_alone_and_says_how(subject, how, kind, driver_name, blame):
    before = [subject.echo.submit(number) for number in range(20)]
    guilty = subject.misbehave.options(deadline=0.2 if how == "hang" else None).submit(how)
    after = [subject.echo.submit(number) for number in range(20, 40)]
    error = pickle.loads(pickle.dumps(guilty.exception(PATIENCE)))
    assert (type(error), error.driver_name, error.blame) == (kind, driver_name, blame)
    assert str(error).startswith("Subject.misbehave: ")
    assert [future.result(PATIENCE) for future in before + after] == list(range(40))


def test_a_failover_is_logged_and_counted_and_the_standby_has_its_own_object(subject, caplog):
    subject.keep("lost with the worker")
    wait_until(lambda: subject.info().standbys_ready)
    before = subject.info()
    with pytest.raises(understudy.DeadlineError, match="200 ms"):
        subject.hang()
    assert subject.on_kept(repr) == "None"
    after = subject.info()
    assert (after.generation, after.faults) == (before.generation + 1, before.faults + 1)
    assert (after.worker_pid,) == before.standby_pids
    assert not is_alive(before.worker_pid)
    wait_until(lambda: "deadline" in caplog.text)


def test_a_call_that_is_not_idempotent_runs_at_most_once(subject, gate):
    future = subject.hold.submit(gate.path)
    wait_until(gate.arrivals)
    os.kill(gate.arrivals()[0], signal.SIGKILL)
    error = future.exception(PATIENCE)
    assert (type(error), error.outcome) == (understudy.WorkerLostError, "unknown")
    subject.echo(None)
    assert len(gate.arrivals()) == 1


def test_an_idempotent_call_runs_again_on_the_arguments_that_it_was_given(subject, gate):
    future = subject.hold.options(idempotent=True).submit(gate.path, numpy.zeros(100_000))
    wait_until(gate.arrivals)
    os.kill(gate.arrivals()[0], signal.SIGKILL)
    gate.open()
    assert (future.result(PATIENCE) == 1).all()
    assert len(gate.arrivals()) == 2


def test_an_idempotent_call_that_kills_each_worker_is_found_guilty(subject):
    with pytest.raises(understudy.WorkerLostError, match="ends each worker") as caught:
        subject.misbehave.options(idempotent=True)("kill")
    assert caught.value.blame == "guilty"
    assert subject.echo(1) == 1


def test_force_cancels_a_running_call_and_no_other(subject, gate):
    running, waiting = subject.hold.submit(gate.path), subject.echo.submit(1)
    wait_until(gate.arrivals)
    assert running.cancel(force=True)
    assert waiting.result(PATIENCE) == 1
    wait_until(lambda: not is_alive(gate.arrivals()[0]))


def test_a_fork_server_that_is_killed_is_replaced(subject):
    server, generation = subject.apply(os.getppid), subject.info().generation
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: subject.info().generation > generation)
    assert subject.apply.options(idempotent=True)(os.getppid) != server


@pytest.mark.parametrize(("how", "kind"), [("raise", KeyError), ("abort", understudy.CrashError)])
def test_a_set_up_that_fails_is_raised_by_the_constructor(tmp_path, how, kind):
    (tmp_path / "flag").write_text(how)
    with pytest.raises(kind):
        understudy.Supervised(Fussy, tmp_path / "flag", backend="host")


def test_a_set_up_that_fails_later_is_logged_and_tried_again_by_each_call(tmp_path, caplog):
    flag = tmp_path / "flag"
    with understudy.Supervised(Fussy, kwargs={"path": flag}, backend="host", standbys=0) as fussy:
        flag.write_text("raise")
        os.kill(first := fussy.pid(), signal.SIGKILL)
        wait_until(lambda: "set-up has failed" in caplog.text)
        with pytest.raises(KeyError, match="bad item"):
            fussy.pid()
        flag.unlink()
        assert fussy.pid() != first


def test_a_set_up_that_fails_in_the_first_standby_is_only_logged(tmp_path, caplog):
    def once(path):
        path.mkdir()
        return {}

    with understudy.Supervised(once, tmp_path / "made", backend="host") as made:
        wait_until(lambda: "FileExistsError" in caplog.text)
        assert made.get("key", 1) == 1


def test_an_import_that_fails_is_raised_by_the_constructor():
    with pytest.raises(ModuleNotFoundError, match="no_such_module"):
        understudy.Supervised(dict, backend="host", imports=["no_such_module"])
