"""Runs the GPU benchmarks and the chaos program on `host`, at a small size. Nothing is timed."""

import json
import statistics
import subprocess
import sys
import unittest

BENCH, CHAOS = sys.argv.pop(1), sys.argv.pop(1)
KINDS = ("", "/illegal", "/trap", "/hang", "/kill")
MISSES = "lost duplicated wrong innocent_failed leaked_fds leaked_processes".split()
COPY_BYTES = 64 << 20
SEALED_WORDS = (32 << 20) // 8


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Program(unittest.TestCase):
    def results(self, *command):
        ran = run(*command, "--device", "host", "--json")
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return [json.loads(line) for line in ran.stdout.splitlines()]


class Benchmarks(Program):
    def checksums(self, name, divisor):
        rows = self.results(BENCH, "--runs", "1", "--divide", str(divisor), name)
        self.assertEqual({(row["subject"], row["device"]) for row in rows}, {("understudy", "host")})
        self.rows = {row["name"].removeprefix(name): row for row in rows}
        return {variant: row["checksum"] for variant, row in self.rows.items()}

    def test_every_round_trip_completes_under_each_strategy_and_after_idling(self):
        self.assertEqual(self.checksums("gpu-roundtrip", 100),
                         {"": 200, "/after-idle": 2, "/event": 20, "/host-function": 20,
                          "/synchronize": 20})
        for row in self.rows.values():
            times = [0, row["least"], row["value"], row["p90"], row["p99"]]
            self.assertEqual(times, sorted(times))

    def test_every_launch_of_several_windows_leaves_its_result(self):
        self.assertEqual(self.checksums("gpu-launch", 20),
                         {"": 5000, "/mixed": 5000, "/plain": 5000})
        self.assertGreater(self.rows[""]["coalesced"], 0)
        self.assertGreater(self.rows["/mixed"]["coalesced"], 0)
        self.assertEqual(self.rows["/plain"]["coalesced"], 0)

    def test_every_launch_of_each_submitter_completes_and_is_timed(self):
        self.assertEqual(self.checksums("gpu-submitters", 99),
                         {f"/{threads}{row}": 4040
                          for threads in (1, 4, 16) for row in ("", "/submit-p99")})
        for threads in (1, 4, 16):
            row = self.rows[f"/{threads}/submit-p99"]
            self.assertTrue(0 < row["p50"] <= row["value"] <= row["worst"], row)

    def test_a_long_kernel_is_answered_under_each_strategy(self):
        self.assertEqual(self.checksums("gpu-idle", 40),
                         dict.fromkeys(("", "/counter", "/event", "/host-function", "/synchronize"), 1))

    def test_every_copy_arrives_in_both_directions(self):
        words = (COPY_BYTES + 4096) // 8
        self.assertEqual(self.checksums("gpu-copy", 50), {"/up": words, "/down": words})
        for row in self.rows.values():
            self.assertAlmostEqual(row["gb_per_s"] * row["value"] / COPY_BYTES, 1, places=3)

    def test_every_row_of_each_product_is_right_in_a_stream_and_after_each_fault(self):
        self.assertEqual(self.checksums("gpu-sgemm", 32),
                         {"": 128, "/2048": 64, "/after-failover": 64})
        self.assertEqual(self.checksums("gpu-sgemm/after-failover", 1), {"": 3 * 64})

    def test_every_prepared_chain_is_right_in_each_variant_and_after_a_fault(self):
        variants = ("", "/all", "/queued", "/spinning", "/spinning/all")
        self.assertEqual(self.checksums("gpu-prepared", 20),
                         dict.fromkeys(variants, 5) | {"/after-failover": 17})
        row = self.rows["/after-failover"]
        self.assertLessEqual(row["value"], row["since_loss"])
        self.assertAlmostEqual(row["of_warm"] * row["warm"] / row["value"], 1, places=3)

    def test_the_gemm_for_hopper_is_skipped_with_a_reason(self):
        ran = run(BENCH, "--device", "host", "--json", "--runs", "1", "gpu-tma")
        self.assertEqual((ran.returncode, ran.stdout), (0, ""))
        self.assertIn("compute capability 9.0", ran.stderr)

    def test_every_chunk_of_the_pipeline_is_right_and_the_figures_agree(self):
        self.assertEqual(self.checksums("gpu-pipeline", 10), {"": 48, "/tracked": 48})
        timed, tracked = self.rows[""], self.rows["/tracked"]
        slowest = max(timed[stage] for stage in ("upload", "compute", "download"))
        self.assertAlmostEqual(timed["of_slowest"] * slowest / timed["value"], 1, places=3)
        self.assertEqual(tracked["missed"], 0)
        self.assertAlmostEqual(tracked["both"] / min(tracked["copy"], tracked["compute"]),
                               timed["overlap"], places=3)

    def test_failover_reports_each_kind_of_fault_and_finds_the_sealed_data_intact_after_each(self):
        rows = self.results(BENCH, "--runs", "1", "--divide", "4", "failover")
        self.assertEqual([row["name"] for row in rows],
                         [f"failover{variant}{kind}"
                          for variant in ("", "/cold", "/loaded", "/outage") for kind in KINDS]
                         + ["failover/buffers/100", "failover/buffers/100000"])
        self.assertAlmostEqual(rows[-1]["of_few"] * rows[-2]["value"] / rows[-1]["value"], 1, places=3)
        for row in rows:
            self.assertEqual(row["checksum"], 4 * SEALED_WORDS, row)

    def test_each_kind_of_candidate_gets_its_verdict(self):
        self.assertEqual(self.checksums("evaluate", 10), {"": 20})

    def pairs(self, name, divisor):
        rows = self.results(BENCH, "--runs", "1", "--divide", str(divisor), name)
        for raw, guarded in zip(rows[::2], rows[1::2], strict=True):
            self.assertEqual((raw["name"], raw["subject"], guarded["subject"]),
                             (guarded["name"], "raw", "understudy"))
            self.assertAlmostEqual(guarded["ratio"] * raw["value"] / guarded["value"], 1, places=3)
        return rows[::2], rows[1::2]

    def test_guarded_kernels_give_the_same_words_and_the_mean_and_worst_are_theirs(self):
        *kernels, mean = self.pairs("guard-cost", 24)[1]
        self.assertEqual({row["name"]: row["checksum"] for row in kernels},
                         {f"guard-cost/{name}": 512 * 512 // 2
                          for name in ("saxpy", "histogram", "gemm_naive", "gather")})
        ratios = [row["ratio"] for row in kernels]
        self.assertEqual((mean["name"], mean["worst_ratio"]), ("guard-cost", max(ratios)))
        self.assertAlmostEqual(mean["ratio"] / statistics.geometric_mean(ratios), 1, places=3)

    def test_each_timed_fault_is_contained_and_the_raw_subject_makes_its_own(self):
        for name, faults in ("guard-fault", 100), ("guard-outage", 10):
            (raw,), (guarded,) = self.pairs(name, 30)
            self.assertEqual((raw["checksum"], guarded["checksum"]), (1, faults))
            self.assertTrue(0 < guarded["value"] <= guarded["p99"] <= guarded["worst"], guarded)


