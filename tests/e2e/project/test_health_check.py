"""The decisions of examples/slurm/health-check, with stand-ins. A guest runs it under Slurm."""

import json
import os
import re
import shutil

import pytest

from fleets import node, plant
from harness import PROJECT, run

pytestmark = [pytest.mark.shared,
              pytest.mark.skipif(not shutil.which("jq"), reason="jq is missing")]
STAND_INS = {"systemd-run": 'echo "$@" >measured; cp result.json state/', "ps": "cat processes",
             "sinfo": "cat nodes", "scontrol": 'printf "%s\\n" "$@" >drained', "logger": "",
             "quietcore": ""}
ALICE, BOB = dict(kind="job", name="3", user="alice"), dict(kind="job", name="4", user="bob")


@pytest.fixture
def check(tmp_path):
    """Runs a check for each result, and returns the reason for which the node was drained."""
    script = (PROJECT / "examples/slurm/health-check").read_text()
    script = re.sub(r"(?m)^least_uptime_s=.*", "least_uptime_s=0", script)
    (tmp_path / "check").write_text(re.sub(r"(?m)^state=.*", "state=state", script))
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    def check(results, nodes="n1 idle none\n", processes="init\n"):
        (tmp_path / "nodes").write_text(nodes)
        (tmp_path / "processes").write_text(processes)
        (tmp_path / "drained").write_text("")
        for result in results:
            (tmp_path / "result.json").write_text(json.dumps(result))
            run("check", program="sh", cwd=tmp_path,
                env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURMD_NODENAME": "n1"})
        return (tmp_path / "drained").read_text().partition("Reason=quietcore: ")[2].strip()
    return check


def noisy(name, **more):
    return plant(node(0), "thread", name, 0.3, cpus=[2], **more)


def test_only_a_lasting_culprit_drains_and_its_name_stays_text(check):
    assert not check([noisy("a"), noisy("a"), node(0), noisy("a"), noisy("b"), noisy("a")])
    assert check([noisy('$(x)"\n|')] * 3) == "CPU 2 loses 30% to thread $(x)??|"


def test_it_keeps_an_earlier_reason_and_never_empties_the_cluster(check):
    assert not check([noisy("a")] * 3, nodes="n1 draining bad DIMM\n")
    assert not check([noisy("a")], "".join(f"m{n} drained quietcore: x\n" for n in range(5)))
    assert check([noisy("a")], "m1 drained quietcore: x\n" * 5)


def test_a_job_is_only_traced_and_only_another_user_counts(check, tmp_path):
    def beside_alice(**more):
        return check([noisy("a", **more) | dict(owner=ALICE)] * 3, processes="slurmstepd: [3.0]\n")

    assert not beside_alice(owner=ALICE)
    assert not beside_alice(owner=dict(kind="unit", name="gpfs.service"))
    assert beside_alice(owner=BOB) == (
        "job 3 of alice on CPU 2 loses 30% to thread a in job 4 of bob")
    assert "why --job 3 -d" in (tmp_path / "measured").read_text()
