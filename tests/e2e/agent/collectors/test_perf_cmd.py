"""The perf_cmd collector, with the real perf and with what others have printed."""

import gzip
import math
import os
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agents import comes_to, configure, once, once_on_time, running, values
from harness import BUILD, CPU, CPUS, OTHER, PROJECT, needs_root, needs_two_cpus, run, wait_for
from trees import SAMPLES, machine, needs_samples, pmu, table, write

pytestmark = [needs_root, needs_two_cpus, pytest.mark.shared]


def counting(folder, *metrics, expressions=(), command=None, **main):
    return configure(folder, {"perf_cmd": {"metrics": metrics, "expressions": expressions,
                                           "perf_command": command and str(command)}}, **main)


def metric(name, event="cpu-clock", **keys):
    return {"metric": name, "event": event, "publish": True} | keys


def test_metrics_and_expressions_through_the_real_perf(tmp_path):
    lines, told = once_on_time(counting(
        tmp_path, metric("ms", type="hwthread", use_perf_unit=True, unit="x"),
        {"name": "llc", "event": "cpu-clock", "type": "llc", "publish": True, "unit": "y"},
        metric("node", type="node", type_aggregation="socket", tags={"a": "b"}),
        {"metric": "hidden", "event": "software/config=0,name=mine/"},
        metric("all", "faults", type="node", use_perf_unit=True), metric("user", "faults:u"),
        metric("bad", "no-such-event"), metric("none", "software/config=999/"),
        expressions=[{"metric": "time_s", "expression": "time + 0 * ms", "type": "node"},
                     {"metric": "one", "expression": "ms / time / 1000", "type": "node",
                      "type_aggregation": "avg"},
                     {"metric": "seen", "expression": "hidden > 0", "type": "node"}],
        interval="400ms", duration="250ms"), env=os.environ | {"LC_ALL": "de_DE.UTF-8"})
    by_name = {line.name: line for line in lines}
    assert set(by_name) == {"ms", "llc", "node", "all", "user", "time_s", "one", "seen"}
    assert all(isinstance(line.value, float) for line in lines)
    assert [by_name[name].tags.get("unit") for name in ("ms", "llc", "all")] == ["msec", "y", None]
    assert by_name["node"].tags.keys() == {"a", "hostname", "type"}
    assert by_name["node"].value == pytest.approx(sum(values(lines, "ms").values()))
    assert by_name["node"].value == pytest.approx(sum(values(lines, "llc").values()))
    assert 0.235 < by_name["time_s"].value < 0.5
    assert by_name["one"].value == pytest.approx(1, rel=0.01)
    assert "'socket' is none of sum" in told and "bad is skipped" in told and "none" in told


def test_one_perf_counts_a_known_workload_and_only_in_its_windows(tmp_path):
    """The calls are an expression, as that has a value even if the load draws the window out."""
    config = counting(tmp_path, metric("hidden", "syscalls:sys_enter_getsid", publish=False),
                      expressions=[{"metric": "calls", "expression": "hidden"}],
                      command=PROJECT / "tests/tools/perf-with-load")
    with running(config, prefix=["unshare", "-m"]) as agent:
        agent.more("calls")
        [perf] = agent.children()
        wait_for(lambda: len(agent.samples()) >= 3, "three windows")
        assert agent.children() == [perf]
    for lines in agent.samples():
        assert sum(line.value for line in lines) == pytest.approx(100000, rel=0.01)


def test_events_that_perf_would_print_under_anothers_name_are_refused(tmp_path):
    lines, told = once_on_time(counting(
        tmp_path, metric("cs", "cs", type="node"), metric("a", "sched:sched_switch", type="node"),
        metric("b", "sched:sched_switch:k"), metric("c", "sched:sched_swi*"),
        metric("d", "duration_time"), interval="500ms", duration="400ms"), prefix=["unshare", "-m"])
    assert values(lines, "a")[None] < 1.5 * values(lines, "cs")[None] + 10
    assert len(lines) == 2 and told.count("is skipped") == 3


def test_a_drawn_out_window_gives_a_rate_and_no_count(tmp_path):
    machine(tmp_path, 1, 1, 1)
    lines, told = replay(tmp_path, "CPU0;2000;msec;cpu-clock;2000000000;100.00;;\n", metric("ms"),
                         expressions=[{"metric": "rate", "expression": "ms / time"}], sampler=once)
    assert [line[::2] for line in lines] == [("rate", 1000)] and "drawn out" in told


