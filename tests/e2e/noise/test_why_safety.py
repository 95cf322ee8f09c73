"""`why` on a live machine: occupied CPUs, few rights, containers, signals, and other runs."""

import json
import os
import pty
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (CPU, CPUS, DISTURB, FAVOURED, OTHER, QUIETCORE, causes, check_page,
                     check_result, controlled_causes, descendants, disturbing, each_source, is_gone,
                     load_result, measuring, needs_root, needs_two_cpus, run, started, stat_fields,
                     stop, tracing_state, user_ticks, wait_for, wait_for_probe, why)

pytestmark = [pytest.mark.lengthy, needs_root, needs_two_cpus]


@pytest.fixture
def busy_cpu():
    with started(*FAVOURED, "taskset", "-c", CPU, "sh", "-c", "while :; do :; done") as loop:
        wait_for(lambda: user_ticks(loop.pid), "the loop")
        yield loop


def test_an_occupied_cpu_is_watched_and_not_probed(busy_cpu, tmp_path):
    done = run("why", "-c", CPU, "-d", "300ms", "--json", tmp_path / "r.json")
    report, result = check_page(done.stdout), load_result(tmp_path / "r.json")
    assert f"Other work occupied CPU {CPU}" in report and "--force" in report
    assert result["engine"] == "passive" and not causes(result["cpus"][0], self=True)
    assert busy_cpu.pid in [thread["pid"] for thread in result["threads"]]
    assert run("report", tmp_path / "r.json").stdout == done.stdout


