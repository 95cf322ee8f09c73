"""The perf_event collector. Names that end in a number are reports against other tools."""

import os
import re
import sys
import time

import pytest

from agents import FAKE_PMU, configure, is_delayed, once_on_time, running, values
from harness import (CPU, CPUS, OTHER, QUIETCORE, causes, load_result, measuring, needs_root,
                     needs_two_cpus, run, stop, wait_for)
from trees import machine, pmu, write

pytestmark = [needs_root, needs_two_cpus, pytest.mark.shared]


def counting(folder, *events, expressions=(), **main):
    return configure(folder, {"perf_event": {"events": events, "expressions": expressions}}, **main)


def clock(name, **keys):
    return {"name": name, "event": "cpu-clock"} | keys


def test_upstreams_keys_levels_zeros_and_scale_files(tmp_path):
    write(tmp_path, {"scale": "1e-6"})
    lines, told = once_on_time(counting(
        tmp_path,
        {"name": "ns", "unit": "software", "config": "0x0", "per_hwthread": True,
         "per_socket": True, "tags": {"a": "b"}, "meta": {"unit": "x"}},
        {"name": "ms", "unit": "software", "config": "0", "scale_file": "scale"},
        {"name": "never", "unit": "software", "config": "7"}))
    ns = [line for line in lines if line.name == "ns"]
    assert {"a": "b", "unit": "x"}.items() <= ns[0].tags.items() and isinstance(ns[0].value, int)
    assert sum(line.value * (1 if line.tags["type"] == "socket" else -1) for line in ns) == 0
    assert {line.tags["type"] for line in ns} == {"socket", "hwthread"}
    assert values(lines, "ms")["0"] == pytest.approx(ns[0].value / 1e6, rel=0.05)
    assert isinstance(values(lines, "ms")["0"], float)
    assert set(values(lines, "never").values()) == {0} and not told


