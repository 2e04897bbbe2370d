"""The ABI check, on copies of an installed prefix that are really changed. Usage: test_abi.py PREFIX"""
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
import abi

PREFIX = Path(sys.argv.pop(1))
FACTS = abi.facts_of(PREFIX)


class Abi(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.prefix = shutil.copytree(PREFIX, Path(folder.name, "prefix"), symlinks=True)
        abi.RECORD = Path(folder.name, "abi.txt")
        abi.write_record(FACTS)

    def edit(self, header, old, new):
        path = self.prefix / "include/understudy" / header
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new, 1))

    def append_to_job(self, fields):
        self.edit("job.h", "} ust_job;", fields + "} ust_job;")

    def expect(self, mode, *phrases):
        verdict = abi.main(mode, self.prefix) or "passed"
        for phrase in phrases:
            self.assertIn(phrase, verdict)

    def relink(self, nodes, source=""):
        """`nodes` makes the version script from the real one."""
        library = next(self.prefix.rglob("libunderstudy.so"))
        script, more = self.prefix / "map", self.prefix / "more.c"
        real = (Path(__file__).resolve().parents[2] / "libunderstudy.map").read_text()
        script.write_text(nodes(real))
        more.write_text(source)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library.resolve(), more,
                        f"-Wl,--version-script={script}",
                        "-Wl,-soname," + library.readlink().name, "-Wl,--whole-archive",
                        library.with_suffix(".a"), "-Wl,--no-whole-archive"], check=True)

    def test_a_new_function_passes_only_in_a_new_node(self):
        self.edit("base.h", "UST_API uint32_t", "UST_API void ust_more(void); UST_API uint32_t")
        self.relink(lambda real: real, "void ust_more(void) {}")
        self.expect("record", "symbol ust_more is new, so libunderstudy.map must name it")
        self.relink(lambda real: real + "LATER { global: ust_more; };", "void ust_more(void) {}")
        self.expect("check", "new: symbol ust_more")
        self.assertIsNone(abi.main("record", self.prefix))
        self.assertIsNone(abi.main("check", self.prefix))

    def test_what_was_released_stays_even_if_the_record_is_rewritten(self):
        self.relink(lambda real: real + "LATER { global: ust_kill; };")
        self.edit("base.h", "UST_E_FULL = 11", "UST_E_FULL = 50")
        self.edit("actor.h", "UST_MAX_NAME 255", "UST_MAX_NAME 254")
        abi.write_record(abi.facts_of(self.prefix))
        self.expect("check", "symbol ust_kill has left UNDERSTUDY_0", "enum UST_E_FULL was '11'",
                    "limit UST_MAX_NAME has fallen from 255 to 254")

    def test_a_removed_symbol_is_a_break(self):
        self.relink(lambda real: real.replace("local:", "local: ust_kill;", 1))
        self.expect("check", "ABI break: symbol ust_kill is removed", "ust_kill is declared")

    def test_a_moved_field_is_a_break_and_cannot_be_recorded(self):
        self.edit("job.h", "ust_buffer to, from;", "ust_buffer from, to;")
        self.expect("check", "ABI break: field ust_step.to was")
        self.expect("record", "ABI break: field ust_step.to was")
        self.assertEqual(abi.read_record(), FACTS)

    def test_a_changed_value_or_signature_is_a_break(self):
        self.edit("base.h", "UST_E_FULL = 11", "UST_E_FULL = 50")
        self.edit("actor.h", "UST_FD_WRITE 2U", "UST_FD_WRITE 8U")
        self.edit("actor.h", "ust_watch_fd(ust_system *system, int", "ust_watch_fd(ust_system *s, long")
        self.edit("actor.h", "(*ust_receive_fn)(", "(*ust_receive_fn)(int first, ")
        self.expect("check", "enum UST_E_FULL was '11' and is '50'", "macro UST_FD_WRITE was",
                    "function ust_watch_fd was", "typedef ust_receive_fn was")

    def test_unsafe_growth_is_refused(self):
        self.edit("job.h", "bool warm_up;", "bool warm_up, in_a_hole;")
        self.edit("job.h", "uint32_t x, y, z;", "uint32_t x, y, z, w;")
        self.append_to_job("bool small; ust_arg inner; bool last;")
        self.expect("check", "ust_job.in_a_hole is inside", "struct ust_dim3 was",
                    "ust_job.inner follows new padding", "ust_job.inner embeds",
                    "ust_job ends in padding")

    def test_an_addition_passes_once_it_is_recorded(self):
        self.append_to_job("uint32_t first, second;")
        self.edit("actor.h", "UST_MAX_NAME 255", "UST_MAX_NAME 256")
        (self.prefix / "include/understudy/more.h").write_text("enum ust_more { UST_MORE };")
        self.expect("check", "new: field ust_job.second", "new: enum UST_MORE", "--record-abi")
        self.assertIsNone(abi.main("record", self.prefix))
        self.assertIsNone(abi.main("check", self.prefix))


unittest.main()
