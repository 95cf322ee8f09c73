"""Contention that slows a workload, on a made-up /sys and on the resctrl simulator."""

import contextlib
import json
import os
from pathlib import Path

import pytest

import resctrl
from agents import FAKE_PMU, comes_to
from harness import (CPU, FAVOURED, OTHER, QUIETCORE, check_page, disturbing, finding, is_tracing,
                     load_result, needs_root, needs_two_cpus, run, started, stat_fields, stop,
                     wait_for, watch, watching)
from trees import machine, write

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu")]
HEAT = f"sys/devices/system/cpu/cpu{CPU}/thermal_throttle"
ZONE = "sys/class/powercap/intel-rapl:0"


@pytest.fixture
def work():
    with disturbing("spin", name="work", prefix=FAVOURED) as process:
        yield process


def test_the_missing_sources_share_one_line_and_all_gives_each_reason(work, tmp_path):
    root = machine(tmp_path / "root", CPU + 1, CPU + 1)
    (root / "proc").symlink_to("/proc")
    done = run("why", "-p", work.pid, "-d", "150ms", "--root", root, "--json", tmp_path / "r.json")
    result = load_result(tmp_path / "r.json")
    assert {"frequency", "thermal limits", "power", "cache"} <= set(result["missing"])
    assert sum(line.startswith("Not measured: ") for line in done.stdout.splitlines()) == 1
    whole = check_page(run("report", "--all", tmp_path / "r.json").stdout)
    for source, reason in result["missing"].items():
        assert whole.count(f"{source}: {reason}") == 1
    assert set(result["cpus"][0].get("surroundings", {})) <= {"ipc", "misses_per_kilo_instruction"}


def test_heat_power_and_counters_join_the_findings(work, tmp_path):
    root = write(machine(tmp_path / "root", CPU + 1, CPU + 1), {
        f"{HEAT}/core_throttle_count": 5, f"{HEAT}/core_throttle_total_time_ms": 10,
        f"{ZONE}/name": "package-0", f"{ZONE}/energy_uj": 0, f"{ZONE}/max_energy_range_uj": 1 << 40,
        f"{ZONE}/constraint_0_power_limit_uw": 1_000_000})
    (root / "proc").symlink_to("/proc")
    with watching("-p", work.pid, "--root", root, "--json", tmp_path / "r.json",
                  env=FAKE_PMU) as process:
        write(root, {f"{HEAT}/core_throttle_count": 8, f"{HEAT}/core_throttle_total_time_ms": 60,
                     f"{ZONE}/energy_uj": 100_000_000})
        report = check_page(stop(process))
    result = load_result(tmp_path / "r.json")
    seen = result["cpus"][0]["surroundings"]
    assert (seen["thermal_throttles"], seen["thermal_throttle_ns"]) == (3, 50e6)
    assert seen["package_watts"] == pytest.approx(100e9 / result["duration_ns"], rel=0.2)
    assert seen["ipc"] == pytest.approx(1, rel=0.1) and "IPC " in report
    for name in "thermal-throttle", "power-limit":
        assert (finding(result, name)["basis"], finding(result, name)["total_ns"]) == ("correlated",
                                                                                       0)
    assert "no loss from it was measured" in report
    assert check_page(run("report", tmp_path / "r.json").stdout) == report


@resctrl.needs_simulator
def test_the_cache_is_left_out_where_the_kernel_ignores_sub_numa_clustering(work, tmp_path):
    write(machine(tmp_path, CPU + 1, CPU + 1, 1), {"cpuinfo": "model name\t: Intel(R) Xeon(R)"})
    with resctrl.machine(cpus=16, domains=1, frozen=False) as sim:
        for own, place in [("cpuinfo", "/proc/cpuinfo"), ("sys/devices/system/node",
                                                          "/sys/devices/system/node")]:
            run("-n", "--bind", tmp_path / own, place, program="mount", prefix=sim.prefix)
        result = watch("-p", work.pid, "-c", CPU, "-H", OTHER, "-d", "100ms", prefix=sim.prefix)
    assert "sub-NUMA clustering is on" in result["missing"]["cache"]
    assert "llc_bytes" not in result["cpus"][0].get("surroundings", {})


