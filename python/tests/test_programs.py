"""Whole programs: scripts, notebooks, signals, forks and exits."""

import gc
import json
import operator
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import understudy
from subjects import Subject
from support import PATIENCE, finish, is_alive, needs, run_script, start_script, wait_until


def test_the_demo_answers_through_a_crash_from_any_folder(tmp_path):
    command = [sys.executable, "-m", "understudy.demo", "--json"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    last = [json.loads(line) for line in out.splitlines()][-1]
    assert (last["generation"], last["innocent_failed"], last["guilty_failed"]) == (2, 0, 1)
    assert not list(tmp_path.iterdir())


def test_a_script_needs_no_main_guard_and_gets_its_own_classes_back(tmp_path):
    out, _ = run_script(
        tmp_path,
        """
        import dataclasses, traceback, understudy

        print("top level")
        FACTOR = 2

        @dataclasses.dataclass
        class Point:
            x: int
            def scaled(self):
                return Point(self.x * FACTOR)

        class Refused(Exception):
            pass

        class Geometry:
            def scale(self, point):
                print("in the worker")
                return point.scaled()
            def refuse(self):
                raise Refused("no")

        geometry = understudy.Supervised(Geometry, backend="host")
        back = geometry.scale(Point(2))
        FACTOR = 10
        assert type(back) is Point and back.scaled() == Point(40)
        try:
            geometry.refuse()
        except Refused:
            assert 'raise Refused("no")' in traceback.format_exc()
            print("refused")
        """,
        env={"PYTHONUNBUFFERED": "1"},
    )
    assert out.splitlines() == ["top level", "in the worker", "refused"]


UNPICKLABLE = """
    import sys, threading, understudy

    LOCK = threading.Lock()

    class Point:
        pass

    class Locked:
        def check(self, point):
            with LOCK:
                return type(point) is Point and point

    if __name__ == "__main__" or sys.argv[1] == "unguarded":
        print(type(understudy.Supervised(Locked, backend="host").check(Point())) is Point)
    """


def test_a_script_whose_class_cannot_be_pickled_is_imported_instead(tmp_path):
    assert run_script(tmp_path, UNPICKLABLE, "guarded")[0] == "True\n"
    assert "if __name__ ==" in finish(start_script(tmp_path, UNPICKLABLE, "unguarded"), 1)[1]


def test_a_module_may_supervise_its_own_class_as_it_is_imported(tmp_path):
    (tmp_path / "app.py").write_text(
        "import understudy\n"
        "class Reply: pass\n"
        "class Model:\n"
        "    def answer(self, reply): return reply\n"
        "model = understudy.Supervised(Model, backend='host')\n"
    )
    text = "import app; print(type(app.model.answer(app.Reply())) is app.Reply)"
    assert run_script(tmp_path, text)[0] == "True\n"


def test_a_class_from_standard_input_works():
    text = (
        "import understudy\nclass A:\n def f(self): return 7\nprint(understudy.Supervised(A).f())"
    )
    done = subprocess.run([sys.executable], input=text, capture_output=True, text=True, check=True)
    assert done.stdout == "7\n"


@needs("ipykernel")
def test_a_notebook_can_define_a_class_and_interrupt_its_call(gate):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()

    def run(cell):
        return client.execute(cell, reply=True, timeout=PATIENCE)["content"]

    try:
        run(
            "import pathlib, time, understudy\n"
            "class Cell:\n"
            "    def divide(self, by): return 12 // by\n"
            f"    def hang(self): pathlib.Path('{gate.path}').write_text('1'); time.sleep(600)\n"
        )
        assert run("cell = understudy.Supervised(Cell, backend='host')")["status"] == "ok"
        assert "12 // by" in "".join(run("cell.divide(0)")["traceback"])
        client.execute("cell.hang()", stop_on_error=False)
        wait_until(gate.arrivals)
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=PATIENCE)["content"]["ename"] == "KeyboardInterrupt"
        assert run("assert await cell.divide.submit(4) == 3")["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_ctrl_c_ends_the_call_and_the_object_goes_on(subject, gate):
    def interrupt():
        wait_until(gate.arrivals)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            subject.hold(gate.path)
    finally:
        signal.signal(signal.SIGINT, before)
    assert subject.echo.submit(1).result(PATIENCE) == 1
    assert len(gate.arrivals()) == 1


def hears_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has background jobs ignore it


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_import_that_hangs_does_not_outlast_the_program(tmp_path, gate, number):
    (tmp_path / "slow.py").write_text(
        f"import pathlib, subjects\nsubjects.Subject().hold(pathlib.Path('{gate.path}'))"
    )
    text = "import understudy; understudy.Supervised(dict, backend='host', imports=['slow'])"
    process = start_script(tmp_path, text, preexec_fn=hears_sigint)
    wait_until(gate.arrivals)
    process.send_signal(number)
    finish(process, -number)
    wait_until(lambda: not is_alive(gate.arrivals()[0]))


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("raise ValueError", 1),
        ("os._exit(3)", 3),
        ("os.killpg(0, signal.SIGINT); held.result()", -signal.SIGINT),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_nothing_is_left_behind(tmp_path, gate, ending, status):
    (tmp_path / "tmp").mkdir()
    process = start_script(
        tmp_path,
        f"""
        import os, pathlib, signal, subprocess, time, understudy, subjects

        subject = understudy.Supervised(subjects.Subject, backend="host")
        sleep = ["sleep", "600"]
        child = subject.apply(lambda: subprocess.Popen(sleep, start_new_session=True).pid)
        while not subject.info().standbys_ready:
            time.sleep(0.002)
        info = subject.info()
        print(subject.apply(os.getppid), info.worker_pid, *info.standby_pids, child, flush=True)
        held = subject.hold.submit(gate := pathlib.Path("{gate.path}"))
        while not gate.exists():
            time.sleep(0.002)
        {ending}
        """,
        env={"TMPDIR": str(tmp_path / "tmp")},
        start_new_session=True,
        preexec_fn=hears_sigint,
    )
    out, err = finish(process, status)
    assert len(out.split()) == 4
    assert status or not any(word in err for word in ("Error", "Exception", "Fatal", "Warning"))
    wait_until(lambda: not any(is_alive(pid) for pid in out.split()))
    assert not list((tmp_path / "tmp").iterdir())


def test_a_fork_cannot_use_or_harm_the_object_and_can_make_its_own(tmp_path):
    out, _ = run_script(
        tmp_path,
        """
        import os, pathlib, sys, understudy, subjects

        with understudy.Supervised(subjects.Subject, backend="host") as subject:
            subject.hold.submit(pathlib.Path("gate"))
            batched = subject.together.submit("wanted")
            go, let_go = os.pipe()
            if not os.fork():
                os.read(go, 1)
                assert not batched.cancel()
                try:
                    subject.echo("the slot of the parent's next call")
                except understudy.Error as error:
                    print(error)
                print(understudy.Supervised(subjects.Subject, backend="host").echo("its own"))
                sys.exit()
            waiting = subject.echo.submit("still here")
            os.write(let_go, b".")
            assert not os.wait()[1]
            pathlib.Path("gate.open").touch()
            print(waiting.result(), batched.result()[0], subject.info().generation)
        """,
    )
    refusal, *rest = out.splitlines()
    assert "not to a fork" in refusal
    assert rest == ["its own", "still here wanted 1"]


def resources():
    return len(list(Path("/proc/self/fd").iterdir())), len(list(Path("/proc/self/task").iterdir()))


def test_close_waits_for_calls_and_then_frees_everything(subject):
    subject.echo.submit(0).result(PATIENCE)
    wait_until(lambda: subject.info().standbys_ready)
    gc.collect()
    before = resources()
    with understudy.Supervised(Subject, backend="host") as own:
        worker = own.info().worker_pid
        futures = [own.echo.submit(number) for number in range(50)] + [own.together.submit(50)]
    assert [future.result(0) for future in futures] == [*range(50), (50, 1)]
    assert not is_alive(worker)
    with pytest.raises(understudy.Error, match="closed"):
        own.echo(1)
    own.close()
    del own, futures
    wait_until(lambda: all(map(operator.le, resources(), before)))


def test_an_exception_in_a_with_block_fails_the_unfinished_calls(gate):
    with pytest.raises(KeyError), understudy.Supervised(Subject, backend="host") as own:
        futures = [own.hold.submit(gate.path), own.echo.submit(1), own.together.submit(1)]
        wait_until(gate.arrivals)
        raise KeyError
    assert {future.exception(PATIENCE).status for future in futures} == {"UST_E_SHUTDOWN"}


def test_an_object_that_is_dropped_ends_after_its_last_call(gate):
    future = understudy.Supervised(Subject, backend="host").hold.submit(gate.path)
    wait_until(gate.arrivals)
    gc.collect()
    gate.open()
    assert future.result(PATIENCE) is None
    wait_until(lambda: not is_alive(gate.arrivals()[0]))


def test_an_import_may_open_files_and_use_openmp(tmp_path, monkeypatch):
    pragma = "#pragma omp parallel reduction(+:n) num_threads(2)"
    source = f"int threads(void) {{ int n = 0;\n{pragma}\nn++; return n; }}"
    command = ["cc", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "team.so"]
    subprocess.run(command, input=source, text=True, check=True)
    (tmp_path / "busy.py").write_text(
        "import ctypes, os\n"
        "files = [open(__file__) for _ in range(4)]\n"
        f"team = ctypes.CDLL('{tmp_path}/team.so')\n"
        "team.threads()\n"
        "def work(): return team.threads(), {os.pread(f.fileno(), 6, 0) for f in files}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with understudy.Supervised(Subject, backend="host", imports=["busy"], deadline=PATIENCE) as own:
        assert own.apply(lambda: __import__("busy").work()) == (2, {b"import"})


def test_a_kernel_that_punches_no_holes_still_fails_over(tmp_path, monkeypatch):
    source = "#include <errno.h>\n" + "".join(
        f"int {name}(void) {{ errno = EOPNOTSUPP; return -1; }}"
        for name in ("fallocate", "fallocate64")
    )
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "sandbox.so"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "sandbox.so"), prepend=":")
    with understudy.Supervised(Subject, backend="host", standbys=0) as own:
        for number in range(3):
            with pytest.raises(understudy.CrashError):
                own.misbehave("abort")
            assert own.echo(number) == number


def test_a_worker_ignores_sigterm_and_its_own_children_do_not(subject):
    def terminate_children():
        import multiprocessing
        import time

        program = subprocess.Popen(["sleep", "600"])
        program.terminate()
        started = multiprocessing.get_context("fork").Event()
        fork = multiprocessing.get_context("fork").Process(
            target=lambda: (started.set(), time.sleep(600))
        )
        fork.start()
        started.wait()
        fork.terminate()
        fork.join()
        return program.wait(), fork.exitcode

    worker = subject.apply(os.getpid)
    os.kill(worker, signal.SIGTERM)
    os.kill(worker, signal.SIGINT)
    assert subject.apply.options(deadline=PATIENCE)(terminate_children) == (-signal.SIGTERM,) * 2
    assert subject.apply(os.getpid) == worker
