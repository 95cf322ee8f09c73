"""Event strings, through `stat --dry-run`."""

import json
import os

import pytest

from harness import needs_root, refusal, run
from trees import machine, members, needs_samples, pmu, table, unpack, write

pytestmark = pytest.mark.shared
TOPOLOGY_OF = {"intel-server": "intel-clx-snc-2s4n", "intel-hybrid": "intel-hybrid-1370p",
               "amd-zen4": "amd-epyc7451-2s8n", "arm-biglittle": "arm-phone-4-core-types",
               "power-parameters": "power9-gpu-nodes"}


def dry_run(events, *flags, **options):
    done = run("stat", "--dry-run", "-e", events, *flags, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


@needs_samples
@pytest.mark.parametrize("tree", TOPOLOGY_OF)
def test_encodings_equal_perfs(tmp_path, tree):
    unpack(tmp_path, f"topology/{TOPOLOGY_OF[tree]}", f"pmu/{tree}")
    online = (tmp_path / "sys/devices/system/cpu/online").read_text().strip("\0\n")
    rows = table(f"pmu/{tree}.expected.tsv")
    arm_types = [(path.parents[1] / "type").read_text().strip()
                 for path in tmp_path.glob("sys/bus/event_source/devices/*/format/long")]
    arm_types += ["0", "3", "4"] if arm_types else []
    for event in dict.fromkeys(row[0] for row in rows):
        theirs = [row[1:8] for row in rows if row[0] == event]
        # perf leaves one kind of core uncounted for a raw code, without a word.
        if theirs[0][0] == "ERROR" or (tree, event) == ("intel-hybrid", "r01c2"):
            assert event in refusal("stat", "--dry-run", "--root", tmp_path, "-e", event)
            continue
        # The table says that the generic event and this sysfs event count the same.
        if event.endswith(("_core/cycles/", "_atom/cycles/")):
            [ours] = dry_run(event, "--root", tmp_path)
            assert members(ours["cpus"]) == members(theirs[0][6])
            assert ours["config"] in (theirs[0][1], "0x3c")
            continue
        # Unlike perf, we set the term `long` on an Arm core's PMU.
        for row in theirs:
            if row[0] in arm_types and "long" not in event:
                row[2] = hex(int(row[2], 16) | 1)
        assert [[str(ours["type"]), *(ours[f"config{n}"] for n in ("", 1, 2, 3)),
                 ",".join(ours["flags"]) or "-", members(ours["cpus"])]
                for ours in dry_run(event, "--root", tmp_path)] == [
            [*row[:6], members(online if row[6] == "online" else row[6])] for row in theirs], event


@pytest.fixture
def root(tmp_path):
    formats = {"format/event": "config:0-7,32-35", "format/edge": "config:18"}
    uncore = formats | {"cpumask": "0,4", "events/reads": "event=0x4"}
    return write(machine(tmp_path), pmu("cpu", type=4, **formats)
                 | pmu("uncore_imc_1", type=20, **uncore) | pmu("uncore_imc_10", type=21, **uncore)
                 | pmu("power", type=9, cpumask="0,4", **formats, **{
                     "events/energy-psys": "event=5", "events/energy-psys.unit": "Joules"}))


@pytest.mark.parametrize("events, expected", [
    ("cpu/event=0x1c0,edge/k", [(4, "0x1000400c0", "exclude_user exclude_hv", "0-7")]),
    ("{cycles:k, cs}:uD,L1-icache-prefetch-misses:GI", [
        (0, "0x0", "pinned exclude_hv", "0-7"),
        (1, "0x3", "pinned exclude_kernel exclude_hv", "0-7"),
        (3, "0x10201", "exclude_idle exclude_host", "0-7")]),
    ("branch-misses,branch-load-misses", [(0, "0x5", "", "0-7"), (3, "0x10005", "", "0-7")]),
    ("imc/reads/,imc_1/reads/", [(20, "0x4", "", "0,4"), (21, "0x4", "", "0,4"),
                                 (20, "0x4", "", "0,4")]),
    ("energy-psys", [(9, "0x5", "", "0")]),
])
def test_forms(root, events, expected):
    assert [(one["type"], one["config"], " ".join(one["flags"]), one["cpus"])
            for one in dry_run(events, "--root", root)] == expected


@pytest.mark.parametrize("event, config1", [
    ("cycles", 1), ("r11", 1), ("LLC-load-misses", 1), ("armv8_pmuv3/event=0x11/", 1),
    ("inst_retired", 1), ("armv8_pmuv3/event=0x11,config1=4/", 5),
    ("armv8_pmuv3/event=0x11,long/", 1), ("armv8_pmuv3/event=0x11,long=0/", 0),
    ("cs", 0), ("arm_dsu_0/event=0x11/", 0)])
def test_the_counters_of_an_arm_core_are_64_bits_wide_by_default(tmp_path, event, config1):
    formats = {"format/event": "config:0-15", "format/long": "config1:0"}
    write(machine(tmp_path), pmu("arm_dsu_0", type=9, cpumask=0, **formats)
          | pmu("armv8_pmuv3", type=8, cpus="0-7", **formats, **{"events/inst_retired": "event=8"}))
    [ours] = dry_run(event, "--root", tmp_path)
    assert ours["config1"] == hex(config1)


def encodings(root, event):
    """For each part of the event: its type, its four config words and its CPUs."""
    return [(part["type"], *(int(part[f"config{n}"], 16) for n in ("", 1, 2, 3)), part["cpus"])
            for part in dry_run(event, "--root", root)]


@pytest.fixture
def server(tmp_path):
    """Terms that span several ranges and words, aliases, parameters and numbered PMUs."""
    core = {"format/event": "config:0-7", "format/umask": "config:8-15,40-43",
            "format/invert": "config:23", "format/latency": "config1:0-15",
            "format/filter": "config2:4-11", "format/drop": "config3:0-63",
            "events/slow-loads": "event=0x51,umask=0x2,latency=4"}
    channel = {"format/event": "config:0-7", "events/writes": "event=7"}
    return write(machine(tmp_path), pmu("cpu", type=4, **core)
                 | pmu("mem_ch_0", type=30, cpumask=0, **channel)
                 | pmu("mem_ch_1", type=31, cpumask=4, **channel)
                 | pmu("slice", type=32, cpumask="0,2,4,6", **channel)
                 | pmu("clocks", type=33, **channel)
                 | pmu("hyper", type=34, cpumask=0, **{
                     "format/offset": "config:32-63", "format/chip": "config:0-3",
                     "format/guest": "config1:0-15", "events/stalls": "offset=9,chip=?,guest=?"}))


@pytest.mark.parametrize("event, expected", [
    ("r5002c4", [(4, 0x5002c4, 0, 0, 0, "0-7")]),
    ("dTLB-store-misses", [(3, 0x10103, 0, 0, 0, "0-7")]),
    ("cpu/event=0x2e,umask=0x341,invert/", [(4, 0x3000080412e, 0, 0, 0, "0-7")]),
    ("cpu/event=1,latency=0x20,filter=3,drop=5/", [(4, 1, 0x20, 0x30, 5, "0-7")]),
    ("cpu/config=0x77,config2=6/", [(4, 0x77, 0, 6, 0, "0-7")]),
    ("cpu/event=012/", [(4, 12, 0, 0, 0, "0-7")]),
    ("slow-loads", [(4, 0x251, 4, 0, 0, "0-7")]),
    # As in perf, a term that an alias has set already is ORed.
    ("cpu/slow-loads,latency=3/", [(4, 0x251, 7, 0, 0, "0-7")]),
    ("mem_ch/writes/", [(30, 7, 0, 0, 0, "0"), (31, 7, 0, 0, 0, "4")]),
    ("mem_*/event=2/", [(30, 2, 0, 0, 0, "0"), (31, 2, 0, 0, 0, "4")]),
    ("slice/writes/", [(32, 7, 0, 0, 0, "0,2,4,6")]),
    ("clocks/writes/", [(33, 7, 0, 0, 0, "0-7")]),
    ("hyper/guest=2,stalls,chip=3/", [(34, 0x900000003, 2, 0, 0, "0")])])
def test_terms_and_aliases_are_encoded_as_sysfs_describes_them(server, event, expected):
    assert encodings(server, event) == expected


@pytest.mark.parametrize("event, cause", [
    ("hyper/stalls/", "needs the term chip=N"), ("hyper/stalls,chip=1/", "needs the term guest=N"),
    ("hyper/stalls,chip=16,guest=0/", "4 bits"), ("mem_ch_2/writes/", "no PMU 'mem_ch_2'")])
def test_a_missing_parameter_or_instance_is_named(server, event, cause):
    assert cause in refusal("stat", "--dry-run", "--root", server, "-e", event)


@pytest.fixture
def hybrid(tmp_path):
    formats = {"format/event": "config:0-7"}
    return write(machine(tmp_path), pmu("cpu_core", type=4, cpus="0-1", **formats, **{
        "format/front": "config1:0-7", "events/retired": "event=0x11", "events/big": "event=0x12"})
        | pmu("cpu_atom", type=7, cpus="2-7", **formats, **{"events/retired": "event=0x21"}))


@pytest.mark.parametrize("event, expected", [
    ("instructions", [(0, 4 << 32 | 1, "0-1"), (0, 7 << 32 | 1, "2-7")]),
    ("LLC-loads", [(3, 4 << 32 | 2, "0-1"), (3, 7 << 32 | 2, "2-7")]),
    ("cpu_atom/instructions/", [(0, 7 << 32 | 1, "2-7")]),
    ("cpu_atom/event=5/", [(7, 5, "2-7")]),
    ("retired", [(4, 0x11, "0-1"), (7, 0x21, "2-7")]),
    ("big", [(4, 0x12, "0-1")]),
    ("page-faults", [(1, 2, "0-7")])])
def test_a_hybrid_cpu_gets_a_part_for_each_kind_of_core(hybrid, event, expected):
    assert [(part[0], part[1], part[5]) for part in encodings(hybrid, event)] == expected


@pytest.mark.parametrize("event, cause", [
    ("r11", "as in cpu_core/config=0x11/"), ("cpu/event=1/", "such as cpu_core"),
    ("cpu_atom/event=1,front=1/", "cpu_atom has no term or event 'front'")])
def test_a_hybrid_cpu_refuses_what_fits_only_one_kind_of_core(hybrid, event, cause):
    assert cause in refusal("stat", "--dry-run", "--root", hybrid, "-e", event)


def test_arm_clusters_share_a_raw_code_but_not_a_generic_event(tmp_path):
    formats = {"format/event": "config:0-15", "format/long": "config1:0"}
    write(machine(tmp_path), pmu("arm_little", type=8, cpus="0-5", **formats)
          | pmu("arm_big", type=9, cpus="6-7", **formats))
    assert encodings(tmp_path, "r19") == [(4, 0x19, 1, 0, 0, "0-7")]
    assert encodings(tmp_path, "cycles") == [(0, 8 << 32, 1, 0, 0, "0-5"),
                                             (0, 9 << 32, 1, 0, 0, "6-7")]


def test_an_uncore_event_is_opened_where_it_covers_the_chosen_cpus(root):
    assert [(one["cpus"], one["scope"]) for one in dry_run("reads", "--root", root, "-c", 6)] == [
        ("4", "socket")] * 2


@pytest.mark.parametrize("events, cause", [
    ("cylces", "the nearest known: cycles"), ("LLC-load-miss-x", "LLC-load-misses"),
    ("imc/raeds/", "nearest known: reads"), ("powr/event=1/", "power/"),
    ("cpu/event=0x1000/", "12 bits"), ("cpu/event=x/", "not a number"), ("cpu/event/", "a value"),
    ("cpu/event=1/z", "not modifiers"), ("cpu/event=1", "closing /"), ("{cs", "closing }"),
    ("cs}", "pair up"), ("{{cs}}", "nested"), ("{cs}x", "modifiers"), ("cs,,cs", "empty item"),
    ("energy-psys.unit", "no such event"), ("cpu/../", "no term"),
])
def test_errors(root, events, cause):
    assert cause in refusal("stat", "--dry-run", "--root", root, "-e", events)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="libpfm4 has Intel's names on x86 only")
def test_libpfm_names(root):
    [ours] = dry_run("MEM_LOAD_RETIRED:L3_MISS:u", "--root", root,
                     env=os.environ | {"LIBPFM_FORCE_PMU": "skx"})
    assert (ours["type"], int(ours["config"], 16) & 0xffff) == (4, 0x20d1)
    assert ours["flags"] == ["exclude_kernel", "exclude_hv"]


@needs_root
def test_a_tracepoint():
    [ours] = dry_run("sched:sched_switch:k")
    assert ours["type"] == 2 and ours["flags"] == ["exclude_user", "exclude_hv"]
