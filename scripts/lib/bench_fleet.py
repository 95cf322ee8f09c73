"""How `report` grows with the number of nodes."""

import os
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
        rounds = [[cost(quietcore, results) for results in sizes.values()] for _ in range(3)]
    few, many = (min(column) for column in zip(*rounds))
    for nodes, (seconds, megabytes) in zip(sizes, (few, many)):
        print(f"  {nodes:5} nodes: {seconds:.2f} s, {megabytes:.0f} MB")
    print("  growth of time", verdict(many[0] / few[0], 11))
    print("  peak memory in MB", verdict(many[1], 200))
