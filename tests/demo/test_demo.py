"""Runs the search service on the host backend, as its user would. usage: test_demo.py PROGRAM"""
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = os.path.abspath(sys.argv.pop(1))
DRAW = Path(__file__).resolve().parents[2] / "scripts/draw_failover.py"
DEADLINE = 60
STAGING = 16 << 20
LONGEST_PATTERN = 1 << 16
# ThreadSanitizer would otherwise sleep for a second at the end of each run.
os.environ["TSAN_OPTIONS"] = "atexit_sleep_ms=0:" + os.environ.get("TSAN_OPTIONS", "")

TEXT = b"abracadabra aaaa\0\xff\n" * 1000
COUNTS = {b"abra": 2000, b"aa": 3000, b"a": 9000, b"\0\xff": 1000, b" ": 1000, b"zebra": 0}


class Demo(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, data):
        (self.folder / name).write_bytes(data)
        return name

    def inputs(self, text=TEXT, patterns=b"\n".join(COUNTS)):
        return ["--patterns", self.write("list", patterns), self.write("text", text)]

    def run_demo(self, *arguments, **how):
        return subprocess.run([PROGRAM, "--device", "host", *arguments], cwd=self.folder,
                              capture_output=True, text=True, timeout=DEADLINE, **how)

    def passing(self, *arguments, **how):
        result = self.run_demo(*arguments, **how)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def counts(self, text, patterns):
        result = self.passing("--json", "--fault", "none", *self.inputs(text, patterns))
        return json.loads(result.stdout)["counts"]


class Faults(Demo):
    def test_every_kind_costs_one_generation_and_no_answer(self):
        causes = {"illegal": "SIGSEGV", "trap": "SIG(ILL|TRAP)", "hang": "deadline",
                  "kill": "worker"}
        for fault, cause in causes.items():
            with self.subTest(fault):
                result = self.passing("--json", "--fault", fault, "--repeat", "40", *self.inputs())
                self.assertEqual(json.loads(result.stdout),
                                 {"device": "host", "counts": list(COUNTS.values()), "faults": 1,
                                  "generation": 2, "uploads": 1, "contained": 0}, result.stderr)
                self.assertRegex(result.stderr, f"(?s)generation 1 is lost [^\n]*{cause}.*"
                                                "generation 1 -> 2.*refused as stale.*all 240 ")

    def test_without_a_fault_the_first_generation_lasts(self):
        result = json.loads(self.passing("--json", "--fault", "none", *self.inputs()).stdout)
        self.assertEqual((result["faults"], result["generation"]), (0, 1))

    def test_a_single_request_is_answered_after_the_fault(self):
        result = self.passing(*self.inputs(patterns=b"abra"))
        self.assertRegex(result.stdout, r'(?s)generation 1 -> 2.*all 1 .* 2000  "abra"')

    def test_with_no_arguments_it_searches_its_own_sources_through_a_fault(self):
        self.assertRegex(self.passing().stdout, r'(?s)SIGSEGV.*stale.* [1-9]\d+  "actor"')


class Guards(Demo):
    def outcome(self, guard, fault):
        result = self.passing("--json", "--guard", guard, "--fault", fault, "--repeat", "40",
                              *self.inputs())
        found = json.loads(result.stdout)
        self.assertEqual((found["counts"], found["uploads"]), (list(COUNTS.values()), 1))
        return (found["contained"], found["faults"], found["generation"]), result.stderr

    def test_a_bad_kernel_costs_only_its_own_job(self):
        for fault, cause in {"illegal": "bounds", "trap": "trap", "hang": "deadline"}.items():
            with self.subTest(fault):
                counts, timeline = self.outcome("on", fault)
                self.assertEqual(counts, (1, 0, 1), timeline)
                self.assertRegex(timeline, f"(?s)a guard ends the bad request: kernel {fault}<<<"
                                           f"[^\n]*{cause}.*still good.*all 240 .*replayed: 0.*"
                                           "ok  the fault was contained")
                self.assertNotIn("is lost", timeline)

    def test_a_kill_still_costs_a_generation(self):
        counts, timeline = self.outcome("on", "kill")
        self.assertEqual(counts, (0, 1, 2), timeline)
        self.assertIn("refused as stale", timeline)

    def test_good_requests_raise_no_alarm(self):
        self.assertEqual(self.outcome("on", "none")[0], (0, 0, 1))

    def test_with_guards_off_a_bad_kernel_costs_a_generation(self):
        self.assertEqual(self.outcome("off", "illegal")[0], (0, 1, 2))


