"""Owners on the running kernel, with cgroups that the test makes and names as managers do."""

import json
import os

import pytest

from harness import (CPU, QUIETCORE, each_source, load_result, measuring, needs_root,
                     needs_two_cpus, started, stop, user_ticks, wait_for, wait_for_probe)
from owned import remove, running_in

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]
# It says that it is done, and stays until its input ends, as a service's main process does.
STORM = 'for _ in $(seq 100); do /bin/true; /bin/echo >/dev/null; done; echo done; read -r _'


def owned(result, name):
    return [cause for cpu in result["cpus"] for cause in cpu["causes"]
            if cause.get("owner", {}).get("name") == name]


@each_source
def test_short_lived_processes_are_summed_under_owners_that_are_gone(top, tmp_path, source):
    delegated = top / "lab.slice"
    delegated.mkdir()
    os.chown(delegated, 12345, 12345)
    cgroups = [top / "first.service", top / "second.service/job_5", delegated / "sshd.service"]
    with measuring(tmp_path / "result.json", "--source", source) as process:
        for cgroup in cgroups:
            with running_in(cgroup, STORM):
                pass
        for unit in ["first.service", "second.service"]:
            remove(top / unit)
        stop(process)
    result = load_result(tmp_path / "result.json")
    for unit, cgroup in zip(["first.service", "second.service"], cgroups):
        [summed] = [cause for cause in owned(result, unit) if cause.get("threads")]
        assert summed["owner"] == dict(kind="unit", name=unit) and summed["threads"] > 150
        assert summed["cgroup"] == f"/{cgroup.relative_to(top.parent)}"
        assert {"true", "echo"} <= set(summed["name"].split(", "))
    assert not owned(result, "sshd.service") and not owned(result, "5")
    assert [cause for cause in result["cpus"][0]["causes"]
            if cause.get("cgroup", "").endswith("/sshd.service")]


def test_a_recorded_spike_has_its_culprits_owner(top, tmp_path):
    spin = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; echo done; read -r _"
    with started(QUIETCORE, "why", "--force", "-c", CPU, "-d", "1m", "--out", tmp_path / "spikes",
                 "--record-above", "2000") as process:
        probe = wait_for_probe(process)
        with running_in(top / "batch.service", spin):
            ticks = user_ticks(probe)
            wait_for(lambda: user_ticks(probe) > ticks + 1, "the end of the gap")
        stop(process)
    assert {cause["cgroup"] for file in (tmp_path / "spikes").glob("*.json")
            for cause in owned(json.loads(file.read_text()), "batch.service")} == {
        f"/{top.name}/batch.service"}
