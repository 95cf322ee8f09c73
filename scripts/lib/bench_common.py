"""What the benchmarks share."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

PROJECT = Path(__file__).resolve().parents[2]
ROUNDS = 5
CPU = max(os.sched_getaffinity(0))


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def verdict(value: float, limit: float) -> str:
    return f"{value:.2f} (target: at most {limit:g}, {'met' if value <= limit else 'MISSED'})"


def cpu_ns(pid: int) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def resident_kb(pid: int) -> int:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(own) + sum(resident_kb(int(child)) for child in children)


def interrupts_and_preemptions(loop: int) -> tuple[int, int]:
    """The CPU's function-call and irq_work interrupts, and how often `loop` was preempted."""
    head, *rows = (line.split() for line in Path("/proc/interrupts").read_text().splitlines())
    calls = sum(int(row[1 + head.index(f"CPU{CPU}")]) for row in rows
                if row[0] in ("CAL:", "IWI:") or "Function" in row or "work" in row)
    status = Path(f"/proc/{loop}/status").read_text()
    return calls, int(re.findall(r"nonvoluntary_ctxt_switches:\s*(\d+)", status)[0])


@contextlib.contextmanager
def running(*command: object, stdout: int | IO[Any] = subprocess.DEVNULL,
            stop: int = signal.SIGINT,
            stdin: int | None = None) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in command], text=True, stdout=stdout,
                          stderr=subprocess.DEVNULL, stdin=stdin) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)
            process.wait()


@contextlib.contextmanager
def off_the_measured_cpu() -> Iterator[None]:
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {CPU})
    try:
        yield
    finally:
        os.sched_setaffinity(0, os.sched_getaffinity(0) | {CPU})
