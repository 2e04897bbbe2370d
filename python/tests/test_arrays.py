"""NumPy arrays as arguments, results and sealed weights."""

import ctypes
import os
from pathlib import Path

import numpy
import pytest

import understudy
from subjects import Subject
from support import PATIENCE

DTYPES = ["?", "u1", ">i2", "f2", "f8", "c16", "M8[ms]", "U3", "u1,f8", "O"]
LAYOUTS = {
    "C": lambda array: array,
    "Fortran": numpy.asfortranarray,
    "strided": lambda array: array[::-2, :, 1::2],
    "permuted": lambda array: array.transpose(1, 0, 2),
    "broadcast": lambda array: numpy.broadcast_to(array[0], array.shape),
    "empty": lambda array: array[:0],
    "no dimensions": lambda array: array[1, 1, 1, ...],
}


def shared_bytes(subject):
    """Of the file that calls travel through."""

    def measure():
        links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
        (file,) = (link for link in links if "understudy-calls" in os.readlink(link))
        return file.stat().st_blocks * 512

    return subject.apply(measure)


@pytest.mark.parametrize("rows", [2, 400])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_type_and_layout_comes_back_equal_and_writable(subject, layout, rows):
    for dtype in DTYPES:
        array = LAYOUTS[layout]((numpy.arange(rows * 400) % 97).reshape(rows, 20, 20).astype(dtype))
        back = subject.echo(array)
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert numpy.array_equal(back, array)
        assert back.flags.writeable
        assert layout != "Fortran" or back.flags.f_contiguous


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_that_two_threads_copy_arrives_whole(subject, order):
    array = numpy.random.default_rng(0).integers(1, 256, (3001, 3001), "u1").copy(order)
    assert numpy.array_equal(subject.echo(array), array)


def test_arrays_travel_inside_containers_and_stay_one_array(subject):
    large, masked = numpy.arange(100_000), numpy.ma.masked_less(numpy.arange(100_000), 5)
    back = subject.echo({"twice": [large, large], "masked": masked, "other": -large})
    assert back["twice"][0] is back["twice"][1]
    assert numpy.array_equal(back["twice"][0], -back["other"])
    assert back["masked"].count() == masked.count()


def test_a_large_argument_is_a_view_of_shared_memory(subject):
    def file_of(array):
        for line in Path("/proc/self/maps").read_text().splitlines():
            low, high = (int(word, 16) for word in line.split()[0].split("-"))
            if low <= array.ctypes.data < high:
                return line
        return ""

    assert "understudy-calls" in subject.apply(file_of, numpy.zeros(100_000))


@pytest.mark.parametrize("idempotent", [False, True])
def test_no_later_call_changes_an_array_that_either_side_has_kept(subject, idempotent):
    subject.keep.options(idempotent=idempotent)(numpy.full(100_000, 1))
    first = subject.echo(numpy.full(100_000, 2))
    subject.echo(numpy.full(100_000, 3))
    assert set(subject.on_kept(numpy.unique)) == {1}
    assert set(first) == {2}


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_call_that_changes_its_argument_leaves_no_trace_in_the_next(subject, idempotent):
    def change(array, place):
        seen = set(array)
        array[place] = -1
        return seen

    apply = subject.apply.options(idempotent=idempotent)
    for number, place in enumerate([slice(0), 99_999, 0, slice(0), slice(None), slice(0)]):
        assert apply(change, numpy.full(100_000, number), place) == {number}


def test_an_argument_is_copied_when_it_is_submitted(subject, gate):
    subject.hold.submit(gate.path)
    array = numpy.ones(100_000)
    future = subject.apply.submit(numpy.sum, array)
    array[:] = 0
    gate.open()
    assert future.result(PATIENCE) == 100_000


def test_a_burst_of_large_calls_gives_its_memory_back(subject, gate):
    before, size = shared_bytes(subject), 1 << 20
    subject.hold.submit(gate.path)
    futures = [subject.echo.submit(numpy.ones(size, "u1")) for _ in range(100)]
    gate.open()
    assert all(future.result(PATIENCE).sum() == size for future in futures)
    assert shared_bytes(subject) - before < 25 * size


def test_sealed_weights_are_one_read_only_copy_that_outlives_its_workers():
    large = numpy.arange(5 << 20, dtype="f8")  # more than one round of the upload
    weights = {"large": large, "tied": large, "small": numpy.eye(3)[:, ::2].T, "none": large[:0]}

    def overwrite(kept):
        ctypes.memset(kept["large"].ctypes.data, 1, 8)

    def address(kept):
        assert kept["tied"] is kept["large"]
        return kept["large"].ctypes.data

    with understudy.Supervised(Subject, understudy.sealed(weights), backend="host") as subject:
        assert subject.info().memory_used >= large.nbytes
        assert subject.info().memory_used < 2 * large.nbytes
        first = subject.on_kept(address)
        with pytest.raises(ValueError, match="read-only"):
            subject.on_kept(lambda kept: kept["large"].fill(1))
        with pytest.raises(understudy.CrashError):
            subject.on_kept(overwrite)
        assert subject.on_kept(address) == first
        back = subject.on_kept(dict)
    assert all(numpy.array_equal(back[name], weights[name]) for name in weights)
