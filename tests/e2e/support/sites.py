"""A made-up node on which each collector of a real site finds something.

As a program, it prepares one for scripts/bench: sites.py FOLDER CPUS SECONDS
"""

import json
import sys
from pathlib import Path

from agents import configure
from cluster import nvml, programs
from collecting import port, stat
from nodes import KNOWN_PMU, core_energy, node
from trees import write

LCTL = "echo llite.fs-1.stats=; echo open 1 samples [regs]; echo read_bytes 2 samples [bytes] 1 1 9"
BLOCK = {"invalid_to_zero": True, "groups": ["flops", "memory", "energy", "ipc"]}
# The collectors of the largest site in the samples, whose nodes have Zen 3 and GPUs.
COLLECTORS = dict.fromkeys("nfs4stat cpustat loadavg schedstat diskstat iostat ipmistat".split(),
                           {}) | {
    "memstat": {"numa_stats": True}, "nvidia": {"use_pci_info_as_type_id": True}, "tempstat": {},
    "netstat": {"include_devices": ["eth0"], "send_derived_values": True}, "likwid": BLOCK,
    **dict.fromkeys(["ibstat", "lustrestat"],
                    {"send_abs_values": True, "send_derived_values": True})}


def full_node(folder, model, cpus=8, devices=("eth0",)):
    """Writes `folder`/root, and returns an environment with the PMU, the GPUs and the programs."""
    root = node(folder / "root", model, cpus)
    write(root, stat(*[[5] * 10] * cpus) | port("mlx5_0", 1, 7) | core_energy(cpus // 2) | {
        "proc/cpuinfo": (root / "proc/cpuinfo").read_text() + "processor : 0\ncpu MHz : 2400.0",
        "proc/meminfo": Path("/proc/meminfo").read_text(), "proc/loadavg": "1 1 1 1/1 1",
        "sys/devices/system/node/node0/meminfo": "Node 0 MemTotal: 9 kB\nNode 0 MemFree: 1 kB",
        "proc/net/dev": "\n\n" + "\n".join(f"{name}:{' 1' * 16}" for name in devices),
        "proc/schedstat": "version 15\n" + "\n".join(f"cpu{n}{' 5' * 9}" for n in range(cpus)),
        "proc/net/rpc/nfs": f"proc4 69{' 1' * 69}", "proc/diskstats": "8 0 sda" + " 1" * 17,
        "proc/self/mountstats": "device s:/a mounted on /a with fstype nfs4\n\tbytes:" + " 1" * 8,
        "proc/self/mounts": "/dev/sda /proc ext4", "sys/class/hwmon/hwmon0/name": "k10temp",
        "sys/class/hwmon/hwmon0/temp1_input": 50000})
    return KNOWN_PMU | {"LD_LIBRARY_PATH": nvml(folder)["LD_LIBRARY_PATH"],
                        "PATH": programs(folder / "bin", lctl=LCTL, sudo='shift; "$@"')["PATH"]}


if __name__ == "__main__":
    place = Path(sys.argv[1])
    environment = full_node(place, "zen3", int(sys.argv[2]))
    configure(place, COLLECTORS, interval=f"{sys.argv[3]}s", duration="10ms")
    (place / "environment.json").write_text(json.dumps(
        [f"{name}={environment[name]}" for name in ("LD_PRELOAD", "LD_LIBRARY_PATH", "PATH")]))
