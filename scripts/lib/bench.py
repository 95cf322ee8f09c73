"""The benchmarks behind docs/performance.md."""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench_agent import agent, relay
from bench_common import (CPU, PROJECT, ROUNDS, cpu_ns, interrupts_and_preemptions,
                          off_the_measured_cpu, output_of, resident_kb, running, verdict)
from bench_fleet import fleet
from bench_latency import latency, watched
from bench_noise import noise
from bench_passive import passive
from bench_recorder import recorder
from bench_relays import jetstream
from bench_site import site
from bench_sources import start, storm, switch, threads
from bench_tune import plan


def why(quietcore: str, seconds: int) -> Any:
    text = output_of(quietcore, "why", "--force", "-c", CPU, "-d", seconds, "--json", "-")
    return json.loads(text)["cpus"][0]


def oslat_loop_ns(seconds: int) -> float:
    """oslat puts every pass of its loop in a bucket, so the buckets count the passes."""
    text = output_of("oslat", "-c", CPU, "-C", 0, "-D", seconds)
    passes = sum(int(count) for count in re.findall(r"^\s*\d+ \(us\):\s*(\d+)", text, re.M))
    return float(re.findall(r"Duration:\s*([\d.]+)", text)[0]) * 1e9 / passes


def probe(quietcore: str) -> None:
    """time per loop, against oslat's"""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        cpu = why(quietcore, 2)
        # oslat cannot leave its gaps out, so ours are put back in.
        ours.append(cpu["loop_ns"] * cpu["runtime_ns"] / (cpu["runtime_ns"] - cpu["noise_ns"]))
        theirs.append(oslat_loop_ns(2))
    for name, values in ("quietcore", ours), ("oslat", theirs):
        print(f"  {name:10} {statistics.median(values):.1f} ns a loop "
              f"({min(values):.1f} to {max(values):.1f} in {ROUNDS} rounds)")
    print("  ratio     ", verdict(statistics.median(ours) / statistics.median(theirs), 0.6))


def footprint(quietcore: str) -> None:
    """gaps that quietcore itself causes on the measured CPU"""
    cpu = why(quietcore, 30)
    ours = sum(cause["count"] for cause in cpu["causes"] if cause.get("self"))
    ours += sum(detail["count"] for cause in cpu["causes"] for detail in cause.get("details", [])
                if detail["name"].startswith("quietcore"))
    print(f"  of {cpu['count']} gaps in 30 s, our threads ran in, woke or sent {ours} (target: 0)")


def stop(quietcore: str) -> None:
    """how soon osnoise -s stops after the sample"""
    burst = ("import time; end = time.monotonic() + 0.1\nwhile time.monotonic() < end: pass\n"
             "print(time.monotonic(), flush=True); import os; os._exit(0)")
    command = [quietcore, "osnoise", "hist", "--engine", "probe", "-c", str(CPU), "-s", "90000"]
    reports, exits = [], []
    for _ in range(ROUNDS):
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            assert run.stdout and run.stderr
            run.stderr.readline()
            ended = float(output_of("chrt", "-f", 50, "taskset", "-c", CPU, sys.executable, "-Sc",
                                    burst))
            run.stdout.readline()
            reports.append((time.monotonic() - ended) * 1000)
            run.communicate()
            exits.append((time.monotonic() - ended) * 1000)
    print(f"  worst of {ROUNDS}, in ms: table {verdict(max(reports), 100)}, exit {max(exits):.2f}")


COUNTERS = ("context-switches,cpu-migrations,page-faults,minor-faults,major-faults,"
            "alignment-faults,emulation-faults,cpu-clock")


def per_reading(loop: int, *command: object) -> tuple[float, ...]:
    """Interrupts, preemptions and CPU microseconds for each reading, past the start-up."""
    def totals(pid: int) -> tuple[float, ...]:
        return *interrupts_and_preemptions(loop), cpu_ns(pid) / 1000

    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as run:
        time.sleep(1)
        before = totals(run.pid)
        time.sleep(10)
        after = totals(run.pid)
        run.send_signal(signal.SIGINT)
    return tuple((late - early) / 100 for early, late in zip(before, after))


