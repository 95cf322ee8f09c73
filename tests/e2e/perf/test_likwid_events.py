"""LIKWID's names of events, against three oracles: its own tables, perf's, and libpfm4's."""

import json
import os
import re
import subprocess

import pytest

from agents import configure
from harness import QUIETCORE, check_page, refusal, run, words
from likwid_tables import MARKS, group_events, tables_of
from nodes import CORE, FIRST_IMC, KNOWN_PMU, MODELS, POWER, core_energy, node, rate
from programs import conda_prefix
from trees import write

pytestmark = [pytest.mark.shared,
              pytest.mark.skipif(os.uname().machine != "x86_64", reason="the oracles are x86's")]
# Their codes are the kernel's business, so they are checked by their names in test_likwid.py.
BY_KERNEL = ("FIXC", "PWR")


def encodings(root, model, names):
    """The config of each name that is encoded, on the first PMU that has it."""
    done = subprocess.run(
        words(QUIETCORE, "stat", "--dry-run", "--root", root, "-e", ",".join(["cs", *names])),
        capture_output=True, text=True, env=os.environ | {"LIBPFM_FORCE_PMU": MODELS[model][3]})
    assert done.returncode in (0, 1), done.stderr
    return {line["event"]: int(line["config"], 16)
            for line in map(json.loads, done.stdout.splitlines()) if line["event"] != "cs"}


def counted_as(folder, model, events):
    """How the likwid collector spells each event, which it has on a counter of that kind."""
    pairs = [(f"{re.match('[A-Z]+', counter)[0]}{number}", name)
             for number, (name, counter) in enumerate(events.items())]
    sets = [{"events": dict(part), "metrics": [
        {"name": name, "calc": counter, "type": "node", "publish": True} for counter, name in part]}
        for part in (pairs[start:start + 200] for start in range(0, len(pairs), 200))]
    done = run("agent", "--strict", "--root", folder, "--config",
               configure(folder, {"likwid": {"eventsets": sets}}),
               env=os.environ | {"LIBPFM_FORCE_PMU": MODELS[model][3]})
    return dict(re.findall(r"counts (\w+) as (\S+)", done.stdout))


def config_of(spelling):
    terms = {key: int(value, 0) for key, value in re.findall(r"(\w+)=(\w+)", spelling)}
    event = terms.get("event", 0)
    return terms.get("config", event & 0xff | event >> 8 << 32 | sum(
        terms.get(key, 0) << shift
        for key, shift in dict(umask=8, edge=18, inv=23, cmask=24).items()))


@pytest.mark.parametrize("model", MARKS)
def test_no_event_of_the_core_differs_from_likwids_own_table(tmp_path, model):
    assert tables_of(model)
    for table in tables_of(model):
        of_core = {name: counter for name, (counter, _) in table.items()
                   if counter.startswith("PMC")}
        ours = counted_as(node(tmp_path, model), model, of_core)
        assert len(ours) > (8 if "zen" in model else 150)
        assert {name: (spelling, table[name][1]) for name, spelling in ours.items()
                if config_of(spelling) != table[name][1]} == {}


@pytest.mark.parametrize("model, lacking", [
    ("broadwell", {"TEMP_CORE"}), ("skylake", {"TEMP_CORE"}), ("skylake-sp", {"TEMP_CORE"}),
    ("icelake", {"TEMP_CORE", "DDR_READ_BYTES", "DDR_WRITE_BYTES"}), ("zen2", set()),
    ("zen3", set())])
def test_the_events_of_likwids_groups_for_flops_memory_and_energy(tmp_path, model, lacking):
    events = {name: counter for name, counter in group_events(model).items() if name != "MERGE"}
    ours = encodings(write(node(tmp_path, model), core_energy(4)), model, events)
    assert len(events) >= 9 and set(events) - set(ours) == lacking
    table = tables_of(model)[0]
    for name, config in ours.items():
        # The desktop's two counters are fixed, so LIKWID's table repeats the event as its mask.
        mask = 0xff if name in ("DRAM_READS", "DRAM_WRITES") else -1
        assert events[name].startswith(BY_KERNEL) or config == table[name][1] & mask, name


def perf_environment(root, model):
    vendor, family, number, *_ = MODELS[model]
    return os.environ | {"SYSFS_PATH": f"{root}/sys",
                         "PERF_CPUID": f"{vendor}-{family}-{number:X}-1"}


def perf_config(perf, root, model, name):
    done = subprocess.run([perf, "stat", "-a", "-vv", "-e", name, "true"], capture_output=True,
                          text=True, env=perf_environment(root, model))
    return int(re.search(r"(?m)^  config +(0x\w+)", done.stderr)[1], 16)


WIDTHS = [f"{width}_{precision}"
          for width in ("SCALAR", "128B_PACKED", "256B_PACKED", "512B_PACKED")
          for precision in ("DOUBLE", "SINGLE")]


@pytest.mark.parametrize("model, names", [
    ("sapphire", {"CAS_COUNT_RD": "unc_m_cas_count.rd", "CAS_COUNT_WR": "unc_m_cas_count.wr",
                  "TOPDOWN_SLOTS": "topdown.slots"} | {
        f"FP_ARITH_INST_RETIRED_{width}": f"fp_arith_inst_retired.{width}" for width in WIDTHS}),
    ("zen2", {f"DRAM_CHANNEL_{n}": f"dram_channel_data_controller_{n}" for n in range(2, 8)} | {
        "DATA_FROM_LOCAL_DRAM_CHANNEL": "dram_channel_data_controller_0",
        "DATA_TO_LOCAL_DRAM_CHANNEL": "dram_channel_data_controller_1"})])
