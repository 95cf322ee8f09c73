"""Checks that each folder of src/ includes only folders in the rows above its own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    ["base"],
    ["host"],
    ["config"],
    ["metric"],
    ["perf", "rdt", "noise"],
    ["diagnose"],
    ["measure"],
    ["processor", "delivery"],
    ["collectors", "receivers", "sinks"],
    ["agent"],
    ["view"],
    ["cli", "collectd"],
]
SIDEWAYS = {("rdt", "perf"), ("noise", "perf")}
# The measurements print nothing and know no configuration format.
MEASUREMENTS = {"perf", "rdt", "noise"}
NOT_FOR_MEASUREMENTS = ("base/log.h", "config/", "json")

ROW = {folder: row for row, folders in enumerate(LAYERS) for folder in folders}
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)


def may_include(folder: str, header: str, is_ours: bool) -> bool:
    if folder in MEASUREMENTS and header.startswith(NOT_FOR_MEASUREMENTS):
        return False
    used = header.split("/")[0]
    if ".." in header or (is_ours and used not in ROW):
        return False
    return (used not in ROW or used == folder or ROW[used] < ROW[folder]
            or (folder, used) in SIDEWAYS)


def violations(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        if folder not in ROW:
            yield f"{path}: {folder} is in no layer"
            continue
        for quote, header in INCLUDE.findall(path.read_text()):
            if not may_include(folder, header, quote == '"'):
                yield f"{path}: {folder}/ may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
