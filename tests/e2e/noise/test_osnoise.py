"""osnoise with the probe, on this machine. A number in a name is a row of docs/osnoise.md."""

import fcntl
import json
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from busy import ahead_of_other_work, separate_bursts  # noqa: F401
from harness import (CPU, CPUS, FAVOURED, QUIETCORE, causes, check_page, check_result, descendants,
                     disturbing, is_gone, load_result, needs_root, needs_two_cpus, refusal, run,
                     started, stop, tracing_state, user_ticks, wait_for, wait_for_probe)
from layouts import read_hist, read_top

pytestmark = [needs_root, needs_two_cpus, pytest.mark.usefixtures("ahead_of_other_work")]
PROBE = ["--engine", "probe", "-c", CPU]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hist(*flags, **options):
    return run("osnoise", "hist", *PROBE, *flags, **options)


def top(*flags, **options):
    return read_top(run("osnoise", "top", "-q", *PROBE, *flags, **options).stdout)[0][CPU]


@pytest.mark.parametrize("arguments, cause", [
    ("hist -b -5", "-b/--bucket-size"), ("hist -b 1000000", "from 1 to 999999"),
    ("hist -E 9", "-E/--entries"), ("hist -E 10000000", "-E/--entries"),
    ("hist -d 0", "-d/--duration"), ("hist -d 5x", "-d/--duration"), ("hist -s 1.5", "-s/--stop"),
    ("hist -c all", "-c/--cpus"), ("hist -c 3-1", "-c/--cpus"), ("hist -c 9000", "-c: CPU 9000"),
    ("hist -p 10000001", "-p/--period"), ("hist -r 99", "-r/--runtime"),
    ("hist -p 1000 -r 2000", "-r/--runtime 2000 is longer than -p/--period 1000"),
    ("hist -T 4294968", "-T/--threshold"), ("hist -P f:0", "-P/--priority"),
    ("hist --no-index", "--with-zeros"), ("hist -q", "-q"), ("top -b 1", "-b"),
    ("hist stray", "'stray'"), ("hist -t a b", "'b'"), ("hist --trace=/no/such/t", "-t/--trace"),
    ("hist --filter x", "--filter"), ("hist -4 x", "--trigger"), ("hist -e ../x", "-e/--event"),
    ("hist -e sched --trigger x", "whole system"), ("hist -t -e no:such", "-e no:such"),
    ("hist -t -e osnoise", "only the tracer"), ("hist -C no-such-group", "-C/--cgroup"),
    ("hist -t -e sched:sched_switch --filter nofield==1", "--filter: the kernel refuses"),
    ("hist -t -e sched:sched_switch --trigger bogus", "--trigger: the kernel refuses"),
    ("hist --on-end signal,num=1", "--on-end"), ("hist --on-end signal,num=9,pid=-1", "--on-end"),
    ("hist --on-threshold trace,file=/no/such", "--on-threshold"),
    (f"hist -c {CPU} -H {CPU} -P f:1 -a 5 --on-threshold continue", "leave a CPU out of -c"),
    ("hist --engine x", "--engine"), ("hwnoise", "needs the tracer"), ("bogus", "top and hist"),
])
def test_bad_flags_are_named_and_change_nothing(arguments, cause):
    before = tracing_state()
    mode, *flags = arguments.split()
    assert cause in refusal("osnoise", mode, "--engine", "probe", *flags)
    assert tracing_state() == before and os.listdir() == []


@pytest.mark.parametrize("command", ["osnoise", "osnoise top", "osnoise hist", "hwnoise"])
def test_help_goes_to_standard_error_with_status_0(command):
    assert "--on-threshold" in check_page(run(*command.split(), "-h").stderr)


def test_a_link_with_one_of_rtlas_names_works():
    for name in "rtla", "osnoise":
        os.symlink(QUIETCORE, name)
    flags = ["--engine", "probe", "-d", "50ms", "-q"]
    done = run("osnoise", *flags, program="./rtla")
    assert set(read_top(done.stdout)[0]) >= set(CPUS) and "with the probe engine" in done.stderr
    assert read_top(run("top", *flags, program="./osnoise").stdout)[0]


