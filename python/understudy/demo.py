"""A service that answers through a real crash: python -m understudy.demo"""

from __future__ import annotations

import argparse
import ctypes
import json
import logging
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
from numpy.typing import NDArray

import understudy

CLIENTS = 4
REQUESTS = 250  # of each
ROWS = 4096
WILD_ROW = 1 << 40


class Embeddings:
    """Looks rows up by their address and checks no index, as a kernel would."""

    def __init__(self, table: NDArray[numpy.float32]) -> None:
        self.table = table

    @understudy.method(idempotent=True)
    def row(self, index: int) -> bytes:
        size = self.table.strides[0]
        return ctypes.string_at(self.table.ctypes.data + index * size, size)


class Demo:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.began = time.monotonic()
        self.table = numpy.random.default_rng(1).random((ROWS, 64), numpy.float32)
        self.under_way = threading.Barrier(CLIENTS + 1)
        self.crashed = threading.Event()

    def say(self, text: str, **facts: object) -> None:
        ms = round((time.monotonic() - self.began) * 1e3, 1)
        print(
            json.dumps({"ms": ms, "event": text, **facts})
            if self.as_json
            else f"{ms:9.1f} ms  {text}",
            flush=True,
        )

    def client(self, service: understudy.Supervised, number: int) -> list[tuple[str, float]]:
        """Asks before, during and after the crash. Returns how each call ended, and its time."""
        results: list[tuple[str, float]] = []
        left = REQUESTS // 2
        while left:
            if len(results) == REQUESTS // 2:
                self.under_way.wait()
            left -= self.crashed.is_set()
            index, began = (number + CLIENTS * len(results)) % ROWS, time.monotonic()
            try:
                ending = "right" if service.row(index) == self.table[index].tobytes() else "wrong"
            except understudy.Error:
                ending = "failed"
            results.append((ending, time.monotonic() - began))
        return results

    def send_bad_request(self, service: understudy.Supervised) -> bool:
        self.under_way.wait()
        self.say(
            f"one more request asks for row {WILD_ROW}, and the worker prints its stack as it dies"
        )
        try:
            service.row(WILD_ROW)
        except understudy.CrashError as error:
            self.say(f"it fails alone: {error}")
            return True
        finally:
            self.crashed.set()
        return False

    def run(self) -> dict[str, Any]:
        with understudy.Supervised(
            Embeddings, understudy.sealed(self.table), backend="host"
        ) as service:
            deadline = time.monotonic() + 30
            while not service.info().standbys_ready and time.monotonic() < deadline:
                time.sleep(0.001)
            self.say(
                f"worker {service.info().worker_pid} serves {CLIENTS} clients, and has a standby"
            )
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(self.client, service, number) for number in range(CLIENTS)]
                guilty_failed = self.send_bad_request(service)
            info = service.info()
        endings, times = zip(
            *(result for client in clients for result in client.result()), strict=True
        )
        self.say(f"worker {info.worker_pid} has taken over, with the same sealed table")
        return {
            "generation": info.generation,
            "requests": len(endings),
            "innocent_failed": endings.count("failed"),
            "wrong": endings.count("wrong"),
            "guilty_failed": int(guilty_failed),
            "longest_wait_ms": round(max(times) * 1e3, 1),
        }


def main() -> int:
    parser = argparse.ArgumentParser("python -m understudy.demo", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    as_json = parser.parse_args().json
    logging.getLogger("understudy").setLevel(logging.ERROR)
    totals = Demo(as_json).run()
    totals["ok"] = bool(totals["guilty_failed"] and not totals["innocent_failed"] + totals["wrong"])
    print(
        json.dumps(totals)
        if as_json
        else "\n" + ", ".join(f"{key}: {value}" for key, value in totals.items())
    )
    return 0 if totals["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
