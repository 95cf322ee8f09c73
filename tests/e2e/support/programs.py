"""Programs that Debian lacks, from conda-forge."""

import fcntl
import shutil
from pathlib import Path

import pytest

from harness import run

CACHE = Path.home() / ".cache/quietcore"


def conda_prefix(package, *flags):
    """The folder in which the package is installed. It is kept for the next run."""
    prefix = CACHE / package
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{package} comes from conda-forge, and micromamba is not installed")
            run("create", "-y", "-p", prefix, "-c", "conda-forge", *flags, package,
                program="micromamba", timeout=600)
            (prefix / "installed").touch()
    return prefix
