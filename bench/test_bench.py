"""Runs the benchmark program at a small size and checks what it prints. Nothing here is timed."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import unittest

BENCH = sys.argv.pop(1)
NAMES = ("pingpong ring counting fanin fanout big skynet idle burst idle-cpu restart parallel "
         "ask kv stages latency handoff scale").split()
FIELDS = {"name": str, "subject": str, "threads": int, "value": (int, float), "unit": str,
          "checksum": int}

# At a thousandth of the full size.
CHECKSUMS = {"pingpong": 2001000, "pingpong/pairs": 16 * 500500,
             "ring": 444, "counting": 50005000, "counting/paced": 50005000,
             "fanin": 505000, "fanout/paced": 303000, "skynet": 499500, "idle": 1000,
             "burst": 50005000, "restart": 100, "restart/500": 500, "scale/links": 1100,
             "ask": 2 * 2001000, "kv": 15882190545661070989, "stages": 14235561747716109440}


def bench(*arguments, env=None):
    return subprocess.run([BENCH, "--divide", "1000", "--runs", "1", *arguments], env=env,
                          capture_output=True, text=True, check=False)


def bench_with_erlang(pingpong_checksum):
    """With no C++ compiler, and an `erl` that takes 1,000 ns a message and 4,000 ns a hop."""
    scripts = {"erlc": "true",
               "erl": f"""case "$*" in
                   *"main pingpong 2000") echo pingpong erlang-0 1 4000 0.004 {pingpong_checksum};;
                   *"main ring 10000") echo ring erlang-0 1 10000 0.04 444;;
               esac"""}
    with tempfile.TemporaryDirectory() as folder:
        for name, body in scripts.items():
            script = pathlib.Path(folder, name)
            script.write_text(f"#!/bin/sh\n{body}\n", encoding="ascii")
            script.chmod(0o755)
        env = dict(os.environ, PATH=f"{folder}:{os.environ['PATH']}", CXX=f"{folder}/none")
        return bench("--json", "--peers", "--threads", "1", "pingpong", "ring", env=env)


def results(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


class Bench(unittest.TestCase):
    def test_every_workload_gives_its_checksum_in_one_json_object_for_each_thread_count(self):
        run = bench("--json", "--threads", "1,2", *NAMES)
        self.assertEqual(run.returncode, 0, run.stderr)
        listed = bench("--list", *NAMES).stdout.split()
        self.assertLess(set(CHECKSUMS), set(listed))
        self.assertEqual([(row["name"], row["threads"]) for row in results(run)],
                         [(name, threads) for name in listed for threads in (1, 2)])
        for row in results(run):
            for field, kind in FIELDS.items():
                self.assertIsInstance(row[field], kind, row)
            if row["name"] in CHECKSUMS:
                self.assertEqual(row["checksum"], CHECKSUMS[row["name"]], row)

    def test_watch_gives_a_ratio_for_each_means_and_the_cost_of_each_format(self):
        run = bench("--json", "--device", "host", "watch")
        self.assertEqual(run.returncode, 0, run.stderr)
        rows = {row["name"]: row for row in results(run)}
        for name, checksum, figures in (("pingpong", 500500, "trace snapshots count_mail"),
                                        ("counting", 2001000, "trace snapshots count_mail"),
                                        ("gpu-launch", 100, "trace snapshots"),
                                        ("snapshot", 100, "tree json prometheus")):
            row = rows[f"watch/{name}"]
            self.assertEqual(row["checksum"], checksum, row)
            self.assertGreater(min(row[figure] for figure in figures.split()), 0, row)

    def test_a_name_selects_its_variants_and_not_longer_names(self):
        self.assertEqual(bench("--list", "idle", "ring").stdout.split(), ["ring", "ring/1k", "idle"])

    def test_the_value_is_the_median_of_the_runs_shown_as_progress(self):
        run = bench("--json", "--runs", "3", "big")
        (row,) = results(run)
        shown = sorted(float(line.split()[-2]) for line in run.stderr.splitlines())
        self.assertEqual([row["min"], row["value"], row["max"]], shown)

    def test_the_table_has_a_heading_and_a_row_for_each_result(self):
        rows = [line.split() for line in bench("--threads", "1", "big").stdout.splitlines()]
        self.assertEqual([row[:3] for row in rows],
                         [["name", "subject", "threads"], ["big", "understudy", "1"]])

    def test_bad_usage_gets_one_line_that_names_the_cause(self):
        for arguments in (["nonesuch"], ["ping"], ["--frob"], ["--threads"], ["--threads", "0"],
                          ["--threads", "1025"], ["--runs", "-1"], ["--runs", "2x"],
                          ["--device", "tpu"]):
            run = bench(*arguments)
            self.assertEqual((run.returncode, run.stdout), (2, ""), arguments)
            (line,) = run.stderr.splitlines()
            self.assertIn(arguments[-1], line)

    def test_a_peer_gets_ratios_and_a_mean_and_a_missing_peer_one_line(self):
        run = bench_with_erlang(CHECKSUMS["pingpong"])
        self.assertEqual(run.returncode, 0, run.stderr)
        self.assertEqual(run.stderr.count("leaving out caf"), 1)
        rows = {(row["name"], row["subject"]): row for row in results(run)}
        for name, cost in (("pingpong", 1000), ("ring", 4000), ("geomean", 2000)):
            ours, theirs = rows[name, "understudy"], rows[name, "erlang"]
            self.assertEqual(theirs["value"], cost)
            self.assertAlmostEqual(theirs["ratio"] * ours["value"] / cost, 1, places=3)
            self.assertEqual(ours["speedup"], theirs["ratio"])

    def test_a_wrong_checksum_fails_the_program_and_the_rest_still_run(self):
        run = bench_with_erlang(7)
        self.assertEqual(run.returncode, 1)
        self.assertIn("pingpong: erlang gave checksum 7, not 2001000", run.stderr)
        self.assertEqual([row["name"] for row in results(run) if row["subject"] == "erlang"],
                         ["ring"])


unittest.main()
