"""Runs a script of tests/e2e/guest/ in guests, and reads what its steps left."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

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

    def result(self, status=0):
        assert self.status == status, self.out + self.err
        return load_result(self.folder / f"{self.name}.json")


class Guest:
    def __init__(self, folder, kernel, script, options):
        self.folder, self.kernel = folder, kernel
        with open(folder / "log", "w") as log:
            subprocess.run(words(PROJECT / "tests/lab/in-vm", "-k", kernel, "-t", 400, *options,
                                 "--", "env", f"BUILD={BUILD}", "bash",
                                 PROJECT / "tests/e2e/guest" / script),
                           cwd=folder, stdout=log, stderr=log)

    def __getitem__(self, name):
        return Step(self.folder, name)


def boot_all(tmp_path_factory, script, kernels, *options):
    """A finished guest for each kernel. One boot serves many tests, as it takes ten seconds."""
    folders = [tmp_path_factory.mktemp(kernel) for kernel in kernels]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        booted = pool.map(lambda folder, kernel: Guest(folder, kernel, script, options), folders,
                          kernels)
        return dict(zip(kernels, booted))
