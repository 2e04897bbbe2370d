"""Runs the programs in Markdown pages against the installed package. Usage: docs.py PAGE...

Each page gets an empty folder, and its fenced blocks are taken in order:
  c, cuda  One that opens with `/* NAME.c:` or `/* NAME.cu:` is saved as that file. One with a `main`
           must compile without warnings; if it has no name it is also run, and must succeed.
  text     After such a nameless program: its standard output.
  console  Once the page has saved a named file: each `$ ` line is run, must succeed, and must write
           the lines below it to standard output.
"""
import re
import subprocess
import sys
import tempfile
from pathlib import Path

STRICT = "cc -Wall -Wextra -Wno-unused-parameter -Werror"
FLAGS = "$(pkg-config --cflags --libs understudy understudy-cluster)"


def run(folder, command, shown=None):
    result = subprocess.run(["bash", "-c", command], cwd=folder, stdin=subprocess.DEVNULL,
                            capture_output=True, text=True, timeout=120, check=False)
    if result.returncode or shown not in (None, result.stdout):
        raise ValueError(f"`{command}` ended with {result.returncode}, and wrote:\n{result.stdout}"
                         f"{result.stderr}" + (f"The page shows:\n{shown}" if shown else ""))


def check(page, folder):
    """Returns how many whole programs the page has."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S)
    programs, has_files = 0, False
    for (language, text), (next_language, next_text) in zip(blocks, blocks[1:] + [("", "")]):
        if language == "console" and has_files:
            for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                run(folder, command, shown)
        elif language in ("c", "cuda"):
            titled = re.match(r"/\* (\w+\.cu?):", text)
            name = titled[1] if titled else "nameless.c"
            has_files |= bool(titled)
            Path(folder, name).write_text(text)
            if "int main(" in text:
                programs += 1
                run(folder, f"{STRICT} {name} -o nameless {FLAGS}")
                if not titled:
                    run(folder, "./nameless", next_text if next_language == "text" else None)
                elif f"$ ./{Path(name).stem}" not in page:
                    raise ValueError(f"no console block runs {name}")
    return programs


def main(pages):
    programs = 0
    for page in pages:
        with tempfile.TemporaryDirectory() as folder:
            try:
                programs += check(Path(page).read_text(), folder)
            except ValueError as error:
                return f"{page}: {error}"
    print(f"ran {programs} programs from {len(pages)} pages")
    return None if programs else "that is too few"


sys.exit(main(sys.argv[1:]))