class Chaos(Program):
    def test_no_job_comes_to_harm_and_nothing_leaks(self):
        (result,) = self.results(CHAOS, "--faults", "100", "--seed", "7")
        self.assertEqual(result["faults"], 100)
        self.assertGreater(result["workers_started"], 50)
        self.assertGreater(result["submitted"], 100)
        self.assertGreater(result["coalesced"], 0)
        self.assertGreater(result["in_bursts"], 0)
        self.assertEqual(result["completed"], result["submitted"])
        self.assertEqual({miss: result[miss] for miss in MISSES}, dict.fromkeys(MISSES, 0))

    def test_with_guards_every_fault_is_contained_in_the_first_generation(self):
        (result,) = self.results(CHAOS, "--guard", "on", "--faults", "5000", "--seed", "7")
        self.assertEqual((result["faults"], result["contained"], result["generation"]),
                         (5000, 5000, 1))
        self.assertGreater(result["in_bursts"], 500)
        self.assertGreater(result["coalesced"], result["in_bursts"])
        self.assertEqual(result["completed"], result["submitted"])
        misses = MISSES + ["poison_missed", "replayed", "unknown"]
        self.assertEqual({miss: result[miss] for miss in misses}, dict.fromkeys(misses, 0))

    def test_bad_usage_gets_one_line_that_names_the_cause(self):
        for arguments in (["--frob"], ["extra"], ["--faults"], ["--faults", "-1"],
                          ["--seed", "1x"], ["--seed", "9" * 20], ["--device", "tpu"],
                          ["--guard", "yes"]):
            ran = run(CHAOS, *arguments)
            self.assertEqual((ran.returncode, ran.stdout), (2, ""), arguments)
            (line,) = ran.stderr.splitlines()
            self.assertIn(arguments[-1], line)


unittest.main()
