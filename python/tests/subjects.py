"""The classes that the tests supervise. Workers import this, so it imports little."""

import ctypes
import logging
import os
import signal
import threading
import time

import understudy


class PickyError(Exception):
    """Its constructor does not take its own `args`, so pickle alone cannot bring it back."""

    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


def misbehave(how):
    if how == "segfault":
        ctypes.string_at(8)
    elif how == "thread":
        (thread := threading.Thread(target=misbehave, args=["segfault"])).start()
        thread.join()
    elif how == "abort":
        os.abort()
    elif how == "exit":
        ctypes.CDLL(None).exit(3)
    elif how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "hang":
        while True:
            time.sleep(1)
    elif how == "raise":
        raise KeyError("bad item")
    return how


class Subject:
    def __init__(self, kept=None):
        self.kept = kept

    @property
    def trap(self):
        raise AssertionError("a property was run")

    def echo(self, value):
        """Gives it back."""
        return value

    def apply(self, function, *args, **kwargs):
        return function(*args, **kwargs)

    def keep(self, value):
        self.kept = value

    def on_kept(self, function):
        return function(self.kept)

    def misbehave(self, how):
        return misbehave(how)

    def hold(self, path, array=None):
        if array is not None:
            array += 1
        with path.open("a") as arrivals:
            print(os.getpid(), file=arrivals)
        while not path.with_suffix(".open").exists():
            time.sleep(0.002)
        return array

    @understudy.method(batch=8, max_wait=0)
    def together(self, items):
        return [(misbehave(item), len(items)) for item in items]

    @understudy.method(batch=8, max_wait=0)
    def add(self, lefts, rights):
        self.kept = lefts
        return [left + right for left, right in zip(lefts, rights, strict=True)]

    @understudy.method(batch=8, max_wait=0)
    def too_few(self, items):
        return items[1:]

    @understudy.method(deadline=0.2)
    def hang(self):
        misbehave("hang")

    def log(self, text):
        logging.getLogger("subject").warning("got %s", text, extra={"odd": lambda: None})
        logging.getLogger("subject").debug("too quiet")

    def close(self):
        return "the object's own"

    def __call__(self, value):
        return -value


class Fussy:
    """Its set-up fails while the file exists."""

    def __init__(self, path):
        if path.exists():
            misbehave(path.read_text())

    def pid(self):
        return os.getpid()
