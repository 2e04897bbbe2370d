"""Runs the example. Usage: test_neighbours.py PROGRAM WORKER host|cuda CLASS..."""

import json
import math
import random
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, WORKER, BACKEND = (sys.argv.pop(1) for _ in range(3))
SKIPPED = 77


def fvecs(vectors):
    return b"".join(struct.pack(f"<i{len(vector)}f", len(vector), *vector) for vector in vectors)


def run(*arguments):
    return subprocess.run([PROGRAM, "--device", BACKEND, "--json", *map(str, arguments)],
                          capture_output=True, text=True, check=False)


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name


class Service(Case):
    def serve(self, *arguments, **expected):
        ran = run(*arguments)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        result = json.loads(ran.stdout)
        expected.update(device=BACKEND, wrong=0, innocent_failed=0)
        self.assertEqual({name: result[name] for name in expected}, expected)
        return result

    def test_poison_faults_and_fails_alone_on_a_pool(self):
        result = self.serve("--count", 2000, "--dimension", 8, "--poison", 3,
                            *(("--devices", 3) if BACKEND == "host" else ("--ordinals", "0,0,0")),
                            queries=1024, poisoned=3)
        self.assertGreaterEqual(result["faults"], 3)

    def test_an_index_of_several_tiles_and_every_stripe_is_searched_through_a_fault(self):
        self.serve("--count", 270001, "--dimension", 3, "--distinct", 7, "--repeat", 1,
                   "--ordinals", "0,0", "--poison", 1, devices=2, queries=7, poisoned=1)

    def test_k_may_be_the_whole_index(self):
        for count in (1, 128):
            self.serve("--count", count, "--k", count, "--distinct", 5, queries=20, faults=0)

    def test_files_get_the_neighbours_that_python_finds_with_ties_to_the_lower_index(self):
        draw = random.Random(1)
        index, queries = ([[draw.randint(-4, 4) for _ in range(5)] for _ in range(count)]
                          for count in (600, 131))
        output = self.folder / "out.ivecs"
        self.serve("--index", self.file("index", fvecs(index)), "--k", 7, "--repeat", 2,
                   "--queries", self.file("queries", fvecs(queries)), "--output", output,
                   queries=262, near_ties=0, faults=0)
        nearest = [sorted(range(len(index)),
                          key=lambda i, q=query: sum((a - b) ** 2 for a, b in zip(index[i], q)))
                   for query in queries]
        self.assertEqual(list(struct.iter_unpack("<8i", output.read_bytes())),
                         [(7, *order[:7]) for order in nearest])

    def search(self, index, queries):
        return ("--index", self.file("index", fvecs(index)), "--repeat", 1,
                "--queries", self.file("queries", fvecs(queries)))

    def test_ties_within_rounding_count_as_right_and_are_reported_with_their_recall(self):
        self.serve(*self.search([[1, 2e-5], [1, 1e-5], [-1, -1]], [[0, 0]]), "--k", 1,
                   near_ties=1, recall=0)

    def test_the_true_neighbours_are_found_wherever_the_vectors_lie_and_at_any_scale(self):
        draw = random.Random(2)

        def cloud(count, offset=0, scale=1):
            return [struct.unpack("6f", struct.pack("6f", *(offset + scale * draw.uniform(-1, 1)
                                                            for _ in range(6))))
                    for _ in range(count)]

        twins = cloud(20, 300)
        output = self.folder / "out.ivecs"
        for name, (index, queries) in {
                "far": (cloud(400, 1e4), cloud(8, 1e4)),
                "far and negative": (cloud(400, -3e5), cloud(8, -3e5)),
                "only the index is far": (cloud(400, 1e5, 9), cloud(8)),
                "only the queries are far": (cloud(400), cloud(8, 1e8, 1e7)),
                "two clusters": (cloud(200, 1e4) + cloud(200, -1e4), cloud(4, 1e4) + cloud(4, -1e4)),
                "an outlier": (cloud(400, 1) + cloud(1, 1e14), cloud(8, 1)),
                "huge": (cloud(400, 0, 1e15), cloud(8, 0, 1e15)),
                "tiny": (cloud(400, 0, 1e-30), cloud(8, 0, 1e-30)),
                "duplicates": (twins * 20, twins),
                "one point": (twins[:1] * 20, twins[:2])}.items():
            with self.subTest(name):
                self.serve(*self.search(index, queries), "--output", output, recall=1)
                for query, found in zip(queries, struct.iter_unpack("<11i", output.read_bytes())):
                    distances = [math.dist(query, vector) for vector in index]
                    self.assertEqual(sorted(distances[i] for i in set(found[1:])),
                                     sorted(distances)[:10])

    def test_distances_that_no_one_scale_of_float32_can_hold_fail_the_run(self):
        ran = run(*self.search([[i * 1e-30] for i in range(40)] + [[1e15]], [[4e-29]]))
        result = json.loads(ran.stdout)
        self.assertEqual((ran.returncode, result["wrong"], result["recall"]), (1, 1, 0))


