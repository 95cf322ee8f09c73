"""Watching all threads of a cgroup or of a Slurm job, and the owners that watching finds."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest

from agents import configure, running
from busy import ahead_of_other_work, let_run, separate_bursts  # noqa: F401
from harness import (CPU, DISTURB, QUIETCORE, causes, check_page, disturbing, each_source,
                     is_tracing, load_result, needs_root, needs_two_cpus, refusal, run, started,
                     stop, wait_for, watch, watching)

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu", "ahead_of_other_work")]
TOP = Path("/sys/fs/cgroup")
# A new cgroup in these hierarchies limits nothing.
MARKS = {"v2": ["cgroup.controllers", "unified/cgroup.controllers"],
         "v1": ["freezer/tasks", "pids/tasks"]}


def remove(folder):
    for child in filter(Path.is_dir, folder.iterdir()):
        remove(child)

    def is_removed():
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()
    wait_for(is_removed, f"{folder} to be empty")


@contextlib.contextmanager
def cgroup(version):
    marks = [TOP / mark for mark in MARKS[version] if os.access(TOP / mark, os.R_OK)]
    if not marks or not os.access(marks[0].parent, os.W_OK):
        pytest.skip(f"no writable hierarchy of cgroup {version}")
    folder = marks[0].parent / f"watched{os.getpid()}.slice"
    folder.mkdir()
    try:
        yield folder
    finally:
        remove(folder)


@pytest.fixture(params=MARKS)
def group(request):
    with cgroup(request.param) as folder:
        yield folder


@pytest.fixture
def v2():
    with cgroup("v2") as folder:
        yield folder


def move(pid, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def shell_in(folder):
    """It sleeps, but for the lines that it is given."""
    with started("taskset", "-c", CPU, "sh") as shell:
        def obey(line):
            print(f"{line}; echo done", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "done\n"
        shell.obey = obey
        obey(":")
        move(shell.pid, folder)
        yield shell


def in_cgroup(folder):
    return ["sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "sh"]


def as_whole_hierarchy(folder):
    """As in a container, which sees only its own cgroup."""
    return [*in_cgroup(folder), "unshare", "--mount", "--cgroup", "sh", "-c",
            f'mount --bind {folder} {TOP} && exec "$@"', "sh"]


def threads(result):
    return {thread["name"]: thread for thread in result["threads"]}


def test_threads_that_join_fork_and_leave_are_watched_while_they_belong(group, tmp_path):
    with shell_in(group) as shell, disturbing("spin", name="joiner") as joiner, \
            watching("--cgroup", f"/{group.name}", "--json", tmp_path / "r.json") as process:
        separate_bursts(joiner.pid, 1, 20000, name="before")
        let_run(joiner.pid, 20)
        move(joiner.pid, group / "made/later")
        separate_bursts(joiner.pid, 1, 20000, name="during")
        shell.obey("/bin/true")
        move(joiner.pid, group.parent)
        let_run(joiner.pid, 20)
        separate_bursts(joiner.pid, 1, 20000, name="after")
        report = check_page(stop(process))
    result = load_result(tmp_path / "r.json")
    [cpu], watched = result["cpus"], threads(result)
    assert result["cgroup"] == f"/{group.name}" and "pid" not in result and group.name in report
    assert ("On cgroup v1" in report) == (group / "tasks").exists()
    assert set(watched) == {"sh", "joiner", "true"}
    assert watched["true"]["ended"] and "ended" not in watched["joiner"]
    assert causes(cpu, name="during")[0]["max_ns"] > 5e6
    assert not causes(cpu, name="before") and not causes(cpu, name="after")


def test_a_thread_that_joins_and_is_held_up_at_once_fails_the_run_and_is_recorded(group, tmp_path):
    with shell_in(group), disturbing("naps", name="joiner") as joiner, \
            watching("--cgroup", group, "--max-gap", "10ms", "--record-above", "10ms", "--out",
                     tmp_path, "--json", tmp_path / "r.json") as process:
        move(joiner.pid, group)
        with disturbing("bursts", 1, 20000, 20000):
            wait_for(lambda: list(tmp_path.glob("gap-*.json")), "the file")
        stop(process, status=2)
    result = load_result(tmp_path / "r.json")
    assert threads(result)["joiner"]["max_ns"] > 10e6
    assert causes(result["cpus"][0], name="planted")
    assert {load_result(path)["cgroup"] for path in tmp_path.glob("gap-*")} == {f"/{group.name}"}


@each_source
def test_a_process_that_comes_and_goes_between_two_listings_is_watched(v2, tmp_path, source):
    """It sleeps once, as a thread that runs from start to end without an event is not seen."""
    (v2 / "inner").mkdir()
    with shell_in(v2), watching("--cgroup", v2, "--source", source, "--json",
                                tmp_path / "r.json") as process:
        for _ in range(5):
            run("-c", CPU, *in_cgroup(v2 / "inner"), "sleep", "0.001", program="taskset")
        stop(process)
    assert [one["cgroup"] for one in load_result(tmp_path / "r.json")["threads"]
            if one["name"] == "sleep"] == [f"/{v2.name}/inner"] * 5


def test_sleeping_threads_do_not_pass(v2):
    with shell_in(v2):
        result = watch("--cgroup", v2, "-d", "100ms", "--max-gap", "1s", status=1)
    assert "ever ran" in result["verdict_reason"]


def test_a_working_cgroup_passes_and_quietcore_in_it_is_no_workload(v2, tmp_path):
    with disturbing("spin", name="work") as work:
        move(work.pid, v2)
        result = watch("--cgroup", v2, "-d", "100ms", "--max-gap", "10s", prefix=in_cgroup(v2))
    assert result["verdict"] == "pass" and list(threads(result)) == ["work"]
    (tmp_path / "r.json").write_text(json.dumps(result))
    assert "for only a moment" in " ".join(run("report", tmp_path / "r.json").stdout.split())


def test_inside_a_pid_namespace_its_own_threads_are_watched_and_no_others_accepted(v2):
    inside = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    script = (f'read -r < <({DISTURB} spin {CPU} work); pgrep -x work >{v2}/cgroup.procs; '
              'exec "$@"')
    result = watch("--cgroup", v2, "-d", "200ms", prefix=[*inside, "bash", "-c", script, "bash"])
    assert threads(result)["work"]["run_ns"] > 0
    with shell_in(v2):
        assert "outside this PID namespace" in refusal("why", "--cgroup", v2, prefix=inside)


def test_the_top_of_a_cgroup_namespace_is_not_taken_for_that_of_the_machine(v2):
    with disturbing("spin", name="work") as work, disturbing("naps", name="stranger"):
        move(work.pid, v2)
        result = watch("--cgroup", "/", "-d", "200ms", prefix=as_whole_hierarchy(v2))
    assert result["cgroup"] == "/" and list(threads(result)) == ["work"]


def test_an_empty_cgroup_is_refused(group):
    (group / "inner").mkdir()
    assert f"{group} has no threads" in refusal("why", "--cgroup", f"{group.name}//")
    assert "no cgroup" in refusal("why", "--cgroup", f"{group}/inner/..")


def test_a_job_is_watched_with_its_owner_until_it_ends(v2, tmp_path):
    step = "/system.slice/slurmstepd.scope/job_211/step_0/user/task_0"
    prefix = as_whole_hierarchy(v2)
    with disturbing("spin", name="rank") as rank:
        move(rank.pid, v2 / step[1:])
        assert "job 21 has no cgroup" in refusal("why", "--job", 21, prefix=prefix)
        with started(*prefix, QUIETCORE, "why", "--job", 211, "-d", "2m", "--max-gap", "1h",
                     "--json", tmp_path / "r.json") as process:
            wait_for(lambda: process.poll() is not None or is_tracing(process.pid), "tracing")
            let_run(rank.pid)
            rank.kill()
            report = process.communicate(timeout=60)[0]
    result = load_result(tmp_path / "r.json")
    assert process.returncode == 1 and "before the time was up" in result["verdict_reason"]
    assert result["workload_ended"] and "job 211" in check_page(report)
    assert result["owner"].items() >= {"kind": "job", "name": "211"}.items()
    assert threads(result)["rank"]["cgroup"].endswith(step)
    assert threads(result)["rank"]["owner"] == result["owner"]


def test_the_threads_of_a_process_have_their_cgroup_and_owner(v2):
    with disturbing("spin", name="work") as work:
        move(work.pid, v2 / "db.service")
        [thread] = watch("-p", work.pid, "-d", "100ms")["threads"]
    assert thread["cgroup"] == f"/{v2.name}/db.service"
    assert thread["owner"] == {"kind": "unit", "name": "db.service"}


def test_the_agent_names_the_owner_of_a_spike(v2, tmp_path):
    (v2 / "db.service").mkdir()
    config = configure(tmp_path, {"noise": {"cpus": CPU, "spike_above": "10ms"}})
    with disturbing("spin", name="work") as work, running(config) as agent:
        agent.more("noise_runtime")

        def has_spike():
            """Beside other work, the spinner may not be the busiest thread at first."""
            separate_bursts(work.pid, 1, 20000, prefix=in_cgroup(v2 / "db.service"))
            return any(line.value.endswith(") in unit db.service")
                       for line in agent.lines("noise_spike"))
        wait_for(has_spike, "the spike")


def test_the_quota_of_a_cgroup_that_holds_one_thread_of_a_process_is_found():
    folder = TOP / f"cpu/watched{os.getpid()}"
    if not os.access(folder.parent / "cpu.cfs_quota_us", os.W_OK):
        pytest.skip("no writable cpu hierarchy of cgroup v1")
    script = ("import os, threading\n"
              "def spin():\n"
              f"    os.sched_setaffinity(0, [{CPU}])\n"
              "    print(threading.get_native_id(), flush=True)\n"
              "    while True: pass\n"
              "threading.Thread(target=spin).start()")
    folder.mkdir()
    try:
        (folder / "cpu.cfs_period_us").write_text("20000")
        (folder / "cpu.cfs_quota_us").write_text("1000")
        with started(sys.executable, "-c", script) as process:
            (folder / "tasks").write_text(process.stdout.readline())
            assert watch("--cgroup", folder, "-d", "200ms")["throttled_ns"] > 0
    finally:
        remove(folder)
