"""A made-up machine for `tune`, which can read and write its files under --root."""

import json

from harness import run
from trees import cpu_mask, thread, write

CPUS, KERNEL, CGROUPS = "sys/devices/system/cpu", "proc/sys/kernel", "sys/fs/cgroup"
KERNEL_THREAD, PER_CPU_THREAD = 0x00200000, 0x04200000


def irq(number, name, allowed, effective=None):
    return {f"proc/irq/{number}/smp_affinity_list": allowed,
            f"proc/irq/{number}/effective_affinity_list": allowed
            if effective is None else effective,
            f"sys/kernel/irq/{number}/actions": name}


def untuned(count=4):
    every, mask = f"0-{count - 1}", cpu_mask(range(count))
    return {
        f"{CPUS}/online": every, f"{CPUS}/nohz_full": "", "proc/cmdline": "quiet",
        f"{KERNEL}/osrelease": "6.12.0", f"{KERNEL}/random/boot_id": "first",
        f"{KERNEL}/watchdog_cpumask": every, "proc/sys/vm/stat_interval": 1,
        "proc/irq/default_smp_affinity": mask, "sys/devices/virtual/workqueue/cpumask": mask,
        "sys/kernel/mm/transparent_hugepage/enabled": "[always] madvise never",
        f"{CGROUPS}/cgroup.controllers": "cpuset cpu", f"{CGROUPS}/cgroup.subtree_control": "cpu",
        **irq(30, "eth0", every, 0), **irq(31, "eth1", 3), **irq(32, "nvme0q2", 2),
        **thread(1, "init", every), **thread(9, "ksoftirqd/2", 2, 2, PER_CPU_THREAD)}


def plan(root, *flags, cpus="2-3", **files):
    write(root, untuned() | files)
    return json.loads(run("tune", "plan", "-c", cpus, "--root", root, "--json", "-", *flags).stdout)


def changes(answer, *knobs):
    """(target, old, new) of the actions on these knobs, or by knob if none is named."""
    listed = [(one["knob"], (one["target"], one.get("old"), one["new"]))
              for one in answer["actions"]]
    if knobs:
        return [change for knob, change in listed if knob in knobs]
    return {knob: [change for other, change in listed if other == knob] for knob, _ in listed}