def test_it_keeps_off_quiet_cpus(tmp_path):
    with running(counting(tmp_path, metric("ms"), quiet_cpus=CPU)) as agent:
        assert str(CPU) not in values(agent.more("ms", 3 * len(CPUS)), "ms")
        [perf] = agent.children()
        words = Path(f"/proc/{perf}/cmdline").read_text().split("\0")
        assert "-a" not in words and words[words.index("-C") + 1].startswith(str(OTHER))
        assert CPU not in os.sched_getaffinity(perf)
    assert f"does not run on the quiet CPU {CPU}" in agent.log()


@pytest.mark.parametrize("blow, words", [(signal.SIGKILL, "perf was ended by signal 9"),
                                         (signal.SIGSTOP, "perf did not answer in time")])
def test_a_perf_that_dies_or_hangs_is_reported_reaped_and_started_again(tmp_path, blow, words):
    with running(counting(tmp_path, metric("ms", type="node"))) as agent:
        agent.more("ms")
        [first] = agent.children()
        os.kill(first, blow)
        agent.says(words)
        agent.more("ms", 2)
        assert not Path(f"/proc/{first}").exists() and len(agent.children()) == 1
    assert all(line.value > 0 for line in agent.lines())


@pytest.mark.parametrize("command, words", [("/no/perf", "cannot find /no/perf"),
                                            ("false", "perf ended with status 1")])
def test_a_perf_that_cannot_run_gives_no_value(tmp_path, command, words):
    lines, told = once_on_time(counting(tmp_path, metric("ms"), command=command))
    assert not lines and told.count(words) == 1


def test_a_perf_without_json_is_read_by_columns(tmp_path):
    write(tmp_path, {"perf": """#!/bin/sh
case "$*" in *" -j "*) echo "  Error: unknown switch \\`j'" >&2; exit 129; esac
exec perf "$@\""""})
    (tmp_path / "perf").chmod(0o755)
    lines, told = once_on_time(counting(tmp_path, metric("ms", type="node"),
                                        command=tmp_path / "perf"))
    assert lines[0].value > 40 and not told


@pytest.mark.parametrize("quiet", ["", "2"])
def test_uncore_instances_are_counted_once_by_the_real_perf(tmp_path, quiet):
    instance = {"type": 1, "cpumask": 0, "format/event": "config:0-7", "events/rd": "event=0",
                "events/rd.scale": "1e-6", "events/rd.unit": "MiB"}
    write(machine(tmp_path, 3 if quiet else 2, 3, 3),
          pmu("uncore_imc_0", **instance) | pmu("uncore_imc_1", **instance))
    config = counting(tmp_path, metric("rd", "imc/rd/", type="hwthread", use_perf_unit=True),
                      expressions=[{"metric": "two", "expression": "rd / time / 1000"}],
                      quiet_cpus=quiet, interval="300ms", duration="200ms")

    def rate():
        (rd, two), _ = once_on_time(config, "--root", tmp_path,
                                    env=os.environ | {"SYSFS_PATH": f"{tmp_path}/sys"})
        assert (rd.tags["type"], rd.tags["unit"]) == ("socket", "MiB")
        return two.value
    comes_to(rate, pytest.approx(2, rel=0.2))


def test_a_late_answer_is_not_taken_for_a_cpu_that_was_offline(tmp_path):
    write(machine(tmp_path, 1, 1, 1), {"perf": """#!/bin/bash
while read -r command <&3; do
    [[ $command != disable ]] || sleep 1.2
    printf 'ack\\n\\0' >&4
    [[ $command != disable ]] || echo "CPU0;1000;msec;cpu-clock;1000000000;100.00;;"
done"""})
    (tmp_path / "perf").chmod(0o755)
    lines, told = once(counting(tmp_path, metric("ms"), command=tmp_path / "perf",
                                expressions=[{"metric": "rate", "expression": "ms / time"}]),
                       "--root", tmp_path)
    assert values(lines, "rate") == {"0": 1000} and "offline" not in told


def replay(folder, text, *metrics, sampler=once_on_time, **keys):
    (folder / "rows").write_text(text)
    return sampler(counting(folder, *metrics, command=PROJECT / "tests/tools/replay-perf", **keys),
                   "--root", folder, env=os.environ | {"REPLAY": str(folder / "rows")})