def has_stopped_waiting_for_resctrl(pid):
    """A process that exits stays in the kernel until the simulator answers again."""
    pf_exiting = 4
    names = []
    for comm in Path(f"/proc/{pid}/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names.append(comm.read_text())
    return "qc-rdt-close\n" in names or int(stat_fields(pid)[6]) & pf_exiting


@resctrl.needs_simulator
def test_a_stalled_resctrl_costs_only_the_cache_and_leaves_no_group_for_good(work, tmp_path):
    arguments = ["-p", work.pid, "-c", CPU, "-H", OTHER]
    # The simulator must not serve the CPUs' folders too, or they would stall with it.
    with resctrl.machine("--keep-topology", cpus=os.cpu_count(), domains=1, frozen=False) as sim:
        with started(*sim.prefix, QUIETCORE, "why", *arguments, "-d", "2m", "--json",
                     tmp_path / "r.json") as process:
            wait_for(lambda: is_tracing(process.pid) and sim.ours(), "the monitor groups")
            with sim.stalled():
                process.terminate()
                wait_for(lambda: has_stopped_waiting_for_resctrl(process.pid), "the run to end")
                result = load_result(tmp_path / "r.json")
            assert process.wait(60) == 0
        assert "has not finished a reading" in result["missing"]["cache"]
        assert result["cpus"][0]["runtime_ns"]
        watch(*arguments, "-d", "100ms", prefix=sim.prefix)
        assert not sim.ours()


def with_counters(work, counters):
    """Sixteen CPUs share a cache, and each group takes two of AMD's assignable counters."""
    with resctrl.machine("--counters", counters, cpus=16, domains=1, frozen=False) as sim:
        return watch("-p", work.pid, "-c", CPU, "-H", OTHER, "-d", "300ms", prefix=sim.prefix)


@resctrl.needs_simulator
@pytest.mark.skipif(CPU > 2, reason="the simulator gives a higher CPU too much cache for this")
def test_neighbours_share_a_group_when_bandwidth_counters_are_few(work):
    result = with_counters(work, 32)
    assert finding(result, "cache-hog") and "cache" not in result["missing"]
    assert result["cpus"][0]["surroundings"]["neighbours_llc_bytes"] == resctrl.occupancy(
        *set(range(16)) - {CPU})
    assert "bandwidth counters are used up" in with_counters(work, 4)["missing"]["cache"]


@resctrl.needs_simulator
@pytest.mark.skipif(CPU > 3, reason="the simulator gives a higher CPU too much cache for this")
@pytest.mark.timing
def test_a_cache_hog_is_the_first_finding_and_idle_neighbours_are_none(work, tmp_path):
    def watched(cpus, name):
        with resctrl.machine(cpus=cpus, domains=1, frozen=False) as sim:
            result = watch("-p", work.pid, "-c", CPU, "-H", OTHER, "-d", "500ms", prefix=sim.prefix)
            assert not sim.ours()
        (tmp_path / name).write_text(json.dumps(result))
        return result
    others = set(range(12)) - {CPU}
    comes_to(lambda: watched(12, "before")["cpus"][0].get("surroundings", {}).get(
        "neighbours_memory_bytes_per_s"), pytest.approx(resctrl.traffic(*others), rel=0.1))
    crowded, calm = load_result(tmp_path / "before"), watched(CPU + 1, "after")
    seen = crowded["cpus"][0]["surroundings"]
    assert (seen["llc_bytes"], seen["neighbours_llc_bytes"], seen["top_neighbour"]) == (
        resctrl.occupancy(CPU), resctrl.occupancy(*others), 11)
    hog, [cpu] = finding(crowded, "cache-hog"), crowded["cpus"]
    assert "may have been crowded out" in hog["evidence"]
    # Only what really took more than its guessed fifth may come first, as on a busy machine.
    for ahead in crowded["findings"][:crowded["findings"].index(hog)]:
        assert ahead["total_ns"] >= 0.2 * (cpu["busy_ns"] - cpu["noise_ns"])
    assert "cache-hog" not in [found["id"] for found in calm["findings"]]
    assert "Findings gone: cache-hog" in run("report", tmp_path / "after", "--compare",
                                             tmp_path / "before").stdout
