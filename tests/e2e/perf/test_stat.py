"""`stat` on this machine's kernel."""

import json
import os
import signal
import subprocess
import sys

import pytest

from harness import (CPU, CPUS, OTHER, QUIETCORE, causes, check_page, descendants, load_result,
                     measuring, needs_root, needs_two_cpus, refusal, run, started, stop, wait_for)
from trees import machine, pmu, write

pytestmark = [needs_root, needs_two_cpus]
CALLS = "syscalls:sys_enter_getppid"
WORKLOAD = ["taskset", "-c", CPU, sys.executable, "-Sc",
            "import os\nfor _ in range(200000): os.getppid(); _ % 10 or bytearray(1 << 18)"]


def stat(*flags, **options):
    done = run("stat", "--json", "-", *flags, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def written(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text[:text.rfind("\n") + 1].splitlines()]


def await_values(path, name, count):
    def found():
        return [line for line in written(path) if line["name"] == name and line["value"]]
    before = len(found())
    return wait_for(lambda: len(lines := found()[before:]) >= count and lines, f"values of {name}")


def perf_counts(text):
    return {row[2]: int(row[0]) for row in (line.split(";") for line in text.splitlines())}


@pytest.mark.parametrize("mode", ["tick", "interrupt"])
def test_counts_agree_with_perf_stats(tmp_path, mode, off_the_measured_cpu):
    """Others use the CPU too, so one perf counts around our run, and another within it."""
    events, path = f"{CALLS},raw_syscalls:sys_enter", tmp_path / "lines"
    perf = ["unshare", "-m", "perf", "stat", "-x;", "-C", CPU, "-e", events, "--"]
    with started(*perf, QUIETCORE, "stat", "-e", events, "-c", CPU, "-I", "20ms", "--read", mode,
                 "--json", path, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: written(path), "the start")
        try:
            within = perf_counts(run(*perf[1:], *WORKLOAD, program=perf[0]).stderr)
        finally:
            os.kill(descendants(process.pid)[0], signal.SIGINT)
        log = process.communicate()[1].splitlines()
    around = perf_counts("\n".join(line for line in log if not line.startswith("quietcore: ")))
    for name in events.split(","):
        values = [line["value"] for line in written(path) if line["name"] == name and line["value"]]
        assert 200000 <= within[name] <= sum(values) <= around[name] and len(values) > 2


@pytest.mark.timing
@pytest.mark.parametrize("mode, each", [("tick", 0), ("interrupt", 1)])
def test_interrupts_for_each_reading(tmp_path, mode, each):
    path = tmp_path / "lines"
    with started("taskset", "-c", OTHER, QUIETCORE, "stat", "-e", "cs,faults,cpu-clock,migrations",
                 "-c", CPU, "-I", "20ms", "--read", mode, "--json", path,
                 stdout=subprocess.DEVNULL) as reader:
        wait_for(lambda: written(path), "the start")
        with measuring(tmp_path / "r.json") as process:
            clock = await_values(path, "cpu-clock", 50)[-20:]
            stop(process)
        stop(reader)
    result = load_result(tmp_path / "r.json")
    reads = sum(detail["count"] for cause in causes(result["cpus"][0], kind="ipi")
                for detail in cause.get("details", []) if detail["name"] == "__perf_event_read")
    readings = sum(0 <= line["time_ns"] - result["start_unix_ns"] < result["duration_ns"]
                   for line in written(path) if line["name"] == "cs")
    assert reads == pytest.approx(each * readings, rel=0.3)
    assert not causes(result["cpus"][0], pid=reader.pid)
    assert sum(line["value"] for line in clock) == pytest.approx(
        sum(line["interval_ns"] for line in clock), rel=0.05)


def assert_sum_of_two_clocks(total_ns, line):
    """Each covers the run's 100 ms, and the line's interval is that of the longer one."""
    assert 0.99 * (100e6 + line["interval_ns"]) < total_ns < 1.01 * 2 * line["interval_ns"]


def test_levels_sum_and_every_cpu_has_its_series():
    lines, _ = stat("-e", "cpu-clock", "-d", "100ms", "-c", ",".join(map(str, CPUS)))
    assert [line["tags"] for line in lines] == [
        {"type": "hwthread", "type-id": str(cpu)} for cpu in CPUS]
    [node], _ = stat("-e", "cpu-clock", "-d", "100ms", "--per", "node", "-c", f"{OTHER},{CPU}")
    assert node["tags"] == {"type": "node"} and node["unit"] == "ns"
    assert_sum_of_two_clocks(node["value"], node)


def test_one_bad_event_stops_no_other():
    lines, log = stat("-e", "nosuch,software/config=999/,cs", "-d", "50ms", "-I", "10ms",
                      "-c", CPU)
    assert {line["value"] for line in lines if line["name"] != "cs"} == {None}
    assert all(line["value"] is not None for line in lines if line["name"] == "cs")
    assert all(line["reason"] for line in lines if line["value"] is None)
    assert "nosuch: no such event" in log and log.count("software/config=999/ has no value") == 1


def test_nothing_countable_is_an_error():
    done = run("stat", "-e", "cs", status=1,
               prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "CAP_PERFMON" in done.stderr and " 0\n" not in done.stdout.replace("\n0 ", "")


def test_uncore_instances_are_scaled_summed_and_never_split(tmp_path):
    # Their type is the software PMU's, so they really count: cpu-clock, here in milliseconds.
    instance = {"type": 1, "cpumask": 0, "format/event": "config:0-7", "events/reads": "event=0",
                "events/reads.scale": "1e-6", "events/reads.unit": "MiB"}
    write(machine(tmp_path, 2, 2, 1),
          pmu("uncore_imc_0", **instance) | pmu("uncore_imc_1", **instance))
    [line], log = stat("-e", "imc/reads/", "-d", "100ms", "--per", "memoryDomain",
                       "--root", tmp_path)
    assert line["tags"] == {"type": "socket", "type-id": "0"} and line["unit"] == "MiB"
    assert_sum_of_two_clocks(line["value"] * 1e6, line)
    assert "cannot be given per memoryDomain" in log


def test_descriptors_are_raised_or_the_number_is_stated():
    flags = ["-e", ",".join(["cs"] * 200), "-c", CPU, "-d", "10ms"]
    lines, _ = stat(*flags, prefix=["prlimit", "--nofile=64:1024"])
    assert len(lines) == 200 and all(line["value"] is not None for line in lines)
    assert "need 264 open files, and the limit is 100" in refusal(
        "stat", *flags, prefix=["prlimit", "--nofile=100:100", "setpriv",
                                "--bounding-set=-sys_resource"])


def test_the_table_with_default_events():
    assert "context-switches" in check_page(run("stat", "-d", "50ms").stdout)
