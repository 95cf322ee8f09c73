"""The benchmarks behind docs/performance.md."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 5
CPU = max(os.sched_getaffinity(0))


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def why(quietcore: str, seconds: int) -> Any:
    text = output_of(quietcore, "why", "--force", "-c", CPU, "-d", seconds, "--json", "-")
    return json.loads(text)["cpus"][0]


def verdict(value: float, limit: float) -> str:
    return f"{value:.2f} (target: at most {limit:g}, {'met' if value <= limit else 'MISSED'})"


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


def resident_kb(pid: int) -> int:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(own) + sum(resident_kb(int(child)) for child in children)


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
    run.__name__: run for run in (probe, footprint, stop, memory)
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
    for name in arguments.names or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name](arguments.quietcore)


if __name__ == "__main__":
    main()
