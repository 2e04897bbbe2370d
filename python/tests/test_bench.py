import json
import subprocess
import sys

from support import HERE, needs


def rows_of(*arguments):
    command = [sys.executable, HERE.parent / "bench", "--json", "--divide", "100", *arguments]
    out = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    rows = [json.loads(line) for line in out.splitlines()]
    assert all(row["value"] > 0 and row["unit"] == "ns" and row["threads"] for row in rows)
    return {(row["name"], row["subject"]): row for row in rows}


def test_a_call_is_measured_beside_its_baseline():
    rows = rows_of("python-call", "python-array")
    for name in "python-call", "python-array", "python-array/idempotent", "python-array/result":
        assert rows[name, "understudy"]["checksum"] == rows[name, "raw"]["checksum"]


@needs("transformers")
def test_a_model_is_measured_through_real_faults():
    rows = rows_of("python-gpt2", "python-failover", "python-storm")
    assert len({row["checksum"] for row in rows.values()}) == 1
    storm = rows["python-storm", "understudy"]
    assert (storm["faults"], storm["guilty_failed"], storm["innocent_failed"]) == (2, 2, 0)
