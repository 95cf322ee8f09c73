"""Running one of the host's collectors on a made-up tree, and the files that it reads there."""

import os

from agents import configure, once
from trees import machine, write

CPUS, NODES = "sys/devices/system/cpu", "sys/devices/system/node"


def replace(root, files):
    for path, text in files.items():
        write(root, {f"{path}.new": text})
        os.replace(root / f"{path}.new", root / path)


def sample(folder, name, options, files, **main):
    root = write(machine(folder / "root"), files)
    return once(configure(folder, {name: options}, interval="5ms", duration="5ms", **main),
                "--root", root)


def table(lines, **tags):
    return {line.name: line.value for line in lines if tags.items() <= line.tags.items()}


def stat(*cpus):
    rows = {"cpu ": [sum(column) for column in zip(*filter(None, cpus))]} | {
        f"cpu{i}": row for i, row in enumerate(cpus) if row}
    text = "".join(f"{name} {' '.join(map(str, row))}\n" for name, row in rows.items())
    return {"proc/stat": text + "intr 5"}


def port(device, lid, count):
    folder = f"sys/class/infiniband/{device}/ports/1"
    return {f"{folder}/lid": lid} | {f"{folder}/counters/port_{way}_{what}": count
                                     for way in ("rcv", "xmit") for what in ("data", "packets")}


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)