def test_an_occupied_cpu_that_cannot_be_watched_is_left_alone(busy_cpu, tmp_path):
    done = run("why", "-c", CPU, "-d", "1h", "--max-gap", "1s", "--json", tmp_path / "r.json",
               status=1, prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    report = check_page(done.stdout)
    assert f"CPU {CPU} was not measured: it is occupied" in report
    assert f'"sh", {busy_cpu.pid}' in report and "--force" in report
    assert load_result(tmp_path / "r.json")["verdict"] == "inconclusive"


def test_force_probes_an_occupied_cpu(busy_cpu):
    top = why("-d", "500ms", prefix=FAVOURED)["cpus"][0]["causes"][0]
    assert (top["name"], top["pid"]) == ("sh", busy_cpu.pid)


def test_a_realtime_probe_may_share_its_cpu_with_the_reader():
    result = why("-d", "300ms", "-P", "f:99", "-H", CPU)
    assert result["priority"] == "f:98" and result["cpus"][0]["runtime_ns"] == 300_000_000


def test_an_inherited_priority_counts_like_a_given_one():
    result = why("-d", "300ms", "-H", CPU, prefix=["chrt", "-f", 50])
    assert result["priority"] == "f:50" and result["cpus"][0]["runtime_ns"] == 300_000_000
    assert why("-d", "10ms", prefix=["nice", "-n", 5])["priority"] == f"o:{os.nice(0) + 5}"


def test_a_cpu_that_may_be_occupied_is_left_alone(tmp_path):
    (tmp_path / "sys").symlink_to("/sys")
    report = check_page(run("why", "-c", CPU, "-d", "1h", "--root", tmp_path).stdout)
    assert "does not show whether it is occupied; --force" in report


def test_without_root_it_still_measures():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        done = run("why", "--force", "-c", CPU, "-d", "300ms", "--json", f"{folder}/r.json",
                   program=shutil.copy(QUIETCORE, folder),
                   prefix=["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
        cpu = load_result(f"{folder}/r.json")["cpus"][0]
    assert [cause["kind"] for cause in cpu["causes"]] == ["unknown"]
    assert "lost_events" in cpu["absent"]
    assert any(row["label"] == "LOC" or "timer" in row["name"] for row in cpu["interrupts"])
    assert "Causes are unknown: tracing needs root" in check_page(done.stdout)


def test_root_without_capabilities_is_told_which_it_needs():
    result = why("-d", "100ms", prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "CAP_PERFMON" in result["not_traced"] and result["cpus"][0]["runtime_ns"]


@pytest.mark.timing
@pytest.mark.parametrize("own_proc", [["--mount-proc"], []])
@each_source
def test_numbers_are_translated_in_a_pid_namespace(tmp_path, own_proc, source):
    unshare = ["unshare", "--pid", "--fork", "--kill-child", *own_proc]
    with measuring(tmp_path / "r.json", "--source", source,
                   prefix=[*FAVOURED, *unshare]) as process:
        reader = descendants(process.pid)[0]
        with disturbing("bursts", 8, 4000, 4000, name="outside") as outside, \
                started("nsenter", "-p", "-t", reader, DISTURB, "bursts", CPU, "inside", 8, 4000,
                        4000) as inside:
            inside.stdout.readline()
            host_pid = descendants(inside.pid)[0]
            status = Path(f"/proc/{host_pid}/status").read_text()
            local_pid = int(status.split("NSpid:")[1].split()[1])
            os.kill(reader, signal.SIGTERM)
            assert process.wait(60) == 0
    result = load_result(tmp_path / "r.json")
    [seen] = causes(result["cpus"][0], name="inside")
    assert (seen["pid"], seen["tid"], seen["host_tid"]) == (local_pid, local_pid, host_pid)
    [seen] = causes(result["cpus"][0], name="outside")
    assert "pid" not in seen and "tid" not in seen and seen["host_tid"] == outside.pid
    assert not causes(result["cpus"][0], name=f"quietcore/{CPU}")
    moved = [found["command"][-1] for found in result["findings"]
             if found.get("command", [""])[0] == "taskset"]
    assert str(local_pid) in moved and str(outside.pid) not in moved


@pytest.mark.timing
@each_source
def test_events_line_up_in_a_time_namespace(source):
    with disturbing("timers"):
        cpu = why("-d", "300ms", "--source", source,
                  prefix=["unshare", "--time", "--fork", "--monotonic=9999"])
    assert causes(cpu["cpus"][0], kind="irq")[0]["count"] > 1000


def test_two_runs_at_once_see_each_other(tmp_path):
    with measuring(tmp_path / "first.json") as first:
        second = why("-d", "500ms")
        stop(first)
    top = controlled_causes(second["cpus"][0])[0]
    assert top["pid"] == first.probe and "self" not in top
    assert causes(load_result(tmp_path / "first.json")["cpus"][0], name=f"quietcore/{CPU}")


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "closed pipe", "SIGKILL"])
def test_every_end_leaves_the_machine_as_it_was(tmp_path, how):
    before = tracing_state()
    (tmp_path / "r.json").write_text("old")
    with measuring(tmp_path / "r.json") as process:
        if how == "closed pipe":
            process.stdout.close()
        else:
            for _ in range(3):
                process.send_signal(getattr(signal, how))
        assert process.wait(60) == (-signal.SIGKILL if how == "SIGKILL" else 0)
        wait_for(lambda: is_gone(process.probe), "the probe to end")
        if how == "SIGKILL":
            assert (tmp_path / "r.json").read_text() == "old"
        else:
            assert load_result(tmp_path / "r.json")["interrupted"]
            assert how == "closed pipe" or "Interrupted after" in process.stdout.read()
    assert tracing_state() == before
    assert os.listdir(tmp_path) == ["r.json"]


def test_a_suspended_probe_is_not_noise(tmp_path):
    with measuring(tmp_path / "r.json") as process:
        os.kill(process.probe, signal.SIGSTOP)
        wait_for(lambda: stat_fields(process.probe)[0] == "T", "the probe to stop")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        os.kill(process.probe, signal.SIGCONT)
        target = user_ticks(process.probe) + 5
        wait_for(lambda: user_ticks(process.probe) > target, "the probe to go on")
        stop(process)
    result = load_result(tmp_path / "r.json")
    cpu = result["cpus"][0]
    assert "suspended" in cpu["caveat"]
    assert cpu["max_ns"] < 900e6 < result["duration_ns"] - cpu["runtime_ns"]


def test_a_killed_probe_does_not_pass(tmp_path):
    with measuring(tmp_path / "r.json", "-d", "2", "--max-gap", "10s") as process:
        os.kill(process.probe, signal.SIGKILL)
        assert process.wait(60) == 1
    assert "killed" in load_result(tmp_path / "r.json")["cpus"][0]["caveat"]


def test_max_gap_gives_each_verdict(tmp_path):
    assert why("-d", "200ms", "--max-gap", "10s")["verdict"] == "pass"
    with measuring(tmp_path / "r.json", "--max-gap", "10s") as process:
        assert stop(process, status=1).startswith("INCONCLUSIVE")
    with measuring(tmp_path / "r.json", "--max-gap", "5000") as process, \
            disturbing("bursts", 1, 8000, 8000):
        assert process.poll() is None
        assert stop(process, status=2).startswith("FAIL: a gap was longer than 5 ms")


def test_noise_in_the_warm_up_does_not_count():
    with started(QUIETCORE, "why", "--force", "-c", CPU, "--warm-up", "2", "-d", "100ms", "--json",
                 "-") as process:
        wait_for_probe(process)
        with disturbing("bursts", 2, 8000, 8000):
            result = check_result(json.loads(process.stdout.read()))
    assert result["duration_ns"] == 100e6 and not causes(result["cpus"][0], name="planted")


def test_the_vdso_clock_serves_where_the_counter_is_not_trusted(tmp_path):
    (tmp_path / "proc").symlink_to("/proc")
    (tmp_path / "sys/devices/system/cpu").mkdir(parents=True)
    (tmp_path / "sys/devices/system/cpu/online").write_text(f"{OTHER},{CPU}\n")
    with disturbing("timers"):
        result = why("-d", "300ms", "--root", tmp_path)
    assert result["clock"] == "vdso" and causes(result["cpus"][0], kind="irq")[0]["count"] > 1000


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour(no_color):
    leader, follower = pty.openpty()
    with started("setsid", "--ctty", "--wait", QUIETCORE, "why", "--force", "-d", "500ms",
                 stdin=follower, stdout=follower, stderr=follower,
                 env=os.environ | {"TERM": "xterm", "NO_COLOR": no_color}) as process:
        os.close(follower)
        screen = b""
        with open(leader, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                screen += terminal.read(4096)
        assert process.wait() == 0
    assert b"\rMeasuring: " in screen
    assert (b"\x1b[" in screen) == (not no_color)
    assert b"CPU %d:" % CPUS[0] not in screen
