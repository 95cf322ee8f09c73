"""Watching real workloads on this machine's kernel."""

import collections
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (CPU, DISTURB, FAVOURED, OTHER, QUIETCORE, causes, check_page,
                     controlled_causes, controlled_findings, disturbing, each_source, finding,
                     load_result, needs_root, needs_two_cpus, refusal, run, started, stat_fields,
                     stop, user_ticks, wait_for, watch, watching)

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]


@pytest.fixture
def work():
    with disturbing("spin", name="work", prefix=FAVOURED) as process:
        yield process


@pytest.mark.timing
@pytest.mark.parametrize("by_pid", [True, False])
def test_a_fifo_disturber_is_named_timed_and_gone_after_its_remedy(work, tmp_path, by_pid):
    whom = ["-p", work.pid] if by_pid else ["--passive", "-c", CPU]
    with watching(*whom, "--json", tmp_path / "r.json") as process, \
            disturbing("bursts", 40, 1000, 8000) as load:
        report = check_page(stop(process))
        result = load_result(tmp_path / "r.json")
        [cpu], [thread] = result["cpus"], result["threads"]
        top = controlled_causes(cpu, "planted")[0]
        assert (cpu["cpu"], top["name"], top["pid"]) == (CPU, "planted", load.pid)
        assert abs(top["total_ns"] - int(load.said)) <= 0.05 * int(load.said) + 40 * 30_000
        assert thread["tid"] == work.pid and thread["max_ns"] == cpu["max_ns"] > 8e6
        assert thread["noise_ns"] == pytest.approx(cpu["noise_ns"], rel=0.01)
        assert "cannot see firmware" in report and f"{work.pid} work" in report
        assert controlled_findings(result, "planted")[0]["command"] == [
            "taskset", "-pc", str(OTHER), str(load.pid)]
        assert result["audit"][0]["id"] == "stray-threads"
        assert result["audit"][0]["total_ns"] >= top["total_ns"]


def test_a_process_that_only_sleeps_has_no_gap_and_does_not_pass():
    with started("taskset", "-c", CPU, "sleep", 100) as sleeper, disturbing("switches"):
        wait_for(lambda: b"sleep" in open(f"/proc/{sleeper.pid}/comm", "rb").read(), "sleep")
        result = watch("-p", sleeper.pid, "-d", "300ms", "--max-gap", 10, status=1)
    [cpu] = result["cpus"]
    assert (cpu["cpu"], cpu["count"], cpu["busy_ns"], result["findings"]) == (CPU, 0, 0, [])
    assert result["verdict_reason"] == "the process never ran"


@pytest.mark.timing
def test_wake_ups_are_counted_and_a_held_one_is_a_gap(tmp_path):
    with disturbing("naps", name="work", prefix=FAVOURED) as naps, \
            watching("-p", naps.pid, "--json", tmp_path / "r.json") as process, \
            disturbing("bursts", 5, 20000, 20000):
        stop(process)
    result = load_result(tmp_path / "r.json")
    [thread] = result["threads"]
    assert 0.2 < thread["wakeups"] / (result["duration_ns"] / 1e6) < 1
    assert thread["wakeup_max_ns"] > 18e6 and thread["run_ns"] < result["duration_ns"] / 5
    assert causes(result["cpus"][0], name="planted")[0]["total_ns"] > 5 * 18e6


PROCESS_TREE = """
import os, subprocess, sys, threading, time
def burn():
    end = time.thread_time() + 0.05
    while time.thread_time() < end: pass
def roam():
    open(f"/proc/self/task/{threading.get_native_id()}/comm", "w").write("roamer")
    for cpu in sys.argv[1:] * 2:
        os.sched_setaffinity(0, {int(cpu)})
        burn()
thread = threading.Thread(target=roam)
thread.start()
thread.join()
subprocess.run(["sh", "-c", "dd if=/dev/zero of=/dev/null bs=8M count=1 2>/dev/null; true"])
print("out")
"""


@each_source
def test_a_command_is_followed_through_threads_children_and_migrations(tmp_path, source):
    done = run("why", "--source", source, "--json", tmp_path / "r.json", "--",
               sys.executable, "-c", PROCESS_TREE, CPU, OTHER)
    result = load_result(tmp_path / "r.json")
    threads = {thread["name"]: thread for thread in result["threads"]}
    assert done.stdout.startswith("out\n") and len(threads) == 4
    assert all(thread["ended"] for thread in threads.values())
    assert threads["roamer"]["migrations"] >= 3 and threads["roamer"]["run_ns"] > 0.19e9
    assert threads["dd"]["minor_faults"] >= 4 and threads["dd"]["pid"] != result["pid"]
    assert [cpu["cpu"] for cpu in result["cpus"] if cpu["busy_ns"] > 0.09e9] == [OTHER, CPU]


