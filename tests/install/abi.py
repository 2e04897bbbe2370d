"""Lists the ABI of an installed prefix, and holds it against abi.txt.

Usage: abi.py check|record|break PREFIX. Needs GCC. Each line of the list is `NAME: FACT`.
"""
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RECORD = Path(__file__).with_name("abi.txt")
HEADING = "# The ABI on 64-bit Linux. Written by `tests/install/check --record-abi`; do not edit.\n"
RELEASED_HEADERS = Path(__file__).resolve().parents[1] / "released/0.1.0/include"
RELEASED_NODE = "UNDERSTUDY_0"
NOT_ABI = re.compile(r"UST_(API$|VERSION)")


def output_of(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


class Types:
    """The types in an object file, from its DWARF."""

    def __init__(self, path):
        self.entries, parents = {}, {}
        for line in output_of("readelf", "--debug-dump=info", path).splitlines():
            if found := re.match(r" <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)", line):
                level, entry = int(found[1]), {"tag": found[3], "children": []}
                self.entries[f"<0x{found[2]}>"] = parents[level] = entry
                if level:
                    parents[level - 1]["children"].append(entry)
            elif found := re.match(r" +<\w+> +DW_AT_(\w+) *: (?:\(.*\):? )*(\S.*)", line):
                entry[found[1]] = found[2].strip()

    def of(self, entry):
        return self.entries.get(entry.get("type", "").split(",")[0])

    def lengths(self, array):
        return [int(child.get("upper_bound", "-1"), 0) + 1 for child in array["children"]]

    def spell(self, entry):
        if not entry:
            return "void"
        if "name" in entry:
            return entry["name"]
        inner = self.spell(self.of(entry))
        if entry["tag"] == "array_type":
            return inner + "".join(f"[{length}]" for length in self.lengths(entry))
        if entry["tag"] == "subroutine_type":
            return f"{inner} ({', '.join(self.spell(self.of(p)) for p in entry['children'])})"
        return inner + {"pointer_type": " *", "const_type": " const"}[entry["tag"]]

    def size(self, entry):
        if "byte_size" in entry:
            return int(entry["byte_size"], 0)
        size = self.size(self.of(entry))
        for length in self.lengths(entry) if entry["tag"] == "array_type" else []:
            size *= length
        return size

    def facts(self):
        for entry in self.entries.values():
            name, tag = entry.get("name", ""), entry["tag"]
            if tag == "enumerator" and name.startswith("UST_"):
                yield f"enum {name}", str(int(entry["const_value"], 0))
            elif not name.startswith("ust_") or "declaration" in entry:
                continue
            elif tag == "typedef" and self.spell(self.of(entry)) != name:
                yield f"typedef {name}", self.spell(self.of(entry))
            elif tag in ("structure_type", "union_type"):
                yield f"struct {name}", f"size {self.size(entry)}"
                for field in entry["children"]:
                    offset, kind = int(field.get("data_member_location", "0"), 0), self.of(field)
                    yield (f"field {name}.{field['name']}",
                           f"at {offset} size {self.size(kind)} {self.spell(kind)}")


def declared_facts(include, folder):
    """What the headers say. A program made from them prints the values of the macros."""
    source, program, prototypes = (Path(folder, name) for name in ("all.c", "all", "prototypes"))
    headers = sorted(include.rglob("*.h"))
    includes = "".join(f'#include "{header}"\n' for header in headers)
    source.write_text(includes)
    macros = re.findall(r"^#define (UST_\w+) (?!UST_LITERAL)([^{\"\n]+)$",
                        output_of("gcc", f"-I{include}", "-E", "-dM", source), re.M)
    prints = "".join(f'printf("{name} %lld\\n", (long long){name});\n'
                     for name, _ in macros if not NOT_ABI.match(name))
    source.write_text(f"{includes}#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
    output_of("gcc", f"-I{include}", "-g", "-fno-eliminate-unused-debug-types", "-aux-info",
              prototypes, "-o", program, source)
    for header in headers:
        yield f"header {header.relative_to(include)}", "installed"
    for line in output_of(program).splitlines():
        name, value = line.split()
        yield f"{'limit' if name.startswith('UST_MAX_') else 'macro'} {name}", value
    for result, name, parameters in re.findall(r"\*/ extern (.*?)(ust_\w+) (\(.*\));",
                                               prototypes.read_text()):
        yield f"function {name}", result + parameters
    yield from Types(program).facts()


def exported_facts(prefix):
    for library in prefix.rglob("lib*.so"):
        soname = re.search(r"soname: \[(.*)\]", output_of("readelf", "-d", library))[1]
        for line in output_of("nm", "-D", "--defined-only", library).splitlines():
            _, kind, symbol = line.split()
            if kind != "A" and "@@UNDERSTUDY_PRIVATE_" not in symbol:  # "A" is a version's own name
                name, _, version = symbol.partition("@@")
                yield f"symbol {name}", f"{soname} {version}".strip()


def headers_facts(include):
    with tempfile.TemporaryDirectory() as folder:
        return dict(declared_facts(include, folder))


def facts_of(prefix):
    """Without the limits, which may rise. Those that shape a struct show in its layout."""
    facts = [*headers_facts(prefix / "include").items(), *exported_facts(prefix)]
    return {key: fact for key, fact in facts if not key.startswith("limit ")}


def named(facts, kind):
    return {key.split()[1] for key in facts if key.startswith(kind + " ")}


def fields_of(facts, struct):
    """Each field's start, end, key and type, in the order of memory."""
    fields = ((key, fact.split(maxsplit=4)) for key, fact in facts.items()
              if key.startswith(f"field {struct}."))
    return sorted((int(at), int(at) + int(size), key, kind) for key, (_, at, _, size, kind) in fields)


def size_of(facts, struct):
    return int(facts[f"struct {struct}"].split()[1])


def can_grow(facts, struct):
    return facts.get(f"field {struct}.struct_size", "").startswith("at 0 ")


def flaws(facts):
    """What would be wrong even in a first release."""
    for name in sorted(named(facts, "function") - named(facts, "symbol")):
        yield f"{name} is declared, and no library exports it"
    for name in sorted(named(facts, "symbol") - named(facts, "function")):
        yield f"{name} is exported, and no header declares it"
    for struct in sorted(named(facts, "struct")):
        fields = fields_of(facts, struct)
        if can_grow(facts, struct) and fields[-1][1] < size_of(facts, struct):
            yield (f"{struct} ends in padding, where a later field would not change struct_size: "
                   "reorder or widen its fields")
        for _, _, key, kind in fields:
            if "*" not in kind and can_grow(facts, re.match(r"\w+", kind)[0]):
                yield f"{key} embeds a struct that can grow: point to it"


def breaks(old, new):
    """What would harm a program built with `old`, or one built with `new` on the old library."""
    for key, fact in old.items():
        kind, name = key.split()
        if key not in new:
            yield f"{key} is removed"
        elif kind == "limit":
            if int(new[key]) < int(fact):
                yield f"{key} has fallen from {fact} to {new[key]}"
        elif fact != new[key] and not (kind == "struct" and can_grow(old, name)):
            yield f"{key} was '{fact}' and is '{new[key]}'"
    for struct in sorted(named(old, "struct") & named(new, "struct")):
        end = size_of(old, struct)
        for start, stop, key, _ in fields_of(new, struct):
            if key in old:
                continue
            if start < end:
                yield f"{key} is inside the old struct, where programs leave anything"
            elif start > end:  # an older library refuses a struct unless all that it lacks is zero
                yield f"{key} follows new padding, which programs do not zero"
            end = max(end, stop)


def release_breaks(prefix, new):
    """Against the release itself, which no edit of the record can change."""
    released = headers_facts(RELEASED_HEADERS)
    yield from breaks(released, headers_facts(prefix / "include"))
    for name in sorted(named(new, "symbol")):
        node = new[f"symbol {name}"].partition(" ")[2]
        if f"function {name}" in released:
            if node != RELEASED_NODE:
                yield f"symbol {name} has left {RELEASED_NODE}"
        elif node in ("", RELEASED_NODE):
            yield f"symbol {name} is new, so libunderstudy.map must name it in a new node"


def read_record():
    lines = RECORD.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def write_record(facts):
    def place(key):  # a struct's fields stay with it, in their order
        kind, name = key.split()
        return kind.replace("field", "struct"), name.split(".")[0]

    RECORD.write_text(HEADING + "".join(f"{key}: {facts[key]}\n" for key in sorted(facts, key=place)))


def main(mode, prefix):
    new = facts_of(Path(prefix))
    old = new if mode == "break" else read_record()
    broken = [*breaks(old, new), *(release_breaks(Path(prefix), new) if mode != "break" else ())]
    errors = [*flaws(new), *(f"ABI break: {words}" for words in dict.fromkeys(broken))]
    if errors:
        return "\n".join(errors) + "\nSee \"Versions\" in docs/install.md for what may change."
    if mode != "check":
        return write_record(new)
    if added := [key for key in new if key not in old]:
        return "".join(f"new: {key}\n" for key in added) + (
            "These break nothing. Run `tests/install/check --record-abi`, and commit abi.txt.")
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
