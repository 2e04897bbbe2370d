"""A pytest plugin that ends with a line for each test, as scripts/totals.py counts them."""

import re

VERDICTS = {"passed": "PASS", "failed": "FAIL", "error": "FAIL", "skipped": "SKIP"}


def pytest_terminal_summary(terminalreporter):
    for outcome, verdict in VERDICTS.items():
        for report in terminalreporter.stats.get(outcome, []):
            file, _, test = report.nodeid.partition("::")
            why = report.longrepr[2].removeprefix("Skipped: ") if outcome == "skipped" else ""
            name = re.sub(r"[\s:]", "_", test or "all")
            terminalreporter.write_line(f"[{verdict}] {file}::{name}: {why}")
