"""`stat` and the perf_event collector for cgroups and Slurm jobs."""

import json
import os
import pwd
import re
import sys

import pytest

from agents import check, configure, once_on_time, running, values
from harness import CPU, OTHER, check_page, needs_root, needs_two_cpus, refusal, run, wait_for
from jobs import (CALLS, SCOPE, as_top, counting, job, move, new_cgroup, remove,  # noqa: F401
                  top, worker)
from nodes import KNOWN_PMU, node
from trees import write

pytestmark = [needs_root, pytest.mark.shared]
DAEMON = pwd.getpwuid(1).pw_name
RAW = "cpu/event=0x10/u"


def test_counts_of_a_cgroup_are_exact_and_agree_with_perfs(top, tmp_path):  # noqa: F811
    """perf starts a program that enters the cgroup, so both count all that happens there."""
    (top / "a/below").mkdir(parents=True)
    path, events = f"/{top.name}/a", f"{CALLS},faults"
    script = (f"import os\nos.write(os.open('{top}/a/below/cgroup.procs', os.O_WRONLY), b'0')\n"
              "for _ in range(5000): os.getppid(); _ % 50 or bytearray(1 << 18)")
    with worker(top / "b") as outside, counting(tmp_path, "--cgroup", path, "-e", events) as stat:
        assert [line["value"] for line in stat.more(2)[:2]] == [0, 0]
        outside.call(700)
        perf = run("-m", "perf", "stat", "-x;", "-a", "-e", events, "-G", path[1:], "--",
                   sys.executable, "-Sc", script, program="unshare").stderr
    theirs = {row[2]: int(row[0]) for row in (line.split(";") for line in perf.splitlines())}
    assert {name: stat.total(name) for name in theirs} == theirs
    assert theirs[CALLS] == 5000 and theirs["faults"] > 0 and stat.log() == ""
    assert all(line["tags"] == {"type": "node", "cgroup": path} and line["running"] == 1
               for line in stat.lines())


def test_stat_follows_jobs_as_they_come_and_go(top, tmp_path):  # noqa: F811
    (top / SCOPE / "system").mkdir(parents=True)
    with job(top, 7) as first, counting(tmp_path, "--job", "all", "-e", CALLS,
                                        prefix=as_top(top)) as stat:
        stat.more(job="7", user="root")
        (top / SCOPE / "job_8").mkdir()
        assert "user" not in stat.more(job="8")[0]["tags"]
        with job(top, 8, uid=1) as second:
            stat.more(job="8", user=DAEMON)
            first.call(300)
            second.call(4000)
        stat.more(4, job="7")
        ended = len(stat.lines(job="8"))
        stat.more(2, job="7")
    assert (stat.total(job="7"), stat.total(job="8")) == (300, 4000)
    assert len(stat.lines(job="8")) == ended and len(stat.lines()) == ended + len(
        stat.lines(job="7"))


def test_the_last_counts_of_a_cgroup_are_read_and_its_successor_is_found(
        top, tmp_path):  # noqa: F811
    with worker(top / "a") as process, counting(tmp_path, "--cgroup", top / "a", "-e",
                                                CALLS) as stat:
        stat.more()
        with stat.suspended():
            process.call(100)
            move(process, top / "b")
            remove(top / "a")
            move(process, top / "a")
        wait_for(lambda: stat.total() == 100, "the last counts")
        stat.more(2)
        process.call(20)
    assert stat.total() == 120


@needs_two_cpus
def test_by_the_tick_only_a_cpu_that_the_cgroup_has_never_used_counts_0(
        top, tmp_path):  # noqa: F811
    def on(cpu):
        return {"type-id": str(cpu)}
    with worker(top / "a", prefix=["taskset", "-c", CPU]) as process, counting(
            tmp_path, "--cgroup", top / "a", "-e", CALLS, "--read", "tick", "--per",
            "hwthread") as stat:
        stat.more()
        calls = []
        wait_for(lambda: calls.append(process.call(50000)) or stat.total(), "a count by the tick")
        wait_for(lambda: "no tick came while" in stat.more(**on(CPU))[0].get("reason", ""),
                 "a reason")
        assert {line["value"] for line in stat.lines(**on(OTHER))} == {0}
        os.sched_setaffinity(process.pid, {OTHER})
        process.call(1)
        wait_for(lambda: stat.more(**on(OTHER))[0]["value"] is None, "an absent value")
    assert stat.total() == 50000 * len(calls) + 1


def test_a_table_names_each_job(top):  # noqa: F811
    with job(top, 7, uid=1), job(top, 9):
        text = run("stat", "--job", 7, "-e", "cs", "-d", "10ms", prefix=as_top(top)).stdout
    assert re.search(rf" s Slurm job 7 of {DAEMON} node cs 0 \d+$", check_page(text))


def test_what_cannot_be_counted_is_refused(top):  # noqa: F811
    assert "there is no cgroup /no/such" in refusal("stat", "--cgroup", "/no/such")
    assert "job 5 has no cgroup" in refusal("stat", "--job", 5, prefix=as_top(top))
    assert "neither all nor a job's number" in refusal("stat", "--job", "5_1")
    assert "--cgroup" not in refusal("stat", "--c", "x") + refusal("rdt", "--c", "x")


