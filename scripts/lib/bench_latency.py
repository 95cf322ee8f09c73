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

ROUNDS = 8
LOOPS = 1500
FLAGS = ["-q", "-m", "-N", "-p95", "-i1000", f"-a{CPU}", "--mainaffinity=0", f"-l{LOOPS}"]
# Both programs then list every wake-up, and that only at the end.
LISTED = ["--spike=1", f"--spike-nodes={LOOPS}"]


class Round(NamedTuple):
    median_us: float
    cpu_ms: float


def begin(*command: object) -> "subprocess.Popen[str]":
    return subprocess.Popen([str(word) for word in (*command, *FLAGS, *LISTED)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def finish(process: "subprocess.Popen[str]") -> Round:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    text, _ = process.communicate()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    latencies = [int(line.split(":")[2]) for line in text.splitlines() if "Spike:" in line]
    assert len(latencies) == LOOPS
    return Round(statistics.median(latencies) / 1000,
                 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))


def side_by_side(quietcore: str, number: int) -> tuple[Round, Round]:
    """Both run at once, half a period apart, so that the host's moods hit both alike."""
    first, second = (250, 750) if number % 2 else (750, 250)
    theirs = begin("cyclictest", f"--secaligned={first}")
    ours = begin(quietcore, "cyclictest", f"--secaligned={second}")
    return finish(theirs), finish(ours)


def tracing_cost_us(quietcore: str) -> tuple[float, float]:
    """Tracing would slow a neighbour too, so each traced run lies between two untraced ones."""
    untraced, added = [finish(begin(quietcore, "cyclictest")).median_us], []
    for _ in range(ROUNDS):
        traced = finish(begin(quietcore, "cyclictest", "--explain")).median_us
        untraced.append(finish(begin(quietcore, "cyclictest")).median_us)
        added.append(traced - statistics.mean(untraced[-2:]))
    return statistics.median(added), statistics.median(untraced)


def latency(quietcore: str) -> None:
    """median wake-up latency and CPU time, against cyclictest's"""
    for is_busy in False, True:
        with off_the_measured_cpu(), contextlib.ExitStack() as stack:
            if is_busy:
                stack.enter_context(running("taskset", "-c", CPU, "sh", "-c",
                                            "while :; do :; done", stop=signal.SIGKILL))
            pairs = [side_by_side(quietcore, number) for number in range(ROUNDS)]
            added_us, untraced_us = tracing_cost_us(quietcore)
        share = statistics.median(ours.median_us / theirs.median_us for theirs, ours in pairs)
        print(f"  {'beside a busy loop' if is_busy else 'on an idle CPU'}: cyclictest's median is "
              f"{statistics.median(theirs.median_us for theirs, _ in pairs):.1f} us, and ours "
              f"{share:.3f} of it")
        print("    % off:", verdict(100 * abs(share - 1), 5))
        print("    CPU time against its:",
              verdict(statistics.median(ours.cpu_ms / theirs.cpu_ms for theirs, ours in pairs), 1))
        print("    us that tracing adds:",
              verdict(added_us, max(2, untraced_us / 10)) if is_busy else f"{added_us:.2f}")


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
