"""What the tests share."""

import functools
import importlib.util
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import understudy

PATIENCE = 60
HERE = Path(__file__).parent


def needs(module):
    missing = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(missing, reason=f"{module} is not installed")


@functools.cache
def why_no_card():
    try:
        understudy.Device(backend="cuda", standbys=0).close()
    except understudy.Error as error:
        if error.status != "UST_E_NO_DEVICE":
            raise
        return str(error)
    return None


def require(backend):
    if backend == "cuda" and why_no_card():
        pytest.skip("there is no card")
    return backend


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.002)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def start_script(folder, text, *arguments, **options):
    """Its classes are in `__main__`, and it can import `subjects`."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text))
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, script, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path, **options.pop("env", {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=3 * PATIENCE)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def run_script(folder, text, *arguments, **options):
    return finish(start_script(folder, text, *arguments, **options))
