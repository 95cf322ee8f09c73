"""How the time of `tune plan` grows with the machine."""

import tempfile
import time
from pathlib import Path

from bench_common import ROUNDS, output_of, verdict


def make_machine(root: Path, cpus: int, irqs: int) -> None:
    """It has four threads for each CPU."""
    every = f"0-{cpus - 1}"
    files = {"sys/devices/system/cpu/online": every, "sys/fs/cgroup/cgroup.controllers": "cpuset",
             "proc/sys/kernel/watchdog_cpumask": every, "proc/cmdline": "quiet"}
    for cpu in range(cpus):
        files[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = str(cpu)
    for irq in range(irqs):
        files |= {f"proc/irq/{irq}/smp_affinity_list": every,
                  f"sys/kernel/irq/{irq}/actions": "eth"}
    for pid in range(1, 4 * cpus):
        stat = f"{pid} (worker) S" + " 0" * 40
        files |= {f"proc/{pid}/stat": stat, f"proc/{pid}/task/{pid}/stat": stat,
                  f"proc/{pid}/task/{pid}/status": f"Tgid:\t{pid}\nCpus_allowed_list:\t{every}"}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text + "\n")


def plan(quietcore: str) -> None:
    """tune plan on 1,024 CPUs and 2,000 IRQs, against a machine an eighth of that size"""
    seconds = []
    for cpus, irqs in (128, 250), (1024, 2000):
        with tempfile.TemporaryDirectory() as folder:
            make_machine(Path(folder), cpus, irqs)
            rounds = []
            for _ in range(ROUNDS):
                began = time.monotonic()
                page = output_of(quietcore, "tune", "plan", "-c", f"{cpus // 8}-{cpus - 1}",
                                 "--root", folder)
                rounds.append(time.monotonic() - began)
        seconds.append(min(rounds))
        print(f"  {cpus:4} CPUs: {seconds[-1] * 1000:.0f} ms, {len(page.splitlines())} lines")
    print("  growth", verdict(seconds[1] / seconds[0], 8))
