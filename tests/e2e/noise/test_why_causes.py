"""Known loads on this machine's own kernel: the right cause leads, with the right time."""

import os
import signal
import subprocess

import pytest

from harness import (CPU, FAVOURED, OTHER, causes, check_page, controlled_causes,
                     controlled_findings, descendants, details, disturbing, each_source, finding,
                     load_result, measuring, needs_root, needs_two_cpus, run, started, stat_fields,
                     stop, user_ticks, wait_for, why)

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("off_the_measured_cpu")]


@pytest.mark.timing
def test_fifo_bursts_are_named_counted_and_timed(tmp_path):
    with measuring(tmp_path / "r.json", prefix=FAVOURED) as process, \
            disturbing("bursts", 40, 1000, 8000) as load:
        report = check_page(stop(process))
        result = load_result(tmp_path / "r.json")
        top = controlled_causes(result["cpus"][0], "planted")[0]
        assert (top["name"], top["pid"], top["tid"]) == ("planted", load.pid, load.pid)
        assert abs(top["count"] - 40) <= 5
        assert abs(top["total_ns"] - int(load.said)) <= 0.05 * int(load.said) + 40 * 30_000
        assert f"thread planted (pid {load.pid})" in report

        remedy = controlled_findings(result, "planted")[0]["command"]
        assert os.sched_getaffinity(load.pid) == {CPU}
        subprocess.run(remedy, check=True)
        assert CPU not in os.sched_getaffinity(load.pid)


@pytest.mark.timing
def test_timer_interrupts_lead():
    with disturbing("timers"):
        result = why("-d", "1", prefix=FAVOURED)
    top = controlled_causes(result["cpus"][0])[0]
    assert top["kind"] == "irq" and top["name"] in ("local_timer", "arch_timer")
    assert details(top, "function")[0] == "perf_swevent_hrtimer"
    assert top["count"] > 5000
    assert "perf_swevent_hrtimer" in finding(result, "timer")["evidence"]


@pytest.mark.timing
def test_tlb_shootdowns_lead():
    with disturbing("tlb", prefix=FAVOURED):
        result = why("-d", "1", prefix=FAVOURED)
    top = controlled_causes(result["cpus"][0])[0]
    assert top["kind"] == "ipi" and top["name"].startswith("call_function")
    if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 5):
        assert "TLB shootdown" in top["detail"]
        assert details(top, "sent_by")[0] == "planted"
        assert "sent by planted" in finding(result, "tlb-shootdown")["evidence"]


@pytest.mark.timing
def test_loopback_softirqs_lead():
    with disturbing("packets", prefix=FAVOURED):
        result = why("-d", "1", prefix=FAVOURED)
    top = controlled_causes(result["cpus"][0])[0]
    assert (top["kind"], top["name"]) == ("softirq", "NET_RX")
    assert "NET_RX" in finding(result, "softirq")["evidence"]


@pytest.mark.timing
@each_source
def test_we_cause_no_gap_from_another_cpu(tmp_path, source):
    """As the reader falls asleep, the balancer may pull a thread off the CPU, with one IPI."""
    pulled = f'orig_cpu == {CPU} && COMM == "quietcore" && !(comm ~ "quietcore*")'
    cpu = why("-d", "2", "-H", OTHER, "--source", source, prefix=[
        "unshare", "-m", "perf", "stat", "-x,", "-o", tmp_path / "pulls", "-C", OTHER,
        "-e", "sched:sched_migrate_task", "--filter", pulled, "--"])["cpus"][0]
    pulls = int((tmp_path / "pulls").read_text().splitlines()[-1].split(",")[0])
    assert not causes(cpu, self=True)
    for cause in cpu["causes"]:
        ours = sum(detail["count"] for detail in cause.get("details", [])
                   if detail["relation"] in ("sent_by", "woken_by")
                   and detail["name"].startswith("quietcore"))
        assert ours <= (pulls if cause["name"] == "reschedule" else 0), str(cause)


