"""The likwid collector on made-up nodes, whose counts are known; see lab/known-pmu.c."""

import json
import os
import re
from collections import Counter

import pytest

from agents import SINKS, configure, once, running, values
from harness import needs_root, run, wait_for
from nodes import (BASE_KHZ, CORE, FABRIC, FIRST_IMC, JOULES, KNOWN_PMU, MSR, POWER, POWER_CORE,
                   core_energy, identity, node, rate)
from trees import SAMPLES, needs_samples, table, members, unpack, write

pytestmark = pytest.mark.shared
FLOPS = "FP_ARITH_INST_RETIRED_"
# The spec's codes, as (type, config).
CODES = {
    "INSTR_RETIRED_ANY": (0, 1), "CPU_CLK_UNHALTED_CORE": (0, 0), "CPU_CLK_UNHALTED_REF": (0, 9),
    "RETIRED_INSTRUCTIONS": (CORE, 0xc0), "CPU_CLOCKS_UNHALTED": (CORE, 0x76),
    "RETIRED_SSE_AVX_FLOPS_ALL": (CORE, 0xf03), "ACTUAL_CPU_CLOCK": (MSR, 1),
    "MAX_CPU_CLOCK": (MSR, 2), "PWR_PKG_ENERGY": (POWER, 2), "RAPL_PKG_ENERGY": (POWER, 2),
    "PWR_DRAM_ENERGY": (POWER, 3), "RAPL_CORE_ENERGY": (POWER_CORE, 1),
    "DATA_FROM_LOCAL_DRAM_CHANNEL": (FABRIC, 0x3807),
    "DATA_TO_LOCAL_DRAM_CHANNEL": (FABRIC, 0x3847),
    **{f"DRAM_CHANNEL_{n}": (FABRIC, 0x3807 + n % 4 * 0x40 + (n // 4 << 32)) for n in range(8)},
    **{f"{FLOPS}{width}_{precision}": (CORE, 0xc7 | 1 << 8 + 2 * step + (precision == "SINGLE"))
       for step, width in enumerate(["SCALAR", "128B_PACKED", "256B_PACKED", "512B_PACKED"])
       for precision in ("DOUBLE", "SINGLE")}}


def metric(name, calc, kind="hwthread", **more):
    return {"name": name, "calc": calc, "type": kind, "publish": True} | more


def sample(folder, block, model="icelake", env=None, files=None, **main):
    root = write(node(folder / "root", model), files or {})
    return once(configure(folder, {"likwid": block}, interval="20ms", duration="5ms", **main),
                "--root", root, env=KNOWN_PMU | (env or {}))


def flops(precision):
    return {"events": {f"PMC{n}": f"{FLOPS}{width}_{precision}" for n, width in enumerate(
        ["SCALAR", "128B_PACKED", "256B_PACKED"])} | {"FIXC0": "INSTR_RETIRED_ANY"},
        "metrics": [metric(precision.lower(), "(PMC0 + PMC1 + PMC2) / time", unit="1/s")]}


def flops_on(cpu, precision):
    return sum(rate(*CODES[f"{FLOPS}{width}_{precision}"], cpu)
               for width in ["SCALAR", "128B_PACKED", "256B_PACKED"])


TWO_SETS = {"eventsets": [flops("DOUBLE"), flops("SINGLE")],
            "globalmetrics": [metric("both", "2 * double + single")]}
IPC = {"events": {"FIXC0": "INSTR_RETIRED_ANY", "FIXC1": "CPU_CLK_UNHALTED_CORE"}}


def test_sets_that_do_not_fit_together_take_turns(tmp_path):
    lines, log = sample(tmp_path, TWO_SETS, env={"KNOWN_PMU_COUNTERS": "3"})
    assert log == "" and {line.tags.get("unit") for line in lines} == {"1/s", None}
    assert values(lines, "both") == pytest.approx(
        {str(cpu): 2 * flops_on(cpu, "DOUBLE") + flops_on(cpu, "SINGLE") for cpu in range(8)})


def test_a_formula_sees_the_window_and_the_nominal_clock(tmp_path):
    lines, _ = sample(tmp_path, {"eventsets": [IPC | {"metrics": [
        metric("count", "FIXC0"), metric("seconds", "time"),
        metric("mhz", "1.E-06/inverseClock")]}]})
    assert [values(lines, name)["3"] for name in ("count", "seconds", "mhz")] == pytest.approx(
        [rate(0, 1, 3) * 0.005, 0.005, BASE_KHZ / 1000])


def test_scopes_and_totals(tmp_path):
    totals = {f"send_{level}_total_values": True for level in ("core", "socket", "node")}
    lines, log = sample(tmp_path, {"eventsets": [IPC | {"metrics": [
        metric("each", "FIXC0 / time", **totals), metric("first", "FIXC0 / time", "socket"),
        metric("whole", "FIXC0 / time", "node"), metric("hidden", "FIXC0", publish=False)]}]})
    found = {(line.name, line.tags["type"], line.tags.get("type-id")): line.value / rate(0, 1, 0)
             for line in lines}
    assert len(found) == len(lines) and found == pytest.approx(
        {("each", "hwthread", str(cpu)): cpu + 1 for cpu in range(8)}
        | {("each", "core", str(cpu)): cpu + 1 + cpu + 5 for cpu in range(4)}
        | {("each", "socket", "0"): 14, ("each", "socket", "1"): 22, ("each", "node", None): 36,
           ("first", "socket", "0"): 1, ("first", "socket", "1"): 3, ("whole", "node", None): 36})
    assert "first covers only the first CPU of each socket" in log


@pytest.mark.parametrize("to_zero, expected", [(True, 0.0), (False, None)])
def test_an_idle_cpus_ratio_is_zero_only_on_request(tmp_path, to_zero, expected):
    lines, log = sample(tmp_path, {"invalid_to_zero": to_zero, "eventsets": [IPC | {
        "metrics": [metric("ipc", "FIXC0/FIXC1")]}]}, env={"KNOWN_PMU_IDLE": "5"})
    assert values(lines, "ipc").get("5") == expected and len(lines) == 7 + to_zero and log == ""


def test_a_count_that_is_missing_never_becomes_zero(tmp_path):
    lines, log = sample(tmp_path, TWO_SETS | {"invalid_to_zero": True},
                        env={"KNOWN_PMU_COUNTERS": "0"})
    assert lines == [] and "both has no value: it never got a hardware counter" in log


def boxes(count):
    return {f"MBOX{box}C0": "CAS_COUNT_RD" for box in range(count)}


@pytest.mark.parametrize("events, calc, kind, words", [
    ({"PMC0": "NO_SUCH_EVENT"}, "PMC0", "hwthread",
     "NO_SUCH_EVENT, but its code on this CPU is not"),
    ({"PMC0:EDGEDETECT": f"{FLOPS}SCALAR_DOUBLE"}, "PMC0", "hwthread", "options after a colon"),
    ({"HBM0C0": "CAS_COUNT_RD"}, "HBM0C0", "socket", "not known for the counter HBM0C0"),
    (boxes(1), "8 * MBOX0C0", "socket", "must add every MBOX"),
    (boxes(8), "+".join(boxes(7)), "socket", "must add every MBOX"),
    (boxes(8), "2*" + "+".join(boxes(8)), "socket", "must add every MBOX"),
    (boxes(8), f"max({','.join(boxes(8))})", "socket", "must add every MBOX"),
    (boxes(8), "+".join(boxes(8)), "core", "counts a whole socket"),
    ({}, "FIXC0 +", "hwthread", "its calc is wrong"), ({}, "FIXC0", "rack", "'rack' is none of")])
def test_what_is_not_certain_costs_only_the_metrics_that_need_it(tmp_path, events, calc, kind,
                                                                 words):
    block = {"eventsets": [{"events": IPC["events"] | events, "metrics": [
        metric("good", "FIXC0/FIXC1"), metric("bad", calc, kind)]}],
        "globalmetrics": [metric("worse", "bad", kind)]}
    lines, log = sample(tmp_path, block)
    assert {line.name for line in lines} == {"good"} and "worse is not sent" in log
    assert re.search(f"bad is not sent: .*{words}", log)
    listed = run("agent", "--complete", "--config", tmp_path / "config.json", "--root",
                 tmp_path / "root", status=1).stdout.partition("not sent on this machine:\n")[2]
    assert [line.split(": ")[1] for line in listed.splitlines()] == ["bad", "worse"]


def test_memory_is_the_sum_over_every_controller_that_linux_lists(tmp_path):
    lines, _ = sample(tmp_path, {"eventsets": [{"events": boxes(8), "metrics": [
        metric("reads", f"({'+'.join(boxes(8))}) / time", "socket")]}]})
    assert values(lines, "reads") == pytest.approx({str(socket): sum(
        rate(FIRST_IMC + box, 0xf04, 2 * socket) for box in range(12)) for socket in range(2)})


def test_groups_need_no_event_and_yield_to_the_sites_own_metrics(tmp_path):
    lines, log = sample(tmp_path, {"groups": ["ipc", "memory"], "eventsets": [IPC | {
        "metrics": [metric("ipc", "7 + 0 * FIXC0")]}]}, "broadwell")
    assert Counter(line.name for line in lines) == {"ipc": 8, "clock": 8, "mem_bw": 2} and log == ""
    assert set(values(lines, "ipc").values()) == {7}
    lines, log = sample(tmp_path, {"groups": "flops"}, files={"proc/cpuinfo": "model name : Other"})
    assert lines == [] and "not known for this CPU (Other)" in log


def test_a_quiet_cpu_counts_what_fits_without_turns(tmp_path):
    lines, log = sample(tmp_path, TWO_SETS, env={"KNOWN_PMU_COUNTERS": "3"}, quiet_cpus="7",
                        quiet_max_age="1ms")
    assert values(lines, "double")["7"] == pytest.approx(flops_on(7, "DOUBLE"))
    assert set(values(lines, "both")) == set("0123456")
    assert re.search("single has no value: no hardware counter is free.*CPU 7", log)


def test_a_quiet_cpu_is_not_interrupted_even_for_its_sockets_counters(tmp_path):
    root = write(node(tmp_path / "root", "icelake"), {
        "sys/kernel/tracing/events/irq_vectors/local_timer_entry/id": 5})
    config = configure(tmp_path, {"likwid": {"groups": ["flops", "memory"]}}, quiet_cpus="2,7",
                       interval="50ms", duration="5ms")
    log = tmp_path / "visits"
    with running(config, "--root", root, env=KNOWN_PMU | {"KNOWN_PMU_LOG": str(log)}) as agent:
        agent.more("mem_bw")
        before = log.read_text()
        assert {line.tags["type-id"] for line in agent.more("mem_bw", 3)} == {"0"}
        later = log.read_text()[len(before):]
    # CPU 2 reads its socket's counters, and has no more open than CPU 7.
    assert before.splitlines().count("open 2") == before.splitlines().count("open 7") > 0
    assert "likwid: mem_bw: the kernel reads one of its counters on a quiet CPU" in run(
        "agent", "--complete", "--config", config, "--root", root, status=1).stdout
    assert set(re.findall(r"\d+", later)) == set("013456") and "open" not in later


@needs_root
def test_a_job_that_owns_the_lock_file_gets_every_counter(tmp_path):
    root, log = node(tmp_path / "root", "zen3"), tmp_path / "visits"
    config = configure(tmp_path, {"likwid": {"eventsets": [], "groups": "ipc"}, "perf_event": {
        "events": [{"name": "cycles", "event": "cycles"}]}}, interval="50ms", duration="5ms")

    def open_count():
        return log.read_text().count("open") - log.read_text().count("close")
    with running(config, "--root", root, env=KNOWN_PMU | {"KNOWN_PMU_LOG": str(log)}) as agent:
        agent.more("ipc")
        os.chown(root / "run/likwid.lock", 4321, -1)
        agent.says("the user 4321 owns")
        wait_for(lambda: open_count() == 0, "all counters to be closed")
        assert "likwid: every metric: the user 4321 owns" in run(
            "agent", "--complete", "--config", config, "--root", root, status=1).stdout
        os.chown(root / "run/likwid.lock", 0, -1)
        agent.says("the lock file is ours again")
        assert agent.more("ipc") and agent.more("cycles")


def expected_by_likwid(block, root, topology, model):
    """Each published value, by LIKWID's rules: a socket's counts are on its first CPU."""
    objects = {kind: sorted((members(row[-1]) for row in table(f"topology/{topology}.hwloc.tsv")
                             if row[0] == kind), key=min) for kind in ("Package", "Core")}
    firsts = {kind: [min(cpus) for cpus in found] for kind, found in objects.items()}
    devices = root / "sys/bus/event_source/devices"
    types = {MSR: "msr", POWER: "power", FABRIC: "amd_df", POWER_CORE: "power_core"}

    def count(counter, event, cpu):
        if event.startswith("CAS_COUNT"):
            code = {"broadwell": (0x304, 0xc04), "icelake": (0xf04, 0x3004)}[model]
            return (counter[4] == "0" and cpu in firsts["Package"]) * sum(
                rate(int(path.read_text()), code[event.endswith("WR")], cpu)
                for path in devices.glob("uncore_imc_[0-9]*/type"))
        kind, config = CODES.get(event, (0, 0))
        holders = {POWER: "Package", FABRIC: "Package", POWER_CORE: "Core"}.get(kind)
        real = int((devices / types[kind] / "type").read_text()) if kind in types else kind
        return ((not holders or cpu in firsts[holders]) * rate(real, config, cpu)
                * (JOULES if "ENERGY" in event else 1))

    expected = {}
    for cpu in sorted(frozenset().union(*objects["Package"])):
        results = {}
        for part in [*block["eventsets"], {"metrics": block["globalmetrics"]}]:
            names = {counter: count(counter, event, cpu) for counter, event in
                     part.get("events", {}).items()} | {"time": 1, "inverseClock": 1e-3 / BASE_KHZ}
            for one in part["metrics"]:
                value = results[one["name"]] = eval(one["calc"], names | results)
                if one["publish"] and (one["type"] == "hwthread" or cpu in firsts["Package"]):
                    number = cpu if one["type"] == "hwthread" else firsts["Package"].index(cpu)
                    expected[one["name"], one["type"], str(number), one.get("unit")] = value
    return expected


INTEL, AMD = ("intel-server", "intel-clx-snc-2s4n"), ("amd-zen4", "amd-epyc7451-2s8n")


@needs_samples
@pytest.mark.parametrize("file, model, trees, count", [
    ("fau-fritz/collectors.json", "icelake", INTEL, 9),
    ("fau-meggie-ng/collectors.json", "broadwell", INTEL, 9),
    ("fau-tinyfat/collectors.bdw.json", "broadwell", INTEL, 9),
    ("fau-tinyfat/collectors.rome.json", "zen2", AMD, 6),
    ("fau-alex/collectors.json", "zen3", AMD, 6)])
def test_each_published_metric_of_the_real_sites(tmp_path, file, model, trees, count):
    block = json.loads((SAMPLES / "cc-configs" / file).read_text())["likwid"]
    root = write(unpack(tmp_path, f"pmu/{trees[0]}", f"topology/{trees[1]}"), identity(model))
    config = configure(tmp_path, {"likwid": block}, SINKS, interval="20ms", duration="5ms")
    if trees == AMD:
        told = run("agent", "--check", "--config", config, "--root", root).stdout
        assert re.fullmatch(r"  likwid: (core_power|pwr_core): .*no PMU 'power_core'\)\n",
                            told.partition("not sent on this machine:\n")[2])
        write(root, core_energy(48))
    lines, _ = once(config, "--root", root, env=KNOWN_PMU)
    expected = expected_by_likwid(block, root, trees[1], model)
    assert len({key[0] for key in expected}) == count and len(lines) == len(expected)
    assert {(line.name, line.tags["type"], line.tags["type-id"], line.tags.get("unit")): line.value
            for line in lines} == pytest.approx(expected)
    assert all(isinstance(line.value, float) for line in lines)
