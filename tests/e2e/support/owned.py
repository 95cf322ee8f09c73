"""Programs in cgroups that are named as a manager names them."""

import contextlib
import os
from pathlib import Path

import pytest

from harness import CPU, FAVOURED, started, wait_for

FIRST_CGROUP_NAMESPACE = "cgroup:[4026531835]"


@contextlib.contextmanager
def new_slice():
    """A slice of the test's own, on cgroup v2."""
    mounts = [mount for mount in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
              if os.access(mount / "cgroup.subtree_control", os.W_OK)]
    if not mounts or os.readlink("/proc/self/ns/cgroup") != FIRST_CGROUP_NAMESPACE:
        pytest.skip("needs the machine's own cgroup v2, to make cgroups there")
    top = mounts[0] / f"quietcoretest{os.getpid()}.slice"
    top.mkdir()
    try:
        yield top
    finally:
        remove(top)


def remove(cgroup):
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


@contextlib.contextmanager
def running_in(cgroup, script):
    """Runs the script in that cgroup and on CPU, up to its first line."""
    cgroup.mkdir(parents=True, exist_ok=True)
    with started("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, *FAVOURED,
                 "taskset", "-c", CPU, "sh", "-c", script) as process:
        assert process.stdout.readline() == "done\n", process.stderr.read()
        yield process
