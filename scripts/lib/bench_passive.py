"""What passive watching costs the watched CPU."""

import json
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench_common import (CPU, ROUNDS, interrupts_and_preemptions, off_the_measured_cpu, running,
                          verdict)

# perf wants tracefs mounted.
WITH_TRACEFS = ["unshare", "-m", "sh", "-c", "mountpoint -q /sys/kernel/tracing || "
                'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "-"]
# More than we trace.
EVENTS = ("irq:*,irq_vectors:*,sched:sched_switch,sched:sched_wakeup,sched:sched_migrate_task,"
          "timer:*_expire_entry,workqueue:workqueue_execute_start,page-faults")
SECONDS = 10
# After a run on perf's rings, the kernel takes this long to release the tracepoints.
RELEASE_SECONDS = 3


def disturbance(loop: int, *command: object) -> list[float]:
    """Interrupts and preemptions a second."""
    with running(*command):
        time.sleep(1)
        before = interrupts_and_preemptions(loop)
        time.sleep(SECONDS)
        return [(late - early) / SECONDS
                for early, late in zip(before, interrupts_and_preemptions(loop))]


def event_rate() -> float:
    text = subprocess.run([*WITH_TRACEFS, "perf", "stat", "-x,", "-e", EVENTS, "-C", str(CPU),
                           "sleep", "5"], check=True, text=True, stderr=subprocess.PIPE).stderr
    return sum(int(line.split(",")[0]) for line in text.splitlines() if line[:1].isdigit()) / 5


def pair_so_far(pair: "subprocess.Popen[str]") -> list[int]:
    """The switches of disturb's pingpong, and its clock in nanoseconds."""
    assert pair.stdout
    pair.send_signal(signal.SIGUSR1)
    return [int(word) for word in pair.stdout.readline().split()]


def switch_ns(pair: "subprocess.Popen[str]") -> float:
    """
    The pair's time a switch in the next two seconds. A shared host slows a guest by a third for
    seconds at a time, which is more than a tracer adds. So this is the lower quartile of windows.
    """
    times = []
    for _ in range(40):
        before = pair_so_far(pair)
        time.sleep(0.05)
        switches, ns = (late - early for early, late in zip(before, pair_so_far(pair)))
        times.append(ns / switches)
    return statistics.quantiles(times)[0]


def switch_ns_under(pair: "subprocess.Popen[str]", *command: object) -> float:
    with running(*command):
        time.sleep(RELEASE_SECONDS)
        return switch_ns(pair)


def passive(quietcore: str) -> None:
    """watching a busy CPU, and two threads that switch, against perf sched record"""
    disturb = Path(quietcore).parent / "tests/disturb"
    with tempfile.TemporaryDirectory() as folder, off_the_measured_cpu():
        saved = Path(folder, "result.json")
        ours = [quietcore, "why", "-d", "1m", "--json", saved, "-p"]
        with running(disturb, "spin", CPU, "work") as loop:
            rounds = [[disturbance(loop.pid, *command)
                       for command in (["sleep", 60], [*ours, loop.pid])] for _ in range(3)]
            rate = event_rate()
        [cpu] = json.loads(saved.read_text())["cpus"]
        own = sum(cause["count"] for cause in cpu["causes"] if cause.get("self"))
        with running(disturb, "pingpong", CPU, "pair", stdout=subprocess.PIPE) as pair:
            assert pair.stdout and pair.stdout.readline()
            theirs = [*WITH_TRACEFS, "perf", "sched", "record", "-C", CPU, "-o", "/dev/null"]
            times = [[switch_ns_under(pair, *command)
                      for command in (["sleep", 60], [*ours, pair.pid], theirs)]
                     for _ in range(ROUNDS)]
        lost = json.loads(saved.read_text())["cpus"][0].get("lost_events")
    alone, watched = ([statistics.median(column) for column in zip(*rows)] for rows in zip(*rounds))
    bare, we, perf = (statistics.median(column) for column in zip(*times))
    each_ns = we - bare  # at most, as some switches come with a wake-up
    print(f"  a second: {watched[0]:.2f} interrupts and {watched[1]:.2f} preemptions, beside "
          f"{alone[0]:.2f} and {alone[1]:.2f} unwatched; our threads ran there {own} times")
    print("  added interrupts", verdict(watched[0] - alone[0], 0.5))
    print(f"  at most {each_ns:.0f} ns an event, {rate:.0f} events a second; percent of the core",
          verdict(each_ns * rate / 1e7, 0.5))
    print(f"  a switch takes {bare:.0f} ns, {we:.0f} ns watched ({lost} events lost), and "
          f"{perf:.0f} ns under perf")
    print("  added time against perf's", verdict((we - bare) / (perf - bare), 1))