def test_2_the_summary_is_exact_whatever_the_buckets():
    column = read_hist(hist("-d", "300ms", "-b", 1000, "--json", "r.json").stdout)[0][CPU]
    [cpu] = load_result("r.json")["cpus"]
    assert [column[key] for key in ("count", "min", "avg", "max")] == [
        cpu["count"], cpu["min_ns"] // 1000, cpu["noise_ns"] // cpu["count"] // 1000,
        cpu["max_ns"] // 1000]
    assert column["min"] >= 1 and "Cause" in run("report", "r.json").stdout


@pytest.mark.parametrize("switches", ["--no-header --no-summary --no-index --with-zeros", "-0123"])
def test_the_layout_switches(switches):
    with disturbing("timers"):
        lines = hist("-d", "50ms", "-E", 10, *switches.split()).stdout.splitlines()
    assert len(lines) == 11 and all(line == f"{int(line):9d} " for line in lines)


def peak_kb(entries):
    with started(QUIETCORE, "osnoise", "hist", "--engine", "probe", "-E", entries) as process:
        wait_for_probe(process)
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


def test_the_largest_histogram_takes_little_memory():
    assert peak_kb(9999999) - peak_kb(10) < 10_000  # one dense column has 80,000 kB


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "closed pipe", "SIGKILL"])
def test_3_every_end_removes_the_trace_instance(how):
    before = tracing_state()
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-t") as process:
        wait_for_probe(process)
        assert tracing_state() != before
        helpers = descendants(process.pid)
        if how == "closed pipe":
            process.stdout.close()
        while process.poll() is None and how != "closed pipe":
            process.send_signal(getattr(signal, how))
        assert process.wait(60) == (-signal.SIGKILL if how == "SIGKILL" else 0)
        wait_for(lambda: all(map(is_gone, helpers)), "the probe and the cleanup process to end")
        assert how in ("SIGKILL", "closed pipe") or read_hist(process.stdout.read())[0]
    assert tracing_state() == before and os.listdir() == []


def test_3_the_next_run_does_the_work_of_a_killed_cleanup_process_but_spares_a_live_run():
    before = tracing_state()
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-t") as process:
        wait_for_probe(process)
        during = tracing_state()
        hist("-d", "10ms")
        assert tracing_state() == during
        for pid in descendants(process.pid) + [process.pid]:
            os.kill(pid, signal.SIGKILL)
    assert tracing_state() == during
    run("why", "-d", "10ms")
    assert tracing_state() == before


@pytest.mark.parametrize("flags, name", [
    ("-t", "osnoise_trace.txt"), ("-t -D", "osnoise_trace.txt"), ("-t foo", "foo"),
    ("-tfoo", "foo"), ("-t=foo", "foo"), ("--trace foo", "foo"), ("--trace=foo", "foo"),
    ("-t foo -a 1", "foo"), ("-a 1", "osnoise_trace.txt"), ("--on-threshold trace,file=foo", "foo"),
])
def test_7_every_spelling_of_the_trace_file_with_a_limit_hit_at_once(flags, name):
    after = read_hist(hist("-s", 1, "-d", 60, *flags.split(), status=2).stdout)[1]
    assert after == ["rtla osnoise hit stop tracing", f"  Saving trace to {name}"]
    assert os.listdir() == [name] and "stop tracing hit" in Path(name).read_text()


def test_8_and_13_a_run_shorter_than_its_period_has_a_row():
    row = top("-d", "250ms")
    assert (row["periods"], row["runtime"]) == (1, 250_000)


@pytest.mark.parametrize("flags, settings", [
    ("-p 100000", "period 100000 us, runtime 100000 us"),
    ("-p 2000000", "period 2000000 us, runtime 1000000 us"),
    ("-r 2000000", "period 2000000 us, runtime 2000000 us"),
    ("-r 500", "period 1000000 us, runtime 500 us"),
])
def test_9_period_and_runtime_follow_each_other(flags, settings):
    assert settings in hist("-D", "-d", "10ms", *flags.split(), prefix=FAVOURED).stderr


