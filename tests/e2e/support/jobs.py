"""Real cgroups that are named like Slurm's jobs, and processes that do known work in them."""

import contextlib
import json
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

from harness import QUIETCORE, started, stat_fields, stop, wait_for

TOP = Path("/sys/fs/cgroup")
SCOPE = "system.slice/slurmstepd.scope"
CALLS = "syscalls:sys_enter_getppid"


def remove(folder):
    for child in filter(Path.is_dir, folder.iterdir()):
        remove(child)

    def is_removed():
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()
    wait_for(is_removed, f"{folder} to be empty")


@contextlib.contextmanager
def new_cgroup(*marks):
    """A cgroup in the first hierarchy that has one of these files at its top."""
    tops = [(TOP / mark).parent for mark in marks if (TOP / mark).exists()]
    if not tops or not os.access(tops[0], os.W_OK):
        pytest.skip(f"no writable cgroup hierarchy has {marks[0]}")
    folder = tops[0] / f"counted{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        remove(folder)


@pytest.fixture
def top():
    if (TOP / "perf_event/tasks").exists():
        pytest.skip("the perf_event controller is on cgroup v1")
    with new_cgroup("cgroup.controllers", "unified/cgroup.controllers") as folder:
        yield folder


def as_top(folder):
    """A prefix for a program that is to see this cgroup as the whole hierarchy."""
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {folder} {TOP} && exec "$@"', "sh"]


def move(process, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cgroup.procs").write_text(str(process.pid))


@contextlib.contextmanager
def worker(folder, uid=0, prefix=()):
    """A process in that cgroup, which sleeps but for the lines of Python that it is told."""
    script = ("import os, sys, threading\nend = threading.Event()\n"
              "for line in sys.stdin: exec(line); print(flush=True)")
    with started(*prefix, sys.executable, "-Sc", script) as process:
        def tell(line):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline(), process.stderr.read()
        process.tell = tell
        process.call = lambda count: tell(f"for _ in range({count}): os.getppid()")
        tell(f"os.setuid({uid})")
        move(process, folder)
        yield process


@contextlib.contextmanager
def job(top, number, uid=0):
    folder = top / SCOPE / f"job_{number}"
    with worker(folder / "step_0/user/task_0", uid) as process:
        yield process
    remove(folder)


class Stat:
    """A running `quietcore stat`."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def lines(self, **tags):
        text = (self.folder / "out").read_text()
        return [line for line in map(json.loads, text[:text.rfind("\n") + 1].splitlines())
                if line["tags"].items() >= tags.items()]

    def more(self, count=1, **tags):
        def enough():
            assert self.process.poll() is None, self.log()
            return len(lines := self.lines(**tags)[before:]) >= count and lines
        before = len(self.lines(**tags))
        return wait_for(enough, f"lines with {tags}")

    def total(self, name=CALLS, **tags):
        return sum(line["value"] or 0 for line in self.lines(**tags) if line["name"] == name)

    @contextlib.contextmanager
    def suspended(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: stat_fields(self.process.pid)[0] == "T", "stat to stop")
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def log(self):
        return (self.folder / "log").read_text()


@contextlib.contextmanager
def counting(folder, *flags, prefix=(), **options):
    with open(folder / "out", "w") as out, open(folder / "log", "w") as log, started(
            *prefix, QUIETCORE, "stat", "-I", "20ms", "--json", "-", *flags, stdout=out,
            stderr=log, **options) as process:
        yield Stat(process, folder)
        stop(process)
