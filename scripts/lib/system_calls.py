"""Writes the names of the target's system calls as C initialisers, from its kernel headers.

usage: system_calls.py OUTPUT COMPILER...
"""

import re
import subprocess
import sys
from pathlib import Path


def main(output: str, *compiler: str) -> None:
    macros = subprocess.run([*compiler, "-E", "-dM", "-x", "c", "-"], check=True, text=True,
                            input="#include <sys/syscall.h>\n", capture_output=True).stdout
    names = sorted(re.findall(r"^#define SYS_(\w+) ", macros, re.MULTILINE))
    Path(output).write_text("".join(f'[SYS_{name}] = "{name}",\n' for name in names))


if __name__ == "__main__":
    main(*sys.argv[1:])