def counters(quietcore: str) -> None:
    """reading 8 counters of a busy CPU every 100 ms, against perf stat"""
    ours = [quietcore, "stat", "-e", COUNTERS, "-c", CPU, "-I", "100ms", "--json", "-", "--read"]
    commands: list[Sequence[object]] = [
        ["sleep", 60], ["perf", "stat", "-e", COUNTERS, "-C", CPU, "-I", 100, "-j"],
        [Path(quietcore).parent / "tests/bare_reads", CPU], [*ours, "tick"], [*ours, "interrupt"]]
    with off_the_measured_cpu(), running("taskset", "-c", CPU, "sh", "-c", "while :; do :; done",
                                         stop=signal.SIGKILL) as loop:
        rounds = [[per_reading(loop.pid, *command) for command in commands] for _ in range(3)]
    idle, perf, bare, *rest = ([statistics.median(column) for column in zip(*rows)]
                               for rows in zip(*rounds))
    modes = dict(zip(("tick", "interrupt"), rest))
    for name, row in {"no reader": idle, "perf stat": perf, "bare reads": bare, **modes}.items():
        print(f"  {name:10} {row[0]:5.2f} interrupts, {row[1]:5.2f} preemptions and "
              f"{row[2]:6.1f} us of its own CPU time a reading")
    for mode, limit in ("tick", 0.05), ("interrupt", 1.1):
        print(f"  {mode}: added interrupts {verdict(modes[mode][0] - idle[0], limit)}, "
              f"CPU time against perf's {verdict(modes[mode][2] / perf[2], 0.33)}")
    print(f"  a bare loop of the same reads: CPU time against perf's {bare[2] / perf[2]:.2f}")


COLLECTD_RDT = """Interval 1
BaseDir "{folder}"
LoadPlugin csv
<Plugin csv>
DataDir stderr
</Plugin>
PluginDir "{plugins}"
LoadPlugin intel_rdt
<Plugin intel_rdt>
Cores ""
</Plugin>
"""


def rdt_interval(*command: object, mark: str) -> tuple[float, float]:
    """Counter reads and CPU milliseconds an interval, of a program that prints `mark` in each."""
    simulator = [PROJECT / "tests/lab/resctrl-sim/with-resctrl", "--cpus", 256, "--domains", 8,
                 "--fake-pmu", "--", "prlimit", "--nofile=8192"]
    with tempfile.NamedTemporaryFile("w+") as log, subprocess.Popen(
            [str(word) for word in [*simulator, *command]], stdout=log, stderr=log) as run:
        def totals(intervals: int) -> tuple[int, int]:
            # Debian's plugin can take over ten seconds an interval on the simulator.
            deadline = time.monotonic() + 60 * intervals
            while (text := Path(log.name).read_text()).count(mark) < intervals:
                if run.poll() is not None or time.monotonic() > deadline:
                    run.kill()
                    sys.exit(f"{command[0]} gave no values:\n{text[-2000:]}")
                time.sleep(0.1)
            stats = Path(f"/proc/{run.pid}/root/sys/fs/resctrl-sim/stats").read_text()
            return sum(map(int, re.findall(r"reads_\w+ (\d+)", stats))), cpu_ns(run.pid)

        before, after = totals(3), totals(13)
        run.terminate()
    return (after[0] - before[0]) / 10, (after[1] - before[1]) / 1e7


def rdt(quietcore: str) -> None:
    """a group for each of 256 simulated CPUs in 8 domains, against Debian's collectd plugin"""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, plugins in ("Debian's", "/usr/lib/collectd"), ("ours", Path(quietcore).parent):
            Path(folder, "conf").write_text(COLLECTD_RDT.format(folder=folder, plugins=plugins))
            rows[name] = rdt_interval("/usr/sbin/collectd", "-f", "-C", f"{folder}/conf",
                                      mark="intel_rdt-255/bytes-llc")
    for name, (reads, ms) in rows.items():
        print(f"  {name + ' plugin':16} {reads:6.0f} counter reads and {ms:6.1f} ms of the "
              "daemon's CPU time an interval")
    print("  reads against groups times events", verdict(rows["ours"][0] / (256 * 3), 1))
    print("  CPU time against Debian's", verdict(rows["ours"][1] / rows["Debian's"][1], 0.5))


def memory(quietcore: str) -> None:
    """memory after 10 minutes, against that after 1"""
    command = [quietcore, "why", "--force", "-c", str(CPU), "-d", "11m"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        try:
            time.sleep(60)
            early = resident_kb(run.pid)
            time.sleep(540)
            late = resident_kb(run.pid)
        finally:
            run.terminate()
    print(f"  reader and probe: {early} kB resident after 1 minute, {late} kB after 10")
    print("  ratio", verdict(late / early, 1.1))


BENCHMARKS: dict[str, Callable[[str], None]] = {
    run.__name__: run
    for run in (probe, footprint, start, stop, passive, switch, recorder, counters, rdt, agent,
                site, noise, latency, watched, relay, jetstream, threads, plan, fleet,
                memory, storm)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"  {name:12}{run.__doc__}" for name, run in BENCHMARKS.items()))
    parser.add_argument("quietcore", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of those below")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; there are {', '.join(BENCHMARKS)}")
    if os.geteuid() != 0 or len(os.sched_getaffinity(0)) < 2:
        parser.error("the benchmarks need root and two CPUs")
    # A shell's background job ignores SIGINT, and so would all that we stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in arguments.names or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name](arguments.quietcore)


if __name__ == "__main__":
    main()
