"""Trees to use in place of /sys: captured ones, where they are present, and made-up ones."""

import subprocess

import pytest

from harness import PROJECT

SAMPLES = PROJECT.parent / "shared/samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="captured trees are not present")


def unpack(root, *names):
    for name in names:
        subprocess.run(["tar", "xzf", SAMPLES / f"{name}.tar.gz", "-C", root], check=True)
    return root


def table(name):
    return [line.split("\t") for line in (SAMPLES / name).read_text().splitlines()
            if not line.startswith("#")]


def members(cpus):
    ranges = [[int(end) for end in item.split("-")] for item in cpus.split(",") if item]
    return frozenset(cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1))


def cpu_text(cpus):
    """The list in the kernel's form, like 0-2,5."""
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(f"{first}" if first == last else f"{first}-{last}"
                    for first, last in zip(firsts, lasts))


def cpu_mask(cpus):
    """The mask in the kernel's form, with a comma after every 32 bits."""
    bits = sum(1 << cpu for cpu in cpus)
    return ",".join(f"{bits >> shift & 0xffffffff:08x}"
                    for shift in reversed(range(0, max(cpus, default=0) + 1, 32)))


def thread(pid, name, allowed, cpu=0, flags=0, priority=0, policy=0, sleeps=0):
    stat = f"{pid} ({name}) S 1 0 0 0 0 {flags} " + "0 " * 29 + f"{cpu} {priority} {policy} 0"
    return {f"proc/{pid}/stat": stat, f"proc/{pid}/task/{pid}/stat": stat,
            f"proc/{pid}/task/{pid}/status": f"Tgid:\t{pid}\nCpus_allowed_list:\t{allowed}\n"
                                             f"voluntary_ctxt_switches:\t{sleeps}"}


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    return root


def pmu(name, **files):
    return {f"sys/bus/event_source/devices/{name}/{path}": text for path, text in files.items()}


def machine(root, cpus=8, per_socket=4, per_node=2):
    """Sockets with several memory nodes each, and no SMT."""
    files = {"sys/devices/system/cpu/online": f"0-{cpus - 1}"}
    for cpu in range(cpus):
        socket, node = cpu // per_socket, cpu // per_node
        files |= {f"sys/devices/system/cpu/cpu{cpu}/topology/{name}": text for name, text in dict(
            thread_siblings=f"{1 << cpu:x}", core_id=cpu % per_socket,
            physical_package_id=8 * socket,
            core_siblings=f"{(1 << per_socket) - 1 << socket * per_socket:x}").items()}
        files[f"sys/devices/system/node/node{node}/cpumap"] = (
            f"{(1 << per_node) - 1 << node * per_node:x}")
    return write(root, files)
