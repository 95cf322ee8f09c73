"""LIKWID's own tables of events, read from Debian's liblikwid, which cannot run without a PMU."""

import functools
import re
import struct
import subprocess
from pathlib import Path

GROUPS = Path("/usr/share/likwid/perfgroups")
ENTRY_BYTES = 512
# The options of an event, by their numbers in likwid.h, with the bit at which each is set.
OPTION_SHIFTS = {15: 18, 16: 24, 17: 23, 19: 21}
FLOPS = "FP_ARITH_INST_RETIRED_SCALAR_DOUBLE"
# A table has no name, so it is known by the events that it has, and those that it lacks.
MARKS = {"broadwell": ({FLOPS, "CAS_COUNT_RD"}, {"CYCLE_ACTIVITY_STALLS_L3_MISS"}),
         "skylake": ({FLOPS, "DRAM_READS", "CYCLE_ACTIVITY_STALLS_L3_MISS"}, {"TOPDOWN_SLOTS"}),
         "skylake-sp": ({"CAS_COUNT_RD", "CYCLE_ACTIVITY_STALLS_L3_MISS"}, {"TOPDOWN_SLOTS"}),
         "icelake": ({"CAS_COUNT_RD", "TOPDOWN_SLOTS"}, set()),
         "zen2": ({"DRAM_CHANNEL_1"}, {"DRAM_CHANNEL_7", "RETIRED_SSE_AVX_FLOPS_SINGLE_ALL"}),
         "zen3": ({"DRAM_CHANNEL_7"}, set())}
FOLDERS = {"broadwell": "broadwellEP", "skylake": "skylake", "skylake-sp": "skylakeX",
           "icelake": "ICX", "zen2": "zen2", "zen3": "zen3"}


def encode(entry):
    """The config of perf_event_attr, or None if the event needs more than that."""
    event, umask, bits, cmask, count, _, *options = struct.unpack("<6Q60Q", entry[16:].ljust(528))
    config = event & 0xff | umask << 8 | event >> 8 << 32 | bits << 16 | cmask << 24
    for kind, value in zip(options[:2 * count:2], options[1::2]):
        if kind & 0xff not in OPTION_SHIFTS:
            return None
        config |= value << OPTION_SHIFTS[kind & 0xff]
    return config


@functools.cache
def all_tables():
    path = next(Path("/usr/lib").glob("*/liblikwid.so.5*"))
    data, listing = path.read_bytes(), subprocess.check_output(["readelf", "-lrW", path], text=True)
    segments = [[int(number, 16) for number in found] for found in
                re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+)", listing)]
    pointers = {int(place, 16): int(target, 16) for place, target in
                re.findall(r"(?m)^(\w+) +\w+ R_X86_64_RELATIVE +(\w+)", listing)}

    def at(address, size):
        return next((data[address - start + offset:address - start + offset + size]
                     for offset, start, length in segments if start <= address < start + length),
                    b"")

    def text(place):
        return at(pointers[place], 200).partition(b"\0")[0].decode("latin-1")

    tables, last = [], 0
    for place in sorted(pointers):
        if place + 8 not in pointers or place + 16 in pointers or place - 8 in pointers:
            continue
        name, counter = text(place), text(place + 8)
        if place != last + ENTRY_BYTES or name == "TEMP_CORE" or (name, counter) == (
                "INST_RETIRED_ANY", "FIXC0"):
            tables.append({})
        tables[-1].setdefault(name, (counter, at(place, ENTRY_BYTES)))
        last = place
    return tables


def tables_of(model):
    """Each as {name: (its counters, its config)}. Models that differ little share a name here."""
    having, lacking = MARKS[model]
    return [{name: (counter, encode(entry)) for name, (counter, entry) in table.items()}
            for table in all_tables() if having <= set(table) and not lacking & set(table)]


def group_events(model):
    """The events of LIKWID's groups for flops, memory and energy, each with a counter."""
    paths = [path for pattern in ("FLOPS_*", "MEM.txt", "MEM[12_]*", "ENERGY.txt")
             for path in (GROUPS / FOLDERS[model]).glob(pattern)]
    return {event: counter for path in paths for counter, event in re.findall(
        r"(?m)^([A-Z]+\d\w*) +(\w+) *$", path.read_text().partition("METRICS")[0])}