@pytest.mark.timing
def test_the_cpu_that_we_started_on_gets_none_of_our_tlb_shootdowns(tmp_path):
    """A write of 4 to clear_refs flushes that process's TLB on every CPU that is listed for it.

    A CPU that is left on the list shows in three runs of four; one that the host has just
    preempted, as docs/why.md says, in one of ten.
    """
    flush = "printf planted >/proc/self/comm && echo 4 >/proc/$0/clear_refs && echo done && read _"

    def is_spared():
        with measuring(tmp_path / "r.json", "-H", OTHER, prefix=["taskset", "-c", CPU]) as reader, \
                started("sh", "-c", flush, reader.pid) as flusher:
            assert flusher.stdout.readline() == "done\n"
            stop(reader)
        return all("planted" not in details(cause, "sent_by")
                   for cause in load_result(tmp_path / "r.json")["cpus"][0]["causes"])
    wait_for(lambda: all(is_spared() for _ in range(8)), "eight runs in a row without one")


def count_system_calls(pid, tmp_path):
    """Counts a process's system calls while it runs for a tenth of a second, or sleeps twice."""
    def has_run():
        return user_ticks(pid) > ticks + 10 or sleeps_of(pid) > sleeps + 1

    with started("unshare", "-m", "perf", "stat", "-x,", "-o", tmp_path / "calls", "-p", pid,
                 "-e", "raw_syscalls:sys_enter", "--", "sh", "-c", "echo counting; read _") as perf:
        assert perf.stdout.readline() == "counting\n"
        ticks, sleeps = user_ticks(pid), sleeps_of(pid)
        wait_for(has_run, "the process to run")
        perf.communicate("\n", timeout=60)
    return int((tmp_path / "calls").read_text().splitlines()[-1].split(",")[0])


def sleeps_of(pid):
    with open(f"/proc/{pid}/status") as status:
        return int(next(line for line in status if line.startswith("voluntary_ctxt")).split()[1])


@pytest.mark.timing
def test_the_loop_takes_no_page_fault_and_never_enters_the_kernel(tmp_path):
    def faults_and_sleeps(pid):
        return stat_fields(pid)[7], stat_fields(pid)[9], sleeps_of(pid)

    with disturbing("timers"), measuring(tmp_path / "r.json") as process:
        before = faults_and_sleeps(process.probe)
        # Long enough for the gaps to go round the whole ring.
        wait_for(lambda: user_ticks(process.probe) > 120, "a second of measuring")
        assert count_system_calls(process.probe, tmp_path) == 0
        assert count_system_calls(process.pid, tmp_path) > 0, "the count misses the reader's calls"
        assert faults_and_sleeps(process.probe) == before
        assert descendants(process.pid) == [process.probe]


def test_our_reader_on_the_measured_cpu_is_marked_as_ours():
    result = why("-d", "500ms", "-H", CPU, prefix=FAVOURED)
    assert causes(result["cpus"][0], kind="thread", name="quietcore", self=True)
    assert finding(result, "own-footprint")


@each_source
def test_lost_events_are_counted_and_their_time_is_unknown(tmp_path, source):
    with measuring(tmp_path / "r.json", "--source", source, prefix=FAVOURED) as process, \
            disturbing("switches") as load:
        process.send_signal(signal.SIGSTOP)
        target = sleeps_of(load.pid) + 28000  # more events than their ring holds
        wait_for(lambda: sleeps_of(load.pid) > target, "the ring to fill")
        process.send_signal(signal.SIGCONT)
        load.kill()
        stop(process)
    cpu = load_result(tmp_path / "r.json")["cpus"][0]
    assert cpu["lost_events"] > 1000
    assert causes(cpu, kind="unknown")[0]["count"] > 100
    assert sum(cause["count"] for cause in causes(cpu, kind="unexplained")) < cpu["count"] / 2


@pytest.mark.parametrize("name, shown", [(b"\x1b[2J\xff'\n$(id)", "\\x1b[2J\\xff'\\x0a$(id)"),
                                         ("kworker/0:1", "kworker/0:1")])
def test_a_threads_name_stays_text(tmp_path, name, shown):
    with measuring(tmp_path / "r.json", prefix=FAVOURED) as process, \
            disturbing("bursts", 8, 8000, 8000, name=name) as load:
        report = stop(process)
    assert f"thread {shown} (pid {load.pid})" in check_page(report)
    assert run("report", tmp_path / "r.json").stdout == report
    commands = [found.get("command") for found in load_result(tmp_path / "r.json")["findings"]]
    assert ["taskset", "-pc", str(load.pid)] in [c[:2] + c[3:] for c in commands if c]
