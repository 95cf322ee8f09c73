"""Benchmarks of wake-up latency, beside the real cyclictest."""

import contextlib
import json
import resource
import signal
import statistics
import subprocess
import tempfile
from typing import Any, NamedTuple

from bench_common import CPU, off_the_measured_cpu, output_of, running, verdict

ROUNDS = 9
LOOPS = 2000
FLAGS = ["-q", "-m", "-N", "-p95", "-i1000", f"-a{CPU}", "--mainaffinity=0", f"-l{LOOPS}"]
# Both programs then list every wake-up, and that only at the end.
LISTED = ["--spike=1", f"--spike-nodes={LOOPS}"]


class Round(NamedTuple):
    median_us: float
    cpu_ms: float


def children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def measure(*command: object) -> Round:
    before_ms = children_cpu_ms()
    text = subprocess.run([str(word) for word in (*command, *FLAGS, *LISTED)], check=True,
                          capture_output=True, text=True).stdout
    latencies = [int(line.split(":")[2]) for line in text.splitlines() if "Spike:" in line]
    assert len(latencies) == LOOPS
    return Round(statistics.median(latencies) / 1000, children_cpu_ms() - before_ms)


def interleave(commands: dict[str, list[str]]) -> dict[str, Round]:
    """The medians of rounds in which each command runs once, and each goes first in turn."""
    rounds: dict[str, list[Round]] = {name: [] for name in commands}
    names = list(commands)
    for number in range(ROUNDS):
        for name in names[number % len(names):] + names[:number % len(names)]:
            rounds[name].append(measure(*commands[name]))
    medians = {name: Round(statistics.median(row.median_us for row in rows),
                           statistics.median(row.cpu_ms for row in rows))
               for name, rows in rounds.items()}
    for name, row in medians.items():
        lengths = [each.median_us for each in rounds[name]]
        print(f"    {name:10} median {row.median_us:5.1f} us ({min(lengths):.1f} to "
              f"{max(lengths):.1f} in {ROUNDS} rounds), {row.cpu_ms:5.1f} ms of CPU time")
    return medians


def latency(quietcore: str) -> None:
    """median wake-up latency and CPU time, against cyclictest's"""
    commands = {"cyclictest": ["cyclictest"], "untraced": [quietcore, "cyclictest"],
                "explained": [quietcore, "cyclictest", "--explain"]}
    for is_busy in False, True:
        print("  beside a busy loop" if is_busy else "  on an idle CPU")
        with off_the_measured_cpu(), contextlib.ExitStack() as stack:
            if is_busy:
                stack.enter_context(running("taskset", "-c", CPU, "sh", "-c",
                                            "while :; do :; done", stop=signal.SIGKILL))
            theirs, ours, explained = interleave(commands).values()
        added_us = explained.median_us - ours.median_us
        print("    untraced, % off cyclictest's median:",
              verdict(100 * abs(ours.median_us / theirs.median_us - 1), 5))
        print("    untraced, CPU time against cyclictest's:",
              verdict(ours.cpu_ms / theirs.cpu_ms, 1))
        print("    us that tracing adds:",
              verdict(added_us, max(2, ours.median_us / 10)) if is_busy else f"{added_us:.2f}")


def watch_once(quietcore: str, *flags: str) -> tuple[Any, Any, int]:
    """cyclictest's own figures, ours of its thread, and the wake-ups that had no events."""
    with tempfile.TemporaryDirectory() as folder:
        output_of(quietcore, "why", "-H", 0, "--json", f"{folder}/ours", *flags, "--",
                  "cyclictest", *FLAGS, f"--json={folder}/theirs")
        with open(f"{folder}/ours") as ours, open(f"{folder}/theirs") as theirs:
            result, own = json.load(ours), json.load(theirs)["thread"]["0"]
    thread = next(thread for thread in result["threads"] if thread.get("policy") == "fifo")
    return own, thread["latency"], result.get("untimed_wakeups", 0)


def watched(quietcore: str) -> None:
    """the wake-ups of cyclictest as why sees them, against its own figures"""
    for flags in list[str](), ["--syscalls"]:
        rounds = [watch_once(quietcore, *flags) for _ in range(ROUNDS)]
        print(f"  {' '.join(flags) or 'by default'}: timed "
              f"{sum(ours['count'] for _, ours, _ in rounds)} of its {ROUNDS * LOOPS} wake-ups, "
              f"and counted {sum(untimed for _, _, untimed in rounds)} without events")
        for key in "avg", "max":
            share = statistics.median(ours[f"{key}_ns"] / own[key] for own, ours, _ in rounds)
            print(f"    % off its {key}:", verdict(100 * abs(1 - share), 10))
