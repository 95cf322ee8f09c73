"""Turns the BPF object into C. usage: embed_bpf.py OBJECT OUTPUT [LLVM_STRIP]"""

import subprocess
import sys
from pathlib import Path


def contents(path: str, strip: str) -> bytes:
    """The object's bytes. libbpf needs its BTF, but not its DWARF, which is most of the size."""
    if not strip:
        return Path(path).read_bytes()
    return subprocess.check_output([strip, "--strip-debug", "-o", "-", path])


def main(path: str, output: str, strip: str = "") -> None:
    data = contents(path, strip)
    lines = [",".join(map(str, data[at:at + 32])) for at in range(0, len(data), 32)]
    Path(output).write_text(
        "_Alignas(8) const unsigned char object_bytes[] = {\n" + ",\n".join(lines) + "\n};\n"
        "const unsigned long object_size = sizeof(object_bytes);\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
