"""How `report` grows with the number of nodes."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_common import PROJECT, output_of, verdict

CPUS = 32


def cost(quietcore: str, results: Path) -> tuple[float, float]:
    """CPU seconds and peak MB, for the table, the JSON and the page together."""
    with subprocess.Popen([quietcore, "report", results, "--json", f"{results}.json", "--html",
                           f"{results}.html"], stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = status
    if status:
        sys.exit("report has failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def fleet(quietcore: str) -> None:
    """report on 10,000 made-up nodes, against 1,000"""
    with tempfile.TemporaryDirectory() as folder:
        sizes = {nodes: Path(folder) / str(nodes) for nodes in (1000, 10000)}
        for nodes, results in sizes.items():
            output_of(sys.executable, PROJECT / "tests/e2e/support/fleets.py", results, nodes, CPUS)
        # The host's speed varies within seconds, so both sizes get the same time in each round.
        rounds = [([cost(quietcore, sizes[1000]) for _ in range(10)], cost(quietcore, sizes[10000]))
                  for _ in range(3)]
    few_s = statistics.median(statistics.mean(s for s, _ in runs) for runs, _ in rounds)
    many_s = statistics.median(seconds for _, (seconds, _) in rounds)
    print(f"  1,000 nodes: {few_s:.2f} s; 10,000 nodes: {many_s:.1f} s")
    print("  growth of time", verdict(many_s / few_s, 11))
    print("  peak memory in MB", verdict(max(megabytes for _, (_, megabytes) in rounds), 200))
