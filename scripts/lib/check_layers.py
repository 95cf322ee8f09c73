"""Checks the includes of src/: each folder uses only earlier ones."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the folders before it. One that is not listed belongs to the
# nearest listed folder around it.
LAYERS = [
    "base", "host", "perf", "rdt", "trace", "result",
    "noise",
    "contention", "remedy", "diagnose", "run", "view",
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
    "noise": PRINTING_AND_JSON,
    "agent/delivery": ("agent/processor/",),
    "agent/receivers": ("agent/collectors/",),
    "agent/sinks": ("agent/collectors/", "agent/receivers/"),
    "collectd": ("cli/",),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)


def layer_of(path: str) -> str | None:
    """The innermost listed folder that holds a file, given by its path under src/."""
    holders = [layer for layer in LAYERS if path.startswith(layer + "/")]
    return max(holders, key=len, default=None)


def may_include(layer: str, header: str, is_quoted: bool) -> bool:
    if ".." in header or header.startswith(FORBIDDEN.get(layer, ())):
        return False
    used = layer_of(header)
    if used is None:
        return not is_quoted
    return LAYERS.index(used) <= LAYERS.index(layer)


def violations(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        name = path.relative_to(source).as_posix()
        layer = layer_of(name)
        if layer is None:
            yield f"{path} is in no layer"
            continue
        for quote, header in INCLUDE.findall(path.read_text()):
            if not may_include(layer, header, quote == '"'):
                yield f"{path}: {layer}/ may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
