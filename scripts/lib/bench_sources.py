"""The two sources of kernel events: their cost a switch, their start and exit, and their memory."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench_common import (CPU, ROUNDS, interrupts_and_preemptions, off_the_measured_cpu,
                          resident_kb, running, verdict)
from bench_passive import RELEASE_SECONDS, WITH_TRACEFS, switch_ns

SOURCES = "bpf", "perf"
# How long why first looks at what the CPUs do, if it need not choose a mode; see src/run/setup.c.
LOOK_MS = 60


def per_switch(pair: "subprocess.Popen[str]", *command: object) -> tuple[float, float]:
    """The pair's nanoseconds a switch, and interrupts a second, under the command."""
    with running(*command) as tracer:
        time.sleep(RELEASE_SECONDS)
        ns = switch_ns(pair)
        # The signals that ask the pair for its count may themselves come as interrupts.
        before = interrupts_and_preemptions(pair.pid)[0]
        time.sleep(2)
        interrupts = interrupts_and_preemptions(pair.pid)[0] - before
        assert tracer.poll() is None, f"{command} has ended early"
        return ns, interrupts / 2


def switch(quietcore: str) -> None:
    """a switch under BPF with stacks, against the perf source, perf sched record and offcputime"""
    disturb = Path(quietcore).parent / "tests/disturb"
    with tempfile.TemporaryDirectory() as folder, off_the_measured_cpu():
        saved = Path(folder, "result.json")
        rounds, lost = [], 0
        for _ in range(ROUNDS):
            with running(disturb, "pingpong", CPU, "pair", stdout=subprocess.PIPE) as pair:
                assert pair.stdout and pair.stdout.readline()
                ours = [quietcore, "why", "-d", "1m", "-p", pair.pid, "--source"]
                commands: dict[str, Sequence[object]] = {
                    "nothing": ["sleep", 60],
                    "bpf": [*ours, "bpf", "--json", saved],
                    "the perf source": [*ours, "perf", "--no-stacks"],
                    "perf sched record": [*WITH_TRACEFS, "perf", "sched", "record", "-C", CPU,
                                          "-o", "/dev/null"],
                    "offcputime": [*WITH_TRACEFS, "/usr/sbin/offcputime", "-m", 1000, 60]}
                rounds.append([per_switch(pair, *command) for command in commands.values()])
            result = json.loads(saved.read_text())
            assert result["stacks_above_ns"] and "stacks" not in str([*result.get("missing", ())])
            lost += result["cpus"][0]["lost_events"]
    # A slow spell of the host can last for a whole round, and can only add time.
    by_name = dict(zip(commands, zip(*rounds)))
    ns = {name: min(row[0] for row in rows) for name, rows in by_name.items()}
    interrupts = {name: statistics.median(row[1] for row in rows) for name, rows in by_name.items()}
    added = {name: ns[name] - ns["nothing"] for name in commands}
    print(f"  a switch takes {ns['nothing']:.0f} ns; BPF adds {added['bpf']:.0f} ns")
    print("  events lost", verdict(lost, 0))
    for name, limit in ("the perf source", 0.35), ("perf sched record", 0.27), ("offcputime", 0.25):
        print(f"  {name} adds {added[name]:.0f} ns; ratio",
              verdict(added["bpf"] / added[name], limit))
    print(f"  {interrupts['nothing']:.2f} interrupts a second unwatched; added by BPF",
          verdict(interrupts["bpf"] - interrupts["nothing"], 0.5))


def start_and_exit_ms(quietcore: str, *arguments: object) -> tuple[float, float]:
    """From the exec to the start of measuring, and from the report to the end of the process."""
    with tempfile.NamedTemporaryFile("r") as saved:
        command = [quietcore, "why", "-d", "500ms", "--json", saved.name, *map(str, arguments)]
        launched_ns = time.time_ns()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            assert run.stdout and run.stdout.readline()
            reported = time.monotonic()
            run.communicate()
            exit_ms = (time.monotonic() - reported) * 1000
        started_ns = json.loads(Path(saved.name).read_text())["start_unix_ns"]
    return (started_ns - launched_ns) / 1e6, exit_ms


