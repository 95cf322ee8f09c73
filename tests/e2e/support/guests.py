"""Runs a script of tests/e2e/guest/ in guests, and reads what its steps left."""

import os
import subprocess
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, PROJECT, load_result, words

KERNELS = ["6.1", "6.12", "6.1-rt", "6.12-rt"]


class Step:
    """What `step NAME COMMAND...` recorded."""

    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        assert (folder / f"{name}.status").exists(), (folder / "log").read_text()
        self.status, self.milliseconds = map(int, self.read("status").split())
        self.out, self.err = self.read("out"), self.read("err")

    def read(self, ending):
        return (self.folder / f"{self.name}.{ending}").read_text()

    def result(self, status=0, may_fall_back=False):
        """A run that fell back to the perf source would pass most tests, and test the wrong one."""
        assert self.status == status, self.out + self.err
        result = load_result(self.folder / f"{self.name}.json")
        assert may_fall_back or "fallback_reason" not in result, result["fallback_reason"]
        return result


# With `is_full`, the script sees FULL=1 and runs its slowest steps too. `seconds` is a rough guess.
Boot = namedtuple("Boot", "script kernel options seconds is_full", defaults=[False])


class Guest:
    def __init__(self, folder, boot):
        self.place, self.kernel = folder, boot.kernel
        # The limit only ends a guest that hangs, so it is far above the usual time.
        limit = max(500, 4 * boot.seconds)
        with open(folder / "log", "w") as log:
            subprocess.run(words(PROJECT / "tests/lab/in-vm", "-k", boot.kernel, "-t", limit,
                                 "-l", folder / "console", *boot.options, "--", "env",
                                 f"BUILD={BUILD}", f"FULL={'1' * boot.is_full}", "bash",
                                 PROJECT / "tests/e2e/guest" / boot.script),
                           cwd=folder, stdout=log, stderr=log)

    @property
    def folder(self):
        if "apt's sources lack" in (log := (self.place / "log").read_text(errors="replace")):
            pytest.skip(log.strip().removeprefix("in-vm: "))
        return self.place

    def __getitem__(self, name):
        return Step(self.folder, name)


def boot_all(tmp_path_factory, boots):
    """Finished guests, by script and kernel. The longest go first, so that all end together."""
    boots = sorted(boots, key=lambda boot: -boot.seconds)
    folders = [tmp_path_factory.mktemp(f"{boot.script}-{boot.kernel}-") for boot in boots]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        return {boot[:2]: guest for boot, guest in zip(boots, pool.map(Guest, folders, boots))}