def test_rows_are_matched_exactly_scaled_once_and_never_made_up(tmp_path):
    write(machine(tmp_path, 2, 2, 2), pmu("cpu_core", type=4, cpus=0)
          | pmu("cpu_atom", type=8, cpus=1))
    rows = """CPU0;100;;cpu_core/cycles/;500;50,00;;
CPU1;<not counted>;;cpu_core/cycles/;0;0,00;;
CPU1;30;;cpu_atom/cycles/;500;50,00;;
CPU0;7;;cpu_core/cycles/u;500;50,00;;
CPU1;1;;cpu_atom/cycles:u/;500;50,00;;
CPU0;5;;cpu_core/instructions/;500;50,00;;
CPU1;<not counted>;;cpu_atom/instructions/;0;0,00;;
CPU0;9;;cs [software];50000000;100,00;;
"""
    lines, told = replay(
        tmp_path, rows, metric("c", "cycles", type="node"), metric("u", "cycles:u", type="node"),
        metric("i", "instructions", type="node", type_aggregation="min"),
        metric("cs", "cs", type="node"), metric("cs_each", "cs"),
        expressions=[{"metric": "ipc", "expression": "i / c", "type": "node"}])
    assert {line.name: line.value for line in lines} == {
        "c": 130, "c_running": 0.5, "u": 8, "u_running": 0.5, "cs_each": 9}
    assert "i has no value: perf did not count it" in told
    assert "cs has no value: perf printed no count for it (CPU 1)" in told


def rows_of(text):
    out = run(program=BUILD / "tests/perf_rows", input=text).stdout
    return [line.split("\t") for line in out.splitlines()]


def json_row(value, event, lead="", unit="", percent="100.00", tail=""):
    return (f'{{{lead}"counter-value" : "{value}", "unit" : "{unit}", "event" : "{event}", '
            f'"event-runtime" : 5000, "pcnt-running" : {percent}{tail}}}')


@pytest.mark.parametrize("line, expected", [
    (json_row("12.500000", "cs"), "|-1|cs|12.500000|"),
    (json_row("7.25", "task-clock", '"interval" : 2.000000125, "cpu" : "31", ', "msec"),
     "2.000000125|31|task-clock|7.250000|msec"),
    (json_row("3", "cs", '"socket" : "S1", "aggregate-number" : 4, '), "|-1|cs|3.000000|"),
    (json_row("3", "cs", '"core" : "S1-D0-C2", "aggregate-number" : 2, '), "|-1|cs|3.000000|"),
    (json_row("3", "cs", tail=', "metric-value" : "0.5", "metric-unit" : "K/sec"'),
     "|-1|cs|3.000000|"),
    (json_row("0,75", "power/energy-ram/", '"cpu" : "2", ', "Joules", "50,00",
              ', "metric-value" : 1,5, "metric-unit" : ""'),
     "|2|power/energy-ram/|0.750000|Joules"),
    (json_row("<not counted>", "cpu_atom/cycles/", percent="0.00"), "|-1|cpu_atom/cycles/|nan|"),
    (json_row("<not supported>", "cycles"), "|-1|cycles|nan|"),
    (json_row("8", "cpu-clock [software]"), "|-1|cpu-clock|8.000000|"),
    ("CPU3;4.5;msec;cpu-clock;5000;100.00;1.000;CPUs utilized", "|3|cpu-clock|4.500000|msec"),
    ("CPU3;4,5;msec;cpu-clock;5000;100,00;1;CPUs utilized", "|3|cpu-clock|4.500000|msec"),
    ("  3.000000001\tCPU40\t66\t\tcha/event=1,umask=2/\t5000\t25.00\t\t",
     "3.000000001|40|cha/event=1,umask=2/|66.000000|"),
    ("  3.000000001,CPU1,66,,cpu/event=1,umask=2/,5000,100.00,,",
     "3.000000001|1|cpu/event=1,umask=2/|66.000000|"),
    ("  3.000000001,CPU1,4,50,msec,cpu-clock,5000,100,00,1,CPUs utilized", "ambiguous"),
    ("  3.000000001,CPU1,66,,cs,5000,100,00,13,K/sec", "ambiguous"),
    ('{"metric-value" : "0.25", "metric-unit" : "stalled cycles per insn"}', None),
    ("# started on a Monday", None), ("", None)])
def test_each_of_perfs_formats_is_read_in_any_locale(line, expected):
    assert ["|".join(row) for row in rows_of(line + "\n")] == ([expected] if expected else [])


@pytest.mark.parametrize("rows", [
    [(0, "uncore_imc", 30), (2, "uncore_imc", 700)],
    [(0, "uncore_imc_0", 10), (2, "uncore_imc_0", 300), (0, "uncore_imc_1", 20),
     (2, "uncore_imc_1", 400)]], ids=["merged", "by_instance"])