def test_the_attributes_that_reach_the_kernel(tmp_path):
    write(machine(tmp_path, 1, 1, 1),
          pmu("cpu", type=4) | pmu("uncore_x", type=90, cpumask=0) | pmu("software", type=1))
    config = counting(
        tmp_path, {"name": "a", "config": "1c2", "config1": "0x11", "config2": "22"},
        {"name": "b", "unit": "cpu", "config": "3c", "exclude_kernel": False},
        {"name": "c", "unit": "uncore_x", "config": "5"},
        {"name": "d", "unit": "software", "config": "3"},
        {"name": "e", "event": "faults", "exclude_kernel": True})
    run("-v", "-X", "raw", "-e", "trace=perf_event_open", "-o", tmp_path / "calls",
        QUIETCORE, "agent", "--config", config,
        "--once", "--root", tmp_path, program="strace",
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    calls = [{key: int(value, 0) for key, value in re.findall(r"(\w+)=(0x\w+|\d+)", line)}
             for line in (tmp_path / "calls").read_text().splitlines() if "type=" in line]
    keys = "type config config1 config2 exclude_kernel exclude_hv".split()
    assert {tuple(call[key] for key in keys)
            for call in calls} == {(4, 0x1c2, 0x11, 0x22, 1, 1), (4, 0x3c, 0, 0, 0, 1),
                                   (90, 5, 0, 0, 0, 0), (1, 3, 0, 0, 0, 0), (1, 2, 0, 0, 1, 0)}


def test_bad_events_are_named_and_stop_no_other_even_at_the_end(tmp_path):
    lines, told = once_on_time(counting(
        tmp_path, clock("good"), {"name": "a", "config": "xyz"}, {"config": "1"},
        {"name": "b", "unit": "nopmu", "config": "1"}, clock("c", scale_file="/no/file"),
        clock("d", config="1"), {"name": "e", "event": "cs,faults"}, clock("f", cpus="4000"),
        {"name": "g", "event": "software/config=999/"}, clock("h", type="rack"),
        expressions=[{"name": "i", "expression": "good / (b"}, {"name": "j", "expression": "b"},
                     {"name": "k", "expression": "good / g"},
                     {"name": "l", "expression": "good / 0"},
                     {"name": "m", "expression": "good", "type_aggregation": "max",
                      "publish": False}, {"name": "n", "expression": "m * 100"}]))
    assert {line.name for line in lines} == {"good"}
    for words in ["events[1].config: 'xyz' is not a hex", "events[2]: the key name is missing",
                  "events[3]: b is skipped: this machine has no PMU 'nopmu'",
                  "cannot read /no/file",
                  "events[5].config: cannot be used with event", "takes one event",
                  "CPU 4000 does not",
                  "g has no value", "events[9].type: 'rack'",
                  "expressions[0].expression: column 10",
                  "m has a type_aggregation", "j is not sent",
                  "l has no value: a division by zero"]:
        assert told.count(words) == 1, told


@pytest.fixture
def fourteen(tmp_path):
    """Two sockets of seven CPUs. Each one's `cycles` is really a clock."""
    machine(tmp_path, 14, 7, 7)
    return lambda config: once_on_time(config, "--root", tmp_path, env=FAKE_PMU)


def test_every_configured_cpu_has_its_series_1648(tmp_path, fourteen):
    lines, _ = fourteen(counting(tmp_path, {"name": "c", "event": "cycles", "cpus": "0-13"}))
    assert list(values(lines, "c")) == [str(cpu) for cpu in range(14)]


def test_aggregations_and_the_order_of_evaluation(tmp_path, fourteen):
    ways = ["sum", "min", "max", "avg", "mean"]
    lines, _ = fourteen(counting(
        tmp_path, {"name": "c", "event": "cycles", "per_hwthread": True, "type": "socket"},
        *[{"name": way, "event": "cycles", "type": "socket", "type_aggregation": way}
          for way in ways],
        expressions=[{"name": "summed", "expression": "c / c", "type": "socket"},
                     {"name": "each", "expression": "c / c", "type": "socket",
                      "type_aggregation": "sum"},
                     {"name": "rate", "expression": "c / time / 1e9", "type": "node"},
                     {"name": "twice", "expression": "2 * rate", "type": "node"},
                     {"name": "top", "expression": "c", "type": "node",
                      "type_aggregation": "max"}]))
    each = [line.value for line in lines if line.name == "c" and line.tags["type"] == "hwthread"]
    for way in ways:
        assert values(lines, way)["8"] == pytest.approx(
            {"sum": sum, "min": min, "max": max}.get(way, lambda v: sum(v) / 7)(each[7:]), rel=0.01)
    assert values(lines, "min")["8"] < values(lines, "mean")["8"] < values(lines, "max")["8"]
    assert values(lines, "summed") == {"0": 1, "8": 1} and values(lines, "each") == {"0": 7, "8": 7}
    assert values(lines, "rate")[None] == pytest.approx(14, rel=0.02)
    assert values(lines, "twice")[None] == 2 * values(lines, "rate")[None]
    assert values(lines, "top") == {None: max(each)}


def test_sums_for_a_group_of_cpus_and_a_numa_node_and_tracepoints_2600(tmp_path):
    calls = {"event": "syscalls:sys_enter_getppid"}

    def counted_on_time():
        with running(counting(tmp_path, calls | {"name": "group", "cpus": CPU, "type": "node"},
                              calls | {"name": "other", "cpus": OTHER, "type": "node"},
                              calls | {"name": "numa", "type": "memoryDomain"})) as agent:
            agent.more("numa")
            run("-c", CPU, sys.executable, "-Sc", "import os\nfor _ in range(200000): os.getppid()",
                program="taskset")
            agent.more("numa", 2 * len(CPUS))
        return not is_delayed(agent.log()) and agent
    agent = wait_for(counted_on_time, "a run that no delay has cost a sum")
    sums = {name: sum(line.value for line in agent.lines(name))
            for name in ("group", "other", "numa")}
    assert sums == pytest.approx({"group": 200000, "other": 0, "numa": 200000}, abs=2000)


def test_memory_traffic_is_per_socket_and_never_per_node_146(tmp_path):
    # The software PMU's type makes them count: cpu-clock.
    instance = {"type": 1, "cpumask": "0-1", "format/event": "config:0-7", "events/rd": "event=0"}
    write(machine(tmp_path, 4, 2, 1), pmu("uncore_imc_0", **instance)
          | pmu("uncore_imc_1", **instance)
          | {f"sys/devices/system/cpu/cpu{cpu}/topology/{name}": text for cpu in range(4)
             for name, text in [("core_siblings", f"{5 << cpu % 2:x}"),
                                ("physical_package_id", cpu % 2)]})
    config = counting(tmp_path, {"name": "rd", "event": "imc/rd/", "type": "memoryDomain"},
                      expressions=[{"name": "bw", "expression": "rd / time / 1e9", "type": "core"}])
    lines, told = once_on_time(config, "--root", tmp_path)
    assert {line.tags["type"] for line in lines} == {"socket"}
    assert values(lines, "bw") == pytest.approx({"0": 2, "1": 2}, rel=0.02)
    assert "rd cannot be given per memoryDomain, so it is per socket" in told

    for main, sockets in ({}, {"0"}), ({"quiet_max_age": "100ms"}, {"0", "1"}):
        lines, told = once_on_time(counting(tmp_path, {"name": "rd", "event": "imc/rd/"},
                                            quiet_cpus=1, **main), "--root", tmp_path)
        assert set(values(lines, "rd")) == sockets and ("quiet_max_age" in told) == (not main)


def test_descriptors_are_raised_or_the_number_is_stated_2115(tmp_path):
    config = counting(tmp_path, *[clock(f"c{i}", cpus=CPU) for i in range(200)])
    assert len(once_on_time(config, prefix=["prlimit", "--nofile=64:1024"])[0]) == 200
    lines, told = once_on_time(config, prefix=["prlimit", "--nofile=100:100", "setpriv",
                                               "--bounding-set=-sys_resource"])
    assert not lines and told.count("need 264 open files") == 1


def test_without_counters_there_is_a_reason_and_no_ipc(tmp_path):
    lines, told = once_on_time(counting(
        tmp_path, {"name": "cycles", "event": "cycles:D"},
        {"name": "instructions", "event": "instructions:D"},
        expressions=[{"name": "ipc", "expression": "instructions / cycles"}]),
        prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert not lines and told.count("has no value") == 2


def test_pinned_events_without_a_counter_are_absent_and_give_no_ipc_1053(tmp_path):
    """The kernel answers such a read with no bytes. test_arm64.py has the real thing."""
    run("-f", "-o", "/dev/null", "-P", "anon_inode:[perf_event]", "-e", "inject=read:retval=0",
        "-e", "trace=read", QUIETCORE, "agent", "--once", "--log", tmp_path / "log", "--config",
        configure(tmp_path, {"perf_event": {
            "events": [{"name": name, "event": "cpu-clock:D"}
                       for name in ("cycles", "instructions")],
            "expressions": [{"name": "ipc", "expression": "instructions / cycles"}]}},
            {"f": {"type": "stdout", "output_file": f"{tmp_path}/f"}}),
        program="strace", env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert (tmp_path / "f").read_text() == ""
    assert (tmp_path / "log").read_text().count("has no value: it is pinned") == 2


@pytest.mark.timing
@pytest.mark.parametrize("quiet, each", [(CPU, 0), ("", 1)])
def test_a_quiet_cpu_is_counted_and_never_interrupted_1055(tmp_path, quiet, each):
    config = counting(tmp_path, clock("c", cpus=CPU), {"name": "cs", "event": "cs", "cpus": CPU},
                      expressions=[{"name": "one", "expression": "c / time / 1e9"}],
                      quiet_cpus=quiet, housekeeping_cpus=OTHER, interval="20ms", duration="20ms")
    with running(config) as agent:
        with measuring(tmp_path / "r.json") as process:
            ones = [line.value for line in agent.more("one", 50)]
            stop(process)
    result = load_result(tmp_path / "r.json")
    reads = sum(detail["count"] for cause in causes(result["cpus"][0], kind="ipi")
                for detail in cause.get("details", []) if detail["name"] == "__perf_event_read")
    readings = sum(0 <= line.time_ns - result["start_unix_ns"] < result["duration_ns"]
                   for line in agent.lines("cs"))
    assert reads == pytest.approx(each * readings, rel=0.3)
    assert not causes(result["cpus"][0], pid=agent.pid)
    assert sorted(ones)[len(ones) // 2] == pytest.approx(1, rel=0.02)


def test_it_follows_new_cpus_and_a_new_isolated_partition(tmp_path):
    write(machine(tmp_path, 2, 2, 2), {"sys/devices/system/cpu/online": 0})
    with running(counting(tmp_path, clock("c"), quiet_max_age="100ms"), "--root",
                 tmp_path) as agent:
        assert {line.tags["type-id"] for line in agent.more("c", 2)} == {"0"}
        added_ns = time.monotonic_ns()
        write(tmp_path, {"sys/devices/system/cpu/online": "0-1"})
        counts = wait_for(lambda: [line.value for line in agent.lines("c")
                                   if line.tags["type-id"] == "1"], "the new CPU")
        assert sum(counts) < time.monotonic_ns() - added_ns
        write(tmp_path, {"sys/fs/cgroup/cpuset.cpus.isolated": 1})
        while any(1 in os.sched_getaffinity(tid) for tid in agent.threads()):
            agent.more("c")
        wait_for(lambda: agent.counters() == 3, "the tick to lead the quiet CPU's counter")
        assert set(values(agent.more("c", 6), "c")) == {"0", "1"}
