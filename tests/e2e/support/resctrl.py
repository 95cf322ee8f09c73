"""A simulated resctrl, and the three programs that read it."""

import contextlib
import fcntl
import json
import os
import re
import signal
import sys
import uuid
from collections import defaultdict
from pathlib import Path

import pytest

from harness import BUILD, PROJECT, QUIETCORE, run, started, stop, wait_for

SIMULATOR = PROJECT / "tests/lab/resctrl-sim"
needs_simulator = pytest.mark.skipif(os.geteuid() != 0 or not os.path.exists("/dev/fuse"),
                                     reason="the resctrl simulator needs root and /dev/fuse")
MIB = 1 << 20
BANDWIDTHS = "mem_bw_total", "mem_bw_local", "mem_bw_remote"


def occupancy(*cpus):
    return sum(cpu + 1 for cpu in cpus) * MIB


def traffic(*cpus):
    """Total bytes a second, of which three quarters are local."""
    return sum(cpu + 1 for cpu in cpus) * 100_000_000


class Machine:
    def __init__(self, pid):
        self.prefix = ["nsenter", "-m", "-t", pid, f"--wd={PROJECT}"]
        self.namespace = os.readlink(f"/proc/{pid}/ns/mnt")
        self.resctrl = Path(f"/proc/{pid}/root/sys/fs/resctrl")
        self.simulator = Path(f"/proc/{pid}/root/sys/fs/resctrl-sim")

    def do(self, *commands):
        for command in commands:
            (self.simulator / "control").write_text(f"{command}\n")

    def stats(self):
        lines = map(str.split, (self.simulator / "stats").read_text().splitlines())
        counts = {name: int(count) for name, count in lines}
        return counts | {"reads": sum(counts[name] for name in counts if name.startswith("reads_"))}

    def make(self, path, cpus=None, tasks=()):
        (self.resctrl / path).mkdir()
        if cpus:
            (self.resctrl / path / "cpus_list").write_text(f"{cpus}\n")
        for task in tasks:
            (self.resctrl / path / "tasks").write_text(f"{task}\n")

    def read(self, path):
        return (self.resctrl / path).read_text().split()

    def groups(self):
        """Every group's CPUs and tasks, by its path."""
        folders = [*self.resctrl.glob("mon_groups/*"), *self.resctrl.glob("*/mon_groups/*"),
                   *[path.parent for path in self.resctrl.glob("*/schemata")]]
        names = [str(folder.relative_to(self.resctrl)) for folder in folders]
        return {name: (self.read(f"{name}/cpus_list"), self.read(f"{name}/tasks"))
                for name in names}

    @contextlib.contextmanager
    def stalled(self):
        """No reading returns, as when the CPU that does them never yields."""
        def is_ours(process):
            with contextlib.suppress(OSError):
                return ((process / "comm").read_text() == "resctrl-sim\n"
                        and os.readlink(process / "ns/mnt") == self.namespace)
        [pid] = [int(path.name) for path in Path("/proc").glob("[0-9]*") if is_ours(path)]
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    @contextlib.contextmanager
    def locked(self):
        lock = os.open(self.resctrl, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def ours(self):
        return [name for name in self.groups() if "quietcore-" in name]


@contextlib.contextmanager
def machine(*options, cpus=8, domains=2, frozen=True):
    with started(SIMULATOR / "with-resctrl", "--cpus", cpus, "--domains", domains, *options,
                 *["--frozen"] * frozen, "--", "sh", "-c", "echo ready; read -r line",
                 env=os.environ | {"QUIETCORE_BUILD": "build"}) as holder:
        assert holder.stdout.readline(), holder.stderr.read()
        yield Machine(holder.pid)


class Watcher:
    """A running `quietcore rdt`. A reading is {group: {name: line}}."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def readings(self):
        text, found = (self.folder / "out").read_text(), defaultdict(lambda: defaultdict(dict))
        for line in map(json.loads, text[:text.rfind("\n") + 1].splitlines()):
            found[line["time_ns"]][line["tags"]["group"]][line["name"]] = line
        return list(found.values())[:-1]

    def fresh(self):
        """A reading whose whole interval lies after this call."""
        def enough():
            assert self.process.poll() is None, self.log()
            return len(readings := self.readings()) >= before + 4 and readings[-1]
        before = len(self.readings())
        return wait_for(enough, "a reading")

    def lines(self, group, name):
        return [reading[group][name] for reading in self.readings()]

    def log(self):
        return (self.folder / "log").read_text()


def column(reading, name, key="value"):
    return {group: lines[name].get(key) for group, lines in reading.items()}


@contextlib.contextmanager
def watching(sim, folder, *flags, interval="20ms", prefix=(), **options):
    folder.mkdir(exist_ok=True)
    with open(folder / "out", "w") as out, open(folder / "log", "w") as log, started(
            *sim.prefix, *prefix, QUIETCORE, "rdt", "-I", interval, "--json", "-", *flags,
            stdout=out, stderr=log, **options) as process:
        watcher = Watcher(process, folder)
        watcher.first = watcher.fresh()
        yield watcher
        if process.poll() is None:
            stop(process)


@contextlib.contextmanager
def named_process(folder):
    """A process with a name of its own, which runs the lines of Python that it is told."""
    name = "p" + uuid.uuid4().hex[:10]
    (folder / name).symlink_to(sys.executable)
    script = ("import os, sys, threading\nend = threading.Event()\n"
              "for line in sys.stdin: exec(line); print(flush=True)")
    with started(folder / name, "-Sc", script) as process:
        def tell(line):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline(), process.stderr.read()
        process.name, process.tell = name, tell
        tell("pass")
        yield process


class Collectd:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def log(self):
        return (self.folder / "log").read_text()

    def series(self):
        found = defaultdict(list)
        for name, value in re.findall(r'PUTVAL "?h/(intel_rdt-.*?)"? interval=\S+ [\d.]+:(\S+)\n',
                                      self.log()):
            found[name.removeprefix("intel_rdt-")].append(float(value))
        return found

    def rounds(self):
        return self.log().count("h/uptime/")

    def fresh(self, is_silent=False):
        """The latest value of each series that has one from after this call."""
        def wait():
            """For three of the plugin's readings; or for a while, if it is to send nothing."""
            def is_over():
                grown = [len(values) - len(known[name]) for name, values in self.series().items()]
                if is_silent:
                    return self.rounds() >= before + 30
                return self.rounds() >= before + 3 and max(grown, default=0) >= 3
            before, known = self.rounds(), self.series()
            wait_for(lambda: self.process.poll() is not None or is_over(), "collectd's readings")
            assert self.process.poll() is None, self.log()
        wait()
        counts = {name: len(values) for name, values in self.series().items()}
        wait()
        return {name: values[-1] for name, values in self.series().items()
                if len(values) > counts.get(name, 0)}


def collectd_config(folder, block, ours=True, rates=False):
    folder.mkdir(exist_ok=True)
    (folder / "collectd.conf").write_text(f"""
Hostname "h"
BaseDir "{folder}"
Interval 0.1
LoadPlugin logfile
<Plugin logfile>
  File stderr
  LogLevel info
</Plugin>
LoadPlugin csv
<Plugin csv>
  DataDir stderr
  StoreRates {str(rates).lower()}
</Plugin>
LoadPlugin uptime
{f'PluginDir "{BUILD}"' if ours else ""}
LoadPlugin intel_rdt
<Plugin intel_rdt>
{block}
</Plugin>
""")
    return folder / "collectd.conf"


def collectd_prefix(sim, ours=True, pmu=True):
    """A plugin that was built with the sanitizers needs their library loaded first."""
    needed = run(BUILD / "intel_rdt.so", program="ldd").stdout if ours else ""
    preload = re.findall(r"=> (\S+libasan\S+)", needed) + [f"{BUILD}/tests/fake-pmu.so"] * pmu
    return [*sim.prefix, "env", f"LD_PRELOAD={':'.join(preload)}",
            "ASAN_OPTIONS=exitcode=99:detect_leaks=0"]


@contextlib.contextmanager
def collectd(sim, folder, block, ours=True, pmu=True, rates=False, is_silent=False):
    config = collectd_config(folder, block, ours, rates)
    with open(folder / "log", "w") as log, started(
            *collectd_prefix(sim, ours, pmu), "/usr/sbin/collectd", "-f", "-C", config,
            stderr=log) as process:
        daemon = Collectd(process, folder)
        daemon.first = daemon.fresh(is_silent)
        yield daemon
        if process.poll() is None:
            stop(process)