def test_the_commands_failure_comes_first():
    limit = ["why", "-c", CPU, "--max-gap", 1, "--"]
    busy = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; grep Cpus.*list /proc/$$/status"
    assert f"\t{CPU}\nFAIL" in run(*limit, "sh", "-c", busy, status=2).stdout
    assert "FAIL" in run(*limit, "sh", "-c", busy + "; exit 7", status=7).stdout
    assert "cannot run no-such: No such" in run("why", "--", "no-such", status=127).stderr


def test_a_command_outlasts_the_duration_and_gets_our_signal():
    with started(QUIETCORE, "why", "-d", "50ms", "--", "sleep", 100) as process:
        assert process.stdout.readline() and process.poll() is None
        stop(process, status=128 + signal.SIGTERM)


@pytest.mark.lengthy
@each_source
def test_a_run_that_lost_events_does_not_pass(work, tmp_path, source):
    with watching("-p", work.pid, "--max-gap", "1m", "-d", 2, "--source", source, "--json",
                  tmp_path / "r.json") as process:
        process.send_signal(signal.SIGSTOP)
        with disturbing("switches") as load:
            runs = Path(f"/proc/{load.pid}/schedstat")
            wait_for(lambda: int(runs.read_text().split()[2]) > 28000, "the ring to fill")
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 1
    result = load_result(tmp_path / "r.json")
    assert result["cpus"][0]["lost_events"] > 1000 and "lost" in result["verdict_reason"]


def test_the_run_ends_with_the_process_and_does_not_pass(work):
    with watching("-p", work.pid, "--max-gap", "10s") as process:
        work.kill()
        report = check_page(process.communicate(timeout=60)[0])
    assert "ended before the time was up" in report and process.returncode == 1


def test_a_process_that_leaves_the_watched_cpus_does_not_pass():
    # It is not favoured, as it will join our reader.
    with disturbing("spin") as work, \
            watching("-p", work.pid, "-c", CPU, "--max-gap", "10s") as process:
        os.sched_setaffinity(work.pid, {OTHER})
        assert "left for a CPU outside -c" in check_page(stop(process, status=1))


def test_faults_of_more_threads_than_are_listed_all_count(tmp_path):
    run("why", "--json", tmp_path / "r.json", "--", "sh", "-c",
        "for i in $(seq 400); do /bin/true; done")
    result = load_result(tmp_path / "r.json")
    assert len(result["threads"]) + result["threads_left_out"] == 402
    assert result["faults"] > 1.2 * sum(thread["minor_faults"] for thread in result["threads"])


def test_a_wait_through_several_gaps_fails_and_is_recorded(tmp_path):
    crowd = f"for i in $(seq 12); do timeout 0.5 {DISTURB} spin {CPU} one & done >/dev/null; wait"
    run("why", "-c", CPU, "--max-gap", "20ms", "--record-above", "20ms", "--out", tmp_path, "--",
        "sh", "-c", crowd, status=2)
    assert any(event["event"] == "waited" for path in tmp_path.glob("gap-*")
               for event in load_result(path)["cpus"][0].get("events", []))


def test_threads_that_share_a_cpu_are_the_workloads_and_their_wait_counts_once():
    twins = f"{DISTURB} spin {CPU} one & {DISTURB} spin {CPU} two & {DISTURB} spin {CPU} three"
    with started(*FAVOURED, "sh", "-c", twins) as workload:
        try:
            assert all(workload.stdout.readline() for _ in range(3))
            result = watch("-p", workload.pid, "-d", "500ms")
        finally:
            os.killpg(workload.pid, signal.SIGKILL)
    [cpu] = result["cpus"]
    assert {cause["name"] for cause in causes(cpu, own=True)} == {"one", "two", "three"}
    assert sum(thread["noise_ns"] for thread in result["threads"]) > 1.9 * cpu["noise_ns"]
    assert result["findings"][0]["id"] == "own-threads"


@pytest.mark.timing
@pytest.mark.parametrize("load, first", [("timers", "timer"), ("tlb", "tlb-shootdown")])
def test_a_planted_load_gives_the_first_finding(work, load, first):
    if first == "tlb-shootdown" and tuple(map(int, os.uname().release.split(".")[:2])) < (6, 5):
        pytest.skip("this kernel does not name an IPI's function")
    # A shootdown's handler can take less than the usual threshold of a microsecond.
    with disturbing(load, prefix=FAVOURED):
        result = watch("-p", work.pid, "-d", 1, "-T", "100ns")
    assert controlled_findings(result)[0]["id"] == first


@pytest.mark.timing
def test_page_faults_are_counted_as_the_kernel_does_and_lead():
    with disturbing("faults", name="work", prefix=FAVOURED) as faults:
        def counted():
            return int(open(f"/proc/{faults.pid}/stat").read().split()[9]), user_ticks(faults.pid)
        result = watch("-p", faults.pid, "-d", 1)
        assert 10_000 < result["threads"][0]["minor_faults"] < min(counted()[0], 50_000)
    assert controlled_findings(result)[0]["id"] == "page-faults"
    assert finding(result, "page-faults")["total_ns"] == result["threads"][0]["fault_ns"]