def test_a_cgroup_of_v1_without_the_controller_is_refused():
    with new_cgroup("freezer/tasks", "pids/tasks") as folder:
        assert "perf_event controller" in refusal("stat", "-e", "cs", "--cgroup", folder)


def confined(root, cpus):
    """A made-up node with a job. A file is replaced at once, as it may be read meanwhile."""
    folder = root / f"sys/fs/cgroup/{SCOPE}/job_7"
    if not folder.exists():
        write(node(root, "skylake-sp"), {"sys/fs/cgroup/cgroup.controllers": "cpuset"})
        write(folder, {"cgroup.procs": "", "cpuset.cpus": ""})
    (folder / "new").write_text(f"{cpus}\n")
    (folder / "new").replace(folder / "cpuset.cpus.effective")
    return root


def test_only_the_cpus_of_the_cpuset_are_touched_and_a_change_is_followed(tmp_path):
    root, touched = confined(tmp_path / "root", "1-2"), tmp_path / "touched"

    def cpus(action):
        return {int(cpu) for cpu in re.findall(rf"{action} (\d+)", touched.read_text())}
    with counting(tmp_path, "--root", root, "--job", 7, "-e", RAW, "--per", "hwthread",
                  env=KNOWN_PMU | {"KNOWN_PMU_LOG": str(touched)}) as stat:
        stat.more(8)
        assert [bool(line["value"]) for line in stat.lines()[:8]] == [0, 1, 1, 0, 0, 0, 0, 0]
        assert cpus("enable") == cpus("read") == {1, 2}
        confined(root, "2,5")
        wait_for(lambda: stat.total(RAW, **{"type-id": "5"}), "a count on the new CPU")
    assert [bool(line["value"]) for line in stat.lines()[-8:]] == [0, 0, 1, 0, 0, 1, 0, 0]
    [absent] = [line for line in stat.lines() if line["value"] is None]
    assert absent["tags"]["type-id"] == "5" and "cpuset gained the CPU" in absent["reason"]


def test_groups_are_computed_for_a_job_except_from_shared_counters(tmp_path):
    done = run("stat", "--root", confined(tmp_path, "3"), "--job", 7, "-g", "ipc,memory,energy",
               "-d", "20ms", "--json", "-", env=KNOWN_PMU)
    lines = {line["name"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert lines["ipc"]["value"] > 0
    assert lines["ipc"]["tags"].items() >= {"type": "node", "job": "7"}.items()
    for name in "mem_bw", "cpu_power":
        assert "cannot be counted for a cgroup" in lines[name]["reason"]


def test_the_collector_aggregates_over_the_cpus_of_a_job(tmp_path):
    root = confined(tmp_path / "root", "1,5")
    config = configure(tmp_path, {"perf_event": {
        "jobs": "all", "whole_cpus": False,
        "events": [{"name": "raw", "event": RAW, "publish": False},
                   {"name": "sum", "event": RAW, "type": "socket"},
                   {"name": "sum", "event": RAW, "type": "core"},
                   {"name": "least", "event": RAW, "type_aggregation": "min"},
                   {"name": "joules", "event": "power/energy-pkg/"}]}})
    lines, log = once_on_time(config, "--root", root, env=KNOWN_PMU)
    assert sorted((line.name, line.tags["type"]) for line in lines) == [
        ("least", "slurm_job"), ("sum", "slurm_job")]
    assert 0 < values(lines, "least")["7"] < values(lines, "sum")["7"] / 2
    assert "joules has no value per cgroup: it belongs to a part" in log


def test_the_collector_follows_jobs_beside_whole_cpus(top, tmp_path):  # noqa: F811
    config = configure(tmp_path, {"perf_event": {
        "jobs": ["all"], "cgroups": ["/late"],
        "events": [{"name": "calls", "event": CALLS, "cpus": str(CPU)}]}}, interval="30ms",
        duration="10ms")

    def of(kind):
        return [line for line in agent.lines("calls") if line.tags["type"] == kind]
    with running(config, prefix=as_top(top)) as agent:
        agent.says("cgroup /late is not on this machine now")
        agent.more("calls")
        before = agent.counters()
        with job(top, 8, uid=1) as process:
            os.sched_setaffinity(process.pid, {CPU})
            wait_for(lambda: any("user" in line.tags for line in of("slurm_job")), "the job")
            process.call(900)
        wait_for(lambda: sum(line.value for line in of("slurm_job")) == 900, "the job's counts")
        wait_for(lambda: agent.counters() == before, "the job's counters to be closed")
        (top / "late").mkdir()
        [late, *_] = wait_for(lambda: of("cgroup"), "the cgroup")
    assert (late.tags["type-id"], late.value) == ("/late", 0) and of("hwthread")
    assert of("slurm_job")[-1].tags.items() >= {"type-id": "8", "user": DAEMON}.items()


def test_wrong_keys_of_the_collector_are_refused(tmp_path):
    events = {"events": [{"name": "cs", "event": "cs"}]}
    for keys, words in [({"whole_cpus": False}, "needs the key cgroups or jobs"),
                        ({"jobs": ["every"]}, "neither all nor a job's number")]:
        assert words in check(tmp_path, 1, {"perf_event": events | keys})