class Input(Case):
    def refused(self, words, *arguments):
        ran = run(*arguments)
        self.assertEqual((ran.returncode, ran.stdout), (2, ""), ran.stderr)
        (line,) = ran.stderr.splitlines()
        self.assertIn(words, line)

    def test_a_bad_file_gets_one_line_that_names_the_cause(self):
        good = fvecs([[1, 2]] * 12)
        for content, words in (
                (b"", "is empty"), (b"\2\0", "truncated"), (good + b"\2", "truncated"),
                (good[:-1], "truncated: vector 11 has 11 of its 12 bytes"),
                (good + fvecs([[1]]), "vector 12 has 1, and vector 0 has 2"),
                (good + fvecs([[1, 2, 3]]) + good, "vector 12 has 3, and vector 0 has 2"),
                (struct.pack("<i", 2**31 - 1) + good, "dimension 2147483647"),
                (struct.pack("<i", -1) + good, "dimension -1"), (bytes(64), "dimension 0"),
                (b"1.0,2.0\n", "not .fvecs"), (struct.pack("<3i", 2, 0, 917) * 12, ".ivecs"),
                (good + fvecs([[1, math.nan]]), "element 1 of vector 12 is nan"),
                (good + fvecs([[-math.inf, 1]]), "is -inf"), (good + fvecs([[1e30, 1]]), "1e+30")):
            for option in ("--index", "--queries"):
                self.refused(words, option, self.file("bad", content))

    def test_what_does_not_fit_together_is_refused(self):
        three = self.file("three", fvecs([[1, 2]] * 3))
        self.refused("--k is 10, and the index has only 3", "--index", three)
        self.refused("dimension 2, and the index has 64", "--queries", three)
        self.refused("generated index", "--index", three, "--count", 3)
        self.refused("too many", "--count", 2**30, "--dimension", 16384)
        self.refused("No such file", "--index", self.folder / "absent")
        self.refused("overwrite the input", "--index", three, "--k", 1, "--output", three)
        self.refused("at most 16", "--ordinals", ",".join("0" * 17))
        self.refused("--ordinals takes a whole number", "--ordinals", "0,")
        self.refused("directory", "--output", self.folder)

    def test_bad_usage_is_refused(self):
        for arguments in (["--k", "0"], ["--k", "129"], ["--devices", "0"], ["--poison", "-1"],
                          ["--device", "tpu"], ["--count"], ["--frob"], ["stray"]):
            self.refused(arguments[-1], *arguments)


class Nvrtc(Case):
    def test_the_kernels_compile_for_a_card(self):
        image = self.folder / "image"
        for k in (1, 10):
            with open(Path(PROGRAM).with_name("top_k.cu"), "rb") as source:
                ran = subprocess.run(["sh", "-c", 'exec "$@" 3>"$0"', image, WORKER, "--compile",
                                      "cuda", "90", "top_k.cu", f"-DK={k}"],
                                     stdin=source, capture_output=True, text=True, check=True)
            self.assertEqual((image.read_bytes()[:4], ran.stderr), (b"\x7fELF", ""))


if BACKEND == "cuda" and "and there are 0" in (said := run("--count", 1, "--k", 1).stderr):
    print(said)
    sys.exit(SKIPPED)
unittest.main()