class Trace(Demo):
    def draw(self, name):
        return subprocess.run([sys.executable, DRAW, name], cwd=self.folder, capture_output=True,
                              text=True, timeout=DEADLINE)

    def test_it_replaces_the_file_names_the_actors_and_can_be_drawn(self):
        for fault in "illegal", "hang", "kill":
            with self.subTest(fault):
                self.write("trace", b"x" * (8 << 20))
                self.passing("--trace", "trace", "--fault", fault, "--repeat", "40", *self.inputs())
                events = json.loads((self.folder / "trace").read_bytes())["traceEvents"]
                self.assertLess({"dispatcher", "client 1", "client 50", "saboteur", "count",
                                 "context lost", "failover"}, {event["name"] for event in events})
                drawn = self.draw("trace")
                self.assertEqual(drawn.returncode, 0, drawn.stderr)
                words = " ".join(ElementTree.fromstring(drawn.stdout).itertext())
                self.assertRegex(words, r"(?s)stream 4.*context serves after [\d.]+ ms")
                self.assertEqual(f"only '{fault}' fails" in words, fault != "kill", words)

    def test_what_holds_no_failover_is_not_drawn(self):
        self.passing("--trace", "calm", "--fault", "none", *self.inputs())
        for name, cause in [("calm", "no failover"), ("missing", "No such file"),
                            ("text", "not a trace"), (self.write("other", b"[1]"), "not a trace")]:
            drawn = self.draw(name)
            self.assertEqual((drawn.returncode, drawn.stdout), (2, ""), drawn.stderr)
            self.assertIn(cause, drawn.stderr)

    def test_a_full_disk_fails_the_run(self):
        result = self.run_demo("--trace", "/dev/full", "--fault", "none", *self.inputs())
        self.assertEqual(result.returncode, 1)
        self.assertIn("No space left", result.stderr)


def children_of(parent):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            found += map(int, children.read_text().split())
    return found


def kill_children(parent):
    """Kills a random share of the workers of a spawner, and returns how many."""
    killed = 0
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid in map(int, children.read_text().split()):
                handle = os.pidfd_open(pid)  # so that the number cannot pass to another process
                try:
                    is_child = f"\nPPid:\t{parent}\n" in Path(f"/proc/{pid}/status").read_text()
                    if is_child and random.random() < 0.7:
                        signal.pidfd_send_signal(handle, signal.SIGKILL)
                        killed += 1
                finally:
                    os.close(handle)
    return killed


class OutsideKills(Demo):
    def run_under_fire(self, cue, arguments):
        """Kills workers from when the timeline shows `cue`. Returns the result and the kills."""
        timeline = self.folder / "timeline"
        with timeline.open("w") as stderr, subprocess.Popen(
                [PROGRAM, "--device", "host", "--json", *arguments], cwd=self.folder,
                stdout=subprocess.PIPE, stderr=stderr) as demo:
            try:
                killed, deadline = 0, time.monotonic() + DEADLINE
                while killed < 8 and demo.poll() is None and time.monotonic() < deadline:
                    if cue in timeline.read_text():
                        killed += sum(map(kill_children, children_of(demo.pid)))
                    time.sleep(random.uniform(0, 0.02))
                output = demo.communicate(timeout=DEADLINE)[0]
            finally:
                demo.kill()
        self.assertEqual(demo.returncode, 0, timeline.read_text())
        return json.loads(output), killed

    def survives(self, cue, arguments, counts, contexts=1):
        """A run may end before a kill reaches its active worker, and is then made again."""
        deadline = time.monotonic() + DEADLINE
        while time.monotonic() < deadline:
            result, killed = self.run_under_fire(cue, arguments)
            self.assertEqual((result["counts"], result["uploads"]), (counts, 1))
            if killed and result["faults"] >= contexts + ("none" not in arguments):
                return
        self.fail("no kill cost the device a context")

    def test_kills_from_the_start_change_no_count(self):
        """On a slow machine they all hit workers that are starting, and so cost no context."""
        self.survives("", ["--repeat", "50", *self.inputs()], list(COUNTS.values()), contexts=0)

    def test_kills_during_the_upload_change_no_count(self):
        text = (b"dle" + bytes(STAGING - 6) + b"nee") * 3  # each match spans two pieces
        self.survives("is open", self.inputs(text, b"needle\ndle"), [2, 3])

    def test_kills_during_the_searches_change_no_count(self):
        arguments = ["--fault", "none", "--repeat", "300", *self.inputs()]
        self.survives("requests to send", arguments, list(COUNTS.values()))

    def test_kills_during_the_fault_change_no_count(self):
        arguments = ["--fault", "hang", "--repeat", "40", *self.inputs()]
        self.survives("one more request", arguments, list(COUNTS.values()))


