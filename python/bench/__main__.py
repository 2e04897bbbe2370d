"""The Python package's benchmarks."""

from __future__ import annotations

import argparse
import importlib.util
import json
import logging
import sys
from collections.abc import Iterator

import calls
import understudy
from rows import Row, Settings, WrongResult

WITH_MODEL = ("python-gpt2", "python-failover", "python-storm")
NAMES = ("python-call", "python-array", *WITH_MODEL)


def measure(names: list[str], settings: Settings) -> Iterator[Row]:
    if "python-call" in names:
        yield from calls.empty_call(settings)
    if "python-array" in names:
        yield from calls.large_array(settings)
    if chosen := [name for name in WITH_MODEL if name in names]:
        import gpt2

        yield from gpt2.measure(chosen, settings)


def show(row: Row) -> str:
    scale, unit = (1e6, "ms") if row["value"] >= 1e6 else (1e3, "us")
    usual = "name", "subject", "threads", "value", "unit", "checksum"
    rest = ", ".join(f"{key} {value}" for key, value in row.items() if key not in usual)
    return f"{row['name']:28}{row['subject']:12}{row['value'] / scale:10.2f} {unit}  {rest}"


def main() -> int:
    parser = argparse.ArgumentParser("bench-python", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--device", choices=["auto", "host", "cuda"], default="auto")
    parser.add_argument("--divide", type=int, default=1, metavar="N", help="make 1/N of the calls")
    parser.add_argument(
        "--peers",
        action="store_true",
        help="also run a Ray actor; Ray opens ports, and may contact cloud metadata services",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    options = parser.parse_args()
    has_model = all(map(importlib.util.find_spec, ["torch", "transformers"]))
    names = options.names or [name for name in NAMES if has_model or name not in WITH_MODEL]
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)}")
    if options.divide < 1:
        parser.error("--divide must be at least 1")
    if options.peers and not importlib.util.find_spec("ray"):
        parser.error("--peers needs ray")
    if not has_model:
        if set(names) & set(WITH_MODEL):
            parser.error("those with a model need torch and transformers")
        print("leaving out those with a model, which need torch and transformers", file=sys.stderr)
    logging.getLogger("understudy").setLevel(logging.ERROR)
    try:
        for row in measure(names, Settings(options.device, options.divide, options.peers)):
            print(json.dumps(row) if options.json else show(row), flush=True)
    except (WrongResult, understudy.Error) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
