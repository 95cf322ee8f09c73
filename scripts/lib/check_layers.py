"""Checks the structure of src/: its layers, cycles between modules, and the names of types."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the folders before it. One that is not listed belongs to the
# nearest listed folder around it.
LAYERS = [
    "base", "host", "perf", "rdt", "trace", "result",
    "noise/attribution", "noise/stalls", "noise/wakeups", "noise/measurers", "noise/stream",
    "noise/engines",
    "contention", "remedy", "diagnose", "run", "tune", "view",
    "agent/config", "agent/metric", "agent/processor", "agent/delivery",
    "agent/collectors", "agent/receivers", "agent/sinks", "agent",
    "cli", "collectd",
]
# Includes that the order would allow, but the design does not.
PRINTING_AND_JSON = ("base/log.h", "json")
FORBIDDEN = {
    "perf": PRINTING_AND_JSON,
    "rdt": PRINTING_AND_JSON,
    "trace": PRINTING_AND_JSON,
    "noise/attribution": PRINTING_AND_JSON,
    "noise/stalls": PRINTING_AND_JSON,
    "noise/wakeups": PRINTING_AND_JSON,
    "noise/measurers": PRINTING_AND_JSON,
    "noise/stream": PRINTING_AND_JSON,
    "noise/engines": PRINTING_AND_JSON,
    "agent/delivery": ("agent/processor/",),
    "agent/receivers": ("agent/collectors/",),
    "agent/sinks": ("agent/collectors/", "agent/receivers/"),
    "collectd": ("cli/",),
}
# The rest of the program reaches an engine only through noise/engines/table.h.
ENGINE_HEADER = re.compile(r"noise/engines/\w+/")
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
TYPE = re.compile(r"\b(?:struct|enum|union) (\w+) \{")


def layer_of(path: str) -> str | None:
    """The innermost listed folder that holds a file, given by its path under src/."""
    holders = [layer for layer in LAYERS if path.startswith(layer + "/")]
    return max(holders, key=len) if holders else None


def may_include(layer: str, header: str, is_quoted: bool) -> bool:
    if ".." in header or header.startswith(FORBIDDEN.get(layer, ())):
        return False
    if ENGINE_HEADER.match(header) and layer != "noise/engines":
        return False
    used = layer_of(header)
    if used is None:
        return not is_quoted
    return LAYERS.index(used) <= LAYERS.index(layer)


def layer_faults(files: dict[str, str]) -> Iterator[str]:
    for name, text in files.items():
        layer = layer_of(name)
        if layer is None:
            yield f"{name} is in no layer"
            continue
        for quote, header in INCLUDE.findall(text):
            if not may_include(layer, header, quote == '"'):
                yield f"{name}: {layer}/ may not include {header}"


def cycle_faults(files: dict[str, str]) -> Iterator[str]:
    """A module is a source file with its header. A header without one is private to its folder."""
    uses: dict[str, set[str]] = {}
    for name, text in files.items():
        module = name[:-1] + "c"
        if module in files:
            used = {header[:-1] + "c" for _, header in INCLUDE.findall(text)}
            uses.setdefault(module, set()).update(used - {module})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        yield "these modules include each other: " + " -> ".join(reversed(cycle.args[1]))


def type_faults(files: dict[str, str]) -> Iterator[str]:
    """A header's type starts with the first word of the file's name, or of a folder around it."""
    header_of: dict[str, str] = {}
    for name, text in files.items():
        # The BPF programs' headers declare the kernel's types under the kernel's names.
        if not name.endswith(".h") or name.endswith(".bpf.h"):
            continue
        prefixes = tuple(part.split("_")[0].removesuffix("s") for part in name[:-2].split("/"))
        for tag in TYPE.findall(text):
            if not tag.startswith(prefixes):
                yield f"{name}: the type {tag} lacks its module's prefix"
            if header_of.setdefault(tag, name) != name:
                yield f"{name}: the type {tag} is also defined in {header_of[tag]}"


def faults(source: Path) -> list[str]:
    files = {path.relative_to(source).as_posix(): path.read_text()
             for path in sorted(source.rglob("*.[ch]"))}
    return [*layer_faults(files), *cycle_faults(files), *type_faults(files)]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