def start(quietcore: str) -> None:
    """how soon why starts to measure, and exits after its report, with either source"""
    disturb = Path(quietcore).parent / "tests/disturb"
    with running(disturb, "naps", CPU, "work", stop=signal.SIGKILL) as work:
        modes: dict[str, Sequence[object]] = {"probe": ["--force", "-c", CPU],
                                              "passive": ["-p", work.pid]}
        for source in SOURCES:
            for mode, arguments in modes.items():
                times = []
                for _ in range(ROUNDS):
                    times.append(start_and_exit_ms(quietcore, "--source", source, *arguments))
                    time.sleep(RELEASE_SECONDS if source == "perf" else 0.5)
                starts, exits = zip(*times)
                print(f"  {source}, {mode}: worst of {ROUNDS}, in ms: start after the look",
                      verdict(max(starts) - LOOK_MS, 200), "and exit", verdict(max(exits), 100))


def cost_of_threads(quietcore: str, count: int) -> tuple[float, float, int]:
    """Our microseconds for each wake-up of that many threads, our peak kB, and the events lost."""
    staller = Path(quietcore).parent / "tests/staller"
    with tempfile.NamedTemporaryFile("r") as saved, \
            running("env", f"STALLER_CROWD={count}", staller, CPU, CPU, "/", "crowd",
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
        assert crowd.stdin and crowd.stdout and crowd.stdout.readline()
        with running(quietcore, "why", "-d", "5m", "-p", crowd.pid, "--json", saved.name) as run:
            time.sleep(2)
            print(file=crowd.stdin, flush=True)
            wakeups = int(crowd.stdout.readline().split()[1])
            run.terminate()
            usage = os.wait4(run.pid, 0)[2]
        cpus = json.loads(Path(saved.name).read_text())["cpus"]
    lost = sum(cpu["lost_events"] for cpu in cpus)
    return (usage.ru_utime + usage.ru_stime) * 1e6 / wakeups, usage.ru_maxrss, lost


def threads(quietcore: str) -> None:
    """time and memory with 10,000 watched threads, against 1,000 that each do the same"""
    with off_the_measured_cpu():
        few, many = (cost_of_threads(quietcore, count) for count in (1_000, 10_000))
    print(f"  a wake-up takes {few[0]:.1f} us and {many[0]:.1f} us; ratio",
          verdict(many[0] / few[0], 1))
    print(f"  {few[1]} kB and {many[1]} kB; ratio", verdict(many[1] / few[1], 10))
    print("  events lost", verdict(few[2] + many[2], 0))


# Each shell works for long enough to have its stack taken, and then starts a second program.
FORK_STORM = "while :; do sh -c 'i=0; while [ $((i += 1)) -lt 500 ]; do :; done; exec true'; done"


def forks_so_far() -> int:
    return int(Path("/proc/stat").read_text().split("\nprocesses ")[1].split()[0])


def storm(quietcore: str) -> None:
    """memory over 30 minutes beside a fork storm on the measured CPU, with stacks"""
    command = [quietcore, "why", "--source", "bpf", "--force", "-c", CPU, "-d", "31m"]
    sizes = {}
    with running("taskset", "-c", CPU, "sh", "-c", FORK_STORM, stop=signal.SIGKILL), \
            running(*command) as run:
        forks = forks_so_far()
        for minute in range(5, 31, 5):
            time.sleep(300)
            sizes[minute] = resident_kb(run.pid)
            print(f"  {sizes[minute]} kB resident after {minute} minutes and "
                  f"{forks_so_far() - forks} forks", flush=True)
    print("  the largest against the first", verdict(max(sizes.values()) / sizes[5], 1.1))
