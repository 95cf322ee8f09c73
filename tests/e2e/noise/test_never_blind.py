"""No limit turns a run that must fail into one that passes."""

import json
import os
import re
import subprocess

import pytest

from harness import (CPU, CPUS, DISTURB, OTHER, QUIETCORE, RT_SIGTIMEDWAIT, check_result,
                     disturbing, each_source, needs_bpf, needs_root, needs_two_cpus, run, started,
                     wait_for, why, words)

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus,
              pytest.mark.usefixtures("off_the_measured_cpu")]
# A user of its own, as the kernel shares its grant of locked memory among all of a user's programs.
CAPABILITIES = "+sys_admin,+dac_override,+sys_ptrace"
LIMITED = ["setpriv", f"--reuid={2**20 + os.getpid()}", f"--inh-caps={CAPABILITIES}",
           f"--ambient-caps={CAPABILITIES}", "prlimit"]


@pytest.fixture
def victim():
    """A thread that is woken from another CPU, and then waits behind a busy one."""
    with disturbing("spin"), started("taskset", "-c", CPU, "chrt", "-i", 0, "cat",
                                     stdout=subprocess.DEVNULL) as reader, \
            started("sh", "-c", "while sleep 0.02; do echo; done", stdout=reader.stdin):
        wait_for(lambda: open(f"/proc/{reader.pid}/comm").read() == "cat\n", "cat")
        yield reader.pid


def judge(pid, limit, source):
    """The result, or the one line with which the run was refused."""
    done = subprocess.run(words(*LIMITED, limit, QUIETCORE, "why", "-p", pid, "-c", CPU, "-d",
                                "300ms", "--max-gap", 300, "--source", source, "--json", "-"),
                          capture_output=True, text=True, timeout=120)
    if done.stdout:
        assert done.returncode == 2, done.stdout
        return check_result(json.loads(done.stdout))
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@each_source
def test_too_few_descriptors_are_refused_with_the_number_that_is_enough(victim, source):
    needed = int(re.search(r"needs (\d+) open files, and the limit is 20; raise ulimit -n",
                           judge(victim, "--nofile=20", source))[1])
    assert f"needs {needed} open files" in judge(victim, f"--nofile={needed - 1}", source)
    for limit in needed, needed + 3 * len(CPUS):
        result = judge(victim, f"--nofile={limit}", source)
        assert result["threads"][0]["max_ns"] > 300e3 and "workload_ended" not in result
        assert "offline" not in result["cpus"][0].get("caveat", "")
        # Only the perf source can trace less to save descriptors.
        is_short = source == "perf" and limit == needed
        assert ("Open files ran short" in " ".join(result["notes"])) == is_short
        assert not is_short or "raise ulimit -n" in result["missing"]["stacks"]


def test_a_probe_without_descriptors_for_tracing_says_so_and_still_measures():
    result = why("-d", "100ms", prefix=[*LIMITED, "--nofile=20"])
    assert "raise ulimit -n" in result["not_traced"] and result["cpus"][0]["runtime_ns"]


def test_without_locked_memory_of_its_own_every_ring_is_smaller(victim):
    result = judge(victim, "--memlock=0", "perf")
    assert "Locked memory ran short" in " ".join(result["notes"])
    assert "ulimit -l" in result["missing"]["stacks"]
    done = run("why", "--passive", "-c", f"{OTHER},{CPU}", "-d", "100ms", "--source", "perf",
               "--json", "-", prefix=[*LIMITED, "--memlock=0"])
    assert all(cpu["runtime_ns"] for cpu in json.loads(done.stdout)["cpus"])


@needs_bpf
def test_the_bpf_source_needs_no_locked_memory(victim):
    result = judge(victim, "--memlock=0", "bpf")
    assert result["threads"][0]["max_ns"] > 300e3 and "ran short" not in " ".join(result["notes"])


@each_source
def test_a_first_wait_counts_inside_a_pid_namespace(tmp_path, source):
    """There, a thread's number on the host shows only once the thread has run.

    The thread sleeps again before it exits. The last event of a thread that its parent has already
    reaped has no number in the namespace, and the verdict would be inconclusive.
    """
    inside = f"""
        mkfifo {tmp_path}/pipe
        taskset -c {CPU} cat {tmp_path}/pipe >/dev/null & victim=$!
        exec 3> {tmp_path}/pipe
        until grep -q '(cat) S' /proc/$victim/stat; do sleep 0.01; done
        {QUIETCORE} why -p $victim -c {CPU} -d 1m --max-gap 100ms --source {source} --json - 3>&- &
        run=$!
        until grep -q '^{RT_SIGTIMEDWAIT} ' /proc/$run/syscall; do sleep 0.01; done
        {DISTURB} hog {CPU} hog > {tmp_path}/said 3>&- & hog=$!
        until [ -s {tmp_path}/said ]; do sleep 0.01; done
        echo >&3
        sleep 0.2
        kill $hog
        until grep -q '(cat) S' /proc/$victim/stat; do sleep 0.01; done
        exec 3>&-
        wait $run"""
    with started("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                 inside) as process:
        result = json.loads(process.communicate(timeout=60)[0])
    assert result["verdict"] == "fail", result["verdict_reason"]
    assert result["longest_wait_ns"] > 100e6
