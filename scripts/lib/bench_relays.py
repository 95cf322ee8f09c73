"""What a cluster's lines cost on their way through JetStream and two relays."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

from bench_common import PROJECT, verdict

NODES = 500
# The name of a run, the CPUs with series of their own, the interval in ms, and the ticks.
RUNS = [("node series only", 0, 5000, 4), ("64 CPUs' series", 64, 10_000, 2)]


def jetstream(quietcore: str) -> None:
    """500 agents through JetStream and two relays, of which one is killed"""
    os.environ["QUIETCORE_BUILD"] = str(Path(quietcore).resolve().parent)
    sys.path.append(str(PROJECT / "tests/e2e/support"))
    kill_a_relay = importlib.import_module("relayed").kill_a_relay
    for name, cpus, interval_ms, ticks in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            run = kill_a_relay(Path(folder), NODES, cpus, interval_ms, ticks, has_spool=True)
        lines = run["lines"]
        print(f"  {name}: {run['series']:,} series a node, {lines:,} lines in "
              f"{run['messages']:,} messages")
        print(f"    a line has {run['line_bytes'] / lines:.1f} bytes, and takes "
              f"{run['stream_bytes'] / lines:.1f} in the stream")
        print(f"    CPU time a line: {run['relay_ns'] / lines:,.0f} ns in the relays, "
              f"{run['server_ns'] / lines:,.0f} ns in nats-server; "
              f"a relay's memory peaked at {run['relay_peak_kb']:,} kB")
        print(f"    the killed relay was sending {run['held']:,} lines; "
              f"{run['duplicates']:,} lines came twice")
        print("    lost lines", verdict(len(run["lost"]), 0), flush=True)