def test_uncore_and_core_rows_are_summed_for_each_socket(tmp_path, rows):
    instance = {"type": 20, "cpumask": "0,2", "events/reads": "config=1"}
    write(machine(tmp_path, 4, 2, 2), pmu("uncore_imc_0", **instance)
          | pmu("uncore_imc_1", **instance))
    rows = [(cpu, f"{name}/reads/", value) for cpu, name, value in rows] + [
        (cpu, "cs", 2**cpu) for cpu in range(4)]
    lines, _ = replay(tmp_path, "".join(f"1.000000000\tCPU{cpu}\t{value}\t\t{event}\t"
                                        "1000000000\t100.00\t\t\n" for cpu, event, value in rows),
                      metric("reads", "uncore_imc/reads/", type="socket"),
                      metric("switches", "cs", type="socket"), interval="1s", duration="1s")
    assert values(lines, "reads") == {"0": 30, "8": 700}
    assert values(lines, "switches") == {"0": 3, "8": 12}


def sample(name):
    return (SAMPLES / "perf-stat" / name).read_text()


@needs_samples
def test_every_version_and_locale_gives_the_expected_sums():
    expected = defaultdict(dict)
    for name, event, count, total in table("perf-stat/vm.expected.tsv"):
        expected[name][event] = [int(count), math.nan if total[0] == "<" else float(total)]
    assert len(expected) >= 18
    for name, events in expected.items():
        found = defaultdict(lambda: [0, 0])
        for _, _, event, value, _ in rows_of(sample(name)):
            found[event] = [found[event][0] + 1, found[event][1] + float(value)]
        assert found == {event: pytest.approx(sums, nan_ok=True) for event, sums in events.items()}
    for version in "6.1", "6.12":
        rows = rows_of(sample(f"vm-{version}-de-percpu-interval-comma.csv"))
        assert {row[0] for row in rows} == {"ambiguous"}


@needs_samples
def test_rows_quoted_from_hybrid_and_rapl_machines():
    rows = rows_of(sample("hybrid-default.json"))
    assert [sum(float(row[3]) for row in rows if row[2].endswith(f"/{event}/"))
            for event in ("cycles", "instructions")] == [9416275, 5877833]
    assert [row[3] for row in rows_of(sample("hybrid-not-counted.json"))] == ["nan", "5778.000000"]
    assert [row[3:] for row in rows_of(sample("rapl-ca_ES.json"))] == [["0.486755", "Joules"]]


@needs_samples
@pytest.mark.parametrize("version, total", [("6.1", 207.716776), ("6.12", 202.098187)])
def test_uncore_rows_merged_or_by_instance(tmp_path, version, total):
    instance = {"type": 1, "cpumask": 0, "events/cas_count_read": "config=0"}
    write(machine(tmp_path, 2, 2, 2), pmu("uncore_imc_0", **instance)
          | pmu("uncore_imc_1", **instance))
    [line], _ = replay(tmp_path, sample(f"standin-{version}-uncore.json"),
                       metric("rd", "uncore_imc/cas_count_read/"))
    assert line.value == pytest.approx(total)


@needs_samples
def test_a_two_socket_ice_lake_gives_the_expected_sums(tmp_path):
    places = [list(map(int, line.split())) for line in
              sample("icelake-2s-cpu-socket-core.txt").splitlines()]
    masks = [sum(1 << cpu for cpu, socket, _ in places if socket == which) for which in (0, 1)]
    write(tmp_path, {"sys/devices/system/cpu/online": "0-63"} | {
        f"sys/devices/system/cpu/cpu{cpu}/topology/{name}": text for cpu, socket, _ in places
        for name, text in [("physical_package_id", socket), (
            "core_siblings", f"{masks[socket] >> 32:08x},{masks[socket] % 2**32:08x}")]})
    for family, count in ("cha", 16), ("imc", 12):
        for number in range(count):
            write(tmp_path, pmu(f"uncore_{family}_{number}", **{
                "type": 10 * count + number, "cpumask": "0,16", "format/event": "config:0-7",
                "format/umask": "config:8-15,32-57"}))
    text = gzip.decompress((SAMPLES / "perf-stat/icelake-2s-percpu-interval.tsv.gz").read_bytes())
    expected = [row for row in table("perf-stat/icelake-2s-percpu-interval.expected.tsv")
                if row[1] != "duration_time"]

    def check(stamp):
        (folder := tmp_path / stamp).mkdir()
        (folder / "sys").symlink_to(tmp_path / "sys")
        rows = [row for row in expected if row[0] == stamp]
        lines, _ = replay(
            folder, "".join(line for line in text.decode().splitlines(True) if stamp in line),
            *[metric(f"m{i}", row[1], type="socket") for i, row in enumerate(rows)],
            interval="1s", duration="1s")
        for i, row in enumerate(rows):
            assert values(lines, f"m{i}") == pytest.approx({"0": float(row[4]), "1": float(row[5])})

    with ThreadPoolExecutor(10) as pool:
        assert len(list(pool.map(check, {row[0] for row in expected}))) == 10