def has_sibling(cpu):
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text().strip() != str(cpu)


def kernel_counts(pid):
    """The kernel's own figures for what has disturbed a process on CPU."""
    def schedstat():
        return [int(word) for word in Path(f"/proc/{pid}/schedstat").read_text().split()]

    # A wait is added only when it ends, so let the process run first.
    ran_ns = schedstat()[0]
    wait_for(lambda: schedstat()[0] > ran_ns, "the workload to run")
    header, *rows = map(str.split, Path("/proc/interrupts").read_text().splitlines())
    column = header.index(f"CPU{CPU}") + 1
    return collections.Counter(
        waited_ns=schedstat()[1], faults=sum(int(stat_fields(pid)[field]) for field in (7, 9)),
        interrupts=sum(int(row[column]) for row in rows if len(row) > len(header)))


def check_against_the_kernel(work):
    """Watches the workload once. Returns the share of the run that no counter can confirm."""
    before = kernel_counts(work.pid)
    result = watch("-p", work.pid, "-d", "300ms")
    counted = kernel_counts(work.pid) - before
    [cpu], [thread] = result["cpus"], result["threads"]

    def total(key, *kinds):
        return sum(cause[key] for cause in cpu["causes"] if cause["kind"] in kinds)

    def found_ns(*ids):
        return sum(found["total_ns"] for found in result["findings"] if found["id"] in ids)

    waits = ("thread", "throttle")
    assert found_ns("thread-on-core", "throttled") <= total("total_ns", *waits)
    assert total("total_ns", *waits) <= counted["waited_ns"] + 1e6
    assert found_ns("timer") <= total("total_ns", "irq", "softirq")
    assert found_ns("tlb-shootdown") <= min(total("total_ns", "ipi"), 1e6)
    assert total("count", "irq", "ipi") <= counted["interrupts"]
    assert thread["minor_faults"] + thread["major_faults"] <= counted["faults"]
    assert found_ns("page-faults") <= min(thread["fault_ns"], 1e6)
    assert not {"cache-hog", "own-threads"} & {found["id"] for found in result["findings"]}
    assert not found_ns("busy-sibling") or has_sibling(CPU)
    assert not causes(cpu, self=True)
    return (cpu["noise_ns"] - total("total_ns", *waits)) / result["duration_ns"]


@pytest.mark.timing
def test_a_clean_run_invents_nothing(work):
    """A busy machine has real noise, so the kernel's counters must bear out what is reported.

    No counter has the time in interrupts, and a hypervisor may stall one. But such a stall is
    rare, while invented time would be in every run.
    """
    subprocess.run(["chrt", "-fp", "10", str(work.pid)], check=True)
    assert any(check_against_the_kernel(work) < 0.03 for _ in range(5))


@each_source
def test_a_command_is_followed_inside_a_pid_namespace(tmp_path, source):
    run("why", "--source", source, "--json", tmp_path / "r.json", "--", "sh", "-c",
        "/bin/true; /bin/true", prefix=["unshare", "--pid", "--fork", "--mount-proc"])
    threads = load_result(tmp_path / "r.json")["threads"]
    assert sorted(thread["name"] for thread in threads) == ["sh", "true", "true"]
    assert all(thread["pid"] < 10 < thread["host_tid"] for thread in threads)


@pytest.mark.shared
def test_a_process_that_has_ended_and_is_not_yet_reaped_does_not_pass():
    with started("true") as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert "has already ended" in refusal("why", "-p", process.pid, "--max-gap", 10)


@pytest.mark.shared
@pytest.mark.parametrize("arguments, words", [
    (["-p", 4194305], "no process 4194305"), (["-p", "0"], "not the number of a process"),
    (["-p", 1, "--", "true"], "not both"),
    (["--passive", "-P", "f:1"], "-P cannot be used with --passive"),
    (["--json", "-", "--", "true"], "standard output is the command's"),
    (["--"], "must follow"), (["true"], "unexpected word"), (["--out", "x"], "go together"),
    (["--json", "-", "--html", "-"], "only one file"),
    (["--record-above", 5, "-T", 10, "--out", "x"], "below the threshold"),
    (["--record-above", 5, "--out", "/dev/null/x"], "cannot make the folder")])
def test_what_makes_no_sense_is_refused(arguments, words):
    assert words in refusal("why", *arguments)


@pytest.mark.shared
def test_without_tracing_a_command_is_not_run(tmp_path):
    assert "needs tracing" in refusal("why", "--", "touch", tmp_path / "ran",
                                      prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert not (tmp_path / "ran").exists()
