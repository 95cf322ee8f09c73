"""`why` beside a program that is at work: it takes no time from it, and its sums and advice fit."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from harness import (CPU, DISTURB, FAVOURED, OTHER, causes, check_page, disturbing, load_result,
                     measuring, needs_root, needs_two_cpus, run, started, stat_fields, stop,
                     wait_for, watch, watching, why)

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu")]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def thread_findings(result, text):
    return [found for found in result["findings"]
            if found["id"] == "thread-on-core" and text in found["evidence"]]


def wait_for_ticks(pid, ticks, fields=(11, 12)):
    """Until the process has used that many more hundredths of a second."""
    def used():
        return sum(int(stat_fields(pid)[field]) for field in fields)
    goal = used() + ticks
    wait_for(lambda: used() >= goal, "the load to run")


@pytest.mark.parametrize("priority, period_us, work_us, reason", [
    (80, 1000, 20, "is real-time"), (0, 1000, 20, "woke"), (0, 50_000, 20_000, "used")])
def test_a_pinned_control_loop_is_watched_and_named(tmp_path, priority, period_us, work_us, reason):
    with disturbing("ticker", priority, period_us, work_us, name="loop",
                    prefix=FAVOURED) as loop:
        done = run("why", "-c", CPU, "-d", "300ms", "--json", tmp_path / "r.json")
    result = load_result(tmp_path / "r.json")
    decision = f'thread "loop", {loop.pid}, is pinned there and {reason}'
    assert result["engine"] == "passive" and decision in result["cpus"][0]["occupied"]
    assert decision in check_page(done.stdout)
    assert [thread["tid"] for thread in result["threads"]] == [loop.pid]
    assert not causes(result["cpus"][0], self=True) and not thread_findings(result, '"loop"')


def test_a_pinned_pool_occupies_its_cpu_though_each_thread_does_little():
    with disturbing("pool", 40, name="pool", prefix=FAVOURED):
        [cpu] = watch("-c", CPU, "-d", "100ms")["cpus"]
    assert cpu["engine"] == "passive" and "its process woke" in cpu["occupied"]


def test_a_probe_names_the_pinned_thread_that_it_kept_waiting_and_no_other(tmp_path):
    with measuring(tmp_path / "r.json") as process, disturbing("spin", name="work") as work, \
            disturbing("switches", name="outranks"):
        wait_for_ticks(work.pid, 20)
        report = check_page(stop(process))
        delay_ns = int(open(f"/proc/{work.pid}/schedstat").read().split()[1])
    waiters = {one["name"]: one for one in load_result(tmp_path / "r.json")["kept_waiting"]}
    assert "outranks" not in waiters and not any(name.startswith("quietcore") for name in waiters)
    assert (waiters["work"]["tid"], waiters["work"]["pinned"]) == (work.pid, True)
    assert 50e6 < waiters["work"]["total_ns"] <= delay_ns
    assert f'kept pinned thread "work" (tid {work.pid}) waiting on CPU {CPU}' in report


def test_a_real_time_thread_that_was_there_first_is_not_sent_away():
    with disturbing("ticker", 80, 1000, 200, name="loop") as loop:
        [found] = thread_findings(why("-d", "300ms"), '"loop"')
    assert "command" not in found and f"why -p {loop.pid}" in found["remedy"]


def test_another_users_thread_is_said_to_be_theirs():
    with started(*NOBODY, "taskset", "-c", CPU, "sha1sum", "/dev/zero") as theirs, \
            disturbing("spin", name="mine"):
        wait_for_ticks(theirs.pid, 1)
        result = why("-d", "500ms")
    assert "another user, nobody" in thread_findings(result, '"sha1sum"')[0]["evidence"]
    assert "another user" not in thread_findings(result, '"mine"')[0]["evidence"]


@contextlib.contextmanager
def session(*command):
    with started(*command, start_new_session=True) as leader:
        try:
            yield leader
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


SCRIPT = "while :; do date; ls / | grep bin; x=$(cat /proc/uptime | cut -c1); sleep 0.01; done"


@pytest.mark.parametrize("is_probed", [False, True])
def test_a_shell_loop_is_one_finding_and_its_command_ends_it(tmp_path, is_probed):
    with contextlib.ExitStack() as stack:
        if is_probed:
            process = stack.enter_context(measuring(tmp_path / "r.json"))
        else:
            work = stack.enter_context(disturbing("spin", name="work"))
            process = stack.enter_context(watching("-p", work.pid, "-c", CPU, "--json",
                                                   tmp_path / "r.json"))
        loop = stack.enter_context(session("taskset", "-c", CPU, "bash", "-c",
                                           f"exec >/dev/null; {SCRIPT}"))
        wait_for_ticks(loop.pid, 30, fields=(13, 14))
        report = stop(process)
        result = load_result(tmp_path / "r.json")
        [found] = thread_findings(result, f"(pid {loop.pid})")
        subprocess.run(found["command"], check=True, stdout=subprocess.DEVNULL)
        assert os.sched_getaffinity(loop.pid) and CPU not in os.sched_getaffinity(loop.pid)
    family = [cause for cause in result["cpus"][0]["causes"]
              if cause.get("parent", cause).get("tid") == loop.pid]
    children = sum(cause.get("threads", 1) for cause in family if "parent" in cause)
    assert {cause["name"] for cause in family} >= {"bash", "date", "grep", "cut", "sleep"}
    assert found["total_ns"] == sum(cause["total_ns"] for cause in family)
    assert f"and its {children} children" in found["evidence"]
    assert "while :; do date" in found["evidence"]
    for name in "date", "ls", "grep", "cat", "cut", "sleep":
        assert not thread_findings(result, f'Thread "{name}"')
    assert run("report", tmp_path / "r.json").stdout == report


# The sanitizers would take most of a minute over these threads' stalls.
@pytest.mark.timing
def test_a_pool_of_5000_threads_is_one_cause_of_the_workloads_own(tmp_path):
    with disturbing("pool", 5000, name="pool") as pool, \
            watching("-p", pool.pid, "-c", CPU, "-H", OTHER, "--json", tmp_path / "r.json",
                     prefix=FAVOURED) as process:
        wait_for_ticks(pool.pid, 40)
        report = check_page(stop(process))
    result = load_result(tmp_path / "r.json")
    [cause] = causes(result["cpus"][0], name="pool")
    assert (cause["own"], cause["pid"]) == (True, pool.pid)
    assert cause["threads"] == 5000 or result["cpus"][0]["lost_events"]
    [found] = [found for found in result["findings"] if found["id"] == "own-threads"]
    assert found["total_ns"] == sum(one["total_ns"] for one in causes(result["cpus"][0], own=True))
    assert f"a pool of {cause['threads']} threads" in report and "thread pool (workload)" in report


def test_another_programs_pool_is_one_finding_and_its_command_moves_it_all(tmp_path):
    with measuring(tmp_path / "r.json") as process, disturbing("pool", 300, name="pool") as pool:
        wait_for_ticks(pool.pid, 10)
        stop(process)
        [found] = thread_findings(load_result(tmp_path / "r.json"), '"pool"')
        subprocess.run(found["command"], check=True, stdout=subprocess.DEVNULL)
        assert not any(CPU in os.sched_getaffinity(int(tid))
                       for tid in os.listdir(f"/proc/{pool.pid}/task"))
    assert f"300 threads of process {pool.pid}" in found["evidence"]


def test_a_thread_outside_the_cpus_has_no_figures_and_is_not_judged(tmp_path):
    pair = f"{DISTURB} spin {CPU} inside & exec {DISTURB} naps {OTHER} outside"
    with session("sh", "-c", pair) as family:
        assert all(family.stdout.readline() for _ in range(2))
        done = run("why", "-p", family.pid, "-c", CPU, "-d", "200ms", "--max-gap", "1m", "--json",
                   tmp_path / "r.json")
    report = check_page(done.stdout)
    threads = {thread["name"]: thread for thread in load_result(tmp_path / "r.json")["threads"]}
    assert threads["outside"]["unwatched"] and "unwatched" not in threads["inside"]
    assert "outside - - - - -" in report
    assert report.startswith("PASS: no gap was longer than 60 s. Not judged: a thread's sleeps, "
                             "page faults and system calls; firmware and a hypervisor; the "
                             "threads outside -c.")


def test_a_spikes_file_moves_no_noise_onto_another_cpu_of_the_workload(tmp_path):
    pair = f"{DISTURB} spin {CPU} one & exec {DISTURB} spin {OTHER} two"
    with session("sh", "-c", pair) as family:
        assert all(family.stdout.readline() for _ in range(2))
        with watching("-p", family.pid, "--record-above", "20ms", "--out", tmp_path) as process, \
                disturbing("bursts", 2, 40000, 40000):
            stop(process)
    found = [found for path in tmp_path.glob("gap-*")
             for found in thread_findings(load_result(path), '"planted"')]
    assert found
    for one in found:
        targets = one.get("command", [""] * 3)[2]
        assert not re.match(rf"{OTHER}\b", targets) and (targets or "no other CPU" in one["remedy"])


def test_a_threads_number_is_not_widened_to_its_process_in_silence():
    with disturbing("pool", 2) as pool:
        [tid] = set(os.listdir(f"/proc/{pool.pid}/task")) - {str(pool.pid)}
        said = run("why", "-p", tid, "-d", "10ms").stderr
        assert f"{tid} is a thread of process {pool.pid}" in said
        assert watch("-p", tid, "-d", "10ms")["pid"] == pool.pid