@pytest.mark.timing
def test_the_probe_sleeps_between_periods_and_counts_entries():
    with disturbing("timers"):
        row = top("-d", 1, "-p", 100_000, "-r", 20_000, "-P", "f:1")
    assert 8 <= row["periods"] <= 10 and 0.9 < row["runtime"] / row["periods"] / 20_000 < 1.5
    assert 0.7 < row["irq"] / (row["runtime"] / 100) < 1.3


def test_top_draws_a_frame_each_second():
    empty, *frames = run("osnoise", *PROBE, "-d", "2.5").stdout.split("\x1bc")
    assert empty == "" and [read_top(frame)[0][CPU]["periods"] for frame in frames] == [1, 2, 3]


def test_counts_that_cannot_be_measured_are_not_zero():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        done = run("osnoise", "-q", "-c", CPU, "-d", "100ms", cwd=folder,
                   program=shutil.copy(QUIETCORE, folder),
                   prefix=["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
    row = read_top(done.stdout)[0][CPU]
    assert row["runtime"] and {row[key] for key in ("hw", "nmi", "irq", "thread")} == {None}
    assert "counts and causes are unknown: tracing needs root" in done.stderr


@pytest.mark.parametrize("priority, policy, level", [
    ("o:-5", os.SCHED_OTHER, 0), ("F:3", os.SCHED_FIFO, 3), ("r:4", os.SCHED_RR, 4)])
def test_priorities(priority, policy, level):
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-d", 10, "-P", priority) as process:
        probe = wait_for_probe(process)
        assert (os.sched_getscheduler(probe), os.sched_getparam(probe)[0]) == (policy, level)
        assert level or os.getpriority(os.PRIO_PROCESS, probe) == -5


def test_11_no_noise_is_distinct_from_not_measured(tmp_path):
    done = hist("-d", "50ms", "-T", 4294967)
    assert read_hist(done.stdout) == ({}, []) and "measured, with no sample" in done.stderr
    folder = tmp_path / "sys/devices/system/cpu"
    folder.mkdir(parents=True)
    (folder / "online").write_text("0-4\n")
    (folder / "present").write_text("0-5\n")
    assert "CPU 5 is offline" in refusal("osnoise", "--root", tmp_path, "-c", "0-3,5")


def test_14_events_without_a_trace_get_a_warning():
    assert "-e is ignored without -t" in hist("-d", "10ms", "-e", "no:such").stderr


def test_17_samples_that_are_all_over_still_count():
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-T", 2000, "-E", 10) as process:
        separate_bursts(wait_for_probe(process), 3, 5000)
        process.terminate()
        column = read_hist(process.stdout.read())[0][CPU]
    assert column["over"] == column["count"] >= 3 and column["max"] >= 5000


@pytest.mark.timing
@pytest.mark.parametrize("mode", ["hist", "top"])
def test_19_a_limit_stops_the_run_at_once_and_the_trace_shows_the_culprit(mode):
    with started(QUIETCORE, "osnoise", mode, *PROBE, "-s", 250_000, "-t", "-e",
                 "sched:sched_wakeup", "--filter", 'comm == "planted"') as process:
        wait_for_probe(process)
        with disturbing("bursts", 1, 300_000, 300_000) as burst:
            out, err = process.communicate(timeout=60)
    assert process.returncode == 2 and "osnoise hit stop tracing\n" in out
    sample_us = int(err.split(f"limit hit: CPU {CPU} had a sample of ")[1].split()[0])
    assert 0 <= sample_us - int(burst.said) // 1000 < 100_000
    trace = Path("osnoise_trace.txt").read_text()
    wakeups = [line for line in trace.splitlines() if " sched_wakeup: " in line]
    assert "next_comm=planted" in trace and wakeups
    assert all("comm=planted" in line for line in wakeups)
    # One reading of the rings later at the most; scripts/bench stop has the time.
    assert trace.split("prev_comm=planted")[-1].count("local_timer_entry") < 100


def test_the_total_limit_is_tested_at_the_end_of_a_period():
    with disturbing("timers"):
        done = run("osnoise", "-q", *PROBE, "-p", 200_000, "-S", 100, "-d", 60, status=2)
    table, after = read_top(done.stdout)
    assert table[CPU]["periods"] == 1 and table[CPU]["runtime"] >= 199_000
    assert after == ["osnoise hit stop tracing"] and "noise in one period" in done.stderr


def test_actions_run_in_order_until_one_fails():
    with started("sleep", 60) as sleeper:
        done = hist("-s", 1, "--on-threshold", "shell,command=echo one, two",
                    "--on-threshold", f"signal,num=10,pid={sleeper.pid}",
                    "--on-threshold", "shell,command=exit 3",
                    "--on-threshold", "shell,command=echo never",
                    "--on-end", "trace,file=end.txt", status=1)
        assert sleeper.wait(60) == -10
    assert read_hist(done.stdout)[1][1:] == ["one, two", "  Saving trace to end.txt"]
    assert "'exit 3' ended with status 3" in done.stderr and os.listdir() == ["end.txt"]


def test_continue_goes_on_to_the_end():
    flags = ["-s", 1, "--json", "-", "--on-threshold", "shell,command=echo hit", "--on-threshold",
             "continue"]
    with disturbing("timers"):
        done = hist("-d", "500ms", *flags)
        assert check_result(json.loads(done.stdout))["duration_ns"] == 500e6
        assert "hit" in done.stderr.splitlines()
        with started(QUIETCORE, "osnoise", "hist", *PROBE, *flags) as process:
            for _ in range(2):
                assert "hit\n" in iter(process.stderr.readline, "")
            stop(process)


def test_a_failed_action_does_not_continue():
    done = hist("-s", 1, "--on-threshold", "shell,command=false", "--on-threshold", "continue",
                status=1)
    assert "'false' ended with status 1" in done.stderr


def test_a_slow_action_does_not_outlast_the_run():
    with started(QUIETCORE, "osnoise", "hist", *PROBE, "-d", "300ms", "-s", 1, "--on-threshold",
                 "shell,command=[ -e once ] || { touch once; read line; }", "--on-threshold",
                 "continue") as process:
        assert process.wait(60) == 0


def test_a_full_pipe_does_not_keep_the_probe_running():
    reading, writing = os.pipe()
    os.write(writing, b"x" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    with started(QUIETCORE, "osnoise", *PROBE, "-d", "1.5", stdout=writing) as process:
        probe = wait_for_probe(process)
        wait_for(lambda: is_gone(probe), "the probe to end")
        os.close(reading)
        assert process.wait(60) == 0
    os.close(writing)


def test_lost_samples_do_not_pass_a_limit():
    with disturbing("timers"), \
            started(QUIETCORE, "osnoise", "hist", *PROBE, "-s", 10**9) as process:
        probe = wait_for_probe(process)
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: user_ticks(probe) > 150, "the ring to be overwritten")
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 1 and "samples were lost" in process.stderr.read()


def test_noise_in_the_warm_up_trips_no_limit():
    # On a busy machine the burst may come too late for a short warm-up. The result shows that.
    for seconds in 2, 8, 32:
        with started(QUIETCORE, "osnoise", "hist", *PROBE, "--warm-up", seconds, "-d", "50ms", "-s",
                     250_000, "-t", "--trace-buffer-size", 64, "--json", "r.json") as process:
            wait_for_probe(process)
            with disturbing("bursts", 1, 300_000, 300_000):
                ended_ns = time.time_ns()
                status = process.wait(60)
        result = load_result("r.json")
        if ended_ns < result["start_unix_ns"]:
            break
    assert ended_ns < result["start_unix_ns"]
    assert status == 0 and not causes(result["cpus"][0], name="planted")