def test_what_debians_likwid_lacks_equals_perfs(tmp_path, model, names):
    assert encodings(node(tmp_path, model), model, names) == {
        ours: perf_config("perf", tmp_path, model, theirs.lower())
        for ours, theirs in names.items()}


def test_no_event_of_sapphire_rapids_core_differs_from_perfs(tmp_path):
    listing = run("list", "--details", "pmu", program="perf",
                  env=perf_environment(node(tmp_path, "sapphire"), "sapphire")).stdout
    theirs = {name.upper().replace(".", "_"): config_of(terms) for name, terms in
              re.findall(r"(?m)^  ([a-z][\w.]+) *\n(?: {7}.*\n)*? {8}cpu/(\S+)/", listing)}
    ours = counted_as(tmp_path, "sapphire", dict.fromkeys(theirs, "PMC"))
    # perf has this one only for its fixed counter, which takes another code.
    del ours["INST_RETIRED_ANY"]
    assert len(ours) > 150
    assert {name: (spelling, theirs[name]) for name, spelling in ours.items()
            if config_of(spelling) != theirs[name]} == {}


def test_zen_4s_core_equals_libpfm4s(tmp_path):
    flops = "RETIRED_SSE_AVX_FLOPS:ADD_SUB_FLOPS:MULT_FLOPS:DIV_FLOPS:MAC_FLOPS:BFLOAT_MAC_FLOPS"
    names = {"RETIRED_SSE_AVX_FLOPS_ALL": flops, "CPU_CLOCKS_UNHALTED": "CYCLES_NOT_IN_HALT",
             "RETIRED_INSTRUCTIONS": "amd64_fam19h_zen4::RETIRED_INSTRUCTIONS"}
    ours = counted_as(node(tmp_path, "zen4"), "zen4", dict.fromkeys(names, "PMC"))
    assert [config_of(ours[name]) for name in names] == list(
        encodings(tmp_path, "zen4", names.values()).values())


@pytest.mark.long
def test_zen_4s_memory_equals_a_newer_perfs(tmp_path):
    names = {f"DRAM_{way.upper()}S_{side.upper()}_CHANNEL_{n}":
             f"{side}_processor_{way}_data_beats_cs{n}"
             for way in ("read", "write") for side in ("local", "remote") for n in range(12)}
    perf = conda_prefix("linux-perf") / "bin/perf"
    assert encodings(node(tmp_path, "zen4"), "zen4", names) == {
        ours: perf_config(perf, tmp_path, "zen4", theirs) for ours, theirs in names.items()}


def test_stat_takes_likwids_names_and_suggests_them(tmp_path):
    root = node(tmp_path, "icelake")
    assert encodings(root, "icelake",
                     ["CAS_COUNT_RD", "CPU_CLK_UNHALTED_REF", "BRANCH_MISSES"]) == {
        "CAS_COUNT_RD": 0xf04, "CPU_CLK_UNHALTED_REF": 9, "BRANCH_MISSES": 0xc5}
    assert "nearest known: PWR_PKG_ENERGY" in refusal("stat", "--root", root, "-e",
                                                      "PWR_PGK_ENERGY")
    assert "different events" in refusal("stat", "--root", root, "-e", "ARITH_DIVIDER_ACTIVE")


def group_values(root, *flags):
    done = run("stat", "--root", root, "-d", "20ms", "--json", "-", *flags, env=KNOWN_PMU)
    return {(line["name"], line["tags"]["type"], line["tags"].get("type-id")): line["value"]
            for line in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("model", MODELS)
def test_each_group_has_its_metrics_on_each_cpu(tmp_path, model):
    found = group_values(write(node(tmp_path, model), core_energy(4)), "-g", "flops,memory",
                         "-g", "energy,ipc")
    own = {"core_power"} if "zen" in model else {"flops_dp", "flops_sp", "vectorization_ratio",
                                                 "mem_power"}
    assert {name for name, *_ in found} == {"flops_any", "mem_bw", "cpu_power", "ipc",
                                            "clock"} | own
    assert all(value > 0 for value in found.values())
    assert found["cpu_power", "socket", "1"] == pytest.approx(rate(POWER, 2, 2) / 2 ** 32)


def test_a_group_sums_its_counts_per_level_and_only_of_the_chosen_cpus(tmp_path):
    root = node(tmp_path, "skylake-sp")
    found = group_values(root, "-g", "flops,memory,ipc", "--per", "socket", "-c", "2,3,7")
    doubles = sum(width * rate(CORE, 0xc7 | mask << 8, cpu) for cpu in (2, 3, 7)
                  for width, mask in [(1, 0x01), (2, 0x04), (4, 0x10), (8, 0x40)])
    lines = sum(rate(FIRST_IMC + box, config, 2) for box in range(6) for config in (0x304, 0xc04))
    assert {key[1:] for key in found} == {("socket", "1")}
    assert [found[name, "socket", "1"] for name in ("flops_dp", "mem_bw", "ipc")] == pytest.approx(
        [doubles / 1e9, 64 * lines / 1e9, rate(0, 1, 0) / rate(0, 0, 0)])
    assert "mem_bw in GBytes/s" in check_page(
        run("stat", "--root", root, "-d", "10ms", "-g", "memory", env=KNOWN_PMU).stdout)


def test_a_group_says_what_this_machine_lacks(tmp_path):
    done = run("stat", "--root", node(tmp_path, "zen3"), "-d", "10ms", "-g", "energy",
               env=KNOWN_PMU)
    assert "cpu_power" in done.stdout and "core_power: it needs RAPL_CORE_ENERGY" in done.stderr
    assert "none of flops, memory" in refusal("stat", "-g", "flop")
    write(tmp_path, {"proc/cpuinfo": "model name : Other"})
    assert "not known for this CPU (Other)" in refusal("stat", "--root", tmp_path, "-g", "ipc")
