"""`check --strict`, and the audit of a program with `check -p`."""

import json
import sys

import pytest

from harness import CPU, check_page, needs_root, needs_two_cpus, refusal, run, started
from trees import thread, write
from tunable import CGROUPS, CPUS, untuned

pytestmark = pytest.mark.shared


def outcomes(*arguments, status=0):
    answer = json.loads(run("check", "--json", "-", *arguments, status=status).stdout)
    return {check["id"]: check["outcome"] for check in answer["checks"]}, {
        found["id"]: found["evidence"] for found in answer["findings"]}


def test_strict_fails_until_every_finding_is_accepted(tmp_path):
    flags = ["-c", "2-3", "--root", write(tmp_path, untuned())]
    first, *rest = outcomes(*flags)[1]
    page = run("check", *flags, "--strict", "--accept", ",".join(rest), status=2).stdout
    assert f"Failed: {first} Accepted: {rest[0]}" in check_page(page) and "  2. " not in page
    passed = run("check", *flags, "--strict", "--accept", ",".join(rest), "--accept", first).stdout
    assert "0 of 23 checks failed" in passed and "Not checked: governor" in passed
    assert "no check 'isolcpu'" in refusal("check", "--accept", "isolcpu")


def test_strict_does_not_pass_what_it_has_not_audited(tmp_path):
    write(tmp_path, untuned() | program(allowed="0-3") | {f"{CPUS}/isolated": ""})
    for flags in [], ["-p", 50, "--accept", "program-pins,program-policy"]:
        done = run("check", "--strict", "--root", tmp_path, *flags, status=1)
        assert "no CPU is isolated, so none was audited" in done.stderr


def program(allowed=2, priority=0, locked_kb=900, slack=1, pages="N1=95 N0=5", quota="max 100000",
            touched_kb=900):
    files = thread(50, "trader", allowed, 2, priority=priority)
    files["proc/50/task/50/status"] += f"\nVmLck:\t{locked_kb} kB\nVmRSS:\t1000 kB"
    return files | {
        "proc/50/task/50/smaps_rollup": f"Rss: 1200 kB\nPss: 1000 kB\nLocked: {touched_kb} kB",
        "proc/50/status": "Tgid:\t50", "proc/50/timerslack_ns": slack, "proc/50/cgroup": "0::/a/b",
        f"{CGROUPS}/a/cpu.max": quota, f"{CPUS}/isolated": "2-3",
        "proc/50/numa_maps": "1000 default file=/lib/c.so mapped=500 N0=500 kernelpagesize_kB=4\n"
                             f"2000 default anon=100 dirty=100 {pages} kernelpagesize_kB=4",
        "sys/devices/system/node/has_memory": "0-1", "sys/devices/system/node/node0/cpumap": 3,
        "sys/devices/system/node/node1/cpumap": "c"}


@pytest.mark.parametrize("setup, expected", [
    ({}, {}), (dict(priority=80, slack=50000), {}),
    (dict(allowed="0-3"), {"pins": "not pinned to CPUs 2-3", "policy": "no real-time policy"}),
    (dict(allowed="2-3"), {"pins": "will not spread"}),
    (dict(locked_kb=800), {"memory-lock": '"trader" (50)'}),
    (dict(locked_kb=3000, touched_kb=150), {"memory-lock": '"trader" (50)'}),
    (dict(slack=50000), {"timer-slack": "up to 50 us late"}),
    (dict(pages="N0=60 N1=40"), {"memory-node": "60% of the memory"}),
    (dict(quota="50000 100000"), {"quota": "/sys/fs/cgroup/a/cpu.max is 50000 100000"})])
def test_each_fault_of_a_program_is_found(tmp_path, setup, expected):
    write(tmp_path, untuned() | program(**setup))
    _, findings = outcomes("-p", 50, "--root", tmp_path)
    found = {name.removeprefix("program-"): evidence for name, evidence in findings.items()
             if name.startswith("program-")}
    assert set(found) == set(expected) and "trader" not in findings.get("stray-threads", "")
    assert all(words in found[name] for name, words in expected.items())


def test_each_process_is_judged_by_the_nodes_of_its_own_cpus(tmp_path):
    child = {path.replace("50", "51"): str(text).replace("50 (trader) S 1", "51 (child) S 50")
             .replace("Tgid:\t50", "Tgid:\t51").replace("list:\t2", "list:\t1")
             for path, text in program(priority=1).items() if path.startswith("proc/50")}
    write(tmp_path, untuned() | program() | child | {"proc/50/task/50/children": 51})
    found = outcomes("-p", 50, "--root", tmp_path)[1]["program-memory-node"]
    assert "95% of the memory" in found and "child" in found and "trader" not in found


PREPARED = """import ctypes, os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
if sys.argv[2:]:
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    assert ctypes.CDLL(None).mlockall(3) == 0
print(flush=True)
input()"""


@needs_root
@needs_two_cpus
@pytest.mark.parametrize("arguments, failed", [
    (["prepared"], set()), ([], {"program-policy", "program-memory-lock", "program-timer-slack"})])
def test_a_real_program_is_audited_on_its_own_cpu(arguments, failed):
    with started(sys.executable, "-c", PREPARED, CPU, *arguments) as process:
        process.stdout.readline()
        checks, _ = outcomes("-p", process.pid)
    # The machine may have a quota, or several memory nodes.
    judged = {f"program-{name}" for name in ("pins", "policy", "memory-lock", "timer-slack")}
    assert {name: checks[name] for name in judged} == {
        name: "finding" if name in failed else "ok" for name in judged}
    assert "isolcpus" in checks