class Input(Demo):
    def test_an_empty_file_counts_zero(self):
        self.assertEqual(self.counts(b"", b"a\nbc\n"), [0, 0])

    def test_matches_overlap_and_reach_both_ends(self):
        patterns = b"aba\nababa\nababab\na\nba\naba"
        self.assertEqual(self.counts(b"ababa", patterns), [2, 1, 0, 3, 2, 2])

    def test_a_pattern_may_be_as_long_as_the_limit(self):
        self.assertEqual(self.counts(b"a" * (LONGEST_PATTERN + 9), b"a" * LONGEST_PATTERN), [10])

    def test_a_list_may_have_a_bom_crlf_blank_lines_and_no_last_newline(self):
        patterns = b"\xef\xbb\xbfabra\r\n\r\n\naa\r\ncad"
        self.assertEqual(self.counts(TEXT, patterns), [2000, 3000, 1000])

    def test_a_list_may_be_a_pipe(self):
        result = self.passing("--json", "--patterns", "/dev/stdin", self.write("text", TEXT),
                              input="abra\n")
        self.assertEqual(json.loads(result.stdout)["counts"], [2000])

    def test_patterns_are_shown_escaped(self):
        result = self.passing("--fault", "none", *self.inputs(patterns=b'\x1b[2J"\\\xff\n'))
        self.assertIn(r'0  "\x1b[2J\"\\\xff"', result.stdout)

    def test_help_lists_the_options(self):
        self.assertIn("--patterns LIST", self.passing("--help").stdout)

    def refuses(self, arguments, cause, **how):
        with self.subTest(arguments):
            result = self.run_demo(*arguments, **how)
            self.assertEqual((result.returncode, result.stdout), (2, ""), result.stderr)
            self.assertRegex(result.stderr, rf"\Asearch: [^\n]*{cause}[^\n]*\n\Z")

    def test_bad_usage_gets_one_line(self):
        self.refuses(["--colour"], "unknown option '--colour'")
        self.refuses(["-xy"], "unknown option '-x'")
        self.refuses(["--fault"], "--fault needs a value")
        self.refuses(["--fault", "flood"], "not 'flood'")
        self.refuses(["--device", "tpu"], "not 'tpu'")
        self.refuses(["--guard", "yes"], "on or off, not 'yes'")
        self.refuses(["one", "two"], "only one FILE")
        for repeat in ["0", "-1", "", "2x", "1e3", "9" * 30]:
            self.refuses(["--repeat", repeat], "--repeat takes")

    def test_asking_for_cuda_without_a_gpu_gets_one_line(self):
        no_cards = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        self.refuses(["--device", "cuda"], "(?i:cuda)", env=no_cards)

    def test_a_bad_file_gets_one_line(self):
        os.mkfifo(self.folder / "pipe")
        self.refuses(["missing\nfile"], "No such file")
        self.refuses(["."], "Is a directory")
        for unsized in ["pipe", "/proc/self/status", "/dev/zero"]:
            self.refuses([unsized], "size is unknown")
        huge = self.folder / self.write("huge", b"")
        os.truncate(huge, 1 << 40)
        self.refuses([huge], "too large")
        huge.chmod(0)
        if not os.access(huge, os.R_OK):
            self.refuses([huge], "Permission denied")

    def test_a_trace_that_cannot_be_written_gets_one_line_and_harms_no_file(self):
        os.mkfifo(self.folder / "pipe")
        for path, cause in [("missing/trace", "No such file"), ("", "No such file"),
                            (".", "Is a directory"), ("pipe", "nothing reads"),
                            ("./text", "is an input"), ("list", "is an input")]:
            self.refuses(["--trace", path, *self.inputs()], cause)
            self.assertEqual((self.folder / "text").read_bytes(), TEXT)

    def test_a_bad_list_gets_one_line(self):
        self.refuses(["--patterns", "missing"], "No such file")
        self.refuses(["--patterns", "."], "Is a directory")
        self.refuses(["--patterns", "/dev/zero"], "larger than")
        lists = [(b"", "no patterns"), (b"\r\n\n", "no patterns"), (b"one\rtwo\r", "CR alone"),
                 (b"a\n" + b"b" * (LONGEST_PATTERN + 1), "line 2 .* longer than")]
        lists += [("one\r\ntwo\r\n".encode(code), "UTF-16")
                  for code in ["utf-16", "utf-16-le", "utf-16-be"]]
        for data, cause in lists:
            self.refuses(["--patterns", self.write("list", data)], cause)


if __name__ == "__main__":
    unittest.main()
