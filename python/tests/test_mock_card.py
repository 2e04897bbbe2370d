"""The cuda backend's paths that need no kernel, on the mock driver of tests/gpu/mock."""

import ctypes
import os
import subprocess

import numpy
import pytest

import understudy
from subjects import Subject
from support import HERE, PATIENCE, wait_until

ILLEGAL_ADDRESS, ASSERT = 700, 710


@pytest.fixture(scope="module", autouse=True)
def mock_card(tmp_path_factory):
    if not (mock := os.environ.get("UNDERSTUDY_MOCK_DRIVER")):
        pytest.skip("only scripts/test builds the mock driver, and only with the CUDA toolkit")
    folder = tmp_path_factory.mktemp("card")
    library = ["-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "driver.c", *library, "-ldl"], check=True)
    (folder / "state").write_bytes(bytes(1 << 16))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOCK", mock)
        patch.setenv("UNDERSTUDY_TEST_CARD", str(folder / "state"))
        patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
        yield


@pytest.fixture(scope="module")
def on_card(mock_card):
    weights = understudy.sealed(numpy.arange(1000))
    with understudy.Supervised(Subject, weights, backend="cuda") as supervised:
        yield supervised


@pytest.mark.parametrize("shows", ["raised", "caught", "never"])
@pytest.mark.parametrize(
    ("error", "kind"),
    [(ASSERT, understudy.DeviceAssertError), (ILLEGAL_ADDRESS, understudy.IllegalAddressError)],
)
def test_a_dead_context_is_the_calls_fault_however_it_shows(on_card, error, kind, shows):
    def forward():
        ctypes.CDLL("libcuda.so.1").launch_bad_kernel(error)
        try:
            if shows != "never":
                raise RuntimeError("CUDA error")
        except RuntimeError:
            if shows == "raised":
                raise

    generation = on_card.info().generation
    guilty, innocent = on_card.apply.submit(forward), on_card.on_kept.submit(numpy.sum)
    raised = guilty.exception(PATIENCE)
    assert (type(raised), raised.blame) == (kind, "guilty")
    assert ("in forward" in str(raised.__cause__)) == (shows == "raised")
    assert innocent.result(PATIENCE) == 499_500
    assert on_card.info().generation == generation + 1


def test_an_exception_with_a_live_context_is_only_that(on_card):
    generation = on_card.info().generation
    with pytest.raises(ValueError, match="read-only"):
        on_card.on_kept(lambda kept: kept.fill(0))
    assert on_card.info().generation == generation


def test_an_import_that_starts_cuda_is_left_to_each_worker(tmp_path, monkeypatch, caplog):
    (tmp_path / "eager.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    monkeypatch.syspath_prepend(tmp_path)
    with understudy.Supervised(Subject, backend="cuda", imports=["eager"]) as subject:
        assert subject.apply(lambda: "eager" in __import__("sys").modules)
        wait_until(lambda: subject.info().standbys_ready)
    assert "starts CUDA" in caplog.text
