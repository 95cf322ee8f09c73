"""What a whole site's collectors cost, on made-up nodes of two sizes."""

import json
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench_agent import private_kb
from bench_common import PROJECT, cpu_ns, output_of, running, verdict

TICKS = 20
INTERVAL_S = 0.25


def per_tick(quietcore: str, folder: Path) -> tuple[float, int, int]:
    """CPU microseconds, private kB, and lines. The stand-in PMU's own time is included."""
    with open(folder / "lines", "w+") as lines, running(
            "env", *json.loads((folder / "environment.json").read_text()), quietcore, "agent",
            "--config", folder / "config.json", "--root", folder / "root", stdout=lines,
            stop=signal.SIGTERM) as process:
        def totals(ticks: int) -> tuple[int, str]:
            while (text := Path(lines.name).read_text()).count("load_one") < ticks:
                if process.poll() is not None:
                    sys.exit("the agent has ended")
                time.sleep(INTERVAL_S / 5)
            return cpu_ns(process.pid), text

        before, _ = totals(4)
        after, text = totals(4 + TICKS)
        return ((after - before) / TICKS / 1000, private_kb(process.pid),
                text.count("\n") // (3 + TICKS))


def site(quietcore: str) -> None:
    """a tick of a GPU site's 14 collectors on 256 CPUs, against 26"""
    rows = {}
    for cpus in 26, 256:
        with tempfile.TemporaryDirectory() as folder:
            output_of(sys.executable, PROJECT / "tests/e2e/support/sites.py", folder, cpus,
                      INTERVAL_S)
            rounds = [per_tick(quietcore, Path(folder)) for _ in range(3)]
        us, kb, lines = rows[cpus] = [statistics.median(column) for column in zip(*rounds)]
        print(f"  {cpus:3} CPUs: {us:.0f} us a tick, {kb:.0f} kB, about {lines:.0f} lines")
    print("  growth of time", verdict(rows[256][0] / rows[26][0], 10))
    print("  private memory in MB", verdict(rows[256][1] / 1000, 8))
